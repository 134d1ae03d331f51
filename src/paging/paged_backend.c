// The pager's operations. An unsampled round passes over the bins once for each level, once to sum
// the leaves and once to add them. With a compacted sample, the trees grow without any pass.
#include "paging/paged_backend.h"

static const sb_backend *const cpu = &sb_cpu_ops.backend;

// ---- Opening

static sb_status open_row_backend(sb_pager *pager) {
  sb_matrix *largest = &pager->row_datasets[SB_TRAVERSAL_ROWS].matrix;
  *largest = pager->row_datasets[SB_GRADIENT_ROWS].matrix = pager->datasets[0].windows->matrix;
  for (int32_t d = 1; d < pager->problem->n_datasets; d++) {
    const sb_matrix *matrix = &pager->datasets[d].windows->matrix;
    if (matrix->pages->n_rows > largest->pages->n_rows) *largest = *matrix;
  }
  pager->row_problem = (sb_problem){.datasets = pager->row_datasets,
                                    .n_datasets = SB_ROW_DATASETS,
                                    .n_outputs = pager->problem->n_outputs};
  return sb_cpu_ops.page.open(pager->ctx, &pager->row_problem,
                              (sb_window_config){.device = -1, .plan = pager->memory_plan},
                              &pager->row_state, &(sb_capacity){});
}

static sb_status open_tree_backend(sb_pager *pager, int device, sb_capacity *capacity) {
  const sb_paged_dataset *train = &pager->datasets[0];
  sb_window_config config = {.device = device,
                             .plan = pager->memory_plan,
                             .sample_bytes = sb_get_page_bytes(&pager->sample.matrix),
                             .n_windows = train->n_windows};
  for (int32_t w = 0; w < train->n_windows; w++)
    config.window_bytes =
        sb_max_i64(config.window_bytes, sb_get_page_bytes(&train->windows[w].matrix));
  pager->tree_dataset.matrix = train->windows->matrix;
  pager->tree_dataset.matrix.n_rows =
      sb_max_i64(train->windows->matrix.n_rows, config.plan->sample_rows);
  sb_problem *problem = &pager->tree_problem;
  *problem = *pager->problem;
  problem->datasets = &pager->tree_dataset;
  problem->n_datasets = 1;
  problem->tree.excludes_rows = true;
  return pager->device->page.open(pager->ctx, problem, config, &pager->tree_state, capacity);
}

static void pin_memory(const sb_pager *pager, const void *memory, int64_t bytes) {
  pager->device->page.pin_memory(pager->tree_state, memory, bytes);
}

// A shard's tiles and entries are not contiguous, and its row starts overlap the next shard's.
static void pin_pages(const sb_pager *pager, const sb_matrix *matrix) {
  const sb_page *first = matrix->pages;
  const sb_page *last = first + matrix->n_pages - 1;
  const uint8_t *end = last->tiles + last->capacity * matrix->row_bytes;
  bool is_contiguous = !first->row_start || (const void *)first->row_start == end;
  pin_memory(pager, first->tiles, is_contiguous ? sb_get_page_bytes(matrix) : end - first->tiles);
  if (is_contiguous) return;
  pin_memory(pager, first->entries + *first->row_start,
             matrix->n_entries * (int64_t)sizeof(uint32_t));
}

static void pin_buffers(const sb_pager *pager) {
  const sb_dataset *train = &pager->problem->datasets[0];
  const sb_matrix *sample = &pager->sample.matrix;
  int64_t gpair_bytes = 2LL * pager->problem->n_outputs * (int64_t)sizeof(double);
  pin_memory(pager, pager->g, pager->datasets[0].windows->matrix.n_rows * gpair_bytes);
  if (sample->n_rows > 0) {
    pin_memory(pager, sample->pages->tiles, sb_get_page_bytes(sample));
    pin_memory(pager, pager->sample.g, sample->n_rows * gpair_bytes);
  } else if (!train->page_file) {
    pin_pages(pager, &train->matrix);
  }
}

