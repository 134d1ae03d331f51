// File-backed memory, which is resident only between an access and the next eviction. The file is
// deleted even if the process is killed.
#pragma once

#include "data/binned_matrix.h"

// A page's checksum and range of sparse entries, recorded when it was written.
typedef struct {
  uint64_t checksum;
  int64_t first_entry, end_entry;
  bool verified;  // the checksum matched, and the page has been cached ever since
} sb_page_checksum;

typedef struct sb_page_file {
  uint8_t *start;  // null if closed
  int64_t bytes;
  intptr_t file;
  sb_page_checksum *checksums;  // for each page, if it holds a matrix
} sb_page_file;

// Preallocates the file, so that a full disk fails here and not during a write.
sb_status sb_page_file_open(sb_context *ctx, const char *directory, int64_t bytes,
                            sb_page_file *file);
void sb_page_file_close(sb_page_file *file);
void sb_page_file_evict(const sb_page_file *file);

// Computes the checksums of the matrix in `file`, with about `bytes` resident at a time.
sb_status sb_checksum_pages(sb_context *ctx, const sb_matrix *matrix, int64_t bytes,
                            sb_page_file *file);

// Makes the next fetch of every page verify its checksum.
void sb_invalidate_checksums(const sb_page_file *file, const sb_matrix *matrix);

// Loads n pages, verifies those that were read from disk, and prefetches the next n.
sb_status sb_fetch_pages(sb_context *ctx, const sb_page_file *file, const sb_matrix *matrix,
                         int32_t first, int32_t n);
