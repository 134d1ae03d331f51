// The row state of a booster: its memory plan, backend, objective, metrics and log.
#include "train/booster.h"

#include "collective/communicator.h"
#include "objective/base_score.h"
#include "paging/paged_backend.h"

sb_status sb_booster_init(const sb_train_config *config, sb_booster *boosters, int32_t fold) {
  sb_context *ctx = config->ctx;
  sb_booster *booster = &boosters[fold];
  *booster = (sb_booster){.config = config,
                          .ops = sb_get_booster_ops(config->params),
                          .fold = fold,
                          .data_owner = fold > 0 ? boosters : nullptr,
                          .datasets = config->datasets,
                          .eval = config->eval,
                          .intercept = SB_NEW(ctx, double, config->params->n_outputs)};
  if (!config->folds) return ctx->status;
  // A fold evaluates its one dataset twice: with the training weights and with the test weights.
  sb_dataset *dataset = SB_NEW(ctx, sb_dataset, 1);
  sb_eval_set *sets = SB_ZEROS(ctx, sb_eval_set, 2);
  SB_TRY(ctx->status);
  *dataset = *config->datasets;
  dataset->weight = config->folds[fold].train_weight;
  sets[1].weight = config->folds[fold].test_weight;
  booster->datasets = dataset;
  booster->eval.sets = sets;
  return SB_OK;
}

static bool needs_label_order(const sb_booster *booster) {
  const sb_params *params = booster->config->params;
  return sb_loss_needs_order(params) || sb_eval_needs_order(&booster->eval, params);
}

static int64_t count_array_bytes(sb_booster *booster) {
  const sb_params *params = booster->config->params;
  const sb_dataset *train = booster->datasets;
  sb_scratch_size *scratch = &booster->scratch;
  int64_t bytes = sb_get_row_info_bytes(train, needs_label_order(booster), scratch);
  bytes += sb_get_objective_bytes(params, train, scratch);
  bytes += sb_get_leaves_bytes(params, train->matrix.n_rows, scratch);
  bytes += sb_get_evaluator_bytes(&booster->eval, params, train, scratch);
  return bytes + sb_get_scratch_bytes(*scratch);
}

static sb_problem make_problem(sb_booster *booster, bool grows_trees) {
  const sb_train_config *config = booster->config;
  const sb_params *params = config->params;
  const sb_dataset *train = booster->datasets;
  int64_t n_rows = train->matrix.n_rows;
  bool hessians_vary = params->loss != SB_SQUARED_ERROR || params->custom || train->weight ||
                       params->scale_pos_weight != 1 || sb_uses_gradient_sampling(params);
  int64_t max_nodes = sb_min_i64((int64_t)1 << sb_min_i64(params->max_depth - 1, 31), n_rows);
  if (params->max_leaves > 0) max_nodes = sb_min_i64(max_nodes, 2LL * params->max_leaves);
  bool has_zero_weight = sb_get_weight_stats(train->weight, n_rows).n_positive < n_rows;
  return (sb_problem){
      .datasets = train,
      .n_datasets = config->n_datasets,
      .intercept = booster->intercept,
      .n_outputs = params->n_outputs,
      .tree = {.leaf_size = sb_get_leaf_size(params),
               .monotone = params->monotone,
               .max_depth = params->max_depth,
               .max_cached = params->max_cached_hist_node,
               .counts_rows = params->min_child_rows > 1 && hessians_vary,
               .excludes_rows = params->subsample < 1 || has_zero_weight,
               .max_level_nodes = params->n_outputs * max_nodes},
      .array_bytes = count_array_bytes(booster),
      .shared_bytes = sb_get_shared_bytes(&booster->eval, train, config->n_datasets),
      .n_folds = config->n_folds,
      .grows_trees = grows_trees};
}

