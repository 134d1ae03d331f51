// Arrays in a backend's memory, and the operations that metrics, ranking, Cox regression and
// quantile leaves are built from. Callers hold the pointers but never dereference them.
//
// After a failure every operation is a no-op, so a sequence of them needs one status check.
#pragma once

#include "common/context.h"
#include "math/kernel_registry.h"

// A stable sort of rows by group, and then by value.
typedef struct {
  const double *values;
  int64_t n;
  bool descending;
  sb_row_groups groups;  // if `start` is null, `row_group` may be in any order
  uint32_t *order;       // out
} sb_sort_args;

// The bytes per row that a backend allocates for sorting.
constexpr int SB_SORT_BYTES = 33;

typedef struct {
  int64_t max_abs;  // the maximum sb_abs_bits() of the terms
  sb_sum sum;
} sb_total;

typedef struct {
  // Memory lives until the backend closes. A shared host array must stay unchanged until then.
  void *(*allocate)(void *state, int64_t bytes);
  const void *(*share)(void *state, const void *host, int64_t bytes);
  void (*upload)(void *state, void *to, const void *host, int64_t bytes);
  void (*download)(void *state, void *host, const void *from, int64_t bytes);
  // Runs a kernel over n items. `n_rows`, the rows that they cover, determines the task size.
  void (*run)(void *state, sb_kernel kernel, const void *args, int64_t n, int64_t n_rows);
  void (*sort)(void *state, const sb_sort_args *args);
  // Raises total->max_abs to cover n terms, and sums them in the fixed point for `n_all` terms.
  void (*reduce)(void *state, const double *terms, int64_t n, int64_t n_all, sb_total *total);
} sb_array_ops;

constexpr int SB_MAX_SCRATCH_COLUMNS = 10;

// The size of the shared scratch. Its contents last for one gradient, metric or leaf computation.
typedef struct {
  int64_t n_rows;
  int32_t n_columns;
  bool needs_sort;
} sb_scratch_size;

typedef struct {
  sb_context *ctx;
  const sb_array_ops *ops;
  void *state;
  double *(*get_margins)(void *owner, int32_t dataset);
  void *owner;

  void *scratch[SB_MAX_SCRATCH_COLUMNS];  // eight bytes per row
  uint32_t *order;
  sb_scan_value *chunk_sums;
} sb_arrays;

// Grows `size` to cover one more caller's needs.
void sb_require_scratch(sb_scratch_size *size, int64_t n_rows, int32_t n_columns, bool needs_sort);
int64_t sb_get_scratch_bytes(sb_scratch_size size);
sb_status sb_open_scratch(sb_arrays *arrays, sb_scratch_size size);

void *sb_array_alloc(const sb_arrays *arrays, int64_t count, size_t size);
// Returns null if `host` is null.
const void *sb_array_share(const sb_arrays *arrays, const void *host, int64_t count, size_t size);
void sb_upload(const sb_arrays *arrays, void *to, const void *host, int64_t count, size_t size);
void sb_download(const sb_arrays *arrays, void *host, const void *from, int64_t count, size_t size);
void sb_run_kernel(const sb_arrays *arrays, sb_kernel kernel, const void *args, int64_t n,
                   int64_t n_rows);
void sb_sort_rows(const sb_arrays *arrays, sb_sort_args args);
void sb_reduce_terms(const sb_arrays *arrays, const double *terms, int64_t n, int64_t n_all,
                     sb_total *total);
// A full-precision fixed-point sum, which does not depend on the order of the terms.
double sb_sum_array(const sb_arrays *arrays, const double *terms, int64_t n);

// In-place prefix sums, from the front (`direction` 1) or the back (-1).
void sb_prefix_sum(const sb_arrays *arrays, sb_scan_value *values, int64_t n, int64_t direction,
                   bool is_real);

static inline double *sb_get_margins(const sb_arrays *arrays, int32_t dataset) {
  return arrays->get_margins(arrays->owner, dataset);
}

#define SB_NEW_ARRAY(arrays, type, count) ((type *)sb_array_alloc(arrays, count, sizeof(type)))
#define SB_SHARE(arrays, host, count) sb_array_share(arrays, host, count, sizeof *(host))
#define SB_RUN_ROWS(arrays, kernel, args, n) sb_run_kernel(arrays, kernel##_id, args, n, n)
#define SB_RUN_ITEMS(arrays, kernel, args, n, n_rows) \
  sb_run_kernel(arrays, kernel##_id, args, n, n_rows)
