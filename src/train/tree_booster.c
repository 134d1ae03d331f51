// The booster operations of gbtree and DART.
#include "train/booster.h"

// Margins are reset through a host buffer of this size, so that spilled margins stay on disk.
constexpr int64_t RESET_CHUNK_ROWS = 1 << 14;

static sb_time_estimate estimate_time(const sb_params *params, const sb_workload *workload) {
  double n_rows = workload->n_rows * params->subsample;
  double max_leaves = params->max_leaves > 0 ? params->max_leaves : HUGE_VAL;
  double depth = sb_min(params->max_depth, sb_log(sb_min(n_rows, max_leaves) + 2) / sb_log(2) + 4);
  double n_nodes = sb_min(sb_min(sb_exp(depth * sb_log(2)), n_rows / 4 + 1), 3 * max_leaves);
  sb_round_work work = {
      .depth = depth,
      .n_values = workload->n_values,
      .n_bin_updates =
          params->n_outputs *
          (workload->n_values * params->subsample * (0.6 + 0.4 * depth) + 8 * n_rows * depth),
      .n_searched_bins = params->n_outputs * n_nodes * workload->n_bins,
      .colsample = params->colsample_bytree};
  const sb_device_ops *cuda = sb_get_cuda_ops();
  sb_round_time gpu =
      cuda ? cuda->cost.estimate_time(work) : (sb_round_time){.setup_seconds = INFINITY};
  return (sb_time_estimate){sb_cpu_ops.cost.estimate_time(work).seconds, gpu.seconds,
                            gpu.setup_seconds, .n_barriers = depth};
}

static sb_status plan_memory(sb_booster *booster) {
  const sb_train_config *config = booster->config;
  SB_TRY(sb_plan_row_state(booster, true));
  double n_trees_per_output = (double)config->n_rounds * config->params->num_parallel_tree;
  booster->spillable_bytes = sb_estimate_log_bytes(config) +
                             sb_estimate_tree_bytes(&booster->problem, sb_get_device_plan(booster),
                                                    config->ctx->n_threads, n_trees_per_output);
  return SB_OK;
}

static sb_status summarize_plan(const sb_booster *booster, sb_plan_summary *summary) {
  const sb_train_config *config = booster->config;
  const sb_memory_plan *plan = sb_get_device_plan(booster);
  const sb_shard *shard = booster->shards.shards;
  const sb_matrix *train = &(shard ? shard->datasets : booster->datasets)->matrix;
  *summary =
      (sb_plan_summary){.host_bytes = (double)booster->plan.host_bytes + booster->spillable_bytes,
                        .device_bytes = (double)booster->plan.device_bytes,
                        .data_bytes = (double)config->datasets->matrix.bytes};
  for (int32_t d = 0; d < config->n_datasets; d++) {
    const sb_dataset *dataset = &config->datasets[d];
    bool is_on_disk = (dataset->local ? dataset->local : dataset)->page_file != nullptr;
    int64_t margin_bytes = 8 * dataset->matrix.n_rows * config->params->n_outputs;
    summary->disk_bytes +=
        (double)(is_on_disk * dataset->matrix.bytes + plan->spills_margins * margin_bytes);
    if (d == 0) summary->disk_fraction = is_on_disk;
  }
  // The trees use the host memory that the plan leaves, and spill beyond it.
  if (config->budget.spill_directory &&
      summary->host_bytes > (double)sb_get_heap_budget(config->budget)) {
    summary->host_bytes = sb_min(summary->host_bytes, (double)config->budget.host);
    summary->disk_bytes += booster->spillable_bytes;
  }
  if (plan->windowed)
    summary->n_windows = (double)sb_ceil_div(train->n_pages, sb_count_window_pages(plan, train));
  bool is_resident = !plan->windowed;
  for (int32_t i = 0; i < config->devices.n_devices; i++)
    is_resident &= config->devices.ids[i] >= 0;
  double resident_bytes = (double)(plan->resident_bytes * config->devices.n_devices);
  summary->device_fraction = is_resident ? 1 : sb_min(resident_bytes / summary->data_bytes, 1);
  return SB_OK;
}

typedef struct {
  int32_t n_datasets;
  double step;
} reset_args;

