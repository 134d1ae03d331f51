# Memory budgets, the memory plan of a training run, and current memory use.

get_free_memory <- function() {
  .Call(ffi_get_free_bytes) / (mpi_state$local_size %||% 1)
}

# Raw vectors, or external pointers to page files.
get_cached_pages <- function(dmatrix) {
  cache <- get_cache(dmatrix)
  Filter(Negate(is.null), list(cache[["training"]]$value, cache[["evaluation"]]$value))
}

# Training reuses cached pages, so their memory is added to the free memory.
get_memory_budget <- function(params, dmatrices, n_outputs) {
  pages <- unlist(lapply(dmatrices, get_cached_pages), recursive = FALSE)
  cached_bytes <- sum(as.numeric(lengths(Filter(is.raw, pages))))
  host <- min(params[["max_host_memory"]], 0.95 * get_free_memory() + cached_bytes)
  device <- min(params[["max_device_memory"]], get_gpu_quota(params$device))
  list(
    host = host, device = device, row_bytes = 100 * n_outputs,
    smallest = min(host, if (any(params$device != "cpu")) device)
  )
}

check_host_memory <- function(bytes, limit) {
  if (bytes > limit) {
    abort(
      "memory", "Training needs at least {ceiling(bytes)} bytes of host memory, but",
      "{floor(limit)} are free to use. Raise `max_host_memory`."
    )
  }
}

#' Plan, measure and free memory
#'
#' Training plans its memory before it allocates any, within `max_host_memory` and
#' `max_device_memory` (see [xgb_params]). Data that does not fit is processed one window of pages
#' at a time. Pages stay on the GPU as far as they fit, then in host memory, and otherwise in a
#' file. The model is the same whatever the plan.
#'
#' Files go in the directory that `options(steadyboost.page_folder)` names. The default is
#' [tempdir()], or `/var/tmp` if that is on a tmpfs. A tmpfs is memory: if the page directory is on
#' one, nothing spills, and all the data counts against the limit on host memory.
#'
#' The arrays of growing trees and the starting margins of a continued model go to files too, if
#' they do not fit. The limits do not cover your data and its fields, nor the returned model.
#'
#' @param params,data,evals As for [xgb_train()].
#' @param nrounds The rounds, which size the model, and by which `device = "auto"` chooses.
#' @param dmatrix An [xgb_dmatrix()].
#' @return `xgb_plan()` reads the data to find its cuts, and returns a list of class `xgb_plan`:
#'   * `device`: where training would run.
#'   * `host`, `device_memory` and `disk`: the peak bytes that it needs in each, if every tree is
#'     as large as its parameters allow. With memory to spare, it also makes a column-major copy
#'     of the bins.
#'   * `bins`: the bytes of the training data's bins, and `bins_in`: the fraction of them that is
#'     on the `device`, on the `host` and on `disk`.
#'   * `windows`: how many the data is divided into, or 0 if all rows are processed at once.
#'   * `page_directory`: where files go, and `can_spill`: `FALSE` if that is on a tmpfs.
#'
#'   If even the smallest plan does not fit, it gives the error that training would.
#'
#'   `xgb_memory()` returns the native bytes held now as `host` and `device`, and the peak since it
#'   was last called as `host_peak` and `device_peak`. Bins in host memory are R vectors, so they
#'   count in [gc()] and not here.
#'
#'   `xgb_free()` releases the bins and page files of `dmatrix`, and returns it invisibly. It
#'   stays usable, and bins its data again when it needs to. Bins of under a megabyte are left to
#'   R's next garbage collection.
#' @examples
#' d <- xgb_dmatrix(mtcars[-1], label = mtcars$mpg)
#' xgb_plan(list(nthread = 2), d)
#' model <- xgb_train(list(nthread = 2), d, nrounds = 5)
#' xgb_memory()$host_peak
#' xgb_free(d)
#' @export
xgb_plan <- function(params = list(), data, evals = list(), nrounds = 100) {
  if (missing(data)) {
    abort("param", "`data` must be given.")
  }
  args <- parse_train_args(params, list(), NULL, NULL)
  params <- replace(args$params, "seed", 0)
  nrounds <- check_count(nrounds, "nrounds")
  check_init_model(NULL, params, nrounds)
  evals <- check_evals(evals)
  eval_config <- new_eval_config(names(evals), params, custom_metric = args$custom$metric)
  job <- prepare_job(data, evals, params, eval_config, NULL, FALSE, dry = TRUE)
  if (!is_gblinear(params)) job <- fit_pages_to_budget(job, params)
  plan <- plan_job(job, params, nrounds)
  off_device <- (1 - plan$on_device) * c(host = 1 - plan$on_disk, disk = plan$on_disk)
  structure(class = "xgb_plan", c(
    plan[c("device", "host", "device_memory", "disk", "bins")],
    list(
      bins_in = c(device = plan$on_device, off_device), windows = plan$windows,
      page_directory = get_page_directory(), can_spill = !is.null(get_spill_directory())
    )
  ))
}

#' @export
print.xgb_plan <- function(x, ...) {
  bytes <- lapply(x[c("host", "device_memory", "disk", "bins")], function(n) {
    format(structure(n, class = "object_size"), units = "auto", standard = "SI")
  })
  percents <- round(100 * x$bins_in[x$bins_in > 0])
  rows <- if (x$windows == 0) "all rows at once" else format_message("{x$windows} window{?s}")
  writeLines(c(
    sprintf("<xgb_plan> %s, %s", toString(x$device), rows),
    sprintf("Needs: host %s, GPU %s, disk %s", bytes$host, bytes$device_memory, bytes$disk),
    sprintf("Bins: %s (%s)", bytes$bins, toString(paste0(names(percents), " ", percents, "%"))),
    if (isFALSE(x$can_spill)) strwrap(describe_tmpfs_directory(x$page_directory))
  ))
  invisible(x)
}

#' @rdname xgb_plan
#' @export
xgb_memory <- function() {
  bytes <- as.list(.Call(ffi_get_memory_usage))
  stats::setNames(bytes, c("host", "device", "host_peak", "device_peak"))
}

#' @rdname xgb_plan
#' @export
xgb_free <- function(dmatrix) {
  cache <- get_cache(dmatrix)
  lapply(get_cached_pages(dmatrix), function(pages) .Call(ffi_close_file, pages))
  # A full garbage collection takes 0.1 s or more. It also closes the files of earlier binnings.
  needs_gc <- vapply(get_cached_pages(dmatrix), function(x) !is.raw(x) || length(x) >= 2^20, NA)
  rm(list = ls(cache), envir = cache)
  if (any(needs_gc)) {
    gc()
  }
  invisible(dmatrix)
}
