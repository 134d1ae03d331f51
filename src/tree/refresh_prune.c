// Rebuilds existing trees by running the grower with fixed splits, so backends need no extra code.
#include "tree/refresh_prune.h"

static sb_status copy_split(sb_grower *grower, const sb_model *model, int32_t id) {
  int32_t old = grower->node_states[id].old_index;
  if (model->feature[old] < 0) return SB_OK;
  grower->pending[grower->n_pending++] = id;
  return sb_set_split(grower, id, sb_get_split_cond(model, grower->cuts, old),
                      model->set[old] < 0 ? nullptr : model->sets + model->set[old]);
}

sb_status sb_rebuild_trees(sb_grower *grower, const sb_refresh_config *config, int64_t round) {
  const sb_model *model = &config->model;
  while (sb_has_pending_nodes(grower)) {
    SB_TRY(sb_expand_batch(grower, false));
    for (int32_t f = 0; f < grower->batch.n_entries; f++) {
      const sb_expand_entry *entry = &grower->batch.entries[f];
      int32_t old_first = model->start[round * grower->params->n_outputs + entry->tree];
      if (entry->parent >= 0)
        old_first += model->left[grower->node_states[entry->parent].old_index];
      sb_release_slot(grower, entry->slot[0]);
      for (int32_t child = 0; child < (entry->parent < 0 ? 1 : 2); child++) {
        grower->node_states[entry->child + child].old_index = old_first + child;
        SB_TRY(copy_split(grower, model, entry->child + child));
      }
    }
  }
  return SB_OK;
}

static double calc_score(const sb_grower *grower, const sb_leaf_sum *sums, int32_t id) {
  const sb_tree_plan *plan = &grower->plans[grower->nodes[id].tree];
  sb_split_params params = sb_get_unscaled_params(grower->params);
  double d = sb_sum_to_double(sums[id].h, plan->h_sum) + params.lambda;
  double g = sb_sum_to_double(sums[id].g, plan->g_sum);
  return d > 0 ? sb_calc_score_numerator(&params, false, g, d) / d : 0;
}

static bool is_final_leaf(const sb_grower *grower, int32_t id) {
  return grower->nodes[id].left < 0 || grower->node_states[id].pruned;
}

void sb_refresh_and_prune(sb_grower *grower, const sb_refresh_config *config,
                          const sb_leaf_sum *sums, double *weight, double *cover) {
  const sb_model *model = &config->model;
  for (int32_t id = grower->n_nodes; id-- > 0;) {
    const sb_node *node = &grower->nodes[id];
    sb_node_state *state = &grower->node_states[id];
    int32_t old = state->old_index;
    if (!config->refresh) cover[id] = model->cover[old];
    if (!config->refresh_leaf) weight[id] = node->left < 0 ? model->value[old] : model->weight[old];
    if (node->left < 0) continue;
    state->gain = config->refresh
                      ? calc_score(grower, sums, node->left) +
                            calc_score(grower, sums, node->left + 1) - calc_score(grower, sums, id)
                      : model->gain[old];
    state->pruned = config->prune && is_final_leaf(grower, node->left) &&
                    is_final_leaf(grower, node->left + 1) &&
                    (state->gain <= 0 || state->gain < grower->params->gamma ||
                     node->depth >= grower->params->max_depth);
  }
}
