# Small jobs that launch every kernel, to run under compute-sanitizer from the project's root:
#
#   compute-sanitizer --tool racecheck --target-processes all Rscript tools/sanitize-gpu.R PART...
#
# A part is "linear", "explain", or a seed of the tests' random configurations.

library(steadyboost)
helpers <- new.env(parent = asNamespace("steadyboost"))
for (path in Sys.glob("tests/testthat/helper*.R")) {
  sys.source(path, helpers)
}
device <- "cuda:0"

run_linear <- function() {
  data <- helpers$make_linear_data(9000)
  d <- xgb_dmatrix(data$x, data$labels[["multi:softprob"]])
  for (selector in c("cyclic", "shuffle", "greedy", "thrifty")) {
    params <- helpers$make_penalised_params(
      objective = "multi:softprob",
      feature_selector = selector
    )
    predict(xgb_train(params, d, 1, device = device), data$x, device = device)
  }
}

run_explain <- function() {
  data <- helpers$make_toy_data(200, has_na = TRUE, factors = TRUE)
  model <- xgb_train(list(max_depth = 10, device = device), xgb_dmatrix(data$x, data$y), 2)
  for (type in c("leaf", "contrib", "interaction")) {
    predict(model, data$x, type, device = device)
  }
}

# By `seed`: in memory, in two shards, or paged.
run_random_config <- function(seed) {
  config <- helpers$draw_config(seed)
  config$nrounds <- 2
  config$params$max_depth <- min(config$params$max_depth, 3)
  page_rows <- config$page_rows[[2]]
  if (seed %% 3 == 2) {
    withr::local_options(steadyboost.tuning = list(page_rows = page_rows, all_threads = TRUE))
    datasets <- lapply(config$sets, do.call, what = xgb_dmatrix)
    params <- c(config$params, device = device, nthread = 2)
    config$params$max_device_memory <- 1.3 *
      suppressWarnings(helpers$find_min_limit(
        params,
        datasets$train,
        "max_device_memory",
        datasets[config$evals]
      ))
  }
  helpers$run_config(config, rep(device, 1 + (seed %% 3 == 1)), page_rows = page_rows)
}

for (part in commandArgs(trailingOnly = TRUE)) {
  switch(part, linear = run_linear(), explain = run_explain(), run_random_config(as.integer(part)))
  cat(part, "")
}
cat("done\n")
