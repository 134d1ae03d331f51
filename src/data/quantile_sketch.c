// A column with few distinct values gets a bin for each. Any other is cut at the weighted quantiles
// of a sample of its non-zero values, with its zeros counted exactly.
//
// Each row has a sampling rank, from a hash of its index: rank >= r has probability 2^-r, and more
// for rows of above-average weight. A column samples the rows from the lowest rank that fits its
// sample size. One pass counts and a second samples, so batch boundaries do not affect the result.
// A few columns need further passes; see sketch_resample.c.
#include "data/quantile_sketch.h"

#include "collective/communicator.h"
#include "common/weight_stats.h"
#include "data/distinct_values.h"
#include "data/index_selection.h"
#include "math/random.h"

// An upper bound. Half as many samples keep a bin's weight within 12% of the mean.
constexpr int SAMPLES_PER_BIN = 128;
constexpr int MIN_SAMPLE_SIZE = 32768;
constexpr int MEAN_WEIGHT = 1 << 20;  // weights are scaled to integers with this mean
constexpr int MAX_RANK = 40;
constexpr int RANK_TASK_ROWS = 1 << 16;

typedef struct {
  sb_sort_item *values, *buffer;
  sb_sort_item *sample;  // null unless the job `is_fused`
  sb_value_set seen;
} thread_scratch;

typedef struct {
  sb_context *ctx;
  sb_batch_iterator *iter;
  sb_sketch_options options;  // `max_bin` is 0 when only counting
  double weight_scale;
  int64_t sample_size;
  thread_scratch *scratch;
  sb_column_summary *columns;
  bool is_fused;         // one task counts, samples and cuts a column, while that is in the cache
  int32_t first_column;  // the column of task 0

  // The current batch.
  sb_column_view batch;
  int64_t first_row, ranked_row;
  int64_t *weights;  // integer weights, or null
  int64_t total_weight;
  uint8_t *rank;
} sketch_job;

// The number of leading zeros in a draw of MAX_RANK bits. The exponent of a double gives it in a
// form that vectorises.
SB_INLINE uint8_t get_rank(uint64_t draw) {
  double odd = sb_from_bits(sb_to_bits(0x1p52) | (2 * draw + 1)) - 0x1p52;
  return (uint8_t)(1023 + MAX_RANK - (sb_to_bits(odd) >> 52));
}

SB_INLINE void rank_rows(void *argument, int64_t task, int, sb_simd) {
  const sketch_job job = *(const sketch_job *)argument;
  uint64_t key = sb_advance_key(sb_make_rng_key(0, SB_RNG_SKETCH, 0), job.first_row);
  int64_t first = task * RANK_TASK_ROWS;
  int64_t end = sb_min_i64(first + RANK_TASK_ROWS, job.batch.n_rows);
  if (!job.weights) {
    SB_SIMD for (int64_t row = first; row < end; row++)
      job.rank[row] = get_rank(sb_hash(key, (uint64_t)row) >> (64 - MAX_RANK));
    return;
  }
  for (int64_t row = first; row < end; row++) {
    uint64_t draw = sb_hash(key, (uint64_t)row) >> (64 - MAX_RANK);
    double weight = job.options.weight[job.first_row + row];
    job.weights[row] = weight > 0 ? sb_max_i64(1, sb_round(weight * job.weight_scale)) : 0;
    job.rank[row] =
        get_rank(draw * MEAN_WEIGHT / (uint64_t)sb_max_i64(job.weights[row], MEAN_WEIGHT));
  }
}
SB_VARIANTS(rank_rows);

SB_INLINE void count_run(const sketch_job *job, const sb_value_run *run, sb_column_summary *column,
                         int64_t *stored_weight) {
  int64_t n_zero = 0;
  int64_t n_missing = 0;
#pragma omp simd reduction(+ : n_zero, n_missing)
  for (int i = 0; i < run->n; i++) {
    n_zero += run->values[i] == 0 ? 1 : 0;
    n_missing += sb_is_nan(run->values[i]) ? 1 : 0;
  }
  column->n_zero += n_zero;
  column->n_missing += n_missing;
  if (!job->weights || (!run->rows && n_zero + n_missing == 0)) return;
  for (int i = 0; i < run->n; i++) {
    int64_t weight = job->weights[sb_get_run_row(run, i)];
    *stored_weight += weight;
    column->zero_weight += run->values[i] == 0 ? weight : 0;
    column->missing_weight += isnan(run->values[i]) ? weight : 0;
  }
}

