# How columns and levels are matched, in predict() and in `evals`.

trees <- data.frame(tree = factor(c("ash", "elm", "oak", NA)))
tree_means <- c(10, 20, 30, 40)

test_that("columns match by name, in any order and among others", {
  data <- make_toy_data()
  x <- as.matrix(data$x)
  expected <- predict(fit_means(x, data$y), x)
  shuffled <- cbind(extra = 1, x[, 3:1])
  for (train_data in list(x, data$x)) {
    entries <- make_entry_points(train_data, data$y)
    expect_all_predict(entries, shuffled, expected)
    expect_all_predict(entries, data.frame(shuffled, note = "text"), expected)
    expect_all_predict(entries, unname(x), expected)
  }
  expect_all_predict(make_entry_points(unname(x), data$y), data$x, expected)
  skip_if_not_installed("Matrix")
  expect_all_predict(entries, as_sparse(shuffled), expected)
})

test_that("predict() ignores columns that are not features of the model, whatever their type", {
  model <- fit_means(data.frame(a = 1:2), c(10, 20))
  new <- data.frame(b = I(list(1, "x")), a = 1:2, z = 1i, z = 0, check.names = FALSE)
  expect_equal(predict(model, new), c(10, 20))
})

test_that("missing, duplicated and miscounted columns are errors", {
  skip_if_not_installed("Matrix")
  data <- make_toy_data(20)
  x <- as.matrix(data$x)
  entries <- make_entry_points(x, data$y)
  for (convert in list(identity, as.data.frame, as_sparse)) {
    expect_all_error(entries, convert(x[, -2]), "lacks", '"b"')
    expect_all_error(entries, convert(cbind(x, c = 1)), "more than one", '"c"')
    expect_steadyboost_error(xgb_dmatrix(convert(cbind(x, c = 1))), "input", "more than one", '"c"')
  }
  for (convert in list(identity, as_sparse)) {
    expect_all_error(entries, convert(unname(x[, -2])), "2 columns", "3 features")
    expect_all_error(entries, convert(unname(cbind(x, 1))), "4 columns", "3 features")
  }
})

test_that("levels match by label, from factors and from text", {
  for (train_data in list(trees, data.frame(tree = as.character(trees$tree)))) {
    entries <- make_entry_points(train_data, tree_means)
    expect_all_predict(entries, data.frame(tree = factor("oak")), 30)
    expect_all_predict(entries, data.frame(tree = c("oak", NA, "ash")), c(30, 40, 10))
    reversed <- factor(c("ash", "oak"), c("yew", "oak", "ash"))
    expect_no_warning(expect_all_predict(entries, data.frame(tree = reversed), c(10, 30)))
    expect_all_predict(entries, data.frame(tree = addNA(trees$tree)), tree_means)
  }
})

test_that("an unseen level is treated as missing, with one warning that lists it", {
  for (entry in make_entry_points(cbind(trees, twin = trees$tree), tree_means)) {
    new <- data.frame(tree = c("fir", "oak", "{yew}"), twin = factor(c("box", "oak", "box")))
    warnings <- capture_warnings(rmse <- entry(new, c(40, 30, 40)))
    expect_lt(rmse, 1e-9)
    expect_length(warnings, 1)
    expect_match(warnings, '"tree": "fir", "{yew}"', fixed = TRUE)
    expect_match(warnings, '"twin": "box"', fixed = TRUE)
    expect_warning(entry(new, 1:3), class = "steadyboost_warning_levels")
  }
})

test_that("a scalar NA of any type is missing in a column of any kind", {
  columns <- list(
    trees$tree, as.ordered(trees$tree), c(1:3, NA), .Date(c(1:3, NA)), .POSIXct(c(1:3, NA)),
    as.difftime(c(1:3, NA), units = "days")
  )
  for (column in columns) {
    entries <- make_entry_points(data.frame(a = column), tree_means)
    for (na_value in list(NA, NA_real_, NA_character_)) {
      expect_all_predict(entries, data.frame(a = na_value), 40)
    }
  }
})

test_that("ordered factors split by their order and match by label", {
  sizes <- c("small", "medium", "large", "huge")
  x <- data.frame(size = ordered(sizes, sizes))
  # An unordered split would put "small" with "huge".
  entries <- make_entry_points(
    x, c(8, 0, 1, 14), c(leaf_mean_params, max_depth = 1, max_cat_to_onehot = 1)
  )
  expect_all_predict(entries, x, c(3, 3, 3, 14))
  expect_all_predict(entries, data.frame(size = c("huge", "small")), c(14, 3))
  expect_all_predict(entries, data.frame(size = ordered(c("huge", "small"))), c(14, 3))
})

