// A binned matrix: pages of rows under one set of cuts (see math/bin_layout.h). Its layout depends
// only on the cuts and the column counts, and affects speed and size but never a result.
#pragma once

#include "data/quantile_sketch.h"
#include "math/bin_layout.h"

typedef struct {
  int64_t n_rows;
  int32_t n_features, n_groups, n_tiles, n_pages;
  int32_t n_byte_groups;  // these precede the two-byte groups, which precede the sparse groups
  int32_t max_categories, max_bins;
  int64_t total_bins;  // in a histogram
  int64_t row_bytes;   // of all ELLPACK tiles
  int64_t n_entries;   // of the sparse tile, which is the last if there is one
  int64_t page_rows;
  int64_t bytes;  // of storage
  sb_feature_layout *layouts;
  sb_feature_group *groups;
  sb_tile *tiles;
  sb_page *pages;
} sb_matrix;

int64_t sb_choose_page_rows(int64_t n_rows, int n_threads);

// Plans a matrix with `page_rows` rows in each page but the last. `local` counts its rows. `global`
// counts the rows of all ranks and selects the storage, so all ranks have one histogram layout.
sb_status sb_matrix_plan(sb_context *ctx, const sb_cuts *cuts, sb_column_counts local,
                         sb_column_counts global, int64_t page_rows, sb_matrix *matrix);

// Allocates the page descriptors for the matrix's `n_rows` and `n_entries`.
sb_status sb_matrix_paginate(sb_context *ctx, int64_t page_rows, sb_matrix *matrix);

// Points the pages into the caller's `storage`, of matrix->bytes bytes.
void sb_matrix_attach(sb_matrix *matrix, uint8_t *storage);

// Bins all batches into an attached matrix. If it is in `file`, about `bytes` of it are resident.
struct sb_page_file;
sb_status sb_matrix_fill(sb_context *ctx, sb_batch_iterator *iterator, const sb_cuts *cuts,
                         const sb_matrix *matrix, const struct sb_page_file *file, int64_t bytes);

static inline const sb_tile *sb_get_sparse_tile(const sb_matrix *matrix) {
  const sb_tile *last = matrix->n_tiles ? &matrix->tiles[matrix->n_tiles - 1] : nullptr;
  return last && last->storage == SB_SPARSE ? last : nullptr;
}

// The size of all pages' tiles, row offsets and sparse entries, stored contiguously.
static inline int64_t sb_get_page_bytes(const sb_matrix *matrix) {
  int64_t bytes = 0;
  for (int32_t p = 0; p < matrix->n_pages; p++)
    bytes += matrix->pages[p].capacity * matrix->row_bytes;
  if (!sb_get_sparse_tile(matrix)) return bytes;
  return bytes + (matrix->n_rows + 1) * (int64_t)sizeof(int64_t) +
         matrix->n_entries * (int64_t)sizeof(uint32_t);
}

static inline int32_t sb_count_byte_tiles(const sb_matrix *matrix) {
  return (int32_t)sb_ceil_div(matrix->n_byte_groups, SB_TILE_GROUPS);
}

static inline int64_t sb_count_group_bins(const sb_feature_group *group) {
  return (int64_t)group->n_bins * group->n_lanes;
}

// The number of histogram bins that an average row adds to.
static inline int64_t sb_count_bins_per_row(const sb_matrix *matrix) {
  return matrix->row_bytes + matrix->n_entries / sb_max_i64(matrix->n_rows, 1) + 1;
}

// The size of a category bitset that fits any feature.
static inline int32_t sb_get_bitset_bytes(const sb_matrix *matrix) {
  return (matrix->max_categories + 7) / 8;
}
