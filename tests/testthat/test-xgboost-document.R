# Concatenates strings and numeric byte values into a raw vector.
make_ubjson <- function(...) {
  unlist(lapply(list(...), function(x) if (is.character(x)) charToRaw(x) else as.raw(x)))
}

test_that("each UBJSON value type and container form is decoded", {
  expect_identical(
    decode_ubjson(make_ubjson(
      "[ZTFi", 255, "I", c(1, 0), "l", c(255, 255, 255, 254), "L", c(0, 0, 1, 0, 0, 0, 0, 0),
      "d", c(63, 192, 0, 0), "D", c(192, 4, 0, 0, 0, 0, 0, 0), "U", 200, "u", c(255, 255),
      "SU", 2, c(195, 169), "]"
    )),
    list(NULL, TRUE, FALSE, -1L, 256L, -2L, 2^40, 1.5, -2.5, as.raw(200), 65535, "\u00e9")
  )
  expect_identical(decode_ubjson(make_ubjson("[$I#i", 2, c(0, 1, 255, 255))), c(1L, -1L))
  expect_identical(decode_ubjson(make_ubjson("[#i", 2, "T[]")), list(TRUE, list()))
  expect_identical(decode_ubjson(make_ubjson("{i", 1, "aT}")), list(a = TRUE))
  expect_identical(decode_ubjson(make_ubjson("{$i#i", 1, "i", 1, "a", 7)), list(a = 7L))
})

test_that("exact encoding is lossless", {
  values <- list(
    c(-128L, 127L), c(-129L, 0L), 32768L, c(NA, 1L), c(0.5, Inf), c(0.1, NA, NaN), 1e300, raw(3),
    integer(), list(a = NULL, b = "text")
  )
  expect_identical(decode_ubjson(encode_ubjson(values, exact = TRUE)), values)
})

test_that("items are encoded identically in both formats", {
  for (format in c("ubj", "json")) {
    items <- list(none = integer(), ids = c(0L, 100000L, -1L), words = letters[1:2])
    document <- lapply(items, as_items, format)
    write_file_atomically(encode_document(document, format), path <- withr::local_tempfile())
    expect_equal(
      read_document(path, identity),
      list(
        none = list(), ids = if (format == "ubj") as.list(items$ids) else items$ids,
        words = list("a", "b")
      )
    )
  }
})

test_that("a JSON array of objects is formatted from columns", {
  arrays <- list(values = c(0.5, 2, 4, 8), lengths = c(2L, 0L, 2L))
  column <- list(a = structure(arrays, class = "ragged_array"), b = list(id = 7:9))
  expect_identical(
    paste(format_array(column), collapse = ""),
    '[{"a":[0.5,2.0],"b":{"id":7}},{"a":[],"b":{"id":8}},{"a":[4.0,8.0],"b":{"id":9}}]'
  )
})

test_that("a view of trees is invalid once its document is freed, also after an error", {
  path <- get_xgboost_path("3.4.2", "lossguide.ubj")
  forest <- NULL
  store_forest <- function(document) forest <<- read_content(document)$forest
  read_document(path, store_forest)
  expect_steadyboost_error(scan_forest(forest, 5), "model", "freed")
  expect_error(read_document(path, function(x) list(store_forest(x), stop("failure"))), "failure")
  expect_steadyboost_error(scan_forest(forest, 5), "model", "freed")
  expect_identical(xgb_memory()$host, 0)
})

test_that("the checksum of saved files is stable", {
  parts <- list(1:40, c(0.5, -2), NULL, "text")
  expect_identical(encode_ubjson(parts, result = "checksum"), "7bf3e87f695add63")
})

test_that("malformed UBJSON is an error, and leaks no memory", {
  huge <- c(127, rep(255, 7))
  malformed <- list(
    raw(), make_ubjson("["), make_ubjson("[]]"), make_ubjson("[}"), make_ubjson("?"),
    make_ubjson("[$d]"), make_ubjson("Si", 255),
    make_ubjson("[#L", huge), make_ubjson("[$D#L", huge), make_ubjson("[$D#i", 2, rep(0, 15)),
    make_ubjson("SL", huge),
    make_ubjson("[$Z#i", 1, "Z"), make_ubjson("[#d", rep(0, 4)), make_ubjson("Si", 1, 0),
    make_ubjson("{TT}")
  )
  for (bytes in malformed) expect_steadyboost_error(decode_ubjson(bytes), "model")
  expect_identical(xgb_memory()$host, 0)
})

