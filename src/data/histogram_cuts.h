// Cuts: the thresholds that divide each numeric feature into bins. A value's bin is the number of
// cuts at or below it.
#pragma once

#include "common/radix_sort.h"
#include "data/search_sorted.h"

typedef struct {
  int32_t n_features;
  const int32_t *n_categories;  // zero for a numeric feature
  const int32_t *start;         // n_features + 1 offsets into `values`
  const double *values;         // ascending within each feature
  // Set by sb_sketch_columns(): whether a feature's weighted rows have zeros and no missing value.
  const uint8_t *missing_as_zero;
} sb_cuts;

static inline int32_t sb_count_cuts(const sb_cuts *cuts, int32_t feature) {
  return cuts->start[feature + 1] - cuts->start[feature];
}

// The number of numeric or category bins, excluding the bin for missing values.
static inline int32_t sb_count_value_bins(const sb_cuts *cuts, int32_t feature) {
  return cuts->n_categories[feature] ? cuts->n_categories[feature]
                                     : sb_count_cuts(cuts, feature) + 1;
}

// The exclusive upper bound of the first `n_left` value bins.
static inline double sb_get_threshold(const sb_cuts *cuts, int32_t feature, int32_t n_left) {
  return n_left > 0 ? cuts->values[cuts->start[feature] + n_left - 1] : -HUGE_VAL;
}

// Chooses at most max_bins - 1 cuts that give bins of about equal weight, and returns their count.
// `values` are distinct, ascending sort keys, with their weights as payloads.
// If they are a sample of the rows, `sample_buffer` has capacity for n + max_bins items; otherwise
// it is null.
int32_t sb_choose_cuts(const sb_sort_item *values, int64_t n, int32_t max_bins,
                       sb_sort_item *sample_buffer, double *cuts);
