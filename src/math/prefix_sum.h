// Kernels over sorted rows: prefix sums, and ties (runs of equal values).
#pragma once

#include "math/fixed_point.h"

SB_MATH uint64_t sb_get_order_key(double x, bool descending) {
  return descending ? ~sb_to_sort_key(x) : sb_to_sort_key(x);
}

typedef union {
  int64_t integer;
  double real;
} sb_scan_value;

// Prefix sums are computed within chunks of this size, and then over the chunks. That fixes the
// order of additions, so sums of doubles (Cox's model needs their range) match on every device.
constexpr int SB_SCAN_CHUNK = 32;

typedef struct {
  sb_scan_value *values;  // element i is at [i * direction]
  sb_scan_value *chunk_sums;
  int64_t n, direction;
  bool is_real;
} sb_scan_args;

SB_MATH sb_scan_value sb_add_scan_values(bool is_real, sb_scan_value a, sb_scan_value b) {
  if (is_real) {
    a.real += b.real;
  } else {
    a.integer += b.integer;
  }
  return a;
}

SB_MATH void sb_sum_chunk(const sb_scan_args *args, int64_t chunk) {
  sb_scan_value sum = {};
  int64_t end = sb_min_i64((chunk + 1) * SB_SCAN_CHUNK, args->n);
  for (int64_t i = chunk * SB_SCAN_CHUNK; i < end; i++)
    sum = sb_add_scan_values(args->is_real, sum, args->values[i * args->direction]);
  args->chunk_sums[chunk] = sum;
}

// Requires `chunk_sums` to hold prefix sums.
SB_MATH void sb_scan_chunk(const sb_scan_args *args, int64_t chunk) {
  const sb_scan_args local = *args;
  sb_scan_value sum = {};
  if (chunk > 0) sum = local.chunk_sums[chunk - 1];
  int64_t end = sb_min_i64((chunk + 1) * SB_SCAN_CHUNK, local.n);
  for (int64_t i = chunk * SB_SCAN_CHUNK; i < end; i++) {
    sum = sb_add_scan_values(local.is_real, sum, local.values[i * local.direction]);
    local.values[i * local.direction] = sum;
  }
}

// The last position from i, in `direction` and within [begin, end), that equals sorted[i]. The
// search is exponential, so an untied value reads only its neighbor.
SB_MATH int64_t sb_find_tie_end(const double *sorted, int64_t begin, int64_t end, int64_t i,
                                int64_t direction) {
  double value = sorted[i];
  int64_t step = direction;
  for (; i + step >= begin && i + step < end && sorted[i + step] == value; step *= 2) i += step;
  for (step /= 2; step != 0; step /= 2) {
    if (i + step >= begin && i + step < end && sorted[i + step] == value) i += step;
  }
  return i;
}

// The first and last positions of a run of equal values.
typedef struct {
  uint32_t first, last;
} sb_tie;

// The queries of a dataset. Without queries, `row_group` and `start` are null.
typedef struct {
  const int32_t *row_group;
  const int32_t *start;  // n + 1 row offsets
  int32_t n;
} sb_row_groups;

// The arguments for sorting rows by label.
typedef struct {
  int64_t n_rows;
  sb_row_groups groups;
  const double *label;
  const uint32_t *order;  // null before the sort
  double *keys;
  sb_tie *ties;
} sb_label_sort_args;

// A Cox label is a time, negative if censored; a ranking label is never negative.
SB_MATH void sb_store_label_key(const sb_label_sort_args *args, int64_t i) {
  args->keys[i] = fabs(args->label[args->order ? args->order[i] : i]);
}

SB_MATH void sb_find_tie(const sb_label_sort_args *args, int64_t i) {
  const int32_t *start = args->groups.start;
  int64_t begin = start ? start[args->groups.row_group[i]] : 0;
  int64_t end = start ? start[args->groups.row_group[i] + 1] : args->n_rows;
  args->ties[i].first = (uint32_t)sb_find_tie_end(args->keys, begin, end, i, -1);
  args->ties[i].last = (uint32_t)sb_find_tie_end(args->keys, begin, end, i, 1);
}
