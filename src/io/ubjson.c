// The UBJSON parser and writer. Every count is checked against the remaining bytes before it is
// used, so a document cannot request more memory than its size implies.
#include "io/ubjson.h"

#include "io/big_endian.h"

constexpr int TOKENS_PER_POLL = 1 << 16;

// 'u', 'm' and 'M' are XGBoost's unsigned types.
static int get_width(char marker) {
  static const uint8_t widths[256] = {['i'] = 1, ['U'] = 1, ['C'] = 1, ['I'] = 2,
                                      ['u'] = 2, ['l'] = 4, ['m'] = 4, ['d'] = 4,
                                      ['L'] = 8, ['M'] = 8, ['D'] = 8};
  return widths[(uint8_t)marker];
}

int sb_ubjson_get_width(char marker) { return get_width(marker); }

SB_MATH double get_number(const uint8_t *data, char marker, int64_t i) {
  switch (marker) {
    case 'i':
      return (int8_t)data[i];
    case 'I':
      return (int16_t)sb_load_be(data, 2, i);
    case 'l':
      return sb_load_be_int32(data, i);
    case 'L':
      return (double)(int64_t)sb_load_be(data, 8, i);
    case 'D':
      return sb_from_bits(sb_load_be(data, 8, i));
    case 'd':
      return sb_load_be_float(data, i);
    default:
      return (double)sb_load_be(data, get_width(marker), i);
  }
}

static bool has_text(const sb_ubjson_token *token, const char *text, size_t length) {
  return token->count == (int64_t)length && memcmp(token->data, text, length) == 0;
}

bool sb_ubjson_equals(const sb_ubjson_token *token, const char *text) {
  return token && token->marker == 'S' && has_text(token, text, strlen(text));
}

const sb_ubjson_token *sb_ubjson_find_member(const sb_ubjson_token *object, const char *name) {
  if (!object || object->marker != '{') return nullptr;
  size_t length = strlen(name);
  const sb_ubjson_token *key = object + 1;
  for (int64_t i = 0; i < object->count; i++, key = sb_ubjson_skip_value(key + 1)) {
    if (has_text(key, name, length)) return key + 1;
  }
  return nullptr;
}

bool sb_ubjson_get_item(const sb_ubjson_token *array, int64_t index, double *value) {
  if (array->marker == '[' && array->n_nested == array->count) {
    const sb_ubjson_token *item = array + 1 + index;
    *value = item->marker == 'T';
    if (item->marker == 'T' || item->marker == 'F') return true;
    return item->count == 1 && sb_ubjson_get_item(item, 0, value);
  }
  if (get_width(array->marker) == 0) return false;
  *value = get_number(array->data, array->marker, index);
  return true;
}

void sb_ubjson_get_integers(const sb_ubjson_token *token, int32_t *values) {
  const sb_ubjson_token copy = *token;
  if (copy.marker == 'l') {
    for (int64_t i = 0; i < copy.count; i++) values[i] = sb_load_be_int32(copy.data, i);
  } else {
    for (int64_t i = 0; i < copy.count; i++)
      values[i] = (int32_t)get_number(copy.data, copy.marker, i);
  }
}

void sb_ubjson_get_doubles(const sb_ubjson_token *token, double *values) {
  const sb_ubjson_token copy = *token;
  for (int64_t i = 0; i < copy.count; i++) values[i] = get_number(copy.data, copy.marker, i);
}

typedef struct {
  sb_context *ctx;
  const uint8_t *bytes;
  int64_t size, offset;
  sb_document_limits limits;
  sb_ubjson_token *tokens;
  int64_t n_tokens;
} parser;

static sb_status fail_parse(const parser *p) {
  if (p->offset >= p->size) return sb_fail(p->ctx, SB_ERROR_MODEL, "It is truncated.");
  return sb_fail(p->ctx, SB_ERROR_MODEL, "It is not valid UBJSON near byte %.0f.",
                 (double)p->offset);
}

// Returns 0, which is not a marker, at the end of the input.
static char read_marker(parser *p) {
  return (char)(p->offset < p->size ? p->bytes[p->offset++] : 0);
}

static bool skip_marker(parser *p, char marker) {
  bool matches = p->offset < p->size && p->bytes[p->offset] == (uint8_t)marker;
  p->offset += matches;
  return matches;
}

static sb_status require_bytes(parser *p, int64_t n_bytes) {
  if (n_bytes <= p->size - p->offset) return SB_OK;
  p->offset = p->size;
  return fail_parse(p);
}

// Every item occupies at least one byte.
static sb_status read_count(parser *p, int64_t *count) {
  char marker = read_marker(p);
  if (get_width(marker) == 0 || marker == 'd' || marker == 'D') return fail_parse(p);
  SB_TRY(require_bytes(p, get_width(marker)));
  double value = get_number(p->bytes + p->offset, marker, 0);
  if (value < 0) return fail_parse(p);
  p->offset += get_width(marker);
  *count = (int64_t)sb_min(value, 0x1p60);
  return require_bytes(p, *count);
}

static sb_status add_token(parser *p, char marker, int64_t count, int64_t n_bytes) {
  SB_TRY(require_bytes(p, n_bytes));
  if (p->n_tokens >= p->limits.values) {
    return sb_fail(p->ctx, SB_ERROR_MODEL, "It exceeds the limit of %.0f values.",
                   (double)p->limits.values);
  }
  if (p->n_tokens % TOKENS_PER_POLL == 0) SB_TRY(sb_poll(p->ctx));
  SB_RESERVE(p->ctx, p->tokens, p->n_tokens + 1);
  SB_TRY(p->ctx->status);
  p->tokens[p->n_tokens++] = (sb_ubjson_token){p->bytes + p->offset, count, 0, marker};
  p->offset += n_bytes;
  return SB_OK;
}

