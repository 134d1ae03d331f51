// Builds histograms. A block adds its range of a node's rows to 32-bit bins in shared memory, and
// flushes a bin to the node's 64-bit histogram at the end, or earlier if the bin nears overflow.
#include "cuda/state.cuh"

namespace sb {
namespace {

constexpr int kDenseThreads = 512, kScatterThreads = 1024;
constexpr int kBlockLanes = kBlockGroups * SB_LANES;
constexpr int kBlockBins = SB_BYTE_BINS * kBlockLanes;
constexpr int kInFlight = 4;  // rows that a thread loads before it adds any

extern __shared__ uint4 shared[];

// One limb of the packed gradient pairs, or the row count if `packed` is null.
struct Channel {
  const uint64_t *packed;
  int shift;
};

// A block's range of rows, and the global histogram that they are flushed to.
struct Task {
  const uint32_t *rows;
  int n;
  int32_t tree;
  const uint64_t *gpairs;
  int64_t *g, *h;
  int shift;

  __device__ uint64_t load(uint32_t row) const { return gpairs ? gpairs[row] : 1; }

  __device__ void add(int64_t bin, uint64_t gpair) const {
    auto sum_g = static_cast<int32_t>(gpair >> 32);
    auto sum_h = static_cast<uint32_t>(gpair);
    if (sum_g) atomic_add(g + bin, sum_g * (int64_t{1} << shift));
    if (sum_h) atomic_add(h + bin, int64_t{sum_h} << shift);
  }
};

__device__ Task get_task(const Training &training, const Work &work, const int32_t *starts,
                         int block, Channel channel) {
  int b = find_entry(starts, work.n_builds, block);
  Build build = work.builds[b];
  const Job &job = work.jobs[build.job];
  int child = build.get_child(job);
  Segment segment = job.segment(child);
  // A node with fewer rows than the host estimated leaves its last blocks idle.
  int64_t size = sb_round_up(sb_ceil_div(segment.count, starts[b + 1] - starts[b]), kDenseThreads);
  int64_t first = (block - starts[b]) * size;
  Histogram to = training.histogram(job.slot(child));
  return {training.get_row_buffer(job.entry.depth) + segment.begin + first,
          static_cast<int>(sb_min_i64(size, segment.count - first)),
          job.entry.tree,
          channel.packed ? channel.packed + job.entry.tree * training.bins.page.n_rows : nullptr,
          to.g,
          channel.packed ? to.h : to.h + training.total_bins,
          channel.shift};
}

// Bins in shared memory: `n` sums of g, and `n` sums of h at `stride`. `n` is a multiple of 4.
struct SharedBins {
  uint32_t *g;
  int stride, n;

  __device__ void clear() const {
    for (int c = 4 * static_cast<int>(threadIdx.x); c < n; c += 4 * static_cast<int>(blockDim.x)) {
      *reinterpret_cast<uint4 *>(g + c) = *reinterpret_cast<uint4 *>(g + stride + c) = uint4{};
    }
    __syncthreads();
  }

  __device__ void add(int bin, uint64_t gpair) const {
    atomicAdd(g + bin, static_cast<uint32_t>(gpair >> 32));
    atomicAdd(g + stride + bin, static_cast<uint32_t>(gpair));
  }

