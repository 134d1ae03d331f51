skip_if_not_installed("Matrix")

# Adjacent and isolated long dense columns, long sparse columns, and many short columns with little
# overlap.
large <- make_linear_data(24000, c(1, 1, 1, 1, 0.15, 1, 0.05, rep(0.002, 40), 0.5, 0.01))
large$x[seq(3, length(large$x), by = 1009)] <- NA
large$frame <- data.frame(large$x, f = rep_len(c("a", "b", "a", NA, "c", "a", "a"), 24000))

expect_same_path <- function(object, expected) {
  testthat::expect_identical(object$linear, expected$linear)
  testthat::expect_identical(object$evaluation_log, expected$evaluation_log)
}

train_logged <- function(params, data, nrounds = 3, ...) {
  xgb_train(params, data, nrounds, evals = list(train = data), verbose = 0, ...)
}

measure_device_peak <- function(code) {
  xgb_memory()
  force(code)
  xgb_memory()$device_peak
}

test_that("results are bit-identical for any device, thread count, SIMD level and storage", {
  sparse <- as_sparse(large$x)
  for (objective in c("binary:logistic", "multi:softprob")) {
    y <- large$labels[[objective]]
    dmatrices <- lapply(list(large$x, sparse), xgb_dmatrix, y, weight = large$weight)
    for (selector in feature_selectors) {
      train_model <- function(index, nthread, simd, device = "cpu") {
        withr::local_options(steadyboost.tuning = list(all_threads = TRUE, simd = simd))
        params <- make_penalised_params(objective = objective, feature_selector = selector)
        train_logged(c(params, device = device, nthread = nthread), dmatrices[[index]], 2)
      }
      expected <- train_model(1, 1, 2)
      expect_same_path(train_model(2, 2, 1), expected)
      expect_same_path(train_model(1, 5, 0), expected)
      for (index in if (can_test_gpu()) 1:2) {
        expect_same_path(train_model(index, 2, 2, "cuda"), expected)
      }
    }
  }
})

test_that("results are bit-identical with batches, spill files and GPU streaming", {
  in_memory <- xgb_dmatrix(large$frame, large$y)
  batches <- xgb_dmatrix(make_batches(large$frame, large$y, c(9000, 0, 1, 14999)))
  min_limit <- if (has_gpu()) {
    find_min_device_limit(
      function(...) train_logged(make_linear_params(device = "cuda", ...), in_memory, 0)
    )
  }
  for (selector in feature_selectors) {
    params <- make_penalised_params(feature_selector = selector, nthread = 2)
    expected <- train_logged(c(params, device = "cpu"), in_memory, 2)
    for (device in list_devices()) {
      limited <- c(params, device = device, max_host_memory = 3.6e6)
      expect_same_path(train_logged(limited, batches, 2), expected)
    }
    # Capacity for no column, for half of the columns, and for all columns without the row-major
    # copy.
    for (bytes in min_limit + c(0, 6e5, 1.2e6)) {
      limited <- c(params, device = "cuda", max_device_memory = bytes)
      expect_lte(
        measure_device_peak(expect_same_path(train_logged(limited, in_memory, 2), expected)), bytes
      )
    }
  }
  for (device in list_devices()) {
    expect_same_path(train_logged(c(params, device = device), batches, 2), expected)
  }
  plan <- xgb_plan(
    make_linear_params(device = "cpu", max_host_memory = 3.6e6), batches, list(a = batches)
  )
  expect_gt(plan$disk, 1e6)
  expect_gt(plan$windows, 1)
  expect_identical(xgb_plan(make_linear_params(device = "cpu"), batches)$disk, 0)
  expect_identical(xgb_memory()[c("host", "device")], list(host = 0, device = 0))
})

test_that("a GPU streams columns over its limit, and otherwise transfers only coefficients", {
  skip_without_gpu()
  data <- xgb_dmatrix(large$x, large$y)
  get_bytes_per_round <- function(...) {
    sent <- vapply(c(1, 11), function(nrounds) {
      before <- get_cuda_usage()$to_device
      xgb_train(make_linear_params(device = "cuda", ...), data, nrounds)
      get_cuda_usage()$to_device - before
    }, 0)
    diff(sent) / 10
  }
  expect_lt(get_bytes_per_round(), 2000)
  expect_lt(get_bytes_per_round(feature_selector = "greedy"), 2000)
  limited <- find_min_device_limit(
    function(...) xgb_train(make_linear_params(device = "cuda", ...), data, 0)
  ) + 3e5
  expect_gt(get_bytes_per_round(max_device_memory = limited), 4e5)
  expect_gt(
    xgb_plan(make_linear_params(device = "cuda", max_device_memory = limited), data)$windows, 0
  )
  expect_steadyboost_error(get_bytes_per_round(max_device_memory = 1e5), "memory", "device")
})

