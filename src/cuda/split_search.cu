// Finds each node's best numeric split, subtracting histograms in the same pass, and selects the
// best candidate. Eight adjacent threads take the lanes of a feature group, so loads coalesce.
#include "cuda/split_search.cuh"

namespace sb {
namespace {

constexpr int kThreads = kGroupThreads, kReduceThreads = 64;
// A block takes 32 groups of at most this many bins, or one longer group in 32 chunks.
constexpr int kShortBins = 16;

template <bool kBounded>
__global__ void __launch_bounds__(kThreads, 3)
    search_numeric(const __grid_constant__ Training training, const __grid_constant__ Work work,
                   const __grid_constant__ Search search) {
  auto index = static_cast<int>(blockIdx.y);
  if (!is_searched(work, index)) return;
  ChildNode node(training, work, index, kBounded);
  auto block = static_cast<int>(blockIdx.x);
  auto chunk = static_cast<int>(threadIdx.x / SB_LANES);
  auto lane = static_cast<int>(threadIdx.x % SB_LANES);
  bool is_long = block < search.n_long;
  int short_index = (block - search.n_long) * kBinChunks + chunk;
  int s = is_long ? search.long_groups[block]
                  : search.short_groups[min(short_index, search.n_short - 1)];
  const sb_feature_group &group = training.groups[s];
  bool active =
      (is_long || short_index < search.n_short) && (group.numeric & node.tree_mask[s]) >> lane & 1;
  int chunk_bins = is_long ? (group.n_bins + kBinChunks - 1) / kBinChunks : group.n_bins;
  int first = is_long ? chunk * chunk_bins : 0;
  int end = active ? min(first + chunk_bins, group.n_bins) : 0;
  int64_t first_bin = int64_t{group.bin_offset} + lane;

  sb_stats total{};
#pragma unroll 4
  for (int bin = first; bin < end; bin++)
    total = sb_stats_add(total, node.finalize_bin(first_bin + int64_t{bin} * SB_LANES));
  sb_stats prefix{};
  if (is_long) scan_chunks(total, &prefix, &total);

  sb_split best = sb_null_split();
  if (first < end && node.mask[s] >> lane & 1) {
    sb_stats remainder = sb_stats_sub(node.stats, total);
    int default_bin = group.default_bin[lane];
    auto get_sums = [&](int bin) {
      return node.get_bin_stats(first_bin + int64_t{bin} * SB_LANES, bin == default_bin, remainder);
    };
    sb_stats missing = group.has_missing >> lane & 1 ? get_sums(0) : sb_stats{};
    if (default_bin < first) prefix = sb_stats_add(prefix, remainder);
    int32_t feature = group.feature[lane];
    for (int bin = first; bin < end; bin++) {
      sb_stats sums = get_sums(bin);
      if (sums.h == 0) continue;
      prefix = sb_stats_add(prefix, sums);
      sb_try_numeric_split(&node.params, node.stats, feature, bin, prefix, missing, &best);
    }
  }
  best = reduce_block<kThreads>(best, BetterSplit{});
  if (threadIdx.x == 0) search.candidates[int64_t{index} * search.n_candidates + block] = best;
}

// Writes to mapped host memory. Every child reports its row count, even if it is not searched.
__global__ void __launch_bounds__(kReduceThreads)
    select_best_split(const __grid_constant__ Work work, const __grid_constant__ Search search,
                      sb_split_result *results, uint8_t *result_bitsets) {
  __shared__ int32_t best_factor;
  auto index = static_cast<int>(blockIdx.x);
  const Job &job = work.jobs[index / 2];
  const sb_split *candidates = search.candidates + int64_t{index} * search.n_candidates;
  int n_candidates = is_searched(work, index) && !work.stats_only ? search.n_candidates : 0;
  sb_split best = reduce_best_split<kReduceThreads>(candidates, n_candidates);
  __shared__ sb_split_result result;
  if (threadIdx.x == 0) {
    result = {best, job.entry.stats[index % 2], job.n_rows[index % 2]};
    best_factor = -1;
  }
  __syncthreads();
  // One coalesced write over PCIe.
  if (threadIdx.x < sizeof result / sizeof(uint64_t)) {
    reinterpret_cast<uint64_t *>(results + index)[threadIdx.x] =
        reinterpret_cast<const uint64_t *>(&result)[threadIdx.x];
  }
  if (result.split.score == SB_NO_SCORE || search.n_factors == 0) return;
  for (auto f = static_cast<int>(threadIdx.x); f < search.n_factors; f += kReduceThreads)
    if (search.factors[f] == result.split.feature) best_factor = f;
  __syncthreads();
  if (best_factor < 0) return;
  const uint8_t *bitset =
      search.bitsets + (int64_t{index} * search.n_factors + best_factor) * search.bitset_bytes;
  for (auto b = static_cast<int>(threadIdx.x); b < search.bitset_bytes; b += kReduceThreads) {
    result_bitsets[int64_t{index} * search.bitset_bytes + b] = bitset[b];
  }
}

}  // namespace

void open_search(State &state, int32_t batch_size) {
  const sb_matrix *matrix = state.matrix;
  std::vector<int32_t> long_groups;
  std::vector<int32_t> short_groups;
  std::vector<int32_t> factors;
  for (int32_t s = 0; s < matrix->n_groups; s++) {
    const sb_feature_group &group = matrix->groups[s];
    if (group.numeric) (group.n_bins > kShortBins ? long_groups : short_groups).push_back(s);
    for (int lane = 0; lane < SB_LANES; lane++) {
      if (group.categorical >> lane & 1) factors.push_back(group.feature[lane]);
    }
  }
  Search &search = state.search;
  search.n_long = static_cast<int32_t>(long_groups.size());
  search.n_short = static_cast<int32_t>(short_groups.size());
  search.n_factors = static_cast<int32_t>(factors.size());
  search.long_groups = state.device.upload(long_groups.data(), search.n_long);
  search.short_groups = state.device.upload(short_groups.data(), search.n_short);
  search.factors = state.device.upload(factors.data(), search.n_factors);
  search.n_candidates = search.n_long +
                        static_cast<int32_t>(sb_ceil_div(search.n_short, kBinChunks)) +
                        search.n_factors;
  search.bitset_bytes = sb_get_bitset_bytes(matrix);
  search.candidates = state.device.alloc<sb_split>(2L * batch_size * search.n_candidates);
  open_categorical_search(state, batch_size);
}

void search_splits(State &state, const Work &work, sb_split_result *results,
                   uint8_t *result_bitsets) {
  if (work.n_builds > 0 && !work.stats_only) {
    state.device.launch(state.training.monotone ? search_numeric<true> : search_numeric<false>,
                        dim3(state.search.n_candidates - state.search.n_factors, 2 * work.n_jobs),
                        kThreads, 0, state.training, work, state.search);
    search_categorical(state, work);
  }
  state.device.launch(select_best_split, 2 * work.n_jobs, kReduceThreads, 0, work, state.search,
                      results, result_bitsets);
}

}  // namespace sb
