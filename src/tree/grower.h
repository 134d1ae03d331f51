// The tree-growing loop of all devices: from a round's gradients to the structure of its trees.
#pragma once

#include "backend/memory_plan.h"
#include "tree/column_sampler.h"
#include "tree/gradient_quantizer.h"

// The training state of a node, parallel to its sb_node.
typedef struct {
  uint64_t path;  // hash of the child indices from the root
  sb_stats stats, left_stats;
  int64_t n_rows;
  int32_t parent;
  int32_t slot;  // -1 if its histogram is not cached
  sb_bounds bounds;
  double child_weights[2];  // under monotone constraints
  double gain, priority;    // in the user's units; `priority` sums the outputs of a vector leaf
  bool has_split;           // its split condition is set
  bool selected;            // under max_leaves
  bool pruned;              // it becomes a leaf, and any children are dropped
  int32_t old_index;        // in a refresh, its index in the old model
} sb_node_state;

typedef struct {
  double priority;
  int32_t timestamp, node;
} sb_candidate;

typedef struct {
  sb_context *ctx;
  const sb_params *params;
  const sb_cuts *cuts;
  const sb_matrix *matrix;
  const sb_backend *backend;
  void *state;
  sb_capacity capacity;
  sb_column_sampler sampler;
  sb_tree_plan *plans;  // the caller fills `plans` and `min_gain` before each round
  double *min_gain;

  sb_node *nodes;
  sb_node_state *node_states;
  int32_t n_nodes;
  uint8_t *bitsets;
  int64_t bitset_bytes;

  sb_row_sample sample;
  int32_t *pending;  // stack of nodes to expand; for a vector leaf, the first output's node
  int32_t n_pending, n_started, n_finished;
  sb_candidate *heap;
  int32_t *free_slots;
  int32_t n_free;
  sb_batch batch;
  uint8_t *node_masks;
} sb_grower;

// The caller first sets the fields up to `capacity`.
sb_status sb_grower_open(sb_grower *grower);

// An upper bound on the host bytes of all folds' models and node arrays after `trees_per_output`
// trees. They are not part of plan->host_bytes.
double sb_estimate_tree_bytes(const sb_problem *problem, const sb_memory_plan *plan, int n_threads,
                              double trees_per_output);

// Starts a round, with a root for each output in `nodes`.
sb_status sb_init_roots(sb_grower *grower, int64_t round, int32_t n_limbs);

// Grows the round's trees. A child's index is always greater than its parent's.
sb_status sb_grow_trees(sb_grower *grower);

// Sets a node's split condition, with a copy of `bitset` unless that is null.
sb_status sb_set_split(sb_grower *grower, int32_t node, sb_split_cond cond, const uint8_t *bitset);

// Fills `batch` with the children of pending nodes, or else with roots, and runs the backend's
// stages on it. Without `search_children`, only roots are searched.
sb_status sb_expand_batch(sb_grower *grower, bool search_children);

static inline bool sb_has_pending_nodes(const sb_grower *grower) {
  return grower->n_pending > 0 || grower->n_started < grower->params->n_outputs;
}

void sb_release_slot(sb_grower *grower, int32_t slot);

// The node that corresponds to `node` in the tree of the k-th next output.
static inline int32_t sb_get_output_node(const sb_grower *grower, int32_t node, int32_t k) {
  return node + (grower->nodes[node].depth > 0 ? 2 * k : k);
}

static inline sb_trees sb_get_grown_trees(const sb_grower *grower) {
  return (sb_trees){grower->nodes, grower->n_nodes, grower->bitsets,
                    .bitset_bytes = grower->bitset_bytes};
}

// apply_splits.c. Applies the splits of `batch` whose gain is sufficient. Without max_leaves, their
// nodes become pending.
sb_status sb_apply_splits(sb_grower *grower);

// max_leaves.c. Makes the nodes with the highest gain pending, or finishes trees that have none.
sb_status sb_select_best_nodes(sb_grower *grower);
