// The inner loops of histogram building. A core updates about one bin per cycle with any
// instruction set, so the loops are scalar. The bins of a group take 16 KB, and its staged rows are
// read sequentially, so they fit a 32 KB L1 cache.
#include "cpu/histogram_kernels.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "lane 0 must be a word's low byte");

constexpr int LANE_BATCH = 4;
constexpr int MAX_JOINT_RADIX = 16;

typedef uint64_t cell __attribute__((vector_size(CPU_MAX_WIDTH * sizeof(uint64_t)), aligned(8)));

// The value of a row, which stays in a register while it is added to several bins.
typedef struct {
  uint64_t narrow;
  cell wide;
} row_value;

SB_INLINE row_value load_value(const uint64_t *gpairs, int64_t row, int width) {
  if (width == 1) return (row_value){.narrow = gpairs[row]};
  return (row_value){.wide = ((const cell *)gpairs)[row]};
}

SB_INLINE void add_value(uint64_t *bins, size_t index, row_value value, int width) {
  if (width == 1) bins[index] += value.narrow;
  if (width == 2) ((cell *)bins)[index] += value.wide;
}

SB_INLINE void prefetch_rows(cpu_prefetcher *rows) {
  for (int i = 0; i < rows->rows_per_step && rows->next < rows->end; i++, rows->next++) {
    __builtin_prefetch(*rows->next, 0, 2);
    __builtin_prefetch(*rows->next + rows->last_byte, 0, 2);
  }
}

// The distance of a two-byte lane from the start of its row's first word.
SB_INLINE size_t get_u16_offset(size_t lane) {
  return lane / 4 * sizeof(cpu_staged_words) + lane % 4 * sizeof(uint16_t);
}

SB_INLINE size_t load_u16(const uint8_t *bytes) {
  uint16_t value;
  memcpy(&value, bytes, sizeof value);
  return value;
}

// SB_LANES times byte `lane` of `word`. The barriers keep GCC from spilling each lane's address.
SB_INLINE size_t extract_index(uint64_t word, int lane) {
  int shift = (8 * lane + 61) % 64;
  uint64_t rotated = word >> shift | word << (64 - shift);
  __asm__("" : "+r"(rotated));
  return rotated & (size_t)UINT8_MAX * SB_LANES;
}

// Half of the bins are loaded and half are extracted from a register, which balances the load and
// arithmetic units. On Zen 3 an update takes 0.33 ns, and 0.35 or 0.38 ns with either method alone.
SB_INLINE void add_all_lanes(const cpu_group_job *job, int width) {
  const uint64_t *words = *job->words;
  const uint64_t *gpairs = job->gpairs;
  uint64_t *packed = job->packed;
  cpu_prefetcher prefetcher = *job->prefetcher;
  for (const uint64_t *end = words + job->n_rows; words < end;) {
    prefetch_rows(&prefetcher);
#pragma GCC unroll 8
    for (int i = 0; i < CPU_ROW_STEP; i++, words++, gpairs += width) {
      const uint8_t *bytes = (const uint8_t *)words;
      __asm__("" : "+r"(bytes));
      uint64_t word = *words;
      row_value value = load_value(gpairs, 0, width);
#pragma GCC unroll 8
      for (int lane = 0; lane < SB_LANES; lane++) {
        size_t index = lane % 2 ? (size_t)bytes[lane] * SB_LANES : extract_index(word, lane);
        __asm__("" : "+r"(index));
        add_value(packed + (ptrdiff_t)lane * width, index, value, width);
      }
    }
  }
  *job->prefetcher = prefetcher;
}

// A pass over the first `count` of the `active` lanes, whose addresses all fit in registers.
SB_INLINE void add_lane_batch(const cpu_group_job *job, unsigned active, int count, bool is_u16,
                              size_t bin_stride, int width) {
  const uint8_t *in[LANE_BATCH];
  uint64_t *out[LANE_BATCH];
#pragma GCC unroll 4
  for (int j = 0; j < count; j++, active &= active - 1) {
    size_t lane = (size_t)__builtin_ctz(active);
    in[j] = (const uint8_t *)job->words + (is_u16 ? get_u16_offset(lane) : lane);
    out[j] = job->packed + lane * (size_t)width;
  }
  const uint64_t *gpairs = job->gpairs;
  for (int64_t first = 0, n_rows = job->n_rows; first < n_rows; first += CPU_ROW_STEP) {
    prefetch_rows(job->prefetcher);
#pragma GCC unroll 8
    for (int64_t i = 0; i < CPU_ROW_STEP; i++) {
      row_value value = load_value(gpairs, first + i, width);
#pragma GCC unroll 4
      for (int j = 0; j < count; j++) {
        const uint8_t *bytes = in[j] + 8 * (first + i);
        add_value(out[j], (is_u16 ? load_u16(bytes) : *bytes) * bin_stride, value, width);
      }
    }
  }
}

