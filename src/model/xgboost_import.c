// Whether a node is a leaf is unpredictable, so few loops branch on it: a traversal lists the
// splits, every node is written as a leaf, and then the splits are overwritten.
#include "model/xgboost_import.h"

// The reachable nodes of one tree, breadth first. Split k has the children 2k + 1 and 2k + 2.
typedef struct {
  int32_t *nodes;   // indices in XGBoost's arrays
  int32_t *splits;  // indices in `nodes`
  int32_t n_nodes, n_splits, depth;
} traversal;

// A traversal of a tree with a cycle stops at most two nodes past the tree's size.
static traversal allocate_traversal(sb_context *ctx, const sb_xgboost_forest *forest) {
  return (traversal){.nodes = SB_NEW(ctx, int32_t, forest->max_nodes + 2LL),
                     .splits = SB_NEW(ctx, int32_t, forest->max_nodes + 2LL)};
}

static bool is_leaf(const sb_xgboost_tree *tree, int64_t node) {
  return sb_load_be_int32(tree->arrays[SB_XGB_LEFT], node) < 0;
}

// Returns false if a child is out of range. The splits among up to 64 nodes of a level are found
// as a bit mask, so that no store's address depends on a recent load.
static bool traverse_tree(const sb_xgboost_tree *tree, traversal *order) {
  int32_t *nodes = order->nodes;
  uint32_t size = (uint32_t)tree->n_nodes;
  int64_t end = 1;
  nodes[0] = order->depth = 0;
  for (int64_t first = 0, level_end = 1; first < end;) {
    if (first == level_end) {
      level_end = end;
      order->depth++;
    }
    int64_t count = sb_min_i64(level_end - first, 64);
    uint64_t mask = 0;
    for (int64_t i = count - 1; i >= 0; i--) mask = 2 * mask + !is_leaf(tree, nodes[first + i]);
    for (; mask && end <= size; mask &= mask - 1) {
      int64_t i = first + __builtin_ctzll(mask);
      int32_t left = sb_load_be_int32(tree->arrays[SB_XGB_LEFT], nodes[i]);
      int32_t right = sb_load_be_int32(tree->arrays[SB_XGB_RIGHT], nodes[i]);
      if ((uint32_t)left >= size || (uint32_t)right >= size) return false;
      order->splits[end / 2] = (int32_t)i;
      nodes[end++] = left;
      nodes[end++] = right;
    }
    first += count;
  }
  order->n_splits = (int32_t)(end / 2);
  order->n_nodes = (int32_t)end;
  return true;
}

static bool is_categorical(const sb_xgboost_tree *tree, int64_t node) {
  return tree->arrays[SB_XGB_SPLIT_TYPE] && tree->arrays[SB_XGB_SPLIT_TYPE][node];
}

// From XGBoost 3.2, only leaves have a vector, and their right child is its index.
static sb_xgboost_array_id get_vector_array(const sb_xgboost_tree *tree) {
  return tree->arrays[SB_XGB_LEAF_WEIGHTS] ? SB_XGB_LEAF_WEIGHTS : SB_XGB_BASE_WEIGHTS;
}

static int64_t get_vector_offset(const sb_xgboost_tree *tree, int32_t node) {
  bool has_index = get_vector_array(tree) == SB_XGB_LEAF_WEIGHTS;
  return (int64_t)tree->leaf_size *
         (has_index ? sb_load_be_int32(tree->arrays[SB_XGB_RIGHT], node) : node);
}

// ---- The scan

static sb_status check_minimum(sb_context *ctx, const sb_xgboost_tree *tree, sb_xgboost_array_id id,
                               int32_t min_value) {
  int32_t lowest = 0;
#pragma GCC unroll 4
  for (int32_t i = 0; i < tree->lengths[id]; i++) {
    int32_t value = sb_load_be_int32(tree->arrays[id], i);
    lowest = value < lowest ? value : lowest;
  }
  return lowest >= min_value ? SB_OK : sb_fail_xgboost_array(ctx, id);
}

