// Divides the histograms of a batch into tasks of about equal cost, and runs them.
#include "cpu/histogram_builder.h"

// Costs are counted in bin updates.
enum {
  RUN_BINS = 32768,  // of a run of blocks: 256 KB packed, which stays in L2 between chunks
  BLOCK_BINS = SB_LANES * SB_BYTE_BINS,  // of a dense block, unless it is one group
  MAX_PACKED_BINS = 1 << 17,
  MAX_SCREEN_BINS = 2048,  // of one feature
  JOINT_WORDS = SB_BYTE_BINS * CPU_JOINT_TABLES * CPU_MAX_WIDTH,
  TASKS_PER_THREAD = 4,
  MIN_TASK_COST = 20000,      // about 6 us
  MAX_TASK_COST = 100000000,  // bounds the latency of an interrupt
  MIN_PART_ROWS = 2048,
  MERGE_COST = 4,      // of adding a bin to a histogram that is in another core's cache
  PARTITION_COST = 4,  // of one row
  BIN_COST = 3         // of widening and searching a bin
};

static void add_block(cpu_builder *builder, const sb_tile *tile, int32_t first, int32_t end,
                      bool direct) {
  const sb_matrix *matrix = builder->state->matrix;
  int64_t offset = matrix->groups[first].bin_offset;
  int64_t n_bins =
      (end < matrix->n_groups ? matrix->groups[end].bin_offset : matrix->total_bins) - offset;
  builder->blocks[builder->n_blocks++] =
      (cpu_feature_block){tile, first, end - first, offset, n_bins, .direct = direct};
  if (!direct) builder->max_block_bins = sb_max_i64(builder->max_block_bins, n_bins);
}

// A large sparse tile is divided into one range of bins for each thread.
static void add_sparse_blocks(cpu_builder *builder, const sb_tile *tile) {
  const sb_matrix *matrix = builder->state->matrix;
  int64_t n_bins = matrix->total_bins - matrix->groups[tile->first_group].bin_offset;
  bool direct = n_bins > MAX_PACKED_BINS;
  int64_t max_bins = direct ? n_bins / builder->state->ctx->n_threads : n_bins;
  for (int32_t first = tile->first_group, end = first; first < matrix->n_groups; first = end) {
    while (end < matrix->n_groups &&
           matrix->groups[end].bin_offset - matrix->groups[first].bin_offset <= max_bins) {
      end++;
    }
    add_block(builder, tile, first, end, direct);
  }
}

static void add_dense_blocks(cpu_builder *builder, const sb_tile *tile) {
  const sb_feature_group *groups = builder->state->matrix->groups;
  int32_t tile_end = tile->first_group + tile->n_groups;
  for (int32_t first = tile->first_group, end = first; first < tile_end; first = end) {
    int64_t n_bins = sb_count_group_bins(&groups[end++]);
    while (end < tile_end && (n_bins += sb_count_group_bins(&groups[end])) <= BLOCK_BINS) end++;
    add_block(builder, tile, first, end, false);
  }
}

static void plan_blocks(cpu_builder *builder) {
  const sb_matrix *matrix = builder->state->matrix;
  for (const sb_tile *tile = matrix->tiles; tile < matrix->tiles + matrix->n_tiles; tile++)
    tile->storage == SB_SPARSE ? add_sparse_blocks(builder, tile) : add_dense_blocks(builder, tile);
  int64_t run_bins = 0;
  for (int32_t b = 0; b < builder->n_blocks; b++) {
    cpu_feature_block *block = &builder->blocks[b];
    // A run has at most 64 groups, so that features with few bins are still spread over threads.
    int64_t n_bins = sb_max_i64(block->n_bins, (int64_t)block->n_groups * RUN_BINS / 64);
    block->is_first = b == 0 || block->tile->storage == SB_SPARSE || run_bins + n_bins > RUN_BINS;
    run_bins = (block->is_first ? 0 : run_bins) + n_bins;
  }
}

