// The R glue of the linear booster: reading design matrices, and the entry point for prediction.
#include "linear/predictor.h"
#include "rapi/entry_points.h"
#include "rapi/train_args.h"

typedef struct {
  SEXP handler;
  sb_infinite_entry entry;
} infinity_error;

static SEXP call_infinity_handler(void *data) {
  const infinity_error *error = data;
  const double position[] = {error->entry.feature + 1.0, (double)error->entry.row + 1};
  return sb_call_r_function(error->handler, sb_new_vector(REALSXP, position, 2));
}

// An R function in `list` raises the error, because the feature names are in R.
static sb_status check_finite(sb_call *call, SEXP list, sb_infinite_entry entry) {
  infinity_error error = {sb_get_field(list, "on_infinite"), entry};
  if (entry.feature < 0) return call->ctx.status;
  return sb_unwind_protect(call, call_infinity_handler, &error);
}

sb_status sb_read_design(sb_call *call, SEXP dataset, sb_r_iterator *iterator,
                         sb_design_matrix *design) {
  SEXP batch_pins = PROTECT(Rf_allocVector(VECSXP, 1));
  sb_pin_object(call->pins, batch_pins);
  UNPROTECT(1);
  SB_TRY(sb_view_iterator(call, sb_get_field(dataset, "iterator"), batch_pins, iterator));
  bool is_persistent = sb_get_int(dataset, "is_persistent");
  SB_TRY(sb_design_plan(&call->ctx, &iterator->iterator, is_persistent, design));
  return check_finite(call, dataset, design->infinite);
}

SEXP ffi_predict_linear(sb_call *call) {
  sb_context *ctx = &call->ctx;
  SEXP args = call->args;
  sb_column_view input;
  if (sb_view_input(call, &input) != SB_OK) return R_NilValue;
  int32_t n_outputs = LENGTH(sb_get_field(args, "intercept"));
  int64_t n_margins = input.n_rows * n_outputs;
  sb_linear_request request = {
      .model = {n_outputs, sb_get_field_data(ctx, args, "coefficients", REALSXP, -1),
                sb_get_field_data(ctx, args, "intercept", REALSXP, -1),
                sb_get_optional_doubles(ctx, args, "base_margin", n_margins)},
      .n_coefficients = Rf_xlength(sb_get_field(args, "coefficients")),
      .input = &input,
      .n_categories = sb_get_field_data(ctx, args, "n_levels", INTSXP, input.n_columns),
      .transform = sb_get_int(args, "transform"),
      .loss = (sb_loss)sb_get_int(args, "loss"),
      .contributions = sb_get_int(args, "contributes"),
      .device = sb_get_int(args, "device")};
  SEXP output = PROTECT(sb_try_alloc_vector(
      ctx, REALSXP, n_margins * (request.contributions ? input.n_columns + 1LL : 1)));
  sb_infinite_entry infinite;
  if (ctx->status == SB_OK && sb_linear_predict(ctx, &request, REAL(output), &infinite) == SB_OK) {
    (void)check_finite(call, args, infinite);
  }
  UNPROTECT(1);
  return output;
}
