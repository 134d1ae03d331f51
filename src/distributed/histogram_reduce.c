// The batch stages over shards. Each shard builds partial histograms, which are reduce-scattered by
// feature group. Each rank searches its groups, and the best splits are all-gathered. A histogram
// thus crosses the network once, and no rank sums or searches all of it.
#include <stdatomic.h>

#include "collective/communicator.h"
#include "distributed/sharded_backend.h"
#include "paging/paged_backend.h"

constexpr int64_t BATCH_BYTES = 32 << 20;
constexpr int64_t MAX_BATCH_SIZE = 256;
// Histograms are reduced in chunks: small enough to stay in each core's cache, but large enough to
// amortize the latency of a message to each rank.
constexpr int64_t THREAD_BYTES = 512 << 10;
constexpr int64_t MESSAGE_BYTES = 64 << 10;
constexpr int64_t HEADER_WORDS = 4;  // before each histogram: its node's sb_stats and row count
constexpr int64_t BLOCK_BINS = 512;

typedef struct sb_reducer {
  const sb_shards *shards;
  const sb_matrix *matrix;
  int32_t rank, n_ranks;
  int64_t n_channels;
  int32_t *first_group;      // n_ranks + 1
  int64_t *first_bin;        // n_ranks + 1
  int64_t *counts, *starts;  // of each rank's words in `send_buffer`
  void *search;              // from sb_open_host_search(), as is `pool`
  int64_t *pool, *node_rows;
  uint8_t *masks;

  const sb_batch *batch;
  sb_expand_entry *shard_entries;  // without subtraction; the n-th built child has slot n
  int32_t *built;                  // indices of the batch's built children
  int32_t n_built;
  int32_t chunk_start, chunk_size, max_chunk_size;  // in `built`
  bool narrow;                                      // bins are sent as 32-bit values
  atomic_bool overflowed;
  int64_t *send_buffer, *receive_buffer;
  uint8_t *rank_splits;
} sb_reducer;

int64_t sb_get_max_reduced_slots(const sb_problem *problem) {
  return sb_max_i64(BATCH_BYTES / sb_get_slot_bytes(problem), 2LL * problem->tree.leaf_size);
}

static void assign_groups(sb_reducer *reducer) {
  const sb_matrix *matrix = reducer->matrix;
  int32_t group = 0;
  for (int64_t r = 0; r <= reducer->n_ranks; r++) {
    int64_t bin = matrix->total_bins * r / reducer->n_ranks;
    while (group < matrix->n_groups && matrix->groups[group].bin_offset < bin) group++;
    reducer->first_group[r] = group;
    reducer->first_bin[r] =
        group < matrix->n_groups ? matrix->groups[group].bin_offset : matrix->total_bins;
  }
}

static sb_status open_shard_batch(sb_shard *shard, const void *args) {
  const sb_capacity *capacity = args;
  shard->batch = sb_new_batch(shard->ctx, &shard->datasets->matrix, capacity->batch_size);
  return shard->ctx->status;
}

sb_status sb_reducer_open(sb_shards *shards, sb_capacity *capacity) {
  sb_context *ctx = shards->ctx;
  const sb_problem *problem = shards->problem;
  const sb_matrix *matrix = &problem->datasets->matrix;
  const sb_communicator *comm = shards->config.devices.is_distributed ? sb_get_comm() : nullptr;
  int32_t n_ranks = comm ? comm->size : 1;
  int64_t slot_bytes = sb_get_slot_bytes(problem);
  sb_capacity host =
      sb_get_level_capacity(problem, shards->pool_bytes / slot_bytes, MAX_BATCH_SIZE);
  int64_t size = sb_min_i64(host.batch_size, sb_get_max_reduced_slots(problem) / 2);
  for (int32_t s = 0; s < shards->n_shards; s++)
    size = sb_min_i64(size, shards->shards[s].capacity.batch_size);
  int64_t chunk_bytes = 2 * sb_max_i64(THREAD_BYTES * ctx->n_threads, MESSAGE_BYTES * n_ranks);
  // Negated, to obtain the minima over the ranks.
  int64_t limits[3] = {-host.n_slots, -sb_round_to_leaf_size(problem, size),
                       -sb_max_i64(chunk_bytes / slot_bytes, 1)};
  if (comm) SB_TRY(sb_allreduce_max(ctx, limits, 3));
  *capacity = (sb_capacity){.n_slots = (int32_t)-limits[0], .batch_size = (int32_t)-limits[1]};
  int64_t n_children = 2LL * capacity->batch_size;
  sb_reducer *reducer = shards->reducer = SB_NEW(ctx, sb_reducer, 1);
  SB_TRY(ctx->status);
  *reducer = (sb_reducer){.shards = shards,
                          .matrix = matrix,
                          .rank = comm ? comm->rank : 0,
                          .n_ranks = n_ranks,
                          .n_channels = sb_get_histogram_size(1, problem->tree.counts_rows),
                          .max_chunk_size = (int32_t)-limits[2],
                          .first_group = SB_NEW(ctx, int32_t, n_ranks + 1),
                          .first_bin = SB_NEW(ctx, int64_t, n_ranks + 1),
                          .counts = SB_NEW(ctx, int64_t, n_ranks),
                          .starts = SB_NEW(ctx, int64_t, n_ranks),
                          .masks = SB_ZEROS(ctx, uint8_t, n_children * matrix->n_groups),
                          .shard_entries = SB_NEW(ctx, sb_expand_entry, capacity->batch_size),
                          .built = SB_NEW(ctx, int32_t, n_children)};
  SB_TRY(sb_open_host_search(ctx, problem, *capacity, &reducer->search, &reducer->pool));
  assign_groups(reducer);
  return sb_for_each_shard(shards, open_shard_batch, capacity);
}

