// Finds the split that the trees of a vector leaf share (see math/multi_output_split.h). A block
// takes one feature group of one node and loops over the outputs, so that scores are summed in
// output order. Each thread owns the sums of one chunk of bins.
#include "cuda/split_search.cuh"

namespace sb {
namespace {

constexpr int kReduceThreads = 64;

// The index in the batch's results of the first output of the n-th node.
__device__ int get_result_index(unsigned n, int leaf_size) {
  return static_cast<int>(n / 2 * 2 * leaf_size + n % 2);
}

// Missing values can go right only where there are some.
__device__ int count_directions(sb_stats missing) { return missing.h != 0 ? 2 : 1; }

// Adds one output's score to a bin's sums, for each direction of missing values.
__device__ void add_terms(const sb_output_node &output, bool bounded, double monotone,
                          sb_stats left, sb_stats missing, bool is_first, sb_multi_score *sums) {
  for (int right = 0; right < count_directions(missing); right++) {
    if (right) left = sb_stats_sub(left, missing);
    sb_multi_score term =
        sb_calc_output_score(&output, false, bounded, monotone, left.g, left.h, left.rows);
    sb_multi_score &sum = sums[right];
    if (!is_first) term = {sum.score + term.score, sum.hessian_ratio + term.hessian_ratio};
    sum = term;
  }
}

__global__ void __launch_bounds__(kGroupThreads)
    search_group(const __grid_constant__ Training training, const __grid_constant__ Work work,
                 const __grid_constant__ Search search, int leaf_size) {
  int index = get_result_index(blockIdx.y, leaf_size);
  if (!is_searched(work, index)) return;
  auto s = static_cast<int>(blockIdx.x);
  auto lane = static_cast<int>(threadIdx.x % SB_LANES);
  const sb_feature_group &group = training.groups[s];
  ChildNode first_node(training, work, index);
  bool active = first_node.tree_mask[s] >> lane & 1;
  int chunk_bins = (group.n_bins + kBinChunks - 1) / kBinChunks;
  int first = static_cast<int>(threadIdx.x / SB_LANES) * chunk_bins;
  int end = active ? min(first + chunk_bins, group.n_bins) : 0;
  auto get_bin = [&](int bin) {
    return int64_t{group.bin_offset} + lane + int64_t{bin} * group.n_lanes;
  };
  sb_multi_score *sums = search.multi_scores + 2 * training.total_bins * blockIdx.y;
  bool categorical = group.categorical >> lane & 1;
  int default_bin = group.default_bin[lane];
  sb_stats remainder{};
  sb_stats missing{};
  for (int k = 0; k < leaf_size; k++) {
    ChildNode node(training, work, index + 2 * k);
    sb_stats total{};
    for (int bin = first; bin < end; bin++)
      total = sb_stats_add(total, node.finalize_bin(get_bin(bin)));
    sb_stats prefix{};
    scan_chunks(total, &prefix, &total);
    __syncthreads();
    if (first >= end) continue;
    remainder = sb_stats_sub(node.stats, total);
    if (group.has_missing >> lane & 1)
      missing = node.get_bin_stats(get_bin(0), default_bin == 0, remainder);
    if (default_bin < first) prefix = sb_stats_add(prefix, remainder);
    sb_output_node output = sb_make_output_node(
        node.params, node.stats, training.plans[work.jobs[index / 2 + k].entry.tree].score_unit);
    bool bounded = training.monotone != nullptr;
    double monotone = bounded ? training.monotone[group.feature[lane]] : 0;
    for (int bin = first; bin < end; bin++) {
      sb_stats bin_stats = node.get_bin_stats(get_bin(bin), bin == default_bin, remainder);
      prefix = sb_stats_add(prefix, bin_stats);
      sb_stats left = categorical ? sb_stats_sub(node.stats, bin_stats) : prefix;
      add_terms(output, bounded, monotone, left, missing, k == 0, sums + 2 * get_bin(bin));
    }
  }
  sb_split best = sb_null_split();
  ChildNode last_node(training, work, index + 2 * (leaf_size - 1));
  for (int bin = first; bin < end && first_node.mask[s] >> lane & 1; bin++) {
    bool occupied = last_node.get_bin_stats(get_bin(bin), bin == default_bin, remainder).h != 0;
    for (int right = 0; right < count_directions(missing); right++) {
      sb_try_multi_split(&training.bins.layouts[group.feature[lane]], group.feature[lane], bin,
                         missing.h != 0, right, occupied, sums[2 * get_bin(bin) + right], leaf_size,
                         &best);
    }
  }
  best = reduce_block<kGroupThreads>(best, BetterSplit{});
  if (threadIdx.x == 0) search.candidates[int64_t{blockIdx.y} * training.n_groups + s] = best;
}

// Writes to mapped host memory. Every child reports its row count, even if it is not searched.
__global__ void __launch_bounds__(kReduceThreads)
    broadcast_split(const __grid_constant__ Training training, const __grid_constant__ Work work,
                    const __grid_constant__ Search search, int leaf_size, sb_split_result *results,
                    uint8_t *result_bitsets) {
  __shared__ sb_split chosen;
  int index = get_result_index(blockIdx.x, leaf_size);
  int n_candidates = is_searched(work, index) && !work.stats_only ? training.n_groups : 0;
  sb_split best = reduce_best_split<kReduceThreads>(
      search.candidates + int64_t{blockIdx.x} * training.n_groups, n_candidates);
  if (threadIdx.x == 0) chosen = best;
  __syncthreads();
  bool has_split = chosen.score != SB_NO_SCORE;
  const sb_feature_layout &layout = training.bins.layouts[chosen.feature];
  for (auto k = static_cast<int>(threadIdx.x); k < leaf_size; k += kReduceThreads) {
    const Job &job = work.jobs[index / 2 + k];
    sb_split_result result{chosen, job.entry.stats[index % 2], job.n_rows[index % 2]};
    if (has_split) {
      Histogram in = training.histogram(job.slot(index % 2));
      int64_t offset = int64_t{layout.group_begin} + layout.lane;
      result.split.left = sb_get_left_stats(
          &layout, training.groups[layout.group].n_lanes, in.g + offset, in.h + offset,
          in.rows ? in.rows + offset : nullptr, result.stats, &chosen);
    }
    results[index + 2 * k] = result;
  }
  if (!has_split || layout.n_categories == 0) return;
  for (auto b = static_cast<int>(threadIdx.x); b < search.bitset_bytes; b += kReduceThreads) {
    result_bitsets[int64_t{index} * search.bitset_bytes + b] =
        b == chosen.bin / 8 ? 1 << chosen.bin % 8 : 0;
  }
}

}  // namespace

void open_multi_output_search(State &state, int32_t batch_size) {
  int64_t n_nodes = 2L * batch_size / state.problem->tree.leaf_size;
  state.search.bitset_bytes = sb_get_bitset_bytes(state.matrix);
  state.search.candidates = state.device.alloc<sb_split>(n_nodes * state.matrix->n_groups);
  state.search.multi_scores =
      state.device.alloc<sb_multi_score>(n_nodes * 2 * state.matrix->total_bins);
}

void search_multi_output(State &state, const Work &work, sb_split_result *results,
                         uint8_t *result_bitsets) {
  int leaf_size = work.n_shared;
  int n_nodes = 2 * work.n_jobs / leaf_size;
  if (work.n_builds > 0 && !work.stats_only) {
    state.device.launch(search_group, dim3(state.matrix->n_groups, n_nodes), kGroupThreads, 0,
                        state.training, work, state.search, leaf_size);
  }
  state.device.launch(broadcast_split, n_nodes, kReduceThreads, 0, state.training, work,
                      state.search, leaf_size, results, result_bitsets);
}

}  // namespace sb
