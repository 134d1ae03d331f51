# Parameters that have no effect given the others. The model is valid, but is probably not what the
# user intended, so each user call gives one warning that names them all.

# `user_params` holds the parameters under the user's names, and `params` the resolved ones. A value
# never warns if it is the default, or repeats the one `inherited` from a model that is continued.
warn_ignored_params <- function(user_params, params, inherited = NULL) {
  names <- vapply(names(user_params), normalize_alias, "", USE.NAMES = FALSE)
  causes <- vapply(seq_along(user_params), function(i) {
    cause <- explain_ignored_param(names[[i]], params, names)
    is_reported <- !is.null(cause) && !is_default_value(user_params[[i]], names[[i]], inherited)
    if (is_reported) cause else NA_character_
  }, "")
  is_ignored <- !is.na(causes) & !duplicated(names)
  if (!any(is_ignored)) {
    return(invisible())
  }
  by_cause <- split(names(user_params)[is_ignored], causes[is_ignored])
  sentences <- vapply(by_cause, function(names) {
    paste(toString(sprintf("`%s`", names)), if (length(names) == 1) "is" else "are", "ignored")
  }, "")
  sentences <- paste0(sentences, " ", names(by_cause), ".")
  signal_warning("ignored_param", "{paste(sentences, collapse = ' ')}")
}

muffle_ignored_params <- function(code) {
  suppressWarnings(code, classes = "steadyboost_warning_ignored_param")
}

# Whether `value` is the default, the inherited value, or equivalent to omitting the parameter.
is_default_value <- function(value, name, inherited) {
  spec <- param_table[[name]]
  value <- check_param(value, spec, name)
  defaults <- list(spec$default, spec[["neutral"]], inherited[[name]])
  any(vapply(defaults, identical, NA, value))
}

# The end of the sentence "`name` is ignored", or NULL if the parameter has an effect.
explain_ignored_param <- function(name, params, given_names) {
  with_setting <- function(setting) {
    sprintf("with `%s = %s`", setting, format_values(paste(params[[setting]], collapse = ",")))
  }
  if (!is_used_by_booster(name, params)) {
    return(with_setting("booster"))
  }
  if (is_update(params) && name %in% get_params_unused_by_update(params[["updater"]])) {
    return(with_setting("updater"))
  }
  if (!is_used_by_objective(name, params) && !name %in% get_metric_params(params)) {
    return(with_setting("objective"))
  }
  switch(name,
    scale_pos_weight = if (isTRUE(params[["custom"]])) "with a function as `objective`",
    max_bin = if (identical(params[["tree_method"]], "exact")) with_setting("tree_method"),
    sampling_method = if (params$subsample == 1 && !"subsample" %in% given_names) {
      "without a `subsample` below 1"
    },
    lambdarank_bias_norm = if (params$lambdarank_unbiased == 0) "without `lambdarank_unbiased = 1`",
    top_k = if (!isTRUE(params[["feature_selector"]] %in% c("greedy", "thrifty"))) {
      'unless `feature_selector` is "greedy" or "thrifty"'
    },
    refresh_leaf = if (!"refresh" %in% params[["updater"]]) 'without `updater = "refresh"`',
    default_direction = "because each split learns the direction of missing values"
  )
}

# The parameters that only apply to growing a new tree.
growth_params <- c(
  "max_leaves", "grow_policy", "min_child_rows", "subsample", "sampling_method", "colsample_bytree",
  "colsample_bylevel", "colsample_bynode", "max_bin", "max_cat_to_onehot", "max_cat_threshold"
)

# Poisson regression also reads `max_delta_step`, and "gpu_hist" also selects a device.
get_tree_params <- function(params) {
  c(
    growth_params, "max_depth", "gamma", "min_child_weight", "num_parallel_tree", "multi_strategy",
    "max_cached_hist_node", if (params$objective != "count:poisson") "max_delta_step",
    if (!identical(params[["tree_method"]], "gpu_hist")) "tree_method"
  )
}

get_params_unused_by_update <- function(updater) {
  leaf_params <- c("eta", "lambda", "alpha", "max_delta_step", "monotone_constraints")
  c(
    growth_params, "min_child_weight", "interaction_constraints",
    if (!"prune" %in% updater) c("max_depth", "gamma"), if (!"refresh" %in% updater) leaf_params
  )
}

is_used_by_booster <- function(name, params) {
  boosters <- intersect(param_table[[name]][["used_by"]], param_table$booster$choices)
  if (length(boosters) > 0) {
    return(params$booster %in% boosters)
  }
  !is_gblinear(params) || !name %in% get_tree_params(params)
}

is_used_by_objective <- function(name, params) {
  switch(name,
    scale_pos_weight = params$objective %in% scale_pos_weight_objectives,
    lambdarank_num_pair_per_sample = get_loss(params$objective) %in% rank_losses,
    ndcg_exp_gain = params$objective == "rank:ndcg",
    is_param_used(name, params)
  )
}

# The parameters that the metrics read. A number after "@" replaces some; see resolve_metric().
get_metric_params <- function(params) {
  unlist(lapply(params[["eval_metric"]] %||% get_default_metric(params), function(name) {
    metric <- parse_metric(name)
    loss_params <- switch(metric$base,
      mphe = "huber_slope",
      "tweedie-nloglik" = "tweedie_variance_power",
      if (identical(metric[["at"]], top_k_range)) {
        c("lambdarank_pair_method", "lambdarank_num_pair_per_sample")
      }
    )
    c(if (is.null(metric[["parameter"]])) loss_params, if (metric$base == "ndcg") "ndcg_exp_gain")
  }))
}
