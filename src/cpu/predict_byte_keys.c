// Encodes columns as blocks of byte keys.
#include "cpu/predict_byte_model.h"
#include "data/search_sorted.h"

typedef struct {
  const cpu_byte_model *model;
  int64_t first_row;
  int row_count;
  int8_t *blocks;
  int32_t *hints;
} encode_job;

// Up to SB_READ_ROWS values of one feature, after the encoding that all its segments share.
typedef struct {
  int count;
  bool has_missing;
  const double *values;
  alignas(64) int32_t codes[SB_READ_ROWS];  // ranks, or category keys
} encoded_run;

// The keys of a run for both key columns of a segment.
typedef struct {
  alignas(64) int8_t columns[2][SB_READ_ROWS];
} segment_keys;

SB_INLINE void encode_run(const encode_job *job, const sb_encoded_feature *encoding,
                          const double *values, int count, encoded_run *run) {
  const sb_encoder *encoder = job->model->encoder;
  run->count = count;
  run->values = values;
  if (encoding->kind == SB_KEY_CATEGORY) {
    sb_encode_values(encoder, encoding, values, count, 0, run->codes);
    return;
  }
  sb_search_sorted(encoder->simd, encoding->thresholds, encoding->n_thresholds, values, count,
                   run->codes);
  // Only NaN orders above infinity. This vectorizes better than a comparison.
  int64_t signs = 0;
#pragma omp simd reduction(| : signs)
  for (int i = 0; i < count; i++) signs |= sb_abs_bits(INFINITY) - sb_abs_bits(values[i]);
  run->has_missing = signs < 0;
}

SB_INLINE void compute_keys(const cpu_byte_feature *feature, int32_t segment,
                            const encoded_run *run, segment_keys *keys) {
  int count = run->count;
  if (feature->encoding.kind == SB_KEY_CATEGORY) {
    // Key 0 (missing) is the last bit of a bitset's first byte.
    SB_SIMD for (int i = 0; i < count; i++) {
      keys->columns[0][i] = (int8_t)(((run->codes[i] + 7) >> 3) - CPU_KEY_BIAS);
      keys->columns[1][i] = (int8_t)(1 << ((run->codes[i] + 7) & 7));
    }
    return;
  }
  int32_t bias = segment * CPU_SEGMENT_THRESHOLDS + CPU_KEY_BIAS;
  SB_SIMD for (int i = 0; i < count; i++) {
    int32_t key = run->codes[i] - bias;
    key = key < INT8_MIN ? INT8_MIN : key;
    keys->columns[0][i] = keys->columns[1][i] = (int8_t)(key > INT8_MAX ? INT8_MAX : key);
  }
  if (!run->has_missing) return;
  const double *values = run->values;
  SB_SIMD for (int i = 0; i < count; i++)
    keys->columns[1][i] = sb_is_nan(values[i]) ? (int8_t)INT8_MAX : keys->columns[0][i];
}

// The offset of one of a segment's two key columns in a block, or -1 if it is unused.
SB_INLINE int32_t get_column_offset(const cpu_byte_feature *feature, int32_t segment, int column) {
  const int32_t *offsets = feature->segments[segment].key_offset;
  return feature->encoding.kind == SB_KEY_CATEGORY ? offsets[0] + column * CPU_BYTE_ROWS
                                                   : offsets[column];
}

typedef enum { WRITE_DENSE, WRITE_CONSTANT, WRITE_SPARSE } write_mode;

// Writes a run's keys to all rows, its first key to all rows, or its keys to `rows`.
SB_INLINE void write_keys(const encode_job *job, const cpu_byte_feature *feature,
                          const encoded_run *run, write_mode mode, const int32_t *rows) {
  int64_t block_size = job->model->block_size;
  segment_keys keys;
  for (int32_t segment = 0; segment < feature->segment_count; segment++) {
    compute_keys(feature, segment, run, &keys);
    for (int column = 0; column < 2; column++) {
      int32_t offset = get_column_offset(feature, segment, column);
      if (offset < 0) continue;
      int8_t *output = job->blocks + offset;
      int8_t *source = keys.columns[column];
      if (mode == WRITE_SPARSE) {
        for (int i = 0; i < run->count; i++) {
          uint64_t row = (uint64_t)(rows[i] - job->first_row);
          output[row / CPU_BYTE_ROWS * (uint64_t)block_size + row % CPU_BYTE_ROWS] = source[i];
        }
        continue;
      }
      // The padding of the last block repeats the first key, which is safe to traverse.
      if (mode == WRITE_DENSE && run->count % CPU_BYTE_ROWS != 0)
        memset(source + run->count, source[0], (size_t)(-run->count & (CPU_BYTE_ROWS - 1)));
      for (int first = 0; first < job->row_count; first += CPU_BYTE_ROWS, output += block_size) {
        SB_SIMD for (int i = 0; i < CPU_BYTE_ROWS; i++)
          output[i] = source[mode == WRITE_DENSE ? first + i : 0];
      }
    }
  }
}

SB_INLINE void encode_sparse(const encode_job *job, const cpu_byte_feature *feature,
                             const sb_column *column, encoded_run *run) {
  double zero = sb_is_implicit_missing(column) ? NAN : 0;
  encode_run(job, &feature->encoding, &zero, 1, run);
  write_keys(job, feature, run, WRITE_CONSTANT, nullptr);
  sb_reader reader;
  sb_reader_open(&reader, column, job->first_row, job->first_row + job->row_count);
  sb_reader_skip_zeros(&reader, &job->hints[feature - job->model->features]);
  for (sb_value_run entries; sb_reader_next(&reader, &entries);) {
    encode_run(job, &feature->encoding, entries.values, entries.n, run);
    write_keys(job, feature, run, WRITE_SPARSE, entries.rows);
  }
}

SB_AVX2 static void encode_features(const encode_job *job) {
  const sb_encoder *encoder = job->model->encoder;
  double buffer[SB_READ_ROWS];
  encoded_run run;
  for (int32_t f = 0; f < encoder->n_features; f++) {
    const cpu_byte_feature *feature = &job->model->features[f];
    const sb_column *column = &encoder->input->columns[feature->encoding.feature];
    if (column->sparse) {
      encode_sparse(job, feature, column, &run);
      continue;
    }
    const double *values = sb_column_read(column, job->first_row, job->row_count, buffer);
    encode_run(job, &feature->encoding, values, job->row_count, &run);
    write_keys(job, feature, &run, WRITE_DENSE, nullptr);
  }
}

void cpu_encode_byte_keys(const cpu_byte_model *model, int64_t first_row, int row_count,
                          int8_t *blocks, int thread) {
  const sb_encoder *encoder = model->encoder;
  encode_job job = {.model = model,
                    .first_row = encoder->row_offset + first_row,
                    .row_count = row_count,
                    .hints = encoder->hints + (int64_t)thread * encoder->n_features};
  job.blocks = blocks;
  encode_features(&job);
}
