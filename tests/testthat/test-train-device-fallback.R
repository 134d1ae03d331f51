# With device = "auto", training continues on the CPU from the last round that the GPU completed.

data <- make_fault_data(120)
fallback_params <- c(fault_params, list(
  linear_tolerance = list(booster = "gblinear", tolerance = 0.05),
  dart_classes = list(booster = "dart", rate_drop = 0.5, objective = "multi:softprob")
))

# A function that trains, and returns the result with the rounds of its callbacks and its output.
make_traced_run <- function(params, mode) {
  d <- make_fault_dmatrix(data, params)
  evals <- list(test = d[1:60, ])
  params <- c(params, seed = 1, nthread = 1)
  init_model <- if (mode == "continue") xgb_train(c(params, device = "cpu"), d, 2)
  function() {
    iterations <- NULL
    callbacks <- list(
      xgb_schedule(eta = function(round) 0.9^round),
      xgb_callback(function(round) iterations <<- c(iterations, round$iteration))
    )
    train_model <- function(trainer, ...) {
      trainer(params, d, 7, ..., early_stopping_rounds = 2, callbacks = callbacks)
    }
    output <- utils::capture.output(
      result <- if (mode == "cv") {
        train_model(xgb_cv, nfold = 2, prediction = FALSE)
      } else {
        train_model(xgb_train, evals = evals, xgb_model = init_model)
      }
    )
    list(result = result, iterations = iterations, output = output)
  }
}

# Training calls `run_attempts(task)` in place of run_on_device(). Returns an environment with the
# `count` of the last training's attempts.
local_attempts <- function(run_attempts, frame = parent.frame()) {
  attempts <- new.env()
  original <- run_on_device
  withr::defer(utils::assignInNamespace("run_on_device", original, "steadyboost"), frame)
  run_mocked <- function(..., task, multi_device = FALSE) {
    if (!multi_device) {
      return(original("cpu", task = task))
    }
    attempts$count <- 0
    run_attempts(function(device) {
      attempts$count <- attempts$count + 1
      task(device)
    })
  }
  utils::assignInNamespace("run_on_device", run_mocked, "steadyboost")
  attempts
}

# `select_events(event_count)` gives the events to fail, one in each run.
expect_fallback_equals_one_run <- function(fault_kind, run_attempts, select_events) {
  attempts <- local_attempts(run_attempts)
  for (name in names(fallback_params)) {
    for (mode in c("train", "continue", "cv")) {
      run <- make_traced_run(fallback_params[[name]], mode)
      expected <- run()
      for (event in select_events(with_fault(fault_kind, 0, run)$events)) {
        actual <- with_fault(fault_kind, event, run)$result
        label <- paste(name, mode, "with a failure at event", event)
        testthat::expect_identical(attempts$count, 2, label = label)
        testthat::expect_identical(actual, expected, label = label)
      }
    }
  }
}

test_that("a second attempt continues from the last completed round", {
  for (first_device in c(cpu = -1L, cuda = 0L)[list_devices()]) {
    retry_on_cpu <- function(task) {
      tryCatch(task(first_device), steadyboost_error = function(condition) task(-1L))
    }
    # Interrupt checks are distributed evenly over the rounds.
    select_events <- function(event_count) ceiling(event_count * c(0.5, 0.75, 1))
    expect_fallback_equals_one_run("poll", retry_on_cpu, select_events)
  }
})

test_that("the CPU continues after a GPU allocation fails", {
  skip_without_gpu()
  select_device <- run_on_device
  prefer_gpu <- function(task) select_device("auto", Inf, 0, task, multi_device = TRUE)
  # Buffers that grow with the trees are the last to be allocated.
  select_events <- function(event_count) unique(pmax(c(1, event_count - 0:3), 1))
  expect_fallback_equals_one_run("device", prefer_gpu, select_events)
})

test_that("a memory error in a callback is not treated as a device failure", {
  local_attempts(function(task) {
    tryCatch(task(-1L), steadyboost_error_memory = function(condition) task(-1L))
  })
  fail <- xgb_callback(function(round) abort("memory", "Callback failure."), every = 3)
  d <- xgb_dmatrix(data$x, data$y)
  expect_steadyboost_error(
    xgb_train(list(), d, 5, callbacks = fail, verbose = 0), "memory", "Callback"
  )
  expect_identical(xgb_recover()$nrounds, 3L)
})
