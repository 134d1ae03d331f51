# The parameter presets that xgb_fit() tries. A preset is a list of parameters without `eta`. The
# presets' names are stored in `trials$shape`.

# `user_params` override every preset. Without trials, the first preset is used.
make_presets <- function(data, user_params, can_encode) {
  if (is_gblinear(user_params)) {
    return(list(linear = user_params))
  }
  common <- get_common_params(data, user_params)
  is_large <- nrow(data) >= fit_config$large_rows
  presets <- if (any(c("max_depth", "max_leaves", "grow_policy") %in% names(user_params))) {
    list(given = if (isTRUE(user_params[["max_leaves"]] > 0)) make_lossguide(0) else list())
  } else if (is_large) {
    list(large = c(make_lossguide(96), lambda = 30))
  } else {
    make_sized_presets(data, user_params, common)
  }
  # If levels explain most of the response, one-hot or partition splits beat target encoding.
  # Without target encoding, one-hot splits are the more robust of the two.
  one_hot <- list(max_cat_to_onehot = limits$levels + 1)
  if (can_encode) {
    base <- c(get_small_preset(presets), list(colsample_bynode = 1))
    presets$levels <- c(base, one_hot)
    presets$sets <- if (!is_large) make_partition_preset(base)
  } else if (needs_categorical_choice(data, names(user_params))) {
    presets <- lapply(presets, c, one_hot)
    presets$sets <- if (!is_large) make_partition_preset(get_small_preset(presets))
  }
  lapply(presets, function(preset) Reduce(utils::modifyList, list(common, preset, user_params)))
}

get_small_preset <- function(presets) {
  presets[["small"]] %||% presets[[1]]
}

# `preset` with xgb_train()'s partition splits on factors.
make_partition_preset <- function(preset) {
  utils::modifyList(
    preset, list(max_cat_to_onehot = NULL, max_cat_threshold = param_defaults$max_cat_threshold)
  )
}

# `preset` with xgb_train()'s `max_bin` and `colsample_bytree`. Fewer than 50 rounds neither average
# out sampling noise nor reliably offer each node its best column, so they disable all sampling.
make_fine_preset <- function(preset, user_params, nrounds = Inf) {
  if (is_gblinear(user_params)) {
    return(preset)
  }
  names <- c("max_bin", "colsample_bytree", if (nrounds < 50) c("colsample_bynode", "subsample"))
  utils::modifyList(preset, param_defaults[setdiff(names, names(user_params))])
}

# xgb_train()'s defaults, but for `min_child_weight`, which depends on the scale of the weights.
make_baseline_preset <- function(user_params) {
  params <- list(max_bin = param_defaults$max_bin, min_child_weight = 0.01)
  utils::modifyList(make_partition_preset(params), user_params)
}

# Sampling columns by tree bounds the time for wide data.
get_common_params <- function(data, user_params) {
  is_tall <- nrow(data) > 2e4
  is_uniform <- identical(user_params[["sampling_method"]], "uniform")
  list(
    subsample = if (nrow(data) < 30) 1 else if (is_uniform) 0.7 else 0.35,
    sampling_method = "gradient_based",
    colsample_bytree = min(max(signif(sqrt(200 / ncol(data)), 2), 0.1), 1),
    colsample_bynode = if (ncol(data) <= 2) 1 else if (is_tall || ncol(data) == 3) 0.7 else 0.5,
    lambda = 3, min_child_weight = 0.01, max_bin = if (is_tall) 256 else 64
  )
}

make_lossguide <- function(leaf_count) {
  list(grow_policy = "lossguide", max_leaves = round(leaf_count), max_depth = 12)
}

make_sized_presets <- function(data, user_params, common) {
  size_factor <- max(1, sqrt(nrow(data) / 5000))
  depth <- 7 + findInterval(nrow(data), c(3e4, 1e5))
  presets <- list(
    medium = make_lossguide(14 * size_factor), small = make_lossguide(5 * sqrt(size_factor)),
    deep = list(max_depth = depth, lambda = 1, subsample = max(0.6, common$subsample))
  )
  # Small data benefits from few bins and, if features are correlated, from random forest sampling.
  if (nrow(data) < 5000) {
    presets$small$max_bin <- 24
    presets$random <- if (ncol(data) > 5) {
      list(
        max_depth = 6, colsample_bynode = min(0.15, signif(4 / ncol(data), 2)),
        subsample = if (nrow(data) < 30) 1 else 0.5, sampling_method = "uniform"
      )
    }
  }
  is_allowed <- !any(c("multi_strategy", "monotone_constraints") %in% names(user_params)) &&
    !has_other_booster(user_params)
  if (is_allowed && nlevels(xgb_info(data, "label")) %in% 3:limits$leaf_outputs) {
    presets$shared <- c(presets$medium, multi_strategy = "multi_output_tree", lambda = 0.5)
  }
  presets
}

has_other_booster <- function(params) {
  (params[["booster"]] %||% "gbtree") != "gbtree"
}