// ---- Partitioning and building

// Only prepares the shards' entries, so that the device threads are woken once for each batch. No
// shard knows the global row counts, so the child with the lower hessian sum is built.
sb_status sb_partition_shards(void *state, const sb_batch *batch) {
  sb_reducer *reducer = ((sb_shards *)state)->reducer;
  reducer->batch = batch;
  reducer->n_built = 0;
  for (int32_t e = 0; e < batch->n_entries; e++) {
    sb_expand_entry *entry = &batch->entries[e];
    sb_expand_entry *copy = &reducer->shard_entries[e];
    entry->build_by_hessian = true;
    *copy = *entry;
    copy->subtracts = false;
    for (int child = 0; child < 2; child++) {
      if (entry->subtracts)
        copy->search[child] = sb_has_search(entry) && child == sb_get_built_child(entry, 0, 0);
      copy->slot[child] = copy->search[child] ? reducer->n_built : -1;
      if (copy->search[child]) reducer->built[reducer->n_built++] = 2 * e + child;
    }
    if (entry->subtracts && copy->search[0]) sb_swap_slots(entry);
  }
  return SB_OK;
}

static sb_status build_shard_histograms(sb_shard *shard, const void *args) {
  const sb_reducer *reducer = args;
  const sb_reduce_ops *reduce = sb_get_reduce_ops(shard->config);
  sb_batch batch = *reducer->batch;
  batch.entries = shard->batch.entries;
  batch.results = shard->batch.results;
  batch.result_bitsets = shard->batch.result_bitsets;
  batch.masks = nullptr;
  memcpy(batch.entries, reducer->shard_entries, (size_t)batch.n_entries * sizeof *batch.entries);
  SB_TRY(shard->backend->tree.partition_rows(shard->state, &batch));
  SB_TRY(shard->backend->tree.build_histograms(shard->state, &batch, /*fuse_search=*/false));
  SB_TRY(reduce->read_node_stats(shard->state, &batch));
  if (reducer->n_built == 0) return SB_OK;
  return reduce->get_histograms(shard->state, reducer->n_built, /*to_host=*/true,
                                &shard->histograms);
}

// ---- Reducing. A rank's part of a histogram is the header, then its bins of each channel. The
// bins fit in 32 bits unless the sender has thousands of a node's rows in one bin.

static int64_t count_rank_bins(const sb_reducer *reducer, int64_t rank) {
  return reducer->first_bin[rank + 1] - reducer->first_bin[rank];
}

static int64_t count_part_words(const sb_reducer *reducer, int64_t rank) {
  return HEADER_WORDS +
         sb_ceil_div(reducer->n_channels * count_rank_bins(reducer, rank), 1 + reducer->narrow);
}

// Unsigned, because the bins of features that a tree does not sample are uninitialized.
SB_INLINE void add_bins(int64_t *restrict to, const int64_t *restrict from, int64_t n,
                        bool is_first) {
  if (is_first) {
    memcpy(to, from, (size_t)n * sizeof *to);
    return;
  }
  SB_SIMD for (int64_t i = 0; i < n; i++)
    to[i] = (int64_t)((uint64_t)to[i] + (uint64_t)from[i]);
}

SB_INLINE void add_narrow_bins(int64_t *restrict to, const int32_t *restrict from, int64_t n,
                               bool is_first) {
  SB_SIMD for (int64_t i = 0; i < n; i++)
    to[i] = (is_first ? 0 : to[i]) + from[i];
}

