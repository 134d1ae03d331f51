// UBJSON, the binary JSON format that XGBoost writes. Numbers are big-endian, and each value starts
// with a type marker. The parser treats its input as untrusted.
#pragma once

#include "common/context.h"

// Limits on the nesting depth and the value count of a JSON or UBJSON document.
typedef struct {
  int64_t nesting, values;  // `values` is at most INT32_MAX
} sb_document_limits;

// One value. An array's items follow its token, as do an object's alternating keys and values. A
// number, or a typed array of numbers, is a single token.
typedef struct {
  const uint8_t *data;  // numbers, or the bytes of a string
  int64_t count;        // of numbers, bytes, items or pairs
  int32_t n_nested;     // the tokens inside an untyped array or an object
  char marker;          // 'Z', 'T', 'F', 'S', '[', '{', or a type of number
} sb_ubjson_token;

// Parses a document. The tokens point into `bytes`.
sb_status sb_ubjson_parse(sb_context *ctx, const uint8_t *bytes, int64_t size,
                          sb_document_limits limits, const sb_ubjson_token **tokens);

// The bytes of a number, or zero for a non-numeric marker.
int sb_ubjson_get_width(char marker);

// The token after `token` and its contents.
static inline const sb_ubjson_token *sb_ubjson_skip_value(const sb_ubjson_token *token) {
  return token + 1 + token->n_nested;
}

// Whether `token`, which may be null, is the string `text`.
bool sb_ubjson_equals(const sb_ubjson_token *token, const char *text);

// The first value with the key `name`. Null if there is none, or `object` is null or not an object.
const sb_ubjson_token *sb_ubjson_find_member(const sb_ubjson_token *object, const char *name);

// Reads a number or Boolean of an array, where `index` is less than `array->count`. Returns false
// for other values, and if `array` has nested containers.
bool sb_ubjson_get_item(const sb_ubjson_token *array, int64_t index, double *value);

// Decode a token's numbers. For sb_ubjson_get_integers(), they must be integers that fit.
void sb_ubjson_get_integers(const sb_ubjson_token *token, int32_t *values);
void sb_ubjson_get_doubles(const sb_ubjson_token *token, double *values);

// If `bytes` is null, the writer only computes `size`.
typedef struct {
  uint8_t *bytes;
  int64_t size;
} sb_ubjson_writer;

void sb_ubjson_put_marker(sb_ubjson_writer *writer, char marker);
void sb_ubjson_put_integer(sb_ubjson_writer *writer, int64_t value);
void sb_ubjson_put_bytes(sb_ubjson_writer *writer, const void *bytes, int64_t n);

// Returns the address of the next n bytes, for the caller to fill; null if the writer only counts.
uint8_t *sb_ubjson_reserve_bytes(sb_ubjson_writer *writer, int64_t n);

// A key, or a string after its marker.
void sb_ubjson_put_text(sb_ubjson_writer *writer, const char *text);

// Starts an array of n items: unmarked numbers of type `marker`, or marked values if that is 0.
void sb_ubjson_put_array(sb_ubjson_writer *writer, char marker, int64_t n);

// Write unmarked numbers, which must fit `marker`: an integer type, or for doubles 'd', 'D' or 'L'.
void sb_ubjson_put_integers(sb_ubjson_writer *writer, char marker, const int32_t *values,
                            int64_t n);
void sb_ubjson_put_doubles(sb_ubjson_writer *writer, char marker, const double *values, int64_t n);
