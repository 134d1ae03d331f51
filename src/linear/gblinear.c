// A round of the linear booster: the fixed-point scales, the convergence test, and the path.
#include "linear/gblinear.h"

#include "collective/communicator.h"
#include "linear/acceleration.h"
#include "linear/feature_selector.h"

// Gradients seldom grow within an epoch, and each doubling of the bound costs 1 of 60 or more bits.
constexpr double HEADROOM = 0x1p8;
constexpr double RETRY_HEADROOM = 0x1p16;
constexpr double MAX_GRADIENT = 1e250;
constexpr int TASK_TERMS = 16;

// ---- Opening

typedef struct {
  const sb_linear *linear;
  int32_t first, end;
} unit_args;

// Rows of weight 0 must not affect a term's unit.
static void find_weighted_max(void *data, int64_t task, int) {
  const unit_args *args = data;
  const sb_linear *linear = args->linear;
  const double *weight = linear->config.datasets->weight;
  int64_t first = args->first + task * TASK_TERMS;
  for (int64_t t = first; t < sb_min_i64(first + TASK_TERMS, args->end); t++) {
    const sb_term *term = &linear->train->terms[t];
    double max_abs = 0;
    for (int64_t e = 0; e < term->n; e++) {
      double magnitude = term->values ? fabs(term->values[e]) : 1;
      max_abs = sb_max(weight[term->rows ? term->rows[e] : e] > 0 ? magnitude : 0, max_abs);
    }
    linear->units[t] = max_abs;
  }
}

static sb_status compute_units(sb_linear *linear) {
  const sb_design_matrix *train = linear->train;
  int64_t n_used = sb_get_weight_stats(linear->config.datasets->weight, train->n_rows).n_positive;
  linear->bits = sb_get_term_bits(linear->config.weight_stats.n_positive);
  memcpy(linear->units, train->max_abs, train->n_terms * sizeof(double));
  for (unit_args args = {linear, 0, 0}; n_used < train->n_rows && args.first < train->n_terms;
       args.first = args.end) {
    args.end = sb_find_chunk_end(train, args.first);
    SB_TRY(sb_parallel_for(linear->ctx, sb_ceil_div(args.end - args.first, TASK_TERMS),
                           find_weighted_max, &args));
    sb_page_file_evict(&train->page_file);
  }
  if (linear->config.is_distributed) SB_TRY(sb_allreduce_units(linear));
  for (int32_t t = 0; t < train->n_terms; t++) {
    if (linear->units[t] == 0) continue;
    linear->units[t] = sb_get_scale(sb_min(linear->units[t], 0x1p1021), 0);
    linear->active[linear->n_active++] = t;
  }
  return SB_OK;
}

static sb_status set_margins(const sb_linear *linear) {
  for (int32_t d = 0; d < linear->config.n_datasets; d++)
    SB_TRY(linear->backend->set_margins(linear->state, d));
  return SB_OK;
}

static void copy_coefficients(const sb_linear *linear, double *to, const double *from) {
  memcpy(to, from, (size_t)linear->n_coefficients * sizeof *to);
}

sb_status sb_linear_open(sb_context *ctx, const sb_linear_config *config, sb_linear **result) {
  int32_t n_outputs = config->params->n_outputs;
  int64_t bytes = sb_get_linear_host_bytes(config->designs, config->params);
  if (bytes > config->budget.host) {
    return sb_fail(ctx, SB_ERROR_MEMORY,
                   "The linear booster needs %.0f more bytes of host memory, but %.0f are free to "
                   "use. Raise `max_host_memory` to at least %.0f bytes.",
                   (double)bytes, (double)sb_max_i64(config->budget.host, 0),
                   ctx->heap_limit.sufficient_bytes);
  }
  sb_linear *linear = *result = SB_NEW(ctx, sb_linear, 1);
  SB_TRY(ctx->status);
  int32_t n_terms = config->designs->n_terms;
  int64_t n_coefficients = (int64_t)n_outputs * n_terms;
  bool sorts = config->params->selector == SB_GREEDY || config->params->selector == SB_THRIFTY;
  *linear = (sb_linear){
      .ctx = ctx,
      .config = *config,
      .train = config->designs,
      .n_terms = n_terms,
      .n_outputs = n_outputs,
      .n_coefficients = n_coefficients,
      .coefficients = SB_ZEROS(ctx, double, n_coefficients),
      .backend = config->device < 0 ? &sb_cpu_linear_backend : sb_get_cuda_linear_backend(),
      .spare_bytes = config->budget.host - bytes,
      .units = SB_NEW(ctx, double, n_terms),
      .update_params = SB_ZEROS(ctx, sb_update_params, n_outputs),
      .overflowed = SB_NEW(ctx, int64_t, n_outputs),
      .active = SB_NEW(ctx, int32_t, n_terms),
      .order = SB_NEW(ctx, int32_t, n_terms),
      .epoch_coefficients = SB_NEW(ctx, double, config->is_distributed ? n_coefficients : 0),
      .sum_schedule = {.sum_only = true},
      .slots = SB_NEW(ctx, sb_coord_slot, sorts ? n_terms : 0),
      .ranked = SB_NEW(ctx, sb_sort_item, sorts ? 2LL * n_terms : 0)};
  SB_TRY(ctx->status);
  if (config->init_coefficients)
    copy_coefficients(linear, linear->coefficients, config->init_coefficients);
  SB_TRY(compute_units(linear));
  linear->schedule_config.n_resident = linear->train->page_file.start ? 0 : n_terms;
  linear->schedule_config.chunk_bytes = linear->train->chunk_bytes;
  SB_TRY(linear->backend->open(linear, &linear->state, &linear->schedule_config));
  return set_margins(linear);
}

