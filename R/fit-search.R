# The hyperparameter search of xgb_fit(). Short trials at a high learning rate cross-validate a few
# presets. The best presets are then trained on all rows at a low rate, and averaged.
# bench/fit.R measures the result, on the data that `fit_config` was tuned on.

fit_config <- list(
  trial_eta = 0.15, trial_rounds = 500, stopping_rounds = 20,
  # Trials run enough folds to test this many rows, and this many rows of the minority classes.
  nfold = 4, test_rows = 4000, test_minority_rows = 200,
  # The optimal `eta * nrounds` is this much higher at a low `eta` and on all rows than in a trial.
  round_multiple = 1.3,
  eta = 0.05, min_rounds = 150, max_rounds = 1000,
  # A preset whose loss exceeds the best by `tolerance` times get_loss_scale() is not selected.
  tolerance = 0.05, gain_multiple = 8,
  # Multipliers of `max_bin` for each ensemble member, since different cuts smooth the average.
  # Presets with xgb_train()'s `max_bin` use `fine_bins`.
  coarse_bins = c(1, 0.6, 1.5, 0.8), fine_bins = c(1, 0.97, 0.94, 0.91),
  # The search for signal in the best preset's residuals.
  residual_eta = 0.3, residual_options = list(nrounds = 20, stopping_rounds = 5),
  # These losses have bounded gradients, so trees isolate a rare value only by chance, often after
  # the test loss has risen for many rounds. `bounded_stop` replaces `stopping_rounds` for them.
  bounded_losses = c("absolute", "quantile", "pseudo_huber", "hinge"),
  bounded_residual_options = list(nrounds = 60, stopping_rounds = 60), bounded_stop = 120,
  # Fractions of the loss scale: smaller gains are never significant, and larger ones always are.
  significant_gain = c(0.003, 0.03),
  # From `large_rows` rows, one model is trained, with early stopping on 5% of the rows.
  large_rows = 3e5, large_eta = 0.1,
  # With fewer than `min_rows` rows or events, `default_rounds` are trained without validation.
  min_rows = 8, default_rounds = 100
)

# The indices in `trials` of `member_count` members, the best first, by d'Hondt's method. Only those
# in `candidates` are chosen.
choose_ensemble <- function(trials, candidates, member_count) {
  loss <- get_trial_values(trials[candidates], "loss")
  votes <- 1 - (loss - min(loss)) / get_loss_scale(trials) / fit_config$tolerance
  votes[is.na(votes)] <- 1
  quotients <- outer(pmax(votes, 0), seq_len(member_count), `/`)
  rep(candidates, member_count)[order(-quotients)][seq_len(member_count)]
}

# Sets `eta`, unless `params` has one. The linear booster always defaults to 0.5.
with_eta <- function(params, eta) {
  replace(params, "eta", params[["eta"]] %||% if (is_gblinear(params)) 0.5 else eta)
}

# `user_params` include the objective and the seed. `options` are the arguments of xgb_fit().
search_model <- function(data, user_params, options) {
  params <- resolve_params(user_params)
  fields <- get_state(data)$fields
  # Labels and offsets are checked before anything is computed from them.
  outputs <- get_job_outputs(fields, params, NULL)
  encode_label(fields, outputs, params, NULL, "`data`")
  check_margin_shape(fields$base_margin, outputs$n_outputs, "`data`", outputs)
  task <- make_task(data, user_params, params)
  has_trials <- is.null(options$nrounds) || !is.null(options$stopping_rounds)
  scale_name <- get_scale_name(user_params)
  folds <- NULL
  if (has_trials || task$has_high_cardinality || !is.null(scale_name)) {
    task$groups <- options$groups %||% fields$qid %||%
      drop_groups_if_few(find_duplicate_groups(data, params[["nthread"]]), options$nfold %||% 2)
    folds <- options$folds %||% draw_trial_folds(task$data, params, task$groups, options$nfold)
  }
  if (!is.null(scale_name)) {
    pilot_folds <- if (length(folds) > 0) folds else draw_trial_folds(task$data, params, NULL)
    task$user_params <- add_loss_scale(task, scale_name, pilot_folds)
  }
  restore_params <- function(model) {
    model$params$scale_pos_weight <- params$scale_pos_weight
    model
  }
  train <- if (has_trials && length(folds) > 0) train_by_trials else train_without_trials
  with_postprocess(restore_params, train(task, folds, options))
}