static sb_status open_pager(sb_context *ctx, const sb_problem *problem, sb_device_config config,
                            void **state, sb_capacity *capacity) {
  sb_paged_dataset *datasets = SB_ZEROS(ctx, sb_paged_dataset, problem->n_datasets);
  sb_pager *pager = *state = SB_NEW(ctx, sb_pager, 1);
  SB_TRY(ctx->status);
  *pager =
      (sb_pager){ctx, problem, config.plan, datasets, .device = sb_get_device_ops(config.device)};
  int64_t max_rows = 0;
  for (int32_t d = 0; d < problem->n_datasets; d++) {
    SB_TRY(sb_open_windows(pager, d));
    max_rows = sb_max_i64(max_rows, datasets[d].windows->matrix.n_rows);
  }
  int64_t n = problem->n_outputs * datasets[0].windows->matrix.n_rows;
  pager->margin = SB_NEW(ctx, double, max_rows * problem->n_outputs);
  pager->g = SB_NEW(ctx, double, 2 * n);
  pager->ranges = SB_NEW(ctx, sb_gradient_range, problem->n_outputs);
  SB_TRY(ctx->status);
  pager->h = pager->g + n;
  if (config.plan->sample_rows > 0) SB_TRY(sb_open_sample(pager));
  SB_TRY(open_row_backend(pager));
  SB_TRY(open_tree_backend(pager, config.device, capacity));
  pin_buffers(pager);
  pager->batch_size = capacity->batch_size;
  pager->entries = SB_NEW(ctx, sb_expand_entry, capacity->batch_size);
  pager->n_rows = SB_NEW(ctx, int64_t, 2LL * capacity->batch_size);
  return ctx->status;
}

static void close_pager(void *state) {
  sb_pager *pager = state;
  if (pager->tree_state) pager->device->backend.close(pager->tree_state);
  if (pager->row_state) cpu->close(pager->row_state);
  for (int32_t d = 0; d < pager->problem->n_datasets; d++) {
    sb_page_file_close(&pager->datasets[d].margin_file);
    sb_evict_bins(pager, d);
  }
}

// ---- Gradients, which the CPU recomputes each time a window is loaded

static sb_status compute_window_gpairs(sb_pager *pager, int32_t w) {
  const sb_data_window *window = &pager->datasets[0].windows[w];
  sb_loss_input input = pager->input;
  input.label += window->first_row;
  if (input.weight) input.weight += window->first_row;
  SB_TRY(sb_copy_window_margins(pager, 0, w, false));
  sb_window rows = {&window->matrix, pager->margin, pager->g, pager->h,
                    .first_row = window->first_row};
  SB_TRY(sb_cpu_ops.page.load_window(pager->row_state, SB_GRADIENT_ROWS, &rows));
  return cpu->gradient.compute_gradients(pager->row_state, &input, pager->ranges);
}

typedef struct {
  const sb_pager *pager;
  const sb_data_window *window;
} sample_args;

static void zero_unsampled_rows(void *argument, int64_t task, int) {
  const sample_args *args = argument;
  const sb_matrix *matrix = &args->window->matrix;
  const sb_page *page = &matrix->pages[task];
  for (int64_t row = page->first_row; row < page->first_row + page->n_rows; row++) {
    double is_sampled = sb_is_row_sampled(args->pager->plan.sample, args->window->first_row + row);
    for (int32_t k = 0; k < args->pager->problem->n_outputs; k++)
      args->pager->h[k * matrix->n_rows + row] *= is_sampled;
  }
}

// Rows outside the round's sample get a hessian of zero.
static sb_status compute_sampled_gpairs(sb_pager *pager, int32_t w) {
  SB_TRY(compute_window_gpairs(pager, w));
  if (pager->uses_mvs) {
    int64_t counts[SB_NORM_BUCKETS];
    SB_TRY(cpu->gradient.count_norms(pager->row_state, &pager->mvs, counts));
    return cpu->gradient.sample_gradients(pager->row_state, &pager->mvs, pager->ranges);
  }
  if (pager->plan.sample.threshold == SB_ALL_ROWS) return SB_OK;
  sample_args args = {pager, &pager->datasets[0].windows[w]};
  return sb_parallel_for(pager->ctx, args.window->matrix.n_pages, zero_unsampled_rows, &args);
}

// Gradient-based sampling also compacts its sample in this pass.
static sb_status compute_ranges(sb_pager *pager, sb_gradient_range *ranges) {
  int32_t n_outputs = pager->problem->n_outputs;
  memset(ranges, 0, (size_t)n_outputs * sizeof *ranges);
  for (int32_t w = 0; w < pager->datasets[0].n_windows; w++) {
    SB_TRY(pager->uses_mvs ? compute_sampled_gpairs(pager, w) : compute_window_gpairs(pager, w));
    for (int32_t k = 0; k < n_outputs; k++) sb_merge_range(&ranges[k], pager->ranges[k]);
    if (pager->uses_mvs && pager->memory_plan->sample_rows > 0) SB_TRY(sb_gather_sample(pager, w));
  }
  return SB_OK;
}

