formats <- c("rds", "ubj", "json")

test_that("each kind of model round-trips through each format", {
  for (kind in names(model_kinds)) {
    model <- train_kind(kind)
    for (format in formats) {
      expect_identical(xgb_load(save_temp_model(model, format)), model, label = paste(kind, format))
    }
  }
})

test_that("a model from either device gives the same file for XGBoost", {
  skip_without_gpu()
  for (kind in c("factors", "dart", "vectors", "linear")) {
    models <- lapply(
      list_devices(), function(device) xgb_load(save_temp_model(train_kind(kind, device), "ubj"))
    )
    expect_same_model(models[[2]], models[[1]])
    trees <- lapply(models, function(model) xgb_load(save_temp_model(model, "ubj", exact = FALSE)))
    expect_same_model(trees[[2]], trees[[1]])
  }
})

test_that("user-added fields of a model are saved, except for functions", {
  model <- train_kind("classes")
  model$note <- list(when = as.Date("2024-03-16"), who = c(a = "me", b = NA), fine = c(TRUE, NA))
  expect_identical(xgb_load(save_temp_model(model, "json")), model)
  model$check <- function() stop("ran")
  expect_null(xgb_load(save_temp_model(model, "ubj"))$check)
})

test_that("the extension selects the format, case-insensitively", {
  model <- train_kind("factors")
  expect_identical(readRDS(save_temp_model(model, "RDS")), model)
  expect_true(jsonlite::validate(readChar(path <- save_temp_model(model, "Json"), file.size(path))))
  expect_identical(rawToChar(read_bytes(save_temp_model(model, "UBJ"))[1:2]), "{L")
  expect_identical(
    xgb_load(write_temp_file(read_bytes(save_temp_model(model, "ubj")), "json")), model
  )
  expect_invisible(xgb_save(model, path))
})

test_that("XGBoost's formats load under any name, and other extensions are saved as UBJSON", {
  model <- train_kind("factors")
  for (format in c("ubj", "json")) {
    bytes <- read_bytes(save_temp_model(model, format))
    for (extension in c("model", "xgb", "bin", "rds", "")) {
      expect_identical(xgb_load(write_temp_file(bytes, extension)), model)
    }
  }
  expect_identical(
    read_bytes(save_temp_model(model, "model")), read_bytes(save_temp_model(model, "ubj"))
  )
})

test_that("only the extension .rds allows unserializing", {
  model <- train_kind("factors")
  for (extension in c(".ubj", ".json", ".model")) {
    for (compress in list(FALSE, "gzip", "xz")) {
      saveRDS(model, path <- tempfile(fileext = extension), compress = compress)
      expect_steadyboost_error(xgb_load(path), "model", "ename it to .rds")
    }
  }
})

test_that("a file that is not a model is identified in the error", {
  contents <- list(
    dump = '[\n  { "nodeid": 0, "leaf": 0.25 }\n]', dump = "booster[0]\n0:[f0<1] yes=1,no=2",
    dump = '["  { \\"nodeid\\": 0 }"]', dump = "0:leaf=0.5", dump = '[{ "bias": [0.1] }]',
    configuration = '{"learner":{"generic_param":{}}}', pickle = as.raw(c(0x80, 4, 0x95)),
    LightGBM = "tree\nversion=v4\n", "JSON array" = "[1, 2]", "old binary" = "binf",
    "Git LFS" = "version https://git-lfs"
  )
  for (i in seq_along(contents)) {
    expect_steadyboost_error(
      xgb_load(write_temp_file(contents[[i]], "json")), "model", names(contents)[[i]]
    )
  }
})

test_that("invalid arguments to xgb_save() and xgb_load() are errors", {
  model <- train_kind("factors")
  path <- tempfile(fileext = ".ubj")
  expect_steadyboost_error(xgb_save(model), "param", "`path`")
  expect_steadyboost_error(xgb_load(), "param", "`path`")
  expect_steadyboost_error(xgb_save(model, c(path, path)), "param", "one file name")
  expect_steadyboost_error(xgb_save(model, path, exact = NA), "param", "`exact`")
  expect_steadyboost_error(xgb_save(model, path, labels = "yes"), "param", "`labels`")
  expect_steadyboost_error(xgb_save(list(), path), "model", "`model`")
  expect_steadyboost_error(xgb_save(model, file.path(path, "m.rds")), "io", "m.rds")
  expect_steadyboost_error(xgb_load(path), "io", basename(path))
  dir.create(path)
  expect_steadyboost_error(xgb_save(model, path), "io")
  expect_steadyboost_error(xgb_load(path), "io")
})

test_that("a failed save keeps the existing file, and leaves no temporary file", {
  directory <- withr::local_tempdir()
  path <- file.path(directory, "m.ubj")
  model <- train_kind("factors")
  xgb_save(model, path)
  expect_steadyboost_error(xgb_save(fit_means(cbind(t = 1.7e9 + 1:2), 1:2), path), "model")
  failure <- with_fault("write", 1, function() xgb_save(train_kind("linear"), path))$result
  expect_s3_class(failure, "steadyboost_error_io")
  expect_identical(list.files(directory, all.files = TRUE, no.. = TRUE), "m.ubj")
  expect_identical(xgb_load(path), model)
})

test_that("a truncated file is an error", {
  for (format in formats) {
    bytes <- read_bytes(save_temp_model(train_kind("factors"), format))
    for (n in c(0, 1, 30, length(bytes) %/% 2, length(bytes) - 1)) {
      path <- write_temp_file(bytes[seq_len(n)], format)
      expect_steadyboost_error(xgb_load(path), "model", basename(path))
    }
  }
})

test_that("a corrupt model can be neither saved nor loaded", {
  model <- train_kind("factors")
  corruptions <- list(
    function(x) replace(x, "format", 2L),
    function(x) replace(x, "nrounds", 9),
    function(x) utils::modifyList(x, list(trees = list(left = replace(x$trees$left, 1, 0L)))),
    function(x) utils::modifyList(x, list(trees = list(left = replace(x$trees$left, 1, 999L)))),
    function(x) utils::modifyList(x, list(trees = list(sets = raw()))),
    function(x) utils::modifyList(x, list(trees = list(cover = 1)))
  )
  for (corrupt in corruptions) {
    for (format in formats) {
      expect_steadyboost_error(save_temp_model(corrupt(model), format), "model")
    }
    saveRDS(corrupt(model), path <- tempfile(fileext = ".rds"))
    expect_steadyboost_error(xgb_load(path), "model", basename(path))
  }
  saveRDS(mtcars, path)
  expect_steadyboost_error(xgb_load(path), "model", "data.frame")
  saveRDS(structure(list(), class = "xgb.Booster"), path)
  expect_steadyboost_error(xgb_load(path), "model", "xgb.save()")
})

test_that("models saved in format 1 still give bit-identical predictions", {
  paths <- list.files(test_path("fixtures", "format-1"), full.names = TRUE)
  expected <- readRDS(test_path("fixtures", "format-1-predictions.rds"))
  expect_setequal(basename(paths), names(expected))
  for (path in paths) {
    model <- xgb_load(path)
    fixture <- expected[[basename(path)]]
    expect_identical(xgb_digest(model), fixture$digest, label = basename(path))
    for (device in list_devices()) {
      for (type in c("margin", "response")) {
        actual <- predict(model, fixture$rows, type = type, device = device)
        expect_identical(actual, fixture[[type]], label = paste(basename(path), type))
      }
    }
  }
})
