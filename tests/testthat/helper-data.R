# Small data sets, training shortcuts, and expectations about errors.

# Low-cardinality columns, so that each value has its own bin, and a label for each objective.
# `weight` and `margin` are continuous, which prevents ties between split gains.
make_toy_data <- function(n = 300, seed = 1, has_na = FALSE, factors = FALSE) {
  withr::local_seed(seed)
  x <- data.frame(
    a = sample(-4:7, n, TRUE) / 2, b = sample(0:1, n, TRUE), c = sample(c(-1, 0, 0, 2, 9), n, TRUE)
  )
  signal <- sin(x$a) + x$b * (x$c > 0) + rnorm(n, sd = 0.5)
  if (factors) {
    x$few <- factor(sample(c("ash", "elm", "oak"), n, TRUE))
    x$many <- factor(sample(letters[1:9], n, TRUE))
    signal <- signal + (x$few == "elm") + cos(2 * as.integer(x$many))
  }
  for (j in if (has_na) seq_along(x)[-2]) {
    is_missing <- runif(n) < 0.15
    x[is_missing, j] <- NA
    signal <- signal + is_missing * (-1)^j
  }
  class <- as.numeric(cut(rank(signal), 3)) - 1
  list(
    x = x, y = signal, weight = runif(n, 0.5, 2), margin = matrix(rnorm(3 * n, sd = 0.3), n),
    labels = list(
      "reg:squarederror" = signal, "reg:logistic" = plogis(signal),
      "binary:logistic" = as.numeric(signal > median(signal)),
      "multi:softprob" = class, "multi:softmax" = class
    )
  )
}

all_objectives <- names(make_toy_data(3)$labels)

# `...` is passed to xgb_dmatrix().
fit_booster <- function(x, y, params = list(), nrounds = 5, ...) {
  xgb_train(params, xgb_dmatrix(x, y, ...), nrounds)
}

# Parameters under which one round gives each leaf the mean of its labels.
leaf_mean_params <- list(eta = 1, lambda = 0, min_child_weight = 0)

fit_means <- function(x, y, ...) {
  fit_booster(x, y, leaf_mean_params, nrounds = 1, ...)
}

as_sparse <- function(x) {
  stored <- which(is.na(x) | x != 0, arr.ind = TRUE)
  Matrix::sparseMatrix(
    stored[, 1], stored[, 2],
    x = as.numeric(x[stored]), dims = dim(x), dimnames = dimnames(x)
  )
}

expect_same_model <- function(object, expected) {
  testthat::expect_identical(xgb_digest(object), xgb_digest(expected))
}

# Expects an error of class `steadyboost_error_<kind>` whose message contains each string in `...`.
expect_steadyboost_error <- function(code, kind, ...) {
  error <- testthat::expect_error(code, class = paste0("steadyboost_error_", kind))
  testthat::expect_s3_class(error, "steadyboost_error")
  for (text in c(...)) {
    testthat::expect_match(conditionMessage(error), text, fixed = TRUE)
  }
}

# The entry points that accept new data, for a model trained on `x` and `y`. Each is a function of
# the new features and labels that returns the RMSE.
make_entry_points <- function(x, y, params = leaf_mean_params, nrounds = 1, ...) {
  train_data <- xgb_dmatrix(x, y, ...)
  model <- xgb_train(params, train_data, nrounds)
  list(
    predict = function(x, y) compute_metric("rmse", predict(model, x), y),
    dmatrix = function(x, y) compute_metric("rmse", predict(model, xgb_dmatrix(x)), y),
    evals = function(x, y) {
      evaluated <- xgb_train(
        params, train_data, nrounds, list(new = xgb_dmatrix(x, y)), verbose = 0
      )
      evaluated$evaluation_log$new_rmse[[nrounds]]
    }
  )
}

expect_all_predict <- function(entry_points, x, expected) {
  for (name in names(entry_points)) {
    testthat::expect_lt(entry_points[[name]](x, expected), 1e-9, label = paste("The RMSE of", name))
  }
}

expect_all_error <- function(entry_points, x, ...) {
  for (entry_point in entry_points) {
    expect_steadyboost_error(entry_point(x, numeric(nrow(x))), "input", ...)
  }
}

get_cuts <- function(x, weight = NULL, max_bin = 256) {
  params <- resolve_params(list(max_bin = max_bin, seed = 1))
  data <- xgb_dmatrix(x, numeric(nrow(x)), weight)
  job <- prepare_job(data, list(), params, new_eval_config(NULL, params), NULL, FALSE, dry = TRUE)
  job$datasets[[1]]$cuts$values
}
