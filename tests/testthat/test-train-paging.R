# Runs `config` with the memory limit `name` at 1.01, 1.3 and 2.5 times its minimum.
expect_paging_invariant <- function(config, device, name) {
  # At the minimum limit, each node requires a pass over all windows.
  config$params$max_depth <- min(config$params$max_depth, 5)
  config$nrounds <- 2
  reference <- run_config(config)
  page_rows <- config$page_rows[[2]]
  withr::local_options(steadyboost.tuning = list(page_rows = page_rows, all_threads = TRUE))
  dmatrices <- lapply(config$sets, do.call, what = xgb_dmatrix)
  params <- c(config$params, device = device, nthread = 2)
  min_limit <- suppressWarnings(
    find_min_limit(params, dmatrices$train, name, dmatrices[config$evals])
  )
  for (limit in min_limit * c(1.01, 1.3, 2.5)) {
    config$params[[name]] <- limit
    expect_same_run(config, reference, device = device, page_rows = page_rows)
  }
}

test_that("results are bit-identical under a host memory limit", {
  for (seed in get_config_seeds()) {
    expect_paging_invariant(draw_config(seed), "cpu", "max_host_memory")
  }
})

test_that("results are bit-identical under a device memory limit", {
  skip_without_gpu()
  for (seed in get_config_seeds()) {
    expect_paging_invariant(draw_config(seed), "cuda", "max_device_memory")
  }
})

large <- withr::with_seed(1, {
  n <- 240000
  x <- matrix(sample.int(12, n * 60, TRUE) - 1L, n)
  x[, 41:60] <- x[, 41:60] * (runif(n * 20) < 0.05)
  list(x = x, y = (x[, 1] + x[, 2] * (x[, 41] > 0) + sample.int(5, n, TRUE)) %% 3)
})
d <- xgb_dmatrix(large$x, large$y)
evals <- list(some = xgb_dmatrix(large$x[1:9000, ], large$y[1:9000]))
params <- list(objective = "multi:softprob", max_depth = 4, seed = 1, nthread = 2)
samplings <- list(
  list(), list(subsample = 0.05), list(subsample = 0.05, sampling_method = "gradient_based")
)

run_training <- function(...) {
  xgb_train(c(params, ...), d, 2, evals, verbose = 0)[c("trees", "evaluation_log")]
}

test_that("pages and margins on disk give the same model, within the limit", {
  limit <- 4e6
  for (sampling in samplings) {
    reference <- run_training(sampling, device = "cpu")
    for (device in list_devices()) {
      limited <- c(sampling, device = device, max_host_memory = limit)
      plan <- xgb_plan(c(params, limited), d, evals)
      expect_gt(plan$windows, 3)
      expect_identical(plan$bins_in[["host"]], 0)
      expect_gte(plan$disk, plan$bins + 8 * 3 * nrow(d))
      xgb_memory()
      expect_identical(run_training(limited), reference)
      expect_lt(xgb_memory()$host_peak, limit)
    }
  }
})

test_that("a GPU with capacity for a quarter of the bins gives the same model, within limit", {
  skip_without_gpu()
  limit <- xgb_plan(params, d)$bins / 4
  for (sampling in samplings) {
    reference <- run_training(sampling, device = "cpu")
    xgb_memory()
    expect_identical(run_training(sampling, device = "cuda", max_device_memory = limit), reference)
    expect_lte(xgb_memory()$device_peak, limit)
    expect_identical(xgb_memory()$device, 0)
  }
  plan <- xgb_plan(c(params, device = "cuda", max_device_memory = limit), d)
  expect_gt(plan$bins_in[["device"]], 0)
  expect_gt(plan$bins_in[["host"]], 0.75)
})

test_that("continuing and updating work with paged windows", {
  init_model <- xgb_train(params, d, 1)
  for (mode in list(list(), list(process_type = "update", updater = "refresh,prune", gamma = 5))) {
    expected <- xgb_train(mode, d, 1, xgb_model = init_model)
    for (device in list_devices()) {
      limited <- c(mode, nthread = 2, device = device, max_host_memory = 4e6)
      expect_same_model(xgb_train(limited, d, 1, xgb_model = init_model, verbose = 0), expected)
    }
  }
})

