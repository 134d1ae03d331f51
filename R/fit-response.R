# The response of xgb_fit(): its conversion, the objective that it implies, and the rows that can be
# trained on.

as_response <- function(y, user_params) {
  y <- convert_time_response(unwrap_column(y))
  n_classes <- if (is.character(y)) length(unique(y)) else 0
  if (n_classes > max(20, length(y) / 2)) {
    abort(
      "input", "The response is text with {n_classes} distinct values in {length(y)} rows, such",
      "as {format_values(y, 2)}. Convert it with `as.numeric()`, or for classes with `factor()`."
    )
  }
  is_classifier <- get_loss(user_params[["objective"]] %||% "binary:logistic") %in% class_losses
  if (is.logical(y) && NCOL(y) == 1 && is_classifier) factor(y, c(FALSE, TRUE)) else y
}

# The objectives that a parameter implies.
parameter_objectives <- c(
  quantile_alpha = "reg:quantileerror", expectile_alpha = "reg:expectileerror",
  huber_slope = "reg:pseudohubererror", tweedie_variance_power = "reg:tweedie"
)

infer_objective <- function(data, user_params) {
  fields <- get_state(data)$fields
  if (nlevels(fields$label) == 1) {
    abort("input", "The response has only the class {format_values(levels(fields$label))}.")
  }
  if (is.factor(fields$label) || isTRUE(user_params[["num_class"]] > 1)) {
    is_binary <- nlevels(fields$label) <= 2 && is.null(user_params[["num_class"]])
    return(if (is_binary) "binary:logistic" else "multi:softprob")
  }
  if (is.null(fields$label) && !is.null(fields$label_upper_bound)) {
    upper <- fields$label_upper_bound
    is_right_censored <- all(upper == Inf | upper == fields$label_lower_bound)
    is_cox <- is_right_censored && !any(startsWith(names(user_params), "aft_"))
    return(if (is_cox) "survival:cox" else "survival:aft")
  }
  default <- if (is.null(fields$qid)) "reg:squarederror" else "rank:ndcg"
  c(parameter_objectives[names(parameter_objectives) %in% names(user_params)], default)[[1]]
}

# Dates become days and times seconds, as in lm(). A duration keeps its unit.
convert_time_response <- function(y) {
  if (is.data.frame(y)) {
    return(list2DF(lapply(y, convert_time_response), nrow(y)))
  }
  if (inherits(y, c("Date", "POSIXt", "difftime"))) as.numeric(y) else y
}

is_log_call <- function(expr) {
  is_transparent <- is_call_to(expr, c("offset", "I", "(", "+", "-"))
  if (is_transparent) any(vapply(expr[-1], is_log_call, NA)) else is_call_to(expr, "log")
}

is_row_vector <- function(x, row_count) {
  is.numeric(x) && length(x) == row_count
}

# Whether the objective is unspecified and the response is counts with an offset on the log scale.
# `has_log_offset` is TRUE if the offset was written as a call to log().
has_log_exposure <- function(x, fields, subset, user_params, has_log_offset) {
  fields <- utils::modifyList(get_state(x)$fields, Filter(Negate(is.null), fields))
  label <- fields[["label"]]
  offset <- unwrap_column(fields[["base_margin"]])
  is_unspecified <- is.null(user_params[["objective"]]) && is.null(fields[["qid"]]) &&
    !any(c("num_class", names(parameter_objectives)) %in% names(user_params))
  if (!is_unspecified || !is_row_vector(label, nrow(x)) || !is_row_vector(offset, nrow(x))) {
    return(FALSE)
  }
  rows <- select_training_rows(subset, fields, user_params, nrow(x)) %||% TRUE
  label <- as.numeric(label)[rows]
  offset <- as.numeric(offset)[rows]
  is_integral(label) && all(label >= 0) && (has_log_offset || is_log_scale(offset, label))
}

