# `max_host_memory` bounds the trees and the starting margins too, and changes no result.

make_random_data <- function(row_count, ...) {
  withr::local_seed(1)
  xgb_dmatrix(matrix(runif(2 * row_count), row_count), runif(row_count), ...)
}

# `train_model(limit)` must stay within `limit`, and give the model of an unlimited run.
expect_limit_holds <- function(train_model, limit, label) {
  expected <- train_model(NULL)
  xgb_memory()
  actual <- train_model(limit)
  testthat::expect_lte(xgb_memory()$host_peak, limit, label = paste("The peak of", label))
  fields <- setdiff(names(expected), c("params", "models"))
  testthat::expect_identical(actual[fields], expected[fields], label = label)
}

test_that("trees that exceed the limit spill to disk", {
  d <- make_random_data(8000)
  base_params <- list(lambda = 0, seed = 1, nthread = 1, max_bin = 64)
  cases <- list(
    deep = list(params = list(max_depth = 0), nrounds = 1),
    long = list(params = list(eta = 0.01), nrounds = 500),
    dart = list(params = list(max_depth = 12, booster = "dart", rate_drop = 0.9), nrounds = 12)
  )
  limit <- 1.6e6
  for (device in list_devices()) {
    for (name in names(cases)) {
      params <- c(base_params, cases[[name]]$params, device = device)
      nrounds <- cases[[name]]$nrounds
      train_model <- function(limit) {
        xgb_train(c(params, max_host_memory = limit), d, nrounds, verbose = 0)
      }
      expect_limit_holds(train_model, limit, name)
      plan <- xgb_plan(c(params, max_host_memory = limit), d, nrounds = nrounds)
      expect_identical(plan$host, limit)
      expect_gt(plan$disk, 0)
    }
  }
  params <- c(base_params, max_depth = 0, device = "cpu")
  expect_limit_holds(label = "folds", limit = 4e6, function(limit) {
    xgb_cv(c(params, max_host_memory = limit), d, 1, nfold = 3, verbose = 0)
  })
  expect_limit_holds(label = "two devices", limit = 5e6, function(limit) {
    params$device <- c("cpu", "cpu")
    xgb_train(c(params, max_host_memory = limit), d, 1, verbose = 0)
  })
})

test_that("xgb_plan() bounds the memory of deep trees and of many rounds", {
  d <- make_random_data(8000)
  for (device in list_devices()) {
    for (case in list(c(max_depth = 0, nrounds = 2), c(max_depth = 6, nrounds = 300))) {
      params <- list(max_depth = case[["max_depth"]], lambda = 0, nthread = 1, device = device)
      plan <- xgb_plan(params, d, nrounds = case[["nrounds"]])
      xgb_memory()
      xgb_train(params, d, case[["nrounds"]], verbose = 0)
      usage <- xgb_memory()
      expect_lte(usage$host_peak, plan$host)
      expect_lte(usage$device_peak, plan$device_memory + plan$bins)
    }
  }
})

test_that("a GPU memory limit reserves memory for the nodes of deep trees", {
  skip_without_gpu()
  d <- make_random_data(50000)
  params <- list(max_depth = 0, lambda = 0, seed = 1)
  limit <- 4e7
  xgb_memory()
  model <- xgb_train(c(params, device = "cuda", max_device_memory = limit), d, 1, verbose = 0)
  expect_lte(xgb_memory()$device_peak, limit)
  expect_same_model(model, xgb_train(c(params, device = "cpu"), d, 1, verbose = 0))
})

test_that("a failure to spill trees is a classed error, and completed rounds are recoverable", {
  d <- make_random_data(2000)
  params <- list(eta = 0.01, seed = 1, nthread = 1, device = "cpu", max_host_memory = 1.5e6)
  train_model <- function(nrounds = 400) xgb_train(params, d, nrounds, verbose = 0)
  expect_s3_class(with_fault("write", 1, train_model)$result, "steadyboost_error_io")
  expect_identical(xgb_memory()$host, 0)
  recovered <- xgb_recover()
  expect_identical(recovered, train_model(recovered$nrounds))
})

