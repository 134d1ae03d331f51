// Branch-free binary search, scalar and AVX-512. search_sorted_avx2.c has the AVX2 search.
#include "data/search_sorted.h"

#ifdef __x86_64__
#include <immintrin.h>

enum { LANES = 16, TREE_LEVELS = 8, MIN_VECTOR_VALUES = 128 };

// Builds the search tree. Level l has the 2^l cuts that step l can probe, padded with NaN. Returns
// false if a cut is not a float32 value.
SB_AVX512 static bool build_tree(const double *cuts, int32_t n_cuts, int n_levels,
                                 float tree[][1 << (TREE_LEVELS - 1)]) {
  bool exact = true;
  for (int level = 0; level < n_levels; level++) {
    int step = 1 << (n_levels - 1 - level);
    for (int j = 0; j < sb_max_i64(1 << level, LANES); j++) {
      int index = (2 * j + 1) * step - 1;
      tree[level][j] = index < n_cuts ? (float)cuts[index] : NAN;
      exact &= index >= n_cuts || tree[level][j] == cuts[index];
    }
  }
  return exact;
}

SB_AVX512 SB_INLINE __m512 lookup_32(const float *table, __m512i index) {
  return _mm512_permutex2var_ps(_mm512_loadu_ps(table), index, _mm512_loadu_ps(table + LANES));
}

SB_AVX512 SB_INLINE __m512 lookup_64(const float *table, __m512i index) {
  return _mm512_mask_blend_ps(_mm512_test_epi32_mask(index, _mm512_set1_epi32(32)),
                              lookup_32(table, index), lookup_32(table + 32, index));
}

SB_AVX512 SB_INLINE __m512 lookup(const float *table, int level, __m512i index) {
  if (level <= 4) return _mm512_permutexvar_ps(index, _mm512_loadu_ps(table));
  if (level == 5) return lookup_32(table, index);
  if (level == 6) return lookup_64(table, index);
  return _mm512_mask_blend_ps(_mm512_test_epi32_mask(index, _mm512_set1_epi32(64)),
                              lookup_64(table, index), lookup_64(table + 64, index));
}

// Searches 16 values at a time with the tree in registers, six times as fast as the scalar search.
// Rounding a value down to float32 preserves its order against a float32 cut. Returns the number of
// values processed.
SB_AVX512 static int search_avx512(const double *cuts, int32_t n_cuts, const double *values, int n,
                                   int32_t *counts) {
  float tree[TREE_LEVELS][1 << (TREE_LEVELS - 1)];
  int n_levels = sb_ceil_log2(n_cuts + 1);
  if (n_levels > TREE_LEVELS || !build_tree(cuts, n_cuts, n_levels, tree)) return 0;
  int i = 0;
  for (; i + LANES <= n; i += LANES) {
    enum { ROUND_DOWN = _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC };
    __builtin_prefetch(values + i + 256);
    __builtin_prefetch(values + i + 264);
    __m256 low = _mm512_cvt_roundpd_ps(_mm512_loadu_pd(values + i), ROUND_DOWN);
    __m256 high = _mm512_cvt_roundpd_ps(_mm512_loadu_pd(values + i + LANES / 2), ROUND_DOWN);
    __m512 x = _mm512_insertf32x8(_mm512_castps256_ps512(low), high, 1);
    __m512i index = _mm512_setzero_si512();
#pragma GCC unroll 8
    for (int level = 0; level < TREE_LEVELS; level++) {
      if (level >= n_levels) break;
      __mmask16 above = _mm512_cmp_ps_mask(x, lookup(tree[level], level, index), _CMP_GE_OQ);
      index = _mm512_add_epi32(index, index);
      index = _mm512_mask_add_epi32(index, above, index, _mm512_set1_epi32(1));
    }
    _mm512_storeu_si512(counts + i, index);
  }
  return i;
}
#endif

// Searches `width` values in lockstep, so that their loads overlap.
SB_INLINE void search_lockstep(const double *cuts, int32_t n_cuts, const double *values, int width,
                               int32_t *counts) {
  int64_t index[8] = {};
  for (int64_t n = n_cuts; n > 1; n -= n / 2) {
    int64_t half = n / 2;
    const double *probe = cuts + half - 1;
#pragma GCC unroll 8
    for (int i = 0; i < width; i++) index[i] += -(int64_t)(values[i] >= probe[index[i]]) & half;
  }
#pragma GCC unroll 8
  for (int i = 0; i < width; i++) counts[i] = (int32_t)index[i] + (values[i] >= cuts[index[i]]);
}

void sb_search_sorted([[maybe_unused]] sb_simd simd, const double *cuts, int32_t n_cuts,
                      const double *values, int n, int32_t *counts) {
  if (n_cuts == 0) {
    memset(counts, 0, (size_t)n * sizeof *counts);
    return;
  }
  int i = 0;
#ifdef __x86_64__
  if (simd == SB_SIMD_AVX512 && n >= MIN_VECTOR_VALUES) {
    i = search_avx512(cuts, n_cuts, values, n, counts);
  }
  if (simd >= SB_SIMD_AVX2 && i == 0) i = sb_search_sorted_avx2(cuts, n_cuts, values, n, counts);
#endif
  for (; i + 8 <= n; i += 8) search_lockstep(cuts, n_cuts, values + i, 8, counts + i);
  for (; i < n; i++) search_lockstep(cuts, n_cuts, values + i, 1, counts + i);
}
