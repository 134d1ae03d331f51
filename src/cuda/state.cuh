// The CUDA backend's state, and the functions shared by its files.
//
// A dataset's pages are concatenated on the device. A node's rows are one segment of row buffer
// `depth % 2`, and its children occupy the same range of the other buffer. A batch is one upload, a
// few launches and one wait: the partition kernel writes the children's row counts to the jobs,
// later kernels read them there, and the host receives them with the splits.
#pragma once

#include "cuda/device_context.cuh"

namespace sb {

// A matrix on the device. All byte tiles are merged into one row of `row_bytes`, so that scattered
// rows are read in full memory bursts.
struct Bins {
  sb_page page;
  const sb_feature_layout *layouts;
  int32_t row_bytes;
  const uint8_t *columns;  // column-major copy of the byte features, [byte][capacity]; may be null

  __device__ int32_t bin(const sb_feature_layout &layout, int64_t row) const {
    return columns && layout.storage == SB_DENSE_U8
               ? columns[layout.byte_offset * page.capacity + row]
               : sb_get_bin(&page, &layout, row);
  }
};

struct Dataset {
  Bins bins;
  std::vector<sb_feature_layout> layouts;  // host copy of bins.layouts
  const sb_tile *non_byte_tiles;           // with their offsets on the device
  double *margin;
};

struct Segment {
  int64_t begin;  // in a row buffer, which holds all trees
  int64_t count;
};

// One output's statistics over all rows, computed before its tree grows.
struct RootStats {
  sb_gradient_range range;
  sb_stats root;
  uint32_t n_rows[2];  // inside and outside the sample
};

// An sb_expand_entry on the device.
struct Job {
  sb_expand_entry entry;
  sb_feature_layout layout;  // of the feature that splits the parent
  Segment parent;
  uint32_t n_rows[2];  // of the children; a root is child 0

  // The built child's histogram is in slot[1], and the subtracted child's replaces the parent's.
  __host__ __device__ bool subtracted(int child) const {
    return entry.subtracts && child != sb_get_built_child(&entry, n_rows[0], n_rows[1]);
  }
  __host__ __device__ int32_t slot(int child) const {
    return entry.subtracts ? entry.slot[subtracted(child) ? 0 : 1] : entry.slot[child];
  }
  __host__ __device__ Segment segment(int child) const {
    return {parent.begin + (child ? n_rows[0] : 0), n_rows[child]};
  }
};

// A histogram to build from rows: child 0 or 1 of a job, or -1 for sb_get_built_child().
struct Build {
  int32_t job, child;

  __device__ int get_child(const Job &owner) const {
    return child < 0 ? sb_get_built_child(&owner.entry, owner.n_rows[0], owner.n_rows[1]) : child;
  }
};

// A batch on the device. Each `starts` is a work list, for find_entry().
struct Work {
  Job *jobs;
  const Build *builds;
  const int32_t *partition_starts, *dense_starts, *scatter_starts;
  const uint8_t *masks;
  int32_t n_jobs, n_builds, n_shared;
  int32_t n_partition_blocks, n_dense_blocks, n_scatter_blocks;
  bool accumulate;  // as in sb_batch
  bool stats_only;  // set by read_node_stats()
};

struct Histogram {
  int64_t *g, *h, *rows;

  __device__ sb_stats at(int64_t bin) const { return {g[bin], h[bin], rows ? rows[bin] : 0}; }
};

// The arguments common to a round's kernels, passed by value.
struct Training {
  Bins bins;
  const sb_feature_group *groups;
  int32_t n_groups;
  int64_t total_bins;
  bool counts_rows;
  int64_t *pool;
  uint32_t *rows[2];
  double2 *gpairs;  // g and h
  RootStats *root_stats;
  const sb_tree_plan *plans;
  const uint8_t *tree_masks;
  const uint8_t *bitsets;
  const int8_t *monotone;

