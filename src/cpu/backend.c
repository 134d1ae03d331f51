// The CPU's operation tables, its allocations, and the estimates that bound them.
#include "cpu/explain.h"
#include "cpu/state.h"

constexpr int64_t BATCH_BYTES = 16 << 20;  // keeps a batch's histograms in cache for its children
constexpr int64_t MAX_BATCH_SIZE = 256;
constexpr int64_t CACHE_COST = 2;  // of caching one bin, in bin updates

// ---- Allocation

static sb_capacity get_depth_first_capacity(const cpu_state *state, int64_t n_slots) {
  const sb_tree_config *tree = &state->problem->tree;
  int64_t max_nodes = tree->max_level_nodes;
  int64_t n_in_cache =
      BATCH_BYTES * sb_ceil_div(state->ctx->n_threads, 4) / (2 * sb_get_slot_bytes(state->problem));
  int64_t n_entries = sb_min_i64(n_in_cache, n_slots >= 3 * max_nodes ? max_nodes : n_slots / 8);
  int32_t size = sb_round_to_leaf_size(state->problem, sb_min_i64(n_entries, MAX_BATCH_SIZE));
  // Each level caches at most the children of one batch.
  int64_t n_cached = sb_min_i64(sb_min_i64(2LL * size * tree->max_depth, max_nodes),
                                sb_min_i64(n_slots - 2LL * size, tree->max_cached));
  return (sb_capacity){.n_slots = 2 * size + (int32_t)n_cached,
                       .batch_size = size,
                       .min_cached_rows = CACHE_COST * state->matrix->total_bins /
                                          sb_count_bins_per_row(state->matrix)};
}

static int64_t get_max_page_rows(const sb_problem *problem) {
  int64_t page_rows = 0;
  for (int32_t d = 0; d < problem->n_datasets; d++)
    page_rows = sb_max_i64(page_rows, problem->datasets[d].matrix.pages[0].n_rows);
  return page_rows;
}

static int64_t count_multi_scores(const sb_problem *problem) {
  bool has_vector_leaves = problem->grows_trees && problem->tree.leaf_size > 1;
  return has_vector_leaves ? 4LL * SB_LANES * problem->datasets->matrix.max_bins : 0;
}

// Allocates the state and each thread's scratch, for pages of up to `page_rows` rows.
static sb_status open_state(sb_context *ctx, const sb_problem *problem, int64_t page_rows,
                            void **opaque) {
  const sb_matrix *matrix = &problem->datasets[0].matrix;
  cpu_dataset *datasets = SB_ZEROS(ctx, cpu_dataset, problem->n_datasets);
  cpu_thread *threads = SB_NEW(ctx, cpu_thread, ctx->n_threads);
  cpu_state *state = *opaque = SB_NEW(ctx, cpu_state, 1);
  SB_TRY(ctx->status);
  *state = (cpu_state){ctx, problem, matrix, datasets, threads, .max_rows = matrix->n_rows};
  for (int t = 0; t < ctx->n_threads; t++) {
    threads[t] =
        (cpu_thread){.ranges = SB_NEW(ctx, sb_gradient_range, problem->n_outputs),
                     .totals = SB_NEW(ctx, sb_stats, problem->n_outputs),
                     .rows = {SB_NEW(ctx, uint32_t, page_rows), SB_NEW(ctx, uint32_t, page_rows)},
                     .leaves = SB_NEW(ctx, uint32_t, page_rows),
                     .row_bin = SB_ZEROS(ctx, uint16_t, page_rows),
                     .bitset = SB_NEW(ctx, uint8_t, sb_get_bitset_bytes(matrix)),
                     .categories = SB_NEW(ctx, sb_sort_item, 2LL * matrix->max_categories),
                     .category_order = SB_NEW(ctx, uint32_t, matrix->max_categories),
                     .multi_scores = SB_NEW(ctx, double, count_multi_scores(problem))};
  }
  return ctx->status;
}

static sb_status open_pool(cpu_state *state, sb_capacity capacity) {
  state->pool = sb_alloc(state->ctx, capacity.n_slots, (size_t)sb_get_slot_bytes(state->problem));
  state->best_splits = SB_ZEROS(state->ctx, cpu_best_split, 2LL * capacity.batch_size);
  return state->ctx->status;
}

