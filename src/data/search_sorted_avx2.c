// Upper-bound search in float32 with AVX2, without gathers. The top levels of a binary tree are
// permuted in registers, for eight values at once. Each further stage resolves three levels, by
// comparing one value with a node of eight cuts.
//
// Values and cuts are rounded down, which preserves `value >= cut`. It also preserves `value < cut`
// if the cut is a float32 value; otherwise the results are verified in double precision.
#include "data/search_sorted.h"

#ifdef __x86_64__
#include <immintrin.h>

#include "math/scalar.h"

enum {
  LANES = 8,
  MAX_TOP_LEVELS = 5,
  STAGE_LEVELS = 3,
  MAX_STAGES = 2,
  MAX_LEVELS = MAX_TOP_LEVELS + MAX_STAGES * STAGE_LEVELS,
  BLOCK_VALUES = 128
};

// Entries beyond the last cut are NaN, which no value reaches.
typedef struct {
  alignas(32) float leaves[1 << MAX_LEVELS];                  // the cuts
  alignas(32) float inner[1 << (MAX_LEVELS - STAGE_LEVELS)];  // the last cut of each leaf node
  alignas(32) float top[MAX_TOP_LEVELS][2 * LANES];           // level l has 2^l cuts
  int top_level_count, stage_count;
} search_tree;

// Returns whether all cuts are float32 values.
SB_AVX2 SB_INLINE bool build_tree(const double *cuts, int32_t cut_count, search_tree *tree) {
  int level_count = 32 - __builtin_clz((unsigned)cut_count);
  tree->stage_count = (int)sb_ceil_div(sb_max_i64(level_count - MAX_TOP_LEVELS, 0), STAGE_LEVELS);
  tree->top_level_count = level_count - STAGE_LEVELS * tree->stage_count;
  int64_t is_inexact = 0;
#pragma omp simd reduction(| : is_inexact)
  for (int i = 0; i < cut_count; i++) {
    tree->leaves[i] = (float)cuts[i];
    is_inexact |= (float)cuts[i] != cuts[i] ? 1 : 0;
  }
  for (int i = cut_count; i < 1 << level_count; i++) tree->leaves[i] = NAN;
  for (int i = 0; tree->stage_count == MAX_STAGES && i < (1 << level_count) / LANES; i++)
    tree->inner[i] = tree->leaves[LANES * i + LANES - 1];
  memset(tree->top, 0, sizeof tree->top);
  for (int level = 0; level < tree->top_level_count; level++) {
    int step = 1 << (level_count - 1 - level);
    for (int j = 0; j < 1 << level; j++) tree->top[level][j] = tree->leaves[(2 * j + 1) * step - 1];
  }
  return !is_inexact;
}

SB_AVX2 SB_INLINE __m256 lookup_cuts(const float *table, int level, __m256i index) {
  if (level == 0) return _mm256_broadcast_ss(table);
  if (level <= 2) return _mm256_permutevar_ps(_mm256_broadcast_ps((const __m128 *)table), index);
  __m256 low = _mm256_permutevar8x32_ps(_mm256_load_ps(table), index);
  if (level == 3) return low;
  return _mm256_blendv_ps(low, _mm256_permutevar8x32_ps(_mm256_load_ps(table + LANES), index),
                          _mm256_castsi256_ps(_mm256_slli_epi32(index, 28)));
}

SB_AVX2 SB_INLINE __m256i compare_cuts(__m256 values, __m256 cuts) {
  return _mm256_castps_si256(_mm256_cmp_ps(values, cuts, _CMP_GE_OQ));
}

