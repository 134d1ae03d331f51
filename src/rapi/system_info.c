// Entry points that describe the machine.
#include "backend/device_registry.h"
#include "rapi/entry_points.h"

SEXP ffi_count_cores() { return Rf_ScalarInteger(sb_count_cores()); }

SEXP ffi_get_free_bytes() { return Rf_ScalarReal((double)sb_get_free_host_bytes()); }

SEXP ffi_is_memory_filesystem(SEXP directory) {
  return Rf_ScalarLogical(sb_is_memory_filesystem(Rf_translateChar(Rf_asChar(directory))));
}

SEXP ffi_get_memory_usage() {
  int64_t allocated = 0;
  int64_t peak = 0;
  sb_get_heap_usage(&allocated, &peak);
  sb_cuda_usage device = sb_get_cuda_usage(true);
  const double bytes[] = {(double)allocated, (double)device.allocated, (double)peak,
                          (double)device.peak};
  return sb_new_vector(REALSXP, bytes, sizeof bytes / sizeof *bytes);
}

SEXP ffi_list_cuda_devices() {
  int n_devices = 0;
  const char *error_name = "";
  sb_cuda_state state = sb_cuda_probe(&n_devices, &error_name);
  SEXP result = PROTECT(SB_NEW_LIST("state", "name", "major", "minor", "memory", "error_name"));
  SET_VECTOR_ELT(result, 5, Rf_mkString(error_name));
  SET_VECTOR_ELT(result, 0, Rf_ScalarInteger((int)state));
  SEXP name = SET_VECTOR_ELT(result, 1, Rf_allocVector(STRSXP, n_devices));
  int *major = INTEGER(SET_VECTOR_ELT(result, 2, Rf_allocVector(INTSXP, n_devices)));
  int *minor = INTEGER(SET_VECTOR_ELT(result, 3, Rf_allocVector(INTSXP, n_devices)));
  double *memory = REAL(SET_VECTOR_ELT(result, 4, Rf_allocVector(REALSXP, n_devices)));
  for (int i = 0; i < n_devices; i++) {
    sb_gpu_info info;
    bool is_known = sb_get_gpu_info(i, &info);
    SET_STRING_ELT(name, i, is_known ? Rf_mkChar(info.name) : NA_STRING);
    major[i] = is_known ? info.major : NA_INTEGER;
    minor[i] = is_known ? info.minor : NA_INTEGER;
    memory[i] = is_known ? info.memory : NA_REAL;
  }
  UNPROTECT(1);
  return result;
}

SEXP ffi_get_cuda_usage() {
  sb_cuda_usage usage = sb_get_cuda_usage(false);
  SEXP result =
      PROTECT(SB_NEW_LIST("started", "to_device", "to_host", "allocated", "peak", "launch_count"));
  SET_VECTOR_ELT(result, 0, Rf_ScalarLogical(usage.started));
  SET_VECTOR_ELT(result, 1, Rf_ScalarReal((double)usage.to_device));
  SET_VECTOR_ELT(result, 2, Rf_ScalarReal((double)usage.to_host));
  SET_VECTOR_ELT(result, 3, Rf_ScalarReal((double)usage.allocated));
  SET_VECTOR_ELT(result, 4, Rf_ScalarReal((double)usage.peak));
  SET_VECTOR_ELT(result, 5, Rf_ScalarReal((double)usage.launch_count));
  UNPROTECT(1);
  return result;
}
