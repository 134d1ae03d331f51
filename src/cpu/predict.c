// Prediction, one block of rows at a time: a tree's top levels are evaluated with SIMD, and below
// them all rows descend in lockstep, so that their loads overlap. Keys are int32, or bytes where
// cpu_should_use_byte_keys() holds.
#include "cpu/explain.h"
#include "cpu/predict_byte_model.h"
#include "cpu/predict_top_levels.h"
#include "cpu/state.h"

constexpr int TREE_BATCH_NODES = 4096;
// A task's byte keys take half of a small L2 cache, unless that leaves too few rows to amortize the
// work for each column.
enum { TASK_KEY_BYTES = 1 << 18, MIN_BYTE_TASK_ROWS = 1024 };

typedef struct {
  sb_context *ctx;
  const sb_prediction *prediction;
  int task_rows, block_rows;
  int64_t n_tasks, block_bytes;
  const cpu_byte_model *byte_model;  // null for int32 keys
  cpu_top_levels *tops;              // for each tree, with int32 keys
  char *keys;                        // for each thread
  int32_t *leaves;                   // [tree][row]; null to predict margins
} predict_job;

SB_INLINE void descend(const sb_flat_node *nodes, int32_t n_steps, const int32_t *keys,
                       bool has_bitsets, const uint32_t *bitsets, int32_t *ids) {
  for (int32_t step = 0; step < n_steps; step++) {
    int32_t next[SB_KEY_ROWS];
#pragma GCC unroll 8
    for (int i = 0; i < SB_KEY_ROWS; i++)
      next[i] = sb_get_next_node(&nodes[(uint32_t)ids[i]], keys + i, has_bitsets, bitsets);
    int32_t moved = 0;
#pragma omp simd reduction(| : moved)
    for (int i = 0; i < SB_KEY_ROWS; i++) {
      moved |= next[i] ^ ids[i];
      ids[i] = next[i];
    }
    if (!moved) break;
  }
}

SB_INLINE void descend_tree(const predict_job *job, int64_t t, const int32_t *keys, int32_t *ids) {
  const sb_flat_model *model = job->prediction->model;
  const sb_flat_node *nodes = model->nodes + model->trees[t].first_node;
  model->bitset_words > 0 ? descend(nodes, job->tops[t].n_steps, keys, true, model->bitsets, ids)
                          : descend(nodes, job->tops[t].n_steps, keys, false, nullptr, ids);
}

SB_INLINE void add_tree(const predict_job *job, int64_t t, const int32_t *keys,
                        double *restrict margin) {
  const sb_flat_model *model = job->prediction->model;
  const cpu_top_levels *top = &job->tops[t];
  int32_t ids[SB_KEY_ROWS];
  cpu_eval_top_levels(job->ctx->simd, top, keys, ids, margin);
  if (top->n_steps == 0) return;
  descend_tree(job, t, keys, ids);
  const double *restrict values = model->values + model->trees[t].first_node;
#pragma GCC unroll 8
  for (int i = 0; i < SB_KEY_ROWS; i++) margin[i] += values[(uint32_t)ids[i]];
}

SB_INLINE const void *get_block(const predict_job *job, const char *keys, int row) {
  return keys + row / job->block_rows * job->block_bytes;
}

// Adds one output's trees in batches, so that a batch's nodes stay in cache over the row blocks.
SB_INLINE void add_trees(const predict_job *job, int32_t output, const char *keys, int n,
                         double *margin) {
  const sb_flat_model *model = job->prediction->model;
  for (int64_t first = output, end = first; first < model->n_trees; first = end) {
    for (int64_t n_nodes = 0; end < model->n_trees && n_nodes < TREE_BATCH_NODES;
         end += model->n_outputs)
      n_nodes += model->trees[end].n_nodes;
    for (int row = 0; row < n; row += job->block_rows) {
      const void *block = get_block(job, keys, row);
      if (job->byte_model) {
        cpu_add_byte_trees(job->byte_model, first, end, block, margin + row);
        continue;
      }
      for (int64_t t = first; t < end; t += model->n_outputs) add_tree(job, t, block, margin + row);
    }
  }
}

SB_INLINE void write_leaves(const predict_job *job, const char *keys, int64_t first, int n) {
  const sb_prediction *prediction = job->prediction;
  for (int64_t t = 0; t < prediction->model->n_trees; t++) {
    // cpu_eval_top_levels() returns nodes, not values, only if n_steps > 0.
    cpu_top_levels top;
    if (!job->byte_model) top = job->tops[t];
    top.n_steps = 1;
    for (int row = 0; row < n; row += job->block_rows) {
      const void *block = get_block(job, keys, row);
      int32_t ids[CPU_BYTE_ROWS];
      if (job->byte_model) {
        cpu_find_byte_leaves(job->byte_model, t, block, ids);
      } else {
        cpu_eval_top_levels(job->ctx->simd, &top, block, ids, nullptr);
        descend_tree(job, t, block, ids);
      }
      memcpy(job->leaves + t * prediction->n_rows + first + row, ids,
             (size_t)sb_min_i64(job->block_rows, n - row) * sizeof *ids);
    }
  }
}

