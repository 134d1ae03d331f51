# Converts a model to a document that every XGBoost from 1.7 reads identically: DART's weights are
# folded into the leaves, a vector leaf remains one tree per output, and the intercept is a scalar.

# `options` holds the `format`, and the arguments of xgb_save().
export_model <- function(object, options) {
  model <- check_model(object, "model")
  check_expectiles(model$params)
  n_outputs <- length(model$intercept)
  objective <- export_objective(model$params, n_outputs)
  intercept <- export_intercept(model)
  export_booster <- if (is_gblinear(model$params)) export_linear else export_trees
  content <- export_booster(model, intercept$remainder, options)
  if (!get_loss(model$params$objective) %in% c(class_losses, log_losses)) {
    check_underflow(pmax(abs(model$intercept), content$max_magnitudes))
  }
  content[c("n_outputs", "base_score", "objective")] <- list(n_outputs, intercept$score, objective)
  if (!is.na(model$schema$missing)) {
    signal_warning(
      "missing", "XGBoost's models do not store `missing`. Pass it",
      "`missing = {model$schema$missing}` at each prediction."
    )
  }
  is_multiclass <- startsWith(model$params$objective, "multi:")
  learner <- list(
    attributes = export_attributes(object, content, options),
    feature_names = encode_strings(content$names, options$format),
    feature_types = as_items(as.character(content$types), options$format),
    gradient_booster = encode_booster(content, model$schema, options),
    learner_model_param = list(
      base_score = as_setting(intercept$score, length(intercept$score) > 1),
      boost_from_average = as_setting(0), num_class = as_setting(is_multiclass * n_outputs),
      num_feature = as_setting(content$n_features),
      num_target = as_setting(if (is_multiclass) 1 else n_outputs)
    ),
    objective = objective
  )
  list(learner = learner, version = as_items(c(3L, 1L, 0L), options$format))
}

# The `score`, and the `remainder` of each output's intercept, which is added to the first round.
# XGBoost before 3.1 silently reads a score of several values as 0.5, so outputs with different
# intercepts share a margin of 0, where float32 sums lose nothing of a small output to a large one.
# A model that needs a `base_margin` does not use its intercept; without one, XGBoost takes 0.
# XGBoost ignores `score` given a `base_margin`, so `remainder` holds all of an `offset_intercept`.
export_intercept <- function(model) {
  objective <- model$params$objective
  intercept <- get_base_intercept(model)
  has_rounds <- is_gblinear(model$params) || get_default_rounds(model) > 0
  is_uniform <- all(intercept == intercept[[1]])
  margin <- if (is_uniform) intercept[[1]] else if (has_rounds) 0 else intercept
  if (!is.null(model[["offset_intercept"]])) {
    if (!has_rounds) {
      abort("model", "`model` has no trees to store `offset_intercept` in. Save it as .rds.")
    }
    margin <- 0
  }
  score <- margin_to_score(margin, objective)
  remainder <- intercept - score_to_margin(score, objective)
  check_overflow(remainder)
  list(score = score, remainder = remainder)
}

check_overflow <- function(values) {
  if (!is_all_finite(as_float32(values))) abort_float32_range("large", "down")
}

abort_float32_range <- function(size, direction) {
  abort(
    "model", "`model` predicts values too {size} for XGBoost's float32. Scale the labels",
    "{direction}, or save it as .rds."
  )
}

# `magnitudes` has each output's largest summand: its intercept, a leaf value or a coefficient.
check_underflow <- function(magnitudes) {
  if (any(magnitudes > 0 & magnitudes < 1e-32, na.rm = TRUE)) abort_float32_range("small", "up")
}

export_linear <- function(model, remainder, options) {
  terms <- get_linear_terms(model$schema)
  coefficients <- get_coefs(model)
  max_magnitudes <- apply(abs(coefficients), 2, max)
  coefficients[1, ] <- coefficients[1, ] + remainder
  check_overflow(coefficients)
  n <- nrow(terms)
  list(
    n_features = n, names = if (!is.null(model$schema$names)) make.unique(terms$name),
    weights = as_float32(t(coefficients[c(seq_len(n) + 1, 1), , drop = FALSE])),
    nrounds = as.integer(get_default_rounds(model)), max_magnitudes = max_magnitudes
  )
}

encode_booster <- function(content, schema, options) {
  forest <- content$forest
  if (is.null(forest)) {
    model <- list(boosted_rounds = as_scalar(content$nrounds), weights = content$weights)
    return(list(model = model, name = as_scalar("gblinear")))
  }
  per_round <- forest$n_parallel * content$n_outputs
  model <- list(
    gbtree_model_param = lapply(
      list(num_parallel_tree = forest$n_parallel, num_trees = length(forest$outputs)), as_setting
    ),
    iteration_indptr = as_items(as.integer(0:forest$nrounds * per_round), options$format),
    tree_info = as_items(forest$outputs, options$format),
    trees = encode_trees(forest, content$n_features, options$format)
  )
  model$cats <- if (options$labels) encode_categories(schema, options$format)
  list(model = model, name = as_scalar("gbtree"))
}

# With these, XGBoost 3.1 and later match the categories of a Python data frame by label.
encode_categories <- function(schema, format) {
  if (any(is_coded(schema))) {
    abort("model", "`model` has codes and no labels. Pass them to `xgb_load()` as `levels`.")
  }
  if (all(lengths(schema$levels) == 0)) {
    return(NULL)
  }
  keys <- Map(schema$levels, schema$unit, f = function(labels, unit) {
    numbers <- if (unit %in% "number") suppressWarnings(as.numeric(labels))
    if (is_integral(numbers) && all(abs(numbers) < 2^53)) numbers else as_utf8(as.character(labels))
  })
  ranks <- lapply(keys, order, method = "radix")
  list(
    enc = lapply(keys, function(x) {
      if (is.numeric(x)) encode_number_labels(x, format) else encode_text_labels(x)
    }),
    feature_segments = c(0L, cumsum(lengths(keys))), sorted_idx = unlist(ranks) - 1L
  )
}

encode_text_labels <- function(labels) {
  bytes <- as.integer(charToRaw(paste(labels, collapse = "")))
  list(
    offsets = if (length(labels) > 0) c(0L, cumsum(nchar(labels, "bytes"))) else integer(),
    values = structure(bytes - 256L * (bytes > 127), marker = "i")
  )
}

# XGBoost's type 15 is int64.
encode_number_labels <- function(labels, format) {
  json <- as_verbatim(as_setting(sprintf("%.0f", labels), several = TRUE))
  values <- if (format == "json") json else structure(labels, marker = "L")
  list(type = as_scalar(15L), values = values)
}