test_that("starting margins in a spill file are bit-identical to those in memory", {
  data <- make_toy_data(9000, has_na = TRUE, factors = TRUE)
  label <- data$labels[["multi:softprob"]]
  rows <- split(seq_along(label), rep(1:3, c(4000, 10, 4990)))
  dmatrices <- list(
    frame = xgb_dmatrix(data$x, label, weight = data$weight),
    margins = xgb_dmatrix(data$x, label, base_margin = data$margin),
    batches = xgb_dmatrix(xgb_batches(
      function(i) if (i <= 3) cbind(data$x, y = label)[rows[[i]], ],
      label = "y"
    ))
  )
  if (requireNamespace("Matrix", quietly = TRUE)) {
    dmatrices$sparse <- xgb_dmatrix(as_sparse(data.matrix(data$x)), label)
  }
  modes <- list(
    continue = list(), dart = list(booster = "dart", one_drop = 1),
    update = list(process_type = "update", updater = "refresh")
  )
  params <- list(objective = "multi:softprob", max_depth = 3, seed = 1, nthread = 1)
  for (name in names(dmatrices)) {
    d <- dmatrices[[name]]
    model <- xgb_train(params, d, 2, verbose = 0)
    for (device in list_devices()) {
      for (mode in names(modes)) {
        expect_limit_holds(label = paste(name, mode), limit = 1.5e6, function(limit) {
          mode_params <- c(modes[[mode]], nthread = 1, device = device, max_host_memory = limit)
          xgb_train(mode_params, d, 2, list(train = d), xgb_model = model, verbose = 0)
        })
      }
    }
  }
  expect_limit_holds(label = "a new DART model", limit = 1.5e6, function(limit) {
    xgb_train(c(params, modes$dart, max_host_memory = limit), dmatrices$margins, 3, verbose = 0)
  })
})

test_that("continuing allocates no R vector of all margins under a limit", {
  withr::local_seed(1)
  row_count <- 50000
  d <- xgb_dmatrix(matrix(runif(row_count)), sample(0:39, row_count, TRUE))
  params <- list(objective = "multi:softprob", max_depth = 1, max_host_memory = 1e7, nthread = 1)
  model <- xgb_train(params, d[1:2000, ], 1, verbose = 0)
  cells_before <- gc(reset = TRUE)[["Vcells", "used"]]
  xgb_train(params, d, 1, xgb_model = model, verbose = 0)
  expect_lt(gc()[["Vcells", "max used"]] - cells_before, 40 * row_count / 2)
})

test_that("DART copies no `base_margin` under a limit", {
  withr::local_seed(1)
  row_count <- 50000
  d <- xgb_dmatrix(
    matrix(runif(row_count)), sample(0:39, row_count, TRUE),
    base_margin = matrix(runif(40 * row_count), row_count)
  )
  params <- list(
    objective = "multi:softprob", booster = "dart", max_depth = 1, max_host_memory = 1e7,
    nthread = 1
  )
  cells_before <- gc(reset = TRUE)[["Vcells", "used"]]
  xgb_train(params, d, 1, verbose = 0)
  expect_lt(gc()[["Vcells", "max used"]] - cells_before, 40 * row_count / 2)
})

test_that("the limit that a memory error reports is sufficient in every mode", {
  data <- make_toy_data(6000, factors = TRUE)
  d <- xgb_dmatrix(data$x, data$labels[["multi:softprob"]], base_margin = data$margin)
  params <- list(objective = "multi:softprob", seed = 1, nthread = 1, device = "cpu")
  model <- xgb_train(params, d, 1, verbose = 0)
  linear_params <- c(params, booster = "gblinear")
  modes <- list(
    evals = function(...) xgb_train(c(params, ...), d, 2, list(train = d), verbose = 0),
    folds = function(...) xgb_cv(c(params, ...), d, 2, nfold = 3, verbose = 0),
    continue = function(...) xgb_train(c(params, ...), d, 2, xgb_model = model, verbose = 0),
    linear = function(...) xgb_train(c(linear_params, ...), d, 50, verbose = 0),
    linear_folds = function(...) xgb_cv(c(linear_params, ...), d, 2, nfold = 3, verbose = 0)
  )
  for (name in names(modes)) {
    for (limit in c(1e4, 3e5)) {
      message <- tryCatch(
        modes[[name]](max_host_memory = limit),
        steadyboost_error_memory = conditionMessage
      )
      required_limit <- parse_required_bytes(message)
      train_model <- function(limit) modes[[name]](max_host_memory = limit)
      expect_limit_holds(train_model, required_limit, paste(name, "after an error at", limit))
    }
  }
})

test_that("the limit that a memory error reports is sufficient even if it allows larger pages", {
  withr::local_seed(1)
  d <- xgb_dmatrix(matrix(runif(60000)), sample(0:19, 60000, TRUE))
  for (device in list("cpu", c("cpu", "cpu"), rep("cpu", 4))) {
    make_plan <- function(limit) {
      params <- list(objective = "multi:softprob", device = device, nthread = 1)
      xgb_plan(c(params, max_host_memory = limit), d, list(train = d))
    }
    for (limit in c(1e5, 5e6)) {
      message <- tryCatch(make_plan(limit), steadyboost_error_memory = conditionMessage)
      required_limit <- parse_required_bytes(message)
      expect_lte(make_plan(required_limit)$host, required_limit)
    }
  }
})
