// Plans and evaluates a tree's top levels. A position that holds a leaf or a categorical split has
// no comparison, so its rows go left until they reach an exit that maps to that node.
#include "cpu/predict_top_levels.h"

void cpu_plan_top_levels(const sb_flat_model *model, const sb_flat_tree *tree, sb_simd simd,
                         cpu_top_levels *top) {
  // A level is included while its comparisons cost less than one descent step per row.
  int32_t max_levels = simd == SB_SIMD_AVX512 ? CPU_TOP_LEVELS : simd == SB_SIMD_AVX2 ? 5 : 2;
  const sb_flat_node *nodes = model->nodes + tree->first_node;
  *top = (cpu_top_levels){.n_levels = (int32_t)sb_min_i64(tree->depth, max_levels)};
  top->n_steps = tree->depth - top->n_levels;
  int32_t node_at[2 * CPU_TOP_EXITS] = {};
  int32_t n_exits = 1 << top->n_levels;
  for (size_t pos = 1; pos < (size_t)n_exits; pos++) {
    int32_t n = node_at[pos];
    bool is_numeric = nodes[n].left != n && !nodes[n].bitset;
    node_at[2 * pos] = is_numeric ? nodes[n].left : n;
    node_at[2 * pos + 1] = is_numeric ? nodes[n].left + 1 : n;
    if (nodes[n].bitset) {
      int32_t level = sb_ceil_log2((int64_t)pos + 1) - 1;
      top->n_steps = (int32_t)sb_max_i64(top->n_steps, tree->depth - level);
    }
    if (!is_numeric) continue;
    size_t word = pos / 32;
    top->splits[word][top->n_splits[word]++] =
        (cpu_top_split){nodes[n].key_offset, nodes[n].threshold, 1U << pos % 32};
  }
  for (int32_t e = 0; e < n_exits; e++) {
    top->exits[e] = node_at[n_exits + e];
    top->values[e] = model->values[tree->first_node + top->exits[e]];
  }
}

SB_INLINE uint32_t eval_split(cpu_top_split split, const int32_t *keys, int row) {
  return (keys + split.key_offset)[row] < split.threshold ? 0 : split.bit;
}

// Evaluates four splits per pass over `bits`. Splits past n_splits are zero, and set no bit.
SB_INLINE void eval_splits(const cpu_top_split *splits, int32_t n_splits, const int32_t *keys,
                           uint32_t *bits) {
  SB_SIMD for (int i = 0; i < SB_KEY_ROWS; i++)
    bits[i] = 0;
  for (const cpu_top_split *t = splits; t < splits + n_splits; t += 4) {
    const cpu_top_split batch[] = {t[0], t[1], t[2], t[3]};
    SB_SIMD for (int i = 0; i < SB_KEY_ROWS; i++) {
      bits[i] |= eval_split(batch[0], keys, i) | eval_split(batch[1], keys, i) |
                 eval_split(batch[2], keys, i) | eval_split(batch[3], keys, i);
    }
  }
}

SB_INLINE void eval_generic(const cpu_top_levels *top, const int32_t *keys, int32_t *restrict ids,
                            double *restrict margin) {
  uint32_t bits[SB_KEY_ROWS];
  uint32_t pos[SB_KEY_ROWS];
  eval_splits(top->splits[0], top->n_splits[0], keys, bits);
  SB_SIMD for (int i = 0; i < SB_KEY_ROWS; i++)
    pos[i] = 1;
  for (int32_t level = 0; level < top->n_levels; level++) {
    SB_SIMD for (int i = 0; i < SB_KEY_ROWS; i++)
      pos[i] += pos[i] + (bits[i] >> pos[i] & 1);
  }
  uint32_t first = 1U << top->n_levels;
  for (int i = 0; i < SB_KEY_ROWS && top->n_steps > 0; i++) ids[i] = top->exits[pos[i] - first];
  for (int i = 0; i < SB_KEY_ROWS && top->n_steps == 0; i++)
    margin[i] += top->values[pos[i] - first];
}

#ifdef __x86_64__
#include <immintrin.h>

constexpr int VECTORS = SB_KEY_ROWS / 16;
#define EACH_VECTOR _Pragma("GCC unroll 4") for (size_t v = 0; v < VECTORS; v++)

