// Reduces a packed histogram to the cuts that may be the best, for the exact search. The sums of a
// packed node fit 32 bits, so single precision scores all eight lanes with one vector. The screen
// only prunes: it never affects which split is applied.
#pragma once

#include "cpu/state.h"

// A score takes a dozen roundings of non-negative terms, so its relative error is under 2^-20.
constexpr float CPU_SCREEN_TOLERANCE = 0x1p-18F;
constexpr double CPU_MAX_SCREEN_LAMBDA = 0x1p40;  // keeps the products within the range of float

typedef struct {
  float lambda;
  int32_t min_h;
  uint32_t node_g, node_h;
} cpu_screen_params;

typedef float cpu_two_bins __attribute__((vector_size(16), aligned(8), may_alias));
typedef float cpu_lane_words __attribute__((vector_size(32), aligned(4), may_alias));

// Separates the halves of one bin of each lane. With AVX, GCC's own shuffles take twice as long.
SB_INLINE void cpu_unpack_lanes(const uint64_t *bins, sb_simd simd, uint32_t g[SB_LANES],
                                uint32_t h[SB_LANES]) {
  if (simd == SB_SIMD_BASE) {
    SB_SIMD for (int l = 0; l < SB_LANES; l++) {
      g[l] = (uint32_t)(bins[l] >> 32);
      h[l] = (uint32_t)bins[l];
    }
    return;
  }
  const cpu_two_bins *in = (const cpu_two_bins *)bins;
  cpu_lane_words even = __builtin_shufflevector(in[0], in[2], 0, 1, 2, 3, 4, 5, 6, 7);
  cpu_lane_words odd = __builtin_shufflevector(in[1], in[3], 0, 1, 2, 3, 4, 5, 6, 7);
  *(cpu_lane_words *)g = __builtin_shufflevector(even, odd, 1, 3, 9, 11, 5, 7, 13, 15);
  *(cpu_lane_words *)h = __builtin_shufflevector(even, odd, 0, 2, 8, 10, 4, 6, 12, 14);
}

SB_INLINE void cpu_sum_prefixes(const uint64_t *bins, int64_t n_cuts, sb_simd simd,
                                cpu_screen_cut *cuts) {
  uint32_t g[SB_LANES] = {};
  uint32_t h[SB_LANES] = {};
  for (int64_t bin = 0; bin < n_cuts; bin++) {
    uint32_t bin_g[SB_LANES];
    uint32_t bin_h[SB_LANES];
    cpu_unpack_lanes(bins + bin * SB_LANES, simd, bin_g, bin_h);
    SB_SIMD for (int l = 0; l < SB_LANES; l++) {
      cuts[bin].g[l] = g[l] += bin_g[l];
      cuts[bin].h[l] = h[l] += bin_h[l];
    }
  }
}

// Scores each cut as sb_calc_children_score() does without alpha and max_delta_step, or as 0 if it
// is not allowed, and raises `max_scores`. With `moves_missing`, the lanes in `has_missing` have
// bin 0 on the right, and a cut keeps the higher of its two scores. `next_bins` are prefetched.
SB_INLINE void cpu_score_cuts(cpu_screen_params params, int64_t n_cuts, bool moves_missing,
                              unsigned has_missing, const uint64_t *next_bins, cpu_screen_cut *cuts,
                              float max_scores[SB_LANES]) {
  uint32_t missing_g[SB_LANES];
  uint32_t missing_h[SB_LANES];
  float best[SB_LANES];
  SB_SIMD for (int l = 0; l < SB_LANES; l++) {
    missing_g[l] = moves_missing && has_missing & 1U << l ? cuts->g[l] : 0;
    missing_h[l] = moves_missing && has_missing & 1U << l ? cuts->h[l] : 0;
    best[l] = max_scores[l];
  }
  for (cpu_screen_cut *cut = cuts; cut < cuts + n_cuts; cut++) {
    if (!moves_missing) __builtin_prefetch(next_bins + (cut - cuts) * SB_LANES, 0, 2);
    SB_SIMD for (int l = 0; l < SB_LANES; l++) {
      uint32_t g = cut->g[l] - (moves_missing ? missing_g[l] : 0);
      uint32_t h = cut->h[l] - (moves_missing ? missing_h[l] : 0);
      int32_t left_h = (int32_t)h;
      int32_t right_h = (int32_t)(params.node_h - h);
      float left_g = (float)(int32_t)g;
      float right_g = (float)(int32_t)(params.node_g - g);
      float left_d = (float)left_h + params.lambda;
      float right_d = (float)right_h + params.lambda;
      float score = (left_g * left_g * right_d + right_g * right_g * left_d) / (left_d * right_d);
      score = (left_h < right_h ? left_h : right_h) >= params.min_h ? score : 0;
      if (moves_missing) {
        score = cut->h[l] != params.node_h ? score : 0;
        score = cut->score[l] > score ? cut->score[l] : score;
      }
      cut->score[l] = score;
      best[l] = best[l] > score ? best[l] : score;
    }
  }
  memcpy(max_scores, best, sizeof best);
}