  __device__ Histogram histogram(int32_t slot) const {
    int64_t *g = pool + slot * sb_get_histogram_size(total_bins, counts_rows);
    return {g, g + total_bins, counts_rows ? g + 2 * total_bins : nullptr};
  }
  __device__ uint32_t *get_row_buffer(int32_t depth) const { return depth & 1 ? rows[1] : rows[0]; }
};

// The features to search, listed by how they are searched, and buffers for their best splits.
struct Search {
  const int32_t *long_groups, *short_groups, *factors;
  int32_t n_long, n_short, n_factors;
  int32_t n_candidates;  // for one node: a long group, a block of short groups, or a factor
  int32_t bitset_bytes;
  sb_split *candidates;  // [child][candidate]
  uint8_t *bitsets;      // [child][factor]
  // For each block that sorts more categories than fit in shared memory:
  int32_t n_sorters, sorter_size;
  uint64_t *sort_keys;
  uint32_t *sort_categories;
  sb_multi_score *multi_scores;  // for vector leaves: [node][bin][direction of missing values]
};

// Trees on the device. `row_leaf` and `roots` may be null; see sb_trees for the latter.
struct DeviceTrees {
  const sb_node *nodes;
  const uint8_t *bitsets;
  const double *values;
  const int32_t *roots;
  int32_t n_roots;
  const int32_t *row_leaf;
};

// Staging buffers and cache for the pager's windows.
struct Windows {
  uint8_t *staged[2] = {nullptr, nullptr};
  int32_t staged_index[2] = {-1, -1};
  uint8_t *cached = nullptr;  // the first `cached_bytes` of each window
  int64_t cached_bytes = 0;
  std::vector<bool> is_cached;
  double *gpairs = nullptr;  // all g, then all h
};

struct State {
  explicit State(sb_context *ctx) : device(ctx) {}

  DeviceContext device;
  const sb_problem *problem = nullptr;
  const sb_memory_plan *memory_plan = nullptr;
  const sb_matrix *matrix = nullptr;  // of the training data, or its current window
  std::vector<Dataset> datasets;

  Training training{};
  Search search{};
  Windows windows;
  sb_round_plan plan{};
  Buffer<uint64_t> packed[SB_MAX_LIMBS];
  int32_t *row_leaf = nullptr;    // [output][row]; -1 for a row outside the tree's sample
  std::vector<Segment> segments;  // for each node
  std::vector<Job> jobs;          // of the current batch
  Work batch_work{};              // likewise, in `work`

  Buffer<uint8_t> plans, work, bitsets, trees;
  int64_t bitset_bytes_sent = 0;
  int64_t max_rows = 0;        // of any window
  DeviceTrees device_trees{};  // in `trees`
  Buffer<sb_leaf_sum> sums;
  Buffer<double> norms;
  Buffer<int64_t> norm_counts;

  Buffer<double> response;  // of a softmax
  Buffer<sb_total> total;
  Buffer<uint64_t> sort_keys;
  Buffer<uint32_t> sort_rows;
  Buffer<uint8_t> sort_scratch;
};

// Runs `task(state)` on the state's device, and converts exceptions to a status.
template <typename Task>
sb_status run_with_state(void *opaque, Task task) {
  State &state = *static_cast<State *>(opaque);
  return run_guarded(state.device.ctx, state.device.ordinal, [&] { task(state); });
}

// Gathers several arrays into one upload. add() returns the offset to pass to at() after send().
class UploadBatch {
 public:
  template <typename T>
  int64_t add(const T *items, int64_t count) {
    parts_.push_back({items, count * int64_t{sizeof(T)}, bytes_});
    bytes_ += sb_round_up(parts_.back().bytes, 16);
    return parts_.back().offset;
  }

  template <typename T>
  int64_t add(const std::vector<T> &items) {
    return add(items.data(), static_cast<int64_t>(items.size()));
  }

  void send(DeviceContext &device, Buffer<uint8_t> &buffer) {
    uint8_t *staged = device.alloc_staging<uint8_t>(bytes_);
    for (const Part &part : parts_) {
      if (part.bytes > 0) std::memcpy(staged + part.offset, part.items, part.bytes);
    }
    base_ = device.reserve(buffer, bytes_);
    device.copy_to_device(base_, staged, bytes_);
  }

  template <typename T>
  T *at(int64_t offset) const {
    return reinterpret_cast<T *>(base_ + offset);
  }

