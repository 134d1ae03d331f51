# Vectors whose buffers R code can free or replace while the core reads them.

values <- withr::with_seed(1, data.frame(a = runif(5e4), b = runif(5e4)))
label <- values$a + 2 * values$b

# `mutate` is called after each round.
train_with_mutation <- function(dmatrix, mutate = function() NULL, ...) {
  callback <- xgb_callback(function(round) {
    mutate()
    FALSE
  })
  xgb_train(list(seed = 1, nthread = 1, ...), dmatrix, 3, callbacks = callback)
}

test_that("Arrow columns may be materialized in a callback", {
  skip_if_not_installed("arrow")
  read_parquet <- function(data) {
    path <- withr::local_tempfile()
    arrow::write_parquet(data, path)
    arrow::read_parquet(path, mmap = FALSE)
  }
  data <- read_parquet(values)
  other_tables <- list()
  reuse_buffers <- function() {
    lapply(data, stats::median)
    gc()
    other_tables <<- c(other_tables, list(read_parquet(1 - values)))
  }
  expect_same_model(
    train_with_mutation(xgb_dmatrix(data, label), reuse_buffers, booster = "gblinear"),
    train_with_mutation(xgb_dmatrix(values, label), booster = "gblinear")
  )
})

test_that("compact sequences and sparse vectors are read as their values", {
  lazy <- data.frame(a = 1:300, b = as.numeric(301:600))
  if (requireNamespace("sparsevctrs", quietly = TRUE)) {
    lazy$c <- sparsevctrs::sparse_double(c(2, 5), c(7, 200), 300)
    lazy$d <- sparsevctrs::sparse_logical(TRUE, 9, 300)
  }
  materialized <- list2DF(lapply(lazy, function(x) vapply(seq_along(x), function(i) x[[i]], 0)))
  for (booster in c("gbtree", "gblinear")) {
    for (device in list_devices()) {
      params <- list(booster = booster, seed = 1, device = device)
      model <- fit_booster(lazy, 1:300, params, weight = 300:1)
      expect_same_model(model, fit_booster(materialized, 1:300 + 0, params, weight = 300:1 + 0))
      expect_identical(predict(model, lazy, "contrib"), predict(model, materialized, "contrib"))
    }
  }
})

test_that("a matrix is read without a copy, also inside an ALTREP wrapper", {
  unwrapped <- matrix(0, 2e4, 100)
  wrapped <- unwrapped
  colnames(wrapped) <- paste0("c", 1:100)
  model <- fit_booster(matrix(1:200, 2), 1:2)
  for (data in list(unwrapped, wrapped)) {
    used_cells <- gc(reset = TRUE)["Vcells", "used"]
    predict(model, data)
    expect_lt(gc()["Vcells", "max used"] - used_cells, length(data) / 2)
  }
})

test_that("a callback may free the xgb_dmatrix, or modify its data.table by reference", {
  skip_if_not_installed("data.table")
  rows <- values[1:2000, ]
  for (booster in c("gbtree", "gblinear")) {
    table <- data.table::as.data.table(rows)
    table$y <- label[1:2000]
    features <- table[, 1:2]
    dmatrix <- xgb_dmatrix(features, table$y)
    edit_table <- function() {
      data.table::set(features, 1:2000, 1L, 0)
      data.table::set(table, 1:2000, "y", 0)
      data.table::setnames(features, c("c", "d"))
      xgb_free(dmatrix)
    }
    expect_same_model(
      train_with_mutation(dmatrix, edit_table, booster = booster),
      train_with_mutation(xgb_dmatrix(rows, label[1:2000]), booster = booster)
    )
  }
})
