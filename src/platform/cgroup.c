// A process is limited by its cgroup and by each ancestor. Version 1 has several hierarchies, each
// with one or more controllers; version 2 has one. A container may mount only a subtree.
#include "platform/cgroup.h"

#include <stdio.h>
#include <stdlib.h>

#include "math/scalar.h"

constexpr int PATH_BYTES = 4096;

static FILE *open_file(const char *directory, const char *name) {
  char path[PATH_BYTES];
  int length = snprintf(path, sizeof path, "%s%s", directory, name);
  return length < PATH_BYTES ? fopen(path, "r") : nullptr;
}

int64_t sb_read_number(const char *directory, const char *name, const char *prefix, int position) {
  FILE *file = open_file(directory, name);
  if (!file) return 0;
  int64_t number = 0;
  char line[256];
  while (fgets(line, sizeof line, file)) {
    if (strncmp(line, prefix, strlen(prefix)) != 0) continue;
    char *next = line + strlen(prefix);
    for (int i = 0; i <= position; i++) number = strtoll(next, &next, 10);
    break;
  }
  (void)fclose(file);
  return number;
}

// ---- Finding the directories of the process's cgroups

typedef struct {
  const char *root, *controller;
  int64_t (*read_limit)(const char *directory, bool is_version_2);
} limit_query;

// Terminates the field at `*cursor` in place, and advances past it. Empty at the end of the line.
static char *split_field(char **cursor, char separator) {
  char *field = *cursor;
  char *end = strchr(field, separator);
  *cursor = end ? end + 1 : strchr(field, 0);
  if (end) *end = 0;
  return field;
}

static bool has_controller(const char *list, const char *controller) {
  size_t length = strlen(controller);
  for (const char *name = strstr(list, controller); name; name = strstr(name + 1, controller)) {
    if ((name == list || name[-1] == ',') && strcspn(name, ",") == length) return true;
  }
  return false;
}

// mountinfo writes whitespace and backslashes as three octal digits after a backslash.
static char *unescape_path(char *path) {
  char *output = path;
  for (const char *input = path; *input; input++) {
    if (*input == '\\' && strspn(input + 1, "01234567") >= 3) {
      *output++ = (char)((input[1] - '0') * 64 + (input[2] - '0') * 8 + (input[3] - '0'));
      input += 3;
    } else {
      *output++ = *input;
    }
  }
  *output = 0;
  return path;
}

// The minimum over the cgroup at `path` under `mount_point`, and its ancestors in that mount.
static int64_t read_ancestor_limits(const limit_query *query, const char *mount_point,
                                    const char *path, bool is_version_2) {
  if (strcmp(path, "/") == 0) path = "";
  char directory[PATH_BYTES];
  int length = snprintf(directory, sizeof directory, "%s%s%s", query->root, mount_point, path);
  if (length >= PATH_BYTES) return INT64_MAX;
  char *suffix = directory + length - strlen(path);
  int64_t limit = query->read_limit(directory, is_version_2);
  for (char *slash = strrchr(suffix, '/'); slash; slash = strrchr(suffix, '/')) {
    *slash = 0;
    limit = sb_min_i64(limit, query->read_limit(directory, is_version_2));
  }
  return limit;
}

// Reads the first mount that contains the cgroup at `path`, or returns -1 if none does. Lines are
// "id parent device subtree mount_point ... - type source options".
static int64_t read_mounted_limit(const limit_query *query, const char *path, bool is_version_2) {
  FILE *file = open_file(query->root, "/proc/self/mountinfo");
  if (!file) return -1;
  int64_t limit = -1;
  char line[PATH_BYTES];
  while (limit < 0 && fgets(line, sizeof line, file)) {
    char *cursor = strstr(line, is_version_2 ? " - cgroup2 " : " - cgroup ");
    if (!cursor) continue;
    for (int i = 0; i < 4; i++) split_field(&cursor, ' ');
    if (!is_version_2 && !has_controller(split_field(&cursor, '\n'), query->controller)) continue;
    cursor = line;
    for (int i = 0; i < 3; i++) split_field(&cursor, ' ');
    const char *subtree = unescape_path(split_field(&cursor, ' '));
    const char *mount_point = unescape_path(split_field(&cursor, ' '));
    size_t length = strcmp(subtree, "/") == 0 ? 0 : strlen(subtree);
    if (strncmp(path, subtree, length) == 0 && (path[length] == '/' || !path[length]))
      limit = read_ancestor_limits(query, mount_point, path + length, is_version_2);
  }
  (void)fclose(file);
  return limit;
}

