# Runs code on the ranks of a local MPI job, over loopback.

mpi_variables <- c(
  OMPI_ALLOW_RUN_AS_ROOT = "1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM = "1",
  OMPI_MCA_rmaps_base_oversubscribe = "1", OMPI_MCA_hwloc_base_binding_policy = "none",
  PRTE_MCA_rmaps_default_mapping_policy = ":oversubscribe", OMPI_MCA_plm_rsh_agent = "false",
  OMPI_MCA_pml = "ob1", OMPI_MCA_btl = "self,tcp", OMPI_MCA_btl_tcp_if_include = "127.0.0.0/8",
  OMPI_MCA_oob_tcp_if_include = "127.0.0.0/8"
)

skip_without_mpi <- function() {
  testthat::skip_on_cran()
  testthat::skip_if_not(nzchar(Sys.which("mpirun")) && has_mpi(), "No MPI")
}

# Returns each rank's value of `workload(comm, ...)`, or NULL for a rank that did not finish, with
# the job's `status` and `output` as attributes. `workload` can access the helpers, but not its
# caller's variables. Each rank evaluates the expression `setup` before xgb_mpi().
run_on_ranks <- function(n, workload, ..., setup = NULL, timeout = 300) {
  skip_without_mpi()
  directory <- withr::local_tempdir()
  environment(workload) <- globalenv()
  helpers <- normalizePath(dir(testthat::test_path(), "^helper", full.names = TRUE))
  job <- list(workload = workload, args = list(...), helpers = helpers, setup = setup)
  saveRDS(job, file.path(directory, "job.rds"))
  withr::local_envvar(c(mpi_variables, R_LIBS = paste(.libPaths(), collapse = ":"), R_TESTS = ""))
  command <- c(
    file.path(R.home("bin"), "Rscript"), testthat::test_path("fixtures", "rank.R"), directory
  )
  log <- file.path(directory, "log")
  status <- system2("mpirun", shQuote(c("-n", n, command)), log, log, timeout = timeout)
  values <- lapply(file.path(directory, seq_len(n) - 1), function(x) if (file.exists(x)) readRDS(x))
  structure(values, status = status, output = readLines(log))
}

expect_clean_exit <- function(results) {
  testthat::expect(attr(results, "status") == 0, paste(attr(results, "output"), collapse = "\n"))
}

# This rank's row indices among `n`. Shards are uneven, often empty, and end at query boundaries.
get_shard_rows <- function(n, comm, seed, qid = seq_len(n)) {
  if (is.null(comm)) {
    return(seq_len(n))
  }
  starts <- c(find_run_starts(qid), n + 1)
  ends <- withr::with_seed(seed, {
    cuts <- starts[sample.int(length(starts), comm$size - 1, TRUE)]
    sort(c(1, ifelse(runif(comm$size - 1) < 0.2, 1, cuts), n + 1))
  })
  seq(ends[[comm$rank + 1]], length.out = diff(ends)[[comm$rank + 1]])
}

get_shard <- function(set, comm, seed) {
  n <- nrow(set$data)
  rows <- get_shard_rows(n, comm, seed, set$qid %||% seq_len(n))
  fields <- intersect(names(set), field_names)
  set[fields] <- lapply(set[fields], take_rows, rows)
  replace(set, "data", list(set$data[rows, , drop = FALSE]))
}

summarize_model <- function(model) {
  c(
    digest = xgb_digest(model),
    model[c("trees", "linear", "dart", "position_bias", "evaluation_log", "best_iteration")]
  )
}

# Trains a random configuration on this rank's shard. Ranks differ in thread count and page size,
# and use `devices` round-robin. Every fourth configuration trains its last round by continuation.
train_shard <- function(seed, comm = NULL, devices = "cpu") {
  config <- draw_config(seed)
  rank <- comm$rank %||% 0
  page_rows <- if (rank %% 2 == 1) config$page_rows[[1 + seed %% 2]]
  withr::local_options(steadyboost.tuning = list(page_rows = page_rows, all_threads = TRUE))
  dmatrices <- lapply(config$sets, function(set) do.call(xgb_dmatrix, get_shard(set, comm, seed)))
  params <- c(
    config$params, list(device = devices[[rank %% length(devices) + 1]], nthread = 1 + (rank == 2))
  )
  params$seed <- params$seed + rank
  train_model <- function(nrounds, ...) {
    suppressWarnings(classes = "steadyboost_warning_levels", xgb_train(
      params, dmatrices$train, nrounds, dmatrices[config$evals], config$early_stopping_rounds, ...,
      verbose = 0, comm = comm
    ))
  }
  if (seed %% 4 == 0) {
    summarize_model(train_model(1, xgb_model = train_model(config$nrounds - 1)))
  } else {
    summarize_model(train_model(config$nrounds))
  }
}

