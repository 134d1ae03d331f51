// One round of tree boosting: from gradients to trees in the model and leaf values in the margins.
#pragma once

#include "tree/dart.h"
#include "tree/leaf_values.h"

typedef struct {
  sb_grower grower;
  sb_leaves leaves;
  const sb_problem *problem;
  // For DART: sets the margins of the first `n_datasets` datasets to their base margins or the
  // intercept, rounded to a multiple of `step`. It makes no collective call.
  sb_status (*reset_margins)(void *owner, int32_t n_datasets, double step);
  void *owner;

  sb_binned_trees batch;  // trees to add to the margins
  sb_dart dart;
  sb_model model;      // including the current round's trees
  sb_model committed;  // only its counts are valid: those after the last completed round
  double *leaf_values;
} sb_gbtree;

// `init_model` and `init_weights` are null unless DART continues a model.
sb_status sb_gbtree_open(sb_gbtree *gbtree, const sb_model *init_model, const double *init_weights,
                         int32_t fold);

// Subtracts the trees that DART drops in `round` from the training margins.
sb_status sb_gbtree_drop_trees(sb_gbtree *gbtree, int64_t round);

// Grows the round's trees and adds them to all margins. `ranges` is scratch, one for each output.
sb_status sb_gbtree_grow(sb_gbtree *gbtree, int64_t round, sb_gradient_range *ranges);

// Copies `trees` and adds them to all margins in their original order, which gives identical bits.
// `dart` must already have the restored weights.
sb_status sb_gbtree_restore(sb_gbtree *gbtree, const sb_model *trees, const double *init_weights);
