// Replaces the CUDA backend in a build without nvcc.
#include "backend/device_registry.h"
#include "linear/gblinear.h"
#include "linear/predictor.h"

const sb_device_ops *sb_get_cuda_ops() { return nullptr; }

sb_cuda_state sb_cuda_probe(int *n_devices, const char **) {
  *n_devices = 0;
  return SB_CUDA_NOT_BUILT;
}

bool sb_get_gpu_info(int, sb_gpu_info *) { return false; }

int64_t sb_get_free_device_bytes(sb_context *, int) { return 0; }

sb_cuda_usage sb_get_cuda_usage(bool) { return (sb_cuda_usage){}; }

void sb_cuda_emulate_resources(const sb_gpu_resources *) {}

const sb_linear_backend *sb_get_cuda_linear_backend() { return nullptr; }

// NOLINTBEGIN(readability-non-const-parameter): the CUDA version writes the margins
sb_status sb_cuda_predict_linear(sb_context *, int, const sb_design_matrix *,
                                 const sb_linear_model *, double *, bool *fits) {
  *fits = false;
  return SB_OK;
}
// NOLINTEND(readability-non-const-parameter)
