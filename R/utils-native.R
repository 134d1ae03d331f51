# Calling the core: threads, the progress bar, and failures.

# In the order of sb_status in src/common/context.h.
error_kinds <- c("input", "param", "model", "device", "memory", "io", "peer")

# Settings for tests, which change the execution but never the result: `simd` (0 for none, 1 for
# AVX2, 2 for AVX-512), `page_rows`, and `all_threads`, which uses exactly `nthread` threads.
get_tuning <- function(name) {
  getOption("steadyboost.tuning")[[name]]
}

# `seconds` is the approximate single-thread time between two barriers.
choose_threads <- function(nthread, seconds) {
  if (!is.null(nthread) && isTRUE(get_tuning("all_threads"))) {
    return(max(nthread, 1))
  }
  max_useful <- floor(seconds / 20e-6)
  if (max_useful < 2) {
    return(1L)
  }
  env_limits <- suppressWarnings(as.integer(Sys.getenv(c("OMP_NUM_THREADS", "OMP_THREAD_LIMIT"))))
  if (is.null(nthread) || nthread <= 0) {
    nthread <- getOption("steadyboost.nthread")
    nthread <- if (is.null(nthread)) {
      env_limits[[1]]
    } else {
      check_count(nthread, "options(steadyboost.nthread)", min_value = 1)
    }
  }
  cores <- min(.Call(ffi_count_cores), mpi_state$machine_cores %/% mpi_state$local_size)
  max(1, min(nthread, env_limits[[2]], cores, max_useful, na.rm = TRUE))
}

# The `run` field of a native call. With a `task`, a long call shows a progress bar until the
# function that owns `frame` returns.
new_run_config <- function(threads, task = NULL, frame = parent.frame()) {
  progress <- NULL
  if (!is.null(task)) {
    force(frame)
    bar <- NULL
    progress <- function(fraction) {
      bar <<- bar %||% cli::cli_progress_bar(task, total = 1000, .envir = frame)
      cli::cli_progress_update(set = min(999, floor(1000 * fraction)), id = bar, .envir = frame)
    }
  }
  list(threads = threads, simd = get_tuning("simd") %||% 2L, progress = progress)
}

# Erases the progress bar, so that printed lines do not keep its tail. The next update redraws it.
clear_progress_line <- function() {
  if (cli::cli_progress_num() > 0 && cli::is_dynamic_tty()) {
    blank <- strrep(" ", cli::console_width() - 1)
    cat("\r", blank, "\r", sep = "", file = cli::cli_output_connection())
  }
}

stop_on_failure <- function(result) {
  if (inherits(result, "steadyboost_failure")) {
    signal_error(error_kinds[[result$status]], result$message)
  }
  result
}
