# The heuristics of xgb_fit() lose no signal that xgb_train() finds with its defaults.

# Functions of the features, each of which one heuristic could miss.
signals <- list(
  tail = function(x) 4 * (x$amount > qlnorm(0.992)),
  rare_value = function(x) 4 * (x$score == 50),
  level_slope = function(x) sign(x$a) * (-1)^as.integer(x$level),
  level_mean = function(x) cos(as.integer(x$level))
)

# The fields of an xgb_dmatrix whose optimal margin under `objective` increases with `margin`.
simulate_fields <- function(objective, margin) {
  noisy <- margin + rnorm(length(margin), sd = 0.1)
  switch(objective,
    "binary:logistic" = list(label = noisy > 0.5),
    "multi:softprob" = list(label = findInterval(noisy, c(-0.1, 0.5))),
    "count:poisson" = list(label = rpois(length(margin), 20 * exp(margin))),
    "reg:gamma" = list(label = exp(noisy)),
    "survival:cox" = list(label = exp(-noisy) * sample(c(1, 1, -1), length(margin), TRUE)),
    "survival:aft" = list(
      label_lower_bound = exp(noisy),
      label_upper_bound = exp(noisy) * sample(c(1, 1, Inf), length(margin), TRUE)
    ),
    "rank:ndcg" = list(label = noisy > 0.5, qid = (seq_along(margin) - 1) %/% 20),
    list(label = noisy)
  )
}

simulate_features <- function(row_count, signal) {
  x <- data.frame(a = rnorm(row_count), amount = rlnorm(row_count))
  if (startsWith(signal, "level")) {
    cbind(x, level = factor(sample(40, row_count, TRUE), 1:40))
  } else {
    cbind(x, score = sample(0:100, row_count, TRUE))
  }
}

# Compares the correlations of the two models' margins with the signal, on new rows.
expect_signal_kept <- function(objective, signal, row_count = 1600, has_weights = FALSE,
                               has_offset = FALSE, is_batched = FALSE, nrounds = NULL, ...) {
  withr::local_seed(1)
  x <- simulate_features(row_count, signal)
  offset <- if (has_offset) runif(row_count, -0.5, 0.5)
  fields <- simulate_fields(objective, signals[[signal]](x) + (offset %||% 0))
  fields$weight <- if (has_weights) rep(runif(row_count / 20, 1, 3), each = 20)
  fields$base_margin <- offset
  halves <- split(x, seq_len(row_count) > row_count / 2)
  source <- if (is_batched) xgb_batches(function(i) if (i <= 2) halves[[i]]) else x
  data <- do.call(xgb_dmatrix, c(list(source), fields))
  params <- list(objective = objective, seed = 1, nthread = 1, ...)
  test <- simulate_features(3000, signal)
  compute_correlation <- function(model) {
    margin <- as.matrix(predict(model, test, "margin", base_margin = if (has_offset) numeric(3000)))
    cor(margin[, ncol(margin)], signals[[signal]](test))
  }
  expected <- compute_correlation(xgb_train(params, data, nrounds %||% 100, verbose = 0))
  actual <- compute_correlation(xgb_fit(data, params = params, nrounds = nrounds, verbose = FALSE))
  label <- paste(objective, signal, row_count, nrounds)
  expect_gt(expected, 0.5, label = label)
  expect_gt(actual, expected - 0.1, label = label)
}

test_that("the signal is kept under each kind of objective, with weights and offsets", {
  tested <- c(
    "reg:squarederror", "binary:logistic", "count:poisson", "survival:cox", "reg:absoluteerror",
    "reg:gamma", "rank:ndcg", "multi:softprob", "survival:aft"
  )
  for (i in seq_along(tested)) {
    expect_signal_kept(
      tested[[i]], names(signals)[[i %% 4 + 1]],
      has_weights = i %% 3 == 0, has_offset = i %in% c(1, 3, 6, 9)
    )
  }
})