// Bin updates for one row in the blocks [first, end).
static int64_t get_row_cost(const cpu_builder *builder, int32_t first, int32_t end) {
  const sb_matrix *matrix = builder->state->matrix;
  const cpu_feature_block *last = &builder->blocks[end - 1];
  if (last->tile->storage == SB_SPARSE) return 2 * matrix->n_entries / matrix->n_rows + SB_LANES;
  return (int64_t)(last->first_group + last->n_groups - builder->blocks[first].first_group) *
         SB_LANES;
}

static void open_screens(cpu_builder *builder) {
  const cpu_state *state = builder->state;
  const sb_matrix *matrix = state->matrix;
  int64_t n_bins = 0;
  for (const sb_feature_group *g = matrix->groups; g < matrix->groups + matrix->n_groups; g++)
    n_bins = sb_max_i64(n_bins, g->numeric ? g->n_bins : 0);
  builder->can_screen = n_bins <= MAX_SCREEN_BINS;
  for (int t = 0; builder->can_screen && t < state->ctx->n_threads; t++) {
    state->threads[t].screen = (cpu_screen_scratch){
        SB_NEW(state->ctx, cpu_screen_cut, n_bins), SB_NEW(state->ctx, int64_t, n_bins *SB_LANES),
        SB_NEW(state->ctx, int64_t, n_bins *SB_LANES), SB_NEW(state->ctx, int32_t, n_bins)};
  }
}

sb_status cpu_builder_open(cpu_state *state, int32_t batch_size) {
  sb_context *ctx = state->ctx;
  const sb_matrix *matrix = state->matrix;
  cpu_builder *builder = state->builder = SB_NEW(ctx, cpu_builder, 1);
  cpu_feature_block *blocks = SB_NEW(ctx, cpu_feature_block, matrix->n_groups);
  cpu_hist_scratch *scratch = SB_NEW(ctx, cpu_hist_scratch, 2LL * ctx->n_threads);
  SB_TRY(ctx->status);
  *builder = (cpu_builder){.state = state, .blocks = blocks, .scratch = scratch};
  plan_blocks(builder);
  int64_t n_packed = sb_min_i64(sb_max_i64(builder->max_block_bins, RUN_BINS), matrix->total_bins);
  int64_t n_runs = sb_min_i64(sb_ceil_div(matrix->n_rows, matrix->page_rows), CPU_CHUNK_ROWS);
  builder->reductions = SB_NEW(ctx, cpu_reduction, (int64_t)batch_size * builder->n_blocks);
  for (int i = 0; i < 2 * ctx->n_threads; i++) {
    scratch[i].packed = SB_ZEROS(ctx, uint64_t, n_packed *CPU_MAX_WIDTH);
    scratch[i].joint = i % 2 ? nullptr : SB_ZEROS(ctx, uint64_t, JOINT_WORDS);
    scratch[i].histogram =
        SB_NEW(ctx, int64_t, sb_get_histogram_size(builder->max_block_bins, true));
    for (int j = 0; j < 2; j++) scratch[i].runs[j] = SB_NEW(ctx, cpu_row_run, n_runs);
  }
  for (int32_t b = 0; b < builder->n_blocks; b++)
    builder->row_cost += get_row_cost(builder, b, b + 1);
  open_screens(builder);
  return cpu_small_scratch_open(builder);
}

int64_t cpu_estimate_builder_bytes(const sb_matrix *matrix) {
  // For two children: the struct, its row runs, and then `packed` and `histogram` for each bin.
  constexpr int64_t fixed_bytes =
      2 * (sizeof(cpu_hist_scratch) + sizeof(cpu_row_run) * 2 * CPU_CHUNK_ROWS) +
      sizeof(uint64_t) * JOINT_WORDS;
  constexpr int64_t packed_bytes = sizeof(int64_t) * 2 * CPU_MAX_WIDTH;
  constexpr int64_t histogram_bytes = sizeof(int64_t) * 2 * 3;
  constexpr int64_t screen_bin_bytes = 228;     // the arrays of cpu_screen_scratch
  constexpr int64_t small_node_bin_bytes = 96;  // the arrays of cpu_small_scratch
  int64_t n_bins = BLOCK_BINS;
  for (const sb_feature_group *g = matrix->groups; g < matrix->groups + matrix->n_groups; g++)
    n_bins = sb_max_i64(n_bins, g->storage == SB_SPARSE ? MAX_PACKED_BINS : sb_count_group_bins(g));
  return fixed_bytes + packed_bytes * sb_min_i64(sb_max_i64(n_bins, RUN_BINS), matrix->total_bins) +
         histogram_bytes * sb_min_i64(n_bins, matrix->total_bins) +
         screen_bin_bytes * sb_min_i64(matrix->max_bins, MAX_SCREEN_BINS) +
         (matrix->max_bins > SB_BYTE_BINS ? small_node_bin_bytes * matrix->max_bins : 0);
}

