// Nearly all values of a column with few distinct ones are already in the set. Branch-free filters
// discard those, a block at a time, so that only the remainder is probed.
#include "data/distinct_values.h"

#include "data/index_selection.h"

constexpr int BLOCK_VALUES = 256;
// Comparing a block with this many values takes as long as hashing it.
constexpr int MAX_COMPARED_VALUES = 8;

// Never 0. Both zeros and NaN have one key.
SB_INLINE uint64_t get_value_key(double x) { return ~sb_to_bits(fabs(x) > 0 ? x : 0.0); }

// In 32-bit arithmetic, which vectorises.
SB_INLINE uint32_t get_home_slot(sb_value_set set, uint64_t key) {
  uint32_t hash = (uint32_t)(key ^ key >> 32) * 0x85EBCA6BU;
  return (hash ^ hash >> 15) * 0x9E3779B1U >> (32 - set.bits);
}

// Returns the slot that holds `key`, or the empty slot where it belongs.
SB_INLINE uint64_t *find_slot(sb_value_set set, uint64_t key) {
  uint32_t slot = get_home_slot(set, key);
  while (set.slots[slot] != key && set.slots[slot] != 0) slot = (slot + 1) & ((1U << set.bits) - 1);
  return &set.slots[slot];
}

sb_value_set sb_create_value_set(sb_context *ctx, int64_t max_count) {
  int bits = sb_ceil_log2(8 * (max_count + 1));
  sb_value_set set = {SB_ZEROS(ctx, uint64_t, (int64_t)1 << bits), bits};
  if (set.slots) *find_slot(set, get_value_key(0)) = get_value_key(0);
  return set;
}

void sb_load_value_set(sb_value_set set, const sb_column_summary *column) {
  for (int64_t i = 0; i < column->n_values; i++)
    *find_slot(set, get_value_key(column->values[i])) = get_value_key(column->values[i]);
}

// Removes in reverse order of insertion, so that linear probing still finds each key.
void sb_clear_value_set(sb_value_set set, const sb_column_summary *column) {
  for (int64_t i = column->n_values; i-- > 0;)
    *find_slot(set, get_value_key(column->values[i])) = 0;
}

SB_INLINE bool has_new_value(const sb_column_summary *column, const double *values, int count) {
  int64_t new_count = 0;
#pragma omp simd reduction(+ : new_count)
  for (int i = 0; i < count; i++) new_count += fabs(values[i]) > 0 ? 1 : 0;
  for (int64_t k = 0; k < column->n_values && new_count > 0; k++) {
    double known = column->values[k];
#pragma omp simd reduction(+ : new_count)
    for (int i = 0; i < count; i++) new_count += values[i] == known ? -1 : 0;
  }
  return new_count > 0;
}

// Selects the indices of the values that are not in their home slots.
SB_INLINE int select_candidates(sb_value_set set, const double *values, int count, int *selected) {
  uint64_t keys[BLOCK_VALUES];
  uint32_t slots[BLOCK_VALUES];
  SB_SIMD for (int i = 0; i < count; i++) {
    keys[i] = get_value_key(values[i]);
    slots[i] = get_home_slot(set, keys[i]);
  }
  uint8_t is_candidate[BLOCK_VALUES];
#pragma GCC unroll 8
  for (int i = 0; i < count; i++) is_candidate[i] = set.slots[slots[i]] != keys[i];
  return sb_select_indices(is_candidate, count, 1, selected);
}

typedef struct {
  sb_value_set set;
  const sb_value_run *run;
  const int64_t *weights;
  sb_column_summary *column;
} insertion_job;

SB_INLINE void insert_run(void *argument, int64_t, int, sb_simd) {
  const insertion_job job = *(const insertion_job *)argument;
  sb_column_summary *column = job.column;
  for (int first = 0; first < job.run->n && column->n_values < column->capacity;
       first += BLOCK_VALUES) {
    const double *values = job.run->values + first;
    int count = (int)sb_min_i64(BLOCK_VALUES, job.run->n - first);
    if (column->n_values <= MAX_COMPARED_VALUES && !has_new_value(column, values, count)) continue;
    int selected[BLOCK_VALUES];
    count = select_candidates(job.set, values, count, selected);
    for (int i = 0; i < count && column->n_values < column->capacity; i++) {
      uint64_t key = get_value_key(values[selected[i]]);
      uint64_t *slot = find_slot(job.set, key);
      if (*slot == key) continue;
      if (job.weights && job.weights[sb_get_run_row(job.run, first + selected[i])] == 0) continue;
      *slot = key;
      column->values[column->n_values++] = values[selected[i]];
    }
  }
}
SB_VARIANTS(insert_run);

void sb_add_distinct_values(sb_simd simd, sb_value_set set, const sb_value_run *run,
                            const int64_t *weights, sb_column_summary *column) {
  insert_run_for[simd](&(insertion_job){set, run, weights, column}, 0, 0);
}
