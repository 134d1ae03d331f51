# Per-row fields, such as labels and weights. Each is validated and copied, since it may be a
# data.table's column, which can be modified in place.

bound_names <- c("label_lower_bound", "label_upper_bound")
# Queries come first, since weights may be given for each of those.
field_names <- c("qid", "label", "weight", "base_margin", bound_names)

# Drops NULL fields, and replaces a Surv() label by its bounds.
normalize_fields <- function(fields) {
  fields <- Filter(Negate(is.null), fields)
  times <- unwrap_column(fields[["label"]])
  if (!inherits(times, "Surv")) {
    return(fields)
  }
  if (any(bound_names %in% names(fields))) {
    abort("input", "A `Surv()` as `label` gives the bounds. Omit the bound arguments.")
  }
  c(replace(fields, "label", list(NULL)), get_surv_bounds(times))
}

unwrap_column <- function(x) {
  if (is.data.frame(x) && length(x) == 1) x[[1]] else x
}

get_surv_bounds <- function(times) {
  type <- attr(times, "type")
  if (!isTRUE(type %in% c("right", "left", "interval"))) {
    abort("input", "`label` must be right-, left- or interval-censored, not {format_values(type)}.")
  }
  times <- unname(unclass(times))
  # As for intervals: 0 is right-censored, 1 an event, 2 left-censored and 3 an interval.
  status <- if (type == "left") 2 - times[, 2] else times[, ncol(times)]
  list(
    label_lower_bound = ifelse(status == 2, ifelse(times[, 1] > 0, 0, -Inf), times[, 1]),
    label_upper_bound = ifelse(status == 0, Inf, ifelse(status == 3, times[, 2], times[, 1]))
  )
}

group_to_qid <- function(group, n_rows) {
  if (is.null(group)) {
    return(NULL)
  }
  if (!is_integral(group) || any(group < 0) || sum(group) != n_rows) {
    abort(
      "input", "`group` must be the sizes of the queries, which add up to the {n_rows} row{?s}.",
      "For each row's query, use `qid`."
    )
  }
  rep(seq_along(group), group)
}

get_query_sizes <- function(qid) {
  if (!is.null(qid)) diff(c(find_run_starts(qid), length(qid) + 1L))
}

check_field <- function(x, name, n_rows) {
  x <- check_values(x, name, n_rows)
  # Other ranks may have rows with weight.
  if (name == "weight" && is.null(mpi_state$size)) {
    check_nonzero_weight(x)
  }
  x
}

check_nonzero_weight <- function(weight) {
  if (length(weight) > 0 && max(weight) < 1 / limits$magnitude) {
    abort("input", "Every `weight` is zero or nearly zero, so no rows remain.")
  }
}

take_rows <- function(x, rows) {
  if (length(dim(x)) == 2) x[rows, , drop = FALSE] else x[rows]
}

# The checks that also apply to a subset of a field's rows.
check_values <- function(x, name, n_rows) {
  if (is.null(x)) {
    return(NULL)
  }
  x <- as_field(x, name, n_rows)
  value_range <- if (!is.factor(x) && length(x) > 0) c(min(x), max(x))
  if (anyNA(value_range %||% x)) {
    abort(
      "input", "`{name}` must have no missing values, but {format_invalid(is.na(x), x)}.",
      "Drop those rows or impute the values."
    )
  }
  min_value <- switch(name,
    weight = 0,
    label_lower_bound = -Inf,
    -limits$magnitude
  )
  max_value <- if (name == "label_upper_bound") Inf else limits$magnitude
  if (any(value_range < min_value | value_range > max_value)) {
    abort(
      "input", "`{name}` must be from {min_value} to {max_value}, but",
      "{format_invalid(x < min_value | x > max_value, x)}."
    )
  }
  x
}

# A double vector; or a factor for classes or queries; or a matrix for several outputs.
as_field <- function(x, name, n_rows) {
  x <- simplify_field(mask_missing(unwrap_column(x)), name, n_rows)
  is_classes <- name %in% c("label", "qid") && (is.factor(x) || is.character(x))
  if (!is_classes && !is.numeric(x) && !is.logical(x)) {
    abort("input", "`{name}` must be numbers, not {format_class(x)}.")
  }
  if (NROW(x) != n_rows) {
    abort("input", "`{name}` has {NROW(x)} value{?s}, but the data has {n_rows} row{?s}.")
  }
  has_outputs <- all(name %in% c("label", "base_margin"), is.matrix(x), !is_classes, NCOL(x) > 0)
  if (length(x) != n_rows && !has_outputs) {
    abort("input", "`{name}` must have one column, not {NCOL(x)}.")
  }
  if (is_classes) {
    classes <- as_classes(x)
    if (name == "label") {
      check_encoding(levels(classes), "`label`")
      if (is.character(x)) check_parsed_classes(levels(classes))
    }
    return(classes)
  }
  values <- as_numbers(x, NA, sprintf("`%s`", name)) + 0
  attributes(values) <- if (NCOL(x) > 1) list(dim = dim(x))
  if (NCOL(x) > 1) {
    colnames(values) <- clean_names(colnames(x))
    if (name == "label") check_unique_names(colnames(values), name)
  }
  values
}

# Each column of a data frame is converted according to its class. A `qid` may be a date.
simplify_field <- function(x, name, n_rows) {
  if (name == "qid" && inherits(x, c("Date", "POSIXct"))) {
    return(as.numeric(x))
  }
  if (!is.data.frame(x) || length(x) == 0) {
    return(x)
  }
  columns <- lapply(expand_columns(x, nrow(x), name), as_field, name, n_rows)
  if (any(vapply(columns, is.factor, NA))) {
    abort("input", "With several columns, `{name}` must be numbers in each.")
  }
  do.call(cbind, columns)
}

as_classes <- function(x) {
  classes <- if (is.factor(x)) as_utf8(levels(x)) else sort_labels(get_used_labels(x))
  factor(as_utf8(as.character(x)), levels = unique(classes))
}

# Columns that are named for the `classes` or `targets` of `outputs` are matched by name.
check_margin_shape <- function(base_margin, n_outputs, location, outputs) {
  if (!is.null(base_margin) && NCOL(base_margin) != n_outputs) {
    abort(
      "input", "The `base_margin` of {location} must have {n_outputs} column{?s}, one for each",
      "output of the model, not {NCOL(base_margin)}."
    )
  }
  field <- paste("The `base_margin` of", location)
  indices <- match_outputs(colnames(base_margin), outputs, field, "input")
  if (is.null(indices)) base_margin else base_margin[, indices, drop = FALSE]
}
