// Converts an array of small integers to the list of indices at which they reach a threshold.
#pragma once

#include "common/thread_pool.h"
#include "math/scalar.h"

// Bit i is set if `levels[i] >= min_level`, for eight levels. All are below 128.
SB_INLINE uint64_t sb_compare_levels(const uint8_t *levels, int min_level) {
  const uint64_t ones = 0x0101010101010101ULL;
  uint64_t word;
  memcpy(&word, levels, sizeof word);
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
  word = __builtin_bswap64(word);
#endif
  // The addition sets a byte's top bit, and the multiplication collects those in the last byte.
  return ((word + ones * (uint64_t)(128 - min_level)) & ones * 128) * 0x0002040810204081ULL >> 56;
}

// Writes each i < `count` with `levels[i] >= min_level` to `selected`, ascending, and returns their
// number. Levels are below 128. It mispredicts at most one branch for 64 levels.
SB_INLINE int sb_select_indices(const uint8_t *levels, int count, int min_level, int *selected) {
  int selected_count = 0;
  int i = 0;
  for (; i + 64 <= count; i += 64) {
    uint64_t mask = 0;
#pragma GCC unroll 8
    for (int bit = 0; bit < 64; bit += 8)
      mask |= sb_compare_levels(levels + i + bit, min_level) << bit;
    for (; mask != 0; mask &= mask - 1) selected[selected_count++] = i + __builtin_ctzll(mask);
  }
  for (; i < count; i++) {
    selected[selected_count] = i;
    selected_count += levels[i] >= min_level;
  }
  return selected_count;
}
