// An epoch on the CPU. The jobs of a large stage run in parallel, and consecutive small stages form
// one task per output. Short terms run serially: distributing them moved their gradient pairs
// between cores, which took twice as long.
#include "linear/gblinear.h"

#include "cpu/state.h"

enum {
  BLOCK = 512,
  SEGMENT_ENTRIES = 8192,
  SEGMENTS_PER_THREAD = 4,
  MIN_PARALLEL_ENTRIES = 8192,  // a smaller stage ends before other threads could start
  POLL_ENTRIES = 1 << 22,       // between two polls
  JOB_COST = 64                 // in entries
};

typedef struct {
  const sb_linear *linear;
  cpu_state *rows;
  sb_gpair *gpairs;  // interleaved, so that a sparse entry accesses one cache line
  double *coefficients;
  sb_coord_slot *slots;
  atomic_bool *overflowed;
  double ones[BLOCK];

  const sb_schedule *schedule;
  int32_t first_output;
  int32_t first_job, end_job, task_jobs;
} linear_state;

// The part of the state that belongs to one output.
typedef struct {
  const linear_state *state;
  sb_update_params params;
  sb_gpair *gpairs;
  double *coefficients;
  sb_coord_slot *slots;
  int64_t overflowed;
} output_state;

SB_INLINE const double *get_values(const output_state *out, const sb_term *term, int64_t first) {
  return term->values ? term->values + first : out->state->ones;
}

SB_INLINE void sum_block(const output_state *out, const sb_gpair *__restrict__ gpairs,
                         const double *__restrict__ values, double unit, int n,
                         sb_coord_gradient *gradient) {
  sb_update_params params = out->params;
  sb_coord_gradient sum = *gradient;
  for (int i = 0; i < n; i++) {
    sb_add_coord_gradient(&sum, &params, gpairs[i].g, gpairs[i].h,
                          sb_nan_to_zero(values[i]) * unit);
  }
  *gradient = sum;
}

SB_INLINE void update_block(output_state *out, sb_gpair *__restrict__ gpairs,
                            const double *__restrict__ values, double unit, double step, int n) {
  double bound = out->params.g_bound;
  int64_t overflowed = 0;
  for (int i = 0; i < n; i++) {
    // Storing the hessian too makes this a full vector store. Adding 0.0 keeps the compiler from
    // removing it.
    sb_gpair old = gpairs[i];
    // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): the column's pairs were gathered
    gpairs[i].g = sb_update_residual(old.g, old.h, sb_nan_to_zero(values[i]) * unit, step, bound,
                                     &overflowed);
    gpairs[i].h = old.h + 0.0;
  }
  out->overflowed += overflowed;
}

SB_INLINE void sum_entries(const output_state *out, int32_t t, int64_t first, int n,
                           sb_gpair *gathered, sb_coord_gradient *gradient) {
  const sb_term *term = &out->state->linear->train->terms[t];
  if (term->rows) {
    for (int i = 0; i < n; i++) gathered[i] = out->gpairs[term->rows[first + i]];
  }
  sum_block(out, term->rows ? gathered : out->gpairs + first, get_values(out, term, first),
            out->state->linear->units[t], n, gradient);
}

// `gathered` is null unless it still holds the gradient pairs of these entries.
SB_INLINE void update_entries(output_state *out, int32_t t, int64_t first, int n,
                              sb_gpair *gathered, double step) {
  const sb_term *term = &out->state->linear->train->terms[t];
  sb_gpair block[BLOCK];
  if (term->rows && !gathered) {
    gathered = block;
    for (int i = 0; i < n; i++) block[i] = out->gpairs[term->rows[first + i]];
  }
  update_block(out, term->rows ? gathered : out->gpairs + first, get_values(out, term, first),
               out->state->linear->units[t], step, n);
  if (term->rows) {
    for (int i = 0; i < n; i++) out->gpairs[term->rows[first + i]].g = gathered[i].g;
  }
}

SB_INLINE double compute_step(const output_state *out, const sb_coord_slot *slot, bool is_writer) {
  double unit = out->state->linear->units[slot->term];
  double step = sb_calc_coord_delta(&out->params, slot, unit);
  if (is_writer) out->coefficients[slot->term] = slot->coefficient + step * unit;
  return step;
}

static void add_sum(sb_sum *to, sb_sum sum) {
  SB_ATOMIC_ADD(&to->high, sum.high);
  SB_ATOMIC_ADD(&to->low, sum.low);
}