test_that("the signal is kept with a fixed `nrounds`, with DART and in batches", {
  for (signal in names(signals)) {
    expect_signal_kept("reg:squarederror", signal, nrounds = 10)
    expect_signal_kept("binary:logistic", signal, nrounds = 60, has_weights = TRUE)
  }
  expect_signal_kept("reg:squarederror", "tail", has_offset = TRUE, booster = "dart")
  expect_signal_kept("reg:squarederror", "level_slope", is_batched = TRUE)
  expect_signal_kept("count:poisson", "level_mean", has_offset = TRUE, booster = "gblinear")
})

test_that("the signal is kept on the path for large data", {
  rules <- replace(fit_config, c("large_rows", "max_rounds"), list(4000, 100))
  local_package_binding("fit_config", rules)
  expect_signal_kept("reg:squarederror", "level_slope", 4000, has_offset = TRUE)
  expect_signal_kept("binary:logistic", "rare_value", 4000, has_weights = TRUE)
})

test_that("a few rounds find the one relevant column of wide data", {
  withr::local_seed(1)
  x <- matrix(rnorm(100 * 2000), 100)
  model <- xgb_fit(x, sign(x[, 7]), nrounds = 3, seed = 1)
  expect_gt(cor(predict(model, x), sign(x[, 7])), 0.99)
})

test_that("small rates and proportions are fitted, whatever the scale of their weights", {
  withr::local_seed(1)
  x <- cbind(a = runif(1000))
  exposure <- runif(1000, 1e6, 2e6)
  rate <- rpois(1000, exposure * 1e-5 * ifelse(x > 0.5, 3, 1)) / exposure
  predict_rates <- function(y, objective) {
    model <- xgb_fit(x, y, weights = exposure, objective = objective, max_depth = 2, seed = 1)
    predict(model, cbind(a = c(0.25, 0.75)))
  }
  for (objective in c("count:poisson", "reg:tweedie", "reg:logistic")) {
    expect_equal(1e5 * predict_rates(rate, objective), c(1, 3), tolerance = 0.08, label = objective)
  }
  expect_equal(1e5 * (1 - predict_rates(1 - rate, "reg:logistic")), c(1, 3), tolerance = 0.08)
})

test_that("`scale_pos_weight` is cross-validated as the equivalent row weights", {
  withr::local_seed(1)
  x <- cbind(a = rnorm(800))
  y <- runif(800) < plogis(x[, 1] - 3)
  scaled <- xgb_fit(x, y, scale_pos_weight = 16, max_depth = 2, seed = 1)
  weighted <- xgb_fit(x, y, weights = ifelse(y, 16, 1), max_depth = 2, seed = 1)
  expect_equal(predict(scaled, x), predict(weighted, x))
  expect_identical(scaled$params$scale_pos_weight, 16)
  multi_target <- xgb_fit(
    x, cbind(u = y, v = x[, 1] > 1.5),
    objective = "binary:logistic", scale_pos_weight = 16, max_depth = 2, seed = 1
  )
  expect_identical(unique(multi_target$trials$metric), "auc")
})

test_that("every booster fits an intercept with an offset, and keeps it when saved", {
  withr::local_seed(1)
  x <- cbind(a = rnorm(500))
  offset <- log(runif(500, 1e4, 1e5))
  count <- rpois(500, 1e-4 * exp(offset + 0.3 * x[, 1]))
  data <- xgb_dmatrix(x, count, base_margin = offset)
  boosters <- list(list(), list(booster = "dart", rate_drop = 0.2), list(booster = "gblinear"))
  for (params in boosters) {
    model <- xgb_fit(data, params = params, objective = "count:poisson", nrounds = 10, seed = 1)
    expect_equal(sum(predict(model, data)), sum(count), tolerance = 0.03)
    loaded <- xgb_load(save_temp_model(model, "ubj", round_splits = TRUE))
    expect_identical(predict(loaded, data), predict(model, data))
  }
})
