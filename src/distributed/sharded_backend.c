// The sharded backend's operations, except the batch stages: each runs on every shard, and the
// results are merged over the shards and ranks.
#include "distributed/sharded_backend.h"

#include "collective/communicator.h"
#include "paging/paged_backend.h"

// ---- Running tasks

typedef struct {
  const sb_shards *shards;
  sb_shard_task task;
  const void *args;
} shard_call;

static void run_shard_call(void *argument, int32_t index) {
  const shard_call *call = argument;
  (void)call->task(&call->shards->shards[index], call->args);
}

sb_status sb_for_each_shard(const sb_shards *shards, sb_shard_task task, const void *args) {
  SB_TRY(shards->ctx->status);
  sb_device_threads_run(shards->threads, run_shard_call, &(shard_call){shards, task, args});
  for (int32_t s = 0; s < shards->n_shards; s++) {
    const sb_context *ctx = shards->shards[s].ctx;
    if (ctx->status != SB_OK) return sb_fail(shards->ctx, ctx->status, "%s", ctx->message);
  }
  return sb_poll(shards->ctx);
}

static bool is_distributed(const sb_shards *shards) {
  return shards->config.devices.is_distributed;
}

static sb_status sum_over_ranks(const sb_shards *shards, void *values, size_t bytes) {
  if (!is_distributed(shards)) return shards->ctx->status;
  return sb_allreduce_sum(shards->ctx, values, (int64_t)(bytes / sizeof(int64_t)));
}

// ---- Opening

// Shard 0 runs on the calling thread, so it can check for an interrupt.
static void poll_interrupt(void *owner) {
  const sb_shards *shards = owner;
  if (sb_poll(shards->ctx) != SB_OK)
    (void)sb_fail(shards->shards->ctx, SB_INTERRUPTED, "Interrupted.");
}

static sb_status open_contexts(sb_shards *shards) {
  sb_context *ctx = shards->ctx;
  int32_t n = shards->n_shards;
  const sb_shards *owner = shards->config.data_owner;
  sb_context *contexts = n > 1 ? SB_NEW(ctx, sb_context, n) : ctx;
  SB_TRY(ctx->status);
  for (int32_t s = 0; s < n; s++) {
    shards->shards[s].ctx = &contexts[s];
    if (n > 1) sb_context_open(&contexts[s], (int)sb_max_i64(ctx->n_threads / n, 1), ctx->simd);
    contexts[s].heap_limit = ctx->heap_limit;
    if (owner) shards->shards[s].config.data_owner = owner->shards[s].state;
  }
  if (n > 1) {
    contexts->poll = poll_interrupt;
    contexts->owner = shards;
  }
  return sb_device_threads_open(ctx, n, &shards->threads);
}

static sb_status open_shard(sb_shard *shard, const void *args) {
  const sb_shards *shards = args;
  const sb_dataset *train = shard->datasets;
  sb_arrays *arrays = &shard->arrays;
  shard->ranges = SB_NEW(shard->ctx, sb_gradient_range, shard->problem.n_outputs);
  SB_TRY(sb_open_backend(shard->ctx, &shard->problem, shard->config, &shard->backend, &shard->state,
                         &shard->capacity));
  arrays->ctx = shard->ctx;
  shard->backend->get_array_ops(shard->state, arrays);
  SB_TRY(sb_open_scratch(arrays, shard->scratch));
  SB_TRY(sb_row_info_open(arrays, train, train->weight, nullptr, false, &shard->rows));
  shard->objective =
      (sb_objective_state){.arrays = arrays, .params = shards->config.params, .rows = &shard->rows};
  shard->evaluator = (sb_evaluator){.objective = &shard->objective, .config = &shard->eval};
  SB_TRY(sb_objective_open(&shard->objective, train, shards->loss_params));
  return sb_evaluator_open(&shard->evaluator, shard->datasets);
}

