// Finds the split that the trees of a vector leaf share (see math/multi_output_split.h). A task
// sums the outputs' scores for one feature group of one node, with one feature per SIMD lane.
#include "cpu/state.h"

typedef struct {
  const cpu_state *state;
  const sb_batch *batch;
} search_job;

// For each bin and lane, with missing values on the left and on the right.
typedef struct {
  double *score[2], *hessian_ratio[2];
} score_sums;

// The histogram of result `i` of the batch, starting at `bin`.
static cpu_histogram get_histogram(const search_job *job, int64_t i, int64_t bin) {
  return cpu_get_slot(job->state, job->batch->entries[i / 2].slot[i % 2], bin);
}

// The flags and `n_lanes` are known at compile time.
SB_INLINE void add_output(const sb_feature_group *group, const sb_output_node *shared,
                          cpu_histogram in, bool l2_only, bool bounded, int n_lanes, int n_sides,
                          score_sums sums) {
  const sb_output_node output = *shared;
  const int64_t *in_rows = in.rows ? in.rows : in.h;
  int64_t count_mask = in.rows ? -1 : 0;
  int64_t prefix[3][SB_LANES] = {};
  int64_t missing[3][SB_LANES];
  int64_t categorical[SB_LANES];
  double sign[SB_LANES];  // of the monotone constraint
  for (int l = 0; l < n_lanes; l++) {
    int64_t is_missing = -(int64_t)(group->has_missing >> l & 1);
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): only `rows` can be null
    missing[0][l] = in.g[l] & is_missing;
    missing[1][l] = in.h[l] & is_missing;
    missing[2][l] = in_rows[l] & is_missing & count_mask;
    categorical[l] = group->categorical >> l & 1;
    sign[l] = bounded && group->numeric >> l & 1 ? output.params.monotone[group->feature[l]] : 0;
  }
  for (int64_t first = 0; first < (int64_t)group->n_bins * n_lanes; first += n_lanes) {
    SB_SIMD for (int l = 0; l < n_lanes; l++) {
      int64_t c = first + l;
      int64_t rows = l2_only ? 0 : in_rows[c] & count_mask;
      prefix[0][l] += in.g[c];
      prefix[1][l] += in.h[c];
      prefix[2][l] += rows;
      int64_t g = categorical[l] ? output.node.g - in.g[c] : prefix[0][l];
      int64_t h = categorical[l] ? output.node.h - in.h[c] : prefix[1][l];
      rows = categorical[l] ? output.node.rows - rows : prefix[2][l];
      sb_multi_score term = sb_calc_output_score(&output, l2_only, bounded, sign[l], g, h, rows);
      sums.score[0][c] += term.score;
      sums.hessian_ratio[0][c] += term.hessian_ratio;
      if (n_sides == 1) continue;
      term = sb_calc_output_score(&output, l2_only, bounded, sign[l], g - missing[0][l],
                                  h - missing[1][l], rows - missing[2][l]);
      sums.score[1][c] += term.score;
      sums.hessian_ratio[1][c] += term.hessian_ratio;
    }
  }
}

SB_INLINE void add_outputs(const search_job *job, int64_t i, const sb_feature_group *group,
                           score_sums sums) {
  const cpu_state *state = job->state;
  for (int64_t j = i; j < i + 2LL * job->batch->n_shared; j += 2) {
    sb_output_node output =
        sb_make_output_node(cpu_get_params(state, job->batch, j), job->batch->results[j].stats,
                            state->plan.trees[job->batch->entries[j / 2].tree].score_unit);
    cpu_histogram in = get_histogram(job, j, group->bin_offset);
    bool bounded = output.params.monotone != nullptr;
    if (group->n_lanes == 1) {
      add_output(group, &output, in, false, bounded, 1, 2, sums);
    } else if (bounded) {
      add_output(group, &output, in, false, true, SB_LANES, 2, sums);
    } else if (!sb_is_l2_only(&output.params) || in.rows) {
      add_output(group, &output, in, false, false, SB_LANES, 2, sums);
    } else if (group->has_missing) {
      add_output(group, &output, in, true, false, SB_LANES, 2, sums);
    } else {
      add_output(group, &output, in, true, false, SB_LANES, 1, sums);
    }
  }
}

