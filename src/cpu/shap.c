// SHAP values on the CPU. Every row executes the same steps, so rows are the SIMD lanes. Threads
// divide the rows or, if there are too few rows, the traversals.
#include <stdatomic.h>

#include "cpu/explain.h"
#include "cpu/shap_single_row.h"

// Rows times steps per task, about 10 ms. A task has at least one block of keys.
constexpr int TASK_WORK = 1 << 23;
enum { TASK_COLUMNS = 512, PARTS_PER_THREAD = 2, POLL_INTERVAL = 64 };
// Up to this many rows are faster one at a time than as a block.
constexpr int MAX_SINGLE_ROWS = 7;

typedef struct {
  sb_context *ctx;
  const sb_explain_args *args;
  int64_t n_rows, max_sums;
  int64_t lane_count;  // rows that are traversed together: SB_SHAP_ROWS, or 1
  int64_t task_rows, n_tasks;
  int32_t *keys;
  double *stacks;        // for each thread
  uint64_t *sums;        // for each thread, or for each task in run_by_traversals()
  sb_shap_sums current;  // the rows and output that run_by_traversals() is working on
  atomic_bool stopped;
} shap_job;

SB_INLINE void eval_split(sb_flat_node node, const int32_t *keys, const uint32_t *bitsets,
                          int32_t *goes_right) {
  if (node.bitset) {
    for (int i = 0; i < SB_SHAP_ROWS; i++)
      goes_right[i] = sb_get_next_node(&node, keys + i, true, bitsets);
    return;
  }
  SB_SIMD for (int i = 0; i < SB_SHAP_ROWS; i++)
    goes_right[i] = sb_get_next_node(&node, keys + i, false, nullptr);
}

SB_INLINE void add_pairs(const sb_shap_config *cfg, const sb_shap_rows *rows, const int32_t *pairs,
                         int n_levels, uint64_t *sums) {
  for (int level = 0; level < n_levels; level++) {
    if (pairs[level] < 0) continue;
    uint64_t *sum = sums + (int64_t)pairs[level] * SB_SHAP_ROWS;
    SB_SIMD for (int i = 0; i < SB_SHAP_ROWS; i++)
      sum[i] += sb_shap_calc_pair_term(cfg, rows, level, i);
  }
}

// `n_points` and `interactions` are constants wherever this is inlined.
SB_INLINE void traverse(const cpu_shap_range *job, const sb_shap_traversal *traversal, int n_points,
                        bool interactions) {
  const sb_shap *shap = job->args->shap;
  const int32_t *keys = job->keys;
  uint64_t *sums = job->sums;
  sb_shap_config cfg = {&traversal->points, n_points, interactions, job->stack, SB_SHAP_ROWS};
  alignas(64) sb_shap_rows rows;
  alignas(64) int32_t goes_right[SB_SHAP_ROWS] = {};
  const int32_t *pairs = interactions ? shap->pairs + traversal->first_pair : nullptr;
  const sb_shap_step *first = shap->steps + traversal->first_step;
  sb_shap_init_rows(&cfg, &rows);
  for (const sb_shap_step *step = first; step < first + traversal->n_steps; step++) {
    if (sb_shap_opens_split(step))
      eval_split(step->node, keys, job->args->model->bitsets, goes_right);
    if (!sb_shap_run_step(&cfg, step, goes_right, &rows)) continue;
    uint64_t *sum = sums + (int64_t)step->accumulator * SB_SHAP_ROWS;
    SB_SIMD for (int i = 0; i < SB_SHAP_ROWS; i++)
      sum[i] += sb_shap_calc_term(&cfg, &rows, i);
    if (!interactions) continue;
    add_pairs(&cfg, &rows, pairs, step->level, sums);
    pairs += step->level;
  }
}

