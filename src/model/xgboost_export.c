// Whether a node is a leaf is unpredictable, so the loops over nodes do not branch on it.
#include "model/xgboost_export.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>

// The nodes of one tree, in `model` from index `first`.
typedef struct {
  int32_t first, size, output;
  bool has_remainder;
} tree_range;

static tree_range get_tree_range(const sb_tree_export *trees, int32_t t) {
  int32_t index = trees->tree_indices[t];
  const int32_t *start = trees->model.start + index;
  return (tree_range){start[0], start[1] - start[0], index % trees->n_outputs,
                      index < trees->n_outputs};
}

// Compilers turn the conditional operator on doubles into a branch.
SB_MATH double select_double(bool condition, double if_true, double if_false) {
  uint64_t mask = -(uint64_t)condition;
  return sb_from_bits((sb_to_bits(if_true) & mask) | (sb_to_bits(if_false) & ~mask));
}

// Training chooses a float32 threshold wherever one separates the same rows. An imported threshold
// is the sb_get_float32_bound() of one.
static void scan_thresholds(const sb_model *model, tree_range tree, sb_export_scan *scan) {
  for (int32_t i = tree.first; i < tree.first + tree.size; i++) {
    double threshold =
        select_double((model->left[i] >= 0) & (model->set[i] < 0), model->value[i], 0);
    float rounded = (float)threshold;
    if (rounded == threshold || sb_get_float32_bound(rounded) == threshold) continue;
    scan->is_inexact[model->feature[i]] = true;
    if (sb_is_nan(scan->inexact_threshold)) scan->inexact_threshold = threshold;
  }
}

static double find_max_leaf(const sb_model *model, tree_range tree, double addend) {
  double max_leaf = 0;
  for (int32_t i = tree.first; i < tree.first + tree.size; i++)
    max_leaf =
        sb_max(select_double(model->left[i] < 0, fabs(model->value[i] + addend), 0), max_leaf);
  return max_leaf;
}

sb_status sb_scan_export(sb_context *ctx, const sb_tree_export *trees, sb_export_scan *scan) {
  scan->max_leaf = 0;
  scan->inexact_threshold = NAN;
  for (int32_t k = 0; k < trees->n_outputs; k++) scan->max_magnitudes[k] = 0;
  for (int32_t j = 0; j < trees->n_features; j++) scan->is_inexact[j] = false;
  for (int32_t t = 0; t < trees->n_trees; t++) {
    SB_TRY(sb_poll(ctx));
    tree_range tree = get_tree_range(trees, t);
    scan_thresholds(&trees->model, tree, scan);
    double max_leaf = find_max_leaf(&trees->model, tree, 0);
    scan->max_magnitudes[tree.output] = sb_max(scan->max_magnitudes[tree.output], max_leaf);
    if (tree.has_remainder)
      max_leaf = find_max_leaf(&trees->model, tree, trees->remainder[tree.output]);
    scan->max_leaf = sb_max(scan->max_leaf, max_leaf);
  }
  return SB_OK;
}

// The nearest finite float32 value, with 0 for NaN. For statistics that predictions do not use.
SB_MATH float round_statistic(double x) {
  if (fabs(x) <= FLT_MAX) return (float)x;
  return sb_is_nan(x) ? 0 : x > 0 ? FLT_MAX : -FLT_MAX;
}

// Writes a member's key and array header, and returns its data; null if the writer only counts.
static uint8_t *reserve_array(sb_ubjson_writer *writer, sb_xgboost_array_id id, int64_t length) {
  sb_xgboost_array_type type = sb_xgboost_array_types[id];
  sb_ubjson_put_text(writer, type.name);
  sb_ubjson_put_array(writer, type.marker, length);
  return sb_ubjson_reserve_bytes(writer, length * sb_ubjson_get_width(type.marker));
}

static void write_structure(const sb_model *model, tree_range tree, uint8_t *const *arrays) {
  const int32_t *lefts = model->left + tree.first;
  const int32_t *features = model->feature + tree.first;
  const int32_t *sets = model->set + tree.first;
  const uint8_t *missing_left = model->missing_left + tree.first;
  for (int32_t i = 0; i < tree.size; i++) {
    int32_t left = lefts[i];
    int32_t is_split = left >= 0;
    sb_store_be_int32(arrays[SB_XGB_LEFT], i, left);
    sb_store_be_int32(arrays[SB_XGB_RIGHT], i, left + is_split);
    sb_store_be_int32(arrays[SB_XGB_FEATURE], i, features[i] & -is_split);
    arrays[SB_XGB_DEFAULT_LEFT][i] = (uint8_t)(is_split & (missing_left[i] != 0));
    arrays[SB_XGB_SPLIT_TYPE][i] = (uint8_t)(is_split & (sets[i] >= 0));
  }
}

// The splits among 64 nodes are found as a bit mask, so that no store's address depends on a load.
static void write_parents(const int32_t *lefts, int32_t n_nodes, uint8_t *parents) {
  int64_t child = 0;
  sb_store_be_int32(parents, child++, INT32_MAX);
  for (int64_t first = 0; first < n_nodes; first += 64) {
    uint64_t mask = 0;
    for (int64_t i = sb_min_i64(first + 64, n_nodes) - 1; i >= first; i--)
      mask = 2 * mask + (lefts[i] >= 0);
    for (; mask; mask &= mask - 1) {
      int32_t parent = (int32_t)first + __builtin_ctzll(mask);
      sb_store_be_int32(parents, child++, parent);
      sb_store_be_int32(parents, child++, parent);
    }
  }
}

