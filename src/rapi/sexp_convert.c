// Converts between R objects and the core's structs.
#include "rapi/sexp_convert.h"

// Null if the field is NULL.
static const void *pin_field(SEXP pins, SEXP list, const char *name) {
  SEXP vector = sb_get_field(list, name);
  return vector == R_NilValue ? nullptr : sb_pin_data(pins, vector);
}

// `data` is the pinned data of `vector`.
static void view_dense(SEXP vector, const void *data, int64_t offset, sb_column *column) {
  if (TYPEOF(vector) == REALSXP) {
    column->doubles = (const double *)data + offset;
  } else {
    column->integers = (const int32_t *)data + offset;
  }
}

static void view_frame_column(SEXP pins, SEXP input, int32_t j, sb_column *column) {
  SEXP values = VECTOR_ELT(sb_get_field(input, "columns"), j);
  view_dense(values, sb_pin_data(pins, values), 0, column);
  column->missing = REAL_ELT(sb_get_field(input, "missing"), j);
  column->n_categories = INTEGER_ELT(sb_get_field(input, "n_levels"), j);
  SEXP recode = VECTOR_ELT(sb_get_field(input, "recode"), j);
  column->holds_codes = column->n_categories > 0 && recode == R_NilValue;
  if (recode == R_NilValue) return;
  column->recode = sb_pin_data(pins, recode);
  column->n_codes = LENGTH(recode);
}

// `input` has one of: `columns`, a list of vectors; `matrix`; or the slots `p`, `i` and `x` of a
// valid dgCMatrix. For the last two, `index` selects the columns, by default the first `n_columns`.
// A column with `n_levels` and no `recode` holds category codes.
static sb_status view_columns(sb_context *ctx, SEXP pins, SEXP input, sb_column_view *view) {
  *view = (sb_column_view){.n_rows = sb_get_int(input, "n_rows"),
                           .n_columns = sb_get_int(input, "n_columns")};
  view->columns = SB_ZEROS(ctx, sb_column, view->n_columns);
  SB_TRY(ctx->status);
  if (sb_get_field(input, "columns") != R_NilValue) {
    for (int32_t j = 0; j < view->n_columns; j++) {
      view_frame_column(pins, input, j, &view->columns[j]);
    }
    return SB_OK;
  }
  SEXP matrix = sb_get_field(input, "matrix");
  bool sparse = matrix == R_NilValue;
  const void *values = pin_field(pins, input, sparse ? "x" : "matrix");
  const int *index = pin_field(pins, input, "index");
  const int *start = sparse ? sb_pin_data(pins, sb_get_field(input, "p")) : nullptr;
  const int *rows = pin_field(pins, input, "i");
  const int *n_levels = pin_field(pins, input, "n_levels");
  double missing = sb_get_double(input, "missing");
  bool implicit_missing = sb_get_int(input, "only_stored") == 1;
  for (int32_t j = 0; j < view->n_columns; j++) {
    sb_column *column = &view->columns[j];
    int64_t input_index = index ? index[j] - 1 : j;
    column->missing = missing;
    column->n_categories = n_levels ? n_levels[j] : 0;
    column->holds_codes = column->n_categories > 0;
    column->sparse = sparse;
    column->implicit_missing = implicit_missing;
    if (sparse) {
      column->doubles = (const double *)values + start[input_index];
      column->rows = rows + start[input_index];
      column->n_entries = start[input_index + 1] - start[input_index];
    } else {
      view_dense(matrix, values, input_index * view->n_rows, column);
    }
  }
  return SB_OK;
}

sb_status sb_view_input(sb_call *call, sb_column_view *view) {
  return view_columns(&call->ctx, call->pins, sb_get_field(call->args, "input"), view);
}

// An iterator's only batch stays pinned until the call ends: the linear booster reads it in place.
static SEXP call_read_function(void *argument) {
  sb_r_iterator *view = argument;
  SET_VECTOR_ELT(view->batch_pins, 0, R_NilValue);
  SEXP input =
      sb_call_r_function(sb_get_field(view->list, "read"), Rf_ScalarInteger(view->batch_index + 1));
  sb_pin_object(view->batch_pins, input);
  SEXP pins = view->iterator.n_batches == 1 ? view->call->pins : view->batch_pins;
  (void)view_columns(&view->call->ctx, pins, input, &view->input);
  return R_NilValue;
}

static sb_status read_batch(sb_batch_iterator *iterator, int32_t batch, sb_column_view *input) {
  sb_r_iterator *view = (sb_r_iterator *)iterator;
  sb_context *ctx = &view->call->ctx;
  if (batch != view->batch_index) {
    view->batch_index = batch;
    sb_free(ctx, view->input.columns);
    SB_TRY(sb_unwind_protect(view->call, call_read_function, view));
  }
  *input = view->input;
  return ctx->status;
}

sb_status sb_view_iterator(sb_call *call, SEXP list, SEXP batch_pins, sb_r_iterator *view) {
  int32_t n = LENGTH(sb_get_field(list, "n_levels"));
  *view = (sb_r_iterator){
      .iterator = {.n_rows = sb_get_int(list, "n_rows"),
                   .n_columns = n,
                   .n_batches = sb_get_int(list, "n_batches"),
                   .n_categories = sb_get_field_data(&call->ctx, list, "n_levels", INTSXP, n),
                   .n_stored = sb_get_field_data(&call->ctx, list, "n_stored", REALSXP, n),
                   .read = read_batch},
      .call = call,
      .list = list,
      .batch_pins = batch_pins,
      .batch_index = -1};
  return call->ctx.status;
}

