// Memory-mapped page files, and the checksums that detect corruption on disk.
#include "data/page_file.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "common/checksum.h"
#include "common/fault_injection.h"
#include "platform/mmap_file.h"

sb_status sb_page_file_open(sb_context *ctx, const char *directory, int64_t bytes,
                            sb_page_file *file) {
  *file = (sb_page_file){.bytes = bytes};
  file->start = sb_map_temporary_file(ctx, directory, bytes, &file->file);
  return file->start ? SB_OK : ctx->status;
}

void sb_page_file_close(sb_page_file *file) {
  if (!file->start) return;
  sb_mmap_close(file->start, file->bytes, file->file);
  free(file->checksums);
  *file = (sb_page_file){};
}

void sb_page_file_evict(const sb_page_file *file) {
  if (file && file->start) sb_mmap_evict((sb_span){file->start, file->bytes});
}

constexpr int N_SPANS = 3;  // per page: tiles, row offsets and sparse entries

static void get_spans(const sb_matrix *matrix, const sb_page *page, sb_page_checksum record,
                      sb_span *spans) {
  spans[0] = (sb_span){page->tiles, page->capacity * matrix->row_bytes};
  spans[1] = spans[2] = (sb_span){page->tiles, 0};
  if (!page->row_start) return;
  spans[1] = (sb_span){page->row_start, (page->n_rows + 1) * (int64_t)sizeof *page->row_start};
  spans[2] = (sb_span){page->entries + record.first_entry,
                       (record.end_entry - record.first_entry) * (int64_t)sizeof *page->entries};
}

// Prefetches the spans of a page that are not in the page cache, and marks it for verification.
static void prefetch_page(const sb_matrix *matrix, int64_t p, sb_page_checksum *record) {
  sb_span spans[N_SPANS];
  get_spans(matrix, &matrix->pages[p], *record, spans);
  for (int i = 0; i < N_SPANS; i++) {
    if (sb_mmap_is_cached(spans[i])) continue;
    record->verified = false;
    sb_mmap_prefetch(spans[i]);
  }
}

typedef struct {
  const sb_page_file *file;
  const sb_matrix *matrix;
  int32_t first, n;
  bool is_writing;
  atomic_bool is_corrupt;
} checksum_job;

static void check_page(void *argument, int64_t task, int) {
  checksum_job *job = argument;
  int64_t p = job->first + task;
  const sb_page *page = &job->matrix->pages[p];
  sb_page_checksum *record = &job->file->checksums[p];
  if (job->is_writing && page->row_start)
    *record = (sb_page_checksum){.first_entry = page->row_start[0],
                                 .end_entry = page->row_start[page->n_rows]};
  prefetch_page(job->matrix, p, record);
  sb_span spans[N_SPANS];
  get_spans(job->matrix, page, *record, spans);
  bool is_valid = true;
  for (int i = 0; i < N_SPANS; i++) is_valid = is_valid && sb_mmap_is_readable(spans[i]);
  if (is_valid && !record->verified) {
    uint64_t checksum = (uint64_t)(page->tiles - job->file->start);
    for (int i = 0; i < N_SPANS; i++)
      checksum = sb_checksum(checksum, spans[i].start, spans[i].bytes);
    if (job->is_writing) record->checksum = checksum;
    is_valid = record->checksum == checksum;
  }
  record->verified = is_valid;
  if (!is_valid) job->is_corrupt = true;
  if (p + job->n < job->matrix->n_pages) prefetch_page(job->matrix, p + job->n, record + job->n);
}

static sb_status check_pages(sb_context *ctx, checksum_job *job) {
  SB_TRY(sb_parallel_for(ctx, job->n, check_page, job));
  if (!job->is_corrupt && !sb_should_inject_fault(SB_FAULT_READ)) return SB_OK;
  return sb_fail(ctx, SB_ERROR_IO,
                 "A page of binned data is corrupt or unreadable on disk. Check the disk, and call "
                 "`xgb_free()` on the data to have it binned again.");
}

sb_status sb_checksum_pages(sb_context *ctx, const sb_matrix *matrix, int64_t bytes,
                            sb_page_file *file) {
  size_t count = (size_t)matrix->n_pages + 1;
  file->checksums =
      sb_should_inject_fault(SB_FAULT_HOST) ? nullptr : calloc(count, sizeof *file->checksums);
  if (!file->checksums)
    return sb_fail(ctx, SB_ERROR_MEMORY, "Could not allocate the page checksums.");
  int64_t step = sb_max_i64(sb_min_i64(bytes / (matrix->bytes / matrix->n_pages + 1), 1024), 1);
  for (int64_t first = 0; first < matrix->n_pages; first += step) {
    int32_t n = (int32_t)sb_min_i64(step, matrix->n_pages - first);
    checksum_job job = {
        .file = file, .matrix = matrix, .first = (int32_t)first, .n = n, .is_writing = true};
    SB_TRY(check_pages(ctx, &job));
    sb_page_file_evict(file);
  }
  return SB_OK;
}

void sb_invalidate_checksums(const sb_page_file *file, const sb_matrix *matrix) {
  for (int32_t p = 0; file && p < matrix->n_pages; p++) file->checksums[p].verified = false;
}

sb_status sb_fetch_pages(sb_context *ctx, const sb_page_file *file, const sb_matrix *matrix,
                         int32_t first, int32_t n) {
  return check_pages(ctx, &(checksum_job){.file = file, .matrix = matrix, .first = first, .n = n});
}