sb_status sb_open_shards(sb_shards *shards, const sb_loss_params *loss_params,
                         sb_capacity *capacity) {
  sb_context *ctx = shards->ctx;
  const sb_problem *problem = shards->problem;
  shards->loss_params = loss_params;
  shards->margins = SB_ZEROS(ctx, double *, problem->n_datasets);
  shards->gathered = SB_ZEROS(ctx, bool, problem->n_datasets);
  shards->rank_rows = SB_ZEROS(ctx, int64_t *, problem->n_datasets);
  shards->array_state = sb_open_host_arrays(ctx);
  SB_TRY(open_contexts(shards));
  for (int32_t d = 0; is_distributed(shards) && d < problem->n_datasets; d++)
    shards->rank_rows[d] = sb_allgather_i64(ctx, problem->datasets[d].local->matrix.n_rows);
  SB_TRY(sb_for_each_shard(shards, open_shard, shards));
  return problem->grows_trees ? sb_reducer_open(shards, capacity) : SB_OK;
}

static void close_shard(void *argument, int32_t index) {
  sb_shard *shard = &((sb_shards *)argument)->shards[index];
  if (shard->state) shard->backend->close(shard->state);
}

static void close_shards(void *state) {
  sb_shards *shards = state;
  if (shards->threads) sb_device_threads_run(shards->threads, close_shard, shards);
  sb_device_threads_close(shards->threads);
  for (int32_t s = 0; s < shards->n_shards; s++) {
    sb_context *ctx = shards->shards[s].ctx;
    if (ctx && ctx != shards->ctx) sb_context_close(ctx);
  }
}

// ---- Gradients

static sb_status merge_ranges(const sb_shards *shards, sb_gradient_range *ranges) {
  int64_t n_outputs = shards->problem->n_outputs;
  const sb_communicator *comm = sb_get_comm();
  size_t bytes = (size_t)n_outputs * sizeof *ranges;
  memset(ranges, 0, bytes);
  for (int64_t i = 0; i < shards->n_shards * n_outputs; i++)
    sb_merge_range(&ranges[i % n_outputs], shards->shards[i / n_outputs].ranges[i % n_outputs]);
  if (!is_distributed(shards)) return SB_OK;
  sb_gradient_range *all = SB_NEW(shards->ctx, sb_gradient_range, comm->size * n_outputs);
  if (all) memcpy(all + comm->rank * n_outputs, ranges, bytes);
  SB_TRY(sb_allgather(shards->ctx, all, nullptr, bytes));
  for (int64_t i = 0; i < comm->size * n_outputs; i++) {
    if (i / n_outputs != comm->rank) sb_merge_range(&ranges[i % n_outputs], all[i]);
  }
  sb_free(shards->ctx, all);
  return SB_OK;
}

// A shard has its labels already, so it reads only precomputed gradient pairs from `args`.
static sb_status compute_shard_gradients(sb_shard *shard, const void *args) {
  const sb_loss_input *global = args;
  sb_row_span span = shard->spans[0];
  for (int64_t c = 0; global->loss == SB_PRECOMPUTED && c < 2LL * shard->problem.n_outputs; c++) {
    sb_upload(&shard->arrays, shard->objective.gpairs + c * shard->rows.n_rows,
              global->label + c * global->stride + span.first_row, span.n_rows, sizeof(double));
  }
  return shard->backend->gradient.compute_gradients(shard->state, &shard->objective.input,
                                                    shard->ranges);
}

static void invalidate_margins(const sb_shards *shards) {
  memset(shards->gathered, 0, (size_t)shards->problem->n_datasets * sizeof(bool));
}

static sb_status compute_gradients(void *state, const sb_loss_input *input,
                                   sb_gradient_range *ranges) {
  invalidate_margins(state);  // the linear booster writes the shard's margins directly after this
  SB_TRY(sb_for_each_shard(state, compute_shard_gradients, input));
  return merge_ranges(state, ranges);
}

static sb_status count_shard_norms(sb_shard *shard, const void *mvs) {
  return shard->backend->gradient.count_norms(shard->state, mvs, shard->counts);
}

static sb_status count_norms(void *state, const sb_mvs_params *mvs, int64_t *counts) {
  const sb_shards *shards = state;
  SB_TRY(sb_for_each_shard(shards, count_shard_norms, mvs));
  for (int i = 0; i < SB_NORM_BUCKETS; i++) {
    counts[i] = 0;
    for (int32_t s = 0; s < shards->n_shards; s++) counts[i] += shards->shards[s].counts[i];
  }
  return sum_over_ranks(shards, counts, SB_NORM_BUCKETS * sizeof *counts);
}