test_that("clustered long sparse rows stay within the limit", {
  skip_if_not_installed("Matrix")
  withr::local_seed(1)
  rows <- c(rep(1:10000, 150), seq_len(2e5))
  x <- Matrix::sparseMatrix(rows, sample.int(300, length(rows), TRUE), x = TRUE, use.last.ij = TRUE)
  clustered <- xgb_dmatrix(x, as.numeric(x[, 1]) + runif(2e5))
  train_model <- function(...) {
    xgb_train(list(nthread = 2, max_depth = 3, ...), clustered, 2, verbose = 0)
  }
  for (device in list_devices()) {
    xgb_memory()
    model <- train_model(device = device, max_host_memory = 2e7, max_device_memory = 1.2e7)
    expect_lt(max(unlist(xgb_memory()) / c(1, 1, 2e7, 1.2e7)), 1)
    expect_same_model(model, train_model())
  }
})

test_that("xgb_plan() bounds the peak of in-memory training, except for the optional bin copy", {
  for (device in list_devices()) {
    plan <- xgb_plan(c(params, device = device), d, evals)
    expect_identical(plan$windows, 0)
    xgb_memory()
    run_training(device = device)
    used <- xgb_memory()
    expect_lte(used$host_peak, plan$host + 2 * plan$bins)
    expect_lte(used$device_peak, plan$device_memory + plan$bins)
    expect_identical(used[c("host", "device")], list(host = 0, device = 0))
  }
  expect_output(print(plan), "all rows at once")
})

test_that("the limit that a memory error reports is sufficient", {
  for (device in list_devices()) {
    name <- if (device == "cpu") "max_host_memory" else "max_device_memory"
    train_with_limit <- function(limit) {
      do.call(run_training, c(device = device, setNames(list(limit), name)))
    }
    message <- tryCatch(train_with_limit(1e4), steadyboost_error_memory = conditionMessage)
    required_limit <- parse_required_bytes(message)
    expect_identical(train_with_limit(required_limit), train_with_limit(1e9))
  }
})

test_that('insufficient memory is an immediate error, or makes "auto" select the CPU', {
  expect_steadyboost_error(
    run_training(max_host_memory = 1e4), "memory", "at least", "`max_host_memory`"
  )
  expect_identical(xgb_memory()$host, 0)
  limited <- c(params, max_device_memory = 1000)
  expect_identical(xgb_plan(limited, d, nrounds = 1e6)$device, "cpu")
  skip_without_gpu()
  expect_steadyboost_error(
    run_training(device = "cuda", max_device_memory = 1000), "memory", "`max_device_memory`"
  )
})

test_that("page files are unlinked, and are closed by xgb_free() or garbage collection", {
  skip_if_not(dir.exists("/proc/self/fd"))
  directory <- withr::local_tempdir()
  withr::local_options(steadyboost.page_folder = directory)
  xgb_free(d)
  gc()
  run_training(max_host_memory = 4e6)
  expect_length(list_page_files(), 1)
  expect_true(is_interrupted(xgb_train(c(params, max_host_memory = 4e6), d, 1e5, verbose = 0)))
  expect_length(list_page_files(), 1)
  expect_length(list.files(directory, all.files = TRUE, no.. = TRUE), 0)
  xgb_free(d)
  expect_length(list_page_files(), 0)
  xgb_train(c(params, max_host_memory = 4e6), xgb_dmatrix(large$x, large$y), 0)
  gc()
  gc()
  expect_length(list_page_files(), 0)
})

test_that("a corrupt, truncated or uncreatable page file is an I/O error", {
  skip_if_not(dir.exists("/proc/self/fd"))
  corruptions <- list(
    function(file) writeBin(as.raw(200), file),
    function(file) truncate(file)
  )
  for (corrupt in corruptions) {
    reference <- run_training(max_host_memory = 4e6)
    file <- file(list_page_files(), "r+b", raw = TRUE)
    seek(file, 5e6, rw = "write")
    corrupt(file)
    close(file)
    expect_steadyboost_error(run_training(max_host_memory = 4e6), "io", "corrupt", "xgb_free()")
    xgb_free(d)
  }
  expect_identical(run_training(max_host_memory = 4e6), reference)
  xgb_free(d)
  withr::local_options(steadyboost.page_folder = file.path(tempdir(), "absent"))
  expect_steadyboost_error(
    run_training(max_host_memory = 4e6), "io", "absent", "steadyboost.page_folder"
  )
})
