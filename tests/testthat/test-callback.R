data <- make_toy_data(300, factors = TRUE)
d <- xgb_dmatrix(data$x, data$y, data$weight)
params <- list(subsample = 0.8, seed = 1)

train_model <- function(nrounds, ..., xgb_model = NULL) {
  xgb_train(
    params, d, nrounds, list(d = d), xgb_model = xgb_model, callbacks = list(...), verbose = 0
  )
}

test_that("a callback receives each round's metrics and model, and can stop training", {
  recorded <- list()
  record_round <- function(round) {
    recorded[[length(recorded) + 1]] <<- mget(c("iteration", "figures", "model"), round)
  }
  finished <- NULL
  model <- train_model(
    20, xgb_callback(record_round, function(model) finished <<- model, every = 3),
    xgb_callback(function(round) round$iteration == 7)
  )
  expect_identical(model, train_model(7))
  expect_identical(finished, model)
  expect_identical(
    recorded[[2]],
    list(
      iteration = 6L, figures = c(d_rmse = model$evaluation_log$d_rmse[[6]]), model = train_model(6)
    )
  )
  expect_length(recorded, 2)
})

test_that("`round$model` is invalid after its callback returns or raises an error", {
  saved_round <- NULL
  train_model(1, xgb_callback(function(round) saved_round <<- round))
  expect_steadyboost_error(saved_round$model, "model", "only during")
  failing_callback <- xgb_callback(
    function(round) stop(paste("round", (saved_round <<- round)$iteration)), every = 2
  )
  expect_error(train_model(5, failing_callback), "round 2")
  expect_steadyboost_error(saved_round$model, "model", "only during")
  expect_identical(xgb_recover(), train_model(2))
  expect_identical(xgb_memory()$host, 0)
})

test_that("a schedule equals continuing with each round's value", {
  values <- list(
    eta = c(1, 0.2, 0.5), gamma = c(0, 5, 1), lambda = c(9, 0, 50), alpha = c(0, 3, 9),
    max_delta_step = c(0.1, 0, 0.2), min_child_weight = c(40, 1, 20), rate_drop = c(0, 1, 0.5)
  )
  expect_setequal(names(values), scheduled_params)
  for (name in names(values)) {
    base_params <- c(params, booster = if (name == "rate_drop") "dart")
    stepwise <- NULL
    for (value in values[[name]]) {
      stepwise <- xgb_train(
        c(base_params, stats::setNames(value, name)), d, 1, xgb_model = stepwise
      )
    }
    schedule <- do.call(xgb_schedule, values[name])
    for (device in list_devices()) {
      expect_same_model(
        xgb_train(c(base_params, device = device), d, 3, callbacks = schedule), stepwise
      )
    }
  }
})

test_that("a schedule's round index includes the rounds of `xgb_model`", {
  decay <- xgb_schedule(learning_rate = function(round) 0.9^round)
  expect_identical(
    train_model(3, decay, xgb_model = train_model(2, decay)),
    train_model(5, xgb_schedule(eta = 0.9^(1:5)))
  )
})

test_that("invalid callbacks and schedules are errors before training", {
  expect_steadyboost_error(train_model(1, mean), "param", "`xgb_callback()`")
  expect_steadyboost_error(xgb_callback("f"), "param", "`after_round`")
  expect_steadyboost_error(xgb_schedule(max_depth = 1:3), "param", "cannot change")
  expect_steadyboost_error(xgb_schedule(etta = 1), "param", "Did you mean `eta`?")
  expect_steadyboost_error(train_model(3, xgb_schedule(eta = 1:2)), "param", "2 values", "round 3")
  expect_steadyboost_error(
    train_model(3, xgb_schedule(eta = function(round) 1 - round)), "param", "`eta`"
  )
  expect_steadyboost_error(
    train_model(3, xgb_schedule(eta = function(round) 1:2)), "param", "one number"
  )
  expect_steadyboost_error(
    train_model(1, xgb_schedule(eta = 1), xgb_schedule(eta = 1)), "param", "two schedules"
  )
  expect_steadyboost_error(train_model(1, xgb_schedule(rate_drop = 0.1)), "param", "dart")
})

test_that("a slice predicts as `rounds` does, and a prefix equals a shorter run", {
  kinds <- list(
    list(), list(num_parallel_tree = 2), list(booster = "dart", rate_drop = 0.4),
    list(booster = "gblinear"),
    get_task_params("reg:expectileerror")
  )
  for (kind in kinds) {
    train_kind <- function(nrounds) {
      muffle_ignored_params(xgb_train(c(params, kind), d, nrounds, list(d = d), verbose = 0))
    }
    model <- train_kind(6)
    for (rounds in list(0, 4, 2:5, c(6, 6))) {
      expect_identical(predict(xgb_slice(model, rounds), d), predict(model, d, rounds = rounds))
    }
    expect_identical(xgb_slice(model, 2:5)$evaluation_log, data.frame(iter = 1:4))
    if (!is_dart(kind)) {
      expect_identical(xgb_slice(model, 4), train_kind(4))
    }
  }
  expect_steadyboost_error(xgb_slice(model, 7), "param", "`rounds`")
})

test_that("validation uses a schedule's values, not the parameters that it overrides", {
  dropout <- xgb_schedule(rate_drop = c(0.5, 0.5))
  expect_steadyboost_error(
    xgb_train(list(rate_drop = 0), d, 2, callbacks = dropout), "param", '"dart"'
  )
  expect_steadyboost_error(
    train_model(9, xgb_schedule(eta = c(rep(0.1, 8), -1))), "param", "not -1."
  )
  low_weight_data <- xgb_dmatrix(data$x, data$y, rep(0.9, 300))
  model <- xgb_train(params, low_weight_data, 1, callbacks = xgb_schedule(gamma = 1e9))
  expect_length(unique(predict(model, low_weight_data)), 1)
})
