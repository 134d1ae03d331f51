// A training job, as read from the argument list that run_job() in R/train-boost.R builds.
#pragma once

#include "rapi/sexp_convert.h"
#include "train/trainer.h"

typedef struct {
  sb_call *call;
  sb_params params;
  sb_cuts cuts;
  sb_train_config config;
  sb_trainer trainer;
  SEXP callback_pins;  // protects the external pointer that `after_round` receives
} sb_job;

// Reads the call's arguments and plans the boosters. The job belongs to the call's context, and the
// call's cleanup closes its trainer. Returns null on failure.
sb_job *sb_create_job(sb_call *call, bool is_dry_run);

// Includes gains, covers and weights. The trees must have been validated, or built by the core.
void sb_view_complete_trees(sb_context *ctx, SEXP trees, sb_model *model);

// params.c. Both fail on a missing or unknown field name.
sb_status sb_read_params(sb_context *ctx, SEXP list, sb_params *params);
// `schedules` has a vector for each scheduled parameter, with a value for each `round`.
sb_status sb_apply_schedules(sb_context *ctx, SEXP schedules, int32_t round, sb_params *params);

// linear.c. Plans the design matrix of `dataset`, which keeps a pointer to `iterator`.
sb_status sb_read_design(sb_call *call, SEXP dataset, sb_r_iterator *iterator,
                         sb_design_matrix *design);
