// A flat model rewritten for one-byte keys, so that one SIMD comparison covers four times the rows
// of an int32 comparison. Keys are in blocks of rows, laid out [key column][row], and are stored
// minus 128, since x86 compares only signed bytes.
//
// A numeric feature's thresholds are divided into segments of CPU_SEGMENT_THRESHOLDS. A key is the
// number of the segment's thresholds <= the value. A segment has a key column in which missing
// values are 0 and one in which they are 255, if splits use both.
// A categorical feature has two adjacent key columns: the byte index in a bitset, and the bit mask.
#pragma once

#include "model/feature_encoder.h"

constexpr int CPU_BYTE_ROWS = 128;  // rows in a block of keys
constexpr int CPU_SEGMENT_THRESHOLDS = 255;
constexpr int CPU_KEY_BIAS = 128;
constexpr int CPU_LOOKUP_BYTES = 16;  // of a bitset, in one SIMD table lookup

typedef struct {
  int32_t key_offset[2];  // in a block, for missing values that go left and right; -1 if unused
} cpu_key_segment;

typedef struct {
  sb_encoded_feature encoding;  // SB_KEY_RANK or SB_KEY_CATEGORY; its `key_offset` is unused
  int32_t segment_count;
  cpu_key_segment *segments;
} cpu_byte_feature;

// The next node of a numeric split is (transition + key) / 256: the sum carries into the left
// child's index if the row goes right. For a leaf or a categorical split it never carries.
typedef struct {
  int32_t key_offset, transition;
} cpu_byte_node;

// A split in a tree's top levels. Each byte value is repeated four times, since x86 broadcasts a
// word with a load alone.
typedef struct {
  uint32_t node, left, max_left_key;
  int32_t key_offset;
  int32_t bitset_offset, lookup_count;  // zero for a numeric split
} cpu_byte_split;

typedef struct {
  int64_t first_split;
  int32_t split_count;  // in the top levels, which are evaluated with SIMD
  int32_t step_count;   // the levels below them
  bool has_bitsets;
} cpu_byte_tree;

typedef struct {
  const sb_flat_model *flat;
  const sb_encoder *encoder;
  int64_t block_size;          // keys per block
  cpu_byte_feature *features;  // parallel to encoder->features
  cpu_byte_tree *trees;
  cpu_byte_split *splits;
  cpu_byte_node *nodes;     // parallel to flat->nodes
  int32_t *bitset_offsets;  // for each node; 0 unless it is a categorical split
  uint8_t *bitsets;         // the first 256 bytes are zero
  double *thresholds;       // the storage of `features`
  cpu_key_segment *segments;
} cpu_byte_model;

// predict_byte_model.c

// Whether the model can use byte keys, and `row_count` rows amortize its conversion.
bool cpu_should_use_byte_keys(const sb_flat_model *flat, const sb_encoder *encoder,
                              int64_t row_count);
sb_status cpu_build_byte_model(sb_context *ctx, const sb_flat_model *flat,
                               const sb_encoder *encoder, cpu_byte_model *model);
void cpu_free_byte_model(sb_context *ctx, const cpu_byte_model *model);

// predict_byte_keys.c

// As sb_encode_rows().
void cpu_encode_byte_keys(const cpu_byte_model *model, int64_t first_row, int row_count,
                          int8_t *blocks, int thread);

// predict_byte_trees.c. Each function processes one block of `keys`.

// Adds the leaf values of one output's trees in [first_tree, end_tree), in order.
void cpu_add_byte_trees(const cpu_byte_model *model, int64_t first_tree, int64_t end_tree,
                        const int8_t *keys, double *margins);
void cpu_find_byte_leaves(const cpu_byte_model *model, int64_t tree_index, const int8_t *keys,
                          int32_t *leaves);
