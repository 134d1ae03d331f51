// Cox's partial likelihood, with Breslow's ties and row weights. Rows are sorted by descending
// time, so the risk set of a row is the prefix that ends with its tie.
#pragma once

#include "math/prefix_sum.h"
#include "math/special_functions.h"

typedef struct {
  const double *margin, *label, *weight;
  const uint32_t *order;
  const sb_tie *ties;
  int64_t reference_rows[3];  // with positive weights
  // By sorted position. `at_risk` becomes a prefix sum, and `g_sum` and `h_sum` suffix sums.
  double *hazard, *event;  // the relative hazard; the weight of an event, or 0 if censored
  sb_scan_value *at_risk, *g_sum, *h_sum;
  double *g, *h;  // by row
} sb_cox_args;

// Only differences of margins matter, so a multiple of 128 that brings the reference rows' median
// near 0 is subtracted from all. One outlier does not move that median. With margins clamped to
// +-300, sums of hazards and their inverse squares stay finite.
SB_MATH void sb_calc_cox_hazards(const sb_cox_args *args, int64_t first, int n) {
  double a = args->margin[args->reference_rows[0]];
  double b = args->margin[args->reference_rows[1]];
  double median = sb_clamp(args->margin[args->reference_rows[2]], sb_min(a, b), sb_max(a, b));
  double shift = rint(median / 128) * 128;
  double weight[SB_BLOCK];
  double *hazard = args->hazard + first;
  for (int i = 0; i < n; i++) {
    uint32_t row = args->order[first + i];
    weight[i] = args->weight ? args->weight[row] : 1.0;
    hazard[i] = args->margin[row] - shift;
    args->event[first + i] = args->label[row] > 0 ? weight[i] : 0.0;
  }
  SB_SIMD for (int i = 0; i < n; i++)
    hazard[i] = sb_exp(sb_clamp(hazard[i], -300, 300));
  for (int i = 0; i < n; i++) args->at_risk[first + i].real = weight[i] * hazard[i];
}

SB_MATH void sb_calc_cox_increments(const sb_cox_args *args, int64_t i) {
  double at_risk = sb_max(args->at_risk[args->ties[i].last].real, 1e-300);
  args->g_sum[i].real = args->event[i] / at_risk;
  args->h_sum[i].real = args->event[i] / at_risk / at_risk;
}

// The gradient pair before weighting. The earliest events have a hessian near 0, so its floor of
// |g| / 16 bounds the step of a leaf that holds only those.
SB_MATH void sb_calc_cox_gpair(const sb_cox_args *args, int64_t i) {
  uint32_t row = args->order[i];
  uint32_t tie = args->ties[i].first;
  double hazard = args->hazard[i];
  double expected = hazard * args->g_sum[tie].real;
  double weight = args->weight ? args->weight[row] : 1.0;
  double g = expected - (args->event[i] > 0 ? 1.0 : 0.0);
  args->g[row] = g;
  args->h[row] = sb_max(expected - weight * hazard * args->h_sum[tie].real * hazard, fabs(g) / 16);
}

// Replaces a hazard by the row's term of the negative log likelihood.
SB_MATH void sb_calc_cox_terms(const sb_cox_args *args, int64_t first, int n) {
  double at_risk[SB_BLOCK];
  double *hazard = args->hazard + first;
  const double *event = args->event + first;
  for (int i = 0; i < n; i++) at_risk[i] = args->at_risk[args->ties[first + i].last].real;
  SB_SIMD for (int i = 0; i < n; i++)
    hazard[i] = event[i] * sb_log(sb_max(at_risk[i] / hazard[i], 1e-300));
}
