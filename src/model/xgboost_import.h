// Converts XGBoost's trees, whose nodes may be in any order among deleted ones, to a model's
// breadth-first node arrays. A scan validates and measures them, so the caller can allocate those.
#pragma once

#include "io/xgboost_forest.h"
#include "model/tree_model.h"

// The caller sets the first two fields and allocates the arrays.
typedef struct {
  int32_t n_features, max_depth;
  int32_t *sizes;  // for each tree, its reachable nodes
  // For each feature:
  double *split_counts;
  uint8_t *has_sets;  // whether a split on it is categorical
  double *max_codes;  // the maximum code that a split separates from higher codes, or -1
} sb_import_scan;

sb_status sb_scan_import(sb_context *ctx, const sb_xgboost_forest *forest, sb_import_scan *scan);

typedef struct {
  // The model's tree for each tree of the forest, or for each element of its vector leaves. The
  // model's other trees become zero leaves.
  const int32_t *tree_indices;
  const double *scales;  // multiply the leaf values of each tree of the forest; may be null
  // For each feature; -1 unless it is categorical. Its thresholds become bitsets too.
  const int32_t *level_counts;
  int32_t n_features;
} sb_import_layout;

// Fills the arrays of `model`, whose `start` and counts agree with a successful scan of `forest`.
sb_status sb_import_trees(sb_context *ctx, const sb_xgboost_forest *forest,
                          const sb_import_layout *layout, const sb_model *model);
