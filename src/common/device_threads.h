// One thread per device, for tasks that must run concurrently, such as driving one GPU each. Unlike
// in the thread pool, an index always runs on the same thread, and its task may block.
#pragma once

#include "common/context.h"

typedef struct sb_device_threads sb_device_threads;
typedef void (*sb_device_task)(void *job, int32_t index);

// Index 0 is the calling thread. `*result` must be closed even if this fails.
sb_status sb_device_threads_open(sb_context *ctx, int32_t n_threads, sb_device_threads **result);

// Returns once every thread has finished `task`.
void sb_device_threads_run(sb_device_threads *group, sb_device_task task, void *job);

void sb_device_threads_close(sb_device_threads *group);
