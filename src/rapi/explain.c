// The entry points for leaf indices and SHAP values.
#include "model/explain_plan.h"
#include "rapi/entry_points.h"

static sb_status read_request(sb_call *call, sb_model *model, sb_column_view *input,
                              sb_explain_request *request) {
  sb_context *ctx = &call->ctx;
  SEXP args = call->args;
  SB_TRY(sb_view_rounds(ctx, args, model));
  SB_TRY(sb_view_input(call, input));
  int64_t n_outputs = Rf_xlength(sb_get_field(args, "intercept"));
  *request = (sb_explain_request){
      .kind = (sb_explain_kind)sb_get_int(args, "kind"),
      .model = model,
      .first_tree = sb_get_int(args, "first_tree"),
      .end_tree = sb_get_int(args, "end_tree"),
      .n_outputs = (int32_t)n_outputs,
      .intercept = sb_get_field_data(ctx, args, "intercept", REALSXP, -1),
      .input = input,
      .base_margin = sb_get_optional_doubles(ctx, args, "base_margin", input->n_rows * n_outputs),
      .device = sb_get_int(args, "device")};
  SEXP trees = sb_get_field(args, "trees");
  if (request->kind != SB_EXPLAIN_LEAVES)
    model->cover = sb_get_field_data(ctx, trees, "cover", REALSXP, model->n_nodes);
  return ctx->status;
}

// R has checked that this product is within the vector length limit.
static int64_t get_result_length(const sb_explain_request *request) {
  int64_t n_rows = request->input->n_rows;
  if (request->kind == SB_EXPLAIN_LEAVES) {
    return n_rows * (request->end_tree - request->first_tree);
  }
  int64_t width = request->input->n_columns + 1LL;
  return n_rows * request->n_outputs * width *
         (request->kind == SB_EXPLAIN_INTERACTIONS ? width : 1);
}

// The plan is in a raw vector, so the garbage collector counts and frees it, and a forked process
// inherits it. It contains addresses, so it is behind an external pointer, which is null after
// deserialization.
SEXP ffi_plan_explanation(sb_call *call) {
  sb_context *ctx = &call->ctx;
  sb_model model;
  sb_column_view input;
  sb_explain_request request;
  sb_explain_plan plan;
  if (read_request(call, &model, &input, &request) != SB_OK ||
      sb_model_validate(ctx, &model, &input) != SB_OK ||
      sb_plan_explanation(ctx, &request, &plan) != SB_OK) {
    return R_NilValue;
  }
  SEXP storage = PROTECT(sb_try_alloc_vector(ctx, RAWSXP, sb_copy_explain_plan(&plan, nullptr)));
  SEXP pointer = R_NilValue;
  if (ctx->status == SB_OK) {
    sb_advise_huge_pages(RAW(storage), XLENGTH(storage));
    sb_copy_explain_plan(&plan, RAW(storage));
    pointer = R_MakeExternalPtr(RAW(storage), R_NilValue, storage);
  }
  UNPROTECT(1);
  return pointer;
}

SEXP ffi_explain(sb_call *call) {
  sb_model model;
  sb_column_view input;
  sb_explain_request request;
  if (read_request(call, &model, &input, &request) != SB_OK) return R_NilValue;
  bool is_leaves = request.kind == SB_EXPLAIN_LEAVES;
  int64_t length = get_result_length(&request);
  SEXP result = PROTECT(sb_try_alloc_vector(&call->ctx, is_leaves ? INTSXP : REALSXP, length));
  if (call->ctx.status == SB_OK) {
    Rf_setAttrib(result, R_DimSymbol, sb_get_field(call->args, "dim"));
    Rf_setAttrib(result, R_DimNamesSymbol, sb_get_field(call->args, "dimnames"));
    request.leaves = is_leaves ? INTEGER(result) : nullptr;
    request.values = is_leaves ? nullptr : REAL(result);
    sb_advise_huge_pages((void *)DATAPTR_RO(result), length * (is_leaves ? 4 : 8));
    SEXP plan = sb_get_field(call->args, "plan");
    (void)sb_explain(&call->ctx, &request, plan == R_NilValue ? nullptr : R_ExternalPtrAddr(plan));
  }
  UNPROTECT(1);
  return result;
}
