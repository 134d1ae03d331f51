// XGBoost writes non-standard JSON. This normalizes it for a strict parser, and measures its size
// and depth, which that parser does not limit.
#pragma once

#include "common/context.h"

// The number that replaces NaN.
constexpr double SB_JSON_NAN = 1e300;

typedef struct {
  int64_t size;  // of the normalized text
  int64_t nesting, n_values;
  bool needs_normalizing;
} sb_json_stats;

// Writes `text` to `output`, unless that is null. Infinity becomes 1e39, which overflows float32;
// NaN becomes 1e300; and the backslash of a "\u" without four hex digits is escaped.
sb_status sb_normalize_json(sb_context *ctx, const char *text, int64_t size, char *output,
                            sb_json_stats *result);
