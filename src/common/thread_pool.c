// The work-stealing pool behind sb_parallel_for(). A job's fields are constant until all its tasks
// are done, so a thread that claims a task, however late it woke, reads that task's job.
#include "common/thread_pool.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

// Waking a thread costs about 50 us, so workers spin and yield through the gaps between loops.
constexpr int SPINS_BEFORE_YIELD = 200;
constexpr double SECONDS_BEFORE_SLEEP = 0.005;

// adjust_thread_count() samples at this interval, and the two thresholds are per interval.
constexpr double SAMPLE_SECONDS = 0.015;
constexpr double MAX_BACKOFF_SECONDS = 1;
enum { MIN_LOOPS = 4, MIN_PREEMPTIONS = 3 };

typedef struct {
  alignas(64) _Atomic uint64_t range;  // the next task in the high word, the end in the low word
  struct sb_thread_pool *pool;
  pthread_t thread;
  atomic_bool asleep;
} worker;

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the counter has a cache line to itself
typedef struct sb_thread_pool {
  alignas(64) _Atomic uint64_t generation;
  sb_task task;
  void *job;
  worker *workers;
  int n_workers, n_started;
  atomic_int n_active;  // workers from this index on sleep
  atomic_bool cancelled, closing;
  double next_sample, next_retry, backoff;
  int64_t n_loops, n_preempted;
  alignas(64) _Atomic int64_t n_done;
  pthread_mutex_t mutex;
  pthread_cond_t wake;
} sb_thread_pool;

void sb_spin_wait(int64_t spins) {
  if (spins >= SPINS_BEFORE_YIELD) {
    sched_yield();
    return;
  }
#ifdef __x86_64__
  __builtin_ia32_pause();
#elifdef __aarch64__
  __asm__ volatile("isb");  // `yield` does not stall a core that lacks multithreading
#endif
}

static int64_t claim_task(worker *victim) {
  uint64_t range = atomic_load_explicit(&victim->range, memory_order_relaxed);
  if (range >> 32 >= (range & UINT32_MAX)) return -1;
  range = atomic_fetch_add(&victim->range, (uint64_t)1 << 32);
  return range >> 32 < (range & UINT32_MAX) ? (int64_t)(range >> 32) : -1;
}

// `ctx` is null except on thread 0, which polls between its tasks.
static void run_tasks(sb_thread_pool *pool, int thread, sb_context *ctx) {
  int64_t n_done = 0;
  int n_active = atomic_load(&pool->n_active);
  for (int i = 0; thread < n_active && i < n_active; i++) {
    worker *victim = &pool->workers[(thread + i) % n_active];
    for (int64_t task = claim_task(victim); task >= 0; task = claim_task(victim), n_done++) {
      if (!atomic_load(&pool->cancelled)) pool->task(pool->job, task, thread);
      if (ctx && sb_poll(ctx) != SB_OK) atomic_store(&pool->cancelled, true);
    }
  }
  if (n_done > 0) atomic_fetch_add(&pool->n_done, n_done);
}

static bool has_work(sb_thread_pool *pool, int thread, uint64_t generation) {
  return atomic_load(&pool->generation) != generation && thread < atomic_load(&pool->n_active);
}

static void wait_for_work(sb_thread_pool *pool, int thread, uint64_t generation) {
  double deadline = sb_get_time() + SECONDS_BEFORE_SLEEP;
  for (int64_t spins = 0; spins < SPINS_BEFORE_YIELD || sb_get_time() < deadline; spins++) {
    if (has_work(pool, thread, generation)) return;
    if (thread >= atomic_load(&pool->n_active)) break;
    sb_spin_wait(spins);
  }
  pthread_mutex_lock(&pool->mutex);
  atomic_store(&pool->workers[thread].asleep, true);
  while (!has_work(pool, thread, generation)) pthread_cond_wait(&pool->wake, &pool->mutex);
  atomic_store(&pool->workers[thread].asleep, false);
  pthread_mutex_unlock(&pool->mutex);
}

static void notify_workers(sb_thread_pool *pool) {
  atomic_fetch_add(&pool->generation, 1);
  bool asleep = false;
  for (int i = 1; i < pool->n_active; i++) asleep |= atomic_load(&pool->workers[i].asleep);
  if (!asleep) return;
  pthread_mutex_lock(&pool->mutex);
  pthread_cond_broadcast(&pool->wake);
  pthread_mutex_unlock(&pool->mutex);
}

