// Entry points for XGBoost model files: UBJSON decoding, JSON normalization, float32 rounding.
#include "rapi/model_io.h"

#include <errno.h>
#include <stdio.h>

#include "io/json_normalize.h"
#include "rapi/entry_points.h"

static SEXP text_to_r(const sb_ubjson_token *token) {
  return Rf_mkCharLenCE((const char *)token->data, (int)token->count, CE_UTF8);
}

static SEXP numbers_to_r(const sb_ubjson_token *token) {
  if (token->marker == 'U') return sb_new_vector(RAWSXP, token->data, token->count);
  bool is_integer = strchr("iIl", token->marker) != nullptr;
  SEXP numbers = Rf_allocVector(is_integer ? INTSXP : REALSXP, token->count);
  if (is_integer) {
    sb_ubjson_get_integers(token, INTEGER(numbers));
  } else {
    sb_ubjson_get_doubles(token, REAL(numbers));
  }
  return numbers;
}

// The address of the external pointer `owner` is the context that owns the tokens.
static SEXP new_forest_view(const sb_ubjson_token *trees, SEXP owner) {
  sb_context *ctx = R_ExternalPtrAddr(owner);
  sb_xgboost_forest *forest = SB_NEW(ctx, sb_xgboost_forest, 1);
  if (!forest || sb_view_xgboost_forest(ctx, trees, forest) != SB_OK) return R_NilValue;
  SEXP view = PROTECT(SB_NEW_LIST("pointer", "leaf_sizes"));
  SET_VECTOR_ELT(view, 0, R_MakeExternalPtr(forest, R_NilValue, owner));
  int *leaf_sizes = INTEGER(SET_VECTOR_ELT(view, 1, Rf_allocVector(INTSXP, forest->n_trees)));
  for (int32_t t = 0; t < forest->n_trees; t++) leaf_sizes[t] = forest->trees[t].leaf_size;
  Rf_setAttrib(view, R_ClassSymbol, PROTECT(Rf_mkString("forest_view")));
  UNPROTECT(2);
  return view;
}

const sb_xgboost_forest *sb_get_viewed_forest(sb_context *ctx, SEXP view) {
  SEXP pointer = sb_get_field(view, "pointer");
  if (TYPEOF(pointer) == EXTPTRSXP && R_ExternalPtrAddr(pointer) &&
      R_ExternalPtrAddr(R_ExternalPtrProtected(pointer)))
    return R_ExternalPtrAddr(pointer);
  (void)sb_fail(ctx, SB_ERROR_MODEL, "`trees` is a view of a document that has been freed.");
  return nullptr;
}

// Unless `owner` is NULL, an array with the key "trees" anywhere in a "gradient_booster" becomes a
// view. The parser has limited the recursion depth.
static SEXP token_to_r(const sb_ubjson_token *token, SEXP owner, bool is_in_booster) {
  char marker = token->marker;
  if (marker == 'Z') return R_NilValue;
  if (marker == 'T' || marker == 'F') return Rf_ScalarLogical(marker == 'T');
  if (marker == 'S') return Rf_ScalarString(text_to_r(token));
  if (marker != '[' && marker != '{') return numbers_to_r(token);
  SEXP list = PROTECT(Rf_allocVector(VECSXP, token->count));
  SEXP names = PROTECT(marker == '{' ? Rf_allocVector(STRSXP, token->count) : R_NilValue);
  const sb_ubjson_token *item = token + 1;
  for (int64_t i = 0; i < token->count; i++, item = sb_ubjson_skip_value(item)) {
    if (i % 1024 == 1023) R_CheckUserInterrupt();
    const sb_ubjson_token *key = marker == '{' ? item++ : nullptr;
    if (key) SET_STRING_ELT(names, i, text_to_r(key));
    if (is_in_booster && item->marker == '[' && sb_ubjson_equals(key, "trees")) {
      SET_VECTOR_ELT(list, i, new_forest_view(item, owner));
    } else {
      bool is_booster = owner != R_NilValue && sb_ubjson_equals(key, "gradient_booster");
      SET_VECTOR_ELT(list, i, token_to_r(item, owner, is_in_booster || is_booster));
    }
  }
  Rf_setAttrib(list, R_NamesSymbol, names);
  UNPROTECT(2);
  return list;
}

// Returns null on failure.
static const sb_ubjson_token *parse_bytes(sb_call *call, const uint8_t *bytes, int64_t size) {
  sb_document_limits limits = {.nesting = sb_get_bytes(call->args, "nesting"),
                               .values = sb_get_bytes(call->args, "values")};
  const sb_ubjson_token *tokens = nullptr;
  return sb_ubjson_parse(&call->ctx, bytes, size, limits, &tokens) == SB_OK ? tokens : nullptr;
}