SB_INLINE void traverse_range(const cpu_shap_range *job, bool interactions) {
  for (int64_t t = job->first; t < job->end; t++) {
    const sb_shap_traversal *traversal = &job->args->shap->traversals[t];
    if (traversal->n_points == 2) traverse(job, traversal, 2, interactions);
    if (traversal->n_points == 3) traverse(job, traversal, 3, interactions);
    if (traversal->n_points == 4) traverse(job, traversal, 4, interactions);
  }
}

SB_INLINE void sum_range(void *arg, int64_t, int, sb_simd) {
  const cpu_shap_range *job = arg;
  job->args->shap->interactions ? traverse_range(job, true) : traverse_range(job, false);
}
SB_VARIANTS(sum_range);

// Sums one of `n_parts` of output k's traversals. That can take seconds in a large model, so thread
// 0 polls for interrupts every POLL_INTERVAL traversals.
static void sum_part(shap_job *job, int32_t k, int64_t part, int64_t n_parts, const int32_t *keys,
                     int thread, uint64_t *sums) {
  const sb_shap *shap = job->args->shap;
  const sb_shap_output *output = &shap->outputs[k];
  int64_t count = output->end_traversal - output->first_traversal;
  int64_t end = output->first_traversal + count * (part + 1) / n_parts;
  cpu_shap_range range = {.args = job->args,
                          .first = output->first_traversal + count * part / n_parts,
                          .keys = keys,
                          .stack = job->stacks + thread * shap->stack_size * SB_SHAP_ROWS};
  range.sums = memset(sums, 0, (size_t)(output->n_accumulators * job->lane_count) * sizeof *sums);
  for (; range.first < end && !job->stopped; range.first = range.end) {
    range.end = sb_min_i64(range.first + POLL_INTERVAL, end);
    job->lane_count == 1 ? cpu_sum_single_row(&range, job->ctx->simd)
                         : sum_range_for[job->ctx->simd](&range, 0, 0);
    if (thread == 0 && range.end < end && sb_poll(job->ctx) != SB_OK) job->stopped = true;
  }
}

static void explain_rows(void *arg, int64_t task, int thread) {
  shap_job *job = arg;
  const sb_explain_args *args = job->args;
  int64_t block_size = args->encoder->block_size;
  int64_t first = task * job->task_rows;
  int n = (int)sb_min_i64(job->task_rows, job->n_rows - first);
  int32_t *blocks = job->keys + thread * (job->task_rows / SB_KEY_ROWS * block_size);
  uint64_t *sums = job->sums + thread * job->max_sums * SB_SHAP_ROWS;
  sb_encode_rows(args->encoder, first, n, blocks, thread);
  for (int32_t k = 0; k < args->model->n_outputs; k++) {
    for (int row = 0; row < n; row += SB_SHAP_ROWS) {
      const int32_t *keys = blocks + row / SB_KEY_ROWS * block_size + row % SB_KEY_ROWS;
      sum_part(job, k, 0, 1, keys, thread, sums);
      sb_shap_sums result = {sums, SB_SHAP_ROWS, first + row, sb_min_i64(SB_SHAP_ROWS, n - row), k};
      sb_store_shap(args->shap, &result, 0, args->shap->n_columns);
    }
  }
  if (thread == 0) job->ctx->progress += (double)job->ctx->n_threads / (double)job->n_tasks;
}

static sb_status run_by_rows(shap_job *job) {
  sb_context *ctx = job->ctx;
  const sb_encoder *encoder = job->args->encoder;
  const sb_shap *shap = job->args->shap;
  int64_t row_work = shap->work + job->args->model->n_outputs * shap->n_columns;
  int64_t rows = sb_min_i64(TASK_WORK / row_work, job->n_rows / (4LL * ctx->n_threads));
  job->task_rows = sb_min_i64(sb_round_up(rows + 1, SB_KEY_ROWS), sb_get_encoder_rows(encoder));
  job->n_tasks = sb_ceil_div(job->n_rows, job->task_rows);
  int64_t task_keys = job->task_rows / SB_KEY_ROWS * encoder->block_size;
  job->keys = SB_NEW(ctx, int32_t, task_keys * ctx->n_threads);
  job->sums = SB_NEW(ctx, uint64_t, ctx->n_threads * job->max_sums * SB_SHAP_ROWS);
  return sb_parallel_for(ctx, job->n_tasks, explain_rows, job);
}

