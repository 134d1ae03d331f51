# The xgb_dmatrix class. Its state is an immutable list: a frame, the value that marks missing
# numbers, and the fields. Bins are computed on first use and cached (see data-binning.R).

#' Data for training and evaluation
#'
#' Holds features and per-row fields, such as labels. It refers to `data` without copying it, and
#' bins it on first use. It can be saved with [saveRDS()] and sent to other processes.
#'
#' @section Columns:
#' Columns are matched by name wherever both sides have names, and otherwise by position.
#'
#' | Column | Read as |
#' |---|---|
#' | double, integer, logical, integer64 | A number, at double precision. `Inf` is the largest. |
#' | factor, character | Unordered levels, matched by label. |
#' | ordered factor | Its levels' order, matched by label. |
#' | Date, POSIXct, difftime | A number that later data must match in kind. Units are converted. |
#' | matrix, data frame | Its columns, named `outer.inner`. |
#'
#' A value is missing if [is.na()] is true for it, as for SPSS's user-defined missing values, or if
#' its level is `NA`. Each split learns a direction for those. An unstored entry of a sparse matrix
#' is zero, so dense and sparse copies give one model; `missing = 0` gives XGBoost's behavior. A
#' level that was not in the training data counts as missing, with a warning.
#'
#' @section Data from files:
#' Training stops with an error that names the cause if the data has:
#' * text that looks like misparsed numbers or dates, such as `"1,5"`, `"12%"` or numbers next to
#'   `"N/A"`. If the values are codes, make the column a factor.
#' * text that is not valid in its encoding. In the C locale, text is read as UTF-8.
#' * text values that differ only in surrounding white space, or an empty text as a class.
#' * a row of totals.
#' * a column without a header that is empty, or holds the row names of [write.csv()]. If it is a
#'   feature, rename it.
#'
#' @param data A numeric or logical matrix, any matrix of the Matrix package, a data frame, or
#'   [xgb_batches()].
#' @param label What to predict. Classes are numbers from 0, or a factor or text. A matrix or data
#'   frame holds several targets, and a `survival::Surv()` gives the two bounds.
#' @param weight A weight for each row, or for each query. A row of weight zero is ignored.
#' @param base_margin The margin that each row starts from, instead of the intercept: a vector, or
#'   a matrix with a column for each output. Prediction then needs one too.
#' @param group,qid For ranking, the number of rows in each query, or each row's query. A query's
#'   rows must be together.
#' @param label_lower_bound,label_upper_bound For survival, the interval that each time lies in:
#'   from 0 if it is left-censored, and to `Inf` if it is right-censored. `"survival:cox"` takes any
#'   finite time.
#' @param feature_weights Each feature's relative weight in column sampling, in order or by name (1
#'   for the others). A feature of weight zero is never used.
#' @param missing A number that also marks missing values in numeric columns. The model keeps it.
#' @param ... Must be empty.
#' @param nthread The maximum number of threads for binning, unless training sets `nthread`.
#' @return An object of class `xgb_dmatrix`, with [dim()], [dimnames()], and `[` to take rows.
#' @seealso [xgb_info()], [xgb_train()]
#' @examples
#' d <- xgb_dmatrix(iris[1:4], label = iris$Species)
#' d
#' dim(d[1:10, ])
#' @export
xgb_dmatrix <- function(data, label = NULL, weight = NULL, base_margin = NULL, group = NULL,
                        missing = NA, ..., qid = NULL, label_lower_bound = NULL,
                        label_upper_bound = NULL, feature_weights = NULL, nthread = NULL) {
  if (...length() > 0) check_dots_empty(...names(), names(formals()), c(offset = "base_margin"))
  if (base::missing(data)) {
    abort("input", "`data` must be given.")
  }
  if (length(missing) != 1 || !is.atomic(missing) || !(is.numeric(missing) || is.na(missing))) {
    abort("param", "`missing` must be one number or NA, not {format_values(missing)}.")
  }
  state <- if (inherits(data, "xgb_batches")) scan_batches(data) else new_memory_state(data)
  if (!is.null(group) && !is.null(qid)) {
    abort("input", "`group` and `qid` both give the queries. Give only one.")
  }
  fields <- normalize_fields(mget(c("group", field_names, "feature_weights")))
  for (name in utils::head(setdiff(names(fields), "feature_weights"), 1)) {
    check_row_order(data, sprintf("`%s`", name))
  }
  state <- set_fields(state, fields)
  state$missing <- if (is.na(missing)) NA_real_ else as.numeric(missing) + 0
  state$nthread <- check_nthread(nthread)
  new_dmatrix(state)
}

