# DART's tree weights. `trees$weight` holds a model's unscaled leaf values. `trees$value` holds them
# times the tree weights after the last round, quantized as src/tree/dart.h describes.

is_dart <- function(params) {
  identical(params[["booster"]], "dart")
}

quantize_values <- function(x, quantum) {
  if (is.null(quantum) || is.null(x)) x else round(x / quantum) * quantum
}

# The quantization step `quantum`, and `recomputes_margins`: whether margins may leave the range in
# which sums of its multiples are exact. Only the training rows with a positive `weight` affect the
# step, and `recomputes_margins` changes no result.
plan_dart_grid <- function(job, params, init_model, weight = job$datasets[[1]]$weight) {
  training <- job$datasets[[1]]
  rows <- if (is.null(weight)) seq_len(training$n_rows) else which(weight > 0)
  has_link <- get_loss(params$objective) %in% c(class_losses, rank_losses, log_losses) &&
    !params$custom
  label_range <- if (!has_link) find_field_range(training, "label", weight)
  # A custom loss may have a link, unless its labels are too small for that.
  may_link <- has_link || params$custom && (max(abs(label_range)) > 1e-3 || all(label_range == 0))
  span <- range(
    if (may_link) -32, if (has_link) 32, label_range,
    find_field_range(training, "base_margin", weight),
    if (!has_link) c(params[["base_score"]], init_model[["intercept"]])
  )
  max_margin <- max(4 * max(abs(span)) + 1024 * diff(span), 1e-200)
  exact_step <- max(2^(ceiling(log2(max_margin)) - 52), init_model[["dart"]][["quantum"]])
  resolution <- min(if (may_link) 1 else Inf, if (!has_link) find_resolution(training, rows))
  if (exact_step > resolution * 2^-12) {
    return(list(quantum = 2^(floor(log2(max(resolution, 1e-190))) - 36), recomputes_margins = TRUE))
  }
  offsets <- unlist(lapply(job$datasets, find_field_range, "base_margin"))
  prior_leaves <- init_model[["trees"]][["value"]][init_model[["trees"]][["feature"]] < 0]
  is_inexact <- max(abs(c(0, offsets, 16 * prior_leaves))) > 2^52 * exact_step
  list(quantum = exact_step, recomputes_margins = isTRUE(is_inexact))
}

# The quantization grid of each fold, or of the job if it has no folds.
list_dart_grids <- function(job, params) {
  if (is.null(job[["folds"]])) {
    return(list(job[c("quantum", "recomputes_margins")]))
  }
  lapply(job$folds, function(fold) plan_dart_grid(job, params, NULL, fold$train))
}

count_field_columns <- function(dataset, name) {
  length(dataset[[name]]) / dataset$n_rows
}

# A field with one column applies to all outputs, and a missing field is 0.
get_field_column <- function(dataset, name, column, rows) {
  column <- min(column, count_field_columns(dataset, name))
  if (column == 0) 0 else dataset[[name]][(column - 1) * dataset$n_rows + rows]
}

# The range of a field's finite values in the rows with a positive `weight`, or NULL. range() would
# copy the field.
find_field_range <- function(dataset, name, weight = NULL) {
  stop_on_failure(.Call(ffi_find_range, list(
    run = new_run_config(1), values = dataset[[name]], weight = weight, row_count = dataset$n_rows
  )))
}

# The smallest difference of residuals that the leaves must resolve: the minimum gap between the
# 32-quantiles of a sample's distinct `label - base_margin`, over all outputs. Inf if there is none.
find_resolution <- function(dataset, rows) {
  select_evenly <- function(x, n) x[round(seq(1, length(x), length.out = min(n, length(x))))]
  list_residuals <- function(column, rows) {
    residuals <- get_field_column(dataset, "label", column, rows) -
      get_field_column(dataset, "base_margin", column, rows)
    sort(unique(residuals[is.finite(residuals)]))
  }
  column_count <- max(vapply(c("label", "base_margin"), count_field_columns, 0, dataset = dataset))
  min(vapply(seq_len(column_count), FUN.VALUE = 0, function(column) {
    residuals <- list_residuals(column, select_evenly(rows, 4096))
    # A sample that is dominated by a few values may lack the rare ones.
    if (length(residuals) < 33) residuals <- list_residuals(column, rows)
    quantiles <- select_evenly(residuals, 33)
    gaps <- diff(quantiles)
    is_rounding_error <- gaps < 2^-48 * abs(quantiles[-1])
    min(gaps[!is_rounding_error], Inf)
  }))
}

# The trees for a range from check_rounds(). At DART's best round they have that round's weights.
get_active_trees <- function(model, rounds) {
  best <- model[["dart"]][["best_weights"]]
  is_best <- length(best) > 0 && length(best) == rounds[[2]] * count_round_trees(model)
  if (!is_best || rounds[[2]] == model$nrounds) {
    return(model$trees)
  }
  check_tree_weights(model$trees)
  scale_leaves(model$trees, best, model$dart[["quantum"]])
}

# The weights of the trees up to a round; NULL without DART.
get_dart_weights <- function(model, round) {
  dart <- model[["dart"]]
  n_trees <- round * count_round_trees(model)
  is_best <- n_trees > 0 && length(dart[["best_weights"]]) == n_trees
  if (is_best) dart$best_weights else dart[["weights"]][seq_len(n_trees)]
}

# Prepares a model for continuing with DART: every tree is quantized to the job's `quantum`.
as_dart <- function(init_model, quantum) {
  check_tree_weights(init_model$trees)
  if (is.null(init_model[["dart"]])) {
    init_model$trees <- reset_unscaled_leaves(init_model$trees)
    init_model$dart <- list(weights = rep(1, length(init_model$trees$start) - 1))
  }
  init_model$dart$quantum <- quantum
  init_model$trees <- scale_leaves(init_model$trees, init_model$dart$weights, quantum)
  init_model$intercept <- quantize_values(init_model$intercept, quantum)
  init_model
}

# The `dart` field of a model. If the best round is in the initial model, its weights are kept.
make_dart_state <- function(fit, job) {
  best <- if (fit$best_round > job$first_round) {
    fit$best_weights
  } else if (fit$best_round > 0) {
    get_dart_weights(job$init_model, fit$best_round)
  }
  list(weights = fit$tree_weights, best_weights = best, quantum = fit$quantum)
}

# find_mistyped_field() has checked the types.
is_valid_dart <- function(model) {
  dart <- model[["dart"]]
  if (is.null(dart)) {
    return(!is_dart(model$params))
  }
  n_trees <- length(model[["trees"]][["start"]]) - 1
  all(is.finite(c(dart$weights, dart[["best_weights"]], dart[["quantum"]]))) &&
    length(dart$weights) == n_trees && length(dart[["best_weights"]]) <= n_trees &&
    isTRUE((dart[["quantum"]] %||% 1) > 0)
}
