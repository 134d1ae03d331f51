// Branch-free partition kernels. Those without masked stores write each row to both ends of the
// range, and advance only the end that the row belongs to.
#include "cpu/partition_simd.h"

static cpu_free_range partition_scalar(const uint32_t *rows, const uint8_t *flags, int n,
                                       cpu_free_range range) {
  for (int i = 0; i < n; i++) {
    uint32_t row = rows[i];
    ptrdiff_t flag = flags[i];
    range.front[0] = range.end[-1] = row;
    range.front += flag;
    range.end += flag - 1;
  }
  return range;
}

#ifdef __x86_64__
#include <immintrin.h>

SB_AVX512 static cpu_free_range partition_avx512(const uint32_t *rows, const uint8_t *flags, int n,
                                                 cpu_free_range range) {
  for (int i = 0; i < n; i += 16) {
    __mmask16 valid = (__mmask16)_bzhi_u32(0xFFFF, (unsigned)sb_min_i64(n - i, 16));
    __m128i flag_vector = _mm_maskz_loadu_epi8(valid, flags + i);
    __m512i row_vector = _mm512_maskz_loadu_epi32(valid, rows + i);
    __mmask16 left = _mm_test_epi8_mask(flag_vector, flag_vector);
    __mmask16 right = valid & (__mmask16)~left;
    unsigned n_left = (unsigned)__builtin_popcount(left);
    unsigned n_right = (unsigned)__builtin_popcount(right);
    range.end -= n_right;
    _mm512_mask_storeu_epi32(range.front, (__mmask16)_bzhi_u32(0xFFFF, n_left),
                             _mm512_mask_compress_epi32(row_vector, left, row_vector));
    _mm512_mask_storeu_epi32(range.end, (__mmask16)_bzhi_u32(0xFFFF, n_right),
                             _mm512_mask_compress_epi32(row_vector, right, row_vector));
    range.front += n_left;
  }
  return range;
}

// One permutation puts the left rows first and the right rows last, so it is stored at both ends.
SB_AVX2 static cpu_free_range partition_avx2(const uint32_t *rows, const uint8_t *flags, int n,
                                             cpu_free_range range) {
  const uint64_t lanes = 0x0706050403020100ULL;
  int i = 0;
  for (; i + 8 <= n && range.end - range.front >= 16; i += 8) {
    uint64_t left;
    memcpy(&left, flags + i, sizeof left);
    int n_left = __builtin_popcountll(left);
    uint64_t order = _pext_u64(lanes, left * 0xFF) | _pext_u64(lanes, ~(left * 0xFF))
                                                         << (8 * n_left & 63);
    __m256i permuted =
        _mm256_permutevar8x32_epi32(_mm256_loadu_si256((const __m256i *)(rows + i)),
                                    _mm256_cvtepu8_epi32(_mm_cvtsi64_si128((long long)order)));
    _mm256_storeu_si256((__m256i *)range.front, permuted);
    _mm256_storeu_si256((__m256i *)(range.end - 8), permuted);
    range.front += n_left;
    range.end -= 8 - n_left;
  }
  return partition_scalar(rows + i, flags + i, n - i, range);
}
#endif

cpu_free_range cpu_partition_flagged([[maybe_unused]] sb_simd simd, const uint32_t *rows,
                                     const uint8_t *flags, int n, cpu_free_range range) {
#ifdef __x86_64__
  if (simd == SB_SIMD_AVX512) return partition_avx512(rows, flags, n, range);
  if (simd == SB_SIMD_AVX2) return partition_avx2(rows, flags, n, range);
#endif
  return partition_scalar(rows, flags, n, range);
}
