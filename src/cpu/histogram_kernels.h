// The inner loops of histogram building, which add packed gradient pairs to bins. A row's value and
// a bin each have `width` packed words: one, or two for two channels (limbs or row counts).
#pragma once

#include "common/thread_pool.h"
#include "data/binned_matrix.h"

constexpr int CPU_MAX_WIDTH = 2;
constexpr int CPU_CHUNK_ROWS = 1024;
constexpr int CPU_ROW_STEP = 8;  // the dense kernels take a multiple of this many rows
constexpr int CPU_JOINT_TABLES = 4;

// Eight bytes of each row of a chunk. The padding puts consecutive arrays in different cache sets.
typedef uint64_t cpu_staged_words[CPU_CHUNK_ROWS + 8];

// Rows that are staged next. Prefetching a few in each step hides the latency of memory.
typedef struct {
  const uint8_t *const *next, *const *end;
  int rows_per_step;
  int64_t last_byte;  // of a row; it may be in the next cache line
} cpu_prefetcher;

// Adds the `active` lanes of a dense group, and possibly others, to `packed`.
typedef struct {
  const sb_feature_group *group;
  unsigned active;
  const cpu_staged_words *words;  // one array, or two for a group of two-byte bins
  const uint64_t *gpairs;
  int n_rows, width;
  cpu_prefetcher *prefetcher;
  uint64_t *joint;  // [joint bin][table][width]; zero between calls
  uint64_t *packed;
} cpu_group_job;

void cpu_accumulate_group(sb_simd simd, cpu_group_job *job);

// Adds n rows of a page's sparse tile. packed[0] is histogram bin `first_bin`.
void cpu_accumulate_sparse(const sb_page *page, const uint32_t *rows, const uint64_t *gpairs, int n,
                           int width, uint32_t first_bin, uint64_t *packed);
