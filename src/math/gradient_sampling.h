// Gradient-based sampling (MVS). A row's probability is min(norm / threshold, 1), and a sampled row
// has weight 1 / probability. The norm spans all outputs, so a round has one sample.
#pragma once

#include "math/gradient_range.h"
#include "math/random.h"

// Norms are counted in buckets, 16 per power of two, downwards from `norm_bound`.
enum { SB_NORM_BUCKETS = 1024, SB_BUCKET_SHIFT = 48 };

typedef struct {
  double g_scale, h_scale;  // applied to a row's gradient pairs before taking their norm
  double norm_bound;        // a power of two above every norm
  double threshold;
  uint64_t key;
} sb_mvs_params;

SB_MATH double sb_squared_norm(const sb_mvs_params *mvs, double g, double h) {
  return (g * mvs->g_scale) * (g * mvs->g_scale) + (h * mvs->h_scale) * (h * mvs->h_scale);
}

SB_MATH int32_t sb_get_norm_bucket(const sb_mvs_params *mvs, double norm) {
  int64_t distance = (sb_abs_bits(mvs->norm_bound) - sb_abs_bits(norm)) >> SB_BUCKET_SHIFT;
  return (int32_t)sb_min_i64(distance, SB_NORM_BUCKETS - 1);
}

// A row's weight: zero if it is not sampled.
SB_MATH double sb_draw_mvs_weight(const sb_mvs_params *mvs, int64_t row, double norm) {
  sb_row_sample sample = {mvs->key, sb_get_sample_threshold(norm / mvs->threshold)};
  double threshold = sb_max((double)(int64_t)sample.threshold, 1.0);
  return sb_is_row_sampled(sample, row) ? (double)SB_ALL_ROWS / threshold : 0.0;
}

// Scales one gradient pair, and returns its contribution to the range, with the weight included.
SB_MATH sb_gradient_range sb_scale_gpair(double weight, double *g, double *h) {
  *g *= weight;
  *h *= weight;
  int64_t mask = sb_abs_bits(*g) != 0 ? -1 : 0;
  sb_gradient_range range = {sb_abs_bits(*g), sb_abs_bits(*h), sb_log_magnitude(0, *g) & mask,
                             sb_log_magnitude(0, *h) & mask, -mask};
  return range;
}
