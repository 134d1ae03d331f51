// The view of a node that the split search kernels share, and their block-wide scan and reduction.
#pragma once

#include "cuda/block_primitives.cuh"

namespace sb {

struct ChildNode {
  // `index` is 2 * job + child, and must be searched. A kernel that passes a constant false for
  // `has_monotone` needs fewer registers.
  __device__ ChildNode(const Training &training, const Work &work, int index,
                       bool has_monotone = true) {
    const Job &job = work.jobs[index / 2];
    int64_t tree = job.entry.tree;
    subtracted = job.subtracted(index % 2);
    hist = training.histogram(job.slot(index % 2));
    sibling = training.histogram(job.entry.slot[1]);
    stats = job.entry.stats[index % 2];
    params =
        sb_get_node_params(training.plans[tree].params, has_monotone ? training.monotone : nullptr,
                           job.entry.bounds[index % 2], stats);
    mask = work.masks ? work.masks + int64_t{index} * training.n_groups
                      : training.tree_masks + tree * training.n_groups;
    tree_mask = training.tree_masks + tree * training.n_groups;
  }

  // Returns a bin's sums, first subtracting the sibling in place if needed. Call it once per bin.
  __device__ sb_stats finalize_bin(int64_t bin) const {
    sb_stats sums = hist.at(bin);
    if (!subtracted) return sums;
    sums = sb_stats_sub(sums, sibling.at(bin));
    hist.g[bin] = sums.g;
    hist.h[bin] = sums.h;
    if (hist.rows) hist.rows[bin] = sums.rows;
    return sums;
  }

  // A finalized bin's sums. Rows with no sparse entry were not accumulated, so the default bin also
  // gets `remainder`, the node's sums minus those of all bins.
  __device__ sb_stats get_bin_stats(int64_t bin, bool is_default, sb_stats remainder) const {
    return is_default ? sb_stats_add(hist.at(bin), remainder) : hist.at(bin);
  }

  Histogram hist, sibling;
  bool subtracted;
  sb_stats stats;
  sb_split_params params;
  const uint8_t *mask;       // the features that this node may split on
  const uint8_t *tree_mask;  // those that its descendants may split on
};

__device__ inline bool is_searched(const Work &work, int index) {
  return work.jobs[index / 2].entry.search[index % 2];
}

// Eight adjacent threads take the lanes of a feature group, for one chunk of its bins.
constexpr int kGroupThreads = 256, kBinChunks = kGroupThreads / SB_LANES;

__device__ inline sb_stats shuffle_up(sb_stats sum, unsigned distance) {
  auto shift = [&](int64_t x) {
    int64_t lower = __shfl_up_sync(kFullMask, static_cast<long long>(x), distance);
    return threadIdx.x % 32 >= distance ? lower : 0;
  };
  return {shift(sum.g), shift(sum.h), shift(sum.rows)};
}

// From each thread's sum over its chunk, computes its lane's exclusive prefix sum and total.
__device__ inline void scan_chunks(sb_stats sum, sb_stats *prefix, sb_stats *total) {
  __shared__ sb_stats warp_sums[kGroupThreads / 32][SB_LANES];
  sb_stats inclusive = sb_stats_add(sum, shuffle_up(sum, SB_LANES));
  inclusive = sb_stats_add(inclusive, shuffle_up(inclusive, 2 * SB_LANES));
  unsigned lane = threadIdx.x % SB_LANES;
  if (threadIdx.x % 32 >= 32 - SB_LANES) warp_sums[threadIdx.x / 32][lane] = inclusive;
  __syncthreads();
  *prefix = sb_stats_sub(inclusive, sum);
  *total = sb_stats{};
  for (unsigned w = 0; w < kGroupThreads / 32; w++) {
    if (w == threadIdx.x / 32) *prefix = sb_stats_add(*prefix, *total);
    *total = sb_stats_add(*total, warp_sums[w][lane]);
  }
}

// The result is in thread 0.
template <int kThreads>
__device__ sb_split reduce_best_split(const sb_split *candidates, int n) {
  sb_split best = sb_null_split();
  for (auto c = static_cast<int>(threadIdx.x); c < n; c += kThreads)
    best = BetterSplit{}(best, candidates[c]);
  return reduce_block<kThreads>(best, BetterSplit{});
}

}  // namespace sb
