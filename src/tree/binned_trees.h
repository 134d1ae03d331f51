// Finished trees with their splits in bin space, so that a backend can apply them to any dataset.
#pragma once

#include "model/tree_model.h"
#include "tree/grower.h"

typedef struct {
  sb_context *ctx;
  const sb_cuts *cuts;  // must contain every threshold of the trees
  sb_node *nodes;
  int32_t *roots;
  uint8_t *bitsets;
  int32_t n_nodes, n_roots, bitset_bytes;
  double *weights;  // for each node, from the model
  double *values;   // for each node, for the caller to fill
} sb_binned_trees;

static inline void sb_clear_binned_trees(sb_binned_trees *trees) {
  trees->n_nodes = trees->n_roots = trees->bitset_bytes = 0;
}

// Appends tree `t` of a model, which adds to `output`.
sb_status sb_append_binned_tree(sb_binned_trees *trees, const sb_model *model, int64_t t,
                                int32_t output);

static inline sb_trees sb_view_binned_trees(const sb_binned_trees *trees) {
  return (sb_trees){trees->nodes,        trees->n_nodes, trees->bitsets,
                    trees->bitset_bytes, trees->roots,   trees->n_roots};
}
