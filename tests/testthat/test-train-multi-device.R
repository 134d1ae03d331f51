# Several devices in one process. Listing the CPU twice uses the same code path as two GPUs.

expect_sharding_invariant <- function(seed, choices) {
  config <- draw_config(seed)
  expect_same_run(
    config, run_config(config),
    device = choices[[seed %% length(choices) + 1]], nthread = 1 + 3 * (seed %% 2),
    page_rows = config$page_rows[[1 + (seed %% 3 > 0)]]
  )
}

test_that("sharding rows across devices gives bit-identical results", {
  for (seed in get_config_seeds()) {
    expect_sharding_invariant(seed, list(rep("cpu", 2), rep("cpu", 3), rep("cpu", 7)))
  }
})

test_that("a GPU listed twice, or with the CPU, gives bit-identical results", {
  skip_without_gpu()
  for (seed in get_config_seeds()) {
    expect_sharding_invariant(seed, list(rep("cuda:0", 2), c("cuda", "cpu"), rep("cuda:0", 3)))
  }
  expect_identical(xgb_memory()$device, 0)
})

test_that("shards are paged within the limits, cross-validate and continue", {
  withr::local_seed(1)
  x <- matrix(runif(60000 * 100), ncol = 100)
  x[, 91:100] <- x[, 91:100] * (x[, 91:100] < 0.05)
  d <- xgb_dmatrix(x, x[, 1] * x[, 2] + runif(60000))
  params <- list(max_depth = 3, max_bin = 16, colsample_bynode = 0.7, seed = 1)
  expected <- xgb_train(params, d, 3)
  folds <- xgb_cv(params, d, 2, nfold = 3, verbose = 0)
  for (device in list_devices()) {
    two_device_params <- c(params, list(device = repeat_device(device, 2)))
    limited <- replace(
      two_device_params, if (device == "cpu") "max_host_memory" else "max_device_memory", 7e6
    )
    plan <- xgb_plan(limited, d)
    expect_identical(plan$device, two_device_params$device)
    expect_gt(plan$windows, 0)
    xgb_memory()
    model <- xgb_train(limited, d, 1, xgb_model = xgb_train(limited, d, 2))
    expect_lte(xgb_memory()[[if (device == "cpu") "host_peak" else "device_peak"]], 7e6)
    expect_identical(model$trees, expected$trees)
    expect_identical(
      xgb_cv(two_device_params, d, 2, nfold = 3, verbose = 0)$evaluation_log, folds$evaluation_log
    )
    expect_identical(
      xgb_train(make_linear_params(device = two_device_params$device), d, 2)$linear,
      xgb_train(make_linear_params(), d, 2)$linear
    )
  }
})

test_that("an interrupt stops every shard, and leaks nothing", {
  d <- xgb_dmatrix(matrix(seq_len(2e5) %% 1009, ncol = 10), seq_len(2e4) %% 7)
  for (device in list_devices()) {
    devices <- repeat_device(device, 2)
    expect_true(is_interrupted(xgb_train(list(device = devices), d, 1e6, verbose = 0)))
    expect_identical(unlist(xgb_memory()[c("host", "device")]), c(host = 0, device = 0))
  }
})