# A task has the `data` and the `user_params`, with `scale_pos_weight` moved into the weights so
# that validation uses it. `fits_intercept` is whether an intercept is fitted in addition to an
# offset, and `can_encode` whether factors can be target-encoded.
make_task <- function(data, user_params, params) {
  if (get_loss(params$objective) %in% class_losses && params$scale_pos_weight != 1) {
    if (NCOL(xgb_info(data, "label")) == 1) {
      data <- weight_positive_rows(data, params$scale_pos_weight)
      user_params$scale_pos_weight <- NULL
    } else {
      # Row weights cannot differ by target, and the AUC does not depend on the classes' weights.
      user_params$eval_metric <- user_params[["eval_metric"]] %||% "auc"
    }
  }
  list(
    data = scale_rate_weights(data, params), weight = xgb_info(data, "weight"),
    user_params = user_params,
    fits_intercept = !is.null(xgb_info(data, "base_margin")) &&
      !get_loss(params$objective) %in% c("cox", rank_losses),
    has_high_cardinality = !is_gblinear(params) &&
      needs_categorical_choice(data, names(user_params)),
    can_encode = can_target_encode(data, params, names(user_params))
  )
}

# Applies `postprocess` to `model`, and to the partial model that xgb_recover() returns.
with_postprocess <- function(postprocess, model) {
  clear_recovery()
  on.exit(if (!is.null(recovery_state$model)) {
    recovery_state$model <- postprocess(recovery_state$model)
  })
  force(model)
  postprocess(model)
}

uses_encoding <- function(task, params) {
  task$can_encode && !any(categorical_params %in% names(params))
}

# Returns a function of a preset that gives its training `data`, and the function to `postprocess` a
# model of that data. `params` come from resolve_params(). The labels of `test_rows` are not used.
make_data_preparer <- function(task, params, test_rows = NULL) {
  data <- task$data
  fields <- get_state(data)$fields
  fields["weight"] <- list(task$weight)
  if (!is.null(test_rows)) {
    fields$weight <- replace(task$weight %||% rep(1, nrow(data)), test_rows, 0)
    check_fold(fields$weight, NULL, "train rows of a fold")
  }
  offset <- if (task$fits_intercept) fit_offset_intercept(fields, params)
  if (task$fits_intercept) xgb_info(data, "base_margin") <- offset$margin
  param_names <- names(task$user_params)
  plan <- if (task$can_encode) {
    plan_encoding(data, params, param_names, offset$fitted, fields$weight, task$groups)
  }
  cache <- list()
  function(preset) {
    key <- if (uses_encoding(task, preset)) preset$seed
    if (length(cache) == 0 || !identical(cache$key, key)) {
      cache <<- c(encode_factors(data, if (!is.null(key)) plan, key), list(key = key))
    }
    postprocess <- make_postprocessor(cache$encodings, plan$schema, offset$shift)
    list(data = cache$data, postprocess = postprocess)
  }
}

# A separate function that forces its arguments, so that the closure does not retain a fold's data.
make_postprocessor <- function(encodings, schema, shift) {
  list(encodings, schema, shift)
  function(model) set_offset_intercept(with_category_splits(model, encodings, schema), shift)
}

# The average of a model for each of `presets`. Each member has a different seed and `max_bin`.
train_ensemble <- function(task, presets, nrounds, verbose) {
  prepare_data <- make_data_preparer(task, resolve_params(presets[[1]]))
  average_models(lapply(seq_along(presets), function(member) {
    params <- presets[[member]]
    params$seed <- params$seed + (member - 1) * if (params$seed > 0) -2^32 else 2^32
    if (member > 1 && is.null(task$user_params[["max_bin"]])) {
      is_coarse <- params$max_bin < param_defaults$max_bin
      multiples <- if (is_coarse) fit_config$coarse_bins else fit_config$fine_bins
      params$max_bin <- round(params$max_bin * multiples[[member]])
    }
    prepared <- prepare_data(params)
    with_postprocess(
      prepared$postprocess, xgb_train(params, prepared$data, nrounds[[member]], verbose = verbose)
    )
  }))
}

