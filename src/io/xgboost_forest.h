// A view of the array `trees` of an XGBoost model, which reads its node arrays in place from the
// bytes of a UBJSON document. An array with another type than XGBoost writes is converted first.
#pragma once

#include "io/big_endian.h"
#include "io/ubjson.h"

// The arrays of a tree, in the order in which they are written.
typedef enum {
  SB_XGB_BASE_WEIGHTS,
  SB_XGB_DEFAULT_LEFT,
  SB_XGB_LEFT,
  SB_XGB_GAIN,
  SB_XGB_PARENTS,
  SB_XGB_RIGHT,
  SB_XGB_VALUE,
  SB_XGB_FEATURE,
  SB_XGB_SPLIT_TYPE,
  SB_XGB_COVER,
  SB_XGB_CODES,       // the categories that go right, for all sets
  SB_XGB_SET_NODES,   // each set's node
  SB_XGB_SET_STARTS,  // each set's first index in SB_XGB_CODES
  SB_XGB_SET_SIZES,
  SB_XGB_LEAF_WEIGHTS,  // only in trees with vector leaves
  SB_XGB_ARRAY_COUNT
} sb_xgboost_array_id;

typedef struct {
  const char *name;
  char marker;  // 'U' for flags, 'l' or 'L' for indices, 'd' for floats
} sb_xgboost_array_type;

extern const sb_xgboost_array_type sb_xgboost_array_types[SB_XGB_ARRAY_COUNT];

typedef struct {
  const uint8_t *arrays[SB_XGB_ARRAY_COUNT];  // big-endian; null if absent or empty
  int32_t lengths[SB_XGB_ARRAY_COUNT];
  int32_t n_nodes;
  int32_t leaf_size;  // the length of its leaves' vectors, or 1
} sb_xgboost_tree;

typedef struct {
  sb_xgboost_tree *trees;  // in the order of their `id`
  int32_t n_trees;
  int32_t max_nodes;  // in one tree
} sb_xgboost_forest;

// Validates the lengths of the node arrays and the bounds of the sets, but not the nodes. Of the
// node arrays that a model needs, SB_XGB_SPLIT_TYPE, SB_XGB_GAIN and SB_XGB_COVER may be null.
sb_status sb_view_xgboost_forest(sb_context *ctx, const sb_ubjson_token *trees,
                                 sb_xgboost_forest *forest);

// Fails with a message that names the array.
sb_status sb_fail_xgboost_array(sb_context *ctx, sb_xgboost_array_id id);

// The codes [first, first + size) of a tree go right at `node`.
typedef struct {
  int64_t node, first, size;
} sb_xgboost_set;

SB_MATH sb_xgboost_set sb_get_xgboost_set(const sb_xgboost_tree *tree, int32_t index) {
  return (sb_xgboost_set){sb_load_be_int32(tree->arrays[SB_XGB_SET_NODES], index),
                          (int64_t)sb_load_be(tree->arrays[SB_XGB_SET_STARTS], 8, index),
                          (int64_t)sb_load_be(tree->arrays[SB_XGB_SET_SIZES], 8, index)};
}

// XGBoost sends x left if float32(x) < t, that is if x < the smallest double that rounds to t. That
// is the midpoint to the previous float32 value if t is even, and otherwise the next double.
SB_MATH double sb_get_float32_bound(float t) {
  if (!(t > -INFINITY)) return t;
  uint32_t bits;
  memcpy(&bits, &t, sizeof bits);
  // Adding 1 to the bits of a negative number moves it down. Zero counts as negative.
  uint32_t is_negative = t <= 0;
  uint32_t previous_bits = (bits | is_negative << 31) + 2 * is_negative - 1;
  float previous;
  memcpy(&previous, &previous_bits, sizeof previous);
  // Rounding treats infinity as the next power of two.
  double midpoint = (sb_max(previous, -0x1p128) + sb_min(t, 0x1p128)) / 2;
  return sb_from_bits(sb_to_bits(midpoint) + (bits & 1) * (1 - 2 * (uint64_t)is_negative));
}
