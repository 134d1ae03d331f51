// The bounds on a node's Newton step, by loss.
#include "tree/leaf_safeguard.h"

// For the logistic and softmax losses without `max_delta_step`. At the default `eta` a leaf then
// moves the log odds by under 5, from which the next rounds converge.
constexpr double MAX_LOGIT_STEP = 16;

// For the Tweedie family: how far a step may be from the node's exact minimizer.
constexpr double MAX_STEP_ERROR = 2;

// The default `max_delta_step` of "count:poisson", in R/params-resolve.R.
constexpr double POISSON_MAX_STEP = 0.7;

// A difference of gradient sums under this fraction of |g| is rounding error.
constexpr double CANCELLATION_LIMIT = 1e-10;

typedef struct {
  double step;
  bool is_upper_bound;  // the labels sum to 0 within rounding error, so the minimizer may be lower
} exact_step;

// With variance power p, g = fitted - observed and h = (2 - p) fitted + (p - 1) observed, where
// fitted = sum(mu^(2 - p)) and observed = sum(y mu^(1 - p)). The minimizer is a step of
// log(observed / fitted). Adding `lambda` to both agrees with Newton's step to first order.
static exact_step compute_exact_step(const sb_params *params, const sb_split_params *split,
                                     sb_gpair sums) {
  double power = params->loss == SB_GAMMA     ? 2
                 : params->loss == SB_POISSON ? 1
                                              : params->loss_parameters[0];
  double h = params->loss == SB_POISSON ? sums.h * sb_exp(-params->loss_parameters[0]) : sums.h;
  double g = copysign(sb_max(fabs(sums.g) - split->alpha, 0), sums.g);
  double rounding_error = sb_max(CANCELLATION_LIMIT * fabs(g), 1e-300);
  double fitted = sb_max(h + (power - 1) * g, rounding_error);
  double observed = sb_max(h - (2 - power) * g, rounding_error);
  return (exact_step){sb_log(observed + split->lambda) - sb_log(fitted + split->lambda),
                      observed == rounding_error};
}

// A node whose labels are all 0 has no finite minimizer and is common in ordinary data, so it
// descends faster than by Newton's step only as far as the root does.
static double bound_tweedie_step(const sb_params *params, const sb_split_params *split,
                                 double newton_step, sb_gpair node_sums, sb_gpair root_sums) {
  exact_step exact = compute_exact_step(params, split, node_sums);
  // The limit on how much shorter than exact a negative step may be. At a constant 3.5, held-out
  // Tweedie loss on labels that are 90% zeros rose by 4%.
  double max_shortfall = 2.5 + 2 * fabs(newton_step);
  double step = sb_clamp(newton_step, exact.step - MAX_STEP_ERROR,
                         exact.step + (exact.step < 0 ? max_shortfall : MAX_STEP_ERROR));
  if (exact.is_upper_bound)
    step = sb_min(newton_step, compute_exact_step(params, split, root_sums).step + max_shortfall);
  bool is_default_limit = params->loss == SB_POISSON && split->max_delta_step == POISSON_MAX_STEP;
  return is_default_limit ? step : sb_clamp(step, -split->max_delta_step, split->max_delta_step);
}

double sb_compute_leaf_weight(const sb_params *params, const sb_split_params *split,
                              sb_gpair node_sums, sb_gpair root_sums, bool is_root) {
  double step = sb_calc_weight(split, node_sums.g, node_sums.h);
  // A root of this family moves even under `min_child_weight`, since moving restores its hessian.
  if (sb_has_flag(params->loss, SB_TWEEDIE_FAMILY) && !params->custom)
    return bound_tweedie_step(params, split, step, node_sums, root_sums);
  if (is_root && node_sums.h < split->min_hessian) return 0;
  bool has_logit_link = sb_has_link(params->loss, SB_LINK_LOGIT) || sb_is_multiclass(params->loss);
  bool is_bounded = has_logit_link && !params->custom && params->max_delta_step == 0;
  return is_bounded ? sb_clamp(step, -MAX_LOGIT_STEP, MAX_LOGIT_STEP) : step;
}
