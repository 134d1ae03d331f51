mixed <- make_mixed_data()

fit_root <- function(x, y) {
  nodes <- xgb_trees(fit_booster(x, y, c(leaf_mean_params, max_depth = 1), 1))
  c(nodes[1, ], list(if_yes = nodes$value[[nodes$yes[[1]] + 1]] + mean(y)))
}

test_that("a small tree is listed in full", {
  model <- fit_booster(
    cbind(a = c(1, 2, 3, 3)), c(0, 2, 7, 7), c(leaf_mean_params, max_depth = 2), 1
  )
  expect_equal(xgb_trees(model), tolerance = 1e-4, data.frame(
    tree = 1L, round = 1L, node = 0:4, depth = c(0L, 1L, 1L, 2L, 2L),
    feature = c("a", "a", NA, NA, NA), split = c("< 2.5", "< 1.5", NA, NA, NA),
    threshold = c(2.5, 1.5, NA, NA, NA), yes = c(1L, 3L, NA, NA, NA), no = c(2L, 4L, NA, NA, NA),
    missing = c(1L, 3L, NA, NA, NA), gain = c(36, 2, NA, NA, NA), cover = c(4, 2, 2, 1, 1),
    value = c(NA, NA, 3, -4, -2)
  ))
  expect_identical(names(xgb_trees(model, rounds = 0)), names(xgb_trees(model)))
  expect_identical(nrow(xgb_trees(model, rounds = 0)), 0L)
})

test_that("splits are formatted according to the feature's kind", {
  withr::local_options(OutDec = ",")
  get_root <- function(name) fit_root(mixed$x[name], mixed$y)
  expect_identical(get_root("day")[c("split", "date")], list(
    split = "< 2024-03-16", date = as.Date("2024-03-16")
  ))
  expect_identical(get_root("grade")[c("split", "levels")], list(
    split = "<= mid", levels = I(list(c("low", "mid")))
  ))
  expect_identical(get_root("wait")$split, "< 5 mins")
  times <- as.POSIXct("2024-03-01 12:00:00", tz = "UTC") + 0:1
  expect_identical(fit_root(data.frame(times), 0:1)[c("split", "time")], list(
    split = "< 2024-03-01 12:00:00.5 UTC", time = times[[1]] + 0.5
  ))
  expect_identical(fit_root(cbind(c(20240316, 20240317)), 0:1)$split, "< 20240316.5")
  expect_equal(fit_root(cbind(c(1, 1, NA)), c(0, 0, 6))[c("split", "if_yes")], list(
    split = "is missing", if_yes = 6
  ))
})

test_that("levels are listed by their literal labels", {
  labels <- c("{ash}", "elm \\ \"1\"", iconv("\u00e9rable", "UTF-8", "latin1"))
  for (label in labels) {
    root <- fit_root(data.frame(`a=b` = labels, check.names = FALSE), 3 * (labels == label))
    expect_equal(root[c("feature", "split", "if_yes")], list(
      feature = "a=b", split = paste("in", enc2utf8(label)), if_yes = 3
    ))
  }
  many_levels <- fit_root(data.frame(letters), rep(0:1, 13))
  expect_match(many_levels$split, "^in ([a-z], ){9}[a-z] and 3 more$")
  expect_identical(many_levels$levels[[1]], letters[rep(0:1, 13) == round(many_levels$if_yes)])
})

test_that("trees name their round and output", {
  model <- fit_booster(iris[1:4], iris$Species, list(objective = "multi:softprob"), 3)
  roots <- subset(xgb_trees(model, rounds = 2:3), node == 0)
  expect_identical(as.list(roots[c("tree", "round", "output")]), list(
    tree = 4:9, round = rep(2:3, each = 3), output = rep(levels(iris$Species), 2)
  ))
  expect_steadyboost_error(xgb_trees(model, rounds = 4), "param", "`rounds`")
  expect_steadyboost_error(xgb_trees(list()), "model", "`model`")
})