SB_INLINE void run_job(output_state *out, const sb_linear_job *job) {
  double step =
      job->update_term < 0 ? 0 : compute_step(out, &out->slots[job->update_slot], job->first == 0);
  sb_coord_gradient gradient = {};
  sb_gpair gathered[BLOCK];
  for (int64_t first = job->first; first < job->end; first += BLOCK) {
    int n = (int)sb_min_i64(BLOCK, job->end - first);
    if (step != 0) update_entries(out, job->update_term, first, n, nullptr, step);
    if (job->sum_term >= 0) sum_entries(out, job->sum_term, first, n, gathered, &gradient);
  }
  if (job->sum_term < 0) return;
  if (job->sum_slot >= 0) {
    sb_coord_slot *slot = &out->slots[job->sum_slot];
    add_sum(&slot->gradient.g, gradient.g);
    add_sum(&slot->gradient.h, gradient.h);
    if (job->first > 0) return;
    slot->coefficient = out->coefficients[job->sum_term];
    slot->term = job->sum_term;
    return;
  }
  step = compute_step(
      out, &(sb_coord_slot){gradient, out->coefficients[job->sum_term], job->sum_term}, true);
  for (int64_t first = 0; step != 0 && first < job->end; first += BLOCK) {
    int n = (int)sb_min_i64(BLOCK, job->end - first);
    update_entries(out, job->sum_term, first, n, job->end <= BLOCK ? gathered : nullptr, step);
  }
}

SB_INLINE void run_linear_jobs(void *data, int64_t task, int, sb_simd) {
  const linear_state *state = data;
  const sb_linear *linear = state->linear;
  int64_t n_tasks = sb_ceil_div(state->end_job - state->first_job, state->task_jobs);
  int64_t k = state->first_output + task / n_tasks;
  output_state out = {.state = state,
                      .params = linear->update_params[k],
                      .gpairs = state->gpairs + k * linear->train->n_rows,
                      .coefficients = state->coefficients + k * linear->n_terms,
                      .slots = state->slots + task / n_tasks * state->schedule->n_slots};
  int64_t first = state->first_job + task % n_tasks * state->task_jobs;
  for (int64_t j = first; j < sb_min_i64(first + state->task_jobs, state->end_job); j++) {
    run_job(&out, &state->schedule->jobs[j]);
  }
  if (out.overflowed) state->overflowed[k] = true;
}
SB_VARIANTS(run_linear_jobs);

// Advances `*j` past its stage, and returns the stage's cost in entries.
static int64_t skip_stage(const sb_schedule *schedule, int32_t *j) {
  int64_t n_entries = 0;
  for (int32_t first = *j; *j < schedule->n_jobs && schedule->jobs[*j].n_prerequisites == first;
       ++*j) {
    n_entries += schedule->jobs[*j].end - schedule->jobs[*j].first + JOB_COST;
  }
  return n_entries;
}

static bool is_parallel(const linear_state *state, int64_t n_jobs, int64_t n_entries) {
  return n_entries > POLL_ENTRIES ||
         (n_jobs > 1 && n_entries >= MIN_PARALLEL_ENTRIES && state->linear->ctx->n_threads > 1);
}

// Selects the stage at `first_job` if it is parallel, or else all stages before the next such one.
static void choose_jobs(linear_state *state) {
  int32_t end = state->first_job;
  int64_t n_entries = skip_stage(state->schedule, &end);
  int64_t n_jobs = end - state->first_job;
  state->end_job = end;
  if (is_parallel(state, n_jobs, n_entries)) {
    int64_t n_tasks = sb_max_i64(n_entries / POLL_ENTRIES,
                                 SEGMENTS_PER_THREAD * (int64_t)state->linear->ctx->n_threads);
    state->task_jobs = (int32_t)sb_ceil_div(n_jobs, n_tasks);
    return;
  }
  while (n_entries < POLL_ENTRIES && end < state->schedule->n_jobs) {
    int64_t stage_entries = skip_stage(state->schedule, &end);
    if (is_parallel(state, end - state->end_job, stage_entries)) break;
    n_entries += stage_entries;
    state->end_job = end;
  }
  state->task_jobs = (int32_t)sb_max_i64(state->end_job - state->first_job, 1);
}

