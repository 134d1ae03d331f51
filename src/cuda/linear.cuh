// The linear booster's GPU state, and the functions that its files share. It uses the device and
// the stream of the backend that holds the row state.
#pragma once

#include "cuda/state.cuh"

#include <memory>

extern "C" {
#include "linear/gblinear.h"
#include "linear/predictor.h"
}

namespace sb {

// A block holds a short column in its registers. Larger blocks are as fast on long columns, and a
// fifth slower on short ones.
constexpr int kEpochThreads = 256, kEntriesPerThread = 4;
constexpr int kEntriesPerBlock = kEpochThreads * kEntriesPerThread;

struct DenseTerm {
  const double *values;
  int64_t term;
};

// The device arrays from which a dataset's margins are computed.
struct MarginInputs {
  int64_t n_rows;
  int32_t n_terms, n_dense;
  const DenseTerm *dense;
  sb_csr sparse;  // nulls if there is no sparse entry
};

// The data and scratch that all folds share. They never run concurrently.
struct LinearStore {
  std::vector<sb_term> terms;  // the training columns, with device pointers
  sb_term *terms_on_device = nullptr;
  int32_t n_resident = 0;
  uint8_t *streamed = nullptr;  // buffer for the non-resident terms of a schedule
  int64_t streamed_bytes = 0;
  std::vector<MarginInputs> margin_inputs;  // `n_rows` is 0 if the host computes the margins
  double2 *gpairs = nullptr;
};

// It has a separate cache line, because blocks poll it.
struct alignas(128) Progress {
  int32_t n_done;
  unsigned long long n_claimed;  // of all outputs' jobs; only the first output's is used
};

// The greedy selector's choice for one output.
struct GreedyChoice {
  double step;
  int64_t term;
};

// The arguments of an epoch's kernels, passed by value. Arrays start at the first output.
struct EpochArgs {
  const sb_term *terms;
  const double *units;
  int64_t n_rows, n_terms;
  const sb_update_params *update_params;
  double2 *gpairs;
  double *coefficients;
  int32_t *overflowed;
  Progress *progress;
  sb_coord_slot *slots;
  const sb_linear_job *jobs;
  int32_t n_jobs, n_slots, n_outputs;
};

// linear_update.cu
int count_epoch_blocks(DeviceContext &device);
void copy_gpairs(DeviceContext &device, const double2 *from, int64_t n, double2 *to);
void run_linear_jobs(DeviceContext &device, const EpochArgs &args, int n_blocks,
                     const sb_coord_slot *input_slots = nullptr);
void run_greedy_step(DeviceContext &device, const EpochArgs &args, GreedyChoice *choices);

// linear_upload.cu. send_terms() copies n terms to `memory`, and writes their pointers to `table`.
void send_terms(DeviceContext &device, const sb_design_matrix &design, const int32_t *order,
                int32_t n, uint8_t *memory, std::vector<sb_term> &table);
std::vector<sb_term> upload_terms(DeviceContext &device, const sb_design_matrix &design,
                                  int32_t n_terms);
MarginInputs upload_margin_inputs(DeviceContext &device, const sb_design_matrix &design,
                                  const std::vector<sb_term> &table);
void compute_margins(DeviceContext &device, const MarginInputs &inputs,
                     const sb_linear_model &model, double *margin);

}  // namespace sb
