// The tasks and scratch for building a batch's histograms.
#pragma once

#include "cpu/histogram_kernels.h"
#include "cpu/state.h"

// Feature groups of one tile that are flushed and searched together.
typedef struct {
  const sb_tile *tile;
  int32_t first_group, n_groups;
  int64_t bin_offset, n_bins;
  bool direct;    // too large for packed bins, so rows are added directly to the slot
  bool is_first;  // starts a run of blocks that share one gather of the gradient pairs
} cpu_feature_block;

// Some feature blocks of one entry, over one of `n_parts` parts of its rows.
typedef struct {
  int32_t entry;
  int32_t first_block, n_blocks;
  int32_t part, n_parts;
  bool partitions;  // the task first partitions the entry's rows, and then builds all blocks
} cpu_hist_task;

// Synchronizes the parts of one entry and feature block. The last to arrive does a fused search.
typedef struct {
  atomic_int locked, n_arrived;
  bool written[2];
} cpu_reduction;

// Consecutive rows of a node within one page.
typedef struct {
  const sb_page *page;
  const uint32_t *rows;
  int n;
} cpu_row_run;

// Up to CPU_CHUNK_ROWS rows of a node.
typedef struct {
  cpu_row_run *runs;
  int n_runs, n;
} cpu_chunk;

// One thread's scratch for one child.
typedef struct {
  alignas(64) cpu_staged_words words[SB_TILE_GROUPS];
  uint64_t gpairs[CPU_CHUNK_ROWS * CPU_MAX_WIDTH];
  const uint8_t *addresses[CPU_CHUNK_ROWS];  // of rows in a tile
  uint64_t *joint;                           // see cpu_group_job; only for child 0
  cpu_row_run *runs[2];
  uint64_t *packed;    // zero between tasks
  int64_t *histogram;  // of one block
} cpu_hist_scratch;

// One thread's scratch for split_search_small_node.c. Each array has `max_bins` elements.
typedef struct {
  sb_stats *rows;
  uint16_t (*bins)[SB_LANES];
  sb_stats *histogram;  // zero between calls
  uint64_t *touched;    // one bit per bin; zero between calls
  uint16_t *nonempty;
  int64_t *g, *h, *counts;
} cpu_small_scratch;

typedef struct cpu_builder {
  cpu_state *state;
  const sb_batch *batch;
  bool fuses_search;
  bool can_screen;  // the threads' `screen` fits every numeric group
  bool packs;       // small nodes have packed histograms
  cpu_feature_block *blocks;
  int32_t n_blocks;
  int64_t max_block_bins;
  int64_t row_cost, task_cost;  // in bin updates
  cpu_hist_task *tasks;
  int64_t n_tasks;
  cpu_reduction *reductions;         // [entry][block]
  cpu_hist_scratch *scratch;         // [thread][child]
  cpu_small_scratch *small_scratch;  // for each thread; null if all bins are bytes
} cpu_builder;

// Whether the histogram of a child is built from its rows.
static inline bool cpu_builds_child(const cpu_state *state, const sb_expand_entry *entry,
                                    int child) {
  if (!entry->subtracts || !sb_has_search(entry)) return entry->search[child];
  const int64_t *n_rows = state->node_rows + entry->child;
  return child == sb_get_built_child(entry, n_rows[0], n_rows[1]);
}

static inline int cpu_count_channels(const cpu_state *state) {
  return state->plan.n_limbs + state->problem->tree.counts_rows;
}

// Whether a node of `entry`, or their parent, has a packed histogram, which halves its memory
// traffic. No sum over so few rows overflows 32 bits. A window has only some of a node's rows.
static inline bool cpu_is_packed(const cpu_builder *builder, const sb_expand_entry *entry,
                                 int32_t node) {
  return builder->packs && !entry->build_by_hessian &&
         builder->state->node_rows[node] < 2LL * SB_FLUSH_ROWS;
}

// Whether `block` is searched without a full histogram. A row costs about 1.5 times a bin.
static inline bool cpu_is_small_node(const cpu_builder *builder, const sb_expand_entry *entry,
                                     const cpu_feature_block *block) {
  const cpu_state *state = builder->state;
  const sb_feature_group *group = &state->matrix->groups[block->first_group];
  if (group->storage != SB_DENSE_U16 || group->categorical || builder->batch->n_shared > 1)
    return false;
  int64_t n_rows = state->node_rows[entry->child];
  if (entry->parent >= 0) n_rows += state->node_rows[entry->child + 1];
  return builder->fuses_search && !builder->batch->accumulate && 3 * n_rows <= 2LL * group->n_bins;
}

// split_search_small_node.c
sb_status cpu_small_scratch_open(cpu_builder *builder);
void cpu_search_small_node(const cpu_builder *builder, int32_t entry,
                           const cpu_feature_block *block, int thread);

// histogram.c
void cpu_run_hist_task(const cpu_builder *builder, cpu_hist_task task, int thread);
