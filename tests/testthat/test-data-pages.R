local_tmpfs_directory <- function(frame = parent.frame()) {
  testthat::skip_on_cran()
  mounts <- if (file.exists("/proc/mounts")) readLines("/proc/mounts")
  has_tmpfs <- any(grepl(" /dev/shm tmpfs ", mounts)) && file.access("/dev/shm", 2) == 0
  testthat::skip_if_not(has_tmpfs, "No tmpfs")
  withr::local_tempdir(tmpdir = "/dev/shm", .local_envir = frame)
}

skip_without_disk <- function() {
  testthat::skip_if(is.null(get_spill_directory()), "No page directory on disk")
}

test_that("the default page directory is the first that is on disk and writable", {
  tmpfs <- local_tmpfs_directory()
  skip_without_disk()
  disk <- get_spill_directory()
  expect_identical(get_page_directory(c(tmpfs, disk)), disk)
  expect_identical(get_page_directory(c(tmpfs, file.path(disk, "absent"))), tmpfs)
  withr::local_options(steadyboost.page_folder = tmpfs)
  expect_identical(get_page_directory(c(tmpfs, disk)), tmpfs)
  expect_null(get_spill_directory())
})

test_that("pages, margins and linear columns spilled to a tmpfs count as host memory", {
  tmpfs <- local_tmpfs_directory()
  skip_without_disk()
  withr::local_seed(1)
  x <- matrix(sample.int(9, 60000 * 100, TRUE), ncol = 100)
  y <- x[, 1] * x[, 2]
  # `bytes` is the spilled size: 1 byte per bin, and 8 per margin or copied value.
  cases <- list(
    pages = list(data = xgb_dmatrix(x, y), limit = 4e6, bytes = 6e6),
    margins = list(
      data = xgb_dmatrix(x[, 1:2], y %% 20), limit = 8e6, bytes = 8 * 20 * 60000,
      params = list(objective = "multi:softprob")
    ),
    columns = list(
      data = xgb_dmatrix(make_batches(x[, 1:30], y, rep(6000, 10))), limit = 12e6,
      bytes = 8 * 30 * 60000, params = list(booster = "gblinear")
    )
  )
  for (case in cases) {
    params <- c(case$params, list(device = "cpu", nthread = 1, seed = 1))
    limited <- c(params, max_host_memory = case$limit)
    plan <- xgb_plan(limited, case$data)
    expect_true(plan$can_spill)
    expect_gte(plan$disk, case$bytes)
    expected <- xgb_digest(xgb_train(limited, case$data, 1))
    withr::with_options(list(steadyboost.page_folder = tmpfs), {
      advice <- c("max_host_memory", tmpfs, "tmpfs", "steadyboost.page_folder")
      expect_steadyboost_error(xgb_plan(limited, case$data), "memory", advice)
      expect_steadyboost_error(xgb_train(limited, case$data, 1), "memory", advice)
      sufficient <- c(params, max_host_memory = case$limit + 1.2 * case$bytes)
      plan <- xgb_plan(sufficient, case$data)
      expect_identical(plan[c("disk", "can_spill")], list(disk = 0, can_spill = FALSE))
      expect_gte(plan$host, case$bytes)
      expect_output(print(plan), "tmpfs")
      expect_identical(xgb_digest(xgb_train(sufficient, case$data, 1)), expected)
    })
  }
})
