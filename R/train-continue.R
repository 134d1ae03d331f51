# Training that starts from a model: continuing it, or updating its trees.

is_update <- function(params) {
  identical(params[["process_type"]], "update")
}

check_init_model <- function(init_model, params, nrounds) {
  check_updater(init_model, params, nrounds)
  if (is.null(init_model)) {
    return()
  }
  check_missing_state(init_model, params)
  if (get_loss(params$objective) != get_loss(init_model$params$objective)) {
    abort(
      "param", '`xgb_model` has the objective "{init_model$params$objective}", whose margins are',
      'incompatible with "{params$objective}".'
    )
  }
  init_params <- with_all_defaults(init_model$params)
  booster <- init_params$booster
  if (params$booster != booster && !(booster == "gbtree" && is_dart(params))) {
    abort("param", '`booster = "{params$booster}"` cannot continue a model of "{booster}".')
  }
  alphas <- get_alphas(params)
  init_alphas <- get_alphas(init_params)
  if (max(length(alphas), length(init_alphas)) > 1 && !identical(alphas, init_alphas)) {
    abort("param", "The alphas must equal those of `xgb_model` ({init_alphas}), not {alphas}.")
  }
  for (name in c("num_class", "base_score", "num_parallel_tree", "multi_strategy")) {
    if (!identical(params[[name]], init_params[[name]])) {
      abort("param", "`{name}` cannot differ from that of `xgb_model`. Omit it.")
    }
  }
  if (nrounds > .Machine$integer.max - init_model$nrounds) {
    abort("param", "`nrounds` is too large to add to the {init_model$nrounds} of `xgb_model`.")
  }
}

# `missing_state` names the training state that a slice or an interrupted update does not have.
check_missing_state <- function(init_model, params) {
  is_missing <- function(state) state %in% init_model[["missing_state"]]
  if (is_missing("update")) {
    abort(
      "model", "`xgb_model` is the first {init_model$nrounds} round{?s} of an unfinished",
      '`process_type = "update"`. Update the original model again.'
    )
  }
  if (is_missing("dart")) {
    abort(
      "model", "`xgb_model` is a slice of a DART model, and lacks the tree weights of round",
      "{init_model$nrounds}. Continue the full model, its best round or an `xgb_checkpoint()`."
    )
  }
  is_unbiased <- identical(params[["lambdarank_unbiased"]], 1) && !is_update(params)
  if (is_missing("position_bias") && is_unbiased) {
    abort(
      "model", "`xgb_model` is a slice of a model that did not store the position bias of round",
      "{init_model$nrounds}. Continue the full model, or set `lambdarank_unbiased = 0`."
    )
  }
}

check_updater <- function(init_model, params, nrounds) {
  is_inplace <- params[["updater"]] %in% inplace_updaters
  if (!is_update(params)) {
    if (any(is_inplace)) {
      abort("param", 'The updaters "refresh" and "prune" need `process_type = "update"`.')
    }
    return()
  }
  if (is.null(init_model) || length(is_inplace) == 0 || !all(is_inplace)) {
    abort(
      "param", '`process_type = "update"` needs an `xgb_model`, and an `updater` of "refresh",',
      '"prune" or "refresh,prune".'
    )
  }
  if (nrounds > init_model$nrounds) {
    abort("param", "`nrounds` is {nrounds}, but `xgb_model` has only {init_model$nrounds}.")
  }
}

# The union of `extra_cuts` and the model's thresholds, so that each threshold is a bin boundary.
get_model_cuts <- function(model, schema, extra_cuts = NULL) {
  trees <- get_predict_fields(model$trees)
  nodes <- which(trees$feature >= 0 & trees$set < 0 & trees$value > -Inf)
  indices <- seq_along(schema$kind) - 1L
  extra_features <- if (!is.null(extra_cuts)) rep(indices, diff(extra_cuts$start))
  features <- c(trees$feature[nodes], extra_features)
  thresholds <- split(c(trees$value[nodes], extra_cuts$values), factor(features, indices))
  cuts <- lapply(thresholds, function(x) sort(unique(x)))
  if (max(lengths(cuts)) >= limits$bins) {
    abort("model", "A feature of `xgb_model` has over {limits$bins} thresholds, the limit.")
  }
  list(
    n_levels = count_levels(schema),
    start = c(0L, cumsum(unname(lengths(cuts)))),
    values = as.numeric(unlist(cuts, use.names = FALSE)),
    missing_as_zero = extra_cuts$missing_as_zero
  )
}

