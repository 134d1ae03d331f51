// Evaluates trees on a block of byte keys. In the top levels each row's node index is a SIMD lane,
// and every split moves the rows that are at its node. Below them all rows descend in lockstep.
#include "cpu/predict_byte_model.h"

#ifdef __x86_64__
#include <immintrin.h>
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif
#ifdef __aarch64__
#include <arm_neon.h>
#endif

typedef int8_t byte_vector __attribute__((vector_size(VECTOR_BYTES), may_alias));
typedef uint8_t index_vector __attribute__((vector_size(VECTOR_BYTES), may_alias));
typedef uint32_t word_vector __attribute__((vector_size(VECTOR_BYTES)));

enum { VECTOR_COUNT = CPU_BYTE_ROWS / VECTOR_BYTES, GROUP_TREES = 4 };
#define EACH_VECTOR _Pragma("GCC unroll 8") for (int v = 0; v < VECTOR_COUNT; v++)

SB_AVX2 SB_INLINE index_vector broadcast_word(uint32_t word) {
  return (index_vector)((word_vector){} + word);
}

// table[index] for each lane, or 0 where index >= CPU_LOOKUP_BYTES.
SB_AVX2 SB_INLINE index_vector lookup_bytes(const uint8_t *table, index_vector index) {
#ifdef __x86_64__
  return (index_vector)_mm256_shuffle_epi8(
      _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i_u *)table)),
      _mm256_adds_epu8((__m256i)index, _mm256_set1_epi8(128 - CPU_LOOKUP_BYTES)));
#elifdef __aarch64__
  return (index_vector)vqtbl1q_u8(vld1q_u8(table), (uint8x16_t)index);
#else
  for (int i = 0; i < VECTOR_BYTES; i++)
    index[i] = index[i] < CPU_LOOKUP_BYTES ? table[index[i]] : 0;
  return index;
#endif
}

// Moves the rows at the split's node to a child. `goes_right` is -1 or 0 in each lane.
SB_AVX2 SB_INLINE index_vector apply_split(const cpu_byte_split *split, index_vector nodes,
                                           byte_vector goes_right) {
  index_vector is_at_node = (index_vector)(nodes == broadcast_word(split->node));
  index_vector child = broadcast_word(split->left) - (index_vector)goes_right;
  return (child & is_at_node) | (nodes & ~is_at_node);
}

SB_AVX2 SB_INLINE void eval_top_levels(const cpu_byte_model *model, const cpu_byte_tree *tree,
                                       bool has_bitsets, const int8_t *keys, uint8_t *output) {
  index_vector nodes[VECTOR_COUNT];
  EACH_VECTOR nodes[v] = (index_vector){};
  const cpu_byte_split *split = model->splits + tree->first_split;
  for (const cpu_byte_split *end = split + tree->split_count; split < end; split++) {
    const byte_vector *column = (const byte_vector *)(keys + split->key_offset);
    if (!has_bitsets || split->lookup_count == 0) {
      byte_vector max_left_key = (byte_vector)broadcast_word(split->max_left_key);
      EACH_VECTOR nodes[v] = apply_split(split, nodes[v], column[v] > max_left_key);
      continue;
    }
    index_vector bytes[VECTOR_COUNT];
    EACH_VECTOR bytes[v] = (index_vector){};
    for (int first = 0; first < split->lookup_count * CPU_LOOKUP_BYTES; first += CPU_LOOKUP_BYTES) {
      const uint8_t *table = model->bitsets + split->bitset_offset + first;
      uint8_t index_offset = (uint8_t)(CPU_KEY_BIAS - first);
      EACH_VECTOR bytes[v] |= lookup_bytes(table, (index_vector)column[v] + index_offset);
    }
    const byte_vector *masks = column + VECTOR_COUNT;
    EACH_VECTOR
    nodes[v] = apply_split(split, nodes[v], ((byte_vector)bytes[v] & masks[v]) == masks[v]);
  }
  EACH_VECTOR((index_vector *)output)[v] = nodes[v];
}

SB_AVX2 SB_INLINE void find_top_nodes(const cpu_byte_model *model, const cpu_byte_tree *tree,
                                      const int8_t *keys, uint8_t *output) {
  tree->has_bitsets ? eval_top_levels(model, tree, true, keys, output)
                    : eval_top_levels(model, tree, false, keys, output);
}

// Hides an index from the vectorizer, whose gathers take twice as long as scalar loads on Zen 3.
SB_INLINE uint64_t keep_scalar(uint64_t index) {
  __asm__("" : "+r"(index));
  return index;
}

