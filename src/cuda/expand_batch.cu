// Converts a batch to work lists, launches the kernels of its stages, and reads their results.
#include "cuda/state.cuh"

namespace sb {
namespace {

// A block ends by adding its bins to the node's histogram, which costs about this many rows.
constexpr int64_t kMinBlockRows = 512;
// Blocks for each multiprocessor. On an H100, 3 lose a tenth of the time to load imbalance, and 18
// lose as much to those additions.
constexpr int64_t kDenseBlocks = 10, kScatterBlocks = 2;

struct BuildList {
  std::vector<Build> builds;
  std::vector<int64_t> n_rows;  // estimated, since only the device knows a child's row count
};

void add_job(State &state, const sb_expand_entry &entry, BuildList &list) {
  Job job{
      .entry = entry, .layout = {}, .parent = {entry.tree * state.matrix->n_rows, 0}, .n_rows = {}};
  double fractions[2] = {static_cast<double>(state.plan.sample.threshold) / SB_ALL_ROWS, 0};
  int64_t n_rows = state.matrix->n_rows;
  if (entry.parent >= 0) {
    job.layout = state.datasets[0].layouts[entry.cond.feature];
    job.parent = state.segments[entry.parent];
    n_rows = job.parent.count;
    fractions[0] = static_cast<double>(entry.stats[0].h) /
                   static_cast<double>(std::max<int64_t>(entry.stats[0].h + entry.stats[1].h, 1));
    fractions[1] = 1 - fractions[0];
  }
  auto add_build = [&](int32_t child, double fraction) {
    list.builds.push_back({static_cast<int32_t>(state.jobs.size()), child});
    // Hessian sums can be far from proportional to row counts.
    if (entry.parent >= 0) fraction = std::max(fraction, 0.1);
    list.n_rows.push_back(static_cast<int64_t>(static_cast<double>(n_rows) * fraction));
  };
  if (entry.subtracts && sb_has_search(&entry)) add_build(-1, std::min(fractions[0], fractions[1]));
  for (int32_t child = 0; !entry.subtracts && child < 2; child++) {
    if (entry.search[child]) add_build(child, fractions[child]);
  }
  state.jobs.push_back(job);
}

// Divides about `n_blocks` among the builds, in proportion to their rows.
Starts assign_blocks(const BuildList &list, int64_t n_blocks) {
  int64_t total_rows = 0;
  for (int64_t n_rows : list.n_rows) total_rows += n_rows;
  int64_t block_rows = std::max(sb_ceil_div(total_rows, sb_max_i64(n_blocks, 1)), kMinBlockRows);
  Starts starts;
  for (int64_t n_rows : list.n_rows)
    starts.add(sb_max_i64((n_rows + block_rows / 2) / block_rows, 1));
  return starts;
}

void upload_bitsets(State &state, const sb_batch &batch) {
  if (batch.bitset_bytes > state.bitsets.size) state.bitset_bytes_sent = 0;
  uint8_t *bitsets = state.device.reserve(state.bitsets, batch.bitset_bytes);
  state.device.send(bitsets + state.bitset_bytes_sent, batch.bitsets + state.bitset_bytes_sent,
                    batch.bitset_bytes - state.bitset_bytes_sent);
  state.bitset_bytes_sent = batch.bitset_bytes;
  state.training.bitsets = bitsets;
}

Work upload_work(State &state, const sb_batch &batch, const BuildList &list) {
  const sb_matrix *matrix = state.matrix;
  int64_t n_scatter_tiles = sb_max_i64(matrix->n_tiles - sb_count_byte_tiles(matrix), 1);
  int64_t n_processors = state.device.resources.processor_count;
  Starts partition_blocks;
  for (const Job &job : state.jobs) partition_blocks.add(sb_ceil_div(job.parent.count, kSplitRows));
  Starts dense_blocks = assign_blocks(list, kDenseBlocks * n_processors * kBlockGroups /
                                                std::max(matrix->n_byte_groups, kBlockGroups));
  Starts scatter_blocks = assign_blocks(list, kScatterBlocks * n_processors / n_scatter_tiles);
  UploadBatch upload;
  int64_t jobs = upload.add(state.jobs);
  int64_t builds = upload.add(list.builds);
  int64_t partition_starts = upload.add(partition_blocks.starts);
  int64_t dense_starts = upload.add(dense_blocks.starts);
  int64_t scatter_starts = upload.add(scatter_blocks.starts);
  int64_t masks =
      upload.add(batch.masks, batch.masks ? 2L * batch.n_entries * matrix->n_groups : 0);
  upload.send(state.device, state.work);
  return {.jobs = upload.at<Job>(jobs),
          .builds = upload.at<Build>(builds),
          .partition_starts = upload.at<int32_t>(partition_starts),
          .dense_starts = upload.at<int32_t>(dense_starts),
          .scatter_starts = upload.at<int32_t>(scatter_starts),
          .masks = batch.masks ? upload.at<uint8_t>(masks) : nullptr,
          .n_jobs = batch.n_entries,
          .n_builds = static_cast<int32_t>(list.builds.size()),
          .n_shared = batch.n_shared,
          .n_partition_blocks = partition_blocks.total(),
          .n_dense_blocks = dense_blocks.total(),
          .n_scatter_blocks = scatter_blocks.total(),
          .accumulate = batch.accumulate,
          .stats_only = false};
}

}  // namespace

void partition_rows(State &state, const sb_batch &batch) {
  BuildList list;
  state.jobs.clear();
  for (int32_t e = 0; e < batch.n_entries; e++) add_job(state, batch.entries[e], list);
  if (batch.bitset_bytes > state.bitset_bytes_sent) upload_bitsets(state, batch);
  state.batch_work = upload_work(state, batch, list);
  launch_partition(state, state.batch_work);
}

void evaluate_splits(State &state, const sb_batch &batch) {
  int64_t n_children = 2L * batch.n_entries;
  int64_t bitset_bytes = n_children * state.search.bitset_bytes;
  auto *results = state.device.alloc_mapped<sb_split_result>(n_children);
  auto *bitsets = state.device.alloc_mapped<uint8_t>(bitset_bytes);
  (batch.n_shared > 1 ? search_multi_output : search_splits)(state, state.batch_work, results,
                                                             bitsets);
  state.device.wait();
  std::copy_n(results, n_children, batch.results);
  std::copy_n(bitsets, bitset_bytes, batch.result_bitsets);
  state.segments.resize(batch.n_nodes);
  for (int64_t e = 0; e < batch.n_entries; e++) {
    Job &job = state.jobs[e];
    for (int child = 0; child < 2; child++)
      job.n_rows[child] = static_cast<uint32_t>(results[2 * e + child].n_rows);
    for (int child = 0; child < (job.entry.parent < 0 ? 1 : 2); child++) {
      state.segments[job.entry.child + child] = job.segment(child);
      batch.entries[e].slot[child] = job.slot(child);
    }
  }
}

// The search's last kernel returns the stats, so it runs alone.
void read_node_stats(State &state, const sb_batch &batch) {
  state.batch_work.stats_only = true;
  evaluate_splits(state, batch);
}

}  // namespace sb
