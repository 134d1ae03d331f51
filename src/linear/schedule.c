// A term goes in the first stage after all earlier terms that share a row with it. A short term
// takes one stage. A long term is summed in one stage and updates the residuals in the next.
#include "linear/schedule.h"

typedef struct {
  const sb_term *terms;
  const sb_schedule_config *config;
  sb_schedule *schedule;
} scheduler;

static const sb_term *get_term(const scheduler *s, int32_t i) {
  return &s->terms[s->schedule->order[i]];
}

static int32_t count_segments(const scheduler *s, int32_t i) {
  return (int32_t)sb_min_i64(sb_ceil_div(get_term(s, i)->n, s->config->segment_entries),
                             s->config->max_segments);
}

static bool is_long(const scheduler *s, int32_t i) {
  return get_term(s, i)->n > s->config->segment_entries;
}

// Whether position i is summed in the pass that updates the residuals for position i - 1.
static bool is_fused(const scheduler *s, int32_t i) {
  return !s->schedule->sum_only && i > 0 && i < s->schedule->n_terms && is_long(s, i) &&
         !get_term(s, i)->rows && !get_term(s, i - 1)->rows;
}

static bool has_update_stage(const scheduler *s, int32_t i) {
  return !s->schedule->sum_only && is_long(s, i) && !is_fused(s, i + 1);
}

// Returns the number of stages. If `next_stage` is null, each term follows the previous one.
static int32_t assign_stages(const scheduler *s, int32_t *next_stage) {
  int32_t barrier_stage = 0;
  int32_t n_stages = 0;
  for (int32_t i = 0; i < s->schedule->n_terms; i++) {
    const int32_t *rows = next_stage ? get_term(s, i)->rows : nullptr;
    int64_t n = rows ? get_term(s, i)->n : 0;
    int32_t stage = rows ? barrier_stage : n_stages - is_fused(s, i);
    for (int64_t e = 0; e < n; e++) stage = (int32_t)sb_max_i64(stage, next_stage[rows[e]]);
    int32_t end = stage + 1 + is_long(s, i);
    for (int64_t e = 0; e < n; e++) next_stage[rows[e]] = end;
    if (!rows) barrier_stage = end;
    s->schedule->job_stage[i] = stage;
    n_stages = (int32_t)sb_max_i64(n_stages, end);
  }
  return n_stages;
}

// Divides `job` into the segments of position i. `*next` is the index of the stage's next job.
static void add_segments(const scheduler *s, int32_t i, sb_linear_job job, int32_t *next) {
  int64_t n = get_term(s, i)->n;
  int32_t count = count_segments(s, i);
  for (int64_t segment = 1; segment <= count; segment++) {
    job.first = job.end;
    job.end = (int32_t)(segment == count ? n : n * segment / count / 32 * 32);
    s->schedule->jobs[(*next)++] = job;
  }
}

// On entry, `start` holds the index of each stage's first job.
static void write_jobs(const scheduler *s, int32_t *start, int32_t n_stages) {
  sb_schedule *schedule = s->schedule;
  for (int32_t i = 0; i < schedule->n_terms; i++) {
    int32_t term = schedule->order[i];
    int32_t slot = schedule->sum_only || is_long(s, i) ? schedule->n_slots++ : -1;
    int32_t *next = &start[schedule->job_stage[i]];
    sb_linear_job job = {is_fused(s, i) ? schedule->order[i - 1] : -1, term, slot - 1,
                         .sum_slot = slot};
    add_segments(s, i, job, next);
    if (has_update_stage(s, i))
      add_segments(s, i, (sb_linear_job){term, -1, slot, .sum_slot = -1}, next + 1);
  }
  for (int32_t stage = 0, j = 0; stage < n_stages; stage++) {
    for (int32_t first = j; j < start[stage]; j++) schedule->jobs[j].n_prerequisites = first;
  }
}

sb_status sb_make_schedule(sb_context *ctx, const sb_design_matrix *design,
                           const sb_schedule_config *config, const int32_t *order, int32_t n,
                           sb_schedule *schedule) {
  scheduler s = {design->terms, config, schedule};
  schedule->order = order;
  schedule->n_terms = n;
  schedule->n_slots = 0;
  schedule->version++;
  int32_t n_sparse = 0;
  for (int32_t i = 0; i < n; i++) n_sparse += get_term(&s, i)->rows != nullptr;
  bool merges = config->merge_disjoint && !schedule->sum_only && n_sparse > 1;
  SB_RESERVE(ctx, schedule->job_stage, n);
  SB_RESERVE(ctx, schedule->stage_start, 2LL * n + 1);
  if (merges) SB_RESERVE(ctx, schedule->next_stage, design->n_rows);
  SB_TRY(ctx->status);
  if (merges) memset(schedule->next_stage, 0, design->n_rows * sizeof(int32_t));
  memset(schedule->job_stage, 0, n * sizeof(int32_t));
  int32_t n_stages =
      schedule->sum_only ? 1 : assign_stages(&s, merges ? schedule->next_stage : nullptr);

  int32_t *start = schedule->stage_start;
  memset(start, 0, (n_stages + 1LL) * sizeof *start);
  for (int32_t i = 0; i < n; i++) {
    start[schedule->job_stage[i] + 1] += count_segments(&s, i);
    if (has_update_stage(&s, i)) start[schedule->job_stage[i] + 2] += count_segments(&s, i);
  }
  for (int32_t stage = 0; stage < n_stages; stage++) start[stage + 1] += start[stage];
  schedule->n_jobs = start[n_stages];
  SB_RESERVE(ctx, schedule->jobs, schedule->n_jobs);
  SB_TRY(ctx->status);
  write_jobs(&s, start, n_stages);
  return SB_OK;
}

sb_status sb_make_update_schedule(sb_context *ctx, const sb_schedule *sums, sb_schedule *update) {
  sb_linear_job *jobs = sb_reserve(ctx, update->jobs, sums->n_jobs, sizeof *jobs);
  SB_TRY(ctx->status);
  *update = (sb_schedule){.update_only = true,
                          .order = sums->order,
                          .n_terms = 1,
                          .jobs = jobs,
                          .n_jobs = sums->n_jobs,
                          .n_slots = 1,
                          .version = update->version + 1};
  for (int32_t j = 0; j < update->n_jobs; j++)
    jobs[j] = (sb_linear_job){*sums->order, -1, 0, -1, sums->jobs[j].first, sums->jobs[j].end, 0};
  return SB_OK;
}
