test_that("a GPU filled by another process causes paging, CPU fallback or a memory error", {
  skip_without_gpu()
  skip_if_not(nzchar(Sys.getenv("STEADYBOOST_FILL_GPU")), "STEADYBOOST_FILL_GPU is not set")
  filler <- withr::local_tempfile()
  system2("nvcc", shQuote(c(test_path("fixtures", "filler.cu"), "-o", filler)))
  with_full_gpu <- function(free_megabytes, code) {
    process <- callr::process$new(filler, as.character(free_megabytes), stdout = "|")
    on.exit(process$kill())
    process$poll_io(20000)
    expect_identical(process$read_output_lines(), "full")
    code
  }
  x <- withr::with_seed(1, matrix(sample.int(200L, 1e6 * 100, TRUE), 1e6))
  d <- xgb_dmatrix(x, x[, 1] * x[, 2])
  get_digest <- function(device) xgb_digest(xgb_train(list(device = device, seed = 1), d, 20))
  expected <- get_digest("cuda")
  with_full_gpu(340, {
    expect_gt(xgb_plan(list(device = "cuda"), d)$windows, 0)
    expect_identical(get_digest("cuda"), expected)
  })
  with_full_gpu(0, {
    expect_steadyboost_error(get_digest("cuda"), "memory", "GPU")
    expect_identical(get_digest("auto"), expected)
  })
  expect_identical(get_digest("cuda"), expected)
  expect_identical(xgb_memory()$device, 0)
})
