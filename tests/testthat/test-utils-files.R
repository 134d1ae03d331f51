list_all_files <- function(directory) {
  list.files(directory, all.files = TRUE, no.. = TRUE)
}

test_that("an RDS file has the bytes of saveRDS(), and any valid file name works", {
  model <- train_kind("factors")
  saveRDS(model, expected <- withr::local_tempfile(), compress = FALSE)
  expect_identical(read_bytes(save_temp_model(model, "rds")), read_bytes(expected))
  skip_on_os("windows")
  path <- file.path(withr::local_tempdir(), paste0("%s {x} ", strrep("m", 244), ".rds"))
  expect_identical(xgb_load(xgb_save(model, path)), model)
})

test_that("a new file follows the umask, and an existing one keeps its mode", {
  skip_on_os("windows")
  model <- train_kind("factors")
  umask <- Sys.umask("027")
  withr::defer(Sys.umask(umask))
  for (format in c("rds", "ubj", "json")) {
    path <- save_temp_model(model, format)
    expect_identical(format(file.mode(path)), "640")
    for (mode in c("600", "666", "750")) {
      Sys.chmod(path, mode, use_umask = FALSE)
      expect_identical(format(file.mode(xgb_save(model, path))), mode)
    }
  }
})

test_that("saving writes through relative, chained and dangling symbolic links", {
  skip_on_os("windows")
  withr::local_dir(withr::local_tempdir())
  dir.create("store")
  file.symlink(c("store/current", "blob"), c("latest.json", "store/current"))
  for (model in list(train_kind("factors"), train_kind("linear"))) {
    xgb_save(model, "latest.json")
    expect_identical(Sys.readlink(c("latest.json", "store/current")), c("store/current", "blob"))
    expect_identical(read_bytes("store/blob"), read_bytes(save_temp_model(model, "json")))
  }
  expect_identical(list_all_files("store"), c("blob", "current"))
  file.symlink(c("loop.rds", "absent/m.rds"), c("loop.rds", "broken.rds"))
  expect_steadyboost_error(xgb_save(model, "loop.rds"), "io", "symbolic links")
  expect_steadyboost_error(xgb_save(model, "broken.rds"), "io", "absent/m.rds")
})

test_that("a FIFO is not replaced", {
  skip_on_os("windows")
  path <- withr::local_tempfile(fileext = ".rds")
  close(fifo(path, "w+"))
  expect_steadyboost_error(xgb_save(train_kind("linear"), path), "io")
  expect_identical(file.size(path), 0)
})

test_that("killed saves leave one private temporary file, which the next save removes", {
  skip_on_os("windows")
  directory <- withr::local_tempdir()
  path <- file.path(directory, "m.rds")
  model <- train_kind("factors")
  Sys.chmod(xgb_save(model, path), "600")
  # Exceeding the file size limit kills the process with SIGXFSZ in the middle of the write.
  script <- withr::local_tempfile(lines = c(
    sprintf(".libPaths(%s)", deparse1(.libPaths())),
    "model <- readRDS(commandArgs(TRUE))", "model$padding <- numeric(1e6)",
    "steadyboost::xgb_save(model, commandArgs(TRUE))"
  ))
  command <- shQuote(c(file.path(R.home("bin"), "Rscript"), script, path))
  for (attempt in 1:2) {
    system(
      paste(c("exec 2>/dev/null; ulimit -c 0; ulimit -f 1000;", command), collapse = " ")
    )
    partial <- setdiff(list_all_files(directory), "m.rds")
    expect_identical(format(file.mode(file.path(directory, partial))), "600")
    expect_identical(xgb_load(path), model)
  }
  xgb_save(model, path)
  expect_identical(list_all_files(directory), "m.rds")
})

test_that("processes that save to one path at once always leave a complete file", {
  skip_on_os("windows")
  directory <- withr::local_tempdir()
  path <- file.path(directory, "m.rds")
  save_and_read <- function(writer) {
    all(replicate(40, {
      write_file_atomically(rep(writer, 1e4 * writer), path)
      content <- readRDS(path)
      identical(content, rep(content[[1]], 1e4 * content[[1]]))
    }))
  }
  results <- parallel::mccollect(lapply(1:2, function(i) parallel::mcparallel(save_and_read(i))))
  expect_identical(unname(results), list(TRUE, TRUE))
  expect_identical(list_all_files(directory), "m.rds")
})
