# Seeded random configurations: data, fields and parameters. To reproduce a failure, call
# `draw_config(seed)` with the seed in its message.

get_config_seeds <- function() {
  seq_len(as.integer(Sys.getenv("STEADYBOOST_CONFIGS", "25")))
}

sample_one <- function(choices, prob = NULL) {
  choices[[sample.int(length(choices), 1, prob = prob)]]
}

draw_bernoulli <- function(p) {
  runif(1) < p
}

# One of `choices` with probability `p`, and otherwise NULL.
sample_or_null <- function(p, choices) {
  if (draw_bernoulli(p)) sample_one(choices)
}

draw_log_uniform <- function(low, high) {
  round(exp(runif(1, log(low), log(high))))
}

draw_numbers <- function(n) {
  kinds <- c(normal = 6, few = 3, binary = 2, skewed = 2, zeros = 2, close = 1, constant = 1)
  x <- switch(sample_one(names(kinds), kinds),
    normal = runif(n) - runif(n),
    few = sample.int(sample_one(c(3, 12, 255, 256, 257)), n, TRUE) - 2,
    binary = as.numeric(runif(n) < 0.2),
    skewed = 1 / runif(n)^2,
    zeros = (runif(n) - 0.3) * (runif(n) < 0.05),
    close = 1.7e9 + sample.int(600, n, TRUE),
    constant = rep(sample_one(c(0, 7)), n)
  )
  if (draw_bernoulli(0.1)) {
    x[sample.int(n, 2, TRUE)] <- c(Inf, -Inf)
  }
  x
}

draw_column <- function(n) {
  switch(sample_one(c("numbers", "factor", "ordered", "integer"), c(5, 3, 1, 1)),
    numbers = draw_numbers(n),
    factor = draw_factor(n, sample_one(c(2, 3, 4, 7, 30, 100, 255, 256, 257, 700, 3000))),
    ordered = as.ordered(draw_factor(n, sample_one(c(2, 5, 300)))),
    integer = sample.int(40, n, TRUE)
  )
}

# The first rows hold every level, so training sees exactly `n_levels` if it has the rows.
draw_factor <- function(n, n_levels) {
  codes <- c(sample.int(n_levels), ceiling(n_levels * runif(n)^2))[seq_len(n)]
  structure(as.integer(codes), levels = paste0("L", seq_len(n_levels)), class = "factor")
}

# Some columns get missing values only after the first `n_train` rows.
insert_missing <- function(x, n_train) {
  fraction <- sample_one(c(0, 0.02, 0.3, 0.995, 1), c(10, 4, 4, 1, 0.3))
  if (fraction > 0) {
    x[runif(length(x)) < fraction] <- NA
  }
  x[n_train + which(runif(length(x) - n_train) < 0.1)] <- NA
  x
}

draw_sparse <- function(n, p, n_train) {
  density <- pmin(sample_one(c(0.3, 3, 10)) / p * rexp(p), 1)
  density[seq_len(min(p, 2))] <- sample_one(c(0.1, 0.5, 1))
  rows <- lapply(ceiling(density * n), function(k) sort.int(sample.int(n, k), method = "radix"))
  i <- unlist(rows)
  j <- rep(seq_len(p), lengths(rows))
  is_binary <- runif(p) < sample_one(c(0, 0.5, 1))
  x <- ifelse(is_binary[j], 1, round(rnorm(length(i)), sample_one(c(0, 1, 8))))
  x[runif(length(x)) < ifelse(i > n_train, 0.05, sample_one(c(0, 0, 0.1)))] <- NA
  Matrix::sparseMatrix(i, j, x = x, dims = c(n, p))
}

draw_features <- function(format, n, p, n_train) {
  if (format == "sparse") {
    return(draw_sparse(n, p, n_train))
  }
  draw <- if (format == "matrix") draw_numbers else draw_column
  columns <- lapply(seq_len(p), function(j) insert_missing(draw(n), n_train))
  names(columns) <- paste0("x", seq_len(p))
  if (format == "matrix") do.call(cbind, columns) else list2DF(columns)
}

