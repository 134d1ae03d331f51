// A row's hash is a sum of one term for each column. The value that a sparse column omits has the
// term zero, so only stored entries are read.
#include "data/row_hash.h"

#include "common/checksum.h"
#include "common/thread_pool.h"
#include "math/random.h"

constexpr int BLOCK_ROWS = 16384;

typedef struct {
  const sb_column_view *input;
  uint64_t *sums;
} hash_job;

static uint64_t hash_value(uint64_t column_key, double value) {
  uint64_t bits = value == 0 ? 0 : sb_to_bits(value);
  return sb_hash(column_key, sb_is_nan(value) ? UINT64_MAX : bits ^ (bits >> 32));
}

static void hash_block(void *argument, int64_t block, int) {
  const hash_job *job = argument;
  int64_t row_count = job->input->n_rows;
  int64_t first_row = block * BLOCK_ROWS;
  sb_reader reader;
  for (int32_t j = 0; j < job->input->n_columns; j++) {
    const sb_column *column = &job->input->columns[j];
    uint64_t *sums = job->sums + (j % 2) * row_count;
    uint64_t key = sb_hash(0, (uint64_t)j);
    uint64_t omitted = hash_value(key, sb_is_implicit_missing(column) ? NAN : 0);
    sb_reader_open(&reader, column, first_row, sb_min_i64(first_row + BLOCK_ROWS, row_count));
    sb_reader_skip_zeros(&reader, nullptr);
    for (sb_value_run run; sb_reader_next(&reader, &run);) {
      for (int i = 0; i < run.n; i++) {
        sums[sb_get_run_row(&run, i)] += hash_value(key, run.values[i]) - omitted;
      }
    }
  }
}

sb_status sb_hash_rows(sb_context *ctx, const sb_column_view *input, double *hashes) {
  hash_job job = {input, SB_ZEROS(ctx, uint64_t, 2 * input->n_rows)};
  SB_TRY(ctx->status);
  SB_TRY(sb_parallel_for(ctx, sb_ceil_div(input->n_rows, BLOCK_ROWS), hash_block, &job));
  for (int64_t i = 0; i < 2 * input->n_rows; i++) hashes[i] = (double)(job.sums[i] >> 12);
  sb_free(ctx, job.sums);
  return SB_OK;
}

static void checksum_column(void *argument, int64_t j, int) {
  const hash_job *job = argument;
  uint64_t sum = (uint64_t)j;
  sb_reader reader;
  sb_reader_open(&reader, &job->input->columns[j], 0, job->input->n_rows);
  sb_reader_skip_zeros(&reader, nullptr);
  for (sb_value_run run; sb_reader_next(&reader, &run);) {
    sum = sb_checksum(sum, run.values, run.n * (int64_t)sizeof *run.values);
    if (run.rows) sum = sb_checksum(sum, run.rows, run.n * (int64_t)sizeof *run.rows);
  }
  SB_ATOMIC_ADD(job->sums, sum);
}

sb_status sb_checksum_columns(sb_context *ctx, const sb_column_view *input, uint64_t *checksum) {
  *checksum = 0;
  return sb_parallel_for(ctx, input->n_columns, checksum_column, &(hash_job){input, checksum});
}
