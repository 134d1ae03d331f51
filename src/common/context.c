// Status, polling and the counted host allocator.
#include "common/context.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "common/fault_injection.h"
#include "common/thread_pool.h"
#include "platform/mmap_file.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)(start), (void)(bytes))
#endif

enum { ALIGNMENT = 64, MIN_SPILLED_BYTES = 4096 };
constexpr double POLL_SECONDS = 0.1;

// The header of an allocation, stored directly before it.
typedef struct sb_block {
  struct sb_block *previous, *next;
  void *start;
  int64_t bytes;
  int64_t mapped_bytes;  // 0 for a block on the heap
  intptr_t file;
} sb_block;

// Totals over all contexts, which may be on different threads.
static _Atomic int64_t heap_bytes, peak_bytes;

static void track_bytes(sb_context *ctx, int64_t change) {
  ctx->bytes += change;
  int64_t allocated = heap_bytes += change;
  int64_t peak = peak_bytes;
  while (allocated > peak && !atomic_compare_exchange_weak(&peak_bytes, &peak, allocated)) continue;
}

void sb_get_heap_usage(int64_t *allocated, int64_t *peak) {
  *allocated = heap_bytes;
  *peak = atomic_exchange(&peak_bytes, *allocated);
}

bool sb_is_heap_in_use() { return heap_bytes > 0; }

static sb_block *get_block(void *memory) { return (sb_block *)memory - 1; }

static void release_block(sb_context *ctx, const sb_block *block) {
  if (block->mapped_bytes) {
    sb_mmap_close(block->start, block->mapped_bytes, block->file);
  } else {
    track_bytes(ctx, -block->bytes);
    free(block->start);
  }
}

// A spilled block leaves the resident set, and is paged in again on access.
static void evict_block(const sb_block *block) {
  if (block->mapped_bytes) sb_mmap_evict((sb_span){block->start, block->mapped_bytes});
}

static void evict_spilled_blocks(const sb_context *ctx) {
  for (const sb_block *block = ctx->blocks, *next; ctx->has_spilled && block; block = next) {
    next = block->next;
    evict_block(block);
  }
}

void sb_limit_heap(sb_context *ctx, sb_heap_limit limit) {
  ctx->heap_limit = limit;
  ctx->heap_limit.bytes = sb_max_i64(limit.bytes + heap_bytes - ctx->bytes, 1);
}

void sb_context_open(sb_context *ctx, int n_threads, sb_simd simd) {
  *ctx = (sb_context){.n_threads = n_threads,
                      .simd = (sb_simd)sb_min_i64(simd, sb_detect_simd()),
                      .next_poll = sb_get_time() + POLL_SECONDS};
}

void sb_context_close(sb_context *ctx) {
  sb_thread_pool_close(ctx);
  for (sb_block *block = ctx->blocks, *next = nullptr; block; block = next) {
    next = block->next;
    release_block(ctx, block);
  }
  ctx->blocks = nullptr;
}

sb_status sb_fail(sb_context *ctx, sb_status status, const char *format, ...) {
  if (ctx->status != SB_OK) return ctx->status;
  va_list arguments;
  va_start(arguments, format);
  // NOLINTNEXTLINE(clang-analyzer-security.VAList): it does not know C23's va_start
  (void)vsnprintf(ctx->message, sizeof ctx->message, format, arguments);
  va_end(arguments);
  ctx->status = status;
  return status;
}

