// Merges column summaries over MPI ranks, so each equals the result of one pass over all rows.
#include "collective/communicator.h"
#include "data/column_summary.h"

constexpr int N_COUNTS = 4;  // per column

// One list per rank and column. `lengths` is [rank][column], and `items` is in the same order.
typedef struct {
  int64_t *lengths;
  uint8_t *items;
} gathered_lists;

static const void *get_list(const sb_column_summary *column, bool is_sample, int64_t *length) {
  *length = !is_sample ? column->n_values : column->sample ? column->n_sampled : 0;
  return is_sample ? (const void *)column->sample : (const void *)column->values;
}

static sb_status gather_lists(sb_context *ctx, const sb_column_summary *columns, int64_t n,
                              bool is_sample, gathered_lists *all) {
  const sb_communicator *comm = sb_get_comm();
  size_t size = is_sample ? sizeof(sb_sort_item) : sizeof(double);
  int64_t *counts = SB_ZEROS(ctx, int64_t, comm->size);
  all->lengths = SB_NEW(ctx, int64_t, comm->size *n);
  SB_TRY(ctx->status);
  for (int64_t j = 0; j < n; j++)
    get_list(&columns[j], is_sample, &all->lengths[comm->rank * n + j]);
  SB_TRY(sb_allgather(ctx, all->lengths, nullptr, (size_t)n * sizeof(int64_t)));
  int64_t total = 0;
  int64_t offset = 0;
  for (int64_t i = 0; i < comm->size * n; i++) {
    if (i == comm->rank * n) offset = total;
    counts[i / n] += all->lengths[i];
    total += all->lengths[i];
  }
  all->items = sb_alloc(ctx, total, size);
  SB_TRY(ctx->status);
  for (int64_t j = 0, length = 0; j < n; j++, offset += length) {
    const void *list = get_list(&columns[j], is_sample, &length);
    if (length > 0) memcpy(all->items + (size_t)offset * size, list, (size_t)length * size);
  }
  SB_TRY(sb_allgather(ctx, all->items, counts, size));
  sb_free(ctx, counts);
  return SB_OK;
}

static sb_status sum_counts(sb_context *ctx, sb_column_summary *columns, int64_t n) {
  int64_t *counts = SB_NEW(ctx, int64_t, N_COUNTS *n);
  for (int64_t j = 0; counts && j < n; j++) {
    const sb_column_summary *column = &columns[j];
    int64_t local[N_COUNTS] = {column->n_zero, column->n_missing, column->zero_weight,
                               column->missing_weight};
    memcpy(counts + N_COUNTS * j, local, sizeof local);
  }
  SB_TRY(sb_allreduce_sum(ctx, counts, N_COUNTS * n));
  for (int64_t j = 0; j < n; j++) {
    const int64_t *sums = counts + N_COUNTS * j;
    columns[j].n_zero = sums[0];
    columns[j].n_missing = sums[1];
    columns[j].zero_weight = sums[2];
    columns[j].missing_weight = sums[3];
  }
  sb_free(ctx, counts);
  return SB_OK;
}

sb_status sb_merge_counts(sb_context *ctx, sb_column_summary *columns, int32_t n,
                          sb_value_merger merge, void *job) {
  gathered_lists all;
  SB_TRY(sum_counts(ctx, columns, n));
  SB_TRY(gather_lists(ctx, columns, n, false, &all));
  const double *values = (const double *)all.items;
  for (int64_t i = 0; i < (int64_t)sb_get_comm()->size * n; values += all.lengths[i++])
    merge(job, &columns[i % n], values, all.lengths[i]);
  sb_free(ctx, all.items);
  sb_free(ctx, all.lengths);
  return sb_poll(ctx);
}

sb_status sb_merge_samples(sb_context *ctx, sb_column_summary *columns, int32_t n) {
  gathered_lists all;
  SB_TRY(gather_lists(ctx, columns, n, true, &all));
  for (int32_t j = 0; j < n; j++) columns[j].n_sampled = 0;
  const sb_sort_item *sample = (const sb_sort_item *)all.items;
  for (int64_t i = 0; i < (int64_t)sb_get_comm()->size * n; sample += all.lengths[i++]) {
    sb_column_summary *column = &columns[i % n];
    int64_t n_copied = sb_min_i64(all.lengths[i], column->sample_capacity - 1 - column->n_sampled);
    if (n_copied <= 0) continue;
    memcpy(column->sample + column->n_sampled, sample, (size_t)n_copied * sizeof *sample);
    column->n_sampled += n_copied;
  }
  sb_free(ctx, all.items);
  sb_free(ctx, all.lengths);
  return SB_OK;
}
