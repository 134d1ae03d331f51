# Shows that more threads, or device = "auto", is never much slower than the best choice, also while
# another process occupies a core.
#
#   Rscript bench/choices.R

bench_directory <- dirname(sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)))
for (file in c("options.R", "workloads.R", "shapes.R", "measure.R")) {
  source(file.path(bench_directory, file))
}
library(steadyboost)

cores <- parallel::detectCores()
threads <- unique(c(1, 4^seq_len(log(cores, 4)), cores, 4 * cores))
choices <- lapply(threads, function(n) list(device = "cpu", nthread = n))
names(choices) <- paste0("cpu_", threads)
if (nrow(xgb_devices()) > 0) {
  choices$cuda <- list(device = "cuda")
}
choices$auto <- list(device = "auto")

set.seed(1)
cases <- list(
  rows_500 = shapes$rows_500(),
  small = modifyList(workloads$small(), list(nrounds = 300)),
  medium = simulate_binary(1e5, max_depth = 6, nrounds = 30)
)

time_choices <- function(workload) {
  data <- xgb_dmatrix(workload$x, workload$y)
  vapply(choices, function(choice) {
    train <- function(n) xgb_train(c(workload$params, choice), data, n, verbose = 0)
    train(1)
    measure_median(function() train(workload$nrounds), budget = 0.5)
  }, 0)
}

cat("Seconds to train\n")
print(round(t(vapply(cases, time_choices, numeric(length(choices)))), 3))
busy_process <- parallel::mcparallel(repeat NULL, detached = TRUE)
cat("\nWith another process occupying a core\n")
print(round(t(vapply(cases, time_choices, numeric(length(choices)))), 3))
tools::pskill(busy_process$pid)
