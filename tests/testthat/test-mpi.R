test_that("any number of ranks gives the model of one process on the rows in rank order", {
  seeds <- get_config_seeds()
  expect_ranks_agree(1, seeds[seeds %% 5 == 0])
  expect_ranks_agree(2, seeds[seeds %% 5 %in% 1:2])
  expect_ranks_agree(3, seeds[seeds %% 5 %in% c(0, 3)])
  expect_ranks_agree(5, seeds[seeds %% 5 == 4])
})

test_that("mixed GPU and CPU ranks give the model of one process", {
  skip_without_gpu()
  expect_ranks_agree(2, get_config_seeds(), list("cuda", "cpu"))
  expect_ranks_agree(3, get_config_seeds(), list("cpu", "cuda", c("cuda:0", "cuda:0")))
})

test_that("an error on any rank is raised on all ranks, and the next fit is correct", {
  results <- run_on_ranks(3, function(comm) {
    is_rank_1 <- comm$rank == 1
    rows <- 1:10 + 10 * comm$rank
    x <- mtcars[rows, -1]
    y <- mtcars$mpg[rows]
    d <- xgb_dmatrix(x, y)
    train_model <- function(params = list(), data = d, nrounds = 3, ...) {
      xgb_train(c(params, seed = 1), data, nrounds, ..., comm = comm)
    }
    get_error <- function(...) {
      tryCatch(train_model(...), error = function(e) paste(class(e)[[1]], conditionMessage(e)))
    }
    fail_on_rank_1 <- function(...) if (is_rank_1) stop("Oops") else FALSE
    init_model <- train_model()
    list(
      param = get_error(list(max_depth = 3 + is_rank_1)),
      absent = get_error(list(base_score = if (is_rank_1) 1)),
      nrounds = get_error(nrounds = 3 + is_rank_1),
      evals = get_error(evals = list(a = d)[is_rank_1]),
      xgb_model = get_error(xgb_model = if (is_rank_1) xgb_slice(init_model, 2) else init_model),
      schedule = get_error(callbacks = xgb_schedule(eta = rep(0.1 + is_rank_1, 3))),
      typo = get_error(list(max_dept = 3)),
      names = get_error(
        data = xgb_dmatrix(if (is_rank_1) transform(x, cyl = NULL, c = 1) else x, y)
      ),
      width = get_error(data = xgb_dmatrix(if (is_rank_1) x[-1] else x, y)),
      kind = get_error(
        data = xgb_dmatrix(if (is_rank_1) transform(x, cyl = factor(cyl)) else x, y)
      ),
      missing = get_error(data = xgb_dmatrix(x, y, missing = if (is_rank_1) 0 else NA)),
      weight = get_error(data = xgb_dmatrix(x, y, if (is_rank_1) y)),
      query = get_error(list(objective = "rank:pairwise"), xgb_dmatrix(x, y, qid = rows %/% 7)),
      empty = get_error(data = d[0, ]),
      memory = get_error(list(max_host_memory = if (is_rank_1) 100)),
      data = get_error(data = if (is_rank_1) stop("Oops") else d),
      callback = get_error(callbacks = xgb_callback(fail_on_rank_1), verbose = 0),
      last = get_error(callbacks = xgb_callback(after_training = fail_on_rank_1)),
      objective = get_error(
        objective = function(p, d) c(fail_on_rank_1(), compute_custom_gradient(p, d))
      ),
      longjmp = tryCatch(
        get_error(callbacks = xgb_callback(function(...) if (is_rank_1) warning()), verbose = 0),
        warning = class
      ),
      digest = xgb_digest(train_model(evals = list(train = d))), held = xgb_memory()$host
    )
  })
  expect_clean_exit(results)
  actual <- results[[1]]
  expect_identical(results[[3]], actual)
  expect_identical(results[[2]][names(actual) != "longjmp"], actual[names(actual) != "longjmp"])
  expected <- c(
    param = "_param The ranks disagree on `max_depth`: rank 0 has 3, and rank 1 has 4.",
    absent = "`base_score`: rank 0 has none, and rank 1 has 1.",
    nrounds = "`nrounds`: rank 0 has 3",
    evals = "disagree on `evals`", xgb_model = "disagree on `xgb_model`",
    schedule = "the schedules",
    typo = "_param There is no parameter",
    names = '_input `rank 1` lacks 1 column of the model: "cyl"',
    width = "_input Rank 1 has 9 columns", kind = '"cyl" holds a factor or text in rank 1',
    missing = "disagree on `missing`", weight = "`weight` is absent from some ranks",
    query = "Query 1 of `data` has rows on ranks 0 and 1", empty = "no rows on any rank",
    memory = "_memory On rank 1: ", data = "simpleError On rank 1: Oops",
    callback = "On rank 1: Oops",
    last = "On rank 1: Oops", objective = "On rank 1: Oops",
    longjmp = "_peer On rank 1: Training was"
  )
  for (name in names(expected)) expect_match(actual[[name]], expected[[name]], fixed = TRUE)
  d <- xgb_dmatrix(mtcars[1:30, -1], mtcars$mpg[1:30])
  expect_identical(actual$digest, xgb_digest(xgb_train(list(), d, 3)))
  expect_identical(actual$held, 0)
  expect_length(grep("^\\[1\\] train", attr(results, "output")), 1)
})

