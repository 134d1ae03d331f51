// The pass after sketching: converts values to bins, and writes them to the pages of a matrix.
#include "data/index_selection.h"
#include "data/page_file.h"

// Large enough to read each column at streaming speed, and small enough that a tile's rows stay in
// the L2 cache while its columns are written.
constexpr int TASK_ROWS = 2 * SB_READ_ROWS;

typedef struct {
  sb_context *ctx;
  const sb_column_view *input;
  const sb_cuts *cuts;
  const sb_matrix *matrix;
  int64_t batch_row;           // the matrix row of the batch's first row
  int64_t first_row, end_row;  // the matrix rows being filled
  int64_t n_dense_tiles, tasks_per_page;
  int64_t sparse_task_rows, n_entries;  // `n_entries` counts those written so far
  int32_t *hints;                       // [thread][feature]
  bool is_counting;
} binning_job;

SB_INLINE void bin_values(const binning_job *job, int32_t feature, const double *values, int n,
                          int32_t *bins) {
  const sb_cuts *cuts = job->cuts;
  if (cuts->n_categories[feature]) {
    SB_SIMD for (int i = 0; i < n; i++)
      bins[i] = (int32_t)(values[i] > 0 ? values[i] : 0.0);
  } else {
    sb_search_sorted(job->ctx->simd, cuts->values + cuts->start[feature],
                     sb_count_cuts(cuts, feature), values, n, bins);
  }
  if (!job->matrix->layouts[feature].has_missing) return;
  SB_SIMD for (int i = 0; i < n; i++)
    bins[i] += !sb_is_nan(values[i]) ? 1 : 0;
}

// Writes the bins of a feature contiguously, as one or two bytes each.
SB_INLINE void bin_feature(const binning_job *job, int32_t feature, int64_t first_row,
                           int64_t end_row, uint16_t *output) {
  bool is_narrow = job->matrix->layouts[feature].storage == SB_DENSE_U8;
  int32_t bins[SB_READ_ROWS];
  sb_reader reader;
  sb_reader_open(&reader, &job->input->columns[feature], first_row, end_row);
  for (sb_value_run run; sb_reader_next(&reader, &run);) {
    int n = run.n;
    bin_values(job, feature, run.values, n, bins);
    if (is_narrow) {
      uint8_t *narrow = (uint8_t *)output + (run.first_row - first_row);
      SB_SIMD for (int i = 0; i < n; i++)
        narrow[i] = (uint8_t)bins[i];
    } else {
      uint16_t *wide = output + (run.first_row - first_row);
      SB_SIMD for (int i = 0; i < n; i++)
        wide[i] = (uint16_t)bins[i];
    }
  }
}

// Transposes `lanes` into rows of SB_LANES bins of `width` bytes, which start `row_bytes` apart.
SB_INLINE void transpose_lanes(uint16_t lanes[][TASK_ROWS], int row_count, int width,
                               int64_t row_bytes, uint8_t *rows) {
  enum { BLOCK_ROWS = 256 };
  for (int first = 0; first < row_count; first += BLOCK_ROWS) {
    int count = (int)sb_min_i64(BLOCK_ROWS, row_count - first);
    uint16_t block[BLOCK_ROWS * SB_LANES];
    SB_SIMD for (int i = 0; i < count; i++) {
#pragma GCC unroll 8
      for (int lane = 0; lane < SB_LANES; lane++) {
        if (width == 1) {
          ((uint8_t *)block)[i * SB_LANES + lane] = ((uint8_t *)lanes[lane])[first + i];
        } else {
          block[i * SB_LANES + lane] = lanes[lane][first + i];
        }
      }
    }
    size_t bytes = (size_t)width * SB_LANES;
#pragma GCC unroll 8
    for (int i = 0; i < count; i++, rows += row_bytes)
      memcpy(rows, (uint8_t *)block + (size_t)i * bytes, bytes);
  }
}

// Bins a group's features, and writes them to `rows`. Unused lanes are zero.
SB_INLINE void fill_group(const binning_job *job, const sb_feature_group *group, int64_t first_row,
                          int row_count, int64_t row_bytes, uint8_t *rows) {
  uint16_t lanes[SB_LANES][TASK_ROWS];
  int lane_count = __builtin_popcount(group->numeric | group->categorical);
  for (int lane = 0; lane < lane_count; lane++)
    bin_feature(job, group->feature[lane], first_row, first_row + row_count, lanes[lane]);
  for (int lane = lane_count; lane < SB_LANES; lane++)
    memset(lanes[lane], 0, (size_t)row_count * sizeof **lanes);
  if (group->n_lanes == 1) {
    memcpy(rows, lanes[0], (size_t)row_count * sizeof **lanes);
  } else if (group->storage == SB_DENSE_U8) {
    transpose_lanes(lanes, row_count, 1, row_bytes, rows);
  } else {
    transpose_lanes(lanes, row_count, 2, row_bytes, rows);
  }
}

