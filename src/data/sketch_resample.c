// Frequent values can fill a column's sample and hide its rare values. Such a column is resampled
// without them and at a higher rate, until the sample has enough values for the remaining bins.
#include "data/column_summary.h"

constexpr int FREQUENT_COUNT = 32;  // sampled rows, which estimate a value's weight to about 18%
constexpr int MIN_SAMPLES_PER_BIN = 2;  // for the bins that frequent values do not occupy

static int64_t get_run_length(const sb_sort_item *sorted, int64_t start, int64_t end) {
  int64_t index = start + 1;
  while (index < end && sorted[index].key == sorted[start].key) index++;
  return index - start;
}

// Appends the sample's frequent values to the earlier ones, and empties the sample.
static void keep_frequent_values(sb_column_summary *column, sb_sort_item *scratch) {
  sb_sort_item *sample = column->sample;
  int64_t kept_count = 0;
  for (int64_t start = 0, length = 0; start < column->n_sampled; start += length) {
    length = get_run_length(sample, start, column->n_sampled);
    if (length < FREQUENT_COUNT) continue;
    sb_sort_item total = {sample[start].key, 0};
    for (int64_t i = start; i < start + length; i++) total.payload += sample[i].payload;
    sample[kept_count++] = total;
  }
  column->sample += kept_count;
  column->sample_capacity -= kept_count;
  column->frequent_count += kept_count;
  column->n_sampled = 0;
  sb_radix_sort(column->sample - column->frequent_count, scratch, column->frequent_count);
}

bool sb_prepare_resampling(sb_column_summary *column, int32_t max_bins, int64_t sample_size,
                           sb_sort_item *scratch) {
  if (column->min_rank == 0) return false;
  int64_t rare_count = 0;
  int64_t spare_bins = max_bins - column->frequent_count;
  for (int64_t start = 0, length = 0; start < column->n_sampled; start += length) {
    length = get_run_length(column->sample, start, column->n_sampled);
    rare_count += length < FREQUENT_COUNT ? length : 0;
    spare_bins -= length >= FREQUENT_COUNT;
    if (rare_count >= MIN_SAMPLES_PER_BIN * spare_bins) break;
  }
  if (rare_count >= MIN_SAMPLES_PER_BIN * spare_bins) return false;
  // The true count exceeds this bound with probability below 1e-9. Before the shift, the bound is
  // under a tenth of `sample_size`, so `min_rank` falls by at least 3.
  int64_t row_bound = (2 * rare_count + 64) << column->min_rank;
  column->min_rank = sb_ceil_log2(sb_ceil_div(row_bound, sample_size));
  keep_frequent_values(column, scratch);
  return true;
}
