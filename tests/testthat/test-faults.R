# Fault injection at every allocation, page operation and interrupt check.

withr::local_options(steadyboost.tuning = list(all_threads = TRUE, page_rows = 64))

# GPU attempts are slower, and share their host code paths with the CPU, so fewer are made.
get_max_faults <- function(device, kind) {
  if (nzchar(Sys.getenv("STEADYBOOST_ALL_FAULTS"))) {
    return(Inf)
  }
  if (device == "cpu") c(host = Inf, poll = 15)[[kind]] else if (kind == "device") Inf else 6
}

expect_all_fault_safe <- function(workloads, device, reset = NULL) {
  for (kind in c("host", "poll", if (device != "cpu") "device")) {
    for (name in names(workloads)) {
      description <- paste(name, "on", device)
      expect_fault_safe(workloads[[name]], kind, description, get_max_faults(device, kind), reset)
    }
  }
}

split_into_batches <- function(x, y, n = 3) {
  part <- rep(seq_len(n), each = ceiling(nrow(x) / n))[seq_len(nrow(x))]
  xgb_batches(function(i) if (i <= n) list(data = x[part == i, ], label = y[part == i]))
}

# xgb_free() without its slow garbage collection.
clear_bin_cache <- function(d) {
  cache <- get_cache(d)
  .Call(ffi_close_file, cache[["training"]]$value)
  rm(list = ls(cache), envir = cache)
}

test_that("a fault in sketching or binning leaves the xgb_dmatrix valid", {
  data <- make_fault_data()
  dmatrices <- list(
    columns = xgb_dmatrix(data$x, data$y, weight = data$weight),
    batches = xgb_dmatrix(split_into_batches(as_sparse(data.matrix(data$x)), data$y, 2))
  )
  for (name in names(dmatrices)) {
    d <- dmatrices[[name]]
    params <- list(device = "cpu", seed = 1, nthread = 2, max_bin = 16)
    run_workload <- function() xgb_train(params, d, 1, verbose = 0)
    expect_all_fault_safe(
      stats::setNames(list(run_workload), name), "cpu", function() clear_bin_cache(d)
    )
  }
})

test_that("a fault in training is a classed error, and leaks nothing", {
  for (device in list_devices()) expect_all_fault_safe(make_train_workloads(device), device)
})

test_that("a fault on one of several devices is a classed error, and leaks nothing", {
  for (device in list_devices()) {
    workloads <- make_train_workloads(repeat_device(device, 2))
    expect_all_fault_safe(workloads[c("sampled", "ranking")], device)
  }
})

test_that("a fault in prediction or explanation is a classed error, and leaks nothing", {
  for (device in list_devices()) expect_all_fault_safe(make_predict_workloads(device), device)
})

test_that("a fault in saving or loading is a classed error, and leaks nothing", {
  data <- make_fault_data()
  model <- fit_booster(data$x, data$y, list(max_depth = 2), nrounds = 2)
  workloads <- lapply(c(ubj = ".ubj", json = ".json"), function(extension) {
    path <- withr::local_tempfile(fileext = extension, .local_envir = teardown_env())
    function() xgb_load(xgb_save(model, path))
  })
  for (name in names(workloads)) expect_fault_safe(workloads[[name]], "host", name)
})

test_that("a fault in paged training or page file I/O is a classed error, and leaks nothing", {
  withr::local_options(steadyboost.tuning = list(all_threads = TRUE))
  x <- withr::with_seed(1, matrix(sample.int(3, 4e4 * 30, TRUE) - 1L, 4e4))
  x[, 30] <- seq_len(4e4) %% 50 == 0
  d <- xgb_dmatrix(x, x[, 1] + x[, 30])
  settings <- list(
    trees = list(max_depth = 2, max_bin = 4, subsample = 0.1, max_host_memory = 1e6),
    linear = list(booster = "gblinear", max_host_memory = 5e6)
  )
  for (device in list_devices()) {
    for (name in names(settings)) {
      params <- c(settings[[name]], device = device, seed = 1, nthread = 2)
      run_workload <- function() xgb_train(params, d, 1, verbose = 0)
      description <- paste("paged", name, "on", device)
      expect_all_fault_safe(stats::setNames(list(run_workload), paste("paged", name)), device)
      expect_fault_safe(run_workload, "write", description, reset = function() clear_bin_cache(d))
      if (name == "trees") {
        expect_fault_safe(run_workload, "read", description, 10, function() clear_bin_cache(d))
      }
    }
  }
})

test_that("xgb_free() in a callback does not close the running job's page file", {
  withr::local_options(steadyboost.tuning = NULL)
  x <- withr::with_seed(1, matrix(sample.int(3, 4e4 * 30, TRUE), 4e4))
  d <- xgb_dmatrix(x, x[, 1])
  params <- list(max_depth = 2, max_bin = 4, max_host_memory = 1e6, device = "cpu")
  expect_identical(xgb_plan(params, d)$bins_in[["disk"]], 1)
  freed <- xgb_train(params, d, 2, callbacks = xgb_callback(function(round) xgb_free(d)))
  expect_same_model(freed, fit_booster(x, x[, 1], params[1:2], nrounds = 2))
})

test_that("a memory limit exceeded before planning is reported with its configured value", {
  expect_error(
    fit_booster(cbind(1:2), 1:2, list(max_host_memory = 100)), "but (99|100) are free",
    class = "steadyboost_error_memory"
  )
})
