// Converts a model's trees to bin space.
#include "tree/binned_trees.h"

sb_status sb_append_binned_tree(sb_binned_trees *trees, const sb_model *model, int64_t t,
                                int32_t output) {
  int32_t root = trees->n_nodes;
  int64_t n_nodes = (int64_t)root + model->start[t + 1] - model->start[t];
  SB_RESERVE(trees->ctx, trees->nodes, n_nodes);
  SB_RESERVE(trees->ctx, trees->weights, n_nodes);
  SB_RESERVE(trees->ctx, trees->values, n_nodes);
  SB_RESERVE(trees->ctx, trees->roots, trees->n_roots + 1LL);
  SB_TRY(trees->ctx->status);
  trees->roots[trees->n_roots++] = root;
  for (int32_t i = model->start[t]; i < model->start[t + 1]; i++) {
    sb_node *node = &trees->nodes[trees->n_nodes];
    *node = (sb_node){.left = -1, .tree = output};
    trees->weights[trees->n_nodes++] = model->weight[i];
    if (model->feature[i] < 0) continue;
    node->left = root + model->left[i];
    node->cond = sb_get_split_cond(model, trees->cuts, i);
    if (model->set[i] < 0) continue;
    int32_t bytes = (int32_t)sb_ceil_div(trees->cuts->n_categories[model->feature[i]], 8);
    node->cond.bitset = trees->bitset_bytes;
    trees->bitset_bytes += bytes;
    SB_WRITE_ITEMS(trees->ctx, trees->bitsets, node->cond.bitset, model->sets + model->set[i],
                   bytes);
  }
  return trees->ctx->status;
}
