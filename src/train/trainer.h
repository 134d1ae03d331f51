// The training loop: it runs one booster, or one for each fold in lockstep, with early stopping on
// the mean of their last metric.
#pragma once

#include "train/booster.h"

// The state of the loop between rounds.
typedef struct {
  int32_t best_round;  // from 1, including the initial model's rounds; 0 if there is none
  double best_score;
  int32_t n_reported;  // rounds passed to `report_rounds`
  bool should_stop;
} sb_loop_state;

typedef struct {
  const sb_train_config *config;
  sb_booster *boosters;  // one for each fold
  sb_loop_state loop;
  bool has_started;  // all boosters are open, and any snapshots are restored
} sb_trainer;

// Creates the boosters and plans their memory. Call sb_trainer_close() even if this fails.
sb_status sb_trainer_init(const sb_train_config *config, sb_trainer *trainer);

// Trains. To resume a failed run, pass its `loop` and a snapshot for each fold; else null for both.
sb_status sb_trainer_run(sb_trainer *trainer, const sb_loop_state *loop,
                         const sb_snapshot *snapshots);

// Idempotent. The completed rounds can still be exported afterwards.
void sb_trainer_close(sb_trainer *trainer);
