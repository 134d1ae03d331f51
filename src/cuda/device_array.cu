// The array operations of the CUDA backend: elementwise kernels, reductions and sorting.
#include "cuda/block_primitives.cuh"

#include <cub/device/device_radix_sort.cuh>

namespace sb {
namespace {

constexpr int kThreads = 128;

using Launcher = void (*)(DeviceContext &, const void *, int64_t);

// One thread per item: the blocks and ranges of math/kernel_registry.h have length 1.
#define SB_DEFINE_KERNEL(kernel, type, call)                               \
  __global__ void __launch_bounds__(kThreads)                              \
      kernel##_kernel(const __grid_constant__ type args, int64_t n) {      \
    int64_t i = get_thread_index();                                        \
    if (i < n) (call);                                                     \
  }                                                                        \
  void kernel##_launch(DeviceContext &device, const void *in, int64_t n) { \
    device.launch(kernel##_kernel, sb_ceil_div(n, kThreads), kThreads, 0,  \
                  *static_cast<const type *>(in), n);                      \
  }
#define SB_BLOCK_KERNEL(kernel, type) SB_DEFINE_KERNEL(kernel, type, kernel(&args, i, 1))
#define SB_RANGE_KERNEL(kernel, type) SB_DEFINE_KERNEL(kernel, type, kernel(&args, i, i))
#define SB_ITEM_KERNEL(kernel, type) SB_DEFINE_KERNEL(kernel, type, kernel(&args, i))
#define SB_LAUNCHER_OF(kernel, type) kernel##_launch,

SB_BLOCK_KERNELS(SB_BLOCK_KERNEL)
SB_RANGE_KERNELS(SB_RANGE_KERNEL)
SB_ITEM_KERNELS(SB_ITEM_KERNEL)
constexpr Launcher kLaunchers[SB_KERNEL_COUNT] = {SB_BLOCK_KERNELS(SB_LAUNCHER_OF) SB_RANGE_KERNELS(
    SB_LAUNCHER_OF) SB_ITEM_KERNELS(SB_LAUNCHER_OF)};

// ---- Reductions: the maximum magnitude, then the sum in the fixed point that it determines

__global__ void __launch_bounds__(kThreads)
    find_max_abs(const double *terms, int64_t n, sb_total *total) {
  int64_t max_abs = 0;
  for (int64_t i = get_thread_index(); i < n; i += get_grid_stride())
    max_abs = sb_max_i64(max_abs, sb_abs_bits(terms[i]));
  max_abs = reduce_block<kThreads>(max_abs, [](int64_t a, int64_t b) { return sb_max_i64(a, b); });
  if (threadIdx.x == 0) atomic_max(&total->max_abs, max_abs);
}

__global__ void __launch_bounds__(kThreads)
    sum_terms(const double *terms, int64_t n, int64_t n_all, sb_total *total) {
  sb_sum_scale scale = sb_get_terms_scale(total->max_abs, n_all);
  sb_sum sum{};
  for (int64_t i = get_thread_index(); i < n; i += get_grid_stride())
    sb_sum_add(&sum, terms[i], scale);
  sum = reduce_block<kThreads>(sum, AddSums{});
  if (threadIdx.x == 0) atomic_add(&total->sum, sum);
}

void reduce_terms(State &state, const double *terms, int64_t n, int64_t n_all, sb_total *result) {
  DeviceContext &device = state.device;
  const sb_total initial{result->max_abs, {}};
  sb_total *total = device.send(state.total, &initial, 1);
  device.launch(find_max_abs, device.get_grid_size(n, kThreads), kThreads, 0, terms, n, total);
  device.launch(sum_terms, device.get_grid_size(n, kThreads), kThreads, 0, terms, n, n_all, total);
  *result = *device.fetch(total, 1);
}

// ---- Sorting: by value, and then stably by group

__global__ void make_value_keys(const sb_sort_args args, uint64_t *keys, uint32_t *rows) {
  for (int64_t row = get_thread_index(); row < args.n; row += get_grid_stride()) {
    keys[row] = sb_get_order_key(args.values[row], args.descending);
    rows[row] = static_cast<uint32_t>(row);
  }
}

