// GPU discovery, and the counted memory and transfers of a DeviceContext. CUDA is initialised on
// first use, never when the package loads, and the device is never reset.
#include "cuda/device_context.cuh"

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <optional>

extern "C" {
#include "common/fault_injection.h"
}

namespace {

// Atomic, since different threads may use different devices at once.
struct Usage {
  std::atomic<bool> started;
  std::atomic<int64_t> to_device, to_host, allocated, peak, launch_count;
  std::array<std::atomic<int64_t>, 1024> device_allocated;

  std::atomic<int64_t> &get_allocated(int device) {
    return device_allocated[device % device_allocated.size()];
  }

  void record(int device, int64_t change) {
    get_allocated(device) += change;
    int64_t total = allocated += change;
    for (int64_t old = peak; total > old && !peak.compare_exchange_weak(old, total);) continue;
  }
};

Usage usage;
std::atomic<pid_t> owner_pid;  // the process that first found a GPU
std::optional<sb_gpu_resources> emulated_resources;

// The runtime API cannot tell whether a thread has a context. The package must load without a
// driver, so the driver's functions are looked up on first use, and are null without one.
void *find_driver_function(const char *name) {
  static void *const driver = dlopen("libcuda.so.1", RTLD_LAZY);
  return dlsym(driver, name);
}

sb_gpu_resources query_resources(const sb::DeviceContext &device) {
  if (emulated_resources) return *emulated_resources;
  auto get_attribute = [&](cudaDeviceAttr attribute) {
    int value = 0;
    device.check(cudaDeviceGetAttribute(&value, attribute, device.ordinal));
    return value;
  };
  return {get_attribute(cudaDevAttrMultiProcessorCount),
          get_attribute(cudaDevAttrSingleToDoublePrecisionPerfRatio),
          get_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin),
          get_attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor), INT64_MAX};
}

// Pinning costs 0.36 s per GiB, so the ring is only large enough to saturate the bus.
constexpr int64_t kHalfBytes = 16 << 20;
constexpr int64_t kMinStreamedBytes = 1 << 19;
constexpr int64_t kMinPinnedBytes = 1 << 17;
constexpr int64_t kMinStagingBytes = 1 << 20;

}  // namespace

sb_cuda_state sb_cuda_probe(int *n_devices, const char **error_name) {
  *n_devices = 0;
  if (owner_pid != 0 && owner_pid != getpid()) return SB_CUDA_FORKED;
  int driver = 0;
  cudaError_t error = cudaDriverGetVersion(&driver);
  if (error == cudaSuccess && driver == 0) return SB_CUDA_NO_DRIVER;
  int n_found = 0;
  if (error == cudaSuccess) error = cudaGetDeviceCount(&n_found);
  switch (error) {
    case cudaSuccess:
      owner_pid = getpid();
      *n_devices = n_found;
      return n_found > 0 ? SB_CUDA_READY : SB_CUDA_NO_DEVICE;
    case cudaErrorNoDevice:
      return SB_CUDA_NO_DEVICE;
    case cudaErrorStubLibrary:
      return SB_CUDA_NO_DRIVER;
    case cudaErrorInsufficientDriver:
      return SB_CUDA_OLD_DRIVER;
    default:
      *error_name = cudaGetErrorName(error);
      return SB_CUDA_DRIVER_ERROR;
  }
}

bool sb_get_gpu_info(int device, sb_gpu_info *info) {
  cudaDeviceProp properties{};
  if (cudaGetDeviceProperties(&properties, device) != cudaSuccess) return false;
  static_assert(sizeof info->name == sizeof properties.name);
  std::memcpy(info->name, properties.name, sizeof info->name);
  info->major = properties.major;
  info->minor = properties.minor;
  info->memory = static_cast<double>(properties.totalGlobalMem);
  return true;
}

int64_t sb_get_free_device_bytes(sb_context *ctx, int device) {
  // Allocations are rounded up, and kernels are loaded on first use.
  constexpr int64_t kReserve = 256 << 20;
  int64_t bytes = 0;
  (void)sb::run_guarded(ctx, device, [&] {
    sb::DeviceContext context(ctx);
    context.open(device);
    bytes = std::max<int64_t>(context.get_free_bytes() - kReserve, 0);
  });
  return bytes;
}

sb_cuda_usage sb_get_cuda_usage(bool reset_peak) {
  sb_cuda_usage report{usage.started,   usage.to_device, usage.to_host,
                       usage.allocated, usage.peak,      usage.launch_count};
  if (reset_peak) usage.peak = report.allocated;
  return report;
}

void sb_cuda_emulate_resources(const sb_gpu_resources *resources) {
  emulated_resources = resources ? std::optional(*resources) : std::nullopt;
}