# Models that the random configurations do not cover, each as a function of `comm` and `device`.
mpi_models <- local({
  make_shard <- function(comm, y = NULL, seed = 1, ...) {
    data <- make_linear_data(3000)
    x <- data.frame(data$x, f = rep(c("b", "a", NA, "d", "c"), each = 600))
    x$late <- ifelse(seq_len(3000) > 2900, c("u", "v"), NA)
    label <- if (is.null(y)) data$y + (x$f %in% "d") else data$labels[[y]]
    rows <- get_shard_rows(3000, comm, seed)
    # The first non-empty rank determines the column order.
    order_columns <- if (1 %in% rows) identity else rev
    list(x = order_columns(x[rows, ]), y = label[rows], weight = data$weight[rows], rows = rows)
  }
  train_model <- function(params, d, comm, device, nrounds = 3, ...) {
    params <- c(params, list(device = device, nthread = 1))
    summarize_model(xgb_train(params, d, nrounds, list(train = d), ..., verbose = 0, comm = comm))
  }
  linear_models <- lapply(stats::setNames(nm = feature_selectors), function(selector) {
    function(comm, device) {
      objective <- if (selector %in% c("cyclic", "greedy")) "multi:softprob" else "binary:logistic"
      shard <- make_shard(comm, objective, nchar(selector))
      params <- make_penalised_params(objective = objective, feature_selector = selector)
      train_model(params, xgb_dmatrix(shard$x, shard$y, shard$weight), comm, device)
    }
  })
  c(linear_models, list(
    classes_as_text = function(comm, device) {
      rows <- get_shard_rows(150, comm, 3)
      d <- xgb_dmatrix(iris[rows, 1:4], as.character(iris$Species[rows]))
      train_model(list(objective = "multi:softprob", seed = 1), d, comm, device)
    },
    batches_on_disk = function(comm, device) {
      withr::local_seed(1)
      x <- matrix(runif(40000 * 64), ncol = 64)
      rows <- get_shard_rows(40000, comm, 8)
      sizes <- diff(round(seq(0, length(rows), length.out = 4)))
      d <- xgb_dmatrix(make_batches(x[rows, ], x[rows, 1] * x[rows, 2], sizes))
      params <- list(max_depth = 3, max_bin = 16, subsample = 0.5, seed = 1)
      train_model(c(params, max_host_memory = if (!is.null(comm)) 4e6), d, comm, device, 2)
    },
    groups = function(comm, device) {
      data <- make_linear_data(3000)
      rows <- get_shard_rows(3000, comm, 2, rep(1:300, each = 10))
      d <- xgb_dmatrix(data$x[rows, ], data$labels[[3]][rows], group = rep(10, length(rows) / 10))
      train_model(list(objective = "rank:ndcg", seed = 1), d, comm, device)
    },
    no_columns_when_empty = function(comm, device) {
      shard <- make_shard(NULL)
      is_last <- is.null(comm) || comm$rank == comm$size - 1
      d <- if (is_last) xgb_dmatrix(shard$x, shard$y) else xgb_dmatrix(data.frame())
      train_model(list(seed = 1), d, comm, device)
    },
    custom_metric_and_a_callback_on_one_rank = function(comm, device) {
      shard <- make_shard(comm, seed = 4)
      compute_max_error <- function(preds, dtrain) max(abs(preds - xgb_info(dtrain, "label")))
      stop_callback <- xgb_callback(function(round) round$iteration == 4, every = 2)
      callbacks <- c(list(xgb_schedule(eta = 1 / 1:9)), list(stop_callback)[!isTRUE(comm$rank > 0)])
      train_model(
        list(seed = 1), xgb_dmatrix(shard$x, shard$y), comm, device, 9,
        custom_metric = compute_max_error,
        callbacks = callbacks
      )
    },
    refreshed = function(comm, device) {
      shard <- make_shard(comm, seed = 5)
      init_model <- xgb_train(list(seed = 1), xgb_dmatrix(shard$x, shard$y), 3, comm = comm)
      params <- list(process_type = "update", updater = "refresh,prune", gamma = 20)
      train_model(
        params, xgb_dmatrix(shard$x, shard$y, shard$weight), comm, device, xgb_model = init_model
      )
    }
  ))
})

train_all_models <- function(comm, seeds, devices = "cpu") {
  device <- devices[[(comm$rank %||% 0) %% length(devices) + 1]]
  c(
    lapply(stats::setNames(seeds, paste("seed", seeds)), train_shard, comm, devices),
    lapply(mpi_models, function(model) model(comm, device))
  )
}

expect_ranks_agree <- function(n, seeds, devices = "cpu") {
  results <- run_on_ranks(n, function(...) train_all_models(...), seeds, devices)
  expect_clean_exit(results)
  expected <- train_all_models(NULL, seeds)
  completed <- Filter(Negate(is.null), results)
  testthat::expect_length(completed, n)
  for (actual in completed) {
    same <- mapply(identical, actual, expected, MoreArgs = list(num.eq = FALSE))
    testthat::expect(
      all(same), sprintf("%d ranks differ in: %s.", n, toString(names(which(!same))))
    )
  }
}