// Adds the distinct values of another MPI rank, which all have positive weight.
static void merge_values(void *argument, sb_column_summary *column, const double *values,
                         int64_t n) {
  const sketch_job *job = argument;
  if (n == 0 || column->n_values == column->capacity) return;
  sb_value_run run = {values, nullptr, 0, (int)n};
  sb_load_value_set(job->scratch->seen, column);
  sb_add_distinct_values(job->ctx->simd, job->scratch->seen, &run, nullptr, column);
  sb_clear_value_set(job->scratch->seen, column);
}

SB_INLINE void count_column(void *argument, int64_t task, int thread, sb_simd simd) {
  const sketch_job *job = argument;
  const sb_column *input = &job->batch.columns[task];
  sb_column_summary column = job->columns[task];
  const sb_value_set *seen =
      column.n_values < column.capacity ? &job->scratch[thread].seen : nullptr;
  if (seen) sb_load_value_set(*seen, &column);
  int64_t stored_weight = 0;
  sb_reader reader;
  sb_reader_open(&reader, input, 0, job->batch.n_rows);
  sb_reader_skip_zeros(&reader, nullptr);
  for (sb_value_run run; sb_reader_next(&reader, &run);) {
    count_run(job, &run, &column, &stored_weight);
    if (seen) sb_add_distinct_values(simd, *seen, &run, job->weights, &column);
  }
  if (seen) sb_clear_value_set(*seen, &column);
  if (input->sparse) {
    bool missing = sb_is_implicit_missing(input);
    *(missing ? &column.n_missing : &column.n_zero) += job->batch.n_rows - input->n_entries;
    *(missing ? &column.missing_weight : &column.zero_weight) += job->total_weight - stored_weight;
  }
  if (!job->weights) {
    column.zero_weight = column.n_zero * MEAN_WEIGHT;
    column.missing_weight = column.n_missing * MEAN_WEIGHT;
  }
  job->columns[task] = column;
}
SB_VARIANTS(count_column);

// Selects the indices in `run` whose rows have rank >= `min_rank`.
SB_INLINE int select_rows(const sketch_job *job, const sb_value_run *run, int min_rank,
                          int *selected) {
  if (!run->rows) return sb_select_indices(job->rank + run->first_row, run->n, min_rank, selected);
  int n = 0;
  for (int i = 0; i < run->n; i++) {
    selected[n] = i;
    n += job->rank[run->rows[i]] >= min_rank;
  }
  return n;
}

static int64_t count_nonzero(const sketch_job *job, const sb_column_summary *column) {
  return job->options.n_rows - column->n_zero - column->n_missing;
}

// A sampled value's weight is divided by its sampling probability.
SB_INLINE void sample_run(const sb_value_run *run, const int *selected, int selected_count,
                          const int64_t *weights, sb_column_summary *column) {
  const sb_column_summary initial = *column;
  int64_t n = initial.n_sampled;
  // If no value can be rejected, the loop has no dependency between iterations.
  if (!weights && initial.n_zero + initial.n_missing + initial.frequent_count == 0 &&
      n + selected_count < initial.sample_capacity) {
    int64_t weight = (int64_t)MEAN_WEIGHT << initial.min_rank;
    const double *values = run->values;
    SB_SIMD for (int i = 0; i < selected_count; i++) {
      initial.sample[n + i].key = sb_to_sort_key(values[selected[i]]);
      initial.sample[n + i].payload = weight;
    }
    column->n_sampled += selected_count;
    return;
  }
  for (int i = 0; i < selected_count && n < initial.sample_capacity - 1; i++) {
    double x = run->values[selected[i]];
    int64_t weight = weights ? weights[sb_get_run_row(run, selected[i])] : MEAN_WEIGHT;
    int64_t scaled_weight = sb_max_i64(weight, sb_min_i64(weight, MEAN_WEIGHT) << initial.min_rank);
    initial.sample[n] = (sb_sort_item){sb_to_sort_key(x), scaled_weight};
    bool is_frequent = initial.frequent_count > 0 && sb_is_frequent(&initial, sb_to_sort_key(x));
    n += (fabs(x) > 0) & (weight > 0) & !is_frequent;
  }
  column->n_sampled = n;
}

