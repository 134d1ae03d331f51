// Finds and validates the members of XGBoost's tree objects. If a key repeats, the first is used.
#include "io/xgboost_forest.h"

#include "io/json_normalize.h"

const sb_xgboost_array_type sb_xgboost_array_types[SB_XGB_ARRAY_COUNT] = {
    [SB_XGB_BASE_WEIGHTS] = {"base_weights", 'd'},
    [SB_XGB_DEFAULT_LEFT] = {"default_left", 'U'},
    [SB_XGB_LEFT] = {"left_children", 'l'},
    [SB_XGB_GAIN] = {"loss_changes", 'd'},
    [SB_XGB_PARENTS] = {"parents", 'l'},
    [SB_XGB_RIGHT] = {"right_children", 'l'},
    [SB_XGB_VALUE] = {"split_conditions", 'd'},
    [SB_XGB_FEATURE] = {"split_indices", 'l'},
    [SB_XGB_SPLIT_TYPE] = {"split_type", 'U'},
    [SB_XGB_COVER] = {"sum_hessian", 'd'},
    [SB_XGB_CODES] = {"categories", 'l'},
    [SB_XGB_SET_NODES] = {"categories_nodes", 'l'},
    [SB_XGB_SET_STARTS] = {"categories_segments", 'L'},
    [SB_XGB_SET_SIZES] = {"categories_sizes", 'L'},
    [SB_XGB_LEAF_WEIGHTS] = {"leaf_weights", 'd'}};

static sb_status fail_member(sb_context *ctx, const char *name) {
  return sb_fail(ctx, SB_ERROR_MODEL, "Its `%s` is missing or invalid.", name);
}

sb_status sb_fail_xgboost_array(sb_context *ctx, sb_xgboost_array_id id) {
  return fail_member(ctx, sb_xgboost_array_types[id].name);
}

// Stores `value` as a number of type `marker`. Returns false if it is not a valid flag or index.
static bool store_number(uint8_t *data, char marker, int64_t index, double value) {
  if (marker == 'd') {
    sb_store_be_float(data, index, fabs(value) == SB_JSON_NAN ? NAN : (float)value);
    return true;
  }
  if (!(value >= (marker == 'l' ? -1 : 0) && value <= INT32_MAX) || (int32_t)value != value)
    return false;
  if (marker == 'U') data[index] = value > 0;
  if (marker == 'l') sb_store_be_int32(data, index, (int32_t)value);
  if (marker == 'L') sb_store_be(data, 8, index, (uint64_t)value);
  return true;
}

// `array` is a typed array, a single number, or an untyped array of numbers or Booleans.
static sb_status convert_array(sb_context *ctx, const sb_ubjson_token *array,
                               sb_xgboost_array_id id, const uint8_t **converted) {
  char marker = sb_xgboost_array_types[id].marker;
  uint8_t *data = sb_alloc(ctx, array->count, (size_t)sb_ubjson_get_width(marker));
  SB_TRY(ctx->status);
  for (int64_t i = 0; i < array->count; i++) {
    double value = 0;
    if (!sb_ubjson_get_item(array, i, &value) || !store_number(data, marker, i, value))
      return sb_fail_xgboost_array(ctx, id);
  }
  *converted = data;
  return SB_OK;
}

static sb_status view_array(sb_context *ctx, const sb_ubjson_token *object, sb_xgboost_array_id id,
                            sb_xgboost_tree *tree) {
  const sb_ubjson_token *array = sb_ubjson_find_member(object, sb_xgboost_array_types[id].name);
  if (!array || array->count == 0) return SB_OK;
  if (array->count > INT32_MAX) return sb_fail_xgboost_array(ctx, id);
  tree->lengths[id] = (int32_t)array->count;
  tree->arrays[id] = array->data;
  if (array->marker == sb_xgboost_array_types[id].marker) return SB_OK;
  return convert_array(ctx, array, id, &tree->arrays[id]);
}

static sb_status check_node_arrays(sb_context *ctx, const sb_xgboost_tree *tree) {
  static const sb_xgboost_array_id required[] = {SB_XGB_LEFT, SB_XGB_RIGHT, SB_XGB_FEATURE,
                                                 SB_XGB_VALUE, SB_XGB_DEFAULT_LEFT};
  static const sb_xgboost_array_id optional[] = {SB_XGB_SPLIT_TYPE, SB_XGB_GAIN, SB_XGB_COVER};
  for (size_t i = 0; i < sizeof required / sizeof *required; i++) {
    if (!tree->arrays[required[i]] || tree->lengths[required[i]] != tree->n_nodes)
      return sb_fail_xgboost_array(ctx, required[i]);
  }
  for (size_t i = 0; i < sizeof optional / sizeof *optional; i++) {
    if (tree->arrays[optional[i]] && tree->lengths[optional[i]] != tree->n_nodes)
      return sb_fail_xgboost_array(ctx, optional[i]);
  }
  return SB_OK;
}