static sb_status compute_gradients(void *state, const sb_loss_input *input,
                                   sb_gradient_range *ranges) {
  sb_pager *pager = state;
  pager->input = *input;
  pager->uses_mvs = false;
  return compute_ranges(pager, ranges);
}

static sb_status count_norms(void *state, const sb_mvs_params *mvs, int64_t *counts) {
  sb_pager *pager = state;
  memset(counts, 0, SB_NORM_BUCKETS * sizeof *counts);
  for (int32_t w = 0; w < pager->datasets[0].n_windows; w++) {
    int64_t window_counts[SB_NORM_BUCKETS];
    SB_TRY(compute_window_gpairs(pager, w));
    SB_TRY(cpu->gradient.count_norms(pager->row_state, mvs, window_counts));
    for (int i = 0; i < SB_NORM_BUCKETS; i++) counts[i] += window_counts[i];
  }
  return SB_OK;
}

static sb_status sample_gradients(void *state, const sb_mvs_params *mvs,
                                  sb_gradient_range *ranges) {
  sb_pager *pager = state;
  pager->uses_mvs = true;
  pager->mvs = *mvs;
  return compute_ranges(pager, ranges);
}

// ---- Growing

static sb_status begin_window(sb_pager *pager, const sb_window *window) {
  sb_round_plan plan = pager->plan;
  plan.sample.threshold = SB_ALL_ROWS;
  SB_TRY(pager->device->page.load_window(pager->tree_state, 0, window));
  return pager->device->backend.tree.begin_round(pager->tree_state, &plan);
}

static sb_status begin_round(void *state, const sb_round_plan *plan) {
  sb_pager *pager = state;
  sb_compact_sample *sample = &pager->sample;
  bool compacts = pager->memory_plan->sample_rows > 0;
  pager->plan = *plan;
  pager->n_history = 0;
  for (int32_t w = 0; compacts && !pager->uses_mvs && w < pager->datasets[0].n_windows; w++) {
    SB_TRY(compute_sampled_gpairs(pager, w));
    SB_TRY(sb_gather_sample(pager, w));
  }
  pager->compacted = compacts && !sample->overflowed;
  if (!pager->compacted) return SB_OK;
  return begin_window(pager,
                      &(sb_window){&sample->matrix, .g = sample->g, .h = sample->h, .index = -1});
}

// Loads window `w`, and partitions its rows by `ancestors`. Pages on disk are not prefetched, since
// their checksums have not been verified yet.
static sb_status replay_window(sb_pager *pager, int32_t w) {
  const sb_paged_dataset *train = &pager->datasets[0];
  int32_t next = (w + 1) % train->n_windows;
  sb_window window = {&train->windows[w].matrix, .g = pager->g, .h = pager->h, .index = w,
                      .next_index = next};
  if (!pager->problem->datasets[0].page_file) window.next = &train->windows[next].matrix;
  SB_TRY(compute_sampled_gpairs(pager, w));
  sb_evict_bins(pager, 0);
  SB_TRY(sb_fetch_bins(pager, 0, w));
  SB_TRY(begin_window(pager, &window));
  sb_batch batch = pager->last_batch;
  // Each batch has entries of one depth, so their parents are in earlier batches.
  const sb_expand_entry *end = pager->ancestors + pager->n_ancestors;
  for (batch.entries = pager->ancestors; batch.entries < end; batch.entries += batch.n_entries) {
    batch.n_entries = 1;
    while (batch.n_entries < pager->batch_size && batch.entries + batch.n_entries < end &&
           batch.entries[batch.n_entries].depth == batch.entries->depth) {
      batch.n_entries++;
    }
    SB_TRY(pager->device->backend.tree.partition_rows(pager->tree_state, &batch));
    SB_TRY(pager->device->reduce.read_node_stats(pager->tree_state, &batch));
  }
  return SB_OK;
}