static sb_status plan_device(sb_booster *booster, sb_budget budget) {
  const sb_train_config *config = booster->config;
  int device = config->devices.ids[0];
  if (booster->data_owner) return SB_OK;
  budget = sb_get_device_budget(config->ctx, budget, device);
  SB_TRY(config->ctx->status);
  return sb_plan_memory(config->ctx, &booster->problem, device, config->params->subsample, budget,
                        &booster->plan);
}

static sb_status plan_shards(sb_booster *booster, sb_budget budget) {
  const sb_train_config *config = booster->config;
  const sb_booster *owner = booster->data_owner;
  sb_shard_config shard_config = {config->params, &booster->eval, config->devices,
                                  owner ? &owner->shards : nullptr};
  return sb_plan_shards(config->ctx, &booster->problem, shard_config, budget, &booster->shards,
                        &booster->plan);
}

sb_status sb_plan_row_state(sb_booster *booster, bool grows_trees) {
  const sb_train_config *config = booster->config;
  booster->problem = make_problem(booster, grows_trees);
  sb_budget budget = config->budget;
  budget.host -= config->ctx->bytes;
  SB_TRY((sb_is_sharded(config->devices) ? plan_shards : plan_device)(booster, budget));
  booster->plan.spare_host_bytes = budget.host - booster->plan.host_bytes;
  booster->plan.host_bytes += config->ctx->bytes;
  if (booster->data_owner) booster->plan = booster->data_owner->plan;
  return SB_OK;
}

static sb_status open_objective(sb_booster *booster, const sb_loss_params *loss_params) {
  const sb_train_config *config = booster->config;
  const sb_init_model *init_model = &config->init_model;
  const sb_dataset *train = booster->datasets;
  sb_arrays *arrays = &booster->arrays;
  arrays->ctx = config->ctx;
  booster->backend->get_array_ops(booster->state, arrays);
  SB_TRY(sb_open_scratch(arrays, booster->scratch));
  SB_TRY(sb_row_info_open(arrays, train, train->weight, nullptr, needs_label_order(booster),
                          &booster->rows));
  booster->objective =
      (sb_objective_state){.arrays = arrays, .params = config->params, .rows = &booster->rows};
  // The position bias restarts if the number of positions differs from the initial model's.
  if (init_model->n_biases == 2LL * sb_count_biased_positions(config->params, train)) {
    SB_WRITE_ITEMS(config->ctx, booster->objective.bias, 0, init_model->position_bias,
                   init_model->n_biases);
  }
  SB_TRY(sb_objective_open(&booster->objective, train, loss_params));
  booster->evaluator =
      (sb_evaluator){.objective = &booster->objective,
                     .config = &booster->eval,
                     .sum_terms = sb_is_sharded(config->devices) ? sb_shards_sum_terms : nullptr,
                     .owner = &booster->shards};
  return sb_evaluator_open(&booster->evaluator, booster->datasets);
}

sb_status sb_open_row_state(sb_booster *booster) {
  sb_context *ctx = booster->config->ctx;
  const sb_params *params = booster->config->params;
  booster->ranges = SB_NEW(ctx, sb_gradient_range, params->n_outputs);
  sb_loss_params *loss_params = SB_NEW(ctx, sb_loss_params, params->n_outputs);
  SB_TRY(ctx->status);
  SB_TRY(sb_fit_constants(ctx, params, booster->datasets, booster->intercept, loss_params));
  for (int32_t k = 0; params->dart.enabled && k < params->n_outputs; k++) {
    booster->intercept[k] =
        sb_quantize(booster->intercept[k], params->dart.quantizers[booster->fold].step);
  }
  if (sb_is_sharded(booster->config->devices)) {
    booster->backend = &sb_sharded_backend;
    booster->state = &booster->shards;
    SB_TRY(sb_open_shards(&booster->shards, loss_params, &booster->capacity));
  } else {
    sb_device_config config = {booster->config->devices.ids[0], &booster->plan,
                               booster->data_owner ? booster->data_owner->state : nullptr};
    SB_TRY(sb_open_backend(ctx, &booster->problem, config, &booster->backend, &booster->state,
                           &booster->capacity));
  }
  return open_objective(booster, loss_params);
}

