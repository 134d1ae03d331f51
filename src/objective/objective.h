// The input from which a backend computes gradient pairs. A pointwise loss needs only the labels.
// Cox's loss, the ranking losses and custom objectives precompute the pairs of all rows.
#pragma once

#include "backend/row_info.h"
#include "common/params.h"

typedef struct {
  const sb_arrays *arrays;
  const sb_params *params;
  const sb_row_info *rows;
  const sb_loss_params *loss_params;  // in backend memory, for metrics
  const sb_loss_params *host_loss_params;
  sb_loss_input input;
  sb_weight_stats weight_stats;  // of input.weight
  double *gpairs;                // precomputed, in backend memory: all g, then all h; or null

  sb_rank_args ranking;
  // Position bias, on the host: after the last completed round, and after the current one.
  double *bias, *next_bias;
  int64_t *costs;
} sb_objective_state;

// Whether the objective needs the rows sorted by label.
static inline bool sb_loss_needs_order(const sb_params *params) {
  return !params->custom && sb_needs_all_rows(params->loss);
}

// Backend bytes for precomputed gradient pairs. Adds the loss's requirements to `scratch`.
int64_t sb_get_objective_bytes(const sb_params *params, const sb_dataset *data,
                               sb_scratch_size *scratch);

// The caller sets the first three fields, and `bias` if the initial model has one. If `rows` has no
// label order, as in a shard, the caller must also supply any precomputed gradient pairs.
sb_status sb_objective_open(sb_objective_state *objective, const sb_dataset *data,
                            const sb_loss_params *loss_params);

// Updates `input` for the current margins.
sb_status sb_objective_update(sb_objective_state *objective, int64_t round);

// Uploads a custom objective's gradient pairs to `input`.
void sb_set_custom_gpairs(const sb_objective_state *objective, const double *g, const double *h);

// Computes the backend's gradient pairs from `input`, and fails if they have overflowed.
sb_status sb_compute_gradients(const sb_objective_state *objective, const sb_backend *backend,
                               void *state, int64_t round, sb_gradient_range *ranges);

sb_status sb_fail_diverged(sb_context *ctx, int64_t round);

// cox.c. The metric is the mean negative log partial likelihood per event.
constexpr int SB_COX_COLUMNS = 5;
void sb_compute_cox_gpairs(const sb_arrays *arrays, const sb_row_info *rows, double *gpairs);
double sb_evaluate_cox(const sb_arrays *arrays, const sb_row_info *rows);

// lambdarank.c
constexpr int SB_RANKING_COLUMNS = 10;
int32_t sb_count_biased_positions(const sb_params *params, const sb_dataset *data);
sb_status sb_ranking_open(sb_objective_state *objective, const sb_dataset *data);
void sb_compute_rank_gpairs(sb_objective_state *objective, int64_t round);
// Call when a round has completed.
void sb_commit_position_bias(sb_objective_state *objective);
