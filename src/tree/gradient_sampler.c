// Finds the threshold at which the rows' sampling probabilities sum to `subsample` of the rows. It
// depends only on integer counts of norms, so all devices agree; any threshold gives unbiased sums.
#include "tree/gradient_sampler.h"

// The weight of a typical hessian relative to a typical gradient, which keeps the probability of a
// well-fitted row above zero. XGBoost uses sqrt(0.1) of the raw hessian, which depends on units.
constexpr double HESSIAN_WEIGHT = 0.3;

static sb_mvs_params choose_scales(const sb_params *params, const sb_weight_stats *weights,
                                   const sb_gradient_range *ranges) {
  sb_gradient_range all = {};
  for (int32_t k = 0; k < params->n_outputs; k++) sb_merge_range(&all, ranges[k]);
  double max_g = sb_max(sb_from_bits((uint64_t)all.max_g), 1e-270);
  double max_h = sb_max(sb_from_bits((uint64_t)all.max_h), 1e-270);
  double g_per_h =
      sb_geometric_mean(&all, all.log_g, weights) / sb_geometric_mean(&all, all.log_h, weights);
  sb_mvs_params mvs = {.g_scale = 1 / max_g};
  mvs.h_scale = sb_min(HESSIAN_WEIGHT * g_per_h / max_g, 1 / max_h);
  mvs.norm_bound = sb_pow2(sb_ceil_log2(params->n_outputs) + 1);
  return mvs;
}

static double get_expected_rows(const sb_mvs_params *mvs, const int64_t *counts, double threshold) {
  double n = 0;
  for (int64_t c = 0; c < SB_NORM_BUCKETS; c++) {
    int64_t middle = sb_abs_bits(mvs->norm_bound) - ((2 * c + 1) << (SB_BUCKET_SHIFT - 1));
    if (counts[c]) n += (double)counts[c] * sb_min(sb_from_bits((uint64_t)middle) / threshold, 1);
  }
  return n;
}

sb_status sb_sample_by_gradient(const sb_grower *grower, int64_t round, sb_weight_stats *weights,
                                sb_gradient_range *ranges) {
  const sb_params *params = grower->params;
  sb_mvs_params mvs = choose_scales(params, weights, ranges);
  int64_t counts[SB_NORM_BUCKETS];
  SB_TRY(grower->backend->gradient.count_norms(grower->state, &mvs, counts));
  double target = params->subsample * (double)weights->n_positive;
  // Bisects the bits of a double, which are approximately linear in its logarithm.
  int64_t low = sb_abs_bits(mvs.norm_bound * sb_pow2(-70));
  int64_t high = sb_abs_bits(mvs.norm_bound * sb_pow2(34));
  while (high - low > (int64_t)1 << (SB_BUCKET_SHIFT - 6)) {
    int64_t middle = low + (high - low) / 2;
    double n_expected = get_expected_rows(&mvs, counts, sb_from_bits((uint64_t)middle));
    *(n_expected > target ? &low : &high) = middle;
  }
  mvs.threshold = sb_from_bits((uint64_t)high);
  mvs.key = sb_make_rng_key(params->seed, SB_RNG_ROWS, round);
  weights->low_quantile = 1;
  return grower->backend->gradient.sample_gradients(grower->state, &mvs, ranges);
}
