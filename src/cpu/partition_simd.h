// Partitions rows to the two ends of a range, by one flag per row.
#pragma once

#include "common/thread_pool.h"

// The part of an output range that is not yet written.
typedef struct {
  uint32_t *front, *end;
} cpu_free_range;

// Writes rows with flag 1 to the front of `range` and rows with flag 0 to its end, keeping adjacent
// rows close together. `range` must hold at least n rows. Returns its unwritten part.
cpu_free_range cpu_partition_flagged(sb_simd simd, const uint32_t *rows, const uint8_t *flags,
                                     int n, cpu_free_range range);
