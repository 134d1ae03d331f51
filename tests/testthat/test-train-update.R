old <- make_toy_data(800, has_na = TRUE, factors = TRUE)
new <- make_toy_data(500, seed = 2, has_na = TRUE, factors = TRUE)

update_model <- function(model, d, updater, ..., nrounds = model$nrounds) {
  results <- lapply(list_devices(), function(device) {
    params <- list(process_type = "update", updater = updater, device = device, ...)
    xgb_train(params, d, nrounds, list(d = d), xgb_model = model, verbose = 0)
  })
  for (result in results) {
    testthat::expect_identical(result$trees, results[[1]]$trees)
    testthat::expect_identical(result$evaluation_log, results[[1]]$evaluation_log)
  }
  results[[1]]
}

test_that("refreshing on the training data does not change the model", {
  for (objective in all_objectives) {
    d <- xgb_dmatrix(old$x, old$labels[[objective]], old$weight)
    model <- xgb_train(list(objective = objective), d, 4)
    refreshed <- update_model(model, d, "refresh")
    expect_same_model(refreshed, model)
    expect_equal(refreshed$trees$gain, model$trees$gain, tolerance = 1e-3)
  }
})

test_that("refreshing sets each leaf to the mean of the new rows, unless `refresh_leaf = 0`", {
  model <- fit_booster(old$x, old$y, c(leaf_mean_params, max_depth = 3), nrounds = 1)
  d <- xgb_dmatrix(new$x, new$y + 3)
  leaf <- predict(model, new$x)
  expect_equal(predict(update_model(model, d, "refresh"), new$x), ave(new$y + 3, leaf))
  stats_only <- update_model(model, d, "refresh", refresh_leaf = 0)
  expect_same_model(stats_only, model)
  expect_identical(stats_only$trees$cover[[1]], 500)
})

test_that("pruning removes low-gain and deep splits, and updates the margins", {
  d <- xgb_dmatrix(old$x, old$y)
  model <- xgb_train(list(max_depth = 5), d, 3)
  first <- update_model(model, d, "prune", max_depth = 2, nrounds = 1)
  expect_same_model(first, xgb_train(list(max_depth = 2), d, 1))
  pruned <- update_model(model, d, "refresh,prune", gamma = 5)
  expect_lt(length(pruned$trees$feature), length(model$trees$feature) * 0.8)
  expect_equal(pruned$evaluation_log$d_rmse[[3]], compute_metric("rmse", predict(pruned, d), old$y))
})

test_that("an update agrees with XGBoost's", {
  skip_if_not_installed("xgboost")
  x <- as.matrix(old$x[1:3])
  params <- list(max_depth = 3, base_score = 0, nthread = 1)
  update_params <- c(params, process_type = "update", updater = "refresh")
  xgboost_model <- xgboost::xgb.train(params, xgboost::xgb.DMatrix(x, label = old$y), 3)
  new_data <- xgboost::xgb.DMatrix(x, label = 2 * old$y + 1)
  xgboost_model <- suppressWarnings(
    xgboost::xgb.train(update_params, new_data, 3, xgb_model = xgboost_model)
  )
  model <- update_model(fit_booster(x, old$y, params, 3), xgb_dmatrix(x, 2 * old$y + 1), "refresh")
  expect_equal(predict(model, x), predict(xgboost_model, x), tolerance = 1e-4)
})

test_that("an update with missing or invalid arguments is an error that names them", {
  d <- xgb_dmatrix(old$x, old$y)
  model <- xgb_train(list(), d, 2)
  expect_steadyboost_error(update_model(NULL, d, "refresh", nrounds = 1), "param", "`xgb_model`")
  expect_steadyboost_error(update_model(model, d, NULL), "param", "`updater`")
  expect_steadyboost_error(update_model(model, d, "refresh", nrounds = 3), "param", "only 2")
  expect_steadyboost_error(xgb_train(list(updater = "prune"), d, 1), "param", "process_type")
})

test_that("refreshing vector leaves gives each output the mean of the new rows", {
  params <- c(leaf_mean_params, max_depth = 3, multi_strategy = "multi_output_tree")
  model <- fit_booster(old$x, cbind(old$y, old$weight), params, nrounds = 1)
  label <- cbind(new$y + 3, new$weight)
  leaf <- predict(model, new$x)[, 1]
  refreshed <- update_model(model, xgb_dmatrix(new$x, label), "refresh")
  expect_equal(predict(refreshed, new$x), apply(label, 2, ave, leaf))
  expect_identical(refreshed$params$multi_strategy, "multi_output_tree")
})
