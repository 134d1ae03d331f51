// Applies the splits that a backend returned for a batch to its nodes.
#include "tree/grower.h"

// A gain below this fraction of the node's score is rounding error.
constexpr double MIN_RELATIVE_GAIN = 1e-14;

// Whether the left child of result `index` has at least half of the node's hessian, summed over the
// outputs of a vector leaf.
static bool is_left_heavier(const sb_grower *grower, int64_t index) {
  double excess = 0;
  for (int64_t i = index; i < index + 2LL * sb_get_leaf_size(grower->params); i += 2) {
    const sb_split_result *result = &grower->batch.results[i];
    double h_scale = grower->plans[grower->batch.entries[i / 2].tree].h_scale;
    sb_stats right = sb_stats_sub(result->stats, result->split.left);
    excess += (double)(result->split.left.h - right.h) / h_scale;
  }
  return excess >= 0;
}

// If the node had no missing value, missing values follow the child with the larger hessian. For a
// `missing_as_zero` feature they follow zero instead, since XGBoost reads a sparse zero as missing.
static sb_split_cond make_split_cond(const sb_grower *grower, int64_t index) {
  const sb_split *split = &grower->batch.results[index].split;
  const sb_feature_layout *layout = &grower->matrix->layouts[split->feature];
  sb_split_cond cond = {split->feature, .bitset = -1,
                        .missing_left = split->missing == SB_MISSING_LEFT};
  if (layout->n_categories == 0) cond.n_left = split->bin + 1 - layout->has_missing;
  if (split->missing == SB_MISSING_UNSEEN) {
    cond.missing_left = grower->params->missing_as_zero[cond.feature]
                            ? 0 < sb_get_threshold(grower->cuts, cond.feature, cond.n_left)
                            : is_left_heavier(grower, index);
  }
  return cond;
}

// Copies result `i` of the batch to its node's state. Returns whether the gain is significant.
static bool record_split(sb_grower *grower, int64_t i) {
  const sb_expand_entry *entry = &grower->batch.entries[i / 2];
  const sb_split_result *result = &grower->batch.results[i];
  const sb_tree_plan *plan = &grower->plans[entry->tree];
  sb_node_state *state = &grower->node_states[entry->child + i % 2];
  sb_stats left = result->split.left;
  sb_stats right = sb_stats_sub(result->stats, left);
  sb_split_params params =
      sb_get_node_params(plan->params, grower->params->monotone, state->bounds, result->stats);
  params.min_hessian = 0;
  double score = sb_calc_node_score(&params, result->stats);
  double gain = sb_calc_split_score(&params, result->split.feature, left, result->stats) - score;
  state->gain = sb_unscale_gain(plan, gain);
  state->stats = result->stats;
  state->left_stats = left;
  state->n_rows = result->n_rows;
  if (params.monotone) {
    state->child_weights[0] = sb_calc_bounded_weight(&params, (double)left.g, (double)left.h);
    state->child_weights[1] = sb_calc_bounded_weight(&params, (double)right.g, (double)right.h);
  }
  return gain > sb_max(grower->min_gain[entry->tree], MIN_RELATIVE_GAIN * score);
}

// Applies result `i`, and those of the other outputs of its vector leaf, if the gain is sufficient.
static sb_status apply_split(sb_grower *grower, int64_t i) {
  const sb_batch *batch = &grower->batch;
  const sb_split *split = &batch->results[i].split;
  int64_t end = i + 2LL * sb_get_leaf_size(grower->params);
  bool has_result = batch->entries[i / 2].search[i % 2] && split->score != SB_NO_SCORE;
  double gain = 0;
  bool is_significant = false;
  for (int64_t j = i; has_result && j < end; j += 2) {
    is_significant |= record_split(grower, j);
    gain += grower->node_states[batch->entries[j / 2].child + j % 2].gain;
  }
  bool is_split = is_significant && gain >= grower->params->gamma;
  sb_split_cond cond = is_split ? make_split_cond(grower, i) : (sb_split_cond){};
  for (int64_t j = i; j < end; j += 2) {
    const sb_expand_entry *entry = &batch->entries[j / 2];
    bool keeps_slot = is_split && entry->keep[j % 2];
    if (!keeps_slot) sb_release_slot(grower, entry->slot[j % 2]);
    if (!is_split) continue;
    int32_t node = entry->child + (int32_t)(j % 2);
    grower->node_states[node].slot = keeps_slot ? entry->slot[j % 2] : -1;
    grower->node_states[node].has_split = true;
    grower->node_states[node].priority = gain;
    const uint8_t *bitset = batch->result_bitsets + i * sb_get_bitset_bytes(grower->matrix);
    SB_TRY(sb_set_split(grower, node, cond,
                        grower->cuts->n_categories[split->feature] ? bitset : nullptr));
    if (j == i && grower->params->max_leaves == 0) grower->pending[grower->n_pending++] = node;
  }
  return SB_OK;
}

sb_status sb_apply_splits(sb_grower *grower) {
  for (int64_t f = 0; f < grower->batch.n_entries; f += sb_get_leaf_size(grower->params)) {
    SB_TRY(apply_split(grower, 2 * f));
    SB_TRY(apply_split(grower, 2 * f + 1));
  }
  return SB_OK;
}
