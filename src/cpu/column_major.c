// Column-major copies of pages, made only if `spare_bytes` allows. Partitioning reads one feature
// of scattered rows, which costs a cache line per two rows in a dense tile, and a binary search per
// row in the sparse tile.
#include "cpu/state.h"

// With more feature groups than this, partitioning is a negligible part of a round.
constexpr int MAX_COPIED_GROUPS = 48;
constexpr int BLOCK_ROWS = 512;

typedef struct {
  const sb_matrix *matrix;
  cpu_columns *columns;
  const int32_t *group_of;  // the feature group of each SB_LANES consecutive sparse bins
} copy_job;

static int64_t count_sparse_lanes(const sb_matrix *matrix) {
  const sb_tile *tile = sb_get_sparse_tile(matrix);
  return tile ? (int64_t)tile->n_groups * SB_LANES : 0;
}

// Transposes BLOCK_ROWS rows of one group at a time, through a buffer that fits the L1 cache.
SB_INLINE void copy_tile(const sb_page *page, const sb_tile *tile, uint8_t *bytes) {
  const uint8_t *rows = sb_get_tile(page, tile->offset);
  for (int64_t first = 0; first < page->capacity; first += BLOCK_ROWS) {
    int n = (int)sb_min_i64(BLOCK_ROWS, page->capacity - first);
    for (int64_t s = 0; s < tile->n_groups; s++) {
      uint8_t group[BLOCK_ROWS * SB_LANES];
      for (int64_t i = 0; i < n; i++) {
        memcpy(group + i * SB_LANES, rows + (first + i) * tile->row_bytes + s * SB_LANES, SB_LANES);
      }
      uint8_t *out = bytes + (tile->offset + s * SB_LANES) * page->capacity + first;
      int64_t stride = page->capacity;
      SB_SIMD for (int64_t i = 0; i < n; i++) {
#pragma GCC unroll 8
        for (int64_t lane = 0; lane < SB_LANES; lane++) {
          out[lane * stride + i] = group[i * SB_LANES + lane];
        }
      }
    }
  }
}

// A counting sort of the page's entries by lane.
static void copy_sparse(const copy_job *job, const sb_page *page, cpu_columns *columns) {
  const sb_feature_group *groups =
      job->matrix->groups + sb_get_sparse_tile(job->matrix)->first_group;
  const int32_t *group_of = job->group_of;
  uint32_t first_bin = groups->bin_offset;
  uint32_t *cursor = columns->start + 1;
  int64_t n_lanes = count_sparse_lanes(job->matrix);
  memset(columns->start, 0, (size_t)(n_lanes + 1) * sizeof *cursor);
  for (int64_t e = page->row_start[0]; e < page->row_start[page->n_rows]; e++) {
    uint32_t bin = page->entries[e] - first_bin;
    cursor[(int64_t)group_of[bin / SB_LANES] * SB_LANES + bin % SB_LANES]++;
  }
  uint32_t start = 0;
  for (int64_t lane = 0; lane < n_lanes; lane++) {
    uint32_t count = cursor[lane];
    cursor[lane] = start;
    start += count;
  }
  for (uint32_t row = 0; row < page->n_rows; row++) {
    for (int64_t e = page->row_start[row]; e < page->row_start[row + 1]; e++) {
      uint32_t bin = page->entries[e];
      int64_t s = group_of[(bin - first_bin) / SB_LANES];
      uint32_t index = cursor[s * SB_LANES + bin % SB_LANES]++;
      columns->rows[index] = row;
      columns->bins[index] = (uint16_t)((bin - groups[s].bin_offset) / SB_LANES);
    }
  }
}

SB_INLINE void copy_page(void *arg, int64_t task, int, sb_simd) {
  const copy_job *job = arg;
  const sb_matrix *matrix = job->matrix;
  cpu_columns *columns = &job->columns[task];
  for (int32_t t = 0; columns->bytes && t < matrix->n_tiles; t++) {
    if (matrix->tiles[t].storage != SB_DENSE_U8) break;
    copy_tile(&matrix->pages[task], &matrix->tiles[t], columns->bytes);
  }
  if (columns->start) copy_sparse(job, &matrix->pages[task], columns);
}
SB_VARIANTS(copy_page);

static sb_status alloc_dense_columns(sb_context *ctx, const sb_matrix *matrix,
                                     cpu_columns *columns) {
  int64_t n_lanes = (int64_t)matrix->n_byte_groups * SB_LANES;
  uint8_t *next = sb_alloc(ctx, matrix->n_rows + (int64_t)SB_LANES * matrix->n_pages, n_lanes);
  SB_TRY(ctx->status);
  for (int32_t p = 0; p < matrix->n_pages; p++) {
    columns[p].bytes = next;
    next += matrix->pages[p].capacity * n_lanes;
  }
  return SB_OK;
}

static sb_status alloc_sparse_columns(sb_context *ctx, copy_job *job) {
  const sb_matrix *matrix = job->matrix;
  const sb_tile *tile = sb_get_sparse_tile(matrix);
  int64_t n_lanes = count_sparse_lanes(matrix);
  uint32_t *start = SB_NEW(ctx, uint32_t, (n_lanes + 1) * matrix->n_pages);
  uint32_t *rows = SB_NEW(ctx, uint32_t, matrix->n_entries);
  uint16_t *bins = SB_NEW(ctx, uint16_t, matrix->n_entries);
  int32_t *group_of = SB_NEW(ctx, int32_t, matrix->total_bins / SB_LANES);
  SB_TRY(ctx->status);
  job->group_of = group_of;
  for (int32_t s = 0; s < tile->n_groups; s++) {
    for (int32_t b = 0; b < matrix->groups[tile->first_group + s].n_bins; b++) *group_of++ = s;
  }
  for (int32_t p = 0; p < matrix->n_pages; p++) {
    const sb_page *page = &matrix->pages[p];
    if (page->row_start[page->n_rows] - page->row_start[0] > UINT32_MAX) continue;
    job->columns[p].start = start + p * (n_lanes + 1);
    job->columns[p].rows = rows + (page->row_start[0] - matrix->pages->row_start[0]);
    job->columns[p].bins = bins + (page->row_start[0] - matrix->pages->row_start[0]);
  }
  return SB_OK;
}

sb_status cpu_copy_columns(cpu_state *state, int32_t dataset) {
  sb_context *ctx = state->ctx;
  const sb_matrix *matrix = state->datasets[dataset].matrix;
  copy_job job = {.matrix = matrix, .columns = SB_ZEROS(ctx, cpu_columns, matrix->n_pages)};
  SB_TRY(ctx->status);
  state->datasets[dataset].columns = job.columns;
  // The copy of a sparse tile can be three times the size of its entries.
  if (4 * matrix->bytes > state->spare_bytes) return SB_OK;
  state->spare_bytes -= 3 * matrix->bytes;
  if (matrix->n_byte_groups <= MAX_COPIED_GROUPS) {
    SB_TRY(alloc_dense_columns(ctx, matrix, job.columns));
  }
  if (sb_get_sparse_tile(matrix) &&
      count_sparse_lanes(matrix) * matrix->n_pages <= 2 * matrix->n_entries) {
    SB_TRY(alloc_sparse_columns(ctx, &job));
  }
  return sb_parallel_for(ctx, matrix->n_pages, copy_page_for[ctx->simd], &job);
}