static void *run_worker(void *argument) {
  worker *self = argument;
  sb_thread_pool *pool = self->pool;
  for (;;) {
    uint64_t generation = atomic_load(&pool->generation);
    if (atomic_load(&pool->closing)) return nullptr;
    run_tasks(pool, (int)(self - pool->workers), nullptr);
    wait_for_work(pool, (int)(self - pool->workers), generation);
  }
}

bool sb_start_thread(pthread_t *thread, void *(*run)(void *), void *argument) {
#ifndef _WIN32
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
#endif
  bool started = pthread_create(thread, nullptr, run, argument) == 0;
#ifndef _WIN32
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
#endif
  return started;
}

// If a thread cannot be created, the others steal its tasks.
static void start_workers(sb_thread_pool *pool) {
  for (pool->n_started = 1; pool->n_started < pool->n_workers; pool->n_started++) {
    worker *next = &pool->workers[pool->n_started];
    next->pool = pool;
    if (!sb_start_thread(&next->thread, run_worker, next)) break;
  }
}

static sb_status open_pool(sb_context *ctx) {
  sb_thread_pool *pool = SB_ZEROS(ctx, sb_thread_pool, 1);
  worker *workers = SB_ZEROS(ctx, worker, ctx->n_threads);
  SB_TRY(ctx->status);
  pool->workers = workers;
  pool->n_workers = ctx->n_threads;
  pool->n_active = ctx->n_threads;
  pool->n_preempted = sb_count_preemptions();
  pool->next_sample = sb_get_time() + SAMPLE_SECONDS;
  pthread_mutex_init(&pool->mutex, nullptr);
  pthread_cond_init(&pool->wake, nullptr);
  start_workers(pool);
  ctx->thread_pool = pool;
  return SB_OK;
}

void sb_thread_pool_close(sb_context *ctx) {
  sb_thread_pool *pool = ctx->thread_pool;
  if (!pool) return;
  atomic_store(&pool->closing, true);
  atomic_store(&pool->n_active, pool->n_workers);
  notify_workers(pool);
  for (int i = 1; i < pool->n_started; i++) pthread_join(pool->workers[i].thread, nullptr);
  pthread_mutex_destroy(&pool->mutex);
  pthread_cond_destroy(&pool->wake);
  ctx->thread_pool = nullptr;
}

// A thread that is preempted during a task stalls the others for a time slice, which dominates
// short loops. While that recurs, the pool idles a thread, and retries with exponential backoff.
static void adjust_thread_count(sb_thread_pool *pool) {
  double now = sb_get_time();
  pool->n_loops++;
  if (now < pool->next_sample) return;
  int64_t n_preempted = sb_count_preemptions();
  double n_intervals = 1 + (now - pool->next_sample) / SAMPLE_SECONDS;
  if ((double)pool->n_loops >= MIN_LOOPS * n_intervals &&
      (double)(n_preempted - pool->n_preempted) >= MIN_PREEMPTIONS * n_intervals) {
    if (pool->n_active > 1) pool->n_active--;
    pool->backoff = sb_min(2 * pool->backoff + SAMPLE_SECONDS / 2, MAX_BACKOFF_SECONDS);
    pool->next_retry = now + pool->backoff;
  } else if (now > pool->next_retry && pool->n_active < pool->n_workers) {
    pool->n_active++;
  } else if (now > pool->next_retry) {
    pool->backoff /= 2;
  }
  pool->n_loops = 0;
  pool->n_preempted = n_preempted;
  pool->next_sample = now + SAMPLE_SECONDS;
}

sb_status sb_parallel_for(sb_context *ctx, int64_t n_tasks, sb_task task, void *job) {
  SB_TRY(ctx->status);
  if (n_tasks <= 1 || ctx->n_threads == 1) {
    for (int64_t i = 0; i < n_tasks; i++) {
      task(job, i, 0);
      SB_TRY(sb_poll(ctx));
    }
    return SB_OK;
  }
  if (!ctx->thread_pool) SB_TRY(open_pool(ctx));
  sb_thread_pool *pool = ctx->thread_pool;
  adjust_thread_count(pool);
  pool->task = task;
  pool->job = job;
  atomic_store(&pool->n_done, 0);
  int n_active = pool->n_active;
  for (int i = 0; i < n_active; i++) {
    uint64_t begin = (uint64_t)sb_ceil_div(n_tasks * i, n_active);
    uint64_t end = (uint64_t)sb_ceil_div(n_tasks * (i + 1), n_active);
    atomic_store_explicit(&pool->workers[i].range, begin << 32 | end, memory_order_release);
  }
  notify_workers(pool);
  run_tasks(pool, 0, ctx);
  for (int64_t spins = 0; atomic_load(&pool->n_done) < n_tasks; spins++) sb_spin_wait(spins);
  return ctx->status;
}
