# Each objective and way of growing, timed beside XGBoost on the `dense` features.
#
#   Rscript bench/models.R [device=cuda] [threads=N] [rows=N] [only=cox,dart] [xgboost_lib=PATH]
#
# "Whole" is from the matrix to the model, and "round" the time of each round after the first. The
# loss is the objective's own metric on the last tenth of the rows, as each library reports it.

bench_directory <- dirname(sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)))
for (file in c("options.R", "workloads.R", "measure.R", "tasks.R")) {
  source(file.path(bench_directory, file))
}

device <- get_option("device", "cpu")
threads <- as.integer(get_option("threads", parallel::detectCores()))
n_rows <- as.numeric(get_option("rows", if (device == "cpu") 2e5 else 2e6))
nrounds <- as.integer(get_option("rounds", 50))
set.seed(1)
x <- draw_uniform_matrix(n_rows, 50)
z <- compute_signal(x)
noise <- rnorm(n_rows)

make_case <- function(
  objective,
  ...,
  fields = make_task_fields(objective, z, noise),
  rounds = nrounds,
  features = x,
  has_evals = FALSE,
  cpu_only = FALSE
) {
  list(
    params = list(objective = objective, ...),
    fields = fields,
    rounds = rounds,
    x = features,
    has_evals = has_evals,
    cpu_only = cpu_only
  )
}

make_binary_case <- function(...) make_case("binary:logistic", ...)
draw_targets <- function() {
  list(label = sapply(1:4, function(k) z * k / 4 + x[, 30 + k] + rnorm(n_rows)))
}
make_logistic_objective <- function(read) {
  function(preds, dtrain) {
    p <- 1 / (1 + exp(-preds))
    list(grad = p - read(dtrain, "label"), hess = p * (1 - p))
  }
}

cases <- list(
  squaredlog = function() make_case("reg:squaredlogerror"),
  pseudohuber = function() make_case("reg:pseudohubererror"),
  absolute = function() make_case("reg:absoluteerror"),
  quantile = function() {
    make_case("reg:quantileerror", quantile_alpha = c(0.1, 0.5, 0.9), rounds = nrounds / 2)
  },
  expectile = function() make_case("reg:expectileerror", expectile_alpha = 0.8),
  gamma = function() make_case("reg:gamma"),
  tweedie = function() make_case("reg:tweedie"),
  poisson = function() make_case("count:poisson"),
  logitraw = function() make_case("binary:logitraw", eval_metric = "auc"),
  hinge = function() make_case("binary:hinge"),
  pairwise = function() make_case("rank:pairwise"),
  ndcg = function() make_case("rank:ndcg"),
  map = function() make_case("rank:map"),
  mean_pairs = function() {
    make_case("rank:ndcg", lambdarank_pair_method = "mean", lambdarank_num_pair_per_sample = 4)
  },
  unbiased = function() {
    make_case("rank:ndcg", lambdarank_unbiased = 1, fields = make_task_fields("rank:map", z, noise))
  },
  cox = function() make_case("survival:cox"),
  aft = function() make_case("survival:aft"),
  custom = function() c(make_binary_case(), custom = TRUE),
  metrics = function() {
    make_binary_case(eval_metric = c("error", "auc", "aucpr", "logloss"), has_evals = TRUE)
  },
  rank_metrics = function() {
    make_case("rank:map", eval_metric = c("pre@5", "map", "ndcg@10"), has_evals = TRUE)
  },
  lossguide = function() {
    make_binary_case(grow_policy = "lossguide", max_leaves = 255, max_depth = 0)
  },
  monotone = function() {
    make_binary_case(monotone_constraints = replace(numeric(50), 6:25, (-1)^(6:25)))
  },
  interaction = function() make_binary_case(interaction_constraints = list(0:4, 5:24, 25:49)),
  feature_weights = function() {
    make_binary_case(
      colsample_bynode = 0.3,
      fields = c(make_binary_case()$fields, list(feature_weights = rep(c(3, 1), each = 25)))
    )
  },
  forest = function() {
    make_binary_case(
      num_parallel_tree = 10,
      subsample = 0.6,
      colsample_bynode = 0.5,
      rounds = nrounds / 10
    )
  },
  dart = function() make_binary_case(booster = "dart", rate_drop = 0.1),
  approx = function() make_binary_case(tree_method = "approx", rounds = nrounds / 5),
  exact = function() {
    make_binary_case(
      tree_method = "exact",
      features = round(x, 3),
      rounds = nrounds / 5,
      cpu_only = TRUE
    )
  },
  exact_distinct = function() {
    rows <- seq_len(min(n_rows, 2e4))
    make_binary_case(
      tree_method = "exact",
      features = x[rows, ],
      fields = lapply(make_binary_case()$fields, `[`, rows),
      cpu_only = TRUE
    )
  },
  targets = function() make_case("reg:squarederror", fields = draw_targets(), rounds = nrounds / 2),
  vector_leaves = function() {
    make_case(
      "reg:squarederror",
      multi_strategy = "multi_output_tree",
      fields = draw_targets(),
      rounds = nrounds / 2
    )
  }
)

