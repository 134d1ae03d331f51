make_cuda_data <- function(n, seed = 1) {
  withr::local_seed(seed)
  x <- matrix(runif(n * 8), n)
  xgb_dmatrix(x, label = x[, 1] + x[, 2] * x[, 3] + runif(n) > 1.2)
}

make_cuda_params <- function(...) {
  list(
    objective = "binary:logistic", eval_metric = c("logloss", "auc"), max_depth = 3,
    subsample = 0.7, seed = 1, ...
  )
}

test_that("the bytes transferred per round do not grow with the row count", {
  skip_without_gpu()
  get_bytes_per_round <- function(n) {
    evals <- list(train = make_cuda_data(n), test = make_cuda_data(n / 2, seed = 2))
    count_bytes <- function(nrounds) {
      before <- unlist(get_cuda_usage()[c("to_device", "to_host")])
      xgb_train(make_cuda_params(device = "cuda"), evals$train, nrounds, evals, verbose = 0)
      unlist(get_cuda_usage()[c("to_device", "to_host")]) - before
    }
    short_run_bytes <- count_bytes(5)
    expect_gt(short_run_bytes[["to_device"]], n * 8)
    (count_bytes(15) - short_run_bytes) / 10
  }
  small_data_bytes <- get_bytes_per_round(20000)
  large_data_bytes <- get_bytes_per_round(400000)
  expect_gt(small_data_bytes[["to_host"]], 0)
  expect_lte(large_data_bytes[["to_device"]], 1.05 * small_data_bytes[["to_device"]])
  expect_lte(large_data_bytes[["to_host"]], 1.05 * small_data_bytes[["to_host"]])
})

test_that("no objective or metric transfers per-row data in a round", {
  skip_without_gpu()
  withr::local_seed(1)
  x <- matrix(runif(4e5), ncol = 4)
  kinds <- c(lapply(names(objectives), get_task_params), list(
    list(objective = "rank:ndcg", lambdarank_unbiased = 1, lambdarank_pair_method = "mean"),
    list(objective = "reg:squarederror", booster = "dart", rate_drop = 0.5, num_parallel_tree = 2),
    list(objective = "multi:softprob", multi_strategy = "multi_output_tree", max_leaves = 5)
  ))
  for (params in kinds) {
    d <- do.call(xgb_dmatrix, c(list(x), make_task_fields(params$objective, x[, 1] + rnorm(1e5))))
    params <- c(
      params, list(eval_metric = get_task_metrics(params$objective), max_depth = 3, device = "cuda")
    )
    count_bytes <- function(nrounds) {
      get_total_bytes <- function() sum(unlist(get_cuda_usage()[c("to_device", "to_host")]))
      before <- get_total_bytes()
      xgb_train(params, d, nrounds, list(d = d), verbose = 0)
      get_total_bytes() - before
    }
    expect_lt((count_bytes(6) - count_bytes(2)) / 4, nrow(x) / 2, label = params$objective)
  }
})

test_that("no device memory is leaked by training, prediction, an error or an interrupt", {
  skip_without_gpu()
  d <- make_cuda_data(20000)
  params <- make_cuda_params(device = "cuda")
  model <- xgb_train(params, d, 3, list(train = d), verbose = 0)
  expect_gt(get_cuda_usage()$peak, 0)
  expect_identical(get_cuda_usage()$allocated, 0)

  predict(model, d, device = "cuda")
  expect_identical(get_cuda_usage()$allocated, 0)

  corrupt_model <- model
  corrupt_model$trees$left[[1]] <- 1000000L
  expect_error(predict(corrupt_model, d, device = "cuda"), class = "steadyboost_error_model")
  expect_identical(get_cuda_usage()$allocated, 0)

  expect_true(is_interrupted(xgb_train(params, d, 1e7, list(train = d), verbose = 0)))
  expect_identical(get_cuda_usage()$allocated, 0)
  expect_identical(xgb_digest(xgb_train(params, d, 3)), xgb_digest(model))
})

test_that("a child forked after CUDA has started trains the same model on the CPU", {
  skip_without_gpu()
  skip_on_os("windows")
  # Large enough that "auto" would select the GPU.
  d <- make_cuda_data(400000)
  get_digest <- function(device) xgb_digest(xgb_train(make_cuda_params(device = device), d, 30))
  expected <- get_digest("cuda")
  in_children <- parallel::mclapply(c("auto", "cuda"), mc.cores = 2, function(device) {
    tryCatch(get_digest(device), steadyboost_error_device = conditionMessage)
  })
  expect_identical(in_children[[1]], expected)
  expect_match(in_children[[2]], "forked")
})

test_that("an out-of-range GPU index is a device error", {
  d <- make_cuda_data(50)
  expect_error(xgb_train(list(device = "cuda:99"), d, 1), "cuda:99",
    class = "steadyboost_error_device"
  )
  expect_error(predict(xgb_train(list(), d, 1), d, device = "cuda:99"), "cuda:99",
    class = "steadyboost_error_device"
  )
})

test_that("requesting CUDA without a GPU is an error that names the missing component", {
  skip_if(has_gpu(), "There is a GPU")
  expected_message <- switch(attr(xgb_devices(), "cuda"),
    not_built = "built without CUDA",
    no_driver = "no NVIDIA driver",
    old_driver = "driver is too old",
    no_device = "finds no GPU",
    driver_error = "failed to start"
  )
  d <- make_cuda_data(50)
  expect_error(
    xgb_train(list(device = "cuda"), d, 1), expected_message, class = "steadyboost_error_device"
  )
  expect_error(predict(xgb_train(list(), d, 1), d, device = "cuda"), expected_message,
    class = "steadyboost_error_device"
  )
})

test_that("prediction holds a bounded number of rows in device memory", {
  skip_without_gpu()
  x <- cbind(rep_len(1:997, 3e5))
  model <- fit_booster(
    x[1:2000, , drop = FALSE], 1:2000 %% 40, list(objective = "multi:softprob"), 1
  )
  xgb_memory()
  expect_identical(predict(model, x, device = "cuda"), predict(model, x, device = "cpu"))
  expect_lt(xgb_memory()$device_peak, 8 * 40 * nrow(x) / 2)
})