SB_AVX2 static void eval_avx2(const cpu_top_levels *top, const int32_t *keys, int32_t *ids,
                              double *margin) {
  eval_generic(top, keys, ids, margin);
}

SB_AVX512 SB_INLINE __m512d lookup_value(const double *values, __m512i exit) {
  return _mm512_mask_blend_pd(
      _mm512_test_epi64_mask(exit, _mm512_set1_epi64(16)),
      _mm512_permutex2var_pd(_mm512_loadu_pd(values), exit, _mm512_loadu_pd(values + 8)),
      _mm512_permutex2var_pd(_mm512_loadu_pd(values + 16), exit, _mm512_loadu_pd(values + 24)));
}

SB_AVX512 SB_INLINE void add_values(const double *values, __m256i exits, double *margin) {
  __m512i exit = _mm512_cvtepu32_epi64(exits);
  __m512d value = _mm512_mask_blend_pd(_mm512_test_epi64_mask(exit, _mm512_set1_epi64(32)),
                                       lookup_value(values, exit), lookup_value(values + 32, exit));
  _mm512_storeu_pd(margin, _mm512_add_pd(_mm512_loadu_pd(margin), value));
}

SB_AVX512 SB_INLINE __m512i lookup_exit(const int32_t *exits, __m512i exit) {
  return _mm512_permutex2var_epi32(_mm512_loadu_si512(exits), exit, _mm512_loadu_si512(exits + 16));
}

// eval_generic() with rows in registers and permutes for table lookups. It takes half the time,
// which makes a sixth level worthwhile.
SB_AVX512 static void eval_avx512(const cpu_top_levels *top, const int32_t *keys, int32_t *ids,
                                  double *margin) {
  const __m512i one = _mm512_set1_epi32(1);
  __m512i pos[VECTORS];
  __m512i bits[VECTORS];
  EACH_VECTOR pos[v] = bits[v] = one;
  for (int32_t level = 0; level < top->n_levels; level++) {
    int word = level == CPU_TOP_LEVELS - 1;
    if (level == 0 || word) {
      EACH_VECTOR bits[v] = _mm512_setzero_si512();
      for (const cpu_top_split *t = top->splits[word]; t < top->splits[word] + top->n_splits[word];
           t++) {
        __m512i threshold = _mm512_set1_epi32(t->threshold);
        __m512i bit = _mm512_set1_epi32((int)t->bit);
        EACH_VECTOR {
          __mmask16 right =
              _mm512_cmple_epi32_mask(threshold, _mm512_loadu_si512(keys + t->key_offset + 16 * v));
          bits[v] = _mm512_mask_or_epi32(bits[v], right, bits[v], bit);
        }
      }
    }
    EACH_VECTOR {
      __m512i right = _mm512_and_si512(_mm512_rorv_epi32(bits[v], pos[v]), one);
      pos[v] = _mm512_add_epi32(_mm512_add_epi32(pos[v], pos[v]), right);
    }
  }
  EACH_VECTOR {
    __m512i exit = _mm512_sub_epi32(pos[v], _mm512_set1_epi32(1 << top->n_levels));
    if (top->n_steps == 0) {
      add_values(top->values, _mm512_castsi512_si256(exit), margin + 16 * v);
      add_values(top->values, _mm512_extracti64x4_epi64(exit, 1), margin + 16 * v + 8);
      continue;
    }
    __mmask16 is_high = _mm512_test_epi32_mask(exit, _mm512_set1_epi32(32));
    _mm512_storeu_si512(ids + 16 * v,
                        _mm512_mask_blend_epi32(is_high, lookup_exit(top->exits, exit),
                                                lookup_exit(top->exits + 32, exit)));
  }
}
#endif

void cpu_eval_top_levels([[maybe_unused]] sb_simd simd, const cpu_top_levels *top,
                         const int32_t *keys, int32_t *ids, double *margin) {
#ifdef __x86_64__
  if (simd != SB_SIMD_BASE) {
    (simd == SB_SIMD_AVX512 ? eval_avx512 : eval_avx2)(top, keys, ids, margin);
    return;
  }
#endif
  eval_generic(top, keys, ids, margin);
}
