// The first passes over the data, which compute the column counts and the cuts.
#pragma once

#include "data/batch_iterator.h"
#include "data/histogram_cuts.h"

// Per column, the number of rows that are zero and that are missing. These select the storage.
typedef struct {
  int32_t *n_zero, *n_missing;
  int64_t n_rows;
} sb_column_counts;

// Fills the caller's arrays in `counts`.
sb_status sb_count_columns(sb_context *ctx, sb_batch_iterator *iter, sb_column_counts counts);

typedef struct {
  int32_t max_bin;       // including the bin for missing values
  const double *weight;  // for the rows of all ranks; null for equal weights
  int64_t max_bytes;     // for samples; if they need more, the sketch makes more passes
  // With MPI, the iterator has the rows from `first_row`, and its `n_stored` covers all ranks.
  bool is_distributed;
  int64_t first_row, n_rows;
} sb_sketch_options;

// Fills `counts` for the iterator's rows, and chooses cuts for the rows of all ranks. Cuts depend
// only on the values, their row indices and the weights. Unless `overflow` is null, it is set to
// -1, or to a column with more distinct values than bins, in which case no cuts are made.
sb_status sb_sketch_columns(sb_context *ctx, sb_batch_iterator *iter, sb_sketch_options options,
                            sb_column_counts counts, sb_cuts *cuts, int32_t *overflow);
