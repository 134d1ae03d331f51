data <- make_toy_data(400, has_na = TRUE, factors = TRUE)
d <- xgb_dmatrix(data$x[1:250, ], data$y[1:250])
test <- xgb_dmatrix(data$x[251:400, ], data$y[251:400])

train_model <- function(nrounds, ..., xgb_model = NULL, early_stopping_rounds = NULL) {
  params <- utils::modifyList(list(booster = "dart", rate_drop = 0.3, seed = 1), list(...))
  xgb_train(params, d, nrounds, list(test = test), early_stopping_rounds, xgb_model, verbose = 0)
}

test_that("a round fits the residuals of the retained trees, and rescales as XGBoost does", {
  for (type in c("tree", "forest")) {
    before <- train_model(8, normalize_type = type)
    after <- train_model(9, normalize_type = type)
    dropped <- which(after$dart$weights[1:8] != before$dart$weights)
    k <- if (type == "tree") length(dropped) else 1
    expect_gt(length(dropped), 1)
    expect_equal(after$dart$weights[dropped], before$dart$weights[dropped] * k / (k + 0.3))
    expect_equal(after$dart$weights[[9]], 1 / (k + 0.3))
    predict_tree <- function(model, round) {
      predict(model, d, rounds = c(round, round)) - model$intercept
    }
    retained_margin <- predict(before, d) - rowSums(sapply(dropped, predict_tree, model = before))
    new_tree <- fit_booster(
      data$x[1:250, ], data$y[1:250], nrounds = 1, base_margin = retained_margin
    )
    expect_equal(
      predict_tree(after, 9) * (k + 0.3), predict(new_tree, d, base_margin = numeric(250))
    )
  }
})

test_that("DART without dropout equals gbtree, and each option changes the dropout", {
  expected <- predict(xgb_train(list(), d, 6), test)
  expect_equal(predict(train_model(6, rate_drop = 0), test), expected, tolerance = 1e-9)
  expect_equal(predict(train_model(6, skip_drop = 1), test), expected, tolerance = 1e-9)
  expect_true(all(train_model(6, rate_drop = 0, one_drop = 1)$dart$weights[-1] < 1))
  expect_false(identical(train_model(20, sample_type = "weighted")$dart, train_model(20)$dart))
  expect_s3_class(xgb_train(list(rate_drop = 0, sample_type = "uniform"), d, 1), "xgb_model")
})

test_that("training margins are bit-identical to those of predict()", {
  for (device in list_devices()) {
    recorded <- NULL
    record_margins <- function(preds, dtrain) length(recorded <<- preds)
    params <- list(booster = "dart", rate_drop = 0.5, num_parallel_tree = 2, device = device)
    shifted <- xgb_dmatrix(data$x, 1e6 + data$y, base_margin = 1e6 + data$margin[, 1])
    model <- xgb_train(
      params, shifted, 25, list(d = shifted), custom_metric = record_margins, verbose = 0
    )
    expect_identical(predict(model, shifted), recorded)
  }
})

test_that("an early-stopped model predicts with the weights of its best round", {
  stopped <- train_model(200, eta = 1, early_stopping_rounds = 6)
  best <- train_model(stopped$best_iteration, eta = 1)
  expect_identical(predict(stopped, test), predict(best, test))
  expect_same_model(xgb_slice(stopped), best)
  expect_identical(
    predict(stopped, test, rounds = stopped$nrounds),
    predict(train_model(stopped$nrounds, eta = 1), test)
  )
  init_model <- train_model(stopped$best_iteration + 2, eta = 1, early_stopping_rounds = 6)
  expect_identical(
    train_model(200, eta = 1, early_stopping_rounds = 6, xgb_model = init_model), stopped
  )
})

test_that("DART continues a gbtree model, also on data with other values and levels", {
  other <- make_toy_data(300, seed = 5, has_na = TRUE, factors = TRUE)
  other$x$a <- other$x$a + 0.21
  levels(other$x$many)[[1]] <- "new"
  new_data <- xgb_dmatrix(other$x, other$y)
  init_model <- xgb_train(list(), d, 5)
  model <- xgb_train(
    list(booster = "dart", rate_drop = 0.5), new_data, 8, list(new = new_data),
    xgb_model = init_model,
    verbose = 0
  )
  expect_true(all(model$dart$weights[1:5] < 1))
  expect_equal(
    model$evaluation_log$new_rmse[[13]], compute_metric("rmse", predict(model, new_data), other$y),
    tolerance = 1e-14
  )
  expect_steadyboost_error(
    xgb_train(list(booster = "gbtree"), d, 1, xgb_model = model), "param", "cannot continue"
  )
  model$dart$weights <- 1
  expect_steadyboost_error(predict(model, d), "model", "`dart`")
})

