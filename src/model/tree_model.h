// A model's trees, as the node arrays that R stores. Tree t adds to output t % n_outputs.
#pragma once

#include "data/binned_matrix.h"

typedef struct {
  int64_t n_trees, n_nodes, sets_bytes;
  int32_t *start;    // n_trees + 1 offsets into the node arrays
  int32_t *feature;  // -1 for a leaf
  int32_t *left;     // index within the tree, after the parent; the right child is left + 1
  double *value;     // a leaf's value, or a threshold: x < value goes left
  int32_t *set;      // offset in `sets` of the bitset of categories that go right, or -1
  uint8_t *missing_left;
  uint8_t *sets;
  // Not needed for prediction:
  double *gain, *cover;
  double *weight;  // the value that the node would have as a leaf
} sb_model;

// Converts a split to bin space. `cuts` must contain its threshold. `bitset` is left at -1.
sb_split_cond sb_get_split_cond(const sb_model *model, const sb_cuts *cuts, int32_t node);

// Succeeds only if every path from a root stays in bounds and ends at a finite leaf. The caller has
// checked the array lengths against the counts.
sb_status sb_model_validate(sb_context *ctx, const sb_model *model, const sb_column_view *input);

// Rounds to a multiple of `step`, as DART does with leaf values and margins (see tree/dart.h).
static inline double sb_quantize(double x, double step) { return rint(x / step) * step; }
