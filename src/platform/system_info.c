// Queries the processor and the operating system. See also system_info_windows.c.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier): glibc's switch for sched_getaffinity
#include "platform/system_info.h"

#include "platform/cgroup.h"

#ifndef _WIN32
#include <sys/resource.h>
#include <unistd.h>
#endif
#ifdef __linux__
#include <sched.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#endif

sb_simd sb_detect_simd() {
#if defined(__x86_64__) && !defined(SB_NO_AVX)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi") ||
      !__builtin_cpu_supports("bmi2"))
    return SB_SIMD_BASE;
  bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  return avx512 ? SB_SIMD_AVX512 : SB_SIMD_AVX2;
#else
  return SB_SIMD_BASE;
#endif
}

#ifndef _WIN32

int sb_count_cores() {
  int64_t cores = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cores = CPU_COUNT(&allowed);
#endif
  // Reading the cgroup files takes about 100 us, so the quota is cached. Affinity is not.
  static _Atomic int64_t quota;
  if (quota == 0) quota = sb_get_cgroup_cores("");
  return (int)sb_max_i64(sb_min_i64(cores, quota), 1);
}

int64_t sb_count_preemptions() {
  struct rusage usage;
  return getrusage(RUSAGE_SELF, &usage) == 0 ? usage.ru_nivcsw : 0;
}

int64_t sb_get_free_host_bytes() {
  int64_t available = 1024 * sb_read_number("", "/proc/meminfo", "MemAvailable:", 0);
  if (available == 0) return INT64_MAX;
  struct rlimit address_limit;  // as `ulimit -v` and some batch schedulers set it
  if (getrlimit(RLIMIT_AS, &address_limit) == 0 && address_limit.rlim_cur < (rlim_t)INT64_MAX) {
    int64_t used = 1024 * sb_read_number("", "/proc/self/status", "VmSize:", 0);
    available = sb_min_i64(available, sb_max_i64((int64_t)address_limit.rlim_cur - used, 0));
  }
  return sb_min_i64(available, sb_get_cgroup_free_bytes(""));
}

#endif

bool sb_is_memory_filesystem([[maybe_unused]] const char *directory) {
#ifdef __linux__
  constexpr uint32_t tmpfs_magic = 0x01021994;
  constexpr uint32_t ramfs_magic = 0x858458f6;
  struct statfs filesystem;
  if (statfs(directory, &filesystem) != 0) return false;
  return (uint32_t)filesystem.f_type == tmpfs_magic || (uint32_t)filesystem.f_type == ramfs_magic;
#else
  return false;
#endif
}

void sb_advise_huge_pages([[maybe_unused]] void *memory, [[maybe_unused]] int64_t bytes) {
#ifdef __linux__
  if (bytes < 4 << 20) return;
  size_t padding = -(uintptr_t)memory % (size_t)sysconf(_SC_PAGESIZE);
  madvise((char *)memory + padding, (size_t)bytes - padding, MADV_HUGEPAGE);
#endif
}
