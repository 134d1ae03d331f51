// Evaluates metrics on the backend that holds the margins.
#pragma once

#include "objective/objective.h"

typedef struct {
  int32_t dataset;
  const double *weight;  // on the host; null for the dataset's weights
} sb_eval_set;

// Every metric is evaluated on every set after each round. A set's `n_metrics` values are followed
// by `n_custom` that the caller fills in.
typedef struct {
  const sb_eval_set *sets;
  int32_t n_sets;
  const sb_metric_spec *metrics;
  int32_t n_metrics, n_custom;
} sb_eval_config;

static inline int64_t sb_count_metric_values(const sb_eval_config *config) {
  return (int64_t)config->n_sets * (config->n_metrics + config->n_custom);
}

typedef struct {
  const sb_objective_state *objective;
  const sb_eval_config *config;
  // If not null, returns the sum of a pointwise metric's terms over all shards.
  double (*sum_terms)(void *owner, int32_t set, int32_t metric_index);
  void *owner;
  sb_row_info *rows;  // one per evaluation set
  double *response;
} sb_evaluator;

// Whether any metric needs the rows sorted by label.
bool sb_eval_needs_order(const sb_eval_config *config, const sb_params *params);

// Backend bytes for responses and row orders. Adds the metrics' requirements to `scratch`.
int64_t sb_get_evaluator_bytes(const sb_eval_config *config, const sb_params *params,
                               const sb_dataset *datasets, sb_scratch_size *scratch);

// Bytes of the labels and weights, which a backend copies unless it is on the host.
int64_t sb_get_shared_bytes(const sb_eval_config *config, const sb_dataset *datasets,
                            int32_t n_datasets);

// The caller sets the fields before `rows`.
sb_status sb_evaluator_open(sb_evaluator *evaluator, const sb_dataset *datasets);

// Fills the built-in metrics among the sb_count_metric_values() `values`.
sb_status sb_evaluate(const sb_evaluator *evaluator, double *values);

// Writes the terms of a pointwise metric to scratch column 0.
void sb_compute_metric_terms(const sb_evaluator *evaluator, int32_t set, sb_metric_spec spec);

// Copies an evaluation set's responses to the host.
sb_status sb_fetch_responses(const sb_evaluator *evaluator, int32_t set, double *responses);

// auc.c. SB_AUC, SB_AUCPR or SB_AMS, from the responses.
constexpr int SB_CURVE_COLUMNS = 5;
double sb_evaluate_curve(const sb_arrays *arrays, const sb_params *params, const sb_row_info *rows,
                         const double *response, sb_metric_spec spec);