// Converts `values` to `rounded`, and writes the index that each reaches below the top levels.
SB_AVX2 SB_INLINE void search_top_levels(const search_tree *tree, const double *values, int count,
                                         float *rounded, int32_t *indices) {
  int level_count = tree->top_level_count;
  for (int i = 0; i < count; i += LANES) {
    __builtin_prefetch(values + i + 2LL * BLOCK_VALUES);
    __m256 x = _mm256_set_m128(_mm256_cvtpd_ps(_mm256_loadu_pd(values + i + LANES / 2)),
                               _mm256_cvtpd_ps(_mm256_loadu_pd(values + i)));
    _mm256_storeu_ps(rounded + i, x);
    __m256i index = _mm256_setzero_si256();
#pragma GCC unroll 5
    for (int level = 0; level < MAX_TOP_LEVELS; level++) {
      if (level >= level_count) break;
      __m256i is_above = compare_cuts(x, lookup_cuts(tree->top[level], level, index));
      index = _mm256_sub_epi32(_mm256_add_epi32(index, index), is_above);
    }
    _mm256_storeu_si256((__m256i *)(indices + i), index);
  }
}

// The comparisons of four values with their nodes, as bytes: [half of the node][value][cut].
SB_AVX2 SB_INLINE __m256i compare_nodes(const float *nodes, const float *values,
                                        const int32_t *indices) {
  __m256i masks[4];
#pragma GCC unroll 4
  for (int i = 0; i < 4; i++) {
    masks[i] = compare_cuts(_mm256_broadcast_ss(values + i),
                            _mm256_load_ps(nodes + (int64_t)indices[i] * LANES));
  }
  return _mm256_packs_epi16(_mm256_packs_epi32(masks[0], masks[1]),
                            _mm256_packs_epi32(masks[2], masks[3]));
}

// Replaces each node index by the index of the child that its value reaches.
SB_AVX2 SB_INLINE void search_nodes(const float *nodes, const float *values, int count,
                                    int32_t *indices) {
  for (int i = 0; i < count; i += LANES) {
    __m256i first = compare_nodes(nodes, values + i, indices + i);
    __m256i second = compare_nodes(nodes, values + i + 4, indices + i + 4);
    __m256i sums = _mm256_add_epi8(_mm256_blend_epi32(first, second, 0xF0),
                                   _mm256_permute2x128_si256(first, second, 0x21));
    sums =
        _mm256_madd_epi16(_mm256_maddubs_epi16(_mm256_set1_epi8(1), sums), _mm256_set1_epi16(-1));
    __m256i *index = (__m256i *)(indices + i);
    _mm256_storeu_si256(
        index, _mm256_add_epi32(_mm256_slli_epi32(_mm256_loadu_si256(index), STAGE_LEVELS), sums));
  }
}

// Returns whether all cuts are float32 values. It is not inlined, so that the compiler cannot move
// a conversion across the caller's changes of the rounding mode.
SB_AVX2 __attribute__((noinline)) static bool search_rounded(const double *cuts, int32_t cut_count,
                                                             const double *values, int value_count,
                                                             int32_t *counts) {
  search_tree tree;
  bool is_exact = build_tree(cuts, cut_count, &tree);
  for (int first = 0; first < value_count; first += BLOCK_VALUES) {
    int count = (int)sb_min_i64(BLOCK_VALUES, value_count - first);
    float rounded[BLOCK_VALUES];
    search_top_levels(&tree, values + first, count, rounded, counts + first);
    for (int stage = tree.stage_count; stage > 0; stage--)
      search_nodes(stage == 1 ? tree.leaves : tree.inner, rounded, count, counts + first);
  }
  return is_exact;
}

int sb_search_sorted_avx2(const double *cuts, int32_t n_cuts, const double *values, int n,
                          int32_t *counts) {
  // Below this count, building the tree takes longer than the vector search saves.
  if (n_cuts >= 1 << MAX_LEVELS || n < 48 + n_cuts / 16) return 0;
  n -= n % LANES;
  unsigned control = _mm_getcsr();
  _mm_setcsr((control & ~(unsigned)_MM_ROUND_MASK) | _MM_ROUND_DOWN);
  bool is_exact = search_rounded(cuts, n_cuts, values, n, counts);
  _mm_setcsr(control);
  for (int i = 0; !is_exact && i < n; i++) {
    if (counts[i] > 0 && values[i] < cuts[counts[i] - 1])
      sb_search_sorted(SB_SIMD_BASE, cuts, counts[i] - 1, values + i, 1, counts + i);
  }
  return n;
}
#endif