// Sets `ancestors` to the entries of `history` that lead to `batch`, or to all if that is null.
static sb_status find_ancestors(sb_pager *pager, const sb_batch *batch) {
  bool *is_needed = SB_RESERVE(pager->ctx, pager->is_needed, pager->last_batch.n_nodes);
  SB_RESERVE(pager->ctx, pager->ancestors, pager->n_history);
  SB_TRY(pager->ctx->status);
  memset(is_needed, !batch, (size_t)pager->last_batch.n_nodes);
  for (int32_t e = 0; batch && e < batch->n_entries; e++) {
    if (batch->entries[e].parent >= 0) is_needed[batch->entries[e].parent] = true;
  }
  int32_t first = pager->n_history;
  for (int32_t e = pager->n_history; e-- > 0;) {
    const sb_expand_entry *entry = &pager->history[e];
    bool is_root = entry->parent < 0;
    if (!is_needed[entry->child] && (is_root || !is_needed[entry->child + 1])) continue;
    if (!is_root) is_needed[entry->parent] = true;
    pager->ancestors[--first] = *entry;
  }
  pager->n_ancestors = pager->n_history - first;
  memmove(pager->ancestors, pager->ancestors + first,
          (size_t)pager->n_ancestors * sizeof(sb_expand_entry));
  return SB_OK;
}

// Only records the splits: each window is partitioned when it is loaded.
static sb_status partition_rows(void *state, const sb_batch *batch) {
  sb_pager *pager = state;
  if (pager->compacted) return pager->device->backend.tree.partition_rows(pager->tree_state, batch);
  pager->last_batch = *batch;
  pager->last_batch.masks = nullptr;
  SB_RESERVE(pager->ctx, pager->history, pager->n_history + batch->n_entries);
  SB_TRY(find_ancestors(pager, batch));
  for (int32_t e = 0; e < batch->n_entries; e++) {
    sb_expand_entry *entry = &pager->history[pager->n_history++];
    *entry = pager->entries[e] = batch->entries[e];
    entry->search[0] = entry->search[1] = entry->subtracts = false;
    pager->entries[e].build_by_hessian = true;
  }
  memset(pager->n_rows, 0, 2 * (size_t)batch->n_entries * sizeof *pager->n_rows);
  return SB_OK;
}

static bool has_search(const sb_batch *batch) {
  for (int32_t e = 0; e < batch->n_entries; e++) {
    if (sb_has_search(&batch->entries[e])) return true;
  }
  return false;
}

// Ends the loaded window's batch with `stage`, and adds the earlier windows' counts to its results.
static sb_status finish_window(sb_pager *pager, const sb_batch *batch, sb_batch_stage stage) {
  if (pager->compacted) return stage(pager->tree_state, batch);
  if (has_search(batch)) SB_TRY(stage(pager->tree_state, batch));
  for (int64_t i = 0; i < 2LL * batch->n_entries; i++) {
    sb_expand_entry *entry = &pager->entries[i / 2];
    if (!entry->search[i % 2]) continue;
    pager->n_rows[i] = batch->results[i].n_rows += pager->n_rows[i];
    if (entry->parent < 0) entry->stats[0] = batch->results[i].stats;
  }
  return SB_OK;
}

// One pass over the windows. The caller's next stage ends the last window's batch.
static sb_status build_histograms(void *state, const sb_batch *batch, bool fuse_search) {
  sb_pager *pager = state;
  const sb_tree_ops *ops = &pager->device->backend.tree;
  if (pager->compacted) return ops->build_histograms(pager->tree_state, batch, fuse_search);
  int32_t n_windows = has_search(batch) ? pager->datasets[0].n_windows : 0;
  for (int32_t w = 0; w < n_windows; w++) {
    bool is_last = w == n_windows - 1;
    sb_batch part = *batch;
    part.accumulate = w > 0;
    SB_TRY(replay_window(pager, w));
    // The previous window may have swapped the slots.
    memcpy(part.entries, pager->entries, (size_t)part.n_entries * sizeof *part.entries);
    SB_TRY(ops->partition_rows(pager->tree_state, &part));
    SB_TRY(ops->build_histograms(pager->tree_state, &part, fuse_search && is_last));
    if (!is_last) SB_TRY(finish_window(pager, &part, pager->device->reduce.read_node_stats));
  }
  return SB_OK;
}

static sb_status evaluate_splits(void *state, const sb_batch *batch) {
  return finish_window(state, batch, ((sb_pager *)state)->device->backend.tree.evaluate_splits);
}

static sb_status read_node_stats(void *state, const sb_batch *batch) {
  return finish_window(state, batch, ((sb_pager *)state)->device->reduce.read_node_stats);
}

