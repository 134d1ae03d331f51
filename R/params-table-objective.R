# The entries of the parameter table that are specific to some objectives, or to DART. `used_by`
# names those, and only their models store the default.

define_flag <- function(doc, default, ...) {
  define_integer(doc, default, max = 1, ...)
}

define_alphas <- function(description, used_by) {
  define_number(
    sprintf("The %s to predict: one or more, in increasing order.", description),
    max = 1, several = TRUE, used_by = used_by, only = TRUE
  )
}

# Those of XGBoost 3.2, and the hinge loss.
scale_pos_weight_objectives <- c(
  "binary:logistic", "binary:logitraw", "binary:hinge", "reg:logistic", "reg:squarederror",
  "reg:gamma"
)

list_objective_params <- function() {
  aft <- "survival:aft"
  list(
    huber_slope = define_number(
      "The residual at which the pseudo-Huber loss changes from quadratic to linear.", 1,
      min = 1 / limits$magnitude, max = limits$magnitude, used_by = "reg:pseudohubererror"
    ),
    quantile_alpha = define_alphas("quantiles", "reg:quantileerror"),
    expectile_alpha = define_alphas("expectiles", "reg:expectileerror"),
    tweedie_variance_power = define_number(
      "The variance is the mean to this power, which must be under 2.", 1.5,
      min = 1, max = 2, used_by = "reg:tweedie"
    ),
    aft_loss_distribution = define_choice(
      "The distribution of the log of the time.", c("normal", "logistic", "extreme"), "normal",
      used_by = aft
    ),
    aft_loss_distribution_scale = define_number(
      "The scale of that distribution.", 1,
      min = 1e-6, max = 1e6, used_by = aft
    )
  )
}

list_ranking_params <- function() {
  rankers <- c("rank:pairwise", "rank:ndcg", "rank:map")
  list(
    lambdarank_pair_method = define_choice(
      'All pairs with one of the top documents (`"topk"`), or random ones for each (`"mean"`).',
      c("topk", "mean"), "topk",
      used_by = rankers
    ),
    lambdarank_num_pair_per_sample = define_integer(
      "The number of top documents (32 by default), or of random pairs (1).",
      min = 1, max = 2^20
    ),
    lambdarank_normalization = define_flag(
      "Normalizes gradients, so that queries with many pairs do not dominate.", 1,
      used_by = rankers
    ),
    lambdarank_score_normalization = define_flag(
      "Divides a pair's gradient by the distance between its margins.", 1,
      used_by = rankers
    ),
    lambdarank_unbiased = define_flag(
      "Treats labels as clicks and rows as in display order, and learns each position's bias.", 0,
      used_by = rankers
    ),
    lambdarank_bias_norm = define_number("Shrinks those biases towards 1.", 1, used_by = rankers),
    ndcg_exp_gain = define_flag(
      "The gain is `2^label - 1` instead of `label`.", 1,
      used_by = rankers
    )
  )
}

list_dart_params <- function() {
  specs <- list(
    rate_drop = define_number("The probability that a round drops an earlier tree.", 0, max = 1),
    one_drop = define_flag("Drops at least one tree.", 0),
    skip_drop = define_number("The probability that a round drops no tree.", 0, max = 1),
    sample_type = define_choice(
      "Whether trees are dropped uniformly or by weight.", c("uniform", "weighted"), "uniform"
    ),
    normalize_type = define_choice(
      "Whether a new tree has the weight of one dropped tree, or of all dropped trees.",
      c("tree", "forest"), "tree"
    )
  )
  lapply(specs, c, list(used_by = "dart", only = TRUE))
}

#' Objectives
#'
#' The values of `objective`. The intercept is the constant that minimizes the loss, unless
#' `base_score` is given.
#'
#' | Objective | Label | Response |
#' |---|---|---|
#' | `reg:squarederror` | Numbers | Mean |
#' | `reg:absoluteerror` | Numbers | Median |
#' | `reg:pseudohubererror` | Numbers | Between those two, by `huber_slope` |
#' | `reg:squaredlogerror` | Above -1 | The value whose `log1p()` is the mean one |
#' | `reg:quantileerror` | Numbers | A column for each `quantile_alpha` |
#' | `reg:expectileerror` | Numbers | A column for each `expectile_alpha` |
#' | `reg:gamma` | Above 0 | Mean, with a log link |
#' | `reg:tweedie`, `count:poisson` | 0 or more | Likewise; an offset is a `base_margin` |
#' | `reg:logistic`, `binary:logistic` | 0 to 1, or two classes | Probability |
#' | `binary:logitraw` | Likewise | Log odds |
#' | `binary:hinge` | 0 or 1, or two classes | 0 or 1 |
#' | `multi:softprob`, `multi:softmax` | Classes | Probabilities; the class |
#' | `rank:ndcg`, `rank:map`, `rank:pairwise` | Relevance, in queries | A score to order by |
#' | `survival:cox` | `Surv()`, or times, negative if censored | Relative hazard |
#' | `survival:aft` | `Surv()`, or lower and upper bounds | Time |
#'
#' @section Several targets:
#' With a matrix as `label`, the objectives down to `binary:hinge`, except for quantiles and
#' expectiles, fit each column, and predictions have those columns. Each has separate trees, unless
#' `multi_strategy = "multi_output_tree"` makes all outputs, also classes and quantiles, share their
#' splits. A shared split on a factor separates one level from the rest.
#'
#' @section Where they differ from XGBoost's:
#' * Quantile and expectile responses are sorted within each row, so they never cross. Margins are
#'   not. A leaf takes the weighted quantile of its rows' errors.
#' * The pseudo-Huber and squared-log losses take steps that cannot overshoot. For trees they are
#'   scaled up until the hessian at the intercept is near 1, so that `lambda` and `min_child_weight`
#'   mean the same for large labels as for small ones.
#' * Steps are safeguarded far from the optimum. A gamma, Tweedie or Poisson leaf stays within a few
#'   units of its exact minimizer, even if that exceeds Poisson's default `max_delta_step` of 0.7;
#'   any other value is a strict limit. Without `max_delta_step`, a logistic or softmax leaf is at
#'   most 16.
#' * For trees, the Poisson and Tweedie losses are scaled up if the positive labels are far below 1.
#' * The linear booster starts its bias from the labels if `base_margin` is far from them.
#' * Cox's model has Breslow's ties, and weights count in the risk sets, as in `survival::coxph()`.
#'   It uses only the order of the times, so a `Surv()` may hold 0 and negative times.
#' * The intercepts of `survival:aft`, `binary:logitraw` and `binary:hinge` are fitted.
#' * A position's bias stays between 0.01 and 100. It is in the model's `position_bias`.
#'
#' @seealso [xgb_params], [xgb_metrics], and [xgb_train()] for custom objectives.
#' @examples
#' d <- xgb_dmatrix(cars["speed"], label = cars$dist)
#' params <- list(objective = "reg:quantileerror", quantile_alpha = c(0.1, 0.5, 0.9), max_depth = 2)
#' model <- xgb_train(params, d, nrounds = 20, nthread = 2)
#' predict(model, data.frame(speed = c(10, 20)))
#' @name xgb_objectives
NULL