# Returns the `model` and the final training `margins` of `data`.
train_with_margins <- function(params, data, nrounds, ...) {
  margins <- NULL
  record_margins <- function(preds, dtrain) length(margins <<- preds)
  model <- xgb_train(
    params, data, nrounds, list(d = data), custom_metric = record_margins, verbose = 0, ...
  )
  list(model = model, margins = margins)
}

test_that("an outlier loses no precision, and margins and continuation stay exact", {
  x <- withr::with_seed(1, matrix(runif(600), 300))
  datasets <- list(
    xgb_dmatrix(x, replace(x[, 1], 1:3, 1e30)),
    xgb_dmatrix(x, x[, 1], base_margin = replace(x[, 2] / 8, 1:3, -1e30))
  )
  for (data in datasets) {
    params <- list(objective = "reg:absoluteerror", seed = 1)
    expected <- predict(xgb_train(params, data, 12), data)
    params$booster <- "dart"
    expect_equal(
      predict(xgb_train(params, data, 12), data)[-(1:3)], expected[-(1:3)], tolerance = 1e-9
    )
    params <- c(params, rate_drop = 0.3, num_parallel_tree = 2)
    reference <- xgb_train(params, data, 12)
    for (device in c(list_devices(), list(c("cpu", "cpu")))) {
      params$device <- device
      result <- train_with_margins(params, data, 12)
      expect_same_model(result$model, reference)
      expect_identical(result$margins, predict(reference, data))
      init_model <- xgb_train(params, data, 5)
      expect_same_model(xgb_train(params, data, 7, xgb_model = init_model), reference)
    }
  }
})

test_that("targets of different scales each keep their precision", {
  labels <- cbind(data$y * 1e-9, data$y * 1e12)
  targets <- xgb_dmatrix(data$x, labels)
  dart <- xgb_train(list(booster = "dart"), targets, 5)
  expect_equal(
    predict(dart, targets)[, 1] * 1e9, predict(xgb_train(list(), targets, 5), targets)[, 1] * 1e9
  )
  for (strategy in c("one_output_per_tree", "multi_output_tree")) {
    params <- list(booster = "dart", rate_drop = 0.4, multi_strategy = strategy, seed = 1)
    result <- train_with_margins(params, targets, 8)
    expect_identical(c(result$margins), c(predict(result$model, targets)))
  }
})

test_that("evaluation sets and test rows do not change the model", {
  params <- list(booster = "dart", rate_drop = 0.3, seed = 1)
  offset <- data$margin[, 1]
  training <- xgb_dmatrix(data$x, data$y, base_margin = offset)
  set_extreme <- function(values) replace(values, 1:5, 1e15)
  monitored <- xgb_dmatrix(
    data$x, set_extreme(data$y), set_extreme(data$weight), set_extreme(offset)
  )
  for (device in list_devices()) {
    params$device <- device
    expect_same_model(
      xgb_train(params, training, 8, list(monitored = monitored), verbose = 0),
      xgb_train(params, training, 8)
    )
    folds <- list(201:400, 1:200)
    expected <- xgb_cv(params, training, 8, folds = folds, verbose = 0)$models[[2]]
    changed <- xgb_dmatrix(data$x, set_extreme(data$y), base_margin = set_extreme(offset))
    expect_same_model(xgb_cv(params, changed, 8, folds = folds, verbose = 0)$models[[2]], expected)
  }
})

test_that("recomputed margins are the same under a memory limit", {
  x <- withr::with_seed(1, matrix(runif(2e5), 1e5))
  large <- xgb_dmatrix(x, replace(x[, 1], 1, 1e30), base_margin = x[, 2] / 3)
  params <- list(booster = "dart", objective = "reg:pseudohubererror", rate_drop = 0.5, seed = 1)
  expected <- xgb_train(params, large, 5)
  for (device in list_devices()) {
    limited <- c(params, device = device, max_host_memory = 4e6)
    init_model <- xgb_train(limited, large, 3)
    expect_same_model(xgb_train(limited, large, 2, xgb_model = init_model), expected)
  }
})
