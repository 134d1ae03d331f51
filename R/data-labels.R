# Converts a dataset's fields to the labels and queries that the core reads, and validates them.

# `is_range` rules hold for all labels if they hold for the minimum and the maximum.
new_label_rule <- function(expected, is_invalid, is_range = TRUE) {
  list(expected = expected, is_invalid = is_invalid, is_range = is_range)
}

label_rules <- list(
  probability = new_label_rule("from 0 to 1", \(y) y < 0 | y > 1),
  binary = new_label_rule("0 or 1", \(y) y != 0 & y != 1, is_range = FALSE),
  nonnegative = new_label_rule("0 or more", \(y) y < 0),
  positive = new_label_rule("above 0", \(y) y <= 0),
  nonzero = new_label_rule("other than 0", \(y) y == 0, is_range = FALSE),
  above_minus_one = new_label_rule("above -1", \(y) y <= -1),
  relevance = new_label_rule(
    "an integer from 0 to 31 (or set `ndcg_exp_gain = FALSE`)", \(y) !y %in% 0:31, is_range = FALSE
  )
)

# `eval_metrics` are this dataset's metrics, from resolve_metric(). `data_name` is for messages.
encode_label <- function(fields, outputs, params, eval_metrics, data_name) {
  loss <- get_loss(params$objective)
  if (loss == "aft") {
    return(encode_aft_label(fields, data_name))
  }
  label <- fields$label %||% if (loss == "cox") encode_cox_label(fields, data_name)
  label <- match_targets(label %||% abort_no_label(fields, data_name), outputs, params, data_name)
  if (is.factor(label) != !is.null(outputs$classes)) {
    abort(
      "input", "{data_name} and", if (data_name == "`data`") "`xgb_model`" else "`data`",
      "must both have numbers as labels, or both have classes."
    )
  }
  if (is.factor(label)) {
    codes <- match_text(levels(label), outputs$classes)[label] - 1
    check_label_values(is.na(codes), label, data_name, "among the classes of `data`")
    label <- codes
  }
  if (loss == "softmax") {
    last_class <- outputs$n_outputs - 1L
    expected <- sprintf('an integer from 0 to %d for "%s"', last_class, params$objective)
    is_invalid <- label < 0 | label > last_class | label != trunc(label)
    check_label_values(is_invalid, label, data_name, expected)
  } else {
    check_label_rules(label, params, eval_metrics, data_name)
    if (isTRUE(eval_metrics[["auc"]]$by_query)) check_query_cost(fields$qid, label, data_name)
  }
  label
}

uses_bounds <- function(params) get_loss(params$objective) %in% c("aft", "cox")

abort_no_label <- function(fields, data_name) {
  if (is.null(fields$label_lower_bound)) {
    abort("input", "{data_name} has no `label`. Pass one to `xgb_dmatrix()`.")
  }
  abort("input", '{data_name} has survival times, which need "survival:aft" or "survival:cox".')
}

check_label_rules <- function(label, params, eval_metrics, data_name) {
  rows <- c(if (!params$custom) objectives[params$objective], eval_metrics)
  rules <- unlist(lapply(rows, `[[`, "labels"))
  rules[rules == "relevance" & identical(params[["ndcg_exp_gain"]], 0)] <- "nonnegative"
  for (name in names(rules)[!duplicated(rules)]) {
    rule <- label_rules[[rules[[name]]]]
    if (!rule$is_range || any(rule$is_invalid(c(min(label), max(label))))) {
      expected <- sprintf('%s for "%s"', rule$expected, name)
      check_label_values(rule$is_invalid(label), label, data_name, expected)
    }
  }
}

# Targets are matched by name, like features.
match_targets <- function(label, outputs, params, data_name) {
  n <- if (get_loss(params$objective) %in% target_losses) outputs$n_outputs else 1
  if (NCOL(label) != n) {
    abort("input", "The `label` of {data_name} must have {n} column{?s}, not {NCOL(label)}.")
  }
  targets <- outputs[["targets"]]
  if (is.null(targets) || is.null(colnames(label)) || identical(colnames(label), targets)) {
    return(label)
  }
  missing_targets <- setdiff(targets, colnames(label))
  if (length(missing_targets) > 0) {
    abort("input", "The `label` of {data_name} has no column {format_values(missing_targets)}.")
  }
  label[, targets, drop = FALSE]
}