static sb_status open_trees(cpu_state *state, const sb_memory_plan *plan, sb_capacity *capacity) {
  sb_context *ctx = state->ctx;
  const sb_problem *problem = state->problem;
  if (!problem->grows_trees) return SB_OK;
  int64_t n_slots = plan->pool_bytes / sb_get_slot_bytes(problem);
  // With windows, each batch is a pass over the data, so a batch should be an entire level.
  *capacity = plan->windowed ? sb_get_level_capacity(problem, n_slots, MAX_BATCH_SIZE)
                             : get_depth_first_capacity(state, n_slots);
  int64_t n = problem->n_outputs * state->max_rows;
  state->packed[0] = SB_NEW(ctx, uint64_t, n);
  state->rows[0] = SB_NEW(ctx, uint32_t, n);
  state->rows[1] = SB_NEW(ctx, uint32_t, n);
  state->leaves = SB_NEW(ctx, uint32_t, n);
  state->root_stats = SB_NEW(ctx, sb_stats, problem->n_outputs);
  SB_TRY(open_pool(state, *capacity));
  return cpu_builder_open(state, capacity->batch_size);
}

static sb_status open_dataset(cpu_state *state, int32_t d, const cpu_state *owner) {
  const sb_problem *problem = state->problem;
  const sb_dataset *data = &problem->datasets[d];
  int64_t n_rows = data->matrix.n_rows;
  double *margin =
      cpu_alloc_prefaulted(state->ctx, n_rows * problem->n_outputs * (int64_t)sizeof(double));
  SB_TRY(state->ctx->status);
  sb_init_margins(data->base_margin, problem->intercept, problem->n_outputs, n_rows, margin);
  state->datasets[d] =
      (cpu_dataset){&data->matrix, margin, owner ? owner->datasets[d].columns : nullptr};
  return owner || !problem->grows_trees ? SB_OK : cpu_copy_columns(state, d);
}

static sb_status open_resident(sb_context *ctx, const sb_problem *problem, sb_device_config config,
                               void **opaque, sb_capacity *capacity) {
  SB_TRY(open_state(ctx, problem, get_max_page_rows(problem), opaque));
  cpu_state *state = *opaque;
  state->spare_bytes = config.plan->spare_host_bytes;
  state->g = SB_NEW(ctx, double, problem->n_outputs * state->max_rows);
  state->h = SB_NEW(ctx, double, problem->n_outputs * state->max_rows);
  SB_TRY(open_trees(state, config.plan, capacity));
  for (int32_t d = 0; d < problem->n_datasets; d++)
    SB_TRY(open_dataset(state, d, config.data_owner));
  return SB_OK;
}

static sb_status open_windowed(sb_context *ctx, const sb_problem *problem, sb_window_config config,
                               void **state, sb_capacity *capacity) {
  SB_TRY(open_state(ctx, problem, get_max_page_rows(problem), state));
  return open_trees(*state, config.plan, capacity);
}

sb_status sb_open_host_search(sb_context *ctx, const sb_problem *problem, sb_capacity capacity,
                              void **search, int64_t **pool) {
  SB_TRY(open_state(ctx, problem, 0, search));
  SB_TRY(open_pool(*search, capacity));
  *pool = ((cpu_state *)*search)->pool;
  return SB_OK;
}

void *sb_open_host_arrays(sb_context *ctx) {
  cpu_state *state = SB_ZEROS(ctx, cpu_state, 1);
  if (state) state->ctx = ctx;
  return state;
}

// ---- Estimates

// Per-thread buffers of open_state(): three row arrays and `row_bin`, and the category sort.
static int64_t estimate_thread_bytes(const sb_problem *problem) {
  return get_max_page_rows(problem) * (int64_t)(3 * sizeof(uint32_t) + sizeof(uint16_t)) +
         problem->datasets->matrix.max_categories *
             (int64_t)(2 * sizeof(sb_sort_item) + sizeof(uint32_t));
}

