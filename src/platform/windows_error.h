// Maps Windows error codes to errno values.
#pragma once

#ifdef _WIN32

#include <errno.h>
#include <windows.h>

static inline int sb_get_last_errno() {
  switch (GetLastError()) {
    case ERROR_DISK_FULL:
      return ENOSPC;
    case ERROR_DIRECTORY:
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
      return ENOENT;
    case ERROR_FILE_EXISTS:
      return EEXIST;
    case ERROR_SHARING_VIOLATION:
      return EBUSY;
    case ERROR_ACCESS_DENIED:
      return EACCES;
    case ERROR_BUFFER_OVERFLOW:
      return ENAMETOOLONG;
    case ERROR_NOT_ENOUGH_MEMORY:
      return ENOMEM;
    default:
      return EIO;
  }
}

#endif
