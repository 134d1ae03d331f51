// The accelerated failure time model: log(time) = margin + sigma * z, for a standard variable z. A
// label is an interval within [0, infinity]. Probabilities are computed as logs, from the nearer
// tail, so that the gradient of a row far from its prediction does not underflow.
#pragma once

#include "math/special_functions.h"

// In the order of `aft_loss_distribution` in R/params-table-objective.R.
typedef enum : int32_t { SB_AFT_NORMAL, SB_AFT_LOGISTIC, SB_AFT_EXTREME } sb_aft_kind;

typedef struct {
  double log_density;
  double slope, curvature;  // first and negated second derivative of the log density
  double log_tail;
} sb_aft_point;

// `log_tail` is log P(Z > z) if `upper`, else log P(Z < z).
SB_MATH sb_aft_point sb_eval_aft_point(sb_aft_kind kind, double z, bool upper) {
  double x = upper ? z : -z;
  if (kind == SB_AFT_NORMAL) {
    double log_small_tail = sb_log_normal_tail(fabs(z));
    double log_tail = x > 0 ? log_small_tail : sb_log1p(-sb_exp(log_small_tail));
    sb_aft_point point = {-0.5 * z * z - SB_LOG_SQRT_2PI, -z, 1, log_tail};
    return point;
  }
  if (kind == SB_AFT_LOGISTIC) {
    double e = sb_exp(-fabs(z));
    double softplus = sb_log1p(e);
    double r = 1.0 / (1.0 + e);
    sb_aft_point point = {-fabs(z) - 2 * softplus, (z > 0 ? e - 1 : 1 - e) * r, 2 * e * r * r,
                          -sb_max(x, 0) - softplus};
    return point;
  }
  double e = sb_exp(z);
  double log_cdf = sb_log(sb_max(1 - sb_exp(-e), 1e-300));
  log_cdf = e < 1e-4 ? z - e / 2 + e * e / 24 : log_cdf;
  sb_aft_point point = {z - e, 1 - e, e, upper ? -e : log_cdf};
  return point;
}

typedef struct {
  double loss, g, h;
} sb_aft_row;

// z is clamped to `max_abs_z`.
SB_MATH sb_aft_row sb_eval_aft_row(sb_aft_kind kind, double sigma, double margin, double lower,
                                   double upper, double max_abs_z) {
  double max_z = kind == SB_AFT_EXTREME ? sb_min(max_abs_z / 10, 600) : max_abs_z;
  double log_lower = sb_log(sb_max(lower, 1e-300));
  double low = lower > 0 ? (log_lower - margin) / sigma : -HUGE_VAL;
  double high = upper < INFINITY ? (sb_log(sb_min(upper, 1e300)) - margin) / sigma : INFINITY;
  double width = high - low;
  bool is_upper = low > -high;
  double near_z = sb_clamp(is_upper ? low : high, -max_abs_z, max_z);
  double far_z = sb_clamp(is_upper ? near_z + width : near_z - width, -2 * max_abs_z, max_z + 10);
  sb_aft_point near = sb_eval_aft_point(kind, near_z, is_upper);
  sb_aft_point far = sb_eval_aft_point(kind, far_z, is_upper);
  double has_far_end = width < INFINITY ? 1.0 : 0.0;
  double tail_fraction = 1 - has_far_end * sb_exp(far.log_tail - near.log_tail);
  double log_prob = near.log_tail + sb_log(sb_max(tail_fraction, 1e-300));
  double near_rate = sb_exp(near.log_density - log_prob);
  double far_rate = has_far_end * sb_exp(far.log_density - log_prob);
  double sign = is_upper ? 1.0 : -1.0;
  double g = sign * (far_rate - near_rate);
  double h = g * g - sign * (far_rate * far.slope - near_rate * near.slope);
  // If the interval is too narrow for a difference of tails, its probability is density * width.
  double width_term = width > 0 ? -sb_log(sb_clamp(width, 1e-300, 1)) : sb_log(sigma) + log_lower;
  bool is_point = width < 1e-7;
  // In the extreme value distribution's upper tail Newton's step is sigma at any distance. Beyond
  // z = 8, which is rare at an optimum, the hessian is lowered so that the step reaches z = 7.
  double step_factor = kind == SB_AFT_EXTREME ? sb_max(low - 7, 1) : 1;
  double is_bounded = sb_max(low, -high) > -HUGE_VAL ? 1.0 : 0.0;
  sb_aft_row row = {is_bounded * (is_point ? width_term - near.log_density : -log_prob),
                    is_bounded * (is_point ? near.slope : g) / sigma,
                    is_bounded * (is_point ? near.curvature : h) / (sigma * sigma * step_factor)};
  return row;
}
