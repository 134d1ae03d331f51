// An iterator over batches of rows, read in order and repeatedly. In-memory data is one batch.
#pragma once

#include "data/column_reader.h"

typedef struct sb_batch_iterator {
  int64_t n_rows;
  int32_t n_columns, n_batches;
  const int32_t *n_categories;  // per column
  const double *n_stored;       // per column: an upper bound on its non-zero values
  // `input` is valid until the next read. The batches have `n_rows` rows in total.
  sb_status (*read)(struct sb_batch_iterator *iterator, int32_t batch, sb_column_view *input);
} sb_batch_iterator;