# Trains one model, with the fine preset, since no trial would detect a lost signal. No split method
# for high-cardinality factors suits all data, so `folds` select one.
train_without_trials <- function(task, folds, options) {
  nrounds <- options$nrounds %||% fit_config$default_rounds
  preset <- make_presets(task$data, task$user_params, task$can_encode)[[1]]
  preset <- make_fine_preset(preset, task$user_params, nrounds)
  preset <- with_eta(preset, min(max(signif(10 / nrounds, 2), 0.02), 0.5))
  if (task$has_high_cardinality && nrounds > 0) {
    presets <- list(with_eta(make_baseline_preset(task$user_params), preset$eta), preset)
    trial_presets <- lapply(presets, replace, "eta", max(preset$eta, fit_config$trial_eta))
    trial_options <- list(nrounds = min(nrounds, fit_config$default_rounds))
    trials <- if (length(folds) > 0) run_trials(task, trial_presets, folds, trial_options)
    preset <- presets[[find_best_trial(trials)]]
  }
  train_ensemble(task, list(preset), nrounds, options$verbose)
}

# Returns the `presets` that were tried, their `trials`, and the indices of the `candidates` for the
# ensemble. If xgb_train()'s defaults find signal in the best preset's residuals, the fine and
# baseline presets are tried too, and replace the others if they are significantly better.
search_presets <- function(task, folds, eta, options) {
  presets <- make_presets(task$data, task$user_params, task$can_encode)
  trials <- run_trials(task, lapply(presets, with_eta, eta), folds, options)
  result <- list(presets = presets, trials = trials, candidates = seq_along(presets))
  loss_scale <- get_loss_scale(trials)
  if (is_gblinear(task$user_params) || is.na(loss_scale)) {
    return(result)
  }
  best <- find_best_trial(trials)
  baseline <- make_baseline_preset(task$user_params)
  is_bounded <- get_loss(task$user_params$objective) %in% fit_config$bounded_losses
  gains <- measure_residual_gains(
    task, trials[[best]], with_eta(baseline, fit_config$residual_eta), folds,
    if (is_bounded) fit_config$bounded_residual_options else fit_config$residual_options
  )
  if (!is_significant(gains, loss_scale)) {
    return(result)
  }
  added <- list(fine = make_fine_preset(presets[[best]], task$user_params), baseline = baseline)
  added <- added[!vapply(added, identical, NA, presets[[best]])]
  options$stopping_rounds <- options$stopping_rounds %||% if (is_bounded) fit_config$bounded_stop
  added_trials <- run_trials(task, lapply(added, with_eta, eta), folds, options)
  is_better <- any(vapply(added_trials, function(trial) {
    is_significant(trials[[best]]$fold_losses - trial$fold_losses, loss_scale)
  }, NA))
  list(
    presets = c(presets, added), trials = c(trials, added_trials),
    candidates = c(if (!is_better) seq_along(presets), length(presets) + seq_along(added))
  )
}

train_by_trials <- function(task, folds, options) {
  n_rows <- nrow(task$data)
  is_large <- n_rows >= fit_config$large_rows
  is_single <- is_large || !is.null(options$nrounds) || has_other_booster(task$user_params)
  trial_eta <- if (is_large) fit_config$large_eta else fit_config$trial_eta
  options$nrounds <- options$nrounds %||% if (is_large) fit_config$max_rounds
  search <- search_presets(task, folds, trial_eta, options)
  trials <- search$trials
  member_count <- if (is_single) 1 else if (n_rows < 1e4) 4 else 2
  members <- choose_ensemble(trials, search$candidates, member_count)
  nrounds <- get_trial_values(trials, "nrounds")
  eta <- trial_eta
  if (!is_single && is.null(task$user_params[["eta"]])) {
    eta_sum <- nrounds * trial_eta * fit_config$round_multiple
    nrounds <- pmax(ceiling(eta_sum / fit_config$eta), fit_config$min_rounds)
    nrounds <- pmin(nrounds, fit_config$max_rounds)
    eta <- signif(eta_sum / nrounds, 2)
  }
  presets <- Map(with_eta, search$presets, eta)
  # Multi-output trees come last, since the first member's parameters must describe the average.
  is_multi_output <- vapply(presets[members], function(x) "multi_strategy" %in% names(x), NA)
  members <- members[order(is_multi_output)]
  has_default_folds <- is.null(options$nfold) && is.null(options$folds)
  model <- if (is_large && has_default_folds && length(folds[[1]]) < n_rows / 10) {
    get_fold_model(trials[[members]], 1)
  } else {
    train_ensemble(task, presets[members], nrounds[members], options$verbose)
  }
  model$trials <- data.frame(
    shape = names(presets), metric = trials[[1]]$metric, value = get_trial_values(trials, "value"),
    members = tabulate(members, length(presets)), eta = vapply(presets, `[[`, 0, "eta"),
    nrounds = as.integer(nrounds), row.names = NULL
  )
  model
}