namespace sb {

void check_cuda(sb_context *ctx, cudaError_t error) {
  if (error == cudaSuccess) return;
  cudaGetLastError();
  if (error == cudaErrorMemoryAllocation) {
    (void)sb_fail(ctx, SB_ERROR_MEMORY,
                  "The GPU has no memory free. With `device = \"cpu\"` the result is the same.");
  } else if (error == cudaErrorNoKernelImageForDevice) {
    (void)sb_fail(ctx, SB_ERROR_DEVICE,
                  "steadyboost was not built for this GPU. Reinstall it on this machine, with a "
                  "CUDA toolkit that supports the compute capability that `xgb_devices()` shows, "
                  "or choose another `device`.");
  } else if (error == cudaErrorUnsupportedPtxVersion) {
    (void)sb_fail(
        ctx, SB_ERROR_DEVICE,
        "The NVIDIA driver is too old to compile steadyboost's PTX for this GPU. Update the "
        "driver, or reinstall the package with the GPU's compute capability in CUDA_ARCHS.");
  } else {
    (void)sb_fail(ctx, SB_ERROR_DEVICE,
                  "CUDA failed: %s. With `device = \"cpu\"` the result is the same.",
                  cudaGetErrorString(error));
  }
  throw Failure{};
}

DeviceScope::DeviceScope(int device) {
  static void *const get_current = find_driver_function("cuCtxGetCurrent");
  if (get_current) reinterpret_cast<int (*)(void **)>(get_current)(&previous_context_);
  status_ = cudaSetDevice(device);
}

DeviceScope::~DeviceScope() {
  static void *const set_current = find_driver_function("cuCtxSetCurrent");
  if (set_current) reinterpret_cast<int (*)(void *)>(set_current)(previous_context_);
}

void DeviceContext::open(int index) {
  ordinal = index;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  usage.started = true;
  resources = query_resources(*this);
}

DeviceContext::~DeviceContext() {
  if (!stream) return;
  DeviceScope scope(ordinal);
  cudaStreamSynchronize(stream);
  if (copy_stream_) cudaStreamSynchronize(copy_stream_);
  for (void *memory : registered_) cudaHostUnregister(memory);
  if (copy_done_) cudaEventDestroy(copy_done_);
  if (copy_stream_) cudaStreamDestroy(copy_stream_);
  while (!allocations_.empty()) release(allocations_.back().memory);
  for (void *memory : pinned_) cudaFreeHost(memory);
  for (cudaEvent_t event : half_free_)
    if (event) cudaEventDestroy(event);
  cudaStreamDestroy(stream);
}

// An emulated GPU rejects a launch that exceeds its shared memory, as a real one would.
void DeviceContext::record_launch(const void *kernel, int64_t dynamic_shared_bytes) const {
  usage.launch_count++;
  if (!emulated_resources) return;
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel));
  int64_t shared_bytes = static_cast<int64_t>(attributes.sharedSizeBytes) + dynamic_shared_bytes;
  if (shared_bytes > resources.block_shared_bytes) check(cudaErrorLaunchOutOfResources);
}

int64_t DeviceContext::get_free_bytes() const {
  size_t available = 0;
  size_t total = 0;
  check(cudaMemGetInfo(&available, &total));
  return std::min(static_cast<int64_t>(available),
                  resources.memory_bytes - usage.get_allocated(ordinal));
}

void *DeviceContext::alloc_bytes(int64_t bytes) {
  if (bytes == 0) return nullptr;
  allocations_.reserve(allocations_.size() + 1);
  void *memory = nullptr;
  int64_t allocated = usage.get_allocated(ordinal);
  bool is_rejected = bytes > std::min(limit, resources.memory_bytes) - allocated ||
                     sb_should_inject_fault(SB_FAULT_DEVICE);
  cudaError_t error = is_rejected ? cudaErrorMemoryAllocation : cudaMalloc(&memory, bytes);
  if (error == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    (void)sb_fail(ctx, SB_ERROR_MEMORY,
                  "The GPU has %.0f bytes free, but %.0f more are needed, with %.0f in use. With "
                  "`device = \"cpu\"` the result is the same.",
                  static_cast<double>(std::min(get_free_bytes(), limit - allocated)),
                  static_cast<double>(bytes), static_cast<double>(allocated));
  }
  check(error);
  allocations_.push_back({memory, bytes});
  usage.record(ordinal, bytes);
  return memory;
}

void DeviceContext::release(void *memory) {
  auto match = std::find_if(allocations_.begin(), allocations_.end(),
                            [&](const Allocation &block) { return block.memory == memory; });
  if (match == allocations_.end()) return;
  cudaFree(memory);
  usage.record(ordinal, -match->bytes);
  allocations_.erase(match);
}

uint8_t *DeviceContext::alloc_pinned(int64_t bytes) {
  pinned_.reserve(pinned_.size() + 1);
  void *memory = nullptr;
  if (sb_should_inject_fault(SB_FAULT_DEVICE)) check(cudaErrorMemoryAllocation);
  check(cudaHostAlloc(&memory, bytes, cudaHostAllocMapped));
  pinned_.push_back(memory);
  return static_cast<uint8_t *>(memory);
}

// A replaced staging buffer is freed only by the destructor, since queued copies may still read it.
void *DeviceContext::alloc_staging_bytes(int64_t bytes) {
  bytes = sb_round_up(bytes, 64);
  if (!staging_ || staging_used_ + bytes > staging_size_) {
    staging_size_ = std::max(2 * (staging_used_ + bytes), kMinStagingBytes);
    staging_ = alloc_pinned(staging_size_);
    staging_used_ = 0;
  }
  staging_used_ += bytes;
  return staging_ + staging_used_ - bytes;
}

