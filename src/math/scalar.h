// Scalar helpers for all of math/. These headers compile as C for the CPU and as CUDA for the GPU,
// and use only operations that IEEE 754 rounds correctly, so both give the same bits.
#pragma once

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

// A backend may define these four before it includes any header.
#ifndef SB_MATH
#define SB_MATH static inline __attribute__((always_inline))
// Functions over rows take at most this many per call.
#define SB_BLOCK 256
// Marks a loop whose iterations are independent.
#define SB_SIMD _Pragma("omp simd")
// Adds to a 64-bit integer that other threads add to as well.
#define SB_ATOMIC_ADD(to, value) __atomic_fetch_add(to, value, __ATOMIC_RELAXED)
#endif

SB_MATH uint64_t sb_to_bits(double x) {
  uint64_t bits;
  memcpy(&bits, &x, sizeof bits);
  return bits;
}

SB_MATH double sb_from_bits(uint64_t bits) {
  double x;
  memcpy(&x, &bits, sizeof x);
  return x;
}

// All bits set if `condition`, else none. GCC turns an AND with the integer form into a 64-bit
// multiplication, which NEON lacks, so a loop would stay scalar there.
SB_MATH uint64_t sb_to_mask(bool condition) {
#ifdef __aarch64__
  return sb_to_bits(condition ? sb_from_bits(UINT64_MAX) : 0.0);
#else
  return condition ? UINT64_MAX : 0;
#endif
}

// isnan() as a comparison, which vectorises with every C library.
SB_MATH bool sb_is_nan(double x) { return x != x; }  // NOLINT(misc-redundant-expression)

SB_MATH double sb_max(double a, double b) { return a > b ? a : b; }
SB_MATH double sb_min(double a, double b) { return a < b ? a : b; }
SB_MATH int64_t sb_max_i64(int64_t a, int64_t b) { return a > b ? a : b; }
SB_MATH int64_t sb_min_i64(int64_t a, int64_t b) { return a < b ? a : b; }
SB_MATH int64_t sb_ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
SB_MATH int64_t sb_round_up(int64_t a, int64_t b) { return sb_ceil_div(a, b) * b; }

// The smallest k with 2^k >= n.
SB_MATH int sb_ceil_log2(int64_t n) {
  int k = 0;
  while (((int64_t)1 << k) < n) k++;
  return k;
}

// 2^k, for k from -1022 to 1023.
SB_MATH double sb_pow2(int64_t k) { return sb_from_bits((uint64_t)(k + 1023) << 52); }

// The bits of |x|. They order as |x| does, with NaN last, so an integer maximum loses no NaN.
SB_MATH int64_t sb_abs_bits(double x) { return (int64_t)(sb_to_bits(x) & INT64_MAX); }

// An integer that orders as x does, for sorting. Both zeros get one key.
SB_MATH uint64_t sb_to_sort_key(double x) {
  uint64_t bits = sb_to_bits(x + 0.0);
  return bits ^ ((uint64_t)((int64_t)bits >> 63) | (uint64_t)1 << 63);
}

SB_MATH double sb_from_sort_key(uint64_t key) {
  return sb_from_bits(key >> 63 ? key ^ (uint64_t)1 << 63 : ~key);
}

SB_MATH bool sb_has_bit(const uint8_t *set, uint64_t i) { return set[i >> 3] >> (i & 7) & 1; }
SB_MATH void sb_set_bit(uint8_t *set, uint64_t i) { set[i >> 3] |= (uint8_t)(1U << (i & 7)); }
