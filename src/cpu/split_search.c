// Finds a node's best split in its histogram. The eight features of a group are scanned together,
// one per SIMD lane, so the prefix sums need no shuffles.
#include "cpu/split_screen.h"
#include "math/categorical_split.h"

typedef struct {
  const sb_matrix *matrix;
  sb_split_params params;
  sb_stats node;
  const uint8_t *mask;
  int32_t first_group, n_groups;
  cpu_histogram histogram;
  cpu_thread *scratch;
  sb_split *best;
  int32_t n_cuts;  // of the histogram that scan_bins() reads
  bool fill_only;  // only fill the default bins, for cpu_search_multi_output()
} search_job;

// For each lane, the best score so far and its cut: 2 * bin, plus 1 if missing values go right.
typedef struct {
  double score[SB_LANES];
  int64_t cut[SB_LANES];
} lane_bests;

SB_INLINE sb_stats get_bin_stats(cpu_histogram histogram, int64_t index) {
  uint64_t packed = (uint64_t)histogram.g[index];
  if (!histogram.h) return (sb_stats){sb_unpack_g(packed), sb_unpack_h(packed), 0};
  return (sb_stats){histogram.g[index], histogram.h[index],
                    histogram.rows ? histogram.rows[index] : 0};
}

// (double)x. Before AVX-512, x86 has no such vector instruction, so the halves convert separately.
SB_INLINE double to_double(int64_t x, sb_simd simd) {
  if (simd != SB_SIMD_AVX2) return (double)x;
  double high = sb_from_bits(((uint64_t)x >> 32) ^ 0x4530000080000000ULL) - 0x1.00000801p84;
  return high + sb_from_bits(((uint64_t)x & UINT32_MAX) | 0x4330000000000000ULL);
}

SB_INLINE double calc_score(const sb_split_params *params, bool l2_only, bool bounded,
                            double monotone, double g, double h, double node_g, double node_h) {
  return bounded ? sb_calc_bounded_score(params, monotone, g, h, node_g, node_h)
                 : sb_calc_children_score(params, l2_only, g, h, node_g, node_h);
}

// sb_try_numeric_split() for all lanes and bins. The flags are known at compile time.
SB_INLINE void scan_bins(const search_job *job, const sb_feature_group *group, cpu_histogram in,
                         bool l2_only, bool bounded, bool has_missing, sb_simd simd,
                         lane_bests *out) {
  const sb_split_params params = job->params;
  const sb_stats node = job->node;
  double node_g = (double)node.g;
  double node_h = (double)node.h;
  // Without row counts min_rows is zero, so the hessian sums can substitute for the counts.
  const int64_t *in_rows = in.rows ? in.rows : in.h;
  int64_t node_rows = in.rows ? node.rows : node.h;
  int64_t g[SB_LANES];
  int64_t h[SB_LANES];
  int64_t rows[SB_LANES];
  int64_t missing_g[SB_LANES];
  int64_t missing_h[SB_LANES];
  int64_t missing_rows[SB_LANES];
  double monotone[SB_LANES];
  for (int l = 0; l < SB_LANES; l++)
    monotone[l] = bounded && group->numeric >> l & 1 ? params.monotone[group->feature[l]] : 0;
  lane_bests best;
  SB_SIMD for (int64_t l = 0; l < SB_LANES; l++) {
    int64_t is_missing = has_missing ? -(int64_t)((uint64_t)group->has_missing >> l & 1) : 0;
    g[l] = h[l] = rows[l] = best.cut[l] = 0;
    missing_g[l] = in.g[l] & is_missing;
    missing_h[l] = in.h[l] & is_missing;
    missing_rows[l] = in_rows[l] & is_missing;
    best.score[l] = SB_NO_SCORE;
  }
  int64_t n_cuts = job->n_cuts;
  for (int64_t bin = 0; bin < n_cuts; bin++) {
    SB_SIMD for (int64_t l = 0; l < SB_LANES; l++) {
      g[l] += in.g[bin * SB_LANES + l];
      h[l] += in.h[bin * SB_LANES + l];
      if (!l2_only) rows[l] += in_rows[bin * SB_LANES + l];
      double score = calc_score(&params, l2_only, bounded, monotone[l], to_double(g[l], simd),
                                to_double(h[l], simd), node_g, node_h);
      if (!l2_only) score = sb_has_min_rows(&params, rows[l], node_rows) ? score : SB_NO_SCORE;
      int64_t cut = 2 * bin;
      if (has_missing) {
        double right =
            calc_score(&params, l2_only, bounded, monotone[l], to_double(g[l] - missing_g[l], simd),
                       to_double(h[l] - missing_h[l], simd), node_g, node_h);
        right = h[l] != node.h ? right : SB_NO_SCORE;
        if (!l2_only) {
          right =
              sb_has_min_rows(&params, rows[l] - missing_rows[l], node_rows) ? right : SB_NO_SCORE;
        }
        cut = right > score ? cut + 1 : cut;
        score = sb_max(right, score);
      }
      best.cut[l] = score > best.score[l] ? cut : best.cut[l];
      best.score[l] = sb_max(score, best.score[l]);
    }
  }
  *out = best;
}

