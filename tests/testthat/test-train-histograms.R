# The CPU's histogram paths: joint bins, two channels in one pass, packed histograms and the
# single-precision screen of their cuts.

# Eleven columns, so that the second feature group is partly filled. All of them have signal.
make_discrete_data <- function(row_count, value_count, has_na = FALSE) {
  x <- as.data.frame(matrix(sample.int(value_count, 11 * row_count, TRUE), row_count))
  y <- drop(sin(as.matrix(x) * 2) %*% runif(11, 1, 2)) + rnorm(row_count)
  if (has_na) {
    x[x == 1] <- NA
  }
  list(x = x, y = y)
}

expect_oracle_margins <- function(data, params, weight = NULL) {
  model <- fit_booster(data$x, data$y, params, nrounds = 1, weight = weight)
  expected <- train_oracle(params, data$x, data$y, 1, weight)
  testthat::expect_equal(predict(model, data$x), expected, tolerance = 1e-9)
}

# Shards use only 64-bit histograms and the exact search.
expect_same_as_shards <- function(x, y, params, ...) {
  expected <- fit_booster(x, y, c(params, list(device = c("cpu", "cpu"))), nrounds = 3, ...)
  for (device in list_devices()) {
    expect_same_model(fit_booster(x, y, c(params, device = device), nrounds = 3, ...), expected)
  }
}

test_that("joint bins of every radix agree with the reference booster", {
  withr::local_seed(1)
  for (value_count in c(2:7, 16, 17)) {
    data <- make_discrete_data(2501, value_count, has_na = value_count %in% c(4, 7))
    expect_oracle_margins(data, list(max_depth = 3))
    expect_oracle_margins(data, list(max_depth = 3), weight = 10^runif(2501, -3, 3))
    expect_oracle_margins(data, list(max_depth = 3, min_child_rows = 300), weight = runif(2501))
  }
})

test_that("nodes on both sides of the row limit for packing agree with the reference booster", {
  withr::local_seed(2)
  for (row_count in c(8191, 8192, 20000)) {
    data <- make_discrete_data(row_count, 20)
    data$x <- data$x[1:3]
    expect_oracle_margins(data, list(max_depth = 4))
  }
})

test_that("a packed histogram holds the largest possible sums", {
  for (row_count in c(8191, 8192)) {
    x <- data.frame(a = rep_len(1:2, row_count), b = c(2, rep(1, row_count - 1)))
    weight <- rep(2 - 1e-9, row_count)
    for (sign in c(-1, 1)) {
      y <- sign * c(-1, rep(1, row_count - 1))
      expect_oracle_margins(list(x = x, y = y), list(max_depth = 1, base_score = 0), weight)
    }
  }
})

test_that("screened cuts give the splits of the exact search, also among near ties", {
  withr::local_seed(3)
  x <- matrix(runif(12 * 12000), ncol = 12)
  x[, 2] <- x[, 1]
  x[sample.int(length(x), 5000)] <- NA
  x[, 11:12] <- x[, 11:12] * (runif(2 * 12000) < 0.03)
  noise <- rnorm(12000)
  # With a large mean, all scores of a node are equal in single precision.
  labels <- list(noise, 1000 + noise, as.numeric(rowSums(x[, 1:3], na.rm = TRUE) > 1))
  settings <- list(
    list(), list(lambda = 0), list(lambda = 1e9), list(min_child_weight = 40.5), list(alpha = 2),
    list(colsample_bynode = 0.3, seed = 1), list(max_bin = 1000)
  )
  for (y in labels) {
    for (params in settings) {
      expect_same_as_shards(x, y, c(params, max_depth = 9, base_score = 0))
    }
  }
})

test_that("a sparse tile too large for thread-local bins gives the model of shards", {
  skip_if_not_installed("Matrix")
  withr::local_seed(4)
  x <- Matrix::rsparsematrix(10000, 700, 0.03, rand.x = runif)
  y <- as.numeric(x %*% rnorm(700))
  expect_same_as_shards(x, y, list(max_depth = 4))
  expect_same_as_shards(x, y, list(max_depth = 4), weight = 10^runif(10000, -3, 3))
})
