// The entry points for prediction, to a vector or to a temporary file.
#include "model/predictor.h"
#include "rapi/entry_points.h"

static sb_status read_request(sb_call *call, sb_model *model, sb_column_view *input,
                              sb_predict_request *request) {
  sb_context *ctx = &call->ctx;
  SEXP args = call->args;
  SB_TRY(sb_view_rounds(ctx, args, model));
  SB_TRY(sb_view_input(call, input));
  int64_t n_outputs = Rf_xlength(sb_get_field(args, "intercept"));
  *request = (sb_predict_request){
      .model = model,
      .first_tree = sb_get_int(args, "first_tree"),
      .end_tree = sb_get_int(args, "end_tree"),
      .loss = (sb_loss)sb_get_int(args, "loss"),
      .n_outputs = (int32_t)n_outputs,
      .intercept = sb_get_field_data(ctx, args, "intercept", REALSXP, -1),
      .input = input,
      .base_margin = sb_get_optional_doubles(ctx, args, "base_margin", input->n_rows * n_outputs),
      .transform = sb_get_int(args, "transform"),
      .validated = sb_get_int(args, "validated"),
      .device = sb_get_int(args, "device")};
  return ctx->status;
}

SEXP ffi_predict(sb_call *call) {
  sb_model model;
  sb_column_view input;
  sb_predict_request request;
  if (read_request(call, &model, &input, &request) != SB_OK) return R_NilValue;
  SEXP output = PROTECT(sb_try_alloc_vector(&call->ctx, REALSXP, input.n_rows * request.n_outputs));
  if (call->ctx.status == SB_OK) (void)sb_predict(&call->ctx, &request, REAL(output));
  UNPROTECT(1);
  return output;
}

SEXP ffi_open_margin_file(sb_call *call) {
  sb_context *ctx = &call->ctx;
  SEXP args = call->args;
  int64_t row_count = sb_get_int(args, "row_count");
  int32_t output_count = LENGTH(sb_get_field(args, "intercept"));
  int64_t margin_count = row_count * output_count;
  sb_predict_request request = {
      .n_outputs = output_count,
      .intercept = sb_get_field_data(ctx, args, "intercept", REALSXP, -1),
      .base_margin = sb_get_optional_doubles(ctx, args, "base_margin", margin_count)};
  SEXP storage = PROTECT(sb_new_page_file(ctx, sb_get_path(args, "directory"),
                                          margin_count * (int64_t)sizeof(double)));
  sb_prediction_file file = {
      .page_file = sb_get_page_file(storage), .row_count = row_count, .buffer_bytes = 1 << 18};
  if (ctx->status == SB_OK)
    (void)sb_write_initial_margins(ctx, &request, sb_get_double(args, "quantum"), file);
  if (ctx->status != SB_OK) sb_page_file_close(sb_get_page_file(storage));
  UNPROTECT(1);
  return storage;
}

SEXP ffi_predict_to_file(sb_call *call) {
  SEXP args = call->args;
  sb_model model;
  sb_column_view input;
  sb_predict_request request;
  sb_prediction_file file = {.page_file = sb_get_page_file(sb_get_field(args, "file")),
                             .row_count = sb_get_int(args, "row_count"),
                             .first_row = sb_get_int(args, "first_row"),
                             .buffer_bytes = sb_get_bytes(args, "buffer_bytes")};
  if (read_request(call, &model, &input, &request) == SB_OK)
    (void)sb_predict_to_file(&call->ctx, &request, file);
  return R_NilValue;
}