__global__ void make_group_keys(const sb_sort_args args, const uint32_t *rows, uint64_t *keys) {
  for (int64_t i = get_thread_index(); i < args.n; i += get_grid_stride())
    keys[i] = args.groups.row_group[rows[i]];
}

void sort_rows(State &state, const sb_sort_args &args) {
  DeviceContext &device = state.device;
  auto n = static_cast<int>(args.n);
  uint64_t *key_buffer = device.reserve_exactly(state.sort_keys, 2 * args.n);
  cub::DoubleBuffer<uint64_t> keys(key_buffer, key_buffer + n);
  cub::DoubleBuffer<uint32_t> rows(args.order, device.reserve_exactly(state.sort_rows, n));
  auto sort_by = [&](int bits) {
    using Sort = cub::DeviceRadixSort;
    size_t bytes = 0;
    device.check(Sort::SortPairs(nullptr, bytes, keys, rows, n, 0, bits, device.stream));
    void *scratch = device.reserve_exactly(state.sort_scratch, static_cast<int64_t>(bytes));
    device.check(Sort::SortPairs(scratch, bytes, keys, rows, n, 0, bits, device.stream));
  };
  unsigned n_blocks = device.get_grid_size(n, kThreads);
  device.launch(make_value_keys, n_blocks, kThreads, 0, args, keys.Current(), rows.Current());
  sort_by(64);
  if (args.groups.n > 1) {
    device.launch(make_group_keys, n_blocks, kThreads, 0, args, rows.Current(), keys.Current());
    sort_by(sb_ceil_log2(args.groups.n));
  }
  if (rows.Current() == args.order) return;
  device.check(cudaMemcpyAsync(args.order, rows.Current(), n * sizeof *args.order,
                               cudaMemcpyDeviceToDevice, device.stream));
}

sb_array_ops make_ops() {
  sb_array_ops ops{};
  ops.allocate = [](void *opaque, int64_t bytes) {
    void *memory = nullptr;
    (void)run_with_state(opaque,
                         [&](State &state) { memory = state.device.alloc<uint8_t>(bytes); });
    return memory;
  };
  ops.share = [](void *opaque, const void *host, int64_t bytes) {
    const void *memory = nullptr;
    (void)run_with_state(opaque, [&](State &state) {
      memory = state.device.upload(static_cast<const uint8_t *>(host), bytes);
    });
    return memory;
  };
  // Uploads recur every round, so INT64_MAX selects the pinned ring at its full size.
  ops.upload = [](void *opaque, void *to, const void *host, int64_t bytes) {
    (void)run_with_state(
        opaque, [&](State &state) { state.device.upload_bytes(to, host, bytes, INT64_MAX); });
  };
  ops.download = [](void *opaque, void *host, const void *from, int64_t bytes) {
    (void)run_with_state(opaque,
                         [&](State &state) { state.device.download_bytes(host, from, bytes); });
  };
  ops.run = [](void *opaque, sb_kernel kernel, const void *in, int64_t n, int64_t) {
    (void)run_with_state(opaque, [&](State &state) { kLaunchers[kernel](state.device, in, n); });
  };
  ops.sort = [](void *opaque, const sb_sort_args *args) {
    (void)run_with_state(opaque, [&](State &state) { sort_rows(state, *args); });
  };
  ops.reduce = [](void *opaque, const double *terms, int64_t n, int64_t n_all, sb_total *total) {
    (void)run_with_state(opaque,
                         [&](State &state) { reduce_terms(state, terms, n, n_all, total); });
  };
  return ops;
}

}  // namespace

void get_array_ops(void *opaque, sb_arrays *arrays) {
  static const sb_array_ops ops = make_ops();
  arrays->ops = &ops;
  arrays->get_margins = [](void *owner, int32_t dataset) {
    return static_cast<State *>(owner)->datasets[dataset].margin;
  };
  arrays->state = arrays->owner = opaque;
}

}  // namespace sb
