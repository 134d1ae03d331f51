// Block-wide primitives: reductions of structs, and a two-way partition of rows.
#pragma once

#include "cuda/state.cuh"

#include <cub/block/block_reduce.cuh>

namespace sb {

// The result is in thread 0. The block must synchronise before it calls this again.
template <int kThreads, typename T, typename Merge>
__device__ T reduce_block(T value, Merge merge) {
  using Reduce = cub::BlockReduce<T, kThreads>;
  __shared__ typename Reduce::TempStorage storage;
  return Reduce(storage).Reduce(value, merge);
}

struct AddStats {
  __device__ sb_stats operator()(const sb_stats &a, const sb_stats &b) const {
    return sb_stats_add(a, b);
  }
};

struct AddSums {
  __device__ sb_sum operator()(sb_sum a, const sb_sum &b) const {
    sb_sum_merge(&a, b);
    return a;
  }
};

struct BetterSplit {
  __device__ sb_split operator()(const sb_split &a, const sb_split &b) const {
    return sb_is_better_split(&b, &a) ? b : a;
  }
};

template <int kThreads>
__device__ void atomic_merge_range(sb_gradient_range range, sb_gradient_range *total) {
  range = reduce_block<kThreads>(range, [](sb_gradient_range a, const sb_gradient_range &b) {
    sb_merge_range(&a, b);
    return a;
  });
  if (threadIdx.x != 0) return;
  atomic_max(&total->max_g, range.max_g);
  atomic_max(&total->max_h, range.max_h);
  atomic_add(&total->log_g, range.log_g);
  atomic_add(&total->log_h, range.log_h);
  atomic_add(&total->n_nonzero, range.n_nonzero);
}

// The index of a thread's k-th row among its block's kSplitRows. A warp's rows are contiguous.
__device__ inline int get_row_index(int k) {
  return static_cast<int>(threadIdx.x / 32 * 32 * kRowsPerThread + threadIdx.x % 32) + 32 * k;
}

// Partitions the block's first n rows into `out`, of length `n_out`: left rows from the front,
// right rows from the back. Blocks reserve their ranges from `cursors` in scheduling order, which
// does not affect integer sums. Adjacent rows stay adjacent, so later loads coalesce.
__device__ inline void partition_block(const uint32_t (&rows)[kRowsPerThread],
                                       const bool (&left)[kRowsPerThread], int n, uint32_t *cursors,
                                       uint32_t *out, int64_t n_out) {
  constexpr int kWarps = kSplitThreads / 32;
  __shared__ int warp_left[kWarps];
  __shared__ uint32_t offsets[2];
  unsigned ballots[kRowsPerThread];
  int n_left = 0;
#pragma unroll
  for (int k = 0; k < kRowsPerThread; k++) {
    ballots[k] = __ballot_sync(kFullMask, get_row_index(k) < n && left[k]);
    n_left += __popc(ballots[k]);
  }
  if (threadIdx.x % 32 == 0) warp_left[threadIdx.x / 32] = n_left;
  __syncthreads();
  int n_before = 0;
  n_left = 0;
#pragma unroll
  for (unsigned w = 0; w < kWarps; w++) {
    n_before += w < threadIdx.x / 32 ? warp_left[w] : 0;
    n_left += warp_left[w];
  }
  if (threadIdx.x < 2)
    offsets[threadIdx.x] = atomicAdd(&cursors[threadIdx.x], threadIdx.x ? n - n_left : n_left);
  __syncthreads();
  uint32_t *left_out = out + offsets[0];
  uint32_t *right_out = out + (n_out - 1 - offsets[1]);
#pragma unroll
  for (int k = 0; k < kRowsPerThread; k++) {
    int left_index = n_before + __popc(ballots[k] & ((1U << threadIdx.x % 32) - 1));
    if (get_row_index(k) < n)
      *(left[k] ? left_out + left_index : right_out - (get_row_index(k) - left_index)) = rows[k];
    n_before += __popc(ballots[k]);
  }
}

}  // namespace sb