  // Flushes bin c to global bin get_bin(c): every bin if `is_last`, else those near overflow.
  __device__ void flush(const Task &task, bool is_last, auto get_bin) const {
    __syncthreads();
    for (auto c = static_cast<int>(threadIdx.x); c < n; c += static_cast<int>(blockDim.x)) {
      uint64_t gpair = uint64_t{g[c]} << 32 | g[stride + c];
      if (is_last ? gpair == 0 : !sb_needs_flush(gpair)) continue;
      task.add(get_bin(c), gpair);
      if (!is_last) g[c] = g[stride + c] = 0;
    }
    if (!is_last) __syncthreads();
  }
};

// Shared bins are laid out [bin][32 lanes], so each lane has its own bank. Four threads share a
// row, one feature group each, and a warp's eight rows visit their lanes in different orders, so
// there are no bank conflicts for any data. A block of one or two groups replicates them over the
// unused lanes, and processes more rows at a time.
__global__ void __launch_bounds__(kDenseThreads, kResidentThreads / kDenseThreads)
    build_dense(const __grid_constant__ Training training, const __grid_constant__ Work work,
                Channel channel, int n_u8_groups, int n_blocks) {
  // Adjacent blocks take different features of the same rows, so they share lines in the L2 cache.
  int first_group = static_cast<int>(blockIdx.x % n_blocks) * kBlockGroups;
  int n_groups = min(kBlockGroups, n_u8_groups - first_group);
  Task task =
      get_task(training, work, work.dense_starts, static_cast<int>(blockIdx.x / n_blocks), channel);
  const uint8_t *mask = training.tree_masks + int64_t{task.tree} * training.n_groups + first_group;
  unsigned active = 0;
  for (int s = 0; s < n_groups; s++) active |= mask[s] ? 1U << s : 0;
  if (task.n <= 0 || !active) return;
  const sb_feature_group *groups = training.groups + first_group;
  SharedBins smem{reinterpret_cast<uint32_t *>(shared), kBlockBins, groups->n_bins * kBlockLanes};
  smem.clear();

  int log_width = n_groups > 2 ? 2 : n_groups - 1;
  int group = static_cast<int>(threadIdx.x) & ((1 << log_width) - 1);
  int step = kDenseThreads >> log_width;
  unsigned rotation = threadIdx.x >> 2 & 7;
  unsigned order = 0x76543210U ^ rotation * 0x11111111U;
  int lane = static_cast<int>((threadIdx.x & 3) * SB_LANES + rotation);
  const uint8_t *words = training.bins.page.tiles + int64_t{first_group + group} * SB_LANES;
  uint32_t row_bytes = training.bins.row_bytes;
  // flush() gives each thread the bins of one lane, since the block size is a multiple of 32.
  int flushed_group =
      min(static_cast<int>(threadIdx.x % 32 / SB_LANES) & ((1 << log_width) - 1), n_groups - 1);
  uint32_t flushed_bin = groups[flushed_group].bin_offset + threadIdx.x % SB_LANES;
  for (int first = 0; first < task.n; first += min(SB_FLUSH_ROWS, task.n - first)) {
    int n = active >> group & 1 ? min(SB_FLUSH_ROWS, task.n - first) : 0;
    const uint32_t *rows = task.rows + first;
    for (int i = static_cast<int>(threadIdx.x) >> log_width; i < n; i += kInFlight * step) {
      uint2 word[kInFlight];
      uint64_t gpair[kInFlight];
#pragma unroll
      for (int u = 0; u < kInFlight; u++) {
        uint32_t row = rows[min(i + u * step, n - 1)];
        word[u] = __ldg(reinterpret_cast<const uint2 *>(words + uint64_t{row} * row_bytes));
        gpair[u] = task.load(row);
      }
#pragma unroll
      for (int u = 0; u < kInFlight; u++) {
        if (i + u * step >= n) break;
        uint32_t halves[2] = {__byte_perm(word[u].x, word[u].y, order),
                              __byte_perm(word[u].x, word[u].y, order >> 16)};
#pragma unroll
        for (int k = 0; k < SB_LANES; k++) {
          smem.add(static_cast<int>(halves[k / 4] >> k % 4 * 8 & 255) * kBlockLanes + (lane ^ k),
                   gpair[u]);
        }
      }
    }
    smem.flush(task, task.n - first <= SB_FLUSH_ROWS,
               [&](int c) { return int64_t{flushed_bin} + int64_t{c / kBlockLanes} * SB_LANES; });
  }
}

// A tile's histogram, whose first `smem.n` bins are in shared memory and the rest in global memory.
struct ScatterTarget {
  Task task;
  SharedBins smem;
  uint32_t first_bin;