static sb_status read_text(parser *p) {
  int64_t n = 0;
  SB_TRY(read_count(p, &n));
  if (n > INT32_MAX || memchr(p->bytes + p->offset, 0, (size_t)n)) return fail_parse(p);
  return add_token(p, 'S', n, n);
}

static sb_status read_value(parser *p, char marker, int64_t depth);

// A container may declare its count, and with a count also the type of its values.
static sb_status read_container(parser *p, char opening, int64_t depth) {
  if (depth >= p->limits.nesting) {
    return sb_fail(p->ctx, SB_ERROR_MODEL, "It exceeds the nesting limit of %.0f.",
                   (double)p->limits.nesting);
  }
  bool has_type = skip_marker(p, '$');
  char type = (char)(has_type ? read_marker(p) : 0);
  bool has_count = skip_marker(p, '#');
  int64_t count = 0;
  if (has_type && (!has_count || (get_width(type) == 0 && type != 'S'))) return fail_parse(p);
  if (has_count) SB_TRY(read_count(p, &count));
  if (opening == '[' && get_width(type) > 0) {
    return add_token(p, type, count, count * get_width(type));
  }
  int64_t index = p->n_tokens;
  SB_TRY(add_token(p, opening, 0, 0));
  while (has_count ? p->tokens[index].count < count : !skip_marker(p, opening == '[' ? ']' : '}')) {
    if (opening == '{') SB_TRY(read_text(p));
    SB_TRY(read_value(p, (char)(has_type ? type : read_marker(p)), depth + 1));
    p->tokens[index].count++;
  }
  p->tokens[index].n_nested = (int32_t)(p->n_tokens - index - 1);
  return SB_OK;
}

static sb_status read_value(parser *p, char marker, int64_t depth) {
  if (marker == '[' || marker == '{') return read_container(p, marker, depth);
  if (marker == 'S') return read_text(p);
  if (get_width(marker) > 0) return add_token(p, marker, 1, get_width(marker));
  if (marker == 'Z' || marker == 'T' || marker == 'F') return add_token(p, marker, 0, 0);
  return fail_parse(p);
}

sb_status sb_ubjson_parse(sb_context *ctx, const uint8_t *bytes, int64_t size,
                          sb_document_limits limits, const sb_ubjson_token **tokens) {
  parser p = {.ctx = ctx, .bytes = bytes, .size = size, .limits = limits};
  p.tokens = SB_NEW(ctx, sb_ubjson_token, 64);
  SB_TRY(ctx->status);
  SB_TRY(read_value(&p, read_marker(&p), 0));
  *tokens = p.tokens;
  return p.offset == size ? SB_OK : fail_parse(&p);
}

uint8_t *sb_ubjson_reserve_bytes(sb_ubjson_writer *writer, int64_t n) {
  writer->size += n;
  return writer->bytes ? writer->bytes + writer->size - n : nullptr;
}

void sb_ubjson_put_bytes(sb_ubjson_writer *writer, const void *bytes, int64_t n) {
  uint8_t *to = sb_ubjson_reserve_bytes(writer, n);
  if (to && n > 0) memcpy(to, bytes, (size_t)n);
}

void sb_ubjson_put_marker(sb_ubjson_writer *writer, char marker) {
  sb_ubjson_put_bytes(writer, &marker, 1);
}

// Always int64, the only type of count that XGBoost reads.
void sb_ubjson_put_integer(sb_ubjson_writer *writer, int64_t value) {
  sb_ubjson_put_marker(writer, 'L');
  uint8_t *to = sb_ubjson_reserve_bytes(writer, 8);
  if (to) sb_store_be(to, 8, 0, (uint64_t)value);
}

void sb_ubjson_put_text(sb_ubjson_writer *writer, const char *text) {
  int64_t n = (int64_t)strlen(text);
  sb_ubjson_put_integer(writer, n);
  sb_ubjson_put_bytes(writer, text, n);
}

void sb_ubjson_put_array(sb_ubjson_writer *writer, char marker, int64_t n) {
  sb_ubjson_put_marker(writer, '[');
  if (marker) sb_ubjson_put_bytes(writer, (char[]){'$', marker}, 2);
  sb_ubjson_put_marker(writer, '#');
  sb_ubjson_put_integer(writer, n);
}

void sb_ubjson_put_integers(sb_ubjson_writer *writer, char marker, const int32_t *values,
                            int64_t n) {
  int width = get_width(marker);
  uint8_t *to = sb_ubjson_reserve_bytes(writer, n * width);
  if (to && width == 4) {
    for (int64_t i = 0; i < n; i++) sb_store_be_int32(to, i, values[i]);
  } else if (to) {
    for (int64_t i = 0; i < n; i++) sb_store_be(to, width, i, (uint64_t)values[i]);
  }
}

void sb_ubjson_put_doubles(sb_ubjson_writer *writer, char marker, const double *values, int64_t n) {
  uint8_t *to = sb_ubjson_reserve_bytes(writer, n * get_width(marker));
  for (int64_t i = 0; to && i < n; i++) {
    if (marker == 'd') {
      sb_store_be_float(to, i, (float)values[i]);
    } else {
      sb_store_be(to, 8, i, marker == 'D' ? sb_to_bits(values[i]) : (uint64_t)(int64_t)values[i]);
    }
  }
}