SB_INLINE void sample_column(void *argument, int64_t task, int, sb_simd) {
  const sketch_job *job = argument;
  sb_column_summary column = job->columns[job->first_column + task];
  if (!column.sample) return;
  int selected[SB_READ_ROWS] = {};
  sb_reader reader;
  sb_reader_open(&reader, &job->batch.columns[job->first_column + task], 0, job->batch.n_rows);
  sb_reader_skip_zeros(&reader, nullptr);
  for (sb_value_run run; sb_reader_next(&reader, &run);) {
    int count = select_rows(job, &run, column.min_rank, selected);
    for (int i = 0; column.min_rank > 2 && i < count; i++)
      __builtin_prefetch(run.values + selected[i]);
    // Without weights, the inlined loop is half as long.
    if (job->weights) {
      sample_run(&run, selected, count, job->weights, &column);
    } else {
      sample_run(&run, selected, count, nullptr, &column);
    }
  }
  job->columns[job->first_column + task].n_sampled = column.n_sampled;
}
SB_VARIANTS(sample_column);

// Branch-free, because duplicates are unpredictable.
static int64_t merge_duplicates(sb_sort_item *values, int64_t n) {
  int64_t last = 0;
  while (last + 1 < n && values[last].key != values[last + 1].key) last++;
  if (last + 1 >= n) return n;
  sb_sort_item merged = values[last];
  for (int64_t i = last + 1; i < n; i++) {
    int64_t is_new = values[i].key != merged.key;
    merged = (sb_sort_item){values[i].key, values[i].payload + (merged.payload & (is_new - 1))};
    last += is_new;
    values[last] = merged;
  }
  return last + 1;
}

static int32_t count_value_bins(const sketch_job *job, const sb_column_summary *column) {
  return job->options.max_bin - (column->missing_weight > 0);
}

static bool has_overflow(const sketch_job *job, const sb_column_summary *column) {
  return column->capacity > 0 &&
         column->n_values + (column->zero_weight > 0) > count_value_bins(job, column);
}

static void cut_column(void *argument, int64_t task, int thread) {
  const sketch_job *job = argument;
  const thread_scratch *scratch = &job->scratch[thread];
  sb_column_summary *column = &job->columns[job->first_column + task];
  if (column->capacity == 0 || column->has_cuts) return;
  int32_t max_bins = (int32_t)sb_min_i64(count_value_bins(job, column), column->capacity + 1);
  sb_sort_item *values = column->sample ? column->sample : scratch->values;
  int64_t n = column->sample ? column->n_sampled : column->n_values;
  for (int64_t i = 0; !column->sample && i < n; i++)
    values[i] = (sb_sort_item){sb_to_sort_key(column->values[i]), 1};
  if (column->zero_weight > 0)
    values[n++] = (sb_sort_item){sb_to_sort_key(0.0), column->zero_weight};
  sb_radix_sort(values, scratch->buffer, n);
  column->n_sampled = n;
  if (sb_prepare_resampling(column, max_bins, job->sample_size, scratch->buffer)) return;
  if (column->frequent_count > 0) {
    values -= column->frequent_count;
    n += column->frequent_count;
    sb_radix_sort(values, scratch->buffer, n);
  }
  n = merge_duplicates(values, n);
  sb_sort_item *buffer = column->min_rank > 0 ? scratch->buffer : nullptr;
  column->n_values = sb_choose_cuts(values, n, max_bins, buffer, column->values);
  column->sample = nullptr;
  column->has_cuts = true;
}

// The capacity of a sample. It exceeds its mean size by 1/8 with negligible probability, and
// unequal weights can double that mean.
static int64_t get_sample_capacity(const sketch_job *job, int64_t n_values) {
  return sb_min_i64(job->sample_size * (job->options.weight ? 17 : 9) / 8, n_values + 1) + 1;
}

// Sets the capacity and the rank of a counted column's sample, if it needs one.
static void plan_sample(const sketch_job *job, sb_column_summary *column) {
  if (!has_overflow(job, column)) return;
  column->sample_capacity = get_sample_capacity(job, count_nonzero(job, column));
  column->min_rank = sb_ceil_log2(sb_ceil_div(count_nonzero(job, column), job->sample_size));
}

static void sketch_column(void *argument, int64_t task, int thread) {
  const sketch_job *job = argument;
  sb_column_summary *column = &job->columns[task];
  count_column_for[job->ctx->simd](argument, task, thread);
  plan_sample(job, column);
  column->sample = column->sample_capacity ? job->scratch[thread].sample : nullptr;
  do {
    sample_column_for[job->ctx->simd](argument, task, thread);
    cut_column(argument, task, thread);
  } while (column->sample);
}