test_that("logical and integer values are numbers", {
  entries <- make_entry_points(data.frame(a = c(FALSE, TRUE, NA)), 1:3)
  for (values in list(c(FALSE, TRUE, NA), c(0L, 1L, NA), c(0, 1, NaN))) {
    expect_all_predict(entries, data.frame(a = values), 1:3)
    expect_all_predict(entries, cbind(a = values), 1:3)
  }
})

test_that("dates, times and durations are independent of storage mode, time zone and unit", {
  days <- as.Date("2024-03-16") + 0:2
  entries <- make_entry_points(data.frame(a = days), 1:3)
  expect_all_predict(entries, data.frame(a = .Date(as.integer(days))), 1:3)

  times <- as.POSIXct("2024-03-16 12:00:00", tz = "UTC") + 0:2
  entries <- make_entry_points(data.frame(a = times), 1:3)
  expect_all_predict(entries, data.frame(a = .POSIXct(unclass(times), "Asia/Tokyo")), 1:3)
  posixlt_frame <- data.frame(id = 1:3)
  posixlt_frame$a <- as.POSIXlt(times)
  expect_all_predict(entries, posixlt_frame, 1:3)

  entries <- make_entry_points(data.frame(a = as.difftime(1:3, units = "hours")), 1:3)
  expect_all_predict(entries, data.frame(a = as.difftime(60 * 1:3, units = "mins")), 1:3)
  expect_all_predict(entries, data.frame(a = as.difftime(1:3 / 24, units = "days")), 1:3)
})

test_that("a column of a different kind than in training is an error that names it", {
  kinds <- list(
    1:2, c("x", "y"), .Date(1:2), .POSIXct(1:2), as.difftime(1:2, units = "secs")
  )
  for (i in seq_along(kinds)) {
    entries <- make_entry_points(data.frame(when = kinds[[i]]), 1:2)
    for (other in kinds[-i]) {
      expect_all_error(entries, data.frame(when = other), '"when"', "in training")
    }
    if (i > 1) {
      expect_all_error(entries, cbind(when = 1:2), '"when"', "data frame")
    }
  }
  unnamed <- fit_means(unname(data.frame(0, c("x", "y"))), 1:2)
  expect_steadyboost_error(predict(unnamed, cbind(0, 1)), "input", "feature 2 was a factor")
})

test_that("integer64 values are read exactly, or are an error", {
  skip_if_not_installed("bit64")
  values <- c(-5, 2^40, 2^40 + 1, NA)
  int64_values <- bit64::as.integer64(values)
  expect_same_model(
    fit_means(data.frame(a = int64_values), 1:4), fit_means(data.frame(a = values), 1:4)
  )
  entries <- make_entry_points(data.frame(a = values), 1:4)
  expect_all_predict(entries, data.frame(a = int64_values), 1:4)
  expect_all_predict(entries, structure(int64_values, dim = c(4, 1)), 1:4)
  inexact <- data.frame(a = bit64::as.integer64("9007199254740993"))
  expect_all_error(entries, inexact, '"a"', "too large")
  expect_identical(xgb_info(xgb_dmatrix(cbind(1:3), int64_values[1:3]), "label"), values[1:3])
})

test_that("matrix columns are expanded, and list columns are errors that name the column", {
  nested <- data.frame(id = c(0, 0, 0))
  nested$m <- cbind(u = c(0, 0, 1), v = c(0, 1, 0))
  expect_identical(colnames(xgb_dmatrix(nested)), c("id", "m.u", "m.v"))
  entries <- make_entry_points(nested, 1:3)
  expect_all_predict(entries, nested, 1:3)
  expect_all_predict(entries, as.matrix(nested), 1:3)
  nested$m <- as.data.frame(nested$m)
  expect_all_predict(entries, nested, 1:3)

  for (column in list(list(1, 2, 3), I(list(1, 2, 3)), c(1i, 2i, 3i), as.raw(1:3))) {
    nested$id <- column
    expect_all_error(entries, nested, '"id"', "cannot be a feature")
  }
})