// Sets `is_reached` for each of the tree's nodes.
static sb_status check_structure(sb_context *ctx, const sb_xgboost_tree *tree, int32_t tree_index,
                                 traversal *order, uint8_t *is_reached) {
  SB_TRY(check_minimum(ctx, tree, SB_XGB_LEFT, -1));
  SB_TRY(check_minimum(ctx, tree, SB_XGB_RIGHT, -1));
  SB_TRY(check_minimum(ctx, tree, SB_XGB_FEATURE, -1));
  SB_TRY(check_minimum(ctx, tree, SB_XGB_CODES, 0));
  if (!traverse_tree(tree, order))
    return sb_fail(ctx, SB_ERROR_MODEL, "Tree %d has a child that is out of range.",
                   tree_index + 1);
  memset(is_reached, 0, (size_t)tree->n_nodes);
  const int32_t *end = order->nodes + order->n_nodes;
  for (const int32_t *node = order->nodes; node < end; node++) {
    if (is_reached[*node]++) {
      return sb_fail(ctx, SB_ERROR_MODEL, "Tree %d has a cycle, or a node with two parents.",
                     tree_index + 1);
    }
  }
  return SB_OK;
}

static sb_status check_leaf_vectors(sb_context *ctx, const sb_xgboost_tree *tree,
                                    const traversal *order) {
  for (int32_t i = 0; tree->leaf_size > 1 && i < order->n_nodes; i++) {
    int64_t offset = get_vector_offset(tree, order->nodes[i]);
    bool is_valid =
        offset >= 0 && offset + tree->leaf_size <= tree->lengths[get_vector_array(tree)];
    if (!is_valid && is_leaf(tree, order->nodes[i]))
      return sb_fail_xgboost_array(ctx, SB_XGB_LEAF_WEIGHTS);
  }
  return SB_OK;
}

// Until the scan ends, `max_codes` holds thresholds: a code is under the threshold of code + 1.
static sb_status scan_splits(sb_context *ctx, const sb_xgboost_tree *tree, const traversal *order,
                             const sb_import_scan *scan) {
  for (int32_t k = 0; k < order->n_splits; k++) {
    int32_t node = order->nodes[order->splits[k]];
    int32_t feature = sb_load_be_int32(tree->arrays[SB_XGB_FEATURE], node);
    if (feature < 0 || feature >= scan->n_features)
      return sb_fail_xgboost_array(ctx, SB_XGB_FEATURE);
    scan->split_counts[feature]++;
    if (is_categorical(tree, node)) {
      scan->has_sets[feature] = true;
      continue;
    }
    double threshold = sb_load_be_float(tree->arrays[SB_XGB_VALUE], node);
    if (sb_is_nan(threshold)) return sb_fail_xgboost_array(ctx, SB_XGB_VALUE);
    if (threshold > scan->max_codes[feature]) scan->max_codes[feature] = threshold;
  }
  return SB_OK;
}

static void scan_sets(const sb_xgboost_tree *tree, const uint8_t *is_reached, double *max_codes) {
  for (int32_t i = 0; i < tree->lengths[SB_XGB_SET_NODES]; i++) {
    sb_xgboost_set set = sb_get_xgboost_set(tree, i);
    if (!is_reached[set.node] || is_leaf(tree, set.node) || !is_categorical(tree, set.node))
      continue;
    int64_t max_code = -1;
    for (int64_t c = set.first; c < set.first + set.size; c++)
      max_code = sb_max_i64(max_code, sb_load_be_int32(tree->arrays[SB_XGB_CODES], c));
    int32_t feature = sb_load_be_int32(tree->arrays[SB_XGB_FEATURE], set.node);
    max_codes[feature] = sb_max(max_codes[feature], (double)max_code + 1);
  }
}

sb_status sb_scan_import(sb_context *ctx, const sb_xgboost_forest *forest, sb_import_scan *scan) {
  traversal order = allocate_traversal(ctx, forest);
  uint8_t *is_reached = SB_NEW(ctx, uint8_t, forest->max_nodes);
  for (int32_t j = 0; j < scan->n_features; j++) {
    scan->split_counts[j] = scan->max_codes[j] = 0;
    scan->has_sets[j] = false;
  }
  for (int32_t t = 0; t < forest->n_trees; t++) {
    const sb_xgboost_tree *tree = &forest->trees[t];
    SB_TRY(sb_poll(ctx));
    SB_TRY(check_structure(ctx, tree, t, &order, is_reached));
    if (order.depth > scan->max_depth) {
      return sb_fail(ctx, SB_ERROR_MODEL, "Tree %d exceeds the maximum depth of %d.", t + 1,
                     scan->max_depth);
    }
    SB_TRY(scan_splits(ctx, tree, &order, scan));
    SB_TRY(check_leaf_vectors(ctx, tree, &order));
    scan_sets(tree, is_reached, scan->max_codes);
    scan->sizes[t] = order.n_nodes;
  }
  for (int32_t j = 0; j < scan->n_features; j++) scan->max_codes[j] = ceil(scan->max_codes[j]) - 1;
  return ctx->status;
}

