// A node's step comes from its rows' full-precision gradient sums, or a quantile of their
// residuals. Monotone constraints then bound the steps top-down, independently of the split search.
#include "tree/leaf_values.h"

#include "tree/leaf_safeguard.h"

constexpr int QUANTILE_COLUMNS = 3;

int64_t sb_get_leaves_bytes(const sb_params *params, int64_t n_rows, sb_scratch_size *scratch) {
  if (!sb_has_quantile_leaves(params)) return 0;
  sb_require_scratch(scratch, n_rows, QUANTILE_COLUMNS, true);
  return n_rows * params->n_outputs * (int64_t)sizeof(int32_t);
}

static sb_gpair get_node_gpair(const sb_leaves *leaves, int32_t id) {
  const sb_tree_plan *plan = &leaves->grower->plans[leaves->grower->nodes[id].tree];
  return sb_make_gpair(sb_sum_to_double(leaves->sums[id].g, plan->g_sum),
                       sb_sum_to_double(leaves->sums[id].h, plan->h_sum));
}

// Node k is the root of output k.
static void compute_newton_steps(sb_leaves *leaves, const sb_gradient_range *ranges) {
  const sb_grower *grower = leaves->grower;
  for (int32_t id = grower->n_nodes; id-- > 0;) {
    int32_t left = grower->nodes[id].left;
    if (left < 0) continue;
    leaves->sums[id] = leaves->sums[left];
    sb_leaf_sum_merge(&leaves->sums[id], leaves->sums[left + 1]);
  }
  for (int32_t id = 0; id < grower->n_nodes; id++) {
    int32_t output = grower->nodes[id].tree;
    sb_split_params split = sb_get_split_params(
        grower->params, &leaves->objective->host_loss_params[output], &ranges[output]);
    sb_gpair sums = get_node_gpair(leaves, id);
    leaves->cover[id] = sums.h;
    leaves->weight[id] = sb_compute_leaf_weight(grower->params, &split, sums,
                                                get_node_gpair(leaves, output), id == output);
  }
}

static sb_status upload_merged_leaves(sb_leaves *leaves) {
  const sb_grower *grower = leaves->grower;
  const sb_arrays *arrays = leaves->objective->arrays;
  if (grower->n_nodes > leaves->capacity) {
    leaves->capacity = 2LL * grower->n_nodes;
    leaves->merged_leaf = SB_NEW_ARRAY(arrays, int32_t, leaves->capacity);
    leaves->quantiles = SB_NEW_ARRAY(arrays, double, leaves->capacity);
  }
  int32_t *merged = SB_RESERVE(grower->ctx, leaves->host_merged_leaf, grower->n_nodes);
  SB_TRY(grower->ctx->status);
  for (int32_t id = 0; id < grower->n_nodes; id++) merged[id] = id;
  for (int32_t id = 0; id < grower->n_nodes; id++) {
    int32_t left = grower->nodes[id].left;
    if (left >= 0 && grower->node_states[id].pruned) merged[left] = merged[left + 1] = merged[id];
  }
  sb_upload(arrays, leaves->merged_leaf, merged, grower->n_nodes, sizeof *merged);
  return grower->ctx->status;
}

// Sets the steps of one tree's leaves.
static sb_status select_quantiles(sb_leaves *leaves, int32_t tree, double *quantiles) {
  const sb_grower *grower = leaves->grower;
  const sb_arrays *arrays = leaves->objective->arrays;
  const sb_row_info *rows = leaves->objective->rows;
  const sb_params *params = grower->params;
  int64_t n = rows->n_rows;
  sb_quantile_args args = {
      .n_rows = n,
      .margin = sb_get_margins(arrays, 0) + tree * n,
      .label = rows->label + (rows->n_labels > 1 ? tree * n : 0),
      .weight = rows->weight,
      .alpha = params->loss_parameters[tree],
      .weight_scale = sb_get_scale(rows->weight_stats.max, sb_get_term_bits(n)),
      .sample = grower->sample,
      .row_leaf = leaves->row_leaf + tree * n,
      .merged_leaf = leaves->merged_leaf,
      .leaf = arrays->scratch[0],
      .residual = arrays->scratch[1],
      .order = arrays->order,
      .weight_sum = arrays->scratch[2],
      .values = leaves->quantiles};
  SB_RUN_ROWS(arrays, sb_store_residual, &args, n);
  sb_row_groups groups = {.row_group = args.leaf, .n = grower->n_nodes};
  sb_sort_rows(arrays, (sb_sort_args){args.residual, n, false, groups, arrays->order});
  SB_RUN_ROWS(arrays, sb_store_weight, &args, n);
  sb_prefix_sum(arrays, args.weight_sum, n, 1, false);
  SB_RUN_ITEMS(arrays, sb_select_quantile, &args, grower->n_nodes, 100LL * grower->n_nodes);
  sb_download(arrays, quantiles, args.values, grower->n_nodes, sizeof *quantiles);
  SB_TRY(grower->ctx->status);
  double limit = sb_get_unscaled_params(params).max_delta_step;
  for (int32_t id = 0; id < grower->n_nodes; id++) {
    if (grower->nodes[id].tree == tree)
      leaves->weight[id] = sb_is_nan(quantiles[id]) ? 0 : sb_clamp(quantiles[id], -limit, limit);
  }
  return SB_OK;
}

