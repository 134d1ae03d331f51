# Times N one-thread MPI ranks beside one process with N threads, and counts the bytes they
# exchange. With device=cuda it times two shards on one GPU beside one shard.
#
#   Rscript bench/ranks.R [name=value ...]
#
#   ranks=2,4,8       by default, all cores
#   only=dense        a workload of bench/workloads.R
#   rows=N            by default, the workload's
#   device=cpu        or cuda

script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
for (file in c("options.R", "workloads.R")) {
  source(file.path(dirname(script), file))
}
library(steadyboost)

set.seed(1)
workload <- do.call(
  workloads[[get_option("only", "dense")]],
  as.list(as.numeric(get_option("rows", NULL)))
)

# The best of three: seconds from matrix to model, and milliseconds and kilobytes sent a round.
measure_training <- function(x, y, ..., comm = NULL) {
  read_counters <- function() {
    c(as.numeric(Sys.time()), if (is.null(comm)) 0 else xgb_mpi()$bytes_sent)
  }
  runs <- lapply(1:3, function(run) {
    counters <- list()
    callback <- xgb_callback(
      function(round) is.null(counters[[length(counters) + 1]] <<- read_counters()),
      every = 5
    )
    # So that the ranks start together.
    xgb_train(list(device = "cpu"), xgb_dmatrix(matrix(0), 0), 0, comm = comm)
    start <- read_counters()
    model <- xgb_train(
      c(workload$params, list(seed = 1, ...)),
      xgb_dmatrix(x, y),
      workload$nrounds,
      callbacks = callback,
      verbose = 0,
      comm = comm
    )
    per_round <- (counters[[length(counters)]] - counters[[1]]) / (5 * length(counters) - 5)
    data.frame(
      whole_s = (read_counters() - start)[[1]],
      round_ms = 1e3 * per_round[[1]],
      round_kb = per_round[[2]] / 1e3,
      setup_kb = (counters[[1]] - start - 5 * per_round)[[2]] / 1e3,
      digest = substr(xgb_digest(model), 1, 8)
    )
  })
  runs[[which.min(vapply(runs, `[[`, 0, "whole_s"))]]
}

compare_results <- function(base, other, names) {
  both <- cbind(run = names, rbind(base, other))
  both[c("whole_speed", "round_speed")] <- lapply(both[2:3], function(time) time[[1]] / time)
  print(both, digits = 3, row.names = FALSE)
}

if (!is.null(result <- get_option("result", NULL))) {
  comm <- xgb_mpi()
  rows <- parallel::splitIndices(nrow(workload$x), comm$size)[[comm$rank + 1]]
  workload$x <- workload$x[rows, ]
  measurements <- measure_training(
    workload$x,
    workload$y[rows],
    device = "cpu",
    nthread = 1,
    comm = comm
  )
  if (comm$rank == 0) saveRDS(measurements, result)
} else if (get_option("device", "cpu") == "cuda") {
  twice <- measure_training(workload$x, workload$y, device = rep("cuda:0", 2))
  compare_results(
    measure_training(workload$x, workload$y, device = "cuda"),
    twice,
    c("one shard", "two shards")
  )
} else {
  Sys.setenv(OMPI_MCA_hwloc_base_use_hwthreads_as_cpus = 1)
  for (n in as.integer(get_option("ranks", parallel::detectCores()))) {
    result <- tempfile()
    command <- c(
      file.path(R.home("bin"), "Rscript"),
      script,
      commandArgs(TRUE),
      paste0("result=", result)
    )
    stopifnot(system2("mpirun", shQuote(c("-n", n, "--bind-to", "none", command))) == 0)
    threads <- measure_training(workload$x, workload$y, device = "cpu", nthread = n)
    compare_results(threads, readRDS(result), paste(n, c("threads", "ranks")))
  }
}