sb_status sb_update_gradient_input(sb_booster *booster, int64_t round) {
  const sb_train_config *config = booster->config;
  if (config->params->custom) {
    sb_train_event event = {.user_data = config->callbacks.user_data, .booster = booster};
    SB_TRY(config->callbacks.compute_gpairs(&event));
  }
  SB_TRY(sb_objective_update(&booster->objective, round));
  int64_t n_biases = sb_count_biases(booster);
  SB_WRITE_ITEMS(config->ctx, booster->bias_history, booster->n_rounds * n_biases,
                 booster->objective.next_bias, n_biases);
  return config->ctx->status;
}

// The callback may return a different value on each MPI rank, so all ranks take that of rank 0.
static sb_status compute_custom_metric(const sb_booster *booster, int32_t eval_set, double *value) {
  const sb_train_config *config = booster->config;
  sb_train_event event = {
      .user_data = config->callbacks.user_data, .booster = booster, .eval_set = eval_set};
  SB_TRY(config->callbacks.compute_metric(&event));
  int64_t bits = (int64_t)sb_to_bits(event.metric_value);
  if (config->devices.is_distributed) {
    if (sb_get_comm()->rank > 0) bits = 0;
    SB_TRY(sb_allreduce_sum(config->ctx, &bits, 1));
  }
  *value = sb_from_bits((uint64_t)bits);
  return SB_OK;
}

sb_status sb_booster_evaluate(sb_booster *booster, double *score) {
  const sb_eval_config *eval = &booster->eval;
  int64_t n_values = sb_count_metric_values(eval);
  *score = 0;
  if (n_values == 0) return SB_OK;
  SB_RESERVE(booster->config->ctx, booster->log, (booster->n_rounds + 1LL) * n_values);
  SB_TRY(booster->config->ctx->status);
  double *values = booster->log + booster->n_rounds * n_values;
  SB_TRY(sb_evaluate(&booster->evaluator, values));
  for (int32_t set = 0; eval->n_custom > 0 && set < eval->n_sets; set++)
    SB_TRY(compute_custom_metric(booster, set, values + (set + 1LL) * (eval->n_metrics + 1) - 1));
  *score = values[n_values - 1];
  return SB_OK;
}

void sb_booster_commit(sb_booster *booster, bool is_best) {
  sb_commit_position_bias(&booster->objective);
  booster->ops->commit_round(booster, is_best);
  booster->n_rounds++;
}

sb_snapshot sb_booster_export(const sb_booster *booster) {
  sb_snapshot snapshot = {
      .n_rounds = booster->n_rounds, .log = booster->log, .bias_history = booster->bias_history};
  booster->ops->export_model(booster, &snapshot);
  return snapshot;
}

sb_status sb_booster_restore(sb_booster *booster, const sb_snapshot *snapshot) {
  sb_context *ctx = booster->config->ctx;
  int64_t n_rounds = snapshot->n_rounds;
  int64_t n_biases = sb_count_biases(booster);
  SB_WRITE_ITEMS(ctx, booster->log, 0, snapshot->log,
                 n_rounds * sb_count_metric_values(&booster->eval));
  SB_WRITE_ITEMS(ctx, booster->bias_history, 0, snapshot->bias_history, n_rounds * n_biases);
  SB_WRITE_ITEMS(ctx, booster->objective.bias, 0,
                 snapshot->bias_history + (n_rounds - 1) * n_biases, n_biases);
  SB_TRY(ctx->status);
  SB_TRY(booster->ops->restore_model(booster, snapshot));
  booster->n_rounds = snapshot->n_rounds;
  return SB_OK;
}

void sb_booster_close(sb_booster *booster) {
  if (booster->ops) booster->ops->close(booster);
  if (booster->state) booster->backend->close(booster->state);
  booster->state = nullptr;
}
