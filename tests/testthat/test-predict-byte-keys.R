# With AVX2 or NEON, prediction on many rows compares one-byte keys (src/cpu/predict_byte_model.h).
# The reference is a traversal of the stored node arrays in R.

row_count <- 2500

# `values` has a column for each feature, with 0-based level codes for factors.
find_reference_leaves <- function(model, values) {
  trees <- model$trees
  bits <- as.logical(rawToBits(trees$sets))
  vapply(utils::head(trees$start, -1), FUN.VALUE = integer(nrow(values)), function(start) {
    node <- integer(nrow(values))
    while (length(rows <- which(trees$feature[start + node + 1] >= 0)) > 0) {
      index <- start + node[rows] + 1
      x <- values[cbind(rows, trees$feature[index] + 1)]
      goes_right <- x >= trees$value[index]
      is_level <- trees$set[index] >= 0 & !is.na(x)
      goes_right[is_level] <- bits[8 * trees$set[index[is_level]] + x[is_level] + 1]
      goes_right[is.na(x)] <- trees$missing_left[index[is.na(x)]] == 0
      node[rows] <- trees$left[index] + goes_right
    }
    node
  })
}

expect_reference_prediction <- function(model, x, values = as.matrix(x)) {
  leaves <- find_reference_leaves(model, values)
  margins <- matrix(model$intercept, nrow(values), length(model$intercept), byrow = TRUE)
  for (tree in seq_len(ncol(leaves))) {
    output <- (tree - 1) %% ncol(margins) + 1
    leaf_values <- model$trees$value[model$trees$start[[tree]] + leaves[, tree] + 1]
    margins[, output] <- margins[, output] + leaf_values
  }
  for (nthread in c(1, 3)) {
    withr::local_options(steadyboost.tuning = list(simd = 1L, all_threads = TRUE))
    run_prediction <- function(type) c(predict(model, x, type, device = "cpu", nthread = nthread))
    testthat::expect_identical(run_prediction("leaf"), c(leaves))
    testthat::expect_identical(run_prediction("margin"), c(margins))
  }
}

draw_values <- function(column_count) {
  x <- matrix(rnorm(row_count * column_count), row_count)
  replace(x, sample(length(x), length(x) / 10), NA)
}

test_that("trees of any depth and shape match the reference, with missing and infinite values", {
  withr::local_seed(1)
  x <- draw_values(6)
  y <- rowSums(sin(3 * x), na.rm = TRUE) + is.na(x[, 1])
  x[1:12] <- c(Inf, -Inf)
  configs <- list(
    list(max_depth = 1), list(max_depth = 5), list(max_depth = 12),
    list(max_depth = 0, max_leaves = 150, grow_policy = "lossguide"),
    list(gamma = 30, eta = 1), list(objective = "reg:quantileerror", quantile_alpha = c(0.2, 0.7))
  )
  for (params in configs) {
    model <- fit_booster(x, y, params, nrounds = 9)
    expect_reference_prediction(model, x)
  }
})

test_that("a feature may have any number of thresholds, and values may equal them", {
  withr::local_seed(1)
  for (threshold_count in c(254, 255, 256, 510, 511, 800)) {
    thresholds <- sort(rnorm(threshold_count))
    model <- make_chain_model(rep(1, threshold_count), thresholds)
    x <- c(thresholds, thresholds - 1e-12, NA, Inf, -Inf, rnorm(15 * threshold_count))
    x <- matrix(rep(x, 2), dimnames = list(NULL, "x1"))
    # Missing values go right until the last segment.
    model$trees$missing_left[[2 * threshold_count - 1]] <- as.raw(1)
    expected <- 2L * findInterval(x, thresholds) + (x < max(thresholds))
    expected[is.na(x)] <- 2L * as.integer(threshold_count) - 1L
    withr::local_options(steadyboost.tuning = list(simd = 1L))
    expect_identical(c(predict(model, x, "leaf", device = "cpu")), c(expected))
  }
})

test_that("categorical splits match the reference for any level count", {
  withr::local_seed(1)
  for (level_count in c(2, 120, 121, 300, 2040, 2041)) {
    codes <- sample(c(rep_len(seq_len(level_count), row_count - 100), rep(NA, 100)))
    x <- data.frame(draw_values(2), level = factor(sprintf("%04d", seq_len(level_count))[codes]))
    y <- c(rnorm(level_count), 2)[replace(codes, is.na(codes), level_count + 1)] + rnorm(row_count)
    model <- fit_booster(x, y, list(max_depth = 9), nrounds = 5)
    expect_true(any(model$trees$set >= 0))
    expect_reference_prediction(model, x, cbind(x[[1]], x[[2]], codes - 1))
  }
})

test_that("sparse and integer input matches the reference", {
  skip_if_not_installed("Matrix")
  withr::local_seed(1)
  x <- round(10 * draw_values(20)) * (runif(row_count * 20) < 0.2)
  model <- fit_booster(x, rowSums(sin(x), na.rm = TRUE), list(max_depth = 8), nrounds = 6)
  expect_reference_prediction(model, methods::as(Matrix::Matrix(x), "CsparseMatrix"), x)
  expect_reference_prediction(model, array(as.integer(x), dim(x)), x)
})
