# Converts objectives and intercepts to and from XGBoost's model files.

# The parameter blocks of an objective, with XGBoost's defaults; NULL if XGBoost lacks the
# objective. Each version of XGBoost requires the blocks that it defines, and ignores others.
get_objective_blocks <- function(objective) {
  switch(objective,
    "rank:pairwise" = , "rank:ndcg" = , "rank:map" = list(
      lambda_rank_param = list(fix_list_weight = 0, num_pairsample = 1),
      lambdarank_param = list(
        lambdarank_bias_norm = 1, lambdarank_normalization = 1,
        lambdarank_num_pair_per_sample = unset_count, lambdarank_pair_method = "topk",
        lambdarank_score_normalization = 1, lambdarank_unbiased = 0, ndcg_exp_gain = 1
      )
    ),
    "reg:squarederror" = , "reg:squaredlogerror" = , "reg:logistic" = , "reg:gamma" = ,
    "binary:logistic" = , "binary:logitraw" = list(reg_loss_param = list(scale_pos_weight = 1)),
    "reg:pseudohubererror" = list(pseudo_huber_param = list(huber_slope = 1)),
    "reg:quantileerror" = list(quantile_loss_param = list(quantile_alpha = 0.5)),
    "reg:expectileerror" = list(expectile_loss_param = list(expectile_alpha = 0.5)),
    "reg:tweedie" = list(tweedie_regression_param = list(tweedie_variance_power = 1.5)),
    "count:poisson" = list(poisson_regression_param = list(max_delta_step = 0.7)),
    "survival:aft" = list(
      aft_loss_param = list(aft_loss_distribution = "normal", aft_loss_distribution_scale = 1)
    ),
    "multi:softmax" = , "multi:softprob" = list(softmax_multiclass_param = list(num_class = 0)),
    "reg:absoluteerror" = , "binary:hinge" = , "survival:cox" = list()
  )
}

unset_count <- 2^32 - 1

# The parameters in a file's `objective` that are not at their defaults.
import_objective <- function(object) {
  objective <- sub("^reg:linear$", "reg:squarederror", get_string(object, "name"))
  blocks <- get_objective_blocks(objective)
  if (is.null(blocks)) {
    abort("model", "Its objective {format_values(objective)} is not one that steadyboost knows.")
  }
  params <- list(objective = objective)
  for (block in setdiff(names(blocks), c("lambda_rank_param", "softmax_multiclass_param"))) {
    defaults <- blocks[[block]]
    for (name in intersect(names(defaults), names(get_member(object, block)))) {
      value <- get_string(object[[block]], name)
      if (is.numeric(defaults[[name]])) {
        value <- vapply(parse_numbers(value), find_shortest_decimal, 0)
      }
      is_custom_value <- !identical(value, defaults[[name]]) && is_valid_param(value, name)
      if (endsWith(name, "_alpha") || is_custom_value) params[[name]] <- value
    }
  }
  params
}

# XGBoost accepts values that check_param() rejects, such as `scale_pos_weight = 0`. Predictions do
# not depend on them.
is_valid_param <- function(value, name) {
  checked <- tryCatch(
    check_param(value, param_table[[name]], name),
    steadyboost_error_param = function(e) NULL
  )
  !is.null(checked)
}

# Responses are sorted within a row only if the alphas are ascending. XGBoost 3.2 allows any order.
has_sorted_alphas <- function(params) !is.unsorted(get_alphas(params), strictly = TRUE)

# The shortest decimal with the same float32 value: 0.699999988 becomes 0.7.
find_shortest_decimal <- function(x) {
  if (!is.finite(x) || x == trunc(x)) {
    return(x)
  }
  candidates <- as.numeric(sprintf("%.*g", 1:9, x))
  c(candidates[as_float32(candidates) == as_float32(x)], x)[[1]]
}

export_objective <- function(params, n_outputs) {
  params$num_class <- n_outputs
  blocks <- get_objective_blocks(params$objective) %||%
    abort("model", 'XGBoost has no objective "{params$objective}", so it cannot load this model.')
  # With this flag XGBoost would require the position biases, which only training reads.
  params$lambdarank_unbiased <- NULL
  blocks <- lapply(blocks, function(defaults) {
    Map(defaults, names(defaults), f = function(default, name) {
      as_setting(params[[name]] %||% default, endsWith(name, "_alpha"))
    })
  })
  c(list(name = as_scalar(params$objective)), blocks)
}

as_setting <- function(x, several = FALSE) {
  if (!is.character(x)) {
    x <- if (is_integral(x) && all(abs(x) < 2^32)) sprintf("%.0f", x) else sprintf("%.9g", x)
  }
  as_scalar(if (several) sprintf("[%s]", paste(x, collapse = ",")) else x)
}

# In XGBoost, each expectile's margin but the first encodes the gap to the previous expectile.
check_expectiles <- function(params) {
  if (length(params[["expectile_alpha"]]) > 1) {
    abort(
      "model", "Several expectiles in one model cannot be exchanged, since their margins mean",
      "something else to XGBoost. Train a model for each."
    )
  }
}

# The link between `base_score` and the intercept in XGBoost's files.
get_score_link <- function(objective) {
  link <- loss_table$link[[get_loss_code(objective) + 1L]]
  if (link %in% c("logit", "log") && objective != "binary:logitraw") link else "identity"
}

# From version 3.2 on, XGBoost keeps a probability this far from 0 and 1.
min_base_probability <- 1e-6

# `is_clamped` selects the scores to which that applies.
clamp_base_score <- function(score, objective, is_clamped) {
  if (get_score_link(objective) != "logit") {
    return(score)
  }
  clamped <- pmin(pmax(score, min_base_probability), 1 - min_base_probability)
  replace(score, is_clamped, clamped[is_clamped])
}

# The intercept for a file's `base_score`. The trees were fitted with the clamping of XGBoost's
# `version`. If all training counts were 0, XGBoost's margin is -Inf; it becomes a finite margin
# whose response is also 0.
import_intercept <- function(score, objective, version) {
  is_clamped <- score %in% 0:1 | (isTRUE(version >= 302) & score >= 0 & score <= 1) %in% TRUE
  intercept <- score_to_margin(clamp_base_score(score, objective, is_clamped), objective)
  intercept[score %in% 0 & intercept == -Inf] <- -1000
  if (all(is.finite(intercept))) intercept else abort_corrupt("base_score")
}

# Each step rounds as in XGBoost, which matters for probabilities near 1.
score_to_margin <- function(score, objective) {
  score <- as_float32(score)
  as_float32(switch(get_score_link(objective),
    logit = -log(pmax(as_float32(as_float32(1 / score) - 1), 0)),
    log = log(pmax(score, 0)),
    identity = score
  ))
}

# The `base_score` nearest to `margin` in the range that every version of XGBoost accepts.
margin_to_score <- function(margin, objective) {
  clamp <- function(limit) pmin(pmax(margin, -limit), limit)
  as_float32(switch(get_score_link(objective),
    logit = stats::plogis(clamp(13)),
    log = exp(clamp(80)),
    identity = margin
  ))
}