static int64_t count_built_rows(const cpu_state *state, const sb_expand_entry *entry) {
  int64_t n_rows = 0;
  for (int child = 0; child < 2; child++) {
    if (cpu_builds_child(state, entry, child)) n_rows += state->node_rows[entry->child + child];
  }
  return n_rows;
}

static int64_t get_cost(const cpu_builder *builder, const sb_expand_entry *entry, int64_t n_rows,
                        int32_t first, int32_t end) {
  const cpu_feature_block *last = &builder->blocks[end - 1];
  int64_t n_bins = last->bin_offset + last->n_bins - builder->blocks[first].bin_offset;
  return n_rows * get_row_cost(builder, first, end) +
         (entry->search[0] + entry->search[1]) * n_bins * BIN_COST;
}

static int32_t find_run_end(const cpu_builder *builder, int32_t first) {
  int32_t end = first + 1;
  while (end < builder->n_blocks && !builder->blocks[end].is_first) end++;
  return end;
}

// Before the partition, a third of the rows is assumed to be in the smaller child.
static int64_t estimate_entry_cost(const cpu_builder *builder, const sb_expand_entry *entry) {
  if (!sb_has_search(entry)) return 0;
  const cpu_state *state = builder->state;
  int64_t n_rows = state->node_rows[entry->parent < 0 ? entry->child : entry->parent];
  return n_rows * PARTITION_COST + n_rows * builder->row_cost / (entry->subtracts ? 3 : 1) +
         (entry->search[0] + entry->search[1]) * state->matrix->total_bins * BIN_COST;
}

void cpu_choose_task_cost(const cpu_state *state, const sb_batch *batch) {
  cpu_builder *builder = state->builder;
  int64_t cost = 0;
  for (int32_t e = 0; e < batch->n_entries; e++)
    cost += estimate_entry_cost(builder, &batch->entries[e]);
  int n_threads = state->ctx->n_threads;
  cost /= n_threads == 1 ? 1 : (int64_t)TASKS_PER_THREAD * n_threads;
  builder->task_cost = sb_min_i64(sb_max_i64(cost, MIN_TASK_COST), MAX_TASK_COST);
}

// An entry that is small enough for one task is also partitioned there, so that its rows stay in
// that core's cache. The pager and the shards may need the partition without a build.
bool cpu_is_deferred(const cpu_state *state, const sb_expand_entry *entry) {
  return entry->parent >= 0 && sb_has_search(entry) && !entry->build_by_hessian &&
         estimate_entry_cost(state->builder, entry) <= state->builder->task_cost;
}

// Parts merge their bins serially, so beyond this count the lock wait exceeds the time saved.
static int64_t get_max_parts(const cpu_builder *builder, int64_t n_rows, int32_t b) {
  const cpu_feature_block *block = &builder->blocks[b];
  int64_t build_cost = n_rows * get_row_cost(builder, b, b + 1);
  double n_parts = sqrt((double)build_cost / (double)(MERGE_COST * block->n_bins));
  return block->direct ? 1 : sb_max_i64(1, sb_min_i64((int64_t)n_parts, n_rows / MIN_PART_ROWS));
}

