// Chooses each feature's storage, and its position in feature groups, tiles and pages.
#include "data/binned_matrix.h"

// A feature is stored sparsely if its density is below 1 / SPARSE_RATIO. A sparse entry takes 4
// bytes and about three times as long as a dense one, and is slower to partition.
constexpr int SPARSE_RATIO = 12;
constexpr int ALIGNMENT = 64;

// Pages are the CPU's tasks, so each thread should have several. But each page has an overhead per
// node, and its gradients should fit the L2 cache.
int64_t sb_choose_page_rows(int64_t n_rows, int n_threads) {
  enum { PAGES_PER_THREAD = 2, MIN_ROWS = 4096, MAX_ROWS = 65536 };
  n_rows = sb_max_i64(n_rows, 1);
  int64_t n_pages = sb_min_i64((int64_t)PAGES_PER_THREAD * n_threads, n_rows / MIN_ROWS + 1);
  n_pages = sb_max_i64(n_pages, sb_ceil_div(n_rows, MAX_ROWS));
  if (n_pages > n_threads) n_pages = n_pages / n_threads * n_threads;
  return sb_round_up(sb_ceil_div(n_rows, n_pages), ALIGNMENT);
}

// Chooses from the `global` counts, and returns the number of sparse entries in the `local` rows.
static int64_t choose_storage(const sb_cuts *cuts, sb_column_counts global, sb_column_counts local,
                              int32_t feature, sb_feature_layout *layout) {
  int32_t n_zero = global.n_zero[feature];
  int32_t n_missing = global.n_missing[feature];
  int64_t n_rows = global.n_rows;
  int64_t n_stored = n_rows - sb_max_i64(n_zero, n_missing);
  layout->has_missing = n_missing > 0;
  layout->n_categories = cuts->n_categories[feature];
  layout->n_bins = sb_count_value_bins(cuts, feature) + layout->has_missing;
  if (layout->n_bins < 2) {
    layout->storage = SB_CONSTANT;
    return 0;
  }
  if (layout->n_categories > 0 || n_stored * SPARSE_RATIO >= n_rows) {
    layout->storage = layout->n_bins <= SB_BYTE_BINS ? SB_DENSE_U8 : SB_DENSE_U16;
    return 0;
  }
  layout->storage = SB_SPARSE;
  if (n_zero >= n_missing) {
    const double zero = 0;
    sb_search_sorted(SB_SIMD_BASE, cuts->values + cuts->start[feature],
                     sb_count_cuts(cuts, feature), &zero, 1, &layout->default_bin);
    layout->default_bin += layout->has_missing;
  }
  return local.n_rows - (n_zero >= n_missing ? local.n_zero : local.n_missing)[feature];
}

static bool needs_single_lane(const sb_feature_layout *layout) {
  return layout->storage == SB_DENSE_U16 && layout->n_categories > 0;
}

// Features with the same storage and similar bin counts share a group, which minimizes padding.
static uint64_t get_group_key(const sb_feature_layout *layout) {
  return (uint64_t)layout->storage << 33 | (uint64_t)needs_single_lane(layout) << 32 |
         (uint32_t)(INT32_MAX - layout->n_bins);
}

static void open_group(sb_matrix *matrix, const sb_feature_layout *first) {
  int32_t n_lanes = needs_single_lane(first) ? 1 : SB_LANES;
  sb_tile *tile = matrix->n_tiles ? &matrix->tiles[matrix->n_tiles - 1] : nullptr;
  if (!tile || tile->storage != first->storage || tile->storage == SB_DENSE_U16 ||
      (tile->storage == SB_DENSE_U8 && tile->n_groups == SB_TILE_GROUPS)) {
    tile = &matrix->tiles[matrix->n_tiles++];
    *tile = (sb_tile){
        .storage = first->storage, .first_group = matrix->n_groups, .offset = matrix->row_bytes};
  }
  int32_t width = first->storage == SB_DENSE_U8    ? n_lanes
                  : first->storage == SB_DENSE_U16 ? 2 * n_lanes
                                                   : 0;
  tile->n_groups++;
  tile->row_bytes += width;
  matrix->row_bytes += width;
  matrix->n_byte_groups += first->storage == SB_DENSE_U8;
  sb_feature_group *group = &matrix->groups[matrix->n_groups++];
  *group = (sb_feature_group){.bin_offset = (uint32_t)matrix->total_bins,
                              .n_bins = first->n_bins,
                              .n_lanes = n_lanes,
                              .storage = first->storage};
  matrix->total_bins += sb_round_up(sb_count_group_bins(group), SB_LANES);
}

