# The cores and free bytes of a process in `groups`, where /sys/fs/cgroup holds the given files.
# `mounts` are the lines of its mountinfo.
read_limits <- function(groups, ..., mounts = character()) {
  root <- withr::local_tempdir()
  files <- list(groups, mounts, ...)
  paths <- file.path(
    root, c("proc/self/cgroup", "proc/self/mountinfo", file.path("sys/fs/cgroup", ...names()))
  )
  for (i in seq_along(files)) {
    dir.create(dirname(paths[[i]]), showWarnings = FALSE, recursive = TRUE)
    writeLines(files[[i]], paths[[i]])
  }
  .Call(ffi_get_cgroup_limits, root)
}

test_that("the most restrictive ancestor cgroup determines the limits", {
  job <- read_limits(
    "0::/slurm/job_7/step_0",
    "slurm/job_7/step_0/memory.max" = "max", "slurm/job_7/step_0/cpu.max" = "max 100000",
    "slurm/job_7/memory.max" = "5000", "slurm/job_7/memory.stat" = c("anon_thp 9", "anon 1000"),
    "slurm/memory.max" = "9000", "slurm/cpu.max" = "250000 100000", "other/memory.max" = "10"
  )
  expect_identical(job, c(3, 4000))
  expect_identical(read_limits("0::/", memory.max = "700", cpu.max = "100 100"), c(1, 700))
  expect_identical(read_limits("0::/a", "a/memory.max" = "max"), c(2^63, 2^63))
})

test_that("cgroup v1 is read, also when a container's cgroup is mounted as the root", {
  container <- read_limits(
    c("5:cpuset:/pinned", "4:memory:/docker/abc", "2:cpu,cpuacct:/docker/abc", "0::/"),
    "memory/memory.limit_in_bytes" = "8000", "memory/memory.stat" = c("rss 1", "total_rss 500"),
    "cpu/cpu.cfs_quota_us" = "200000", "cpu/cpu.cfs_period_us" = "100000",
    "cpu/pinned/cpu.cfs_quota_us" = "1", "cpu/pinned/cpu.cfs_period_us" = "1"
  )
  expect_identical(container, c(2, 7500))
  unlimited <- read_limits(
    c("4:memory:/", "2:cpu:/"),
    "memory/memory.limit_in_bytes" = "9223372036854771712", "cpu/cpu.cfs_quota_us" = "-1"
  )
  expect_identical(unlimited, c(2^63, 2^63))
})

test_that("shared memory counts as used, and memory.high is a limit", {
  stat <- c("anon 1000", "file 2500", "shmem 2000", "shmem_thp 7")
  get_free_bytes <- function(max, high) {
    read_limits("0::/", memory.max = max, memory.high = high, memory.stat = stat)[[2]]
  }
  expect_identical(get_free_bytes("9000", "max"), 6000)
  expect_identical(get_free_bytes("9000", "5000"), 2000)
  expect_identical(get_free_bytes("max", "5000"), 2000)
  expect_identical(get_free_bytes("4000", "5000"), 1000)
  expect_identical(get_free_bytes("max", "2000"), 0)
  version_1 <- read_limits(
    "4:memory:/", "memory/memory.limit_in_bytes" = "9223372036854771712",
    "memory/memory.stat" = c(
      "shmem 1", "hierarchical_memory_limit 8000", "total_rss 500", "total_shmem 3000"
    )
  )
  expect_identical(version_1[[2]], 4500)
})

test_that("a hierarchy is found by its mount, whatever its name and controllers", {
  format_mount <- function(subtree, name, options, type = "cgroup") {
    sprintf("37 36 0:33 %s /sys/fs/cgroup/%s rw shared:9 - %s x %s", subtree, name, type, options)
  }
  joined <- read_limits(
    c("5:cpuset:/", "4:hugetlb,memory:/job", "2:cpuacct,cpu:/job"),
    "cpu,cpuacct/job/cpu.cfs_quota_us" = "300", "cpu,cpuacct/job/cpu.cfs_period_us" = "100",
    "all memory/job/memory.limit_in_bytes" = "8000",
    mounts = c(
      paste("1 0 0:1 / / rw - overlay overlay", strrep("lowerdir=/a:", 1000)),
      format_mount("/", "cpuset", "rw,cpuset"), format_mount("/", "cpu,cpuacct", "rw,cpuacct,cpu"),
      format_mount("/", "all\\040memory", "rw,hugetlb,memory")
    )
  )
  expect_identical(joined, c(3, 8000))
  nested <- read_limits(
    "0::/pod\\x2d12/step", "unified/step/memory.max" = "700", "unified/cpu.max" = "200 100",
    "other/memory.max" = "1",
    mounts = format_mount(paste0("/pod\\134x2d", c(1, 12)), c("other", "unified"), "rw", "cgroup2")
  )
  expect_identical(nested, c(2, 700))
  unlisted <- read_limits(
    "2:cpu,cpuacct:/", "cpu,cpuacct/cpu.cfs_quota_us" = "5", "cpu,cpuacct/cpu.cfs_period_us" = "1"
  )
  expect_identical(unlisted[[1]], 5)
})