// ---- The conversion

typedef struct {
  const sb_model *model;
  const int32_t *level_counts;
  bool has_categories;
  traversal order;
  int32_t *set_offsets;  // in `model->sets`, by XGBoost's node index; -1 without a bitset
  int64_t sets_size;     // the bytes of `model->sets` that are in use
} importer;

static void set_bit(uint8_t *bitset, int32_t code) { bitset[code / 8] |= (uint8_t)(1 << code % 8); }

static int32_t get_level_count(const importer *state, const sb_xgboost_tree *tree, int64_t node) {
  return state->level_counts[sb_load_be_int32(tree->arrays[SB_XGB_FEATURE], node)];
}

// Sets the bits of the codes under `n_levels`. Codes are usually sorted, so the bits of a word
// accumulate in a register.
static void set_listed_bits(const uint8_t *codes, sb_xgboost_set set, int32_t n_levels,
                            uint8_t *bitset) {
  for (int64_t c = set.first, end = set.first + set.size; c < end;) {
    uint32_t word_index = (uint32_t)sb_load_be_int32(codes, c) / 64;
    uint64_t word = 0;
    for (; c < end && (uint32_t)sb_load_be_int32(codes, c) / 64 == word_index; c++)
      word |= 1ULL << (uint32_t)sb_load_be_int32(codes, c) % 64;
    int64_t n_bits = sb_min_i64(n_levels - 64LL * word_index, 64);
    if (n_bits > 0) word &= UINT64_MAX >> (64 - n_bits);
    for (int64_t b = 0; 8 * b < n_bits; b++)
      bitset[8LL * word_index + b] |= (uint8_t)(word >> 8 * b);
  }
}

static void import_bitsets(importer *state, const sb_xgboost_tree *tree) {
  uint8_t *sets = state->model->sets;
  memset(state->set_offsets, -1, (size_t)tree->n_nodes * sizeof *state->set_offsets);
  if (!state->has_categories) return;
  for (int32_t k = 0; k < state->order.n_splits; k++) {
    int32_t node = state->order.nodes[state->order.splits[k]];
    int32_t n_levels = get_level_count(state, tree, node);
    if (n_levels < 0) continue;
    state->set_offsets[node] = (int32_t)state->sets_size;
    if (!is_categorical(tree, node)) {
      double first = ceil((double)sb_load_be_float(tree->arrays[SB_XGB_VALUE], node));
      for (int32_t code = (int32_t)sb_min(sb_max(first, 0), n_levels); code < n_levels; code++)
        set_bit(sets + state->sets_size, code);
    }
    state->sets_size += sb_ceil_div(n_levels, 8);
  }
  for (int32_t i = 0; i < tree->lengths[SB_XGB_SET_NODES]; i++) {
    sb_xgboost_set set = sb_get_xgboost_set(tree, i);
    int32_t offset = state->set_offsets[set.node];
    if (offset < 0 || !is_categorical(tree, set.node)) continue;
    set_listed_bits(tree->arrays[SB_XGB_CODES], set, get_level_count(state, tree, set.node),
                    sets + offset);
  }
}

// The gain or cover of a node with vector leaves is divided among the outputs.
static double get_statistic(const sb_xgboost_tree *tree, sb_xgboost_array_id id, int32_t node) {
  if (!tree->arrays[id]) return NAN;
  double total = sb_load_be_float(tree->arrays[id], node);
  return tree->leaf_size == 1 ? total : total / tree->leaf_size;
}

static double get_leaf_value(const sb_xgboost_tree *tree, int32_t node, int32_t output) {
  if (tree->leaf_size == 1) return sb_load_be_float(tree->arrays[SB_XGB_VALUE], node);
  if (!is_leaf(tree, node)) return 0;
  return sb_load_be_float(tree->arrays[get_vector_array(tree)],
                          get_vector_offset(tree, node) + output);
}

