// Atomic file replacement on Windows. A temporary file's handle is its lock: it does not share
// deletion, so DeleteFile() succeeds only on a stale file. The rename goes through that handle.
#include "platform/atomic_file.h"

#ifdef _WIN32

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <stddef.h>
#include <windows.h>
// aclapi.h must follow windows.h.
#include <aclapi.h>

#include "platform/windows_error.h"

static HANDLE get_handle(const sb_atomic_file *file) {
  return (HANDLE)_get_osfhandle(_fileno(file->stream));
}

static void delete_on_close(HANDLE handle) {
  FILE_DISPOSITION_INFO disposition = {TRUE};
  SetFileInformationByHandle(handle, FileDispositionInfo, &disposition, sizeof disposition);
}

// Returns an error number. EEXIST means that the name is in use.
static int create_locked_file(sb_atomic_file *file, SECURITY_ATTRIBUTES *security) {
  HANDLE handle = CreateFileA(file->temporary_path, GENERIC_WRITE | DELETE, FILE_SHARE_READ,
                              security, CREATE_NEW, FILE_ATTRIBUTE_NORMAL, nullptr);
  if (handle == INVALID_HANDLE_VALUE) return sb_get_last_errno();
  int descriptor = _open_osfhandle((intptr_t)handle, _O_WRONLY | _O_BINARY);
  file->stream = descriptor < 0 ? nullptr : _fdopen(descriptor, "wb");
  if (file->stream) return 0;
  delete_on_close(handle);
  if (descriptor < 0) {
    CloseHandle(handle);
  } else {
    _close(descriptor);
  }
  return EMFILE;
}

int sb_atomic_file_open(sb_atomic_file *file) {
  for (int index = 0; sb_select_temporary_path(file, index); index++) {
    if (!DeleteFileA(file->temporary_path) && GetLastError() != ERROR_SHARING_VIOLATION) break;
  }
  // Without an existing file the descriptor stays null, which inherits the directory's ACL.
  SECURITY_ATTRIBUTES security = {.nLength = sizeof security};
  GetNamedSecurityInfoA(file->path, SE_FILE_OBJECT, DACL_SECURITY_INFORMATION, nullptr, nullptr,
                        nullptr, nullptr, &security.lpSecurityDescriptor);
  int error = EEXIST;
  for (int index = 0; error == EEXIST; index++) {
    error =
        sb_select_temporary_path(file, index) ? create_locked_file(file, &security) : ENAMETOOLONG;
  }
  LocalFree(security.lpSecurityDescriptor);
  return error;
}

int sb_atomic_file_commit(sb_atomic_file *file) {
  if (fflush(file->stream) != 0) return errno;
  union {
    FILE_RENAME_INFO info;
    char bytes[sizeof(FILE_RENAME_INFO) + SB_MAX_PATH_BYTES * sizeof(WCHAR)];
  } request = {.bytes = {}};
  WCHAR path[SB_MAX_PATH_BYTES];
  if (!MultiByteToWideChar(CP_ACP, 0, file->path, -1, path, SB_MAX_PATH_BYTES)) return ENAMETOOLONG;
  WCHAR *name = (WCHAR *)(request.bytes + offsetof(FILE_RENAME_INFO, FileName));
  DWORD length = GetFullPathNameW(path, SB_MAX_PATH_BYTES, name, nullptr);
  if (length == 0 || length >= SB_MAX_PATH_BYTES) return ENAMETOOLONG;
  request.info.ReplaceIfExists = TRUE;
  request.info.FileNameLength = length * (DWORD)sizeof(WCHAR);
  HANDLE handle = get_handle(file);
  if (!FlushFileBuffers(handle)) return sb_get_last_errno();
  // A file cannot be replaced while it is open, as in a reader or in a writer that just renamed it.
  enum { MAX_ATTEMPTS = 100, RETRY_MILLISECONDS = 20 };
  for (int attempt = 1;; attempt++) {
    if (SetFileInformationByHandle(handle, FileRenameInfo, &request, sizeof request)) break;
    int error = sb_get_last_errno();
    if (attempt == MAX_ATTEMPTS || (error != EACCES && error != EBUSY)) return error;
    Sleep(RETRY_MILLISECONDS);
  }
  file->temporary_path[0] = '\0';
  // Windows cannot sync a directory, but this flush includes the file's new name.
  return FlushFileBuffers(handle) ? 0 : sb_get_last_errno();
}

void sb_atomic_file_close(sb_atomic_file *file) {
  if (!file->stream) return;
  if (file->temporary_path[0] != '\0') delete_on_close(get_handle(file));
  (void)fclose(file->stream);
  file->stream = nullptr;
}

#endif