SB_INLINE void fill_tile(void *argument, int64_t task, int thread, sb_simd) {
  const binning_job *job = argument;
  const sb_matrix *matrix = job->matrix;
  const sb_tile *tile = &matrix->tiles[task % job->n_dense_tiles];
  int64_t block = task / job->n_dense_tiles;
  const sb_page *page =
      &matrix->pages[job->first_row / matrix->page_rows + block / job->tasks_per_page];
  int64_t start = block % job->tasks_per_page * TASK_ROWS;
  int64_t first = sb_max_i64(start, job->first_row - page->first_row);
  int64_t end =
      sb_min_i64(sb_min_i64(start + TASK_ROWS, page->n_rows), job->end_row - page->first_row);
  if (first >= end) return;
  uint8_t *rows = sb_get_tile(page, tile->offset) + first * tile->row_bytes;
  int row_count = (int)(end - first);
  for (int64_t g = 0; g < tile->n_groups; g++) {
    fill_group(job, &matrix->groups[tile->first_group + g],
               page->first_row - job->batch_row + first, row_count, tile->row_bytes,
               rows + g * SB_LANES);
  }
  if (end == page->n_rows)
    memset(rows + (end - first) * tile->row_bytes, 0,
           (size_t)((page->capacity - end) * tile->row_bytes));
  if (thread == 0) job->ctx->progress = (double)page->first_row / (double)matrix->n_rows;
}
SB_VARIANTS(fill_tile);

typedef struct {
  int32_t rows[SB_READ_ROWS];
  double values[SB_READ_ROWS];
  int32_t *hints;
} sparse_scratch;

// Whether a value is not the default of a sparse feature, which is missing or else zero.
SB_INLINE int is_entry(double x, bool default_is_missing) {
  return (default_is_missing ? !sb_is_nan(x) : x != 0) ? 1 : 0;
}

// Reduces `run` to its entries. `default_is_missing` must be a constant, or no loop vectorises.
SB_INLINE sb_value_run select_entries(sb_value_run run, bool default_is_missing,
                                      sparse_scratch *scratch) {
  const double *values = run.values;
  int n = run.n;
  if (run.rows) {
    int64_t entry_count = 0;
#pragma omp simd reduction(+ : entry_count)
    for (int i = 0; i < n; i++) entry_count += is_entry(values[i], default_is_missing);
    if (entry_count == n) return run;
  }
  uint8_t flags[SB_READ_ROWS];
  SB_SIMD for (int i = 0; i < n; i++)
    flags[i] = (uint8_t)is_entry(values[i], default_is_missing);
  int count = sb_select_indices(flags, n, 1, scratch->rows);
  for (int i = 0; i < count; i++) {
    scratch->values[i] = values[scratch->rows[i]];
    scratch->rows[i] = (int32_t)sb_get_run_row(&run, scratch->rows[i]);
  }
  return (sb_value_run){scratch->values, scratch->rows, 0, count};
}

// Counts or writes one feature's entries. While writing, `cursor[row]` is the index of the row's
// next entry, so it ends at the start of the next row.
SB_INLINE void scatter_feature(const binning_job *job, int32_t feature, int64_t first_row,
                               int64_t end_row, sparse_scratch *scratch) {
  const sb_feature_layout layout = job->matrix->layouts[feature];
  const sb_column *column = &job->input->columns[feature];
  int64_t *cursor = job->matrix->pages[0].row_start + job->batch_row + 1;
  uint32_t *entries = job->matrix->pages[0].entries;
  bool default_is_missing = layout.has_missing && layout.default_bin == 0;
  int32_t bins[SB_READ_ROWS];
  sb_reader reader;
  sb_reader_open(&reader, column, first_row, end_row);
  if (default_is_missing == sb_is_implicit_missing(column))
    sb_reader_skip_zeros(&reader, &scratch->hints[feature]);
  for (sb_value_run input; sb_reader_next(&reader, &input);) {
    const sb_value_run run = default_is_missing ? select_entries(input, true, scratch)
                                                : select_entries(input, false, scratch);
    if (job->is_counting) {
      for (int i = 0; i < run.n; i++) cursor[run.rows[i]]++;
      continue;
    }
    for (int i = 0; i < run.n; i++) __builtin_prefetch(entries + cursor[run.rows[i]], 1);
    bin_values(job, feature, run.values, run.n, bins);
    for (int i = 0; i < run.n; i++) {
      entries[cursor[run.rows[i]]++] =
          layout.group_begin + (uint32_t)(bins[i] * SB_LANES + layout.lane);
    }
  }
}

// A task reads a short range of each sparse column, so the hardware does not prefetch it.
SB_INLINE void prefetch_group(const binning_job *job, const sb_feature_group *group,
                              const int32_t *hints) {
  for (int lane = 0; group->numeric >> lane; lane++) {
    const sb_column *column = &job->input->columns[group->feature[lane]];
    int64_t first = hints[group->feature[lane]];
    if (!column->sparse) continue;
    for (int64_t e = first; e < sb_min_i64(first + 64, column->n_entries); e += 8) {
      __builtin_prefetch(column->rows + e);
      __builtin_prefetch(column->doubles + e);
    }
  }
}

