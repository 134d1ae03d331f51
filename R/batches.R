# Sources of batches, and reading one batch.

#' Data in batches
#'
#' Describes data that is read a batch at a time, for [xgb_dmatrix()] and
#' [predict()][predict.xgb_model]. The model is the same as from all the rows at once, for any batch
#' boundaries.
#'
#' Training reads the source four times, and more if a few values dominate a column or the samples
#' for its cuts do not fit in memory. Any read that differs from the first, by [xgb_dmatrix()], is
#' an error. Batches may be empty or of unequal size, have their columns in any order, and add
#' levels and classes. The fields of all rows are held in memory.
#'
#' @section Arrow:
#' A dataset or table, also after `filter()`, `select()` and `mutate()`, is streamed in the order of
#' its files and rows, which `dplyr::collect()` may not keep. A query that sorts, joins, aggregates
#' or slices is executed once and held in Arrow's memory. Arrow defines its row order only if it
#' ends with `arrange()` on a unique key, so prediction, and fields given outside the batches,
#' require that.
#'
#' @param source One of:
#'   * a `function(i)` that returns batch `i`, and `NULL` after the last. It may be called again
#'     from 1. A batch is a matrix or data frame, or a list with that as `data` and any of the
#'     fields below.
#'   * paths of files, each of which is a batch.
#'   * an Arrow dataset or table, or a dplyr query on one.
#' @param reader For files, a function of a path that returns a batch, such as `data.table::fread`.
#'   It must handle their separator, decimal mark and title rows, and convert dates. A warning from
#'   it is an error, since readers only warn when they skip rows.
#' @param label,weight,base_margin,qid,label_lower_bound,label_upper_bound Names of the columns that
#'   hold these fields of [xgb_dmatrix()], and are not features. A query may span batches.
#' @param ... Must be empty.
#' @return An object of class `xgb_batches`.
#' @examples
#' paths <- replicate(2, tempfile(fileext = ".csv"))
#' write.csv(mtcars[1:20, ], paths[[1]], row.names = FALSE)
#' write.csv(mtcars[21:32, ], paths[[2]], row.names = FALSE)
#' files <- xgb_batches(paths, reader = read.csv, label = "mpg")
#' model <- xgb_train(list(nthread = 2), xgb_dmatrix(files), nrounds = 10)
#' head(predict(model, files))
#' unlink(paths)
#' @export
xgb_batches <- function(source, reader = NULL, label = NULL, weight = NULL, base_margin = NULL,
                        ..., qid = NULL, label_lower_bound = NULL, label_upper_bound = NULL) {
  if (...length() > 0) check_dots_empty(...names(), names(formals()))
  columns <- normalize_fields(mget(field_names))
  for (name in names(columns)) {
    if (!is.character(columns[[name]]) || length(columns[[name]]) == 0) {
      abort("param", "`{name}` must name a column, not {format_class(columns[[name]])}.")
    }
  }
  if (is.character(source) != !is.null(reader)) {
    abort("param", "Files need a `reader`, such as `data.table::fread`, and only files take one.")
  }
  if (is.character(reader) && length(reader) == 1 && nzchar(reader)) {
    reader <- get0(reader, parent.frame(), mode = "function", ifnotfound = reader)
  }
  check_function(reader, "reader", "path")
  read <- if (is.function(source)) {
    check_function(source, "source", "i")
    source
  } else if (is.character(source)) {
    new_file_reader(source, reader)
  } else if (inherits(source, c("Dataset", "ArrowTabular", "arrow_dplyr_query"))) {
    new_arrow_reader(source, columns)
  } else {
    abort(
      "input", "`source` must be a function, file paths or an Arrow dataset, not",
      "{format_class(source)}."
    )
  }
  batches <- list(
    read = read, columns = lapply(columns, as_utf8),
    paths = if (is.character(source)) normalizePath(source),
    query = if (!is_scannable(source)) source
  )
  structure(batches, class = "xgb_batches")
}

