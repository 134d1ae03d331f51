# The table of metrics, and the parser of names such as "ndcg@5-".

# `labels` is a name in `label_rules`. `at` is the range and default of a number after "@", and
# `minus` allows a final "-". `losses` is NULL if the metric needs only numeric labels.
new_metric <- function(labels = NULL, at = NULL, maximize = FALSE, losses = NULL, minus = FALSE) {
  list(labels = labels, at = at, maximize = maximize, losses = losses, minus = minus)
}

top_k_range <- list(min = 1, below = 2^31, is_integer = TRUE)
default_top_k <- 32 # as in XGBoost

# Each name is a row of SB_METRICS in src/math/pointwise_metric.h.
metrics <- list(
  rmse = new_metric(),
  rmsle = new_metric("above_minus_one"),
  mae = new_metric(),
  mape = new_metric("nonzero"),
  mphe = new_metric(),
  quantile = new_metric(losses = "quantile"),
  expectile = new_metric(losses = "expectile"),
  logloss = new_metric("probability"),
  error = new_metric("probability", at = list(min = -Inf, below = Inf, default = 0.5)),
  "poisson-nloglik" = new_metric("nonnegative"),
  "gamma-nloglik" = new_metric("positive"),
  "gamma-deviance" = new_metric("positive"),
  "tweedie-nloglik" = new_metric("nonnegative", at = list(min = 1, below = 2)),
  "aft-nloglik" = new_metric(losses = "aft"),
  "interval-regression-accuracy" = new_metric(losses = "aft", maximize = TRUE),
  mlogloss = new_metric(losses = "softmax"),
  merror = new_metric(losses = "softmax"),
  "cox-nloglik" = new_metric(losses = "cox"),
  auc = new_metric("probability", maximize = TRUE),
  aucpr = new_metric("probability", maximize = TRUE),
  ams = new_metric("binary", at = list(min = 0, below = 1, default = 0), maximize = TRUE),
  ndcg = new_metric("relevance", at = top_k_range, maximize = TRUE, minus = TRUE),
  map = new_metric("binary", at = top_k_range, maximize = TRUE, minus = TRUE),
  pre = new_metric("binary", at = top_k_range, maximize = TRUE)
)

delayedAssign("metric_table", .Call(ffi_get_metric_table))

# The row of `metrics` for `name`, with its `base` name, its `parameter` and whether it has `minus`.
parse_metric <- function(name) {
  base <- sub("-$", "", sub("@.*", "", name, useBytes = TRUE), useBytes = TRUE)
  row <- metrics[[check_choice(base, names(metrics), "eval_metric")]]
  minus <- endsWith(name, "-")
  parameter <- row$at$default
  is_valid <- minus <= row$minus
  if (grepl("@", name, fixed = TRUE, useBytes = TRUE)) {
    parameter <- suppressWarnings(as.numeric(gsub("^[^@]*@|-$", "", name)))
    is_valid <- is_valid && isTRUE(parameter >= row$at$min & parameter < row$at$below) &&
      (is.null(row$at$is_integer) || is_integral(parameter))
  }
  if (!is_valid) {
    abort("param", "The metric {format_values(name)} is not a form of {base}. See `?xgb_metrics`.")
  }
  row[c("base", "minus", "parameter")] <- list(base, minus, parameter)
  row
}

# parse_metric() for a model's `params`. Adds the core's `code`, `by_query` and default parameters.
resolve_metric <- function(name, params) {
  metric <- parse_metric(name)
  metric$code <- match(metric$base, metric_table$name) - 1L
  kind <- metric_table$kind[[metric$code + 1L]]
  loss <- get_loss(params$objective)
  is_area <- kind == "SB_AREA"
  if (!loss %in% (metric$losses %||% setdiff(losses, c(if (!is_area) "softmax", "aft", "cox")))) {
    abort("param", 'The metric "{name}" does not apply to the objective "{params$objective}".')
  }
  metric$by_query <- kind == "SB_QUERY" || (is_area && loss %in% rank_losses)
  if (is_area && metric$by_query) {
    metric$labels <- if (metric$base == "auc") "nonnegative" else "binary"
  }
  settings <- with_all_defaults(params)
  top_k <- params[["lambdarank_num_pair_per_sample"]] %||% default_top_k
  metric$parameter <- metric$parameter %||% switch(metric$base,
    mphe = settings$huber_slope,
    "tweedie-nloglik" = settings$tweedie_variance_power,
    if (settings$lambdarank_pair_method == "topk") top_k else .Machine$integer.max
  )
  metric
}

get_default_metric <- function(params) {
  name <- objectives[[params$objective]]$metric
  if (name == "tweedie-nloglik") {
    return(paste0(name, "@", format_values(params$tweedie_variance_power)))
  }
  if (identical(params[["lambdarank_pair_method"]], "topk") && name %in% c("ndcg", "map")) {
    return(sprintf("%s@%.0f", name, params$lambdarank_num_pair_per_sample))
  }
  name
}

#' Metrics
#'
#' The values of `eval_metric`. Every metric uses the row weights, has a known direction for early
#' stopping, and is computed on the training device. With several targets or quantiles, a metric is
#' the mean over them. In the evaluation log, `-` in a name becomes `_`.
#'
#' | Metric | Measures |
#' |---|---|
#' | `rmse`, `mae`, `mape` | Root mean squared, mean absolute, and mean absolute relative error |
#' | `rmsle` | `rmse` of `log(1 + y)` |
#' | `mphe` | Pseudo-Huber loss, with `huber_slope` |
#' | `quantile`, `expectile` | The loss of those objectives, on the sorted responses |
#' | `logloss`, `mlogloss` | Negative log likelihood of two, or several, classes |
#' | `error`, `error@t`, `merror` | Misclassification rate; the threshold `t` is 0.5 by default |
#' | `auc`, `aucpr` | Area under the ROC or precision-recall curve; each class against the rest |
#' | `ams@r` | Approximate median significance of the top fraction `r`, or its maximum over `r` |
#' | `poisson-nloglik`, `gamma-nloglik`, `gamma-deviance` | Likelihoods of those distributions |
#' | `tweedie-nloglik@p` | Likewise; `p` is `tweedie_variance_power` by default |
#' | `cox-nloglik` | Negative log partial likelihood per event, with Breslow's ties |
#' | `aft-nloglik` | Negative log likelihood of the times or intervals |
#' | `interval-regression-accuracy` | Fraction of predictions within their interval |
#' | `ndcg@k`, `map@k`, `pre@k` | Means over queries, of the top `k` ranks |
#' | `ndcg@k-`, `map@k-` | The same, but a query with no relevant row scores 0 instead of 1 |
#'
#' No metric depends on the order of rows with tied predictions. `ndcg`, `map` and `pre` are their
#' expectations over all orders of a tie, and `ams@r` uses the expected signal and background.
#'
#' As in XGBoost, `k` is by default `lambdarank_num_pair_per_sample`, which is 32, or with
#' `lambdarank_pair_method = "mean"` the size of the query.
#'
#' Under a ranking objective, `auc` and `aucpr` are means over the queries that have different
#' labels, and `auc` is the fraction of such pairs that are concordant. Under
#' `"binary:logitraw"`, metrics are of the probabilities.
#'
#' @seealso [xgb_objectives], and [xgb_train()] for custom metrics.
#' @name xgb_metrics
NULL
