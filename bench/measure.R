# Measuring one library on one workload.

# Holds out the last tenth of the rows.
split_workload <- function(workload) {
  n <- length(workload$y)
  train <- seq_len(0.9 * n)
  test <- seq(length(train) + 1, n)
  workload$test <- list(
    x = workload$x[test, ],
    y = workload$y[test],
    weight = workload$weight[test]
  )
  workload[c("x", "y", "weight")] <- list(
    workload$x[train, ],
    workload$y[train],
    workload$weight[train]
  )
  workload
}

measure_seconds <- function(expr) {
  start <- Sys.time()
  force(expr)
  as.numeric(Sys.time() - start, units = "secs")
}

# The median of as many runs, up to `max_count`, as start within `budget` seconds.
measure_median <- function(run, budget, max_count = 5) {
  times <- measure_seconds(run())
  while (length(times) < max_count && sum(times) < budget) {
    times <- c(times, measure_seconds(run()))
  }
  stats::median(times)
}

compute_test_loss <- function(p, workload) {
  y <- workload$test$y
  weight <- if (is.null(workload$test$weight)) rep(1, length(y)) else workload$test$weight
  switch(
    workload$params$objective,
    "reg:squarederror" = sqrt(stats::weighted.mean((p - y)^2, weight)),
    "binary:logistic" = -stats::weighted.mean(log(ifelse(y == 1, p, 1 - p)), weight),
    "multi:softprob" = -stats::weighted.mean(log(p[cbind(seq_along(y), y + 1)]), weight)
  )
}

read_memory_mb <- function(field) {
  line <- grep(paste0("^", field), readLines("/proc/self/status"), value = TRUE)
  as.numeric(gsub("[^0-9]", "", line)) / 1024
}

# Starts monitoring memory, and returns a function that gives the peaks since, in MB. XGBoost's
# device memory is polled; ours is counted, since a run can end between two polls.
monitor_memory <- function(name, setup) {
  gc()
  steadyboost::xgb_memory()
  writeLines("5", "/proc/self/clear_refs")
  host <- read_memory_mb("VmRSS")
  polls <- setup$device == "cuda" && name == "xgboost"
  query <- "nvidia-smi --query-gpu=memory.used --format=csv,noheader,nounits"
  if (polls) {
    log <- tempfile()
    device <- as.numeric(system(query, intern = TRUE))
    poller <- system(sprintf("%s -lms 200 >%s 2>&1 & echo $!", query, log), intern = TRUE)
  }
  function() {
    peaks <- c(host_mb = read_memory_mb("VmHWM") - host, device_mb = NA)
    if (polls) {
      tools::pskill(as.integer(poller), tools::SIGINT)
      peaks[["device_mb"]] <- max(scan(log, quiet = TRUE), device) - device
    } else if (setup$device == "cuda") {
      peaks[["device_mb"]] <- steadyboost::xgb_memory()$device_peak / 2^20
    }
    peaks
  }
}

# `whole` is from the R object to the model. `round` is the time of all rounds less that of one, on
# a dmatrix that is already binned, divided by the additional rounds.
measure_training <- function(name, library, workload, setup) {
  data <- NULL
  eval_data <- NULL
  model <- NULL
  whole <- function() {
    data <<- library$data(workload$x, workload$y, workload$weight, workload, setup)
    if (isTRUE(workload$has_evals)) {
      eval_data <<- library$data(
        workload$test$x,
        workload$test$y,
        workload$test$weight,
        workload,
        setup
      )
    }
    model <<- library$train(data, workload, workload$nrounds, setup, eval_data)
  }
  peaks <- monitor_memory(name, setup)
  first <- measure_seconds(whole())
  result <- c(whole = first, round_ms = NA, loss = NA, peaks())
  if (first < setup$budget) {
    result[["whole"]] <- measure_median(whole, setup$budget)
  }
  result[["loss"]] <- compute_test_loss(
    library$predict(model, workload$test$x, workload, setup),
    workload
  )
  if (name %in% c("steadyboost", "xgboost")) {
    time_of <- function(n) {
      measure_median(function() library$train(data, workload, n, setup, eval_data), setup$budget)
    }
    result[["round_ms"]] <- 1000 * (time_of(workload$nrounds) - time_of(1)) / (workload$nrounds - 1)
  }
  list(measurements = result, model = model)
}

measure_prediction <- function(library, model, workload, setup) {
  predict_many <- function() library$predict(model, workload$million, workload, setup)
  many <- measure_median(predict_many, setup$budget)
  one <- NA
  if (is.matrix(workload$x) && setup$device == "cpu") {
    row <- workload$x[1, , drop = FALSE]
    one <- measure_median(
      function() {
        for (i in 1:500) {
          predict(model, row)
        }
      },
      setup$budget
    ) /
      500
  }
  c(predict_1m = many, predict_1_us = 1e6 * one)
}

# A million rows, recycled from the training rows.
repeat_rows <- function(x) {
  rows <- rep_len(seq_len(nrow(x)), 1e6)
  if (is.data.frame(x)) list2DF(lapply(x, `[`, rows)) else x[rows, ]
}

# A row of measurements for each library.
measure_workload <- function(workload, setup) {
  if (setup$predict) {
    workload$million <- repeat_rows(workload$x)
  }
  rows <- lapply(setup$libraries, function(name) {
    library <- libraries[[name]]()
    if (!is.null(library$is_unsupported) && library$is_unsupported(workload)) {
      return(NULL)
    }
    # Loads the library, and starts CUDA.
    tiny <- split_workload(workloads$small(200))
    library$train(library$data(tiny$x, tiny$y, NULL, tiny, setup), tiny, 2, setup)
    trained <- measure_training(name, library, workload, setup)
    predicted <- c(predict_1m = NA, predict_1_us = NA)
    if (setup$predict && name %in% c("steadyboost", "xgboost")) {
      predicted <- measure_prediction(library, trained$model, workload, setup)
    }
    data.frame(library = name, t(c(trained$measurements, predicted)))
  })
  do.call(rbind, rows)
}

# How many times faster than the peers we are on one workload, and our loss beside XGBoost's.
compare_results <- function(rows) {
  our_result <- rows[rows$library == "steadyboost", ]
  xgboost <- rows[rows$library == "xgboost", ]
  timed <- c("whole", "round_ms", "predict_1m", "predict_1_us")
  c(
    whole_vs_fastest = min(rows$whole[rows$library != "steadyboost"]) / our_result$whole,
    stats::setNames(unlist(xgboost[timed] / our_result[timed]), c("whole", "round", timed[3:4])),
    loss_ratio = our_result$loss / xgboost$loss
  )
}

print_ratios <- function(results) {
  ratios <- t(vapply(results, compare_results, numeric(6)))
  worst <- c(apply(ratios[, -6, drop = FALSE], 2, function(x) sort(x)[1]), max(ratios[, 6]))
  cat("\nTimes faster than XGBoost (the first column: than the fastest peer)\n")
  print(round(rbind(ratios, geometric_mean = exp(colMeans(log(ratios), na.rm = TRUE)), worst), 3))
}
