// Gauss-Legendre quadrature, with the same bits on every platform.
#pragma once

// Computes n points in (0, 1) and their weights, exact for polynomials of degree below 2n.
void sb_gauss_legendre(int n, double *points, double *weights);
