// Entry points that convert trees from and to XGBoost's. See R/xgboost-import-trees.R.
#include "model/xgboost_import.h"
#include "rapi/entry_points.h"
#include "rapi/model_io.h"

static const sb_xgboost_forest *get_forest(sb_call *call) {
  return sb_get_viewed_forest(&call->ctx, sb_get_field(call->args, "trees"));
}

// Stores an uninitialized vector in `list`, and returns its data; null after any failure.
static void *add_vector(sb_context *ctx, SEXP list, int index, SEXPTYPE type, int64_t length) {
  if (ctx->status != SB_OK) return nullptr;
  SEXP vector = SET_VECTOR_ELT(list, index, sb_try_alloc_vector(ctx, type, length));
  if (ctx->status != SB_OK) return nullptr;
  void *data = (void *)DATAPTR_RO(vector);
  sb_advise_huge_pages(data, length * (type == REALSXP ? 8 : type == INTSXP ? 4 : 1));
  return data;
}

// The `values` of one array of every tree, and their `lengths`. Flags are raw, and indices integer.
static SEXP concat_array(sb_context *ctx, const sb_xgboost_forest *forest, int id) {
  char marker = sb_xgboost_array_types[id].marker;
  int64_t total_length = 0;
  for (int32_t t = 0; t < forest->n_trees; t++) total_length += forest->trees[t].lengths[id];
  SEXP result = PROTECT(SB_NEW_LIST("values", "lengths"));
  SEXPTYPE type = marker == 'U' ? RAWSXP : marker == 'd' ? REALSXP : INTSXP;
  void *values = add_vector(ctx, result, 0, type, total_length);
  int32_t *lengths = add_vector(ctx, result, 1, INTSXP, forest->n_trees);
  for (int64_t t = 0, offset = 0; ctx->status == SB_OK && t < forest->n_trees; t++) {
    const sb_xgboost_tree *tree = &forest->trees[t];
    sb_ubjson_token array = {
        .data = tree->arrays[id], .count = tree->lengths[id], .marker = marker};
    lengths[t] = tree->lengths[id];
    if (array.count == 0) continue;
    if (type == RAWSXP) memcpy((uint8_t *)values + offset, array.data, (size_t)array.count);
    if (type == REALSXP) sb_ubjson_get_doubles(&array, (double *)values + offset);
    if (type == INTSXP) sb_ubjson_get_integers(&array, (int32_t *)values + offset);
    offset += array.count;
  }
  UNPROTECT(1);
  return result;
}

SEXP ffi_concat_tree_arrays(sb_call *call) {
  const sb_xgboost_forest *forest = get_forest(call);
  if (!forest) return R_NilValue;
  SEXP names = sb_get_field(call->args, "array_names");
  SEXP arrays = PROTECT(Rf_allocVector(VECSXP, XLENGTH(names)));
  for (R_xlen_t i = 0; i < XLENGTH(names); i++) {
    for (int id = 0; id < SB_XGB_ARRAY_COUNT; id++) {
      if (strcmp(CHAR(STRING_ELT(names, i)), sb_xgboost_array_types[id].name) == 0)
        SET_VECTOR_ELT(arrays, i, concat_array(&call->ctx, forest, id));
    }
  }
  UNPROTECT(1);
  return arrays;
}

SEXP ffi_scan_import(sb_call *call) {
  sb_context *ctx = &call->ctx;
  const sb_xgboost_forest *forest = get_forest(call);
  if (!forest) return R_NilValue;
  SEXP result = PROTECT(SB_NEW_LIST("sizes", "split_counts", "has_sets", "max_codes"));
  sb_import_scan scan = {.n_features = sb_get_int(call->args, "n_features"),
                         .max_depth = sb_get_int(call->args, "max_depth")};
  scan.sizes = add_vector(ctx, result, 0, INTSXP, forest->n_trees);
  scan.split_counts = add_vector(ctx, result, 1, REALSXP, scan.n_features);
  scan.has_sets = add_vector(ctx, result, 2, RAWSXP, scan.n_features);
  scan.max_codes = add_vector(ctx, result, 3, REALSXP, scan.n_features);
  if (ctx->status == SB_OK) (void)sb_scan_import(ctx, forest, &scan);
  UNPROTECT(1);
  return result;
}

