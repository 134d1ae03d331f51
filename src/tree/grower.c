// Expands nodes in batches taken from a stack. A backend with a large batch size thus works level
// by level, and one with a small batch size works depth first and caches few histograms. A node's
// split depends only on its rows and its path, so the order does not affect the trees.
#include "tree/grower.h"

sb_status sb_grower_open(sb_grower *grower) {
  sb_context *ctx = grower->ctx;
  int64_t n_children = 2LL * grower->capacity.batch_size;
  SB_TRY(sb_sampler_open(ctx, grower->params, grower->matrix, &grower->sampler));
  grower->plans = SB_NEW(ctx, sb_tree_plan, grower->params->n_outputs);
  grower->min_gain = SB_NEW(ctx, double, grower->params->n_outputs);
  grower->free_slots = SB_NEW(ctx, int32_t, grower->capacity.n_slots);
  if (sb_has_node_masks(&grower->sampler))
    grower->node_masks = SB_ZEROS(ctx, uint8_t, n_children * grower->matrix->n_groups);
  grower->batch = sb_new_batch(ctx, grower->matrix, grower->capacity.batch_size);
  grower->batch.n_shared = sb_get_leaf_size(grower->params);
  grower->batch.masks = grower->node_masks;
  SB_TRY(ctx->status);
  for (int32_t slot = grower->capacity.n_slots; slot-- > 0;) sb_release_slot(grower, slot);
  return SB_OK;
}

double sb_estimate_tree_bytes(const sb_problem *problem, const sb_memory_plan *plan, int n_threads,
                              double trees_per_output) {
  const sb_matrix *train = &problem->datasets->matrix;
  int64_t n_pages = plan->windowed ? sb_count_window_pages(plan, train) : train->n_pages;
  // The factors 2 and 3 are the spare capacity of arrays that double. A growing node has leaf
  // values (128 bytes) and, on the CPU, a row segment for each page and a leaf sum for each thread.
  // A model node has 41 bytes of fields, and DART copies it when its tree is dropped.
  constexpr int64_t grower_bytes =
      sizeof(sb_node) + sizeof(sb_node_state) + sizeof(sb_expand_entry);
  constexpr int64_t model_bytes = 2 * (41 + sizeof(sb_node) + 2 * sizeof(double));
  int64_t growing_bytes =
      3 * (grower_bytes + 128 + 8 * n_pages + (int64_t)sizeof(sb_leaf_sum) * n_threads);
  return (double)problem->n_folds * (double)sb_get_max_node_count(problem) *
         ((double)growing_bytes +
          trees_per_output * (double)(model_bytes + sb_get_bitset_bytes(train)));
}

void sb_release_slot(sb_grower *grower, int32_t slot) {
  if (slot >= 0) grower->free_slots[grower->n_free++] = slot;
}

static sb_status reserve_nodes(sb_grower *grower, int64_t n_added) {
  int64_t n = grower->n_nodes + n_added;
  if (n > INT32_MAX)
    return sb_fail(grower->ctx, SB_ERROR_PARAM, "A round has over 2^31 nodes; lower `max_depth`.");
  SB_RESERVE(grower->ctx, grower->nodes, n);
  SB_RESERVE(grower->ctx, grower->node_states, n);
  SB_RESERVE(grower->ctx, grower->pending, n);
  return grower->ctx->status;
}

static void add_node(sb_grower *grower, int32_t tree, int32_t depth, uint64_t path, int32_t parent,
                     sb_bounds bounds) {
  grower->nodes[grower->n_nodes] = (sb_node){.left = -1, .tree = tree, .depth = depth};
  grower->node_states[grower->n_nodes++] =
      (sb_node_state){.path = path, .parent = parent, .slot = -1, .bounds = bounds};
}

