// The array operations of the CPU backend: elementwise kernels, reductions and allocation.
#include "cpu/state.h"

constexpr int TASK_ROWS = 8192;

typedef struct {
  const void *args;
  int64_t n, per_task;  // items in total, and per task
} kernel_job;

#define SB_KERNEL_TASK(kernel, type, step, call)                         \
  SB_INLINE void kernel##_task(void *arg, int64_t task, int, sb_simd) {  \
    const kernel_job *job = arg;                                         \
    const type local = *(const type *)job->args;                         \
    int64_t end = sb_min_i64((task + 1) * job->per_task, job->n);        \
    for (int64_t i = task * job->per_task; i < end; i += (step)) (call); \
  }                                                                      \
  SB_VARIANTS(kernel##_task);
#define SB_BLOCK_TASK(kernel, type) \
  SB_KERNEL_TASK(kernel, type, SB_BLOCK, kernel(&local, i, (int)sb_min_i64(SB_BLOCK, end - i)))
#define SB_RANGE_TASK(kernel, type) \
  SB_KERNEL_TASK(kernel, type, job->per_task, kernel(&local, i, end - 1))
#define SB_ITEM_TASK(kernel, type) SB_KERNEL_TASK(kernel, type, 1, kernel(&local, i))
#define SB_TASKS_OF(kernel, type) kernel##_task_for,

SB_BLOCK_KERNELS(SB_BLOCK_TASK)
SB_RANGE_KERNELS(SB_RANGE_TASK)
SB_ITEM_KERNELS(SB_ITEM_TASK)
static const sb_task *const kernel_tasks[SB_KERNEL_COUNT] = {
    SB_BLOCK_KERNELS(SB_TASKS_OF) SB_RANGE_KERNELS(SB_TASKS_OF) SB_ITEM_KERNELS(SB_TASKS_OF)};

static void run_kernel(void *opaque, sb_kernel id, const void *args, int64_t n, int64_t n_rows) {
  sb_context *ctx = ((cpu_state *)opaque)->ctx;
  kernel_job job = {args, n, sb_ceil_div(n, sb_ceil_div(n_rows, TASK_ROWS))};
  (void)sb_parallel_for(ctx, sb_ceil_div(n, job.per_task), kernel_tasks[id][ctx->simd], &job);
}

typedef struct {
  const double *terms;
  int64_t n, n_all;
  _Atomic int64_t max_abs, high, low;
} reduce_job;

SB_INLINE void find_max_abs(void *arg, int64_t task, int, sb_simd) {
  reduce_job *job = arg;
  const double *terms = job->terms + task * TASK_ROWS;
  int64_t n = sb_min_i64(TASK_ROWS, job->n - task * TASK_ROWS);
  int64_t max_abs = 0;
  for (int64_t i = 0; i < n; i++) max_abs = sb_max_i64(max_abs, sb_abs_bits(terms[i]));
  int64_t seen = atomic_load(&job->max_abs);
  while (seen < max_abs && !atomic_compare_exchange_weak(&job->max_abs, &seen, max_abs)) continue;
}
SB_VARIANTS(find_max_abs);

SB_INLINE void sum_terms(void *arg, int64_t task, int, sb_simd) {
  reduce_job *job = arg;
  const double *terms = job->terms + task * TASK_ROWS;
  int64_t n = sb_min_i64(TASK_ROWS, job->n - task * TASK_ROWS);
  sb_sum_scale scale = sb_get_terms_scale(job->max_abs, job->n_all);
  int64_t high = 0;
  int64_t low = 0;
#pragma omp simd reduction(+ : high, low)
  for (int64_t i = 0; i < n; i++) {
    high += sb_get_high_limb(terms[i], scale);
    low += sb_get_low_limb(terms[i], scale);
  }
  atomic_fetch_add(&job->high, high);
  atomic_fetch_add(&job->low, low);
}
SB_VARIANTS(sum_terms);

static void reduce_terms(void *opaque, const double *terms, int64_t n, int64_t n_all,
                         sb_total *result) {
  sb_context *ctx = ((cpu_state *)opaque)->ctx;
  reduce_job job = {.terms = terms, .n = n, .n_all = n_all, .max_abs = result->max_abs};
  (void)sb_parallel_for(ctx, sb_ceil_div(n, TASK_ROWS), find_max_abs_for[ctx->simd], &job);
  if (job.max_abs < sb_abs_bits(INFINITY))
    (void)sb_parallel_for(ctx, sb_ceil_div(n, TASK_ROWS), sum_terms_for[ctx->simd], &job);
  *result = (sb_total){job.max_abs, {job.high, job.low}};
}

enum { TOUCH_BYTES = 1 << 24, SYSTEM_PAGE_BYTES = 4096 };

static void touch_pages(void *memory, int64_t task, int) {
  for (int64_t offset = 0; offset < TOUCH_BYTES; offset += SYSTEM_PAGE_BYTES)
    ((char *)memory)[task * TOUCH_BYTES + offset] = 0;
}

void *cpu_alloc_prefaulted(sb_context *ctx, int64_t bytes) {
  void *memory = sb_alloc(ctx, bytes, 1);
  return sb_parallel_for(ctx, bytes / TOUCH_BYTES, touch_pages, memory) == SB_OK ? memory : nullptr;
}

static void *allocate_array(void *opaque, int64_t bytes) {
  return cpu_alloc_prefaulted(((cpu_state *)opaque)->ctx, bytes);
}

static const void *share_array(void *, const void *host, int64_t) { return host; }

static void copy_array(void *, void *to, const void *from, int64_t bytes) {
  memcpy(to, from, (size_t)bytes);
}

static double *get_margins(void *opaque, int32_t dataset) {
  return ((cpu_state *)opaque)->datasets[dataset].margin;
}

void cpu_get_array_ops(void *opaque, sb_arrays *arrays) {
  static const sb_array_ops ops = {allocate_array, share_array, copy_array,  copy_array,
                                   run_kernel,     cpu_sort,    reduce_terms};
  arrays->ops = &ops;
  arrays->get_margins = get_margins;
  arrays->state = arrays->owner = opaque;
}
