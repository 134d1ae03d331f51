# Duplicate rows stay in one fold; rows that are equal by chance are not grouped.

withr::local_seed(1)
x <- matrix(rnorm(1200) * rbinom(1200, 1, 0.9), 200, dimnames = list(NULL, letters[1:6]))
x[sample(1200, 100)] <- NA
y <- as.numeric(runif(200) < 0.1)
bootstrap <- sample(200, replace = TRUE)

find_groups <- function(x, y, ...) find_duplicate_groups(xgb_dmatrix(x, y, ...))

test_that("a bootstrap, upsampling and replication are grouped by their source rows", {
  for (rows in list(bootstrap, c(1:200, rep(which(y == 1), 8)), rep(1:200, 12))) {
    expect_identical(find_groups(x[rows, ], y[rows]), match(rows, unique(rows)))
  }
  expect_identical(find_groups(cbind(bootstrap), y[bootstrap]), match(bootstrap, unique(bootstrap)))
  expect_null(find_groups(x, y))
})

test_that("every input format gives the same groups", {
  expected <- match(bootstrap, unique(bootstrap))
  copies <- x[bootstrap, ]
  label <- y[bootstrap]
  frame <- data.frame(copies, text = letters[bootstrap %% 26 + 1])
  expect_identical(find_groups(frame, factor(label)), expected)
  expect_identical(find_groups(frame, cbind(label, bootstrap)), expected)
  batch_rows <- list(1:70, integer(), 71:200)
  batches <- xgb_batches(function(i) if (i <= 3) frame[batch_rows[[i]], ])
  expect_identical(find_groups(batches, label), expected)
  equivalent <- copies
  equivalent[is.na(copies) & row(copies) > 100] <- NaN
  equivalent[copies %in% 0 & row(copies) > 100] <- -0
  expect_identical(find_groups(equivalent, label), expected)
  skip_if_not_installed("Matrix")
  mixed <- xgb_batches(function(i) switch(i, copies[1:70, ], as_sparse(copies[71:200, ])))
  for (missing in c(NA, 0)) expect_identical(find_groups(mixed, label, missing = missing), expected)
})

test_that("rows that are equal by chance are not grouped", {
  for (level_count in c(2, 5, 12)) {
    grid <- matrix(sample(level_count, 3000, TRUE), 1000)
    expect_null(find_groups(grid, runif(1000) < grid[, 1] / (level_count + 1)))
    expect_null(find_groups(grid, runif(1000) < 0.03))
    expect_null(find_groups(grid, grid[, 1] + rnorm(1000)))
  }
  bits <- matrix(rbinom(8000, 1, 0.5), 1000)
  expect_null(find_groups(bits, rowSums(bits) %% 2))
  level <- sample(100, 1000, TRUE)
  expect_null(find_groups(diag(100)[level, ], cos(level)))
  product <- sample(1000, 3000, TRUE, 1 / 1:1000)
  expect_null(find_groups(data.frame(product = factor(product)), cos(product)))
  expect_null(find_groups(cbind(product, size = 1:3), cos(product)))
  padded <- find_groups(rbind(x[bootstrap, ], matrix(0, 100, 6)), c(y[bootstrap], numeric(100)))
  expect_identical(anyDuplicated(padded[201:300]), 0L)
  expect_identical(padded[1:200], match(bootstrap, unique(bootstrap)))
})

test_that("xgb_cv() keeps duplicates in one fold, unless `groups` or `nfold` prevents it", {
  data <- xgb_dmatrix(x[bootstrap, ], y[bootstrap])
  count_sources <- function(...) {
    folds <- xgb_cv(list(seed = 1), data, 1, verbose = 0, prediction = FALSE, ...)$folds
    sum(vapply(folds, function(rows) length(unique(bootstrap[rows])), 0L))
  }
  expect_identical(count_sources(), length(unique(bootstrap)))
  expect_gt(count_sources(groups = 1:200), 170)
  expect_identical(count_sources(nfold = 200), 200L)
})
