// Starts a round: computes the gradient pairs, packs them, and lists the rows of each root.
#include "cuda/block_primitives.cuh"

namespace sb {
namespace {

constexpr int kThreads = 256;

__global__ void transform_rows(sb_loss loss, int32_t n_outputs, int64_t n_rows,
                               const double *margin, double *response) {
  for (int64_t row = get_thread_index(); row < n_rows; row += get_grid_stride())
    sb_transform_margins(loss, n_outputs, 1, margin + row, response + row, n_rows);
}

// Compiled for the losses that have all of `kFlags`. SB_FEW_REGISTERS doubles the occupancy.
template <int kFlags>
__global__ void __launch_bounds__(kThreads, kFlags == SB_FEW_REGISTERS ? 4 : 2)
    compute_row_gradients(Training training, sb_loss_input input, const double *__restrict__ margin,
                          const double *__restrict__ response) {
  int64_t n_rows = training.bins.page.n_rows;
  int output = static_cast<int>(blockIdx.y);
  sb_loss_params params = input.loss_params[output];
  sb_gradient_range range{};
  for (int64_t row = get_thread_index(); row < n_rows; row += get_grid_stride()) {
    double w = input.weight ? input.weight[row] : 1.0;
    double g = 0;
    double h = 0;
    sb_loss_block block = {margin + row, response + row, input.label + row, n_rows, input.stride};
    sb_compute_gpairs(params, kFlags, block, output, 1, &g, &h);
    sb_weight_gpairs(params.min_magnitude, 1, &w, &g, &h, &range);
    training.gpairs[output * n_rows + row] = make_double2(g, h);
  }
  atomic_merge_range<kThreads>(range, &training.root_stats[output].range);
}

struct RootArgs {
  uint64_t *packed[SB_MAX_LIMBS];
  int32_t n_limbs;
  bool excludes_rows;
  sb_row_sample sample;
  int32_t *row_leaf;
};

__global__ void __launch_bounds__(kSplitThreads) init_root_rows(Training training, RootArgs args) {
  int64_t n_rows = training.bins.page.n_rows;
  int64_t offset = blockIdx.y * n_rows;
  int64_t first = int64_t{blockIdx.x} * kSplitRows;
  int n = static_cast<int>(sb_min_i64(kSplitRows, n_rows - first));
  double g_scale = training.plans[blockIdx.y].g_scale;
  double h_scale = training.plans[blockIdx.y].h_scale;
  uint32_t rows[kRowsPerThread];
  bool sampled[kRowsPerThread];
  double2 gpairs[kRowsPerThread];
#pragma unroll
  for (int k = 0; k < kRowsPerThread; k++) {
    rows[k] = static_cast<uint32_t>(first + min(get_row_index(k), n - 1));
    gpairs[k] = training.gpairs[offset + rows[k]];
    sampled[k] =
        !args.excludes_rows || (sb_is_row_sampled(args.sample, rows[k]) && gpairs[k].y > 0);
  }
  sb_stats total{};
#pragma unroll
  for (int k = 0; k < kRowsPerThread; k++) {
    if (get_row_index(k) >= n) continue;
    int64_t index = offset + rows[k];
    if (!sampled[k]) {
      args.row_leaf[index] = -1;
      continue;
    }
    sb_stats row = {sb_round(gpairs[k].x * g_scale), sb_quantize_hessian(gpairs[k].y, h_scale), 1};
    total = sb_stats_add(total, row);
#pragma unroll
    for (int limb = 0; limb < SB_MAX_LIMBS; limb++) {
      if (limb < args.n_limbs)
        args.packed[limb][index] = sb_pack_gpair(row.g, row.h, limb, args.n_limbs);
    }
  }
  RootStats *stats = &training.root_stats[blockIdx.y];
  partition_block(rows, sampled, n, stats->n_rows, training.rows[0] + offset, n_rows);
  total = reduce_block<kSplitThreads>(total, AddStats{});
  if (threadIdx.x != 0) return;
  atomic_add(&stats->root.g, total.g);
  atomic_add(&stats->root.h, total.h);
  if (training.counts_rows) atomic_add(&stats->root.rows, total.rows);
}

}  // namespace

void transform_margins(DeviceContext &device, sb_loss loss, int32_t n_outputs, int64_t n_rows,
                       const double *margin, double *response) {
  device.launch(transform_rows, device.get_grid_size(n_rows, kThreads), kThreads, 0, loss,
                n_outputs, n_rows, margin, response);
}

void compute_gradients(State &state, const sb_loss_input &input, sb_gradient_range *ranges) {
  int32_t n_outputs = state.problem->n_outputs;
  int64_t n_rows = state.matrix->n_rows;
  const double *margin = state.datasets[0].margin;
  const double *response = margin;
  if (sb_has_flag(input.loss, SB_READS_RESPONSE)) {
    response = state.device.reserve(state.response, n_outputs * n_rows);
    transform_margins(state.device, input.loss, n_outputs, n_rows, margin, state.response.data);
  }
  auto kernel = sb_has_flag(input.loss, SB_FEW_REGISTERS) ? compute_row_gradients<SB_FEW_REGISTERS>
                                                          : compute_row_gradients<0>;
  launch_for_ranges(state, ranges, kernel, kThreads, input, margin, response);
}

void begin_round(State &state, const sb_round_plan &plan) {
  DeviceContext &device = state.device;
  int64_t n_outputs = state.problem->n_outputs;
  int64_t n_rows = state.matrix->n_rows;
  state.plan = plan;
  state.bitset_bytes_sent = 0;
  UploadBatch upload;
  int64_t plans = upload.add(plan.trees, n_outputs);
  int64_t masks = upload.add(plan.masks, n_outputs * state.matrix->n_groups);
  upload.send(device, state.plans);
  state.training.plans = upload.at<sb_tree_plan>(plans);
  state.training.tree_masks = upload.at<uint8_t>(masks);
  RootArgs args{{}, plan.n_limbs, state.problem->tree.excludes_rows, plan.sample, state.row_leaf};
  for (int limb = 0; limb < plan.n_limbs; limb++)
    args.packed[limb] = device.reserve(state.packed[limb], n_outputs * state.max_rows);
  device.launch(init_root_rows, dim3(sb_ceil_div(n_rows, kSplitRows), n_outputs), kSplitThreads, 0,
                state.training, args);
}

}  // namespace sb