test_that("`missing` is stored in the model", {
  x <- cbind(a = c(1, 2, -999))
  y <- c(0, 9, 9)
  entries <- make_entry_points(x, y, c(leaf_mean_params, max_depth = 1), missing = -999)
  expect_all_predict(entries, x, y)
  expect_all_predict(entries, data.frame(a = c(-999L, NA, -998L)), c(9, 9, 0))
  expect_steadyboost_error(
    predict(fit_means(x, y, missing = -999), xgb_dmatrix(x, missing = 0)), "input", "-999"
  )
  expect_equal(predict(fit_means(cbind(a = c(1, 2, NA)), y), xgb_dmatrix(x, missing = -999)), y)
})

test_that("`missing` does not apply to factors and dates", {
  x <- data.frame(tree = c("ash", "elm", NA, "ash", "ash"), day = .Date(c(0, 0, 0, 1, NA)))
  expect_all_predict(make_entry_points(x, 1:5, missing = 1), x, 1:5)
})

test_that("infinite values sort beyond all finite values", {
  x <- cbind(a = c(-Inf, -1e300, 0, 1e300, Inf, NA))
  expect_all_predict(make_entry_points(x, 1:6), x, 1:6)
  expect_all_predict(
    make_entry_points(cbind(a = c(1:3, NA)), 1:4), cbind(a = c(-Inf, Inf)), c(1, 3)
  )
})

test_that("values that differ only in double precision are split", {
  x <- cbind(a = c(20240316, 20240317))
  expect_all_predict(make_entry_points(x, 1:2), x, 1:2)
  x <- cbind(a = c(1, 1 + 2^-52, 0, 5e-324))
  expect_all_predict(make_entry_points(x, 1:4), x, 1:4)
  x <- cbind(a = 1.7e9 + 1:600)
  expect_all_predict(
    make_entry_points(x, 1:600, c(leaf_mean_params, max_bin = 600, max_depth = 10)), x, 1:600
  )
  expect_lt(make_entry_points(x, 1:600)$evals(x, 1:600), 3)
})

test_that("Latin-1 names and levels match their UTF-8 equivalents", {
  utf8 <- c("caf\u00e9", "na\u00efve")
  latin1 <- iconv(utf8, "UTF-8", "latin1")
  make_frame <- function(text) stats::setNames(data.frame(text, 0), text)
  expect_same_model(fit_means(make_frame(latin1), 1:2), fit_means(make_frame(utf8), 1:2))
  expect_all_predict(make_entry_points(make_frame(latin1), 1:2), make_frame(utf8)[2:1], 1:2)
  expect_all_predict(make_entry_points(make_frame(utf8), 1:2), make_frame(latin1)[2:1], 1:2)
})

test_that("names with special characters are not interpreted in messages or printing", {
  for (name in c('a"b', "a\\b", "a=b", "{a}", "{stop()}", "{?s}", "}{", "%s", "a\nb", " a ")) {
    x <- stats::setNames(data.frame(c(name, "z"), 0), c(name, "other"))
    quoted <- encodeString(name, quote = '"')
    entries <- make_entry_points(x, 1:2)
    expect_all_predict(entries, x[2:1], 1:2)
    expect_all_error(entries, x["other"], quoted)
    model <- fit_means(x, 1:2)
    expect_identical(model$feature_names, names(x))
    expect_output(print(model), quoted, fixed = TRUE)
    expect_steadyboost_error(predict(model, x, type = name), "param", quoted)
    expect_steadyboost_error(fit_booster(x, 1:2, stats::setNames(list(1), name)), "param", name)
  }
})

test_that("empty column names default to their position", {
  x <- cbind(a = 0, 1:2, 0)
  expect_identical(colnames(xgb_dmatrix(x)), c("a", "V2", "V3"))
  expect_all_predict(make_entry_points(x, 1:2), x, 1:2)
})

test_that("numbers parsed as text are errors, and identifier codes are accepted", {
  train_model <- function(x) fit_booster(data.frame(size = x), seq_along(x), nrounds = 1)
  expect_steadyboost_error(train_model(paste0(1:30, ",5")), "input", '"size"', '"1,5"', "`dec`")
  expect_steadyboost_error(train_model(c(1:30, "N/A")), "input", '"N/A"', "`na.strings`")
  for (codes in list(as.character(1:30), c(1:30, "other"), factor(paste0(1:30, ",5")))) {
    expect_identical(train_model(codes)$features$kind, "categorical")
  }
})
