# Threads, forks, interrupts and the progress bar.

test_that("the thread count depends on the argument, option, environment and workload", {
  skip_if(.Call(ffi_count_cores) < 2, "There is one core")
  withr::local_envvar(OMP_NUM_THREADS = NA, OMP_THREAD_LIMIT = NA)
  withr::local_options(steadyboost.nthread = NULL)
  expect_equal(choose_threads(NULL, seconds = 100), .Call(ffi_count_cores))
  expect_equal(choose_threads(1e6, seconds = 100), .Call(ffi_count_cores))
  expect_equal(choose_threads(1, seconds = 100), 1)
  expect_equal(choose_threads(2, seconds = 1e-6), 1)
  withr::with_envvar(c(OMP_THREAD_LIMIT = 1), expect_equal(choose_threads(2, seconds = 100), 1))
  withr::local_envvar(OMP_NUM_THREADS = 1)
  expect_equal(choose_threads(NULL, seconds = 100), 1)
  expect_equal(choose_threads(2, seconds = 100), 2)
  withr::local_options(steadyboost.nthread = 2)
  expect_equal(choose_threads(-1, seconds = 100), 2)
  withr::local_options(steadyboost.nthread = "many")
  expect_steadyboost_error(choose_threads(NULL, seconds = 100), "param", "steadyboost.nthread")
})

test_that("each `nthread` argument is passed to the thread count selection", {
  requested <- list()
  record_request <- function(nthread) requested <<- c(requested, list(nthread))
  package <- asNamespace("steadyboost")
  tracer <- bquote(.(record_request)(nthread))
  suppressMessages(trace("choose_threads", tracer, print = FALSE, where = package))
  withr::defer(suppressMessages(untrace("choose_threads", where = package)))
  model <- fit_booster(cbind(1:2), 1:2, nthread = 1)
  fit_booster(cbind(1:2), 1:2, list(nthread = 2), nthread = 1)
  predict(model, 1, nthread = 1)
  expect_identical(requested, list(1, NULL, 2, 2, 1))
})

test_that("forked children train the same model after threads have run", {
  skip_on_os("windows")
  withr::local_options(steadyboost.tuning = list(all_threads = TRUE))
  data <- make_toy_data(20000)
  run_workload <- function(...) {
    model <- fit_booster(data$x, data$y, list(nthread = 2))
    list(xgb_digest(model), predict(model, data$x, nthread = 2))
  }
  expected <- run_workload()
  expect_identical(parallel::mclapply(1:2, run_workload, mc.cores = 2), list(expected, expected))
})

test_that("Ctrl-C stops binning, training and prediction, and the session stays usable", {
  skip_on_cran()
  skip_on_os("windows")
  skip_if_not_installed("callr")
  session <- callr::r_session$new(wait_timeout = 60000)
  withr::defer(session$kill())
  session$run(function() {
    library(steadyboost)
    options(steadyboost.nthread = 2)
    small <- xgb_dmatrix(cbind(1:64), sin(1:64))
    long_model <- xgb_train(list(eta = 1e-5, device = "cpu"), small, 10000)
    tall <- matrix(0, 1e7)
    # The columns share one vector.
    wide <- xgb_dmatrix(list2DF(rep(list(tall[, 1]), 20000)), tall)
    list2env(as.list(environment()), globalenv())
    NULL
  })
  # Each call would take minutes without an interrupt.
  long_calls <- expression(
    xgb_train(list(device = "cpu"), wide, 1, verbose = 0),
    xgb_train(list(device = "cpu"), small, 2e9, verbose = 0),
    predict(long_model, tall, device = "cpu")
  )
  for (long_call in long_calls) {
    started <- withr::local_tempfile()
    session$call(args = list(long_call, started), function(long_call, started) {
      tryCatch(interrupt = function(condition) "interrupted", {
        file.create(started)
        eval(long_call, globalenv())
      })
    })
    while (!file.exists(started) && session$poll_process(20) == "timeout") next
    session$poll_process(700)
    session$interrupt()
    session$poll_process(20000)
    expect_identical(session$read()$result, "interrupted", label = deparse1(long_call))
  }
  expect_identical(
    session$run(function() xgb_digest(xgb_train(list(), small, 5))),
    xgb_digest(fit_booster(cbind(1:64), sin(1:64)))
  )
})

