// Mapped files on Windows, which deletes a file when its last handle closes.
#include "platform/mmap_file.h"

#ifdef _WIN32

#include "platform/windows_error.h"

int sb_mmap_open(const char *directory, int64_t bytes, uint8_t **start, intptr_t *file) {
  char path[MAX_PATH];
  if (!GetTempFileNameA(directory, "sb", 0, path)) return sb_get_last_errno();
  HANDLE handle = CreateFileA(path, GENERIC_READ | GENERIC_WRITE, 0, nullptr, OPEN_EXISTING,
                              FILE_FLAG_DELETE_ON_CLOSE, nullptr);
  if (handle == INVALID_HANDLE_VALUE) {
    int error = sb_get_last_errno();
    DeleteFileA(path);
    return error;
  }
  // This extends the file, and the view keeps it open.
  HANDLE section = CreateFileMappingA(handle, nullptr, PAGE_READWRITE, (DWORD)(bytes >> 32),
                                      (DWORD)bytes, nullptr);
  void *view = section ? MapViewOfFile(section, FILE_MAP_WRITE, 0, 0, 0) : nullptr;
  int error = view ? 0 : sb_get_last_errno();
  if (section) CloseHandle(section);
  if (error) {
    CloseHandle(handle);
    return error;
  }
  *start = view;
  *file = (intptr_t)handle;
  return 0;
}

void sb_mmap_close(uint8_t *start, int64_t, intptr_t file) {
  UnmapViewOfFile(start);
  CloseHandle((HANDLE)file);
}

// Closing the handle would delete the file.
void sb_mmap_release_descriptor(intptr_t *) {}

// VirtualUnlock() on pages that are not locked removes them from the working set.
void sb_mmap_evict(sb_span span) { VirtualUnlock((void *)span.start, (SIZE_T)span.bytes); }

void sb_mmap_prefetch(sb_span span) {
  WIN32_MEMORY_RANGE_ENTRY range = {(void *)span.start, (SIZE_T)span.bytes};
  if (span.bytes > 0) PrefetchVirtualMemory(GetCurrentProcess(), 1, &range, 0);
}

bool sb_mmap_is_cached(sb_span span) { return span.bytes == 0; }

bool sb_mmap_is_readable(sb_span) { return true; }

#endif
