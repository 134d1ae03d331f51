// Divides a dataset into windows of entire pages, and stores its margins.
#include "paging/paged_backend.h"

static sb_status open_margins(sb_pager *pager, int32_t dataset) {
  const sb_problem *problem = pager->problem;
  const sb_dataset *data = &problem->datasets[dataset];
  sb_paged_dataset *paged = &pager->datasets[dataset];
  int64_t n = problem->n_outputs * data->matrix.n_rows;
  if (pager->memory_plan->spills_margins) {
    SB_TRY(sb_page_file_open(pager->ctx, pager->memory_plan->spill_directory,
                             n * (int64_t)sizeof(double), &paged->margin_file));
  }
  paged->margin =
      paged->margin_file.start ? (double *)paged->margin_file.start : SB_NEW(pager->ctx, double, n);
  SB_TRY(pager->ctx->status);
  for (int32_t k = 0; k < problem->n_outputs; k++) {
    for (int32_t w = 0; w < paged->n_windows; w++) {
      int64_t offset = k * data->matrix.n_rows + paged->windows[w].first_row;
      sb_init_margins(data->base_margin ? data->base_margin + offset : nullptr,
                      problem->intercept + k, 1, paged->windows[w].matrix.n_rows,
                      paged->margin + offset);
      sb_page_file_evict(&paged->margin_file);
      sb_page_file_evict(data->margin_file);
    }
  }
  return sb_poll(pager->ctx);
}

sb_status sb_open_windows(sb_pager *pager, int32_t dataset) {
  const sb_dataset *data = &pager->problem->datasets[dataset];
  const sb_matrix *matrix = &data->matrix;
  sb_paged_dataset *paged = &pager->datasets[dataset];
  sb_invalidate_checksums(data->page_file, matrix);
  int32_t step = sb_count_window_pages(pager->memory_plan, matrix);
  paged->n_windows = (int32_t)sb_ceil_div(matrix->n_pages, step);
  paged->windows = SB_NEW(pager->ctx, sb_data_window, paged->n_windows);
  SB_TRY(pager->ctx->status);
  for (int32_t w = 0, first = 0; w < paged->n_windows; w++, first += step) {
    paged->windows[w] =
        (sb_data_window){.first_row = matrix->pages[first].first_row, .first_page = first};
    int32_t n_pages = (int32_t)sb_min_i64(step, matrix->n_pages - first);
    SB_TRY(sb_view_pages(pager->ctx, data, first, n_pages, &paged->windows[w].matrix));
  }
  return open_margins(pager, dataset);
}

sb_status sb_fetch_bins(const sb_pager *pager, int32_t dataset, int32_t window) {
  const sb_dataset *data = &pager->problem->datasets[dataset];
  const sb_data_window *pages = &pager->datasets[dataset].windows[window];
  if (!data->page_file) return SB_OK;
  return sb_fetch_pages(pager->ctx, data->page_file, &data->matrix, pages->first_page,
                        pages->matrix.n_pages);
}

void sb_evict_bins(const sb_pager *pager, int32_t dataset) {
  sb_page_file_evict(pager->problem->datasets[dataset].page_file);
}

typedef struct {
  const sb_matrix *matrix;
  double *stored, *loaded;  // with outputs `stride` and matrix->n_rows apart
  int64_t stride;
  bool store;
} copy_args;

static void copy_page_margins(void *argument, int64_t task, int) {
  const copy_args *args = argument;
  const sb_page *page = &args->matrix->pages[task % args->matrix->n_pages];
  int64_t k = task / args->matrix->n_pages;
  double *stored = args->stored + k * args->stride + page->first_row;
  double *loaded = args->loaded + k * args->matrix->n_rows + page->first_row;
  memcpy(args->store ? stored : loaded, args->store ? loaded : stored,
         (size_t)page->n_rows * sizeof(double));
}

sb_status sb_copy_window_margins(const sb_pager *pager, int32_t dataset, int32_t window,
                                 bool store) {
  const sb_paged_dataset *paged = &pager->datasets[dataset];
  copy_args args = {&paged->windows[window].matrix,
                    paged->margin + paged->windows[window].first_row, pager->margin,
                    pager->problem->datasets[dataset].matrix.n_rows, store};
  SB_TRY(sb_parallel_for(pager->ctx, (int64_t)pager->problem->n_outputs * args.matrix->n_pages,
                         copy_page_margins, &args));
  sb_page_file_evict(&paged->margin_file);
  return SB_OK;
}
