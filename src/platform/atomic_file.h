// Atomic, durable replacement of a file: data goes to a temporary file in the same directory, which
// is synced and renamed. Implemented in atomic_file_posix.c and atomic_file_windows.c.
//
// A path's temporary files are numbered from 0, and each writer locks the one it writes. The system
// releases a killed process's lock, so the next writer can identify a stale file and remove it.
#pragma once

#include <stdio.h>

constexpr int SB_MAX_PATH_BYTES = 4096;

// The caller owns the three strings. `path` is not a symbolic link, and is in `directory`.
typedef struct {
  const char *path;
  const char *directory;
  const char *temporary_prefix;
  char temporary_path[SB_MAX_PATH_BYTES];
  FILE *stream;  // null unless the temporary file is open
} sb_atomic_file;

// Opens `stream`, which is never more readable than an existing `path`. Returns an error number.
int sb_atomic_file_open(sb_atomic_file *file);

// Replaces `path`, keeping its permissions. Returns an error number.
int sb_atomic_file_commit(sb_atomic_file *file);

// Closes `stream`, if it is open, and removes the temporary file unless it was committed.
void sb_atomic_file_close(sb_atomic_file *file);

// Sets `temporary_path`. Returns false if it is too long.
static inline bool sb_select_temporary_path(sb_atomic_file *file, int index) {
  int length = snprintf(file->temporary_path, sizeof file->temporary_path, "%s/%s-%d.partial",
                        file->directory, file->temporary_prefix, index);
  return length > 0 && length < SB_MAX_PATH_BYTES;
}
