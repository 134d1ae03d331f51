# The cross-validation trials of xgb_fit(). The target encoding and the offset intercept of a fold
# are computed from the labels of that fold's training rows alone.

# The test rows of each trial, or NULL if the data is too small.
draw_trial_folds <- function(data, params, groups, nfold = NULL) {
  fields <- get_state(data)$fields
  n_rows <- nrow(data)
  # As for Cox's model, a label is positive for an event.
  label <- unclass(fields$label) %||% ifelse(fields$label_upper_bound < Inf, 1, -1)
  is_cox <- params$objective == "survival:cox"
  is_counted <- (fields$weight %||% rep(1, n_rows)) > 0 & (if (is_cox) label > 0 else TRUE)
  group_count <- max(index_groups(groups, n_rows))
  dataset <- list(n_rows = n_rows, label = label, weight = fields$weight)
  draw_folds <- function(nfold) make_folds(nfold, dataset, groups, TRUE, params$seed)
  if (!is.null(nfold)) {
    return(draw_folds(nfold))
  }
  if (sum(is_counted) < fit_config$min_rows || group_count < 2) {
    return(NULL)
  }
  max_folds <- if (n_rows < fit_config$large_rows) fit_config$nfold else 20
  folds <- draw_folds(min(group_count, max_folds))
  class <- index_rows(matrix(label, n_rows))
  is_minority <- is_counted & (is_cox | class != which.max(tabulate(class)))
  needs_two_classes <- any(utils::tail(params[["eval_metric"]], 1) %in% c("auc", "aucpr"))
  folds <- Filter(x = folds, function(rows) {
    any(is_counted[rows]) && any(is_counted[-rows]) &&
      (!needs_two_classes || length(unique(class[rows][is_counted[rows]])) > 1)
  })
  starts_below <- function(counts, target) cumsum(counts) - counts < target
  minority_counts <- vapply(folds, function(rows) sum(is_minority[rows]), 0)
  is_needed <- starts_below(lengths(folds), fit_config$test_rows) |
    starts_below(minority_counts, fit_config$test_minority_rows)
  utils::head(folds[is_needed], fit_config$nfold)
}

# A summarize_trial() for each of `presets`. `options` may hold `nrounds`, `stopping_rounds` and
# `verbose`. Folds run in lockstep if they share their data, and otherwise one at a time.
run_trials <- function(task, presets, folds, options) {
  has_fold_data <- task$fits_intercept | vapply(presets, uses_encoding, NA, task = task)
  params <- lapply(presets, resolve_params)
  runs <- lapply(presets, function(preset) list())
  for (fold in if (any(has_fold_data)) folds) {
    prepare_data <- make_data_preparer(task, params[[1]], test_rows = fold)
    for (i in which(has_fold_data)) {
      prepared <- prepare_data(presets[[i]])
      runs[[i]] <- c(runs[[i]], run_folds(params[[i]], prepared, list(fold), options))
    }
  }
  for (i in which(!has_fold_data)) {
    prepared <- list(data = task$data, postprocess = identity)
    runs[[i]] <- run_folds(params[[i]], prepared, folds, options)
  }
  lapply(runs, summarize_trial)
}

# A run for each of `folds`: its `model` of `prepared$data`, and the function to `postprocess` it.
# `params` come from resolve_params(), which is too slow to repeat for each fold of small data.
run_folds <- function(params, prepared, folds, options) {
  multiple <- min(max(1, fit_config$trial_eta / params$eta), 10)
  nrounds <- options[["nrounds"]] %||% ceiling(fit_config$trial_rounds * multiple)
  run_options <- parse_run_options(nrounds, list(), options[["verbose"]] %||% 0, 100, params)
  check_init_model(NULL, params, run_options$nrounds)
  stopping_rounds <- options$stopping_rounds %||% ceiling(fit_config$stopping_rounds * multiple)
  data <- prepared$data
  evals <- list(train = data, test = data)
  eval_config <- new_eval_config(names(evals), params, stopping_rounds)
  job <- prepare_job(data, evals, params, eval_config, NULL, run_options$verbose, dry = TRUE)
  trained <- train_fold_models(job, data, folds, NULL, list(params = params), run_options)
  lapply(trained$models, function(model) list(model = model, postprocess = prepared$postprocess))
}