// Sandboxes and cgroup namespaces may list no mount that contains `path`. The conventional mount
// point then applies, which is named for all of the hierarchy's `controllers` or for each.
static int64_t read_hierarchy_limit(const limit_query *query, const char *controllers,
                                    const char *path) {
  bool is_version_2 = !*controllers;
  int64_t limit = read_mounted_limit(query, path, is_version_2);
  if (limit >= 0) return limit;
  limit = INT64_MAX;
  const char *names[] = {controllers, query->controller};
  for (int i = 0; i < (is_version_2 ? 1 : 2); i++) {
    char mount_point[PATH_BYTES];
    if (snprintf(mount_point, PATH_BYTES, "/sys/fs/cgroup/%s", names[i]) >= PATH_BYTES) continue;
    limit = sb_min_i64(limit, read_ancestor_limits(query, mount_point, path, is_version_2));
  }
  return limit;
}

// Lines are "number:controllers:path". A controller is in one hierarchy, and version 2's line,
// which lists none, comes last.
static int64_t read_process_limit(const limit_query *query) {
  FILE *file = open_file(query->root, "/proc/self/cgroup");
  if (!file) return INT64_MAX;
  int64_t limit = INT64_MAX;
  char line[PATH_BYTES];
  while (fgets(line, sizeof line, file)) {
    char *cursor = line;
    split_field(&cursor, ':');
    const char *controllers = split_field(&cursor, ':');
    if (*controllers && !has_controller(controllers, query->controller)) continue;
    const char *path = split_field(&cursor, '\n');
    limit = sb_min_i64(limit, read_hierarchy_limit(query, controllers, path));
    if (*controllers) break;
  }
  (void)fclose(file);
  return limit;
}

// ---- The limits of one cgroup

static int64_t read_core_limit(const char *directory, bool is_version_2) {
  int64_t quota = sb_read_number(directory, is_version_2 ? "/cpu.max" : "/cpu.cfs_quota_us", "", 0);
  if (quota <= 0) return INT64_MAX;
  int64_t period = is_version_2 ? sb_read_number(directory, "/cpu.max", "", 1)
                                : sb_read_number(directory, "/cpu.cfs_period_us", "", 0);
  return period > 0 ? sb_ceil_div(quota, period) : INT64_MAX;
}

// Version 1 represents "unlimited" as about 2^63.
static int64_t read_byte_limit(const char *directory, const char *name, const char *prefix) {
  int64_t limit = sb_read_number(directory, name, prefix, 0);
  return limit <= 0 || limit > INT64_MAX / 2 ? INT64_MAX : limit;
}

// Above `memory.high` the kernel throttles the process almost to a stop. Version 1's
// `hierarchical_memory_limit` includes ancestors outside the mount. The page cache is reclaimable,
// except for `shmem`: shared memory and the files of a tmpfs.
static int64_t read_free_bytes(const char *directory, bool is_version_2) {
  const char *stat = "/memory.stat";
  int64_t limit = is_version_2
                      ? sb_min_i64(read_byte_limit(directory, "/memory.max", ""),
                                   read_byte_limit(directory, "/memory.high", ""))
                      : sb_min_i64(read_byte_limit(directory, "/memory.limit_in_bytes", ""),
                                   read_byte_limit(directory, stat, "hierarchical_memory_limit "));
  if (limit == INT64_MAX) return limit;
  int64_t used = sb_read_number(directory, stat, is_version_2 ? "anon " : "total_rss ", 0) +
                 sb_read_number(directory, stat, is_version_2 ? "shmem " : "total_shmem ", 0);
  return sb_max_i64(limit - used, 0);
}

int64_t sb_get_cgroup_cores(const char *root) {
  return read_process_limit(&(limit_query){root, "cpu", read_core_limit});
}

int64_t sb_get_cgroup_free_bytes(const char *root) {
  return read_process_limit(&(limit_query){root, "memory", read_free_bytes});
}