# Gaussian noise plus the sine of a few columns.
draw_signal <- function(x) {
  signal <- rnorm(nrow(x), sd = 0.5)
  for (j in unique(c(1, sample.int(ncol(x), 4, TRUE)))) {
    values <- as.numeric(x[, j])
    values[!is.finite(values)] <- 1
    signal <- signal + sin(2 * values)
  }
  signal
}

draw_fields <- function(signal, objective, n_classes, query_starts) {
  n <- length(signal)
  fields <- make_task_fields(objective, signal, n_classes, query_starts)
  fraction <- rank(signal, ties.method = "first") / (n + 1)
  if (objective %in% c("reg:squarederror", "reg:absoluteerror", "reg:pseudohubererror")) {
    kind <- sample_one(c("unchanged", "heavy_tailed", "outlier", "tiny"), c(3, 2, 2, 1))
    fields$label <- switch(kind,
      unchanged = signal,
      heavy_tailed = signal + rt(n, df = 1),
      outlier = replace(signal, 1, 1e9),
      tiny = signal * 1e-7
    )
  } else if (objective == "binary:logistic") {
    fields$label <- as.numeric(fraction > sample_one(c(0.5, 0.5, 0.9, 0.995)))
  } else if (startsWith(objective, "multi")) {
    fields$label <- floor(fraction^sample_one(c(1, 3)) * n_classes)
  }
  fields
}

# The first and last rows have nonzero weight, so that both data sets have a positive weight sum.
draw_weights <- function(n) {
  switch(sample_one(c("none", "uniform", "zeros", "wide"), c(4, 2, 2, 2)),
    none = NULL,
    uniform = runif(n, 1, 3),
    zeros = replace(sample(0:3, n, TRUE), c(1, n), 1),
    wide = 10^runif(n, 0, 6)
  )
}

draw_params <- function(objective, n_classes) {
  is_softmax <- startsWith(objective, "multi")
  metrics <- get_task_metrics(objective)
  params <- list(
    objective = objective,
    num_class = if (is_softmax) n_classes,
    eval_metric = sample(metrics, sample.int(min(length(metrics), 3), 1)),
    seed = sample.int(1e6, 1),
    eta = sample_or_null(0.5, c(0.05, 0.5, 1)),
    max_depth = sample_one(c(1, 2, 3, 4, 6, 6, 6, 8, 10, 12)),
    max_bin = sample_or_null(0.5, c(2, 3, 16, 17, 64, 255, 257, 600, 2000)),
    min_child_weight = sample_or_null(0.5, c(0, 0, 0.1, 10)),
    min_child_rows = sample_or_null(0.3, c(0, 2, 5, 50)),
    lambda = sample_or_null(0.4, c(0, 0, 0.1, 20)),
    alpha = sample_or_null(0.25, c(0.01, 1)),
    gamma = sample_or_null(0.2, c(0.01, 1)),
    max_delta_step = sample_or_null(0.25, c(0.1, 0.7)),
    subsample = sample_or_null(0.4, c(0.1, 0.5, 0.9)),
    colsample_bytree = sample_or_null(0.3, c(0.2, 0.7)),
    colsample_bylevel = sample_or_null(0.25, c(0.3, 0.8)),
    colsample_bynode = sample_or_null(0.25, c(0.3, 0.8)),
    max_cat_to_onehot = sample_or_null(0.4, c(1, 10, 300, 5000)),
    max_cat_threshold = sample_or_null(0.4, c(1, 4, 1000)),
    max_cached_hist_node = sample_or_null(0.3, c(0, 1)),
    scale_pos_weight = if (endsWith(objective, "logistic")) sample_or_null(0.3, c(0.5, 20)),
    base_score = sample_or_null(0.15, c(0.2, 0.5))
  )
  Filter(Negate(is.null), params)
}

