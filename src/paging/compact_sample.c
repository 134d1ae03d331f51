// Copies a round's sampled rows to one small matrix, so that its trees grow without further passes.
#include "paging/paged_backend.h"

typedef struct {
  sb_pager *pager;
  const sb_matrix *source;
} gather_args;

sb_status sb_open_sample(sb_pager *pager) {
  sb_context *ctx = pager->ctx;
  const sb_matrix *train = &pager->problem->datasets[0].matrix;
  const sb_matrix *window = &pager->datasets[0].windows[0].matrix;
  sb_compact_sample *sample = &pager->sample;
  sb_matrix *matrix = &sample->matrix;
  *matrix = *train;
  matrix->n_rows = pager->memory_plan->sample_rows;
  matrix->n_entries = sb_estimate_sample_entries(train, matrix->n_rows);
  SB_TRY(sb_matrix_paginate(ctx, train->page_rows, matrix));
  uint8_t *storage = SB_ZEROS(ctx, uint8_t, matrix->bytes);
  sample->g = SB_ZEROS(ctx, double, 2 * matrix->n_rows * pager->problem->n_outputs);
  sample->selected = SB_NEW(ctx, uint32_t, window->n_rows);
  sample->page_counts = SB_NEW(ctx, int64_t, 2LL * (window->n_pages + 1));
  SB_TRY(ctx->status);
  sample->h = sample->g + matrix->n_rows * pager->problem->n_outputs;
  sb_matrix_attach(matrix, storage);
  return SB_OK;
}

// Lists a page's sampled rows, and counts them and their sparse entries.
static void select_rows(void *argument, int64_t task, int) {
  const gather_args *args = argument;
  const sb_pager *pager = args->pager;
  const sb_page *page = &args->source->pages[task];
  uint32_t *rows = pager->sample.selected + page->first_row;
  const double *h = pager->h + page->first_row;
  int64_t n = 0;
  for (uint32_t row = 0; row < page->n_rows; row++) {
    bool is_sampled = false;
    for (int32_t k = 0; k < pager->problem->n_outputs; k++)
      is_sampled |= h[k * args->source->n_rows + row] > 0;
    rows[n] = row;
    n += is_sampled;
  }
  int64_t n_entries = 0;
  for (int64_t i = 0; page->row_start && i < n; i++)
    n_entries += page->row_start[rows[i] + 1] - page->row_start[rows[i]];
  pager->sample.page_counts[2 * task + 2] = n;
  pager->sample.page_counts[2 * task + 3] = n_entries;
}

// Copies the dense bins of n rows to consecutive rows of `target`, from `first_row` on.
static void copy_tiles(const sb_matrix *matrix, const sb_page *source, const uint32_t *rows,
                       int64_t n, const sb_page *target, int64_t first_row) {
  for (const sb_tile *tile = matrix->tiles; tile < matrix->tiles + matrix->n_tiles; tile++) {
    size_t row_bytes = (size_t)tile->row_bytes;
    const uint8_t *in = sb_get_tile(source, tile->offset);
    uint8_t *out = sb_get_tile(target, tile->offset) + first_row * tile->row_bytes;
    for (int64_t i = 0; row_bytes > 0 && i < n; i++, out += row_bytes) {
      __builtin_prefetch(in + rows[sb_min_i64(i + 16, n - 1)] * row_bytes);
      memcpy(out, in + rows[i] * row_bytes, row_bytes);
    }
  }
}

static void copy_rows(void *argument, int64_t task, int) {
  const gather_args *args = argument;
  const sb_pager *pager = args->pager;
  const sb_compact_sample *sample = &pager->sample;
  const sb_matrix *matrix = &sample->matrix;
  const sb_page *page = &args->source->pages[task];
  const uint32_t *rows = sample->selected + page->first_row;
  int64_t first = sample->page_counts[2 * task];
  int64_t n = sample->page_counts[2 * task + 2] - first;
  for (int64_t i = 0, step = 0; i < n; i += step) {
    const sb_page *target = &matrix->pages[(first + i) / matrix->page_rows];
    int64_t row = first + i - target->first_row;
    step = sb_min_i64(n - i, target->n_rows - row);
    copy_tiles(matrix, page, rows + i, step, target, row);
  }
  for (int32_t k = 0; k < pager->problem->n_outputs; k++) {
    int64_t offset = k * args->source->n_rows + page->first_row;
    for (int64_t i = 0; i < n; i++) {
      sample->g[k * matrix->n_rows + first + i] = pager->g[offset + rows[i]];
      sample->h[k * matrix->n_rows + first + i] = pager->h[offset + rows[i]];
    }
  }
  for (int64_t i = 0, offset = sample->page_counts[2 * task + 1]; page->row_start && i < n; i++) {
    int64_t length = page->row_start[rows[i] + 1] - page->row_start[rows[i]];
    memcpy(matrix->pages->entries + offset, page->entries + page->row_start[rows[i]],
           (size_t)length * sizeof(uint32_t));
    offset += length;
    matrix->pages->row_start[first + i + 1] = offset;
  }
}

static void pad_sample(const sb_compact_sample *sample, int32_t n_outputs) {
  const sb_matrix *matrix = &sample->matrix;
  size_t bytes = (size_t)(matrix->n_rows - sample->n_rows) * sizeof(double);
  for (int32_t k = 0; k < n_outputs; k++) {
    memset(sample->g + k * matrix->n_rows + sample->n_rows, 0, bytes);
    memset(sample->h + k * matrix->n_rows + sample->n_rows, 0, bytes);
  }
  for (int64_t row = sample->n_rows; matrix->pages->row_start && row < matrix->n_rows; row++)
    matrix->pages->row_start[row + 1] = sample->n_entries;
}

sb_status sb_gather_sample(sb_pager *pager, int32_t window) {
  sb_compact_sample *sample = &pager->sample;
  if (window == 0) sample->n_rows = sample->n_entries = sample->overflowed = 0;
  if (sample->overflowed) return SB_OK;
  gather_args args = {pager, &pager->datasets[0].windows[window].matrix};
  int64_t n_pages = args.source->n_pages;
  SB_TRY(sb_fetch_bins(pager, 0, window));
  SB_TRY(sb_parallel_for(pager->ctx, n_pages, select_rows, &args));
  int64_t *counts = sample->page_counts;
  counts[0] = sample->n_rows;
  counts[1] = sample->n_entries;
  for (int64_t i = 2; i < 2 * (n_pages + 1); i++) counts[i] += counts[i - 2];
  sample->n_rows = counts[2 * n_pages];
  sample->n_entries = counts[2 * n_pages + 1];
  sample->overflowed =
      sample->n_rows > sample->matrix.n_rows || sample->n_entries > sample->matrix.n_entries;
  if (!sample->overflowed) {
    SB_TRY(sb_parallel_for(pager->ctx, n_pages, copy_rows, &args));
    if (window == pager->datasets[0].n_windows - 1) pad_sample(sample, pager->problem->n_outputs);
  }
  sb_evict_bins(pager, 0);
  return SB_OK;
}
