// The booster operations of gblinear, and the memory plan of its design matrices.
#include "objective/base_score.h"
#include "train/booster.h"

static int64_t get_work_bytes(const sb_train_config *config) {
  return config->n_folds * sb_get_linear_host_bytes(config->designs, config->params);
}

static double get_path_bytes(const sb_train_config *config) {
  return 8.0 * config->n_rounds * config->n_folds * config->params->n_outputs *
         config->designs->n_terms;
}

static int64_t sum_copied_bytes(const sb_train_config *config, bool is_on_disk) {
  int64_t bytes = 0;
  for (const sb_design_matrix *d = config->designs; d < config->designs + config->n_datasets; d++)
    bytes += (d->spill_directory != nullptr) == is_on_disk ? d->copied_bytes : 0;
  return bytes;
}

static sb_status check_limit(sb_context *ctx, double bytes, double limit, bool is_host) {
  if (bytes <= limit) return SB_OK;
  return sb_fail(ctx, SB_ERROR_MEMORY,
                 "Training needs at least %.0f bytes of %s memory, but %.0f are free to use. Raise "
                 "`%s`.",
                 bytes, is_host ? "host" : "GPU", limit,
                 is_host ? "max_host_memory" : "max_device_memory");
}

// A dataset's copied columns spill unless they leave a quarter of the remaining budget free, in
// addition to the row state and the work arrays.
static sb_status plan_designs(const sb_booster *booster) {
  const sb_train_config *config = booster->config;
  int64_t reserved_bytes = booster->plan.host_bytes + get_work_bytes(config);
  int64_t free_bytes = config->budget.host;
  for (sb_design_matrix *d = config->designs; d < config->designs + config->n_datasets; d++) {
    if (d->copied_bytes > sb_max_i64(free_bytes - reserved_bytes - free_bytes / 4, 0))
      d->spill_directory = config->budget.spill_directory;
    if (d->spill_directory) d->chunk_bytes = free_bytes / 8;
    free_bytes -= d->spill_directory ? d->chunk_bytes : d->copied_bytes;
  }
  int64_t host_bytes = booster->plan.host_bytes + sum_copied_bytes(config, false);
  if (host_bytes > config->budget.host) {
    host_bytes = booster->plan.host_bytes + config->ctx->unplanned_bytes;
    return check_limit(config->ctx, (double)host_bytes, (double)config->budget.host, true);
  }
  for (int32_t d = 0; !config->is_dry_run && d < config->n_datasets; d++)
    SB_TRY(sb_design_fill(config->ctx, &config->designs[d]));
  return SB_OK;
}

static sb_status plan_memory(sb_booster *booster) {
  const sb_train_config *config = booster->config;
  if (booster->data_owner) return sb_plan_row_state(booster, false);
  // The model counts four times, for the reason in limit_heap() in train/trainer.c.
  double bytes =
      (double)get_work_bytes(config) + 4 * (get_path_bytes(config) + sb_estimate_log_bytes(config));
  if (!config->budget.spill_directory) bytes += (double)sum_copied_bytes(config, false);
  config->ctx->unplanned_bytes += (int64_t)sb_min(bytes, 0x1p60);
  SB_TRY(sb_plan_row_state(booster, false));
  return plan_designs(booster);
}

// The columns are the summary's data, and the chunks in which they are streamed are its windows.
static sb_status summarize_plan(const sb_booster *booster, sb_plan_summary *summary) {
  const sb_train_config *config = booster->config;
  const sb_design_matrix *train = config->designs;
  double data_bytes = (double)train->bytes;
  double disk_bytes = (double)sum_copied_bytes(config, true);
  double host_limit = (double)config->budget.host;
  double host_bytes =
      get_path_bytes(config) +
      (double)(booster->plan.host_bytes + sum_copied_bytes(config, false) + get_work_bytes(config));
  double resident_bytes = 0;
  for (const sb_design_matrix *d = train; d < train + config->n_datasets; d++) {
    host_bytes += d->spill_directory ? (double)d->chunk_bytes : 0;
    resident_bytes += (double)d->resident_bytes;
  }
  SB_TRY(check_limit(config->ctx, host_bytes, host_limit, true));
  *summary = (sb_plan_summary){.host_bytes = host_bytes,
                               .disk_bytes = disk_bytes,
                               .data_bytes = data_bytes,
                               .disk_fraction = sb_min(disk_bytes / sb_max(data_bytes, 1), 1)};
  double chunk_bytes = host_limit / 8;
  if (config->devices.ids[0] >= 0) {
    double limit = (double)sb_get_device_plan(booster)->device_limit;
    double min_bytes = (double)(booster->plan.device_bytes +
                                sb_get_linear_device_bytes(train, config->params->n_outputs));
    SB_TRY(check_limit(config->ctx, min_bytes, limit, false));
    double free_bytes = limit - min_bytes;
    // The GPU's CSR copy is built on the host, if it fits there.
    summary->host_bytes = sb_min(host_bytes + resident_bytes - data_bytes, host_limit);
    summary->device_bytes = min_bytes + sb_min(free_bytes, resident_bytes);
    summary->device_fraction = data_bytes > free_bytes ? 0.75 * free_bytes / data_bytes : 1;
    chunk_bytes = sb_min(chunk_bytes, sb_max(free_bytes / 4, 12.0 * (double)train->n_rows));
  }
  if (config->devices.ids[0] >= 0 || disk_bytes > 0)
    summary->n_windows = ceil((1 - summary->device_fraction) * data_bytes / chunk_bytes);
  return SB_OK;
}

