// Divides this process's rows into shards of entire pages, and the memory budget among the shards.
#include "data/page_file.h"
#include "distributed/sharded_backend.h"

// Rows [first, first + n) of an array whose columns are `stride` apart.
static const double *slice_rows(sb_context *ctx, const double *values, int32_t n_columns,
                                int64_t stride, int64_t first, int64_t n) {
  if (!values || n_columns == 1) return values ? values + first : nullptr;
  double *copy = SB_NEW(ctx, double, (n * n_columns));
  for (int32_t k = 0; copy && k < n_columns; k++)
    memcpy(copy + k * n, values + k * stride + first, (size_t)n * sizeof *copy);
  return copy;
}

static sb_status make_placeholder(sb_context *ctx, const sb_dataset *global, sb_dataset *part) {
  *part = (sb_dataset){.matrix = global->matrix,
                       .label = SB_ZEROS(ctx, double, global->n_labels),
                       .n_labels = global->n_labels,
                       .weight = SB_ZEROS(ctx, double, 1)};
  part->matrix.n_rows = 1;
  part->matrix.n_entries = 0;
  SB_TRY(sb_matrix_paginate(ctx, SB_LANES, &part->matrix));
  uint8_t *storage = SB_ZEROS(ctx, uint8_t, part->matrix.bytes);
  if (storage) sb_matrix_attach(&part->matrix, storage);
  return ctx->status;
}

static sb_status slice_dataset(const sb_shards *shards, const sb_dataset *global, int64_t index,
                               sb_dataset *part, sb_row_span *span) {
  sb_context *ctx = shards->ctx;
  const sb_dataset *local = global->local ? global->local : global;
  int32_t first = (int32_t)sb_ceil_div(local->matrix.n_pages * index, shards->n_shards);
  int32_t end = (int32_t)sb_ceil_div(local->matrix.n_pages * (index + 1), shards->n_shards);
  *span = (sb_row_span){};
  if (first == end) return make_placeholder(ctx, global, part);
  int64_t offset = local->matrix.pages[first].first_row;
  *part = (sb_dataset){.n_labels = global->n_labels, .margin_file = local->margin_file};
  SB_TRY(sb_view_pages(ctx, local, first, end - first, &part->matrix));
  int64_t n = part->matrix.n_rows;
  *span = (sb_row_span){global->first_row + offset, n};
  part->label =
      slice_rows(ctx, global->label, global->n_labels, global->matrix.n_rows, span->first_row, n);
  part->weight = slice_rows(ctx, global->weight, 1, 0, span->first_row, n);
  part->base_margin = slice_rows(ctx, local->base_margin, shards->problem->n_outputs,
                                 local->matrix.n_rows, offset, n);
  sb_page_file_evict(local->margin_file);
  sb_page_file *file = local->page_file ? SB_NEW(ctx, sb_page_file, 1) : nullptr;
  if (file) {
    *file = *local->page_file;
    if (file->checksums) file->checksums += first;
  }
  part->page_file = file;
  return ctx->status;
}

static sb_status slice_eval_sets(const sb_shards *shards, sb_shard *shard) {
  const sb_eval_config *global = shards->config.eval;
  sb_eval_set *sets = SB_NEW(shards->ctx, sb_eval_set, global->n_sets);
  SB_TRY(shards->ctx->status);
  for (int32_t s = 0; s < global->n_sets; s++) {
    sb_eval_set set = global->sets[s];
    sb_row_span span = shard->spans[set.dataset];
    sets[s] = (sb_eval_set){set.dataset,
                            set.weight && span.n_rows ? set.weight + span.first_row : nullptr};
  }
  // Any pointwise metric serves to size the evaluator's buffers.
  static const sb_metric_spec pointwise = {SB_RMSE, false, 0};
  shard->eval = (sb_eval_config){sets, global->n_sets, &pointwise, .n_metrics = 1};
  return SB_OK;
}

static sb_status init_shard(const sb_shards *shards, int32_t index, sb_shard *shard) {
  const sb_problem *global = shards->problem;
  const sb_params *params = shards->config.params;
  shard->config =
      (sb_device_config){.device = shards->config.devices.ids[index], .plan = &shard->plan};
  shard->datasets = SB_NEW(shards->ctx, sb_dataset, global->n_datasets);
  shard->spans = SB_NEW(shards->ctx, sb_row_span, global->n_datasets);
  SB_TRY(shards->ctx->status);
  for (int32_t d = 0; d < global->n_datasets; d++)
    SB_TRY(
        slice_dataset(shards, &global->datasets[d], index, &shard->datasets[d], &shard->spans[d]));
  SB_TRY(slice_eval_sets(shards, shard));
  sb_problem *problem = &shard->problem;
  *problem = *global;
  problem->datasets = shard->datasets;
  problem->tree.excludes_rows |= shard->spans->n_rows == 0;
  problem->tree.max_cached = 0;
  problem->tree.max_level_nodes =
      sb_min_i64(global->tree.max_level_nodes, sb_get_max_reduced_slots(global));
  problem->shared_bytes = sb_get_shared_bytes(&shard->eval, shard->datasets, global->n_datasets);
  problem->array_bytes =
      sb_get_evaluator_bytes(&shard->eval, params, shard->datasets, &shard->scratch);
  // For each row and output, `row_leaf` and any precomputed gradient pair.
  int64_t value_bytes =
      (int64_t)(sizeof(int32_t) + (sb_has_precomputed_gpairs(params) ? 2 * sizeof(double) : 0));
  problem->array_bytes += sb_get_scratch_bytes(shard->scratch) +
                          shard->datasets->matrix.n_rows * global->n_outputs * value_bytes;
  return SB_OK;
}

