// Reads a training job from R, and has the entry points that plan its memory and estimate its time.
#include "rapi/train_args.h"

#include "rapi/entry_points.h"

static sb_status read_bins(sb_context *ctx, SEXP list, const sb_cuts *cuts, sb_dataset *dataset) {
  SB_TRY(sb_view_layout(ctx, list, cuts, &dataset->matrix));
  // A dry run has no storage, so a placeholder marks the pages that would be on disk.
  static const sb_page_file placeholder = {};
  SEXP storage = sb_get_field(list, "storage");
  dataset->page_file = sb_get_int(list, "on_disk") ? &placeholder : nullptr;
  if (storage == R_NilValue) return ctx->status;
  dataset->page_file = sb_get_page_file(storage);
  uint8_t *pages = dataset->page_file
                       ? dataset->page_file->start
                       : sb_get_field_data(ctx, list, "storage", RAWSXP, dataset->matrix.bytes);
  if (!pages) return sb_fail(ctx, SB_ERROR_INPUT, "The data was freed while it was in use.");
  sb_matrix_attach(&dataset->matrix, pages);
  return ctx->status;
}

// This process's base margins and pages. The linear booster has no bins, so its pages only divide
// the rows among threads.
static sb_status read_local_rows(const sb_job *job, SEXP list, sb_dataset *local) {
  sb_context *ctx = &job->call->ctx;
  int64_t n_rows = sb_get_int(list, "n_local_rows");
  int64_t n_margins = n_rows * job->params.n_outputs;
  *local = (sb_dataset){.matrix.n_rows = n_rows,
                        .base_margin = sb_get_optional_doubles(ctx, list, "base_margin", n_margins),
                        .margin_file = sb_get_page_file(sb_get_field(list, "margin_file"))};
  if (local->margin_file) local->base_margin = (const double *)local->margin_file->start;
  if (job->config.cuts) return read_bins(ctx, list, job->config.cuts, local);
  return sb_matrix_paginate(ctx, sb_choose_page_rows(n_rows, ctx->n_threads), &local->matrix);
}

static sb_status read_dataset(const sb_job *job, SEXP list, sb_dataset *dataset) {
  sb_context *ctx = &job->call->ctx;
  int64_t n_rows = sb_get_int(list, "n_rows");
  SEXP queries = sb_get_field(list, "group_start");
  sb_dataset *local = job->config.devices.is_distributed ? SB_NEW(ctx, sb_dataset, 1) : dataset;
  SB_TRY(ctx->status);
  SB_TRY(read_local_rows(job, list, local));
  if (local != dataset) {
    *dataset = (sb_dataset){
        .matrix = local->matrix, .local = local, .first_row = sb_get_int(list, "first_row")};
    dataset->matrix.n_rows = n_rows;
  }
  dataset->label = sb_get_field_data(ctx, list, "label", REALSXP, -1);
  dataset->n_labels = (int32_t)(Rf_xlength(sb_get_field(list, "label")) / n_rows);
  dataset->query_start = queries == R_NilValue ? nullptr : sb_pin_data(sb_get_pins(ctx), queries);
  dataset->n_queries = queries == R_NilValue ? 0 : LENGTH(queries) - 1;
  dataset->weight = sb_get_optional_doubles(ctx, list, "weight", n_rows);
  return ctx->status;
}

static sb_eval_config read_eval_config(sb_context *ctx, SEXP list) {
  SEXP datasets = sb_get_field(list, "datasets");
  SEXP metrics = sb_get_field(list, "metrics");
  sb_eval_set *sets = SB_ZEROS(ctx, sb_eval_set, LENGTH(datasets));
  sb_metric_spec *specs = SB_NEW(ctx, sb_metric_spec, LENGTH(metrics));
  for (int s = 0; sets && s < LENGTH(datasets); s++) sets[s].dataset = INTEGER_RO(datasets)[s];
  for (int m = 0; specs && m < LENGTH(metrics); m++) {
    SEXP metric = VECTOR_ELT(metrics, m);
    specs[m] = (sb_metric_spec){(sb_metric)sb_get_int(metric, "code"), sb_get_int(metric, "minus"),
                                sb_get_double(metric, "parameter")};
  }
  return (sb_eval_config){sets, LENGTH(datasets), specs, LENGTH(metrics),
                          sb_get_int(list, "n_custom")};
}

