// The CUDA backend's implementation of model/explain.h. Results are at least as large as the data,
// so rows go in batches, and host threads store one batch while the device computes the next.
#pragma once

#include "cuda/device_context.cuh"

extern "C" {
#include "model/explain.h"
}

namespace sb {

// `results` is laid out [value][row], both on the device and in pinned memory.
struct RowBatch {
  int64_t first_row, n_rows;
  const int32_t *keys;
  void *results;
};

struct RowBatchWork {
  int64_t row_bytes;  // of results
  int64_t row_steps;  // kernel steps per row
  int64_t n_columns;  // of the complete result
  std::function<void(const RowBatch &)> launch;
  std::function<void(const RowBatch &, int64_t column)> store;  // on any thread
};

// The maximum steps per launch, over all rows: about 0.2 s, so that interrupts are handled and a
// display watchdog does not kill the kernel. That is 2^35 on an H100 (132 multiprocessors, ratio
// 2). Steps use double precision, for which a consumer GPU's ratio is 32 or 64.
inline int64_t get_launch_steps(const DeviceContext &device) {
  return (int64_t{1} << 29) * device.resources.processor_count /
         device.resources.double_precision_ratio;
}

// explain.cu
void explain(DeviceContext &device, const sb_explain_args &args);
void run_row_batches(DeviceContext &device, const sb_explain_args &args, const RowBatchWork &work);

// shap.cu
void compute_shap(DeviceContext &device, const sb_explain_args &args);

}  // namespace sb
