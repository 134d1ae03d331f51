# The path of a shared library called `name`, compiled from a file of fixtures/.
compile_fixture <- function(file, name, frame = parent.frame()) {
  testthat::skip_on_cran()
  testthat::skip_if_not(nzchar(Sys.which("gcc")), "No gcc")
  path <- file.path(withr::local_tempdir(.local_envir = frame), name)
  flags <- c("-shared", "-fPIC", paste0("-Wl,-soname,", name), "-o", path)
  system2("gcc", shQuote(c(flags, testthat::test_path("fixtures", file), "-ldl")))
  path
}

# Until `frame` exits, launches are sized for a GPU of compute capability 7.5, with 64 KB of shared
# memory per multiprocessor. It has one multiprocessor, so that launch limits are small enough to
# test.
local_small_gpu <- function(frame = parent.frame()) {
  .Call(ffi_emulate_gpu, list(
    processor_count = 1, double_precision_ratio = 64, block_shared_bytes = 2^16,
    processor_shared_bytes = 2^16, memory_bytes = 2^29
  ))
  withr::defer(.Call(ffi_emulate_gpu, NULL), frame)
}

test_that("a driver initialization failure is reported with its CUDA error name", {
  skip_if(attr(xgb_devices(), "cuda") == "not_built", "Built without CUDA")
  skip_if_not_installed("callr")
  driver <- compile_fixture("mock_driver.c", "libcuda.so.1")
  expected <- c(
    "100" = "finds no GPU", "3" = "cudaErrorInitializationError",
    "803" = "cudaErrorSystemDriverMismatch", "999" = "cudaErrorUnknown"
  )
  for (code in names(expected)) {
    messages <- callr::r(args = list(driver), env = c(MOCK_CUDA_ERROR = code), function(driver) {
      dyn.load(driver)
      data <- steadyboost::xgb_dmatrix(mtcars[-1], mtcars$mpg)
      get_message <- function() {
        tryCatch(
          steadyboost::xgb_train(list(device = "cuda"), data, 1),
          steadyboost_error_device = conditionMessage
        )
      }
      printed <- paste(utils::capture.output(steadyboost::xgb_devices()), collapse = " ")
      in_child <- parallel::mccollect(parallel::mcparallel(get_message()))[[1]]
      c(printed, get_message(), in_child)
    })
    expect_match(messages, expected[[code]], fixed = TRUE)
  }
})

test_that("the thread's driver context is preserved, and only the selected GPU gets one", {
  skip_without_gpu()
  skip_if_not_installed("callr")
  client <- compile_fixture("driver_client.c", "driver_client.so")
  result <- callr::r(args = list(client), function(client) {
    library(steadyboost)
    dyn.load(client)
    get_context <- function() .C("get_context", 0)[[1]]
    device <- rev(xgb_devices()$device)[[1]]
    data <- xgb_dmatrix(mtcars[-1], mtcars$mpg)
    train_model <- function(device, ...) xgb_train(list(device = device, seed = 1), data, 3, ...)
    predict(train_model(device), data, type = "contrib", device = device)
    xgb_train(list(device = device, booster = "gblinear"), data, 2)
    xgb_cv(list(device = device), data, 2, nfold = 3, verbose = 0)
    train_model(c(device, device))
    result <- list(context = get_context(), is_active = vapply(
      seq_len(nrow(xgb_devices())) - 1L, function(i) .C("has_primary_context", i, 0L)[[2]], 0L
    ))
    created <- NULL
    switch_context <- xgb_callback(function(round) {
      if (is.null(created)) {
        .C("create_context")
        created <<- get_context()
      }
      FALSE
    })
    models <- list(train_model(device, callbacks = list(switch_context)), train_model("cpu"))
    c(result, list(digests = lapply(models, xgb_digest), created = created, last = get_context()))
  })
  expect_identical(result$context, 0)
  expect_identical(result$is_active, c(integer(nrow(xgb_devices()) - 1), 1L))
  expect_identical(result$digests[[1]], result$digests[[2]])
  expect_gt(result$created, 0)
  expect_identical(result$last, result$created)
})

test_that("SHAP values on a small GPU use several launches, and are identical to the CPU's", {
  skip_without_gpu()
  local_small_gpu()
  withr::local_seed(1)
  x <- matrix(runif(4000 * 12), ncol = 12)
  data <- xgb_dmatrix(x, rowSums(x) + rnorm(4000))
  rows <- x[1:200, ]
  # The shallow model's stacks are in shared memory, and the deep one's in device memory.
  for (shape in list(c(depth = 3, rounds = 4000), c(depth = 24, rounds = 40))) {
    params <- list(max_depth = shape[["depth"]], eta = 0.01, seed = 1, device = "cpu")
    model <- xgb_train(params, data, shape[["rounds"]], verbose = 0)
    for (type in c("contrib", "interaction")) {
      expected <- predict(model, rows, type = type, device = "cpu")
      before <- get_cuda_usage()$launch_count
      expect_identical(predict(model, rows, type = type, device = "cuda"), expected)
      expect_gt(get_cuda_usage()$launch_count - before, 1)
    }
  }
})

test_that("training and prediction on a small GPU are bit-identical to the CPU", {
  skip_without_gpu()
  local_small_gpu()
  for (seed in 1:12) {
    config <- draw_config(seed)
    expect_same_run(config, run_config(config), device = "cuda")
  }
  withr::local_seed(1)
  x <- matrix(runif(80000 * 10), ncol = 10)
  data <- xgb_dmatrix(x, rowSums(x))
  # Two-byte bins exceed shared memory, and 1,000 trees exceed one launch of prediction.
  cases <- list(
    list(max_bin = 8192, max_depth = 2, num_parallel_tree = 50, subsample = 0.5),
    list(booster = "gblinear")
  )
  for (params in cases) {
    results <- lapply(c("cpu", "cuda"), function(device) {
      model <- xgb_train(c(params, device = device, seed = 1), data, 20, verbose = 0)
      list(xgb_digest(model), predict(model, x, device = device))
    })
    expect_identical(results[[2]], results[[1]])
  }
})
