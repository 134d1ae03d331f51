// Validated training parameters, with XGBoost's names and meanings.
#pragma once

#include "math/loss.h"

typedef struct {
  bool sample_pairs;  // lambdarank_pair_method is "mean"
  int32_t n_pairs;
  bool normalization, score_normalization, unbiased, exp_gain;
  double bias_norm;
} sb_rank_params;

// See tree/dart.h.
typedef struct {
  double step;  // a power of two
  bool recomputes_margins;
} sb_dart_quantizer;

typedef struct {
  bool enabled, weighted, one_drop;
  bool normalize_forest;  // normalize_type
  double rate_drop, skip_drop;
  const sb_dart_quantizer *quantizers;  // one per fold
} sb_dart_params;

// In the order of `feature_selectors` in R/linear-train.R.
typedef enum { SB_CYCLIC, SB_SHUFFLE, SB_RANDOM, SB_GREEDY, SB_THRIFTY } sb_selector;

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): one instance, grouped by topic
typedef struct {
  sb_loss loss;
  bool custom;  // the caller supplies the gradient pairs, and `loss` only the link
  bool linear;
  int32_t n_outputs;
  const double *loss_parameters;  // sb_loss_params.parameter of each output
  sb_aft_kind distribution;
  double scale_pos_weight;
  const double *base_score;   // one per output, or null to estimate them
  bool base_score_is_margin;  // false if `base_score` holds responses
  sb_rank_params rank;

  double eta, gamma, lambda, alpha, max_delta_step, min_child_weight;
  int64_t min_child_rows;
  int32_t max_depth, max_leaves, max_cat_to_onehot, max_cat_threshold;
  bool lossguide;
  bool multi_output;  // multi_strategy is "multi_output_tree"
  int32_t num_parallel_tree;
  int32_t max_cached_hist_node;
  const uint8_t *missing_as_zero;  // per feature; see tree/apply_splits.c
  const int8_t *monotone;          // monotone_constraints per feature, or null
  // interaction_constraints: n_interaction_sets + 1 offsets into `interaction_features`.
  const int32_t *interaction_start, *interaction_features;
  int32_t n_interaction_sets;
  sb_dart_params dart;

  sb_selector selector;  // feature_selector
  int32_t top_k;         // 0 for all terms
  double tolerance;      // 0 never converges

  double subsample, colsample_bytree, colsample_bylevel, colsample_bynode;
  const double *feature_weights;  // or null
  bool gradient_based;            // sampling_method
  uint64_t seed;
} sb_params;

static inline bool sb_uses_gradient_sampling(const sb_params *params) {
  return params->gradient_based && params->subsample < 1;
}

// Whether the gradient pairs of all rows are computed first, and then read as SB_PRECOMPUTED.
static inline bool sb_has_precomputed_gpairs(const sb_params *params) {
  return params->custom || sb_needs_all_rows(params->loss);
}

static inline bool sb_has_quantile_leaves(const sb_params *params) {
  return sb_is_quantile(params->loss) && !params->custom && !params->linear;
}

// The number of outputs whose trees share their splits.
static inline int32_t sb_get_leaf_size(const sb_params *params) {
  return params->multi_output ? params->n_outputs : 1;
}
