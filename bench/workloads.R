# The workloads that the speed goals are stated on. Each returns x, y, params and nrounds.
# `n` is the row count; the defaults suit two cores, and `gpu_rows` gives the sizes for a GPU host.

gpu_rows <- c(dense = 1e7, deep = 1e7, wide = 5e5, classes = 1e6, sparse = 4e6, small = 1e4)

draw_uniform_matrix <- function(n, p) {
  x <- runif(n * p)
  dim(x) <- c(n, p)
  x
}

# A linear part, products and a step, so that depth matters.
compute_signal <- function(x) {
  z <- 3 * (x[, 1] - 0.5) * (x[, 2] > 0.3) + 2 * sin(6 * x[, 3] * x[, 4]) - 4 * (x[, 5] - 0.5)^2
  for (j in 6:25) z <- z + (-1)^j * j / 20 * (x[, j] - 0.5)
  z - mean(z)
}

simulate_binary <- function(n, max_depth, nrounds) {
  x <- draw_uniform_matrix(n, 100)
  list(
    x = x, y = rbinom(n, 1, plogis(compute_signal(x))), nrounds = nrounds,
    params = list(objective = "binary:logistic", eta = 0.1, max_depth = max_depth)
  )
}

workloads <- list(
  dense = function(n = 1e6) simulate_binary(n, max_depth = 6, nrounds = 100),
  deep = function(n = 5e5) simulate_binary(n, max_depth = 13, nrounds = 30),
  wide = function(n = 5e4) {
    x <- draw_uniform_matrix(n, 1500)
    list(
      x = x, y = compute_signal(x) + rnorm(n), nrounds = 100,
      params = list(
        objective = "reg:squarederror", eta = 0.1, max_depth = 4, subsample = 0.7,
        colsample_bytree = 0.7
      )
    )
  },
  classes = function(n = 1e5) {
    y <- sample.int(10, n, replace = TRUE)
    centres <- matrix(rnorm(10 * 128, sd = 0.15), 10)
    list(
      x = centres[y, ] + rnorm(n * 128), y = y - 1, nrounds = 20,
      params = list(objective = "multi:softprob", num_class = 10, eta = 0.3, max_depth = 6)
    )
  },
  sparse = function(n = 5e5) {
    p <- 10000
    x <- Matrix::sparseMatrix(
      i = rep(seq_len(n), 30), j = ceiling(p * runif(30 * n)^3), x = 1, dims = c(n, p)
    )
    z <- as.numeric(x %*% (rnorm(p) / (1 + seq_len(p) / 200)))
    list(
      x = x, y = rbinom(n, 1, plogis(z - mean(z))), nrounds = 100,
      params = list(objective = "binary:logistic", eta = 0.2, max_depth = 8)
    )
  },
  small = function(n = 1e4) {
    x <- draw_uniform_matrix(n, 30)
    list(
      x = x, y = compute_signal(x) + rnorm(n), nrounds = 1000,
      params = list(objective = "reg:squarederror", eta = 0.02, max_depth = 6)
    )
  },
  # Real data with factors and missing values, from the nycflights13 package.
  flights = function() {
    d <- as.data.frame(nycflights13::flights)
    d <- d[sample(which(!is.na(d$arr_delay))), ]
    x <- d[c(
      "month", "day", "sched_dep_time", "sched_arr_time", "distance", "carrier", "origin", "dest"
    )]
    x[6:8] <- lapply(x[6:8], factor)
    list(
      x = x, y = as.numeric(d$arr_delay > 15), nrounds = 100,
      params = list(objective = "binary:logistic", eta = 0.1, max_depth = 10)
    )
  }
)
