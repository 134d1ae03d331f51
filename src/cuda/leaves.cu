// Sums each leaf's gradients at full precision, and adds leaf values to the margins. Summing
// records the leaf of each sampled row in `row_leaf`; only the other rows traverse the tree.
#include "cuda/block_primitives.cuh"

namespace sb {
namespace {

constexpr int kThreads = 256, kThreadRows = 8, kBlockRows = kThreads * kThreadRows;

struct Leaf {
  Segment segment;
  int32_t node, tree, depth;
};

// A block takes rows of one leaf, so it reduces to one sum and needs four global atomics.
__global__ void __launch_bounds__(kThreads, 4)
    sum_leaf_rows(const __grid_constant__ Training training, const Leaf *leaves,
                  const int32_t *starts, int n_leaves, int32_t *row_leaf, sb_leaf_sum *sums) {
  int l = find_entry(starts, n_leaves, static_cast<int>(blockIdx.x));
  Leaf leaf = leaves[l];
  int64_t first = (int64_t{blockIdx.x} - starts[l]) * kBlockRows;
  int n = static_cast<int>(sb_min_i64(kBlockRows, leaf.segment.count - first));
  const uint32_t *in = training.get_row_buffer(leaf.depth) + leaf.segment.begin + first;
  int64_t offset = leaf.tree * training.bins.page.n_rows;
  uint32_t rows[kThreadRows];
  double2 gpairs[kThreadRows];
#pragma unroll
  for (int k = 0; k < kThreadRows; k++) {
    rows[k] = in[min(k * kThreads + static_cast<int>(threadIdx.x), n - 1)];
    gpairs[k] = training.gpairs[offset + rows[k]];
  }
  sb_sum_scale g_scale = training.plans[leaf.tree].g_sum;
  sb_sum_scale h_scale = training.plans[leaf.tree].h_sum;
  sb_leaf_sum sum{};
#pragma unroll
  for (int k = 0; k < kThreadRows; k++) {
    if (k * kThreads + static_cast<int>(threadIdx.x) >= n) break;
    row_leaf[offset + rows[k]] = leaf.node;
    sb_sum_add(&sum.g, gpairs[k].x, g_scale);
    sb_sum_add(&sum.h, gpairs[k].y, h_scale);
  }
  sum = reduce_block<kThreads>(sum, [](const sb_leaf_sum &a, const sb_leaf_sum &b) {
    return sb_leaf_sum{AddSums{}(a.g, b.g), AddSums{}(a.h, b.h)};
  });
  if (threadIdx.x != 0) return;
  atomic_add(&sums[leaf.node].g, sum.g);
  atomic_add(&sums[leaf.node].h, sum.h);
}

// The leaf of `row` under node `id`. `index` is the row's position in the [output][row] arrays.
__device__ int32_t find_leaf(const Bins &bins, const DeviceTrees &trees, int32_t id, int64_t row,
                             int64_t index) {
  int32_t cached = trees.row_leaf ? trees.row_leaf[index] : -1;
  if (cached >= 0) return cached;
  while (trees.nodes[id].left >= 0) {
    const sb_node &node = trees.nodes[id];
    const sb_feature_layout &layout = bins.layouts[node.cond.feature];
    int32_t bin = bins.bin(layout, row);
    id = node.left + !sb_goes_left(node.cond, trees.bitsets, layout.has_missing, bin);
  }
  return id;
}

__global__ void __launch_bounds__(kThreads)
    add_leaf_values(const __grid_constant__ Bins bins, const __grid_constant__ DeviceTrees trees,
                    double *margin) {
  int64_t n_rows = bins.page.n_rows;
  auto tree = static_cast<int32_t>(blockIdx.y);
  for (int64_t row = get_thread_index(); row < n_rows; row += get_grid_stride()) {
    int64_t index = tree * n_rows + row;
    double sum = margin[index];
    if (!trees.roots) sum += trees.values[find_leaf(bins, trees, tree, row, index)];
    for (int64_t r = 0; trees.roots && r < trees.n_roots; r++) {
      if (trees.nodes[trees.roots[r]].tree == tree)
        sum += trees.values[find_leaf(bins, trees, trees.roots[r], row, index)];
    }
    margin[index] = sum;
  }
}

__global__ void __launch_bounds__(kThreads)
    find_row_leaves(const __grid_constant__ Bins bins, const __grid_constant__ DeviceTrees trees,
                    int32_t *row_leaf) {
  int64_t n_rows = bins.page.n_rows;
  for (int64_t row = get_thread_index(); row < n_rows; row += get_grid_stride()) {
    int64_t index = blockIdx.y * n_rows + row;
    row_leaf[index] = find_leaf(bins, trees, static_cast<int32_t>(blockIdx.y), row, index);
  }
}

// The category bitsets of newly grown trees are already on the device.
void upload_trees(State &state, const sb_trees &trees, const double *values) {
  bool needs_nodes = trees.roots || state.problem->tree.excludes_rows || state.datasets.size() > 1;
  UploadBatch upload;
  int64_t values_at = upload.add(values, values ? trees.n_nodes : 0);
  int64_t nodes_at = upload.add(trees.nodes, needs_nodes ? trees.n_nodes : 1);
  int64_t roots_at = upload.add(trees.roots, trees.n_roots);
  int64_t bitsets_at = upload.add(trees.bitsets, trees.roots ? trees.bitset_bytes : 0);
  upload.send(state.device, state.trees);
  state.device_trees = {upload.at<sb_node>(nodes_at),
                        trees.roots ? upload.at<uint8_t>(bitsets_at) : state.training.bitsets,
                        upload.at<double>(values_at),
                        trees.roots ? upload.at<int32_t>(roots_at) : nullptr,
                        trees.n_roots,
                        trees.roots ? nullptr : state.row_leaf};
}

void launch_traversal(State &state, int32_t dataset, auto kernel, auto *output) {
  const Bins &bins = state.datasets[dataset].bins;
  DeviceTrees trees = state.device_trees;
  if (dataset != 0) trees.row_leaf = nullptr;
  unsigned n_blocks = state.device.get_grid_size(bins.page.n_rows, kThreads);
  state.device.launch(kernel, dim3(n_blocks, state.problem->n_outputs), kThreads, 0, bins, trees,
                      output);
}

}  // namespace

void sum_leaves(State &state, const sb_trees &trees, sb_leaf_sum *sums) {
  DeviceContext &device = state.device;
  std::vector<Leaf> leaves;
  Starts blocks;
  for (int32_t id = 0; id < trees.n_nodes; id++) {
    const sb_node &node = trees.nodes[id];
    if (node.left >= 0) continue;
    leaves.push_back({state.segments[id], id, node.tree, node.depth});
    blocks.add(sb_ceil_div(state.segments[id].count, kBlockRows));
  }
  UploadBatch upload;
  int64_t leaves_at = upload.add(leaves);
  int64_t starts_at = upload.add(blocks.starts);
  upload.send(device, state.work);
  sb_leaf_sum *totals = device.reserve(state.sums, trees.n_nodes);
  device.zero(totals, trees.n_nodes * static_cast<int64_t>(sizeof *totals));
  device.launch(sum_leaf_rows, blocks.total(), kThreads, 0, state.training,
                upload.at<Leaf>(leaves_at), upload.at<int32_t>(starts_at),
                static_cast<int>(leaves.size()), state.row_leaf, totals);
  std::copy_n(device.fetch(totals, trees.n_nodes), trees.n_nodes, sums);
}

void find_leaves(State &state, const sb_trees &trees, int32_t *row_leaf) {
  upload_trees(state, trees, nullptr);
  launch_traversal(state, 0, find_row_leaves, row_leaf);
}

// Newly grown trees are uploaded for dataset 0, and reused for the other datasets.
void add_leaves(State &state, int32_t dataset, const sb_trees &trees, const double *values) {
  if (dataset == 0 || trees.roots) upload_trees(state, trees, values);
  launch_traversal(state, dataset, add_leaf_values, state.datasets[dataset].margin);
}

}  // namespace sb
