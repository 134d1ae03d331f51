// A dataset's labels, queries and one set of row weights, in backend memory.
#pragma once

#include "backend/backend.h"
#include "common/weight_stats.h"

typedef struct {
  int32_t dataset;
  int64_t n_rows;
  int32_t n_labels;
  const double *label, *weight;
  sb_weight_stats weight_stats;

  // Set only if opened with `needs_order`:
  sb_row_groups groups;
  double query_weight;       // mean of the positive query weights
  const double *discount;    // DCG discount of each rank of the largest query
  const uint32_t *by_label;  // rows by query, then by descending |label|
  const sb_tie *ties;        // for each position in `by_label`
} sb_row_info;

// The row count of the largest query; zero without queries.
int32_t sb_get_max_query_size(const sb_dataset *data);

// Backend bytes for the row order of `data`. Adds the sort's requirements to `scratch`.
int64_t sb_get_row_info_bytes(const sb_dataset *data, bool needs_order, sb_scratch_size *scratch);

// `weight` is on the host. A non-null `base` has the same dataset, and shares all but the weights.
sb_status sb_row_info_open(const sb_arrays *arrays, const sb_dataset *data, const double *weight,
                           const sb_row_info *base, bool needs_order, sb_row_info *rows);
