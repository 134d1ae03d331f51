// The entry point for training. It adapts R functions (see R/train-custom.R and R/callback.R) to
// the trainer's callbacks. Without such functions, a round evaluates no R code.
#include <stdatomic.h>

#include "rapi/entry_points.h"
#include "rapi/train_args.h"

// For each fold, the metric values of the rounds from `first_round` on.
static SEXP logs_to_r(const sb_job *job, int64_t first_round) {
  SEXP logs = PROTECT(Rf_allocVector(VECSXP, job->config.n_folds));
  int64_t n_values = sb_count_metric_values(&job->config.eval);
  for (int32_t fold = 0; fold < job->config.n_folds; fold++) {
    const sb_booster *booster = &job->trainer.boosters[fold];
    const double *log = booster->log ? booster->log + first_round * n_values : nullptr;
    SET_VECTOR_ELT(logs, fold,
                   sb_new_vector(REALSXP, log, (booster->n_rounds - first_round) * n_values));
  }
  UNPROTECT(1);
  return logs;
}

static SEXP path_to_r(const sb_snapshot *model) {
  int64_t n = model->n_coefficients;
  SEXP path = Rf_allocVector(REALSXP, n * model->n_rounds);
  for (int32_t round = 0; round < model->n_rounds; round++)
    memcpy(REAL(path) + round * n, model->path[round], n * sizeof(double));
  return path;
}

static SEXP fit_to_r(const sb_job *job, const sb_booster *booster, SEXP log) {
  SEXP fit = PROTECT(SB_NEW_LIST("trees", "linear", "intercept", "nrounds", "log", "best_round",
                                 "tree_weights", "best_weights", "position_bias", "bias_history",
                                 "quantum"));
  sb_snapshot model = sb_booster_export(booster);
  int64_t n_biases = sb_count_biases(booster);
  if (model.trees.start) SET_VECTOR_ELT(fit, 0, sb_trees_to_r(&model.trees));
  if (model.n_coefficients > 0) SET_VECTOR_ELT(fit, 1, path_to_r(&model));
  SET_VECTOR_ELT(fit, 2, sb_new_vector(REALSXP, booster->intercept, job->params.n_outputs));
  SET_VECTOR_ELT(fit, 3, Rf_ScalarInteger(model.n_rounds));
  SET_VECTOR_ELT(fit, 4, log);
  SET_VECTOR_ELT(fit, 5, Rf_ScalarInteger(job->trainer.loop.best_round));
  SET_VECTOR_ELT(fit, 6, sb_new_vector(REALSXP, model.tree_weights, model.n_tree_weights));
  SET_VECTOR_ELT(fit, 7, sb_new_vector(REALSXP, model.best_weights, model.n_best_weights));
  SET_VECTOR_ELT(fit, 8, sb_new_vector(REALSXP, booster->objective.bias, n_biases));
  SET_VECTOR_ELT(fit, 9, sb_new_vector(REALSXP, model.bias_history, model.n_rounds * n_biases));
  SET_VECTOR_ELT(fit, 10, Rf_ScalarReal(model.quantization_step));
  UNPROTECT(1);
  return fit;
}

// For each fold, the completed rounds.
static SEXP fits_to_r(const sb_job *job) {
  SEXP fits = PROTECT(logs_to_r(job, 0));
  for (int32_t fold = 0; fold < job->config.n_folds; fold++)
    SET_VECTOR_ELT(fits, fold, fit_to_r(job, &job->trainer.boosters[fold], VECTOR_ELT(fits, fold)));
  UNPROTECT(1);
  return fits;
}

// Returns NULL once the callback that received `round_state` has returned.
SEXP ffi_get_current_fits(SEXP round_state) {
  const sb_job *job = R_ExternalPtrAddr(round_state);
  return job ? fits_to_r(job) : R_NilValue;
}

static SEXP call_hook(const sb_train_event *event, const char *name, SEXP argument) {
  const sb_job *job = event->user_data;
  return sb_call_r_function(sb_get_field(job->call->args, name), argument);
}

static SEXP call_fold_hook(const sb_train_event *event, const char *name, SEXP values) {
  SEXP argument = PROTECT(SB_NEW_LIST("fold", "set", "values"));
  SET_VECTOR_ELT(argument, 0, Rf_ScalarInteger(event->booster->fold + 1));
  SET_VECTOR_ELT(argument, 1, Rf_ScalarInteger(event->eval_set + 1));
  SET_VECTOR_ELT(argument, 2, values);
  SEXP result = call_hook(event, name, argument);
  UNPROTECT(1);
  return result;
}

typedef struct {
  const double *g, *h;
  int64_t n;
  atomic_bool has_invalid;
} gpair_check;

constexpr int64_t CHECK_TASK_GPAIRS = 1 << 15;

