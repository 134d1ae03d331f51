// Explains predictions on unbinned input: the leaf indices or the SHAP values of each row.
#pragma once

#include "model/feature_encoder.h"
#include "model/tree_model.h"

// In the order of `explain_types` in R/model-explain.R.
typedef enum : int32_t {
  SB_EXPLAIN_LEAVES,
  SB_EXPLAIN_CONTRIBUTIONS,
  SB_EXPLAIN_INTERACTIONS
} sb_explain_kind;

typedef struct sb_explain_plan sb_explain_plan;  // see model/explain_plan.h

typedef struct sb_explain_request {
  sb_explain_kind kind;
  const sb_model *model;         // needs `cover`, except for SB_EXPLAIN_LEAVES
  int64_t first_tree, end_tree;  // multiples of `n_outputs`
  int32_t n_outputs;
  const double *intercept;
  const sb_column_view *input;
  const double *base_margin;  // if not null, it replaces the intercept
  int device;
  // The result, depending on `kind`. The bias (expected margin) follows the last feature.
  int32_t *leaves;  // [tree][row]: node indices within the tree
  double *values;   // [output][feature][row], or [output][feature][feature][row]
} sb_explain_request;

// The arguments of a backend's `explain`, which computes leaf indices if `shap` is null.
typedef struct sb_explain_args {
  const sb_explain_request *request;
  const sb_flat_model *model;
  const sb_encoder *encoder;
  const struct sb_shap *shap;
} sb_explain_args;

// Fills the result. If `cached_plan` is null, validates the model and plans the request first.
sb_status sb_explain(sb_context *ctx, const sb_explain_request *request,
                     const sb_explain_plan *cached_plan);