static sb_expand_entry make_root_entry(const sb_grower *grower, int32_t tree) {
  return (sb_expand_entry){.tree = tree,
                           .parent = -1,
                           .child = tree,
                           .bounds = {grower->node_states[tree].bounds},
                           .slot = {-1, -1},
                           .search = {true, false},
                           .keep = {grower->params->max_depth > 1 &&
                                    grower->matrix->n_rows >= grower->capacity.min_cached_rows}};
}

static sb_expand_entry add_children(sb_grower *grower, int32_t parent, bool search_children) {
  sb_node *node = &grower->nodes[parent];
  const sb_node_state *state = &grower->node_states[parent];
  const sb_split_params *params = &grower->plans[node->tree].params;
  node->left = grower->n_nodes;
  sb_expand_entry entry = {
      .tree = node->tree,
      .parent = parent,
      .child = node->left,
      .depth = node->depth + 1,
      .cond = node->cond,
      .stats = {state->left_stats, sb_stats_sub(state->stats, state->left_stats)},
      .slot = {state->slot, -1},
      .subtracts = state->slot >= 0};
  const int8_t *monotone = grower->params->monotone;
  sb_get_child_bounds(state->bounds, monotone ? monotone[node->cond.feature] : 0,
                      state->child_weights[0], state->child_weights[1], entry.bounds);
  int32_t remaining_depth = search_children ? grower->params->max_depth - entry.depth : 0;
  for (int child = 0; child < 2; child++) {
    add_node(grower, entry.tree, entry.depth, sb_hash(state->path, (uint64_t)child), parent,
             entry.bounds[child]);
    sb_stats stats = entry.stats[child];
    double n_rows = (double)state->n_rows * (double)stats.h / (double)sb_max_i64(state->stats.h, 1);
    bool has_hessian = (double)stats.h >= 2 * params->min_hessian || grower->params->multi_output;
    entry.search[child] = remaining_depth > 0 && state->n_rows > 2 && has_hessian &&
                          stats.rows >= 2 * params->min_rows;
    entry.keep[child] = entry.search[child] && remaining_depth > 1 &&
                        n_rows >= (double)grower->capacity.min_cached_rows;
  }
  return entry;
}

// The pool must always have slots for a full batch, so only the surplus caches histograms. Both
// children of a node without a cached histogram are built from their rows.
static void assign_slots(sb_grower *grower) {
  sb_batch *batch = &grower->batch;
  int32_t n_spare = grower->n_free - 2 * grower->capacity.batch_size;
  for (int32_t e = 0; e < batch->n_entries; e++) n_spare += batch->entries[e].subtracts;
  for (int32_t e = 0; e < batch->n_entries; e++) {
    sb_expand_entry *entry = &batch->entries[e];
    for (int child = 0; sb_has_search(entry) && child < (entry->parent < 0 ? 1 : 2); child++) {
      if (entry->slot[child] < 0) entry->slot[child] = grower->free_slots[--grower->n_free];
      entry->keep[child] = entry->keep[child] && n_spare-- > 0;
    }
  }
}

static void fill_node_masks(sb_grower *grower) {
  sb_column_sampler *sampler = &grower->sampler;
  for (int64_t i = 0; i < 2LL * grower->batch.n_entries; i++) {
    const sb_expand_entry *entry = &grower->batch.entries[i / 2];
    if (!entry->search[i % 2]) continue;
    uint64_t path = grower->node_states[entry->child + i % 2].path;
    uint8_t *mask = grower->node_masks + i * grower->matrix->n_groups;
    sb_sample_node_features(sampler, entry->tree, entry->depth, path, mask);
    if (grower->params->n_interaction_sets == 0 || entry->parent < 0) continue;
    sb_begin_path(sampler);
    for (int32_t node = entry->parent; node >= 0; node = grower->node_states[node].parent)
      sb_extend_path(sampler, grower->nodes[node].cond.feature);
    sb_mask_by_path(sampler, mask);
  }
}