SB_INLINE void predict_rows(void *arg, int64_t task, int thread, sb_simd) {
  predict_job *job = arg;
  const sb_prediction *prediction = job->prediction;
  int32_t n_outputs = prediction->model->n_outputs;
  int64_t first = task * job->task_rows;
  int n = (int)sb_min_i64(job->task_rows, prediction->n_rows - first);
  void *keys = job->keys + job->task_rows / job->block_rows * job->block_bytes * thread;
  job->byte_model ? cpu_encode_byte_keys(job->byte_model, first, n, keys, thread)
                  : sb_encode_rows(prediction->encoder, first, n, keys, thread);
  if (thread == 0) job->ctx->progress += (double)job->ctx->n_threads / (double)job->n_tasks;
  if (job->leaves) {
    write_leaves(job, keys, first, n);
    return;
  }
  double *output = prediction->output + first;
  for (int32_t k = 0; k < n_outputs; k++) {
    double margin[SB_READ_ROWS];
    memset(margin + n, 0, (size_t)(sb_round_up(n, job->block_rows) - n) * sizeof *margin);
    memcpy(margin, output + k * prediction->n_rows, (size_t)n * sizeof *margin);
    add_trees(job, k, keys, n, margin);
    memcpy(output + k * prediction->n_rows, margin, (size_t)n * sizeof *margin);
  }
  for (int row = 0; prediction->transform && row < n; row += SB_BLOCK) {
    sb_transform_margins(prediction->loss, n_outputs, (int)sb_min_i64(SB_BLOCK, n - row),
                         output + row, output + row, prediction->n_rows);
  }
}
SB_VARIANTS(predict_rows);

static sb_status plan_int32_keys(predict_job *job) {
  const sb_flat_model *model = job->prediction->model;
  const sb_encoder *encoder = job->prediction->encoder;
  job->block_rows = SB_KEY_ROWS;
  job->block_bytes = encoder->block_size * (int64_t)sizeof(int32_t);
  job->task_rows = sb_get_encoder_rows(encoder);
  job->tops = SB_NEW(job->ctx, cpu_top_levels, model->n_trees);
  SB_TRY(job->ctx->status);
  for (int64_t t = 0; t < model->n_trees; t++)
    cpu_plan_top_levels(model, &model->trees[t], job->ctx->simd, &job->tops[t]);
  return SB_OK;
}

static sb_status plan_byte_keys(predict_job *job, cpu_byte_model *model) {
  SB_TRY(cpu_build_byte_model(job->ctx, job->prediction->model, job->prediction->encoder, model));
  job->byte_model = model;
  job->block_rows = CPU_BYTE_ROWS;
  job->block_bytes = model->block_size;
  int64_t row_count = TASK_KEY_BYTES / job->block_bytes * CPU_BYTE_ROWS;
  job->task_rows = (int)sb_min_i64(sb_max_i64(row_count, MIN_BYTE_TASK_ROWS), SB_READ_ROWS);
  return SB_OK;
}

static sb_status run_prediction(sb_context *ctx, const sb_prediction *prediction, int32_t *leaves) {
  predict_job job = {.ctx = ctx, .prediction = prediction};
  job.leaves = leaves;
  cpu_byte_model byte_model = {};
  SB_TRY(cpu_should_use_byte_keys(prediction->model, prediction->encoder, prediction->n_rows)
             ? plan_byte_keys(&job, &byte_model)
             : plan_int32_keys(&job));
  int64_t thread_rows =
      sb_round_up(sb_ceil_div(prediction->n_rows, 2LL * ctx->n_threads), job.block_rows);
  job.task_rows = (int)sb_min_i64(job.task_rows, thread_rows);
  job.n_tasks = sb_ceil_div(prediction->n_rows, job.task_rows);
  job.keys = SB_NEW(ctx, char, job.task_rows / job.block_rows * job.block_bytes * ctx->n_threads);
  SB_TRY(ctx->status);
  (void)sb_parallel_for(ctx, job.n_tasks, predict_rows_for[ctx->simd], &job);
  sb_free(ctx, job.keys);
  sb_free(ctx, job.tops);
  cpu_free_byte_model(ctx, &byte_model);
  return ctx->status;
}

sb_status cpu_predict(sb_context *ctx, int, const sb_prediction *prediction) {
  return run_prediction(ctx, prediction, nullptr);
}

sb_status cpu_predict_leaves(sb_context *ctx, const sb_explain_args *args) {
  sb_prediction prediction = {
      .model = args->model, .encoder = args->encoder, .n_rows = args->request->input->n_rows};
  return run_prediction(ctx, &prediction, args->request->leaves);
}
