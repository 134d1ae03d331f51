// Chooses a round's fixed point. The maximum magnitude sets the scale. The limb count leaves
// TYPICAL_BITS to a typical low-weight row, so that an outlier or uneven weights cannot round the
// other rows to zero. Rounding is to nearest, so equal gradients stay equal and no seed is needed.
#include "tree/gradient_quantizer.h"

constexpr int TYPICAL_BITS = 5;

// XGBoost requires an absolute gain of 1e-6. Here it is relative to the score of one typical row.
constexpr double MIN_GAIN = 1e-6;

double sb_geometric_mean(const sb_gradient_range *range, int64_t log_sum,
                         const sb_weight_stats *weights) {
  return range->n_nonzero ? sb_exp_magnitude(log_sum / range->n_nonzero) * weights->low_quantile
                          : INFINITY;
}

static int64_t count_limbs(int64_t max_abs, double typical) {
  int64_t bits = ((max_abs - sb_abs_bits(typical)) >> 52) + 1 + TYPICAL_BITS;
  return sb_min_i64(SB_MAX_LIMBS, sb_ceil_div(sb_max_i64(bits, 1), SB_LIMB_BITS));
}

sb_split_params sb_get_unscaled_params(const sb_params *params) {
  return (sb_split_params){
      .lambda = params->lambda,
      .alpha = params->alpha,
      .max_delta_step = params->max_delta_step > 0 ? params->max_delta_step : INFINITY,
      .min_hessian = params->min_child_weight,
      .max_cat_to_onehot = params->max_cat_to_onehot,
      .max_cat_threshold = params->max_cat_threshold};
}

// The squared-log and pseudo-Huber losses are scaled to a hessian of order 1 at the intercept, but
// it vanishes at margins far from the labels, such as those of a `base_margin`.
sb_split_params sb_get_split_params(const sb_params *params, const sb_loss_params *objective,
                                    const sb_gradient_range *range) {
  sb_split_params split = sb_get_unscaled_params(params);
  bool hessian_vanishes = params->loss == SB_SQUARED_LOG || params->loss == SB_PSEUDO_HUBER;
  if (!hessian_vanishes || params->custom || range->n_nonzero == 0) return split;
  double factor = sb_min(16 * sb_exp_magnitude(range->log_h / range->n_nonzero), 1);
  split.lambda *= factor;
  split.min_hessian *= sb_min(factor, objective->min_hessian_factor);
  return split;
}

static sb_tree_plan plan_tree(const sb_params *params, const sb_loss_params *objective,
                              const sb_gradient_range *range, int bits, int sum_bits,
                              bool counts_rows) {
  double max_g = sb_max(sb_from_bits((uint64_t)range->max_g), 1e-270);
  double max_h = sb_from_bits((uint64_t)range->max_h);
  // g_scale is proportional to the labels' unit, so that rescaled labels give the same trees.
  // h_scale is a power of two, so that integer hessians compare exactly with min_child_weight.
  sb_tree_plan plan = {.g_scale = (sb_pow2(bits) - 1) / max_g,
                       .h_scale = sb_get_scale(max_h, bits),
                       .g_sum = sb_get_sum_scale(max_g, sum_bits),
                       .h_sum = sb_get_sum_scale(max_h, sum_bits),
                       .params = sb_get_split_params(params, objective, range)};
  plan.score_unit = sb_unscale_gain(&plan, 1);
  sb_split_params *split = &plan.params;
  split->lambda *= plan.h_scale;
  split->alpha *= plan.g_scale;
  split->max_delta_step = split->max_delta_step * plan.g_scale / plan.h_scale;
  split->min_hessian = sb_max(split->min_hessian * plan.h_scale, 1);
  if (counts_rows) {
    split->min_rows = params->min_child_rows;
  } else if (params->min_child_rows > 1) {
    // All hessians are equal, so their sum is proportional to the row count.
    double row_hessian = (double)sb_quantize_hessian(max_h, plan.h_scale);
    split->min_hessian = sb_max(split->min_hessian, row_hessian * (double)params->min_child_rows);
  }
  return plan;
}

int32_t sb_plan_quantization(const sb_params *params, const sb_loss_params *objectives,
                             const sb_weight_stats *weights, bool counts_rows,
                             const sb_gradient_range *ranges, sb_tree_plan *plans,
                             double *min_gain) {
  int64_t n_limbs = 1;
  for (const sb_gradient_range *r = ranges; r < ranges + params->n_outputs; r++) {
    n_limbs = sb_max_i64(n_limbs, count_limbs(r->max_g, sb_geometric_mean(r, r->log_g, weights)));
    n_limbs = sb_max_i64(n_limbs, count_limbs(r->max_h, sb_geometric_mean(r, r->log_h, weights)));
  }
  int sum_bits = sb_get_term_bits(weights->n_positive);
  int bits = (int)sb_min_i64(n_limbs * SB_LIMB_BITS, sum_bits);
  for (int32_t k = 0; k < params->n_outputs; k++) {
    const sb_gradient_range *r = &ranges[k];
    plans[k] = plan_tree(params, &objectives[k], r, bits, sum_bits, counts_rows);
    double g = sb_geometric_mean(r, r->log_g, weights) * plans[k].g_scale;
    double h = sb_geometric_mean(r, r->log_h, weights) * plans[k].h_scale;
    min_gain[k] = r->n_nonzero ? MIN_GAIN * g * g / sb_max(h, 1) : INFINITY;
  }
  return (int32_t)sb_ceil_div(bits, SB_LIMB_BITS);
}
