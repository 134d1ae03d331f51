// Device threads sleep between jobs, so they do not compete with the thread pool for cores.
#include "common/device_threads.h"

#include "common/thread_pool.h"

typedef struct {
  sb_device_threads *group;
  int32_t index;
  pthread_t thread;
} worker;

struct sb_device_threads {
  pthread_mutex_t mutex;
  pthread_cond_t changed;
  worker *workers;
  int32_t n_started, n_busy;  // excluding the calling thread
  int64_t n_jobs;
  sb_device_task task;  // null to exit
  void *job;
};

static void *run_worker(void *argument) {
  const worker *self = argument;
  sb_device_threads *group = self->group;
  pthread_mutex_lock(&group->mutex);
  for (int64_t n_done = 0;; n_done++) {
    while (group->n_jobs == n_done) pthread_cond_wait(&group->changed, &group->mutex);
    if (!group->task) break;
    pthread_mutex_unlock(&group->mutex);
    group->task(group->job, self->index);
    pthread_mutex_lock(&group->mutex);
    if (--group->n_busy == 0) pthread_cond_broadcast(&group->changed);
  }
  pthread_mutex_unlock(&group->mutex);
  return nullptr;
}

sb_status sb_device_threads_open(sb_context *ctx, int32_t n_threads, sb_device_threads **result) {
  worker *workers = SB_NEW(ctx, worker, n_threads);
  sb_device_threads *group = *result = SB_ZEROS(ctx, sb_device_threads, 1);
  SB_TRY(ctx->status);
  group->workers = workers;
  pthread_mutex_init(&group->mutex, nullptr);
  pthread_cond_init(&group->changed, nullptr);
  for (; group->n_started + 1 < n_threads; group->n_started++) {
    worker *next = &workers[group->n_started];
    *next = (worker){.group = group, .index = group->n_started + 1};
    if (!sb_start_thread(&next->thread, run_worker, next))
      return sb_fail(ctx, SB_ERROR_MEMORY, "Could not start a thread for each device.");
  }
  return SB_OK;
}

static void notify_workers(sb_device_threads *group, sb_device_task task, void *job) {
  pthread_mutex_lock(&group->mutex);
  group->task = task;
  group->job = job;
  group->n_busy = group->n_started;
  group->n_jobs++;
  pthread_cond_broadcast(&group->changed);
  pthread_mutex_unlock(&group->mutex);
}

void sb_device_threads_run(sb_device_threads *group, sb_device_task task, void *job) {
  notify_workers(group, task, job);
  task(job, 0);
  pthread_mutex_lock(&group->mutex);
  while (group->n_busy > 0) pthread_cond_wait(&group->changed, &group->mutex);
  pthread_mutex_unlock(&group->mutex);
}

void sb_device_threads_close(sb_device_threads *group) {
  if (!group) return;
  notify_workers(group, nullptr, nullptr);
  for (int32_t i = 0; i < group->n_started; i++) pthread_join(group->workers[i].thread, nullptr);
  pthread_cond_destroy(&group->changed);
  pthread_mutex_destroy(&group->mutex);
}
