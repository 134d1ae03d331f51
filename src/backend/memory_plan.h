// Plans memory before it is allocated: whether a backend holds all rows, and otherwise how many it
// loads at a time. The plan affects only speed, never a result.
#pragma once

#include "backend/backend.h"

typedef struct {
  int64_t host, device;  // bytes available to training, including the bins in host memory
  const char *spill_directory;
} sb_budget;

typedef struct sb_memory_plan {
  bool windowed;
  int64_t pool_bytes;
  int64_t window_rows;
  int64_t sample_rows;     // capacity of a round's compacted sample; zero without one
  int64_t resident_bytes;  // of bins cached on a GPU between passes
  bool spills_margins;
  const char *spill_directory;
  int64_t device_limit, spare_host_bytes;
  int64_t host_bytes, device_bytes;  // upper bounds, without the optional column-major copies
  int64_t bin_bytes;  // the part of `host_bytes` that R or a file mapping holds, not the heap
} sb_memory_plan;

// Limits budget.device to the free memory of `device`. Device -1 is the CPU.
sb_budget sb_get_device_budget(sb_context *ctx, sb_budget budget, int device);

// Fails if even the smallest plan exceeds `budget`.
sb_status sb_plan_memory(sb_context *ctx, const sb_problem *problem, int device, double subsample,
                         sb_budget budget, sb_memory_plan *plan);

// A host budget that is sufficient for the smallest plan.
int64_t sb_get_min_host_bytes(const sb_context *ctx, const sb_problem *problem, int device,
                              const char *spill_directory);

// Fails if `plan` exceeds `budget`, which is that `fraction` of the user's limits.
sb_status sb_check_plan(sb_context *ctx, const sb_memory_plan *plan, sb_budget budget,
                        double fraction);

// Makes a matrix of `n_pages` of a dataset's pages, with rows numbered from `first_page`.
sb_status sb_view_pages(sb_context *ctx, const sb_dataset *data, int32_t first_page,
                        int32_t n_pages, sb_matrix *view);

// ---- Terms of the backends' estimates

// An upper bound on the bins of a window or sample of `n_rows` rows.
int64_t sb_estimate_bin_bytes(const sb_dataset *data, int64_t n_rows);
// Of the margins of all datasets.
int64_t sb_get_margin_bytes(const sb_problem *problem);

// Of two copies of every dataset's feature layouts.
static inline int64_t sb_get_layout_bytes(const sb_problem *problem) {
  return 2LL * problem->datasets->matrix.n_features * problem->n_datasets *
         (int64_t)sizeof(sb_feature_layout);
}

// Over the trees that grow together, one for each output.
static inline int64_t sb_get_max_node_count(const sb_problem *problem) {
  int64_t n_rows = problem->grows_trees ? problem->datasets->matrix.n_rows : 0;
  return sb_min_i64(4 * problem->tree.max_level_nodes, 2 * n_rows * problem->n_outputs);
}

static inline int32_t sb_count_window_pages(const sb_memory_plan *plan, const sb_matrix *matrix) {
  return (int32_t)sb_min_i64(sb_max_i64(plan->window_rows / matrix->page_rows, 1), matrix->n_pages);
}

// Capacity for the sparse entries of `n_rows` sampled rows, which may be longer than average.
static inline int64_t sb_estimate_sample_entries(const sb_matrix *matrix, int64_t n_rows) {
  double fraction = sb_min(1.5 * (double)n_rows / (double)matrix->n_rows, 1);
  return (int64_t)(fraction * (double)matrix->n_entries);
}
