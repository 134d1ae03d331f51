// Entry points for tests: fault injection, GPU resource emulation, and mock cgroup hierarchies.
#include "backend/device_registry.h"
#include "common/fault_injection.h"
#include "platform/cgroup.h"
#include "rapi/entry_points.h"

SEXP ffi_set_fault(SEXP kind, SEXP n) {
  return Rf_ScalarReal((double)sb_set_fault((sb_fault)Rf_asInteger(kind), (int64_t)Rf_asReal(n)));
}

SEXP ffi_get_cgroup_limits(SEXP root) {
  const char *path = Rf_translateChar(Rf_asChar(root));
  const double limits[] = {(double)sb_get_cgroup_cores(path),
                           (double)sb_get_cgroup_free_bytes(path)};
  return sb_new_vector(REALSXP, limits, 2);
}

// `list` has the fields of sb_gpu_resources, or is NULL.
SEXP ffi_emulate_gpu(SEXP list) {
  if (list == R_NilValue) {
    sb_cuda_emulate_resources(nullptr);
    return R_NilValue;
  }
  sb_cuda_emulate_resources(&(sb_gpu_resources){
      sb_get_int(list, "processor_count"), sb_get_int(list, "double_precision_ratio"),
      sb_get_int(list, "block_shared_bytes"), sb_get_int(list, "processor_shared_bytes"),
      sb_get_bytes(list, "memory_bytes")});
  return R_NilValue;
}
