// Counter-based random numbers: a hash of the seed, a stream and a counter. There is no generator
// state, so no draw depends on the device, the threads or earlier draws.
#pragma once

#include "math/scalar.h"

typedef enum {
  SB_RNG_SKETCH = 1,
  SB_RNG_ROWS,
  SB_RNG_TREE,
  SB_RNG_LEVEL,
  SB_RNG_NODE,
  SB_RNG_PAIRS,
  SB_RNG_DROPOUT,
  SB_RNG_FOLDS
} sb_rng_stream;

// Hashes `counter` into `key`, with the mixing constants of SplitMix64.
constexpr uint64_t SB_HASH_STEP = 0x9E3779B97F4A7C15ULL;
SB_MATH uint64_t sb_hash(uint64_t key, uint64_t counter) {
  uint64_t z = key + (counter + 1) * SB_HASH_STEP;
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9ULL;
  z = (z ^ z >> 27) * 0x94D049BB133111EBULL;
  return z ^ z >> 31;
}

// The key whose counter 0 draws what counter `first` draws under `key`.
SB_MATH uint64_t sb_advance_key(uint64_t key, int64_t first) {
  return key + (uint64_t)first * SB_HASH_STEP;
}

SB_MATH uint64_t sb_make_rng_key(uint64_t seed, sb_rng_stream stream, int64_t round) {
  return sb_hash(sb_hash(sb_hash(0, seed), stream), (uint64_t)round);
}

// Strictly between 0 and 1.
SB_MATH double sb_draw_uniform(uint64_t key, uint64_t counter) {
  return ((double)(int64_t)(sb_hash(key, counter) >> 12) + 0.5) * 0x1p-52;
}

// An integer in [0, n), for n < 2^32.
SB_MATH int64_t sb_draw_index(uint64_t key, uint64_t counter, int64_t n) {
  return (int64_t)((sb_hash(key, counter) >> 32) * (uint64_t)n >> 32);
}

// A sample of rows: those whose 32-bit draw is under `threshold`.
typedef struct {
  uint64_t key, threshold;
} sb_row_sample;

constexpr uint64_t SB_ALL_ROWS = (uint64_t)1 << 32;

// The smallest threshold that gives at least `probability`.
SB_MATH uint64_t sb_get_sample_threshold(double probability) {
  return (uint64_t)(int64_t)ceil(sb_min(probability, 1.0) * (double)SB_ALL_ROWS);
}

SB_MATH bool sb_is_row_sampled(sb_row_sample sample, int64_t row) {
  return sb_hash(sample.key, (uint64_t)row) >> 32 < sample.threshold;
}
