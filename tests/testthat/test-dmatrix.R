test_that("an xgb_dmatrix has dimensions, names and fields, and prints them", {
  d <- xgb_dmatrix(data.frame(a = 1:3, b = "x"), c(TRUE, FALSE, TRUE), 1:3, missing = -1)
  expect_identical(dim(d), c(3L, 2L))
  expect_identical(dimnames(d), list(NULL, c("a", "b")))
  expect_null(dimnames(xgb_dmatrix(matrix(1))))
  expect_identical(xgb_info(d, "label"), c(1, 0, 1))
  expect_identical(xgb_info(d, "weight"), c(1, 2, 3))
  expect_null(xgb_info(d, "base_margin"))
  expect_identical(capture.output(d), c(
    "<xgb_dmatrix> 3 rows, 2 columns", 'Columns: "a", "b"', "Fields: label, weight", "Missing: -1"
  ))
  expect_identical(
    capture.output(xgb_dmatrix(matrix(0, 1e5))), "<xgb_dmatrix> 100000 rows, 1 column"
  )
})

test_that("`[` subsets rows together with their fields", {
  skip_if_not_installed("Matrix")
  data <- make_toy_data(40)
  x <- as.matrix(data$x)
  for (features in list(x, data$x, as_sparse(x))) {
    d <- xgb_dmatrix(features, data$y, data$weight, data$margin[, 1])
    for (i in list(c(30:3, 3), -(1:5), data$y > 0)) {
      expected <- fit_booster(
        x[i, ], data$y[i], weight = data$weight[i], base_margin = data$margin[i, 1]
      )
      expect_same_model(xgb_train(list(), d[i, ], 5), expected)
    }
  }
  margins <- xgb_dmatrix(x, base_margin = data$margin)
  expect_identical(xgb_info(margins[2, ], "base_margin"), data$margin[2, , drop = FALSE])
  for (i in list(41, c(1, -1), NA, 1.5, "a", c(TRUE, FALSE))) {
    expect_steadyboost_error(d[i, ], "input", "from 1 to 40")
  }
  expect_steadyboost_error(d[, 1], "input", "Only rows")
})

test_that("setting a field affects training, and does not modify copies of the xgb_dmatrix", {
  x <- cbind(a = as.numeric(1:200))
  y <- sqrt(1:200)
  params <- list(max_bin = 4)
  d <- original <- xgb_dmatrix(x, y)
  before <- xgb_train(params, d, 5)
  xgb_info(d, "label") <- -y
  expect_same_model(xgb_train(params, d, 5), fit_booster(x, -y, params))
  xgb_info(d, "weight") <- (1:200)^2
  expect_same_model(xgb_train(params, d, 5), fit_booster(x, -y, params, weight = (1:200)^2))
  xgb_info(d, "weight") <- NULL
  xgb_info(d, "base_margin") <- y
  expect_same_model(xgb_train(params, d, 5), fit_booster(x, -y, params, base_margin = y))
  expect_same_model(xgb_train(params, original, 5), before)
  expect_steadyboost_error(xgb_info(d, "label") <- 1:3, "input", "3 values", "200 rows")
  expect_steadyboost_error(xgb_info(d, "lable"), "param", "Did you mean `label`?")
})

test_that("the bin cache is keyed on `max_bin` and the training data", {
  x <- cbind(a = as.numeric(1:200))
  d <- xgb_dmatrix(x, x[, 1])
  test <- xgb_dmatrix(x + 0.25, x[, 1])
  for (max_bin in c(4, 256, 4)) {
    model <- xgb_train(list(max_bin = max_bin), d, 5, list(test = test), verbose = 0)
    expect_same_model(model, fit_booster(x, x[, 1], list(max_bin = max_bin)))
    expect_equal(
      model$evaluation_log$test_rmse[[5]], compute_metric("rmse", predict(model, test), x[, 1])
    )
  }
})

test_that("a saved xgb_dmatrix trains the same model, and its bins are not serialized", {
  data <- make_toy_data(has_na = TRUE, factors = TRUE)
  d <- xgb_dmatrix(data$x, data$y, data$weight, missing = 9)
  size <- length(serialize(d, NULL))
  model <- xgb_train(list(), d, 5)
  expect_identical(length(serialize(d, NULL)), size)
  path <- withr::local_tempfile(fileext = ".rds")
  saveRDS(d, path)
  expect_same_model(xgb_train(list(), readRDS(path), 5), model)
  expect_identical(predict(model, readRDS(path)), predict(model, d))
})

