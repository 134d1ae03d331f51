// Memory-mapped temporary files. Implemented in mmap_file_posix.c and mmap_file_windows.c.
#pragma once

#include "math/scalar.h"

// Part of a mapped file, with any alignment.
typedef struct {
  const void *start;
  int64_t bytes;
} sb_span;

// Creates a file in `directory` that is deleted even if the process is killed, preallocates it, and
// maps it. Returns an errno value, and sets `start` and `file` only on success.
int sb_mmap_open(const char *directory, int64_t bytes, uint8_t **start, intptr_t *file);
void sb_mmap_close(uint8_t *start, int64_t bytes, intptr_t file);

// Closes the descriptor if the mapping does not need it: a process may be limited to 1024.
void sb_mmap_release_descriptor(intptr_t *file);

// Removes the span from the resident set. The page cache may still hold it.
void sb_mmap_evict(sb_span span);

// Starts reading the span from disk.
void sb_mmap_prefetch(sb_span span);

// Whether the span is in the page cache. False if the system cannot report that.
bool sb_mmap_is_cached(sb_span span);

// Access to an unreadable page kills the process, so this checks first where the system allows it.
bool sb_mmap_is_readable(sb_span span);
