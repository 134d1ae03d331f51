// What an explanation precomputes from the model. A plan depends on the request's kind, trees and
// schema, and not on its rows, so a copy of it serves later calls.
#pragma once

#include "model/tree_shap.h"

struct sb_explain_plan {
  sb_flat_model flat;
  sb_encoder encoder;
  sb_shap shap;  // zero for SB_EXPLAIN_LEAVES
};

// The model must be valid. The plan's memory belongs to `ctx`.
sb_status sb_plan_explanation(sb_context *ctx, const sb_explain_request *request,
                              sb_explain_plan *plan);

// Copies a plan and its arrays to `memory`, which is aligned to 8 bytes and then starts with the
// copy. Returns its size in bytes; with null `memory`, does only that.
int64_t sb_copy_explain_plan(const sb_explain_plan *plan, void *memory);

// Makes a copied plan usable in this call. `plan` shares the arrays of `copy`.
sb_status sb_bind_explain_plan(sb_context *ctx, const sb_explain_request *request,
                               const sb_explain_plan *copy, sb_explain_plan *plan);