// The sets together have at most as many codes as the tree stores, which bounds the work on them.
static bool has_valid_sets(const sb_xgboost_tree *tree) {
  int32_t n_sets = tree->lengths[SB_XGB_SET_NODES];
  if (tree->lengths[SB_XGB_SET_STARTS] != n_sets || tree->lengths[SB_XGB_SET_SIZES] != n_sets)
    return false;
  int64_t n_codes = tree->lengths[SB_XGB_CODES];
  int64_t n_remaining = n_codes;
  for (int32_t i = 0; i < n_sets; i++) {
    sb_xgboost_set set = sb_get_xgboost_set(tree, i);
    if (set.node < 0 || set.node >= tree->n_nodes || set.size < 0 || set.size > n_remaining ||
        set.first < 0 || set.first > n_codes - set.size)
      return false;
    n_remaining -= set.size;
  }
  return true;
}

// Returns 0 unless `size_leaf_vector` is a string of digits. XGBoost writes 0 or 1 for scalars.
static int32_t read_leaf_size(const sb_ubjson_token *object) {
  const sb_ubjson_token *text =
      sb_ubjson_find_member(sb_ubjson_find_member(object, "tree_param"), "size_leaf_vector");
  if (!text || text->marker != 'S' || text->count == 0 || text->count > 9) return 0;
  int32_t size = 0;
  for (int64_t i = 0; i < text->count; i++) {
    if (text->data[i] < '0' || text->data[i] > '9') return 0;
    size = 10 * size + text->data[i] - '0';
  }
  return size == 0 ? 1 : size;
}

static sb_status view_tree(sb_context *ctx, const sb_ubjson_token *object, sb_xgboost_tree *tree) {
  for (int id = 0; id < SB_XGB_ARRAY_COUNT; id++)
    SB_TRY(view_array(ctx, object, (sb_xgboost_array_id)id, tree));
  tree->n_nodes = tree->lengths[SB_XGB_LEFT];
  tree->leaf_size = read_leaf_size(object);
  if (tree->leaf_size == 0) return fail_member(ctx, "size_leaf_vector");
  SB_TRY(check_node_arrays(ctx, tree));
  return has_valid_sets(tree) ? SB_OK : sb_fail_xgboost_array(ctx, SB_XGB_CODES);
}

// Returns -1 unless the `id` of `object` is an integer in [0, n_trees).
static int32_t read_tree_id(const sb_ubjson_token *object, int32_t n_trees) {
  const sb_ubjson_token *member = sb_ubjson_find_member(object, "id");
  double id = -1;
  if (!member || member->count != 1 || !sb_ubjson_get_item(member, 0, &id)) return -1;
  return id >= 0 && id < n_trees && (int32_t)id == id ? (int32_t)id : -1;
}

sb_status sb_view_xgboost_forest(sb_context *ctx, const sb_ubjson_token *trees,
                                 sb_xgboost_forest *forest) {
  // This bounds the allocation by the size of the tokens: a valid tree has seven or more members.
  if (trees->n_nested < 14 * trees->count) return fail_member(ctx, "trees");
  *forest = (sb_xgboost_forest){.trees = SB_ZEROS(ctx, sb_xgboost_tree, trees->count),
                                .n_trees = (int32_t)trees->count};
  SB_TRY(ctx->status);
  const sb_ubjson_token *object = trees + 1;
  for (int32_t t = 0; t < forest->n_trees; t++, object = sb_ubjson_skip_value(object)) {
    SB_TRY(sb_poll(ctx));
    if (object->marker != '{') return fail_member(ctx, "trees");
    int32_t id = read_tree_id(object, forest->n_trees);
    if (id < 0 || forest->trees[id].n_nodes > 0) return fail_member(ctx, "id");
    SB_TRY(view_tree(ctx, object, &forest->trees[id]));
    forest->max_nodes = (int32_t)sb_max_i64(forest->max_nodes, forest->trees[id].n_nodes);
  }
  return SB_OK;
}
