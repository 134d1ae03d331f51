test_that("each metric matches its reference implementation, with and without weights", {
  data <- make_toy_data(has_na = TRUE)
  for (objective in all_objectives[-1]) {
    is_multiclass <- startsWith(objective, "multi")
    metric_names <- if (is_multiclass) {
      c("mlogloss", "merror")
    } else {
      c("rmse", "mae", "logloss", "error")
    }
    metric_names <- c(metric_names, "auc")
    y <- data$labels[[objective]]
    for (weight in list(NULL, data$weight * (seq_along(y) %% 7 > 0))) {
      d <- xgb_dmatrix(data$x, y, weight)
      # Shallow trees leave many predictions tied.
      params <- list(objective = objective, eval_metric = metric_names, max_depth = 2)
      model <- xgb_train(params, d[1:200, ], 3, list(test = d[201:300, ]), verbose = 0)
      expected <- t(vapply(1:3, FUN.VALUE = numeric(length(metric_names)), function(round) {
        p <- predict(model, d[201:300, ], if (is_multiclass) "prob" else "response", rounds = round)
        vapply(metric_names, compute_metric, 0, p = p, y = y[201:300], w = weight[201:300])
      }))
      expect_equal(unname(as.matrix(model$evaluation_log[-1])), unname(expected), tolerance = 1e-12)
    }
  }
})

test_that("AUC is the weighted fraction of concordant pairs, with ties counted as half", {
  score <- c(1, 1, 2, 2, 2, 3, 0)
  y <- c(0, 1, 0, 1, 1, 0, 1)
  w <- c(1, 2, 3, 4, 5, 6, 7)
  pairs <- outer(w * y, w * (1 - y))
  expected <- sum(pairs * (sign(outer(score, score, "-")) + 1) / 2) / sum(pairs)
  d <- xgb_dmatrix(cbind(score), y, w, base_margin = score)
  model <- xgb_train(list(eta = 0, eval_metric = "auc"), d, 1, list(d = d), verbose = 0)
  expect_equal(model$evaluation_log$d_auc, expected)
  expect_equal(compute_metric("auc", score, y, w), expected)
})

test_that("the log has a column for each set and metric, and objectives have default metrics", {
  data <- make_toy_data()
  default_metrics <- c("rmse", "rmse", "logloss", "mlogloss", "mlogloss")
  for (i in seq_along(all_objectives)) {
    d <- xgb_dmatrix(data$x, data$labels[[i]])
    model <- xgb_train(list(objective = all_objectives[[i]]), d, 2, list(d = d), verbose = 0)
    expect_named(model$evaluation_log, c("iter", paste0("d_", default_metrics[[i]])))
  }
  d <- xgb_dmatrix(data$x, data$y)
  params <- list(eval_metric = "mae", eval_metric = "rmse")
  log <- xgb_train(params, d, 2, list(`a {b}` = d[1:9, ], c = d), verbose = 0)$evaluation_log
  expect_named(log, c("iter", "a {b}_mae", "a {b}_rmse", "c_mae", "c_rmse"))
  expect_identical(log$iter, 1:2)
})

test_that("`evals` does not change the model, and a copy of `data` has the same log", {
  data <- make_toy_data(has_na = TRUE, factors = TRUE)
  d <- xgb_dmatrix(data$x, data$y)
  params <- list(subsample = 0.5, seed = 1)
  model <- xgb_train(params, d, 5, list(a = d, b = xgb_dmatrix(data$x, data$y)), verbose = 0)
  expect_same_model(model, xgb_train(params, d, 5))
  expect_identical(model$evaluation_log$a_rmse, model$evaluation_log$b_rmse)
})

test_that("an xgb_dmatrix with other labels is not treated as identical to `data`", {
  d <- shifted <- xgb_dmatrix(cbind(1:2), c(1, 2))
  xgb_info(shifted, "label") <- c(4, 5)
  for (dmatrices in list(list(d, shifted), unserialize(serialize(list(d, shifted), NULL)))) {
    model <- xgb_train(leaf_mean_params, dmatrices[[1]], 1, list(e = dmatrices[[2]]), verbose = 0)
    expect_equal(model$evaluation_log$e_rmse, 3)
  }
})