// Divides the run of blocks at `first` of entry `e` into tasks that cost about
// `builder->task_cost`: by rows while there are enough, then by blocks.
static sb_status add_tasks(cpu_builder *builder, int32_t e, int32_t first) {
  sb_context *ctx = builder->state->ctx;
  const sb_expand_entry *entry = &builder->batch->entries[e];
  int32_t end = find_run_end(builder, first);
  int64_t n_rows = count_built_rows(builder->state, entry);
  int64_t n_tasks = sb_ceil_div(get_cost(builder, entry, n_rows, first, end), builder->task_cost);
  int32_t n_parts = (int32_t)sb_min_i64(n_tasks, get_max_parts(builder, n_rows, first));
  if (n_parts > ctx->n_threads) n_parts -= n_parts % ctx->n_threads;
  int32_t step = (int32_t)sb_ceil_div(end - first, sb_ceil_div(n_tasks, n_parts));
  SB_RESERVE(ctx, builder->tasks, builder->n_tasks + (int64_t)n_parts * (end - first));
  SB_TRY(ctx->status);
  for (int32_t part = 0; part < n_parts; part++) {
    for (int32_t b = first; b < end; b += step) {
      builder->tasks[builder->n_tasks++] =
          (cpu_hist_task){e, b, (int32_t)sb_min_i64(step, end - b), part, n_parts, false};
    }
  }
  return SB_OK;
}

static void init_entry(const cpu_builder *builder, int64_t e) {
  const cpu_state *state = builder->state;
  const sb_batch *batch = builder->batch;
  sb_expand_entry *entry = &batch->entries[e];
  for (int64_t i = e * builder->n_blocks; i < (e + 1) * builder->n_blocks; i++)
    builder->reductions[i] = (cpu_reduction){.written = {batch->accumulate, batch->accumulate}};
  // The subtracted child's histogram replaces its parent's.
  if (entry->subtracts && cpu_builds_child(state, entry, 0)) sb_swap_slots(entry);
  for (int child = 0; child < 2; child++) {
    if (!entry->search[child]) continue;
    sb_stats stats = entry->stats[child];
    if (entry->parent < 0) stats = sb_stats_add(stats, state->root_stats[entry->tree]);
    batch->results[2 * e + child] =
        (sb_split_result){sb_null_split(), stats, state->node_rows[entry->child + child]};
    atomic_store_explicit(&state->best_splits[2 * e + child].score, SB_NO_SCORE,
                          memory_order_relaxed);
  }
}

static void run_task(void *argument, int64_t index, int thread) {
  const cpu_builder *builder = argument;
  cpu_hist_task task = builder->tasks[index];
  if (!task.partitions) {
    cpu_run_hist_task(builder, task, thread);
    return;
  }
  cpu_partition_entry(builder->state, builder->batch, &builder->batch->entries[task.entry], thread);
  init_entry(builder, task.entry);
  for (; task.first_block < builder->n_blocks; task.first_block += task.n_blocks) {
    task.n_blocks = find_run_end(builder, task.first_block) - task.first_block;
    cpu_run_hist_task(builder, task, thread);
  }
}

sb_status cpu_build_histograms(void *opaque, const sb_batch *batch, bool fuse_search) {
  cpu_state *state = opaque;
  sb_context *ctx = state->ctx;
  cpu_builder *builder = state->builder;
  builder->batch = batch;
  builder->fuses_search = fuse_search;
  builder->packs =
      fuse_search && builder->can_screen && cpu_count_channels(state) == 1 && batch->n_shared == 1;
  builder->n_tasks = 0;
  for (int32_t e = 0; e < batch->n_entries; e++) {
    if (cpu_is_deferred(state, &batch->entries[e])) {
      cpu_hist_task task = {e, .n_parts = 1, .partitions = true};
      SB_WRITE_ITEMS(ctx, builder->tasks, builder->n_tasks++, &task, 1);
    } else if (sb_has_search(&batch->entries[e])) {
      init_entry(builder, e);
      for (int32_t first = 0; first < builder->n_blocks; first = find_run_end(builder, first))
        SB_TRY(add_tasks(builder, e, first));
    }
  }
  return sb_parallel_for(ctx, builder->n_tasks, run_task, builder);
}