test_that("nesting and size have limits", {
  make_nested <- function(n) paste0(strrep("[", n), strrep("]", n))
  expect_type(decode_ubjson(charToRaw(make_nested(32))), "list")
  expect_type(decode_json(charToRaw(make_nested(32))), "list")
  for (n in c(33, 1e6)) {
    expect_steadyboost_error(decode_ubjson(charToRaw(make_nested(n))), "model", "32")
    expect_steadyboost_error(decode_json(charToRaw(make_nested(n))), "model", "32")
  }
  expect_steadyboost_error(
    decode_json(charToRaw(paste0('[/*"*/', make_nested(99), "]"))), "model", "JSON"
  )
  quoted <- decode_json(charToRaw(sprintf('["\\"%s"]', make_nested(99))))
  expect_identical(quoted, list(paste0('"', make_nested(99))))
  args <- list(run = new_run_config(1), bytes = charToRaw("[TTT]"), nesting = 2, values = 3)
  result <- .Call(ffi_read_ubjson, args)
  expect_steadyboost_error(stop_on_failure(result), "model", "limit of 3 values")
})

test_that("XGBoost's dialect of JSON is read", {
  actual <- decode_json(charToRaw('[[NaN,Infinity,-Infinity,1E-45],"NaN C:\\users \\u00e9"]'))
  expect_identical(as_floats(unlist(actual[[1]])), c(NaN, Inf, -Inf, 2^-149))
  expect_identical(actual[[2]], "NaN C:\\users \u00e9")
  expect_identical(decode_json(make_ubjson('["', 233, '"]')), list("\u00e9"))
})

test_that("a float32 bound is the smallest double that rounds to that value", {
  withr::local_seed(1)
  values <- rnorm(1000) * 10^runif(1000, -46, 37)
  powers <- 2^(-149:127)
  floats <- as_float32(c(values, -4:4, -0, powers, -powers, 3.4028235e38, -3.4028235e38, Inf))
  bounds <- reimport_thresholds(floats)
  expect_identical(reimport_thresholds(bounds), bounds)
  expect_identical(as_float32(bounds), floats)
  expect_true(all(as_float32(bounds - abs(bounds) * 2^-53 * 1.01) < floats))
  expect_identical(reimport_thresholds(-Inf), -Inf)
})

test_that("randomly corrupted files are rejected, or load as usable models", {
  withr::local_seed(1)
  kinds <- c("categories", "vectors-categories", "dart", "pruned", "linear")
  paths <- c(
    get_xgboost_path("3.4.2", outer(kinds, c(".json", ".ubj"), paste0)),
    get_xgboost_path("1.7.6", "forest.json"), save_temp_model(train_kind("factors"), "json")
  )
  for (path in paths) {
    uncorrupted <- write_temp_file(read_bytes(path), tools::file_ext(path))
    expect_identical(try_load_corrupt(uncorrupted), "loaded", label = basename(path))
  }
  outcomes <- vapply(rep(paths, 10), function(path) try_load_corrupt(corrupt_file(path)), "")
  expect_setequal(outcomes, c("loaded", "rejected"))
})

test_that("percent signs are not format specifiers, also in invalid JSON", {
  formats <- strrep("%s", 12)
  path <- withr::local_tempfile(fileext = ".json", lines = sprintf('{"a": %s}', formats))
  expect_steadyboost_error(xgb_load(path), "model", "JSON")
  x <- matrix(1:4, dimnames = list(NULL, formats))
  params <- list(interaction_constraints = sprintf("[[%s]]", formats))
  expect_steadyboost_error(fit_booster(x, 1:4, params), "param", "cannot be read")
  expect_identical(
    xgb_load(xgb_save(fit_booster(x, 1:4), path, exact = FALSE))$feature_names, formats
  )
})
