// The operation tables of the devices in this build. Without nvcc, cuda/stub.c replaces the GPU's.
#pragma once

#include "backend/memory_plan.h"
#include "math/flat_tree.h"

typedef struct {
  int device;  // -1 is the CPU
  const sb_memory_plan *plan;
  void *data_owner;  // the state of the first fold, whose copy of the bins is shared; null in it
} sb_device_config;

// ---- Paging

typedef struct {
  int device;
  const sb_memory_plan *plan;
  int64_t window_bytes, sample_bytes;  // maximum sb_get_page_bytes() of a window, and of a sample
  int32_t n_windows;
} sb_window_config;

typedef struct {
  const sb_matrix *matrix;
  double *margin, *g, *h;  // [output][row]
  int64_t first_row;       // in the full dataset
  int32_t index;           // identifies the pages, for caching; -1 for a sample
  const sb_matrix *next;   // the pages to prefetch, or null
  int32_t next_index;
} sb_window;

typedef struct {
  // Opens a backend without rows: problem->datasets give only the layout and maximum row counts.
  sb_status (*open)(sb_context *ctx, const sb_problem *problem, sb_window_config config,
                    void **state, sb_capacity *capacity);
  sb_status (*load_window)(void *state, int32_t dataset, const sb_window *window);
  void (*pin_memory)(void *state, const void *memory, int64_t bytes);  // for repeated uploads
} sb_page_ops;

// ---- Prediction

typedef struct sb_encoder sb_encoder;  // see model/feature_encoder.h
struct sb_explain_args;                // see model/explain.h

typedef struct {
  const sb_flat_model *model;
  const sb_encoder *encoder;
  int64_t n_rows;
  bool transform;  // false to return margins
  sb_loss loss;
  double *output;  // initially the starting margins
} sb_prediction;

typedef struct {
  sb_status (*predict)(sb_context *ctx, int device, const sb_prediction *prediction);
  sb_status (*explain)(sb_context *ctx, int device, const struct sb_explain_args *args);
} sb_predictor_ops;

// ---- Cost estimates

typedef struct {
  int64_t host, device;
} sb_memory_size;

// The work of one round of trees. Bins are counted over all outputs, before column sampling.
typedef struct {
  double depth, n_values, n_bin_updates, n_searched_bins, colsample;
} sb_round_work;

typedef struct {
  double seconds, setup_seconds;  // for each round, on the CPU with one thread; and once
} sb_round_time;

// The memory estimates are upper bounds that exclude the histogram pool and the caller's bins.
typedef struct {
  sb_memory_size (*estimate_resident)(const sb_problem *problem, int n_threads);  // of all folds
  sb_memory_size (*estimate_windowed)(const sb_problem *problem, int n_threads, int64_t window_rows,
                                      int64_t sample_rows);
  int64_t (*get_slot_bytes)(const sb_problem *problem);  // with the slot's split search buffers
  sb_round_time (*estimate_time)(sb_round_work work);
  int64_t max_pool_bytes;
  int64_t device_node_bytes;  // for each node of the growing trees
} sb_cost_ops;

typedef struct {
  // Opens a backend that holds all rows, with initial margins. Close `*state` even after a failure.
  sb_status (*open)(sb_context *ctx, const sb_problem *problem, sb_device_config config,
                    void **state, sb_capacity *capacity);
  sb_backend backend;
  sb_reduce_ops reduce;
  sb_page_ops page;
  sb_predictor_ops predictor;
  sb_cost_ops cost;
} sb_device_ops;

extern const sb_device_ops sb_cpu_ops;
const sb_device_ops *sb_get_cuda_ops();  // null in a build without CUDA

static inline const sb_device_ops *sb_get_device_ops(int device) {
  return device < 0 ? &sb_cpu_ops : sb_get_cuda_ops();
}

// ---- CPU operations that need no rows. Their memory belongs to `ctx`.

// A state that supports only get_array_ops, without margins. Null on failure.
void *sb_open_host_arrays(sb_context *ctx);

// Opens a split search over histograms that the caller writes to `*pool`.
sb_status sb_open_host_search(sb_context *ctx, const sb_problem *problem, sb_capacity capacity,
                              void **search, int64_t **pool);
// Subtracts and searches the feature groups in [first_group, end_group). The built children must be
// in their slots, and the results must be initialized with null splits and the children's sums.
sb_status sb_search_histograms(void *search, const sb_round_plan *plan, const sb_batch *batch,
                               int32_t first_group, int32_t end_group);

// ---- GPU discovery

// In the order of `cuda_states` in R/devices.R.
typedef enum {
  SB_CUDA_READY,
  SB_CUDA_NOT_BUILT,
  SB_CUDA_NO_DRIVER,
  SB_CUDA_OLD_DRIVER,
  SB_CUDA_NO_DEVICE,
  SB_CUDA_FORKED,
  SB_CUDA_DRIVER_ERROR
} sb_cuda_state;

typedef struct {
  char name[256];
  int major, minor;
  double memory;
} sb_gpu_info;

// Counters over this process's CUDA calls.
typedef struct {
  bool started;
  int64_t to_device, to_host;  // bytes copied
  int64_t allocated, peak;     // bytes of device memory
  int64_t launch_count;
} sb_cuda_usage;

// The GPU properties that size kernel launches.
typedef struct {
  int processor_count;
  int double_precision_ratio;  // of single-precision to double-precision throughput
  int block_shared_bytes;      // the opt-in maximum
  int processor_shared_bytes;
  int64_t memory_bytes;
} sb_gpu_resources;

// With SB_CUDA_DRIVER_ERROR, sets `*error_name` to CUDA's name for the error, a static string.
sb_cuda_state sb_cuda_probe(int *n_devices, const char **error_name);
bool sb_get_gpu_info(int device, sb_gpu_info *info);
int64_t sb_get_free_device_bytes(sb_context *ctx, int device);
sb_cuda_usage sb_get_cuda_usage(bool reset_peak);
// For tests: limits every GPU to `resources` in later calls. Null removes the limit.
void sb_cuda_emulate_resources(const sb_gpu_resources *resources);
