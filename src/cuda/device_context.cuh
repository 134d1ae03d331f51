// One call's use of a GPU: its stream, memory and transfers. A failure sets the context's status
// and throws; run_guarded() catches the exception before it reaches C. Every CUDA file includes
// this header first, since it configures the headers of math/.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <new>
#include <vector>

// In a kernel, each thread processes one row.
#define SB_MATH static __host__ __device__ __forceinline__
#define SB_BLOCK 1
#define SB_SIMD
#ifdef __CUDA_ARCH__
#define SB_ATOMIC_ADD(to, value) \
  atomicAdd(reinterpret_cast<unsigned long long *>(to), static_cast<unsigned long long>(value))
#else
#define SB_ATOMIC_ADD(to, value) (*(to) += (value))
#endif

extern "C" {
#include "backend/device_registry.h"
#include "backend/memory_plan.h"
#include "math/categorical_split.h"
#include "model/feature_encoder.h"
}

namespace sb {

struct Failure {};

// Throws Failure unless `error` is cudaSuccess.
void check_cuda(sb_context *ctx, cudaError_t error);

// Makes `device` current on this thread, and afterwards restores the thread's previous driver
// context, or its lack of one. Restoring with cudaSetDevice() would create a context on GPU 0.
// Every CUDA call that needs a device is made in such a scope, since between two calls into the
// backend an R callback or another library may change the current device.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  DeviceScope(const DeviceScope &) = delete;
  DeviceScope &operator=(const DeviceScope &) = delete;
  ~DeviceScope();

  cudaError_t get_status() const { return status_; }

 private:
  void *previous_context_ = nullptr;
  cudaError_t status_;
};

sb_status run_guarded(sb_context *ctx, int device, auto task) noexcept {
  try {
    DeviceScope scope(device);
    check_cuda(ctx, scope.get_status());
    task();
  } catch (const Failure &) {
    return ctx->status;
  } catch (const std::exception &) {
    (void)sb_fail(ctx, SB_ERROR_MEMORY, "Could not allocate host memory for the GPU's work lists.");
  }
  return ctx->status;
}

// Device memory that grows on demand. Growing discards its contents.
template <typename T>
struct Buffer {
  T *data = nullptr;
  int64_t size = 0;
};

class DeviceContext {
 public:
  explicit DeviceContext(sb_context *context) : ctx(context) {}
  DeviceContext(const DeviceContext &) = delete;
  DeviceContext &operator=(const DeviceContext &) = delete;
  ~DeviceContext();

  void open(int index);
  void check(cudaError_t error) const { check_cuda(ctx, error); }
  int64_t get_free_bytes() const;
  void release(void *memory);

  template <typename T>
  T *alloc(int64_t count) {
    return static_cast<T *>(alloc_bytes(count * int64_t{sizeof(T)}));
  }

  template <typename T>
  T *reserve_exactly(Buffer<T> &buffer, int64_t count) {
    if (!buffer.data || count > buffer.size) {
      release(buffer.data);
      buffer.size = count;
      buffer.data = alloc<T>(count);
    }
    return buffer.data;
  }

  template <typename T>
  T *reserve(Buffer<T> &buffer, int64_t count) {
    return reserve_exactly(buffer, count > buffer.size ? std::max(count, 2 * buffer.size) : count);
  }

  // Allocates a device copy of a host array, which the caller may modify as soon as this returns.
  template <typename T>
  T *upload(const T *from, int64_t count) {
    if (!from) return nullptr;
    T *to = alloc<T>(count);
    upload_bytes(to, from, count * int64_t{sizeof(T)}, count * int64_t{sizeof(T)});
    return to;
  }

  // Calls `task(i, thread)` for each i in [0, n), on the context's thread pool.
  template <typename Task>
  void parallel_for(int64_t n, Task task) {
    auto run = [](void *job, int64_t i, int thread) { (*static_cast<Task *>(job))(i, thread); };
    if (sb_parallel_for(ctx, n, run, &task) != SB_OK) throw Failure{};
  }

  // Uploads `n_items` through a pinned ring. Threads call `fill(first, n, to, thread)` for at most
  // `run` items each; `enqueue(first, n, from)` then queues the copy of each filled half.
  // `total_bytes`, the size of all such uploads, determines the ring's size.
  using FillFn = std::function<void(int64_t, int64_t, uint8_t *, int)>;
  using CopyFn = std::function<void(int64_t, int64_t, uint8_t *)>;
  void stream_upload(int64_t n_items, int64_t item_bytes, int64_t run, int64_t total_bytes,
                     const FillFn &fill, const CopyFn &enqueue);
  void upload_bytes(void *to, const void *from, int64_t bytes, int64_t total_bytes);
  // Waits for the copy.
  void download_bytes(void *to, const void *from, int64_t bytes);

