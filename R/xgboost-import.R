# Converts an XGBoost document to a model.

# With `should_warn`, labels that cannot be used raise a warning.
import_model <- function(document, should_warn) {
  content <- c(read_content(document), should_warn = should_warn)
  read_embedded_model(content) %||% convert_content(content)
}

convert_content <- function(content) {
  metadata <- read_metadata(content)
  params <- import_objective(content$objective)
  check_expectiles(params)
  has_trees <- !is.null(content$forest)
  # XGBoost's linear models start every output from the first score.
  base_score <- content$base_score[if (has_trees) TRUE else 1]
  intercept <- import_intercept(base_score, params$objective, content$version)
  params$num_class <- if (startsWith(params$objective, "multi:")) content$n_outputs
  is_same_task <- identical(metadata$params[["objective"]], params$objective) &&
    identical(metadata$n_outputs, content$n_outputs)
  booster <- (if (has_trees) import_trees else import_linear)(content, metadata)
  best <- if (has_trees) read_best_round(content$attributes, booster$nrounds)
  params <- import_params(c(params, booster$params), if (is_same_task) metadata$params)
  model <- list(
    format = model_format, params = params[names(params) != "custom"],
    custom_objective = is_same_task && isTRUE(metadata$custom_objective),
    nrounds = as.integer(booster$nrounds),
    feature_names = booster$schema$names, features = as_stored_features(booster$schema),
    classes = if (is_same_task) metadata$classes, targets = if (is_same_task) metadata$targets,
    intercept = rep_len(intercept, content$n_outputs),
    needs_base_margin = isTRUE(metadata$needs_base_margin), trees = booster$trees,
    dart = booster$dart, linear = booster$linear, position_bias = NULL,
    evaluation_log = as_log(numeric(), NULL, booster$nrounds),
    best_iteration = best$round, best_score = best$score
  )
  structure(model, class = "xgb_model")
}

# The content of a document, independent of its format and version. It has either a `forest` (see
# read_forest()) or linear `weights`.
read_content <- function(document) {
  document <- get_member(document, "Model") %||% document
  learner <- get_member(document, "learner")
  if (!is.list(learner)) {
    abort("model", "It has no `learner`, so it is not a model that XGBoost saved.")
  }
  param <- get_list(learner, "learner_model_param")
  content <- list(
    n_features = get_count(param, "num_feature"),
    n_outputs = max(get_count(param, "num_class", 0), get_count(param, "num_target", 1), 1),
    base_score = as_float32(parse_numbers(get_string(param, "base_score"))),
    names = get_strings(learner, "feature_names"), types = get_strings(learner, "feature_types"),
    objective = get_list(learner, "objective"), attributes = get_member(learner, "attributes"),
    version = sum(get_numbers(document, "version")[1:2] * c(100, 1))
  )
  check_limit(content$n_features, xgboost_limits$features, "features")
  check_limit(content$n_outputs, limits$classes, "outputs")
  check_import_memory(content$n_features, "features")
  check_member("num_feature", content$n_features > 0)
  check_member("base_score", length(content$base_score) %in% c(1, content$n_outputs))
  check_member("feature_names", length(content$names) %in% c(0, content$n_features))
  check_member("feature_types", length(content$types) %in% c(0, content$n_features))
  c(content, read_booster(get_list(learner, "gradient_booster"), content))
}

# From XGBoost 3.4 on, DART is a "gbtree" that has weights.
read_booster <- function(booster, content) {
  name <- get_string(booster, "name")
  if (!name %in% c("gbtree", "dart", "gblinear")) {
    abort("model", "Its booster {format_values(name)} is not supported.")
  }
  model <- get_list(if (name == "dart") get_list(booster, "gbtree") else booster, "model")
  if (name == "gblinear") {
    rounds <- as_indices(get_numbers(model, "boosted_rounds"), "boosted_rounds")
    return(list(weights = as_floats(get_numbers(model, "weights")), nrounds = c(rounds, 1L)[[1]]))
  }
  forest <- read_forest(model, content$n_outputs)
  scales <- as_floats(get_numbers(if (name == "dart") booster else model, "weight_drop"))
  if (name == "dart" || length(scales) > 0) {
    check_member("weight_drop", length(scales) == length(forest$outputs) && is_all_finite(scales))
    forest$scales <- scales
  }
  list(forest = forest, cats = get_member(model, "cats"))
}

# The weights are ordered by feature and then output, with the bias last.
import_linear <- function(content, metadata) {
  n <- content$n_features
  weight_count <- (n + 1) * content$n_outputs
  weights <- content$weights
  if (length(weights) == 0 && content$nrounds == 0) {
    check_limit(weight_count, xgboost_limits$values, "coefficients")
    check_import_memory(weight_count, "coefficients")
    weights <- numeric(weight_count)
  }
  check_member("weights", length(weights) == weight_count && is_all_finite(weights))
  check_limit(content$nrounds, xgboost_limits$trees, "rounds")
  coefficients <- matrix(weights, n + 1, byrow = TRUE)[c(n + 1, seq_len(n)), , drop = FALSE]
  content$types <- NULL
  list(
    params = list(booster = "gblinear"), nrounds = content$nrounds,
    schema = import_schema(content, metadata),
    linear = as_linear_state(coefficients, content$nrounds)
  )
}

# `best_iteration` is 0-based. Version 1.7 stores its last round there even without early stopping.
read_best_round <- function(attributes, nrounds) {
  get_number <- function(name) {
    text <- get_member(attributes, name)
    if (is_string(text)) parse_numbers(repair_utf8(text))[1]
  }
  round <- get_number("best_iteration") + 1
  score <- get_number("best_score")
  if (isTRUE(round %in% seq_len(nrounds - is.null(score) * (nrounds > 0)))) {
    list(round = as.integer(round), score = score)
  }
}

# `exported` are the parameters in the metadata, if XGBoost continued a model from this package.
import_params <- function(params, exported) {
  structural <- c(
    "booster", "num_parallel_tree", "multi_strategy", "num_class", "base_score", "sample_type",
    "normalize_type", "rate_drop", "one_drop", "skip_drop"
  )
  # Only training requires increasing quantiles in (0, 1), so placeholders are resolved instead.
  alphas <- params[["quantile_alpha"]]
  params$quantile_alpha <- if (!is.null(alphas)) seq_along(alphas) / (length(alphas) + 1)
  tryCatch(
    {
      params <- resolve_params(params, inherited = exported[setdiff(names(exported), structural)])
      if (!is.null(alphas)) {
        params$quantile_alpha <- check_param(alphas, param_table$quantile_alpha, "quantile_alpha")
      }
      params
    },
    steadyboost_error_param = function(e) abort("model", "{conditionMessage(e)}")
  )
}
