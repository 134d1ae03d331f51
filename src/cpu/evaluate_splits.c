// The split search as a separate stage, over histograms that are complete in the pool.
#include "cpu/histogram_builder.h"

constexpr int64_t TASK_BINS = 2048;

typedef struct {
  const cpu_state *state;
  const sb_batch *batch;
  int32_t first_group, end_group, task_groups;
  int64_t tasks_per_entry;
} search_args;

SB_INLINE void search_groups(void *argument, int64_t task, int thread, sb_simd) {
  const search_args *args = argument;
  const cpu_state *state = args->state;
  const sb_feature_group *groups = state->matrix->groups;
  int64_t e = task / args->tasks_per_entry;
  const sb_expand_entry *entry = &args->batch->entries[e];
  if (!sb_has_search(entry)) return;
  int32_t first = args->first_group + (int32_t)(task % args->tasks_per_entry) * args->task_groups;
  int32_t end = (int32_t)sb_min_i64(first + args->task_groups, args->end_group);
  const uint8_t *tree_mask = state->plan.masks + (int64_t)entry->tree * state->matrix->n_groups;
  // A search that sb_open_host_search() opened has no `node_rows`.
  int built =
      entry->build_by_hessian ? sb_get_built_child(entry, 0, 0) : cpu_builds_child(state, entry, 1);
  for (int32_t i = first; entry->subtracts && entry->search[!built] && i < end; i++) {
    if (!tree_mask[i]) continue;
    cpu_subtract(cpu_get_slot(state, entry->slot[!built], groups[i].bin_offset),
                 cpu_get_slot(state, entry->slot[built], groups[i].bin_offset),
                 sb_count_group_bins(&groups[i]));
  }
  for (int child = 0; child < 2; child++) {
    if (!entry->search[child]) continue;
    cpu_search_splits(state, args->batch, 2 * e + child, first, end - first,
                      cpu_get_slot(state, entry->slot[child], groups[first].bin_offset), thread);
  }
}
SB_VARIANTS(search_groups);

sb_status sb_search_histograms(void *search, const sb_round_plan *plan, const sb_batch *batch,
                               int32_t first_group, int32_t end_group) {
  cpu_state *state = search;
  if (first_group == end_group) return SB_OK;
  state->plan = *plan;
  for (int64_t i = 0; i < 2LL * batch->n_entries; i++) state->best_splits[i].score = SB_NO_SCORE;
  int64_t step = sb_ceil_div(TASK_BINS * state->matrix->n_groups, state->matrix->total_bins);
  search_args args = {state,         batch,
                      first_group,   end_group,
                      (int32_t)step, .tasks_per_entry = sb_ceil_div(end_group - first_group, step)};
  SB_TRY(sb_parallel_for(state->ctx, args.tasks_per_entry * batch->n_entries,
                         search_groups_for[state->ctx->simd], &args));
  return batch->n_shared > 1 ? cpu_search_multi_output(state, batch) : SB_OK;
}

// A fused build has searched everything except shared splits, which need all outputs' histograms.
sb_status cpu_evaluate_splits(void *opaque, const sb_batch *batch) {
  cpu_state *state = opaque;
  if (!state->builder->fuses_search)
    return sb_search_histograms(state, &state->plan, batch, 0, state->matrix->n_groups);
  return batch->n_shared > 1 ? cpu_search_multi_output(state, batch) : SB_OK;
}
