// Mapped files on POSIX systems. A file is unlinked as soon as it is created.
#define _GNU_SOURCE
#include "platform/mmap_file.h"

#ifndef _WIN32

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

// Returns an error number.
static int preallocate(int file, int64_t bytes) {
  // Exceeding RLIMIT_FSIZE raises a signal that kills the process.
  struct rlimit limit;
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && (rlim_t)bytes > limit.rlim_cur) return EFBIG;
#ifdef __linux__
  return posix_fallocate(file, 0, bytes);
#else
  return ftruncate(file, bytes) == 0 ? 0 : errno;
#endif
}

int sb_mmap_open(const char *directory, int64_t bytes, uint8_t **start, intptr_t *file) {
  char path[4096];
  (void)snprintf(path, sizeof path, "%s/steadyboost-XXXXXX", directory);
  int fd = mkstemp(path);
  if (fd < 0) return errno;
  unlink(path);
  fcntl(fd, F_SETFD, FD_CLOEXEC);
  int error = preallocate(fd, bytes);
  void *mapped =
      error ? MAP_FAILED : mmap(nullptr, (size_t)bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (mapped == MAP_FAILED) {
    error = error ? error : errno;
    close(fd);
    return error;
  }
  *start = mapped;
  *file = fd;
  return 0;
}

void sb_mmap_close(uint8_t *start, int64_t bytes, intptr_t file) {
  munmap(start, (size_t)bytes);
  if (file >= 0) close((int)file);
}

void sb_mmap_release_descriptor(intptr_t *file) {
  close((int)*file);
  *file = -1;
}

static int advise(sb_span span, int advice) {
  size_t skew = (uintptr_t)span.start % (size_t)sysconf(_SC_PAGESIZE);
  return madvise((char *)span.start - skew, (size_t)span.bytes + skew, advice);
}

void sb_mmap_evict(sb_span span) { advise(span, MADV_DONTNEED); }

void sb_mmap_prefetch(sb_span span) { advise(span, MADV_WILLNEED); }

bool sb_mmap_is_cached(sb_span span) {
  constexpr int BATCH_PAGES = 4096;
  int64_t page_size = sysconf(_SC_PAGESIZE);
  int64_t skew = (int64_t)((uintptr_t)span.start % (uintptr_t)page_size);
  unsigned char cached[BATCH_PAGES];
  for (int64_t offset = -skew; offset < span.bytes; offset += BATCH_PAGES * page_size) {
    int64_t bytes = sb_min_i64(BATCH_PAGES * page_size, span.bytes - offset);
    if (mincore((char *)span.start + offset, (size_t)bytes, (void *)cached) != 0) return false;
    for (int64_t i = 0; i < sb_ceil_div(bytes, page_size); i++) {
      if (!(cached[i] & 1)) return false;
    }
  }
  return true;
}

bool sb_mmap_is_readable([[maybe_unused]] sb_span span) {
#ifdef __linux__
  constexpr int POPULATE_READ = 22;  // MADV_POPULATE_READ, which headers before Linux 5.14 lack
  return advise(span, POPULATE_READ) == 0 || errno == EINVAL;
#else
  return true;
#endif
}

#endif
