// Encodes R values as UBJSON.
#include <inttypes.h>
#include <stdio.h>

#include "common/checksum.h"
#include "rapi/entry_points.h"
#include "rapi/model_io.h"

// Returns the marker of the narrowest type that represents `x` exactly.
static char choose_exact_marker(SEXP x) {
  R_xlen_t n = XLENGTH(x);
  if (TYPEOF(x) == REALSXP) {
    const double *values = REAL_RO(x);
    for (R_xlen_t i = 0; i < n; i++) {
      if ((float)values[i] != values[i]) return 'D';
    }
    return 'd';
  }
  const int *values = INTEGER_RO(x);
  int bits = 0;
  for (R_xlen_t i = 0; i < n; i++) bits |= values[i] < 0 ? ~values[i] : values[i];
  return (char)(bits <= INT8_MAX ? 'i' : bits <= INT16_MAX ? 'I' : 'l');
}

static void put_numbers(sb_ubjson_writer *writer, SEXP x, bool exact) {
  R_xlen_t n = XLENGTH(x);
  SEXP marker_attribute = Rf_getAttrib(x, Rf_install("marker"));
  char marker = (char)(TYPEOF(x) == RAWSXP ? 'U' : TYPEOF(x) == INTSXP ? 'l' : 'd');
  if (marker_attribute != R_NilValue) marker = CHAR(Rf_asChar(marker_attribute))[0];
  if (exact && TYPEOF(x) != RAWSXP) marker = choose_exact_marker(x);
  sb_ubjson_put_array(writer, marker, n);
  if (TYPEOF(x) == RAWSXP) sb_ubjson_put_bytes(writer, RAW(x), n);
  if (TYPEOF(x) == INTSXP) sb_ubjson_put_integers(writer, marker, INTEGER_RO(x), n);
  if (TYPEOF(x) == REALSXP) sb_ubjson_put_doubles(writer, marker, REAL_RO(x), n);
}

static void put_string(sb_ubjson_writer *writer, SEXP text) {
  sb_ubjson_put_marker(writer, 'S');
  sb_ubjson_put_text(writer, CHAR(text));
}

// Writes strings or integers as an untyped array.
static void put_items(sb_ubjson_writer *writer, SEXP items) {
  sb_ubjson_put_array(writer, 0, XLENGTH(items));
  for (R_xlen_t i = 0; i < XLENGTH(items); i++) {
    if (TYPEOF(items) == STRSXP) {
      put_string(writer, STRING_ELT(items, i));
    } else {
      sb_ubjson_put_integer(writer, INTEGER_ELT(items, i));
    }
  }
}

// Writes a list of single numbers as a typed array. Returns false for any other list.
static bool put_number_list(sb_ubjson_writer *writer, SEXP list) {
  R_xlen_t n = XLENGTH(list);
  char marker = 'l';
  for (R_xlen_t i = 0; i < n; i++) {
    int type = TYPEOF(VECTOR_ELT(list, i));
    if (type != INTSXP && type != REALSXP) return false;
    if (type == REALSXP) marker = 'D';
  }
  if (n == 0) return false;
  sb_ubjson_put_array(writer, marker, n);
  uint8_t *to = sb_ubjson_reserve_bytes(writer, n * sb_ubjson_get_width(marker));
  for (R_xlen_t i = 0; to && i < n; i++) {
    if (marker == 'l') {
      sb_store_be_int32(to, i, INTEGER_ELT(VECTOR_ELT(list, i), 0));
    } else {
      sb_store_be(to, 8, i, sb_to_bits(Rf_asReal(VECTOR_ELT(list, i))));
    }
  }
  return true;
}

typedef enum {
  DEFAULT_TYPES,
  EXACT_TYPES,
  PARSED_JSON  // exact types, for a value in which every vector has length 1
} encoding;

static void put_value(sb_context *ctx, sb_ubjson_writer *writer, SEXP x, encoding mode);

