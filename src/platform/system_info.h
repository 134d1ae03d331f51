// The capabilities of the processor and the operating system. None of them affects a result.
#pragma once

#include "math/scalar.h"

typedef enum : int32_t { SB_SIMD_BASE, SB_SIMD_AVX2, SB_SIMD_AVX512, SB_SIMD_LEVELS } sb_simd;

sb_simd sb_detect_simd();

// The cores that this process may use, given its affinity and its cgroup quota at the first call.
int sb_count_cores();

// The number of involuntary context switches in this process so far.
int64_t sb_count_preemptions();

// Bytes that could be allocated now without swapping, within the container's limit.
int64_t sb_get_free_host_bytes();

// Whether files in `directory` occupy memory, as on a tmpfs. False if it does not exist.
bool sb_is_memory_filesystem(const char *directory);

// Huge pages make first access and random reads of a large array several times cheaper.
void sb_advise_huge_pages(void *memory, int64_t bytes);
