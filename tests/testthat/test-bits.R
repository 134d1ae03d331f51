# Results that must be bit-identical on every platform. The data is generated with exact arithmetic,
# so any change comes from the core: a fused multiply-add, the system's exp(), or a new algorithm.
# Only a new algorithm justifies updating the hashes.

make_exact_data <- function(n = 500) {
  state <- 1
  draws <- matrix(nrow = n, vapply(seq_len(6 * n), FUN.VALUE = 0, function(i) {
    state <<- (state * 48271) %% 2147483647
    state %% 1024
  }))
  x <- data.frame(
    a = draws[, 1] / 64 - 8, b = replace(draws[, 2], draws[, 2] %% 7 == 0, NA), c = draws[, 3] %% 2,
    d = letters[draws[, 4] %% 11 + 1]
  )
  signal <- draws[, 1] + draws[, 2] * x$c + 80 * (draws[, 4] %% 11 %% 4) + draws[, 5]
  list(x = x, signal = signal, weight = 1 + draws[, 6] / 1024)
}

compute_hashes <- function(device) {
  data <- make_exact_data()
  cases <- list(
    squared = list(data$signal, alpha = 3, max_delta_step = 500, eval_metric = c("rmse", "mae")),
    logistic = list(
      data$signal > 1400,
      objective = "binary:logistic", subsample = 0.75, eval_metric = c("logloss", "auc")
    ),
    softmax = list(data$signal %/% 900, objective = "multi:softprob", colsample_bynode = 0.5)
  )
  vapply(cases, FUN.VALUE = c(model = "", output = ""), function(case) {
    d <- xgb_dmatrix(data$x, case[[1]], data$weight)
    params <- c(case[-1], max_depth = 4, seed = 1, device = device)
    model <- xgb_train(params, d, 12, list(d = d), verbose = 0)
    output <- c(predict(model, d, device = device), unlist(model$evaluation_log))
    hashes <- c(xgb_digest(model), cli::hash_raw_sha256(writeBin(output, raw(), endian = "little")))
    substr(hashes, 1, 16)
  })
}

golden_hashes <- cbind(
  squared = c(model = "fdecddaae94c20b4", output = "02a7f8b7bc213784"),
  logistic = c("94bdefd25a18e84e", "3805db52db8a66b8"),
  softmax = c("7090b076e3e89b50", "56c726ce5f029573")
)

test_that("small models match their golden hashes at every SIMD level", {
  for (simd in 0:2) {
    withr::local_options(steadyboost.tuning = list(simd = simd))
    expect_identical(compute_hashes("cpu"), golden_hashes)
  }
})

test_that("small models match their golden hashes on the GPU", {
  skip_without_gpu()
  expect_identical(compute_hashes("cuda"), golden_hashes)
})

get_relative_error <- function(object, expected) {
  max(abs(object / expected - 1))
}

test_that("exp() is accurate to a few ULP, and saturates", {
  transform_margin <- function(objective, margin) {
    model <- fit_booster(cbind(0:1), 0:1, list(objective = objective), nrounds = 0)
    predict(model, matrix(0, NROW(margin)), base_margin = margin)
  }
  margin <- c(seq(-689, 40, length.out = 20001), -10^-(1:20), 10^-(1:20))
  expect_lt(
    get_relative_error(transform_margin("binary:logistic", margin), 1 / (1 + exp(-margin))), 1e-15
  )
  expect_lt(
    get_relative_error(transform_margin("multi:softprob", cbind(0, margin))[, 2], plogis(margin)),
    1e-15
  )
  expect_identical(transform_margin("binary:logistic", c(0, 800, 1e100)), c(0.5, 1, 1))
  expect_lt(max(transform_margin("binary:logistic", c(-800, -1e100))), 1e-299)
  expect_equal(transform_margin("multi:softprob", cbind(1e100, c(1e100, -1e100))), rbind(0.5, 1:0))
})

test_that("log() is accurate to a few ULP, and the loss is bounded", {
  evaluate_logloss <- function(p) {
    sets <- lapply(p, function(p) xgb_dmatrix(cbind(0), 1, base_margin = p))
    names(sets) <- seq_along(p)
    model <- xgb_train(list(eta = 0, eval_metric = "logloss"), sets[[1]], 1, sets, verbose = 0)
    unlist(model$evaluation_log[-1], use.names = FALSE)
  }
  p <- c(10^-seq(0.1, 15, length.out = 60), 1 - 2^-(1:50), sqrt(0.5) + c(-1e-16, 0, 1e-16))
  expect_lt(get_relative_error(evaluate_logloss(p), -log(p)), 1e-15)
  expect_equal(evaluate_logloss(c(1, 0)), c(0, -log(1e-16)))
})

# One hash of the predictions and logs of every objective, cycling through the growth modes.
hash_all_objectives <- function(device) {
  data <- make_exact_data()
  grade <- data$signal %/% 900
  time <- 1 + data$signal %/% 64
  modes <- list(
    list(), list(booster = "dart", rate_drop = 0.25),
    list(max_leaves = 6, grow_policy = "lossguide"),
    list(monotone_constraints = c(a = 1)), list(multi_strategy = "multi_output_tree")
  )
  modes <- rep_len(modes, length(objectives))
  parts <- Map(names(objectives), modes, f = function(objective, mode) {
    fields <- switch(get_loss(objective),
      logistic = ,
      hinge = list(label = grade > 1),
      softmax = list(label = grade),
      rank_map = list(label = grade > 1, group = rep(25, 20)),
      rank_pairwise = ,
      rank_ndcg = list(label = grade, group = rep(25, 20)),
      cox = list(label = time * (2 * data$x$c - 1)),
      aft = list(label_lower_bound = time, label_upper_bound = time * c(1, 2, Inf, 1)),
      list(label = time)
    )
    d <- do.call(xgb_dmatrix, c(list(data$x), fields))
    params <- c(
      get_task_params(objective), mode,
      list(eval_metric = get_task_metrics(objective), seed = 1, device = device)
    )
    model <- xgb_train(params, d, 4, list(d = d), verbose = 0)
    c(predict(model, d, device = device), unlist(model$evaluation_log))
  })
  substr(cli::hash_raw_sha256(writeBin(unname(unlist(parts)), raw(), endian = "little")), 1, 16)
}

test_that("every objective and metric matches its golden hash, on each device", {
  for (device in list_devices()) {
    expect_identical(hash_all_objectives(device), "2e40946a1bc1313d")
  }
})