static sb_status sample_shard_gradients(sb_shard *shard, const void *args) {
  sb_mvs_params mvs = *(const sb_mvs_params *)args;
  mvs.key = sb_advance_key(mvs.key, shard->spans->first_row);
  return shard->backend->gradient.sample_gradients(shard->state, &mvs, shard->ranges);
}

static sb_status sample_gradients(void *state, const sb_mvs_params *mvs,
                                  sb_gradient_range *ranges) {
  SB_TRY(sb_for_each_shard(state, sample_shard_gradients, mvs));
  return merge_ranges(state, ranges);
}

// ---- Trees

static sb_status begin_shard_round(sb_shard *shard, const void *args) {
  sb_round_plan plan = *(const sb_round_plan *)args;
  plan.sample.key = sb_advance_key(plan.sample.key, shard->spans->first_row);
  return shard->backend->tree.begin_round(shard->state, &plan);
}

static sb_status begin_round(void *state, const sb_round_plan *plan) {
  ((sb_shards *)state)->round_plan = *plan;
  return sb_for_each_shard(state, begin_shard_round, plan);
}

static sb_status sum_shard_leaves(sb_shard *shard, const void *args) {
  const sb_trees *trees = args;
  SB_RESERVE(shard->ctx, shard->sums, trees->n_nodes);
  SB_TRY(shard->ctx->status);
  return shard->backend->tree.sum_leaves(shard->state, trees, shard->sums);
}

static sb_status sum_leaves(void *state, const sb_trees *trees, sb_leaf_sum *sums) {
  const sb_shards *shards = state;
  SB_TRY(sb_for_each_shard(shards, sum_shard_leaves, trees));
  for (int32_t i = 0; i < trees->n_nodes; i++) {
    sums[i] = (sb_leaf_sum){};
    for (int32_t s = 0; s < shards->n_shards; s++)
      sb_leaf_sum_merge(&sums[i], shards->shards[s].sums[i]);
  }
  return sum_over_ranks(shards, sums, (size_t)trees->n_nodes * sizeof *sums);
}

typedef struct {
  int32_t dataset;
  const sb_trees *trees;
  const double *values;
  char *output;  // in host memory, with outputs `stride` items apart
  int64_t stride;
  size_t item_bytes;
} row_args;

static sb_status add_shard_leaves(sb_shard *shard, const void *argument) {
  const row_args *args = argument;
  return shard->backend->tree.add_leaves(shard->state, args->dataset, args->trees, args->values);
}

static sb_status add_leaves(void *state, int32_t d, const sb_trees *trees, const double *values) {
  invalidate_margins(state);
  return sb_for_each_shard(state, add_shard_leaves, &(row_args){d, trees, .values = values});
}

// ---- Gathering arrays over outputs and rows

static sb_status download_rows(const sb_shard *shard, const row_args *args, const void *source) {
  sb_row_span span = shard->spans[args->dataset];
  size_t size = args->item_bytes;
  for (int64_t k = 0; span.n_rows > 0 && k < shard->problem.n_outputs; k++) {
    sb_download(&shard->arrays, args->output + (size_t)(k * args->stride + span.first_row) * size,
                (const char *)source + (size_t)(k * span.n_rows) * size, span.n_rows, size);
  }
  return shard->ctx->status;
}

static sb_status gather_rows(const sb_shards *shards, sb_shard_task download, row_args args) {
  SB_TRY(sb_for_each_shard(shards, download, &args));
  for (int64_t k = 0; is_distributed(shards) && k < shards->problem->n_outputs; k++) {
    SB_TRY(sb_allgather(shards->ctx, args.output + (size_t)(k * args.stride) * args.item_bytes,
                        shards->rank_rows[args.dataset], args.item_bytes));
  }
  return SB_OK;
}

