// Column sampling. Draws use the user's column indices, so the storage layout cannot affect them.
#include "tree/column_sampler.h"

#include "math/random.h"

// Rounds down as XGBoost does, with a tolerance so that 0.29 * 100 gives 29.
static int32_t get_sample_size(int32_t n, double rate) {
  return (int32_t)sb_min_i64(n, sb_max_i64(1, (int64_t)(rate * n + 1e-9)));
}

// Weighted sampling without replacement: sorts by exponential variates with the weights as rates.
static void sort_by_weighted_key(const sb_column_sampler *sampler, uint64_t key, int32_t n) {
  for (int32_t i = 0; i < n; i++) {
    int32_t feature = sampler->features[i];
    double variate = -sb_log(sb_draw_uniform(key, (uint64_t)feature)) /
                     sampler->params->feature_weights[feature];
    sampler->sampling_keys[i] = (sb_sort_item){sb_to_sort_key(variate), feature};
  }
  sb_radix_sort(sampler->sampling_keys, sampler->sampling_keys + n, n);
  for (int32_t i = 0; i < n; i++) sampler->features[i] = (int32_t)sampler->sampling_keys[i].payload;
}

// Moves `n_drawn` of the first n features to the front. Unweighted, it is a partial Fisher-Yates.
static void draw_features(const sb_column_sampler *sampler, sb_rng_stream stream, int32_t tree,
                          uint64_t counter, int32_t n, int32_t n_drawn) {
  if (n_drawn == n) return;
  uint64_t key = sb_make_rng_key(sampler->params->seed, stream, sampler->round);
  key = sb_hash(sb_hash(key, (uint64_t)(tree / sb_get_leaf_size(sampler->params))), counter);
  if (sampler->sampling_keys) {
    sort_by_weighted_key(sampler, key, n);
    return;
  }
  int32_t *features = sampler->features;
  for (int32_t i = 0; i < n_drawn; i++) {
    int64_t j = i + sb_draw_index(key, (uint64_t)i, n - i);
    int32_t drawn = features[j];
    features[j] = features[i];
    features[i] = drawn;
  }
}

static void add_to_mask(const sb_column_sampler *sampler, const int32_t *features, int32_t n,
                        uint8_t *mask) {
  for (int32_t i = 0; i < n; i++) {
    const sb_feature_layout *layout = &sampler->matrix->layouts[features[i]];
    if (layout->storage != SB_CONSTANT) mask[layout->group] |= (uint8_t)(1 << layout->lane);
  }
}

static void write_mask(const sb_column_sampler *sampler, const int32_t *features, int32_t n,
                       uint8_t *mask) {
  memset(mask, 0, (size_t)sampler->matrix->n_groups);
  add_to_mask(sampler, features, n, mask);
}

// A counting sort of the sets' entries by feature, so that memory is linear in the constraints.
static sb_status index_interaction_sets(sb_context *ctx, sb_column_sampler *sampler) {
  const sb_params *params = sampler->params;
  int32_t n_features = sampler->matrix->n_features;
  int32_t n_entries = params->interaction_start[params->n_interaction_sets];
  int32_t *start = sampler->feature_set_start = SB_ZEROS(ctx, int32_t, n_features + 1LL);
  sampler->feature_sets = SB_NEW(ctx, int32_t, n_entries);
  sampler->active_sets = SB_NEW(ctx, int32_t, n_entries);
  sampler->path_mask = SB_NEW(ctx, uint8_t, sampler->matrix->n_groups);
  SB_TRY(ctx->status);
  for (int32_t e = 0; e < n_entries; e++) start[params->interaction_features[e]]++;
  for (int32_t j = 0; j < n_features; j++) start[j + 1] += start[j];
  for (int32_t set = params->n_interaction_sets; set-- > 0;) {
    for (int32_t e = params->interaction_start[set]; e < params->interaction_start[set + 1]; e++)
      sampler->feature_sets[--start[params->interaction_features[e]]] = set;
  }
  return SB_OK;
}

// Writes the features with a positive weight to `features`. Returns their count.
static int32_t list_features(const sb_column_sampler *sampler) {
  const double *weights = sampler->params->feature_weights;
  int32_t n = 0;
  for (int32_t j = 0; j < sampler->matrix->n_features; j++) {
    if (!weights || weights[j] > 0) sampler->features[n++] = j;
  }
  return n;
}

