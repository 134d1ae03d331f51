// One model in training: the row state (margins, gradients, metrics) that all boosters share, and
// the table of operations that the tree booster and the linear booster each implement.
#pragma once

#include "distributed/sharded_backend.h"
#include "linear/gblinear.h"
#include "tree/gbtree.h"

typedef struct sb_booster sb_booster;

// The model that training continues. Its predictions are in the datasets' base margins.
typedef struct {
  int32_t n_rounds;
  int32_t best_round;  // from early stopping, or 0
  double best_score, last_score;
  const double *position_bias;  // may be null
  int64_t n_biases;
  const sb_model *trees;  // null without DART
  const double *tree_weights;
  const double *intercept, *coefficients;  // of a linear model, or null
  const double *path;  // its coefficients after each of the last `n_path_rounds` rounds
  int64_t n_path_rounds;
} sb_init_model;

// Row weights of one cross-validation fold.
typedef struct {
  const double *train_weight, *test_weight;
} sb_fold;

// The argument of a callback. Each callback uses only the fields that its comment names.
typedef struct {
  void *user_data;
  const sb_booster *booster;
  int32_t round, eval_set;
  double metric_value;
  bool should_stop;
} sb_train_event;

typedef sb_status (*sb_train_callback)(sb_train_event *event);

// A null callback is skipped.
typedef struct {
  void *user_data;
  sb_train_callback update_params;   // before `round`, which counts from 0 in this run
  sb_train_callback compute_gpairs;  // calls sb_set_custom_gpairs() for `booster`
  sb_train_callback compute_metric;  // sets `metric_value` for `booster` on `eval_set`
  sb_train_callback report_rounds;   // the rounds from `round` on are new; rate-limited
  sb_train_callback after_round;     // `round` rounds are completed in all; may set `should_stop`
  int32_t after_round_period;        // in rounds; 0 for never
} sb_train_callbacks;

// The inputs of a training run. It and all that it points to must outlive the boosters.
typedef struct {
  sb_context *ctx;
  const sb_params *params;  // `update_params` may change them between rounds
  const sb_dataset *datasets;
  int32_t n_datasets, n_rounds;
  sb_eval_config eval;
  int32_t early_stopping_rounds;  // 0 for no early stopping
  bool maximize;
  const sb_fold *folds;  // null without cross-validation
  int32_t n_folds;       // 1 without cross-validation
  sb_device_list devices;
  sb_budget budget;
  int64_t caller_bytes;  // host memory of the caller, already subtracted from `budget`
  bool is_dry_run;       // only plan memory; the datasets need no pages
  sb_init_model init_model;
  sb_train_callbacks callbacks;

  const sb_cuts *cuts;               // trees only
  const sb_refresh_config *refresh;  // trees only; null to grow new trees
  sb_design_matrix *designs;         // linear only: for each dataset, after sb_design_plan()
} sb_train_config;

// The completed rounds of a booster. Restoring them on any device gives identical bits.
typedef struct {
  int32_t n_rounds;
  const double *log, *bias_history;
  sb_model trees;
  const double *tree_weights, *best_weights;  // DART only, including the initial model's trees
  int64_t n_tree_weights, n_best_weights;
  double quantization_step;
  const double *const *path;  // linear only: `n_coefficients` values for each round
  int64_t n_coefficients;
} sb_snapshot;

// Peak memory use in bytes, and the location of the training data (bins or columns).
typedef struct {
  double host_bytes, device_bytes, disk_bytes, data_bytes;
  double device_fraction;  // of `data_bytes`
  double disk_fraction;    // of the remainder
  double n_windows;        // 0 if all rows are processed at once
} sb_plan_summary;

