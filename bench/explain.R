# Times contributions, interactions and leaves beside XGBoost's, on the same trees: XGBoost trains
# each model, and steadyboost loads its file. `uncached` is steadyboost's first call on a model.
#
#   Rscript bench/explain.R [name=value ...]
#
#   device=cpu         or cuda, which also takes more rows
#   threads=N          by default, all cores
#   only=depth_6,wide  some of the models
#   types=contrib      some of contrib, interaction and leaf
#   budget=2           seconds in which up to five runs may start; their median is shown
#   xgboost_lib=PATH   another libxgboost for the xgboost package to use, such as its CUDA build

bench_directory <- dirname(sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)))
for (file in c("options.R", "workloads.R", "measure.R")) {
  source(file.path(bench_directory, file))
}

device <- get_option("device", "cpu")
threads <- as.integer(get_option("threads", parallel::detectCores()))
budget <- as.numeric(get_option("budget", 2))

# The rows to explain: for contributions and then for interactions.
add_row_counts <- function(workload, cpu, cuda, nrounds = workload$nrounds) {
  workload$nrounds <- nrounds
  c(workload, list(rows = if (device == "cuda") cuda else cpu))
}

models <- list(
  depth_3 = function() add_row_counts(simulate_binary(5e4, 3, 100), c(1e4, 1000), c(1e6, 1e4)),
  depth_6 = function() add_row_counts(simulate_binary(5e4, 6, 100), c(1e4, 1000), c(1e6, 1e4)),
  depth_12 = function() add_row_counts(simulate_binary(5e4, 12, 100), c(1000, 200), c(1e5, 2000)),
  depth_20 = function() add_row_counts(simulate_binary(5e4, 20, 10), c(1000, 200), c(1e5, 2000)),
  classes = function() {
    add_row_counts(workloads$classes(1e4), c(4000, 50), c(5e4, 500), nrounds = 10)
  },
  wide = function() add_row_counts(workloads$wide(5000), c(5000, 4), c(5e4, 20), nrounds = 50),
  small = function() add_row_counts(workloads$small(), c(1000, 200), c(1e5, 1e4))
)

take_first_rows <- function(values, max_count = 100) {
  shape <- c(min(nrow(values), max_count), dim(values)[-1])
  starts <- seq(0, length(values) - 1, by = nrow(values))
  array(values[c(outer(seq_len(shape[[1]]), starts, `+`))], shape)
}

time_type <- function(our_model, peer_model, x, type) {
  flag <- c(contrib = "predcontrib", interaction = "predinteraction", leaf = "predleaf")[[type]]
  results <- list()
  run_steadyboost <- function() {
    results$our_model <<- predict(our_model, x, type, device = device, nthread = threads)
  }
  run_xgboost <- function() {
    data <- xgboost::xgb.DMatrix(x, nthread = threads)
    results$peer_model <<- do.call(
      predict,
      c(list(peer_model, data), stats::setNames(list(TRUE), flag))
    )
  }
  times <- vapply(list(run_steadyboost, run_xgboost), FUN.VALUE = 0, function(run) {
    gc()
    measure_median(run, budget)
  })
  # A garbage collection clears the cached model and its plans.
  gc()
  uncached_seconds <- measure_seconds(run_steadyboost())
  results <- lapply(results, take_first_rows)
  # XGBoost puts classes before features.
  if (type != "leaf" && length(our_model$intercept) > 1) {
    results$peer_model <- aperm(results$peer_model, c(1, 3:length(dim(results$peer_model)), 2))
  }
  data.frame(
    type,
    rows = nrow(x),
    steadyboost = times[[1]],
    uncached = uncached_seconds,
    xgboost = times[[2]],
    ratio = times[[2]] / times[[1]],
    max_difference = if (type == "leaf") {
      NA
    } else {
      max(abs(c(results$our_model) - c(results$peer_model)))
    }
  )
}

for (name in get_option("only", names(models))) {
  set.seed(1)
  workload <- models[[name]]()
  params <- c(workload$params, device = device, nthread = threads)
  data <- xgboost::xgb.DMatrix(workload$x, label = workload$y, nthread = threads)
  peer_model <- xgboost::xgb.train(params, data, workload$nrounds)
  xgboost::xgb.save(peer_model, path <- tempfile(fileext = ".ubj"))
  our_model <- steadyboost::xgb_load(path)
  # Starts CUDA.
  predict(our_model, workload$x[1:2, ], "contrib", device = device)
  sizes <- summary(our_model)$trees
  cat(sprintf("\n%s: %d trees, %d leaves\n", name, nrow(sizes), sum(sizes$leaves)))
  rows <- list(
    contrib = c(1, workload$rows[[1]] / c(10, 1)),
    interaction = workload$rows[[2]],
    leaf = unique(c(1000, workload$rows[[1]]))
  )
  measurements <- lapply(get_option("types", names(rows)), function(type) {
    lapply(rows[[type]], function(n) {
      time_type(
        our_model,
        peer_model,
        workload$x[rep_len(seq_len(nrow(workload$x)), n), , drop = FALSE],
        type
      )
    })
  })
  print(do.call(rbind, unlist(measurements, recursive = FALSE)), digits = 3, row.names = FALSE)
}
