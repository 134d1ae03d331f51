# Workloads, and fault injection into each of their steps.

# The error class of each fault kind, in the order of sb_fault in src/common/fault_injection.h.
fault_kinds <- c(host = "memory", device = "memory", write = "io", read = "io", poll = "input")

# Runs `workload` with a fault injected at event `n` of `kind`, or with none if `n` is 0. Returns
# the `result` or the error, and the number of `events`.
with_fault <- function(kind, n, workload) {
  on.exit(.Call(ffi_set_fault, 0L, 0))
  .Call(ffi_set_fault, match(kind, names(fault_kinds)), n)
  result <- tryCatch(workload(), steadyboost_error = identity)
  list(result = result, events = .Call(ffi_set_fault, 0L, 0))
}

list_page_files <- function() {
  files <- list.files("/proc/self/fd", full.names = TRUE)
  files[grepl("steadyboost-[^/]*[(]deleted[)]$", Sys.readlink(files))]
}

# The resources that a failure could leak.
get_resource_usage <- function() {
  c(unlist(xgb_memory()[c("host", "device")]), files = length(list_page_files()))
}

# Injects a fault at each event of `kind` in `workload`, or at `max_faults` evenly spaced events.
# `workload` must return the same result at the end, and after each fault if `reset` is given.
# `reset` is called before each attempt.
expect_fault_safe <- function(workload, kind, description, max_faults = Inf, reset = NULL) {
  reset_state <- reset %||% function() NULL
  expected <- workload()
  reset_state()
  before <- get_resource_usage()
  n_events <- with_fault(kind, 0, workload)$events
  event_indices <- unique(round(seq(1, n_events, length.out = min(n_events, max_faults))))
  outcomes <- vapply(event_indices, function(n) {
    reset_state()
    attempt <- with_fault(kind, n, workload)
    result <- attempt$result
    failed <- inherits(result, paste0("steadyboost_error_", fault_kinds[[kind]]))
    # Planning is retried with pages on disk after an allocation failure.
    is_correct <- (failed || identical(result, expected)) &&
      (is.null(reset) || identical(workload(), expected))
    reset_state()
    has_leak <- !identical(get_resource_usage(), before)
    # The number of poll events depends on timing, so event `n` may not occur.
    outcome <- if (failed) "error" else if (attempt$events >= n) "recovered" else "not injected"
    if (!is_correct) "wrong" else if (has_leak) "leak" else outcome
  }, "")
  label <- sprintf("In %s, the %s faults that", description, kind)
  is_unsafe <- outcomes %in% c("wrong", "leak")
  testthat::expect_identical(
    paste(event_indices, outcomes)[is_unsafe], character(),
    label = paste(label, "leak or change the result")
  )
  if (n_events > 0 || kind != "device") {
    injected <- outcomes[outcomes != "not injected"]
    testthat::expect_gt(length(injected), 0, label = paste(label, "were injected"))
    testthat::expect_gt(mean(injected == "error"), 0.5, label = paste(label, "raise errors"))
  }
  testthat::expect_identical(workload(), expected, label = paste("The result of", description))
}

# Dense, sparse and categorical columns, with missing values.
make_fault_data <- function(n = 200) {
  data <- make_toy_data(n, has_na = TRUE, factors = TRUE)
  data$x$rare <- as.numeric(seq_len(n) %% 29 == 0)
  data$x$fine <- sin(seq_len(n))
  data
}

# Parameter sets that together cover every allocation in training.
fault_params <- list(
  sampled = list(
    subsample = 0.6, sampling_method = "gradient_based", colsample_bynode = 0.7,
    monotone_constraints = c(a = 1), interaction_constraints = list(c("a", "b"), c("c", "many"))
  ),
  classes = list(objective = "multi:softprob", eval_metric = c("auc", "merror"), max_bin = 1000),
  vectors = list(
    objective = "reg:quantileerror", quantile_alpha = c(0.2, 0.7), grow_policy = "lossguide",
    multi_strategy = "multi_output_tree", max_leaves = 5
  ),
  dart = list(booster = "dart", one_drop = 1, num_parallel_tree = 2, objective = "survival:cox"),
  ranking = list(objective = "rank:ndcg", lambdarank_unbiased = 1, eval_metric = c("ndcg", "auc")),
  linear = list(booster = "gblinear", objective = "multi:softprob", feature_selector = "thrifty")
)

make_fault_dmatrix <- function(data, params) {
  objective <- params[["objective"]] %||% "reg:squarederror"
  fields <- withr::with_seed(1, make_task_fields(objective, data$y))
  do.call(xgb_dmatrix, c(list(data$x), fields))
}

# One workload for each training mode.
make_train_workloads <- function(device, data = make_fault_data()) {
  base_params <- list(device = device, seed = 1, nthread = 2, max_depth = 3)
  workloads <- lapply(fault_params, function(params) {
    d <- make_fault_dmatrix(data, params)
    evals <- list(few = d[1:60, ])
    params <- c(base_params, params)
    if (identical(params$booster, "gblinear")) params$max_depth <- NULL
    function() xgb_train(params, d, 2, evals, early_stopping_rounds = 5, verbose = 0)
  })
  d <- xgb_dmatrix(data$x, data$y, weight = data$weight)
  init_model <- xgb_train(base_params, d, 2)
  update_params <- list(process_type = "update", updater = "refresh,prune")
  compute_mean <- function(preds, dtrain) mean(preds)
  c(workloads, list(
    cv = function() xgb_cv(base_params, d, 1, nfold = 2, verbose = 0),
    custom = function() {
      xgb_train(
        base_params, d, 2, list(d = d), NULL, init_model, compute_custom_gradient, compute_mean,
        callbacks = xgb_callback(function(round) round$model$nrounds < 0), verbose = 0
      )
    },
    update = function() {
      xgb_train(c(base_params, update_params), d, 2, xgb_model = init_model, verbose = 0)
    }
  ))
}

# One workload for each prediction type.
make_predict_workloads <- function(device, data = make_fault_data()) {
  train_model <- function(...) {
    params <- list(objective = "multi:softprob", device = "cpu", seed = 1, max_depth = 4, ...)
    if (identical(params$booster, "gblinear")) params$max_depth <- NULL
    xgb_train(params, make_fault_dmatrix(data, params), 2)
  }
  sparse <- as_sparse(data.matrix(data$x))
  cases <- c(
    lapply(stats::setNames(nm = c("prob", explain_types)), list, train_model(), data$x),
    lapply(c(linear = "prob", terms = "contrib"), list, train_model(booster = "gblinear"), data$x),
    list(sparse = list("margin", fit_booster(sparse, data$y, list(device = "cpu")), sparse))
  )
  lapply(cases, function(case) {
    function() predict(case[[2]], case[[3]], case[[1]], device = device, nthread = 2)
  })
}
