// Statistics of row weights, and order-independent sums on the host.
#pragma once

#include "common/context.h"
#include "math/fixed_point.h"

typedef struct {
  int64_t n_positive;
  double total, max;
  double low_quantile;     // a power of two <= 99% of the positive weights
  int64_t sample_rows[3];  // the first, a middle and the last row with a positive weight
} sb_weight_stats;

// Null weights are all 1.
sb_weight_stats sb_get_weight_stats(const double *weight, int64_t n);

// The sum of x[i] * weight[i], with at least 60 bits below its largest term, for any row order.
double sb_weighted_sum(const double *x, const double *weight, int64_t n);

// The smallest x whose cumulative weight fraction reaches `alpha`. Zero if the context fails.
double sb_weighted_quantile(sb_context *ctx, const double *x, const double *weight, int64_t n,
                            double max_weight, double alpha);