static sb_status get_histograms(void *state, int32_t n_slots, bool to_host, int64_t **slots) {
  const sb_pager *pager = state;
  return pager->device->reduce.get_histograms(pager->tree_state, n_slots, to_host, slots);
}

static sb_status sum_leaves(void *state, const sb_trees *trees, sb_leaf_sum *sums) {
  sb_pager *pager = state;
  const sb_tree_ops *ops = &pager->device->backend.tree;
  if (pager->compacted) return ops->sum_leaves(pager->tree_state, trees, sums);
  SB_RESERVE(pager->ctx, pager->sums, trees->n_nodes);
  SB_TRY(find_ancestors(pager, nullptr));
  memset(sums, 0, (size_t)trees->n_nodes * sizeof *sums);
  for (int32_t w = 0; w < pager->datasets[0].n_windows; w++) {
    SB_TRY(replay_window(pager, w));
    SB_TRY(ops->sum_leaves(pager->tree_state, trees, pager->sums));
    for (int32_t i = 0; i < trees->n_nodes; i++) sb_leaf_sum_merge(&sums[i], pager->sums[i]);
  }
  sb_evict_bins(pager, 0);
  return SB_OK;
}

// ---- Margins and arrays, on the CPU

static sb_status load_for_traversal(sb_pager *pager, int32_t d, int32_t w) {
  SB_TRY(sb_fetch_bins(pager, d, w));
  sb_window window = {.matrix = &pager->datasets[d].windows[w].matrix, .margin = pager->margin};
  return sb_cpu_ops.page.load_window(pager->row_state, SB_TRAVERSAL_ROWS, &window);
}

static sb_status find_leaves(void *state, int32_t d, const sb_trees *trees, int32_t *row_leaf,
                             int64_t stride) {
  sb_pager *pager = state;
  for (int32_t w = 0; w < pager->datasets[d].n_windows; w++) {
    SB_TRY(load_for_traversal(pager, d, w));
    SB_TRY(cpu->tree.find_leaves(pager->row_state, SB_TRAVERSAL_ROWS, trees,
                                 row_leaf + pager->datasets[d].windows[w].first_row, stride));
    sb_evict_bins(pager, d);
  }
  return SB_OK;
}

static sb_status add_leaves(void *state, int32_t d, const sb_trees *trees, const double *values) {
  sb_pager *pager = state;
  for (int32_t w = 0; w < pager->datasets[d].n_windows; w++) {
    SB_TRY(load_for_traversal(pager, d, w));
    SB_TRY(sb_copy_window_margins(pager, d, w, false));
    SB_TRY(cpu->tree.add_leaves(pager->row_state, SB_TRAVERSAL_ROWS, trees, values));
    SB_TRY(sb_copy_window_margins(pager, d, w, true));
    sb_evict_bins(pager, d);
  }
  return SB_OK;
}

// Spilled margins are resident for only one dataset at a time.
static double *get_margins(void *state, int32_t dataset) {
  const sb_pager *pager = state;
  for (int32_t d = 0; d < pager->problem->n_datasets; d++)
    sb_page_file_evict(&pager->datasets[d].margin_file);
  return pager->datasets[dataset].margin;
}

static void get_array_ops(void *state, sb_arrays *arrays) {
  cpu->get_array_ops(((sb_pager *)state)->row_state, arrays);
  arrays->get_margins = get_margins;
  arrays->owner = state;
}

sb_status sb_open_backend(sb_context *ctx, const sb_problem *problem, sb_device_config config,
                          const sb_backend **backend, void **state, sb_capacity *capacity) {
  static const sb_backend paged = {.gradient = {compute_gradients, count_norms, sample_gradients},
                                   .tree = {begin_round, partition_rows, build_histograms,
                                            evaluate_splits, sum_leaves, find_leaves, add_leaves},
                                   .get_array_ops = get_array_ops,
                                   .close = close_pager};
  const sb_device_ops *device = sb_get_device_ops(config.device);
  *backend = config.plan->windowed ? &paged : &device->backend;
  return (config.plan->windowed ? open_pager : device->open)(ctx, problem, config, state, capacity);
}

const sb_reduce_ops *sb_get_reduce_ops(sb_device_config config) {
  static const sb_reduce_ops paged = {read_node_stats, get_histograms};
  return config.plan->windowed ? &paged : &sb_get_device_ops(config.device)->reduce;
}