test_that("margins in training are those of predict(), on either device", {
  y <- large$labels[["multi:softprob"]]
  data <- xgb_dmatrix(large$frame, y)
  other <- xgb_dmatrix(large$frame[1:5000, ], y[1:5000])
  params <- make_penalised_params(objective = "multi:softprob")
  for (device in list_devices()) {
    params$device <- device
    model <- xgb_train(params, data, 3, evals = list(train = data, other = other), verbose = 0)
    for (set in c("train", "other")) {
      x <- if (set == "train") large$frame else large$frame[1:5000, ]
      margin <- predict(model, x, type = "margin", device = device)
      expect_identical(margin, predict(model, x, type = "margin", device = "cpu", nthread = 1))
      # A round with `eta = 0` evaluates exactly these margins.
      fixed_margins <- xgb_dmatrix(x, y[seq_len(nrow(x))], base_margin = margin)
      expect_identical(
        train_logged(replace(params, "eta", 0), fixed_margins, 1)$evaluation_log[[2]],
        model$evaluation_log[[paste0(set, "_mlogloss")]][[3]]
      )
    }
  }
  model <- fit_booster(large$x, large$y, make_penalised_params(), 2, base_margin = large$margin)
  expected <- predict(model, large$x, base_margin = large$margin)
  for (device in list_devices()) {
    for (x in list(as_sparse(large$x), as.data.frame(large$x))) {
      expect_identical(predict(model, x, base_margin = large$margin, device = device), expected)
    }
    one_row <- predict(model, large$x[7, ], base_margin = large$margin[[7]], device = device)
    expect_identical(one_row, expected[[7]])
  }
})

test_that("continuing is bit-identical to one longer run", {
  data <- make_linear_data()
  y <- data$labels[["binary:logistic"]]
  for (selector in feature_selectors) {
    for (margin in list(NULL, data$margin)) {
      dmatrix <- xgb_dmatrix(data$x, y, base_margin = margin)
      params <- make_penalised_params(objective = "binary:logistic", feature_selector = selector)
      init_model <- train_logged(c(params, device = "cpu"), dmatrix, 3)
      for (device in list_devices()) {
        expect_same_path(
          train_logged(list(device = device), dmatrix, 4, xgb_model = init_model),
          train_logged(params, dmatrix, 7)
        )
      }
    }
  }
})

test_that("rows of weight zero have no effect, whatever their values", {
  data <- make_linear_data()
  x <- cbind(data$x, only = c(1, numeric(299)))
  x[1, 1:4] <- c(1e90, -1e40, NA, 1e-300)
  weight <- replace(data$weight, 1, 0)
  for (device in list_devices()) {
    params <- make_penalised_params(feature_selector = "shuffle", device = device)
    expect_identical(
      fit_booster(x, data$y, params, weight = weight)$linear,
      fit_booster(x[-1, ], data$y[-1], params, weight = weight[-1])$linear
    )
  }
})

test_that("an epoch whose gradients overflow their fixed-point scale is repeated", {
  x <- cbind(a = c(-2, -1, 1, 2, 0), b = c(1, 1, 1, 1, -4))
  data <- xgb_dmatrix(x, 3 * x[, 1] + x[, 2])
  exact <- xgb_train(make_linear_params(eta = 1), data, 1)
  expect_identical(unname(coef(exact)), c(0, 3, 1))
  for (device in list_devices()) {
    for (selector in c("cyclic", "greedy", "thrifty")) {
      params <- list(lambda = 2, device = device, feature_selector = selector)
      expect_within(coef(xgb_train(params, data, 1, xgb_model = exact)), c(0, 1.5, 2 / 3), 1e-14)
    }
  }
})

test_that("every objective trains, bit-identically on each device and from sparse data", {
  data <- make_linear_data(3000)
  withr::local_seed(1)
  for (objective in names(objectives)) {
    fields <- make_task_fields(objective, data$y / 2)
    train_model <- function(x, device) {
      dmatrix <- do.call(xgb_dmatrix, c(list(x), fields))
      train_logged(
        c(make_penalised_params(device = device, eta = 0.2), get_task_params(objective)), dmatrix, 4
      )
    }
    expected <- train_model(data$x, "cpu")
    expect_gt(max(abs(as.matrix(coef(expected))[-1, ])), 0.01, label = objective)
    for (device in list_devices()) {
      expect_same_path(train_model(as_sparse(data$x), device), expected)
      expect_identical(predict(expected, data$x, device = device), predict(expected, data$x))
    }
  }
})

test_that("each cross-validation fold equals the model of its training rows", {
  rows <- 1:9000
  data <- xgb_dmatrix(large$x[rows, ], large$y[rows], base_margin = large$margin[rows])
  folds <- split(rows, rows %% 3)
  params <- make_penalised_params(feature_selector = "shuffle")
  expected <- numeric(9000)
  for (fold in folds) expected[fold] <- predict(xgb_train(params, data[-fold, ], 3), data[fold, ])
  for (device in list_devices()) {
    run_cv <- function(...) {
      xgb_cv(c(params, device = device, ...), data, 3, folds = folds, verbose = 0)$pred
    }
    expect_identical(run_cv(), expected)
    if (device != "cpu") {
      expect_identical(run_cv(max_device_memory = find_min_device_limit(run_cv)), expected)
    }
  }
})

test_that("a custom objective is bit-identical to the equivalent built-in one", {
  data <- make_linear_data()
  dmatrix <- xgb_dmatrix(data$x, data$y)
  compute_squared_gradient <- function(preds, dtrain) {
    list(grad = preds - data$y, hess = rep(1, 300))
  }
  for (device in list_devices()) {
    params <- make_penalised_params(base_score = 0, device = device)
    expect_identical(
      xgb_train(params, dmatrix, 3, objective = compute_squared_gradient)$linear,
      xgb_train(params, dmatrix, 3)$linear
    )
  }
})