test_that("an xgb_dmatrix is unaffected by later modification of its inputs", {
  x <- cbind(a = c(1, 2))
  d <- xgb_dmatrix(x, 1:2)
  x[] <- 0
  expect_same_model(xgb_train(leaf_mean_params, d, 1), fit_means(cbind(a = c(1, 2)), 1:2))

  skip_if_not_installed("data.table")
  data <- make_toy_data(factors = TRUE)
  table <- data.table::as.data.table(data$x)
  fields <- data.table::data.table(y = data$y, w = data$weight)
  d <- xgb_dmatrix(table, fields$y, fields$w)
  data.table::set(table, 1:100, c("a", "few"), list(0, "oak"))
  data.table::set(fields, 1:100, c("y", "w"), list(0, 5))
  data.table::setorderv(table, "c")
  data.table::setnames(table, "a", "renamed")
  data.table::setattr(table$many, "levels", LETTERS[1:9])
  expect_same_model(xgb_train(list(), d, 5), fit_booster(data$x, data$y, weight = data$weight))
})

test_that("invalid arguments to xgb_dmatrix() are errors", {
  expect_steadyboost_error(xgb_dmatrix(), "input", "`data`")
  expect_steadyboost_error(xgb_dmatrix(1:3), "input", "`data`", "<integer>")
  expect_steadyboost_error(xgb_dmatrix(list(a = 1)), "input", "data frame")
  expect_steadyboost_error(xgb_dmatrix(matrix("a")), "input", "character")
  expect_steadyboost_error(xgb_dmatrix(array(0, c(1, 1, 1))), "input", "`data`")
  expect_steadyboost_error(xgb_dmatrix(matrix(1), missing = "a"), "param", "`missing`")
  expect_steadyboost_error(xgb_dmatrix(matrix(1), missing = 1:2), "param", "`missing`")
  expect_steadyboost_error(xgb_dmatrix(matrix(1), nthread = 1.5), "param", "`nthread`")
  expect_steadyboost_error(xgb_dmatrix(matrix(1), lable = 1), "param", "Did you mean `label`?")
  expect_steadyboost_error(dim(structure(list(), class = "xgb_dmatrix")), "input", "xgb_dmatrix()")
  skip_if_not_installed("Matrix")
  invalid_sparse <- as_sparse(diag(2))
  invalid_sparse@i[[2]] <- 7L
  expect_steadyboost_error(xgb_dmatrix(invalid_sparse), "input", "not a valid sparse matrix")
})

test_that("dense and sparse copies give the same model and predictions", {
  skip_if_not_installed("Matrix")
  withr::local_seed(1)
  x <- matrix(rnorm(3000 * 6) * (runif(3000 * 6) < rep(c(0.01, 0.1, 0.9), each = 6000)), 3000)
  y <- rowSums(x) + rnorm(3000)
  x[sample(length(x), 100)] <- NA
  colnames(x) <- letters[1:6]
  stored_zeros <- as_sparse(replace(x, which(x == 0)[1:500], 99))
  stored_zeros@x[stored_zeros@x %in% 99] <- 0
  copies <- list(
    as.data.frame(x), as_sparse(x), stored_zeros, Matrix::Matrix(x, sparse = FALSE),
    methods::as(as_sparse(x), "RsparseMatrix"), methods::as(as_sparse(x), "TsparseMatrix")
  )
  params <- list(colsample_bynode = 0.5, subsample = 0.8, seed = 1)
  for (missing in c(NA, 0)) {
    model <- fit_booster(x, y, params, missing = missing)
    for (copy in copies) {
      expect_same_model(fit_booster(copy, y, params, missing = missing), model)
      expect_identical(predict(model, copy), predict(model, x))
    }
  }
})

test_that("pattern, logical, symmetric and diagonal matrices are read as their values", {
  skip_if_not_installed("Matrix")
  copies <- list(
    Matrix::sparseMatrix(1:3, c(1, 3, 2)), as_sparse(diag(3)) > 0, Matrix::Diagonal(3),
    Matrix::sparseMatrix(1:2, 2:3, x = c(4, 5), dims = c(3, 3), symmetric = TRUE)
  )
  for (copy in copies) {
    expect_same_model(fit_means(copy, 1:3), fit_means(Matrix::as.matrix(copy), 1:3))
  }
})

test_that("factor and character columns give the same model, whatever the declared levels", {
  data <- make_toy_data(factors = TRUE)
  model <- fit_booster(data$x, data$y)
  x <- data$x
  x$few <- as.character(x$few)
  x$many <- factor(x$many, rev(letters))
  expect_same_model(fit_booster(x, data$y), model)
})

test_that("xgb_free() releases large bins immediately", {
  d <- xgb_dmatrix(matrix(1:7, 7e4, 30), rep(0:1, 3.5e4))
  xgb_train(list(seed = 1), d, 0)
  before <- gc()[["Vcells", "used"]]
  xgb_free(d)
  expect_lt(gc(full = FALSE)[["Vcells", "used"]], before - 1e6 / 8)
  expect_steadyboost_error(xgb_free(1), "input", "`dmatrix`")
})
