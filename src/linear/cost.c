// Estimates of the linear booster's memory and time.
#include "linear/acceleration.h"

enum {
  // A term's share of two schedules, including the spare capacity of growing arrays.
  SCHEDULE_BYTES = 2 * (2 * sizeof(sb_linear_job) + 3 * sizeof(int32_t)),
  MIN_JOB_ENTRIES = 512  // in a segment
};

static int64_t get_epoch_bytes(const sb_design_matrix *train, int32_t n_outputs) {
  int64_t n_entries = 0;
  for (int32_t t = 0; t < train->n_terms; t++) n_entries += train->terms[t].n;
  int64_t term_bytes = 2 * sizeof(sb_coord_slot) + 2 * sizeof(double);
  return n_outputs * (train->n_rows * 2 * (int64_t)sizeof(double) + train->n_terms * term_bytes) +
         (train->n_terms + n_entries / MIN_JOB_ENTRIES) * SCHEDULE_BYTES + train->n_terms * 64LL +
         4096;
}

int64_t sb_get_linear_host_bytes(const sb_design_matrix *train, const sb_params *params) {
  return get_epoch_bytes(train, params->n_outputs) + train->n_rows * 4 +
         (sb_is_accelerated(params) ? sb_get_term_order_bytes(train) : 0);
}

// Includes a streaming buffer for the longest column.
int64_t sb_get_linear_device_bytes(const sb_design_matrix *train, int32_t n_outputs) {
  return get_epoch_bytes(train, n_outputs) + n_outputs * 512LL + train->n_rows * 12;
}

sb_time_estimate sb_estimate_linear_time(const sb_params *params, const sb_workload *workload) {
  const sb_batch_iterator *data = workload->iterator;
  double n_dense = 0;
  double n_sparse_entries = 0;
  for (int32_t j = 0; j < data->n_columns; j++) {
    double n_stored = sb_min(data->n_stored[j], workload->n_rows);
    bool is_dense = SB_SPARSE_COST * n_stored >= workload->n_rows && data->n_categories[j] == 0;
    n_dense += is_dense;
    n_sparse_entries += is_dense ? 0 : n_stored;
  }
  double n_steps = sb_min(data->n_columns, params->top_k > 0 ? params->top_k : HUGE_VAL);
  sb_selector selector = params->selector;
  double n_passes = selector == SB_GREEDY ? n_steps / 2 : selector == SB_THRIFTY ? 1.5 : 1;
  double work = params->n_outputs * n_passes *
                (workload->n_rows * (10 + n_dense) + SB_SPARSE_COST * n_sparse_entries);
  double n_stages = n_dense + (data->n_columns - n_dense) / 8;
  // For a GPU, the host schedules the sparse terms again whenever their order changes.
  bool reorders = selector != SB_CYCLIC && selector != SB_GREEDY;
  return (sb_time_estimate){
      .cpu_seconds = 0.9e-9 * work,
      .gpu_seconds = 1e-4 + reorders * 5e-9 * n_sparse_entries + 3.5e-6 * n_stages + 1.3e-11 * work,
      .gpu_setup_seconds = 0.01 + 5e-10 * workload->n_values,
      .n_barriers = params->n_outputs > 1 ? 2 : sb_min(n_dense / 4 + 2, 20)};
}