double sb_get_time() {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

sb_status sb_poll(sb_context *ctx) {
  if (sb_should_inject_fault(SB_FAULT_POLL))
    return sb_fail(ctx, SB_ERROR_INPUT, "A test injected a fault in sb_poll().");
  if (ctx->status != SB_OK || sb_get_time() < ctx->next_poll) return ctx->status;
  evict_spilled_blocks(ctx);
  if (ctx->poll) ctx->poll(ctx->owner);
  ctx->next_poll = sb_get_time() + POLL_SECONDS;
  return ctx->status;
}

uint8_t *sb_map_temporary_file(sb_context *ctx, const char *directory, int64_t bytes,
                               intptr_t *file) {
  uint8_t *start = nullptr;
  int error = sb_should_inject_fault(SB_FAULT_WRITE) ? ENOSPC
                                                     : sb_mmap_open(directory, bytes, &start, file);
  if (error == 0) return start;
  (void)sb_fail(
      ctx, SB_ERROR_IO,
      "Could not create a page file of %.0f bytes in \"%.200s\": %s. Free disk space, set "
      "`options(steadyboost.page_folder)` to another directory, or raise `max_host_memory`.",
      (double)bytes, directory, strerror(error));
  return nullptr;
}

// Allocates header->bytes and a header, on the heap or in a spill file. Null on failure.
static void *allocate_block(sb_context *ctx, sb_block *header) {
  int64_t bytes = header->bytes;
  int64_t total_bytes = bytes + (int64_t)sizeof(sb_block) + ALIGNMENT;
  sb_heap_limit limit = ctx->heap_limit;
  if (limit.bytes == 0 || bytes < MIN_SPILLED_BYTES || heap_bytes + bytes <= limit.bytes)
    return malloc((size_t)total_bytes);
  if (!limit.spill_directory) {
    (void)sb_fail(ctx, SB_ERROR_MEMORY,
                  "The model exceeded the available host memory, and may need at least %.0f "
                  "bytes. Raise `max_host_memory`, or lower `nrounds` or `max_depth`.",
                  limit.sufficient_bytes);
    return nullptr;
  }
  void *start = sb_map_temporary_file(ctx, limit.spill_directory, total_bytes, &header->file);
  if (!start) return nullptr;
  sb_mmap_release_descriptor(&header->file);
  header->mapped_bytes = total_bytes;
  ctx->has_spilled = true;
  return start;
}

void *sb_alloc(sb_context *ctx, int64_t count, size_t size) {
  if (ctx->status != SB_OK) return nullptr;
  double requested = (double)count * (double)size;
  sb_block header = {.next = ctx->blocks};
  if (requested < (double)PTRDIFF_MAX / 2 && !sb_should_inject_fault(SB_FAULT_HOST)) {
    header.bytes = count * (int64_t)size;
    header.start = allocate_block(ctx, &header);
  }
  if (!header.start) {
    (void)sb_fail(ctx, SB_ERROR_MEMORY,
                  "Could not allocate %.0f bytes of host memory, with %.0f in use.", requested,
                  (double)ctx->bytes);
    return nullptr;
  }
  char *memory = (char *)header.start + sizeof header;
  size_t padding = -(uintptr_t)memory % ALIGNMENT;
  memory += padding;
  ctx->blocks = get_block(memory);
  *ctx->blocks = header;
  if (header.next) header.next->previous = ctx->blocks;
  if (header.mapped_bytes) return memory;
  ASAN_POISON_MEMORY_REGION(memory + header.bytes, ALIGNMENT - padding);
  track_bytes(ctx, header.bytes);
  sb_advise_huge_pages(memory, header.bytes);
  return memory;
}

void *sb_alloc_zeros(sb_context *ctx, int64_t count, size_t size) {
  void *memory = sb_alloc(ctx, count, size);
  if (memory && !get_block(memory)->mapped_bytes) memset(memory, 0, (size_t)count * size);
  return memory;
}

void sb_free(sb_context *ctx, void *memory) {
  if (!memory) return;
  sb_block *block = get_block(memory);
  *(block->previous ? &block->previous->next : &ctx->blocks) = block->next;
  if (block->next) block->next->previous = block->previous;
  release_block(ctx, block);
}

void *sb_reserve(sb_context *ctx, void *memory, int64_t count, size_t size) {
  int64_t capacity = memory ? get_block(memory)->bytes / (int64_t)size : 0;
  if (memory && count <= capacity) return memory;
  void *resized = sb_alloc(ctx, sb_max_i64(count, 2 * capacity), size);
  if (!resized) return memory;
  if (memory) memcpy(resized, memory, (size_t)capacity * size);
  sb_free(ctx, memory);
  evict_block(get_block(resized));
  return resized;
}
