// Upper-bound search of many values in ascending cuts.
#pragma once

#include "common/thread_pool.h"

// For each of n values, counts the `cuts` that are <= the value; zero for NaN.
void sb_search_sorted(sb_simd simd, const double *cuts, int32_t n_cuts, const double *values, int n,
                      int32_t *counts);

#ifdef __x86_64__
// Searches a prefix of `values`, and returns its length: zero if the scalar search is faster.
int sb_search_sorted_avx2(const double *cuts, int32_t n_cuts, const double *values, int n,
                          int32_t *counts);
#endif
