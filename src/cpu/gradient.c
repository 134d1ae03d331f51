// Starts a round: computes the gradient pairs, packs them, and lists the rows of each root.
#include "cpu/partition_simd.h"
#include "cpu/state.h"

typedef struct {
  const cpu_state *state;
  const sb_loss_input *input;
} gradient_job;

SB_INLINE void compute_page_gradients(void *argument, int64_t task, int thread, sb_simd) {
  const cpu_state *state = ((const gradient_job *)argument)->state;
  const sb_loss_input *input = ((const gradient_job *)argument)->input;
  const sb_page *page = &state->matrix->pages[task];
  int32_t n_outputs = state->problem->n_outputs;
  int64_t stride = state->matrix->n_rows;
  int64_t end = page->first_row + page->n_rows;
  for (int64_t row = page->first_row; row < end; row += SB_BLOCK) {
    int n = (int)sb_min_i64(SB_BLOCK, end - row);
    sb_loss_block block = {.margins = state->datasets[0].margin + row,
                           .responses = state->g + row,
                           .labels = input->label + row,
                           .margin_stride = stride,
                           .label_stride = input->stride};
    if (sb_has_flag(input->loss, SB_READS_RESPONSE))
      sb_transform_margins(input->loss, n_outputs, n, block.margins, state->g + row, stride);
    for (int k = 0; k < n_outputs; k++) {
      double *g = state->g + k * stride + row;
      double *h = state->h + k * stride + row;
      sb_compute_gpairs(input->loss_params[k], 0, block, k, n, g, h);
      double min_magnitude = input->loss_params[k].min_magnitude;
      sb_gradient_range *range = &state->threads[thread].ranges[k];
      input->weight ? sb_weight_gpairs(min_magnitude, n, input->weight + row, g, h, range)
                    : sb_weight_gpairs(min_magnitude, n, nullptr, g, h, range);
    }
  }
}
SB_VARIANTS(compute_page_gradients);

sb_status cpu_reduce_ranges(cpu_state *state, sb_task task, void *job, sb_gradient_range *ranges) {
  sb_context *ctx = state->ctx;
  int32_t n_outputs = state->problem->n_outputs;
  size_t bytes = (size_t)n_outputs * sizeof *ranges;
  for (int t = 0; t < ctx->n_threads; t++) memset(state->threads[t].ranges, 0, bytes);
  SB_TRY(sb_parallel_for(ctx, state->matrix->n_pages, task, job));
  memset(ranges, 0, bytes);
  for (int t = 0; t < ctx->n_threads; t++) {
    for (int k = 0; k < n_outputs; k++) sb_merge_range(&ranges[k], state->threads[t].ranges[k]);
  }
  return SB_OK;
}

sb_status cpu_compute_gradients(void *opaque, const sb_loss_input *input,
                                sb_gradient_range *ranges) {
  cpu_state *state = opaque;
  gradient_job job = {state, input};
  return cpu_reduce_ranges(state, compute_page_gradients_for[state->ctx->simd], &job, ranges);
}

// Lists n rows starting at `first`: sampled rows at the front of `free_range`, and the others,
// which still need leaf values, at its end. If any can be excluded, sets `sampled` to 1 for the
// former.
SB_INLINE cpu_free_range sample_rows(const cpu_state *state, const sb_page *page, const double *h,
                                     uint32_t first, int n, sb_simd simd, uint8_t *sampled,
                                     cpu_free_range free_range) {
  uint32_t block[SB_BLOCK];
  uint32_t *rows = state->problem->tree.excludes_rows ? block : free_range.front;
  SB_SIMD for (int i = 0; i < n; i++)
    rows[i] = first + (uint32_t)i;
  if (!state->problem->tree.excludes_rows)
    return (cpu_free_range){free_range.front + n, free_range.end};
  int64_t row = page->first_row + first;
  sb_row_sample sample = state->plan.sample;
  SB_SIMD for (int i = 0; i < n; i++)
    sampled[i] = (uint8_t)((int)sb_is_row_sampled(sample, row + i) & (int)(h[i] > 0));
  return cpu_partition_flagged(simd, rows, sampled, n, free_range);
}