libraries <- list(
  our_result = list(
    data = steadyboost::xgb_dmatrix,
    train = steadyboost::xgb_train,
    info = steadyboost::xgb_info,
    cv = steadyboost::xgb_cv,
    log = function(model) model$evaluation_log
  ),
  xgboost = list(
    data = xgboost::xgb.DMatrix,
    train = xgboost::xgb.train,
    info = xgboost::getinfo,
    cv = xgboost::xgb.cv,
    log = function(model) attr(model, "evaluation_log")
  )
)

# The training and the held-out rows.
split_case <- function(case) {
  n <- nrow(case$x)
  lapply(list(seq_len(0.9 * n), seq(0.9 * n + 1, n)), function(rows) {
    c(list(data = case$x[rows, ], nthread = threads), subset_fields(case$fields, rows))
  })
}

time_case <- function(library, case, parts) {
  params <- c(case$params, eta = 0.1, device = device, nthread = threads, seed = 1)
  if (isTRUE(case$custom)) {
    params[c("objective", "base_score")] <- list(make_logistic_objective(library$info), 0)
  }
  data <- NULL
  test <- do.call(library$data, parts[[2]])
  train <- function(n, evals = if (case$has_evals) list(train = data, test = test) else list()) {
    suppressWarnings(library$train(params, data, n, evals = evals, verbose = 0))
  }
  # R's collections can outlast a whole fit on a GPU.
  time_median <- function(run) measure_median(run, 0.6)
  whole <- time_median(function() {
    data <<- do.call(library$data, parts[[1]])
    train(case$rounds)
  })
  one <- measure_median(function() train(1), 0.3)
  model <- NULL
  all <- time_median(function() model <<- train(case$rounds))
  log <- if (case$has_evals) library$log(model)
  if (get_option("loss", "no") == "yes" && is.null(log)) {
    log <- library$log(train(case$rounds, list(test = test)))
  }
  c(
    whole = whole,
    round_ms = 1000 * (all - one) / (case$rounds - 1),
    loss = if (is.null(log)) NA else log[[ncol(log)]][[nrow(log)]]
  )
}

print_row <- function(name, our_result, peer_result) {
  cat(sprintf(
    "%-16s whole %6.2f s %6.2f s %5.1fx   round %7.2f ms %7.2f ms %5.1fx   loss %.4f %.4f\n",
    name,
    our_result[[1]],
    peer_result[[1]],
    peer_result[[1]] / our_result[[1]],
    our_result[[2]],
    peer_result[[2]],
    peer_result[[2]] / our_result[[2]],
    our_result[3],
    peer_result[3]
  ))
}

time_cv <- function(library) {
  params <- list(
    objective = "binary:logistic",
    eta = 0.1,
    device = device,
    nthread = threads,
    seed = 1
  )
  log <- NULL
  whole <- measure_seconds({
    data <- library$data(x, label = make_binary_case()$fields$label, nthread = threads)
    log <- library$cv(
      params,
      data,
      nrounds,
      nfold = 5,
      prediction = TRUE,
      verbose = 0
    )$evaluation_log
  })
  c(whole, 1000 * whole / nrounds, log$test_logloss_mean[[nrounds]])
}

time_lightgbm <- function(case, parts) {
  params <- list(
    objective = "binary",
    learning_rate = 0.1,
    num_leaves = 255,
    min_data_in_leaf = 1,
    min_sum_hessian_in_leaf = 1,
    lambda_l2 = 1,
    num_threads = threads,
    verbosity = -1
  )
  data <- lightgbm::lgb.Dataset(parts[[1]]$data, label = parts[[1]]$label, params = params)
  model <- NULL
  train <- function(n) measure_seconds(model <<- lightgbm::lgb.train(params, data, n, verbose = -1))
  whole <- train(case$rounds)
  one <- train(1)
  round_ms <- 1000 * (train(case$rounds) - one) / (case$rounds - 1)
  p <- predict(model, parts[[2]]$data)
  c(whole, round_ms, -mean(log(ifelse(parts[[2]]$label == 1, p, 1 - p))))
}

for (library in libraries) {
  library$train(list(device = device), library$data(x[1:200, ], label = z[1:200]), 2, verbose = 0)
}
cat(sprintf("%.0f x 50 on %s: ours, then XGBoost's\n", n_rows, device))
for (name in get_option("only", c(names(cases), "cv"))) {
  if (name == "cv") {
    print_row(name, time_cv(libraries$our_result), time_cv(libraries$xgboost))
    next
  }
  made <- cases[[name]]()
  if (made$cpu_only && device != "cpu") {
    next
  }
  parts <- split_case(made)
  our_result <- time_case(libraries$our_result, made, parts)
  # An XGBoost that lacks a feature has no result.
  print_row(
    name,
    our_result,
    tryCatch(time_case(libraries$xgboost, made, parts), error = function(e) rep(NA, 3))
  )
  if (name == "custom") {
    pairs <- make_logistic_objective(function(...) parts[[1]]$label)
    alone <- measure_seconds(
      for (i in seq_len(nrounds)) {
        pairs(parts[[1]]$label + 0, NULL)
      }
    )
    cat(sprintf("  the R function alone, on fresh margins: %.2f ms\n", 1000 * alone / nrounds))
  }
  if (name == "lossguide" && device == "cpu" && nzchar(system.file(package = "lightgbm"))) {
    print_row("  and LightGBM", our_result, time_lightgbm(made, parts))
  }
}
