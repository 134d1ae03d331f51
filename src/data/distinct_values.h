// A hash set of the distinct non-zero values of one column, for the counting pass of the sketch.
#pragma once

#include "data/column_reader.h"
#include "data/column_summary.h"

// Between columns it holds only 0.0, which also represents missing values: both are counted apart.
typedef struct {
  uint64_t *slots;  // 2^bits keys, with linear probing; 0 is empty
  int bits;
} sb_value_set;

// A set for up to `max_count` values. On failure `slots` is null.
sb_value_set sb_create_value_set(sb_context *ctx, int64_t max_count);

// Inserts and removes the values that `column` has so far.
void sb_load_value_set(sb_value_set set, const sb_column_summary *column);
void sb_clear_value_set(sb_value_set set, const sb_column_summary *column);

// Adds the new values of `run` to `set` and to `column`, until that reaches its capacity. Unless
// `weights` is null, rows of weight zero are skipped.
void sb_add_distinct_values(sb_simd simd, sb_value_set set, const sb_value_run *run,
                            const int64_t *weights, sb_column_summary *column);
