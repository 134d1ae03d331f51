// The storage of binned rows, the layout of histograms, and split conditions in bin space.
//
// A feature with missing values keeps them in bin 0, and its other bins shift up by one. Features
// form groups of eight, and a group's histogram is laid out [bin][lane]: one bin of eight features
// is one cache line and one SIMD vector. A page stores groups in tiles: fixed-width ELLPACK rows
// for dense features, and one CSR tile for those that are nearly always zero or missing.
#pragma once

#include "math/scalar.h"

enum { SB_LANES = 8, SB_TILE_GROUPS = 8, SB_BYTE_BINS = 256 };

typedef enum : int32_t {
  SB_DENSE_U8,   // one byte per value, up to a cache line per row
  SB_DENSE_U16,  // two bytes per value, one group per tile
  SB_SPARSE,     // for each row, the histogram indices of non-default bins, in group order
  SB_CONSTANT    // one bin, so nothing to store
} sb_storage;

// nvcc 13.0 crashes in C++20 on a std::vector of a struct without a tag, so such structs have one.
typedef struct sb_tile {
  sb_storage storage;
  int32_t first_group, n_groups;
  int32_t row_bytes;
  int64_t offset;  // the sum of `row_bytes` over earlier tiles
} sb_tile;

typedef struct {
  uint32_t bin_offset;
  int32_t n_bins;   // of its first and widest feature
  int32_t n_lanes;  // 8, or 1 for a feature with too many categories to share a group
  sb_storage storage;
  uint8_t numeric, categorical, has_missing;  // one bit per lane
  int32_t feature[SB_LANES];
  uint16_t default_bin[SB_LANES];  // in a sparse group, the bin of rows with no entry
} sb_feature_group;

// The location of one feature in pages and histograms.
typedef struct sb_feature_layout {
  sb_storage storage;
  int32_t group, lane;
  int32_t n_bins, has_missing;
  int32_t n_categories;  // zero for a numeric feature
  int32_t default_bin;
  int32_t row_bytes, byte_offset;   // its tile's width, and its position in the tile's row
  int64_t tile_offset;              // its tile's offset
  uint32_t group_begin, group_end;  // its group's range of histogram indices
} sb_feature_layout;

typedef struct {
  int64_t first_row, n_rows;
  int64_t capacity;  // rows allocated in each tile
  uint8_t *tiles;
  int64_t *row_start;  // n_rows + 1 positions in `entries`; null with no sparse tile
  uint32_t *entries;
} sb_page;

// The length of a histogram: g for every bin, then h, then row counts if `counts_rows`.
SB_MATH int64_t sb_get_histogram_size(int64_t n_bins, bool counts_rows) {
  return n_bins * (counts_rows ? 3 : 2);
}

SB_MATH uint8_t *sb_get_tile(const sb_page *page, int64_t offset) {
  return page->tiles + offset * page->capacity;
}

SB_MATH int32_t sb_get_sparse_bin(const sb_page *page, const sb_feature_layout *layout,
                                  int64_t row) {
  int64_t low = page->row_start[row];
  int64_t end = page->row_start[row + 1];
  for (int64_t n = end - low; n > 1; n -= n / 2)
    low += page->entries[low + n / 2 - 1] < layout->group_begin ? n / 2 : 0;
  for (; low < end && page->entries[low] < layout->group_end; low++) {
    uint32_t entry = page->entries[low];
    if (entry >= layout->group_begin && entry % SB_LANES == (uint32_t)layout->lane)
      return (int32_t)((entry - layout->group_begin) / SB_LANES);
  }
  return layout->default_bin;
}

// The bin of one feature of a row. `row` is relative to the start of the page.
SB_MATH int32_t sb_get_bin(const sb_page *page, const sb_feature_layout *layout, int64_t row) {
  if (layout->storage == SB_CONSTANT) return 0;
  if (layout->storage == SB_SPARSE) return sb_get_sparse_bin(page, layout, row);
  const uint8_t *value =
      sb_get_tile(page, layout->tile_offset) + row * layout->row_bytes + layout->byte_offset;
  return layout->storage == SB_DENSE_U8 ? *value : *(const uint16_t *)value;
}

// A split in terms of cuts and categories, which is valid for any matrix with the same cuts.
typedef struct {
  int32_t feature;
  int32_t n_left;  // numeric: the number of non-missing bins that go left
  int32_t bitset;  // categorical: the byte offset of its category bitset; else -1
  int32_t missing_left;
} sb_split_cond;

SB_MATH bool sb_numeric_goes_left(sb_split_cond cond, int32_t has_missing, int32_t bin) {
  // If missing values go right, their bin 0 wraps around to the largest number.
  int32_t wrap = cond.missing_left ? 0 : has_missing;
  return (uint32_t)(bin - wrap) < (uint32_t)(cond.n_left + has_missing - wrap);
}

SB_MATH bool sb_goes_left(sb_split_cond cond, const uint8_t *bitsets, int32_t has_missing,
                          int32_t bin) {
  if (cond.bitset < 0) return sb_numeric_goes_left(cond, has_missing, bin);
  bool in_bitset = sb_has_bit(bitsets + cond.bitset, (uint32_t)sb_max_i64(bin - has_missing, 0));
  return bin < has_missing ? cond.missing_left != 0 : !in_bitset;
}