sb_page_file *sb_get_page_file(SEXP storage) {
  return TYPEOF(storage) == EXTPTRSXP ? (sb_page_file *)RAW(R_ExternalPtrProtected(storage))
                                      : nullptr;
}

static void finalize_page_file(SEXP storage) { sb_page_file_close(sb_get_page_file(storage)); }

SEXP sb_new_page_file(sb_context *ctx, const char *directory, int64_t bytes) {
  SEXP raw = PROTECT(sb_new_vector(RAWSXP, &(sb_page_file){}, sizeof(sb_page_file)));
  SEXP storage = PROTECT(R_MakeExternalPtr(nullptr, R_NilValue, raw));
  R_RegisterCFinalizer(storage, finalize_page_file);
  (void)sb_page_file_open(ctx, directory, bytes, sb_get_page_file(storage));
  UNPROTECT(2);
  return storage;
}

sb_status sb_view_cuts(sb_context *ctx, SEXP cuts, sb_cuts *view) {
  view->n_features = (int32_t)Rf_xlength(sb_get_field(cuts, "n_levels"));
  view->n_categories = sb_get_field_data(ctx, cuts, "n_levels", INTSXP, -1);
  view->start = sb_get_field_data(ctx, cuts, "start", INTSXP, view->n_features + 1);
  view->values = sb_get_field_data(ctx, cuts, "values", REALSXP, -1);
  return ctx->status;
}

static sb_column_counts view_counts(sb_context *ctx, SEXP counts, int32_t n_features) {
  return (sb_column_counts){sb_get_field_data(ctx, counts, "n_zero", INTSXP, n_features),
                            sb_get_field_data(ctx, counts, "n_missing", INTSXP, n_features),
                            sb_get_int(counts, "n_rows")};
}

sb_status sb_view_layout(sb_context *ctx, SEXP binned, const sb_cuts *cuts, sb_matrix *matrix) {
  SEXP global_list = sb_get_field(binned, "global_counts");
  sb_column_counts local =
      view_counts(ctx, sb_get_field(binned, "column_counts"), cuts->n_features);
  sb_column_counts global =
      global_list == R_NilValue ? local : view_counts(ctx, global_list, cuts->n_features);
  SB_TRY(ctx->status);
  return sb_matrix_plan(ctx, cuts, local, global, sb_get_int(binned, "page_rows"), matrix);
}

sb_status sb_view_trees(sb_context *ctx, SEXP trees, sb_model *view) {
  int64_t n = Rf_xlength(sb_get_field(trees, "feature"));
  *view = (sb_model){.n_trees = Rf_xlength(sb_get_field(trees, "start")) - 1,
                     .n_nodes = n,
                     .sets_bytes = Rf_xlength(sb_get_field(trees, "sets")),
                     .start = sb_get_field_data(ctx, trees, "start", INTSXP, -1),
                     .feature = sb_get_field_data(ctx, trees, "feature", INTSXP, n),
                     .left = sb_get_field_data(ctx, trees, "left", INTSXP, n),
                     .value = sb_get_field_data(ctx, trees, "value", REALSXP, n),
                     .set = sb_get_field_data(ctx, trees, "set", INTSXP, n),
                     .missing_left = sb_get_field_data(ctx, trees, "missing_left", RAWSXP, n),
                     .sets = sb_get_field_data(ctx, trees, "sets", RAWSXP, -1)};
  return ctx->status;
}

sb_status sb_view_rounds(sb_context *ctx, SEXP args, sb_model *view) {
  SB_TRY(sb_view_trees(ctx, sb_get_field(args, "trees"), view));
  if (sb_get_int(args, "first_tree") >= 0 && sb_get_int(args, "end_tree") <= view->n_trees)
    return SB_OK;
  return sb_fail(ctx, SB_ERROR_MODEL, "The model has fewer trees than its rounds require.");
}

SEXP sb_trees_to_r(const sb_model *model) {
  int64_t n = model->n_nodes;
  SEXP trees = PROTECT(SB_NEW_LIST("start", "feature", "left", "value", "set", "missing_left",
                                   "sets", "gain", "cover", "weight"));
  SET_VECTOR_ELT(trees, 0, sb_new_vector(INTSXP, model->start, model->n_trees + 1));
  SET_VECTOR_ELT(trees, 1, sb_new_vector(INTSXP, model->feature, n));
  SET_VECTOR_ELT(trees, 2, sb_new_vector(INTSXP, model->left, n));
  SET_VECTOR_ELT(trees, 3, sb_new_vector(REALSXP, model->value, n));
  SET_VECTOR_ELT(trees, 4, sb_new_vector(INTSXP, model->set, n));
  SET_VECTOR_ELT(trees, 5, sb_new_vector(RAWSXP, model->missing_left, n));
  SET_VECTOR_ELT(trees, 6, sb_new_vector(RAWSXP, model->sets, model->sets_bytes));
  SET_VECTOR_ELT(trees, 7, sb_new_vector(REALSXP, model->gain, n));
  SET_VECTOR_ELT(trees, 8, sb_new_vector(REALSXP, model->cover, n));
  SET_VECTOR_ELT(trees, 9, sb_new_vector(REALSXP, model->weight, n));
  UNPROTECT(1);
  return trees;
}