SB_INLINE void add_active_lanes(const cpu_group_job *job, bool is_u16, int width) {
  if (!is_u16 && __builtin_popcount(job->active) > SB_LANES - 2) {
    add_all_lanes(job, width);
    return;
  }
  for (unsigned active = job->active; active;) {
    int count = (int)sb_min_i64(__builtin_popcount(active), LANE_BATCH);
    if (count == 4) add_lane_batch(job, active, 4, is_u16, SB_LANES, width);
    if (count == 3) add_lane_batch(job, active, 3, is_u16, SB_LANES, width);
    if (count == 2) add_lane_batch(job, active, 2, is_u16, SB_LANES, width);
    if (count == 1) add_lane_batch(job, active, 1, is_u16, SB_LANES, width);
    while (count-- > 0) active &= active - 1;
  }
}

// ---- Joint bins. If a group has few bins, `n_digits` adjacent lanes are the digits of one joint
// bin, in base n_bins, and a row updates one bin in each table. The lanes' sums are its margins.

typedef struct {
  int n_digits, n_tables;
  int64_t radix, n_bins;
  uint64_t multiplier;  // byte i of word * multiplier has lane i - d as digit d, with no carries
} joint_layout;

SB_INLINE joint_layout plan_joint_bins(int64_t radix) {
  int n_digits = radix <= 2 ? 8 : radix <= 4 ? 4 : radix <= 6 ? 3 : 2;
  joint_layout layout = {n_digits, (int)sb_ceil_div(SB_LANES, n_digits), radix, .n_bins = 1};
  for (int d = 0; d < n_digits; d++, layout.n_bins *= radix)
    layout.multiplier |= (uint64_t)layout.n_bins << 8 * d;
  return layout;
}

SB_INLINE int get_last_lane(int table, int n_digits) {
  return (int)sb_min_i64((table + 1) * n_digits - 1, SB_LANES - 1);
}

// Spare tables are copies that consecutive rows alternate between, so that they do not wait for
// each other's stores.
SB_INLINE void add_joint_bins(const cpu_group_job *job, uint64_t multiplier, int n_digits,
                              int width) {
  const int n_tables = (int)sb_ceil_div(SB_LANES, n_digits);
  const uint64_t *words = *job->words;
  const uint64_t *gpairs = job->gpairs;
  uint64_t *joint = job->joint;
  for (int64_t first = 0, n_rows = job->n_rows; first < n_rows; first += CPU_ROW_STEP) {
    prefetch_rows(job->prefetcher);
#pragma GCC unroll 8
    for (int i = 0; i < CPU_ROW_STEP; i++) {
      uint64_t bins = words[first + i] * multiplier;
      row_value value = load_value(gpairs, first + i, width);
#pragma GCC unroll 4
      for (int t = 0; t < n_tables; t++) {
        size_t index = (bins >> 8 * get_last_lane(t, n_digits) & UINT8_MAX) * CPU_JOINT_TABLES;
        ptrdiff_t table = t + i % (CPU_JOINT_TABLES / n_tables) * n_tables;
        add_value(joint + table * width, index, value, width);
      }
    }
  }
}

// Sums the tables over their lowest digit, in place, and over all other digits into `margins`.
SB_INLINE void reduce_digit(uint64_t *joint, int64_t n_bins, int64_t radix, int width,
                            uint64_t margins[][CPU_JOINT_TABLES * CPU_MAX_WIDTH]) {
  typedef uint64_t table_words __attribute__((vector_size(8 * CPU_JOINT_TABLES), aligned(8)));
  for (int w = 0; w < width; w++) {
    table_words *bins = (table_words *)joint + w;
    for (int64_t digit = 0; digit < radix; digit++) {
      table_words sum = {};
      for (int64_t bin = digit; bin < n_bins; bin += radix) sum += bins[bin * width];
      ((table_words *)margins[digit])[w] = sum;
    }
    for (int64_t bin = 0, high = 0; bin < n_bins; high++) {
      table_words sum = {};
      for (int64_t end = bin + radix; bin < end; bin++) {
        sum += bins[bin * width];
        bins[bin * width] = (table_words){};
      }
      bins[high * width] = sum;
    }
  }
}

