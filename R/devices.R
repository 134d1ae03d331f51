# Listing GPUs, and choosing the device that a task runs on. The CPU has the device id -1.

# In the order of sb_cuda_state in C.
cuda_states <- c(
  ready = "",
  not_built = paste(
    "steadyboost was built without CUDA.",
    "Install the CUDA toolkit, so that nvcc is found, and reinstall the package."
  ),
  no_driver = "steadyboost was built with CUDA, but no NVIDIA driver is installed.",
  old_driver = paste(
    "steadyboost was built with CUDA, but the NVIDIA driver is too old for it.",
    "Update the driver."
  ),
  no_device = paste(
    "steadyboost was built with CUDA and there is a driver, but it finds no GPU.",
    "Check nvidia-smi and CUDA_VISIBLE_DEVICES."
  ),
  forked = paste(
    "CUDA cannot be used in a process forked from one that has used it.",
    "Start workers with parallel::makeCluster() instead."
  ),
  driver_error = paste(
    "steadyboost was built with CUDA, but the NVIDIA driver failed to start, with %s.",
    'Check nvidia-smi, and see "Errors" in `vignette("gpu", package = "steadyboost")`.'
  )
)

# Why no GPU is available. `error_name` is CUDA's, for the state "driver_error".
describe_cuda_state <- function(state, error_name) {
  # configure's src/install.libs.R writes this file.
  build_failure <- system.file("cuda-failure.txt", package = "steadyboost")
  if (state == "not_built" && nzchar(build_failure)) {
    return(paste(readLines(build_failure), collapse = " "))
  }
  if (state == "driver_error") sprintf(cuda_states[[state]], error_name) else cuda_states[[state]]
}

#' List the GPUs
#'
#' @return A data frame with a row for each GPU, and none if there is no GPU to use: `device` (the
#'   name to pass to [xgb_train()] or [predict()][predict.xgb_model]), `name`, `capability` and
#'   `memory` in bytes. Printing it says whether the package was built with CUDA, and what is
#'   missing.
#' @examples
#' xgb_devices()
#' @export
xgb_devices <- function() {
  gpus <- .Call(ffi_list_cuda_devices)
  devices <- data.frame(
    device = sprintf("cuda:%d", seq_along(gpus$name) - 1L),
    name = gpus$name,
    capability = sprintf("%d.%d", gpus$major, gpus$minor),
    memory = gpus$memory
  )
  structure(
    devices,
    cuda = names(cuda_states)[[gpus$state + 1]], error_name = gpus$error_name,
    class = c("xgb_devices", "data.frame")
  )
}

#' @export
print.xgb_devices <- function(x, ...) {
  state <- attr(x, "cuda")
  if (!is.null(state) && state != "ready") {
    writeLines(strwrap(paste("No GPU:", describe_cuda_state(state, attr(x, "error_name")))))
    return(invisible(x))
  }
  writeLines("steadyboost was built with CUDA.")
  NextMethod()
}

# Bytes copied and held on the GPU by this process.
get_cuda_usage <- function() {
  .Call(ffi_get_cuda_usage)
}

check_device <- function(device, arg = "device") {
  if (identical(device, "auto") || identical(device, "cpu")) {
    return(device)
  }
  pattern <- if (length(device) == 1) {
    "^(auto|cpu|(cuda|gpu)(:[0-9]{1,4})?)$"
  } else {
    "^(cpu|(cuda|gpu)(:[0-9]{1,4})?)$"
  }
  if (!is.character(device) || length(device) == 0 || !all(grepl(pattern, device))) {
    abort(
      "param", '`{arg}` must be "auto", or one or more of "cpu", "cuda" and "cuda:N", not',
      "{format_values(device)}."
    )
  }
  if (length(device) > limits$devices) {
    abort("param", "`{arg}` names {length(device)} devices; the limit is {limits$devices}.")
  }
  sub("gpu", "cuda", unname(device), fixed = TRUE)
}

# The device for predictions during training. Prediction does not respect `max_device_memory`.
get_predict_device <- function(params) {
  if (is.null(params[["max_device_memory"]])) params$device else "cpu"
}

count_gpus <- function() {
  length(.Call(ffi_list_cuda_devices)$name)
}

# The GPU ids for `n` times "cuda". The ranks of a machine take GPUs round-robin.
assign_gpus <- function(n) {
  if (is.null(mpi_state$local_rank)) {
    return(seq_len(n) - 1L)
  }
  as.integer((mpi_state$local_rank * n + seq_len(n) - 1) %% max(count_gpus(), 1))
}

# The GPU bytes that this process may use. Ranks that share a GPU would each see all of it as free.
get_gpu_quota <- function(device) {
  if (!isTRUE(mpi_state$local_size > 1) || all(device == "cpu")) {
    return(Inf)
  }
  memory <- .Call(ffi_list_cuda_devices)$memory
  n_sharing <- ceiling(mpi_state$local_size / max(length(memory), 1))
  if (n_sharing > 1) 0.9 * min(memory, Inf) / n_sharing else Inf
}

get_device_ids <- function(device) {
  ids <- rep(-1L, length(device))
  if (all(device == "cpu")) {
    return(ids)
  }
  gpus <- .Call(ffi_list_cuda_devices)
  if (gpus$state != 0) {
    abort(
      "device", '`device = "{device[device != "cpu"][[1]]}"` needs a GPU:',
      "{describe_cuda_state(names(cuda_states)[[gpus$state + 1]], gpus$error_name)}",
      'With `device = "cpu"` the result is the same.'
    )
  }
  has_index <- startsWith(device, "cuda:")
  ids[has_index] <- as.integer(substring(device[has_index], 6))
  ids[device == "cuda"] <- assign_gpus(sum(device == "cuda"))
  if (max(ids) >= length(gpus$name)) {
    abort(
      "device", 'There is no GPU "cuda:{max(ids)}": `xgb_devices()` lists',
      "{length(gpus$name)}, counted from 0."
    )
  }
  ids
}

format_devices <- function(ids) {
  ifelse(ids < 0, "cpu", sprintf("cuda:%d", ids))
}

# Seconds to load the driver and create a context, on the first use of a GPU.
cuda_start_seconds <- 1

# Calls `task` with a device id, or with several if `multi_device`. "auto" selects the GPU if its
# estimate is lower and, with `allow_fallback`, falls back to the CPU if the GPU fails. The result
# is the same.
run_on_device <- function(device, cpu_seconds, gpu_seconds, task, multi_device = FALSE,
                          allow_fallback = TRUE) {
  if (identical(device, "cpu")) {
    return(task(-1L))
  }
  if (!identical(device, "auto")) {
    return(task(get_device_ids(device)[if (multi_device) TRUE else 1]))
  }
  gpu_is_faster <- cpu_seconds >= gpu_seconds &&
    (get_cuda_usage()$started || cpu_seconds >= gpu_seconds + cuda_start_seconds)
  if (!gpu_is_faster || .Call(ffi_list_cuda_devices)$state != 0) {
    return(task(-1L))
  }
  fall_back <- function(condition) if (allow_fallback) task(-1L) else stop(condition)
  tryCatch(
    task(assign_gpus(1)),
    steadyboost_error_device = fall_back, steadyboost_error_memory = fall_back
  )
}