// Whether a cut reaches a lane's threshold. A cut after an empty bin loses a tie to the one before.
SB_INLINE bool cpu_is_candidate(const cpu_screen_cut *cut, const float *thresholds) {
  int32_t reaches = 0;
#pragma omp simd reduction(| : reaches)
  for (int l = 0; l < SB_LANES; l++)
    reaches |= -(int)(cut->score[l] >= thresholds[l]) & -(int)(cut->h[l] != cut[-1].h[l]);
  return reaches;
}

// Writes a 64-bit histogram whose cuts are the candidates, or all cuts if `thresholds` is null, and
// returns their count. Cut 0 is always among them, since bin 0 has the missing values.
SB_INLINE int32_t cpu_merge_bins(int64_t n_cuts, const float *thresholds,
                                 const cpu_screen_scratch *scratch) {
  static const cpu_screen_cut empty = {};
  const cpu_screen_cut *previous = &empty;
  int64_t n = 0;
  for (int64_t bin = 0; bin < n_cuts; bin++) {
    const cpu_screen_cut *cut = &scratch->cuts[bin];
    if (bin > 0 && thresholds && !cpu_is_candidate(cut, thresholds)) continue;
    int64_t *g = scratch->g + n * SB_LANES;
    int64_t *h = scratch->h + n * SB_LANES;
    SB_SIMD for (int l = 0; l < SB_LANES; l++) {
      g[l] = (int32_t)(cut->g[l] - previous->g[l]);
      h[l] = cut->h[l] - previous->h[l];
    }
    scratch->bins[n++] = (int32_t)bin;
    previous = cut;
  }
  return (int32_t)n;
}

// Returns the number of cuts in the merged histogram: 0 if no score is positive and can reach
// `min_score`.
SB_INLINE int32_t cpu_screen_cuts(const sb_split_params *params, sb_stats node,
                                  const sb_feature_group *group, unsigned lanes,
                                  const uint64_t *bins, double min_score, sb_simd simd,
                                  const cpu_screen_scratch *scratch) {
  int64_t n_cuts = group->n_bins - 1;
  cpu_sum_prefixes(bins, n_cuts, simd, scratch->cuts);
  if (params->monotone || !sb_is_l2_only(params) || params->lambda > CPU_MAX_SCREEN_LAMBDA)
    return cpu_merge_bins(n_cuts, nullptr, scratch);
  cpu_screen_params screen = {(float)params->lambda,
                              (int32_t)ceil(sb_min(params->min_hessian, INT32_MAX)),
                              (uint32_t)node.g, (uint32_t)node.h};
  float scores[SB_LANES] = {};
  // In a slot, the next group's bins are the next to be subtracted, written or searched.
  cpu_score_cuts(screen, n_cuts, false, 0, bins + sb_count_group_bins(group), scratch->cuts,
                 scores);
  if (group->has_missing & lanes)
    cpu_score_cuts(screen, n_cuts, true, group->has_missing, nullptr, scratch->cuts, scores);
  SB_SIMD for (int l = 0; l < SB_LANES; l++)
    scores[l] = lanes & 1U << l ? scores[l] : 0;
  float max_score = 0;
#pragma GCC unroll 8
  for (int l = 0; l < SB_LANES; l++) max_score = scores[l] > max_score ? scores[l] : max_score;
  float threshold = (float)sb_max(max_score, min_score) * (1 - CPU_SCREEN_TOLERANCE);
  if (max_score == 0 || max_score < threshold) return 0;
  float thresholds[SB_LANES];
  SB_SIMD for (int l = 0; l < SB_LANES; l++)
    thresholds[l] = scores[l] >= threshold ? threshold : INFINITY;
  return cpu_merge_bins(n_cuts, thresholds, scratch);
}
