// Hashes of unbinned data: per row to find duplicates in any layout, and overall to detect changes.
#pragma once

#include "data/column_reader.h"

// `hashes` is a column-major matrix [row, 2] of integers under 2^52: the hash of each row's even
// columns, then of its odd columns. All missing values hash alike, and so do 0 and -0.
sb_status sb_hash_rows(sb_context *ctx, const sb_column_view *input, double *hashes);

sb_status sb_checksum_columns(sb_context *ctx, const sb_column_view *input, uint64_t *checksum);
