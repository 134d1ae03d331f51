# Above 32,768 rows, cuts come from a sample of each column.

# `common` values in all rows but 300, which have distinct values from 10 to 310.
simulate_rare_values <- function(common, row_count = 1e6) {
  withr::local_seed(1)
  cbind(x = replace(sample(common, row_count, TRUE), sample(row_count, 300), 10 + 1:300))
}

test_that("rare values get the bins that frequent values do not use", {
  for (common in list(c(-1, -1), c(0, 0), c(999, 999), c(-3, 0, 0.1, 500), -(1:100))) {
    x <- simulate_rare_values(common)
    cuts <- get_cuts(x)
    bins <- findInterval(x, cuts)
    is_common <- x %in% common
    expect_length(cuts, 255)
    expect_length(unique(bins[is_common]), length(unique(common)))
    expect_length(intersect(bins[is_common], bins[!is_common]), 0)
    expect_lte(max(tabulate(bins[!is_common])), 3)
  }
})

test_that("rare values are separated from a frequent value, beside a continuous range", {
  withr::local_seed(2)
  for (row_count in c(2e4, 1e6)) {
    for (sign in c(-1, 1)) {
      for (common in c(0, 7.1)) {
        distance <- c(-runif(3), runif(row_count / 2), numeric(row_count / 2))
        x <- cbind(x = common + sign * sample(distance))
        cuts <- get_cuts(x)
        expect_false(any(findInterval(common + sign * distance[1:3], cuts) ==
                           findInterval(common, cuts)))
        expect_identical(as_float32(cuts), cuts)
      }
    }
  }
})

test_that("rare values are binned identically with weights, NAs, batches and any device", {
  x <- simulate_rare_values(c(-1, -1, NA), 3e5)
  label <- as.numeric(x > 160 & !is.na(x))
  weight <- rep_len(c(1, 3, 2), nrow(x))
  batches <- xgb_batches(function(i) {
    rows <- seq(to = i * 1e5, length.out = 1e5)
    if (i <= 3) list(data = x[rows, , drop = FALSE], label = label[rows], weight = weight[rows])
  })
  expected <- fit_means(x, label, weight = weight)
  expect_equal(predict(expected, c(NA, -1, 11, 158, 163, 310)), c(0, 0, 0, 0, 1, 1))
  for (device in list_devices()) {
    expect_same_model(
      xgb_train(c(leaf_mean_params, device = device), xgb_dmatrix(batches), 1), expected
    )
  }
  skip_if_not_installed("Matrix")
  expect_same_model(fit_means(as_sparse(x), label, weight = weight), expected)
})

test_that("MPI ranks compute the same cuts for rare values as one process", {
  x <- cbind(simulate_rare_values(c(-1, -1), 3e5), y = seq_len(3e5))
  results <- run_on_ranks(2, function(comm, x) {
    rows <- seq(to = (comm$rank + 1) * 15e4, length.out = 15e4)
    xgb_digest(xgb_train(list(), xgb_dmatrix(x[rows, ], x[rows, 1]), 2, comm = comm))
  }, x = x)
  expect_identical(unlist(results), rep(xgb_digest(fit_booster(x, x[, 1], nrounds = 2)), 2))
})

test_that("every distinct value with weight gets a bin, wherever it first occurs", {
  withr::local_seed(3)
  for (value_count in c(1, 2, 8, 9, 100, 254)) {
    values <- c(0, sample(c(-1, 1), value_count, TRUE) * seq_len(value_count) / 10)
    x <- c(sample(c(NA, utils::head(values, -1)), 5000, TRUE), values, 999, numeric(70))
    weight <- as.numeric(!x %in% 999)
    for (simd in 0:2) {
      withr::local_options(steadyboost.tuning = list(simd = simd))
      cuts <- get_cuts(cbind(x), weight)
      expect_length(cuts, value_count)
      expect_identical(findInterval(sort(values), cuts), 0:value_count)
    }
  }
})

test_that("an unsampled column is cut into equal bins, for any distribution and row order", {
  withr::local_seed(4)
  for (row_count in c(1024, 4096, 32768)) {
    columns <- list(
      rnorm(row_count), exp(20 * rnorm(row_count)), seq_len(row_count), -seq_len(row_count),
      # The leading bits of most sort keys are equal.
      sample(c(-1e300, 1 + seq_len(row_count - 1) * 2^-22))
    )
    for (x in columns) {
      bin_sizes <- tabulate(findInterval(x, get_cuts(cbind(x), max_bin = 64)) + 1)
      expect_length(bin_sizes, 64)
      expect_lte(max(abs(bin_sizes - row_count / 64)), 2)
    }
  }
})
