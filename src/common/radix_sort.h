// A stable radix sort of 64-bit keys, on one thread.
#pragma once

#include <stdint.h>

typedef struct {
  uint64_t key;
  int64_t payload;
} sb_sort_item;

// `scratch` has capacity for n items, and n < 2^32.
void sb_radix_sort(sb_sort_item *items, sb_sort_item *scratch, int64_t n);
