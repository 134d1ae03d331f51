# Bins are compared with findInterval(). A tree with a leaf for each bin predicts that bin's index,
# and an evaluation set is binned with the training cuts, so its error is zero if the bins agree.

expect_bins_match <- function(x, new_x, max_bin) {
  cuts <- get_cuts(cbind(x), max_bin = max_bin)
  make_dmatrix <- function(x) {
    xgb_dmatrix(cbind(x), label = replace(findInterval(x, cuts), is.na(x), -1))
  }
  new_x <- c(new_x, cuts, cuts * (1 - 2^-52), cuts * (1 + 2^-52), cuts - 2^-1074, NA)
  params <- utils::modifyList(
    leaf_mean_params, list(max_bin = max_bin, max_depth = 0, eval_metric = "mae", device = "cpu")
  )
  for (simd in 0:2) {
    withr::local_options(steadyboost.tuning = list(simd = simd))
    evals <- list(new = make_dmatrix(new_x))
    model <- xgb_train(params, make_dmatrix(c(x, NA)), 1, evals = evals, verbose = 0)
    expect_lt(model$evaluation_log$new_mae, 1e-6)
  }
}

test_that("values at and next to the cuts get the bins of findInterval(), for any cut count", {
  withr::local_seed(1)
  extremes <- c(-Inf, -1e300, -1e-300, -0, 0, 1e-300, 1e300, Inf)
  for (value_count in c(2, 3, 4, 8, 9, 16, 17, 32, 33, 64, 65, 255, 257, 1024, 2048, 2049)) {
    x <- 2 * seq_len(value_count) - 2 * (value_count %/% 2) - 1
    expect_bins_match(x, c(extremes, runif(500, -value_count, value_count)), 4096)
  }
})

test_that("cuts that are not float32 values are exact", {
  withr::local_seed(2)
  columns <- list(
    1.7e9 + 1:200, c(1:100, 0.3, 0.1 + 0.2), c(-1, 1) * rep(10^(30:60), each = 2),
    c(-1, 1) * rep(10^-(30:60), each = 2), c(-Inf, 1:40, Inf)
  )
  for (x in columns) expect_bins_match(x, sample(x, 500, replace = TRUE), 256)
})
