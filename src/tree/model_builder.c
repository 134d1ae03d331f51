// Copies the trees of a grower into the arrays of a model.
#include "tree/model_builder.h"

static sb_status reserve_nodes(sb_context *ctx, sb_model *model, const sb_grower *grower) {
  int64_t n = model->n_nodes + grower->n_nodes;
  if (n > INT32_MAX || model->sets_bytes + grower->bitset_bytes > INT32_MAX) {
    return sb_fail(ctx, SB_ERROR_PARAM,
                   "The model exceeds 2^31 nodes or bitset bytes. Lower `nrounds` or `max_depth`.");
  }
  SB_RESERVE(ctx, model->start, model->n_trees + grower->params->n_outputs + 1);
  SB_RESERVE(ctx, model->feature, n);
  SB_RESERVE(ctx, model->left, n);
  SB_RESERVE(ctx, model->value, n);
  SB_RESERVE(ctx, model->set, n);
  SB_RESERVE(ctx, model->missing_left, n);
  SB_RESERVE(ctx, model->gain, n);
  SB_RESERVE(ctx, model->cover, n);
  SB_RESERVE(ctx, model->weight, n);
  SB_RESERVE(ctx, model->sets, model->sets_bytes + grower->bitset_bytes);
  return ctx->status;
}

static void write_split(sb_model *model, int64_t i, const sb_grower *grower, sb_split_cond cond) {
  model->feature[i] = cond.feature;
  model->missing_left[i] = (uint8_t)cond.missing_left;
  model->value[i] = cond.bitset < 0 ? sb_get_threshold(grower->cuts, cond.feature, cond.n_left) : 0;
  if (cond.bitset < 0) return;
  int64_t bytes = sb_ceil_div(grower->cuts->n_categories[cond.feature], 8);
  memcpy(model->sets + model->sets_bytes, grower->bitsets + cond.bitset, (size_t)bytes);
  model->set[i] = (int32_t)model->sets_bytes;
  model->sets_bytes += bytes;
}

sb_status sb_model_append(sb_model *model, const sb_grower *grower, const double *weight,
                          const double *cover) {
  SB_TRY(reserve_nodes(grower->ctx, model, grower));
  for (int32_t tree = 0; tree < grower->params->n_outputs; tree++) {
    int64_t first = model->n_nodes;
    model->start[model->n_trees++] = (int32_t)first;
    // The node arrays are the breadth-first queue: a pending node's `left` is its grower index.
    model->left[model->n_nodes++] = tree;
    for (int64_t i = first; i < model->n_nodes; i++) {
      int32_t id = model->left[i];
      const sb_node *node = &grower->nodes[id];
      model->feature[i] = model->left[i] = model->set[i] = -1;
      model->missing_left[i] = 0;
      model->value[i] = model->weight[i] = weight[id];
      model->cover[i] = cover[id];
      model->gain[i] = 0;
      if (node->left < 0 || grower->node_states[id].pruned) continue;
      model->gain[i] = grower->node_states[id].gain;
      write_split(model, i, grower, node->cond);
      model->left[i] = (int32_t)(model->n_nodes - first);
      model->left[model->n_nodes++] = node->left;
      model->left[model->n_nodes++] = node->left + 1;
    }
  }
  model->start[model->n_trees] = (int32_t)model->n_nodes;
  return SB_OK;
}
