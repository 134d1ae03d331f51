// The per-column state of the quantile sketch, with its resampling and its merging over MPI ranks.
#pragma once

#include "common/context.h"
#include "common/radix_sort.h"

// Counts include all rows. Weights are fixed-point sums, to which zero-weight rows add nothing.
typedef struct {
  int64_t n_zero, n_missing, zero_weight, missing_weight;
  // The distinct non-zero values, up to `capacity`; once `has_cuts`, the cuts.
  double *values;
  int64_t n_values, capacity;
  sb_sort_item *sample;  // null unless the column is being sampled
  int64_t n_sampled, sample_capacity;
  int min_rank;  // rows with a lower sampling rank are skipped; 0 samples all
  // Frequent values are not sampled. They precede `sample`, ascending, with their weights.
  int64_t frequent_count;
  bool has_cuts;
} sb_column_summary;

static inline bool sb_is_frequent(const sb_column_summary *column, uint64_t key) {
  const sb_sort_item *first = column->sample - column->frequent_count;
  int64_t count = column->frequent_count;
  for (; count > 1; count -= count / 2) first += first[count / 2].key <= key ? count / 2 : 0;
  return count == 1 && first->key == key;
}

// sketch_resample.c. Takes a sorted sample. Returns true if it has too few values for `max_bins`,
// and then prepares `column` for another pass. `scratch` has the sample's capacity.
bool sb_prepare_resampling(sb_column_summary *column, int32_t max_bins, int64_t sample_size,
                           sb_sort_item *scratch);

typedef void (*sb_value_merger)(void *job, sb_column_summary *column, const double *values,
                                int64_t n);

// sketch_merge.c. Merges the counting pass. `merge` adds a rank's distinct values to a column.
sb_status sb_merge_counts(sb_context *ctx, sb_column_summary *columns, int32_t n,
                          sb_value_merger merge, void *job);

// Merges a sampling pass.
sb_status sb_merge_samples(sb_context *ctx, sb_column_summary *columns, int32_t n);
