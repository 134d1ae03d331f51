// Branch-free special functions for the losses, built on sb_exp() and sb_log().
#pragma once

#include "math/exp_log.h"

constexpr double SB_LOG_SQRT_2PI = 0.91893853320467274178;

SB_MATH double sb_clamp(double x, double low, double high) { return sb_min(sb_max(x, low), high); }

SB_MATH double sb_sigmoid(double x) { return 1.0 / (1.0 + sb_exp(-x)); }

// log(1 + x), for x > -1. The second term corrects the rounding error of 1 + x.
SB_MATH double sb_log1p(double x) {
  double u = 1.0 + x;
  return sb_log(u) + (x - (u - 1.0)) / u;
}

// log(gamma(x)) for x >= 1, to 1e-12: Stirling's series, at x + 8 by the recurrence if x < 8.
SB_MATH double sb_log_gamma(double x) {
  double s = sb_min(x, 8.0);
  double product = (s * (s + 1) * (s + 2) * (s + 3)) * ((s + 4) * (s + 5) * (s + 6) * (s + 7));
  double z = x < 8 ? x + 8 : x;
  double r = 1.0 / (z * z);
  double series = (1.0 / 12 - r * (1.0 / 360 - r * (1.0 / 1260 - r * (1.0 / 1680 - r / 1188)))) / z;
  return (z - 0.5) * sb_log(z) - z + SB_LOG_SQRT_2PI + series - sb_log(x < 8 ? product : 1.0);
}

// The log of the standard normal's upper tail at x >= 0, to 1e-14. The polynomial interpolates
// tail * exp(x^2 / 2) * (x + 4) at 21 Chebyshev points of t.
SB_MATH double sb_log_normal_tail(double x) {
  double r = 1.0 / (x + 4);
  double t = (x - 4) * r;
  double t2 = t * t;
  double t4 = t2 * t2;
  double a = (0.7552851304157515 - t * 0.6078966419718681) +
             t2 * (0.38713740074225367 - t * 0.18652185796141585);
  double b = (0.0603965748880597 - t * 0.00754018892903162) +
             t2 * (-0.0034796923049102086 + t * 0.0016308180892672859);
  double c = (0.00013334368793545636 - t * 0.0002310929744463824) +
             t2 * (-1.904814229804895e-06 + t * 3.5138505461191194e-05);
  double d = (7.051936300543404e-07 - t * 5.908306898159286e-06) +
             t2 * (-6.056069728798025e-07 + t * 1.0080583956835582e-06);
  double e = (2.3963891839804533e-07 - t * 1.4718036954206174e-07) +
             t2 * (-5.884165206040181e-08 + t * 1.2871623051440779e-08) +
             t4 * 7.2019340497663655e-09;
  return sb_log((a + t4 * (b + t4 * (c + t4 * (d + t4 * e)))) * r) - 0.5 * x * x;
}
