// The Windows implementation of system_info.h. Empty on other systems.
#include "platform/system_info.h"

#ifdef _WIN32

#include <windows.h>

// The mask covers one group of up to 64 processors, which is where new threads start.
int sb_count_cores() {
  DWORD_PTR allowed = 0;
  DWORD_PTR present = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present);
  return allowed ? __builtin_popcountll(allowed)
                 : (int)sb_max_i64(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS), 1);
}

// Windows has no cheap counter for this, so the thread pool never deactivates a thread.
int64_t sb_count_preemptions() { return 0; }

// An allocation must also fit within the commit limit.
int64_t sb_get_free_host_bytes() {
  MEMORYSTATUSEX status = {.dwLength = sizeof status};
  if (!GlobalMemoryStatusEx(&status)) return INT64_MAX;
  return sb_min_i64((int64_t)status.ullAvailPhys, (int64_t)status.ullAvailPageFile);
}

#endif
