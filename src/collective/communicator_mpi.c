// The collectives, on a private duplicate of MPI_COMM_WORLD. An MPI error aborts the job.
#include "collective/communicator.h"

#include <limits.h>
#include <mpi.h>
#include <unistd.h>

const bool sb_comm_is_built = true;

static MPI_Comm comm;
static sb_communicator world;
static bool initialized, owns_mpi, has_exited;
static int finalize_key;
static void (*exit_callback)();
static bool has_peer_error;  // a peer's failure awaits sb_sync_error_state()

static bool is_finalized() {
  int finalized = 0;
  MPI_Finalized(&finalized);
  return finalized || has_exited;
}

// MPI_Finalize() first deletes the attributes of MPI_COMM_SELF, while collectives still work.
static int handle_finalize(MPI_Comm, int, void *, void *) {
  exit_callback();
  has_exited = true;
  return MPI_SUCCESS;
}

const sb_communicator *sb_comm_init(void (*exit_hook)()) {
  if (is_finalized()) return nullptr;
  if (initialized) return &world;
  int running = 0;
  MPI_Initialized(&running);
  owns_mpi = !running;
  if (owns_mpi) MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &running);
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_ARE_FATAL);
  MPI_Comm_rank(comm, &world.rank);
  MPI_Comm_size(comm, &world.size);
  MPI_Comm machine;
  MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, world.rank, MPI_INFO_NULL, &machine);
  MPI_Comm_rank(machine, &world.local_rank);
  MPI_Comm_size(machine, &world.local_size);
  MPI_Comm_free(&machine);
  world.machine_cores = (int32_t)sysconf(_SC_NPROCESSORS_ONLN);
  exit_callback = exit_hook;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, handle_finalize, &finalize_key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, finalize_key, nullptr);
  initialized = true;
  return &world;
}

void sb_comm_finalize() {
  if (!initialized || is_finalized()) return;
  MPI_Comm_delete_attr(MPI_COMM_SELF, finalize_key);  // calls handle_finalize()
  if (owns_mpi) MPI_Finalize();
}

const sb_communicator *sb_get_comm() { return &world; }

static bool allreduce_flag(bool failed) {
  int any = failed;
  MPI_Allreduce(MPI_IN_PLACE, &any, 1, MPI_INT, MPI_MAX, comm);
  return any;
}

// Precedes each collective. MPI counts are ints, so this also checks the total `n_items`.
static sb_status check_peers(sb_context *ctx, int64_t n_items, int64_t bytes_sent) {
  if (n_items > INT_MAX)
    (void)sb_fail(ctx, SB_ERROR_INPUT, "An MPI collective exceeds 2^31 values.");
  SB_TRY(ctx->status);
  has_peer_error = allreduce_flag(false);
  world.bytes_sent += bytes_sent;
  return has_peer_error ? sb_fail(ctx, SB_ERROR_PEER, "Another rank has failed.") : SB_OK;
}

bool sb_sync_error_state(bool failed) {
  bool any = has_peer_error || allreduce_flag(failed);
  has_peer_error = false;
  return any;
}

static sb_status allreduce(sb_context *ctx, int64_t *values, int64_t n, MPI_Op op) {
  SB_TRY(check_peers(ctx, n, n * (int64_t)sizeof *values));
  MPI_Allreduce(MPI_IN_PLACE, values, (int)n, MPI_INT64_T, op, comm);
  return SB_OK;
}

sb_status sb_allreduce_sum(sb_context *ctx, int64_t *values, int64_t n) {
  return allreduce(ctx, values, n, MPI_SUM);
}

sb_status sb_allreduce_max(sb_context *ctx, int64_t *values, int64_t n) {
  return allreduce(ctx, values, n, MPI_MAX);
}

// Returns MPI's int counts, followed by the displacements.
static int *make_layout(sb_context *ctx, const int64_t *counts, int64_t *total) {
  int *layout = SB_NEW(ctx, int, 2LL * world.size);
  for (int r = 0; layout && r < world.size; r++) {
    layout[r] = counts ? (int)counts[r] : 1;
    layout[world.size + r] = (int)*total;
    *total += counts ? counts[r] : 1;
  }
  return layout;
}

sb_status sb_allgather(sb_context *ctx, void *all, const int64_t *counts, size_t size) {
  int64_t total = 0;
  int *layout = make_layout(ctx, counts, &total);
  SB_TRY(ctx->status);
  SB_TRY(check_peers(ctx, sb_max_i64(total, (int64_t)size), layout[world.rank] * (int64_t)size));
  MPI_Datatype item;
  MPI_Type_contiguous((int)size, MPI_BYTE, &item);
  MPI_Type_commit(&item);
  MPI_Allgatherv(MPI_IN_PLACE, 0, item, all, layout, layout + world.size, item, comm);
  MPI_Type_free(&item);
  sb_free(ctx, layout);
  return SB_OK;
}

sb_status sb_all_to_all(sb_context *ctx, const int64_t *send, const int64_t *counts,
                        int64_t *receive) {
  int64_t total = 0;
  int64_t n = counts[world.rank];
  int *layout = make_layout(ctx, counts, &total);
  int *incoming = SB_NEW(ctx, int, 2LL * world.size);
  for (int r = 0; incoming && r < world.size; r++) {
    incoming[r] = (int)n;
    incoming[world.size + r] = (int)(r * n);
  }
  SB_TRY(check_peers(ctx, sb_max_i64(total, n * world.size), (total - n) * (int64_t)sizeof *send));
  MPI_Alltoallv(send, layout, layout + world.size, MPI_INT64_T, receive, incoming,
                incoming + world.size, MPI_INT64_T, comm);
  sb_free(ctx, incoming);
  sb_free(ctx, layout);
  return SB_OK;
}
