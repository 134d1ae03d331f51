// The CPU backend's state, and the functions shared by its files.
//
// Rows are partitioned within each page, so pages are independent. A node's rows are one segment in
// each page of row buffer `depth % 2`. Its children occupy the same range of the other buffer.
#pragma once

#include <stdatomic.h>

#include "backend/device_registry.h"

typedef struct {
  uint32_t begin, count;
} cpu_segment;

// A column-major copy of a page, for faster partitioning. `bytes` and `start` may each be null.
typedef struct {
  uint8_t *bytes;   // [lane of all byte groups][page capacity]
  uint32_t *start;  // for each lane of the sparse groups, its offset in `rows` and `bins`
  uint32_t *rows;
  uint16_t *bins;
} cpu_columns;

typedef struct {
  const sb_matrix *matrix;  // the dataset's, or its current window
  double *margin;
  cpu_columns *columns;  // for each page; null without copies
} cpu_dataset;

// Guards one node's best split so far.
typedef struct {
  atomic_int locked;
  _Atomic double score;  // readable without the lock
} cpu_best_split;

// One cut of each lane of a group: the sums to its left, and its estimated score.
typedef struct {
  uint32_t g[SB_LANES], h[SB_LANES];
  float score[SB_LANES];
} cpu_screen_cut;

// For split_screen.h. Each array has the bins of one feature group.
typedef struct {
  cpu_screen_cut *cuts;
  int64_t *g, *h;  // the merged histogram
  int32_t *bins;   // the last original bin of each merged one
} cpu_screen_scratch;

// Thread-private scratch.
typedef struct {
  sb_gradient_range *ranges;  // for each output
  sb_stats *totals;           // for each output
  sb_leaf_sum *sums;          // for each value in `leaves`; zero between calls
  uint32_t *leaves;           // for a page of any dataset
  uint32_t *rows[2];          // row buffers for a page of any dataset
  uint16_t *row_bin;          // a page's sparse column XOR its default bin; zero between calls
  uint8_t *bitset;            // of the best categorical split in a search
  sb_sort_item *categories;   // 2 * max_categories
  uint32_t *category_order;   // max_categories
  double *multi_scores;       // for vector leaves: four for each bin of a feature group
  cpu_screen_scratch screen;
} __attribute__((aligned(64))) cpu_thread;

typedef struct {
  sb_context *ctx;
  const sb_problem *problem;
  const sb_matrix *matrix;  // of the training data, or its current window
  cpu_dataset *datasets;
  cpu_thread *threads;
  int64_t first_row, max_rows;  // of the current window, and of any window
  int64_t spare_bytes;

  double *g, *h;
  double *norms;  // for each row, under gradient-based sampling
  uint64_t *packed[SB_MAX_LIMBS];
  uint32_t *rows[2];      // row indices within their page
  uint32_t *leaves;       // twice a row's leaf, plus 1 if the row is not in the tree's sample
  cpu_segment *segments;  // [node][page]
  int64_t *node_rows;
  int32_t *partitioned_entries;  // scratch for cpu_partition_rows()
  sb_stats *root_stats;
  int64_t n_sums;  // capacity of each thread's `sums`
  sb_round_plan plan;

  int64_t *pool;
  cpu_best_split *best_splits;  // for each child in a batch
  struct cpu_builder *builder;

  sb_sort_item *sorted;  // 2 * n_sorted
  int64_t n_sorted;
  int32_t *sort_counts;
} cpu_state;

// A histogram's channels, from some bin on. `rows` is null unless rows are counted. If `h` is null
// the histogram is packed: `g` has both sums, as in sb_pack_gpair().
typedef struct {
  int64_t *g, *h, *rows;
} cpu_histogram;

static inline cpu_histogram cpu_get_slot(const cpu_state *state, int32_t slot, int64_t first_bin) {
  bool counts_rows = state->problem->tree.counts_rows;
  int64_t n_bins = state->matrix->total_bins;
  int64_t *g = state->pool + slot * sb_get_histogram_size(n_bins, counts_rows) + first_bin;
  return (cpu_histogram){g, g + n_bins, counts_rows ? g + 2 * n_bins : nullptr};
}

SB_INLINE void cpu_subtract(cpu_histogram parent, cpu_histogram sibling, int64_t n_bins) {
  int64_t *const channels[3][2] = {
      {parent.g, sibling.g}, {parent.h, sibling.h}, {parent.rows, sibling.rows}};
  for (int c = 0; c < 3 && channels[c][0]; c++) {
    int64_t *sums = channels[c][0];
    const int64_t *sibling_sums = channels[c][1];
    SB_SIMD for (int64_t i = 0; i < n_bins; i++) {
      // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): both have the same channels
      sums[i] = (int64_t)((uint64_t)sums[i] - (uint64_t)sibling_sums[i]);
    }
  }
}

static inline cpu_segment *cpu_get_segments(const cpu_state *state, int64_t node) {
  return state->segments + node * state->matrix->n_pages;
}

