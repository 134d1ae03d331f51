# Where the pages of bins are stored: in host memory or in a file.

# Pages spill to disk if they would leave too little host memory. They are sized so that the threads
# can share a window of them.
plan_pages <- function(binned, budget, threads) {
  row_bytes <- count_binned_bytes(binned) / max(binned$n_local_rows, 1) + budget$row_bytes
  max_rows <- 2^floor(log2(budget$smallest / row_bytes / (16 * threads)))
  binned$page_rows <- get_tuning("page_rows") %||% min(binned$page_rows, max(max_rows, 256))
  binned$bytes <- count_binned_bytes(binned)
  binned$on_disk <- binned$bytes > 0.6 * budget$host && !is.null(get_spill_directory())
  if (!binned$on_disk) {
    with_page_directory_advice(check_host_memory(binned$bytes, budget$host))
  }
  binned
}

count_binned_bytes <- function(binned) {
  stop_on_failure(.Call(ffi_get_binned_bytes, list(run = new_run_config(1), binned = binned)))
}

# The pages of unreferenced dmatrices are freed only by garbage collection, which R may defer for
# several folds of a loop, and for page files indefinitely.
gc_state <- list2env(list(bytes = 0), parent = emptyenv())

collect_old_pages <- function(new_bytes) {
  if (gc_state$bytes > 2^29) {
    gc()
    gc_state$bytes <- 0
  }
  gc_state$bytes <- gc_state$bytes + new_bytes
}

# The directory that `options(steadyboost.page_folder)` names, or else the default. Systems that
# mount /tmp as a tmpfs keep /var/tmp on disk.
get_page_directory <- function(defaults = c(tempdir(check = TRUE), "/var/tmp")) {
  directory <- getOption("steadyboost.page_folder")
  if (is.null(directory)) {
    is_usable <- function(path) !is_memory_filesystem(path) && file.access(path, 2) == 0
    return(Find(is_usable, defaults) %||% defaults[[1]])
  }
  if (!is_string(directory)) {
    abort("param", "`steadyboost.page_folder` must be one path, not {format_values(directory)}.")
  }
  path.expand(directory)
}

is_memory_filesystem <- function(directory) {
  .Call(ffi_is_memory_filesystem, directory)
}

# Where pages, margins and the linear booster's columns spill. A file on a tmpfs would save no
# memory, so there this is NULL: they stay in host memory, and count against its limit.
get_spill_directory <- function() {
  directory <- get_page_directory()
  if (!is_memory_filesystem(directory)) directory
}

describe_tmpfs_directory <- function(directory) {
  format_message(
    "The page directory {format_values(directory)} is on a tmpfs, which is host memory, so nothing",
    "can spill to it. Name a directory on disk with `options(steadyboost.page_folder)`."
  )
}

# Adds the cause to an error about `max_host_memory` in `code`, if nothing could spill.
with_page_directory_advice <- function(code) {
  withCallingHandlers(code, steadyboost_error_memory = function(error) {
    message <- conditionMessage(error)
    is_unexplained <- grepl("`max_host_memory`", message) && !grepl("tmpfs", message)
    if (is_unexplained && is.null(get_spill_directory())) {
      signal_error("memory", paste(message, describe_tmpfs_directory(get_page_directory())))
    }
  })
}
