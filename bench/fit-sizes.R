# Seconds that xgb_fit() takes at its defaults, from tiny to tall and wide data.
#
#   Rscript bench/fit-sizes.R [name=value ...]
#
#   sizes=50x10,1e6x10   rows by columns
#   threads=N            by default, all cores
#   device=auto          or cpu or cuda

bench_directory <- dirname(sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)))
for (file in c("options.R", "fit-data.R")) {
  source(file.path(bench_directory, file))
}

threads <- as.integer(get_option("threads", parallel::detectCores()))
device <- get_option("device", "auto")

for (size in get_option("sizes", c("50x10", "1e4x10", "1e5x10", "1e6x10", "1e7x10", "200x1e4"))) {
  shape <- as.numeric(strsplit(size, "x", fixed = TRUE)[[1]])
  data <- make_simulator(shape[[1]], shape[[2]], function(x, n) {
    draw_binary((draw_friedman(x, n) - 14) / 3)
  })()
  seconds <- system.time(
    model <- steadyboost::xgb_fit(y ~ ., data, nthread = threads, device = device, seed = 1)
  )
  cat(sprintf("%-10s %8.2f s %6d rounds\n", size, seconds[["elapsed"]], model$nrounds))
}