  // Copies on a second stream, at full speed from pinned memory. Work that is queued after
  // wait_for_copies() starts after the earlier copies finish.
  void pin(const void *memory, int64_t bytes);
  void upload_async(void *to, const void *from, int64_t bytes);
  void copy_async(void *to, const void *from, int64_t bytes);  // within the device
  void wait_for_copies();

  // ---- Small transfers, through pinned staging memory that is valid until the next wait().

  template <typename T>
  T *alloc_staging(int64_t count) {
    return static_cast<T *>(alloc_staging_bytes(count * int64_t{sizeof(T)}));
  }

  template <typename T>
  void send(T *to, const T *from, int64_t count) {
    if (count == 0) return;
    T *staged = alloc_staging<T>(count);
    std::copy_n(from, count, staged);
    copy_to_device(to, staged, count * int64_t{sizeof(T)});
  }

  template <typename T>
  T *send(Buffer<T> &to, const T *from, int64_t count) {
    send(reserve(to, count), from, count);
    return to.data;
  }

  // Waits, and returns a host copy that is valid until the next alloc_staging().
  template <typename T>
  const T *fetch(const T *from, int64_t count) {
    T *to = alloc_staging<T>(count);
    copy_to_host(to, from, count * int64_t{sizeof(T)});
    wait();
    return to;
  }

  // Staging memory that a kernel writes directly, which saves the latency of a copy.
  template <typename T>
  T *alloc_mapped(int64_t count) {
    record_download(count * int64_t{sizeof(T)});
    return alloc_staging<T>(count);
  }

  void copy_to_device(void *to, const void *from, int64_t bytes) const;
  void copy_to_host(void *to, const void *from, int64_t bytes) const;
  void zero(void *memory, int64_t bytes) const;
  void wait();

  template <typename... Params, typename... Args>
  void launch(void (*kernel)(Params...), dim3 grid, int threads, int64_t shared_bytes,
              Args... args) {
    if (grid.x == 0 || grid.y == 0) return;
    record_launch(reinterpret_cast<const void *>(kernel), shared_bytes);
    kernel<<<grid, threads, shared_bytes, stream>>>(args...);
    check(cudaGetLastError());
  }

  // Enough blocks to occupy the device, for a grid-stride loop over n items.
  unsigned get_grid_size(int64_t n, int threads) const {
    return static_cast<unsigned>(
        std::min<int64_t>(sb_ceil_div(n, threads), 16L * resources.processor_count));
  }

  sb_context *const ctx;
  cudaStream_t stream = nullptr;
  int ordinal = 0;
  int64_t limit = INT64_MAX;  // bytes on this device, over all of its contexts
  sb_gpu_resources resources{};

 private:
  struct Allocation {
    void *memory;
    int64_t bytes;
  };

  void *alloc_bytes(int64_t bytes);
  uint8_t *alloc_pinned(int64_t bytes);
  void *alloc_staging_bytes(int64_t bytes);
  void record_launch(const void *kernel, int64_t dynamic_shared_bytes) const;
  static void record_download(int64_t bytes);

  std::vector<Allocation> allocations_;
  std::vector<void *> pinned_, registered_;
  cudaStream_t copy_stream_ = nullptr;
  cudaEvent_t copy_done_ = nullptr;
  uint8_t *staging_ = nullptr;
  int64_t staging_size_ = 0, staging_used_ = 0;
  uint8_t *ring_ = nullptr;  // two halves
  int64_t half_bytes_ = 0;
  cudaEvent_t half_free_[2] = {};
  int next_half_ = 0;
};

// ---- For kernels

// Resident threads per multiprocessor, which bounds the block count in __launch_bounds__().
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 750
constexpr int kResidentThreads = 1024;
#else
constexpr int kResidentThreads = 1536;  // or more
#endif

constexpr unsigned kFullMask = 0xFFFFFFFF;

__device__ inline int64_t get_thread_index() {
  return int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}
__device__ inline int64_t get_grid_stride() { return int64_t{gridDim.x} * blockDim.x; }

__device__ inline void atomic_add(int64_t *to, int64_t value) { SB_ATOMIC_ADD(to, value); }

__device__ inline void atomic_max(int64_t *to, int64_t value) {
  atomicMax(reinterpret_cast<long long *>(to), static_cast<long long>(value));
}

__device__ inline void atomic_add(sb_sum *to, sb_sum sum) {
  atomic_add(&to->high, sum.high);
  atomic_add(&to->low, sum.low);
}

// A work list assigns consecutive blocks to each entry; `starts` holds each entry's first block,
// then the total. Returns the entry of `block`, by a 32-way search with one probe per lane.
__device__ inline int find_entry(const int32_t *starts, int n_entries, int block) {
  int low = 0;
  for (int n = n_entries; n > 1;) {
    int step = (n + 31) / 32;
    int probe = low + static_cast<int>(threadIdx.x % 32) * step;
    int n_before = __popc(__ballot_sync(kFullMask, probe < low + n && starts[probe] <= block)) - 1;
    low += n_before * step;
    n = min(step, n - n_before * step);
  }
  return low;
}

}  // namespace sb
