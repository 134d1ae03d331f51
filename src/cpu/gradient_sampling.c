// Gradient-based sampling in two passes: count rows by gradient norm, then draw and reweight them.
#include "cpu/state.h"

typedef struct {
  cpu_state *state;
  sb_mvs_params mvs;
  int64_t *counts;
  atomic_int locked;
} sampling_job;

SB_INLINE void count_norms(void *arg, int64_t task, int, sb_simd) {
  sampling_job *job = arg;
  const cpu_state *state = job->state;
  const sb_mvs_params mvs = job->mvs;
  const sb_page *page = &state->matrix->pages[task];
  int64_t counts[SB_NORM_BUCKETS] = {};
  for (int64_t first = 0; first < page->n_rows; first += SB_BLOCK) {
    int64_t n = sb_min_i64(SB_BLOCK, page->n_rows - first);
    double *norms = state->norms + page->first_row + first;
    memset(norms, 0, (size_t)n * sizeof *norms);
    for (int32_t k = 0; k < state->problem->n_outputs; k++) {
      const double *g = state->g + cpu_get_offset(state, k, page) + first;
      const double *h = state->h + cpu_get_offset(state, k, page) + first;
      SB_SIMD for (int64_t i = 0; i < n; i++)
        norms[i] += sb_squared_norm(&mvs, g[i], h[i]);
    }
    for (int64_t i = 0; i < n; i++) {
      norms[i] = sqrt(norms[i]);
      counts[sb_get_norm_bucket(&mvs, norms[i])] += norms[i] > 0;
    }
  }
  cpu_lock(&job->locked);
  for (int c = 0; c < SB_NORM_BUCKETS; c++) job->counts[c] += counts[c];
  cpu_unlock(&job->locked);
}
SB_VARIANTS(count_norms);

sb_status cpu_count_norms(void *opaque, const sb_mvs_params *mvs, int64_t *counts) {
  cpu_state *state = opaque;
  sampling_job job = {.state = state, .mvs = *mvs, .counts = counts};
  memset(counts, 0, SB_NORM_BUCKETS * sizeof *counts);
  SB_RESERVE(state->ctx, state->norms, state->matrix->n_rows);
  return sb_parallel_for(state->ctx, state->matrix->n_pages, count_norms_for[state->ctx->simd],
                         &job);
}

SB_INLINE void sample_page(void *arg, int64_t task, int thread, sb_simd) {
  const sampling_job *job = arg;
  const cpu_state *state = job->state;
  const sb_mvs_params mvs = job->mvs;
  const sb_page *page = &state->matrix->pages[task];
  for (int64_t first = 0; first < page->n_rows; first += SB_BLOCK) {
    int64_t n = sb_min_i64(SB_BLOCK, page->n_rows - first);
    int64_t row = page->first_row + first;
    const double *norms = state->norms + row;
    double weights[SB_BLOCK];
    SB_SIMD for (int64_t i = 0; i < n; i++)
      weights[i] = sb_draw_mvs_weight(&mvs, state->first_row + row + i, norms[i]);
    for (int32_t k = 0; k < state->problem->n_outputs; k++) {
      double *restrict g = state->g + cpu_get_offset(state, k, page) + first;
      double *restrict h = state->h + cpu_get_offset(state, k, page) + first;
      sb_gradient_range range = state->threads[thread].ranges[k];
      for (int64_t i = 0; i < n; i++)
        sb_merge_range(&range, sb_scale_gpair(weights[i], g + i, h + i));
      state->threads[thread].ranges[k] = range;
    }
  }
}
SB_VARIANTS(sample_page);

sb_status cpu_sample_gradients(void *opaque, const sb_mvs_params *mvs, sb_gradient_range *ranges) {
  sampling_job job = {.state = opaque, .mvs = *mvs};
  return cpu_reduce_ranges(job.state, sample_page_for[job.state->ctx->simd], &job, ranges);
}
