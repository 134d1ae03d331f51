# Iterating over the features of a dmatrix, a batch at a time. In-memory data is one batch.

# The batch iterator that native code reads.
as_batch_iterator <- function(state, schema, arg, warn, threads, limit) {
  n_levels <- count_levels(schema)
  iterator <- list(n_rows = state$frame$n_rows, n_levels = n_levels)
  if (iterator$n_rows == 0) {
    return(c(iterator, list(n_stored = numeric(length(n_levels)), n_batches = 0L)))
  }
  index <- match_columns(state$frame, schema, arg) %||% seq_along(n_levels)
  if (is.null(state$scan)) {
    input <- encode_frame(state$frame, schema, arg, state$missing, warn)
    stored <- count_stored(state$frame)[index]
    return(c(iterator, list(n_stored = stored, n_batches = 1L, read = function(i) input)))
  }
  if (warn) {
    unseen <- Map(state$scan$schema$levels[index], schema$levels, f = function(labels, levels) {
      if (length(labels) > 0 && length(levels) > 0) labels[is.na(match_text(labels, levels))]
    })
    unseen[is_coded(schema)] <- list(NULL)
    warn_unseen(stats::setNames(unseen, schema$names %||% seq_along(unseen)), arg)
  }
  c(iterator, list(
    n_stored = state$scan$n_stored[index], n_batches = length(state$scan$sizes),
    read = new_batch_reader(state, schema, FALSE, limit, threads)
  ))
}

abort_source_changed <- function(i) {
  abort(
    "input", "The source has changed: batch {i} differs from its first read.",
    "It must give the same batches each time; if it draws random numbers, set a seed for each."
  )
}

# Returns a function of `i` that reads that batch's frame, and checks it against scan_batches().
# Every read after the scan uses such a function.
new_frame_reader <- function(scan, limit, threads = 1) {
  ends <- cumsum(scan$sizes)
  trigger_gc <- new_gc_trigger(limit)
  last_size <- 0
  function(i) {
    trigger_gc(last_size)
    batch <- read_batch(scan$batches, i)
    if (!identical(batch$frame$n_rows, scan$sizes[[i]])) abort_source_changed(i)
    if (i == length(ends) && !is.null(scan$batches$read(i + 1L))) abort_source_changed(i + 1L)
    if (scan$sizes[[i]] > 0) {
      fields <- check_batch_fields(batch, i, scan$batches)
      rows <- seq(to = ends[[i]], length.out = scan$sizes[[i]])
      is_same <- mapply(is_same_field, fields, lapply(scan$fields, take_rows, rows))
      if (!all(is_same) || !identical(hash_frame(batch$frame, threads), scan$hashes[i])) {
        abort_source_changed(i)
      }
    }
    last_size <<- get_frame_size(batch$frame)
    batch$frame
  }
}

# Returns a function of `i` that reads that batch and encodes it with encode_frame().
new_batch_reader <- function(state, schema, warn, limit, threads = 1) {
  read_frame <- new_frame_reader(state$scan, limit, threads)
  schema <- add_level_cache(schema)
  function(i) {
    frame <- read_frame(i)
    if (frame$n_rows == 0) {
      return(list(n_rows = 0L, n_columns = 0L, columns = list()))
    }
    encode_frame(frame, schema, name_batch(i), state$missing, warn)
  }
}

is_same_field <- function(a, b) {
  if (is.factor(a)) identical(as.character(a), as.character(b)) else identical(a, b)
}

# Evaluates `code`, and merges its warnings about unseen levels into one.
with_merged_warnings <- function(code, arg) {
  warnings <- list()
  result <- withCallingHandlers(code, steadyboost_warning_levels = function(warning) {
    warnings[[length(warnings) + 1]] <<- warning$levels
    invokeRestart("muffleWarning")
  })
  if (length(warnings) > 0) {
    unseen <- unlist(warnings, recursive = FALSE)
    by_column <- split(unname(unseen), factor(names(unseen), unique(names(unseen))))
    warn_unseen(lapply(by_column, function(labels) unique(unlist(labels))), arg)
  }
  result
}

count_values <- function(state) {
  state$scan$n_values %||% get_frame_size(state$frame)
}
