data <- make_toy_data(300, has_na = TRUE, factors = TRUE)
d <- xgb_dmatrix(data$x, data$y, data$weight)

run_cv <- function(params = list(), data = d, nrounds = 4, ...) {
  xgb_cv(c(params, if (is.null(params$seed)) list(seed = 1)), data, nrounds, verbose = 0, ...)
}

test_that("each fold equals the model of its training rows, for every objective and booster", {
  kinds <- c(
    lapply(names(objectives), get_task_params),
    list(
      list(booster = "dart", rate_drop = 0.5), list(booster = "gblinear"),
      list(objective = compute_custom_gradient)
    )
  )
  for (params in kinds) {
    objective <- if (is.character(params$objective)) params$objective else "reg:squarederror"
    all_rows <- do.call(
      xgb_dmatrix, c(list(data$x[1:4]), withr::with_seed(1, make_task_fields(objective, data$y)))
    )
    params <- c(params, if (!is_gblinear(params)) list(max_depth = 2), seed = 1)
    result <- run_cv(params, all_rows, nfold = 3)
    models <- lapply(result$folds, function(rows) {
      xgb_train(
        params, all_rows[-rows, ], 4, list(train = all_rows[-rows, ], test = all_rows[rows, ]),
        verbose = 0
      )
    })
    metric_values <- sapply(models, function(model) model$evaluation_log[[3]])
    expect_equal(result$evaluation_log[[4]], rowMeans(metric_values), label = objective)
    expect_equal(
      result$evaluation_log[[5]], apply(metric_values, 1, sd) * sqrt(2 / 3), label = objective
    )
    rows <- result$folds[[2]]
    expect_equal(
      take_rows(result$pred, rows), predict(models[[2]], all_rows[rows, ]), label = objective
    )
    for (device in setdiff(list_devices(), "cpu")) {
      fields <- c("evaluation_log", "pred", "folds")
      expect_identical(
        run_cv(c(params, device = device), all_rows, nfold = 3)[fields],
        run_cv(c(params, device = "cpu"), all_rows, nfold = 3)[fields]
      )
    }
  }
})

test_that("a seed determines the folds and the results, and preserves R's RNG state", {
  withr::local_seed(1)
  state <- .Random.seed
  first <- run_cv(list(subsample = 0.5))
  expect_identical(.Random.seed, state)
  expect_identical(run_cv(list(subsample = 0.5)), first)
  expect_false(identical(run_cv(list(seed = 2))$folds, first$folds))
  expect_identical(sort(unlist(first$folds)), 1:300)
  expect_identical(lengths(first$folds), rep(60L, 5))
  run_unseeded <- function() withr::with_seed(3, xgb_cv(list(), d, 2, verbose = 0))
  expect_identical(run_unseeded(), run_unseeded())
})

test_that("a row's label does not affect its out-of-fold prediction", {
  result <- run_cv()
  rows <- result$folds[[1]]
  changed <- run_cv(data = xgb_dmatrix(data$x, replace(data$y, rows, 1e6), data$weight))
  expect_identical(changed$pred[rows], result$pred[rows])
})

test_that("folds are stratified by class, keep groups together, or are user-specified", {
  y <- rep(c("common", "rare", "some"), c(260, 5, 35))
  folds <- run_cv(list(objective = "multi:softprob"), xgb_dmatrix(data$x, y))$folds
  for (rows in folds) expect_identical(as.vector(table(y[rows])), c(52L, 1L, 7L))
  get_fold_mean_sd <- function(result) {
    sd(vapply(result$folds, function(rows) mean(data$y[rows]), 0))
  }
  expect_lt(get_fold_mean_sd(run_cv(stratified = TRUE)), get_fold_mean_sd(run_cv()) / 5)
  groups <- rep_len(letters[1:17], 300)
  folds <- run_cv(groups = groups)$folds
  expect_identical(sum(lengths(lapply(folds, function(rows) unique(groups[rows])))), 17L)
  expect_identical(
    run_cv(folds = rep(c("b", "a"), 150))$folds, list(seq(2L, 300L, 2L), seq(1L, 299L, 2L))
  )
  forward_result <- run_cv(folds = list(101:200, 151:250), train_folds = list(1:100, 1:150))
  fold_predictions <- lapply(
    list(1:100, 1:150), function(rows) predict(xgb_train(list(), d[rows, ], 4), d)
  )
  expect_equal(
    forward_result$pred[c(1, 120, 160, 240)],
    c(
      NA, fold_predictions[[1]][[120]],
      (fold_predictions[[1]][[160]] + fold_predictions[[2]][[160]]) / 2,
      fold_predictions[[2]][[240]]
    )
  )
})

