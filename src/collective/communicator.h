// Collectives over the ranks of an MPI job, in communicator_mpi.c or communicator_stub.c.
//
// An all-reduce of an error flag precedes each collective. A rank that has failed or is exiting
// joins the next one through sb_sync_error_state(), and the others then fail with SB_ERROR_PEER, so
// no rank deadlocks. After a failure, collectives do nothing. Only the thread that initialized MPI
// may call these functions.
#pragma once

#include "common/context.h"

typedef struct {
  int32_t rank, size;
  int32_t local_rank, local_size;  // on this machine
  int32_t machine_cores;
  int64_t bytes_sent;  // the total passed to MPI
} sb_communicator;

extern const bool sb_comm_is_built;

// Initializes MPI if necessary. Null without MPI, or after finalization. `exit_hook` is called
// once, by sb_comm_finalize() or when another library finalizes MPI, and may still use collectives.
const sb_communicator *sb_comm_init(void (*exit_hook)());
// Leaves the job, and finalizes MPI if sb_comm_init() initialized it.
void sb_comm_finalize();
const sb_communicator *sb_get_comm();

// In place.
sb_status sb_allreduce_sum(sb_context *ctx, int64_t *values, int64_t n);
sb_status sb_allreduce_max(sb_context *ctx, int64_t *values, int64_t n);

// `all` has `counts[r]` items from each rank r in rank order, or one each if `counts` is null. The
// caller stores this rank's items, and the call fills in the rest.
sb_status sb_allgather(sb_context *ctx, void *all, const int64_t *counts, size_t size);

// `send` has `counts[r]` values for each rank r. `receive` gets this rank's values, in rank order.
sb_status sb_all_to_all(sb_context *ctx, const int64_t *send, const int64_t *counts,
                        int64_t *receive);

// Returns whether any rank has failed since the last call, and resynchronizes the ranks.
bool sb_sync_error_state(bool failed);

// Gathers one value per rank into a new array. Null on failure.
static inline int64_t *sb_allgather_i64(sb_context *ctx, int64_t value) {
  int64_t *all = SB_NEW(ctx, int64_t, sb_get_comm()->size);
  if (all) all[sb_get_comm()->rank] = value;
  return sb_allgather(ctx, all, nullptr, sizeof *all) == SB_OK ? all : nullptr;
}