// Returns whether any value overflowed.
SB_INLINE bool narrow_bins(int32_t *restrict to, const int64_t *restrict from, int64_t n) {
  int64_t lost_bits = 0;
#pragma omp simd reduction(| : lost_bits)
  for (int64_t i = 0; i < n; i++) {
    to[i] = (int32_t)from[i];
    lost_bits |= from[i] ^ (int32_t)from[i];
  }
  return lost_bits != 0;
}

// Sums n bins over the shards, from index `from` of their pools to index `to` of `bins`.
SB_INLINE void pack_block(sb_reducer *reducer, int64_t from, int64_t n, int64_t *bins, int64_t to) {
  const sb_shard *shards = reducer->shards->shards;
  int32_t n_shards = reducer->shards->n_shards;
  const int64_t *sums = shards->histograms + from;
  int64_t block[BLOCK_BINS];
  if (n_shards > 1 || !reducer->narrow) {
    int64_t *target = reducer->narrow ? block : bins + to;
    add_bins(target, sums, n, true);
    for (int32_t s = 1; s < n_shards; s++) add_bins(target, shards[s].histograms + from, n, false);
    sums = target;
  }
  if (reducer->narrow && narrow_bins((int32_t *)bins + to, sums, n)) reducer->overflowed = true;
}

SB_INLINE void pack_part(void *argument, int64_t task, int, sb_simd) {
  sb_reducer *reducer = argument;
  int64_t slot = reducer->chunk_start + task / reducer->n_ranks;
  int64_t rank = task % reducer->n_ranks;
  int64_t n = count_rank_bins(reducer, rank);
  int64_t *part = reducer->send_buffer + reducer->starts[rank] +
                  task / reducer->n_ranks * count_part_words(reducer, rank);
  for (int32_t s = 0; s < reducer->shards->n_shards; s++) {
    const sb_split_result *node = &reducer->shards->shards[s].batch.results[reducer->built[slot]];
    int64_t header[HEADER_WORDS] = {node->stats.g, node->stats.h, node->stats.rows, node->n_rows};
    add_bins(part, header, HEADER_WORDS, s == 0);
  }
  for (int64_t c = 0; c < reducer->n_channels; c++) {
    int64_t from =
        (slot * reducer->n_channels + c) * reducer->matrix->total_bins + reducer->first_bin[rank];
    for (int64_t i = 0; i < n; i += BLOCK_BINS)
      pack_block(reducer, from + i, sb_min_i64(BLOCK_BINS, n - i), part + HEADER_WORDS, c * n + i);
  }
}
SB_VARIANTS(pack_part);

SB_INLINE void sum_parts(void *argument, int64_t task, int, sb_simd) {
  const sb_reducer *reducer = argument;
  int32_t i = reducer->built[reducer->chunk_start + task];
  const sb_expand_entry *entry = &reducer->batch->entries[i / 2];
  int64_t n = count_rank_bins(reducer, reducer->rank);
  int64_t stride = reducer->matrix->total_bins;
  int64_t *slot = reducer->pool + entry->slot[i % 2] * reducer->n_channels * stride +
                  reducer->first_bin[reducer->rank];
  int64_t header[HEADER_WORDS] = {};
  for (int64_t r = 0; r < reducer->n_ranks; r++) {
    const int64_t *part = reducer->receive_buffer + (r * reducer->chunk_size + task) *
                                                        count_part_words(reducer, reducer->rank);
    const int64_t *bins = part + HEADER_WORDS;
    add_bins(header, part, HEADER_WORDS, false);
    for (int64_t c = 0; c < reducer->n_channels; c++) {
      if (reducer->narrow) {
        add_narrow_bins(slot + c * stride, (const int32_t *)bins + c * n, n, r == 0);
      } else {
        add_bins(slot + c * stride, bins + c * n, n, r == 0);
      }
    }
  }
  int64_t *node_rows = reducer->node_rows;
  node_rows[entry->child + i % 2] = header[3];
  if (entry->subtracts) node_rows[entry->child + 1 - i % 2] = node_rows[entry->parent] - header[3];
  if (entry->parent < 0)
    reducer->batch->results[i].stats = (sb_stats){header[0], header[1], header[2]};
}
SB_VARIANTS(sum_parts);

static sb_status pack_chunk(sb_reducer *reducer, bool narrow) {
  sb_context *ctx = reducer->shards->ctx;
  reducer->narrow = narrow;
  reducer->overflowed = false;
  int64_t n_words = 0;
  for (int32_t r = 0; r < reducer->n_ranks; r++) {
    reducer->starts[r] = n_words;
    n_words += reducer->counts[r] = reducer->chunk_size * count_part_words(reducer, r);
  }
  SB_RESERVE(ctx, reducer->send_buffer, n_words);
  return sb_parallel_for(ctx, (int64_t)reducer->chunk_size * reducer->n_ranks,
                         pack_part_for[ctx->simd], reducer);
}