static sb_status rank_batch(sketch_job *job) {
  int64_t n_rows = job->batch.n_rows;
  if (job->options.max_bin == 0 || (job->rank && job->ranked_row == job->first_row)) return SB_OK;
  SB_RESERVE(job->ctx, job->rank, n_rows);
  if (job->options.weight) SB_RESERVE(job->ctx, job->weights, n_rows);
  SB_TRY(sb_parallel_for(job->ctx, sb_ceil_div(n_rows, RANK_TASK_ROWS),
                         rank_rows_for[job->ctx->simd], job));
  job->ranked_row = job->first_row;
  job->total_weight = 0;
  for (int64_t row = 0; job->weights && row < n_rows; row++) job->total_weight += job->weights[row];
  return SB_OK;
}

// Runs a task for each of n columns, on every batch.
static sb_status run_pass(sketch_job *job, int32_t n, sb_task task, bool needs_ranks) {
  job->first_row = job->options.first_row;
  for (int32_t b = 0; b < job->iter->n_batches; b++, job->first_row += job->batch.n_rows) {
    SB_TRY(job->iter->read(job->iter, b, &job->batch));
    if (job->batch.n_rows == 0) continue;
    job->ctx->progress =
        (double)(job->first_row - job->options.first_row) / (double)job->iter->n_rows;
    if (job->options.weight || needs_ranks) SB_TRY(rank_batch(job));
    SB_TRY(sb_parallel_for(job->ctx, n, task, job));
  }
  return SB_OK;
}

static sb_status count_columns(sketch_job *job, sb_column_counts counts) {
  SB_TRY(job->ctx->status);
  sb_task task = job->is_fused ? sketch_column : count_column_for[job->ctx->simd];
  SB_TRY(run_pass(job, job->iter->n_columns, task, job->is_fused));
  for (int32_t j = 0; j < job->iter->n_columns; j++) {
    counts.n_zero[j] = (int32_t)job->columns[j].n_zero;
    counts.n_missing[j] = (int32_t)job->columns[j].n_missing;
  }
  return SB_OK;
}

sb_status sb_count_columns(sb_context *ctx, sb_batch_iterator *iter, sb_column_counts counts) {
  sketch_job job = {.ctx = ctx,
                    .iter = iter,
                    .options.n_rows = iter->n_rows,
                    .columns = SB_ZEROS(ctx, sb_column_summary, iter->n_columns)};
  return count_columns(&job, counts);
}

// Allocates the job's state, and returns the buffer for the values of all columns.
static double *prepare_job(sketch_job *job) {
  sb_context *ctx = job->ctx;
  const sb_batch_iterator *iter = job->iter;
  int64_t max_bin = job->options.max_bin;
  int64_t n_rows = job->options.n_rows;
  job->sample_size = sb_max_i64(MIN_SAMPLE_SIZE, SAMPLES_PER_BIN * max_bin);
  if (job->options.weight) {
    double mean = sb_weighted_sum(job->options.weight, nullptr, n_rows) / (double)n_rows;
    job->weight_scale = MEAN_WEIGHT / sb_max(mean, 1e-300);
  }
  int64_t sample_capacity = get_sample_capacity(job, n_rows);
  job->is_fused &=
      ctx->n_threads * sample_capacity <= job->options.max_bytes / (int64_t)sizeof(sb_sort_item);
  job->scratch = SB_NEW(ctx, thread_scratch, ctx->n_threads);
  job->columns = SB_ZEROS(ctx, sb_column_summary, iter->n_columns);
  for (int t = 0; t < ctx->n_threads; t++) {
    thread_scratch scratch = {
        .values = SB_NEW(ctx, sb_sort_item, max_bin + 2),
        .buffer = SB_NEW(ctx, sb_sort_item, sample_capacity + max_bin),
        .sample = job->is_fused ? SB_NEW(ctx, sb_sort_item, sample_capacity) : nullptr,
        .seen = sb_create_value_set(ctx, sb_min_i64(max_bin, n_rows) + 1)};
    if (ctx->status != SB_OK) return nullptr;
    job->scratch[t] = scratch;
  }
  int64_t total = 0;
  for (int32_t j = 0; j < iter->n_columns; j++) {
    if (iter->n_categories[j]) continue;
    job->columns[j].capacity = sb_min_i64((int64_t)iter->n_stored[j], max_bin + 1);
    total += job->columns[j].capacity;
  }
  double *values = SB_NEW(ctx, double, total);
  for (int64_t j = 0, offset = 0; values && j < iter->n_columns;
       offset += job->columns[j++].capacity)
    job->columns[j].values = values + offset;
  return values;
}

