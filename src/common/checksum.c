// Each step is a bijection of its lane, so a change to any single word changes the checksum.
#include "common/checksum.h"

#include "common/thread_pool.h"
#include "math/random.h"

enum { LANES = 8, STRIDE = LANES * sizeof(uint64_t) };

SB_INLINE void update_lanes(uint64_t *lanes, const uint8_t *bytes) {
#pragma GCC unroll 8
  for (size_t l = 0; l < LANES; l++) {
    uint64_t word;
    memcpy(&word, bytes + l * sizeof word, sizeof word);
    word = (lanes[l] ^ word) * 0x9E3779B97F4A7C15ULL;
    lanes[l] = word << 29 | word >> 35;
  }
}

uint64_t sb_checksum(uint64_t seed, const void *memory, int64_t bytes) {
  const uint8_t *from = memory;
  uint64_t lanes[LANES] = {};
  uint8_t tail[STRIDE] = {};
  int64_t body_bytes = bytes / STRIDE * STRIDE;
  for (int64_t offset = 0; offset < body_bytes; offset += STRIDE)
    update_lanes(lanes, from + offset);
  if (bytes > body_bytes) memcpy(tail, from + body_bytes, (size_t)(bytes - body_bytes));
  update_lanes(lanes, tail);
  for (int l = 0; l < LANES; l++) seed = sb_hash(seed, lanes[l]);
  return sb_hash(seed, (uint64_t)bytes);
}
