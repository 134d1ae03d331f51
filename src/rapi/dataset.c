// Entry points for datasets: sketching, binning, and the xgb_dmatrix that caches both.
#include "data/row_hash.h"
#include "rapi/entry_points.h"

static SEXP cuts_to_r(const sb_cuts *cuts) {
  SEXP result = PROTECT(SB_NEW_LIST("n_levels", "start", "values", "missing_as_zero"));
  SET_VECTOR_ELT(result, 0, sb_new_vector(INTSXP, cuts->n_categories, cuts->n_features));
  SET_VECTOR_ELT(result, 1, sb_new_vector(INTSXP, cuts->start, cuts->n_features + 1));
  SET_VECTOR_ELT(result, 2, sb_new_vector(REALSXP, cuts->values, cuts->start[cuts->n_features]));
  SET_VECTOR_ELT(result, 3, sb_new_vector(RAWSXP, cuts->missing_as_zero, cuts->n_features));
  UNPROTECT(1);
  return result;
}

// Returns the column counts, the cuts (unless `max_bin` is 0) and the recommended `page_rows`. With
// `exact`, a column that has more distinct values than bins is returned instead of the cuts.
SEXP ffi_sketch_columns(sb_call *call) {
  sb_context *ctx = &call->ctx;
  SEXP args = call->args;
  SEXP result = PROTECT(SB_NEW_LIST("column_counts", "cuts", "page_rows", "overflow_column"));
  sb_r_iterator view;
  SEXP batch_pins = PROTECT(Rf_allocVector(VECSXP, 1));
  (void)sb_view_iterator(call, sb_get_field(args, "iterator"), batch_pins, &view);
  sb_batch_iterator *iterator = &view.iterator;
  SEXP list = SET_VECTOR_ELT(result, 0, SB_NEW_LIST("n_zero", "n_missing", "n_rows"));
  sb_column_counts counts = {
      .n_zero = INTEGER(SET_VECTOR_ELT(list, 0, Rf_allocVector(INTSXP, iterator->n_columns))),
      .n_missing = INTEGER(SET_VECTOR_ELT(list, 1, Rf_allocVector(INTSXP, iterator->n_columns))),
      .n_rows = iterator->n_rows};
  SET_VECTOR_ELT(list, 2, Rf_ScalarInteger((int)counts.n_rows));
  int64_t page_rows = sb_choose_page_rows(counts.n_rows, ctx->n_threads);
  SET_VECTOR_ELT(result, 2, Rf_ScalarInteger((int)page_rows));
  int64_t n_rows = sb_get_int(args, "n_rows");
  sb_sketch_options options = {.max_bin = sb_get_int(args, "max_bin"),
                               .weight = sb_get_optional_doubles(ctx, args, "weight", n_rows),
                               .max_bytes = sb_get_bytes(args, "bytes"),
                               .is_distributed = sb_get_int(args, "is_distributed"),
                               .first_row = sb_get_int(args, "first_row"),
                               .n_rows = n_rows};
  sb_cuts cuts;
  int32_t overflow = -1;
  if (options.max_bin == 0) {
    (void)sb_count_columns(ctx, iterator, counts);
  } else if (sb_sketch_columns(ctx, iterator, options, counts, &cuts,
                               sb_get_int(args, "exact") ? &overflow : nullptr) == SB_OK) {
    SET_VECTOR_ELT(result, overflow < 0 ? 1 : 3,
                   overflow < 0 ? cuts_to_r(&cuts) : Rf_ScalarInteger(overflow + 1));
  }
  UNPROTECT(2);
  return result;
}

static sb_status plan_matrix(sb_call *call, sb_cuts *cuts, sb_matrix *matrix) {
  SEXP binned = sb_get_field(call->args, "binned");
  SB_TRY(sb_view_cuts(&call->ctx, sb_get_field(binned, "cuts"), cuts));
  return sb_view_layout(&call->ctx, binned, cuts, matrix);
}

SEXP ffi_get_binned_bytes(sb_call *call) {
  sb_cuts cuts;
  sb_matrix matrix;
  return plan_matrix(call, &cuts, &matrix) == SB_OK ? Rf_ScalarReal((double)matrix.bytes)
                                                    : R_NilValue;
}

// During a callback, training may still read the file. The finalizer then closes it later.
SEXP ffi_close_file(SEXP storage) {
  if (sb_get_page_file(storage) && !sb_is_heap_in_use())
    sb_page_file_close(sb_get_page_file(storage));
  return R_NilValue;
}

