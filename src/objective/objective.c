// Builds the sb_loss_input of a backend, and updates it each round.
#include "objective/objective.h"

int64_t sb_get_objective_bytes(const sb_params *params, const sb_dataset *data,
                               sb_scratch_size *scratch) {
  int64_t n_rows = data->matrix.n_rows;
  int32_t n_columns = params->loss == SB_COX ? SB_COX_COLUMNS : SB_RANKING_COLUMNS;
  if (sb_loss_needs_order(params)) sb_require_scratch(scratch, n_rows, n_columns, true);
  if (!sb_has_precomputed_gpairs(params)) return 0;
  return 8 * n_rows * (2 * params->n_outputs + params->custom) + 8LL * data->n_queries;
}

// Custom gradient pairs are already weighted, so only the weights of 0 remain to be applied.
static const double *share_weight_mask(const sb_arrays *arrays, const sb_dataset *data) {
  double *mask = SB_NEW(arrays->ctx, double, data->matrix.n_rows);
  for (int64_t i = 0; mask && i < data->matrix.n_rows; i++) mask[i] = data->weight[i] > 0;
  return SB_SHARE(arrays, mask, data->matrix.n_rows);
}

sb_status sb_objective_open(sb_objective_state *objective, const sb_dataset *data,
                            const sb_loss_params *loss_params) {
  const sb_arrays *arrays = objective->arrays;
  const sb_params *params = objective->params;
  const sb_row_info *rows = objective->rows;
  int32_t n_outputs = params->n_outputs;
  objective->host_loss_params = loss_params;
  objective->loss_params = SB_SHARE(arrays, loss_params, n_outputs);
  objective->input = (sb_loss_input){params->loss, objective->loss_params, rows->label,
                                     rows->n_rows, rows->weight};
  objective->weight_stats = rows->weight_stats;
  if (params->custom)
    objective->weight_stats = sb_get_weight_stats(nullptr, rows->weight_stats.n_positive);
  if (!sb_has_precomputed_gpairs(params)) return arrays->ctx->status;
  sb_loss_params *readers = SB_NEW(arrays->ctx, sb_loss_params, n_outputs);
  SB_TRY(arrays->ctx->status);
  for (int32_t k = 0; k < n_outputs; k++) {
    readers[k] = (sb_loss_params){.loss = SB_PRECOMPUTED,
                                  .label_column = k,
                                  .second_column = n_outputs + k,
                                  .scale = 1,
                                  .positive_scale = 1,
                                  .min_magnitude = loss_params[k].min_magnitude};
  }
  objective->gpairs = SB_NEW_ARRAY(arrays, double, 2 * rows->n_rows * n_outputs);
  objective->input = (sb_loss_input){
      SB_PRECOMPUTED, SB_SHARE(arrays, readers, n_outputs), objective->gpairs, rows->n_rows,
      params->custom && data->weight ? share_weight_mask(arrays, data) : rows->weight};
  bool is_ranking = !params->custom && sb_has_flag(params->loss, SB_LAMBDARANK) && rows->by_label;
  return is_ranking ? sb_ranking_open(objective, data) : arrays->ctx->status;
}

void sb_set_custom_gpairs(const sb_objective_state *objective, const double *g, const double *h) {
  int64_t n = objective->rows->n_rows * objective->params->n_outputs;
  sb_upload(objective->arrays, objective->gpairs, g, n, sizeof *g);
  sb_upload(objective->arrays, objective->gpairs + n, h, n, sizeof *h);
}

sb_status sb_objective_update(sb_objective_state *objective, int64_t round) {
  const sb_params *params = objective->params;
  if (params->custom) return SB_OK;
  if (params->loss == SB_COX)
    sb_compute_cox_gpairs(objective->arrays, objective->rows, objective->gpairs);
  if (sb_has_flag(params->loss, SB_LAMBDARANK)) sb_compute_rank_gpairs(objective, round);
  return objective->arrays->ctx->status;
}

sb_status sb_fail_diverged(sb_context *ctx, int64_t round) {
  return sb_fail(ctx, SB_ERROR_PARAM,
                 "Training diverged in round %.0f. Lower `eta`, or set `max_delta_step`.",
                 (double)round + 1);
}

sb_status sb_compute_gradients(const sb_objective_state *objective, const sb_backend *backend,
                               void *state, int64_t round, sb_gradient_range *ranges) {
  SB_TRY(backend->gradient.compute_gradients(state, &objective->input, ranges));
  for (int32_t k = 0; k < objective->params->n_outputs; k++) {
    if (sb_max_i64(ranges[k].max_g, ranges[k].max_h) > sb_abs_bits(1e250))
      return sb_fail_diverged(objective->arrays->ctx, round);
  }
  return SB_OK;
}
