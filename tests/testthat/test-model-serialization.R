# Models and xgb_dmatrix objects in processes that share no memory with this one.

skip_if_not_installed("Matrix")

data <- make_toy_data(has_na = TRUE, factors = TRUE)
path <- withr::local_tempfile(fileext = ".rds")
saveRDS(cbind(data$x, y = data$y), path)

dmatrices <- list(
  frame = xgb_dmatrix(cbind(data$x, day = as.Date("2024-01-01") + 1:300), data$y, data$weight),
  sparse = xgb_dmatrix(as_sparse(as.matrix(data$x[1:3])), data$y),
  files = xgb_dmatrix(xgb_batches(path, readRDS, label = "y"))
)
if (requireNamespace("bit64", quietly = TRUE)) {
  dmatrices$integer64 <- xgb_dmatrix(data.frame(a = bit64::as.integer64(-150:149)), data$y)
}
params <- list(subsample = 0.7, seed = 1, nthread = 1)
jobs <- Map(dmatrices, names(dmatrices), f = function(dmatrix, name) {
  list(
    dmatrix = dmatrix, model = xgb_train(params, dmatrix, 3), params = params,
    devices = c("cpu", if (has_gpu()) "cuda"),
    can_subset = name != "files", libraries = .libPaths()
  )
})

run_workload <- function(job) {
  .libPaths(job$libraries)
  loadNamespace("steadyboost")
  rows <- if (job$can_subset) job$dmatrix[11:200, ] else job$dmatrix
  lapply(job$devices, function(device) {
    params <- c(job$params, device = device)
    list(
      model = steadyboost::xgb_train(params, rows, 2, xgb_model = job$model), rows = rows,
      predicted = stats::predict(job$model, job$dmatrix, device = device, nthread = 1)
    )
  })
}
environment(run_workload) <- baseenv()

# Also predicts from the returned xgb_dmatrix objects.
summarize_results <- function(results) {
  lapply(unlist(unname(results), recursive = FALSE), function(x) {
    list(xgb_digest(x$model), x$predicted, predict(x$model, x$rows))
  })
}
expected <- summarize_results(lapply(jobs, run_workload))

expect_round_trip <- function(results) {
  expect_identical(summarize_results(results), expected)
  expect_length(expected, length(jobs) * length(list_devices()))
}

test_that("models and data round-trip through a parallel cluster", {
  skip_if(length(dir(R.home("modules"), "^internet")) == 0, "This R has no sockets")
  cluster <- parallel::makeCluster(1)
  withr::defer(parallel::stopCluster(cluster))
  expect_round_trip(parallel::parLapply(cluster, jobs, run_workload))
})

test_that("models and data round-trip through a future", {
  skip_if_not_installed("future")
  before <- future::plan(future::cluster, workers = 1)
  withr::defer(future::plan(before))
  expect_round_trip(future::value(future::future(lapply(jobs, run_workload))))
})

test_that("models and data round-trip through a mirai daemon", {
  skip_if_not_installed("mirai")
  mirai::daemons(1, dispatcher = FALSE)
  withr::defer(mirai::daemons(0))
  result <- mirai::mirai(
    lapply(jobs, run_workload), jobs = jobs, run_workload = run_workload, .timeout = 60000
  )
  expect_round_trip(result[])
})
