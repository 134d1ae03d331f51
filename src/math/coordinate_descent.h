// Coordinate descent on a quadratic model of the loss. A term is the bias, a numeric feature or a
// category's indicator.
//
// A term's values are multiplied by its `unit`, the power of two that brings their maximum under 1.
// One fixed-point scale then serves the sums of all terms, provided that the gradients stay within
// `g_bound`. An epoch in which one exceeds it is repeated with a higher bound.
#pragma once

#include "math/fixed_point.h"

// A term's column. Zeros change no sum, so no result depends on whether they are stored.
typedef struct sb_term {  // nvcc 13.0 aborts on a std::vector of an untagged struct
  const double *values;   // null if all are 1; NaN counts as zero
  const int32_t *rows;    // ascending; null if every row has an entry
  int64_t n;
} sb_term;

// The parameters of one output in one epoch.
typedef struct {
  double eta, lambda, alpha;  // the penalties are multiplied by the sum of weights
  double g_bound;
  sb_sum_scale g, h;
} sb_update_params;

// The derivatives of the loss along one term.
typedef struct {
  sb_sum g, h;
} sb_coord_gradient;

// The accumulator for the segments of one column.
typedef struct {
  sb_coord_gradient gradient;
  double coefficient;  // before the step
  int64_t term;
} sb_coord_slot;

// Work on the entries [first, end). A job without a slot sums an entire column, computes its step
// and updates the residuals. Other jobs update the residuals from `update_slot`, or add to
// `sum_slot`, or, for two dense columns, do both.
typedef struct {
  int32_t update_term, sum_term;  // terms, or -1
  int32_t update_slot, sum_slot;
  int32_t first, end;
  int32_t n_prerequisites;  // jobs that must complete before this one starts
} sb_linear_job;

SB_MATH double sb_nan_to_zero(double x) { return sb_is_nan(x) ? 0.0 : x; }

SB_MATH void sb_add_coord_gradient(sb_coord_gradient *gradient, const sb_update_params *params,
                                   double g, double h, double x) {
  sb_sum_add(&gradient->g, g * x, params->g);
  sb_sum_add(&gradient->h, h * x * x, params->h);
}

SB_MATH void sb_merge_coord_gradient(sb_coord_gradient *gradient, sb_coord_gradient other) {
  sb_sum_merge(&gradient->g, other.g);
  sb_sum_merge(&gradient->h, other.h);
}

// A custom objective drops a row by giving it a negative hessian.
SB_MATH double sb_zero_if_dropped(double value, double h) { return h < 0 ? 0.0 : value; }

// A row's gradient after a step. A result beyond `bound` is counted and replaced by 0.
SB_MATH double sb_update_residual(double g, double h, double x, double step, double bound,
                                  int64_t *n_overflows) {
  double updated = g + h * x * step;
  bool is_in_range = fabs(updated) <= bound;
  *n_overflows += is_in_range ? 0 : 1;
  return is_in_range ? updated : 0.0;
}

// `eta` times the soft-thresholded Newton step for values scaled by `unit`: the coefficient changes
// by step * unit. The bias, term 0, has no penalty.
SB_MATH double sb_calc_coord_delta(const sb_update_params *params, const sb_coord_slot *slot,
                                   double unit) {
  double h = sb_sum_to_double(slot->gradient.h, params->h);
  if (h <= 0) return 0;
  double lambda = slot->term == 0 ? 0 : sb_min(params->lambda * unit * unit, 1e300);
  double alpha = slot->term == 0 ? 0 : params->alpha * unit;
  double current = slot->coefficient / unit;
  double g = sb_sum_to_double(slot->gradient.g, params->g) + lambda * current;
  h += lambda;
  double target = current * h - g;
  if (fabs(target) > alpha) return params->eta * -(g + (target > 0 ? alpha : -alpha)) / h;
  // With `eta` < 1 the coefficient would never reach 0, so it is zeroed once it is negligible.
  return params->eta > 0 && fabs(current) * h < 0x1p-52 * alpha ? -current : params->eta * -current;
}

// The absolute change of the coefficient, by which the greedy and thrifty selectors rank terms.
SB_MATH int64_t sb_calc_update_magnitude(const sb_update_params *params, const sb_coord_slot *slot,
                                         double unit) {
  return sb_abs_bits(sb_calc_coord_delta(params, slot, unit) * unit);
}