void sb_linear_close(sb_linear *linear) {
  if (!linear || !linear->state) return;
  linear->backend->close(linear->state);
  linear->state = nullptr;
}

// ---- A round

static sb_status fail_diverged(const sb_linear *linear, int64_t round) {
  return sb_fail(linear->ctx, SB_ERROR_PARAM,
                 "Training diverged in round %.0f. Lower `eta`, or raise `lambda`.",
                 (double)round + 1);
}

// Runs the epoch into `next`, and repeats it while an output's gradients exceed their bound.
static sb_status run_with_retries(sb_linear *linear, int64_t round, sb_term_order *order,
                                  double *next, bool *has_diverged) {
  bool is_distributed = linear->config.is_distributed;
  for (bool should_repeat = true; should_repeat;) {
    for (int32_t k = 0; k < linear->n_outputs; k++) {
      sb_update_params *update = &linear->update_params[k];
      *has_diverged = !(update->g_bound <= MAX_GRADIENT);
      if (*has_diverged) return SB_OK;
      update->g = sb_get_sum_scale(update->g_bound, linear->bits);
    }
    if (is_distributed) copy_coefficients(linear, linear->epoch_coefficients, linear->coefficients);
    SB_TRY(linear->backend->begin(linear->state));
    SB_TRY(sb_update_selected_terms(linear, round, order));
    SB_TRY(linear->backend->finish(linear->state, next, linear->overflowed));
    if (is_distributed) {
      copy_coefficients(linear, next, linear->epoch_coefficients);
      SB_TRY(sb_allreduce_max(linear->ctx, linear->overflowed, linear->n_outputs));
    }
    should_repeat = false;
    for (int32_t k = 0; k < linear->n_outputs; k++) {
      if (!linear->overflowed[k]) continue;
      double *bound = &linear->update_params[k].g_bound;
      *bound = sb_max(*bound, 1e-270) * RETRY_HEADROOM;
      should_repeat = true;
    }
  }
  return SB_OK;
}

static sb_status extend_path(sb_linear *linear, int64_t round) {
  sb_context *ctx = linear->ctx;
  int64_t bytes = linear->n_coefficients * (int64_t)sizeof(double);
  linear->spare_bytes -= bytes;
  if (linear->spare_bytes < 0) {
    return sb_fail(ctx, SB_ERROR_MEMORY,
                   "The coefficient path takes %.0f bytes per round, and round %.0f does not fit "
                   "in host memory. Stop sooner with `tolerance`, or raise `max_host_memory` to "
                   "at least %.0f bytes.",
                   (double)bytes, (double)round + 1, ctx->heap_limit.sufficient_bytes);
  }
  linear->path =
      (double **)sb_reserve(ctx, (void *)linear->path, linear->n_rounds + 1LL, sizeof(double *));
  double *next = SB_NEW(ctx, double, linear->n_coefficients);
  SB_TRY(ctx->status);
  linear->path[linear->n_rounds] = next;
  return SB_OK;
}

sb_status sb_linear_restore_path(sb_linear *linear, const double *const *path, int32_t n_rounds) {
  for (; linear->n_rounds < n_rounds; linear->n_rounds++) {
    SB_TRY(extend_path(linear, linear->n_rounds));
    copy_coefficients(linear, linear->path[linear->n_rounds], path[linear->n_rounds]);
  }
  copy_coefficients(linear, linear->coefficients, path[n_rounds - 1]);
  return set_margins(linear);
}

