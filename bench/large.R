# Data that does not fit: speed when paged, and memory under limits and over long loops.
#
#   Rscript bench/large.R CASE [device=cpu] [scale=1] [xgboost_lib=PATH]
#
#   stream    49M x 512, 4 classes, with the GPU held to 11 GB; needs 40 GB of host memory
#   external  from a source to a model, beside XGBoost's xgb.ExtMemDMatrix
#   resident  resident memory when the bins are four times max_host_memory
#   loops     folds of 2M x 1,500; 100,000 sparse features; depth 20; 500 continued batches
#
# The sources cycle through a few batches that are made once. `scale` multiplies the rows.

bench_directory <- dirname(sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)))
for (file in c("options.R", "workloads.R", "measure.R")) {
  source(file.path(bench_directory, file))
}
library(steadyboost)
device <- get_option("device", "cpu")
scale <- as.numeric(get_option("scale", 1))
set.seed(1)

# Returns a function of the batch index. With `is_copied`, each batch is a new allocation.
make_batch_reader <- function(n_batches, n_rows, n_columns, n_classes, is_copied = FALSE) {
  batches <- lapply(1:2, function(i) {
    x <- draw_uniform_matrix(n_rows, n_columns)
    z <- compute_signal(x) + rnorm(n_rows)
    list(data = x, label = floor(n_classes * (rank(z) - 1) / n_rows))
  })
  function(i) {
    if (i <= n_batches) {
      if (is_copied) lapply(batches[[i %% 2 + 1]], `+`, 0) else batches[[i %% 2 + 1]]
    }
  }
}

print_result <- function(...) {
  measurements <- c(...)
  cat(paste(names(measurements), signif(measurements, 4), sep = " = ", collapse = "; "), "\n")
}

stream <- function() {
  d <- xgb_dmatrix(xgb_batches(make_batch_reader(490 * scale, 1e5, 512, 4)))
  params <- list(objective = "multi:softprob", device = device, max_device_memory = 11e9 * scale)
  print_result(binning_s = measure_seconds(xgb_train(params, d, 0, verbose = 0)))
  for (sampling in list(list(), list(subsample = 0.1, sampling_method = "gradient_based"))) {
    print(xgb_plan(c(params, sampling), d))
    timestamps <- NULL
    clock <- xgb_callback(function(round) {
      timestamps <<- rbind(
        timestamps,
        c(as.numeric(Sys.time()), steadyboost:::get_cuda_usage()$to_device)
      )
    })
    total_seconds <- measure_seconds(xgb_train(
      c(params, sampling),
      d,
      3,
      callbacks = list(clock),
      verbose = 0
    ))
    per_round <- (timestamps[3, ] - timestamps[1, ]) / 2
    print_result(
      three_rounds_s = total_seconds,
      round_s = per_round[[1]],
      sent_gb = per_round[[2]] / 1e9,
      gb_per_s = per_round[[2]] / per_round[[1]] / 1e9,
      device_peak_gb = xgb_memory()$device_peak / 1e9
    )
  }
}

external <- function() {
  n_batches <- (if (device == "cpu") 10 else 40) * scale
  source <- make_batch_reader(n_batches, 5e4, 128, 2)
  params <- list(objective = "binary:logistic", eta = 0.1, device = device)
  # Half the bins: both libraries keep their pages outside the device that trains.
  limit <- list(n_batches * 5e4 * 128 / 2)
  names(limit) <- if (device == "cpu") "max_host_memory" else "max_device_memory"
  xgb_train(params, xgb_dmatrix(cbind(1:2), 0:1), 1)
  time_steadyboost <- function(params) {
    measure_seconds(xgb_train(params, xgb_dmatrix(xgb_batches(source)), 20, verbose = 0))
  }
  paged <- time_steadyboost(c(params, limit))
  unlimited <- time_steadyboost(params)
  i <- 0
  iterator <- xgboost::xgb.DataIter(
    f_next = function(env) {
      batch <- source(i <<- i + 1)
      if (!is.null(batch)) xgboost::xgb.DataBatch(batch$data, label = batch$label)
    },
    f_reset = function(env) i <<- 0
  )
  peer_result <- measure_seconds(xgboost::xgb.train(
    params,
    xgboost::xgb.ExtMemDMatrix(iterator),
    20
  ))
  print_result(
    xgboost_s = peer_result,
    paged_s = paged,
    ratio = peer_result / paged,
    unlimited_s = unlimited
  )
}

resident <- function() {
  limit <- 200e6 * scale
  source <- make_batch_reader(4 * limit / 200 / 2e4, 2e4, 200, 2, is_copied = TRUE)
  d <- xgb_dmatrix(xgb_batches(source))
  params <- list(objective = "binary:logistic", device = device, max_host_memory = limit)
  peaks <- monitor_memory("steadyboost", list(device = "cpu"))
  time <- measure_seconds(xgb_train(params, d, 3, verbose = 0))
  print_result(
    seconds = time,
    peak_mb = peaks()[["host_mb"]] * 2^20 / 1e6,
    limit_mb = limit / 1e6,
    allowed_mb = (1.25 * limit + 8 * 2e4 * 200) / 1e6
  )
  print(xgb_plan(params, d))
}

loops <- function() {
  params <- list(objective = "binary:logistic", device = device)
  print_memory <- function(...) {
    print_result(..., resident_mb = read_memory_mb("VmRSS"), device = xgb_memory()$device)
  }
  n <- 2e6 * scale
  x <- rep_len(sample.int(1000, 1e7 + 19, TRUE), n * 1500)
  dim(x) <- c(n, 1500)
  y <- rbinom(n, 1, plogis(compute_signal(x[, 1:25] / 1000)))
  for (k in 1:10) {
    test <- ceiling(seq_len(n) / n * 10) == k
    d <- xgb_dmatrix(x, y, weight = as.numeric(!test))
    print_memory(
      fold = k,
      seconds = measure_seconds(predict(xgb_train(params, d, 10, verbose = 0), x[test, ]))
    )
  }
  columns <- ceiling(1e5 * runif(5e6)^2)
  sparse <- Matrix::sparseMatrix(rep(1:1e5, 50), columns, x = 1, dims = c(1e5, 1e5))
  d <- xgb_dmatrix(sparse, as.numeric(Matrix::rowSums(sparse[, 1:300]) > 2))
  print_memory(sparse_features_s = measure_seconds(xgb_train(params, d, 10, verbose = 0)))
  workload <- simulate_binary(5e5 * scale, max_depth = 20, nrounds = 5)
  d <- xgb_dmatrix(workload$x, workload$y)
  print_memory(
    depth_20_s = measure_seconds(xgb_train(c(workload$params, device = device), d, 5, verbose = 0))
  )
  model <- NULL
  for (hundred in 1:5) {
    time <- measure_seconds(
      for (i in 1:100) {
        model <- xgb_train(params, d[sample.int(nrow(d), 128), ], 1, xgb_model = model)
      }
    )
    print_memory(batches = 100 * hundred, ms_a_batch = 10 * time)
  }
}

match.fun(arguments[[1]])()
