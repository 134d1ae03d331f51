test_that("importance is the fraction of gain, cover and splits, and 0 for unused features", {
  x <- cbind(flat = 1, b = c(0, 1, 0, 0), a = c(0, 0, 1, 1))
  model <- fit_means(x, c(0, 2, 7, 7))
  expect_equal(xgb_importance(model), tolerance = 1e-4, data.frame(
    feature = c("a", "b", "flat"), gain = c(36, 2, 0) / 38, cover = c(4, 2, 0) / 6,
    frequency = c(0.5, 0.5, 0)
  ))
  expect_identical(
    xgb_importance(model, rounds = 0),
    data.frame(feature = colnames(x), gain = 0, cover = 0, frequency = 0)
  )
})

test_that("`rounds` and `output` select the trees", {
  model <- fit_booster(iris[1:4], iris$Species, list(objective = "multi:softprob"), 4)
  nodes <- subset(xgb_trees(model), round > 2 & output == "virginica" & !is.na(gain))
  expected <- sort(c(tapply(nodes$gain, nodes$feature, sum)) / sum(nodes$gain), decreasing = TRUE)
  actual <- xgb_importance(model, rounds = 3:4, output = "virginica")
  expect_equal(stats::setNames(actual$gain, actual$feature)[actual$frequency > 0], expected)
  expect_identical(xgb_importance(model, rounds = 3:4, output = 3), actual)
  expect_steadyboost_error(
    xgb_importance(model, output = "setossa"), "param", "Did you mean `setosa`?"
  )
  for (output in list(0, 4, 1.5, NA, NA_character_, character(), list(1))) {
    expect_steadyboost_error(xgb_importance(model, output = output), "param", "`output`")
  }
})

test_that("a summary counts features and trees", {
  data <- make_mixed_data()
  model <- fit_booster(data$x, data$y, list(max_depth = 3), 4)
  actual <- summary(model, rounds = 2:4)
  expect_identical(actual$trees, data.frame(tree = 2:4, leaves = 8L, depth = 3L))
  expect_identical(actual$importance, xgb_importance(model, 2:4))
  expect_identical(actual$features[c("date", "numeric")], c(date = 1L, numeric = 3L))
  expect_output(print(actual), "Rounds used: 2 to 4\nTrees: 3; leaves: 8; depth: 3")
  expect_output(print(summary(fit_booster(diag(12), 1:12, nrounds = 0))), "and 2 more")
  expect_steadyboost_error(summary(model, ruonds = 2), "param", "Did you mean `rounds`?")
})
