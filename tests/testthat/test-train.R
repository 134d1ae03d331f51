test_that("the model is bit-identical for any row order", {
  withr::local_seed(1)
  data <- make_toy_data(2000, has_na = TRUE, factors = TRUE)
  x <- cbind(data$x, fine = rnorm(2000))
  rows <- sample(2000)
  for (objective in all_objectives) {
    y <- data$labels[[objective]]
    params <- list(objective = objective)
    expect_same_model(
      fit_booster(x[rows, ], y[rows], params, weight = data$weight[rows]),
      fit_booster(x, y, params, weight = data$weight)
    )
  }
})

test_that("rescaled and shifted labels give the same fit", {
  data <- make_toy_data(has_na = TRUE, factors = TRUE)
  fit_and_predict <- function(y) predict(fit_booster(data$x, y, list(max_depth = 4), 20), data$x)
  expected <- fit_and_predict(data$y)
  for (scale in c(1e-5, 1e20, 1e-90, 1e90, -1)) {
    expect_equal(fit_and_predict(data$y * scale) / scale, expected, tolerance = 1e-10)
  }
  expect_equal(fit_and_predict(data$y + 1e9) - 1e9, expected, tolerance = 1e-5)
})

test_that("one huge label does not reduce precision for the other rows", {
  data <- make_toy_data(1000)
  x <- cbind(data$x, outlier = c(1, numeric(999)))
  params <- list(base_score = 0, max_depth = 4)
  with_outlier <- fit_booster(x, c(1e9, data$y[-1]), params, 10)
  # The first split of each tree isolates the outlier.
  without_outlier <- fit_booster(x[-1, ], data$y[-1], list(base_score = 0, max_depth = 3), 10)
  get_rmse <- function(model) compute_metric("rmse", predict(model, x[-1, ]), data$y[-1])
  expect_equal(get_rmse(with_outlier), get_rmse(without_outlier), tolerance = 0.02)
  expect_equal(
    predict(with_outlier, x[-1, ], rounds = 1), predict(without_outlier, x[-1, ], rounds = 1)
  )
})

test_that("one huge weight does not reduce precision for the other rows", {
  x <- cbind(a = 1:40)
  y <- c(0, rep(1:3, 13))
  model <- fit_booster(x, y, c(leaf_mean_params, max_depth = 0), 1, weight = c(1e9, rep(1, 39)))
  expect_equal(predict(model, x), y)
})

test_that("training without rows, columns or a label is an error", {
  expect_steadyboost_error(fit_booster(matrix(0, 0, 2), numeric()), "input", "no rows")
  expect_steadyboost_error(fit_booster(data.frame(a = factor()), numeric()), "input", "no rows")
  expect_steadyboost_error(fit_booster(matrix(0, 2, 0), 1:2), "input", "no columns")
  expect_steadyboost_error(fit_booster(data.frame(row.names = 1:2), 1:2), "input", "no columns")
  expect_steadyboost_error(fit_booster(matrix(0), NULL), "input", "no `label`")
})

test_that("one row, one class, zero rounds, and all-NA or constant columns train", {
  expect_identical(predict(fit_booster(cbind(1), 7), cbind(c(0, NA))), c(7, 7))
  expect_equal(predict(fit_booster(cbind(1:2), 1:2, nrounds = 0), cbind(1:2)), c(1.5, 1.5))
  expect_lt(predict(fit_booster(cbind(1:2), c(0, 0), list(objective = "binary:logistic")), 1), 1e-5)
  degenerate <- data.frame(
    a = NA, b = NA_real_, c = NA_character_, d = 3, e = "same", f = factor(NA)
  )
  expect_equal(predict(fit_booster(degenerate[c(1, 1), ], 1:2), degenerate), 1.5)
  x <- cbind(degenerate, g = 1:2)
  entries <- make_entry_points(x, 1:2)
  expect_all_predict(entries, x, 1:2)
  expect_all_predict(entries, transform(x, a = "now text", b = 5, d = NA), 1:2)
})

test_that("factors with more than 255 levels are learned", {
  for (n_levels in c(256, 257, 3000)) {
    x <- data.frame(id = as.character(seq_len(n_levels)))
    y <- as.numeric(seq_len(n_levels) %% 3 == 0)
    params <- c(leaf_mean_params, max_depth = 1, max_cat_threshold = 1000)
    expect_all_predict(make_entry_points(x, y, params), x, y)
  }
})

test_that("65,535 levels train, and more are an error that names the column", {
  x <- data.frame(id = as.character(1:65536))
  y <- as.numeric(x$id == "9999")
  expect_steadyboost_error(fit_booster(x, y), "input", '"id"', "65536", "65535")
  expect_equal(predict(fit_means(x[-1, , drop = FALSE], y[-1]), x[9998:9999, , drop = FALSE]), 0:1)
})

test_that("divergence is an error that names `eta`", {
  expect_steadyboost_error(
    fit_booster(cbind(1:2), 1:2, list(eta = 1e6), 100), "param", "diverged", "`eta`"
  )
})

test_that("invalid arguments to xgb_train() are errors", {
  d <- xgb_dmatrix(cbind(1:2), 1:2)
  expect_steadyboost_error(xgb_train(list(), d), "param", "`nrounds`")
  expect_steadyboost_error(xgb_train(nrounds = 1), "param", "`data`")
  expect_steadyboost_error(xgb_train(d, nrounds = 1), "param", "`data`")
  expect_steadyboost_error(xgb_train(list(), cbind(1:2), 1), "input", "xgb_dmatrix()")
  for (nrounds in list(-1, 1.5, NA, Inf, "3", 1:2, NULL)) {
    expect_steadyboost_error(xgb_train(list(), d, nrounds), "param", "`nrounds`")
  }
  expect_steadyboost_error(xgb_train(list(), d, 1, verbose = NA), "param", "`verbose`")
  expect_steadyboost_error(xgb_train(list(), d, 1, print_every_n = 0), "param", "`print_every_n`")
  expect_steadyboost_error(
    xgb_train(list(), d, 1, custom_metric = "mae"), "param", "must be a function"
  )
})

test_that("`watchlist` is an alias of `evals`", {
  d <- xgb_dmatrix(cbind(1:2), 1:2)
  train_model <- function(...) xgb_train(list(seed = 1), d, 2, verbose = 0, ...)
  expect_identical(train_model(watchlist = list(d = d)), train_model(evals = list(d = d)))
  expect_steadyboost_error(
    train_model(watchlist = list(d = d), evals = list(d = d)), "param", "only one"
  )
})