void DeviceContext::record_download(int64_t bytes) { usage.to_host += bytes; }

void DeviceContext::copy_to_device(void *to, const void *from, int64_t bytes) const {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream));
  usage.to_device += bytes;
}

void DeviceContext::copy_to_host(void *to, const void *from, int64_t bytes) const {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream));
  record_download(bytes);
}

// A failure is ignored: copies from unpinned memory are only slower.
void DeviceContext::pin(const void *memory, int64_t bytes) {
  if (bytes < kMinPinnedBytes) return;
  registered_.reserve(registered_.size() + 1);
  if (cudaHostRegister(const_cast<void *>(memory), bytes, cudaHostRegisterDefault) == cudaSuccess)
    registered_.push_back(const_cast<void *>(memory));
  cudaGetLastError();
}

void DeviceContext::upload_async(void *to, const void *from, int64_t bytes) {
  if (!copy_stream_) check(cudaStreamCreateWithFlags(&copy_stream_, cudaStreamNonBlocking));
  if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, copy_stream_));
  usage.to_device += bytes;
}

void DeviceContext::copy_async(void *to, const void *from, int64_t bytes) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, copy_stream_));
}

void DeviceContext::wait_for_copies() {
  if (!copy_done_) check(cudaEventCreateWithFlags(&copy_done_, cudaEventDisableTiming));
  check(cudaEventRecord(copy_done_, copy_stream_));
  check(cudaStreamWaitEvent(stream, copy_done_));
}

void DeviceContext::zero(void *memory, int64_t bytes) const {
  check(cudaMemsetAsync(memory, 0, bytes, stream));
}

void DeviceContext::wait() {
  check(cudaStreamSynchronize(stream));
  staging_used_ = 0;
}

void DeviceContext::stream_upload(int64_t n_items, int64_t item_bytes, int64_t run,
                                  int64_t total_bytes, const FillFn &fill, const CopyFn &enqueue) {
  if (n_items == 0) return;
  int64_t max_half = std::clamp(total_bytes / 8, kHalfBytes / 8, kHalfBytes);
  int64_t needed = sb_round_up(std::max(std::min(n_items * item_bytes, max_half), item_bytes), 256);
  if (needed > half_bytes_) {
    ring_ = alloc_pinned(2 * needed);
    half_bytes_ = needed;
  }
  for (cudaEvent_t &event : half_free_) {
    if (!event) check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  }
  for (int64_t first = 0, n = 0; first < n_items; first += n, next_half_ ^= 1) {
    n = std::min(half_bytes_ / item_bytes, n_items - first);
    int64_t task_items = std::min(run, sb_ceil_div(n, ctx->n_threads));
    uint8_t *half = ring_ + next_half_ * half_bytes_;
    check(cudaEventSynchronize(half_free_[next_half_]));
    parallel_for(sb_ceil_div(n, task_items), [&](int64_t task, int thread) {
      int64_t offset = task * task_items;
      fill(first + offset, std::min(task_items, n - offset), half + offset * item_bytes, thread);
    });
    enqueue(first, n, half);
    check(cudaEventRecord(half_free_[next_half_], stream));
  }
}

void DeviceContext::upload_bytes(void *to, const void *from, int64_t bytes, int64_t total_bytes) {
  if (bytes == 0) return;
  // The driver stages pageable memory before it returns, at a sixth of the ring's speed.
  if (bytes < kMinStreamedBytes || (!ring_ && total_bytes < 8 * kHalfBytes)) {
    copy_to_device(to, from, bytes);
    return;
  }
  auto fill = [&](int64_t first, int64_t n, uint8_t *half, int) {
    std::memcpy(half, static_cast<const uint8_t *>(from) + first, n);
  };
  stream_upload(bytes, 1, 1 << 19, total_bytes, fill, [&](int64_t first, int64_t n, uint8_t *half) {
    copy_to_device(static_cast<uint8_t *>(to) + first, half, n);
  });
}

// If the ring exists, threads copy out of it in parallel, which also divides the page faults.
void DeviceContext::download_bytes(void *to, const void *from, int64_t bytes) {
  if (bytes < kMinStreamedBytes || half_bytes_ < kMinStreamedBytes) {
    copy_to_host(to, from, bytes);
    wait();
    return;
  }
  for (int64_t first = 0; first < bytes; first += 2 * half_bytes_) {
    int64_t n = std::min(2 * half_bytes_, bytes - first);
    copy_to_host(ring_, static_cast<const uint8_t *>(from) + first, n);
    wait();
    parallel_for(sb_ceil_div(n, kMinStreamedBytes), [&](int64_t task, int) {
      int64_t offset = task * kMinStreamedBytes;
      std::memcpy(static_cast<uint8_t *>(to) + first + offset, ring_ + offset,
                  std::min(kMinStreamedBytes, n - offset));
    });
  }
}

}  // namespace sb
