// Chooses the terms of an epoch by `feature_selector`, and schedules their updates on the backend.
#include "linear/feature_selector.h"

// ---- Visiting terms

// The number of leading terms of `order` that fit in one schedule.
static int32_t get_chunk_length(const sb_linear *linear, const int32_t *order, int32_t n) {
  if (linear->schedule_config.n_resident == linear->n_terms) return n;
  int64_t free_bytes = linear->schedule_config.chunk_bytes;
  for (int32_t i = 0; i < n; i++) {
    if (order[i] >= linear->schedule_config.n_resident)
      free_bytes -= sb_get_term_bytes(&linear->train->terms[order[i]]);
    if (free_bytes < 0) return i + (i == 0);
  }
  return n;
}

// If `is_fixed`, the terms at `order` have not changed, so their schedule is reused. A backend
// caches jobs by version, so schedules must not share one.
static sb_status schedule_terms(sb_linear *linear, sb_schedule *schedule, const int32_t *order,
                                int32_t n, bool is_fixed) {
  if (is_fixed && schedule->order == order && schedule->n_terms == n) return SB_OK;
  if (!linear->config.is_distributed) schedule->version = linear->n_schedules++;
  return sb_make_schedule(linear->ctx, linear->train, &linear->schedule_config, order, n, schedule);
}

// Updates n terms in order, for the outputs [output, output + n_outputs).
static sb_status run_order(sb_linear *linear, sb_schedule *schedule, bool is_fixed,
                           const int32_t *order, int32_t n, int32_t output, int32_t n_outputs) {
  for (int32_t i = 0; linear->config.is_distributed && i < n; i++)
    SB_TRY(sb_update_distributed(linear, order + i, output, n_outputs));
  for (int32_t i = 0, length = 0; !linear->config.is_distributed && i < n; i += length) {
    length = get_chunk_length(linear, order + i, n - i);
    SB_TRY(schedule_terms(linear, schedule, order + i, length, is_fixed));
    SB_TRY(linear->backend->run(linear->state, schedule, output, n_outputs, nullptr));
    sb_page_file_evict(&linear->train->page_file);
  }
  return SB_OK;
}

static sb_status update_terms(sb_linear *linear, const int32_t *order, int32_t n, int32_t output,
                              int32_t n_outputs) {
  return run_order(linear, &linear->schedule, order == linear->active, order, n, output, n_outputs);
}

// Fills `ranked` with the active terms after the bias, keyed so that the largest step sorts first.
static sb_status rank_terms(sb_linear *linear, int32_t output) {
  const int32_t *order = linear->active + 1;
  int32_t n = linear->n_active - 1;
  for (int32_t i = 0, length = 0; i < n; i += length) {
    length = get_chunk_length(linear, order + i, n - i);
    SB_TRY(schedule_terms(linear, &linear->sum_schedule, order + i, length, true));
    SB_TRY(
        linear->backend->run(linear->state, &linear->sum_schedule, output, 1, linear->slots + i));
    sb_page_file_evict(&linear->train->page_file);
  }
  if (linear->config.is_distributed)
    SB_TRY(sb_allreduce_slots(linear, order, n, output, 1, linear->slots));
  for (int32_t i = 0; i < n; i++) {
    int64_t magnitude = sb_calc_update_magnitude(&linear->update_params[output], &linear->slots[i],
                                                 linear->units[order[i]]);
    linear->ranked[i] = (sb_sort_item){(uint64_t)(INT64_MAX - magnitude), order[i]};
  }
  return SB_OK;
}

// ---- Feature selectors. Each updates the bias first.

// Samples only active terms, so that an empty column changes no result.
static sb_status update_random(sb_linear *linear, int64_t round) {
  uint64_t key = sb_make_rng_key(linear->config.params->seed, SB_RNG_TREE, round);
  int32_t *order = linear->order;
  order[0] = 0;
  for (int32_t i = 1; i < linear->n_active; i++) {
    uint64_t draw = sb_hash(key, (uint64_t)i);
    if (linear->config.params->selector == SB_RANDOM) {
      order[i] = linear->active[1 + draw % (uint64_t)(linear->n_active - 1)];
      continue;
    }
    uint64_t other = 1 + draw % (uint64_t)i;
    order[i] = other == (uint64_t)i ? 0 : order[other];
    order[other] = linear->active[i];
  }
  return update_terms(linear, order, linear->n_active, 0, linear->n_outputs);
}

static sb_status update_thrifty(sb_linear *linear, int32_t n_steps) {
  int32_t n = linear->n_active - 1;
  for (int32_t k = 0; k < linear->n_outputs; k++) {
    SB_TRY(rank_terms(linear, k));
    sb_radix_sort(linear->ranked, linear->ranked + n, n);
    for (int32_t i = 0; i < n_steps; i++) linear->order[i] = (int32_t)linear->ranked[i].payload;
    SB_TRY(update_terms(linear, linear->order, n_steps, k, 1));
  }
  return SB_OK;
}

sb_status sb_run_greedy_on_host(sb_linear *linear, int32_t n_steps) {
  int32_t n = linear->n_active - 1;
  for (int32_t k = 0; k < linear->n_outputs; k++) {
    for (int32_t step = 0; step < n_steps; step++) {
      SB_TRY(rank_terms(linear, k));
      const sb_sort_item *best = linear->ranked;
      for (int32_t i = 1; i < n; i++) {
        if (linear->ranked[i].key < best->key) best = &linear->ranked[i];
      }
      if (best->key == INT64_MAX) break;
      linear->order[0] = (int32_t)best->payload;
      SB_TRY(update_terms(linear, linear->order, 1, k, 1));
    }
  }
  return SB_OK;
}

static sb_status update_greedy(sb_linear *linear, int32_t n_steps) {
  if (linear->config.is_distributed || linear->schedule_config.n_resident < linear->n_terms)
    return sb_run_greedy_on_host(linear, n_steps);
  int32_t n = linear->n_active - 1;
  SB_TRY(schedule_terms(linear, &linear->sum_schedule, linear->active + 1, n, true));
  return linear->backend->run_greedy(linear, n_steps);
}

sb_status sb_update_selected_terms(sb_linear *linear, int64_t round, sb_term_order *order) {
  const sb_params *params = linear->config.params;
  int32_t n_outputs = linear->n_outputs;
  if (order)
    return run_order(linear, &order->schedule, true, order->terms, order->n_terms, 0, n_outputs);
  if (params->selector == SB_CYCLIC || linear->n_active < 2)
    return update_terms(linear, linear->active, linear->n_active, 0, n_outputs);
  if (params->selector == SB_SHUFFLE || params->selector == SB_RANDOM)
    return update_random(linear, round);
  SB_TRY(update_terms(linear, linear->active, 1, 0, n_outputs));
  int32_t n_steps =
      (int32_t)sb_min_i64(params->top_k > 0 ? params->top_k : INT32_MAX, linear->n_active - 1);
  return params->selector == SB_GREEDY ? update_greedy(linear, n_steps)
                                       : update_thrifty(linear, n_steps);
}
