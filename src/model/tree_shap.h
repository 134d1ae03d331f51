// Plans a model's trees as traversals for math/shap.h, and converts a backend's sums to the result.
//
// An accumulator is a per-row sum for one feature, or for two features that share a path. Each
// output numbers its accumulators from 0.
#pragma once

#include "math/shap.h"
#include "model/explain.h"

// Equals `limits$depth` in R/params-limits.R.
constexpr int SB_SHAP_MAX_DEPTH = 1000;

typedef struct {
  sb_shap_points points;
  int64_t first_step;
  int64_t first_pair;         // closing a split consumes one entry of `pairs` per level above it
  int64_t first_accumulator;  // its output's offset among the accumulators of all outputs
  int32_t n_steps, n_points;
} sb_shap_traversal;

typedef struct {
  int64_t first_traversal, end_traversal;
  int64_t first_accumulator, n_accumulators;
  double unit;  // the value of one fixed-point unit of its sums
  double mean;  // the sum of its trees' cover-weighted means
} sb_shap_output;

typedef struct sb_shap {
  const sb_explain_request *request;
  bool interactions;
  int64_t n_steps, n_pairs, n_traversals, n_accumulators;
  int64_t stack_size;  // doubles per row
  int64_t work;        // steps plus pairs, over all traversals
  int64_t n_columns;   // result columns per output
  sb_shap_step *steps;
  int32_t *pairs;  // accumulator indices, or -1 where both splits use the same feature
  sb_shap_traversal *traversals;
  sb_shap_output *outputs;
  int32_t *accumulators;  // per result column; -1 if the column is zero
} sb_shap;

// `flat` holds the requested trees.
sb_status sb_plan_shap(sb_context *ctx, const sb_explain_request *request,
                       const sb_flat_model *flat, sb_shap *shap);

// One output's sums for a range of rows. Accumulators are `stride` apart.
typedef struct {
  const uint64_t *sums;
  int64_t stride, first_row, n_rows;
  int32_t output;
} sb_shap_sums;

// Writes those rows of the output's result columns [first_column, end_column).
void sb_store_shap(const sb_shap *shap, const sb_shap_sums *from, int64_t first_column,
                   int64_t end_column);
