// Status-checking wrappers of a backend's array operations, scratch allocation, and prefix sums.
#include "backend/device_array.h"

static int64_t count_chunks(int64_t n_rows) { return n_rows / (SB_SCAN_CHUNK - 1) + 8; }

static bool is_ok(const sb_arrays *arrays) { return arrays->ctx->status == SB_OK; }

void sb_require_scratch(sb_scratch_size *size, int64_t n_rows, int32_t n_columns, bool needs_sort) {
  size->n_rows = sb_max_i64(size->n_rows, n_rows);
  size->n_columns = (int32_t)sb_max_i64(size->n_columns, n_columns);
  size->needs_sort |= needs_sort;
}

int64_t sb_get_scratch_bytes(sb_scratch_size size) {
  int64_t sort_bytes = size.n_rows * (SB_SORT_BYTES + 4) + 8 * count_chunks(size.n_rows);
  return 8 * size.n_rows * size.n_columns + (size.needs_sort ? sort_bytes : 0);
}

sb_status sb_open_scratch(sb_arrays *arrays, sb_scratch_size size) {
  for (int32_t l = 0; l < size.n_columns; l++)
    arrays->scratch[l] = SB_NEW_ARRAY(arrays, sb_scan_value, size.n_rows);
  if (size.needs_sort) {
    arrays->order = SB_NEW_ARRAY(arrays, uint32_t, size.n_rows);
    arrays->chunk_sums = SB_NEW_ARRAY(arrays, sb_scan_value, count_chunks(size.n_rows));
  }
  return arrays->ctx->status;
}

void *sb_array_alloc(const sb_arrays *arrays, int64_t count, size_t size) {
  return is_ok(arrays) ? arrays->ops->allocate(arrays->state, count * (int64_t)size) : nullptr;
}

const void *sb_array_share(const sb_arrays *arrays, const void *host, int64_t count, size_t size) {
  if (!host || !is_ok(arrays)) return nullptr;
  return arrays->ops->share(arrays->state, host, count * (int64_t)size);
}

void sb_upload(const sb_arrays *arrays, void *to, const void *host, int64_t count, size_t size) {
  if (is_ok(arrays)) arrays->ops->upload(arrays->state, to, host, count * (int64_t)size);
}

void sb_download(const sb_arrays *arrays, void *host, const void *from, int64_t count,
                 size_t size) {
  if (is_ok(arrays)) arrays->ops->download(arrays->state, host, from, count * (int64_t)size);
}

void sb_run_kernel(const sb_arrays *arrays, sb_kernel kernel, const void *args, int64_t n,
                   int64_t n_rows) {
  if (is_ok(arrays)) arrays->ops->run(arrays->state, kernel, args, n, n_rows);
}

void sb_sort_rows(const sb_arrays *arrays, sb_sort_args args) {
  if (is_ok(arrays)) arrays->ops->sort(arrays->state, &args);
}

void sb_reduce_terms(const sb_arrays *arrays, const double *terms, int64_t n, int64_t n_all,
                     sb_total *total) {
  if (is_ok(arrays)) arrays->ops->reduce(arrays->state, terms, n, n_all, total);
}

double sb_sum_array(const sb_arrays *arrays, const double *terms, int64_t n) {
  sb_total total = {};
  sb_reduce_terms(arrays, terms, n, n, &total);
  return sb_terms_to_double(total.sum, total.max_abs, n);
}

static void scan_level(const sb_arrays *arrays, sb_scan_args level) {
  int64_t n = sb_ceil_div(level.n, SB_SCAN_CHUNK);
  if (n > 1) {
    SB_RUN_ITEMS(arrays, sb_sum_chunk, &level, n, level.n);
    scan_level(arrays, (sb_scan_args){level.chunk_sums, level.chunk_sums + n, n, 1, level.is_real});
  }
  SB_RUN_ITEMS(arrays, sb_scan_chunk, &level, n, level.n);
}

void sb_prefix_sum(const sb_arrays *arrays, sb_scan_value *values, int64_t n, int64_t direction,
                   bool is_real) {
  sb_scan_value *first = direction < 0 ? values + n - 1 : values;
  scan_level(arrays, (sb_scan_args){first, arrays->chunk_sums, n, direction, is_real});
}
