# The child that missing values follow at a node whose training rows had none.

# The prediction for a missing value, from one split of `x` between the labels 10 and 20.
predict_missing <- function(x, label, weight = NULL, ...) {
  data <- xgb_dmatrix(data.frame(x), label, weight)
  models <- lapply(list_devices(), function(device) {
    xgb_train(c(leaf_mean_params, max_depth = 1, device = device, list(...)), data, 1)
  })
  expect_same_model(models[[length(models)]], models[[1]])
  unname(drop(predict(models[[1]], data.frame(x = NA))))
}

test_that("missing values go to the child with the larger hessian sum, for every feature kind", {
  columns <- list(
    positive = c(1, 2), negative = c(-2, -1), date = as.Date("2024-01-01") + 0:1,
    ordered = ordered(c("a", "b")), factor = factor(c("a", "b"))
  )
  for (column in columns) {
    for (larger_child in 1:2) {
      rows <- c(1, 2, larger_child)
      expected <- 10 * larger_child
      expect_equal(predict_missing(column[rows], 10 * rows), expected)
      expect_equal(predict_missing(column[rows], 10 * rows, max_cat_to_onehot = 1), expected)
      expect_equal(predict_missing(column, c(10, 20), 1 + (1:2 == larger_child)), expected)
      targets <- cbind(10 * rows, -rows)
      expect_equal(
        predict_missing(column[rows], targets, multi_strategy = "multi_output_tree"),
        c(expected, -larger_child)
      )
    }
  }
})

test_that("missing values follow zero if training had zeros and no missing value", {
  expect_equal(predict_missing(c(0, 1, 1), c(10, 20, 20)), 10)
  expect_equal(predict_missing(c(-1, -1, 0), c(10, 10, 20)), 20)
})

test_that("rows of weight zero do not affect the direction of missing values", {
  expect_equal(predict_missing(c(0, 1, 2, 2), c(0, 10, 20, 20), c(0, 1, 1, 1)), 20)
  expect_equal(predict_missing(c(NA, 0, 1, 1), c(0, 10, 20, 20), c(0, 1, 1, 1)), 10)
})

test_that("missing values in other nodes do not affect a node's direction", {
  x <- data.frame(group = c(1, 1, 1, 2, 2), value = c(0, 1, 1, NA, 1))
  model <- fit_means(x, c(10, 20, 20, 1000, 1000))
  expect_equal(predict(model, data.frame(group = 1, value = NA)), 20)
})

test_that("a continued DART model gives missing values the direction that one run does", {
  data <- make_toy_data(factors = TRUE)
  d <- xgb_dmatrix(transform(data$x, a = a + 9), data$y)
  params <- list(booster = "dart", rate_drop = 0.3, seed = 1)
  expect_same_model(
    xgb_train(list(), d, 3, xgb_model = xgb_train(params, d, 3)), xgb_train(params, d, 6)
  )
})