static void write_values(const sb_tree_export *trees, tree_range tree, uint8_t *const *arrays) {
  const sb_model model = trees->model;
  double remainder = trees->remainder[tree.output];
  for (int32_t i = 0; i < tree.size; i++) {
    int32_t node = tree.first + i;
    bool is_split = model.left[node] >= 0;
    double value = select_double(is_split & (model.set[node] >= 0), 0, model.value[node]);
    if (tree.has_remainder) value += remainder * !is_split;
    float rounded = (float)value;
    // Adding 0 turns -0 into 0.
    if (rounded < select_double(is_split, value, -INFINITY))
      rounded = nextafterf(rounded, INFINITY) + 0.0F;
    double weight = select_double(is_split, model.weight[node], value);
    sb_store_be_float(arrays[SB_XGB_VALUE], i, rounded);
    sb_store_be_float(arrays[SB_XGB_BASE_WEIGHTS], i, round_statistic(weight));
    sb_store_be_float(arrays[SB_XGB_GAIN], i, round_statistic(model.gain[node]));
    sb_store_be_float(arrays[SB_XGB_COVER], i, round_statistic(model.cover[node]));
  }
}

// Lists the codes in the bitset of `node`, and returns their count; with null `codes`, only counts.
// XGBoost cannot read an empty set, so such a set gets a code that no level has.
static int32_t list_codes(const sb_tree_export *trees, int32_t node, uint8_t *codes) {
  int32_t n_levels = trees->level_counts[trees->model.feature[node]];
  const uint8_t *bitset = trees->model.sets + trees->model.set[node];
  int32_t n_bytes = (int32_t)sb_ceil_div(n_levels, 8);
  int32_t n_codes = 0;
  for (int32_t first = 0; first < n_bytes; first += 8) {
    uint64_t bits = 0;
    for (int32_t b = 0; b < 8 && first + b < n_bytes; b++)
      bits |= (uint64_t)bitset[first + b] << 8 * b;
    if (!codes) n_codes += __builtin_popcountll(bits);
    for (; codes && bits; bits &= bits - 1)
      sb_store_be_int32(codes, n_codes++, 8 * first + __builtin_ctzll(bits));
  }
  if (n_codes == 0 && codes) sb_store_be_int32(codes, 0, n_levels);
  return n_codes == 0 ? 1 : n_codes;
}

static bool has_bitset(const sb_model *model, int32_t node) {
  return model->set[node] >= 0 && model->left[node] >= 0;
}

static void write_sets(const sb_tree_export *trees, tree_range tree, sb_ubjson_writer *writer) {
  int64_t n_sets = 0;
  int64_t n_codes = 0;
  for (int32_t i = 0; trees->model.sets_bytes > 0 && i < tree.size; i++) {
    if (!has_bitset(&trees->model, tree.first + i)) continue;
    n_sets++;
    n_codes += list_codes(trees, tree.first + i, nullptr);
  }
  uint8_t *codes = reserve_array(writer, SB_XGB_CODES, n_codes);
  uint8_t *nodes = reserve_array(writer, SB_XGB_SET_NODES, n_sets);
  uint8_t *starts = reserve_array(writer, SB_XGB_SET_STARTS, n_sets);
  uint8_t *sizes = reserve_array(writer, SB_XGB_SET_SIZES, n_sets);
  int64_t first_code = 0;
  for (int32_t i = 0, k = 0; writer->bytes && k < n_sets; i++) {
    if (!has_bitset(&trees->model, tree.first + i)) continue;
    int32_t size = list_codes(trees, tree.first + i, codes + 4 * first_code);
    sb_store_be_int32(nodes, k, i);
    sb_store_be(starts, 8, k, (uint64_t)first_code);
    sb_store_be(sizes, 8, k++, (uint64_t)size);
    first_code += size;
  }
}

// XGBoost writes settings as text.
static void write_setting(sb_ubjson_writer *writer, const char *name, int32_t value) {
  char digits[12];
  (void)snprintf(digits, sizeof digits, "%" PRId32, value);
  sb_ubjson_put_text(writer, name);
  sb_ubjson_put_marker(writer, 'S');
  sb_ubjson_put_text(writer, digits);
}

static void write_tree(const sb_tree_export *trees, int32_t t, sb_ubjson_writer *writer) {
  tree_range tree = get_tree_range(trees, t);
  sb_ubjson_put_marker(writer, '{');
  uint8_t *arrays[SB_XGB_CODES];
  for (int id = 0; id < SB_XGB_CODES; id++)
    arrays[id] = reserve_array(writer, (sb_xgboost_array_id)id, tree.size);
  if (writer->bytes) {
    write_structure(&trees->model, tree, arrays);
    write_parents(trees->model.left + tree.first, tree.size, arrays[SB_XGB_PARENTS]);
    write_values(trees, tree, arrays);
  }
  write_sets(trees, tree, writer);
  sb_ubjson_put_text(writer, "id");
  sb_ubjson_put_integer(writer, t);
  sb_ubjson_put_text(writer, "tree_param");
  sb_ubjson_put_marker(writer, '{');
  write_setting(writer, "num_deleted", 0);
  write_setting(writer, "num_feature", trees->n_features);
  write_setting(writer, "num_nodes", tree.size);
  write_setting(writer, "size_leaf_vector", 1);
  sb_ubjson_put_bytes(writer, "}}", 2);
}

sb_status sb_export_trees(sb_context *ctx, const sb_tree_export *trees, sb_ubjson_writer *writer) {
  sb_ubjson_put_array(writer, 0, trees->n_trees);
  for (int32_t t = 0; t < trees->n_trees; t++) {
    SB_TRY(sb_poll(ctx));
    write_tree(trees, t, writer);
  }
  return SB_OK;
}
