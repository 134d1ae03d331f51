// Gradient-based sampling in two passes: count rows by gradient norm, then draw and reweight them.
// Counts go to shared memory first, since most rows fall into a few buckets.
#include "cuda/block_primitives.cuh"

namespace sb {
namespace {

constexpr int kThreads = 256;

__global__ void __launch_bounds__(kThreads)
    count_row_norms(Training training, sb_mvs_params params, int32_t n_outputs, double *norms,
                    int64_t *counts) {
  __shared__ uint32_t block_counts[SB_NORM_BUCKETS];
  for (unsigned c = threadIdx.x; c < SB_NORM_BUCKETS; c += kThreads) block_counts[c] = 0;
  __syncthreads();
  int64_t n_rows = training.bins.page.n_rows;
  for (int64_t row = get_thread_index(); row < n_rows; row += get_grid_stride()) {
    double square = 0;
    for (int32_t k = 0; k < n_outputs; k++) {
      double2 gpair = training.gpairs[k * n_rows + row];
      square += sb_squared_norm(&params, gpair.x, gpair.y);
    }
    norms[row] = sqrt(square);
    if (square > 0) atomicAdd(&block_counts[sb_get_norm_bucket(&params, norms[row])], 1);
  }
  __syncthreads();
  for (unsigned c = threadIdx.x; c < SB_NORM_BUCKETS; c += kThreads)
    if (block_counts[c]) atomic_add(&counts[c], block_counts[c]);
}

__global__ void __launch_bounds__(kThreads)
    sample_rows(Training training, sb_mvs_params params, const double *norms) {
  int64_t n_rows = training.bins.page.n_rows;
  double2 *gpairs = training.gpairs + blockIdx.y * n_rows;
  sb_gradient_range range{};
  for (int64_t row = get_thread_index(); row < n_rows; row += get_grid_stride()) {
    double2 gpair = gpairs[row];
    sb_merge_range(
        &range, sb_scale_gpair(sb_draw_mvs_weight(&params, row, norms[row]), &gpair.x, &gpair.y));
    gpairs[row] = gpair;
  }
  atomic_merge_range<kThreads>(range, &training.root_stats[blockIdx.y].range);
}

}  // namespace

void count_norms(State &state, const sb_mvs_params &params, int64_t *counts) {
  DeviceContext &device = state.device;
  int64_t n_rows = state.matrix->n_rows;
  int64_t *totals = device.reserve(state.norm_counts, SB_NORM_BUCKETS);
  device.zero(totals, SB_NORM_BUCKETS * sizeof *totals);
  device.launch(count_row_norms, device.get_grid_size(n_rows, kThreads), kThreads, 0,
                state.training, params, state.problem->n_outputs,
                device.reserve(state.norms, n_rows), totals);
  std::copy_n(device.fetch(totals, SB_NORM_BUCKETS), SB_NORM_BUCKETS, counts);
}

void sample_gradients(State &state, const sb_mvs_params &params, sb_gradient_range *ranges) {
  launch_for_ranges(state, ranges, sample_rows, kThreads, params, state.norms.data);
}

}  // namespace sb
