// The limits of Linux control groups, which containers, systemd and Slurm use. Paths are read under
// `root`, which is empty except in tests. Without a limit the result is INT64_MAX.
#pragma once

#include <stdint.h>

int64_t sb_get_cgroup_cores(const char *root);
int64_t sb_get_cgroup_free_bytes(const char *root);

// The number at `position` after `prefix`, on the first line of `directory` + `name` that starts
// with it. Zero if there is none, as for a limit of "max".
int64_t sb_read_number(const char *directory, const char *name, const char *prefix, int position);
