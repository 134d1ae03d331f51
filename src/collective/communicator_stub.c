// The stub for builds without MPI. sb_comm_init() returns null, so no collective is reached.
#include "collective/communicator.h"

const bool sb_comm_is_built = false;

const sb_communicator *sb_comm_init(void (*)()) { return nullptr; }
void sb_comm_finalize() {}
bool sb_sync_error_state(bool failed) { return failed; }

const sb_communicator *sb_get_comm() {
  static const sb_communicator single = {.size = 1, .local_size = 1, .machine_cores = 1};
  return &single;
}

static sb_status fail_unbuilt(sb_context *ctx) {
  return sb_fail(ctx, SB_ERROR_DEVICE, "steadyboost was built without MPI.");
}

sb_status sb_allreduce_sum(sb_context *ctx, int64_t *, int64_t) { return fail_unbuilt(ctx); }
sb_status sb_allreduce_max(sb_context *ctx, int64_t *, int64_t) { return fail_unbuilt(ctx); }

sb_status sb_allgather(sb_context *ctx, void *, const int64_t *, size_t) {
  return fail_unbuilt(ctx);
}

sb_status sb_all_to_all(sb_context *ctx, const int64_t *, const int64_t *, int64_t *) {
  return fail_unbuilt(ctx);
}
