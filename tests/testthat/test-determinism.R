# Bit-identical results on random configurations. STEADYBOOST_CONFIGS sets their number.

test_that("results are bit-identical for any threads, SIMD and pages; logs match predict()", {
  for (seed in get_config_seeds()) {
    config <- draw_config(seed)
    reference <- run_config(config, nthread = 1, simd = 0L)
    expect_log_matches(config, reference)
    # Nine consecutive seeds combine each thread count with each SIMD level and page size.
    simd <- c(1L, 2L, 0L)[(seed + 0:2) %% 3 + 1]
    pages <- c(list(NULL), config$page_rows)[(seed %/% 3 + 0:2) %% 3 + 1]
    for (i in 1:3) {
      expect_same_run(
        config, reference,
        nthread = c(1, 3, 16)[[i]], simd = simd[[i]], page_rows = pages[[i]]
      )
    }
  }
})

test_that("GPU training and prediction are bit-identical to the CPU", {
  skip_without_gpu()
  for (seed in get_config_seeds()) {
    config <- draw_config(seed)
    reference <- run_config(config)
    expect_same_run(config, reference, device = "cuda")
    expect_same_run(config, reference, device = "cuda", page_rows = config$page_rows[[1]])
  }
})
