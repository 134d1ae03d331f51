// Prediction on the GPU. Host threads encode the features that the trees use, to at most half the
// bytes of the raw values, while the device traverses the previous rows.
#include "cuda/flat_model.cuh"
#include "cuda/state.cuh"

namespace sb {
namespace {

constexpr int kThreads = 2 * SB_KEY_ROWS;
constexpr int kInFlight = 4;
constexpr int64_t kBatchMargins = 1 << 22;  // on the device at a time, for any row count
// Rows times trees per batch and multiprocessor, so that a display watchdog kills no launch.
constexpr int64_t kProcessorTraversals = int64_t{1} << 26;
constexpr int64_t kMinBatchRows = 1 << 12;

// One thread per row and output. It descends kInFlight trees in lockstep, so their loads overlap.
__global__ void __launch_bounds__(kThreads)
    predict_rows(const __grid_constant__ sb_flat_model model, const int32_t *keys, int64_t n_rows,
                 double *margin, int64_t stride) {
  int64_t row = get_thread_index();
  if (row >= n_rows) return;
  keys = get_row_keys(model, keys, row);
  double sum = margin[blockIdx.y * stride + row];
  for (int64_t t = blockIdx.y; t < model.n_trees; t += int64_t{kInFlight} * model.n_outputs) {
    const sb_flat_node *nodes[kInFlight];
    int32_t ids[kInFlight] = {};
#pragma unroll
    for (int64_t u = 0; u < kInFlight; u++) {
      int64_t tree = t + u * model.n_outputs;
      nodes[u] = model.nodes + model.trees[tree < model.n_trees ? tree : t].first_node;
    }
    for (bool moved = true; moved;) {
      moved = false;
#pragma unroll
      for (int u = 0; u < kInFlight; u++) {
        int4 words = __ldg(reinterpret_cast<const int4 *>(nodes[u] + ids[u]));
        sb_flat_node node = {words.x, words.y, words.z, words.w};
        int32_t next = sb_get_next_node(&node, keys, model.bitset_words > 0, model.bitsets);
        moved |= next != ids[u];
        ids[u] = next;
      }
    }
#pragma unroll
    for (int64_t u = 0; u < kInFlight; u++) {
      if (t + u * model.n_outputs < model.n_trees)
        sum += model.values[nodes[u] - model.nodes + ids[u]];
    }
  }
  margin[blockIdx.y * stride + row] = sum;
}

// Streams n_rows rows from `first_row` through the trees, into `margin`, which is [output][n_rows].
void predict_batch(DeviceContext &device, const sb_prediction &prediction,
                   const sb_flat_model &model, int64_t first_row, int64_t n_rows,
                   Buffer<int32_t> &keys, double *margin) {
  auto launch = [&](int64_t first, int64_t n, const uint8_t *from, int64_t bytes) {
    device.copy_to_device(device.reserve(keys, bytes / int64_t{sizeof(int32_t)}), from, bytes);
    device.launch(predict_rows, dim3(sb_ceil_div(n, kThreads), model.n_outputs), kThreads, 0, model,
                  keys.data, n, margin + first, n_rows);
    device.ctx->progress =
        static_cast<double>(first_row + first) / static_cast<double>(prediction.n_rows);
  };
  stream_keys(device, prediction.encoder, first_row, n_rows, launch);
}

}  // namespace

void predict(DeviceContext &device, const sb_prediction &prediction) {
  sb_flat_model model = upload_model(device, *prediction.model);
  model.values = device.upload(model.values, model.n_nodes);
  int64_t max_rows = std::max(
      kProcessorTraversals * device.resources.processor_count / (model.n_trees + 1), kMinBatchRows);
  int64_t batch_rows = std::min({kBatchMargins / model.n_outputs, max_rows, prediction.n_rows});
  auto *margin = device.alloc<double>(batch_rows * model.n_outputs);
  Buffer<int32_t> keys;
  for (int64_t first = 0; first < prediction.n_rows; first += batch_rows) {
    int64_t n = std::min(batch_rows, prediction.n_rows - first);
    int64_t bytes = n * int64_t{sizeof(double)};
    double *output = prediction.output + first;
    for (int64_t k = 0; k < model.n_outputs; k++)
      device.copy_to_device(margin + k * n, output + k * prediction.n_rows, bytes);
    predict_batch(device, prediction, model, first, n, keys, margin);
    if (prediction.transform)
      transform_margins(device, prediction.loss, model.n_outputs, n, margin, margin);
    for (int64_t k = 0; k < model.n_outputs; k++)
      device.copy_to_host(output + k * prediction.n_rows, margin + k * n, bytes);
    device.wait();
  }
}

}  // namespace sb