void sb_view_complete_trees(sb_context *ctx, SEXP trees, sb_model *model) {
  if (sb_view_trees(ctx, trees, model) != SB_OK) return;
  model->gain = sb_get_field_data(ctx, trees, "gain", REALSXP, model->n_nodes);
  model->cover = sb_get_field_data(ctx, trees, "cover", REALSXP, model->n_nodes);
  model->weight = sb_get_field_data(ctx, trees, "weight", REALSXP, model->n_nodes);
}

static const sb_refresh_config *read_refresh_config(sb_context *ctx, SEXP list) {
  sb_refresh_config *config = list == R_NilValue ? nullptr : SB_NEW(ctx, sb_refresh_config, 1);
  if (!config) return nullptr;
  sb_view_complete_trees(ctx, sb_get_field(list, "trees"), &config->model);
  config->refresh = sb_get_int(list, "refresh");
  config->refresh_leaf = sb_get_int(list, "refresh_leaf");
  config->prune = sb_get_int(list, "prune");
  return config;
}

static sb_init_model read_init_model(const sb_train_config *config, SEXP list, SEXP eval_config) {
  sb_context *ctx = config->ctx;
  int64_t n_outputs = config->params->n_outputs;
  int64_t n_coefficients = config->designs ? n_outputs * config->designs->n_terms : 0;
  sb_init_model model = {
      .n_rounds = sb_get_int(list, "n_rounds"),
      .best_round = sb_get_int(eval_config, "best_round"),
      .best_score = sb_get_double(eval_config, "best_score"),
      .last_score = sb_get_double(eval_config, "last_score"),
      .position_bias = sb_get_optional_doubles(ctx, list, "position_bias", -1),
      .n_biases = Rf_xlength(sb_get_field(list, "position_bias")),
      .intercept = sb_get_optional_doubles(ctx, list, "intercept", n_outputs),
      .coefficients = sb_get_optional_doubles(ctx, list, "coefficients", n_coefficients),
      .path = sb_get_optional_doubles(ctx, list, "path", -1)};
  if (model.path && n_coefficients > 0)
    model.n_path_rounds = Rf_xlength(sb_get_field(list, "path")) / n_coefficients;
  sb_model *trees = sb_get_field(list, "trees") == R_NilValue ? nullptr : SB_NEW(ctx, sb_model, 1);
  if (!trees) return model;
  sb_view_complete_trees(ctx, sb_get_field(list, "trees"), trees);
  model.trees = trees;
  model.tree_weights = sb_get_field_data(ctx, list, "tree_weights", REALSXP, trees->n_trees);
  return model;
}

static const sb_fold *read_folds(sb_context *ctx, SEXP lists, int64_t n_rows) {
  sb_fold *folds = lists == R_NilValue ? nullptr : SB_NEW(ctx, sb_fold, LENGTH(lists));
  for (int i = 0; folds && i < LENGTH(lists); i++) {
    folds[i].train_weight = sb_get_field_data(ctx, VECTOR_ELT(lists, i), "train", REALSXP, n_rows);
    folds[i].test_weight = sb_get_field_data(ctx, VECTOR_ELT(lists, i), "test", REALSXP, n_rows);
  }
  return folds;
}

static sb_train_config read_config(sb_job *job) {
  sb_context *ctx = &job->call->ctx;
  SEXP args = job->call->args;
  SEXP eval_config = sb_get_field(args, "eval_config");
  return (sb_train_config){
      .ctx = ctx,
      .params = &job->params,
      .n_datasets = LENGTH(sb_get_field(args, "datasets")),
      .n_rounds = sb_get_int(args, "nrounds"),
      .eval = read_eval_config(ctx, eval_config),
      .early_stopping_rounds = sb_get_int(eval_config, "early_stopping_rounds"),
      .maximize = sb_get_int(eval_config, "maximize"),
      .n_folds = (int32_t)sb_max_i64(Rf_xlength(sb_get_field(args, "folds")), 1),
      .devices = {sb_get_field_data(ctx, args, "device", INTSXP, -1),
                  LENGTH(sb_get_field(args, "device")), sb_get_int(args, "is_distributed")},
      .budget = {sb_get_bytes(args, "host_bytes") - sb_get_bytes(args, "r_bytes"),
                 sb_get_bytes(args, "device_bytes"), sb_get_path(args, "spill_directory")},
      .caller_bytes = sb_get_bytes(args, "r_bytes"),
      .cuts = sb_get_field(args, "cuts") == R_NilValue ? nullptr : &job->cuts,
      .refresh = read_refresh_config(ctx, sb_get_field(args, "refresh"))};
}

