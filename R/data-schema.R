# A schema describes a model's features: their `names` (or NULL), each one's `kind`, `levels` and
# `unit`, and the value that marks a `missing` number. If the model was `imported` from XGBoost, the
# unstored entries of a sparse matrix are missing, and levels keep the order of their codes.

labelled_kinds <- c("categorical", "ordered")

# For each feature, the number of levels that a tree splits into sets; 0 for threshold splits.
count_levels <- function(schema) {
  lengths(schema$levels) * (schema$kind == "categorical")
}

as_stored_features <- function(schema) {
  schema[c("kind", "levels", "unit", "missing", if (isTRUE(schema$imported)) "imported")]
}

# An "empty" column holds only logical NA, which is how R reads a blank column of any kind.
get_column_kind <- function(x, name, arg) {
  if (is.factor(x) || is.character(x)) {
    return(if (is.ordered(x)) "ordered" else "categorical")
  }
  if (is.logical(x)) {
    return(if (anyNA(x) && all(is.na(x))) "empty" else "numeric")
  }
  time <- c("date", "time", "duration")[inherits(x, c("Date", "POSIXt", "difftime"), TRUE) > 0]
  if (length(time) > 0) {
    return(time[[1]])
  }
  if (!is.numeric(x) || isS4(x)) {
    abort(
      "input", "Column {format_values(name)} of `{arg}` is <{class(unclass_as_is(x))[[1]]}>, which",
      "cannot be a feature. Drop it, or convert it to numbers, text or a factor."
    )
  }
  "numeric"
}

unclass_as_is <- function(x) {
  if (identical(oldClass(x), "AsIs")) unclass(x) else x
}

get_frame_kinds <- function(frame, arg) {
  kinds <- rep("numeric", frame$n_columns)
  for (j in which(!are_bare_numeric(frame$columns))) {
    kinds[[j]] <- get_column_kind(frame$columns[[j]], frame$names[j] %||% j, arg)
  }
  kinds
}

# Unordered levels are those that occur in rows with weight, in the order of their UTF-8 bytes, so a
# factor and its text give one model whatever the locale and the declared levels.
get_column_levels <- function(x, kind, weight) {
  if (kind == "ordered") {
    return(unique(as_utf8(levels(x)[!is.na(levels(x))])))
  }
  if (!is.null(weight)) {
    x <- x[weight > 0]
  }
  sort_labels(get_used_labels(x))
}

get_used_labels <- function(x) {
  if (has_dense_levels(x)) levels(x)[tabulate(x, nlevels(x)) > 0] else unique(as.vector(x))
}

# A short batch of a factor may declare the levels of all batches; it is faster to read as text.
has_dense_levels <- function(x) {
  is.factor(x) && nlevels(x) <= length(x)
}

sort_labels <- function(labels) {
  labels <- unique(as_utf8(labels))
  labels[order(labels, na.last = NA, method = "radix")]
}

learn_schema <- function(frame, weight) {
  kind <- get_frame_kinds(frame, "data")
  levels <- vector("list", frame$n_columns)
  unit <- rep(NA_character_, frame$n_columns)
  for (j in which(kind %in% labelled_kinds)) {
    levels[[j]] <- get_column_levels(frame$columns[[j]], kind[[j]], weight)
  }
  unit[kind == "duration"] <- vapply(frame$columns[kind == "duration"], units, "")
  list(names = frame$names, kind = kind, levels = levels, unit = unit, missing = NA_real_)
}

check_level_count <- function(levels, kind, name) {
  if (kind == "categorical" && length(levels) > limits$levels) {
    abort(
      "input", "Column {format_values(name)} has {length(levels)} levels; the limit is",
      "{limits$levels}. If it identifies rows, drop it; otherwise merge its rare levels."
    )
  }
}

# Extends a model's `schema` by new data, given its schema and the `state` of its dmatrix.
extend_schema <- function(schema, new_schema, state) {
  columns <- list(names = new_schema$names, n_columns = length(new_schema$kind))
  index <- match_columns(columns, schema, "data") %||% seq_along(schema$kind)
  schema$missing <- resolve_missing(schema$missing, new_schema$missing, "data")
  schema <- merge_schemas(schema, new_schema, index, "data", extends_order = FALSE)
  extend_numeric_levels(schema, state)
}

# Feature j is column `index[j]` of `new_schema`. An empty feature takes the kind of its column, and
# a factor gains its levels. Other mismatches of kind are errors when the column is encoded.
merge_schemas <- function(schema, new_schema, index, arg, extends_order) {
  fields <- c("kind", "levels", "unit")
  new_schema <- lapply(new_schema[fields], `[`, index)
  is_new <- schema$kind == "empty" & new_schema$kind != "empty"
  for (field in fields) schema[[field]][is_new] <- new_schema[[field]][is_new]
  have_labels <- schema$kind %in% labelled_kinds & new_schema$kind %in% labelled_kinds
  for (j in which(have_labels & !has_numeric_levels(schema))) {
    old_levels <- schema$levels[[j]]
    new <- align_text(new_schema$levels[[j]], old_levels)
    is_ordered <- new_schema$kind[[j]] == "ordered"
    if (schema$kind[[j]] == "categorical") {
      levels <- union(old_levels, new)
      schema$levels[[j]] <- if (isTRUE(schema$imported)) levels else sort_labels(levels)
      check_level_count(schema$levels[[j]], "categorical", schema$names[j])
    } else if (is_ordered && extends_order && is_subsequence(old_levels, new)) {
      schema$levels[[j]] <- new
    } else if (!all(new %in% old_levels) || (is_ordered && !is_subsequence(new, old_levels))) {
      abort(
        "input", "The levels of column {format_values(schema$names[j])} in `{arg}` are",
        "{format_values(new)}, which conflicts with their order: {format_values(old_levels)}."
      )
    }
  }
  schema
}

is_subsequence <- function(x, sequence) {
  indices <- match(x, sequence)
  !anyNA(indices) && !is.unsorted(indices)
}
