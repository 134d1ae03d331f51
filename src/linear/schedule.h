// Converts an order of terms into stages of jobs. The jobs of a stage access disjoint rows, and
// each row sees its terms in the given order, so every schedule gives the bits of a serial epoch.
#pragma once

#include "linear/design_matrix.h"

// A backend's preferred division of work.
typedef struct {
  int32_t segment_entries;  // a longer column is divided into segments
  int32_t max_segments;
  bool merge_disjoint;  // whether to scan the columns for terms that can share a stage
  // A schedule's terms from `n_resident` on take at most `chunk_bytes`, unless there is only one.
  int32_t n_resident;
  int64_t chunk_bytes;
} sb_schedule_config;

typedef struct {
  bool sum_only;     // sums each term into the slot of its position
  bool update_only;  // updates the residuals for one term, from slots that the caller supplies
  const int32_t *order;
  int32_t n_terms;
  sb_linear_job *jobs;
  int32_t n_jobs, n_slots;
  int64_t version;  // changes when the jobs do

  int32_t *job_stage, *stage_start;
  int32_t *next_stage;  // for each row, the first stage that may access it
} sb_schedule;

// `schedule` is initially zero except for `sum_only`, and can be reused. Only a `sum_only` schedule
// may have an empty term, whose slot stays zero.
sb_status sb_make_schedule(sb_context *ctx, const sb_design_matrix *design,
                           const sb_schedule_config *config, const int32_t *order, int32_t n,
                           sb_schedule *schedule);

// Makes `update` the `update_only` schedule for the single term of `sums`.
sb_status sb_make_update_schedule(sb_context *ctx, const sb_schedule *sums, sb_schedule *update);
