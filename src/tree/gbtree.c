// A round grows `num_parallel_tree` groups of trees from the same margins. A group has one tree for
// each output.
#include "tree/gbtree.h"

#include "tree/gradient_sampler.h"
#include "tree/model_builder.h"

// Adding a batch of trees to the margins takes one pass over the bins.
constexpr int32_t MIN_BATCH_NODES = 1 << 14;

// Adds `gbtree->batch` to the margins of the datasets in [first, end).
static sb_status add_batch(sb_gbtree *gbtree, int32_t first, int32_t end) {
  const sb_grower *grower = &gbtree->grower;
  sb_trees trees = sb_view_binned_trees(&gbtree->batch);
  for (int32_t d = first; trees.n_roots > 0 && d < end; d++)
    SB_TRY(grower->backend->tree.add_leaves(grower->state, d, &trees, gbtree->batch.values));
  return SB_OK;
}

// The amount that a leaf adds to a margin. Only DART has tree weights.
static double scale_leaf(const sb_dart *dart, double leaf, double tree_weight) {
  return dart->params->dart.enabled ? sb_quantize(leaf * tree_weight, dart->quantizer.step) : leaf;
}

// Adds the trees of all completed rounds in order, with the weights of dropped trees multiplied by
// `dropped_factor`. Unless `init_weights` is null, the margins already contain the initial model's
// trees with those weights, and only the difference is added.
static sb_status add_all_trees(sb_gbtree *gbtree, int32_t n_datasets, double dropped_factor,
                               const double *init_weights) {
  const sb_dart *dart = &gbtree->dart;
  sb_binned_trees *batch = &gbtree->batch;
  int64_t leaf_size = sb_get_leaf_size(dart->params);
  int64_t n_trees = dart->n_init_trees + gbtree->committed.n_trees;
  sb_clear_binned_trees(batch);
  for (int64_t tree = 0, next_dropped = 0; tree < n_trees; tree++) {
    bool is_dropped = next_dropped < dart->n_dropped && dart->dropped[next_dropped] <= tree;
    double weight = dart->weights ? dart->weights[tree] * (is_dropped ? dropped_factor : 1) : 1;
    next_dropped += is_dropped && tree % leaf_size == leaf_size - 1;
    int32_t first_node = batch->n_nodes;
    SB_TRY(sb_dart_append_tree(dart, tree, batch));
    for (int32_t node = first_node; node < batch->n_nodes; node++) {
      batch->values[node] = scale_leaf(dart, batch->weights[node], weight);
      if (init_weights && tree < dart->n_init_trees)
        batch->values[node] -= scale_leaf(dart, batch->weights[node], init_weights[tree]);
    }
    if (batch->n_nodes < MIN_BATCH_NODES && tree + 1 < n_trees) continue;
    SB_TRY(add_batch(gbtree, 0, n_datasets));
    sb_clear_binned_trees(batch);
  }
  return SB_OK;
}

static sb_status recompute_margins(sb_gbtree *gbtree, int32_t n_datasets, double dropped_factor) {
  SB_TRY(gbtree->reset_margins(gbtree->owner, n_datasets, gbtree->dart.quantizer.step));
  return add_all_trees(gbtree, n_datasets, dropped_factor, nullptr);
}

sb_status sb_gbtree_open(sb_gbtree *gbtree, const sb_model *init_model, const double *init_weights,
                         int32_t fold) {
  sb_context *ctx = gbtree->grower.ctx;
  const sb_params *params = gbtree->grower.params;
  int32_t n_datasets = gbtree->problem->n_datasets;
  sb_dart *dart = &gbtree->dart;
  gbtree->batch = (sb_binned_trees){.ctx = ctx, .cuts = gbtree->grower.cuts};
  gbtree->model.start = SB_ZEROS(ctx, int32_t, 1);
  *dart = (sb_dart){.params = params, .init_model = init_model, .model = &gbtree->model};
  dart->n_trees = dart->n_init_trees = init_model ? init_model->n_trees : 0;
  SB_WRITE_ITEMS(ctx, dart->weights, 0, init_weights, dart->n_trees);
  SB_TRY(ctx->status);
  if (params->dart.enabled) {
    dart->quantizer = params->dart.quantizers[fold];
    SB_TRY(gbtree->reset_margins(gbtree->owner, n_datasets, dart->quantizer.step));
  }
  if (dart->quantizer.recomputes_margins) SB_TRY(add_all_trees(gbtree, n_datasets, 1, nullptr));
  return sb_grower_open(&gbtree->grower);
}

sb_status sb_gbtree_restore(sb_gbtree *gbtree, const sb_model *trees, const double *init_weights) {
  sb_context *ctx = gbtree->grower.ctx;
  sb_model *model = &gbtree->model;
  SB_WRITE_ITEMS(ctx, model->start, 0, trees->start, trees->n_trees + 1);
  SB_WRITE_ITEMS(ctx, model->feature, 0, trees->feature, trees->n_nodes);
  SB_WRITE_ITEMS(ctx, model->left, 0, trees->left, trees->n_nodes);
  SB_WRITE_ITEMS(ctx, model->value, 0, trees->value, trees->n_nodes);
  SB_WRITE_ITEMS(ctx, model->set, 0, trees->set, trees->n_nodes);
  SB_WRITE_ITEMS(ctx, model->missing_left, 0, trees->missing_left, trees->n_nodes);
  SB_WRITE_ITEMS(ctx, model->gain, 0, trees->gain, trees->n_nodes);
  SB_WRITE_ITEMS(ctx, model->cover, 0, trees->cover, trees->n_nodes);
  SB_WRITE_ITEMS(ctx, model->weight, 0, trees->weight, trees->n_nodes);
  SB_WRITE_ITEMS(ctx, model->sets, 0, trees->sets, trees->sets_bytes);
  SB_TRY(ctx->status);
  model->n_trees = trees->n_trees;
  model->n_nodes = trees->n_nodes;
  model->sets_bytes = trees->sets_bytes;
  gbtree->committed = *model;
  int32_t n_datasets = gbtree->problem->n_datasets;
  if (gbtree->dart.quantizer.recomputes_margins) return recompute_margins(gbtree, n_datasets, 1);
  return add_all_trees(gbtree, n_datasets, 1, init_weights);
}