SB_INLINE void search_numeric(search_job *job, const sb_feature_group *group, unsigned lanes,
                              cpu_histogram in, sb_simd simd) {
  const cpu_screen_scratch *screen = in.h ? nullptr : &job->scratch->screen;
  job->n_cuts = group->n_bins - 1;
  if (screen) {
    job->n_cuts = cpu_screen_cuts(&job->params, job->node, group, lanes, (const uint64_t *)in.g,
                                  job->best->score, simd, screen);
    if (job->n_cuts == 0) return;
    in = (cpu_histogram){screen->g, screen->h, nullptr};
  }
  lane_bests bests;
  bool l2_only = sb_is_l2_only(&job->params) && !in.rows;
  if (job->params.monotone) {
    (group->has_missing & lanes) ? scan_bins(job, group, in, false, true, true, simd, &bests)
                                 : scan_bins(job, group, in, false, true, false, simd, &bests);
  } else if (group->has_missing & lanes) {
    l2_only ? scan_bins(job, group, in, true, false, true, simd, &bests)
            : scan_bins(job, group, in, false, false, true, simd, &bests);
  } else {
    l2_only ? scan_bins(job, group, in, true, false, false, simd, &bests)
            : scan_bins(job, group, in, false, false, false, simd, &bests);
  }
  int best_lane = -1;
  sb_split best = *job->best;
  for (int l = 0; l < SB_LANES; l++) {
    if (bests.score[l] < best.score || bests.score[l] == SB_NO_SCORE || !(lanes >> l & 1)) continue;
    sb_split split = {bests.score[l], group->feature[l], .bin = (int32_t)(bests.cut[l] / 2)};
    if (!sb_is_better_split(&split, &best)) continue;
    best = split;
    best_lane = l;
  }
  if (best_lane < 0) return;
  // The scan records only the best cut's position, so its prefix sum is recomputed.
  sb_stats prefix = {};
  sb_stats missing = group->has_missing >> best_lane & 1 ? get_bin_stats(in, best_lane) : prefix;
  for (int64_t bin = 0; bin <= best.bin; bin++)
    prefix = sb_stats_add(prefix, get_bin_stats(in, bin * SB_LANES + best_lane));
  int32_t bin = screen ? screen->bins[best.bin] : best.bin;
  sb_try_numeric_split(&job->params, job->node, best.feature, bin, prefix, missing, job->best);
}

static double calc_unregularized_score(sb_stats stats) {
  return (double)stats.g * (double)stats.g / (double)sb_max_i64(stats.h, 1);
}

// By the Cauchy-Schwarz inequality, no split scores more than a leaf for each category would.
static bool can_categories_win(const search_job *job, cpu_histogram in, int64_t first,
                               int64_t stride, const sb_sort_item *items, int32_t n,
                               sb_stats missing) {
  constexpr double TOLERANCE = 1e-9;  // exceeds the rounding error of both sides
  if (job->params.monotone) return true;
  double bound = calc_unregularized_score(missing);
  for (int32_t i = 0; i < n; i++)
    bound += calc_unregularized_score(get_bin_stats(in, first + items[i].payload * stride));
  return bound * (1 + TOLERANCE) >= job->best->score;
}

static void search_categorical(const search_job *job, const sb_feature_group *group, int lane,
                               cpu_histogram in) {
  int32_t feature = group->feature[lane];
  const sb_feature_layout *layout = &job->matrix->layouts[feature];
  bool one_hot = sb_is_one_hot(&job->params, layout->n_categories);
  sb_stats missing = layout->has_missing ? get_bin_stats(in, lane) : (sb_stats){};
  int64_t first = (int64_t)layout->has_missing * group->n_lanes + lane;
  sb_sort_item *items = job->scratch->categories;
  int32_t n = 0;
  for (int32_t category = 0; category < layout->n_categories; category++) {
    items[n].payload = category;
    n += one_hot || (in.h ? in.h : in.g)[first + (int64_t)category * group->n_lanes] != 0;
  }
  if (!can_categories_win(job, in, first, group->n_lanes, items, n, missing)) return;
  sb_split best = *job->best;
  for (int32_t i = 0; i < n; i++) {
    int32_t category = (int32_t)items[i].payload;
    sb_stats stats = get_bin_stats(in, first + (int64_t)category * group->n_lanes);
    if (one_hot) {
      sb_try_one_hot_split(&job->params, job->node, feature, category, stats, missing, &best);
    } else {
      items[i].key = sb_get_category_key(&job->params, stats);
    }
  }
  if (!one_hot) sb_radix_sort(items, items + n, n);
  for (int32_t end = 0; !one_hot && end < 2; end++) {
    sb_stats subset = {};
    for (int32_t i = 0; i < sb_min_i64(n, job->params.max_cat_threshold); i++) {
      int64_t category = items[sb_get_subset_index(end, i, n)].payload;
      subset = sb_stats_add(subset, get_bin_stats(in, first + category * group->n_lanes));
      sb_try_subset_split(&job->params, job->node, feature, i + 1, end, subset, missing, &best);
    }
  }
  if (best.feature != feature) return;
  *job->best = best;
  for (int32_t i = 0; i < n; i++) job->scratch->category_order[i] = (uint32_t)items[i].payload;
  memset(job->scratch->bitset, 0, (size_t)sb_get_bitset_bytes(job->matrix));
  sb_fill_bitset(&best, one_hot, job->scratch->category_order, n, job->scratch->bitset);
}

