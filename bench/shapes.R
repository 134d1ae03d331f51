# Shapes of data beyond the workloads, in the same form. None may be slower than XGBoost.

make_workload <- function(x, y, nrounds, ..., has_evals = FALSE) {
  list(x = x, y = y, nrounds = nrounds, params = list(eta = 0.1, ...), has_evals = has_evals)
}

make_regression <- function(x, nrounds, ..., z = compute_signal(x)) {
  make_workload(x, z + rnorm(length(z)), nrounds, objective = "reg:squarederror", ...)
}

make_narrow_case <- function(n) {
  x <- draw_uniform_matrix(n, 12)
  make_regression(
    x,
    20,
    z = 3 * x[, 1] * (x[, 2] > 0.3) + sin(6 * x[, 3] * x[, 4]) + x[, 5] - x[, 12]
  )
}

shapes <- list(
  rows_500 = function() make_regression(draw_uniform_matrix(500, 30), 500),
  narrow_3m = function() make_narrow_case(3e6),
  narrow_30m = function() make_narrow_case(3e7),
  columns_20k = function() make_regression(draw_uniform_matrix(2000, 20000), 10),
  missing = function() {
    workload <- simulate_binary(3e5, max_depth = 6, nrounds = 50)
    workload$x[runif(length(workload$x)) < 0.3] <- NA
    workload
  },
  integers = function() {
    x <- matrix(sample.int(5, 5e7, replace = TRUE), ncol = 100)
    make_regression(x, 50, z = compute_signal(x / 5))
  },
  levels_5k = function() {
    n <- 3e5
    codes <- replicate(4, sample.int(5000, n, replace = TRUE))
    x <- data.frame(draw_uniform_matrix(n, 8), lapply(asplit(codes, 2), factor, levels = 1:5000))
    names(x) <- paste0("x", seq_along(x))
    make_regression(x, 50, z = rnorm(5000)[codes[, 1]] + rnorm(5000)[codes[, 2]] * x$x1 + x$x2)
  },
  classes_100 = function() {
    y <- sample.int(100, 5e4, replace = TRUE)
    x <- matrix(rnorm(100 * 40, sd = 0.5), 100)[y, ] + rnorm(5e4 * 40)
    make_workload(x, y - 1, 10, objective = "multi:softprob", num_class = 100)
  },
  colsample = function() {
    make_regression(draw_uniform_matrix(2e5, 300), 100, colsample_bytree = 0.1)
  },
  rounds_5k = function() {
    workload <- make_regression(draw_uniform_matrix(2e4, 30), 5000, max_depth = 4, has_evals = TRUE)
    workload$params$eta <- 0.002
    workload
  },
  data_frame = function() {
    workload <- simulate_binary(3e5, max_depth = 6, nrounds = 50)
    workload$x <- as.data.frame(workload$x)
    workload
  },
  bins_1024 = function() make_regression(draw_uniform_matrix(3e5, 50), 50, max_bin = 1024),
  sparse_real = function() {
    workload <- workloads$sparse(1e5)
    workload$x@x <- rexp(length(workload$x@x))
    workload$nrounds <- 10
    workload
  },
  weighted = function() {
    workload <- simulate_binary(3e5, max_depth = 6, nrounds = 50)
    workload$weight <- 10^runif(3e5, -3, 3)
    workload
  }
)
