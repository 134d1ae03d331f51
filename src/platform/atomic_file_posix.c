// Atomic file replacement on POSIX systems. Only the holder of a temporary file's flock() renames
// or unlinks it. On a file system without locks, no temporary file is considered stale.
#define _GNU_SOURCE
#include "platform/atomic_file.h"

#ifndef _WIN32

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __linux__
#include <linux/limits.h>
#include <sys/xattr.h>
#endif

static bool is_same_file(int descriptor, const char *path) {
  struct stat opened;
  struct stat named;
  return fstat(descriptor, &opened) == 0 && lstat(path, &named) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

// Returns whether there was a file at `path`, stale or not.
static bool remove_if_stale(const char *path) {
  // NFS grants an exclusive lock only on a descriptor that is open for writing.
  int descriptor = open(path, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return false;
  if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 && is_same_file(descriptor, path)) unlink(path);
  close(descriptor);
  return true;
}

// Returns a locked descriptor, or -1 with `errno` set. EEXIST means that the name is in use.
static int create_locked_file(const char *path, mode_t mode) {
  int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor < 0) return -1;
  // Until it is locked, another writer can mistake the new file for a stale one.
  bool is_contended = flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  if (!is_contended && is_same_file(descriptor, path)) return descriptor;
  close(descriptor);
  errno = EEXIST;
  return -1;
}

int sb_atomic_file_open(sb_atomic_file *file) {
  struct stat existing;
  bool exists = stat(file->path, &existing) == 0;
  // A rename would replace a device, a FIFO or a read-only file.
  if (exists && !S_ISREG(existing.st_mode)) return ENOTSUP;
  if (exists && access(file->path, W_OK) != 0) return errno;
  for (int index = 0; sb_select_temporary_path(file, index); index++) {
    if (!remove_if_stale(file->temporary_path)) break;
  }
  for (int index = 0; sb_select_temporary_path(file, index); index++) {
    int descriptor = create_locked_file(file->temporary_path, exists ? 0600 : 0666);
    if (descriptor < 0 && errno == EEXIST) continue;
    if (descriptor < 0) return errno;
    file->stream = fdopen(descriptor, "wb");
    if (file->stream) return 0;
    unlink(file->temporary_path);
    close(descriptor);
    return ENOMEM;
  }
  return ENAMETOOLONG;
}

// With an ACL, the group bits of a mode are the ACL's mask and not the group's permissions. Returns
// whether `descriptor` now has the ACL of `path`, or neither has one.
static bool copy_acl([[maybe_unused]] const char *path, [[maybe_unused]] int descriptor) {
#ifdef __linux__
  const char *name = "system.posix_acl_access";
  char acl[XATTR_SIZE_MAX];
  ssize_t size = getxattr(path, name, acl, sizeof acl);
  if (size > 0) return fsetxattr(descriptor, name, acl, (size_t)size, 0) == 0;
  fremovexattr(descriptor, name);  // inherited from the directory's default ACL
#endif
  return true;
}

// Only root can keep another user as the owner. Where fchmod() fails, as on FAT, the mode stays
// 0600 or is set by the mount.
static void copy_permissions(const char *path, int descriptor) {
  struct stat existing;
  if (stat(path, &existing) != 0) return;
  bool has_same_group = fchown(descriptor, existing.st_uid, existing.st_gid) == 0 ||
                        fchown(descriptor, (uid_t)-1, existing.st_gid) == 0;
  mode_t mode = existing.st_mode & 0777;
  // A different group gets no permission that other users lack.
  if (!has_same_group || !copy_acl(path, descriptor)) mode &= 0707 | ((mode & 07) << 3);
  fchmod(descriptor, mode);
}

// EINVAL means that the file system has no such operation.
static int sync_descriptor(int descriptor) {
  return fsync(descriptor) == 0 || errno == EINVAL ? 0 : errno;
}

// A directory without read permission cannot be opened, and so not synced.
static int sync_directory(const char *directory) {
  int descriptor = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return errno == EACCES ? 0 : errno;
  int error = sync_descriptor(descriptor);
  close(descriptor);
  return error;
}

int sb_atomic_file_commit(sb_atomic_file *file) {
  if (fflush(file->stream) != 0) return errno;
  int descriptor = fileno(file->stream);
  copy_permissions(file->path, descriptor);
  int error = sync_descriptor(descriptor);
  if (error) return error;
  // Where locks are local to a host, another host may have replaced the temporary file.
  if (!is_same_file(descriptor, file->temporary_path)) return EBUSY;
  if (rename(file->temporary_path, file->path) != 0) return errno;
  return sync_directory(file->directory);
}

void sb_atomic_file_close(sb_atomic_file *file) {
  if (!file->stream) return;
  if (is_same_file(fileno(file->stream), file->temporary_path)) unlink(file->temporary_path);
  (void)fclose(file->stream);
  file->stream = nullptr;
}

#endif