// Fits the bias to the base margins. The Cox and ranking losses do not depend on the bias.
static sb_status initialize_bias(const sb_booster *booster, sb_linear_config *linear) {
  const sb_train_config *config = booster->config;
  sb_context *ctx = config->ctx;
  const sb_params *params = config->params;
  const sb_dataset *local = booster->datasets->local ? booster->datasets->local : booster->datasets;
  if (config->init_model.n_rounds > 0 || !local->base_margin || sb_has_precomputed_gpairs(params))
    return SB_OK;
  int64_t n_margins = booster->rows.n_rows * params->n_outputs;
  int64_t n_terms = config->designs->n_terms;
  double *margins = SB_NEW(ctx, double, n_margins);
  double *coefficients = SB_ZEROS(ctx, double, n_terms * params->n_outputs);
  SB_TRY(ctx->status);
  sb_download(&booster->arrays, margins, sb_get_margins(&booster->arrays, 0), n_margins,
              sizeof *margins);
  SB_TRY(ctx->status);
  SB_TRY(sb_fit_initial_bias(ctx, params, booster->datasets, margins, coefficients, n_terms));
  sb_free(ctx, margins);
  linear->init_coefficients = coefficients;
  return SB_OK;
}

// Fold 0 uploads the data, into the GPU memory that the other folds do not need. With MPI, the
// booster runs on the only shard of each rank.
static sb_status open_booster(sb_booster *booster) {
  const sb_train_config *config = booster->config;
  const sb_shard *shard = booster->shards.shards;
  const sb_memory_plan *plan = sb_get_device_plan(booster);
  int32_t n_outputs = config->params->n_outputs;
  int64_t other_fold_bytes =
      (config->n_folds - 1) * sb_get_linear_device_bytes(config->designs, n_outputs);
  sb_linear_config linear = {
      .params = config->params,
      .designs = config->designs,
      .datasets = shard ? shard->datasets : booster->datasets,
      .n_datasets = config->n_datasets,
      .device = config->devices.ids[0],
      .is_distributed = config->devices.is_distributed,
      .row_state = shard ? shard->state : booster->state,
      .weight_stats = booster->rows.weight_stats,
      .budget = {(plan->spare_host_bytes - sum_copied_bytes(config, false)) / config->n_folds,
                 plan->device_limit - plan->device_bytes - other_fold_bytes, plan->spill_directory},
      .data_owner = booster->data_owner ? booster->data_owner->linear : nullptr,
      .init_coefficients = config->init_model.coefficients,
      .init_path = config->init_model.path,
      .n_init_rounds = config->init_model.n_path_rounds,
      .intercept =
          config->init_model.intercept ? config->init_model.intercept : booster->intercept};
  SB_TRY(initialize_bias(booster, &linear));
  return sb_linear_open(config->ctx, &linear, &booster->linear);
}

// A rejected extrapolation computes a round's gradients twice. Precomputed gradients may have side
// effects, so they are never extrapolated. Gradients that overflow here only reject the attempt.
static sb_status try_extrapolation(sb_booster *booster, int64_t round, bool *is_accepted) {
  if (sb_has_precomputed_gpairs(booster->config->params)) return SB_OK;
  bool is_extrapolated = false;
  SB_TRY(sb_linear_extrapolate(booster->linear, round, &is_extrapolated));
  if (!is_extrapolated) return SB_OK;
  SB_TRY(booster->backend->gradient.compute_gradients(booster->state, &booster->objective.input,
                                                      booster->ranges));
  return sb_linear_try_epoch(booster->linear, round, booster->ranges, is_accepted,
                             &booster->has_converged);
}

static sb_status boost_round(sb_booster *booster, int64_t round) {
  bool is_accepted = false;
  SB_TRY(try_extrapolation(booster, round, &is_accepted));
  if (is_accepted) return SB_OK;
  SB_TRY(sb_update_gradient_input(booster, round));
  SB_TRY(sb_compute_gradients(&booster->objective, booster->backend, booster->state, round,
                              booster->ranges));
  return sb_linear_run_epoch(booster->linear, round, booster->ranges, &booster->has_converged);
}

// The path keeps every round, and only the first `booster->n_rounds` are exported.
static void commit_round(sb_booster *, bool) {}

static void export_model(const sb_booster *booster, sb_snapshot *snapshot) {
  snapshot->path = (const double *const *)booster->linear->path;
  snapshot->n_coefficients = booster->linear->n_coefficients;
}

static sb_status restore_model(sb_booster *booster, const sb_snapshot *snapshot) {
  return sb_linear_restore_path(booster->linear, snapshot->path, snapshot->n_rounds);
}

static void close_booster(sb_booster *booster) {
  sb_linear_close(booster->linear);
  for (int32_t d = 0; !booster->data_owner && d < booster->config->n_datasets; d++)
    sb_page_file_close(&booster->config->designs[d].page_file);
}

const sb_booster_ops sb_linear_booster = {.estimate_time = sb_estimate_linear_time,
                                          .plan = plan_memory,
                                          .summarize_plan = summarize_plan,
                                          .open = open_booster,
                                          .boost_round = boost_round,
                                          .commit_round = commit_round,
                                          .export_model = export_model,
                                          .restore_model = restore_model,
                                          .close = close_booster};
