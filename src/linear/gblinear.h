// The linear booster. A round is one epoch of elastic-net coordinate descent on the gradient pairs
// in the row state, after which it sets the margins there.
//
// Coefficients are laid out [output][term]. Term 0 is the bias, which excludes the intercept.
#pragma once

#include "backend/memory_plan.h"
#include "backend/time_estimate.h"
#include "common/weight_stats.h"
#include "linear/schedule.h"

typedef struct sb_linear sb_linear;

// All that it points to must outlive the booster.
typedef struct {
  const sb_params *params;
  const sb_design_matrix *designs;  // for each dataset; shared by all folds
  const sb_dataset *datasets;       // for their weights and base margins
  int32_t n_datasets;
  int device;
  bool is_distributed;           // the datasets are this MPI rank's rows
  void *row_state;               // the state of the backend on `device`
  sb_weight_stats weight_stats;  // of the training rows of all ranks
  sb_budget budget;              // available to this booster, excluding the design matrices
  // Null, or an open booster with the same data, device and number of outputs. The two share the
  // GPU's copy of the data and the scratch, so `data_owner` must be closed last.
  const sb_linear *data_owner;
  const double *init_coefficients;  // null for zeros
  const double *init_path;          // the last `n_init_rounds` rounds of the initial model
  int64_t n_init_rounds;
  const double *intercept;
} sb_linear_config;

// The terms of an accelerated epoch, in which the bias recurs.
typedef struct {
  int32_t *terms, n_terms;
  sb_schedule schedule;
} sb_term_order;

// The operations of a device. An epoch is `begin`, calls of `run` or `run_greedy`, and `finish`.
typedef struct {
  // `*state` must be closed even if this fails.
  sb_status (*open)(const sb_linear *linear, void **state, sb_schedule_config *config);
  void (*close)(void *state);
  // Copies the booster's coefficients and update parameters, and the gradient pairs.
  sb_status (*begin)(void *state);
  // Runs the jobs for n outputs. `slots` is [output][slot], or null. It is an input if the schedule
  // is `update_only`, and otherwise an output.
  sb_status (*run)(void *state, const sb_schedule *schedule, int32_t first_output, int32_t n,
                   sb_coord_slot *slots);
  // As sb_run_greedy_on_host(), where `sum_schedule` has all active terms and all are resident.
  sb_status (*run_greedy)(sb_linear *linear, int32_t n_steps);
  // Returns the coefficients, and for each output whether a gradient exceeded `g_bound`.
  sb_status (*finish)(void *state, double *coefficients, int64_t *overflowed);
  sb_status (*set_margins)(void *state, int32_t dataset);
} sb_linear_backend;

struct sb_linear {
  sb_context *ctx;
  sb_linear_config config;
  const sb_design_matrix *train;
  int32_t n_terms, n_outputs;
  int64_t n_coefficients;
  double *coefficients;
  double **path;  // the coefficients after each round
  int32_t n_rounds;

  const sb_linear_backend *backend;
  void *state;
  sb_schedule_config schedule_config;
  int64_t spare_bytes;  // of host memory
  int bits;             // of each limb of a sum
  double *units;        // 0 for a term that has no value in a row of positive weight
  sb_update_params *update_params;
  int64_t *overflowed;
  int32_t *active, n_active;  // the terms that have a unit, the bias first
  int32_t *order;
  sb_schedule schedule, sum_schedule;
  int64_t n_schedules;   // the number made so far by schedule_terms()
  sb_coord_slot *slots;  // for each active term after the bias
  sb_sort_item *ranked;

  // With acceleration:
  struct sb_term_moments *moments;
  sb_term_order full_order, active_order;

  // With MPI:
  double *epoch_coefficients;  // updated during an epoch
  sb_coord_slot *step_slots;
  sb_coord_gradient *gradients;
};

extern const sb_linear_backend sb_cpu_linear_backend;
// Null in a build without CUDA.
const sb_linear_backend *sb_get_cuda_linear_backend();

// Sets every dataset's margins. `*linear` must be closed even if this fails.
sb_status sb_linear_open(sb_context *ctx, const sb_linear_config *config, sb_linear **result);

// `round` counts from 0, including the initial model's rounds. The gradient pairs are unchanged.
sb_status sb_linear_run_epoch(sb_linear *linear, int64_t round, const sb_gradient_range *ranges,
                              bool *has_converged);

// If `round` starts from extrapolated coefficients, sets those and their training margins. The
// caller then computes the gradient pairs, and calls sb_linear_try_epoch().
sb_status sb_linear_extrapolate(sb_linear *linear, int64_t round, bool *is_extrapolated);

// As sb_linear_run_epoch(), if the extrapolation shortened the step. Otherwise it restores the last
// round's coefficients and margins, and the round remains to be run.
sb_status sb_linear_try_epoch(sb_linear *linear, int64_t round, const sb_gradient_range *ranges,
                              bool *is_accepted, bool *has_converged);

// For every output, `n_steps` times: updates the term with the largest step, by calls of `run`.
sb_status sb_run_greedy_on_host(sb_linear *linear, int32_t n_steps);

// Copies `n_rounds` rounds of another booster's `path`, and sets the margins.
sb_status sb_linear_restore_path(sb_linear *linear, const double *const *path, int32_t n_rounds);

// Idempotent, and accepts null. Host memory, including the path, belongs to the context.
void sb_linear_close(sb_linear *linear);

// reduce.c: collectives over the MPI ranks.
sb_status sb_allreduce_units(sb_linear *linear);
sb_status sb_allreduce_slots(sb_linear *linear, const int32_t *terms, int32_t n_terms,
                             int32_t output, int32_t n_outputs, sb_coord_slot *slots);
sb_status sb_update_distributed(sb_linear *linear, const int32_t *term, int32_t output,
                                int32_t n_outputs);

// The host bytes that a booster allocates when it opens, and the minimum that it needs on a GPU.
int64_t sb_get_linear_host_bytes(const sb_design_matrix *train, const sb_params *params);
int64_t sb_get_linear_device_bytes(const sb_design_matrix *train, int32_t n_outputs);

sb_time_estimate sb_estimate_linear_time(const sb_params *params, const sb_workload *workload);

static inline sb_linear_model sb_get_linear_model(const sb_linear *linear, int32_t dataset) {
  sb_linear_model model = {linear->n_outputs, linear->coefficients, linear->config.intercept,
                           linear->config.datasets[dataset].base_margin};
  return model;
}