// An internal node gets the cover-weighted mean of its children.
static sb_status compute_quantile_steps(sb_leaves *leaves, const sb_trees *trees) {
  const sb_grower *grower = leaves->grower;
  int64_t n_rows = leaves->objective->rows->n_rows;
  int32_t n_outputs = grower->params->n_outputs;
  int64_t count = n_rows * n_outputs;
  if (!leaves->row_leaf) leaves->row_leaf = SB_NEW_ARRAY(leaves->objective->arrays, int32_t, count);
  SB_TRY(upload_merged_leaves(leaves));
  SB_TRY(grower->backend->tree.find_leaves(grower->state, 0, trees, leaves->row_leaf, n_rows));
  double *quantiles = SB_NEW(grower->ctx, double, grower->n_nodes);
  for (int32_t tree = 0; tree < n_outputs; tree++)
    SB_TRY(select_quantiles(leaves, tree, quantiles));
  sb_free(grower->ctx, quantiles);
  for (int32_t id = grower->n_nodes; id-- > 0;) {
    int32_t left = grower->nodes[id].left;
    if (left < 0 || grower->node_states[id].pruned || leaves->cover[id] == 0) continue;
    double ratio = leaves->cover[left] / leaves->cover[id];
    leaves->weight[id] = ratio * leaves->weight[left] + (1 - ratio) * leaves->weight[left + 1];
  }
  return SB_OK;
}

static void apply_monotone_bounds(sb_leaves *leaves) {
  const sb_grower *grower = leaves->grower;
  double *step = leaves->weight;
  for (int32_t id = 0; id < grower->n_nodes; id++) {
    const sb_node *node = &grower->nodes[id];
    if (node->depth == 0) leaves->bounds[id] = (sb_bounds){-INFINITY, INFINITY};
    sb_bounds bounds = leaves->bounds[id];
    step[id] = sb_clamp(step[id], bounds.lower, bounds.upper);
    if (node->left < 0) continue;
    sb_get_child_bounds(bounds, grower->params->monotone[node->cond.feature],
                        sb_clamp(step[node->left], bounds.lower, bounds.upper),
                        sb_clamp(step[node->left + 1], bounds.lower, bounds.upper),
                        leaves->bounds + node->left);
  }
}

sb_status sb_compute_node_values(sb_leaves *leaves, const sb_gradient_range *ranges) {
  sb_grower *grower = leaves->grower;
  sb_context *ctx = grower->ctx;
  const sb_params *params = grower->params;
  sb_trees trees = sb_get_grown_trees(grower);
  SB_RESERVE(ctx, leaves->sums, trees.n_nodes);
  SB_RESERVE(ctx, leaves->weight, trees.n_nodes);
  SB_RESERVE(ctx, leaves->cover, trees.n_nodes);
  if (params->monotone) SB_RESERVE(ctx, leaves->bounds, trees.n_nodes);
  SB_TRY(ctx->status);
  SB_TRY(grower->backend->tree.sum_leaves(grower->state, &trees, leaves->sums));
  compute_newton_steps(leaves, ranges);
  if (sb_has_quantile_leaves(params)) SB_TRY(compute_quantile_steps(leaves, &trees));
  if (params->monotone) apply_monotone_bounds(leaves);
  double eta = params->eta / params->num_parallel_tree;
  for (int32_t id = 0; id < trees.n_nodes; id++) leaves->weight[id] *= eta;
  if (leaves->update)
    sb_refresh_and_prune(grower, leaves->update, leaves->sums, leaves->weight, leaves->cover);
  for (int32_t id = 0; id < trees.n_nodes; id++) {
    int32_t left = trees.nodes[id].left;
    if (left >= 0 && grower->node_states[id].pruned)
      leaves->weight[left] = leaves->weight[left + 1] = leaves->weight[id];
  }
  return SB_OK;
}