// What growing trees on `n_rows` rows takes: for each row and output, a gradient pair, its limbs,
// two row indices and a leaf; a norm for each row; and each thread's scratch.
static int64_t estimate_tree_bytes(const sb_problem *problem, int n_threads, int64_t n_rows) {
  constexpr int64_t value_bytes =
      2 * sizeof(double) + SB_MAX_LIMBS * sizeof(uint64_t) + 3 * sizeof(uint32_t);
  int64_t thread_bytes = estimate_thread_bytes(problem) + cpu_estimate_sum_bytes(problem, n_rows) +
                         count_multi_scores(problem) * (int64_t)sizeof(double) +
                         cpu_estimate_builder_bytes(&problem->datasets->matrix);
  return n_rows * (problem->n_outputs * value_bytes + (int64_t)sizeof(double)) +
         n_threads * thread_bytes;
}

static sb_memory_size estimate_windowed(const sb_problem *problem, int n_threads,
                                        int64_t window_rows, int64_t sample_rows) {
  return (sb_memory_size){
      .host = problem->grows_trees
                  ? estimate_tree_bytes(problem, n_threads, sb_max_i64(window_rows, sample_rows))
                  : n_threads * estimate_thread_bytes(problem) + sb_get_layout_bytes(problem)};
}

static sb_memory_size estimate_resident(const sb_problem *problem, int n_threads) {
  int64_t n_rows = problem->datasets->matrix.n_rows;
  int64_t bytes = problem->grows_trees ? estimate_tree_bytes(problem, n_threads, n_rows)
                                       : 2 * n_rows * problem->n_outputs * (int64_t)sizeof(double);
  bytes += n_threads * estimate_thread_bytes(problem) + sb_get_layout_bytes(problem) +
           sb_get_margin_bytes(problem) + problem->array_bytes;
  return (sb_memory_size){.host = problem->n_folds * bytes};
}

static sb_round_time estimate_time(sb_round_work work) {
  return (sb_round_time){.seconds = work.colsample *
                                    (0.35e-9 * work.n_bin_updates + 0.8e-9 * work.n_searched_bins)};
}

// ---- Operations

static sb_status load_window(void *opaque, int32_t dataset, const sb_window *window) {
  cpu_state *state = opaque;
  state->datasets[dataset] = (cpu_dataset){.matrix = window->matrix, .margin = window->margin};
  if (dataset != 0) return SB_OK;
  state->matrix = window->matrix;
  state->g = window->g;
  state->h = window->h;
  state->first_row = window->first_row;
  return SB_OK;
}

static sb_status get_histograms(void *state, int32_t, bool, int64_t **slots) {
  *slots = ((cpu_state *)state)->pool;
  return SB_OK;
}

// cpu_build_histograms() sets the node stats, host memory needs no pinning, and `ctx` frees it.
static sb_status read_node_stats(void *, const sb_batch *) { return SB_OK; }
static void pin_memory(void *, const void *, int64_t) {}
static void close_state(void *) {}

const sb_device_ops sb_cpu_ops = {
    .open = open_resident,
    .backend = {.gradient = {.compute_gradients = cpu_compute_gradients,
                             .count_norms = cpu_count_norms,
                             .sample_gradients = cpu_sample_gradients},
                .tree = {.begin_round = cpu_begin_round,
                         .partition_rows = cpu_partition_rows,
                         .build_histograms = cpu_build_histograms,
                         .evaluate_splits = cpu_evaluate_splits,
                         .sum_leaves = cpu_sum_leaves,
                         .find_leaves = cpu_find_leaves,
                         .add_leaves = cpu_add_leaves},
                .get_array_ops = cpu_get_array_ops,
                .close = close_state},
    .reduce = {.read_node_stats = read_node_stats, .get_histograms = get_histograms},
    .page = {.open = open_windowed, .load_window = load_window, .pin_memory = pin_memory},
    .predictor = {.predict = cpu_predict, .explain = cpu_explain},
    .cost = {.estimate_resident = estimate_resident,
             .estimate_windowed = estimate_windowed,
             .get_slot_bytes = sb_get_slot_bytes,
             .estimate_time = estimate_time,
             .max_pool_bytes = 256 << 20}};
