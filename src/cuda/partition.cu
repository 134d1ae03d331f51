// Partitions a batch's rows between their children in one pass. To save launches, further blocks of
// the same kernel clear the histograms that are built next and copy the roots' sums to their jobs.
#include "cuda/block_primitives.cuh"

namespace sb {
namespace {

constexpr int64_t kClearWords = 8192;  // 64-bit words that one block clears

__device__ void split_rows(const Training &training, const Work &work, int block) {
  int j = find_entry(work.partition_starts, work.n_jobs, block);
  Job &job = work.jobs[j];
  const sb_feature_layout layout = job.layout;
  const sb_split_cond cond = job.entry.cond;
  const Segment parent = job.parent;
  int32_t depth = job.entry.depth;
  int64_t first = int64_t{block - work.partition_starts[j]} * kSplitRows;
  int n = static_cast<int>(sb_min_i64(kSplitRows, parent.count - first));
  const uint32_t *in = training.get_row_buffer(depth - 1) + parent.begin + first;
  uint32_t rows[kRowsPerThread];
  int32_t bins[kRowsPerThread];
  bool left[kRowsPerThread];
#pragma unroll
  for (int k = 0; k < kRowsPerThread; k++) rows[k] = in[min(get_row_index(k), n - 1)];
  if (layout.storage == SB_DENSE_U8) {
    // A separate branch for this storage type, so that all of these loads are in flight at once.
    const Bins &matrix = training.bins;
    const uint8_t *column = matrix.columns
                                ? matrix.columns + layout.byte_offset * matrix.page.capacity
                                : matrix.page.tiles + layout.byte_offset;
    int64_t stride = matrix.columns ? 1 : layout.row_bytes;
#pragma unroll
    for (int k = 0; k < kRowsPerThread; k++) bins[k] = column[rows[k] * stride];
  } else {
#pragma unroll
    for (int k = 0; k < kRowsPerThread; k++)
      bins[k] = sb_get_bin(&training.bins.page, &layout, rows[k]);
  }
#pragma unroll
  for (int k = 0; k < kRowsPerThread; k++)
    left[k] = sb_goes_left(cond, training.bitsets, layout.has_missing, bins[k]);
  partition_block(rows, left, n, job.n_rows, training.get_row_buffer(depth) + parent.begin,
                  parent.count);
}

__device__ void clear_histogram(const Training &training, const Work &work, int block,
                                int clear_blocks) {
  Build build = work.builds[block / clear_blocks];
  const Job &job = work.jobs[build.job];
  auto *words = reinterpret_cast<longlong2 *>(
      training.histogram(job.entry.slot[build.child < 0 ? 1 : build.child]).g);
  int64_t first = block % clear_blocks * kClearWords;
  int64_t end = sb_min_i64(first + kClearWords,
                           sb_get_histogram_size(training.total_bins, training.counts_rows));
  for (int64_t i = first / 2 + threadIdx.x; i < end / 2; i += kSplitThreads) words[i] = {0, 0};
}

__device__ void init_roots(const Training &training, const Work &work) {
  for (Job *job = work.jobs + threadIdx.x; job < work.jobs + work.n_jobs; job += kSplitThreads) {
    if (job->entry.parent >= 0) return;
    const RootStats &stats = training.root_stats[job->entry.tree];
    job->entry.stats[0] = sb_stats_add(job->entry.stats[0], stats.root);
    job->n_rows[0] = stats.n_rows[0];
  }
}

__global__ void __launch_bounds__(kSplitThreads)
    partition_and_clear(const __grid_constant__ Training training,
                        const __grid_constant__ Work work, int clear_blocks) {
  auto block = static_cast<int>(blockIdx.x);
  if (block < work.n_partition_blocks) {
    split_rows(training, work, block);
  } else if (blockIdx.x == gridDim.x - 1) {
    init_roots(training, work);
  } else {
    clear_histogram(training, work, block - work.n_partition_blocks, clear_blocks);
  }
}

}  // namespace

void launch_partition(State &state, const Work &work) {
  auto clear_blocks =
      static_cast<int>(sb_ceil_div(sb_get_slot_bytes(state.problem) / 8, kClearWords));
  state.device.launch(
      partition_and_clear,
      work.n_partition_blocks + (work.accumulate ? 0 : work.n_builds * clear_blocks) + 1,
      kSplitThreads, 0, state.training, work, clear_blocks);
}

}  // namespace sb
