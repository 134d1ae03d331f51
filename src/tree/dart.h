// DART: a round grows its trees with some earlier trees dropped, and then rescales both.
//
// Initial margins and weighted leaf values are multiples of `quantizer.step`, so their sums are
// exact. A tree can thus be subtracted from the margins and added back in any order, the margins
// still equal a new prediction, and a round costs only its dropped trees.
//
// The sums are exact only up to 2^53 steps. If outliers or offsets need a wider range,
// `quantizer.recomputes_margins` is set, and a round that drops a tree sums all trees in order.
#pragma once

#include "tree/binned_trees.h"

typedef struct {
  const sb_params *params;
  const sb_model *init_model;  // its trees precede those of `model`; may be null
  const sb_model *model;
  double *weights;       // for each tree of both, after the last completed round
  double *best_weights;  // the same after the best round
  int64_t n_init_trees, n_trees, n_best_weights;
  sb_dart_quantizer quantizer;

  // The current round:
  int64_t *dropped;  // tree indices; for multi-output trees, that of the first output
  int64_t n_dropped;
  double dropped_factor, new_weight;
} sb_dart;

// Samples the trees that `round` drops, and replaces the contents of `batch` with them.
sb_status sb_dart_drop(sb_dart *dart, int64_t round, sb_binned_trees *batch);

// `tree` is an index into the trees of `init_model` followed by those of `model`.
sb_status sb_dart_append_tree(const sb_dart *dart, int64_t tree, sb_binned_trees *batch);

// Sets each value in `batch` to `after` * (its value after the round) - `before` * (its value
// before the round). `before` and `after` are 0 or 1.
void sb_dart_set_values(const sb_dart *dart, double before, double after, sb_binned_trees *batch);

// Updates the weights when a round is complete. sb_dart_drop() has reserved their memory.
void sb_dart_commit(sb_dart *dart, bool is_best);