# A trial has its `runs`, the best `nrounds`, and the mean `value` of the `metric` there. Losses are
# values times `direction`, so that lower is better: `loss`, each fold's in `fold_losses`, and the
# first round's `first_loss`. A run that stopped before the others keeps its last value.
summarize_trial <- function(runs) {
  eval_config <- new_eval_config("test", runs[[1]]$model$params)
  direction <- if (eval_config$maximize) -1 else 1
  curves <- lapply(runs, function(run) direction * rev(run$model$evaluation_log)[[1]])
  rounds <- seq_len(max(lengths(curves), 1))
  curves <- lapply(curves, function(x) if (length(x) > 0) x[pmin(rounds, length(x))] else NA_real_)
  curve <- average_metrics(curves)
  best <- c(which.min(curve), length(curve))[[1]]
  list(
    runs = runs, nrounds = if (runs[[1]]$model$nrounds > 0) best else 0,
    metric = utils::tail(names(eval_config$metrics), 1), value = direction * curve[[best]],
    direction = direction, loss = curve[[best]], first_loss = curve[[1]],
    fold_losses = vapply(curves, `[[`, 0, best)
  )
}

# Whether the mean of the folds' `gains`, relative to `loss_scale`, is large; or is small, but above
# twice its standard error.
is_significant <- function(gains, loss_scale) {
  mean_gain <- average_metrics(gains)
  variance <- average_metrics((gains - mean_gain)^2) / max(length(gains) - 1, 1)
  bounds <- fit_config$significant_gain * loss_scale
  isTRUE(mean_gain > min(max(2 * sqrt(variance), bounds[[1]]), bounds[[2]]))
}

get_trial_values <- function(trials, name) {
  vapply(trials, `[[`, 0, name)
}

find_best_trial <- function(trials) {
  c(which.min(get_trial_values(trials, "loss")), 1)[[1]]
}

# The unit of differences between the trials' losses: the best loss, or `gain_multiple` times the
# loss that training removes if that is less, as when a negative log likelihood is mostly constant.
get_loss_scale <- function(trials) {
  best <- min(get_trial_values(trials, "loss"))
  min(abs(best), fit_config$gain_multiple * (max(get_trial_values(trials, "first_loss")) - best))
}

# The model of fold `k` at its best round, in terms of the user's features and offset.
get_fold_model <- function(trial, k) {
  trial$runs[[k]]$postprocess(xgb_slice(trial$runs[[k]]$model))
}

# The margins of all rows under the model of fold `k`.
predict_fold_margins <- function(task, trial, k) {
  model <- get_fold_model(trial, k)
  suppressWarnings(classes = "steadyboost_warning_levels", predict(
    model, task$data, "margin",
    device = get_predict_device(model$params), nthread = model$params[["nthread"]]
  ))
}

# For the first folds, the test loss that `params` removes when it continues from the models of
# `trial`. It is about zero unless `params` can fit a signal that the trial's preset cannot.
measure_residual_gains <- function(task, trial, params, folds, options) {
  params <- resolve_params(params)
  indices <- seq_len(min(length(folds), fit_config$nfold))
  runs <- lapply(indices, function(k) {
    data <- task$data
    xgb_info(data, "base_margin") <- predict_fold_margins(task, trial, k)
    run_folds(params, list(data = data), folds[k], options)[[1]]
  })
  losses <- vapply(trial$runs[indices], function(run) run$model$best_score %||% NA_real_, 0)
  trial$direction * losses - summarize_trial(runs)$fold_losses
}
