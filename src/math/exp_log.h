// exp and log, accurate to 2 ulp. The C library's results differ between platforms.
#pragma once

#include "math/fixed_point.h"

// log(2) in two parts; the first has few enough bits that its multiples are exact.
constexpr double SB_LN2_HIGH = 6.93147180369123816490e-01;
constexpr double SB_LN2_LOW = 1.90821492927058770002e-10;

// Clamps x to [-690, 690], so that the result is neither infinite nor subnormal, which is slow.
SB_MATH double sb_exp(double x) {
  x = sb_min(690.0, sb_max(-690.0, x));
  double quotient = x * 1.4426950408889634;
  double k = (quotient + SB_ROUND_BIAS) - SB_ROUND_BIAS;
  double r = (x - k * SB_LN2_HIGH) - k * SB_LN2_LOW;
  // The Taylor series to r^13, grouped by Estrin's scheme to shorten the dependency chains.
  double r2 = r * r;
  double r4 = r2 * r2;
  double a = (1.0 / 2 + r * (1.0 / 6)) + r2 * (1.0 / 24 + r * (1.0 / 120));
  double b = (1.0 / 720 + r * (1.0 / 5040)) + r2 * (1.0 / 40320 + r * (1.0 / 362880));
  double c =
      (1.0 / 3628800 + r * (1.0 / 39916800)) + r2 * (1.0 / 479001600 + r * (1.0 / 6227020800.0));
  return (1.0 + (r + r2 * (a + r4 * (b + r4 * c)))) * sb_pow2(sb_round(quotient));
}

// For positive, finite, normal x.
SB_MATH double sb_log(double x) {
  // x = m * 2^k with m between sqrt(1/2) and sqrt(2).
  constexpr uint64_t sqrt_half = 0x3FE6A09E667F3BCDULL;
  uint64_t shifted = sb_to_bits(x) + (sb_to_bits(1.0) - sqrt_half);
  double k = sb_from_bits(sb_to_bits(SB_ROUND_BIAS) + (shifted >> 52)) - (SB_ROUND_BIAS + 1023);
  double f = sb_from_bits((shifted & 0xFFFFFFFFFFFFFULL) + sqrt_half) - 1.0;
  // log(1 + f) = 2 atanh(s), and 2s = f - sf.
  double s = f / (2.0 + f);
  double z = s * s;
  double z2 = z * z;
  double z4 = z2 * z2;
  double a = (2.0 / 3 + z * (2.0 / 5)) + z2 * (2.0 / 7 + z * (2.0 / 9));
  double b = (2.0 / 11 + z * (2.0 / 13)) + z2 * (2.0 / 15 + z * (2.0 / 17));
  double tail = z * (a + z4 * (b + z4 * (2.0 / 19 + z * (2.0 / 21))));
  return k * SB_LN2_HIGH + (f - (s * (f - tail) - k * SB_LN2_LOW));
}
