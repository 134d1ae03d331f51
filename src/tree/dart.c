// Sampling the dropped trees and updating the tree weights, as in XGBoost. The outputs of a
// multi-output tree are dropped together.
#include "tree/dart.h"

static int64_t count_round_trees(const sb_params *params) {
  return (int64_t)params->n_outputs * params->num_parallel_tree;
}

static double get_sampling_weight(const sb_dart *dart, int64_t t) {
  return dart->params->dart.weighted ? dart->weights[t] : 1;
}

static void sample_dropped_trees(sb_dart *dart, int64_t round) {
  const sb_dart_params *params = &dart->params->dart;
  int64_t leaf_size = sb_get_leaf_size(dart->params);
  uint64_t key = sb_make_rng_key(dart->params->seed, SB_RNG_DROPOUT, round);
  dart->n_dropped = 0;
  if (dart->n_trees == 0 || sb_draw_uniform(key, 0) < params->skip_drop) return;
  double total = 0;
  for (int64_t t = 0; t < dart->n_trees; t += leaf_size) total += get_sampling_weight(dart, t);
  double rate = params->rate_drop * (double)dart->n_trees / (double)leaf_size / total;
  for (int64_t t = 0; t < dart->n_trees; t += leaf_size) {
    if (sb_draw_uniform(key, (uint64_t)t + 2) < rate * get_sampling_weight(dart, t))
      dart->dropped[dart->n_dropped++] = t;
  }
  if (dart->n_dropped > 0 || !params->one_drop) return;
  int64_t t = 0;
  double remaining = sb_draw_uniform(key, 1) * total - get_sampling_weight(dart, 0);
  while (remaining > 0 && t + leaf_size < dart->n_trees) {
    t += leaf_size;
    remaining -= get_sampling_weight(dart, t);
  }
  dart->dropped[dart->n_dropped++] = t;
}

sb_status sb_dart_append_tree(const sb_dart *dart, int64_t tree, sb_binned_trees *batch) {
  int32_t output = (int32_t)(tree % dart->params->n_outputs);
  if (tree < dart->n_init_trees)
    return sb_append_binned_tree(batch, dart->init_model, tree, output);
  return sb_append_binned_tree(batch, dart->model, tree - dart->n_init_trees, output);
}

sb_status sb_dart_drop(sb_dart *dart, int64_t round, sb_binned_trees *batch) {
  const sb_params *params = dart->params;
  int64_t leaf_size = sb_get_leaf_size(params);
  SB_RESERVE(batch->ctx, dart->dropped, dart->n_trees);
  SB_RESERVE(batch->ctx, dart->weights, dart->n_trees + count_round_trees(params));
  SB_RESERVE(batch->ctx, dart->best_weights, dart->n_trees + count_round_trees(params));
  SB_TRY(batch->ctx->status);
  sample_dropped_trees(dart, round);
  double rate = params->eta * (double)leaf_size / (double)count_round_trees(params);
  double n = params->dart.normalize_forest ? 1 : (double)dart->n_dropped;
  dart->new_weight = dart->n_dropped > 0 ? 1 / (n + rate) : 1;
  dart->dropped_factor = n * dart->new_weight;
  sb_clear_binned_trees(batch);
  for (int64_t i = 0; i < dart->n_dropped * leaf_size; i++)
    SB_TRY(sb_dart_append_tree(dart, dart->dropped[i / leaf_size] + i % leaf_size, batch));
  return SB_OK;
}

void sb_dart_set_values(const sb_dart *dart, double before, double after, sb_binned_trees *batch) {
  int64_t leaf_size = sb_get_leaf_size(dart->params);
  double step = dart->quantizer.step;
  for (int32_t i = 0; i < batch->n_roots; i++) {
    double old_weight = dart->weights[dart->dropped[i / leaf_size] + i % leaf_size];
    int32_t end = i + 1 < batch->n_roots ? batch->roots[i + 1] : batch->n_nodes;
    for (int32_t node = batch->roots[i]; node < end; node++) {
      double leaf = batch->weights[node];
      batch->values[node] = after * sb_quantize(leaf * (old_weight * dart->dropped_factor), step) -
                            before * sb_quantize(leaf * old_weight, step);
    }
  }
}

void sb_dart_commit(sb_dart *dart, bool is_best) {
  int64_t leaf_size = sb_get_leaf_size(dart->params);
  for (int64_t i = 0; i < dart->n_dropped * leaf_size; i++)
    dart->weights[dart->dropped[i / leaf_size] + i % leaf_size] *= dart->dropped_factor;
  for (int64_t i = 0; i < count_round_trees(dart->params); i++)
    dart->weights[dart->n_trees++] = dart->new_weight;
  if (!is_best) return;
  memcpy(dart->best_weights, dart->weights, (size_t)dart->n_trees * sizeof(double));
  dart->n_best_weights = dart->n_trees;
}
