# Valid labels, random parameters and applicable metrics for each objective.

# The objectives that take a label matrix.
target_objectives <- names(objectives)[vapply(names(objectives), get_loss, "") %in% target_losses]

# The data fields of `objective`, with labels that increase with `signal`.
make_task_fields <- function(objective, signal, n_classes = 3,
                             query_starts = seq(1, length(signal), 15)) {
  n <- length(signal)
  quantile <- rank(signal, ties.method = "first") / (n + 1)
  time <- signif(exp(signal / 2), 2)
  censored <- replace(runif(n) < 0.3, c(1, n), FALSE)
  label <- switch(sub("^(multi|binary):.*", "\\1", objective),
    "reg:logistic" = quantile,
    "reg:squaredlogerror" = 10 * exp(signal),
    "reg:gamma" = exp(signal / 2),
    "reg:tweedie" = exp(signal / 2) * (runif(n) < 0.6),
    "count:poisson" = as.numeric(rpois(n, exp(signal / 2))),
    binary = ,
    "rank:map" = as.numeric(quantile > 0.6),
    multi = floor(quantile * n_classes),
    "rank:ndcg" = ,
    "rank:pairwise" = floor(quantile^2 * 4),
    "survival:cox" = ifelse(censored, -1, 1) / time,
    "survival:aft" = NULL,
    signal
  )
  Filter(Negate(is.null), list(
    label = label,
    qid = if (startsWith(objective, "rank:")) findInterval(seq_len(n), query_starts),
    label_lower_bound = if (is.null(label)) time * ifelse(censored, sample(0:2, n, TRUE) / 2, 1),
    label_upper_bound = if (is.null(label)) time * ifelse(censored, sample(c(2, Inf), n, TRUE), 1)
  ))
}

# The required parameters of `objective`.
get_task_params <- function(objective) {
  c(list(objective = objective), switch(objective,
    "reg:quantileerror" = list(quantile_alpha = c(0.2, 0.7)),
    "reg:expectileerror" = list(expectile_alpha = c(0.2, 0.7))
  ))
}

get_task_metrics <- function(objective) {
  errors <- c("rmse", "mae", "mphe")
  binary <- c("logloss", "error", "error@0.3", "auc", "aucpr")
  switch(sub("^multi:.*", "multi", objective),
    multi = c("mlogloss", "merror", "auc", "aucpr"),
    "reg:quantileerror" = c(errors, "quantile"),
    "reg:expectileerror" = c(errors, "expectile"),
    "reg:squaredlogerror" = c(errors, "rmsle", "mape"),
    "reg:gamma" = c("rmsle", "mape", "gamma-nloglik", "gamma-deviance"),
    "reg:tweedie" = ,
    "count:poisson" = c("rmsle", "poisson-nloglik", "tweedie-nloglik", "tweedie-nloglik@1"),
    "reg:logistic" = c(errors, binary),
    "binary:logistic" = ,
    "binary:logitraw" = ,
    "binary:hinge" = c(binary, "ams", "ams@0.25"),
    "rank:map" = c("map", "map@3-", "pre@2", "ndcg@5", "auc", "aucpr"),
    "rank:ndcg" = ,
    "rank:pairwise" = c("ndcg", "ndcg-", "ndcg@3", "auc"),
    "survival:cox" = "cox-nloglik",
    "survival:aft" = c("aft-nloglik", "interval-regression-accuracy"),
    errors
  )
}

draw_objective_params <- function(objective) {
  alphas <- sort(sample(c(0.05, 0.3, 0.5, 0.9), sample_one(1:3)))
  ranking <- list(
    lambdarank_pair_method = sample_or_null(0.5, "mean"),
    lambdarank_unbiased = sample_or_null(0.4, 1),
    lambdarank_num_pair_per_sample = sample_or_null(0.6, c(1, 3, 50)),
    ndcg_exp_gain = sample_or_null(0.3, 0),
    lambdarank_normalization = sample_or_null(0.3, 0),
    lambdarank_score_normalization = sample_or_null(0.3, 0)
  )
  switch(sub("^rank:.*", "rank", objective),
    "reg:quantileerror" = list(quantile_alpha = alphas),
    "reg:expectileerror" = list(expectile_alpha = alphas),
    "reg:pseudohubererror" = list(huber_slope = sample_or_null(0.5, c(0.1, 5))),
    "reg:tweedie" = list(tweedie_variance_power = sample_or_null(0.5, c(1, 1.2, 1.9))),
    "survival:aft" = list(
      aft_loss_distribution = sample_one(c("normal", "logistic", "extreme")),
      aft_loss_distribution_scale = sample_or_null(0.5, c(0.5, 2))
    ),
    rank = ranking
  )
}

# `is_ordered` is FALSE for the categorical features.
draw_growth_params <- function(is_ordered) {
  p <- length(is_ordered)
  leaves <- if (draw_bernoulli(0.3)) {
    list(
      max_leaves = sample_one(c(1, 2, 5, 31, 100)), grow_policy = sample_or_null(0.7, "lossguide")
    )
  }
  dart <- if (draw_bernoulli(0.2)) {
    list(
      booster = "dart", rate_drop = sample_one(c(0, 0.3, 1)), one_drop = sample_or_null(0.5, 1),
      skip_drop = sample_or_null(0.2, 0.3), sample_type = sample_or_null(0.5, "weighted"),
      normalize_type = sample_or_null(0.5, "forest")
    )
  }
  c(leaves, dart, list(
    monotone_constraints = if (draw_bernoulli(0.25)) sample(-1:1, p, TRUE) * is_ordered,
    interaction_constraints = if (draw_bernoulli(0.2)) lapply(
      1:3, function(i) which(runif(p) < 0.5 | seq_len(p) == p) - 1
    ),
    num_parallel_tree = sample_or_null(0.15, 2:3),
    multi_strategy = sample_or_null(0.4, "multi_output_tree")
  ))
}

# Asymmetric squared error, with twice the weight where `preds` exceeds the label.
compute_custom_gradient <- function(preds, dtrain) {
  label <- xgb_info(dtrain, "label")
  hess <- 1 + (preds > label)
  list(grad = hess * (preds - label), hess = hess)
}
