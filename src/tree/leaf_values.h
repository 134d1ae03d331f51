// Computes the values of a round's nodes after its trees have been grown.
#pragma once

#include "objective/objective.h"
#include "tree/refresh_prune.h"

typedef struct {
  sb_grower *grower;
  const sb_objective_state *objective;
  const sb_refresh_config *update;
  // For each of the grower's nodes:
  sb_leaf_sum *sums;
  double *weight, *cover;
  sb_bounds *bounds;

  // For quantile leaves. All arrays but the last are in backend memory.
  int32_t *row_leaf, *merged_leaf;
  double *quantiles;
  int64_t capacity;
  int32_t *host_merged_leaf;
} sb_leaves;

// Backend bytes for quantile leaves. Adds their requirements to `scratch`.
int64_t sb_get_leaves_bytes(const sb_params *params, int64_t n_rows, sb_scratch_size *scratch);

// Fills `weight` and `cover`. The leaves under a pruned split get its value. The caller sets the
// first three fields.
sb_status sb_compute_node_values(sb_leaves *leaves, const sb_gradient_range *ranges);
