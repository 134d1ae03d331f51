# Constant-only fits, whose sums the core computes reproducibly, and the averaging of models.

# The intercept of a model of `x` under `objective`.
fit_location <- function(x, weight, objective) {
  on.exit(clear_recovery(), add = TRUE)
  data <- xgb_dmatrix(matrix(FALSE, length(x)), as.vector(x), weight)
  params <- list(objective = objective, seed = 0, device = "cpu", nthread = 1)
  xgb_train(params, data, 0, verbose = 0)$intercept
}

fit_mean <- function(x, weight = NULL) {
  fit_location(x, weight, "reg:squarederror")
}

fit_median <- function(x, weight = NULL) {
  fit_location(x, weight, "reg:absoluteerror")
}

# An xgb_dmatrix with these `fields`, which include a `base_margin`, and one constant feature.
make_constant_data <- function(fields) {
  frame <- as_frame(matrix(FALSE, NROW(fields$base_margin)), "data")
  new_dmatrix(list(frame = frame, fields = fields, missing = NA_real_))
}

# Runs Newton steps on `data` from make_constant_data(), under the loss of `params`.
train_constant <- function(data, params, nrounds, evals = list()) {
  on.exit(clear_recovery(), add = TRUE)
  inherited <- c("num_class", "scale_pos_weight", "device", "nthread")
  inherited <- intersect(c(inherited, names(list_objective_params())), names(params))
  newton_params <- c(params[inherited], list(
    objective = sub("logitraw", "logistic", sub("softmax", "softprob", params$objective)),
    eta = 1, lambda = 0, min_child_weight = 0, seed = 0,
    max_delta_step = if (get_loss(params$objective) %in% c(class_losses, log_losses)) 0.7 else 0
  ))
  xgb_train(newton_params, data, nrounds, evals, verbose = 0)
}

# A `base_margin` replaces the intercept, but an offset is added to one. Returns that intercept as
# `shift`, its sum with the offset as `margin`, and the `fitted` responses.
fit_offset_intercept <- function(fields, params) {
  data <- make_constant_data(fields)
  constant <- train_constant(data, params, 50)
  zero <- matrix(0, 1, length(constant$intercept))
  shift <- as.vector(predict(constant, matrix(FALSE), "margin", base_margin = zero))
  margin <- check_margin_shape(fields$base_margin, length(shift), "`data`", constant)
  list(
    shift = shift, margin = margin + rep(shift, each = nrow(data)),
    fitted = predict(constant, data, device = params$device, nthread = params[["nthread"]])
  )
}

# The mean of models that share their intercept and features, with the first one's parameters. Their
# rounds are interleaved, so the first half of the result is the mean of their first halves.
average_models <- function(models) {
  model <- models[[1]]
  if (length(models) == 1) {
    return(model)
  }
  trees <- divide_leaves(Reduce(concat_trees, lapply(models, `[[`, "trees")), length(models))
  progress <- unlist(lapply(models, function(x) (seq_len(x$nrounds) - 0.5) / x$nrounds))
  tree_order <- order(rep(progress, each = count_round_trees(model)), method = "radix")
  model$trees <- slice_trees(trees, tree_order, model$features)
  model$nrounds <- length(progress)
  model$evaluation_log <- as_log(numeric(), NULL, model$nrounds)
  model
}
