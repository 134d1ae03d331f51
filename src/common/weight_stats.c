// Single passes over labels and weights, outside the boosting loop.
#include "common/weight_stats.h"

#include "common/thread_pool.h"

SB_INLINE double sum_terms(const double *x, const double *weight, int64_t n) {
  double max_term = 0;
  for (int64_t i = 0; i < n; i++)
    max_term = sb_max(max_term, fabs(weight ? x[i] * weight[i] : x[i]));
  sb_sum_scale scale = sb_get_sum_scale(max_term, sb_get_term_bits(n));
  int64_t high = 0;
  int64_t low = 0;
#pragma omp simd reduction(+ : high, low)
  for (int64_t i = 0; i < n; i++) {
    double term = weight ? x[i] * weight[i] : x[i];
    high += sb_get_high_limb(term, scale);
    low += sb_get_low_limb(term, scale);
  }
  return sb_sum_to_double((sb_sum){high, low}, scale);
}

// Each call is inlined without a branch on `weight`, so that its loops vectorise.
double sb_weighted_sum(const double *x, const double *weight, int64_t n) {
  return weight ? sum_terms(x, weight, n) : sum_terms(x, nullptr, n);
}

sb_weight_stats sb_get_weight_stats(const double *weight, int64_t n) {
  if (!weight) return (sb_weight_stats){n, (double)n, 1, 1, {0, n / 2, n - 1}};
  sb_weight_stats stats = {.total = sb_weighted_sum(weight, nullptr, n)};
  int64_t exponent_counts[2048] = {};
  for (int64_t i = 0; i < n; i++) {
    exponent_counts[sb_abs_bits(weight[i]) >> 52] += weight[i] > 0;
    if (stats.n_positive == 0) stats.sample_rows[0] = stats.sample_rows[1] = i;
    if (weight[i] > 0 && i <= n / 2) stats.sample_rows[1] = i;
    if (weight[i] > 0) stats.sample_rows[2] = i;
    stats.n_positive += weight[i] > 0;
    stats.max = sb_max(stats.max, weight[i]);
  }
  int exponent = 1;
  for (int64_t n_below = exponent_counts[0]; exponent < 2046; exponent++) {
    n_below += exponent_counts[exponent];
    if (n_below > stats.n_positive / 100) break;
  }
  stats.low_quantile = sb_pow2(exponent - 1023);
  return stats;
}

enum { BUCKET_BITS = 11, BUCKETS = 1 << BUCKET_BITS, TASK_ROWS = 1 << 17 };

typedef struct {
  const double *x, *weight;
  int64_t n;
  double scale;  // of the weights
  uint64_t low;  // the smallest key of the first bucket
  int shift;
  int64_t *sums;  // [thread][bucket]
} bucket_job;

static void sum_buckets(void *argument, int64_t task, int thread) {
  const bucket_job job = *(const bucket_job *)argument;
  int64_t *sums = job.sums + (int64_t)thread * BUCKETS;
  int64_t end = sb_min_i64((task + 1) * TASK_ROWS, job.n);
  for (int64_t i = task * TASK_ROWS; i < end; i++) {
    uint64_t bucket = (sb_to_sort_key(job.x[i]) >> job.shift) - (job.low >> job.shift);
    if (bucket < BUCKETS) sums[bucket] += sb_round((job.weight ? job.weight[i] : 1) * job.scale);
  }
}

// Radix selection: each pass sums the weights of a key range by leading bits, and the next pass
// refines the bucket that contains the quantile.
double sb_weighted_quantile(sb_context *ctx, const double *x, const double *weight, int64_t n,
                            double max_weight, double alpha) {
  int64_t n_sums = (int64_t)(n > TASK_ROWS ? ctx->n_threads : 1) * BUCKETS;
  int64_t *sums = SB_NEW(ctx, int64_t, n_sums);
  if (!sums) return 0;
  double scale = sb_get_scale(max_weight, sb_get_term_bits(n));
  bucket_job job = {.x = x, .weight = weight, .n = n, .scale = scale, .sums = sums};
  int64_t target = -1;
  for (job.shift = 5 * BUCKET_BITS; job.shift >= 0; job.shift -= BUCKET_BITS) {
    memset(sums, 0, (size_t)n_sums * sizeof *sums);
    if (sb_parallel_for(ctx, sb_ceil_div(n, TASK_ROWS), sum_buckets, &job) != SB_OK) return 0;
    int64_t total = 0;
    for (int64_t i = BUCKETS; i < n_sums; i++) sums[i % BUCKETS] += sums[i];
    for (int64_t i = 0; i < BUCKETS; i++) total += sums[i];
    if (target < 0) target = sb_max_i64((int64_t)(alpha * (1 - 1e-12) * (double)total), 1);
    uint64_t bucket = 0;
    for (; sums[bucket] < target; bucket++) target -= sums[bucket];
    job.low += bucket << job.shift;
  }
  sb_free(ctx, sums);
  return sb_from_sort_key(job.low);
}
