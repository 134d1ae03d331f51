// The order of the terms in an accelerated epoch.
//
// A step on an uncentred column shifts the mean residual, and the following columns then fit that
// shift. Updating the bias between them removes it, as centring would, and keeps the columns sparse
// and the stages of a schedule parallel.
#include "linear/acceleration.h"

#include "collective/communicator.h"

// The bias is updated whenever the terms' squared cosines with it have summed to this. On sparse
// counts, 4, 2, 1 and 0.5 take 51, 36, 31 and 26 rounds, and 0.5 costs more than it saves.
constexpr double BIAS_INTERVAL = 1;
// An active set delays the entry of terms, so it is used only if it has at most this share of the
// non-zero entries.
constexpr double MAX_ACTIVE_SHARE = 1.0 / 3;

// Fixed-point weighted sums over the rows of positive weight, of values scaled by the term's unit.
typedef struct sb_term_moments {
  int64_t n_nonzero, sum, sum_of_squares;
} sb_term_moments;

constexpr int64_t MOMENT_WORDS = sizeof(sb_term_moments) / sizeof(int64_t);

typedef struct {
  const sb_linear *linear;
  int32_t first, end, task_terms;
} moment_args;

int64_t sb_get_term_order_bytes(const sb_design_matrix *train) {
  int64_t term_bytes = sizeof(sb_term_moments) + 4 * sizeof(int32_t);
  return train->n_terms * term_bytes + train->n_rows * (int64_t)sizeof(int32_t);
}

SB_INLINE void add_entry(sb_term_moments *moments, double value, double weight, double unit,
                         double scale) {
  double x = (weight > 0 ? sb_nan_to_zero(value) : 0) * unit;
  moments->n_nonzero += sb_abs_bits(x) != 0;
  moments->sum += sb_round(weight * scale * x);
  moments->sum_of_squares += sb_round(weight * scale * x * x);
}

SB_INLINE void sum_moments(void *data, int64_t task, int, sb_simd) {
  const moment_args *args = data;
  const sb_linear *linear = args->linear;
  const double *weight = linear->config.datasets->weight;
  double scale = sb_get_scale(linear->config.weight_stats.max, linear->bits);
  int64_t first = args->first + task * args->task_terms;
  for (int64_t t = first; t < sb_min_i64(first + args->task_terms, args->end); t++) {
    sb_term term = linear->train->terms[t];
    double unit = linear->units[t];
    sb_term_moments moments = {};
    if (term.values && !weight) {
      for (int64_t e = 0; e < term.n; e++) add_entry(&moments, term.values[e], 1, unit, scale);
    } else {
      for (int64_t e = 0; e < term.n; e++) {
        add_entry(&moments, term.values ? term.values[e] : 1,
                  weight ? weight[term.rows ? term.rows[e] : e] : 1, unit, scale);
      }
    }
    linear->moments[t] = moments;
  }
}
SB_VARIANTS(sum_moments);

static sb_status compute_moments(sb_linear *linear) {
  sb_context *ctx = linear->ctx;
  linear->moments = SB_NEW(ctx, sb_term_moments, linear->n_terms);
  SB_TRY(ctx->status);
  for (moment_args args = {.linear = linear}; args.first < linear->n_terms; args.first = args.end) {
    args.end = sb_find_chunk_end(linear->train, args.first);
    args.task_terms = (int32_t)sb_ceil_div(args.end - args.first, 256);
    SB_TRY(sb_parallel_for(ctx, sb_ceil_div(args.end - args.first, args.task_terms),
                           sum_moments_for[ctx->simd], &args));
    sb_page_file_evict(&linear->train->page_file);
  }
  if (!linear->config.is_distributed) return SB_OK;
  return sb_allreduce_sum(ctx, (int64_t *)linear->moments, linear->n_terms * MOMENT_WORDS);
}

static double get_squared_bias_cosine(const sb_linear *linear, int32_t term) {
  const sb_term_moments *bias = linear->moments;
  const sb_term_moments *moments = &linear->moments[term];
  if (moments->sum_of_squares == 0) return 0;
  double product = (double)moments->sum * linear->units[0];
  return product * product / ((double)moments->sum_of_squares * (double)bias->sum_of_squares);
}

// A term stays in the active set for a whole cycle, so that the schedule can be reused.
// `cycle_start` is null to select all terms.
static bool is_selected(const sb_linear *linear, const double *cycle_start, int32_t term) {
  for (int64_t i = term; cycle_start && i < linear->n_coefficients; i += linear->n_terms) {
    if (cycle_start[i] != 0 || linear->coefficients[i] != 0) return true;
  }
  return !cycle_start;
}

static void append_term(sb_term_order *order, int32_t term) {
  if (order->terms[order->n_terms] != term) order->schedule.order = nullptr;
  order->terms[order->n_terms++] = term;
}

// Invalidates the order's schedule if the terms change.
static sb_status build_order(sb_linear *linear, const double *cycle_start, sb_term_order *order) {
  if (!order->terms) order->terms = SB_ZEROS(linear->ctx, int32_t, 2LL * linear->n_active);
  SB_TRY(linear->ctx->status);
  order->n_terms = 0;
  append_term(order, 0);
  double cosine_sum = 0;
  for (int32_t i = 1; i < linear->n_active; i++) {
    int32_t term = linear->active[i];
    if (!is_selected(linear, cycle_start, term)) continue;
    if (cosine_sum >= BIAS_INTERVAL) {
      append_term(order, 0);
      cosine_sum -= BIAS_INTERVAL;
    }
    append_term(order, term);
    cosine_sum += get_squared_bias_cosine(linear, term);
  }
  return SB_OK;
}

sb_status sb_get_full_order(sb_linear *linear, sb_term_order **order) {
  *order = &linear->full_order;
  if (linear->moments) return SB_OK;
  SB_TRY(compute_moments(linear));
  return build_order(linear, nullptr, *order);
}

sb_status sb_get_active_order(sb_linear *linear, int64_t round, sb_term_order **order) {
  SB_TRY(sb_get_full_order(linear, order));
  int64_t phase = round % SB_CYCLE_ROUNDS;
  const double *cycle_start = phase > 0 ? sb_get_past_coefficients(linear, phase - 1) : nullptr;
  if (!cycle_start || linear->config.params->alpha == 0) return SB_OK;
  int64_t n_entries = 0;
  int64_t n_active_entries = 0;
  for (int32_t t = 1; t < linear->n_terms; t++) {
    n_entries += linear->moments[t].n_nonzero;
    n_active_entries += is_selected(linear, cycle_start, t) ? linear->moments[t].n_nonzero : 0;
  }
  if ((double)n_active_entries > MAX_ACTIVE_SHARE * (double)n_entries) return SB_OK;
  *order = &linear->active_order;
  return build_order(linear, cycle_start, *order);
}
