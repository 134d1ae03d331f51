// MSD radix sort, with each digit fitted to the range of its keys. Real keys are clustered, and two
// or three such passes leave only short runs for an insertion sort. Counts that fit the cache are
// sorted by LSD passes over a prefix of the keys, which mispredict fewer branches.
#include "common/radix_sort.h"

#include "math/scalar.h"

enum { SHORT_RUN = 24, MAX_DIGIT_BITS = 11 };
// Between these counts, the LSD sort takes about 10 ns per item and the MSD sort 15 ns.
enum { MIN_LSD_ITEMS = 2048, MAX_LSD_ITEMS = 5 << 15 };

static void insertion_sort(sb_sort_item *to, const sb_sort_item *from, int64_t n) {
  for (int64_t i = 0; i < n; i++) {
    sb_sort_item item = from[i];
    int64_t j = i;
    for (; j > 0 && to[j - 1].key > item.key; j--) to[j] = to[j - 1];
    to[j] = item;
  }
}

// Sorts by the leading 33 bits of `key - low`, which has `bit_count` bits, in LSD passes over words
// that hold those bits and an index. Items with equal leading bits are then sorted recursively.
__attribute__((noinline)) static void sort_by_prefix(sb_sort_item *items, sb_sort_item *scratch,
                                                     int64_t n, uint64_t low, int bit_count) {
  enum {
    PASSES = 3,
    DIGIT_BITS = 11,
    DIGITS = 1 << DIGIT_BITS,
    INDEX_BITS = 64 - PASSES * DIGIT_BITS
  };
  // The last pass writes the upper half of `scratch`, so the items can overwrite it from the start.
  uint64_t *from = (uint64_t *)scratch;
  uint64_t *to = from + n;
  uint32_t next[PASSES][DIGITS] = {};
  for (int64_t i = 0; i < n; i++) {
    uint64_t prefix = (items[i].key - low) << (64 - bit_count) >> INDEX_BITS;
    from[i] = prefix << INDEX_BITS | (uint64_t)i;
#pragma GCC unroll 4
    for (int pass = 0; pass < PASSES; pass++)
      next[pass][prefix >> pass * DIGIT_BITS & (DIGITS - 1)]++;
  }
#pragma GCC unroll 4
  for (int pass = 0; pass < PASSES; pass++) {
    for (uint32_t d = 0, start = 0; d < DIGITS; d++) {
      uint32_t count = next[pass][d];
      next[pass][d] = start;
      start += count;
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < n; i++)
      to[next[pass][from[i] >> (INDEX_BITS + pass * DIGIT_BITS) & (DIGITS - 1)]++] = from[i];
    uint64_t *previous = from;
    from = to;
    to = previous;
  }
  for (int64_t i = 0; i < n; i++) scratch[i] = items[from[i] & ((1ULL << INDEX_BITS) - 1)];
  int shift = (int)sb_max_i64(bit_count - (64 - INDEX_BITS), 0);
  for (int64_t i = 0; i + SHORT_RUN < n; i += SHORT_RUN) {
    uint64_t prefix = (scratch[i].key - low) >> shift;
    if ((scratch[i + SHORT_RUN].key - low) >> shift != prefix) continue;
    int64_t start = i;
    while (start > 0 && (scratch[start - 1].key - low) >> shift == prefix) start--;
    while (i + 1 < n && (scratch[i + 1].key - low) >> shift == prefix) i++;
    sb_radix_sort(scratch + start, items, i + 1 - start);
    i += 1 - SHORT_RUN;
  }
  insertion_sort(items, scratch, n);
}

void sb_radix_sort(sb_sort_item *items, sb_sort_item *scratch, int64_t n) {
  if (n <= SHORT_RUN) {
    insertion_sort(items, items, n);
    return;
  }
  int64_t sorted_count = 1;
  while (sorted_count < n && items[sorted_count - 1].key <= items[sorted_count].key) sorted_count++;
  if (sorted_count == n) return;
  uint64_t low = UINT64_MAX;
  uint64_t high = 0;
  for (int64_t i = 0; i < n; i++) {
    low = items[i].key < low ? items[i].key : low;
    high = items[i].key > high ? items[i].key : high;
  }
  if (n >= MIN_LSD_ITEMS && n <= MAX_LSD_ITEMS && high - low >= 1 << MAX_DIGIT_BITS) {
    sort_by_prefix(items, scratch, n, low, 64 - __builtin_clzll(high - low));
    return;
  }
  int digit_bits = (int)sb_min_i64(MAX_DIGIT_BITS, sb_ceil_log2(n) + 2);
  int shift = (int)sb_max_i64(0, 64 - __builtin_clzll(high - low) - digit_bits);
  int64_t n_digits = (int64_t)((high - low) >> shift) + 1;
  uint32_t next[1 << MAX_DIGIT_BITS];
  memset(next, 0, (size_t)n_digits * sizeof *next);
  for (int64_t i = 0; i < n; i++) next[(items[i].key - low) >> shift]++;
  uint32_t start = 0;
  uint32_t max_count = 0;
  for (int64_t d = 0; d < n_digits; d++) {
    uint32_t count = next[d];
    next[d] = start;
    start += count;
    max_count = count > max_count ? count : max_count;
  }
  for (int64_t i = 0; i < n; i++) scratch[next[(items[i].key - low) >> shift]++] = items[i];
  start = 0;
  for (int64_t d = 0; max_count > SHORT_RUN && d < n_digits; start = next[d++]) {
    if (next[d] - start > SHORT_RUN) sb_radix_sort(scratch + start, items + start, next[d] - start);
  }
  insertion_sort(items, scratch, n);
}
