# Loss parameters that are on the scale of the residuals, which xgb_fit() estimates unless they are
# given. Pilot trials alternate with fitting the parameter to their out-of-fold margins. The core
# computes every sum, exp and log, so the estimates have the same bits on all platforms.

scale_config <- list(
  max_pilots = 4, pilot_eta = 0.3, pilot_options = list(nrounds = 200, stopping_rounds = 10),
  # An estimate has converged when it changes by less than this ratio.
  tolerance = 1.3,
  # Times the median absolute residual: 1.35 standard deviations of normal errors, Huber's choice.
  huber_multiple = 2,
  # From 1/128 to 15, in steps of 6 to 12%. Each is exact in binary.
  aft_scales = as.vector(outer(8:15 / 8, 2^(-7:3)))
)

# The name of the parameter to estimate, or NULL.
get_scale_name <- function(user_params) {
  name <- objectives[[user_params$objective]]$parameter
  estimable <- setdiff(c("aft_loss_distribution_scale", "huber_slope"), names(user_params))
  if (isTRUE(name %in% estimable)) name
}

# `task$user_params`, with an estimate of the parameter `name`.
add_loss_scale <- function(task, name, folds) {
  fields <- get_state(task$data)$fields
  user_params <- task$user_params
  is_huber <- name == "huber_slope"
  user_params[[name]] <- if (is_huber) fit_huber_slope(fields) else param_defaults[[name]]
  pilots <- list(get_small_preset(make_presets(task$data, user_params, task$can_encode)))
  pilots$baseline <- if (!is_gblinear(user_params)) make_baseline_preset(user_params)
  pilots <- lapply(pilots, function(preset) {
    preset[c("eval_metric", "disable_default_eval_metric")] <- NULL
    with_eta(preset, scale_config$pilot_eta)
  })
  folds <- utils::head(folds, fit_config$nfold)
  for (iteration in seq_len(if (length(folds) > 0) scale_config$max_pilots else 0)) {
    trials <- run_trials(task, pilots, folds, scale_config$pilot_options)
    best <- find_best_trial(trials)
    pilot <- pilots[[best]]
    held_out <- lapply(fields, take_rows, unlist(folds))
    held_out$base_margin <- do.call(rbind, lapply(seq_along(folds), function(k) {
      as.matrix(take_rows(predict_fold_margins(task, trials[[best]], k), folds[[k]]))
    }))
    scale <- if (is_huber) fit_huber_slope(held_out) else fit_aft_scale(held_out, pilot)
    user_params[[name]] <- scale
    if (max(scale, pilot[[name]]) < scale_config$tolerance * min(scale, pilot[[name]])) {
      break
    }
    pilots <- list(replace(pilot, name, scale))
  }
  user_params
}

# A multiple of the median absolute deviation of the residuals, or of the mean one if it is 0.
fit_huber_slope <- function(fields) {
  residuals <- as.matrix(fields$label - (fields$base_margin %||% 0))
  medians <- apply(residuals, 2, fit_median, fields$weight)
  deviations <- as.vector(abs(residuals - rep(medians, each = nrow(residuals))))
  weight <- rep(fields$weight, ncol(residuals))
  scale <- fit_median(deviations, weight)
  if (scale == 0) scale <- fit_mean(deviations, weight)
  slope <- if (scale > 0) scale_config$huber_multiple * scale else param_defaults$huber_slope
  min(max(slope, 1 / limits$magnitude), limits$magnitude)
}

# The maximum likelihood scale given `fields$base_margin`, profiled over a constant shift.
# The profile is unimodal, so this is a binary search for the change in the sign of its slope.
fit_aft_scale <- function(fields, params) {
  data <- make_constant_data(fields)
  compute_loss <- function(index) {
    params$aft_loss_distribution_scale <- scale_config$aft_scales[[index]]
    min(train_constant(data, params, 8, evals = list(train = data))$evaluation_log[[2]])
  }
  low <- 1
  high <- length(scale_config$aft_scales)
  while (low < high) {
    middle <- (low + high) %/% 2
    if (compute_loss(middle + 1) <= compute_loss(middle)) low <- middle + 1 else high <- middle
  }
  scale_config$aft_scales[[low]]
}
