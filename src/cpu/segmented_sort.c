// Sorts rows by group and value. Rows are scattered into buckets, which the threads then sort in
// cache. A bucket is a group, or a range of values within a large group.
#include "cpu/state.h"

enum { TASK_ROWS = 8192, MAX_RANGES = 256, SAMPLES_PER_RANGE = 4, MAX_COUNTS = 1 << 16 };
// A task cannot be interrupted, and this many rows take about 40 ms.
constexpr int LONG_TASK_ROWS = 1 << 20;

typedef struct {
  const sb_sort_args *args;
  sb_sort_item *items, *buffer;
  const int32_t *start;  // of each bucket
  int64_t n_buckets, task_buckets;

  // For scattering: the rows are divided into parts, each of which counts its rows per bucket.
  int64_t n_parts;   // zero if the groups are the buckets and are already contiguous
  int64_t n_ranges;  // in each group
  int32_t *counts;   // [part][bucket]
  const int32_t *bucket_of;
  uint64_t splitters[MAX_RANGES];
} sort_job;

static uint64_t get_key(const sb_sort_args *args, int64_t row) {
  return sb_get_order_key(args->values[row], args->descending);
}

static void count_part(void *arg, int64_t part, int) {
  const sort_job *job = arg;
  const sb_sort_args *args = job->args;
  int32_t *counts = job->counts + part * job->n_buckets;
  int64_t first = args->n * part / job->n_parts;
  int64_t end = args->n * (part + 1) / job->n_parts;
  for (int64_t row = first; job->bucket_of != args->groups.row_group && row < end; row++) {
    uint64_t key = get_key(args, row);
    int64_t range = 0;
    for (int64_t step = job->n_ranges / 2; step > 0; step /= 2)
      range += step & -(int64_t)(key >= job->splitters[range + step]);
    int64_t group = args->groups.row_group ? args->groups.row_group[row] : 0;
    args->order[row] = (uint32_t)(group * job->n_ranges + range);
  }
  for (int64_t row = first; row < end; row++) counts[job->bucket_of[row]]++;
}

static void scatter_part(void *arg, int64_t part, int) {
  const sort_job *job = arg;
  const sb_sort_args args = *job->args;
  int32_t *next = job->counts + part * job->n_buckets;
  int64_t end = args.n * (part + 1) / job->n_parts;
  for (int64_t row = args.n * part / job->n_parts; row < end; row++)
    job->items[next[job->bucket_of[row]]++] = (sb_sort_item){get_key(&args, row), row};
}

// Chooses a power of two of value ranges, with splitters from an evenly spaced sample.
static void choose_ranges(sort_job *job) {
  const sb_sort_args *args = job->args;
  int64_t n_requested = args->n / TASK_ROWS;
  if (args->groups.row_group)
    n_requested = sb_min_i64(args->n / LONG_TASK_ROWS, args->n / TASK_ROWS / args->groups.n);
  job->n_ranges = sb_min_i64((int64_t)1 << sb_ceil_log2(n_requested), MAX_RANGES);
  int64_t n_samples = sb_min_i64(job->n_ranges * SAMPLES_PER_RANGE, args->n);
  for (int64_t i = 0; i < n_samples; i++)
    job->items[i] = (sb_sort_item){get_key(args, i * args->n / n_samples), 0};
  sb_radix_sort(job->items, job->buffer, n_samples);
  for (int64_t r = 1; r < job->n_ranges; r++)
    job->splitters[r] = job->items[r * SAMPLES_PER_RANGE].key;
}

static sb_status scatter_rows(cpu_state *state, sort_job *job) {
  sb_context *ctx = state->ctx;
  const sb_sort_args *args = job->args;
  choose_ranges(job);
  job->n_buckets = job->n_ranges * (args->groups.row_group ? args->groups.n : 1);
  job->bucket_of = args->groups.row_group && job->n_ranges == 1 ? args->groups.row_group
                                                                : (const int32_t *)args->order;
  int64_t n_parts = sb_max_i64(2LL * ctx->n_threads, args->n / LONG_TASK_ROWS);
  int64_t max_counts = sb_max_i64(MAX_COUNTS, args->n / 64);
  job->n_parts =
      sb_min_i64(sb_min_i64(args->n / TASK_ROWS, n_parts), max_counts / job->n_buckets) + 1;
  int64_t n_counts = job->n_parts * job->n_buckets;
  job->counts = SB_RESERVE(ctx, state->sort_counts, n_counts + job->n_buckets + 1);
  SB_TRY(ctx->status);
  memset(job->counts, 0, (size_t)n_counts * sizeof(int32_t));
  SB_TRY(sb_parallel_for(ctx, job->n_parts, count_part, job));
  int32_t *start = job->counts + n_counts;
  int32_t next = 0;
  for (int64_t b = 0; b < job->n_buckets; b++) {
    start[b] = next;
    for (int64_t i = b; i < n_counts; i += job->n_buckets) {
      int32_t count = job->counts[i];
      job->counts[i] = next;
      next += count;
    }
  }
  start[job->n_buckets] = next;
  job->start = start;
  return sb_parallel_for(ctx, job->n_parts, scatter_part, job);
}

static void sort_buckets(void *arg, int64_t task, int) {
  const sort_job *job = arg;
  const sb_sort_args args = *job->args;
  int64_t first = task * job->task_buckets;
  // A task's buckets use the same scratch in turn, which keeps it in cache.
  sb_sort_item *buffer = job->buffer + job->start[first];
  for (int64_t b = first; b < sb_min_i64(first + job->task_buckets, job->n_buckets); b++) {
    int64_t begin = job->start[b];
    int64_t n = job->start[b + 1] - begin;
    sb_sort_item *items = job->items + (job->n_parts == 0 ? job->start[first] : begin);
    for (int64_t i = 0; job->n_parts == 0 && i < n; i++)
      items[i] = (sb_sort_item){get_key(&args, begin + i), begin + i};
    sb_radix_sort(items, buffer, n);
    for (int64_t i = 0; i < n; i++) args.order[begin + i] = (uint32_t)items[i].payload;
  }
}

void cpu_sort(void *opaque, const sb_sort_args *args) {
  cpu_state *state = opaque;
  sb_context *ctx = state->ctx;
  if (args->n > state->n_sorted) {
    sb_free(ctx, state->sorted);
    state->n_sorted = args->n;
    state->sorted = cpu_alloc_prefaulted(ctx, 2 * args->n * (int64_t)sizeof(sb_sort_item));
    if (!state->sorted) return;
  }
  sort_job job = {args, state->sorted, state->sorted + args->n, args->groups.start,
                  .n_buckets = args->groups.n};
  bool needs_scatter = !job.start || args->n / args->groups.n > 2LL * LONG_TASK_ROWS;
  if (needs_scatter && scatter_rows(state, &job) != SB_OK) return;
  job.task_buckets = sb_ceil_div(job.n_buckets, sb_ceil_div(4 * args->n, TASK_ROWS));
  (void)sb_parallel_for(ctx, sb_ceil_div(job.n_buckets, job.task_buckets), sort_buckets, &job);
}