// The offset of a page's rows in the arrays over outputs and training rows.
static inline int64_t cpu_get_offset(const cpu_state *state, int64_t tree, const sb_page *page) {
  return tree * state->matrix->n_rows + page->first_row;
}

static inline void cpu_lock(atomic_int *locked) {
  for (int64_t spins = 0; atomic_load(locked) || atomic_exchange(locked, 1); spins++)
    sb_spin_wait(spins);
}

static inline void cpu_unlock(atomic_int *locked) {
  atomic_store_explicit(locked, 0, memory_order_release);
}

// The split parameters and the feature mask of child `i` of a batch.
static inline sb_split_params cpu_get_params(const cpu_state *state, const sb_batch *batch,
                                             int64_t i) {
  const sb_expand_entry *entry = &batch->entries[i / 2];
  return sb_get_node_params(state->plan.trees[entry->tree].params, state->problem->tree.monotone,
                            entry->bounds[i % 2], batch->results[i].stats);
}

static inline const uint8_t *cpu_get_mask(const cpu_state *state, const sb_batch *batch,
                                          int64_t i) {
  int64_t n_groups = state->matrix->n_groups;
  return batch->masks ? batch->masks + i * n_groups
                      : state->plan.masks + batch->entries[i / 2].tree * n_groups;
}

// gradient.c. cpu_reduce_ranges() runs `task` for each page, and merges the threads' `ranges`.
sb_status cpu_reduce_ranges(cpu_state *state, sb_task task, void *job, sb_gradient_range *ranges);
sb_status cpu_compute_gradients(void *opaque, const sb_loss_input *input,
                                sb_gradient_range *ranges);
sb_status cpu_begin_round(void *opaque, const sb_round_plan *plan);

// gradient_sampling.c
sb_status cpu_count_norms(void *opaque, const sb_mvs_params *mvs, int64_t *counts);
sb_status cpu_sample_gradients(void *opaque, const sb_mvs_params *mvs, sb_gradient_range *ranges);

// column_major.c
sb_status cpu_copy_columns(cpu_state *state, int32_t dataset);

// partition.c. Moves n rows of a page from `in` to `out`, left rows first, and returns their count.
uint32_t cpu_split_rows(const cpu_state *state, int32_t dataset, int64_t page, sb_split_cond cond,
                        const uint8_t *bitsets, const uint32_t *in, uint32_t *out, uint32_t n,
                        int thread);
void cpu_partition_entry(const cpu_state *state, const sb_batch *batch,
                         const sb_expand_entry *entry, int thread);
sb_status cpu_partition_rows(void *opaque, const sb_batch *batch);

// histogram_tasks.c
sb_status cpu_builder_open(cpu_state *state, int32_t batch_size);
int64_t cpu_estimate_builder_bytes(const sb_matrix *matrix);  // for each thread
void cpu_choose_task_cost(const cpu_state *state, const sb_batch *batch);
// Whether cpu_build_histograms() partitions the entry's rows, given the batch's task cost.
bool cpu_is_deferred(const cpu_state *state, const sb_expand_entry *entry);
sb_status cpu_build_histograms(void *opaque, const sb_batch *batch, bool fuse_search);

// evaluate_splits.c
sb_status cpu_evaluate_splits(void *opaque, const sb_batch *batch);

// split_search.c. Updates the best split of child `i` of the batch from some feature groups.
void cpu_search_splits(const cpu_state *state, const sb_batch *batch, int64_t i,
                       int32_t first_group, int32_t n_groups, cpu_histogram histogram, int thread);
// A sentinel split that loses to any split whose score reaches the best so far of child `i`.
sb_split cpu_get_split_bound(const cpu_state *state, int64_t i);
void cpu_update_best_split(const cpu_state *state, const sb_batch *batch, int64_t i,
                           const sb_split *split, const uint8_t *bitset);

// split_search_multi_output.c. All histograms of the batch must be in their slots.
sb_status cpu_search_multi_output(const cpu_state *state, const sb_batch *batch);

// leaves.c
sb_status cpu_find_leaves(void *opaque, int32_t dataset, const sb_trees *trees, int32_t *row_leaf,
                          int64_t stride);
int64_t cpu_estimate_sum_bytes(const sb_problem *problem, int64_t n_rows);  // for each thread
sb_status cpu_sum_leaves(void *opaque, const sb_trees *trees, sb_leaf_sum *sums);
sb_status cpu_add_leaves(void *opaque, int32_t dataset, const sb_trees *trees,
                         const double *values);

// device_array.c. The threads prefault a large allocation. Otherwise the first task that scatters
// over it would take all its page faults, and could not be interrupted meanwhile.
void *cpu_alloc_prefaulted(sb_context *ctx, int64_t bytes);
void cpu_get_array_ops(void *opaque, sb_arrays *arrays);

// segmented_sort.c
void cpu_sort(void *opaque, const sb_sort_args *args);

// predict.c
sb_status cpu_predict(sb_context *ctx, int device, const sb_prediction *prediction);