// Rows with no sparse entry were not accumulated: adds `total` minus all bins to the default bin.
SB_INLINE void fill_default_bins(const sb_feature_group *group, int64_t *sums, uint64_t total) {
  uint64_t *bins = (uint64_t *)sums;
  uint64_t remainder[SB_LANES];
  SB_SIMD for (int l = 0; l < SB_LANES; l++)
    remainder[l] = total;
  for (int64_t bin = 0; bin < group->n_bins; bin++) {
    SB_SIMD for (int l = 0; l < SB_LANES; l++)
      remainder[l] -= bins[bin * SB_LANES + l];
  }
  static const uint16_t zeros[SB_LANES] = {};
  if (memcmp(group->default_bin, zeros, sizeof zeros) == 0) {
    SB_SIMD for (int l = 0; l < SB_LANES; l++)
      bins[l] += remainder[l];
    return;
  }
  for (int l = 0; l < SB_LANES; l++) bins[group->default_bin[l] * SB_LANES + l] += remainder[l];
}

SB_INLINE void search_groups(void *arg, int64_t, int, sb_simd simd) {
  search_job *job = arg;
  const sb_feature_group *first = &job->matrix->groups[job->first_group];
  for (int32_t s = 0; s < job->n_groups; s++) {
    const sb_feature_group *group = first + s;
    unsigned lanes = job->mask[job->first_group + s];
    if (!lanes) continue;
    int64_t offset = group->bin_offset - first->bin_offset;
    cpu_histogram in = {job->histogram.g + offset,
                        job->histogram.h ? job->histogram.h + offset : nullptr,
                        job->histogram.rows ? job->histogram.rows + offset : nullptr};
    if (group->storage == SB_SPARSE) {
      sb_stats node = job->node;
      fill_default_bins(group, in.g, in.h ? (uint64_t)node.g : sb_pack_gpair(node.g, node.h, 0, 1));
      if (in.h) fill_default_bins(group, in.h, (uint64_t)node.h);
      if (in.rows) fill_default_bins(group, in.rows, (uint64_t)node.rows);
    }
    if (job->fill_only) continue;
    if (lanes & group->numeric) search_numeric(job, group, lanes & group->numeric, in, simd);
    for (lanes &= group->categorical; lanes; lanes &= lanes - 1)
      search_categorical(job, group, __builtin_ctz(lanes), in);
  }
}
SB_VARIANTS(search_groups);

sb_split cpu_get_split_bound(const cpu_state *state, int64_t i) {
  double score = atomic_load_explicit(&state->best_splits[i].score, memory_order_relaxed);
  return (sb_split){.score = score, .feature = INT32_MAX};
}

void cpu_update_best_split(const cpu_state *state, const sb_batch *batch, int64_t i,
                           const sb_split *split, const uint8_t *bitset) {
  if (split->feature == INT32_MAX) return;
  cpu_best_split *shared = &state->best_splits[i];
  int32_t bitset_bytes = sb_get_bitset_bytes(state->matrix);
  cpu_lock(&shared->locked);
  if (sb_is_better_split(split, &batch->results[i].split)) {
    batch->results[i].split = *split;
    atomic_store_explicit(&shared->score, split->score, memory_order_relaxed);
    if (bitset) memcpy(batch->result_bitsets + i * bitset_bytes, bitset, (size_t)bitset_bytes);
  }
  cpu_unlock(&shared->locked);
}

void cpu_search_splits(const cpu_state *state, const sb_batch *batch, int64_t i,
                       int32_t first_group, int32_t n_groups, cpu_histogram histogram, int thread) {
  sb_split best = cpu_get_split_bound(state, i);
  search_job job = {.matrix = state->matrix,
                    .params = cpu_get_params(state, batch, i),
                    .node = batch->results[i].stats,
                    .mask = cpu_get_mask(state, batch, i),
                    .first_group = first_group,
                    .n_groups = n_groups,
                    .histogram = histogram,
                    .scratch = &state->threads[thread],
                    .best = &best,
                    .fill_only = batch->n_shared > 1};
  search_groups_for[state->ctx->simd](&job, 0, thread);
  cpu_update_best_split(state, batch, i, &best, job.scratch->bitset);
}