new_memory_state <- function(data) {
  frame <- as_named_frame(data, "data")
  get_frame_kinds(frame, "data")
  # A formula that lists its terms sets this.
  frame$has_chosen_names <- attr(data, "has_chosen_names")
  if (inherits(data, "data.table")) {
    frame <- subset_frame(frame, seq_len(frame$n_rows))
  }
  list(frame = frame, fields = stats::setNames(vector("list", length(field_names)), field_names))
}

set_fields <- function(state, fields) {
  for (name in names(fields)) state <- set_field(state, name, fields[[name]])
  state
}

set_field <- function(state, name, value) {
  if (name == "feature_weights") {
    return(replace(state, name, list(check_feature_weights(value, state$frame))))
  }
  if (name == "group") {
    state <- set_field(state, "qid", group_to_qid(value, state$frame$n_rows))
    return(replace(state, "by_group", !is.null(value)))
  }
  if (name == "qid") {
    state$by_group <- NULL
  }
  is_per_query <- name == "weight" && NROW(value) != state$frame$n_rows
  sizes <- if (is_per_query) get_query_sizes(state$fields$qid)
  if (length(value) > 0 && length(value) == length(sizes)) {
    value <- rep(value, sizes)
  }
  value <- check_field(value, name, state$frame$n_rows)
  affects_levels <- name == "weight" && "categorical" %in% state$scan$schema$kind
  if (affects_levels && !identical(which(value == 0), which(state$fields$weight == 0))) {
    abort("input", "Zero weights affect factor levels, so they must come with the batches.")
  }
  state$fields[name] <- list(value)
  state
}

check_nthread <- function(nthread) {
  if (!is.null(nthread)) check_param(nthread, param_table$nthread, "nthread")
}

# The cache is held by a weak reference, whose key survives one more garbage collection. So the key
# is an empty dmatrix: with this one as the key, its state would move to R's oldest generation.
new_dmatrix <- function(state, cache = new.env(parent = emptyenv())) {
  state$cache_key <- .Call(ffi_new_dmatrix, NULL)
  .Call(ffi_get_dmatrix_cache, state$cache_key, cache)
  dmatrix <- .Call(ffi_new_dmatrix, state)
  class(dmatrix) <- "xgb_dmatrix"
  dmatrix
}

get_state <- function(x, arg = "dmatrix") {
  state <- if (inherits(x, "xgb_dmatrix")) .Call(ffi_get_dmatrix_state, x)
  if (!is.list(state)) {
    abort("input", "`{arg}` must be made by `xgb_dmatrix()`, not {format_class(x)}.")
  }
  # The dmatrix may come from another process, and `[` does not load the methods that it needs.
  if (!is.null(state$frame[["sparse"]])) {
    loadNamespace("Matrix")
  }
  state
}

get_cache <- function(x) {
  .Call(ffi_get_dmatrix_cache, get_state(x)$cache_key, new.env(parent = emptyenv()))
}

