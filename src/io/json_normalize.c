// A single pass that recognizes only strings, brackets and commas. The parser validates the rest.
#include "io/json_normalize.h"

#include <ctype.h>

constexpr int BYTES_PER_POLL = 1 << 22;

static bool starts_with(const char *text, int64_t size, const char *prefix) {
  return size >= (int64_t)strlen(prefix) && memcmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_code_point(const char *digits, int64_t size) {
  for (int i = 0; i < 4; i++) {
    if (i >= size || !isxdigit((unsigned char)digits[i])) return false;
  }
  return true;
}

// Returns the replacement for the first `*n_read` bytes of `text`, or null to copy them.
static const char *get_replacement(const char *text, int64_t size, bool in_string,
                                   int64_t *n_read) {
  if (in_string) {
    if (*text != '\\' || size < 2) return nullptr;
    *n_read = 2;
    return text[1] == 'u' && !is_code_point(text + 2, size - 2) ? "\\\\u" : nullptr;
  }
  if (*text == 'N' && starts_with(text, size, "NaN")) {
    *n_read = 3;
    return "1e300";
  }
  if (*text == 'I' && starts_with(text, size, "Infinity")) {
    *n_read = 8;
    return "1e39";
  }
  return nullptr;
}

sb_status sb_normalize_json(sb_context *ctx, const char *text, int64_t size, char *output,
                            sb_json_stats *result) {
  sb_json_stats stats = {.n_values = 1};
  bool in_string = false;
  int64_t depth = 0;
  for (int64_t offset = 0, next_poll = 0; offset < size;) {
    if (offset >= next_poll) {
      SB_TRY(sb_poll(ctx));
      next_poll += BYTES_PER_POLL;
    }
    char c = text[offset];
    int64_t n_read = 1;
    const char *replacement = get_replacement(text + offset, size - offset, in_string, &n_read);
    const char *from = replacement ? replacement : text + offset;
    int64_t n_written = replacement ? (int64_t)strlen(replacement) : n_read;
    for (int64_t i = 0; output && i < n_written; i++) output[stats.size + i] = from[i];
    stats.needs_normalizing |= replacement != nullptr;
    stats.size += n_written;
    offset += n_read;
    in_string ^= c == '"';
    if (in_string) continue;
    // The parser allows comments, in which brackets and quotes would be miscounted.
    if (c == '/')
      return sb_fail(ctx, SB_ERROR_MODEL, "It is not valid JSON near byte %.0f.", (double)offset);
    depth += (c == '[' || c == '{') - (c == ']' || c == '}');
    stats.nesting = sb_max_i64(stats.nesting, depth);
    stats.n_values += c == ',' || c == '[' || c == '{';
  }
  *result = stats;
  return SB_OK;
}
