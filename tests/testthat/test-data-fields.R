x <- cbind(a = 1:4)

test_that("missing labels are errors that give the row index and the count", {
  labels <- list(
    c(1L, NA, 0L, NA), c(TRUE, NA, FALSE, NA), c(1, NaN, 0, NA), c("a", NA, "b", NA),
    factor(c("a", NA, "b", NA)), addNA(factor(c("a", NA, "b", NA)))
  )
  for (label in labels) {
    expect_steadyboost_error(xgb_dmatrix(x, label), "input", "`label`", "row 2", "2 such rows")
  }
})

test_that("fields of invalid size, type or range are errors", {
  expect_steadyboost_error(xgb_dmatrix(x, 1:3), "input", "3 values", "4 rows")
  expect_steadyboost_error(xgb_dmatrix(matrix(0, 1e5), 1), "input", "1 value,", "100000 rows")
  expect_steadyboost_error(xgb_dmatrix(x, weight = cbind(1:4, 1:4)), "input", "one column")
  expect_steadyboost_error(xgb_dmatrix(x, as.list(1:4)), "input", "numbers")
  expect_steadyboost_error(xgb_dmatrix(x, c(1, 2, Inf, 4)), "input", "row 3 is Inf")
  expect_steadyboost_error(xgb_dmatrix(x, c(1, 2, 3, -1e101)), "input", "row 4", "1e+100")
  expect_steadyboost_error(
    xgb_dmatrix(x, weight = c(1, -2, 1, 1)), "input", "`weight`", "row 2 is -2"
  )
  expect_steadyboost_error(
    xgb_dmatrix(x, weight = c(1, 1, NA, 1)), "input", "`weight`", "row 3 is NA"
  )
  expect_steadyboost_error(xgb_dmatrix(x, weight = rep(0, 4)), "input", "zero")
  expect_steadyboost_error(xgb_dmatrix(x, weight = factor(1:4)), "input", "`weight`", "numbers")
  expect_steadyboost_error(xgb_dmatrix(x, base_margin = cbind(0, c(0, NA, 0, 0))), "input", "row 2")
})

test_that("a label may be a one-column matrix or data frame", {
  for (label in list(cbind(y = 1:4), data.frame(y = 1:4), c(p = 1, q = 2, r = 3, s = 4))) {
    expect_identical(xgb_info(xgb_dmatrix(x, label), "label"), c(1, 2, 3, 4))
  }
})

test_that("labels outside the objective's range are errors that give the value and range", {
  train_model <- function(y, objective, ...) fit_booster(x, y, list(objective = objective, ...))
  expect_steadyboost_error(
    train_model(c(1, 2, 1, 2), "binary:logistic"), "input", "row 2 is 2", "from 0 to 1"
  )
  expect_steadyboost_error(
    train_model(c(0, 1, -1, 0), "reg:logistic"), "input", "row 3 is -1", "from 0 to 1"
  )
  expect_steadyboost_error(
    train_model(c(0, 1, 1.5, 0), "multi:softprob"), "input", "row 3 is 1.5", "an integer"
  )
  expect_steadyboost_error(
    train_model(0:3, "multi:softprob", num_class = 3), "input", "row 4 is 3", "0 to 2"
  )
  expect_steadyboost_error(train_model(1:4, "multi:softprob"), "input", "numbered from 0")
  expect_steadyboost_error(train_model(c(0, 1, 2, 70000), "multi:softprob"), "input", "65535")
  expect_steadyboost_error(train_model(letters[1:4], "reg:squarederror"), "input", "needs numbers")
  expect_steadyboost_error(
    train_model(letters[1:4], "binary:logistic"), "input", "2 classes", "has 4"
  )
  expect_steadyboost_error(
    train_model(letters[1:4], "multi:softprob", num_class = 3), "param", "4 levels"
  )
})