// Writes the fields that are equal in all leaves.
static void clear_nodes(const sb_model *model, int64_t first, size_t count) {
  memset(model->feature + first, -1, count * sizeof *model->feature);
  memset(model->left + first, -1, count * sizeof *model->left);
  memset(model->set + first, -1, count * sizeof *model->set);
  memset(model->missing_left + first, 0, count);
  memset(model->gain + first, 0, count * sizeof *model->gain);
}

static void write_leaves(const importer *state, const sb_xgboost_tree *tree, int32_t output,
                         double scale, int64_t first) {
  const sb_model *model = state->model;
  clear_nodes(model, first, (size_t)state->order.n_nodes);
  for (int32_t i = 0; i < state->order.n_nodes; i++) {
    double value = get_leaf_value(tree, state->order.nodes[i], output);
    model->weight[first + i] = value;
    model->value[first + i] = value * scale;
    model->cover[first + i] = get_statistic(tree, SB_XGB_COVER, state->order.nodes[i]);
  }
}

// The cover-weighted mean of two siblings. XGBoost's `base_weights` omit `eta`.
static double average_children(const sb_model *model, int64_t left) {
  double fraction = model->cover[left] / (model->cover[left] + model->cover[left + 1]);
  if (!(fraction >= 0 && fraction <= 1)) fraction = 0.5;
  return fraction * model->weight[left] + (1 - fraction) * model->weight[left + 1];
}

// Children are written before their parents.
static void write_splits(const importer *state, const sb_xgboost_tree *source, int64_t first) {
  // The compiler can keep copies in registers, since the stores of bytes cannot alias them.
  const sb_model model = *state->model;
  const sb_xgboost_tree tree = *source;
  const traversal order = state->order;
  for (int32_t k = order.n_splits - 1; k >= 0; k--) {
    int32_t node = order.nodes[order.splits[k]];
    int64_t i = first + order.splits[k];
    float threshold = sb_load_be_float(tree.arrays[SB_XGB_VALUE], node);
    model.feature[i] = sb_load_be_int32(tree.arrays[SB_XGB_FEATURE], node);
    model.left[i] = 2 * k + 1;
    model.set[i] = state->set_offsets[node];
    model.value[i] = model.set[i] >= 0 ? 0 : sb_get_float32_bound(threshold);
    model.missing_left[i] = tree.arrays[SB_XGB_DEFAULT_LEFT][node] != 0;
    model.gain[i] = get_statistic(&tree, SB_XGB_GAIN, node);
    model.weight[i] = average_children(&model, first + 2LL * k + 1);
  }
}

static void write_zero_leaf(const sb_model *model, int64_t node) {
  clear_nodes(model, node, 1);
  model->value[node] = model->weight[node] = 0;
  model->cover[node] = 1;
}

sb_status sb_import_trees(sb_context *ctx, const sb_xgboost_forest *forest,
                          const sb_import_layout *layout, const sb_model *model) {
  importer state = {.model = model,
                    .level_counts = layout->level_counts,
                    .order = allocate_traversal(ctx, forest),
                    .set_offsets = SB_NEW(ctx, int32_t, forest->max_nodes)};
  SB_TRY(ctx->status);
  for (int32_t j = 0; j < layout->n_features; j++)
    state.has_categories |= layout->level_counts[j] >= 0;
  if (model->sets_bytes > 0) memset(model->sets, 0, (size_t)model->sets_bytes);
  for (int64_t t = 0; t < model->n_trees; t++) write_zero_leaf(model, model->start[t]);
  const int32_t *tree_index = layout->tree_indices;
  for (int32_t t = 0; t < forest->n_trees; t++) {
    const sb_xgboost_tree *tree = &forest->trees[t];
    traverse_tree(tree, &state.order);
    import_bitsets(&state, tree);
    for (int32_t output = 0; output < tree->leaf_size; output++) {
      SB_TRY(sb_poll(ctx));
      int64_t first = model->start[*tree_index++];
      write_leaves(&state, tree, output, layout->scales ? layout->scales[t] : 1, first);
      write_splits(&state, tree, first);
      // Infinity and NaN propagate to the root's mean, also with a fraction of 0.
      if (!isfinite(model->weight[first]))
        return sb_fail(ctx, SB_ERROR_MODEL, "It has a leaf whose value is not finite.");
    }
  }
  return SB_OK;
}
