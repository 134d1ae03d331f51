// Entry points that summarize rows: hashes to detect duplicates, and value ranges for DART.
#include "data/row_hash.h"
#include "rapi/entry_points.h"

SEXP ffi_hash_rows(sb_call *call) {
  sb_column_view input;
  if (sb_view_input(call, &input) != SB_OK) return R_NilValue;
  SEXP hashes = PROTECT(sb_try_alloc_vector(&call->ctx, REALSXP, 2 * input.n_rows));
  if (call->ctx.status == SB_OK) (void)sb_hash_rows(&call->ctx, &input, REAL(hashes));
  UNPROTECT(1);
  return hashes;
}

// The range of the finite `values` ([column][row]) in rows with positive `weight`, or NULL.
SEXP ffi_find_range(sb_call *call) {
  sb_context *ctx = &call->ctx;
  int64_t row_count = sb_get_int(call->args, "row_count");
  int64_t value_count = Rf_xlength(sb_get_field(call->args, "values"));
  const double *values = sb_get_optional_doubles(ctx, call->args, "values", value_count);
  const double *weight = sb_get_optional_doubles(ctx, call->args, "weight", row_count);
  if (ctx->status != SB_OK) return R_NilValue;
  double range[] = {INFINITY, -INFINITY};
  for (int64_t i = 0; i < value_count; i++) {
    if (!isfinite(values[i]) || (weight && weight[i % row_count] == 0)) continue;
    range[0] = sb_min(range[0], values[i]);
    range[1] = sb_max(range[1], values[i]);
  }
  return range[0] <= range[1] ? sb_new_vector(REALSXP, range, 2) : R_NilValue;
}