SEXP ffi_read_ubjson(sb_call *call) {
  SEXP bytes = sb_get_field(call->args, "bytes");
  const sb_ubjson_token *tokens = parse_bytes(call, RAW(bytes), XLENGTH(bytes));
  return tokens ? token_to_r(tokens, R_NilValue, false) : R_NilValue;
}

// Reads at most `args$size` bytes of `args$path`, from `args$offset`.
static sb_ubjson_writer read_file(sb_context *ctx, SEXP args) {
  const char *path = sb_get_path(args, "path");
  int64_t size = sb_get_bytes(args, "size");
  long offset = sb_get_int(args, "offset");
  sb_ubjson_writer content = {SB_NEW(ctx, uint8_t, size), 0};
  if (!content.bytes) return content;
  FILE *stream = fopen(path, "rb");
  bool is_open = stream && fseek(stream, offset, SEEK_SET) == 0;
  if (is_open) content.size = (int64_t)fread(content.bytes, 1, (size_t)size, stream);
  if (!is_open || ferror(stream))
    (void)sb_fail(ctx, SB_ERROR_IO, "Could not read \"%.400s\": %s.", path, strerror(errno));
  if (stream) (void)fclose(stream);
  return content;
}

static void invalidate_views(void *owner) { R_ClearExternalPtr(owner); }

// Calls the R function `args$consume` with a document whose trees are views, and returns its value.
// The document is the file `args$path`, or else the "ubjson_document" `args$document`. Its bytes
// are not an R vector, because allocating one could trigger garbage collection.
SEXP ffi_view_document(sb_call *call) {
  sb_context *ctx = &call->ctx;
  SEXP document = sb_get_field(call->args, "document");
  sb_ubjson_writer content = sb_get_field(call->args, "path") != R_NilValue
                                 ? read_file(ctx, call->args)
                                 : sb_encode_ubjson_document(ctx, document);
  const sb_ubjson_token *tokens =
      ctx->status == SB_OK ? parse_bytes(call, content.bytes, content.size) : nullptr;
  if (!tokens) return R_NilValue;
  SEXP owner = PROTECT(R_MakeExternalPtr(ctx, R_NilValue, R_NilValue));
  sb_pin_object(call->pins, owner);
  UNPROTECT(1);
  call->cleanup = invalidate_views;
  call->cleanup_data = owner;
  SEXP consume = sb_get_field(call->args, "consume");
  SEXP decoded = token_to_r(tokens, owner, false);
  return ctx->status == SB_OK ? sb_call_r_function(consume, decoded) : R_NilValue;
}

SEXP ffi_normalize_json(sb_call *call) {
  sb_context *ctx = &call->ctx;
  SEXP bytes = sb_get_field(call->args, "bytes");
  const char *text = (const char *)RAW(bytes);
  sb_json_stats stats;
  if (sb_normalize_json(ctx, text, XLENGTH(bytes), nullptr, &stats) != SB_OK) return R_NilValue;
  SEXP result = PROTECT(SB_NEW_LIST("bytes", "nesting", "n_values"));
  SET_VECTOR_ELT(result, 0, bytes);
  if (stats.needs_normalizing) {
    SEXP output = SET_VECTOR_ELT(result, 0, sb_try_alloc_vector(ctx, RAWSXP, stats.size));
    if (ctx->status == SB_OK)
      (void)sb_normalize_json(ctx, text, XLENGTH(bytes), (char *)RAW(output), &stats);
  }
  SET_VECTOR_ELT(result, 1, Rf_ScalarReal((double)stats.nesting));
  SET_VECTOR_ELT(result, 2, Rf_ScalarReal((double)stats.n_values));
  UNPROTECT(1);
  return result;
}

// Returns `x` itself if it has only float32 values.
SEXP ffi_round_float32(SEXP x) {
  R_xlen_t n = XLENGTH(x);
  const double *from = REAL_RO(x);
  R_xlen_t n_floats = 0;
  while (n_floats < n && (float)from[n_floats] == from[n_floats]) n_floats++;
  if (n_floats == n) return x;
  SEXP result = PROTECT(Rf_allocVector(REALSXP, n));
  double *to = REAL(result);
  for (R_xlen_t i = 0; i < n; i++) to[i] = (float)from[i];
  UNPROTECT(1);
  return result;
}