static sb_status reset_local_margins(const sb_problem *problem, const sb_arrays *arrays,
                                     const reset_args *args) {
  double *buffer = SB_NEW(arrays->ctx, double, RESET_CHUNK_ROWS);
  for (int32_t d = 0; buffer && d < args->n_datasets; d++) {
    const sb_dataset *dataset = &problem->datasets[d];
    int64_t n_rows = dataset->matrix.n_rows;
    for (int32_t k = 0; k < problem->n_outputs; k++) {
      for (int64_t first = 0; first < n_rows; first += RESET_CHUNK_ROWS) {
        int64_t n = sb_min_i64(RESET_CHUNK_ROWS, n_rows - first);
        int64_t offset = k * n_rows + first;
        const double *base = dataset->base_margin;
        for (int64_t i = 0; i < n; i++)
          buffer[i] = sb_quantize(base ? base[offset + i] : problem->intercept[k], args->step);
        sb_upload(arrays, sb_get_margins(arrays, d) + offset, buffer, n, sizeof *buffer);
        sb_page_file_evict(dataset->margin_file);
      }
    }
  }
  sb_free(arrays->ctx, buffer);
  return arrays->ctx->status;
}

static sb_status reset_shard_margins(sb_shard *shard, const void *args) {
  return reset_local_margins(&shard->problem, &shard->arrays, args);
}

static sb_status reset_margins(void *owner, int32_t n_datasets, double step) {
  sb_booster *booster = owner;
  reset_args args = {n_datasets, step};
  if (!sb_is_sharded(booster->config->devices))
    return reset_local_margins(&booster->problem, &booster->arrays, &args);
  memset(booster->shards.gathered, 0, (size_t)n_datasets * sizeof(bool));
  return sb_for_each_shard(&booster->shards, reset_shard_margins, &args);
}

static sb_status open_booster(sb_booster *booster) {
  const sb_train_config *config = booster->config;
  sb_gbtree *gbtree = booster->gbtree = SB_NEW(config->ctx, sb_gbtree, 1);
  SB_TRY(config->ctx->status);
  *gbtree = (sb_gbtree){.grower = {.ctx = config->ctx,
                                   .params = config->params,
                                   .cuts = config->cuts,
                                   .matrix = &booster->datasets->matrix,
                                   .backend = booster->backend,
                                   .state = booster->state,
                                   .capacity = booster->capacity},
                        .leaves = {&gbtree->grower, &booster->objective, .update = config->refresh},
                        .problem = &booster->problem,
                        .reset_margins = reset_margins,
                        .owner = booster};
  return sb_gbtree_open(gbtree, config->init_model.trees, config->init_model.tree_weights,
                        booster->fold);
}

static sb_status boost_round(sb_booster *booster, int64_t round) {
  SB_TRY(sb_gbtree_drop_trees(booster->gbtree, round));
  SB_TRY(sb_update_gradient_input(booster, round));
  return sb_gbtree_grow(booster->gbtree, round, booster->ranges);
}

static void commit_round(sb_booster *booster, bool is_best) {
  booster->gbtree->committed = booster->gbtree->model;
  if (booster->config->params->dart.enabled) sb_dart_commit(&booster->gbtree->dart, is_best);
}

static void export_model(const sb_booster *booster, sb_snapshot *snapshot) {
  const sb_gbtree *gbtree = booster->gbtree;
  snapshot->trees = gbtree->model;
  snapshot->trees.n_trees = gbtree->committed.n_trees;
  snapshot->trees.n_nodes = gbtree->committed.n_nodes;
  snapshot->trees.sets_bytes = gbtree->committed.sets_bytes;
  snapshot->tree_weights = gbtree->dart.weights;
  snapshot->n_tree_weights = gbtree->dart.n_trees;
  snapshot->best_weights = gbtree->dart.best_weights;
  snapshot->n_best_weights = gbtree->dart.n_best_weights;
  snapshot->quantization_step = gbtree->dart.quantizer.step;
}

static sb_status restore_model(sb_booster *booster, const sb_snapshot *snapshot) {
  sb_context *ctx = booster->config->ctx;
  sb_dart *dart = &booster->gbtree->dart;
  dart->n_trees = snapshot->n_tree_weights;
  dart->n_best_weights = snapshot->n_best_weights;
  SB_WRITE_ITEMS(ctx, dart->weights, 0, snapshot->tree_weights, dart->n_trees);
  SB_WRITE_ITEMS(ctx, dart->best_weights, 0, snapshot->best_weights, dart->n_best_weights);
  return sb_gbtree_restore(booster->gbtree, &snapshot->trees,
                           booster->config->init_model.tree_weights);
}

// All device memory belongs to the row state.
static void close_booster(sb_booster *) {}

const sb_booster_ops sb_tree_booster = {.estimate_time = estimate_time,
                                        .plan = plan_memory,
                                        .summarize_plan = summarize_plan,
                                        .open = open_booster,
                                        .boost_round = boost_round,
                                        .commit_round = commit_round,
                                        .export_model = export_model,
                                        .restore_model = restore_model,
                                        .close = close_booster};
