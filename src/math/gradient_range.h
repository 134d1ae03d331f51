// Statistics of one output's gradient magnitudes, from which their fixed-point scale is chosen.
#pragma once

#include "math/scalar.h"

typedef struct {
  int64_t max_g, max_h;  // sb_abs_bits() of the weighted values
  int64_t log_g, log_h;  // sums of unweighted sb_log_magnitude() over the `n_nonzero` rows
  int64_t n_nonzero;     // rows whose weighted gradient is not 0
} sb_gradient_range;

// 256 * log2(max(|x|, min_magnitude)) plus a constant; the log is accurate to 0.1. The minimum
// keeps rows that a bounded loss has already fitted from increasing the required precision.
SB_MATH int64_t sb_log_magnitude(double min_magnitude, double x) {
  return sb_max_i64(sb_abs_bits(x), sb_abs_bits(min_magnitude)) >> 44;
}

SB_MATH double sb_exp_magnitude(int64_t log_size) { return sb_from_bits((uint64_t)log_size << 44); }

SB_MATH void sb_merge_range(sb_gradient_range *range, sb_gradient_range other) {
  range->max_g = sb_max_i64(range->max_g, other.max_g);
  range->max_h = sb_max_i64(range->max_h, other.max_h);
  range->log_g += other.log_g;
  range->log_h += other.log_h;
  range->n_nonzero += other.n_nonzero;
}

// Multiplies n gradient pairs by their rows' weights, or by 1 if `weights` is null, and adds them
// to `range`. A row of weight 0 gets zeros even if its pair has overflowed.
SB_MATH void sb_weight_gpairs(double min_magnitude, int n, const double *__restrict__ weights,
                              double *__restrict__ g, double *__restrict__ h,
                              sb_gradient_range *range) {
  sb_gradient_range sum = *range;
  for (int i = 0; i < n; i++) {
    double weight = weights ? weights[i] : 1;
    uint64_t weight_mask = sb_to_mask(weight > 0);
    double gradient = sb_from_bits(sb_to_bits(g[i]) & weight_mask);
    double hessian = sb_from_bits(sb_to_bits(h[i]) & weight_mask);
    int64_t nonzero_mask = (int64_t)sb_to_mask(sb_abs_bits(gradient * weight) != 0);
    g[i] = gradient * weight;
    h[i] = hessian * weight;
    sb_gradient_range row = {sb_abs_bits(g[i]), sb_abs_bits(h[i]),
                             sb_log_magnitude(min_magnitude, gradient) & nonzero_mask,
                             sb_log_magnitude(min_magnitude, hessian) & nonzero_mask,
                             -nonzero_mask};
    sb_merge_range(&sum, row);
  }
  *range = sum;
}
