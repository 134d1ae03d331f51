// The interface between the training loops and a backend. Rows, margins, gradients and histograms
// stay in the backend's memory; only records whose size depends on the trees are returned.
//
// Arrays over rows and outputs are laid out [output][row]. Nodes are numbered across all trees of a
// round: node k is the root of output k's tree. No operation table has a null entry.
#pragma once

#include "backend/device_array.h"
#include "data/binned_matrix.h"
#include "math/gradient_sampling.h"
#include "math/multi_output_split.h"

typedef struct sb_dataset {
  sb_matrix matrix;
  const double *label;  // [column][row]
  int32_t n_labels;
  const int32_t *query_start;  // n_queries + 1 row indices; null without queries
  int32_t n_queries;
  const double *weight;                    // null if all are 1
  const double *base_margin;               // null to start from the intercept
  const struct sb_page_file *page_file;    // null unless the pages are on disk
  const struct sb_page_file *margin_file;  // null unless `base_margin` is on disk
  // Under MPI the dataset covers the rows of all ranks, and `matrix` has only their layout and
  // count. `local` has this rank's pages and base margins, which start at global row `first_row`.
  const struct sb_dataset *local;
  int64_t first_row;
} sb_dataset;

typedef struct {
  int32_t leaf_size;       // 1, or n_outputs for vector leaves
  const int8_t *monotone;  // as in sb_split_params, in host memory
  int32_t max_depth;
  int32_t max_cached;       // histograms cached for subtraction, in addition to a batch's slots
  bool counts_rows;         // histograms have a row count channel, for min_child_rows
  bool excludes_rows;       // by sampling, or for a zero weight
  int64_t max_level_nodes;  // in a searched level, summed over the trees
} sb_tree_config;

// Constant while a backend is open. Dataset 0 is the training set. All datasets are non-empty and
// use the same cuts.
typedef struct {
  const sb_dataset *datasets;
  int32_t n_datasets;
  const double *intercept;
  int32_t n_outputs;
  bool grows_trees;  // false for a backend that only computes gradients and updates margins
  sb_tree_config tree;
  int64_t array_bytes;   // total of the caller's sb_array_alloc() calls
  int64_t shared_bytes;  // total of its sb_array_share() calls
  int32_t n_folds;       // problems on these datasets that are open at once
} sb_problem;

// ---- Gradients

// The arrays are in the backend's memory.
typedef struct {
  sb_loss loss;
  const sb_loss_params *loss_params;  // for each output
  const double *label;                // with columns `stride` apart
  int64_t stride;
  const double *weight;  // null if all are 1
} sb_loss_input;

// `ranges` receives one value for each output.
typedef struct {
  sb_status (*compute_gradients)(void *state, const sb_loss_input *input,
                                 sb_gradient_range *ranges);
  // Gradient-based sampling: counts rows by sb_get_norm_bucket(), then applies sb_scale_gpair().
  sb_status (*count_norms)(void *state, const sb_mvs_params *mvs, int64_t *counts);
  sb_status (*sample_gradients)(void *state, const sb_mvs_params *mvs, sb_gradient_range *ranges);
} sb_gradient_ops;

// ---- Trees

// One tree's fixed-point scales and split parameters.
typedef struct {
  double g_scale, h_scale;    // for histograms
  sb_sum_scale g_sum, h_sum;  // for leaf sums
  sb_split_params params;
  double score_unit;  // a score of 1 in the user's units
} sb_tree_plan;

typedef struct {
  const sb_tree_plan *trees;
  const uint8_t *masks;  // [tree][feature group], one bit per lane: the sampled features
  int32_t n_limbs;
  sb_row_sample sample;
} sb_round_plan;

// The two children that result from splitting `parent`, or one root.
typedef struct {
  int32_t tree;
  int32_t parent;  // -1 for a root, which is child 0
  int32_t child;   // node index of child 0; child 1 is the next node
  int32_t depth;   // of the children
  sb_split_cond cond;
  sb_stats stats[2];  // for a root, the sums over earlier windows
  sb_bounds bounds[2];
  // Histogram slots, set if either child is searched. With `subtracts`, slot[0] initially holds the
  // parent's histogram, and the backend swaps the slots if that becomes child 1's.
  int32_t slot[2];
  bool subtracts;
  bool build_by_hessian;  // instead of by row count, which a window or shard knows only in part
  bool search[2];
  bool keep[2];  // the child's slot must hold its histogram after the batch
} sb_expand_entry;

typedef struct {
  sb_split split;
  sb_stats stats;
  int64_t n_rows;
} sb_split_result;

// Nodes that are expanded together. Arrays over children are indexed by 2 * entry + child index.
typedef struct {
  sb_expand_entry *entries;
  int32_t n_entries;
  int32_t n_shared;        // each run of this many entries, one per output, shares its splits
  int32_t n_nodes;         // in the round so far
  const uint8_t *masks;    // [child][feature group]; null to use the trees' masks
  const uint8_t *bitsets;  // the round's category bitsets so far; append-only
  int64_t bitset_bytes;
  bool accumulate;           // the slots already hold sums over earlier windows
  sb_split_result *results;  // output, for each searched child
  uint8_t *result_bitsets;   // output, sb_get_bitset_bytes() for each categorical split
} sb_batch;

typedef struct {
  sb_split_cond cond;
  int32_t left;  // -1 for a leaf; the right child is the next node
  int32_t tree, depth;
} sb_node;

typedef struct {
  const sb_node *nodes;
  int32_t n_nodes;
  const uint8_t *bitsets;
  int64_t bitset_bytes;
  const int32_t *roots;  // the trees to traverse, in order; null for the trees just grown
  int32_t n_roots;
} sb_trees;

typedef struct {
  sb_sum g, h;
} sb_leaf_sum;