// The bound is `limits$magnitude` in R/params-limits.R.
SB_INLINE void check_gpairs(void *args, int64_t task, int, sb_simd) {
  gpair_check *check = args;
  const double *g = check->g + task * CHECK_TASK_GPAIRS;
  const double *h = check->h + task * CHECK_TASK_GPAIRS;
  int64_t n = sb_min_i64(CHECK_TASK_GPAIRS, check->n - task * CHECK_TASK_GPAIRS);
  int64_t n_valid = 0;
#pragma omp simd reduction(+ : n_valid)
  for (int64_t i = 0; i < n; i++) n_valid += (fabs(g[i]) <= 1e100) & (h[i] >= 0) & (h[i] <= 1e100);
  if (n_valid < n) check->has_invalid = true;
}
SB_VARIANTS(check_gpairs);

static SEXP call_objective(void *data) {
  const sb_train_event *event = data;
  const sb_booster *booster = event->booster;
  sb_context *ctx = booster->config->ctx;
  int64_t n = booster->rows.n_rows * booster->config->params->n_outputs;
  SEXP margins = PROTECT(Rf_allocVector(REALSXP, n));
  sb_download(&booster->arrays, REAL(margins), sb_get_margins(&booster->arrays, 0), n,
              sizeof(double));
  if (ctx->status == SB_OK) {
    SEXP gpairs = PROTECT(call_fold_hook(event, "compute_gpairs", margins));
    SEXP gradients = PROTECT(sb_get_standard_vector(VECTOR_ELT(gpairs, 0)));
    SEXP hessians = PROTECT(sb_get_standard_vector(VECTOR_ELT(gpairs, 1)));
    gpair_check check = {REAL_RO(gradients), REAL_RO(hessians), n, false};
    (void)sb_parallel_for(ctx, sb_ceil_div(n, CHECK_TASK_GPAIRS), check_gpairs_for[ctx->simd],
                          &check);
    if (check.has_invalid) call_hook(event, "check_gpairs", gpairs);
    sb_set_custom_gpairs(&booster->objective, check.g, check.h);
    UNPROTECT(3);
  }
  UNPROTECT(1);
  return R_NilValue;
}

static SEXP call_metric(void *data) {
  sb_train_event *event = data;
  const sb_evaluator *evaluator = &event->booster->evaluator;
  int64_t n = evaluator->rows[event->eval_set].n_rows * event->booster->config->params->n_outputs;
  SEXP responses = PROTECT(Rf_allocVector(REALSXP, n));
  if (sb_fetch_responses(evaluator, event->eval_set, REAL(responses)) == SB_OK) {
    event->metric_value = Rf_asReal(PROTECT(call_fold_hook(event, "compute_metric", responses)));
    UNPROTECT(1);
  }
  UNPROTECT(1);
  return R_NilValue;
}

static SEXP call_report(void *data) {
  const sb_train_event *event = data;
  return call_hook(event, "report", logs_to_r(event->user_data, event->round));
}

static SEXP call_after_round(void *data) {
  sb_train_event *event = data;
  sb_job *job = event->user_data;
  SEXP state = PROTECT(SB_NEW_LIST("iteration", "logs", "trainer"));
  SET_VECTOR_ELT(state, 0, Rf_ScalarInteger(event->round));
  SET_VECTOR_ELT(state, 1, logs_to_r(job, job->trainer.boosters->n_rounds - 1));
  SET_VECTOR_ELT(state, 2, R_MakeExternalPtr(job, R_NilValue, R_NilValue));
  SET_VECTOR_ELT(job->callback_pins, 0, VECTOR_ELT(state, 2));
  event->should_stop = Rf_asLogical(call_hook(event, "after_round", state)) == TRUE;
  UNPROTECT(1);
  return R_NilValue;
}

static sb_status run_in_r(sb_train_event *event, SEXP (*task)(void *event)) {
  const sb_job *job = event->user_data;
  sb_status status = sb_unwind_protect(job->call, task, event);
  SEXP pointer = VECTOR_ELT(job->callback_pins, 0);
  if (pointer != R_NilValue) R_ClearExternalPtr(pointer);
  return status;
}

static sb_status compute_gpairs(sb_train_event *event) { return run_in_r(event, call_objective); }
static sb_status compute_metric(sb_train_event *event) { return run_in_r(event, call_metric); }
static sb_status report_rounds(sb_train_event *event) { return run_in_r(event, call_report); }
static sb_status run_callbacks(sb_train_event *event) { return run_in_r(event, call_after_round); }

static sb_status update_params(sb_train_event *event) {
  sb_job *job = event->user_data;
  SEXP schedules = sb_get_field(job->call->args, "schedules");
  return sb_apply_schedules(&job->call->ctx, schedules, event->round, &job->params);
}

