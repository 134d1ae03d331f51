// Split search for nodes with far fewer rows than bins, as in the "exact" tree method. A histogram
// would be nearly empty, so rows are added to scratch bins and only touched bins are read back. No
// histogram is stored: descendants have fewer rows, so none subtracts from it.
#include "cpu/histogram_builder.h"

// Copies the rows' quantized gradients and bins to `scratch`. Returns the row count.
SB_INLINE int64_t gather_rows(const cpu_state *state, const sb_expand_entry *entry, int child,
                              const cpu_feature_block *block, const cpu_small_scratch *scratch) {
  const sb_tree_plan *plan = &state->plan.trees[entry->tree];
  const cpu_segment *segments = cpu_get_segments(state, entry->child + child);
  int64_t n = 0;
  for (int32_t p = 0; p < state->matrix->n_pages; p++) {
    const sb_page *page = &state->matrix->pages[p];
    int64_t offset = cpu_get_offset(state, entry->tree, page);
    const uint32_t *rows = state->rows[entry->depth & 1] + offset + segments[p].begin;
    const uint8_t *bins = sb_get_tile(page, block->tile->offset);
    for (uint32_t i = 0; i < segments[p].count; i++, n++) {
      scratch->rows[n] = (sb_stats){sb_round(state->g[offset + rows[i]] * plan->g_scale),
                                    sb_quantize_hessian(state->h[offset + rows[i]], plan->h_scale),
                                    state->problem->tree.counts_rows};
      memcpy(scratch->bins[n], bins + rows[i] * sizeof *scratch->bins, sizeof *scratch->bins);
    }
  }
  return n;
}

// Lists the non-empty bins of one lane with their inclusive prefix sums. Returns their count.
SB_INLINE int64_t sum_bins(const cpu_small_scratch *scratch, int64_t n_rows, int lane,
                           int32_t n_bins) {
  for (int64_t i = 0; i < n_rows; i++) {
    uint16_t bin = scratch->bins[i][lane];
    scratch->histogram[bin] = sb_stats_add(scratch->histogram[bin], scratch->rows[i]);
    scratch->touched[bin / 64] |= (uint64_t)1 << bin % 64;
  }
  int64_t n = 0;
  sb_stats prefix = {};
  for (int32_t word = 0; word * 64 < n_bins; word++) {
    for (uint64_t bits = scratch->touched[word]; bits; bits &= bits - 1, n++) {
      int32_t bin = word * 64 + __builtin_ctzll(bits);
      prefix = sb_stats_add(prefix, scratch->histogram[bin]);
      scratch->histogram[bin] = (sb_stats){};
      scratch->nonempty[n] = (uint16_t)bin;
      scratch->g[n] = prefix.g;
      scratch->h[n] = prefix.h;
      scratch->counts[n] = prefix.rows;
    }
    scratch->touched[word] = 0;
  }
  return n;
}

// Whether any of n cuts, with `missing` moved to the right, scores at least `min_score`.
SB_INLINE bool can_reach_score(const sb_split_params *params, sb_stats node, const int64_t *g,
                               const int64_t *h, int64_t n, sb_stats missing, double min_score) {
  int64_t reached = 0;
#pragma omp simd reduction(| : reached)
  for (int64_t i = 0; i < n; i++) {
    reached |= sb_calc_children_score(params, false, (double)(g[i] - missing.g),
                                      (double)(h[i] - missing.h), (double)node.g,
                                      (double)node.h) >= min_score;
  }
  return reached;
}

SB_INLINE void search_lane(const sb_split_params *params, sb_stats node,
                           const sb_feature_group *group, int lane,
                           const cpu_small_scratch *scratch, int64_t n, sb_split *best) {
  constexpr int CHUNK = 32;  // cuts that one vectorized bound check can skip
  int32_t feature = group->feature[lane];
  bool saw_missing = group->has_missing >> lane & 1 && n > 0 && scratch->nonempty[0] == 0;
  sb_stats missing = {};
  if (saw_missing) missing = (sb_stats){scratch->g[0], scratch->h[0], scratch->counts[0]};
  const sb_stats zero = {};
  for (int64_t first = 0; first < n; first += CHUNK) {
    int64_t count = sb_min_i64(CHUNK, n - first);
    const int64_t *g = scratch->g + first;
    const int64_t *h = scratch->h + first;
    if (!params->monotone && !can_reach_score(params, node, g, h, count, zero, best->score) &&
        !(saw_missing && can_reach_score(params, node, g, h, count, missing, best->score)))
      continue;
    for (int64_t i = first; i < first + count; i++) {
      sb_stats prefix = {scratch->g[i], scratch->h[i], scratch->counts[i]};
      sb_try_numeric_split(params, node, feature, scratch->nonempty[i], prefix, missing, best);
    }
  }
}

typedef struct {
  const cpu_builder *builder;
  int64_t index;  // in the batch's results
  const cpu_feature_block *block;
} search_job;

SB_INLINE void search_block(void *arg, int64_t, int thread, sb_simd) {
  const search_job *job = arg;
  int64_t i = job->index;
  const cpu_state *state = job->builder->state;
  const sb_batch *batch = job->builder->batch;
  const cpu_small_scratch scratch = job->builder->small_scratch[thread];
  const sb_feature_group *group = &state->matrix->groups[job->block->first_group];
  const sb_split_params params = cpu_get_params(state, batch, i);
  int64_t n_rows = gather_rows(state, &batch->entries[i / 2], (int)(i % 2), job->block, &scratch);
  sb_split best = cpu_get_split_bound(state, i);
  unsigned lanes = cpu_get_mask(state, batch, i)[job->block->first_group];
  for (; lanes; lanes &= lanes - 1) {
    int lane = __builtin_ctz(lanes);
    search_lane(&params, batch->results[i].stats, group, lane, &scratch,
                sum_bins(&scratch, n_rows, lane, group->n_bins), &best);
  }
  cpu_update_best_split(state, batch, i, &best, nullptr);
}
SB_VARIANTS(search_block);

void cpu_search_small_node(const cpu_builder *builder, int32_t entry,
                           const cpu_feature_block *block, int thread) {
  for (int child = 0; child < 2; child++) {
    search_job job = {builder, 2LL * entry + child, block};
    if (builder->batch->entries[entry].search[child])
      search_block_for[builder->state->ctx->simd](&job, 0, thread);
  }
}

sb_status cpu_small_scratch_open(cpu_builder *builder) {
  sb_context *ctx = builder->state->ctx;
  int64_t n = builder->state->matrix->max_bins;
  if (n <= SB_BYTE_BINS) return SB_OK;
  builder->small_scratch = SB_NEW(ctx, cpu_small_scratch, ctx->n_threads);
  for (int t = 0; builder->small_scratch && t < ctx->n_threads; t++) {
    builder->small_scratch[t] = (cpu_small_scratch){
        SB_NEW(ctx, sb_stats, n),   sb_alloc(ctx, n, sizeof *builder->small_scratch->bins),
        SB_ZEROS(ctx, sb_stats, n), SB_ZEROS(ctx, uint64_t, n / 64 + 1),
        SB_NEW(ctx, uint16_t, n),   SB_NEW(ctx, int64_t, n),
        SB_NEW(ctx, int64_t, n),    SB_NEW(ctx, int64_t, n)};
  }
  return ctx->status;
}
