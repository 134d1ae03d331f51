test_that("a partial skip is reported once, and does not end the test", {
  skips <- list()
  record_skip <- function(skip) {
    skips <<- c(skips, list(skip))
    invokeRestart("continue_test")
  }
  withCallingHandlers(for (i in 1:2) report_partial_skip("reason"), expectation_skip = record_skip)
  expect_length(skips, 1)
  expect_true(attr(skips[[1]], "is_partial"))
})

test_that("xgb_devices() lists the GPUs, and prints the build configuration", {
  devices <- xgb_devices()
  expect_s3_class(devices, "data.frame")
  expect_named(devices, c("device", "name", "capability", "memory"))
  expect_identical(devices$device, sprintf("cuda:%d", seq_len(nrow(devices)) - 1L))
  if (can_test_gpu()) expect_true(all(devices$memory > 0))
  expect_output(print(devices), if (has_gpu()) "built with CUDA.*cuda:0" else "No GPU.*built with")
})

# A copy of the package's functions in which the native device query returns `gpu_count` GPUs.
mock_gpus <- function(gpu_count) {
  package <- asNamespace("steadyboost")
  scope <- new.env(parent = package)
  for (name in ls(package)) {
    if (is.function(package[[name]]) && identical(environment(package[[name]]), package)) {
      scope[[name]] <- `environment<-`(package[[name]], scope)
    }
  }
  gpus <- utils::modifyList(.Call(ffi_list_cuda_devices), list(
    state = 0L, name = rep("Mock GPU", gpu_count), major = rep(9L, gpu_count),
    minor = rep(0L, gpu_count), memory = 2^30 * seq_len(gpu_count)
  ))
  scope$.Call <- function(routine, ...) {
    if (identical(routine, ffi_list_cuda_devices)) gpus else .Call(routine, ...)
  }
  scope
}

test_that("xgb_devices() has a row for each GPU that the native query returns", {
  devices <- mock_gpus(2)$xgb_devices()
  expect_identical(devices$device, c("cuda:0", "cuda:1"))
  expect_identical(devices$name, rep("Mock GPU", 2))
  expect_identical(devices$capability, rep("9.0", 2))
  expect_identical(devices$memory, c(2^30, 2^31))
  expect_output(print(devices), "built with CUDA.*cuda:1")
})

test_that("device names resolve to GPU indices, and an out-of-range index is an error", {
  select_device <- function(device) mock_gpus(2)$run_on_device(device, 100, 1, identity)
  devices <- c("auto", "cpu", "cuda", "cuda:1")
  expect_identical(unname(vapply(devices, select_device, 0L)), c(0L, -1L, 0L, 1L))
  expect_steadyboost_error(select_device("cuda:2"), "device", "cuda:2")
  expect_identical(mock_gpus(2)$run_on_device("auto", 0.001, 0.01, identity), -1L)
})

test_that("printing names the missing component: CUDA, the driver or a GPU", {
  format_state <- function(state) {
    paste(capture.output(structure(xgb_devices()[0, ], cuda = state)), collapse = " ")
  }
  expect_match(format_state("not_built"), "built without CUDA")
  expect_match(format_state("no_driver"), "no NVIDIA driver")
  expect_match(format_state("no_device"), "finds no GPU")
})

test_that('"auto" selects the CPU for a small workload, and any GPU for a large one', {
  expect_identical(run_on_device("auto", cpu_seconds = 0.001, gpu_seconds = 0.01, identity), -1L)
  expect_identical(run_on_device("cpu", cpu_seconds = 100, gpu_seconds = 1, identity), -1L)
  expect_identical(run_on_device("auto", 100, 1, identity), if (can_test_gpu()) 0L else -1L)
})

test_that('"auto" falls back to the CPU when the GPU fails, and "cuda" does not', {
  run_on_device <- mock_gpus(1)$run_on_device
  run_workload <- function(device) {
    if (device < 0) "cpu" else signal_error("memory", "The GPU is full.")
  }
  expect_identical(run_on_device("auto", 100, 1, run_workload), "cpu")
  expect_steadyboost_error(run_on_device("cuda", 100, 1, run_workload), "memory", "full")
})
