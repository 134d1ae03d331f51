// Trees flattened for prediction. Values are encoded as 32-bit keys that preserve their order
// against every threshold, in blocks of rows laid out [key column][row]. A key column is one
// feature with missing values encoded as the minimum or the maximum, so a step is one comparison.
#pragma once

#include "math/scalar.h"

constexpr int SB_KEY_ROWS = 64;  // rows in a block of keys
constexpr int32_t SB_KEY_MIN = INT32_MIN;
constexpr int32_t SB_KEY_MAX = INT32_MAX - 1;

// A leaf is its own left child. It and a categorical split have a threshold above every key.
typedef struct {
  int32_t key_offset;  // of its key column, in a block of keys
  int32_t threshold;   // keys from here up go right
  int32_t left;        // within the tree; the right child is the next node
  int32_t bitset;      // categorical: the bit for key 0 (missing), before the categories'; else 0
} sb_flat_node;

typedef struct {
  int64_t first_node;
  int32_t n_nodes, depth;
} sb_flat_tree;

typedef struct {
  int64_t n_trees, n_nodes, bitset_words;
  int32_t n_outputs, n_key_columns;
  sb_flat_tree *trees;  // tree t adds to output t % n_outputs
  sb_flat_node *nodes;  // breadth first within each tree
  double *values;       // for each node
  uint32_t *bitsets;    // the first word is zero
} sb_flat_model;

// The next node for the row whose keys start at `keys`. Branch-free, so rows can run in lockstep.
SB_MATH int32_t sb_get_next_node(const sb_flat_node *node, const int32_t *keys, bool has_bitsets,
                                 const uint32_t *bitsets) {
  int32_t key = keys[node->key_offset];
  int32_t next = node->left + (key >= node->threshold);
  if (!has_bitsets) return next;
  // A numeric node reads bit 0, which is clear.
  uint32_t bit = (uint32_t)((key & (-node->bitset >> 31)) + node->bitset);
  return next + (int32_t)(bitsets[bit / 32] >> bit % 32 & 1);
}
