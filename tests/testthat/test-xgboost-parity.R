skip_if_not_installed("xgboost", "3.2.0")

fit_xgboost <- function(x, y, params, nrounds, ...) {
  data <- xgboost::xgb.DMatrix(x, label = y, ..., nthread = 1)
  xgboost::xgb.train(c(params, nthread = 1), data, nrounds)
}

expect_like_xgboost <- function(params, data, weight = data$weight, base_margin = NULL) {
  params <- utils::modifyList(list(objective = "reg:squarederror", max_depth = 4), params)
  params$num_class <- if (startsWith(params$objective, "multi")) 3
  y <- data$labels[[params$objective]]
  actual <- fit_booster(data$x, y, params, 8, weight = weight, base_margin = base_margin)
  expected <- fit_xgboost(data$x, y, params, 8, weight = weight, base_margin = base_margin)
  new <- xgboost::xgb.DMatrix(data$x, base_margin = base_margin, nthread = 1)
  for (type in c("response", "margin")) {
    testthat::expect_lt(
      max(abs(
        predict(actual, data$x, type = type, base_margin = base_margin) -
          predict(expected, new, outputmargin = type == "margin")
      )),
      1e-4,
      label = paste("The largest difference with", toString(paste(names(params), "=", params)))
    )
  }
}

one_hot <- list(max_cat_to_onehot = 10)

test_that("each objective predicts as XGBoost does", {
  for (objective in all_objectives) {
    params <- list(objective = objective)
    expect_like_xgboost(params, make_toy_data(1000))
    expect_like_xgboost(params, make_toy_data(1000, has_na = TRUE))
    expect_like_xgboost(c(params, one_hot), make_toy_data(1000, has_na = TRUE, factors = TRUE))
  }
})

test_that("unweighted rows, base margins and base scores predict as XGBoost does", {
  data <- make_toy_data(1000, has_na = TRUE)
  binary <- list(objective = "binary:logistic")
  expect_like_xgboost(list(), data, weight = NULL)
  expect_like_xgboost(list(base_score = 3), data)
  expect_like_xgboost(c(binary, scale_pos_weight = 4, base_score = 0.3), data)
  expect_like_xgboost(list(), data, NULL, data$margin[, 1])
  expect_like_xgboost(binary, data, NULL, data$margin[, 1])
  expect_like_xgboost(list(objective = "multi:softprob"), data, NULL, data$margin)
})

test_that("regularisation predicts as XGBoost does", {
  data <- make_toy_data(1000, has_na = TRUE, factors = TRUE)
  settings <- list(
    list(eta = 0.8), list(lambda = 0), list(lambda = 30), list(alpha = 1), list(gamma = 4),
    list(max_delta_step = 1.5), list(min_child_weight = 15)
  )
  for (params in settings) {
    expect_like_xgboost(c(params, one_hot), data)
    expect_like_xgboost(c(params, one_hot, objective = "binary:logistic"), data)
  }
})

# This avoids two cases in which XGBoost evaluates fewer partitions: it sorts a level whose hessian
# sum is under `min_child_weight` as if its leaf weight were zero, and never splits all levels from
# NA.
test_that("partitions of levels predict as XGBoost does", {
  data <- make_toy_data(1000, has_na = TRUE, factors = TRUE)
  data$x$many[is.na(data$x$many)] <- "a"
  for (objective in all_objectives) {
    expect_like_xgboost(list(objective = objective, min_child_weight = 0), data)
  }
})

test_that("a one-hot split can separate missing values from a node's levels, as in XGBoost", {
  # Where `a` is 0 there is no oak, and only the missing values differ.
  x <- data.frame(a = c(0, 0, 0, 1), tree = factor(c("ash", "elm", NA, "oak")))
  y <- c(0, 0, 9, 100)
  params <- c(leaf_mean_params, max_depth = 2)
  expect_equal(unname(predict(fit_xgboost(x, y, params, 1), x)), y, tolerance = 1e-4)
  expect_equal(predict(fit_booster(x, y, params, 1), x), y)
})

test_that("`missing = 0` reads a sparse matrix as XGBoost does", {
  skip_if_not_installed("Matrix")
  data <- make_toy_data(1000)
  x <- as_sparse(as.matrix(data$x))
  params <- list(max_depth = 3)
  actual <- predict(fit_booster(x, data$y, params, missing = 0), x)
  expect_lt(max(abs(actual - predict(fit_xgboost(x, data$y, params, 5), x))), 1e-4)
})

test_that("the evaluation log matches XGBoost's", {
  data <- make_toy_data(1000, has_na = TRUE)
  metric_names <- list(
    "binary:logistic" = c("rmse", "mae", "logloss", "error", "auc"),
    "multi:softprob" = c("mlogloss", "merror", "auc")
  )
  for (objective in names(metric_names)) {
    params <- list(objective = objective, max_depth = 3, nthread = 1)
    params$num_class <- if (objective == "multi:softprob") 3
    params <- c(params, sapply(metric_names[[objective]], function(x) list(eval_metric = x),
      USE.NAMES = FALSE
    ))
    y <- data$labels[[objective]]
    d <- xgb_dmatrix(data$x, y, data$weight)
    actual <- xgb_train(params, d, 4, list(train = d), verbose = 0)$evaluation_log
    d <- xgboost::xgb.DMatrix(data$x, y, data$weight, nthread = 1)
    expected <- attr(
      xgboost::xgb.train(params, d, 4, list(train = d), verbose = 0), "evaluation_log"
    )
    expect_equal(actual, as.data.frame(expected), tolerance = 1e-5)
  }
})

# The ratio of steadyboost's held-out loss to XGBoost's. Every column has fewer values than bins, so
# both libraries use the same cuts, and the ratio measures summation precision without sketch
# variance.
get_loss_ratio <- function(params, metric, n, make_label, make_weight = function(n) NULL,
                           seed = 1) {
  withr::local_seed(seed)
  x <- matrix(round(runif(2 * n * 8, -2, 2) * 50) / 50, ncol = 8)
  y <- make_label(sin(2 * x[, 1]) + x[, 2] * x[, 3] / 2 + abs(x[, 4]))
  w <- make_weight(2 * n)
  train <- seq_len(n)
  params <- c(params, max_depth = 4, eta = 0.2)
  losses <- vapply(list(fit_booster, fit_xgboost), FUN.VALUE = 0, function(fit_library) {
    model <- fit_library(x[train, ], y[train], params, 40, weight = w[train])
    compute_metric(metric, predict(model, x[-train, ]), y[-train], w[-train])
  })
  losses[[1]] / losses[[2]]
}

test_that("held-out loss matches XGBoost's with heavy-tailed labels", {
  make_label <- function(signal) signal + rt(length(signal), df = 1.5)
  expect_lt(get_loss_ratio(list(), "rmse", 40000, make_label), 1.005)
  expect_lt(get_loss_ratio(list(), "mae", 40000, make_label), 1.005)
})

test_that("held-out loss matches XGBoost's with a positive class of 0.1%", {
  make_label <- function(signal) {
    odds <- exp(2 * signal)
    as.numeric(runif(length(signal)) < 0.001 * odds / mean(odds))
  }
  expect_lt(
    get_loss_ratio(list(objective = "binary:logistic"), "logloss", 150000, make_label), 1.005
  )
})

test_that("held-out loss matches XGBoost's with weights that span 1e6", {
  make_label <- function(signal) signal + rnorm(length(signal))
  make_weight <- function(n) 10^runif(n, -3, 3)
  expect_lt(get_loss_ratio(list(), "rmse", 40000, make_label, make_weight), 1.005)
})