SB_INLINE void descend(const cpu_byte_model *model, int64_t tree_index, bool has_bitsets,
                       const int8_t *keys, uint32_t *restrict indices) {
  int64_t first_node = model->flat->trees[tree_index].first_node;
  const cpu_byte_node *nodes = model->nodes + first_node;
  const int32_t *bitset_offsets = model->bitset_offsets + first_node;
  const uint8_t *bitsets = model->bitsets + CPU_KEY_BIAS;
  uint32_t previous_sum = 0;
  for (int32_t step = model->trees[tree_index].step_count; step > 0; step--) {
    uint32_t sum = 0;
#pragma GCC unroll 8
    for (int i = 0; i < CPU_BYTE_ROWS; i++) {
      uint64_t index = keep_scalar(indices[i]);
      const cpu_byte_node *node = &nodes[index];
      const int8_t *key = keys + i + node->key_offset;
      uint32_t next = (uint32_t)(node->transition + *key) / 256;
      if (has_bitsets) next += (bitsets[bitset_offsets[index] + *key] & key[CPU_BYTE_ROWS]) != 0;
      indices[i] = next;
      sum += next;
    }
    // Indices only increase, so an equal sum means that every row is at a leaf.
    if (sum == previous_sum) break;
    previous_sum = sum;
  }
}

SB_AVX2 static void find_leaves(const cpu_byte_model *model, int64_t tree_index, const int8_t *keys,
                                uint32_t *leaves) {
  const cpu_byte_tree *tree = &model->trees[tree_index];
  alignas(64) uint8_t top_nodes[CPU_BYTE_ROWS];
  find_top_nodes(model, tree, keys, top_nodes);
  SB_SIMD for (int i = 0; i < CPU_BYTE_ROWS; i++)
    leaves[i] = top_nodes[i];
  tree->has_bitsets ? descend(model, tree_index, true, keys, leaves)
                    : descend(model, tree_index, false, keys, leaves);
}

SB_INLINE const double *get_values(const cpu_byte_model *model, int64_t tree_index) {
  return model->flat->values + model->flat->trees[tree_index].first_node;
}

// Adds `tree_count` consecutive trees of one output, which have only top levels, in one pass.
SB_AVX2 SB_INLINE void add_shallow_trees(const cpu_byte_model *model, int64_t tree_index,
                                         int tree_count, const int8_t *keys,
                                         double *restrict margins) {
  alignas(64) uint8_t leaves[GROUP_TREES][CPU_BYTE_ROWS];
  const double *values[GROUP_TREES];
  for (int t = 0; t < tree_count; t++, tree_index += model->flat->n_outputs) {
    find_top_nodes(model, &model->trees[tree_index], keys, leaves[t]);
    values[t] = get_values(model, tree_index);
  }
#pragma GCC unroll 4
  for (int i = 0; i < CPU_BYTE_ROWS; i++) {
    double margin = margins[i];
#pragma GCC unroll 4
    for (int t = 0; t < tree_count; t++) margin += values[t][keep_scalar(leaves[t][i])];
    margins[i] = margin;
  }
}

SB_AVX2 static void add_trees(const cpu_byte_model *model, int64_t first_tree, int64_t end_tree,
                              const int8_t *keys, double *restrict margins) {
  int64_t stride = model->flat->n_outputs;
  for (int64_t t = first_tree; t < end_tree;) {
    int count = 0;
    while (count < GROUP_TREES && t + count * stride < end_tree &&
           model->trees[t + count * stride].step_count == 0)
      count++;
    if (count == GROUP_TREES) {
      add_shallow_trees(model, t, GROUP_TREES, keys, margins);
      t += GROUP_TREES * stride;
      continue;
    }
    uint32_t leaves[CPU_BYTE_ROWS];
    find_leaves(model, t, keys, leaves);
    const double *values = get_values(model, t);
#pragma GCC unroll 8
    for (int i = 0; i < CPU_BYTE_ROWS; i++) margins[i] += values[keep_scalar(leaves[i])];
    t += stride;
  }
}

void cpu_add_byte_trees(const cpu_byte_model *model, int64_t first_tree, int64_t end_tree,
                        const int8_t *keys, double *margins) {
  add_trees(model, first_tree, end_tree, keys, margins);
}

void cpu_find_byte_leaves(const cpu_byte_model *model, int64_t tree_index, const int8_t *keys,
                          int32_t *leaves) {
  find_leaves(model, tree_index, keys, (uint32_t *)leaves);
}
