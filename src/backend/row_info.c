// Uploads labels and weights to a backend, and sorts the rows by label once.
#include "backend/row_info.h"

int64_t sb_get_row_info_bytes(const sb_dataset *data, bool needs_order, sb_scratch_size *scratch) {
  enum { ORDER_BYTES = sizeof(uint32_t) + sizeof(sb_tie), QUERY_BYTES = 16 };
  if (!needs_order) return 0;
  sb_require_scratch(scratch, data->matrix.n_rows, 1, true);
  return data->matrix.n_rows * (ORDER_BYTES + (data->query_start ? QUERY_BYTES : 0));
}

int32_t sb_get_max_query_size(const sb_dataset *data) {
  int64_t max_size = 0;
  for (int32_t q = 0; q < data->n_queries; q++)
    max_size = sb_max_i64(max_size, data->query_start[q + 1] - data->query_start[q]);
  return (int32_t)max_size;
}

static void open_queries(const sb_arrays *arrays, const sb_dataset *data, sb_row_info *rows) {
  const int32_t *start = data->query_start;
  int32_t max_size = sb_get_max_query_size(data);
  int32_t *row_group = SB_NEW(arrays->ctx, int32_t, rows->n_rows);
  double *discount = SB_NEW(arrays->ctx, double, max_size);
  if (!discount) return;
  for (int32_t q = 0; q < data->n_queries; q++) {
    for (int32_t row = start[q]; row < start[q + 1]; row++) row_group[row] = q;
  }
  for (int32_t i = 0; i < max_size; i++) discount[i] = sb_log(2) / sb_log(2.0 + i);
  rows->groups = (sb_row_groups){SB_SHARE(arrays, row_group, rows->n_rows),
                                 SB_SHARE(arrays, start, data->n_queries + 1), data->n_queries};
  rows->discount = SB_SHARE(arrays, discount, max_size);
}

static void sort_by_label(const sb_arrays *arrays, sb_row_info *rows) {
  int64_t n = rows->n_rows;
  uint32_t *order = SB_NEW_ARRAY(arrays, uint32_t, n);
  sb_tie *ties = SB_NEW_ARRAY(arrays, sb_tie, n);
  sb_label_sort_args args = {.n_rows = n,
                             .groups = rows->groups,
                             .label = rows->label,
                             .keys = arrays->scratch[0],
                             .ties = ties};
  SB_RUN_ROWS(arrays, sb_store_label_key, &args, n);
  sb_sort_rows(arrays, (sb_sort_args){args.keys, n, true, rows->groups, order});
  rows->by_label = args.order = order;
  rows->ties = ties;
  SB_RUN_ROWS(arrays, sb_store_label_key, &args, n);
  SB_RUN_ROWS(arrays, sb_find_tie, &args, n);
}

// All rows of a query have the same weight.
static double get_mean_query_weight(const sb_dataset *data, const double *weight) {
  double sum = 0;
  int32_t n = 0;
  for (int32_t q = 0; weight && data->query_start && q < data->n_queries; q++) {
    sum += weight[data->query_start[q]];
    n += weight[data->query_start[q]] > 0;
  }
  return n > 0 ? sum / n : 1;
}

sb_status sb_row_info_open(const sb_arrays *arrays, const sb_dataset *data, const double *weight,
                           const sb_row_info *base, bool needs_order, sb_row_info *rows) {
  int64_t n = data->matrix.n_rows;
  if (base) {
    *rows = *base;
  } else {
    *rows = (sb_row_info){.n_rows = n,
                          .n_labels = data->n_labels,
                          .label = SB_SHARE(arrays, data->label, n * data->n_labels)};
    if (needs_order && data->query_start) open_queries(arrays, data, rows);
    if (needs_order) sort_by_label(arrays, rows);
  }
  rows->weight = SB_SHARE(arrays, weight, n);
  rows->weight_stats = sb_get_weight_stats(weight, n);
  rows->query_weight = get_mean_query_weight(data, weight);
  return arrays->ctx->status;
}
