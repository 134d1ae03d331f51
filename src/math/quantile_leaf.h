// Leaf values for the quantile losses: the weighted quantile of each leaf's residuals. Rows are
// sorted by leaf, and then by ascending residual.
#pragma once

#include "math/prefix_sum.h"
#include "math/random.h"

typedef struct {
  int64_t n_rows;
  const double *margin, *label, *weight;
  double alpha, weight_scale;
  sb_row_sample sample;
  const int32_t *row_leaf;     // by row: its leaf before pruning
  const int32_t *merged_leaf;  // by node: itself, or the ancestor that replaces it after pruning
  int32_t *leaf;               // by row
  double *residual;            // by row
  const uint32_t *order;
  sb_scan_value *weight_sum;  // by sorted position; becomes a prefix sum
  double *values;             // by node; NaN for one with no rows
} sb_quantile_args;

SB_MATH void sb_store_residual(const sb_quantile_args *args, int64_t row) {
  args->residual[row] = args->label[row] - args->margin[row];
  args->leaf[row] = args->merged_leaf[args->row_leaf[row]];
}

SB_MATH void sb_store_weight(const sb_quantile_args *args, int64_t i) {
  bool is_uniform = !args->weight && args->sample.threshold == SB_ALL_ROWS;
  uint32_t row = is_uniform ? 0 : args->order[i];
  double weight = args->weight ? args->weight[row] : 1.0;
  bool in_sample = is_uniform || (weight > 0 && sb_is_row_sampled(args->sample, row));
  int64_t quantized = sb_max_i64(sb_round(weight * args->weight_scale), 1);
  args->weight_sum[i].integer = in_sample ? quantized : 0;
}

SB_MATH int64_t sb_find_leaf_start(const sb_quantile_args *args, int64_t node) {
  int64_t low = 0;
  for (int64_t high = args->n_rows; low < high;) {
    int64_t middle = (low + high) / 2;
    bool before = args->leaf[args->order[middle]] < node;
    low = before ? middle + 1 : low;
    high = before ? high : middle;
  }
  return low;
}

// The residual at the first position in [low, high] whose `weight_sum` reaches `weight`.
SB_MATH double sb_find_residual(const sb_quantile_args *args, int64_t low, int64_t high,
                                int64_t weight) {
  while (low < high) {
    int64_t middle = (low + high) / 2;
    bool before = args->weight_sum[middle].integer < weight;
    low = before ? middle + 1 : low;
    high = before ? high : middle;
  }
  return args->residual[args->order[low]];
}

// A quantile between two rows, such as the median of an even count, is their mean.
SB_MATH void sb_select_quantile(const sb_quantile_args *args, int64_t node) {
  int64_t begin = sb_find_leaf_start(args, node);
  int64_t end = sb_find_leaf_start(args, node + 1);
  int64_t before = begin > 0 ? args->weight_sum[begin - 1].integer : 0;
  int64_t total = end > begin ? args->weight_sum[end - 1].integer - before : 0;
  if (total == 0) {
    args->values[node] = NAN;
    return;
  }
  double target = args->alpha * (double)total;
  int64_t low = sb_min_i64(sb_max_i64((int64_t)(target * (1 - 1e-12)), 1), total);
  int64_t high = sb_min_i64((int64_t)(target * (1 + 1e-12)) + 1, total);
  args->values[node] = sb_find_residual(args, begin, end - 1, before + low) / 2 +
                       sb_find_residual(args, begin, end - 1, before + high) / 2;
}
