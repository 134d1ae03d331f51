#' @section Reproducibility:
#' The same data, parameters and seed give the same model, bit for bit, on the CPU or a GPU, with
#' any number of threads, in memory, in batches or paged, in one run or continued, on several
#' GPUs or [machines][xgb_mpi], and from a dense or a sparse copy of the same values. Predictions
#' and evaluation logs are identical too. This holds within one version of the package.
#' [xgb_digest()] verifies it.
#'
#' @section Errors:
#' Every error has the class `steadyboost_error` and one of `steadyboost_error_input`, `_param`,
#' `_model`, `_device`, `_memory`, `_io` and, if another MPI rank has exited, `_peer`. An error or
#' an interrupt leaks no native memory.
#'
#' @section Threads:
#' Without `nthread`, the option `steadyboost.nthread` or the variable `OMP_NUM_THREADS` sets the
#' maximum thread count. The count never exceeds `OMP_THREAD_LIMIT` or the cores that the process
#' may use, and small jobs use fewer.
#'
#' @eval document_limits()
#' @keywords internal
#' @importFrom stats predict
#' @useDynLib steadyboost, .registration = TRUE
"_PACKAGE"