static bool needs_sampling(const sb_column_summary *columns, int32_t column_count) {
  for (int32_t j = 0; j < column_count; j++) {
    if (columns[j].sample) return true;
  }
  return false;
}

// Samples and cuts the next columns whose samples fit `capacity`, and advances job->first_column.
static sb_status cut_block(sketch_job *job, sb_sort_item *samples, int64_t capacity) {
  int32_t n = 0;
  int64_t used = 0;
  for (; job->first_column + n < job->iter->n_columns; n++) {
    sb_column_summary *column = &job->columns[job->first_column + n];
    if (used + column->sample_capacity > capacity) break;
    column->sample = column->sample_capacity ? samples + used : nullptr;
    used += column->sample_capacity;
  }
  sb_column_summary *block = job->columns + job->first_column;
  do {
    if (used > 0) SB_TRY(run_pass(job, n, sample_column_for[job->ctx->simd], true));
    if (used > 0 && job->options.is_distributed) SB_TRY(sb_merge_samples(job->ctx, block, n));
    SB_TRY(sb_parallel_for(job->ctx, n, cut_column, job));
  } while (needs_sampling(block, n));
  job->first_column += n;
  return SB_OK;
}

static sb_status cut_columns(sketch_job *job) {
  int64_t required = 0;
  for (int32_t j = 0; j < job->iter->n_columns; j++) {
    plan_sample(job, &job->columns[j]);
    required += job->columns[j].sample_capacity;
  }
  // Rereading in-memory data is free, so a block only needs enough columns to occupy the threads.
  int64_t per_column = get_sample_capacity(job, job->options.n_rows);
  int64_t capacity = job->options.max_bytes / (int64_t)sizeof(sb_sort_item);
  if (job->iter->n_batches == 1)
    capacity = sb_min_i64(capacity, sb_max_i64(8LL * job->ctx->n_threads * per_column, 1 << 18));
  capacity = sb_min_i64(sb_max_i64(capacity, per_column), required);
  if (job->options.is_distributed) {
    int64_t negated = -capacity;
    SB_TRY(sb_allreduce_max(job->ctx, &negated, 1));
    capacity = -negated;
  }
  sb_sort_item *samples = SB_NEW(job->ctx, sb_sort_item, capacity);
  SB_TRY(job->ctx->status);
  while (job->first_column < job->iter->n_columns) SB_TRY(cut_block(job, samples, capacity));
  return SB_OK;
}

sb_status sb_sketch_columns(sb_context *ctx, sb_batch_iterator *iter, sb_sketch_options options,
                            sb_column_counts counts, sb_cuts *cuts, int32_t *overflow) {
  sketch_job job = {
      .ctx = ctx,
      .iter = iter,
      .options = options,
      .is_fused = iter->n_batches == 1 && iter->n_rows > 0 && !options.is_distributed && !overflow};
  int32_t *start = SB_ZEROS(ctx, int32_t, iter->n_columns + 1);
  uint8_t *missing_as_zero = SB_NEW(ctx, uint8_t, iter->n_columns);
  double *values = prepare_job(&job);
  SB_TRY(count_columns(&job, counts));
  if (options.is_distributed)
    SB_TRY(sb_merge_counts(ctx, job.columns, iter->n_columns, merge_values, &job));
  for (int32_t j = 0; overflow && j < iter->n_columns; j++) {
    *overflow = has_overflow(&job, &job.columns[j]) ? j : -1;
    if (*overflow >= 0) return SB_OK;
  }
  if (!job.is_fused) SB_TRY(cut_columns(&job));
  for (int32_t j = 0; j < iter->n_columns; j++) {
    const sb_column_summary *column = &job.columns[j];
    if (column->n_values > INT32_MAX - start[j]) {
      return sb_fail(ctx, SB_ERROR_INPUT, "The total bin count exceeds 2^31. Lower `max_bin`.");
    }
    memmove(values + start[j], column->values, (size_t)column->n_values * sizeof *values);
    start[j + 1] = start[j] + (int32_t)column->n_values;
    missing_as_zero[j] = column->zero_weight > 0 && column->missing_weight == 0;
  }
  *cuts = (sb_cuts){iter->n_columns, iter->n_categories, start, values, missing_as_zero};
  return SB_OK;
}
