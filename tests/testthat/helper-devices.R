# Device selection for tests, and reporting of the assertions that a machine without a GPU skips.

has_gpu <- function() {
  nrow(xgb_devices()) > 0
}

# Records at most one skip, with the attribute `is_partial`, in the current test. Unlike skip(), it
# does not end the test, so the remaining assertions run and their failures are reported.
report_partial_skip <- function(reason) {
  test_env <- getOption("testthat_topenv")
  if (!is.null(test_env) && is.null(test_env$.has_partial_skip)) {
    test_env$.has_partial_skip <- TRUE
    testthat::exp_signal(testthat::new_expectation("skip", reason, is_partial = TRUE))
  }
}

# has_gpu() for a test that also has CPU assertions: FALSE is reported as a partial skip.
can_test_gpu <- function() {
  is_available <- has_gpu()
  if (!is_available) {
    report_partial_skip("No GPU: only the CPU assertions ran")
  }
  is_available
}

list_devices <- function() {
  c("cpu", if (can_test_gpu()) "cuda")
}

# A `device` parameter with `n` shards on one element of list_devices().
repeat_device <- function(device, n) {
  rep(if (device == "cpu") "cpu" else "cuda:0", n)
}

skip_without_gpu <- function() {
  testthat::skip_if_not(has_gpu(), sprintf("No GPU (%s)", attr(xgb_devices(), "cuda")))
}

# Evaluates `code` with a time limit of `timeout` seconds, which R enforces at its interrupt checks.
# Returns TRUE if the limit stopped it.
is_interrupted <- function(code, timeout = 0.3) {
  on.exit(setTimeLimit())
  tryCatch(
    {
      setTimeLimit(elapsed = timeout, transient = TRUE)
      force(code)
      FALSE
    },
    error = function(e) if (grepl("time limit", conditionMessage(e))) TRUE else stop(e)
  )
}