#' @export
print.xgb_batches <- function(x, ...) {
  columns <- sprintf("%s: %s", names(x$columns), vapply(x$columns, format_values, ""))
  writeLines(c("<xgb_batches>", columns))
  invisible(x)
}

new_file_reader <- function(paths, reader) {
  missing_paths <- paths[!file.exists(paths)]
  if (length(missing_paths) > 0) {
    abort("io", "There is no file {format_values(missing_paths)}.")
  }
  paths <- normalizePath(paths)
  force(reader)
  function(i) if (i <= length(paths)) read_file(paths[[i]], reader)
}

# Readers only warn when they stop early. The warning is deferred, since some readers keep state.
read_file <- function(path, reader) {
  first_warning <- NULL
  on_warning <- function(warning) {
    first_warning <<- first_warning %||% conditionMessage(warning)
    tryInvokeRestart("muffleWarning")
  }
  batch <- tryCatch(withCallingHandlers(reader(path), warning = on_warning), error = function(e) {
    abort("io", "`reader` failed on {format_values(path)}: {conditionMessage(e)}")
  })
  if (!is.null(first_warning)) {
    abort(
      "io", "`reader` may have misparsed {format_values(path)}. If this warning is harmless, wrap",
      "the reader's call in `suppressWarnings()`: {first_warning}"
    )
  }
  batch %||% abort("io", "`reader` returned NULL for {format_values(path)}.")
}

# Batch `i` as a `frame` and its unchecked `fields`; NULL after the last.
read_batch <- function(batches, i) {
  batch <- batches$read(i)
  if (is.null(batch)) {
    return(NULL)
  }
  if (!is.list(batch) || is.data.frame(batch)) {
    batch <- list(data = batch)
  }
  unknown <- setdiff(names(batch) %||% "", c("data", field_names))
  if (length(unknown) > 0) {
    abort(
      "input", "Batch {i} has {format_values(unknown)}, but can have only",
      "{format_values(c('data', field_names))}."
    )
  }
  batch <- with_surv_label(batch, batches$columns[["label"]])
  frame <- as_named_frame(batch[["data"]], name_batch(i))
  field_indices <- Filter(Negate(anyNA), lapply(batches$columns, match, frame$names))
  for (name in names(field_indices)) {
    if (!is.null(batch[[name]])) {
      abort("input", "Batch {i} gives `{name}` both as a column and as a list element.")
    }
    indices <- field_indices[[name]]
    # The columns of a data frame keep their classes.
    batch[[name]] <- if (is.null(frame$columns)) {
      get_frame_values(frame, indices)
    } else {
      list2DF(stats::setNames(frame$columns[indices], frame$names[indices]))
    }
  }
  if (length(field_indices) > 0) {
    frame <- drop_columns(frame, unique(unlist(field_indices)))
  }
  fields <- normalize_fields(batch)
  list(frame = frame, fields = lapply(stats::setNames(nm = field_names), function(x) fields[[x]]))
}

# A Surv() column is a matrix, which as_frame() would split into columns.
with_surv_label <- function(batch, label) {
  data <- batch[["data"]]
  if (length(label) == 1 && is.data.frame(data) && inherits(data[[label]], "Surv")) {
    batch$label <- data[[label]]
    batch$data <- as.data.frame(data)[names(data) != label]
  }
  batch
}

name_batch <- function(i, noun = "batch") {
  sprintf("%s %d", noun, i)
}

pluralize_noun <- function(noun) {
  paste0(noun, if (endsWith(noun, "ch")) "es" else "s")
}

# R triggers garbage collection by its heap size, not by `limit`. Returns a function to call with
# the number of values that have just become garbage.
new_gc_trigger <- function(limit) {
  garbage_bytes <- 0
  function(n_values) {
    garbage_bytes <<- garbage_bytes + 8 * n_values
    if (garbage_bytes > max(limit / 8, 2^24)) {
      garbage_bytes <<- 0
      gc(full = FALSE)
    }
  }
}
