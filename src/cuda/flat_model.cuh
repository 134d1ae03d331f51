// Uploads of flat trees and encoded rows, for both prediction and explanation.
#pragma once

#include "cuda/device_context.cuh"

namespace sb {

// Uploads every array except `values`.
inline sb_flat_model upload_model(DeviceContext &device, sb_flat_model model) {
  model.trees = device.upload(model.trees, model.n_trees);
  model.nodes = device.upload(model.nodes, model.n_nodes);
  model.bitsets = device.upload(model.bitsets, model.bitset_words + 1);
  return model;
}

// Encodes n_rows rows from `first_row` on host threads. `enqueue(first, n, from, bytes)` queues the
// copy of each chunk; `first` is relative to `first_row`, and starts a block of keys.
void stream_keys(DeviceContext &device, const sb_encoder *encoder, int64_t first_row,
                 int64_t n_rows, auto enqueue) {
  int64_t block_bytes = encoder->block_size * int64_t{sizeof(int32_t)};
  auto count_rows = [&](int64_t block, int64_t n) {
    return std::min(n * SB_KEY_ROWS, n_rows - block * SB_KEY_ROWS);
  };
  int64_t n_blocks = sb_ceil_div(n_rows, SB_KEY_ROWS);
  device.stream_upload(
      n_blocks, block_bytes, int64_t{SB_READ_ROWS} / SB_KEY_ROWS, n_blocks * block_bytes,
      [&](int64_t block, int64_t n, uint8_t *half, int thread) {
        sb_encode_rows(encoder, first_row + block * SB_KEY_ROWS,
                       static_cast<int>(count_rows(block, n)), reinterpret_cast<int32_t *>(half),
                       thread);
      },
      [&](int64_t block, int64_t n, uint8_t *half) {
        enqueue(block * SB_KEY_ROWS, count_rows(block, n), half, n * block_bytes);
      });
}

__device__ inline const int32_t *get_row_keys(const sb_flat_model &model, const int32_t *keys,
                                              int64_t row) {
  return keys + row / SB_KEY_ROWS * model.n_key_columns * SB_KEY_ROWS + row % SB_KEY_ROWS;
}

}  // namespace sb
