// Finds each node's best split of each categorical feature. A block takes one feature of one node:
// it gathers the non-empty categories, sorts them by leaf weight, and scans from both ends.
#include "cuda/split_search.cuh"

#include <cub/block/block_scan.cuh>
#include <cuda/std/utility>

namespace sb {
namespace {

constexpr int kThreads = 512;
constexpr int kSharedCategories = 2048;

struct Factor {
  int32_t feature, n_categories;
  int64_t first_bin, stride;  // of category 0
  sb_stats missing;

  __device__ int64_t get_bin(uint32_t code) const { return first_bin + code * stride; }
};

struct Order {
  uint64_t *keys;
  uint32_t *codes;
  int n;
};

// A bitonic network, which sorts any count in shared or global memory; CUB's block sorts need a
// fixed count. The first step of each merge is mirrored, so positions past the end need no padding.
__device__ void sort_categories(const Order &order) {
  int size = 1 << sb_ceil_log2(order.n);
  for (int span = 2; span <= size; span *= 2) {
    for (int gap = span / 2; gap > 0; gap /= 2) {
      for (auto pair = static_cast<int>(threadIdx.x); pair < size / 2; pair += kThreads) {
        int a = 2 * pair - (pair & (gap - 1));
        int b = gap == span / 2 ? a ^ (span - 1) : a + gap;
        if (b >= order.n) continue;
        uint64_t *keys = order.keys;
        uint32_t *codes = order.codes;
        if (keys[a] < keys[b] || (keys[a] == keys[b] && codes[a] < codes[b])) continue;
        cuda::std::swap(keys[a], keys[b]);
        cuda::std::swap(codes[a], codes[b]);
      }
      __syncthreads();
    }
  }
}

__device__ Order order_categories(const ChildNode &node, const Factor &factor, const Search &search,
                                  int n_present) {
  __shared__ uint64_t keys[kSharedCategories];
  __shared__ uint32_t codes[kSharedCategories];
  __shared__ int n_gathered;
  int64_t offset = int64_t{blockIdx.x} * search.sorter_size;
  Order order = n_present <= kSharedCategories
                    ? Order{keys, codes, n_present}
                    : Order{search.sort_keys + offset, search.sort_categories + offset, n_present};
  if (threadIdx.x == 0) n_gathered = 0;
  __syncthreads();
  for (uint32_t code = threadIdx.x; code < static_cast<uint32_t>(factor.n_categories);
       code += kThreads) {
    sb_stats sums = node.hist.at(factor.get_bin(code));
    if (sums.h == 0) continue;
    int slot = atomicAdd(&n_gathered, 1);
    order.keys[slot] = sb_get_category_key(&node.params, sums);
    order.codes[slot] = code;
  }
  __syncthreads();
  sort_categories(order);
  return order;
}

__device__ void scan_ends(const ChildNode &node, const Factor &factor, const Order &order,
                          sb_split *best) {
  using Scan = cub::BlockScan<sb_stats, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ Scan::TempStorage storage;
  int max_size = min(order.n, node.params.max_cat_threshold);
  for (int end = 0; end < 2; end++) {
    sb_stats carry{};
    for (int first = 0; first < max_size; first += kThreads) {
      int i = first + static_cast<int>(threadIdx.x);
      sb_stats subset{};
      sb_stats chunk_sum{};
      if (i < max_size)
        subset = node.hist.at(factor.get_bin(order.codes[sb_get_subset_index(end, i, order.n)]));
      Scan(storage).InclusiveScan(subset, subset, AddStats{}, chunk_sum);
      if (i < max_size) {
        sb_try_subset_split(&node.params, node.stats, factor.feature, i + 1, end,
                            sb_stats_add(carry, subset), factor.missing, best);
      }
      carry = sb_stats_add(carry, chunk_sum);
      __syncthreads();
    }
  }
}

__device__ void search_factor(const Training &training, const Work &work, const Search &search,
                              int index, int f) {
  ChildNode node(training, work, index);
  const sb_feature_layout &layout = training.bins.layouts[search.factors[f]];
  int64_t stride = training.groups[layout.group].n_lanes;
  int64_t first_bin = int64_t{layout.group_begin} + layout.lane;
  int n_bins = node.tree_mask[layout.group] >> layout.lane & 1 ? layout.n_bins : 0;
  int n_present = 0;
  for (int first = 0; first < n_bins; first += kThreads) {
    int bin = first + static_cast<int>(threadIdx.x);
    bool present = bin < n_bins && node.finalize_bin(first_bin + bin * stride).h != 0;
    n_present += __syncthreads_count(present && bin >= layout.has_missing);
  }
  sb_split best = sb_null_split();
  bool one_hot = sb_is_one_hot(&node.params, layout.n_categories);
  Order order{};
  if (node.mask[layout.group] >> layout.lane & 1) {
    Factor factor{search.factors[f], layout.n_categories, first_bin + layout.has_missing * stride,
                  stride, layout.has_missing ? node.hist.at(first_bin) : sb_stats{}};
    if (one_hot) {
      for (auto code = static_cast<int>(threadIdx.x); code < layout.n_categories;
           code += kThreads) {
        sb_try_one_hot_split(&node.params, node.stats, factor.feature, code,
                             node.hist.at(factor.get_bin(code)), factor.missing, &best);
      }
    } else {
      order = order_categories(node, factor, search, n_present);
      scan_ends(node, factor, order, &best);
    }
  }
  best = reduce_block<kThreads>(best, BetterSplit{});
  uint8_t *bitset = search.bitsets + (int64_t{index} * search.n_factors + f) * search.bitset_bytes;
  for (auto b = static_cast<int>(threadIdx.x); b < search.bitset_bytes; b += kThreads)
    bitset[b] = 0;
  __syncthreads();
  if (threadIdx.x != 0) return;
  search.candidates[int64_t{index + 1} * search.n_candidates - search.n_factors + f] = best;
  if (best.score != SB_NO_SCORE) sb_fill_bitset(&best, one_hot, order.codes, order.n, bitset);
}

__global__ void __launch_bounds__(kThreads)
    search_factors(const __grid_constant__ Training training, const __grid_constant__ Work work,
                   const __grid_constant__ Search search) {
  for (int64_t task = blockIdx.x; task < 2L * work.n_jobs * search.n_factors; task += gridDim.x) {
    auto index = static_cast<int>(task / search.n_factors);
    if (!is_searched(work, index)) continue;
    search_factor(training, work, search, index, static_cast<int>(task % search.n_factors));
    __syncthreads();
  }
}

}  // namespace

void open_categorical_search(State &state, int32_t batch_size) {
  DeviceContext &device = state.device;
  Search &search = state.search;
  int64_t n_tasks = 2L * batch_size * search.n_factors;
  search.bitsets = device.alloc<uint8_t>(n_tasks * search.bitset_bytes);
  search.sorter_size =
      state.matrix->max_categories > kSharedCategories ? state.matrix->max_categories : 0;
  search.n_sorters = static_cast<int32_t>(std::min<int64_t>(
      n_tasks, (search.sorter_size ? 4L : 64L) * device.resources.processor_count));
  search.sort_keys = device.alloc<uint64_t>(int64_t{search.n_sorters} * search.sorter_size);
  search.sort_categories = device.alloc<uint32_t>(int64_t{search.n_sorters} * search.sorter_size);
}

void search_categorical(State &state, const Work &work) {
  int64_t n_blocks = sb_min_i64(2L * work.n_jobs * state.search.n_factors, state.search.n_sorters);
  state.device.launch(search_factors, n_blocks, kThreads, 0, state.training, work, state.search);
}

}  // namespace sb