// The input from which run_trainer() resumes on another device.
static SEXP state_to_r(const sb_job *job) {
  SEXP state = PROTECT(SB_NEW_LIST("fits", "best_score", "n_reported", "should_stop"));
  SET_VECTOR_ELT(state, 0, fits_to_r(job));
  SET_VECTOR_ELT(state, 1, Rf_ScalarReal(job->trainer.loop.best_score));
  SET_VECTOR_ELT(state, 2, Rf_ScalarInteger(job->trainer.loop.n_reported));
  SET_VECTOR_ELT(state, 3, Rf_ScalarLogical(job->trainer.loop.should_stop));
  UNPROTECT(1);
  return state;
}

static sb_snapshot read_snapshot(sb_context *ctx, SEXP fit) {
  int32_t n_rounds = sb_get_int(fit, "nrounds");
  const double *coefficients = sb_get_optional_doubles(ctx, fit, "linear", -1);
  const double **path = coefficients ? SB_NEW(ctx, const double *, n_rounds) : nullptr;
  sb_snapshot model = {.n_rounds = n_rounds,
                       .log = sb_get_optional_doubles(ctx, fit, "log", -1),
                       .bias_history = sb_get_optional_doubles(ctx, fit, "bias_history", -1),
                       .tree_weights = sb_get_optional_doubles(ctx, fit, "tree_weights", -1),
                       .best_weights = sb_get_optional_doubles(ctx, fit, "best_weights", -1),
                       .n_tree_weights = Rf_xlength(sb_get_field(fit, "tree_weights")),
                       .n_best_weights = Rf_xlength(sb_get_field(fit, "best_weights")),
                       .path = path,
                       .n_coefficients = Rf_xlength(sb_get_field(fit, "linear")) / n_rounds};
  for (int32_t i = 0; path && i < n_rounds; i++) path[i] = coefficients + i * model.n_coefficients;
  if (!coefficients) sb_view_complete_trees(ctx, sb_get_field(fit, "trees"), &model.trees);
  return model;
}

static sb_status run_trainer(sb_job *job, SEXP state) {
  if (state == R_NilValue) return sb_trainer_run(&job->trainer, nullptr, nullptr);
  SEXP fits = sb_get_field(state, "fits");
  sb_snapshot *snapshots = SB_NEW(&job->call->ctx, sb_snapshot, LENGTH(fits));
  for (int i = 0; snapshots && i < LENGTH(fits); i++)
    snapshots[i] = read_snapshot(&job->call->ctx, VECTOR_ELT(fits, i));
  SB_TRY(job->call->ctx.status);
  sb_loop_state loop = {.best_round = sb_get_int(VECTOR_ELT(fits, 0), "best_round"),
                        .best_score = sb_get_double(state, "best_score"),
                        .n_reported = sb_get_int(state, "n_reported"),
                        .should_stop = sb_get_int(state, "should_stop")};
  return sb_trainer_run(&job->trainer, &loop, snapshots);
}

// If training fails or is interrupted, the R function `save_state` receives the completed rounds.
SEXP ffi_train(sb_call *call) {
  sb_job *job = sb_create_job(call, false);
  if (!job) return R_NilValue;
  job->callback_pins = PROTECT(Rf_allocVector(VECSXP, 1));
  job->config.callbacks = (sb_train_callbacks){
      .user_data = job,
      .update_params = update_params,
      .compute_gpairs = compute_gpairs,
      .compute_metric = compute_metric,
      .report_rounds = sb_get_field(call->args, "report") == R_NilValue ? nullptr : report_rounds,
      .after_round = run_callbacks,
      .after_round_period = sb_get_int(call->args, "callback_every")};
  (void)run_trainer(job, sb_get_field(call->args, "state"));
  UNPROTECT(1);
  sb_trainer_close(&job->trainer);
  if (call->ctx.status == SB_OK) return fits_to_r(job);
  if (job->trainer.has_started && job->trainer.boosters->n_rounds > 0)
    sb_call_r_function(sb_get_field(call->args, "save_state"), state_to_r(job));
  return R_NilValue;
}

// A uniform random key for each of `n` rows. Their order assigns the rows to folds.
SEXP ffi_draw_fold_keys(SEXP seed, SEXP n) {
  SEXP draws = Rf_allocVector(REALSXP, Rf_asInteger(n));
  uint64_t key = sb_make_rng_key((uint64_t)(int64_t)REAL_RO(seed)[0], SB_RNG_FOLDS, 0);
  double *values = REAL(draws);
  for (R_xlen_t i = 0, end = XLENGTH(draws); i < end; i++)
    values[i] = sb_draw_uniform(key, (uint64_t)i);
  return draws;
}
