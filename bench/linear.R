# The linear booster beside XGBoost's, a round at a time, and beside glmnet until it has converged.
#
#   Rscript bench/linear.R [cases=linear,sparse_100k] [device=cpu] [threads=2] [scale=1]
#     [glmnet=yes] [xgboost_lib=PATH] [max_device_memory=BYTES]
#
# On a GPU the cases have up to ten times the rows. `xgboost=no` times this package alone.

bench_directory <- dirname(sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)))
source(file.path(bench_directory, "options.R"))
source(file.path(bench_directory, "workloads.R"))

device <- get_option("device", "cpu")
threads <- as.numeric(get_option("threads", 2))
on_gpu <- device != "cpu"
limit <- as.numeric(get_option("max_device_memory", NA))
scale <- as.numeric(get_option("scale", 1))
scale_rows <- function(n, gpu_factor = 10) round(n * scale * if (on_gpu) gpu_factor else 1)

make_logistic_case <- function(x, z, ...) {
  params <- list(
    booster = "gblinear",
    updater = "coord_descent",
    objective = "binary:logistic",
    eta = 0.5,
    lambda = 1e-4,
    alpha = 1e-4
  )
  y <- stats::rbinom(nrow(x), 1, stats::plogis(z))
  list(x = x, y = y, params = utils::modifyList(params, list(...)))
}

make_sparse_case <- function(n, p, values = function(n) 1, ...) {
  columns <- ceiling(p * stats::runif(30 * n)^3)
  x <- Matrix::sparseMatrix(rep(seq_len(n), 30), columns, x = values(30 * n), dims = c(n, p))
  z <- as.numeric(x %*% (stats::rnorm(p) / (1 + seq_len(p) / 200)))
  make_logistic_case(x, z - mean(z), lambda = 1e-5, alpha = 1e-6, ...)
}

make_dense_case <- function(n, p, ...) {
  x <- matrix(stats::runif(n * p) - 0.5, n)
  used <- min(p, 25)
  make_logistic_case(x, x[, seq_len(used)] %*% seq(-2, 2, length.out = used), ...)
}

cases <- list(
  linear = function() make_dense_case(scale_rows(2e5), 100),
  sparse_100k = function() make_sparse_case(scale_rows(5e5, 2), 1e5),
  sparse_shuffle = function() {
    make_sparse_case(scale_rows(2e5, 2), 1e5, stats::rexp, feature_selector = "shuffle")
  },
  small = function() make_dense_case(1000, 20),
  wide = function() make_dense_case(scale_rows(2000, 2), 5000),
  narrow = function() make_dense_case(scale_rows(3e6, 3), 10),
  thrifty = function() {
    make_dense_case(scale_rows(1e5, 3), 100, feature_selector = "thrifty", top_k = 20)
  },
  greedy = function() {
    make_dense_case(scale_rows(1e5, 3), 100, feature_selector = "greedy", top_k = 5)
  },
  classes = function() {
    workload <- workloads$classes(scale_rows(5e4, 3))
    workload$params <- make_dense_case(10, 10, objective = "multi:softprob", num_class = 10)$params
    workload
  }
)

measure_seconds <- function(code) {
  gc()
  start <- Sys.time()
  force(code)
  as.numeric(Sys.time() - start, units = "secs")
}

# A round's time is the difference between two runs, at least half a second apart.
time_library <- function(make_data, train, workload, ...) {
  params <- c(workload$params, device = device, nthread = threads, seed = 1, list(...))
  dmatrix_seconds <- measure_seconds(
    data <- make_data(workload$x, label = workload$y, nthread = threads)
  )
  run <- function(nrounds) {
    measure_seconds(suppressWarnings(train(params, data, nrounds, verbose = 0)))
  }
  first <- run(1)
  one <- run(1)
  n <- 3
  while ((elapsed <- run(1 + n)) - one < 0.5) {
    n <- 4 * n
  }
  round <- (elapsed - one) / n
  c(round = round, whole = dmatrix_seconds + first + 49 * round)
}

# The mean logistic loss plus the penalties. `coefficients` starts with the intercept.
compute_objective <- function(workload, coefficients) {
  slopes <- coefficients[-1]
  margin <- as.numeric(workload$x %*% slopes) + coefficients[[1]]
  -mean(stats::plogis((2 * workload$y - 1) * margin, log.p = TRUE)) +
    workload$params$alpha * sum(abs(slopes)) + workload$params$lambda / 2 * sum(slopes^2)
}

# The same penalised model, which glmnet fits on one core.
time_convergence <- function(workload) {
  params <- utils::modifyList(
    workload$params,
    list(eta = 1, tolerance = 1e-6, device = device, nthread = threads)
  )
  our_result <- measure_seconds(
    model <- steadyboost::xgb_train(
      params,
      steadyboost::xgb_dmatrix(workload$x, workload$y),
      1000,
      verbose = 0
    )
  )
  penalty <- params$lambda + params$alpha
  loadNamespace("glmnet")
  peer_result <- measure_seconds(
    net <- suppressWarnings(glmnet::glmnet(
      workload$x,
      workload$y,
      "binomial",
      lambda = penalty,
      alpha = params$alpha / penalty,
      standardize = FALSE,
      thresh = 1e-12
    ))
  )
  peer_coefficients <- as.numeric(stats::coef(net))
  cat(sprintf(
    paste(
      "  converged: %.2f s (%d rounds), glmnet %.2f s (%.1fx); coefficients differ by %.1e;",
      "objective minus glmnet's %.1e\n"
    ),
    our_result,
    model$nrounds,
    peer_result,
    peer_result / our_result,
    max(abs(stats::coef(model) - peer_coefficients)),
    compute_objective(workload, stats::coef(model)) - compute_objective(workload, peer_coefficients)
  ))
}

# Starts CUDA, which only the first call pays for.
invisible(steadyboost::xgb_train(list(device = device), steadyboost::xgb_dmatrix(diag(2), 0:1), 1))

for (name in get_option("cases", c("linear", "sparse_100k"))) {
  set.seed(1)
  workload <- cases[[name]]()
  train_rows <- seq_len(0.9 * nrow(workload$x))
  workload[c("x", "y")] <- list(workload$x[train_rows, ], workload$y[train_rows])
  our_result <- time_library(
    steadyboost::xgb_dmatrix,
    steadyboost::xgb_train,
    workload,
    max_device_memory = if (!is.na(limit)) limit
  )
  peer_result <- if (get_option("xgboost", "yes") == "yes") {
    time_library(xgboost::xgb.DMatrix, xgboost::xgb.train, workload)
  } else {
    our_result * NA
  }
  cat(sprintf(
    "%s, %d x %d: a round %.3g ms, XGBoost %.4g ms (%.1fx); 50 rounds %.3g s, %.3g s (%.1fx)\n",
    name,
    nrow(workload$x),
    ncol(workload$x),
    1000 * our_result[["round"]],
    1000 * peer_result[["round"]],
    peer_result[["round"]] / our_result[["round"]],
    our_result[["whole"]],
    peer_result[["whole"]],
    peer_result[["whole"]] / our_result[["whole"]]
  ))
  if (get_option("glmnet", "yes") == "yes" && workload$params$objective == "binary:logistic") {
    time_convergence(workload)
  }
}
