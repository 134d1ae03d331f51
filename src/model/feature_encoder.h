// Encodes feature values as the ordered int32 keys that flat trees compare (math/flat_tree.h).
#pragma once

#include "backend/device_registry.h"

typedef enum : int32_t {
  SB_KEY_FLOAT,  // the value rounded down to float32; requires float32 thresholds
  SB_KEY_RANK,   // the number of thresholds <= the value
  SB_KEY_CATEGORY
} sb_key_kind;

typedef struct {
  int32_t feature;
  sb_key_kind kind;
  int32_t key_offset[2];  // in a block, for missing values that go left and right; -1 if unused
  double *thresholds;     // for SB_KEY_RANK: ascending and distinct
  int32_t n_thresholds;
} sb_encoded_feature;

struct sb_encoder {
  const sb_column_view *input;
  int64_t row_offset;            // the row of `input` that is row 0 for sb_encode_rows()
  sb_encoded_feature *features;  // the features that the trees split on
  int32_t n_features;
  int64_t block_size;  // keys per block
  int32_t *hints;      // [thread][feature], for sb_reader_skip_zeros()
  sb_simd simd;
};

// Sets the fields that belong to one call, once `features` is complete.
sb_status sb_bind_encoder(sb_context *ctx, const sb_column_view *input, sb_encoder *encoder);

// Encodes n values. NaN becomes `missing_key`.
void sb_encode_values(const sb_encoder *encoder, const sb_encoded_feature *feature,
                      const double *values, int n, int32_t missing_key, int32_t *keys);

// Encodes n <= SB_READ_ROWS rows, and pads the last block with keys that are safe to traverse.
void sb_encode_rows(const sb_encoder *encoder, int64_t first_row, int n, int32_t *blocks,
                    int thread);

// The number of rows whose keys fit the L2 cache.
int sb_get_encoder_rows(const sb_encoder *encoder);
