# Arrow queries as batches.

skip_if_not_installed("arrow")
skip_if_not_installed("dplyr")

rows <- withr::with_seed(1, data.frame(
  x = runif(1200), id = 1:1200, key = sample(4L, 1200, TRUE), tree = factor(c("oak", "ash", "elm"))
))
rows$y <- rows$x + rows$key
directory <- withr::local_tempdir()
for (i in 1:4) {
  path <- file.path(directory, paste0(i, ".parquet"))
  arrow::write_parquet(rows[300 * (i - 1) + 1:300, ], path, chunk_size = 50)
}
dataset <- arrow::open_dataset(directory)
lookup <- data.frame(key = 1:4, size = c(8, 2, 6, 4))
joined <- dplyr::left_join(dataset, arrow::arrow_table(lookup), by = "key")
params <- list(subsample = 0.5, seed = 1)
model <- fit_booster(rows[c("x", "key")], rows$y, params)

test_that("predictions are in the order of a query's rows", {
  queries <- list(
    function(data) dplyr::filter(data, x > 0.5),
    function(data) dplyr::arrange(data, dplyr::desc(x)),
    function(data) dplyr::arrange(data, key, 0 - id),
    function(data) dplyr::filter(utils::head(dplyr::arrange(data, x), 700), key > 1),
    function(data) utils::tail(dplyr::arrange(data, x), 70),
    function(data) dplyr::arrange(dplyr::left_join(data, lookup, by = "key"), id),
    function(data) dplyr::arrange(dplyr::summarise(dplyr::group_by(data, key), x = max(x)), key)
  )
  for (query in queries) {
    batches <- xgb_batches(query(dataset))
    expected <- predict(model, query(rows))
    expect_identical(predict(model, batches), expected)
    expect_identical(predict(model, xgb_dmatrix(batches)), expected)
  }
})

test_that("a query without a row order trains as if sorted by its columns", {
  sorted <- merge(rows, lookup)[c(names(rows), "size")]
  sorted <- sorted[order(sorted$x), ]
  expected <- fit_booster(sorted[names(sorted) != "y"], sorted$y, params)
  expect_same_model(xgb_train(params, xgb_dmatrix(xgb_batches(joined, label = "y")), 5), expected)
  ranked <- xgb_dmatrix(xgb_batches(joined, label = "y", qid = "key"))
  expect_identical(xgb_info(ranked, "group"), tabulate(rows$key))
})

test_that("matching by position is an error for a query without a row order", {
  for (query in list(joined, dplyr::arrange(dataset, key), dplyr::union_all(dataset, dataset))) {
    batches <- xgb_batches(query)
    expect_steadyboost_error(xgb_dmatrix(batches, rows$y), "input", "`label`", "`arrange()`")
    expect_steadyboost_error(predict(model, batches), "input", "row order", "`arrange()`")
    expect_steadyboost_error(predict(model, xgb_dmatrix(batches), "contrib"), "input", "row order")
  }
  table <- dplyr::compute(joined)
  expect_identical(predict(model, xgb_batches(table)), predict(model, as.data.frame(table)))
})

test_that("a slice is taken before the rows are sorted", {
  take_first_rows <- function(data) utils::head(dplyr::filter(data, key > 1), 100)
  batches <- xgb_batches(take_first_rows(arrow::arrow_table(rows)))
  expect_identical(predict(model, batches), predict(model, take_first_rows(rows)))
  labels <- xgb_info(xgb_dmatrix(xgb_batches(take_first_rows(dataset), label = "x")), "label")
  expect_gt(max(labels), 0.5)
})

test_that("classes keep their declared order, or are sorted if the files disagree", {
  get_classes <- function(...) {
    class_directory <- withr::local_tempdir()
    paths <- file.path(class_directory, paste0(1:2, ".parquet"))
    parts <- lapply(list(...), function(classes) data.frame(x = 1:2, y = factor(classes, classes)))
    Map(arrow::write_parquet, parts, paths)
    query <- dplyr::arrange(arrow::open_dataset(class_directory), x)
    levels(xgb_info(xgb_dmatrix(xgb_batches(query, label = "y")), "label"))
  }
  expect_identical(get_classes(c("c", "b"), c("c", "b")), c("c", "b"))
  expect_identical(get_classes(c("c", "b"), c("b", "a")), c("a", "b", "c"))
})