static sb_status run_schedule(void *data, const sb_schedule *schedule, int32_t first_output,
                              int32_t n, sb_coord_slot *slots) {
  linear_state *state = data;
  sb_context *ctx = state->linear->ctx;
  int64_t n_slots = (int64_t)n * schedule->n_slots;
  SB_RESERVE(ctx, state->slots, n_slots);
  SB_TRY(ctx->status);
  memset(state->slots, 0, n_slots * sizeof(sb_coord_slot));
  if (slots && schedule->update_only) memcpy(state->slots, slots, n_slots * sizeof(sb_coord_slot));
  state->schedule = schedule;
  state->first_output = first_output;
  for (state->first_job = 0; state->first_job < schedule->n_jobs;
       state->first_job = state->end_job) {
    choose_jobs(state);
    int64_t n_tasks = sb_ceil_div(state->end_job - state->first_job, state->task_jobs);
    SB_TRY(sb_parallel_for(ctx, n * n_tasks, run_linear_jobs_for[ctx->simd], state));
  }
  if (slots) memcpy(slots, state->slots, n_slots * sizeof(sb_coord_slot));
  return SB_OK;
}

SB_INLINE void copy_gpairs(void *data, int64_t task, int, sb_simd) {
  const linear_state *state = data;
  const double *g = state->rows->g;
  const double *h = state->rows->h;
  sb_gpair *gpairs = state->gpairs;
  int64_t n = state->linear->n_outputs * state->linear->train->n_rows;
  int64_t end = sb_min_i64((task + 1) * SEGMENT_ENTRIES, n);
  SB_SIMD for (int64_t i = task * SEGMENT_ENTRIES; i < end; i++) {
    gpairs[i].g = sb_zero_if_dropped(g[i], h[i]);
    gpairs[i].h = sb_zero_if_dropped(h[i], h[i]);
  }
}
SB_VARIANTS(copy_gpairs);

static sb_status begin_epoch(void *data) {
  linear_state *state = data;
  const sb_linear *linear = state->linear;
  int64_t n_outputs = linear->n_outputs;
  memcpy(state->coefficients, linear->coefficients, linear->n_coefficients * sizeof(double));
  for (int64_t k = 0; k < n_outputs; k++) state->overflowed[k] = false;
  return sb_parallel_for(linear->ctx,
                         sb_ceil_div(n_outputs * linear->train->n_rows, SEGMENT_ENTRIES),
                         copy_gpairs_for[linear->ctx->simd], state);
}

static sb_status finish_epoch(void *data, double *coefficients, int64_t *overflowed) {
  const linear_state *state = data;
  memcpy(coefficients, state->coefficients, state->linear->n_coefficients * sizeof(double));
  for (int64_t k = 0; k < state->linear->n_outputs; k++) overflowed[k] = state->overflowed[k];
  return SB_OK;
}

static sb_status set_margins(void *data, int32_t dataset) {
  const linear_state *state = data;
  sb_linear_model model = sb_get_linear_model(state->linear, dataset);
  return sb_compute_linear_margins(state->linear->ctx, &state->linear->config.designs[dataset],
                                   &model, state->rows->datasets[dataset].margin);
}

static sb_status open_state(const sb_linear *linear, void **data, sb_schedule_config *config) {
  sb_context *ctx = linear->ctx;
  int64_t n_outputs = linear->n_outputs;
  linear_state *state = *data = SB_ZEROS(ctx, linear_state, 1);
  SB_TRY(ctx->status);
  const linear_state *owner =
      linear->config.data_owner ? linear->config.data_owner->state : nullptr;
  state->linear = linear;
  state->rows = linear->config.row_state;
  state->gpairs = owner ? owner->gpairs : SB_NEW(ctx, sb_gpair, n_outputs * linear->train->n_rows);
  state->coefficients = SB_NEW(ctx, double, linear->n_coefficients);
  state->overflowed = SB_NEW(ctx, atomic_bool, n_outputs);
  for (int i = 0; i < BLOCK; i++) state->ones[i] = 1;
  config->segment_entries = SEGMENT_ENTRIES;
  config->max_segments = SEGMENTS_PER_THREAD * ctx->n_threads;
  return ctx->status;
}

// All its memory belongs to the context.
static void close_state(void *) {}

const sb_linear_backend sb_cpu_linear_backend = {.open = open_state,
                                                 .close = close_state,
                                                 .begin = begin_epoch,
                                                 .run = run_schedule,
                                                 .run_greedy = sb_run_greedy_on_host,
                                                 .finish = finish_epoch,
                                                 .set_margins = set_margins};
