// Plans an explanation, unless its plan is cached, and calls a backend.
#include "model/explain.h"

#include "model/explain_plan.h"

sb_status sb_explain(sb_context *ctx, const sb_explain_request *request,
                     const sb_explain_plan *cached_plan) {
  if (!cached_plan) SB_TRY(sb_model_validate(ctx, request->model, request->input));
  bool has_shap = request->kind != SB_EXPLAIN_LEAVES;
  bool has_trees = request->end_tree != request->first_tree;
  if (request->input->n_rows == 0 || (!has_shap && !has_trees)) return SB_OK;
  sb_explain_plan plan;
  SB_TRY(cached_plan ? sb_bind_explain_plan(ctx, request, cached_plan, &plan)
                     : sb_plan_explanation(ctx, request, &plan));
  sb_explain_args args = {request, &plan.flat, &plan.encoder, has_shap ? &plan.shap : nullptr};
  return sb_get_device_ops(request->device)->predictor.explain(ctx, request->device, &args);
}