test_that("grouped folds are stratified by their rarest classes, events or median labels", {
  groups <- rep(1:30, each = 10)
  count_groups <- function(folds, is_member) {
    vapply(folds, function(rows) length(unique(groups[rows][is_member[rows]])), 0L)
  }
  y <- ifelse(groups %in% 6:15, "some", "common")
  y[c(1, 11, 21:23, 31:40, 41)] <- "rare"
  times <- ifelse(y == "rare", 1, -1) * seq_along(y)
  weight <- as.numeric(groups != 30)
  for (seed in 1:5) {
    classes <- xgb_dmatrix(data$x, y, weight)
    folds <- run_cv(
      list(objective = "multi:softprob", seed = seed), classes, 1, groups = groups
    )$folds
    expect_identical(count_groups(folds, y == "rare"), rep(1L, 5))
    expect_identical(count_groups(folds, y == "some"), rep(2L, 5))
    expect_identical(count_groups(folds, y != ""), rep(6L, 5))
    params <- list(objective = "survival:cox", seed = seed)
    folds <- run_cv(params, xgb_dmatrix(data$x, times), 1, groups = groups)$folds
    expect_identical(count_groups(folds, times > 0), rep(1L, 5))
    increasing <- xgb_dmatrix(data$x, seq_along(y))
    folds <- run_cv(list(seed = seed), increasing, 1, groups = groups, stratified = TRUE)$folds
    expect_identical(count_groups(folds, groups > 25), rep(1L, 5))
  }
})

test_that("early stopping uses the mean over folds, and predictions use the best round", {
  result <- run_cv(
    list(eta = 0.6), nrounds = 100, early_stopping_rounds = 3, metrics = c("mae", "rmse")
  )
  expect_named(
    result$evaluation_log,
    c(
      "iter",
      paste0(
        rep(c("train_mae", "train_rmse", "test_mae", "test_rmse"), each = 2), c("_mean", "_std")
      )
    )
  )
  expect_identical(result$best_iteration, which.min(result$evaluation_log$test_rmse_mean))
  expect_identical(result$nrounds, result$best_iteration + 3L)
  expect_identical(result$pred, run_cv(list(eta = 0.6), nrounds = result$best_iteration)$pred)
  expect_output(print(result), "Best round: [0-9]+ \\(test_rmse_mean")
  expect_null(run_cv(prediction = FALSE)$pred)
  expect_output(xgb_cv(list(), d, 2), "\\[2\\] train_rmse: .* test_rmse: ")
})

test_that("custom metrics receive a fold's rows, and callbacks receive every fold's model", {
  compute_mae <- function(preds, dtrain) {
    compute_metric("mae", preds, xgb_info(dtrain, "label"), xgb_info(dtrain, "weight"))
  }
  stop_callback <- xgb_callback(function(round) round$iteration == 3 && length(round$model) == 5)
  result <- run_cv(
    nrounds = 9, metrics = "mae", custom_metric = compute_mae,
    callbacks = list(stop_callback, xgb_schedule(eta = 1:9 / 10))
  )
  log <- result$evaluation_log
  expect_equal(unname(log[c(4:5, 8:9)]), unname(log[c(2:3, 6:7)]))
  expect_identical(nrow(log), 3L)
})

test_that("folds share the bins, and work with batches and paging", {
  withr::local_seed(1)
  x <- matrix(sample.int(50, 1e4 * 400, TRUE), 1e4)
  large <- xgb_dmatrix(x, x[, 1] + rnorm(1e4))
  params <- list(max_depth = 2, nthread = 2, device = "cpu")
  for (device in list_devices()) {
    get_peak_bytes <- function(nfold) {
      xgb_memory()
      run_cv(replace(params, "device", device), large, 1, nfold = nfold, prediction = FALSE)
      xgb_memory()[[if (device == "cpu") "host_peak" else "device_peak"]]
    }
    get_peak_bytes(2)
    fold_bytes <- (get_peak_bytes(4) - get_peak_bytes(2)) / 2
    expect_lt(fold_bytes, get_peak_bytes(2) - 2 * fold_bytes + length(x) * (device == "cpu") * 2)
  }
  in_memory <- run_cv(params, large, 2, nfold = 2)
  halves <- xgb_batches(function(i) if (i <= 2) x[1:5000 + 5000 * (i - 1), ])
  batched <- xgb_dmatrix(halves, xgb_info(large, "label"))
  xgb_memory()
  paged <- run_cv(c(params, max_host_memory = 1.4e7), batched, 2, nfold = 2)
  expect_identical(paged[c("evaluation_log", "pred")], in_memory[c("evaluation_log", "pred")])
})

test_that("invalid fold specifications are errors", {
  expect_steadyboost_error(run_cv(nfold = 1), "param", "`nfold`")
  expect_steadyboost_error(run_cv(nfold = 301), "param", "300 rows")
  expect_steadyboost_error(run_cv(folds = list(0:5)), "param", "from 1 to 300")
  expect_steadyboost_error(run_cv(folds = list(1:300)), "input", "train rows of fold 1")
  expect_steadyboost_error(run_cv(groups = 1:3), "input", "`groups`")
  expect_steadyboost_error(run_cv(stratified = "yes"), "param", "`stratified`")
  expect_steadyboost_error(run_cv(train_folds = list(1:5)), "param", "`train_folds`")
  expect_steadyboost_error(
    run_cv(early_stoping_rounds = 2), "param", "Did you mean `early_stopping_rounds`?"
  )
  queries <- xgb_dmatrix(data$x, data$y > 0, group = rep(10, 30))
  expect_steadyboost_error(
    run_cv(list(objective = "rank:map"), queries, folds = list(1:15)), "input", "split a query",
    "row 16"
  )
  expect_steadyboost_error(run_cv(callbacks = xgb_checkpoint(tempfile(), 1)), "param", "one model")
})