SB_INLINE void add_margins(const cpu_group_job *job, joint_layout layout, int width) {
  uint64_t margins[MAX_JOINT_RADIX][CPU_JOINT_TABLES * CPU_MAX_WIDTH];
  int n_used = CPU_JOINT_TABLES / layout.n_tables * layout.n_tables;
  for (int d = 0; d < layout.n_digits; d++, layout.n_bins /= layout.radix) {
    reduce_digit(job->joint, layout.n_bins, layout.radix, width, margins);
    for (int table = 0, t = 0; table < n_used; table++, t = t + 1 < layout.n_tables ? t + 1 : 0) {
      int lane = get_last_lane(t, layout.n_digits) - d;
      for (int64_t bin = 0; lane >= t * layout.n_digits && bin < layout.radix; bin++) {
        add_value(job->packed, (size_t)(bin * SB_LANES + lane),
                  load_value(margins[bin], table, width), width);
      }
    }
  }
  memset(job->joint, 0, sizeof(uint64_t) * CPU_JOINT_TABLES * (size_t)width);
}

// Returns false if the margins would cost more than the joint bins save.
SB_INLINE bool try_joint_bins(const cpu_group_job *job, int width) {
  if (job->group->n_bins > MAX_JOINT_RADIX) return false;
  joint_layout layout = plan_joint_bins(job->group->n_bins);
  int64_t n_saved = (int64_t)job->n_rows * (__builtin_popcount(job->active) - layout.n_tables);
  if (n_saved < 4 * layout.n_bins + 200) return false;
  if (layout.n_digits == 8) add_joint_bins(job, layout.multiplier, 8, width);
  if (layout.n_digits == 4) add_joint_bins(job, layout.multiplier, 4, width);
  if (layout.n_digits == 3) add_joint_bins(job, layout.multiplier, 3, width);
  if (layout.n_digits == 2) add_joint_bins(job, layout.multiplier, 2, width);
  add_margins(job, layout, width);
  return true;
}

// ---- Dispatch

SB_INLINE void add_group(const cpu_group_job *job, int width) {
  if (job->group->n_lanes == 1) {
    add_lane_batch(job, 1, 1, true, 1, width);
  } else if (job->group->storage == SB_DENSE_U16) {
    add_active_lanes(job, true, width);
  } else if (!try_joint_bins(job, width)) {
    add_active_lanes(job, false, width);
  }
}

SB_INLINE void accumulate_group(void *argument, int64_t, int, sb_simd) {
  const cpu_group_job *job = argument;
  job->width == 1 ? add_group(job, 1) : add_group(job, 2);
}
SB_VARIANTS(accumulate_group);

void cpu_accumulate_group(sb_simd simd, cpu_group_job *job) {
  accumulate_group_for[simd](job, 0, 0);
}

SB_INLINE void add_sparse_rows(const sb_page *page, const uint32_t *rows, const uint64_t *gpairs,
                               int n, int width, uint32_t first_bin, uint64_t *packed) {
  constexpr int LOOKAHEAD = 16;
  const int64_t *row_start = page->row_start;
  const uint32_t *entries = page->entries;
  for (int i = 0; i < n; i++) {
    __builtin_prefetch(&row_start[rows[sb_min_i64(i + 2 * LOOKAHEAD, n - 1)]]);
    const uint32_t *next = entries + row_start[rows[sb_min_i64(i + LOOKAHEAD, n - 1)]];
    __builtin_prefetch(next);
    __builtin_prefetch(next + 16);
    __builtin_prefetch(next + 32);
    row_value value = load_value(gpairs, i, width);
    const uint32_t *end = entries + row_start[rows[i] + 1];
#pragma GCC unroll 2
    for (const uint32_t *entry = entries + row_start[rows[i]]; entry < end; entry++)
      add_value(packed, *entry - first_bin, value, width);
  }
}

void cpu_accumulate_sparse(const sb_page *page, const uint32_t *rows, const uint64_t *gpairs, int n,
                           int width, uint32_t first_bin, uint64_t *packed) {
  width == 1 ? add_sparse_rows(page, rows, gpairs, n, 1, first_bin, packed)
             : add_sparse_rows(page, rows, gpairs, n, 2, first_bin, packed);
}