static void add_to_group(sb_matrix *matrix, int32_t feature, int32_t lane) {
  sb_feature_layout *layout = &matrix->layouts[feature];
  sb_feature_group *group = &matrix->groups[matrix->n_groups - 1];
  const sb_tile *tile = &matrix->tiles[matrix->n_tiles - 1];
  group->feature[lane] = feature;
  group->default_bin[lane] = (uint16_t)layout->default_bin;
  *(layout->n_categories ? &group->categorical : &group->numeric) |= (uint8_t)(1 << lane);
  group->has_missing |= (uint8_t)(layout->has_missing << lane);
  layout->group = matrix->n_groups - 1;
  layout->lane = lane;
  layout->byte_offset =
      layout->storage == SB_DENSE_U16 ? 2 * lane : (tile->n_groups - 1) * SB_LANES + lane;
  layout->tile_offset = tile->offset;
  layout->group_begin = group->bin_offset;
  layout->group_end = (uint32_t)matrix->total_bins;
}

static void assign_groups(sb_matrix *matrix, const sb_sort_item *order) {
  int32_t lane = 0;
  for (int32_t i = 0; i < matrix->n_features; i++, lane++) {
    const sb_feature_layout *layout = &matrix->layouts[order[i].payload];
    if (layout->storage == SB_CONSTANT) break;
    if (i == 0 || order[i].key >> 32 != order[i - 1].key >> 32 ||
        lane == matrix->groups[matrix->n_groups - 1].n_lanes) {
      open_group(matrix, layout);
      lane = 0;
    }
    add_to_group(matrix, (int32_t)order[i].payload, lane);
  }
  for (int32_t t = 0; t < matrix->n_tiles; t++) {
    const sb_tile *tile = &matrix->tiles[t];
    for (int32_t g = tile->first_group; g < tile->first_group + tile->n_groups; g++) {
      const sb_feature_group *group = &matrix->groups[g];
      for (int32_t l = 0; l < group->n_lanes && (group->numeric | group->categorical) >> l; l++) {
        matrix->layouts[group->feature[l]].row_bytes = tile->row_bytes;
      }
    }
  }
}

sb_status sb_matrix_paginate(sb_context *ctx, int64_t page_rows, sb_matrix *matrix) {
  matrix->page_rows = page_rows;
  matrix->n_pages = (int32_t)sb_ceil_div(matrix->n_rows, page_rows);
  matrix->pages = SB_ZEROS(ctx, sb_page, matrix->n_pages);
  SB_TRY(ctx->status);
  for (int32_t p = 0; p < matrix->n_pages; p++) {
    sb_page *page = &matrix->pages[p];
    page->first_row = p * page_rows;
    page->n_rows = sb_min_i64(page_rows, matrix->n_rows - page->first_row);
    page->capacity = sb_round_up(page->n_rows, SB_LANES);
  }
  matrix->bytes = sb_get_page_bytes(matrix) + ALIGNMENT;
  return SB_OK;
}

sb_status sb_matrix_plan(sb_context *ctx, const sb_cuts *cuts, sb_column_counts local,
                         sb_column_counts global, int64_t page_rows, sb_matrix *matrix) {
  int32_t n = cuts->n_features;
  *matrix = (sb_matrix){
      .n_rows = local.n_rows, .n_features = n, .layouts = SB_ZEROS(ctx, sb_feature_layout, n)};
  sb_sort_item *order = SB_NEW(ctx, sb_sort_item, 2 * (int64_t)n);
  SB_TRY(ctx->status);
  int64_t max_groups = n / SB_LANES + 3;
  for (int32_t j = 0; j < n; j++) {
    sb_feature_layout *layout = &matrix->layouts[j];
    matrix->n_entries += choose_storage(cuts, global, local, j, layout);
    matrix->max_categories = (int32_t)sb_max_i64(matrix->max_categories, layout->n_categories);
    matrix->max_bins = (int32_t)sb_max_i64(matrix->max_bins, layout->n_bins);
    max_groups += needs_single_lane(layout);
    order[j] = (sb_sort_item){get_group_key(layout), j};
  }
  sb_radix_sort(order, order + n, n);
  matrix->groups = SB_NEW(ctx, sb_feature_group, max_groups);
  matrix->tiles = SB_NEW(ctx, sb_tile, max_groups);
  SB_TRY(ctx->status);
  assign_groups(matrix, order);
  sb_free(ctx, order);
  if (matrix->total_bins > INT32_MAX) {
    return sb_fail(ctx, SB_ERROR_INPUT, "The total bin count exceeds 2^31. Lower `max_bin`.");
  }
  return sb_matrix_paginate(ctx, page_rows, matrix);
}

void sb_matrix_attach(sb_matrix *matrix, uint8_t *storage) {
  storage += -(uintptr_t)storage % ALIGNMENT;
  for (int32_t p = 0; p < matrix->n_pages; p++) {
    matrix->pages[p].tiles = storage;
    storage += matrix->pages[p].capacity * matrix->row_bytes;
  }
  int64_t *row_start = (int64_t *)storage;
  for (int32_t p = 0; sb_get_sparse_tile(matrix) && p < matrix->n_pages; p++) {
    matrix->pages[p].row_start = row_start + matrix->pages[p].first_row;
    matrix->pages[p].entries = (uint32_t *)(row_start + matrix->n_rows + 1);
  }
}