draw_dimensions <- function(format) {
  size <- sample_one(c("tiny", "small", "tall"), c(1, 6, 3))
  n_rows <- switch(size,
    tiny = sample_one(c(1, 2, 3, 9)),
    small = draw_log_uniform(30, 5000),
    tall = draw_log_uniform(10000, 40000)
  )
  n_columns <- if (format == "sparse" && draw_bernoulli(0.4)) {
    draw_log_uniform(1000, 3000)
  } else {
    min(sample_one(c(draw_log_uniform(1, 12), draw_log_uniform(12, 150))), ceiling(6e5 / n_rows))
  }
  c(n_rows, n_columns)
}

# Seeds cycle through every objective, and then repeat the common ones.
select_objective <- function(seed) {
  common <- c("reg:squarederror", "binary:logistic", "multi:softprob")
  c(names(objectives), common, common[1:2])[[(seed - 1) %% 25 + 1]]
}

# The fields and parameters for the rows of `x`, of which the first `n_train` are training rows.
draw_task <- function(objective, x, n_train) {
  n <- nrow(x)
  n_classes <- if (startsWith(objective, "multi")) sample_one(
    c(2, 3, 3, 5, if (n < 3000) 11)
  ) else 1
  n_targets <- if (objective %in% target_objectives) sample_one(1:3, c(4, 1, 1)) else 1
  query_starts <- sort(unique(c(1, n_train + 1, which(runif(n) < sample_one(c(0.5, 0.05, 0.005))))))
  targets <- lapply(seq_len(n_targets), function(k) {
    draw_fields(draw_signal(x), objective, n_classes, query_starts)
  })
  fields <- targets[[1]]
  if (n_targets > 1) {
    fields$label <- do.call(cbind, lapply(targets, `[[`, "label"))
  }
  is_ordered <- if (is.data.frame(x)) {
    !vapply(x, function(v) identical(class(v), "factor"), NA)
  } else {
    rep(TRUE, ncol(x))
  }
  params <- Filter(Negate(is.null), c(
    draw_params(objective, n_classes), draw_objective_params(objective),
    draw_growth_params(unname(is_ordered))
  ))
  n_outputs <- max(n_classes, n_targets, length(get_alphas(params)))
  fields$weight <- draw_weights(n)
  if (!is.null(fields$qid) && !is.null(fields$weight)) {
    fields$weight <- fields$weight[query_starts][fields$qid]
    fields$weight[fields$qid %in% range(fields$qid)] <- 1
  }
  fields$base_margin <- if (draw_bernoulli(0.2)) matrix(rnorm(n * n_outputs), n)
  if (objective == "reg:squarederror" && draw_bernoulli(0.3)) {
    params <- c(params, objective = compute_custom_gradient)
  }
  list(fields = Filter(length, fields), params = params, n_outputs = n_outputs)
}

draw_config <- function(seed) {
  withr::local_seed(seed)
  format <- sample_one(
    c("matrix", "frame", if (requireNamespace("Matrix", quietly = TRUE)) "sparse")
  )
  shape <- draw_dimensions(format)
  n_train <- shape[[1]]
  n <- n_train + draw_log_uniform(1, n_train / 2 + 50)
  x <- draw_features(format, n, shape[[2]], n_train)
  task <- draw_task(select_objective(seed), x, n_train)
  shared <- list(
    missing = if (draw_bernoulli(if (format == "sparse") 0.4 else 0.1)) 0 else NA,
    feature_weights = if (draw_bernoulli(0.2)) c(1, sample(0:3, ncol(x) - 1, TRUE))
  )
  get_dataset <- function(rows) {
    c(list(data = x[rows, , drop = FALSE]), lapply(task$fields, take_rows, rows), shared)
  }
  config <- list(
    seed = seed,
    sets = list(train = get_dataset(seq_len(n_train)), test = get_dataset(seq(n_train + 1, n))),
    params = task$params,
    nrounds = sample_one(if (n_train * task$n_outputs > 10000) 2:3 else 2:7),
    evals = sample_one(list(NULL, "train", "test", c("train", "test")), c(1, 1, 1, 5)),
    page_rows = pmax(ceiling(n_train / c(sample_one(2:4), sample_one(5:20))), 1)
  )
  if (n_train < 1000 && draw_bernoulli(0.15)) {
    config$params$tree_method <- "exact"
    config$params$max_bin <- NULL
  }
  if (!is.null(config$params$subsample) && seed %% 2 == 0) {
    config$params$sampling_method <- "gradient_based"
  }
  # The AUC of a single-class data set is undefined, so it cannot be the stopping metric.
  if (length(config$evals) > 0 && !any(c("auc", "aucpr") %in% config$params$eval_metric)) {
    config$early_stopping_rounds <- sample_or_null(0.4, 1:2)
  }
  config
}

