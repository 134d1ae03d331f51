# User-visible limits, defined once for validation and for the help pages.

limits <- list(
  columns = 2^27,
  levels = 65535,
  bins = 65535,
  classes = 65535,
  round_trees = 2^20,
  leaf_outputs = 1024,
  alphas = 1024,
  folds = 1000,
  query_work = 2e8,
  devices = 64,
  depth = 1000,
  scheduled_rounds = 1e6,
  magnitude = 1e100
)

# Limits on files in XGBoost's formats.
xgboost_limits <- list(
  bytes = 2^31 - 1, nesting = 32, values = 2^27, features = 2^24, trees = 2^22
)

format_limits <- function(heading, max_values) {
  formatted <- vapply(max_values, format, "", big.mark = ",", scientific = 10)
  header <- c(sprintf("| %s | Maximum |", heading), "|---|--:|")
  c(header, sprintf("| %s | %s |", names(max_values), formatted))
}

document_limits <- function() {
  c("@section Limits:", format_limits("Quantity", list(
    "Rows; bins over all features" = .Machine$integer.max,
    "Columns" = limits$columns,
    "Levels of a feature" = limits$levels,
    '`max_bin`; distinct values under `tree_method = "exact"`' = limits$bins,
    "Classes; targets; `num_parallel_tree`" = limits$classes,
    "Trees in a round" = limits$round_trees,
    "Outputs of a vector leaf" = limits$leaf_outputs,
    "Quantiles or expectiles" = limits$alphas,
    "A query's rows times its distinct labels, for `auc`" = limits$query_work,
    "Folds" = limits$folds,
    "Devices in one process" = limits$devices,
    "`max_depth`" = limits$depth,
    "Rounds of a run that has a schedule" = limits$scheduled_rounds,
    "Magnitude of a label, weight or base margin" = limits$magnitude
  )), "", document_xgboost_limits()[-1])
}

document_xgboost_limits <- function() {
  c("@section Limits:", format_limits("In XGBoost's formats", list(
    "Bytes in a file" = xgboost_limits$bytes,
    "Nesting" = xgboost_limits$nesting,
    "Nodes; values (a `.ubj` array is one)" = xgboost_limits$values,
    "Features" = xgboost_limits$features,
    "Trees" = xgboost_limits$trees,
    "Depth of a tree" = limits$depth,
    "Levels of a feature" = limits$levels
  )))
}

# The AUC of a query takes one pass over its rows for each distinct label, without interrupt checks.
check_query_cost <- function(qid, label, location) {
  sizes <- get_query_sizes(qid)
  ends <- cumsum(sizes)
  for (q in which(sizes > sqrt(limits$query_work))) {
    n_labels <- length(unique(label[seq(to = ends[[q]], length.out = sizes[[q]])]))
    if (as.numeric(n_labels) * sizes[[q]] > limits$query_work) {
      abort(
        "input", "A query of {location} has {sizes[[q]]} rows and {n_labels} different labels, but",
        'for "auc" the limit on their product is {limits$query_work}. Round the labels, or use',
        '"ndcg".'
      )
    }
  }
}

check_round_size <- function(params, n_outputs) {
  n_alphas <- length(get_alphas(params))
  if (n_alphas > limits$alphas) {
    abort("param", "There are {n_alphas} quantiles or expectiles; the limit is {limits$alphas}.")
  }
  if (n_outputs * params$num_parallel_tree > limits$round_trees) {
    abort(
      "param", "{n_outputs} outputs times `num_parallel_tree` is",
      "{n_outputs * params$num_parallel_tree} trees in a round; the limit is {limits$round_trees}."
    )
  }
}