SB_INLINE void scatter_rows(void *argument, int64_t task, int thread, sb_simd) {
  const binning_job *job = argument;
  const sb_matrix *matrix = job->matrix;
  int64_t first = job->first_row - job->batch_row + task * job->sparse_task_rows;
  int64_t end = sb_min_i64(first + job->sparse_task_rows, job->end_row - job->batch_row);
  sparse_scratch scratch = {.hints = job->hints + (int64_t)thread * matrix->n_features};
  for (int32_t g = sb_get_sparse_tile(matrix)->first_group; g < matrix->n_groups; g++) {
    if (g + 1 < matrix->n_groups) prefetch_group(job, &matrix->groups[g + 1], scratch.hints);
    for (int lane = 0; matrix->groups[g].numeric >> lane; lane++) {
      scatter_feature(job, matrix->groups[g].feature[lane], first, end, &scratch);
    }
  }
}
SB_VARIANTS(scatter_rows);

static sb_status fail_data_changed(sb_context *ctx) {
  return sb_fail(ctx, SB_ERROR_INPUT, "The data changed while it was being read.");
}

static sb_status fill_sparse_tile(binning_job *job, const sb_tile *tile) {
  const sb_matrix *matrix = job->matrix;
  // A task seeks in every column, so it should cover about 128 entries of each.
  int64_t n_rows = job->end_row - job->first_row;
  int64_t target_rows = (int64_t)sb_min(
      128.0 * tile->n_groups * SB_LANES * (double)matrix->n_rows / (double)(matrix->n_entries + 1),
      1e18);
  job->sparse_task_rows =
      sb_max_i64(sb_min_i64(target_rows, sb_ceil_div(n_rows, job->ctx->n_threads)), SB_READ_ROWS);
  int64_t n_tasks = sb_ceil_div(n_rows, job->sparse_task_rows);
  int64_t *row_start = matrix->pages[0].row_start + job->first_row;
  *row_start = job->n_entries;
  memset(row_start + 1, 0, (size_t)n_rows * sizeof *row_start);
  memset(job->hints, 0, (size_t)job->ctx->n_threads * matrix->n_features * sizeof *job->hints);
  job->is_counting = true;
  SB_TRY(sb_parallel_for(job->ctx, n_tasks, scatter_rows_for[job->ctx->simd], job));
  for (int64_t row = 1; row <= n_rows; row++) {
    int64_t count = row_start[row];
    row_start[row] = job->n_entries;
    job->n_entries += count;
  }
  if (job->n_entries > matrix->n_entries) return fail_data_changed(job->ctx);
  job->is_counting = false;
  return sb_parallel_for(job->ctx, n_tasks, scatter_rows_for[job->ctx->simd], job);
}

static sb_status fill_rows(binning_job *job) {
  const sb_matrix *matrix = job->matrix;
  int64_t n_pages = (job->end_row - 1) / matrix->page_rows - job->first_row / matrix->page_rows + 1;
  SB_TRY(sb_parallel_for(job->ctx, job->n_dense_tiles * job->tasks_per_page * n_pages,
                         fill_tile_for[job->ctx->simd], job));
  return sb_get_sparse_tile(matrix) ? fill_sparse_tile(job, sb_get_sparse_tile(matrix)) : SB_OK;
}

sb_status sb_matrix_fill(sb_context *ctx, sb_batch_iterator *iterator, const sb_cuts *cuts,
                         const sb_matrix *matrix, const sb_page_file *file, int64_t bytes) {
  bool sparse = sb_get_sparse_tile(matrix) != nullptr;
  sb_column_view input;
  binning_job job = {
      .ctx = ctx,
      .input = &input,
      .cuts = cuts,
      .matrix = matrix,
      .n_dense_tiles = matrix->n_tiles - sparse,
      .tasks_per_page = sb_ceil_div(matrix->page_rows, TASK_ROWS),
      .hints = SB_NEW(ctx, int32_t, sparse ? (int64_t)ctx->n_threads * matrix->n_features : 0)};
  int64_t chunk_rows =
      file ? sb_max_i64(bytes / (matrix->bytes / matrix->n_rows + 1), 1) : matrix->n_rows;
  for (int32_t b = 0; b < iterator->n_batches; b++, job.batch_row = job.end_row) {
    SB_TRY(iterator->read(iterator, b, &input));
    for (int64_t end = job.batch_row + input.n_rows; job.end_row < end;) {
      job.first_row = job.end_row;
      job.end_row = sb_min_i64(job.first_row + chunk_rows, end);
      SB_TRY(fill_rows(&job));
      sb_page_file_evict(file);
    }
  }
  return job.n_entries == matrix->n_entries ? SB_OK : fail_data_changed(ctx);
}
