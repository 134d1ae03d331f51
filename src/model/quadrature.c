// Newton's method on the Legendre polynomial, from Tricomi's estimate of each root.
#include "model/quadrature.h"

// The estimate has two correct digits, and each Newton step doubles that.
enum { NEWTON_STEPS = 5, COSINE_TERMS = 14 };

// Taylor series for x in [0, pi]. The last bit of libm's cos() differs between platforms.
static double compute_cos(double x) {
  double sum = 1;
  for (int k = COSINE_TERMS; k > 0; k--) sum = 1 - sum * x * x / (2 * k * (2 * k - 1));
  return sum;
}

static double evaluate_legendre(int n, double x, double *derivative) {
  double previous = 1;
  double value = x;
  for (int k = 2; k <= n; k++) {
    double next = ((2 * k - 1) * x * value - (k - 1) * previous) / k;
    previous = value;
    value = next;
  }
  *derivative = n * (previous - x * value) / ((1 - x) * (1 + x));
  return value;
}

void sb_gauss_legendre(int n, double *points, double *weights) {
  for (int i = 0; i < n; i++) {
    double x = compute_cos(3.141592653589793 * (i + 0.75) / (n + 0.5));
    double derivative = 1;
    for (int step = 0; step < NEWTON_STEPS; step++) {
      double value = evaluate_legendre(n, x, &derivative);
      x -= value / derivative;
    }
    evaluate_legendre(n, x, &derivative);
    points[i] = (1 - x) / 2;
    weights[i] = 1 / ((1 - x) * (1 + x) * derivative * derivative);
  }
}
