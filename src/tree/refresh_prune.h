// Updates a model: new rows are partitioned by each round's trees, which are refreshed and pruned.
#pragma once

#include "model/tree_model.h"
#include "tree/grower.h"

typedef struct {
  sb_model model;     // valid, with every field; its thresholds are among the cuts
  bool refresh;       // gains and covers come from the new rows
  bool refresh_leaf;  // leaf values come from the new rows
  bool prune;         // by gamma and max_depth
} sb_refresh_config;

// Replaces sb_grow_trees(): rebuilds the model's trees of `round`, one for each output.
sb_status sb_rebuild_trees(sb_grower *grower, const sb_refresh_config *config, int64_t round);

// On entry, `weight`, `cover` and `sums` hold each node's values from the new rows.
void sb_refresh_and_prune(sb_grower *grower, const sb_refresh_config *config,
                          const sb_leaf_sum *sums, double *weight, double *cover);