// Runs an epoch from `linear->coefficients` into `next`.
static sb_status compute_epoch(sb_linear *linear, int64_t round, const sb_gradient_range *ranges,
                               sb_term_order *order, double *next, bool *has_diverged) {
  const sb_params *params = linear->config.params;
  for (int32_t k = 0; k < linear->n_outputs; k++) {
    double max_h = sb_from_bits((uint64_t)ranges[k].max_h);
    *has_diverged = !(max_h <= MAX_GRADIENT);
    if (*has_diverged) return SB_OK;
    linear->update_params[k] =
        (sb_update_params){.eta = params->eta,
                           .lambda = params->lambda * linear->config.weight_stats.total,
                           .alpha = params->alpha * linear->config.weight_stats.total,
                           .g_bound = sb_from_bits((uint64_t)ranges[k].max_g) * HEADROOM,
                           .h = sb_get_sum_scale(max_h, linear->bits)};
  }
  SB_TRY(run_with_retries(linear, round, order, next, has_diverged));
  for (int64_t i = 0; !*has_diverged && i < linear->n_coefficients; i++)
    *has_diverged = !isfinite(next[i]);
  return SB_OK;
}

static bool is_within_tolerance(const sb_linear *linear, const double *from, const double *to) {
  double tolerance = linear->config.params->tolerance;
  for (int64_t i = 0; tolerance > 0 && i < linear->n_coefficients; i++) {
    // The change is scaled by the column's magnitude, if that exceeds 1.
    double unit = linear->units[i % linear->n_terms];
    double magnitude = unit > 0 ? sb_max(0.5 / unit, 1) : 1;
    if (fabs(to[i] - from[i]) * magnitude > tolerance) return false;
  }
  return tolerance > 0;
}

static sb_status commit_epoch(sb_linear *linear) {
  copy_coefficients(linear, linear->coefficients, linear->path[linear->n_rounds++]);
  return set_margins(linear);
}

sb_status sb_linear_run_epoch(sb_linear *linear, int64_t round, const sb_gradient_range *ranges,
                              bool *has_converged) {
  SB_TRY(extend_path(linear, round));
  double *next = linear->path[linear->n_rounds];
  sb_term_order *order = nullptr;
  if (sb_is_accelerated(linear->config.params)) SB_TRY(sb_get_active_order(linear, round, &order));
  bool has_diverged = false;
  SB_TRY(compute_epoch(linear, round, ranges, order, next, &has_diverged));
  // Only an epoch over all terms can show convergence.
  if (order == &linear->active_order && !has_diverged &&
      is_within_tolerance(linear, linear->coefficients, next)) {
    SB_TRY(compute_epoch(linear, round, ranges, &linear->full_order, next, &has_diverged));
  }
  if (has_diverged) return fail_diverged(linear, round);
  *has_converged = is_within_tolerance(linear, linear->coefficients, next);
  return commit_epoch(linear);
}

// ---- A round from extrapolated coefficients

// A device computes margins from its own copy of the coefficients, which `begin` replaces.
static sb_status reset_training_margins(const sb_linear *linear) {
  if (linear->config.device >= 0) SB_TRY(linear->backend->begin(linear->state));
  return linear->backend->set_margins(linear->state, 0);
}

sb_status sb_linear_extrapolate(sb_linear *linear, int64_t round, bool *is_extrapolated) {
  const sb_params *params = linear->config.params;
  *is_extrapolated = sb_is_accelerated(params) && params->eta > 0 && round % SB_CYCLE_ROUNDS == 0 &&
                     sb_extrapolate_coefficients(linear);
  return *is_extrapolated ? reset_training_margins(linear) : SB_OK;
}

sb_status sb_linear_try_epoch(sb_linear *linear, int64_t round, const sb_gradient_range *ranges,
                              bool *is_accepted, bool *has_converged) {
  SB_TRY(extend_path(linear, round));
  double *next = linear->path[linear->n_rounds];
  const double *last = sb_get_past_coefficients(linear, 0);
  sb_term_order *order = nullptr;
  SB_TRY(sb_get_full_order(linear, &order));
  bool has_diverged = false;
  SB_TRY(compute_epoch(linear, round, ranges, order, next, &has_diverged));
  *is_accepted = !has_diverged && sb_is_step_shorter(linear, next);
  if (*is_accepted) {
    // Both the round and its epoch, which started from the extrapolation, must be short.
    *has_converged = is_within_tolerance(linear, last, next) &&
                     is_within_tolerance(linear, linear->coefficients, next);
    return commit_epoch(linear);
  }
  sb_free(linear->ctx, next);
  linear->spare_bytes += linear->n_coefficients * (int64_t)sizeof(double);
  copy_coefficients(linear, linear->coefficients, last);
  return reset_training_margins(linear);
}
