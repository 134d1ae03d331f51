// Converts a model's trees to XGBoost's tree objects in UBJSON, with the nodes in the same order.
#pragma once

#include "io/xgboost_forest.h"
#include "model/tree_model.h"

typedef struct {
  sb_model model;               // has passed sb_model_validate(); with `gain`, `cover` and `weight`
  const int32_t *tree_indices;  // the model's trees to export, in XGBoost's order
  const double *remainder;      // for each output, added to the leaves of its first tree
  const int32_t *level_counts;  // for each feature
  int32_t n_trees, n_outputs, n_features;
} sb_tree_export;

// What float32 cannot represent. The caller allocates the arrays.
typedef struct {
  double max_leaf;           // the maximum magnitude of a leaf, with its `remainder`
  double *max_magnitudes;    // the same for each output, without `remainder`
  uint8_t *is_inexact;       // for each feature, whether float32 cannot express a split on it
  double inexact_threshold;  // of the first such split, or NaN
} sb_export_scan;

sb_status sb_scan_export(sb_context *ctx, const sb_tree_export *trees, sb_export_scan *scan);

// Writes the array `trees`. An inexact threshold moves up to the next float32 value.
sb_status sb_export_trees(sb_context *ctx, const sb_tree_export *trees, sb_ubjson_writer *writer);