#' Get or set a field of an xgb_dmatrix
#'
#' Setting a field returns a new `xgb_dmatrix`, and does not change other copies of the old one. A
#' new `label` replaces a `Surv()` label, and so also bounds that were given without a label.
#'
#' @param dmatrix An [xgb_dmatrix()].
#' @param name `"label"`, `"weight"`, `"base_margin"`, `"group"`, `"qid"`, `"label_lower_bound"`,
#'   `"label_upper_bound"` or `"feature_weights"`.
#' @param value The new values, or `NULL` to remove them.
#' @return The field, or `NULL` if it is not set. Weights are given for each row.
#' @examples
#' d <- xgb_dmatrix(mtcars[-1])
#' xgb_info(d, "label") <- mtcars$mpg
#' head(xgb_info(d, "label"))
#' @export
xgb_info <- function(dmatrix, name) {
  state <- get_state(dmatrix)
  switch(check_info_name(name),
    group = get_query_sizes(state$fields$qid),
    feature_weights = state[["feature_weights"]],
    state$fields[[name]]
  )
}

check_info_name <- function(name) {
  check_choice(name, c(field_names, "group", "feature_weights"), "name")
}

#' @rdname xgb_info
#' @export
`xgb_info<-` <- function(dmatrix, name, value) {
  state <- get_state(dmatrix)
  fields <- stats::setNames(list(value), check_info_name(name))
  if (name == "label" && !is.null(value) && is.null(state$fields[["label"]])) {
    state$fields[bound_names] <- list(NULL)
  }
  state <- set_fields(state, if (is.null(value)) fields else normalize_fields(fields))
  # Weights are the only field that affects the cuts.
  if (name == "weight") new_dmatrix(state) else new_dmatrix(state, get_cache(dmatrix))
}

#' @export
dim.xgb_dmatrix <- function(x) {
  frame <- get_state(x)$frame
  c(frame$n_rows, frame$n_columns)
}

#' @export
dimnames.xgb_dmatrix <- function(x) {
  names <- get_state(x)$frame$names
  if (!is.null(names)) list(NULL, names)
}

#' @export
`dimnames<-.xgb_dmatrix` <- function(x, value) {
  abort("input", "An `xgb_dmatrix` cannot be renamed. Name the columns before making it.")
}

#' @export
`[.xgb_dmatrix` <- function(x, i, j, drop = FALSE) {
  if (!missing(j)) {
    abort("input", "Only rows can be taken from an `xgb_dmatrix`. Select columns before making it.")
  }
  if (missing(i)) {
    return(x)
  }
  state <- get_state(x)
  if (!is.null(state$scan)) {
    abort("input", "Rows cannot be taken from data in batches. Choose them in its source.")
  }
  rows <- check_rows(i, state$frame$n_rows)
  state$frame <- subset_frame(state$frame, rows)
  new_dmatrix(subset_fields(state, rows))
}

subset_fields <- function(state, rows) {
  state$fields <- Map(state$fields, names(state$fields), f = function(field, name) {
    check_field(take_rows(field, rows), name, length(rows))
  })
  state
}

# A dmatrix with the fields of `rows`, and no columns.
new_fields_dmatrix <- function(dmatrix, rows) {
  state <- new_memory_state(matrix(0, length(rows), 0))
  state[c("fields", "missing")] <- list(get_state(dmatrix)$fields, NA_real_)
  new_dmatrix(subset_fields(state, rows))
}

check_rows <- function(i, n_rows) {
  is_valid <- if (is.logical(i)) {
    !anyNA(i) && length(i) %in% c(1, n_rows)
  } else {
    is_integral(i) && all(abs(i) <= n_rows) && (all(i >= 0) || all(i <= 0))
  }
  if (!is_valid) {
    abort(
      "input", "Rows must be numbers from 1 to {n_rows}, their negatives, or one logical value for",
      "each row, not {format_values(i)}."
    )
  }
  seq_len(n_rows)[i]
}

#' @export
print.xgb_dmatrix <- function(x, ...) {
  state <- get_state(x)
  frame <- state$frame
  fields <- names(Filter(Negate(is.null), state$fields))
  writeLines(c(
    format_message("<xgb_dmatrix> {frame$n_rows} row{?s}, {frame$n_columns} column{?s}"),
    if (length(frame$names) > 0) paste("Columns:", format_values(frame$names)),
    if (length(fields) > 0) paste("Fields:", toString(fields)),
    if (!is.na(state$missing)) paste("Missing:", format_values(state$missing))
  ))
  invisible(x)
}
