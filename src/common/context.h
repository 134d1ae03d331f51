// The context of one call into the core: its status, its memory and its threads.
//
// The first failure and its message are kept. The context owns all allocations, so a function that
// fails just returns, and sb_context_close() frees partially built objects. Only the thread that
// opened the context may allocate or fail.
#pragma once

#include "platform/system_info.h"

// In the order of `error_kinds` in R/utils-native.R.
// A failure also stays in the context, so a caller that checks it later casts the result to void.
typedef enum [[nodiscard]] {
  SB_OK,
  SB_ERROR_INPUT,
  SB_ERROR_PARAM,
  SB_ERROR_MODEL,
  SB_ERROR_DEVICE,
  SB_ERROR_MEMORY,
  SB_ERROR_IO,
  SB_ERROR_PEER,
  SB_INTERRUPTED
} sb_status;

// An allocation that would take the heap total of all contexts over `bytes` spills to a mapped
// file. This bounds arrays whose size is not known in advance, such as node arrays.
typedef struct {
  int64_t bytes;                // zero for no limit
  const char *spill_directory;  // null to fail instead
  double sufficient_bytes;      // the `max_host_memory` that the error message suggests
} sb_heap_limit;

typedef struct sb_context {
  sb_status status;
  char message[512];
  int n_threads;
  sb_simd simd;
  // Called ten times a second during long work, on the opening thread. It may fail.
  void (*poll)(void *owner);
  void *owner;
  double progress;  // from 0 to 1
  double next_poll;
  int64_t bytes;  // on the heap
  sb_heap_limit heap_limit;
  int64_t unplanned_bytes;  // host memory needed beyond the plan; added to error messages
  bool has_spilled;
  struct sb_block *blocks;
  struct sb_thread_pool *thread_pool;
} sb_context;

#define SB_TRY(call)                                  \
  do {                                                \
    sb_status sb_try_status = (call);                 \
    if (sb_try_status != SB_OK) return sb_try_status; \
  } while (0)

// `simd` is an upper bound: the context uses the highest such level that the processor supports.
void sb_context_open(sb_context *ctx, int n_threads, sb_simd simd);
void sb_context_close(sb_context *ctx);

sb_status sb_fail(sb_context *ctx, sb_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

// Seconds on a monotonic clock.
double sb_get_time();

// Calls `poll` if it is due, and returns the status.
sb_status sb_poll(sb_context *ctx);

// ---- Memory, aligned to 64 bytes. After any failure these return null, so that several
// allocations can share one check of the status.

void *sb_alloc(sb_context *ctx, int64_t count, size_t size);
void *sb_alloc_zeros(sb_context *ctx, int64_t count, size_t size);
void sb_free(sb_context *ctx, void *memory);

// Grows `memory` to at least `count` items, preserving its contents. On failure returns `memory`.
void *sb_reserve(sb_context *ctx, void *memory, int64_t count, size_t size);

// sb_mmap_open(), with failure reported in the context. The caller closes the mapping.
uint8_t *sb_map_temporary_file(sb_context *ctx, const char *directory, int64_t bytes,
                               intptr_t *file);

// `limit.bytes` covers this context and those opened later, excluding what others hold now.
void sb_limit_heap(sb_context *ctx, sb_heap_limit limit);

// The heap bytes of all contexts: now, and at their peak since the last call.
void sb_get_heap_usage(int64_t *allocated, int64_t *peak);
// Whether any context holds memory, as one does while training runs an R callback.
bool sb_is_heap_in_use();

#define SB_NEW(ctx, type, count) ((type *)sb_alloc(ctx, count, sizeof(type)))
#define SB_ZEROS(ctx, type, count) ((type *)sb_alloc_zeros(ctx, count, sizeof(type)))
#define SB_RESERVE(ctx, array, count) ((array) = sb_reserve(ctx, array, count, sizeof *(array)))

// Writes `count` items at `index` of a growable array, and returns the array.
static inline void *sb_write_items(sb_context *ctx, void *array, int64_t index, const void *items,
                                   int64_t count, size_t size) {
  if (count == 0) return array;
  array = sb_reserve(ctx, array, index + count, size);
  if (ctx->status == SB_OK)
    memcpy((char *)array + (size_t)index * size, items, (size_t)count * size);
  return array;
}

#define SB_WRITE_ITEMS(ctx, array, index, items, count) \
  ((array) = sb_write_items(ctx, array, index, items, count, sizeof *(array)))