# Whether `counts` proportional to exp(offset) fit better than a constant plus `offset`, by a
# likelihood ratio statistic above 10. A negative offset is implausible on the scale of counts, so
# then it suffices that the statistic is above -10.
is_log_scale <- function(offset, counts) {
  if (!all(is.finite(offset))) {
    return(all(offset < Inf, na.rm = TRUE))
  }
  exposure <- exp(offset - max(offset, -Inf))
  proportional_error <- sum((counts - exposure * sum(counts) / sum(exposure))^2)
  additive_error <- sum((counts - offset - mean(counts - offset))^2)
  statistic <- length(counts) * log(additive_error / proportional_error)
  isTRUE(statistic > if (any(offset < 0)) -10 else 10)
}

# Each row's query, numbered by first occurrence, if `groups` gives the queries; otherwise NULL.
get_query_ids <- function(x, groups, user_params) {
  objective <- user_params[["objective"]] %||% ""
  if (!startsWith(objective, "rank:") || !is.null(xgb_info(x, "qid"))) {
    return(NULL)
  }
  if (is.null(groups)) {
    abort("input", '"{objective}" requires queries. Set `groups` to the query of each row.')
  }
  match(groups, unique(groups))
}

# The indices of the rows in `subset` that have a usable offset, with each query's rows adjacent.
# Returns NULL for all rows in their original order.
select_training_rows <- function(subset, fields, user_params, row_count) {
  rows <- if (is.null(subset)) {
    seq_len(row_count)
  } else {
    check_rows(if (is.logical(subset)) subset & !is.na(subset) else subset, row_count)
  }
  # Unlike setdiff(), this keeps the repeated rows of a bootstrap sample.
  rows <- rows[!rows %in% find_uninformative_rows(fields, user_params, row_count)]
  check_exposure(fields, user_params, rows, row_count)
  qid <- fields[["qid"]][rows]
  if (!is.null(qid)) {
    rows <- rows[order(match(qid, unique(qid)), method = "radix")]
    check_query_weights(fields[["weight"]], fields$qid, rows)
  }
  if (!is.null(subset) || !identical(rows, seq_len(row_count))) rows
}

# The indices of rows whose offset is NA, as glm() omits them, and of those whose offset is not
# finite but does not enter the likelihood: with weight 0, or with exposure 0 and count 0.
find_uninformative_rows <- function(fields, user_params, row_count) {
  offset <- unwrap_column(fields[["base_margin"]])
  if (!is.numeric(offset) || NROW(offset) != row_count || all(is.finite(offset))) {
    return(integer())
  }
  offset <- matrix(offset, row_count)
  is_ignored <- is.na(offset) & !is.nan(offset)
  if (is_row_vector(fields[["weight"]], row_count)) {
    is_ignored <- is_ignored | !is.finite(offset) & fields$weight %in% 0
  }
  if (has_count_response(fields, user_params, row_count)) {
    is_ignored <- is_ignored | offset %in% -Inf & fields$label %in% 0
  }
  which(rowSums(is_ignored) > 0)
}

has_count_response <- function(fields, user_params, row_count) {
  isTRUE(user_params[["objective"]] %in% c("count:poisson", "reg:tweedie")) &&
    is_row_vector(fields[["label"]], row_count)
}

check_exposure <- function(fields, user_params, rows, row_count) {
  offset <- fields[["base_margin"]]
  is_count <- has_count_response(fields, user_params, row_count) && is_row_vector(offset, row_count)
  for (row in if (is_count) rows[which(offset[rows] == -Inf & fields$label[rows] > 0)]) {
    abort(
      "input", "The offset of row {row} is -Inf, an exposure of 0, but its count is",
      "{fields$label[[row]]}. Correct the exposure, or exclude the row with `subset`."
    )
  }
}

# Checked before the rows are reordered, so that the message has the user's row indices.
check_query_weights <- function(weights, qid, rows) {
  if (!is_row_vector(weights, length(qid))) {
    return()
  }
  rows <- rows[which(weights[rows] > 0)]
  first_rows <- rows[match(qid[rows], qid[rows])]
  for (i in which(weights[rows] != weights[first_rows])) {
    abort(
      "input", "`weights` must be equal within each query, but rows {first_rows[[i]]} and",
      "{rows[[i]]} have {format_values(weights[c(first_rows[[i]], rows[[i]])])}."
    )
  }
}