static sb_status download_leaves(sb_shard *shard, const void *argument) {
  const row_args *args = argument;
  int64_t n_rows = shard->rows.n_rows;
  if (!shard->row_leaf)
    shard->row_leaf = SB_NEW_ARRAY(&shard->arrays, int32_t, n_rows * shard->problem.n_outputs);
  SB_TRY(shard->ctx->status);
  SB_TRY(shard->backend->tree.find_leaves(shard->state, 0, args->trees, shard->row_leaf, n_rows));
  return download_rows(shard, args, shard->row_leaf);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the shards write to `row_leaf`
static sb_status find_leaves(void *state, int32_t d, const sb_trees *trees, int32_t *row_leaf,
                             int64_t stride) {
  return gather_rows(state, download_leaves,
                     (row_args){d, trees, nullptr, (char *)row_leaf, stride, sizeof *row_leaf});
}

static sb_status download_margins(sb_shard *shard, const void *argument) {
  const row_args *args = argument;
  return download_rows(shard, args, sb_get_margins(&shard->arrays, args->dataset));
}

static double *get_margins(void *state, int32_t d) {
  const sb_shards *shards = state;
  int64_t n_rows = shards->problem->datasets[d].matrix.n_rows;
  if (shards->gathered[d]) return shards->margins[d];
  SB_RESERVE(shards->ctx, shards->margins[d], n_rows * shards->problem->n_outputs);
  row_args args = {d, nullptr, nullptr, (char *)shards->margins[d], n_rows, sizeof(double)};
  shards->gathered[d] = gather_rows(shards, download_margins, args) == SB_OK;
  return shards->margins[d];
}

static void get_array_ops(void *state, sb_arrays *arrays) {
  sb_cpu_ops.backend.get_array_ops(((sb_shards *)state)->array_state, arrays);
  arrays->get_margins = get_margins;
  arrays->owner = state;
}

// ---- Pointwise metrics, whose terms stay on their shards

typedef struct {
  int32_t set;
  sb_metric_spec metric;
  int64_t n_rows;   // global
  int64_t max_abs;  // of all terms; negative in the first pass, which computes them
} term_args;

static sb_status sum_shard_terms(sb_shard *shard, const void *argument) {
  const term_args *args = argument;
  if (args->max_abs < 0) sb_compute_metric_terms(&shard->evaluator, args->set, args->metric);
  shard->total = (sb_total){.max_abs = sb_max_i64(args->max_abs, 0)};
  sb_reduce_terms(&shard->arrays, shard->arrays.scratch[0], shard->evaluator.rows[args->set].n_rows,
                  args->n_rows, &shard->total);
  return shard->ctx->status;
}

double sb_shards_sum_terms(void *state, int32_t set, int32_t metric_index) {
  const sb_shards *shards = state;
  const sb_eval_config *eval = shards->config.eval;
  int64_t n_rows = shards->problem->datasets[eval->sets[set].dataset].matrix.n_rows;
  term_args args = {set, eval->metrics[metric_index], n_rows, -1};
  (void)sb_for_each_shard(shards, sum_shard_terms, &args);
  for (int32_t s = 0; s < shards->n_shards; s++)
    args.max_abs = sb_max_i64(args.max_abs, shards->shards[s].total.max_abs);
  if (is_distributed(shards)) (void)sb_allreduce_max(shards->ctx, &args.max_abs, 1);
  (void)sb_for_each_shard(shards, sum_shard_terms, &args);
  sb_sum sum = {};
  for (int32_t s = 0; s < shards->n_shards; s++) sb_sum_merge(&sum, shards->shards[s].total.sum);
  (void)sum_over_ranks(shards, &sum, sizeof sum);
  return sb_terms_to_double(sum, args.max_abs, n_rows);
}

const sb_backend sb_sharded_backend = {
    .gradient = {compute_gradients, count_norms, sample_gradients},
    .tree = {.begin_round = begin_round,
             .partition_rows = sb_partition_shards,
             .build_histograms = sb_reduce_histograms,
             .evaluate_splits = sb_evaluate_reduced_splits,
             .sum_leaves = sum_leaves,
             .find_leaves = find_leaves,
             .add_leaves = add_leaves},
    .get_array_ops = get_array_ops,
    .close = close_shards};