// `sampled` is null if all rows are.
SB_INLINE void pack_rows(const cpu_state *state, const sb_tree_plan *plan, int64_t offset, int n,
                         int n_limbs, const uint8_t *sampled, sb_stats *total) {
  const double *g = state->g + offset;
  const double *h = state->h + offset;
  double g_scale = plan->g_scale;
  double h_scale = plan->h_scale;
  for (int limb = 0; limb < n_limbs; limb++) {
    uint64_t *packed = state->packed[limb] + offset;
    int64_t sum_g = 0;
    int64_t sum_h = 0;
#pragma omp simd reduction(+ : sum_g, sum_h)
    for (int i = 0; i < n; i++) {
      int64_t fixed_g = sb_round(g[i] * g_scale);
      int64_t fixed_h = sb_quantize_hessian(h[i], h_scale);
      packed[i] = sb_pack_gpair(fixed_g, fixed_h, limb, n_limbs);
      sum_g += sampled ? fixed_g & -(int64_t)sampled[i] : fixed_g;
      sum_h += sampled ? fixed_h & -(int64_t)sampled[i] : fixed_h;
    }
    if (limb == 0) *total = sb_stats_add(*total, (sb_stats){sum_g, sum_h, 0});
  }
}

SB_INLINE void init_page_root(void *job, int64_t task, int thread, sb_simd simd) {
  cpu_state *state = job;
  int64_t tree = task % state->problem->n_outputs;
  int64_t p = task / state->problem->n_outputs;
  const sb_page *page = &state->matrix->pages[p];
  int64_t offset = cpu_get_offset(state, tree, page);
  sb_stats *total = &state->threads[thread].totals[tree];
  uint32_t *rows = state->rows[0] + offset;
  cpu_free_range free_range = {rows, rows + page->n_rows};
  for (uint32_t first = 0; first < page->n_rows; first += SB_BLOCK) {
    int n = (int)sb_min_i64(SB_BLOCK, page->n_rows - first);
    uint8_t sampled[SB_BLOCK];
    free_range =
        sample_rows(state, page, state->h + offset + first, first, n, simd, sampled, free_range);
    const sb_tree_plan *plan = &state->plan.trees[tree];
    int n_limbs = state->plan.n_limbs;
    if (state->problem->tree.excludes_rows) {
      pack_rows(state, plan, offset + first, n, n_limbs, sampled, total);
    } else {
      n_limbs == 1 ? pack_rows(state, plan, offset + first, n, 1, nullptr, total)
                   : pack_rows(state, plan, offset + first, n, n_limbs, nullptr, total);
    }
  }
  uint32_t n_sampled = (uint32_t)(free_range.front - rows);
  total->rows += n_sampled;
  cpu_get_segments(state, tree)[p] = (cpu_segment){0, n_sampled};
}
SB_VARIANTS(init_page_root);

sb_status cpu_begin_round(void *opaque, const sb_round_plan *plan) {
  cpu_state *state = opaque;
  sb_context *ctx = state->ctx;
  int64_t n_outputs = state->problem->n_outputs;
  int64_t n_tasks = n_outputs * state->matrix->n_pages;
  state->plan = *plan;
  for (int limb = 1; limb < plan->n_limbs; limb++) {
    SB_RESERVE(ctx, state->packed[limb], n_outputs * state->max_rows);
  }
  SB_RESERVE(ctx, state->segments, n_tasks);
  SB_RESERVE(ctx, state->node_rows, n_outputs);
  for (int t = 0; t < ctx->n_threads; t++) {
    memset(state->threads[t].totals, 0, (size_t)n_outputs * sizeof(sb_stats));
  }
  SB_TRY(sb_parallel_for(ctx, n_tasks, init_page_root_for[ctx->simd], state));
  for (int64_t k = 0; k < n_outputs; k++) {
    sb_stats total = {};
    for (int t = 0; t < ctx->n_threads; t++)
      total = sb_stats_add(total, state->threads[t].totals[k]);
    state->node_rows[k] = total.rows;
    if (!state->problem->tree.counts_rows) total.rows = 0;
    state->root_stats[k] = total;
  }
  return SB_OK;
}
