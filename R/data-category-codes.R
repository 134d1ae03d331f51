# Categorical features with numeric values, as a model from XGBoost may have. With the unit
# "number", the numbers are the labels. With "code", the labels are unknown and the numbers are
# indices from 0; the levels are then "0", "1", ..., and a last one for all other codes.

has_numeric_levels <- function(schema) {
  schema$kind == "categorical" & !is.na(schema$unit)
}

is_coded <- function(schema, features = seq_along(schema$kind)) {
  schema$kind[features] == "categorical" & schema$unit[features] %in% "code"
}

make_code_labels <- function(n_codes, error) {
  if (n_codes >= limits$levels) {
    abort(error, "A category has the code {n_codes - 1}, but the limit is {limits$levels - 2}.")
  }
  c(as.character(seq_len(n_codes) - 1L), "other")
}

# As encode_column(), for a column of numbers or labels. The core decodes codes.
encode_numbers <- function(x, schema, j, name, arg) {
  if (schema$unit[[j]] == "number") {
    labels <- as_number_labels(x, schema$missing)
    return(encode_levels(labels, schema$levels[[j]], get_level_lookup(schema, j)))
  }
  if (is.factor(x) || is.character(x)) {
    abort(
      "input", "Column {format_values(name)} of `{arg}` is a factor or text, but the model has",
      "only codes for it, and no labels. Give the labels in training order with",
      "`xgb_load(path, levels = )`, or pass the codes, as numbers from 0."
    )
  }
  list(values = as_numbers(x, NA, sprintf("Column %s", format_values(name))))
}

# 100000, "100000" and "1e+05" are one label.
as_number_labels <- function(x, missing) {
  if (!is.factor(x) && !is.character(x)) {
    x <- as_numbers(x, NA, "A column")
    x[x %in% c(missing, NaN)] <- NA
  }
  distinct <- unique(x)
  labels <- as.character(distinct)
  numbers <- suppressWarnings(as.numeric(if (is.factor(x)) labels else distinct))
  integers <- which(is.finite(numbers) & numbers == trunc(numbers))
  labels[integers] <- sprintf("%.0f", numbers[integers] + 0)
  labels[match(x, distinct)]
}

# Adds the new codes and numbers in the columns of a dmatrix's `state`.
extend_numeric_levels <- function(schema, state) {
  features <- which(has_numeric_levels(schema))
  if (length(features) == 0) {
    return(schema)
  }
  read_frame <- function(i) state$frame
  if (!is.null(state$scan)) read_frame <- new_frame_reader(state$scan, get_free_memory())
  batches <- lapply(seq_len(max(length(state$scan$sizes), 1)), function(i) {
    frame <- read_frame(i)
    if (frame$n_rows > 0) {
      index <- match_columns(frame, schema, "data") %||% seq_along(schema$kind)
      get_values <- function(j) get_frame_values(frame, index[[j]])
      lapply(features, function(j) get_distinct_numbers(get_values(j), schema, j))
    }
  })
  schema$levels[features] <- lapply(seq_along(features), function(k) {
    extend_levels(unique(unlist(lapply(batches, `[[`, k))), schema, features[[k]])
  })
  schema
}

# The labels or codes in column `x` of feature j, without missing values.
get_distinct_numbers <- function(x, schema, j) {
  if (schema$unit[[j]] == "number") {
    return(setdiff(as_number_labels(drop(x), schema$missing), NA))
  }
  codes <- unique(encode_column(drop(x), schema, j, schema$names[j] %||% j, "data")$values)
  codes[!is.na(codes) & !codes %in% schema$missing]
}

extend_levels <- function(codes, schema, j) {
  old_levels <- schema$levels[[j]]
  name <- schema$names[j] %||% j
  if (schema$unit[[j]] == "number") {
    levels <- union(old_levels, codes)
    check_level_count(levels, "categorical", name)
    return(levels)
  }
  if (any(codes < 0)) {
    abort(
      "input", "Column {format_values(name)} of `data` holds codes, which count from 0, but it has",
      "{format_values(codes[codes < 0])}. Use NA for a missing one."
    )
  }
  make_code_labels(max(floor(as.numeric(codes)) + 1, length(old_levels) - 1), "input")
}

# For each `new` level of feature j, the index of the `old` level whose branch it follows; NA if it
# follows the missing direction.
match_old_levels <- function(old, new, j) {
  other_index <- if (is_coded(old, j)) length(old$levels[[j]]) else NA
  match(new$levels[[j]], old$levels[[j]], nomatch = other_index)
}

# Assigns the labels in `levels` to the model's coded features.
label_codes <- function(object, levels) {
  old <- check_model(object, "model")$schema
  user_levels <- resolve_levels(levels, old)
  new <- old
  for (j in which(lengths(user_levels) > 0)) {
    labels <- check_labels(user_levels[[j]], old, j)
    if (is_coded(old, j)) {
      new$levels[[j]] <- as.character(seq_along(labels) - 1L)
      object$features$levels[[j]] <- labels
      object$features$unit[[j]] <- if (is.numeric(user_levels[[j]])) "number" else NA
    }
  }
  if (!is.null(object$trees)) {
    object$trees <- relevel_trees(object$trees, old, new)
  }
  object
}

# The labels for each feature, or NULL.
resolve_levels <- function(levels, schema) {
  if (!is.list(levels)) {
    abort("param", "`levels` must be a list or a data frame, not {format_class(levels)}.")
  }
  if (is.data.frame(levels)) {
    levels <- lapply(levels, base::levels)
  }
  if (is.null(names(levels)) || is.null(schema$names)) {
    if (length(levels) != length(schema$kind)) {
      abort(
        "param", "Without names on both, `levels` needs an element for each of the",
        "{length(schema$kind)} feature{?s}, not {length(levels)}."
      )
    }
    return(levels)
  }
  names(levels) <- as_utf8(names(levels))
  unknown <- setdiff(names(levels)[lengths(levels) > 0], schema$names)
  if (length(unknown) > 0) {
    abort("param", "`levels` names {format_values(unknown)}, but the model has no such feature.")
  }
  levels[match(schema$names, names(levels))]
}

check_labels <- function(user_levels, schema, j) {
  name <- schema$names[j] %||% j
  labels <- if (is.factor(user_levels)) levels(user_levels) else user_levels
  labels <- if (is.numeric(labels)) as_number_labels(labels, NA) else labels
  if (!is.character(labels) || anyNA(labels) || anyDuplicated(as_utf8(labels))) {
    abort(
      "param", "The `levels` of feature {format_values(name)} must be distinct labels, not",
      "{format_values(user_levels)}."
    )
  }
  labels <- as_utf8(as.vector(labels))
  old_levels <- schema$levels[[j]]
  if (!is_coded(schema, j) && !identical(labels, old_levels)) {
    abort(
      "param", "Leave feature {format_values(name)} out of `levels`: it",
      "{if (is.null(old_levels)) 'is not categorical' else 'has other labels in the file'}."
    )
  }
  if (length(labels) < length(old_levels) - 1) {
    abort(
      "param", "`levels` has {length(labels)} label{?s} for feature {format_values(name)}, but the",
      "model uses codes up to {length(old_levels) - 2}."
    )
  }
  check_level_count(labels, "categorical", name)
  labels
}