test_that("an error raised inside training unwinds it, and the xgb_dmatrix stays usable", {
  data <- make_toy_data()
  d <- xgb_dmatrix(data$x, data$y)
  expect_true(is_interrupted(xgb_train(list(device = "cpu"), d, 2e9, verbose = 0), timeout = 0.1))
  expect_same_model(xgb_train(list(), d, 5), fit_booster(data$x, data$y))
})

test_that("an interrupt just after a custom objective returns reaches its handler", {
  # Interrupt checks are throttled to one per 0.1 s, so the first one after this objective runs.
  returned <- FALSE
  objective <- function(preds, dtrain) {
    Sys.sleep(0.11)
    returned <<- TRUE
    list(grad = preds - 1:2, hess = c(1, 1))
  }
  interrupt <- structure(list(), class = c("interrupt", "condition"))
  original <- new_run_config
  withr::defer(utils::assignInNamespace("new_run_config", original, "steadyboost"))
  utils::assignInNamespace("new_run_config", ns = "steadyboost", function(threads, ...) {
    progress <- function(share) if (returned) signalCondition(interrupt)
    list(threads = threads, simd = 0L, progress = progress)
  })
  d <- xgb_dmatrix(cbind(1:2), 1:2)
  caught <- tryCatch(
    xgb_train(list(device = "cpu"), d, 1, objective = objective, verbose = 0),
    interrupt = identity
  )
  expect_identical(caught, interrupt)
})

test_that("a long run shows a progress bar, unless `verbose` is 0", {
  skip_if_not_installed("callr")
  output <- callr::r(env = c(callr::rcmd_safe_env(), CLI_TICK_TIME = "20"), function() {
    options(cli.progress_show_after = 0)
    d <- steadyboost::xgb_dmatrix(cbind(1:64), sin(1:64))
    collect_messages <- function(verbose) {
      messages_seen <- character()
      # cli can catch the error of a time limit, so a callback ends training.
      deadline <- Sys.time() + if (verbose) 60 else 0.7
      stop_training <- steadyboost::xgb_callback(every = 100, function(round) {
        if (any(grepl("%", messages_seen)) || Sys.time() > deadline) stop("Timeout")
      })
      try(silent = TRUE, withCallingHandlers(
        steadyboost::xgb_train(
          list(nthread = 1, device = "cpu"), d, 2e9,
          verbose = verbose, callbacks = stop_training
        ),
        message = function(m) messages_seen <<- c(messages_seen, m$message)
      ))
      messages_seen
    }
    list(
      verbose = collect_messages(1), silent = collect_messages(0),
      bars_left = cli::cli_progress_num()
    )
  })
  expect_match(output$verbose, "Training.*%", all = FALSE)
  expect_identical(output$silent, character())
  expect_identical(output$bars_left, 0L)
})

test_that("the median of many labels is exact for any thread count, and can be interrupted", {
  withr::local_options(steadyboost.tuning = list(all_threads = TRUE))
  n <- 3e5
  y <- withr::with_seed(1, rnorm(n))
  weight <- rep_len(0:3, n)
  d <- xgb_dmatrix(matrix(FALSE, n), y, weight)
  fit_intercept <- function(objective, nthread = 1) {
    params <- list(objective = objective, nthread = nthread, device = "cpu", seed = 1)
    with_fault("poll", 0, function() xgb_train(params, d, 0, verbose = 0)$intercept)
  }
  expected <- sort(rep(y, weight))[[sum(weight) / 2]]
  expect_identical(fit_intercept("reg:absoluteerror", 3)$result, expected)
  median <- fit_intercept("reg:absoluteerror")
  expect_identical(median$result, expected)
  # Six passes, each of three tasks.
  expect_gte(median$events - fit_intercept("reg:squarederror")$events, 18)
})