test_that("early stopping uses the last metric of the last set, in the metric's direction", {
  data <- make_toy_data(400)
  d <- xgb_dmatrix(data$x, data$labels[["binary:logistic"]], data$weight)
  evals <- list(train = d[1:200, ], v_auc = d[201:400, ])
  for (metric_names in list(c("auc", "logloss"), c("logloss", "auc"))) {
    params <- list(objective = "binary:logistic", eval_metric = metric_names, min_child_weight = 0)
    model <- xgb_train(params, evals$train, 200, evals, early_stopping_rounds = 4, verbose = 0)
    metric_values <- model$evaluation_log[[paste0("v_auc_", metric_names[[2]])]]
    best <- if (metric_names[[2]] == "auc") which.max(metric_values) else which.min(metric_values)
    expect_identical(model$best_iteration, best)
    expect_identical(model$best_score, metric_values[[best]])
    expect_identical(model$nrounds, best + 4L)
    expect_identical(predict(model, d), predict(xgb_train(params, evals$train, best), d))
    expect_false(identical(predict(model, d), predict(model, d, rounds = model$nrounds)))
  }
  expect_null(xgb_train(params, d, 2, evals, verbose = 0)$best_iteration)
})

test_that("`maximize` must agree with the metric", {
  d <- xgb_dmatrix(cbind(1:4), c(0, 0, 1, 1))
  expect_same_model(xgb_train(list(), d, 1, maximize = FALSE), xgb_train(list(), d, 1))
  expect_steadyboost_error(xgb_train(list(), d, 1, maximize = TRUE), "param", "rmse", "lower")
  expect_steadyboost_error(
    xgb_train(list(eval_metric = "auc"), d, 1, maximize = FALSE), "param", "higher"
  )
})

test_that("invalid `evals` are errors that name the set", {
  d <- xgb_dmatrix(cbind(1:4), c(0, 0, 1, 1))
  train_model <- function(evals, ...) xgb_train(list(...), d, 1, evals, verbose = 0)
  expect_steadyboost_error(train_model(d), "input", "named list")
  expect_steadyboost_error(train_model(list(d)), "input", "name")
  expect_steadyboost_error(train_model(list(a = d, a = d)), "input", "name")
  expect_steadyboost_error(train_model(list(a = cbind(1))), "input", "evals$a", "xgb_dmatrix()")
  expect_steadyboost_error(train_model(list(a = d[0, ])), "input", "evals$a", "no rows")
  expect_steadyboost_error(
    train_model(list(a = xgb_dmatrix(cbind(1)))), "input", "evals$a", "label"
  )
  expect_steadyboost_error(
    train_model(list(a = xgb_dmatrix(cbind(1), 7)), eval_metric = "logloss"), "input", "evals$a",
    "7"
  )
  expect_steadyboost_error(train_model(list(), early_stopping_rounds = 1), "param", "argument")
  expect_steadyboost_error(xgb_train(list(), d, 1, early_stopping_rounds = 1), "param", "evals")
  expect_steadyboost_error(
    xgb_train(list(), d, 1, list(d = d), 0), "param", "early_stopping_rounds"
  )
})

test_that("the AUC of a single class is NaN, and is an error as the stopping metric", {
  d <- xgb_dmatrix(cbind(1:4), c(0, 0, 1, 1))
  params <- list(eval_metric = "auc")
  evals <- list(a = d[1:2, ])
  expect_identical(xgb_train(params, d, 1, evals, verbose = 0)$evaluation_log$a_auc, NaN)
  expect_steadyboost_error(xgb_train(params, d, 1, evals, 3), "input", "evals$a", "one class")
})

test_that("`print_every_n` and the verbosity arguments control the printed rounds", {
  d <- xgb_dmatrix(cbind(1:2), c(0, 2))
  capture_log <- function(...) {
    capture.output(invisible(xgb_train(list(eta = 0.5, lambda = 0), d, 4, list(d = d), ...)))
  }
  expected <- sprintf("[%d] d_rmse: %s", 1:4, c("0.5", "0.25", "0.125", "0.0625"))
  expect_identical(capture_log(), expected)
  expect_identical(capture_log(print_every_n = 2), expected[c(1, 3, 4)])
  expect_identical(
    capture_log(early_stopping_rounds = 2), c(expected, "Best round: 4 (d_rmse: 0.0625)")
  )
  expect_identical(capture_log(verbose = 0), character())
  expect_identical(capture_log(verbose = FALSE), character())
  expect_identical(capture_log(verbosity = 0), character())
  expect_identical(capture_log(silent = 1), character())
})