sb_status sb_expand_batch(sb_grower *grower, bool search_children) {
  sb_batch *batch = &grower->batch;
  int32_t size = grower->capacity.batch_size;
  batch->n_entries = (int32_t)sb_min_i64(size, (int64_t)grower->n_pending * batch->n_shared);
  SB_TRY(reserve_nodes(grower, 2LL * batch->n_entries));
  grower->n_pending -= batch->n_entries / batch->n_shared;
  for (int32_t e = 0; e < batch->n_entries; e++) {
    int32_t first = grower->pending[grower->n_pending + e / batch->n_shared];
    batch->entries[e] = add_children(grower, sb_get_output_node(grower, first, e % batch->n_shared),
                                     search_children);
  }
  // New trees start only when the others are finished, so that their rows stay in cache.
  while (batch->n_entries == 0 || (batch->entries[0].parent < 0 && batch->n_entries < size)) {
    if (grower->n_started == grower->params->n_outputs) break;
    batch->entries[batch->n_entries++] = make_root_entry(grower, grower->n_started++);
  }
  assign_slots(grower);
  if (grower->node_masks) fill_node_masks(grower);
  batch->n_nodes = grower->n_nodes;
  batch->bitsets = grower->bitsets;
  batch->bitset_bytes = grower->bitset_bytes;
  const sb_tree_ops *ops = &grower->backend->tree;
  SB_TRY(ops->partition_rows(grower->state, batch));
  SB_TRY(ops->build_histograms(grower->state, batch, /*fuse_search=*/true));
  SB_TRY(ops->evaluate_splits(grower->state, batch));
  return sb_poll(grower->ctx);
}

sb_status sb_set_split(sb_grower *grower, int32_t node, sb_split_cond cond, const uint8_t *bitset) {
  cond.bitset = -1;
  if (bitset) {
    int64_t bytes = sb_ceil_div(grower->cuts->n_categories[cond.feature], 8);
    if (grower->bitset_bytes + bytes > INT32_MAX) {
      return sb_fail(grower->ctx, SB_ERROR_PARAM,
                     "Category bitsets exceed 2^31 bytes in one round. Lower `max_depth` or merge "
                     "factor levels.");
    }
    SB_RESERVE(grower->ctx, grower->bitsets, grower->bitset_bytes + bytes);
    SB_TRY(grower->ctx->status);
    memcpy(grower->bitsets + grower->bitset_bytes, bitset, (size_t)bytes);
    cond.bitset = (int32_t)grower->bitset_bytes;
    grower->bitset_bytes += bytes;
  }
  grower->nodes[node].cond = cond;
  return SB_OK;
}

sb_status sb_init_roots(sb_grower *grower, int64_t round, int32_t n_limbs) {
  const sb_params *params = grower->params;
  sb_sample_tree_features(&grower->sampler, round);
  double rate = sb_uses_gradient_sampling(params) ? 1 : params->subsample;
  grower->sample = (sb_row_sample){sb_make_rng_key(params->seed, SB_RNG_ROWS, round),
                                   sb_get_sample_threshold(rate)};
  sb_round_plan plan = {grower->plans, grower->sampler.tree_masks, n_limbs, grower->sample};
  SB_TRY(grower->backend->tree.begin_round(grower->state, &plan));
  grower->n_nodes = grower->n_started = grower->n_finished = 0;
  grower->bitset_bytes = 0;
  SB_TRY(reserve_nodes(grower, params->n_outputs));
  for (int32_t tree = 0; tree < params->n_outputs; tree++)
    add_node(grower, tree, 0, 0, -1, (sb_bounds){-INFINITY, INFINITY});
  return SB_OK;
}

sb_status sb_grow_trees(sb_grower *grower) {
  while (sb_has_pending_nodes(grower)) {
    SB_TRY(sb_expand_batch(grower, true));
    SB_TRY(sb_apply_splits(grower));
    if (grower->params->max_leaves > 0 && grower->n_pending == 0)
      SB_TRY(sb_select_best_nodes(grower));
  }
  return SB_OK;
}
