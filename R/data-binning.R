# Binning a dmatrix. It caches two binnings: with its own cuts, for training, and with the cuts that
# it was last evaluated with. Each binning consists of a sketch and its pages.

# Approximate seconds for one thread to sketch or bin a value.
seconds_per_value <- 1e-9

get_cached <- function(dmatrix, slot, key, compute) {
  cache <- get_cache(dmatrix)
  if (!identical(cache[[slot]]$key, key)) {
    cache[[slot]] <- NULL
    cache[[slot]] <- list(key = key, value = compute())
  }
  cache[[slot]]$value
}

get_schema <- function(dmatrix) {
  state <- get_state(dmatrix)
  merged_schema <- state$shards$schema %||% state$scan$schema
  schema <- merged_schema %||% get_cached(dmatrix, "schema", TRUE, function() {
    # scan_batches() makes the same checks.
    schema <- learn_schema(state$frame, state$fields$weight)
    check_table_artifacts(state$frame, state$fields, schema)
    check_parsed_columns(schema, test_columns(state$frame, is.character), schema$kind == "empty")
    schema
  })
  replace(schema, "missing", state$missing)
}

# A dataset for the native training call, without its fields and `storage`, which its function
# `make_pages` returns. If `cuts` is NULL, they are sketched. `options` is as in bin_datasets().
bin_data <- function(dmatrix, arg, schema, cuts, options) {
  state <- get_state(dmatrix)
  is_training <- arg == "data"
  slot <- if (is_training) "training" else "evaluation"
  seconds <- count_values(state) * seconds_per_value
  threads <- choose_threads(options$params[["nthread"]] %||% state$nthread, seconds / 4)
  exact <- identical(options$params[["tree_method"]], "exact")
  max_bin <- if (!is.null(cuts)) 0 else if (exact) limits$bins else options$params$max_bin
  key <- list(max_bin, exact, schema, cuts)
  # A level that is unseen in training data occurs only in rows of weight zero.
  iterator <- as_batch_iterator(state, schema, arg, !is_training, threads, options$budget$host)
  run_task <- function(entry, task, ...) {
    run <- new_run_config(threads, if (options$verbose) task)
    stop_on_failure(entry(list(run = run, iterator = iterator, ...)))
  }
  layout <- get_row_layout(state)
  is_distributed <- is_training && !is.null(state$shards)
  binned <- get_cached(dmatrix, paste(slot, "sketch"), key, function() {
    if (is_distributed) iterator$n_stored <<- allreduce_sum(iterator$n_stored)
    run_task(
      function(args) .Call(ffi_sketch_columns, c(args, layout)), "Sketching",
      is_distributed = is_distributed, weight = state$fields$weight, max_bin = max_bin,
      exact = exact, bytes = options$budget$host / 2
    )
  })
  column <- binned$overflow_column
  if (!is.null(column)) {
    abort(
      "param", "Column {format_values(schema$names[column] %||% column)} has over",
      '{limits$bins} distinct values, the limit for `tree_method = "exact"`. Use "hist", with a',
      "large `max_bin`."
    )
  }
  binned[c("cuts", "schema", names(layout))] <- c(list(cuts %||% binned$cuts, schema), layout)
  # All ranks must use the same histogram layout.
  binned$global_counts <- if (is_distributed) lapply(binned$column_counts, allreduce_sum)
  binned <- plan_pages(binned, options$budget, threads)
  binned$make_pages <- function(on_disk, page_rows = binned$page_rows) {
    binned$page_rows <- page_rows
    get_cached(dmatrix, slot, c(key, binned$page_rows, on_disk), function() {
      collect_old_pages(binned$bytes)
      run_task(
        function(args) .Call(ffi_bin_columns, args), "Binning",
        binned = binned, bytes = options$budget$host / 4,
        spill_directory = if (on_disk && iterator$n_rows > 0) get_spill_directory()
      )
    })
  }
  binned
}
