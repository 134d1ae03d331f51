# Trains and predicts on more than 2^31 cells, in one integer matrix of 8.7 GB. The label is in the
# last cells, where an index of 32 bits would overflow. It takes 12 GB of memory.
#
#   Rscript bench/cells.R [DEVICE]

bench_directory <- dirname(sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)))
source(file.path(bench_directory, "options.R"))
library(steadyboost)
device <- get_positional_argument("cpu")
n <- 2^22 + 5
p <- 517
set.seed(1)
x <- matrix(0L, n, p)
pool <- sample.int(4L, n + 1000 * p, replace = TRUE)
for (j in seq_len(p)) {
  x[, j] <- pool[seq.int(1000L * j, length.out = n)]
  if (j %% 8 == 0) gc(full = FALSE)
}
y <- 10 * (x[, p] > 2) + (x[, 1] > 1)
d <- xgb_dmatrix(x, y)

print_result <- function(what, error) {
  seconds <- system.time(force(error))[["elapsed"]]
  cat(sprintf("%-22s %5.1f s, largest error %.1e\n", what, seconds, error))
  stopifnot(error < 1e-3)
}
params <- list(device = device, max_depth = 2, eta = 1, lambda = 0, seed = 1)
cat(sprintf("%.0f cells\n", length(x)))
print_result("trees", {
  model <- xgb_train(params, d, 1, list(train = d), verbose = 0)
  model$evaluation_log$train_rmse
})
print_result("predict", max(abs(predict(model, x, device = device) - y)))
print_result("trees, paged", {
  limit <- if (device == "cpu") list(max_host_memory = 5e8) else list(max_device_memory = 5e8)
  paged <- xgb_train(c(params, limit), xgb_free(d), 1, list(train = d), verbose = 0)
  as.numeric(xgb_digest(paged) != xgb_digest(model))
})
cat(grep("VmHWM", readLines("/proc/self/status"), value = TRUE), "\n")