static void put_list(sb_context *ctx, sb_ubjson_writer *writer, SEXP list, encoding mode) {
  SEXP names = PROTECT(Rf_getAttrib(list, R_NamesSymbol));
  bool is_object = names != R_NilValue;
  if (is_object || mode != PARSED_JSON || !put_number_list(writer, list)) {
    is_object ? sb_ubjson_put_marker(writer, '{') : sb_ubjson_put_array(writer, 0, XLENGTH(list));
    for (R_xlen_t i = 0; i < XLENGTH(list); i++) {
      if (i % 1024 == 1023) R_CheckUserInterrupt();
      if (is_object) sb_ubjson_put_text(writer, CHAR(STRING_ELT(names, i)));
      put_value(ctx, writer, VECTOR_ELT(list, i), mode);
    }
    if (is_object) sb_ubjson_put_marker(writer, '}');
  }
  UNPROTECT(1);
}

static void put_value(sb_context *ctx, sb_ubjson_writer *writer, SEXP x, encoding mode) {
  if (Rf_inherits(x, "items")) {
    put_items(writer, VECTOR_ELT(x, 0));
  } else if (Rf_inherits(x, "parsed_json")) {
    put_value(ctx, writer, VECTOR_ELT(x, 0), PARSED_JSON);
  } else if (Rf_inherits(x, "tree_export")) {
    sb_tree_export trees;
    if (sb_view_tree_export(ctx, x, &trees) == SB_OK) (void)sb_export_trees(ctx, &trees, writer);
  } else if (TYPEOF(x) == VECSXP) {
    put_list(ctx, writer, x, mode);
  } else if (TYPEOF(x) == STRSXP) {
    put_string(writer, Rf_asChar(x));
  } else if (x == R_NilValue) {
    sb_ubjson_put_marker(writer, 'Z');
  } else if (TYPEOF(x) == LGLSXP) {
    sb_ubjson_put_marker(writer, Rf_asLogical(x) ? 'T' : 'F');
  } else if (Rf_inherits(x, "scalar")) {
    sb_ubjson_put_integer(writer, Rf_asInteger(x));
  } else {
    put_numbers(writer, x, mode != DEFAULT_TYPES);
  }
}

// With null `bytes`, only computes the size.
static int64_t write_document(sb_context *ctx, SEXP document, bool exact, uint8_t *bytes) {
  sb_ubjson_writer writer = {};
  writer.bytes = bytes;
  if (ctx->status == SB_OK) put_value(ctx, &writer, document, exact ? EXACT_TYPES : DEFAULT_TYPES);
  return writer.size;
}

static sb_ubjson_writer encode_document(sb_context *ctx, SEXP document, bool exact, int64_t size) {
  uint8_t *bytes = SB_NEW(ctx, uint8_t, size);
  return (sb_ubjson_writer){bytes, write_document(ctx, document, exact, bytes)};
}

sb_ubjson_writer sb_encode_ubjson_document(sb_context *ctx, SEXP content) {
  return encode_document(ctx, sb_get_field(content, "document"), false,
                         sb_get_bytes(content, "size"));
}

static SEXP checksum_to_r(sb_context *ctx, SEXP document, bool exact, int64_t size) {
  sb_ubjson_writer encoded = encode_document(ctx, document, exact, size);
  if (ctx->status != SB_OK) return R_NilValue;
  char digits[17];
  (void)snprintf(digits, sizeof digits, "%016" PRIx64, sb_checksum(0, encoded.bytes, encoded.size));
  return Rf_mkString(digits);
}

// `args$document` has the structure described in R/xgboost-document.R, with UTF-8 strings.
// `args$result` is "bytes", "size" or "checksum".
SEXP ffi_write_ubjson(sb_call *call) {
  sb_context *ctx = &call->ctx;
  SEXP document = sb_get_field(call->args, "document");
  bool exact = sb_get_int(call->args, "exact");
  const char *result = CHAR(Rf_asChar(sb_get_field(call->args, "result")));
  int64_t size = write_document(ctx, document, exact, nullptr);
  if (strcmp(result, "checksum") == 0) return checksum_to_r(ctx, document, exact, size);
  if (strcmp(result, "size") == 0) return Rf_ScalarReal((double)size);
  SEXP bytes = PROTECT(sb_try_alloc_vector(ctx, RAWSXP, size));
  if (ctx->status == SB_OK) write_document(ctx, document, exact, RAW(bytes));
  UNPROTECT(1);
  return bytes;
}