static sb_status exchange_chunk(sb_reducer *reducer) {
  sb_context *ctx = reducer->shards->ctx;
  int64_t overflowed = reducer->overflowed;
  SB_TRY(sb_allreduce_max(ctx, &overflowed, 1));
  if (overflowed) SB_TRY(pack_chunk(reducer, false));
  SB_RESERVE(ctx, reducer->receive_buffer, reducer->counts[reducer->rank] * reducer->n_ranks);
  return sb_all_to_all(ctx, reducer->send_buffer, reducer->counts, reducer->receive_buffer);
}

sb_status sb_reduce_histograms(void *state, const sb_batch *batch, bool) {
  sb_reducer *reducer = ((sb_shards *)state)->reducer;
  sb_context *ctx = reducer->shards->ctx;
  SB_RESERVE(ctx, reducer->node_rows, batch->n_nodes);
  SB_TRY(sb_for_each_shard(reducer->shards, build_shard_histograms, reducer));
  for (int32_t start = 0; start < reducer->n_built; start += reducer->max_chunk_size) {
    reducer->chunk_start = start;
    reducer->chunk_size = (int32_t)sb_min_i64(reducer->max_chunk_size, reducer->n_built - start);
    SB_TRY(pack_chunk(reducer, reducer->n_ranks > 1));
    if (reducer->n_ranks > 1) SB_TRY(exchange_chunk(reducer));
    if (reducer->n_ranks == 1) reducer->receive_buffer = reducer->send_buffer;
    SB_TRY(sb_parallel_for(ctx, reducer->chunk_size, sum_parts_for[ctx->simd], reducer));
  }
  return SB_OK;
}

// ---- Searching

// A rank's message is every child's split, then every child's bitset.
static sb_status gather_best_splits(sb_reducer *reducer, const sb_batch *batch) {
  sb_context *ctx = reducer->shards->ctx;
  size_t n_children = 2 * (size_t)batch->n_entries;
  size_t bitset_bytes = (size_t)sb_get_bitset_bytes(reducer->matrix);
  size_t split_bytes = n_children * sizeof(sb_split);
  size_t size =
      (size_t)sb_round_up((int64_t)(split_bytes + n_children * bitset_bytes), sizeof(int64_t));
  SB_RESERVE(ctx, reducer->rank_splits, (int64_t)size * reducer->n_ranks);
  SB_TRY(ctx->status);
  uint8_t *local = reducer->rank_splits + size * (size_t)reducer->rank;
  for (size_t i = 0; i < n_children; i++) ((sb_split *)local)[i] = batch->results[i].split;
  memcpy(local + split_bytes, batch->result_bitsets, n_children * bitset_bytes);
  SB_TRY(sb_allgather(ctx, reducer->rank_splits, nullptr, size));
  for (size_t r = 0; r < (size_t)reducer->n_ranks; r++) {
    const uint8_t *message = reducer->rank_splits + size * r;
    for (size_t i = 0; i < n_children; i++) {
      const sb_split *split = (const sb_split *)message + i;
      if (!sb_is_better_split(split, &batch->results[i].split)) continue;
      batch->results[i].split = *split;
      memcpy(batch->result_bitsets + i * bitset_bytes, message + split_bytes + i * bitset_bytes,
             bitset_bytes);
    }
  }
  return SB_OK;
}

sb_status sb_evaluate_reduced_splits(void *state, const sb_batch *batch) {
  sb_reducer *reducer = ((sb_shards *)state)->reducer;
  if (reducer->n_built == 0) return SB_OK;
  const sb_round_plan *plan = &reducer->shards->round_plan;
  int64_t n_groups = reducer->matrix->n_groups;
  int32_t first = reducer->first_group[reducer->rank];
  int32_t end = reducer->first_group[reducer->rank + 1];
  for (int64_t i = 0; i < 2LL * batch->n_entries; i++) {
    const sb_expand_entry *entry = &batch->entries[i / 2];
    batch->results[i].split = sb_null_split();
    if (!entry->search[i % 2]) continue;
    if (entry->parent >= 0) batch->results[i].stats = entry->stats[i % 2];
    batch->results[i].n_rows = reducer->node_rows[entry->child + i % 2];
    const uint8_t *mask =
        batch->masks ? batch->masks + i * n_groups : plan->masks + entry->tree * n_groups;
    memcpy(reducer->masks + i * n_groups + first, mask + first, (size_t)(end - first));
  }
  sb_batch masked = *batch;
  masked.masks = reducer->masks;
  SB_TRY(sb_search_histograms(reducer->search, plan, &masked, first, end));
  return reducer->n_ranks > 1 ? gather_best_splits(reducer, batch) : SB_OK;
}
