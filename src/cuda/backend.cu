// The GPU's operation tables, its allocations, and the estimates that bound them.
#include "cuda/explain.cuh"
#include "cuda/state.cuh"

namespace sb {
namespace {

constexpr int64_t kMaxBatchSize = 1024;
constexpr int64_t kRowPadding = 24;  // maximum bytes that allocate_dataset() adds to a row

// ---- Allocation

// A histogram, and the split candidates of its node.
int64_t get_slot_bytes(const sb_problem *problem) {
  const sb_matrix *matrix = &problem->datasets[0].matrix;
  int64_t leaf_size = problem->tree.leaf_size;
  int64_t n_multi_scores = leaf_size > 1 ? 2 * matrix->total_bins : 0;
  int64_t n_factors = 0;
  for (int32_t i = 0; i < matrix->n_groups; i++)
    n_factors += __builtin_popcount(matrix->groups[i].categorical);
  int64_t sort_bytes = matrix->max_categories * int64_t{sizeof(uint64_t) + sizeof(uint32_t)};
  return sb_get_slot_bytes(problem) +
         sb_ceil_div(n_multi_scores * int64_t{sizeof(sb_multi_score)}, leaf_size) +
         (matrix->n_groups + n_factors) * int64_t{sizeof(sb_split)} +
         n_factors * (sb_get_bitset_bytes(matrix) + sort_bytes);
}

sb_capacity open_trees(State &state) {
  DeviceContext &device = state.device;
  const sb_problem *problem = state.problem;
  int64_t n = problem->n_outputs * state.max_rows;
  Training &training = state.training;
  training.groups = device.upload(state.matrix->groups, state.matrix->n_groups);
  training.n_groups = state.matrix->n_groups;
  training.total_bins = state.matrix->total_bins;
  training.counts_rows = problem->tree.counts_rows;
  training.rows[0] = device.alloc<uint32_t>(n);
  training.rows[1] = device.alloc<uint32_t>(n);
  training.monotone = device.upload(problem->tree.monotone, state.matrix->n_features);
  state.row_leaf = device.alloc<int32_t>(n);
  device.reserve(state.packed[0], n);
  open_histograms(state);
  int64_t n_slots = state.memory_plan->pool_bytes / get_slot_bytes(problem);
  sb_capacity capacity = sb_get_level_capacity(problem, n_slots, kMaxBatchSize);
  training.pool = device.alloc<int64_t>(capacity.n_slots * sb_get_slot_bytes(problem) / 8);
  (problem->tree.leaf_size > 1 ? open_multi_output_search : open_search)(state,
                                                                         capacity.batch_size);
  return capacity;
}

void open_rows(State &state, const sb_device_config &config) {
  auto *owner = static_cast<State *>(config.data_owner);
  if (owner) owner->device.wait();
  for (int32_t d = 0; d < state.problem->n_datasets; d++)
    upload_dataset(state, state.problem->datasets[d], owner ? &owner->datasets[d] : nullptr);
}

// The cache is optional, so it is allocated last, from the memory that the plan leaves.
void open_cache(State &state, const sb_device_config &config) {
  if (!config.data_owner) copy_columns(state, state.datasets[0]);
}

// page_stream.cu has the overloads of open_rows() and open_cache() for windows.
template <typename Config>
sb_status open_state(sb_context *ctx, const sb_problem *problem, Config config, void **opaque,
                     sb_capacity *capacity) {
  return run_guarded(ctx, config.device, [&] {
    State &state = *new State(ctx);
    *opaque = &state;
    state.device.open(config.device);
    state.device.limit = config.plan->device_limit;
    state.problem = problem;
    state.memory_plan = config.plan;
    state.matrix = &problem->datasets[0].matrix;
    state.max_rows = state.matrix->n_rows;
    open_rows(state, config);
    state.training.gpairs = state.device.alloc<double2>(problem->n_outputs * state.max_rows);
    state.training.root_stats = state.device.alloc<RootStats>(problem->n_outputs);
    if (problem->grows_trees) {
      *capacity = open_trees(state);
      open_cache(state, config);
    }
    state.training.bins = state.datasets[0].bins;
  });
}

// ---- Estimates

// A gradient pair for each output. Growing adds its limbs, two row indices and a leaf, and a norm.
int64_t get_row_bytes(const sb_problem *problem) {
  constexpr int64_t kTreeBytes = SB_MAX_LIMBS * sizeof(uint64_t) + 3 * sizeof(uint32_t);
  return problem->n_outputs * int64_t{sizeof(double2)} +
         (problem->grows_trees ? problem->n_outputs * kTreeBytes + int64_t{sizeof(double)} : 0);
}

sb_memory_size estimate_resident(const sb_problem *problem, int /*n_threads*/) {
  int64_t bin_bytes = 0;
  int64_t staging_bytes = 0;
  for (int32_t d = 0; d < problem->n_datasets; d++) {
    const sb_matrix &matrix = problem->datasets[d].matrix;
    bin_bytes +=
        sb_estimate_bin_bytes(&problem->datasets[d], matrix.n_rows) + matrix.n_rows * kRowPadding;
    staging_bytes = std::max(staging_bytes, matrix.pages[0].capacity * matrix.row_bytes);
  }
  int64_t softmax_bytes = problem->n_outputs * int64_t{sizeof(double)};
  int64_t fold_bytes = problem->datasets->matrix.n_rows * (get_row_bytes(problem) + softmax_bytes) +
                       sb_get_margin_bytes(problem) + sb_get_layout_bytes(problem) +
                       problem->array_bytes + problem->shared_bytes;
  return {.host = sb_get_layout_bytes(problem),
          .device = bin_bytes + staging_bytes + problem->n_folds * fold_bytes};
}

// Bins and gradient pairs arrive in staging buffers, and are then copied to their device layout.
// The second staging buffer for bins holds only windows.
sb_memory_size estimate_windowed(const sb_problem *problem, int /*n_threads*/, int64_t window_rows,
                                 int64_t sample_rows) {
  int64_t n_rows = std::max(window_rows, sample_rows);
  int64_t staging_bytes = problem->n_outputs * int64_t{sizeof(double2)};
  return {.host = 0,
          .device = n_rows * (get_row_bytes(problem) + kRowPadding + staging_bytes) +
                    2 * sb_estimate_bin_bytes(problem->datasets, n_rows) +
                    sb_estimate_bin_bytes(problem->datasets, window_rows) +
                    sb_get_layout_bytes(problem)};
}

sb_round_time estimate_time(sb_round_work work) {
  return {.seconds =
              40e-6 * (work.depth + 2) + 1e-12 * work.n_bin_updates + 3e-11 * work.n_searched_bins,
          .setup_seconds = 0.01 + 1e-10 * work.n_values};
}

// ---- Operations

// Adapts `Function(State &, ...)` to a table entry, passing its first pointer as a reference.
template <auto Function, typename First, typename... Rest>
sb_status call(void *opaque, const First *first, Rest... rest) {
  return run_with_state(opaque, [&](State &state) { Function(state, *first, rest...); });
}

template <auto Function, typename Args>
sb_status call_on_device(sb_context *ctx, int ordinal, const Args *args) {
  return run_guarded(ctx, ordinal, [&] {
    DeviceContext device(ctx);
    device.open(ordinal);
    Function(device, *args);
  });
}

sb_status build_batch(void *opaque, const sb_batch * /*batch*/, bool /*fuse_search*/) {
  return run_with_state(opaque, [](State &state) { build_histograms(state, state.batch_work); });
}

sb_status get_histograms(void *opaque, int32_t n_slots, bool to_host, int64_t **slots) {
  return run_with_state(opaque, [&](State &state) {
    const Training &training = state.training;
    int64_t n = n_slots * sb_get_histogram_size(training.total_bins, training.counts_rows);
    *slots = to_host ? const_cast<int64_t *>(state.device.fetch(training.pool, n)) : training.pool;
    if (!to_host) state.device.wait();
  });
}

sb_status find_row_leaves(void *opaque, int32_t, const sb_trees *trees, int32_t *row_leaf,
                          int64_t) {
  return call<find_leaves>(opaque, trees, row_leaf);
}

sb_status add_leaf_values(void *opaque, int32_t d, const sb_trees *trees, const double *values) {
  return run_with_state(opaque, [&](State &state) { add_leaves(state, d, *trees, values); });
}

void pin_memory(void *opaque, const void *memory, int64_t bytes) {
  (void)run_with_state(opaque, [&](State &state) { state.device.pin(memory, bytes); });
}

constexpr sb_device_ops kOps = {
    .open = open_state<sb_device_config>,
    .backend = {.gradient = {.compute_gradients = call<compute_gradients>,
                             .count_norms = call<count_norms>,
                             .sample_gradients = call<sample_gradients>},
                .tree = {.begin_round = call<begin_round>,
                         .partition_rows = call<partition_rows>,
                         .build_histograms = build_batch,
                         .evaluate_splits = call<evaluate_splits>,
                         .sum_leaves = call<sum_leaves>,
                         .find_leaves = find_row_leaves,
                         .add_leaves = add_leaf_values},
                .get_array_ops = get_array_ops,
                .close = [](void *opaque) { delete static_cast<State *>(opaque); }},
    .reduce = {.read_node_stats = call<read_node_stats>, .get_histograms = get_histograms},
    .page = {.open = open_state<sb_window_config>,
             .load_window =
                 [](void *opaque, int32_t, const sb_window *window) {
                   return call<load_window>(opaque, window);
                 },
             .pin_memory = pin_memory},
    .predictor = {.predict = call_on_device<predict>, .explain = call_on_device<explain>},
    .cost = {.estimate_resident = estimate_resident,
             .estimate_windowed = estimate_windowed,
             .get_slot_bytes = get_slot_bytes,
             .estimate_time = estimate_time,
             .max_pool_bytes = int64_t{2} << 30,
             // A node's sums, split condition and value, with the spare capacity of Buffer.
             .device_node_bytes = 192}};

}  // namespace
}  // namespace sb

const sb_device_ops *sb_get_cuda_ops() { return &sb::kOps; }
