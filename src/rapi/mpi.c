// Entry points for MPI: initialization, finalization, and the collectives that R/mpi.R uses.
#include "collective/communicator.h"
#include "rapi/entry_points.h"

SEXP ffi_mpi_is_built() { return Rf_ScalarLogical(sb_comm_is_built); }

static void evaluate_exit_hook(void *) {
  SEXP package = PROTECT(R_FindNamespace(PROTECT(Rf_mkString("steadyboost"))));
  Rf_eval(PROTECT(Rf_lang1(Rf_install("notify_rank_exit"))), package);
  UNPROTECT(3);
}

// MPI calls this, so no R error may unwind through it.
static void call_exit_hook() { R_ToplevelExec(evaluate_exit_hook, nullptr); }

SEXP ffi_mpi_init() {
  const sb_communicator *comm = sb_comm_init(call_exit_hook);
  if (!comm) return R_NilValue;
  const double values[] = {comm->rank,       comm->size,          comm->local_rank,
                           comm->local_size, comm->machine_cores, (double)comm->bytes_sent};
  return sb_new_named_doubles((const char *[]){"rank", "size", "local_rank", "local_size",
                                               "machine_cores", "bytes_sent", ""},
                              values);
}

SEXP ffi_mpi_finalize() {
  sb_comm_finalize();
  return R_NilValue;
}

SEXP ffi_mpi_sync_error(SEXP failed) {
  return Rf_ScalarLogical(sb_sync_error_state(Rf_asLogical(failed)));
}

// Returns the `bytes` of every rank, each zero-padded to a multiple of 8.
SEXP ffi_mpi_allgather(sb_call *call) {
  sb_context *ctx = &call->ctx;
  const sb_communicator *comm = sb_get_comm();
  SEXP bytes = sb_get_field(call->args, "bytes");
  const int64_t *counts = sb_allgather_i64(ctx, sb_ceil_div(XLENGTH(bytes), sizeof(int64_t)));
  int64_t total = 0;
  int64_t offset = 0;
  for (int32_t r = 0; counts && r < comm->size; total += counts[r++])
    offset = r == comm->rank ? total : offset;
  int64_t *words = SB_ZEROS(ctx, int64_t, total);
  if (words) memcpy(words + offset, RAW(bytes), (size_t)XLENGTH(bytes));
  if (sb_allgather(ctx, words, counts, sizeof *words) != SB_OK || !counts) return R_NilValue;
  SEXP result = PROTECT(Rf_allocVector(VECSXP, comm->size));
  for (int32_t r = 0; r < comm->size; words += counts[r++])
    SET_VECTOR_ELT(result, r, sb_new_vector(RAWSXP, words, counts[r] * (int64_t)sizeof *words));
  UNPROTECT(1);
  return result;
}