 private:
  struct Part {
    const void *items;
    int64_t bytes, offset;
  };
  std::vector<Part> parts_;
  int64_t bytes_ = 0;
  uint8_t *base_ = nullptr;
};

// A work list under construction.
struct Starts {
  std::vector<int32_t> starts{0};

  void add(int64_t n_blocks) { starts.push_back(starts.back() + static_cast<int32_t>(n_blocks)); }
  int32_t total() const { return starts.back(); }
};

// Byte feature groups for which one block builds histograms.
constexpr int kBlockGroups = 4;

// Rows that a block partitions.
constexpr int kSplitThreads = 256, kRowsPerThread = 8, kSplitRows = kSplitThreads * kRowsPerThread;

// Clears `root_stats`, launches a kernel that strides over the rows of output `blockIdx.y` and
// updates its gradient range there, and reads the ranges.
template <typename Kernel, typename... Args>
void launch_for_ranges(State &state, sb_gradient_range *ranges, Kernel kernel, int threads,
                       Args... args) {
  DeviceContext &device = state.device;
  int32_t n_outputs = state.problem->n_outputs;
  device.zero(state.training.root_stats, n_outputs * int64_t{sizeof(RootStats)});
  int64_t n_blocks = device.get_grid_size(state.matrix->n_rows * n_outputs, threads);
  device.launch(kernel, dim3(sb_ceil_div(n_blocks, n_outputs), n_outputs), threads, 0,
                state.training, args...);
  const RootStats *stats = device.fetch(state.training.root_stats, n_outputs);
  for (int32_t k = 0; k < n_outputs; k++) ranges[k] = stats[k].range;
}

// page_stream.cu
void open_rows(State &state, const sb_window_config &config);
void open_cache(State &state, const sb_window_config &config);
void load_window(State &state, const sb_window &window);

// dataset_upload.cu. join_pages() converts staged pages from the host's layout to the device's.
Dataset allocate_dataset(DeviceContext &device, const sb_matrix &matrix);
void join_pages(DeviceContext &device, const sb_matrix &matrix, const Dataset &dataset,
                const uint8_t *tiles, int64_t first_row, int64_t n_rows);
void upload_dataset(State &state, const sb_dataset &data, const Dataset *shared);
void copy_columns(State &state, Dataset &dataset);

// gradient.cu
void transform_margins(DeviceContext &device, sb_loss loss, int32_t n_outputs, int64_t n_rows,
                       const double *margin, double *response);
void compute_gradients(State &state, const sb_loss_input &input, sb_gradient_range *ranges);
void begin_round(State &state, const sb_round_plan &plan);

// gradient_sampling.cu
void count_norms(State &state, const sb_mvs_params &params, int64_t *counts);
void sample_gradients(State &state, const sb_mvs_params &params, sb_gradient_range *ranges);

// expand_batch.cu
void partition_rows(State &state, const sb_batch &batch);
void evaluate_splits(State &state, const sb_batch &batch);
void read_node_stats(State &state, const sb_batch &batch);

// partition.cu. Also clears the histograms that will be built.
void launch_partition(State &state, const Work &work);

// histogram.cu
void open_histograms(State &state);
void build_histograms(State &state, const Work &work);

// split_search.cu
void open_search(State &state, int32_t batch_size);
void search_splits(State &state, const Work &work, sb_split_result *results, uint8_t *bitsets);

// split_search_multi_output.cu
void open_multi_output_search(State &state, int32_t batch_size);
void search_multi_output(State &state, const Work &work, sb_split_result *results,
                         uint8_t *bitsets);

// split_search_categorical.cu
void open_categorical_search(State &state, int32_t batch_size);
void search_categorical(State &state, const Work &work);

// leaves.cu
void sum_leaves(State &state, const sb_trees &trees, sb_leaf_sum *sums);
void find_leaves(State &state, const sb_trees &trees, int32_t *row_leaf);
void add_leaves(State &state, int32_t dataset, const sb_trees &trees, const double *values);

// device_array.cu
void get_array_ops(void *opaque, sb_arrays *arrays);

// predict.cu
void predict(DeviceContext &device, const sb_prediction &prediction);

}  // namespace sb
