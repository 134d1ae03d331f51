# Data for the linear booster, and its reference implementation.

make_linear_params <- function(...) {
  utils::modifyList(list(booster = "gblinear", seed = 1), list(...))
}

make_converged_params <- function(...) make_linear_params(eta = 1, tolerance = 1e-12, ...)

make_penalised_params <- function(...) {
  params <- make_linear_params(lambda = 1e-3, alpha = 1e-4, ...)
  c(params, if (any(params$feature_selector %in% c("greedy", "thrifty"))) list(top_k = 4))
}

# One column for each of `densities`, and a label for each objective. With `n` over 8,192, both
# devices divide columns into chunks.
make_linear_data <- function(n = 300, densities = c(1, 1, 0.5, 0.1, 0.1, 1, 0.03, 0.03), seed = 1) {
  withr::local_seed(seed)
  x <- vapply(densities, function(density) round(rnorm(n), 2) * (runif(n) < density), numeric(n))
  x[, ncol(x)] <- x[, ncol(x)] != 0
  colnames(x) <- paste0("x", seq_along(densities))
  z <- drop(x %*% cos(seq_along(densities))) + 0.5
  list(
    x = x, y = z + rnorm(n), weight = runif(n, 0.5, 2), margin = rnorm(n, sd = 0.3),
    labels = list(
      "reg:squarederror" = z + rnorm(n), "binary:logistic" = rbinom(n, 1, plogis(z)),
      "multi:softprob" = as.numeric(cut(rank(z + 2 * rnorm(n)), 3)) - 1
    )
  )
}

# Minimizes squared error from an intercept of zero. Returns the bias and the coefficients.
fit_reference_linear <- function(x, y, weight, nrounds, selector, top_k, eta, lambda, alpha) {
  x <- cbind(1, x)
  b <- numeric(ncol(x))
  compute_step <- function(j) {
    penalty <- sum(weight) * (j > 1)
    h <- sum(weight * x[, j]^2)
    numerator <- b[[j]] * h - sum(weight * (x %*% b - y) * x[, j])
    sign(numerator) * max(abs(numerator) - alpha * penalty, 0) / (h + lambda * penalty) - b[[j]]
  }
  rank_terms <- function() order(-abs(vapply(2:ncol(x), compute_step, 0))) + 1
  for (round in seq_len(nrounds)) {
    b[[1]] <- b[[1]] + eta * compute_step(1)
    order <- if (selector == "cyclic") 2:ncol(x) else rank_terms()[seq_len(top_k)]
    for (j in order) {
      j <- if (selector == "greedy") rank_terms()[[1]] else j
      b[[j]] <- b[[j]] + eta * compute_step(j)
    }
  }
  b
}

expect_within <- function(object, expected, tolerance) {
  stopifnot(length(expected) > 0)
  testthat::expect_identical(length(object), length(expected))
  testthat::expect_lt(max(abs(as.vector(object) - as.vector(expected))), tolerance)
}

# `x` and `y` as xgb_batches() with row counts `sizes`.
make_batches <- function(x, y, sizes) {
  ends <- cumsum(sizes)
  xgb_batches(function(i) {
    if (i <= length(sizes)) {
      rows <- ends[[i]] - sizes[[i]] + seq_len(sizes[[i]])
      list(data = x[rows, , drop = FALSE], label = y[rows])
    }
  })
}

# Uncentred columns, on which unaccelerated descent takes hundreds of rounds: `n_draws` draws per
# row, counted in `n_counts` columns of falling density, and three dense columns.
make_uncentred_data <- function(n = 600, n_counts = 40, n_draws = 8) {
  withr::local_seed(1)
  cells <- seq_len(n) + n * floor(n_counts * runif(n * n_draws)^2)
  x <- cbind(matrix(tabulate(cells, n * n_counts), n), matrix(runif(3 * n, 1, 2), n))
  colnames(x) <- paste0("x", seq_len(ncol(x)))
  z <- drop(scale(x %*% (cos(seq_len(ncol(x))) / seq_len(ncol(x)))))
  list(
    x = x, weight = runif(n, 0.5, 2), margin = rnorm(n, sd = 0.3),
    labels = list(
      "reg:squarederror" = z + rnorm(n), "binary:logistic" = rbinom(n, 1, plogis(z)),
      "count:poisson" = rpois(n, exp(z / 2)),
      "multi:softprob" = as.numeric(cut(rank(z + rnorm(n)), 3)) - 1
    )
  )
}

# The smallest `max_device_memory`, to within 20 kB, with which `train_model` succeeds.
find_min_device_limit <- function(train_model) {
  range <- c(0, 2e7)
  while (diff(range) > 2e4) {
    fits <- tryCatch(
      !is.null(train_model(max_device_memory = mean(range))),
      steadyboost_error_memory = function(e) FALSE
    )
    range[[1 + fits]] <- mean(range)
  }
  range[[2]]
}
