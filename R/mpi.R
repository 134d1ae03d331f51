# MPI: initialization, finalization, collectives on R values, and error propagation. An all-reduce
# of an error flag precedes each collective, so no rank waits for one that has failed.

#' Train on several machines
#'
#' In a script that `mpirun` or Slurm starts, each rank gives its own rows to [xgb_dmatrix()] and
#' calls [xgb_train()] with `comm = xgb_mpi()`. Every rank gets the model that one process would
#' train on all the rows in rank order, bit for bit, with rank 0's seed.
#'
#' Ranks may be unequal or empty, paged, and on the CPU or a GPU. Each holds the labels and weights
#' of all rows, but only its local features. They must agree on the columns, the parameters that
#' affect the model, `nrounds`, the names of `evals`, and `xgb_model`; a query must lie within one
#' rank. An error on any rank becomes the same error on all of them, and only rank 0 prints.
#'
#' A custom objective receives the rank's rows. A custom metric receives the rows of all ranks, so
#' it must read its labels with [xgb_info()]. Callbacks may differ by rank, except for schedules.
#'
#' Once MPI has started, the ranks of a machine share its cores, its free memory and its GPUs:
#' `device = "cuda"` assigns GPUs round-robin. MPI is finalized when R exits, unless another
#' package, such as Rmpi or pbdMPI, initialized it: that package must then finalize it.
#'
#' The package is built for MPI if `mpicc` is found when it is installed, as from Debian's
#' `libopenmpi-dev`. `--configure-args=--with-mpi=DIR` names another installation.
#'
#' @return A list of class `xgb_mpi`: this process's `rank`, counted from 0, the `size` of the job,
#'   the same within this machine as `local_rank` and `local_size`, and the `bytes_sent` so far.
#' @examples
#' \dontrun{
#' # mpirun -n 4 Rscript train.R
#' comm <- xgb_mpi()
#' rows <- read.csv(sprintf("part-%d.csv", comm$rank))
#' d <- xgb_dmatrix(rows[-1], label = rows[[1]])
#' model <- xgb_train(list(max_depth = 8), d, nrounds = 500, comm = comm)
#' if (comm$rank == 0) xgb_save(model, "model.rds")
#' }
#' @export
xgb_mpi <- function() {
  if (!is.null(mpi_state$pid) && mpi_state$pid != Sys.getpid()) {
    abort("device", "MPI cannot be used in a process forked from one that has used it.")
  }
  if (!has_mpi()) {
    abort(
      "device", "steadyboost was built without MPI. Install MPI, so that mpicc is found, and",
      "reinstall the package."
    )
  }
  info <- as.list(.Call(ffi_mpi_init) %||% abort("device", "MPI has been finalized."))
  if (is.null(mpi_state$pid)) {
    list2env(c(info, pid = Sys.getpid()), mpi_state)
    reg.finalizer(mpi_state, finalize_mpi, onexit = TRUE)
  }
  check_launcher(info$size)
  layout <- lapply(info[c("rank", "size", "local_rank", "local_size")], as.integer)
  structure(c(layout, info["bytes_sent"]), class = "xgb_mpi")
}

#' @export
print.xgb_mpi <- function(x, ...) {
  writeLines(format_message("<xgb_mpi> rank {x$rank} of {x$size}"))
  invisible(x)
}

has_mpi <- function() {
  .Call(ffi_mpi_is_built)
}

# This process's rank and the job's size; empty until MPI is initialized.
mpi_state <- new.env(parent = emptyenv())

# Under another MPI's launcher each process is a job of size 1, and would train on its rows only.
check_launcher <- function(size) {
  task_count <- Sys.getenv(c("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"))
  task_count <- max(suppressWarnings(as.integer(task_count)), 1, na.rm = TRUE)
  if (size == 1 && task_count > 1) {
    abort(
      "device", "{task_count} processes were started, but MPI sees only this one. Start them with",
      "the `mpirun` of the MPI that steadyboost was built with, or with `srun --mpi=pmix`."
    )
  }
}

# A list of every rank's `value`.
allgather_values <- function(value) {
  args <- list(run = new_run_config(1), bytes = serialize(value, NULL, xdr = FALSE))
  lapply(stop_on_failure(.Call(ffi_mpi_allgather, args)), unserialize)
}

allreduce_sum <- function(x) {
  Reduce(`+`, allgather_values(x))
}

# Every rank's `error_info`, a `message` and a `class`; or NULL if no rank has one.
sync_error_state <- function(error_info) {
  if (.Call(ffi_mpi_sync_error, !is.null(error_info))) allgather_values(error_info)
}

# Returns the value of `code`, or raises on every rank the error of the lowest rank that failed.
with_collective_errors <- function(comm, code) {
  if (is.null(comm)) {
    return(code)
  }
  if (!inherits(comm, "xgb_mpi")) {
    abort("param", "`comm` must be made by `xgb_mpi()`, not {format_class(comm)}.")
  }
  xgb_mpi()
  on.exit(sync_error_state(list(message = "Training was interrupted.")))
  error_info <- NULL
  value <- tryCatch(code, error = function(e) {
    error_info <<- list(message = conditionMessage(e), class = class(e))
  })
  on.exit()
  errors <- sync_error_state(error_info)
  if (is.null(errors)) value else raise_first_error(errors)
}

raise_first_error <- function(errors) {
  is_cause <- function(x) !is.null(x) && !"steadyboost_error_peer" %in% x$class
  failed <- which(vapply(errors, is_cause, NA))
  first <- errors[[failed[[1]]]]
  is_common <- all(vapply(errors, identical, NA, first))
  message <- paste0(if (!is_common) sprintf("On rank %d: ", failed[[1]] - 1L), first$message)
  if (is.null(first$class)) {
    signal_error("peer", message)
  }
  stop(structure(list(message = message, call = NULL), class = first$class))
}

finalize_mpi <- function(state) {
  if (state$pid == Sys.getpid()) .Call(ffi_mpi_finalize)
}

# Reports this rank's exit to the ranks that still train, until all have exited. Native code calls
# this when R exits, or earlier if another package finalizes MPI.
notify_rank_exit <- function() {
  error_info <- list(message = "R has exited. Its script failed, ended, or finalized MPI.")
  repeat {
    if (all(vapply(sync_error_state(error_info), identical, NA, error_info))) break
  }
}

# Each of the named `values` must be the same on every rank.
check_ranks_agree <- function(values) {
  check_equal_settings(allgather_values(values), seq_len(mpi_state$size) - 1L)
}

format_setting <- function(x) {
  if (length(x) == 0) "none" else format_values(unlist(x))
}

check_equal_settings <- function(settings, ranks) {
  for (r in seq_along(settings)[-1]) {
    for (name in union(names(settings[[1]]), names(settings[[r]]))) {
      first <- settings[[1]][[name]]
      other <- settings[[r]][[name]]
      if (!identical(first, other)) {
        abort(
          "param", "The ranks disagree on {name}: rank {ranks[[1]]} has {format_setting(first)},",
          "and rank {ranks[[r]]} has {format_setting(other)}."
        )
      }
    }
  }
}
