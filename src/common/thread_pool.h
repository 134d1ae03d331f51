// Parallel loops over tasks, and their variants for each instruction set.
//
// A round on small data is a dozen loops of a few microseconds each. An OpenMP barrier would wait
// for every thread, including preempted ones; here a loop waits only for tasks that have started.
// The threads are joined when the context closes, so forking is safe.
#pragma once

#include <pthread.h>

#include "common/context.h"

// `thread` < ctx->n_threads indexes scratch memory. A task cannot allocate or fail.
typedef void (*sb_task)(void *job, int64_t task, int thread);

// Runs tasks [0, n_tasks). Each thread starts on the same range every time, which keeps its cache
// warm, and then steals from the others. After an interrupt, the remaining tasks are skipped.
sb_status sb_parallel_for(sb_context *ctx, int64_t n_tasks, sb_task task, void *job);

// One iteration of a spin loop: a pause instruction, or after many `spins` a yield.
void sb_spin_wait(int64_t spins);

// Starts a thread with all signals blocked, so that they reach the caller. False on failure.
bool sb_start_thread(pthread_t *thread, void *(*run)(void *), void *argument);

void sb_thread_pool_close(sb_context *ctx);

// Forces inlining, so that a function is compiled for the instruction set of the calling task.
#define SB_INLINE static inline __attribute__((always_inline))

#ifdef __x86_64__
#define SB_AVX2 __attribute__((target("avx2,bmi,bmi2")))
#ifdef __clang__
#define SB_AVX512 \
  __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl,bmi,bmi2"), min_vector_width(512)))
#else
#define SB_AVX512 \
  __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl,bmi,bmi2,prefer-vector-width=512")))
#endif
#else
#define SB_AVX2
#define SB_AVX512
#endif

#define SB_VARIANT(kernel, target, level)                                    \
  target static void kernel##_##level(void *job, int64_t task, int thread) { \
    kernel(job, task, thread, level);                                        \
  }

// From `SB_INLINE void kernel(job, task, thread, simd)`, defines the tasks `kernel_for[simd]`.
#ifdef __x86_64__
#define SB_VARIANTS(kernel)                             \
  SB_VARIANT(kernel, , SB_SIMD_BASE)                    \
  SB_VARIANT(kernel, SB_AVX2, SB_SIMD_AVX2)             \
  SB_VARIANT(kernel, SB_AVX512, SB_SIMD_AVX512)         \
  static const sb_task kernel##_for[SB_SIMD_LEVELS] = { \
      kernel##_SB_SIMD_BASE, kernel##_SB_SIMD_AVX2, kernel##_SB_SIMD_AVX512}
#else
#define SB_VARIANTS(kernel)                             \
  SB_VARIANT(kernel, , SB_SIMD_BASE)                    \
  static const sb_task kernel##_for[SB_SIMD_LEVELS] = { \
      kernel##_SB_SIMD_BASE, kernel##_SB_SIMD_BASE, kernel##_SB_SIMD_BASE}
#endif
