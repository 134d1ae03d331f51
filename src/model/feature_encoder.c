// Encodes columns as blocks of int32 keys.
#include "model/feature_encoder.h"

constexpr int L2_CACHE_KEYS = 1 << 17;

sb_status sb_bind_encoder(sb_context *ctx, const sb_column_view *input, sb_encoder *encoder) {
  encoder->input = input;
  encoder->simd = ctx->simd;
  encoder->hints = SB_ZEROS(ctx, int32_t, (int64_t)ctx->n_threads * encoder->n_features);
  return ctx->status;
}

// Rounds x down to float32, which preserves x < t for every float32 threshold t.
SB_INLINE int32_t encode_float(double x) {
  float rounded = (float)x;
  int32_t bits;
  memcpy(&bits, &rounded, sizeof bits);
  int32_t key = bits < 0 ? -(bits & INT32_MAX) : bits;
  return key - ((double)rounded > x ? 1 : 0);
}

SB_INLINE void encode_values(const sb_encoder *encoder, const sb_encoded_feature *feature,
                             const double *values, int n, int32_t missing_key, int32_t *keys) {
  if (feature->kind == SB_KEY_FLOAT) {
    SB_SIMD for (int i = 0; i < n; i++) {
      keys[i] = !sb_is_nan(values[i]) ? encode_float(values[i]) : missing_key;
    }
  } else if (feature->kind == SB_KEY_CATEGORY) {
    SB_SIMD for (int i = 0; i < n; i++)
      keys[i] = (int32_t)(values[i] >= 0 ? values[i] + 1 : 0.0);
  } else {
    sb_search_sorted(encoder->simd, feature->thresholds, feature->n_thresholds, values, n, keys);
    SB_SIMD for (int i = 0; i < n; i++)
      keys[i] = !sb_is_nan(values[i]) ? keys[i] : missing_key;
  }
}

void sb_encode_values(const sb_encoder *encoder, const sb_encoded_feature *feature,
                      const double *values, int n, int32_t missing_key, int32_t *keys) {
  encode_values(encoder, feature, values, n, missing_key, keys);
}

typedef struct {
  const sb_encoder *encoder;
  int64_t first_row;
  int n;
  int32_t *blocks, *hints;
} encode_job;

SB_INLINE void encode_sparse(const encode_job *job, const sb_encoded_feature *feature,
                             int32_t missing_key, int32_t *output) {
  const sb_encoder *encoder = job->encoder;
  const sb_column *column = &encoder->input->columns[feature->feature];
  int32_t keys[SB_READ_ROWS];
  double zero = sb_is_implicit_missing(column) ? NAN : 0;
  encode_values(encoder, feature, &zero, 1, missing_key, keys);
  int32_t zero_key = keys[0];
  for (int first = 0; first < job->n; first += SB_KEY_ROWS) {
    int32_t *block = output + first / SB_KEY_ROWS * encoder->block_size;
    SB_SIMD for (int i = 0; i < SB_KEY_ROWS; i++)
      block[i] = zero_key;
  }
  sb_reader reader;
  sb_reader_open(&reader, column, job->first_row, job->first_row + job->n);
  sb_reader_skip_zeros(&reader, &job->hints[feature - encoder->features]);
  for (sb_value_run run; sb_reader_next(&reader, &run);) {
    encode_values(encoder, feature, run.values, run.n, missing_key, keys);
    for (int i = 0; i < run.n; i++) {
      uint64_t row = (uint64_t)(run.rows[i] - job->first_row);
      output[row / SB_KEY_ROWS * (uint64_t)encoder->block_size + row % SB_KEY_ROWS] = keys[i];
    }
  }
}

SB_INLINE void encode_dense(const encode_job *job, const sb_encoded_feature *feature,
                            const double *values, int32_t missing_key, int32_t *output) {
  for (int first = 0; first < job->n; first += SB_KEY_ROWS, output += job->encoder->block_size) {
    int n = (int)sb_min_i64(SB_KEY_ROWS, job->n - first);
    encode_values(job->encoder, feature, values + first, n, missing_key, output);
    for (int i = n; i < SB_KEY_ROWS; i++) output[i] = 0;
  }
}

SB_INLINE void encode_rows(void *argument, int64_t, int, sb_simd) {
  const encode_job *job = argument;
  const sb_encoder *encoder = job->encoder;
  double buffer[SB_READ_ROWS];
  for (int32_t f = 0; f < encoder->n_features; f++) {
    const sb_encoded_feature *feature = &encoder->features[f];
    const sb_column *column = &encoder->input->columns[feature->feature];
    const double *values =
        column->sparse ? nullptr : sb_column_read(column, job->first_row, job->n, buffer);
    for (int missing_right = 0; missing_right < 2; missing_right++) {
      if (feature->key_offset[missing_right] < 0) continue;
      int32_t *output = job->blocks + feature->key_offset[missing_right];
      int32_t missing_key = missing_right ? SB_KEY_MAX : SB_KEY_MIN;
      if (values) {
        encode_dense(job, feature, values, missing_key, output);
      } else {
        encode_sparse(job, feature, missing_key, output);
      }
    }
  }
}
SB_VARIANTS(encode_rows);

void sb_encode_rows(const sb_encoder *encoder, int64_t first_row, int n, int32_t *blocks,
                    int thread) {
  // A model without splits still reads one key column.
  if (encoder->n_features == 0) {
    memset(blocks, 0, (size_t)sb_round_up(n, SB_KEY_ROWS) * sizeof *blocks);
  }
  encode_job job = {.encoder = encoder,
                    .first_row = encoder->row_offset + first_row,
                    .n = n,
                    .blocks = blocks,
                    .hints = encoder->hints + (int64_t)thread * encoder->n_features};
  encode_rows_for[encoder->simd](&job, 0, 0);
}

int sb_get_encoder_rows(const sb_encoder *encoder) {
  int64_t n_blocks = sb_max_i64(L2_CACHE_KEYS / encoder->block_size, 4);
  return (int)sb_min_i64(n_blocks * SB_KEY_ROWS, SB_READ_ROWS);
}