# Starts a job after the last round of `init_model`, or for an update before its first round.
# `dmatrices` are the job's datasets. Predicting their margins also validates the trees.
resume_job <- function(init_model, job, dmatrices, params) {
  # XGBoost's files do not record whether training had a `base_margin`.
  is_imported <- isTRUE(init_model$schema$imported)
  if (job$needs_base_margin && !init_model$needs_base_margin && !is_imported) {
    abort("input", "`data` has a `base_margin`, but `xgb_model` was trained without one.")
  }
  if (init_model$needs_base_margin && !job$needs_base_margin) {
    abort("input", "`xgb_model` was trained with a `base_margin`, so give one for `data` too.")
  }
  job$first_round <- if (is_update(params)) 0L else as.integer(init_model$nrounds)
  if (!is_update(params)) {
    job$eval_config <- resume_eval_config(job$eval_config, init_model)
  }
  if (is_gblinear(params)) {
    job$init_model <- init_model
    return(job)
  }
  if (is_dart(params)) {
    init_model <- as_dart(init_model, job$quantum)
  }
  job <- add_start_margins(job, init_model, dmatrices, params)
  init_model$trees <- relevel_trees(init_model$trees, init_model$schema, job$datasets[[1]]$schema)
  job$init_model <- init_model
  if (is_update(params)) {
    refresh <- "refresh" %in% params$updater
    job$update <- list(
      trees = init_model$trees, refresh = refresh, prune = "prune" %in% params$updater,
      refresh_leaf = refresh && !identical(params[["refresh_leaf"]], 0)
    )
  }
  job
}

# The initial model's fields for the native training call.
encode_init_model <- function(job, params) {
  init_model <- job[["init_model"]]
  has_dropout <- !is.null(init_model) && is_dart(params)
  list(
    n_rounds = job$first_round, intercept = init_model[["intercept"]],
    trees = if (has_dropout) init_model$trees,
    tree_weights = if (has_dropout) init_model$dart$weights,
    position_bias = if (job$first_round > 0) init_model[["position_bias"]]
  )
}

# The evaluation log, or one without metrics if it has been removed or truncated.
get_eval_log <- function(model) {
  log <- model[["evaluation_log"]]
  if (is_complete_log(log, model$nrounds)) log else as_log(numeric(), NULL, model$nrounds)
}

# Passes the best round so far to the core. If early stopping had already triggered, its state is
# reset, since the user has requested more rounds.
resume_eval_config <- function(eval_config, init_model) {
  if (eval_config$early_stopping_rounds == 0) {
    return(eval_config)
  }
  log <- get_eval_log(init_model)
  columns <- if (eval_config$n_custom > 0) names(log) else get_log_columns(eval_config)
  stopping_column <- columns[[length(columns)]]
  scores <- log[[stopping_column]]
  # DART's weights at an earlier round are known only for the best.
  if (!is.null(init_model[["dart"]])) {
    scores[-c(init_model[["best_iteration"]], init_model$nrounds)] <- NA
  }
  # `best_iteration` refers to the last column of the log.
  best <- if (stopping_column == names(log)[[ncol(log)]]) init_model[["best_iteration"]]
  best <- best %||% which.min(if (eval_config$maximize) -1 * scores else scores)
  is_running <- isTRUE(init_model$nrounds - best < eval_config$early_stopping_rounds)
  if (length(scores) == 0 || !is_running) {
    return(eval_config)
  }
  is_valid <- isTRUE(is.finite(scores[best]))
  eval_config[c("best_round", "best_score", "last_score")] <- list(
    if (is_valid) best else 0L, scores[best], scores[[init_model$nrounds]]
  )
  eval_config
}

# A metric is NA in the rounds that did not evaluate it. The latest run's columns come last.
concat_logs <- function(init_model, log) {
  old <- get_eval_log(init_model)
  columns <- c(setdiff(names(old), names(log)), names(log)[-1])
  get_column <- function(log, name) log[[name]] %||% rep(NA_real_, nrow(log))
  scores <- lapply(stats::setNames(nm = columns), function(name) {
    c(get_column(old, name), get_column(log, name))
  })
  list2DF(c(list(iter = seq_len(nrow(old) + nrow(log))), scores))
}