# Trains and predicts with new xgb_dmatrix objects, so that binning also runs under the arguments.
run_config <- function(config, device = "cpu", nthread = 2, simd = 2L, page_rows = NULL) {
  withr::local_options(
    steadyboost.tuning = list(simd = simd, page_rows = page_rows, all_threads = TRUE)
  )
  dmatrices <- lapply(config$sets, do.call, what = xgb_dmatrix)
  withCallingHandlers(
    {
      model <- xgb_train(
        c(config$params, list(device = device, nthread = nthread)), dmatrices$train, config$nrounds,
        evals = dmatrices[config$evals], early_stopping_rounds = config$early_stopping_rounds,
        verbose = 0
      )
      is_raw <- model$params$objective %in% c("multi:softmax", "binary:logitraw")
      predict_all <- function(...) {
        lapply(dmatrices, predict, object = model, device = device, nthread = nthread, ...)
      }
      list(
        digest = xgb_digest(model),
        trees = model$trees,
        state = model[c("dart", "position_bias")],
        evaluation_log = model$evaluation_log,
        margin = predict_all(type = "margin"),
        response = predict_all(),
        last_response = predict_all(
          type = if (is_raw) "prob" else "response", rounds = model$nrounds
        )
      )
    },
    steadyboost_warning_levels = function(w) invokeRestart("muffleWarning"),
    error = function(e) stop(sprintf("Seed %d: %s", config$seed, conditionMessage(e)))
  )
}

expect_same_run <- function(config, reference, ...) {
  same <- mapply(identical, run_config(config, ...), reference, MoreArgs = list(num.eq = FALSE))
  settings <- unlist(list(...))
  testthat::expect(all(same), sprintf(
    "Seed %d with %s differs in: %s.",
    config$seed, toString(paste(names(settings), "=", settings)), toString(names(which(!same)))
  ))
}

# The log is computed from the training margins, and predictions from the finished trees.
expect_log_matches <- function(config, run) {
  for (name in config$evals) {
    set <- config$sets[[name]]
    for (metric in config$params$eval_metric) {
      column <- paste0(name, "_", gsub("-", "_", metric))
      response <- run$last_response[[name]]
      if (config$params$objective == "binary:logitraw" && !is.matrix(set$label)) {
        response <- response[, 2]
      }
      testthat::expect_equal(
        run$evaluation_log[[column]][[nrow(run$evaluation_log)]],
        compute_metric(metric, response, set[["label"]], set$weight, c(config$params, set)),
        tolerance = 1e-9, label = sprintf("Seed %d: the last %s", config$seed, column)
      )
    }
  }
}

# The limit that the `message` of a memory error reports as sufficient.
parse_required_bytes <- function(message) {
  as.numeric(sub(".*at least ([0-9]+) bytes.*", "\\1", message))
}

# Approximately the smallest value of the memory limit `name` that xgb_plan() accepts.
find_min_limit <- function(params, d, name, evals = list()) {
  limit <- 1000
  repeat {
    params[[name]] <- limit
    plan <- tryCatch(xgb_plan(params, d, evals), steadyboost_error_memory = conditionMessage)
    if (!is.character(plan)) {
      return(limit)
    }
    limit <- 1.08 * max(limit, parse_required_bytes(plan))
  }
}