check_time_bounds <- function(fields, data_name) {
  lower <- fields$label_lower_bound
  upper <- fields$label_upper_bound
  if (is.null(lower) || is.null(upper)) {
    abort(
      "input", "{data_name} needs both `label_lower_bound` and `label_upper_bound`, or a `Surv()`",
      "as its `label`."
    )
  }
  if (any(lower > upper)) {
    abort(
      "input", "The `label_upper_bound` of {data_name} must be at least `label_lower_bound`, but",
      "{format_invalid(lower > upper, upper)}."
    )
  }
}

# The lower bounds, then the upper bounds. A lower bound of -Inf means left-censored, as 0 does.
encode_aft_label <- function(fields, data_name) {
  check_time_bounds(fields, data_name)
  lower <- fields$label_lower_bound
  upper <- fields$label_upper_bound
  lower[lower == -Inf] <- 0
  is_invalid <- lower < 0 | upper <= 0
  if (any(is_invalid)) {
    abort(
      "input", '"survival:aft" models log(time), so the times of {data_name} must be above 0, but',
      "{format_invalid(is_invalid, pmin(lower, upper))}. A lower bound can also be 0."
    )
  }
  c(lower, upper)
}

# A positive time, negated if it is censored. The partial likelihood depends only on the order of
# the times, so their ranks replace them if some are not positive.
encode_cox_label <- function(fields, data_name) {
  times <- fields$label_lower_bound
  if (is.null(times)) {
    return(NULL)
  }
  check_time_bounds(fields, data_name)
  is_event <- times == fields$label_upper_bound
  is_interval <- !is_event & fields$label_upper_bound < Inf
  if (any(is_interval)) {
    abort(
      "input", '"survival:cox" takes only events and right-censored times, but row',
      '{which(is_interval)[[1]]} of {data_name} is an interval. Use "survival:aft".'
    )
  }
  if (any(times <= 0)) {
    times <- as.numeric(match(times, sort(unique(times))))
  }
  ifelse(is_event, times, -times)
}

# The 0-based first row of each query, then the row count. `name` is an objective or a metric.
find_query_starts <- function(fields, name, data_name) {
  qid <- fields$qid
  if (is.null(qid)) {
    abort("input", '"{name}" needs `group` or `qid` in the `xgb_dmatrix()` of {data_name}.')
  }
  starts <- find_run_starts(qid)
  row <- starts[anyDuplicated(qid[starts])]
  if (length(row) > 0) {
    abort(
      "input", "The rows of a query must be contiguous, but in {data_name} query",
      "{format_values(qid[row])} starts again at row {row}. Order the rows by `qid`."
    )
  }
  weight_changes <- setdiff(find_run_starts(fields$weight), starts)
  if (length(weight_changes) > 0) {
    abort(
      "input", '"{name}" needs one weight per query, but the `weight` of {data_name} changes',
      "within one, at row {weight_changes[[1]]}."
    )
  }
  changes <- if (startsWith(name, "rank:")) find_run_starts(fields$label)
  if (length(changes) > 1 && length(changes) <= length(starts) && all(changes %in% starts)) {
    abort(
      "input", "No query of {data_name} has rows with different labels, so there is nothing to",
      "rank. Check `qid` or `group`."
    )
  }
  c(starts - 1L, length(qid))
}

find_run_starts <- function(x) .Call(ffi_find_run_starts, x)

check_label_values <- function(is_invalid, label, data_name, expected) {
  if (any(is_invalid)) {
    abort(
      "input", "The `label` of {data_name} must be {expected}, but",
      "{format_invalid(is_invalid, label)}."
    )
  }
}

# "row 3 is NA (2 such rows)"
format_invalid <- function(is_invalid, values) {
  invalid <- which(is_invalid)
  sprintf(
    "row %.0f is %s (%.0f such row%s)", (invalid[[1]] - 1) %% NROW(values) + 1,
    format_values(values[[invalid[[1]]]]), length(invalid), if (length(invalid) == 1) "" else "s"
  )
}
