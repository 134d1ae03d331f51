# Finds the columns that a formula's response is computed from, so that none becomes a feature.

extraction_operators <- c("$", "@", "[[", "[")

# The names of the columns that `response` reads, as a list with an element for each of its
# components: an argument of cbind() or Surv(), or a column that `data[...]` selects.
find_response_sources <- function(response, columns, env) {
  if (is_call_to(response, c("cbind", "Surv", "data.frame"))) {
    return(do.call(c, lapply(unname(as.list(response)[-1]), find_response_sources, columns, env)))
  }
  sources <- find_source_columns(response, columns, env)
  if (is_call_to(response, extraction_operators)) as.list(sources) else list(sources)
}

# Extractions such as `data[["y"]]` and `data[, 1:2]` are matched to the columns by value.
find_source_columns <- function(expr, columns, env) {
  if (!is.call(expr)) {
    return(intersect(find_free_names(expr), names(columns)))
  }
  if (is_call_to(expr, c("$", "@")) && format_term(expr[[3]]) %in% names(columns)) {
    return(format_term(expr[[3]]))
  }
  sources <- unlist(lapply(as.list(expr)[-1], find_source_columns, columns, env))
  # In `data[data$id > 0, "y"]`, the row index is not a source.
  has_row_index <- is_call_to(expr, "[") && length(expr) > 3
  is_extraction <- is_call_to(expr, c(extraction_operators, "get", "pull"))
  if (has_row_index || is_extraction && length(sources) == 0) {
    visible_columns <- if (length(sources) > 0 || is_call_to(expr, "get")) columns
    value <- tryCatch(eval(expr, visible_columns, env), error = function(e) NULL)
    matched <- match_columns_by_value(value, columns, has_equal_values)
    if (length(matched) > 0) sources <- matched
  }
  unique(as.character(sources))
}

# The names of the `columns` for which `matches(column, component)` holds for a column of `value`.
match_columns_by_value <- function(value, columns, matches) {
  if (inherits(value, "Surv")) {
    value <- unclass(value)
  }
  components <- if (length(dim(value)) == 2) {
    c(list(value), expand_columns(list(value = value), nrow(value), "formula"))
  } else {
    list(value)
  }
  is_match <- function(component, column) {
    is.atomic(column) && is.atomic(component) && length(column) == length(component) &&
      matches(column, component)
  }
  names(Filter(function(column) any(vapply(components, is_match, NA, column)), columns))
}

# Each comparison rejects most columns on a sample of rows, before it reads them all.
select_sample_rows <- function(x) {
  x[space_indices(length(x), 1000)]
}

has_equal_values <- function(column, response) {
  are_equal <- function(a, b) {
    identical(is.na(as.vector(a)), is.na(as.vector(b))) &&
      all(as.vector(a) == as.vector(b), na.rm = TRUE)
  }
  are_equal(select_sample_rows(column), select_sample_rows(response)) && are_equal(column, response)
}

# Fewer rows can match a column by chance.
min_recoding_rows <- 20

# Whether both partition the rows into the same classes, as `x` and `x == "yes"` do.
is_recoding <- function(column, response) {
  get_class_ids <- function(x) match(x, unique(x))
  sample_ids <- get_class_ids(select_sample_rows(response))
  has_classes <- length(response) >= min_recoding_rows && max(sample_ids) <= length(sample_ids) / 2
  if (!has_classes || !identical(get_class_ids(select_sample_rows(column)), sample_ids)) {
    return(FALSE)
  }
  class_ids <- get_class_ids(response)
  max_class_count <- if (is.numeric(column) && is.numeric(response)) 2 else Inf
  max(class_ids) > 1 && max(class_ids) <= max_class_count &&
    identical(get_class_ids(column), class_ids)
}

is_monotone_transformation <- function(column, response) {
  have_same_order <- function(a, b) {
    rows <- which(is.finite(a) & is.finite(b))
    rows <- rows[order(b[rows])]
    signs <- lapply(list(a, b), function(x) sign(diff(as.numeric(x[rows]))))
    length(rows) >= min_recoding_rows && any(signs[[2]] != 0) &&
      (all(signs[[1]] == signs[[2]]) || all(signs[[1]] == -signs[[2]]))
  }
  is.numeric(column) && is.numeric(response) &&
    have_same_order(select_sample_rows(column), select_sample_rows(response)) &&
    have_same_order(column, response)
}

# The columns that `.` must exclude for a response that is computed outside `data`. A column that
# the right-hand side `rhs` names explicitly is accepted.
find_response_copies <- function(response, y, rhs, columns, env) {
  if (!"." %in% all.vars(rhs)) {
    return(character())
  }
  variables <- mget(as.character(find_free_names(response)), env, "any", list(NULL), TRUE)
  values <- unique(c(list(y), Filter(is.atomic, variables)))
  find_matches <- function(matches) {
    unlist(lapply(values, match_columns_by_value, columns, matches), use.names = FALSE)
  }
  copies <- c(find_matches(has_equal_values), find_matches(is_recoding))
  for (name in setdiff(find_matches(is_monotone_transformation), c(copies, all.vars(rhs)))) {
    abort(
      "param", "The response, {format_term(response)}, is a monotone transformation of column",
      "{format_values(name)}, which `.` would make a feature. Add `- {name}` to `formula` to",
      "exclude it, or `+ {name}` to use it."
    )
  }
  copies
}

# A feature may share some columns with the response, as in `I(after - before) ~ before`, but the
# features must not contain all the columns of a component. `feature_inputs` is named by term.
check_response_leakage <- function(sources, feature_inputs, response) {
  for (columns in Filter(length, sources)) {
    readers <- Filter(function(inputs) any(inputs %in% columns), feature_inputs)
    if (all(columns %in% unlist(readers))) {
      abort(
        "param", "The response, {format_term(response)}, is computed from",
        "{format_values(columns)}, which cannot also be a feature. Remove",
        "{format_values(names(readers))} from `formula`."
      )
    }
  }
}