// The datasets have either bins and `cuts`, or batch iterators for design matrices.
static sb_status plan_job(sb_job *job) {
  sb_train_config *config = &job->config;
  sb_context *ctx = config->ctx;
  SEXP args = job->call->args;
  SEXP lists = sb_get_field(args, "datasets");
  int32_t n_designs = config->cuts ? 0 : config->n_datasets;
  sb_dataset *datasets = SB_NEW(ctx, sb_dataset, config->n_datasets);
  sb_r_iterator *iterators = SB_NEW(ctx, sb_r_iterator, n_designs);
  config->datasets = datasets;
  config->designs = n_designs > 0 ? SB_NEW(ctx, sb_design_matrix, n_designs) : nullptr;
  SB_TRY(ctx->status);
  if (config->cuts) SB_TRY(sb_view_cuts(ctx, sb_get_field(args, "cuts"), &job->cuts));
  for (int32_t d = 0; d < config->n_datasets; d++)
    SB_TRY(read_dataset(job, VECTOR_ELT(lists, d), &datasets[d]));
  for (int32_t d = 0; d < n_designs; d++)
    SB_TRY(sb_read_design(job->call, VECTOR_ELT(lists, d), &iterators[d], &config->designs[d]));
  config->folds = read_folds(ctx, sb_get_field(args, "folds"), datasets->matrix.n_rows);
  config->init_model =
      read_init_model(config, sb_get_field(args, "init_model"), sb_get_field(args, "eval_config"));
  SB_TRY(sb_trainer_init(config, &job->trainer));
  for (int32_t d = 0; d < n_designs; d++) SET_VECTOR_ELT(iterators[d].batch_pins, 0, R_NilValue);
  return SB_OK;
}

static void close_trainer(void *trainer) { sb_trainer_close(trainer); }

sb_job *sb_create_job(sb_call *call, bool is_dry_run) {
  sb_job *job = SB_ZEROS(&call->ctx, sb_job, 1);
  if (!job) return nullptr;
  job->call = call;
  call->cleanup = close_trainer;
  call->cleanup_data = &job->trainer;
  if (sb_read_params(&call->ctx, sb_get_field(call->args, "params"), &job->params) != SB_OK)
    return nullptr;
  job->config = read_config(job);
  job->config.is_dry_run = is_dry_run;
  return plan_job(job) == SB_OK ? job : nullptr;
}

SEXP ffi_plan_memory(sb_call *call) {
  const sb_job *job = sb_create_job(call, true);
  sb_plan_summary plan;
  if (!job || job->trainer.boosters->ops->summarize_plan(job->trainer.boosters, &plan) != SB_OK)
    return R_NilValue;
  return sb_new_named_doubles(
      (const char *[]){"host", "device_memory", "disk", "bins", "on_device", "on_disk", "windows",
                       ""},
      (const double[]){plan.host_bytes, plan.device_bytes, plan.disk_bytes, plan.data_bytes,
                       plan.device_fraction, plan.disk_fraction, plan.n_windows});
}

SEXP ffi_estimate_time(sb_call *call) {
  SEXP args = call->args;
  SEXP iterator = sb_get_field(args, "iterator");
  sb_workload workload = {.n_rows = sb_get_double(args, "n_rows"),
                          .n_values = sb_get_double(args, "n_values"),
                          .n_bins = sb_get_double(args, "n_bins")};
  sb_r_iterator view;
  if (iterator != R_NilValue && sb_view_iterator(call, iterator, R_NilValue, &view) == SB_OK)
    workload.iterator = &view.iterator;
  sb_params params;
  if (sb_read_params(&call->ctx, sb_get_field(args, "params"), &params) != SB_OK ||
      call->ctx.status != SB_OK)
    return R_NilValue;
  sb_time_estimate time = sb_get_booster_ops(&params)->estimate_time(&params, &workload);
  return sb_new_named_doubles((const char *[]){"cpu", "gpu", "gpu_setup", "n_barriers", ""},
                              (const double[]){time.cpu_seconds, time.gpu_seconds,
                                               time.gpu_setup_seconds, time.n_barriers});
}