typedef sb_status (*sb_batch_stage)(void *state, const sb_batch *batch);

// A round calls these in order, and repeats the three stages for each batch. A backend may queue or
// defer a stage, so a batch's results and slots are valid only after evaluate_splits.
typedef struct {
  // Samples the rows that have a positive hessian, and quantizes their gradient pairs.
  sb_status (*begin_round)(void *state, const sb_round_plan *plan);
  sb_batch_stage partition_rows;
  // With `fuse_search` the caller does not access the histograms before evaluate_splits, so the
  // backend may search each one while it is in cache, and store only those marked `keep`.
  sb_status (*build_histograms)(void *state, const sb_batch *batch, bool fuse_search);
  sb_batch_stage evaluate_splits;  // subtracts sibling histograms, and finds the best splits
  sb_status (*sum_leaves)(void *state, const sb_trees *trees, sb_leaf_sum *sums);  // by node
  // For quantile leaves: writes each row's leaf to `row_leaf`, whose outputs are `stride` apart.
  sb_status (*find_leaves)(void *state, int32_t dataset, const sb_trees *trees, int32_t *row_leaf,
                           int64_t stride);
  sb_status (*add_leaves)(void *state, int32_t dataset, const sb_trees *trees,
                          const double *values);
} sb_tree_ops;

// For a caller that sums a batch over several row ranges (windows or shards) before the search.
typedef struct {
  // Ends a batch, after either earlier stage, without a search. Sets `stats` and `n_rows` in the
  // results of the built children.
  sb_batch_stage read_node_stats;
  // Waits for the builds, and returns the first `n_slots` slots of the histogram pool: in the
  // backend's memory, or with `to_host` in host memory that is valid until the next call.
  sb_status (*get_histograms)(void *state, int32_t n_slots, bool to_host, int64_t **slots);
} sb_reduce_ops;

// The operations of an open backend: a device, the pager or the shards.
typedef struct {
  sb_gradient_ops gradient;
  sb_tree_ops tree;
  // Sets the fields of `arrays` from `ops` to `owner`, for the memory that holds the margins.
  void (*get_array_ops)(void *state, sb_arrays *arrays);
  void (*close)(void *state);
} sb_backend;

// The batch limits that a backend chooses when it opens.
typedef struct {
  int32_t n_slots;          // histograms in the pool; at least 2 * batch_size
  int32_t batch_size;       // maximum entries in a batch
  int64_t min_cached_rows;  // below this row count, building both children beats subtraction
} sb_capacity;

// Allocates the arrays of a batch of up to `size` entries.
static inline sb_batch sb_new_batch(sb_context *ctx, const sb_matrix *matrix, int64_t size) {
  sb_batch batch = {};
  batch.entries = SB_NEW(ctx, sb_expand_entry, size);
  batch.results = SB_NEW(ctx, sb_split_result, 2 * size);
  batch.result_bitsets = SB_NEW(ctx, uint8_t, 2 * size * sb_get_bitset_bytes(matrix));
  return batch;
}

static inline void sb_leaf_sum_merge(sb_leaf_sum *sum, sb_leaf_sum other) {
  sb_sum_merge(&sum->g, other.g);
  sb_sum_merge(&sum->h, other.h);
}

SB_MATH bool sb_has_search(const sb_expand_entry *entry) {
  return entry->search[0] || entry->search[1];
}

// The child whose histogram is built from rows, if its sibling's is obtained by subtraction.
SB_MATH int sb_get_built_child(const sb_expand_entry *entry, int64_t n_left, int64_t n_right) {
  return entry->build_by_hessian ? entry->stats[1].h < entry->stats[0].h : n_right < n_left;
}

static inline void sb_swap_slots(sb_expand_entry *entry) {
  int32_t first = entry->slot[0];
  entry->slot[0] = entry->slot[1];
  entry->slot[1] = first;
}

static inline void sb_init_margins(const double *base_margin, const double *intercept,
                                   int32_t n_outputs, int64_t n_rows, double *margin) {
  for (int32_t k = 0; k < n_outputs; k++) {
    for (int64_t i = k * n_rows; i < (k + 1) * n_rows; i++) {
      margin[i] = base_margin ? base_margin[i] : intercept[k];
    }
  }
}

// Bytes of one histogram slot.
static inline int64_t sb_get_slot_bytes(const sb_problem *problem) {
  int64_t n_bins = sb_max_i64(problem->datasets[0].matrix.total_bins, SB_LANES);
  return sb_get_histogram_size(n_bins, problem->tree.counts_rows) * (int64_t)sizeof(int64_t);
}

static inline int32_t sb_round_to_leaf_size(const sb_problem *problem, int64_t n_entries) {
  return (int32_t)sb_max_i64(n_entries / problem->tree.leaf_size, 1) * problem->tree.leaf_size;
}

// The capacity of a backend that works level by level. An entry takes two slots, and one more is
// cached for the next level. With enough slots, the leaves are also partitioned in one batch.
static inline sb_capacity sb_get_level_capacity(const sb_problem *problem, int64_t n_slots,
                                                int64_t max_batch_size) {
  int64_t max_nodes = problem->tree.max_level_nodes;
  int64_t max_entries = sb_max_i64(max_nodes / 2, problem->n_outputs);
  int64_t n_entries = n_slots >= 3 * max_nodes ? max_nodes : sb_min_i64(max_entries, n_slots / 3);
  int32_t size = sb_round_to_leaf_size(problem, sb_min_i64(n_entries, max_batch_size));
  int64_t n_cached =
      sb_min_i64(n_slots - 2LL * size, sb_min_i64(max_nodes, problem->tree.max_cached));
  sb_capacity capacity = {2 * size + (int32_t)n_cached, size, 0};
  return capacity;
}
