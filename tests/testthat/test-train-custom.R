data <- make_toy_data(300, has_na = TRUE, factors = TRUE)
weight <- replace(data$weight, 1:20, 0)
d <- xgb_dmatrix(data$x, data$y, weight)

compute_squared_gradient <- function(preds, dtrain) {
  w <- xgb_info(dtrain, "weight")
  list(grad = (preds - xgb_info(dtrain, "label")) * w, hess = w)
}

evaluate_mae <- function(preds, dtrain) {
  list(
    metric = "my-mae",
    value = compute_metric("mae", preds, xgb_info(dtrain, "label"), xgb_info(dtrain, "weight"))
  )
}

test_that("a custom objective that implements a built-in loss gives the same model", {
  for (booster in c("gbtree", "gblinear")) {
    params <- list(booster = booster, base_score = 0.5, seed = 1)
    params$subsample <- if (booster == "gbtree") 0.8
    builtin <- predict(xgb_train(params, d, 5), d)
    for (device in list_devices()) {
      model <- xgb_train(c(params, device = device), d, 5, objective = compute_squared_gradient)
      expect_equal(predict(model, d), builtin)
    }
    expect_same_model(xgb_train(c(params[-2], objective = compute_squared_gradient), d, 5), model)
    init_model <- xgb_train(params, d, 2, objective = compute_squared_gradient)
    expect_same_model(
      xgb_train(list(), d, 3, xgb_model = init_model, objective = compute_squared_gradient), model
    )
  }
  expect_steadyboost_error(xgb_train(list(), d, 1, xgb_model = model), "param", "Give it again")
})

test_that("a multi-output objective receives and returns a column for each output", {
  compute_softmax_gradient <- function(preds, dtrain) {
    p <- exp(preds) / rowSums(exp(preds))
    list(grad = p - outer(xgb_info(dtrain, "label"), 0:2, "=="), hess = 2 * p * (1 - p))
  }
  classes <- xgb_dmatrix(data$x, data$labels[["multi:softprob"]])
  builtin <- xgb_train(list(objective = "multi:softprob", base_score = 0.5), classes, 4)
  expect_equal(
    predict(xgb_train(list(num_class = 3), classes, 4, objective = compute_softmax_gradient), d),
    predict(builtin, d)
  )
  compute_transposed <- function(...) lapply(compute_softmax_gradient(...), t)
  expect_steadyboost_error(
    xgb_train(list(num_class = 3), classes, 1, objective = compute_transposed), "input", "300 by 3"
  )
})

test_that("a custom metric is logged, stops training and resumes like a built-in one", {
  evals <- list(train = d[1:200, ], test = d[201:300, ])
  train_model <- function(params, nrounds, ...) {
    xgb_train(c(params, eta = 0.5, seed = 1), evals$train, nrounds, evals, 4, verbose = 0, ...)
  }
  builtin <- train_model(list(eval_metric = c("rmse", "mae")), 50)
  for (device in list_devices()) {
    model <- train_model(
      list(eval_metric = "rmse", device = device), 50, custom_metric = evaluate_mae,
      maximize = FALSE
    )
    expect_named(
      model$evaluation_log, c("iter", "train_rmse", "train_my_mae", "test_rmse", "test_my_mae")
    )
    expect_equal(unname(model$evaluation_log), unname(builtin$evaluation_log))
    expect_same_model(model, builtin)
  }
  evaluate_negative_mae <- function(...) -evaluate_mae(...)$value
  init_model <- train_model(
    list(eval_metric = evaluate_negative_mae), builtin$best_iteration + 1, maximize = TRUE
  )
  expect_named(init_model$evaluation_log, c("iter", "train_custom", "test_custom"))
  expect_same_model(
    train_model(list(), 50, feval = evaluate_negative_mae, maximize = TRUE, xgb_model = init_model),
    builtin
  )
  expect_steadyboost_error(
    train_model(list(), 5, custom_metric = evaluate_negative_mae), "param", "`maximize`"
  )
})

test_that("a metric receives responses, or margins with a custom objective", {
  classes <- xgb_dmatrix(data$x, data$y > 0)
  recorded <- NULL
  record_predictions <- function(preds, dtrain) length(recorded <<- preds)
  train_model <- function(...) {
    xgb_train(
      list(objective = "binary:logistic"), classes, 2, list(d = classes),
      custom_metric = record_predictions,
      verbose = 0, ...
    )
  }
  model <- train_model()
  expect_identical(recorded, predict(model, d))
  model <- train_model(objective = compute_custom_gradient)
  expect_identical(recorded, predict(model, d, type = "margin"))
})

test_that("return values of custom functions are validated, and their errors leak nothing", {
  train_with_gradients <- function(...) {
    xgb_train(list(), d, 2, objective = function(preds, dtrain) list(...), verbose = 0)
  }
  ones <- rep(1, 300)
  expect_steadyboost_error(train_with_gradients(ones, ones), "input", "`list(grad = , hess = )`")
  expect_steadyboost_error(
    train_with_gradients(grad = ones, hess = 1), "input", "`hess`", "300 by 1"
  )
  expect_steadyboost_error(
    train_with_gradients(grad = replace(ones, 7, NaN), hess = ones), "input", "`grad`",
    "row 7 is NaN"
  )
  expect_steadyboost_error(
    train_with_gradients(grad = ones, hess = replace(ones, 9, -1)), "input", "0 or more", "row 9"
  )
  expect_steadyboost_error(
    train_with_gradients(grad = replace(ones, 2, Inf), hess = ones), "input", "row 2 is Inf"
  )
  expect_length(train_with_gradients(grad = 0 * ones, hess = 0 * ones)$trees$feature, 2)
  train_with_metric <- function(x) {
    xgb_train(list(), d, 2, list(d = d), custom_metric = function(...) x, verbose = 0)
  }
  expect_steadyboost_error(train_with_metric(1:2), "input", "one number")
  expect_steadyboost_error(train_with_metric(list(metric = "m", value = NaN)), "input", "finite")
  for (device in list_devices()) {
    expect_error(
      xgb_train(list(device = device), d, 2, objective = function(...) stop("user error")),
      "user error"
    )
    expect_identical(unlist(xgb_memory()[c("host", "device")]), c(host = 0, device = 0))
  }
})
