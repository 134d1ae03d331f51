// The loop over rounds and folds, early stopping, and the heap limit of a training run.
#include "train/trainer.h"

#include "collective/communicator.h"

constexpr double REPORT_INTERVAL_SECONDS = 0.2;
constexpr int64_t SMALL_ARRAY_BYTES = 48 << 10;  // a booster's arrays that are too small to spill

static void limit_heap(const sb_booster *booster) {
  const sb_train_config *config = booster->config;
  sb_budget budget = config->budget;
  int64_t bytes = sb_get_heap_budget(budget) - booster->plan.bin_bytes;
  if (budget.spill_directory) bytes -= SMALL_ARRAY_BYTES * config->n_folds;
  // A higher limit also moves data from disk to memory, so only a quarter of the increase is free.
  double sufficient_bytes =
      (double)(budget.host + config->ctx->unplanned_bytes) + 4 * booster->spillable_bytes;
  sb_limit_heap(config->ctx, (sb_heap_limit){bytes, budget.spill_directory, sufficient_bytes});
}

sb_status sb_trainer_init(const sb_train_config *config, sb_trainer *trainer) {
  sb_booster *boosters = SB_ZEROS(config->ctx, sb_booster, config->n_folds);
  *trainer = (sb_trainer){.config = config, .boosters = boosters};
  SB_TRY(config->ctx->status);
  config->ctx->unplanned_bytes = config->caller_bytes;
  for (int32_t fold = 0; fold < config->n_folds; fold++) {
    SB_TRY(sb_booster_init(config, boosters, fold));
    SB_TRY(boosters->ops->plan(&boosters[fold]));
  }
  limit_heap(boosters);
  return SB_OK;
}

void sb_trainer_close(sb_trainer *trainer) {
  for (int32_t fold = trainer->boosters ? trainer->config->n_folds : 0; fold-- > 0;)
    sb_booster_close(&trainer->boosters[fold]);
}

static int32_t count_total_rounds(const sb_trainer *trainer) {
  return trainer->config->init_model.n_rounds + trainer->boosters->n_rounds;
}

static sb_status evaluate_folds(const sb_trainer *trainer, double *mean_score) {
  double sum = 0;
  for (int32_t fold = 0; fold < trainer->config->n_folds; fold++) {
    double score = 0;
    SB_TRY(sb_booster_evaluate(&trainer->boosters[fold], &score));
    sum += score;
  }
  *mean_score = sum / trainer->config->n_folds;
  return trainer->config->ctx->status;
}

// The initial model's best round is kept only if its last score is reproduced, because the
// evaluation data may have changed.
static sb_status continue_early_stopping(sb_trainer *trainer) {
  const sb_init_model *init_model = &trainer->config->init_model;
  double score = 0;
  if (init_model->best_round == 0) return SB_OK;
  SB_TRY(evaluate_folds(trainer, &score));
  if (score != init_model->last_score) return SB_OK;
  trainer->loop.best_round = init_model->best_round;
  trainer->loop.best_score = init_model->best_score;
  return SB_OK;
}

static void update_early_stopping(sb_trainer *trainer, int32_t round, double score) {
  const sb_train_config *config = trainer->config;
  sb_loop_state *loop = &trainer->loop;
  if (config->early_stopping_rounds == 0) return;
  bool is_better = config->maximize ? score > loop->best_score : score < loop->best_score;
  if (loop->best_round == 0 || is_better) {
    loop->best_round = round;
    loop->best_score = score;
  }
  loop->should_stop |= round - loop->best_round >= config->early_stopping_rounds;
}

static sb_status invoke_callback(sb_trainer *trainer, sb_train_callback callback, int32_t round) {
  sb_train_event event = {.user_data = trainer->config->callbacks.user_data, .round = round};
  sb_status status = callback ? callback(&event) : trainer->config->ctx->status;
  trainer->loop.should_stop |= event.should_stop;
  return status;
}

static sb_status run_round(sb_trainer *trainer) {
  const sb_train_config *config = trainer->config;
  sb_booster *boosters = trainer->boosters;
  int32_t round = count_total_rounds(trainer);
  bool has_converged = true;
  double score = 0;
  SB_TRY(invoke_callback(trainer, config->callbacks.update_params, boosters->n_rounds));
  for (int32_t fold = 0; fold < config->n_folds; fold++) {
    SB_TRY(boosters->ops->boost_round(&boosters[fold], round));
    has_converged &= boosters[fold].has_converged;
  }
  SB_TRY(evaluate_folds(trainer, &score));
  trainer->loop.should_stop = has_converged;
  update_early_stopping(trainer, round + 1, score);
  for (int32_t fold = 0; fold < config->n_folds; fold++)
    sb_booster_commit(&boosters[fold], trainer->loop.best_round == round + 1);
  config->ctx->progress = (double)boosters->n_rounds / config->n_rounds;
  return SB_OK;
}

// If the callback stops or fails on one MPI rank, the all-reduce stops all ranks.
static sb_status run_after_round(sb_trainer *trainer) {
  const sb_train_config *config = trainer->config;
  int32_t period = config->callbacks.after_round_period;
  int32_t round = count_total_rounds(trainer);
  if (period <= 0 || round % period != 0) return SB_OK;
  sb_status status = invoke_callback(trainer, config->callbacks.after_round, round);
  int64_t should_stop = trainer->loop.should_stop;
  if (config->devices.is_distributed) status = sb_allreduce_max(config->ctx, &should_stop, 1);
  trainer->loop.should_stop = should_stop;
  return status;
}

static sb_status report_rounds(sb_trainer *trainer) {
  int32_t first_round = trainer->loop.n_reported;
  trainer->loop.n_reported = trainer->boosters->n_rounds;
  if (first_round == trainer->loop.n_reported) return trainer->config->ctx->status;
  return invoke_callback(trainer, trainer->config->callbacks.report_rounds, first_round);
}

sb_status sb_trainer_run(sb_trainer *trainer, const sb_loop_state *loop,
                         const sb_snapshot *snapshots) {
  const sb_train_config *config = trainer->config;
  sb_booster *boosters = trainer->boosters;
  int32_t n_folds = config->n_folds;
  for (int32_t fold = 0; fold < n_folds; fold++) SB_TRY(sb_open_row_state(&boosters[fold]));
  for (int32_t fold = 0; fold < n_folds; fold++) SB_TRY(boosters->ops->open(&boosters[fold]));
  for (int32_t d = 0; d < config->n_datasets; d++)
    sb_page_file_evict(config->datasets[d].margin_file);
  for (int32_t fold = 0; loop && fold < n_folds; fold++)
    SB_TRY(sb_booster_restore(&boosters[fold], &snapshots[fold]));
  if (loop) trainer->loop = *loop;
  if (!loop) SB_TRY(continue_early_stopping(trainer));
  trainer->has_started = true;

  double next_report_time = 0;
  while (boosters->n_rounds < config->n_rounds && !trainer->loop.should_stop) {
    SB_TRY(run_round(trainer));
    SB_TRY(run_after_round(trainer));
    if (sb_get_time() < next_report_time) continue;
    SB_TRY(report_rounds(trainer));
    next_report_time = sb_get_time() + REPORT_INTERVAL_SECONDS;
  }
  return report_rounds(trainer);
}
