// Streams batches of rows through the device, and predicts leaf indices.
#include "cuda/explain.cuh"

#include "cuda/flat_model.cuh"

namespace sb {
namespace {

// Pinning costs 0.36 s per GiB, so only a large result gets large batches. None gains above 8 MiB.
constexpr int64_t kSmallBatchBytes = 2 << 20, kLargeBatchBytes = 8 << 20, kMinBatches = 32;
// Fewer rows would leave lanes idle, and make the host's stores short.
constexpr int64_t kMinRows = 256, kMaxBatchBytes = 64 << 20;
constexpr int64_t kTaskValues = 1 << 13;
constexpr int kThreads = 2 * SB_KEY_ROWS;
constexpr int64_t kMaxGridTrees = 65535;

int64_t choose_batch_rows(const DeviceContext &device, const sb_explain_args &args,
                          const RowBatchWork &work) {
  int64_t row_bytes = work.row_bytes + args.model->n_key_columns * int64_t{sizeof(int32_t)};
  int64_t n_rows = args.request->input->n_rows;
  int64_t pinned = std::max(work.row_bytes, row_bytes / 2);
  int64_t rows =
      std::clamp(n_rows / kMinBatches, kSmallBatchBytes / pinned, kLargeBatchBytes / pinned);
  rows = std::min(rows, get_launch_steps(device) / (work.row_steps + 1));
  int64_t max_rows = std::min(kMaxBatchBytes, device.get_free_bytes() / 2) / row_bytes;
  rows = std::min(std::max(rows, kMinRows), max_rows);
  if (rows > SB_KEY_ROWS) rows -= rows % SB_KEY_ROWS;
  return std::clamp<int64_t>(rows, 1, n_rows);
}

void store_batch(DeviceContext &device, const RowBatchWork &work, const RowBatch &batch) {
  if (batch.n_rows == 0) return;
  int64_t width = sb_ceil_div(kTaskValues, batch.n_rows);
  device.parallel_for(sb_ceil_div(work.n_columns, width), [&](int64_t task, int) {
    int64_t end = std::min((task + 1) * width, work.n_columns);
    for (int64_t column = task * width; column < end; column++) work.store(batch, column);
  });
}

// One thread per row and tree, so that key loads and leaf stores coalesce.
__global__ void __launch_bounds__(kThreads)
    find_leaf_ids(const __grid_constant__ sb_flat_model model, const int32_t *keys, int64_t n_rows,
                  int32_t *leaves) {
  int64_t row = get_thread_index();
  if (row >= n_rows) return;
  keys = get_row_keys(model, keys, row);
  for (int64_t t = blockIdx.y; t < model.n_trees; t += gridDim.y) {
    const sb_flat_node *nodes = model.nodes + model.trees[t].first_node;
    int32_t id = 0;
    for (int32_t previous = -1; id != previous;) {
      previous = id;
      id = sb_get_next_node(nodes + id, keys, model.bitset_words > 0, model.bitsets);
    }
    leaves[t * n_rows + row] = id;
  }
}

void predict_leaves(DeviceContext &device, const sb_explain_args &args) {
  sb_flat_model model = upload_model(device, *args.model);
  auto launch = [&](const RowBatch &batch) {
    dim3 grid(sb_ceil_div(batch.n_rows, kThreads), std::min(model.n_trees, kMaxGridTrees));
    device.launch(find_leaf_ids, grid, kThreads, 0, model, batch.keys, batch.n_rows,
                  static_cast<int32_t *>(batch.results));
  };
  auto store = [&](const RowBatch &batch, int64_t t) {
    std::copy_n(static_cast<const int32_t *>(batch.results) + t * batch.n_rows, batch.n_rows,
                args.request->leaves + t * args.request->input->n_rows + batch.first_row);
  };
  int64_t n = model.n_trees;
  run_row_batches(device, args, {n * int64_t{sizeof(int32_t)}, n, n, launch, store});
}

}  // namespace

void run_row_batches(DeviceContext &device, const sb_explain_args &args, const RowBatchWork &work) {
  int64_t n_rows = args.request->input->n_rows;
  int64_t batch_rows = choose_batch_rows(device, args, work);
  int64_t block_size = args.encoder->block_size;
  auto *keys = device.alloc<int32_t>(sb_ceil_div(batch_rows, SB_KEY_ROWS) * block_size);
  auto *results = device.alloc<uint8_t>(batch_rows * work.row_bytes);
  auto copy_keys = [&](int64_t row, int64_t, const uint8_t *from, int64_t bytes) {
    device.copy_to_device(keys + row / SB_KEY_ROWS * block_size, from, bytes);
  };
  RowBatch downloaded{};
  for (int64_t first = 0; first < n_rows; first += batch_rows) {
    RowBatch batch{first, std::min(batch_rows, n_rows - first), keys, results};
    stream_keys(device, args.encoder, first, batch.n_rows, copy_keys);
    device.wait();
    work.launch(batch);
    store_batch(device, work, downloaded);
    int64_t bytes = batch.n_rows * work.row_bytes;
    downloaded = {first, batch.n_rows, nullptr, device.alloc_staging<uint8_t>(bytes)};
    if (bytes > 0) device.copy_to_host(downloaded.results, results, bytes);
    device.ctx->progress = static_cast<double>(first) / static_cast<double>(n_rows);
  }
  device.wait();
  store_batch(device, work, downloaded);
}

void explain(DeviceContext &device, const sb_explain_args &args) {
  args.shap ? compute_shap(device, args) : predict_leaves(device, args);
}

}  // namespace sb