// Shards on the same GPU divide its memory equally.
static sb_status plan_shard(const sb_shards *shards, sb_budget budget, sb_shard *shard,
                            sb_memory_plan *total) {
  int device = shard->config.device;
  int64_t n_colocated = 0;
  for (int32_t s = 0; s < shards->n_shards; s++)
    n_colocated += shards->shards[s].config.device == device;
  budget = sb_get_device_budget(shards->ctx, budget, device);
  SB_TRY(shards->ctx->status);
  int64_t device_limit = budget.device;
  budget.device /= sb_max_i64(n_colocated, 1);
  SB_TRY(sb_plan_memory(shards->ctx, &shard->problem, device, shards->config.params->subsample,
                        budget, &shard->plan));
  shard->plan.spare_host_bytes = budget.host - shard->plan.host_bytes;
  shard->plan.device_limit = device_limit;
  total->host_bytes += shard->plan.host_bytes;
  total->bin_bytes += shard->plan.bin_bytes;
  total->device_bytes = sb_max_i64(total->device_bytes, n_colocated * shard->plan.device_bytes);
  // Counts the other shards' parts, so that the optional copies also stay within the GPU's limit.
  shard->plan.device_bytes += device_limit - budget.device;
  return SB_OK;
}

// Host memory outside the shards: the arrays, the histogram pool with two reduction buffers of its
// size, the gathered margins, and the shards' copies of the base margins.
static int64_t plan_host(sb_shards *shards, int64_t host_limit) {
  const sb_problem *problem = shards->problem;
  int64_t slot_bytes = sb_get_slot_bytes(problem);
  int64_t n_slots = sb_min_i64(3 * problem->tree.max_level_nodes + 1,
                               sb_cpu_ops.cost.max_pool_bytes / slot_bytes);
  shards->pool_bytes =
      sb_max_i64(sb_min_i64(n_slots * slot_bytes, host_limit / 16 / problem->n_folds),
                 4 * slot_bytes * problem->tree.leaf_size);
  int64_t bytes = problem->array_bytes + (problem->grows_trees ? 3 * shards->pool_bytes : 0);
  for (const sb_dataset *d = problem->datasets; d < problem->datasets + problem->n_datasets; d++)
    bytes +=
        (d->base_margin ? 2 : 1) * d->matrix.n_rows * problem->n_outputs * (int64_t)sizeof(double);
  return problem->n_folds * bytes;
}

// `host_bytes` may take half of the budget, and the shards divide the rest equally. All are checked
// at once, so that the error message names a limit that is sufficient for each.
static sb_status check_host_budget(const sb_shards *shards, sb_budget budget, int64_t host_bytes) {
  int64_t shard_bytes = 0;
  for (const sb_shard *s = shards->shards; s < shards->shards + shards->n_shards; s++) {
    int64_t bytes =
        sb_get_min_host_bytes(shards->ctx, &s->problem, s->config.device, budget.spill_directory);
    shard_bytes = sb_max_i64(shard_bytes, bytes);
  }
  sb_memory_plan total = {.host_bytes =
                              host_bytes + sb_max_i64(host_bytes, shard_bytes * shards->n_shards)};
  // A higher limit enlarges the pool and its two buffers by up to 3/16 of it, which counts twice.
  if (total.host_bytes > budget.host) shards->ctx->unplanned_bytes += total.host_bytes * 3 / 5;
  return sb_check_plan(shards->ctx, &total, budget, 1);
}

sb_status sb_plan_shards(sb_context *ctx, const sb_problem *problem, sb_shard_config config,
                         sb_budget budget, sb_shards *shards, sb_memory_plan *plan) {
  int32_t n = config.devices.n_devices;
  *shards = (sb_shards){ctx, problem, config, SB_ZEROS(ctx, sb_shard, n), .n_shards = n};
  SB_TRY(ctx->status);
  *plan = (sb_memory_plan){.host_bytes = plan_host(shards, budget.host),
                           .spill_directory = budget.spill_directory};
  for (int32_t s = 0; s < n; s++) SB_TRY(init_shard(shards, s, &shards->shards[s]));
  if (config.data_owner) {
    for (int32_t s = 0; s < n; s++) shards->shards[s].plan = config.data_owner->shards[s].plan;
    return SB_OK;
  }
  SB_TRY(check_host_budget(shards, budget, plan->host_bytes));
  budget.host = (budget.host - plan->host_bytes) / n;
  for (int32_t s = 0; s < n; s++) SB_TRY(plan_shard(shards, budget, &shards->shards[s], plan));
  return SB_OK;
}