// No entry is null.
typedef struct {
  sb_time_estimate (*estimate_time)(const sb_params *params, const sb_workload *workload);
  sb_status (*plan)(sb_booster *booster);  // calls sb_plan_row_state()
  sb_status (*summarize_plan)(const sb_booster *booster, sb_plan_summary *summary);
  sb_status (*open)(sb_booster *booster);  // after sb_open_row_state()
  // Calls sb_update_gradient_input(), fits one round and updates the margins of all datasets.
  sb_status (*boost_round)(sb_booster *booster, int64_t round);
  void (*commit_round)(sb_booster *booster, bool is_best);
  void (*export_model)(const sb_booster *booster, sb_snapshot *snapshot);  // also after `close`
  sb_status (*restore_model)(sb_booster *booster, const sb_snapshot *snapshot);
  void (*close)(sb_booster *booster);
} sb_booster_ops;

extern const sb_booster_ops sb_tree_booster, sb_linear_booster;

static inline const sb_booster_ops *sb_get_booster_ops(const sb_params *params) {
  return params->linear ? &sb_linear_booster : &sb_tree_booster;
}

struct sb_booster {
  const sb_train_config *config;
  const sb_booster_ops *ops;
  int32_t fold;
  const sb_booster *data_owner;  // fold 0, which opens first and closes last; null in fold 0
  const sb_dataset *datasets;    // with this fold's weights
  sb_eval_config eval;

  double *intercept;
  int32_t n_rounds;      // completed, even after a failure
  double *log;           // metric values of each completed round and of the current one
  double *bias_history;  // the position bias after each round
  bool has_converged;

  sb_problem problem;
  sb_memory_plan plan;
  double spillable_bytes;  // upper bound on heap arrays outside `plan`, for all folds
  sb_shards shards;
  const sb_backend *backend;
  void *state;
  sb_capacity capacity;
  sb_scratch_size scratch;
  sb_arrays arrays;
  sb_row_info rows;
  sb_objective_state objective;
  sb_evaluator evaluator;
  sb_gradient_range *ranges;

  sb_gbtree *gbtree;  // private to sb_tree_booster
  sb_linear *linear;  // private to sb_linear_booster
};

// The lifecycle, in order. `boosters` has `config->n_folds` zeroed elements.
sb_status sb_booster_init(const sb_train_config *config, sb_booster *boosters, int32_t fold);
sb_status sb_plan_row_state(sb_booster *booster, bool grows_trees);
sb_status sb_open_row_state(sb_booster *booster);
sb_status sb_booster_restore(sb_booster *booster, const sb_snapshot *snapshot);
// Releases the device, even after a failure. Host memory belongs to the context.
void sb_booster_close(sb_booster *booster);

// Updates the objective's input from the training margins, and records the position bias.
sb_status sb_update_gradient_input(sb_booster *booster, int64_t round);

// Writes the current round's metric values to `log`. `*score` is the last of them, or 0.
sb_status sb_booster_evaluate(sb_booster *booster, double *score);

// Cannot fail, so all folds always have the same number of completed rounds.
void sb_booster_commit(sb_booster *booster, bool is_best);

// The snapshot points into the booster.
sb_snapshot sb_booster_export(const sb_booster *booster);

static inline int64_t sb_count_biases(const sb_booster *booster) {
  return 2LL * booster->objective.ranking.n_biased;
}

// An upper bound on the bytes of all folds' logs. A growing array briefly takes 3 times its size.
static inline double sb_estimate_log_bytes(const sb_train_config *config) {
  return 3.0 * sizeof(double) * config->n_rounds * config->n_folds *
         (double)sb_count_metric_values(&config->eval);
}

// The remaining 1/32 of the host budget is `max_margin_fraction` in R/train-start-margins.R.
static inline int64_t sb_get_heap_budget(sb_budget budget) {
  return budget.host - budget.host / 32;
}

// The plan of the first device. Without shards, that is the only one.
static inline const sb_memory_plan *sb_get_device_plan(const sb_booster *booster) {
  return booster->shards.shards ? &booster->shards.shards->plan : &booster->plan;
}
