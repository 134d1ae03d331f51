// Fixed-point arithmetic. Integer addition is associative, so sums over rows can take any order.
#pragma once

#include "math/scalar.h"

// Adding 1.5 * 2^52 leaves the nearest integer in a double's low bits, in any instruction set.
constexpr double SB_ROUND_BIAS = 0x1.8p52;

// The nearest integer to x, for |x| <= 2^51.
SB_MATH int64_t sb_round(double x) {
  return (int64_t)(sb_to_bits(x + SB_ROUND_BIAS) - sb_to_bits(SB_ROUND_BIAS));
}

// The bits that each of n_rows terms may have, so that twice their sum fits in 64 bits.
SB_MATH int sb_get_term_bits(int64_t n_rows) {
  return (int)sb_min_i64(50, 61 - sb_ceil_log2(n_rows));
}

// The power of two that scales `max_abs` into [2^(bits - 1), 2^bits).
SB_MATH double sb_get_scale(double max_abs, int bits) {
  int64_t exponent = (sb_abs_bits(max_abs) >> 52) - 1022;
  return sb_pow2(bits - sb_max_i64(exponent, -900));
}

// ---- Full-precision sums, for leaves, intercepts and metrics: two limbs, 60 to 100 bits per term.

typedef struct {
  int64_t high, low;
} sb_sum;

typedef struct {
  double high, low;
} sb_sum_scale;

SB_MATH sb_sum_scale sb_get_sum_scale(double max_abs, int bits) {
  sb_sum_scale scale = {sb_get_scale(max_abs, bits), sb_pow2(bits)};
  return scale;
}

SB_MATH int64_t sb_get_high_limb(double x, sb_sum_scale scale) { return sb_round(x * scale.high); }

SB_MATH int64_t sb_get_low_limb(double x, sb_sum_scale scale) {
  double scaled = x * scale.high;
  return sb_round((scaled - ((scaled + SB_ROUND_BIAS) - SB_ROUND_BIAS)) * scale.low);
}

SB_MATH void sb_sum_add(sb_sum *sum, double x, sb_sum_scale scale) {
  sum->high += sb_get_high_limb(x, scale);
  sum->low += sb_get_low_limb(x, scale);
}

SB_MATH void sb_sum_merge(sb_sum *sum, sb_sum other) {
  sum->high += other.high;
  sum->low += other.low;
}

SB_MATH double sb_sum_to_double(sb_sum sum, sb_sum_scale scale) {
  return ((double)sum.high + (double)sum.low / scale.low) / scale.high;
}

// The fixed point for summing n terms. `max_abs` is their maximum sb_abs_bits().
SB_MATH sb_sum_scale sb_get_terms_scale(int64_t max_abs, int64_t n) {
  return sb_get_sum_scale(sb_from_bits((uint64_t)max_abs), sb_get_term_bits(n));
}

SB_MATH double sb_terms_to_double(sb_sum sum, int64_t max_abs, int64_t n) {
  if (max_abs >= sb_abs_bits(INFINITY)) return INFINITY;
  return sb_sum_to_double(sum, sb_get_terms_scale(max_abs, n));
}

// ---- Quantized gradients, for histograms. A gradient pair is split into limbs of 18 bits, and
// each limb takes one pass of the same kernel. Nearly all data needs one limb.

constexpr int SB_LIMB_BITS = 18;
constexpr int SB_MAX_LIMBS = 3;
// A 32-bit partial sum under 2^30 can take this many more rows.
constexpr int SB_FLUSH_ROWS = 1 << (30 - SB_LIMB_BITS);

typedef struct {
  int64_t g, h;
  int64_t rows;  // zero unless min_child_rows needs counts
} sb_stats;

SB_MATH sb_stats sb_stats_add(sb_stats a, sb_stats b) {
  sb_stats sum = {a.g + b.g, a.h + b.h, a.rows + b.rows};
  return sum;
}

SB_MATH sb_stats sb_stats_sub(sb_stats a, sb_stats b) {
  sb_stats difference = {a.g - b.g, a.h - b.h, a.rows - b.rows};
  return difference;
}

// At least 1, so that a hessian sum is zero only for an empty set of rows.
SB_MATH int64_t sb_quantize_hessian(double h, double scale) {
  return sb_max_i64(sb_round(h * scale), 1);
}

// One limb of g in the high word, signed, and of h in the low word. Packed pairs add as integers.
SB_MATH uint64_t sb_pack_gpair(int64_t g, int64_t h, int limb, int n_limbs) {
  int64_t mask = limb == n_limbs - 1 ? -1 : (1 << SB_LIMB_BITS) - 1;
  int shift = limb * SB_LIMB_BITS;
  return ((uint64_t)(g >> shift & mask) << 32) + (uint64_t)(h >> shift & mask);
}

SB_MATH int64_t sb_unpack_g(uint64_t gpair) { return (int64_t)gpair >> 32; }
SB_MATH int64_t sb_unpack_h(uint64_t gpair) { return (int64_t)(gpair & UINT32_MAX); }

// Non-zero if either half could overflow within the next SB_FLUSH_ROWS rows.
SB_MATH uint64_t sb_needs_flush(uint64_t gpair) {
  return (gpair + ((uint64_t)1 << 62)) & ((uint64_t)1 << 63 | (uint64_t)1 << 31);
}
