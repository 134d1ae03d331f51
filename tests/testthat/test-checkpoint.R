data <- make_toy_data(2000, factors = TRUE)
d <- xgb_dmatrix(data$x, data$y)
params <- list(subsample = 0.6, eta = 0.01, seed = 3)

test_that("a checkpoint holds the last saved round, and continues to the same model", {
  directory <- withr::local_tempdir()
  path <- file.path(directory, "model.rds")
  checkpoint <- xgb_checkpoint(path, every = 4)
  expected <- xgb_train(params, d, 10, callbacks = list(checkpoint))
  expect_identical(readRDS(path), expected)
  expect_steadyboost_error(xgb_recover(), "model", "nothing to recover")

  crash <- xgb_callback(function(round) stop("simulated crash"), every = 7)
  callbacks <- list(checkpoint, crash)
  expect_output(
    expect_error(xgb_train(params, d, 10, callbacks = callbacks), "simulated crash"), "7 rounds"
  )
  expect_identical(list.files(directory), "model.rds")
  expect_identical(readRDS(path)$nrounds, 4L)
  expect_identical(xgb_train(list(), d, 3, xgb_model = xgb_recover()), expected)
  expect_identical(xgb_train(list(), d, 6, xgb_model = readRDS(path)), expected)
})

test_that("the rounds before an interrupt can be recovered", {
  for (device in list_devices()) {
    run_training <- function(n) {
      xgb_train(c(params, device = device), d, n, list(d = d), verbose = 0)
    }
    run_training(1)
    expect_true(is_interrupted(run_training(1e7)))
    recovered <- xgb_recover()
    expect_gt(recovered$nrounds, 0)
    expect_identical(recovered, run_training(recovered$nrounds))
  }
})

test_that("a checkpoint has the format of its extension, and `xgb_model` accepts its path", {
  expected <- xgb_train(params, d, 6)
  fail <- xgb_callback(function(round) stop("failure"), every = 5)
  first_bytes <- c(json = "{", ubj = "{", rds = "X", ckpt = "X")
  for (extension in names(first_bytes)) {
    path <- withr::local_tempfile(fileext = paste0(".", extension))
    callbacks <- list(xgb_checkpoint(path, every = 2), fail)
    expect_error(xgb_train(params, d, 6, callbacks = callbacks, verbose = 0), "failure")
    expect_identical(rawToChar(readBin(path, "raw", 1)), first_bytes[[extension]])
    expect_identical(xgb_train(list(), d, 2, xgb_model = path), expected)
  }
  exported_path <- save_temp_model(xgb_train(params, d, 4), "model")
  expect_identical(xgb_train(list(), d, 2, xgb_model = exported_path), expected)
  misnamed_path <- withr::local_tempfile(fileext = ".json")
  saveRDS(expected, misnamed_path, compress = FALSE)
  expect_steadyboost_error(xgb_train(list(), d, 1, xgb_model = misnamed_path), "model", "RDS")
  expect_steadyboost_error(xgb_train(list(), d, 1, xgb_model = c("a", "b")), "param", "`xgb_model`")
  expect_steadyboost_error(xgb_train(list(), d, 1, xgb_model = "absent.rds"), "io", "absent.rds")
})

test_that("xgb_recover() never returns the model of an earlier call", {
  interrupt_training <- function() {
    fail <- xgb_callback(function(round) stop("failure"), every = 3)
    expect_error(xgb_train(params, d, 9, callbacks = fail, verbose = 0), "failure")
    expect_identical(xgb_recover()$nrounds, 3L)
  }
  later_calls <- alist(
    xgb_train(params, d, 1, objective = function(preds, dtrain) stop("failure")),
    xgb_train(list(no_such_parameter = 1), d, 1),
    xgb_train(params, d),
    xgb_cv(params, d, 1, nfold = 2, verbose = 0),
    xgb_cv(params, d),
    xgb_fit(no_such_column ~ ., data$x)
  )
  for (later_call in later_calls) {
    interrupt_training()
    try(eval(later_call), silent = TRUE)
    expect_steadyboost_error(xgb_recover(), "model", "nothing to recover")
  }

  interrupt_training()
  expect_steadyboost_error(
    xgb_train(list(etaa = 1), d, 2, xgb_model = xgb_recover()), "param", "etaa"
  )
  resumed <- xgb_train(list(), d, 5 - xgb_recover()$nrounds, xgb_model = xgb_recover())
  expect_identical(resumed, xgb_train(params, d, 5))
})

test_that("throttled default checkpoints write a total size that is linear in the rounds", {
  get_saved_rounds <- function(round_count, seconds_per_round) {
    seconds <- 0
    saved_rounds <- NULL
    save_round <- function(round) {
      saved_rounds <<- c(saved_rounds, round$iteration)
      seconds <<- seconds + round$iteration
    }
    callback <- throttle_saves(save_round, function() seconds)
    for (iteration in seq(10, round_count, 10)) {
      seconds <- seconds + 10 * seconds_per_round
      callback(list(iteration = iteration))
    }
    saved_rounds
  }
  expect_identical(get_saved_rounds(1000, 1e4), seq(10, 1000, 10))
  saved_rounds <- get_saved_rounds(10000, 0.01)
  expect_lt(sum(saved_rounds), 12 * 10000)
  expect_true(all(diff(saved_rounds) <= 10 + 0.1 * utils::head(saved_rounds, -1)))
})

test_that("a checkpoint write failure is an error, and the model stays recoverable", {
  directory <- withr::local_tempdir()
  expect_steadyboost_error(xgb_checkpoint(file.path(directory, "absent", "m.rds")), "io", "absent")
  expect_steadyboost_error(xgb_checkpoint(directory), "io", "must name a file")
  expect_steadyboost_error(xgb_checkpoint(1), "param", "`path`")
  expect_steadyboost_error(
    xgb_checkpoint(file.path(directory, "m.rds"), every = 0), "param", "`every`"
  )
  expect_steadyboost_error(xgb_train(params, d, 1, callbacks = list(mean)), "param", "`callbacks`")
  checkpoint <- xgb_checkpoint(file.path(directory, "m.rds"))
  unlink(directory, recursive = TRUE)
  expect_steadyboost_error(xgb_train(params, d, 3, callbacks = checkpoint), "io", "m.rds")
  expect_identical(xgb_recover(), xgb_train(params, d, 3))
})