  __device__ void add(uint32_t bin, uint64_t gpair) const {
    if (bin < static_cast<uint32_t>(smem.n)) {
      smem.add(static_cast<int>(bin), gpair);
    } else {
      task.add(int64_t{first_bin} + bin, gpair);
    }
  }
};

// Each thread loads one row's extent; `width` threads then read each row's entries, coalesced.
__device__ void add_sparse_rows(const ScatterTarget &to, const sb_page &page, const uint32_t *rows,
                                int n, int width) {
  int rank = static_cast<int>(threadIdx.x) & (width - 1);
  for (auto i = static_cast<int>(threadIdx.x); i / 32 * 32 < n; i += kScatterThreads) {
    uint32_t row = rows[min(i, n - 1)];
    long long row_start = page.row_start[row];
    int row_length = i < n ? static_cast<int>(page.row_start[row + 1] - row_start) : 0;
    unsigned long long row_gpair = to.task.load(row);
    for (int r = 0; r < width; r += kInFlight) {
      const uint32_t *entries[kInFlight];
      int length[kInFlight];
      uint32_t bin[kInFlight];
#pragma unroll
      for (int u = 0; u < kInFlight; u++) {
        entries[u] = page.entries + __shfl_sync(kFullMask, row_start, r + u, width);
        length[u] = __shfl_sync(kFullMask, row_length, r + u, width);
        bin[u] = rank < length[u] ? entries[u][rank] : 0;
      }
#pragma unroll
      for (int u = 0; u < kInFlight; u++) {
        uint64_t gpair = __shfl_sync(kFullMask, row_gpair, r + u, width);
        if (rank < length[u]) to.add(bin[u] - to.first_bin, gpair);
        for (int e = rank + width; e < length[u]; e += width)
          to.add(entries[u][e] - to.first_bin, gpair);
      }
    }
  }
}

__device__ void add_u16_rows(const ScatterTarget &to, const uint16_t *bins, int lanes,
                             unsigned mask, const uint32_t *rows, int n) {
  int lane = static_cast<int>(threadIdx.x) % lanes;
  if (!(mask >> lane & 1)) return;
#pragma unroll 4
  for (int i = static_cast<int>(threadIdx.x) / lanes; i < n; i += kScatterThreads / lanes) {
    uint32_t row = rows[i];
    to.add(bins[int64_t{row} * lanes + lane] * lanes + lane, to.task.load(row));
  }
}

// The two-byte tiles and the sparse tile, which can have more bins than shared memory holds.
__global__ void __launch_bounds__(kScatterThreads)
    build_scattered(const __grid_constant__ Training training, const __grid_constant__ Work work,
                    Channel channel, const sb_tile *tiles, int n_tiles, int n_shared,
                    int entries_per_row) {
  sb_tile tile = tiles[blockIdx.x % n_tiles];
  Task task = get_task(training, work, work.scatter_starts, static_cast<int>(blockIdx.x / n_tiles),
                       channel);
  bool sparse = tile.storage == SB_SPARSE;
  const sb_feature_group &group = training.groups[tile.first_group];
  unsigned mask = training.tree_masks[int64_t{task.tree} * training.n_groups + tile.first_group];
  if (task.n <= 0 || (!sparse && !mask)) return;
  int64_t n_bins = sparse ? training.total_bins - group.bin_offset
                          : sb_round_up(int64_t{group.n_bins} * group.n_lanes, SB_LANES);
  n_bins = sb_min_i64(n_bins, n_shared);
  // With few rows, global atomics cost less than clearing and flushing the shared bins.
  if (2 * int64_t{task.n} * (sparse ? entries_per_row : group.n_lanes) < n_bins) n_bins = 0;
  ScatterTarget to{task,
                   {reinterpret_cast<uint32_t *>(shared), n_shared, static_cast<int>(n_bins)},
                   group.bin_offset};
  to.smem.clear();
  const sb_page &page = training.bins.page;
  int width = entries_per_row > 16 ? 32 : entries_per_row > 8 ? 16 : entries_per_row > 4 ? 8 : 4;
  for (int first = 0; first < task.n; first += min(SB_FLUSH_ROWS, task.n - first)) {
    int n = min(SB_FLUSH_ROWS, task.n - first);
    if (sparse) {
      add_sparse_rows(to, page, task.rows + first, n, width);
    } else {
      const auto *bins = reinterpret_cast<const uint16_t *>(sb_get_tile(&page, tile.offset));
      add_u16_rows(to, bins, group.n_lanes, mask, task.rows + first, n);
    }
    to.smem.flush(task, n == task.n - first, [&](int c) { return int64_t{to.first_bin} + c; });
  }
}

constexpr int64_t kBinBytes = 2 * sizeof(uint32_t);
// Compute capability 7.5 has the smallest limit, 64 KiB. These kernels use no static shared memory.
static_assert(kBlockBins * kBinBytes <= 64 << 10);

// The bin count of the largest scattered tile, limited to what shared memory holds.
int count_shared_bins(const State &state) {
  const sb_matrix *matrix = state.matrix;
  int64_t max_bins = 0;
  for (int t = sb_count_byte_tiles(matrix); t < matrix->n_tiles; t++) {
    int64_t end = t + 1 < matrix->n_tiles
                      ? matrix->groups[matrix->tiles[t + 1].first_group].bin_offset
                      : matrix->total_bins;
    max_bins = std::max(max_bins, end - matrix->groups[matrix->tiles[t].first_group].bin_offset);
  }
  return static_cast<int>(
      std::min<int64_t>(max_bins, state.device.resources.block_shared_bytes / kBinBytes / 32 * 32));
}

}  // namespace

void open_histograms(State &state) {
  DeviceContext &device = state.device;
  device.check(cudaFuncSetAttribute(build_dense, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    kBlockBins * kBinBytes));
  device.check(cudaFuncSetAttribute(build_scattered, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    device.resources.block_shared_bytes));
}

void build_histograms(State &state, const Work &work) {
  const sb_matrix *matrix = state.matrix;
  auto n_blocks = static_cast<int>(sb_ceil_div(matrix->n_byte_groups, kBlockGroups));
  int n_scattered = matrix->n_tiles - sb_count_byte_tiles(matrix);
  int n_shared = count_shared_bins(state);
  int n_limbs = state.plan.n_limbs;
  for (int p = 0; p < n_limbs + state.problem->tree.counts_rows; p++) {
    auto channel = p < n_limbs ? Channel{state.packed[p].data, p * SB_LIMB_BITS} : Channel{};
    state.device.launch(build_dense, work.n_dense_blocks * n_blocks, kDenseThreads,
                        kBlockBins * kBinBytes, state.training, work, channel,
                        matrix->n_byte_groups, n_blocks);
    state.device.launch(build_scattered, work.n_scatter_blocks * n_scattered, kScatterThreads,
                        int64_t{n_shared} * kBinBytes, state.training, work, channel,
                        state.datasets[0].non_byte_tiles, n_scattered, n_shared,
                        static_cast<int>(sb_ceil_div(matrix->n_entries, matrix->n_rows)));
  }
}

}  // namespace sb
