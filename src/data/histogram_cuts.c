// Chooses cuts from weighted distinct values. A frequent value outweighs an average bin and gets a
// bin to itself; the others are rare.
#include "data/histogram_cuts.h"

#include <float.h>

// A threshold t with low < t <= high, near the midpoint. It is a float32 value if possible, so that
// other libraries can represent it.
static double get_cut_between(double low, double high) {
  if (high == INFINITY) return INFINITY;
  if (low == -INFINITY) return sb_min(-FLT_MAX, high);
  double middle = low / 2 + high / 2;
  if (fabs(middle) <= FLT_MAX) {
    float rounded = (float)middle;
    if (rounded <= low) rounded = nextafterf(rounded, INFINITY);
    if (rounded > low && rounded <= high) return rounded;
  }
  return middle > low ? middle : high;
}

typedef struct {
  int64_t cutoff;  // the weight from which a value is frequent; INT64_MAX if there is none
  int64_t rare_weight, rare_bins;
} bin_budget;

// Iterates to the cutoff: the mean bin weight after excluding the frequent values.
static bin_budget find_bin_budget(const sb_sort_item *values, int64_t n, int32_t max_bins) {
  bin_budget budget = {INT64_MAX, 0, max_bins};
  int64_t max_rare = 0;
  for (int64_t i = 0; i < n; i++) {
    budget.rare_weight += values[i].payload;
    max_rare = sb_max_i64(max_rare, values[i].payload);
  }
  for (int pass = 0; pass < 8; pass++) {
    int64_t target = budget.rare_weight / sb_max_i64(budget.rare_bins, 1) + 1;
    if (max_rare < target) break;
    budget = (bin_budget){target, 0, max_bins};
    max_rare = 0;
    for (int64_t i = 0; i < n; i++) {
      bool is_rare = values[i].payload < target;
      budget.rare_weight += is_rare ? values[i].payload : 0;
      budget.rare_bins -= !is_rare;
      max_rare = sb_max_i64(max_rare, is_rare ? values[i].payload : 0);
    }
  }
  return budget;
}

// Counts the runs of consecutive rare values.
static int64_t count_rare_runs(const sb_sort_item *values, int64_t n, int64_t cutoff) {
  if (cutoff == INT64_MAX) return n > 0;
  int64_t n_runs = 0;
  for (int64_t i = 0; i < n; i++)
    n_runs += values[i].payload < cutoff && (i == 0 || values[i - 1].payload >= cutoff);
  return n_runs;
}

static double get_value(const sb_sort_item *values, int64_t index) {
  return sb_from_sort_key(values[index].key);
}

// A sample may lack the rare neighbours of a frequent value. This copies `values` to `output`, adds
// a zero-weight value close to each side of each frequent one, and returns the new count.
static int64_t isolate_frequent_values(const sb_sort_item *values, int64_t n, int64_t cutoff,
                                       sb_sort_item *output) {
  double min_gap = INFINITY;
  for (int64_t i = 1; i < n; i++)
    min_gap = sb_min(min_gap, get_value(values, i) - get_value(values, i - 1));
  int64_t count = 0;
  for (int64_t i = 0; i < n; i++) {
    double value = get_value(values, i);
    // Wide enough to hold a float32 threshold. If it is infinite, nothing is added.
    double gap = sb_max(min_gap, 4 * FLT_EPSILON * fabs(value));
    bool isolates = values[i].payload >= cutoff && isfinite(fabs(value) + gap);
    if (isolates && (count == 0 || get_value(output, count - 1) < value - 1.5 * gap))
      output[count++] = (sb_sort_item){sb_to_sort_key(value - gap), 0};
    output[count++] = values[i];
    if (isolates && (i + 1 == n || get_value(values, i + 1) > value + 1.5 * gap))
      output[count++] = (sb_sort_item){sb_to_sort_key(value + gap), 0};
  }
  return count;
}

// Adds the values from the rare one at `index` to `filled`, while the next is also rare and fits
// under `target`. No cut follows such a value. Returns the first index not added, at most `end`.
static int64_t fill_bin(const sb_sort_item *values, int64_t index, int64_t end, int64_t cutoff,
                        int64_t target, int64_t *filled) {
  for (; index < end; index++) {
    int64_t next = values[index + 1].payload;
    if (next >= cutoff || *filled + values[index].payload + next >= target) break;
    *filled += values[index].payload;
  }
  return index;
}

static int32_t distribute_cuts(const sb_sort_item *values, int64_t n, int32_t max_bins,
                               bin_budget budget, double *cuts) {
  int64_t rare_weight = budget.rare_weight;
  int64_t rare_bins = budget.rare_bins;
  int64_t cutoff = budget.cutoff;
  int64_t target = rare_weight / sb_max_i64(rare_bins, 1);
  // Each run of rare values has a bin reserved, unless that would take over half of the bins.
  int64_t runs_left = count_rare_runs(values, n, cutoff);
  bool reserves = 2 * runs_left <= rare_bins;
  int64_t filled = 0;
  int32_t n_cuts = 0;
  for (int64_t i = 0; i + 1 < n && n_cuts < max_bins - 1; i++) {
    bool is_frequent = values[i].payload >= cutoff;
    if (!is_frequent) i = fill_bin(values, i, n - max_bins + n_cuts, cutoff, target, &filled);
    int64_t next = values[i + 1].payload;
    filled += is_frequent ? 0 : values[i].payload;
    bool fits_all = n - 1 - i <= max_bins - 1 - n_cuts;
    // When bins are scarce, a few rare values directly before a frequent one share its bin.
    bool is_full = next >= cutoff
                       ? reserves || (rare_bins > 1 && 4 * filled >= target)
                       : rare_bins > (reserves ? runs_left : 1) && filled + next / 2 >= target;
    runs_left -= !is_frequent && next >= cutoff;
    if (!fits_all && !is_frequent && !is_full) continue;
    double cut = get_cut_between(get_value(values, i), get_value(values, i + 1));
    // A quantile need not be exact, so a cut may be deferred slightly to reach a float32 value.
    if (!fits_all && !is_frequent && next < cutoff && (float)cut != cut &&
        filled + next <= target + target / 4)
      continue;
    cuts[n_cuts++] = cut;
    rare_weight -= filled;
    rare_bins -= !is_frequent;
    target = rare_weight / sb_max_i64(rare_bins, 1);
    filled = 0;
  }
  return n_cuts;
}

int32_t sb_choose_cuts(const sb_sort_item *values, int64_t n, int32_t max_bins,
                       sb_sort_item *sample_buffer, double *cuts) {
  bin_budget budget = find_bin_budget(values, n, max_bins);
  int64_t frequent_count = max_bins - budget.rare_bins;
  if (sample_buffer && frequent_count > 0 && 8 * frequent_count <= max_bins) {
    n = isolate_frequent_values(values, n, budget.cutoff, sample_buffer);
    values = sample_buffer;
    budget = find_bin_budget(values, n, max_bins);
  }
  return distribute_cuts(values, n, max_bins, budget, cuts);
}
