// Training on rows that are distributed over several devices, several MPI ranks, or both. This is a
// backend whose datasets are the rows of all ranks, in rank order.
//
// A shard is a range of this process's pages. Its backend computes gradients, partitions rows and
// builds histograms. These are summed on the host, where each rank searches its range of features.
// Every rank has all labels and weights, and computations that need a global row order run on the
// host, from gathered margins.
#pragma once

#include "backend/device_registry.h"
#include "common/device_threads.h"
#include "metric/evaluator.h"

typedef struct {
  const int32_t *ids;  // of this process; -1 is the CPU
  int32_t n_devices;
  bool is_distributed;  // under MPI; see sb_dataset.local
} sb_device_list;

static inline bool sb_is_sharded(sb_device_list devices) {
  return devices.is_distributed || devices.n_devices > 1;
}

typedef struct {
  const sb_params *params;
  const sb_eval_config *eval;
  sb_device_list devices;
  const struct sb_shards *data_owner;  // the first fold's shards; null in that fold
} sb_shard_config;

// A shard's rows of a dataset. With none, its backend gets one placeholder row of weight zero.
typedef struct {
  int64_t first_row, n_rows;
} sb_row_span;

typedef struct {
  sb_context *ctx;  // the call's context if this is the only shard
  sb_device_config config;
  sb_dataset *datasets;
  sb_row_span *spans;
  sb_eval_config eval;  // for pointwise metrics
  sb_scratch_size scratch;
  sb_problem problem;
  sb_memory_plan plan;

  const sb_backend *backend;
  void *state;
  sb_capacity capacity;
  sb_arrays arrays;
  sb_row_info rows;
  sb_objective_state objective;
  sb_evaluator evaluator;
  int32_t *row_leaf;

  // The outputs of its last task.
  sb_gradient_range *ranges;
  int64_t counts[SB_NORM_BUCKETS];
  sb_leaf_sum *sums;
  sb_batch batch;
  int64_t *histograms;
  sb_total total;
} sb_shard;

typedef struct sb_shards {
  sb_context *ctx;
  const sb_problem *problem;
  sb_shard_config config;
  sb_shard *shards;
  int32_t n_shards;
  int64_t pool_bytes;  // for the summed histograms
  const sb_loss_params *loss_params;
  sb_device_threads *threads;
  int64_t **rank_rows;  // [dataset][rank], row counts
  double **margins;     // for each dataset, of all rows; allocated on first use
  bool *gathered;       // whether those are up to date
  void *array_state;    // from sb_open_host_arrays()
  sb_round_plan round_plan;
  struct sb_reducer *reducer;
} sb_shards;

// Its state is an sb_shards.
extern const sb_backend sb_sharded_backend;

// Initializes `shards`: divides the rows, and plans each shard's memory. `plan` gets the total for
// the host and the maximum for a device. Does not communicate with other ranks.
sb_status sb_plan_shards(sb_context *ctx, const sb_problem *problem, sb_shard_config config,
                         sb_budget budget, sb_shards *shards, sb_memory_plan *plan);
// Close `shards` even after a failure.
sb_status sb_open_shards(sb_shards *shards, const sb_loss_params *loss_params,
                         sb_capacity *capacity);

// The sum over all rows of a pointwise metric's terms on an evaluation set.
double sb_shards_sum_terms(void *state, int32_t set, int32_t metric_index);

// Runs `task` on all shards concurrently, and copies the first failure to shards->ctx.
typedef sb_status (*sb_shard_task)(sb_shard *shard, const void *args);
sb_status sb_for_each_shard(const sb_shards *shards, sb_shard_task task, const void *args);

// histogram_reduce.c. Opening sets `capacity` to the minimum over all shards and ranks.
sb_status sb_reducer_open(sb_shards *shards, sb_capacity *capacity);
int64_t sb_get_max_reduced_slots(const sb_problem *problem);  // in one batch
sb_status sb_partition_shards(void *state, const sb_batch *batch);
sb_status sb_reduce_histograms(void *state, const sb_batch *batch, bool fuse_search);
sb_status sb_evaluate_reduced_splits(void *state, const sb_batch *batch);