test_that("classes match by label between `data` and `evals`", {
  d <- xgb_dmatrix(x, factor(c("yes", "yes", "no", "no"), c("yes", "no")))
  get_error_rate <- function(label) {
    params <- c(leaf_mean_params, objective = "binary:logistic", eval_metric = "error")
    model <- xgb_train(params, d, 2, list(e = xgb_dmatrix(x, label)), verbose = 0)
    model$evaluation_log$e_error[[2]]
  }
  expect_identical(get_error_rate(c("yes", "yes", "no", "no")), 0)
  expect_identical(get_error_rate(factor(rep("no", 4))), 0.5)
  expect_steadyboost_error(
    get_error_rate(c("yes", "{maybe}", "no", "no")), "input", "evals$e", '"{maybe}"'
  )
  expect_steadyboost_error(get_error_rate(c(0, 0, 1, 1)), "input", "evals$e", "classes")
})

test_that("a row of weight zero is equivalent to an omitted row", {
  withr::local_seed(1)
  data <- make_toy_data(600, has_na = TRUE, factors = TRUE)
  features <- cbind(data$x, fine = rnorm(600), text = "common")
  is_kept <- runif(600) < 0.7
  features$text[!is_kept] <- "rare"
  features$b[!is_kept] <- NA
  for (objective in all_objectives) {
    y <- data$labels[[objective]]
    y[!is_kept] <- if (objective == "reg:squarederror") 1e30 else 0
    params <- list(objective = objective, max_bin = 16, min_child_rows = 5)
    expect_same_model(
      fit_booster(features, y, params, weight = data$weight * is_kept),
      fit_booster(features[is_kept, ], y[is_kept], params, weight = data$weight[is_kept])
    )
  }
})

test_that("an integer weight is equivalent to repeating the row", {
  data <- make_toy_data()
  repeats <- rep(1:3, 100)
  rows <- rep(1:300, repeats)
  params <- list(max_depth = 3)
  expect_equal(
    predict(fit_booster(data$x, data$y, params, weight = repeats), data$x),
    predict(fit_booster(data$x[rows, ], data$y[rows], params), data$x)
  )
  expect_same_model(fit_booster(data$x, data$y, weight = rep(1, 300)), fit_booster(data$x, data$y))
})

test_that("weights too small for any split are an error, unless the label is constant", {
  data <- make_toy_data()
  small <- rep(1 / 300, 300)
  expect_steadyboost_error(
    fit_booster(data$x, data$y, weight = small), "param", "weights sum to 1",
    "`min_child_weight` (1)"
  )
  expect_gt(sd(predict(fit_means(data$x, data$y, weight = small), data$x)), 0.5)
  expect_equal(predict(fit_booster(data$x, rep(2, 300), weight = small), data$x), rep(2, 300))
})

test_that("a model trained with `base_margin` requires it at every entry point", {
  margin <- c(100, 200, 300, 400)
  d <- xgb_dmatrix(x, margin + 1:4, base_margin = margin)
  model <- xgb_train(leaf_mean_params, d, 1)
  expect_equal(predict(model, d), margin + 1:4)
  expect_equal(predict(model, x, base_margin = margin), margin + 1:4)
  expect_equal(predict(model, d, base_margin = numeric(4)), 1:4)
  expect_steadyboost_error(predict(model, x), "input", "`base_margin`")
  expect_steadyboost_error(
    predict(model, xgb_dmatrix(x), type = "margin"), "input", "`base_margin`"
  )
  expect_steadyboost_error(
    xgb_train(list(), d, 1, list(e = xgb_dmatrix(x, 1:4))), "input", "evals$e"
  )
  expect_steadyboost_error(predict(model, x, base_margin = 1:3), "input", "3 values")
  expect_identical(
    predict(model, x, base_margin = 2), predict(model, x, base_margin = rep(2, nrow(x)))
  )
  expect_steadyboost_error(xgb_dmatrix(x, offset = 1), "param", "Use `base_margin`")
  expect_steadyboost_error(predict(model, x, base_margin = cbind(1:4, 1:4)), "input", "1 column")
  expect_steadyboost_error(
    fit_booster(x, 0:3, list(objective = "multi:softprob"), base_margin = margin), "input",
    "4 columns"
  )
})
