// Runs the kernels of math/lambdarank.h, and estimates the position bias.
#include "objective/objective.h"

// With sampled pairs, the number of display positions whose bias is estimated.
constexpr int SAMPLED_POSITIONS = 32;
// Lambdas are divided by the biases, so a position with a cost near 0 needs a bound.
constexpr double MIN_BIAS = 0.01;
constexpr double MAX_BIAS = 100;

int32_t sb_count_biased_positions(const sb_params *params, const sb_dataset *data) {
  int32_t max_size = params->rank.unbiased ? sb_get_max_query_size(data) : 0;
  return (int32_t)sb_min_i64(max_size,
                             params->rank.sample_pairs ? SAMPLED_POSITIONS : params->rank.n_pairs);
}

static sb_status open_bias(sb_objective_state *objective, int32_t n_biased) {
  sb_context *ctx = objective->arrays->ctx;
  int64_t n = 2LL * n_biased;
  objective->next_bias = SB_NEW(ctx, double, n);
  objective->costs = SB_NEW(ctx, int64_t, n);
  if (!objective->bias) {
    objective->bias = SB_NEW(ctx, double, n);
    for (int64_t i = 0; objective->bias && i < n; i++) objective->bias[i] = 1;
  }
  objective->ranking.n_biased = n_biased;
  objective->ranking.bias = SB_NEW_ARRAY(objective->arrays, double, n);
  objective->ranking.costs = SB_NEW_ARRAY(objective->arrays, int64_t, n);
  return ctx->status;
}

sb_status sb_ranking_open(sb_objective_state *objective, const sb_dataset *data) {
  const sb_arrays *arrays = objective->arrays;
  const sb_row_info *rows = objective->rows;
  const sb_rank_params *params = &objective->params->rank;
  void *const *scratch = arrays->scratch;
  sb_loss loss = objective->params->loss;
  objective->ranking = (sb_rank_args){.loss = loss,
                                      .exp_gain = params->exp_gain,
                                      .score_normalization = params->score_normalization,
                                      .normalization = params->normalization,
                                      .sample_pairs = params->sample_pairs,
                                      .n_pairs = params->n_pairs,
                                      .weight_scale = 1 / rows->query_weight,
                                      .groups = rows->groups,
                                      .label = rows->label,
                                      .weight = rows->weight,
                                      .discount = rows->discount,
                                      .order = arrays->order,
                                      .by_label = rows->by_label,
                                      .ties = rows->ties,
                                      .query_scale = SB_NEW_ARRAY(arrays, double, rows->groups.n),
                                      .factor = scratch[0],
                                      .score = scratch[1],
                                      .odds = scratch[2],
                                      .gain = scratch[3],
                                      .delta_term = scratch[4],
                                      .front_term = scratch[loss == SB_RANK_MAP ? 5 : 4],
                                      .g = scratch[6],
                                      .h = scratch[7],
                                      .lambda_sum = scratch[8],
                                      .position = scratch[9],
                                      .out_g = objective->gpairs,
                                      .out_h = objective->gpairs + rows->n_rows};
  SB_RUN_ITEMS(arrays, sb_calc_query_scale, &objective->ranking, rows->groups.n, rows->n_rows);
  int32_t n_biased = sb_count_biased_positions(objective->params, data);
  return n_biased > 0 ? open_bias(objective, n_biased) : arrays->ctx->status;
}

// A position's bias is its cost relative to the first position's, regularized towards 1.
static void estimate_bias(sb_objective_state *objective) {
  int64_t n = objective->ranking.n_biased;
  sb_download(objective->arrays, objective->costs, objective->ranking.costs, 2 * n,
              sizeof(int64_t));
  double power = 1 / (1 + objective->params->rank.bias_norm);
  for (int64_t i = 0; i < 2 * n; i++) {
    double cost = (double)objective->costs[i];
    double first = (double)objective->costs[i < n ? 0 : n];
    double bias = objective->bias[i];
    if (cost > 0 && first > 0)
      bias = sb_clamp(sb_exp(power * sb_log(cost / first)), MIN_BIAS, MAX_BIAS);
    objective->next_bias[i] = bias;
  }
}

void sb_compute_rank_gpairs(sb_objective_state *objective, int64_t round) {
  const sb_arrays *arrays = objective->arrays;
  sb_rank_args *ranking = &objective->ranking;
  int64_t n = objective->rows->n_rows;
  int64_t n_biases = 2LL * ranking->n_biased;
  ranking->margin = sb_get_margins(arrays, 0);
  ranking->key = sb_make_rng_key(objective->params->seed, SB_RNG_PAIRS, round);
  if (n_biases > 0) {
    memset(objective->costs, 0, (size_t)n_biases * sizeof(int64_t));
    sb_upload(arrays, ranking->costs, objective->costs, n_biases, sizeof(int64_t));
    sb_upload(arrays, (double *)ranking->bias, objective->bias, n_biases, sizeof(double));
  }
  sb_sort_rows(arrays, (sb_sort_args){ranking->margin, n, true, ranking->groups, arrays->order});
  SB_RUN_ROWS(arrays, sb_init_documents, ranking, n);
  if (ranking->loss == SB_RANK_MAP)
    SB_RUN_ITEMS(arrays, sb_calc_map_terms, ranking, ranking->groups.n, n);
  if (ranking->sample_pairs) {
    SB_RUN_ITEMS(arrays, sb_calc_sampled_lambdas, ranking, n, n * sb_ceil_div(ranking->n_pairs, 4));
  } else {
    SB_RUN_ITEMS(arrays, sb_calc_top_lambdas, ranking, n,
                 n * sb_min_i64(sb_ceil_div(ranking->n_pairs, 8), 64));
    if (n_biases > 0) SB_RUN_ROWS(arrays, sb_add_document_costs, ranking, n);
  }
  SB_RUN_ITEMS(arrays, sb_calc_query_factor, ranking, ranking->groups.n, n);
  SB_RUN_ROWS(arrays, sb_store_rank_gpair, ranking, n);
  if (n_biases > 0) estimate_bias(objective);
}

void sb_commit_position_bias(sb_objective_state *objective) {
  size_t n_biases = 2 * (size_t)objective->ranking.n_biased;
  if (n_biases > 0) memcpy(objective->bias, objective->next_bias, n_biases * sizeof(double));
}