static void sum_current(void *arg, int64_t task, int thread) {
  shap_job *job = arg;
  sum_part(job, job->current.output, task, job->n_tasks,
           job->keys + job->current.first_row % SB_KEY_ROWS, thread,
           job->sums + task * job->max_sums * job->lane_count);
}

static void store_current(void *arg, int64_t task, int) {
  const shap_job *job = arg;
  const sb_shap *shap = job->args->shap;
  sb_store_shap(shap, &job->current, task * TASK_COLUMNS,
                sb_min_i64((task + 1) * TASK_COLUMNS, shap->n_columns));
}

static sb_status explain_current(shap_job *job) {
  const sb_shap *shap = job->args->shap;
  SB_TRY(sb_parallel_for(job->ctx, job->n_tasks, sum_current, job));
  int64_t n = shap->outputs[job->current.output].n_accumulators * job->lane_count;
  for (int64_t task = 1; task < job->n_tasks; task++) {
    const uint64_t *part = job->sums + task * job->max_sums * job->lane_count;
    SB_SIMD for (int64_t i = 0; i < n; i++)
      job->sums[i] += part[i];
  }
  return sb_parallel_for(job->ctx, sb_ceil_div(shap->n_columns, TASK_COLUMNS), store_current, job);
}

static sb_status run_by_traversals(shap_job *job) {
  sb_context *ctx = job->ctx;
  const sb_explain_args *args = job->args;
  // Each part has its own accumulators, which cost about one step each to clear and merge.
  int64_t max_parts = 1 + args->shap->work / (4 * args->shap->n_accumulators + 1);
  job->n_tasks = sb_min_i64(max_parts, (int64_t)PARTS_PER_THREAD * ctx->n_threads);
  job->keys = SB_NEW(ctx, int32_t, args->encoder->block_size);
  job->sums = SB_NEW(ctx, uint64_t, job->n_tasks * job->max_sums * job->lane_count);
  SB_TRY(ctx->status);
  for (int64_t row = 0; row < job->n_rows; row += job->lane_count) {
    int n = (int)sb_min_i64(SB_KEY_ROWS, job->n_rows - row);
    if (row % SB_KEY_ROWS == 0) sb_encode_rows(args->encoder, row, n, job->keys, 0);
    for (int32_t k = 0; k < args->model->n_outputs; k++) {
      job->current =
          (sb_shap_sums){job->sums, job->lane_count, row, sb_min_i64(job->lane_count, n), k};
      SB_TRY(explain_current(job));
    }
    ctx->progress = (double)row / (double)job->n_rows;
  }
  return SB_OK;
}

sb_status cpu_explain(sb_context *ctx, int, const sb_explain_args *args) {
  const sb_shap *shap = args->shap;
  if (!shap) return cpu_predict_leaves(ctx, args);
  shap_job job = {.ctx = ctx, .args = args, .n_rows = args->request->input->n_rows};
  job.lane_count = job.n_rows <= MAX_SINGLE_ROWS ? 1 : SB_SHAP_ROWS;
  for (int32_t k = 0; k < args->model->n_outputs; k++)
    job.max_sums = sb_max_i64(job.max_sums, shap->outputs[k].n_accumulators);
  job.stacks = SB_NEW(ctx, double, ctx->n_threads * shap->stack_size * SB_SHAP_ROWS);
  return job.n_rows < (int64_t)SB_KEY_ROWS * ctx->n_threads ? run_by_traversals(&job)
                                                            : run_by_rows(&job);
}