test_that("an allocation failure on one rank is an error on all ranks, and leaks nothing", {
  results <- run_on_ranks(2, function(comm) {
    data <- make_linear_data(600)
    rows <- 1:300 + 300 * comm$rank
    d <- xgb_dmatrix(data$x[rows, 1:4], data$labels[[2]][rows])
    lapply(list(list(max_depth = 2, max_bin = 16), make_linear_params()), function(params) {
      params <- c(params, device = "cpu", objective = "binary:logistic", eval_metric = "auc")
      run_workload <- function() {
        xgb_digest(xgb_train(params, d, 1, list(d = d), verbose = 0, comm = comm))
      }
      reference <- with_fault("host", 0, run_workload)
      event_indices <- seq(3, allgather_values(reference$events)[[2]] - 3, by = 7)
      failed <- vapply(event_indices, function(n) {
        class(with_fault("host", n * comm$rank, run_workload)$result)[[1]]
      }, "")
      list(
        failed = unique(failed), held = xgb_memory()$host, same = run_workload() == reference$result
      )
    })
  })
  expect_clean_exit(results)
  for (actual in c(results[[1]], results[[2]])) {
    expect_identical(actual, list(failed = "steadyboost_error_memory", held = 0, same = TRUE))
  }
})

test_that("a script error on one rank terminates the job", {
  results <- run_on_ranks(2, function(comm) {
    if (comm$rank == 1) stop("No such file")
    xgb_train(list(), xgb_dmatrix(mtcars[-1], mtcars$mpg), 3, comm = comm)
  })
  expect_false(attr(results, "status") %in% c(0, 124))
  expect_match(attr(results, "output"), "On rank 1: R has exited.", fixed = TRUE, all = FALSE)
})

test_that("R exits when another package initializes and finalizes MPI", {
  skip_without_mpi()
  skip_if_not(nzchar(Sys.which("mpicc")), "No mpicc")
  client <- withr::local_tempfile(fileext = ".so")
  source_file <- test_path("fixtures", "mpi_client.c")
  system2("mpicc", shQuote(c("-shared", "-fPIC", source_file, "-o", client)))
  initialize <- bquote({
    dyn.load(.(client), local = FALSE)
    .C("initialize_mpi")
  })
  # Exit finalizers run in reverse order, so the other package's follows steadyboost's.
  finalize_at_exit <- bquote({
    reg.finalizer(globalenv(), function(x) .C("finalize_mpi"), onexit = TRUE)
    .(initialize)
  })
  results <- run_on_ranks(
    2, function(comm) allreduce_sum(1), setup = finalize_at_exit, timeout = 60
  )
  expect_clean_exit(results)
  expect_identical(unlist(results), c(2, 2))

  results <- run_on_ranks(2, setup = initialize, timeout = 60, function(comm) {
    if (comm$rank == 1) .C("finalize_mpi")
    message <- tryCatch(
      xgb_train(list(), xgb_dmatrix(mtcars[-1], mtcars$mpg), 3, comm = comm),
      steadyboost_error = conditionMessage
    )
    if (comm$rank == 0) .C("finalize_mpi")
    message
  })
  expect_clean_exit(results)
  expect_match(results[[1]], "On rank 1: .*finalized MPI")
  expect_match(results[[2]], "MPI has been finalized")
})

test_that("a killed job resumes to the same model on another number of ranks", {
  path <- withr::local_tempfile(fileext = ".rds")
  run_workload <- function(comm, path, killed_at = 0) {
    data <- make_linear_data(2000)
    rows <- get_shard_rows(2000, comm, 6)
    d <- xgb_dmatrix(data$x[rows, ], data$y[rows])
    init_model <- if (file.exists(path)) xgb_load(path)
    kill_rank <- function(round) {
      if (round$iteration == killed_at && comm$rank == 1) {
        tools::pskill(Sys.getpid(), tools::SIGKILL)
      }
      FALSE
    }
    summarize_model(xgb_train(
      list(subsample = 0.5, seed = 1), d, 10 - (init_model$nrounds %||% 0), list(train = d),
      xgb_model = init_model, callbacks = list(xgb_checkpoint(path, 3), xgb_callback(kill_rank)),
      verbose = 0, comm = comm
    ))
  }
  killed <- run_on_ranks(2, run_workload, path, 8)
  expect_false(attr(killed, "status") %in% c(0, 124))
  expect_identical(xgb_load(path)$nrounds, 6L)
  resumed <- run_on_ranks(3, run_workload, path)
  expect_clean_exit(resumed)
  expect_identical(resumed[[3]], run_workload(NULL, withr::local_tempfile(fileext = ".rds")))
})

test_that("an unsupported launcher, or a build without MPI, is an error", {
  expect_steadyboost_error(
    xgb_train(list(), xgb_dmatrix(mtcars, 1:32), 1, comm = 4), "param", "`xgb_mpi()`"
  )
  withr::with_envvar(c(SLURM_STEP_NUM_TASKS = "4"), {
    expect_steadyboost_error(check_launcher(1), "device", "4 processes", "srun")
    expect_null(check_launcher(4))
  })
  skip_if(has_mpi(), "Built with MPI")
  expect_steadyboost_error(xgb_mpi(), "device", "without MPI")
})