static bool needs_recomputation(const sb_dart *dart) {
  return dart->quantizer.recomputes_margins && dart->n_dropped > 0;
}

sb_status sb_gbtree_drop_trees(sb_gbtree *gbtree, int64_t round) {
  if (!gbtree->grower.params->dart.enabled) return SB_OK;
  SB_TRY(sb_dart_drop(&gbtree->dart, round, &gbtree->batch));
  if (needs_recomputation(&gbtree->dart)) return recompute_margins(gbtree, 1, 0);
  sb_dart_set_values(&gbtree->dart, 1, 0, &gbtree->batch);
  return add_batch(gbtree, 0, 1);
}

static sb_status add_dropped_trees(sb_gbtree *gbtree) {
  int32_t n_datasets = gbtree->problem->n_datasets;
  if (needs_recomputation(&gbtree->dart))
    return recompute_margins(gbtree, n_datasets, gbtree->dart.dropped_factor);
  sb_dart_set_values(&gbtree->dart, 0, 1, &gbtree->batch);
  SB_TRY(add_batch(gbtree, 0, 1));
  sb_dart_set_values(&gbtree->dart, 1, 1, &gbtree->batch);
  return add_batch(gbtree, 1, n_datasets);
}

// `group` counts from the first group of the initial model.
static sb_status grow_group(sb_gbtree *gbtree, int64_t round, int64_t group,
                            sb_gradient_range *ranges) {
  sb_grower *grower = &gbtree->grower;
  sb_leaves *leaves = &gbtree->leaves;
  const sb_params *params = grower->params;
  SB_TRY(sb_compute_gradients(leaves->objective, grower->backend, grower->state, round, ranges));
  sb_weight_stats weights = leaves->objective->weight_stats;
  if (sb_uses_gradient_sampling(params))
    SB_TRY(sb_sample_by_gradient(grower, group, &weights, ranges));
  int32_t n_limbs = sb_plan_quantization(params, leaves->objective->host_loss_params, &weights,
                                         gbtree->problem->tree.counts_rows, ranges, grower->plans,
                                         grower->min_gain);
  SB_TRY(sb_init_roots(grower, group, n_limbs));
  SB_TRY(leaves->update ? sb_rebuild_trees(grower, leaves->update, group) : sb_grow_trees(grower));
  SB_TRY(sb_compute_node_values(leaves, ranges));
  for (int32_t node = 0; node < grower->n_nodes; node++) {
    if (!(fabs(leaves->weight[node]) < 1e150)) return sb_fail_diverged(grower->ctx, round);
  }
  return sb_model_append(&gbtree->model, grower, leaves->weight, leaves->cover);
}

// Adds the round's groups except the last, by traversing their trees.
static sb_status add_earlier_groups(sb_gbtree *gbtree) {
  sb_binned_trees *batch = &gbtree->batch;
  int32_t n_outputs = gbtree->grower.params->n_outputs;
  sb_clear_binned_trees(batch);
  for (int64_t t = gbtree->committed.n_trees; t < gbtree->model.n_trees - n_outputs; t++)
    SB_TRY(sb_append_binned_tree(batch, &gbtree->model, t, (int32_t)(t % n_outputs)));
  for (int32_t node = 0; node < batch->n_nodes; node++)
    batch->values[node] = scale_leaf(&gbtree->dart, batch->weights[node], gbtree->dart.new_weight);
  return add_batch(gbtree, 0, gbtree->problem->n_datasets);
}

// The backend still has the leaf index of each training row for the last group.
static sb_status add_last_group(sb_gbtree *gbtree) {
  const sb_grower *grower = &gbtree->grower;
  sb_trees trees = sb_get_grown_trees(grower);
  double *values = SB_RESERVE(grower->ctx, gbtree->leaf_values, trees.n_nodes);
  SB_TRY(grower->ctx->status);
  for (int32_t node = 0; node < trees.n_nodes; node++)
    values[node] = scale_leaf(&gbtree->dart, gbtree->leaves.weight[node], gbtree->dart.new_weight);
  for (int32_t d = 0; d < gbtree->problem->n_datasets; d++)
    SB_TRY(grower->backend->tree.add_leaves(grower->state, d, &trees, values));
  return SB_OK;
}

sb_status sb_gbtree_grow(sb_gbtree *gbtree, int64_t round, sb_gradient_range *ranges) {
  const sb_params *params = gbtree->grower.params;
  for (int32_t i = 0; i < params->num_parallel_tree; i++)
    SB_TRY(grow_group(gbtree, round, round * params->num_parallel_tree + i, ranges));
  if (params->dart.enabled) SB_TRY(add_dropped_trees(gbtree));
  SB_TRY(add_earlier_groups(gbtree));
  return add_last_group(gbtree);
}
