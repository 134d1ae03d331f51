# Constructing and validating the model list. docs/architecture.md describes its stored format.

model_format <- 1L

# A model with an `offset_intercept` has format 2, so that readers that would ignore it reject it.
get_model_format <- function(model) {
  if (is.null(model[["offset_intercept"]])) model_format else 2L
}

# `offset_intercept` has a number for each output that is added to every `base_margin`. It is stored
# outside the trees, which DART rescales, slices omit and updates refit.
set_offset_intercept <- function(model, offset_intercept) {
  model$offset_intercept <- offset_intercept
  model$format <- get_model_format(model)
  model
}

add_offset_intercept <- function(base_margin, model) {
  offset_intercept <- model[["offset_intercept"]]
  if (is.null(offset_intercept) || is.null(base_margin)) {
    return(base_margin)
  }
  base_margin + rep(offset_intercept, each = NROW(base_margin))
}

new_model <- function(fit, job, params) {
  training <- job$datasets[[1]]
  log <- as_log(fit$log, get_log_columns(job$eval_config), fit$nrounds)
  stopping_column <- names(log)[[ncol(log)]]
  if (job$first_round > 0) {
    fit$trees <- if (!is.null(fit$trees)) concat_trees(job$init_model$trees, fit$trees)
    log <- concat_logs(job$init_model, log)
  }
  best <- if (fit$best_round > 0) fit$best_round
  dart <- if (is_dart(params)) make_dart_state(fit, job)
  if (get_loss(params$objective) == "softmax") {
    params$num_class <- as.numeric(job$outputs$n_outputs)
  }
  model <- structure(
    list(
      format = model_format,
      params = params[intersect(names(param_table), names(params))],
      custom_objective = params$custom,
      nrounds = job$first_round + fit$nrounds,
      feature_names = training$schema$names,
      features = as_stored_features(training$schema),
      terms = job$init_model[["terms"]],
      classes = job$outputs$classes,
      ordered = job$init_model[["ordered"]],
      targets = job$outputs[["targets"]],
      intercept = job$init_model$intercept %||% fit$intercept,
      needs_base_margin = job$needs_base_margin,
      trees = if (is.null(dart)) fit$trees else scale_leaves(fit$trees, dart$weights, dart$quantum),
      dart = dart,
      linear = if (!is.null(fit$linear)) make_linear_state(fit, job),
      position_bias = if (length(fit$position_bias) > 0) as_bias_matrix(fit$position_bias),
      evaluation_log = log,
      best_iteration = best,
      best_score = if (!is.null(best)) log[[stopping_column]][[best]]
    ),
    class = "xgb_model"
  )
  if (length(fit$position_bias) > 0) {
    by_round <- matrix(fit$bias_history, length(fit$position_bias))
    model$position_bias_history <- c(
      if (job$first_round > 0) get_bias_history(job$init_model),
      lapply(seq_len(fit$nrounds), function(round) as_bias_matrix(by_round[, round]))
    )
  }
  set_offset_intercept(model, job$init_model[["offset_intercept"]])
}

as_bias_matrix <- function(values) {
  matrix(values, ncol = 2, dimnames = list(NULL, c("click", "no_click")))
}

# Users can edit a model, so each use validates it. The core validates the trees. Returns the
# unclassed list, with its `schema`.
check_model <- function(model, arg) {
  if (missing(model)) {
    abort("param", "`{arg}` must be given.")
  }
  if (!inherits(model, "xgb_model") || !is.list(model)) {
    abort("model", "`{arg}` must be made by `xgb_train()`, not {format_class(model)}.")
  }
  model <- unclass(model)
  if (!identical(model[["format"]], get_model_format(model))) {
    abort(
      "model", "`{arg}` has format {format_values(model[['format']])}, but this version of",
      "steadyboost expects format {get_model_format(model)}. If it comes from a later version,",
      "upgrade."
    )
  }
  corrupt_field <- find_mistyped_field(model) %||% find_corrupt_field(model)
  if (!is.null(corrupt_field)) {
    abort("model", "`{arg}` is corrupt: `{corrupt_field}` is inconsistent with the other fields.")
  }
  model$schema <- c(list(names = model[["feature_names"]]), model$features)
  model
}

# The name of the first field with invalid values, if any. The types have been checked.
find_corrupt_field <- function(model) {
  objective <- model$params[["objective"]]
  if (length(objective) != 1 || is.null(objectives[[objective]])) {
    return("params$objective")
  }
  n_outputs <- length(model[["intercept"]])
  loss <- get_loss(objective)
  n_parallel <- model$params[["num_parallel_tree"]] %||% 1
  is_valid <- c(
    params = is_count(n_parallel) && n_parallel > 0 && is.atomic(unlist(model$params)),
    intercept = all(is.finite(model$intercept)) && is_valid_output_count(model$params, n_outputs),
    offset_intercept = all(is.finite(model[["offset_intercept"]])) &&
      length(model[["offset_intercept"]]) %in% c(0, n_outputs * isTRUE(model$needs_base_margin)),
    classes = length(model[["classes"]]) %in% c(0, if (loss %in% class_losses) max(n_outputs, 2)),
    targets = is.null(model[["targets"]]) || length(model$targets) == n_outputs,
    features = is_valid_features(model[["features"]], model[["feature_names"]]),
    terms = is_valid_terms(model[["terms"]]),
    needs_base_margin = isTRUE(model$needs_base_margin) || isFALSE(model$needs_base_margin)
  )
  best <- model[["best_iteration"]]
  if (all(is_valid)) {
    is_valid <- c(
      nrounds = is_count(model[["nrounds"]]) && has_all_rounds(model),
      best_iteration = is.null(best) || (is_count(best) && isTRUE(best <= model[["nrounds"]])),
      dart = is_valid_dart(model)
    )
  }
  if (!all(is_valid)) names(which(!is_valid))[[1]]
}

has_all_rounds <- function(model) {
  if (is_gblinear(model$params)) {
    return(is_valid_linear(model))
  }
  length(model[["trees"]][["start"]]) == model$nrounds * count_round_trees(model) + 1
}

is_count <- function(x) {
  length(x) == 1 && is_integral(x) && x >= 0
}

is_valid_output_count <- function(params, n_outputs) {
  loss <- get_loss(params$objective)
  if (loss %in% c("quantile", "expectile")) {
    return(is.numeric(get_alphas(params)) && length(get_alphas(params)) == n_outputs)
  }
  max_outputs <- if (loss %in% c("softmax", target_losses)) Inf else 1
  n_outputs >= 1 + (loss == "softmax") && n_outputs <= max_outputs
}

count_round_trees <- function(model) {
  length(model$intercept) * (model$params[["num_parallel_tree"]] %||% 1)
}

is_valid_features <- function(features, names) {
  if (!is.list(features) || !is.character(features$kind) || !is.list(features$levels)) {
    return(FALSE)
  }
  n <- length(features$kind)
  all(
    length(features$levels) == n, is.character(features$unit), length(features$unit) == n,
    typeof(unlist(features$levels, recursive = FALSE)) %in% c("character", "NULL"),
    features$unit[features$kind == "duration"] %in% names(unit_seconds),
    is.double(features$missing), length(features$missing) == 1,
    is.null(names) || (is.character(names) && length(names) == n),
    features$kind %in% c(names(kind_descriptions), "empty")
  )
}

get_default_rounds <- function(model) {
  model[["best_iteration"]] %||% model$nrounds
}