// Returns the pages: in a raw vector, so that R's garbage collector sees their size, or, given a
// directory, in a page file of which about `bytes` are resident at a time.
SEXP ffi_bin_columns(sb_call *call) {
  sb_context *ctx = &call->ctx;
  sb_cuts cuts;
  sb_matrix matrix;
  if (plan_matrix(call, &cuts, &matrix) != SB_OK) return R_NilValue;
  sb_r_iterator view;
  SEXP batch_pins = PROTECT(Rf_allocVector(VECSXP, 1));
  (void)sb_view_iterator(call, sb_get_field(call->args, "iterator"), batch_pins, &view);
  const char *directory = sb_get_path(call->args, "spill_directory");
  SEXP storage = PROTECT(directory ? sb_new_page_file(ctx, directory, matrix.bytes)
                                   : sb_try_alloc_vector(ctx, RAWSXP, matrix.bytes));
  sb_page_file *file = sb_get_page_file(storage);
  if (ctx->status == SB_OK) {
    int64_t bytes = sb_get_bytes(call->args, "bytes");
    if (!file) sb_advise_huge_pages(RAW(storage), matrix.bytes);
    sb_matrix_attach(&matrix, file ? file->start : RAW(storage));
    if (sb_matrix_fill(ctx, &view.iterator, &cuts, &matrix, file, bytes) == SB_OK && file) {
      (void)sb_checksum_pages(ctx, &matrix, bytes, file);
    }
  }
  if (file && ctx->status != SB_OK) sb_page_file_close(file);
  UNPROTECT(2);
  return storage;
}

SEXP ffi_compute_checksum(sb_call *call) {
  sb_column_view input;
  uint64_t sum = 0;
  if (sb_view_input(call, &input) == SB_OK) (void)sb_checksum_columns(&call->ctx, &input, &sum);
  return sb_new_vector(RAWSXP, &sum, sizeof sum);
}

// A value that no double represents exactly becomes Inf.
SEXP ffi_integer64_to_double(SEXP x) {
  R_xlen_t n = XLENGTH(x);
  SEXP result = PROTECT(Rf_allocVector(REALSXP, n));
  const double *from = REAL_RO(x);
  double *to = REAL(result);
  for (R_xlen_t i = 0; i < n; i++) {
    int64_t value = (int64_t)sb_to_bits(from[i]);
    double rounded = (double)value;
    to[i] = value == INT64_MIN                              ? NA_REAL
            : rounded < 0x1p63 && (int64_t)rounded == value ? rounded
                                                            : INFINITY;
  }
  UNPROTECT(1);
  return result;
}

// The 1-based start of each run of equal values. In R this would need six copies of `x`.
SEXP ffi_find_run_starts(SEXP x) {
  SEXP numbers = PROTECT(sb_get_standard_vector(PROTECT(Rf_coerceVector(x, REALSXP))));
  const double *values = REAL_RO(numbers);
  R_xlen_t n = XLENGTH(numbers);
  R_xlen_t n_runs = n > 0;
  for (R_xlen_t i = 1; i < n; i++) n_runs += values[i] != values[i - 1];
  SEXP starts = Rf_allocVector(INTSXP, n_runs);
  int *next = INTEGER(starts);
  for (R_xlen_t i = 0; i < n; i++) {
    if (i == 0 || values[i] != values[i - 1]) *next++ = (int)(i + 1);
  }
  UNPROTECT(2);
  return starts;
}

// match(labels, levels) for UTF-8 strings, by binary search. `order` sorts `levels` bytewise and
// omits NA.
SEXP ffi_match_sorted(SEXP labels, SEXP levels, SEXP order) {
  SEXP indices = PROTECT(Rf_allocVector(INTSXP, XLENGTH(labels)));
  for (R_xlen_t i = 0; i < XLENGTH(labels); i++) {
    SEXP label = STRING_ELT(labels, i);
    int match = NA_INTEGER;
    R_xlen_t low = 0;
    R_xlen_t high = label == NA_STRING ? 0 : XLENGTH(order);
    while (low < high) {
      R_xlen_t middle = low + (high - low) / 2;
      int index = INTEGER_ELT(order, middle);
      int comparison = strcmp(CHAR(STRING_ELT(levels, index - 1)), CHAR(label));
      if (comparison == 0) match = index;
      if (comparison < 0) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    SET_INTEGER_ELT(indices, i, match);
  }
  UNPROTECT(1);
  return indices;
}

// An xgb_dmatrix owns no native memory. It protects `state`, a list that is serialized with it. Its
// address only lets identical() distinguish instances.
SEXP ffi_new_dmatrix(SEXP state) {
  SEXP dmatrix = R_MakeExternalPtr(nullptr, R_NilValue, state);
  R_SetExternalPtrAddr(dmatrix, dmatrix);
  return dmatrix;
}

SEXP ffi_get_dmatrix_state(SEXP dmatrix) {
  return TYPEOF(dmatrix) == EXTPTRSXP ? R_ExternalPtrProtected(dmatrix) : R_NilValue;
}

// Returns the cache, after setting it to `new_cache` if there is none. It is the value of a weak
// reference, which R serializes as empty, so bins never reach a file or another process.
SEXP ffi_get_dmatrix_cache(SEXP dmatrix, SEXP new_cache) {
  SEXP reference = R_ExternalPtrTag(dmatrix);
  if (TYPEOF(reference) == WEAKREFSXP && R_WeakRefKey(reference) == dmatrix) {
    return R_WeakRefValue(reference);
  }
  R_SetExternalPtrTag(dmatrix, R_MakeWeakRef(dmatrix, new_cache, R_NilValue, FALSE));
  return new_cache;
}
