test_that("input that exceeds a limit is an error before any large allocation", {
  skip_if_not(Sys.info()[["sysname"]] == "Linux" && nzchar(Sys.which("prlimit")))
  x <- cbind(1:4)
  d <- xgb_dmatrix(x, c(0, 1, 0, 1))
  tall <- xgb_dmatrix(cbind(1:2e5), 1:2e5, group = 2e5)
  train_model <- function(data = d, ...) {
    xgb_train(list(device = "cpu", ...), data, 1, list(d = data))
  }
  classes <- "multi:softprob"
  # A stub with only dimensions, because a real matrix would take gigabytes.
  wide <- structure(list(), class = "wide")
  registerS3method("dim", "wide", function(x) c(1, limits$columns + 1))
  cases <- expression(
    input = xgb_dmatrix(wide),
    input = train_model(xgb_dmatrix(data.frame(id = factor(1:65536)), 1:65536)),
    input = train_model(xgb_dmatrix(x, c(0, 0, 0, 1e9)), objective = classes),
    input = train_model(xgb_dmatrix(x, matrix(0, 4, 65536))),
    input = xgb_dmatrix(x, c(1, 1, 1, 1e101)),
    input = train_model(tall, objective = "rank:pairwise", eval_metric = "auc"),
    param = train_model(max_bin = 65536),
    param = train_model(max_depth = 1001),
    param = train_model(tall, tree_method = "exact"),
    param = train_model(objective = classes, num_class = 65535, num_parallel_tree = 65535),
    param = train_model(
      objective = classes, num_class = 1025, multi_strategy = "multi_output_tree"
    ),
    param = train_model(objective = "reg:quantileerror", quantile_alpha = 1:1025 / 1026),
    param = xgb_cv(list(), tall[1:2000, ], 1, groups = 1:2000, nfold = 1001),
    param = xgb_train(list(), d, 2e9, callbacks = xgb_schedule(eta = function(round) 0.1)),
    memory = xgb_cv(list(), tall, 1, folds = rep(1:1000, 200)),
    memory = train_model(tall, objective = "reg:squarederror", max_host_memory = 1e4),
    memory = predict(fit_booster(matrix(0, 2, 3000), 1:2), matrix(0, 100, 3000), "interaction")
  )
  # Runs in a child process whose address space may grow by at most 1 GB.
  outcomes <- parallel::mccollect(parallel::mcparallel({
    status <- grep("^VmSize", readLines("/proc/self/status"), value = TRUE)
    cap <- 1024 * as.numeric(gsub("[^0-9]", "", status)) + 1e9
    system2("prlimit", c("--pid", Sys.getpid(), sprintf("--as=%.0f", cap)))
    vapply(cases, function(case) class(tryCatch(eval(case), error = identity))[[1]], "")
  }))[[1]]
  expect_identical(unname(outcomes), paste0("steadyboost_error_", names(cases)))
})
