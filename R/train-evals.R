# Evaluation sets and metrics during training, early stopping, and the evaluation log.

check_evals <- function(evals, may_be_empty = FALSE) {
  if (is.null(evals)) {
    return(list())
  }
  if (!is.list(evals) || is.data.frame(evals)) {
    abort(
      "input", "`evals` must be a named list, such as `list(test = xgb_dmatrix(x, y))`, not",
      "{format_class(evals)}."
    )
  }
  names <- names(evals)
  if (length(evals) > 0 && (is.null(names) || any(names %in% c("", NA)) || anyDuplicated(names))) {
    abort("input", "Each element of `evals` needs a unique name.")
  }
  for (name in names) {
    if (get_state(evals[[name]], name_eval_set(name))$frame$n_rows == 0 && !may_be_empty) {
      abort("input", "`{name_eval_set(name)}` has no rows.")
    }
  }
  evals
}

name_eval_set <- function(name) {
  sprintf("evals$%s", name)
}

# The evaluation config of a job, without its datasets. `sets` are their names. A custom metric
# comes last, and its first call stores its name in `custom`.
new_eval_config <- function(sets, params, early_stopping_rounds = NULL, maximize = NULL,
                            custom_metric = NULL) {
  has_custom <- !is.null(custom_metric)
  has_default <- !has_custom && !identical(params[["disable_default_eval_metric"]], 1)
  names <- params[["eval_metric"]] %||% if (has_default) get_default_metric(params)
  if (length(sets) > 0 && length(names) == 0 && !has_custom) {
    abort("param", "`disable_default_eval_metric` leaves no metric for `evals`. Set `eval_metric`.")
  }
  metrics <- lapply(stats::setNames(nm = names), resolve_metric, params)
  stopping_rounds <- 0L
  if (!is.null(early_stopping_rounds)) {
    stopping_rounds <- check_count(early_stopping_rounds, "early_stopping_rounds", min_value = 1)
    if (length(sets) == 0) {
      abort("param", "`early_stopping_rounds` requires an evaluation set in `evals`.")
    }
  }
  list(
    sets = as_utf8(as.character(sets)), metrics = metrics, n_custom = as.integer(has_custom),
    custom = if (has_custom) list2env(list(name = "custom"), parent = emptyenv()),
    early_stopping_rounds = stopping_rounds, best_round = 0L,
    maximize = check_maximize(maximize, if (!has_custom) metrics[length(metrics)], stopping_rounds)
  )
}

# Whether higher is better. `stopping_metric` is a list of the last metric, or NULL if it is custom.
check_maximize <- function(maximize, stopping_metric, stopping_rounds) {
  if (length(stopping_metric) == 0) {
    if (stopping_rounds > 0 && !isTRUE(maximize) && !isFALSE(maximize)) {
      abort("param", "To stop early on `custom_metric`, set `maximize` to TRUE or FALSE.")
    }
    return(isTRUE(maximize))
  }
  is_maximized <- stopping_metric[[1]]$maximize
  if (!is.null(maximize) && !(is.atomic(maximize) && isTRUE(maximize == is_maximized))) {
    abort(
      "param", '`maximize` is {format_values(maximize)}, but "{names(stopping_metric)}" is better',
      "when {if (is_maximized) 'higher' else 'lower'}. Omit `maximize` for built-in metrics."
    )
  }
  is_maximized
}

get_log_columns <- function(eval_config) {
  names <- gsub("-", "_", c(names(eval_config$metrics), eval_config[["custom"]]$name), fixed = TRUE)
  sprintf("%s_%s", rep(eval_config$sets, each = length(names)), names)
}

# Rejects a set whose stopping metric would be NaN in every round. `description` names the set.
check_stopping_set <- function(dataset, eval_config, params, description) {
  if (eval_config$early_stopping_rounds == 0 || eval_config$n_custom > 0) {
    return()
  }
  stopping_metric <- eval_config$metrics[[length(eval_config$metrics)]]
  if (!stopping_metric$base %in% c("auc", "aucpr", "cox-nloglik")) {
    return()
  }
  has_weight <- if (is.null(dataset$weight)) TRUE else dataset$weight > 0
  label <- as.matrix(dataset$label)[has_weight, , drop = FALSE]
  if (stopping_metric$base == "cox-nloglik") {
    if (all(label <= 0)) abort("input", "{description} has no event, so it has no likelihood.")
    return()
  }
  starts <- dataset[["group_start"]]
  by_query <- stopping_metric$by_query
  segment <- if (by_query) rep(seq_along(starts[-1]), diff(starts))[has_weight] else col(label)
  allows_fractions <- get_loss(params$objective) != "softmax" && !by_query
  if (all(label == label[match(segment, segment)]) && (!allows_fractions || all(label %in% 0:1))) {
    abort("input", "{description} has one class only", if (by_query) "in each query", "and no AUC.")
  }
}

as_log <- function(scores, columns, n_rounds) {
  scores <- matrix(scores, nrow = length(columns), ncol = n_rounds)
  log <- c(list(seq_len(n_rounds)), lapply(seq_along(columns), function(i) scores[i, ]))
  list2DF(stats::setNames(log, c("iter", columns)))
}

# The mean of the folds' metric vectors, summed in the same order as in the core.
average_metrics <- function(logs) {
  Reduce(`+`, logs) / length(logs)
}

format_metrics <- function(scores, columns) {
  paste0(encodeString(columns), ": ", sprintf("%.6g", scores), collapse = "  ")
}

# Returns a function that prints the metrics of the next rounds, starting after `first_round`.
new_round_printer <- function(eval_config, every, first_round, nrounds) {
  last <- first_round + as.numeric(nrounds)
  function(logs) {
    columns <- get_log_columns(eval_config)
    scores <- matrix(average_metrics(logs), nrow = length(columns))
    rounds <- first_round + seq_len(ncol(scores))
    first_round <<- first_round + ncol(scores)
    printed <- which((rounds - 1) %% every == 0 | rounds == last)
    lines <- vapply(printed, function(i) format_metrics(scores[, i], columns), "")
    if (length(lines) > 0) {
      clear_progress_line()
    }
    writeLines(sprintf("[%d] %s", rounds[printed], lines))
  }
}