sb_status sb_sampler_open(sb_context *ctx, const sb_params *params, const sb_matrix *matrix,
                          sb_column_sampler *sampler) {
  *sampler = (sb_column_sampler){.params = params, .matrix = matrix, .round = -1};
  sampler->features = SB_NEW(ctx, int32_t, matrix->n_features);
  SB_TRY(ctx->status);
  sampler->n_tree = (int32_t)sb_min_i64(
      get_sample_size(matrix->n_features, params->colsample_bytree), list_features(sampler));
  sampler->n_level = get_sample_size(sampler->n_tree, params->colsample_bylevel);
  sampler->n_node = get_sample_size(sampler->n_level, params->colsample_bynode);
  sampler->tree_features = SB_NEW(ctx, int32_t, (int64_t)params->n_outputs * sampler->n_tree);
  sampler->tree_masks = SB_NEW(ctx, uint8_t, (int64_t)params->n_outputs * matrix->n_groups);
  if (params->feature_weights)
    sampler->sampling_keys = SB_NEW(ctx, sb_sort_item, 2LL * matrix->n_features);
  return params->n_interaction_sets > 0 ? index_interaction_sets(ctx, sampler) : ctx->status;
}

void sb_sample_tree_features(sb_column_sampler *sampler, int64_t round) {
  const sb_matrix *matrix = sampler->matrix;
  bool unchanged = sampler->round >= 0 && sampler->n_tree == matrix->n_features;
  sampler->round = round;
  for (int32_t tree = 0; !unchanged && tree < sampler->params->n_outputs; tree++) {
    draw_features(sampler, SB_RNG_TREE, tree, 0, list_features(sampler), sampler->n_tree);
    memcpy(sampler->tree_features + (int64_t)tree * sampler->n_tree, sampler->features,
           (size_t)sampler->n_tree * sizeof(int32_t));
    write_mask(sampler, sampler->features, sampler->n_tree,
               sampler->tree_masks + (int64_t)tree * matrix->n_groups);
  }
}

void sb_sample_node_features(sb_column_sampler *sampler, int32_t tree, int32_t depth, uint64_t path,
                             uint8_t *mask) {
  memcpy(sampler->features, sampler->tree_features + (int64_t)tree * sampler->n_tree,
         (size_t)sampler->n_tree * sizeof(int32_t));
  draw_features(sampler, SB_RNG_LEVEL, tree, (uint64_t)depth, sampler->n_tree, sampler->n_level);
  draw_features(sampler, SB_RNG_NODE, tree, path, sampler->n_level, sampler->n_node);
  write_mask(sampler, sampler->features, sampler->n_node, mask);
}

void sb_begin_path(sb_column_sampler *sampler) {
  sampler->n_active_sets = -1;
  memset(sampler->path_mask, 0, (size_t)sampler->matrix->n_groups);
}

void sb_extend_path(sb_column_sampler *sampler, int32_t feature) {
  const int32_t *set = sampler->feature_sets + sampler->feature_set_start[feature];
  const int32_t *end = sampler->feature_sets + sampler->feature_set_start[feature + 1];
  add_to_mask(sampler, &feature, 1, sampler->path_mask);
  int32_t n_kept = 0;
  while (sampler->n_active_sets < 0 && set < end) sampler->active_sets[n_kept++] = *set++;
  for (int32_t i = 0; i < sampler->n_active_sets; i++) {
    while (set < end && *set < sampler->active_sets[i]) set++;
    if (set < end && *set == sampler->active_sets[i]) sampler->active_sets[n_kept++] = *set;
  }
  sampler->n_active_sets = n_kept;
}

void sb_mask_by_path(sb_column_sampler *sampler, uint8_t *mask) {
  const sb_params *params = sampler->params;
  for (int32_t i = 0; i < sampler->n_active_sets; i++) {
    const int32_t *start = params->interaction_start + sampler->active_sets[i];
    add_to_mask(sampler, params->interaction_features + start[0], start[1] - start[0],
                sampler->path_mask);
  }
  for (int32_t s = 0; s < sampler->matrix->n_groups; s++) mask[s] &= sampler->path_mask[s];
}