SEXP ffi_import_trees(sb_call *call) {
  sb_context *ctx = &call->ctx;
  SEXP args = call->args;
  const sb_xgboost_forest *forest = get_forest(call);
  if (!forest) return R_NilValue;
  sb_import_layout layout = {
      .tree_indices = sb_get_field_data(ctx, args, "tree_indices", INTSXP, -1),
      .scales = sb_get_optional_doubles(ctx, args, "scales", forest->n_trees),
      .level_counts = sb_get_field_data(ctx, args, "level_counts", INTSXP, -1),
      .n_features = Rf_length(sb_get_field(args, "level_counts"))};
  sb_model model = {.n_trees = Rf_xlength(sb_get_field(args, "start")) - 1,
                    .sets_bytes = sb_get_bytes(args, "set_bytes"),
                    .start = sb_get_field_data(ctx, args, "start", INTSXP, -1)};
  if (ctx->status != SB_OK) return R_NilValue;
  int64_t n = model.n_nodes = model.start[model.n_trees];
  SEXP trees = PROTECT(SB_NEW_LIST("start", "feature", "left", "value", "set", "missing_left",
                                   "sets", "gain", "cover", "weight"));
  SET_VECTOR_ELT(trees, 0, sb_get_field(args, "start"));
  model.feature = add_vector(ctx, trees, 1, INTSXP, n);
  model.left = add_vector(ctx, trees, 2, INTSXP, n);
  model.value = add_vector(ctx, trees, 3, REALSXP, n);
  model.set = add_vector(ctx, trees, 4, INTSXP, n);
  model.missing_left = add_vector(ctx, trees, 5, RAWSXP, n);
  model.sets = add_vector(ctx, trees, 6, RAWSXP, model.sets_bytes);
  model.gain = add_vector(ctx, trees, 7, REALSXP, n);
  model.cover = add_vector(ctx, trees, 8, REALSXP, n);
  model.weight = add_vector(ctx, trees, 9, REALSXP, n);
  if (ctx->status == SB_OK) (void)sb_import_trees(ctx, forest, &layout, &model);
  UNPROTECT(1);
  return trees;
}

sb_status sb_view_tree_export(sb_context *ctx, SEXP list, sb_tree_export *view) {
  *view = (sb_tree_export){.tree_indices = sb_get_field_data(ctx, list, "tree_indices", INTSXP, -1),
                           .remainder = sb_get_field_data(ctx, list, "remainder", REALSXP, -1),
                           .level_counts = sb_get_field_data(ctx, list, "level_counts", INTSXP, -1),
                           .n_trees = Rf_length(sb_get_field(list, "tree_indices")),
                           .n_outputs = Rf_length(sb_get_field(list, "remainder")),
                           .n_features = Rf_length(sb_get_field(list, "level_counts"))};
  SEXP trees = sb_get_field(list, "trees");
  sb_model *model = &view->model;
  SB_TRY(sb_view_trees(ctx, trees, model));
  model->gain = sb_get_field_data(ctx, trees, "gain", REALSXP, model->n_nodes);
  model->cover = sb_get_field_data(ctx, trees, "cover", REALSXP, model->n_nodes);
  model->weight = sb_get_field_data(ctx, trees, "weight", REALSXP, model->n_nodes);
  return ctx->status;
}

SEXP ffi_scan_export(sb_call *call) {
  sb_context *ctx = &call->ctx;
  sb_tree_export trees;
  if (sb_view_tree_export(ctx, sb_get_field(call->args, "trees"), &trees) != SB_OK)
    return R_NilValue;
  SEXP result =
      PROTECT(SB_NEW_LIST("max_magnitudes", "is_inexact", "max_leaf", "inexact_threshold"));
  sb_export_scan scan = {};
  scan.max_magnitudes = add_vector(ctx, result, 0, REALSXP, trees.n_outputs);
  scan.is_inexact = add_vector(ctx, result, 1, RAWSXP, trees.n_features);
  if (ctx->status == SB_OK) (void)sb_scan_export(ctx, &trees, &scan);
  SET_VECTOR_ELT(result, 2, Rf_ScalarReal(scan.max_leaf));
  SET_VECTOR_ELT(result, 3, Rf_ScalarReal(scan.inexact_threshold));
  UNPROTECT(1);
  return result;
}
