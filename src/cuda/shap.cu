// SHAP values on the GPU. A block runs one traversal for one block of rows, one thread per row, so
// its threads never diverge. Traversals add to the sums atomically in any order, so that even a few
// rows occupy the device.
#include "cuda/explain.cuh"

extern "C" {
#include "model/tree_shap.h"
}

namespace sb {
namespace {

constexpr int kThreads = SB_KEY_ROWS;
constexpr int kStagedSteps = 32;
// Stacks go to global memory if they exceed a block's default shared memory, or would leave too few
// resident blocks on a multiprocessor.
constexpr int64_t kDefaultSharedBytes = 48 << 10, kMinResidentBlocks = 4;
constexpr int64_t kMaxStackBytes = 256 << 20;

struct ShapArgs {
  const sb_shap_traversal *traversals;
  const sb_shap_step *steps;
  const int32_t *pairs;
  const uint32_t *bitsets;
  int64_t n_traversals, stack_size, block_size;
  bool has_bitsets;
  double *stacks = nullptr;  // for each block; null if they are in shared memory
};

// A thread's row. A thread past the last row only helps to stage steps.
struct Row {
  const int32_t *keys;
  double *stack;
  int64_t *sums;
  int64_t stride;
  bool exists;
};

__device__ __forceinline__ void add_term(const Row &row, int32_t i, uint64_t term) {
  if (row.exists && term != 0) atomic_add(row.sums + i * row.stride, static_cast<int64_t>(term));
}

// Copies n steps to shared memory, and returns a bit for each at which the row goes right.
// Evaluating all splits first overlaps the loads of the keys.
__device__ __forceinline__ uint32_t stage_steps(const ShapArgs &plan, const sb_shap_step *steps,
                                                int n, const int32_t *keys, sb_shap_step *staged) {
  constexpr int kWords = sizeof(sb_shap_step) / sizeof(int4);
  static_assert(sizeof(sb_shap_step) % sizeof(int4) == 0);
  __syncthreads();
  for (int i = static_cast<int>(threadIdx.x); i < n * kWords; i += kThreads)
    reinterpret_cast<int4 *>(staged)[i] = __ldg(reinterpret_cast<const int4 *>(steps) + i);
  __syncthreads();
  uint32_t bits = 0;
#pragma unroll 16
  for (int s = 0; s < kStagedSteps; s++) {
    const sb_flat_node *node = &staged[min(s, n - 1)].node;
    uint32_t goes_right = sb_get_next_node(node, keys, plan.has_bitsets, plan.bitsets);
    bits |= goes_right << s;
  }
  return bits;
}

template <int kPoints, bool kInteractions>
__device__ __forceinline__ void traverse(const ShapArgs &plan, const sb_shap_traversal &traversal,
                                         const Row &row, sb_shap_step *staged) {
  const sb_shap_points points = traversal.points;
  const sb_shap_config config = {&points, kPoints, kInteractions, row.stack, kThreads};
  const int32_t *pairs = plan.pairs + traversal.first_pair;
  const sb_shap_step *steps = plan.steps + traversal.first_step;
  sb_shap_rows rows;
  sb_shap_init_rows(&config, &rows);
  for (int n_left = traversal.n_steps; n_left > 0; n_left -= kStagedSteps, steps += kStagedSteps) {
    int n = min(n_left, kStagedSteps);
    uint32_t bits = stage_steps(plan, steps, n, row.keys, staged);
    for (int s = 0; s < n; s++) {
      const sb_shap_step step = staged[s];
      auto goes_right = static_cast<int32_t>(bits >> s & 1);
      if (!sb_shap_run_step(&config, &step, &goes_right, &rows)) continue;
      add_term(row, step.accumulator, sb_shap_calc_term(&config, &rows, 0));
      for (int level = 0; kInteractions && level < step.level; level++) {
        int32_t index = __ldg(pairs++);
        if (index >= 0) add_term(row, index, sb_shap_calc_pair_term(&config, &rows, level, 0));
      }
    }
  }
}

template <bool kInteractions, bool kShared>
__global__ void __launch_bounds__(kThreads)
    shap_kernel(const __grid_constant__ ShapArgs plan, const int32_t *keys, int64_t n_rows,
                int64_t *sums) {
  extern __shared__ double shared_stack[];
  __shared__ __align__(16) sb_shap_step staged[kStagedSteps];
  double *stack = kShared ? shared_stack : plan.stacks + blockIdx.x * plan.stack_size * kThreads;
  int64_t n_blocks = sb_ceil_div(n_rows, kThreads);
  for (int64_t item = blockIdx.x; item < plan.n_traversals * n_blocks; item += gridDim.x) {
    const sb_shap_traversal &traversal = plan.traversals[item / n_blocks];
    int64_t block = item % n_blocks;
    int64_t index = block * kThreads + threadIdx.x;
    Row row = {keys + block * plan.block_size + threadIdx.x, stack + threadIdx.x,
               sums + traversal.first_accumulator * n_rows + index, n_rows, index < n_rows};
    if (traversal.n_points == 2) traverse<2, kInteractions>(plan, traversal, row, staged);
    if (traversal.n_points == 3) traverse<3, kInteractions>(plan, traversal, row, staged);
    if (traversal.n_points == 4) traverse<4, kInteractions>(plan, traversal, row, staged);
  }
}

bool fits_shared_memory(const DeviceContext &device, int64_t stack_bytes) {
  int64_t block_bytes = stack_bytes + kStagedSteps * int64_t{sizeof(sb_shap_step)};
  return block_bytes <= std::min(kDefaultSharedBytes,
                                 device.resources.processor_shared_bytes / kMinResidentBlocks);
}

// The end of the traversals from `first` that take at most `max_steps` per row; at least first + 1.
int64_t find_launch_end(const sb_shap &shap, int64_t first, int64_t max_steps) {
  if (shap.work <= max_steps) return shap.n_traversals;
  int64_t n_steps = 0;
  for (int64_t end = first; end < shap.n_traversals; end++) {
    const sb_shap_traversal &last = shap.traversals[end];
    // The traversals of one tree share their pairs.
    int64_t next = end + 1;
    while (next < shap.n_traversals && shap.traversals[next].first_step == last.first_step) next++;
    int64_t pair_end = next < shap.n_traversals ? shap.traversals[next].first_pair : shap.n_pairs;
    n_steps += last.n_steps + pair_end - last.first_pair;
    if (n_steps > max_steps) return std::max(end, first + 1);
  }
  return shap.n_traversals;
}

}  // namespace

void compute_shap(DeviceContext &device, const sb_explain_args &args) {
  const sb_shap &shap = *args.shap;
  ShapArgs plan = {.traversals = device.upload(shap.traversals, shap.n_traversals),
                   .steps = device.upload(shap.steps, shap.n_steps),
                   .pairs = device.upload(shap.pairs, shap.n_pairs),
                   .bitsets = device.upload(args.model->bitsets, args.model->bitset_words + 1),
                   .n_traversals = shap.n_traversals,
                   .stack_size = shap.stack_size,
                   .block_size = args.encoder->block_size,
                   .has_bitsets = args.model->bitset_words > 0};
  int64_t stack_bytes = shap.stack_size * kThreads * int64_t{sizeof(double)};
  bool shared = fits_shared_memory(device, stack_bytes);
  int64_t max_blocks = INT32_MAX;
  if (!shared) {
    int64_t n_stacks = std::min(kMaxStackBytes, device.get_free_bytes() / 2) / stack_bytes;
    max_blocks = std::clamp<int64_t>(n_stacks, 1, 8L * device.resources.processor_count);
    plan.stacks = device.alloc<double>(max_blocks * shap.stack_size * kThreads);
  }
  auto *kernel = shap.interactions
                     ? (shared ? shap_kernel<true, true> : shap_kernel<true, false>)
                     : (shared ? shap_kernel<false, true> : shap_kernel<false, false>);
  int64_t row_bytes = shap.n_accumulators * int64_t{sizeof(int64_t)};
  auto launch = [&](const RowBatch &batch) {
    if (shap.n_traversals == 0) return;
    device.zero(batch.results, batch.n_rows * row_bytes);
    int64_t n_blocks = sb_ceil_div(batch.n_rows, kThreads);
    // A batch has a minimum row count, so a large model needs several launches per batch.
    int64_t max_steps = get_launch_steps(device) / (n_blocks * kThreads);
    for (int64_t first = 0, end = 0; first < shap.n_traversals; first = end) {
      if (first > 0) device.wait();
      if (sb_poll(device.ctx) != SB_OK) throw Failure{};
      end = find_launch_end(shap, first, max_steps);
      ShapArgs range = plan;
      range.traversals += first;
      range.n_traversals = end - first;
      dim3 grid(std::min(range.n_traversals * n_blocks, max_blocks));
      device.launch(kernel, grid, kThreads, shared ? stack_bytes : 0, range, batch.keys,
                    batch.n_rows, static_cast<int64_t *>(batch.results));
    }
  };
  auto store = [&](const RowBatch &batch, int64_t column) {
    auto k = static_cast<int32_t>(column / shap.n_columns);
    const auto *sums = static_cast<const uint64_t *>(batch.results);
    sb_shap_sums result = {sums + shap.outputs[k].first_accumulator * batch.n_rows, batch.n_rows,
                           batch.first_row, batch.n_rows, k};
    sb_store_shap(&shap, &result, column % shap.n_columns, column % shap.n_columns + 1);
  };
  run_row_batches(device, args,
                  {row_bytes, shap.work, args.model->n_outputs * shap.n_columns, launch, store});
}

}  // namespace sb