// The index in the batch's results of the first output of the n-th node.
static int64_t get_result_index(const search_job *job, int64_t n) {
  return n / 2 * 2 * job->batch->n_shared + n % 2;
}

SB_INLINE void search_group(void *arg, int64_t task, int thread, sb_simd) {
  const search_job *job = arg;
  const cpu_state *state = job->state;
  const sb_matrix *matrix = state->matrix;
  int64_t i = get_result_index(job, task / matrix->n_groups);
  const sb_feature_group *group = &matrix->groups[task % matrix->n_groups];
  if (!job->batch->entries[i / 2].search[i % 2]) return;
  unsigned lanes = cpu_get_mask(state, job->batch, i)[task % matrix->n_groups];
  if (!lanes) return;
  int64_t n = sb_count_group_bins(group);
  double *scratch = state->threads[thread].multi_scores;
  memset(scratch, 0, 4 * (size_t)n * sizeof *scratch);
  score_sums sums = {{scratch, scratch + n}, {scratch + 2 * n, scratch + 3 * n}};
  add_outputs(job, i, group, sums);
  sb_split best = cpu_get_split_bound(state, i);
  const int64_t *h = get_histogram(job, i, group->bin_offset).h;
  for (; lanes; lanes &= lanes - 1) {
    int lane = __builtin_ctz(lanes);
    const sb_feature_layout *layout = &matrix->layouts[group->feature[lane]];
    bool saw_missing = layout->has_missing && h[lane] != 0;
    for (int side = 0; side <= saw_missing; side++) {
      for (int32_t bin = 0, c = lane; bin < layout->n_bins; bin++, c += group->n_lanes) {
        if (sums.score[side][c] < best.score) continue;
        sb_multi_score sum = {sums.score[side][c], sums.hessian_ratio[side][c]};
        sb_try_multi_split(layout, group->feature[lane], bin, saw_missing, side, h[c] != 0, sum,
                           job->batch->n_shared, &best);
      }
    }
  }
  cpu_update_best_split(state, job->batch, i, &best, nullptr);
}
SB_VARIANTS(search_group);

// Copies a node's best split to every output, each with its own left child sums.
static void broadcast_split(void *arg, int64_t task, int) {
  const search_job *job = arg;
  const sb_matrix *matrix = job->state->matrix;
  int64_t i = get_result_index(job, task);
  sb_split_result *results = job->batch->results;
  if (!job->batch->entries[i / 2].search[i % 2] || results[i].split.score == SB_NO_SCORE) return;
  sb_split split = results[i].split;
  const sb_feature_layout *layout = &matrix->layouts[split.feature];
  for (int64_t j = i; j < i + 2LL * job->batch->n_shared; j += 2) {
    cpu_histogram in = get_histogram(job, j, (int64_t)layout->group_begin + layout->lane);
    results[j].split = split;
    results[j].split.left = sb_get_left_stats(layout, matrix->groups[layout->group].n_lanes, in.g,
                                              in.h, in.rows, results[j].stats, &split);
  }
  uint8_t *bitset = job->batch->result_bitsets + i * sb_get_bitset_bytes(matrix);
  memset(bitset, 0, (size_t)sb_get_bitset_bytes(matrix));
  if (layout->n_categories > 0) sb_set_bit(bitset, (uint64_t)split.bin);
}

sb_status cpu_search_multi_output(const cpu_state *state, const sb_batch *batch) {
  search_job job = {state, batch};
  int64_t n_nodes = 2LL * batch->n_entries / batch->n_shared;
  SB_TRY(sb_parallel_for(state->ctx, n_nodes * state->matrix->n_groups,
                         search_group_for[state->ctx->simd], &job));
  return sb_parallel_for(state->ctx, n_nodes, broadcast_split, &job);
}
