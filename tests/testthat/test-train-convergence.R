# Every objective converges with default parameters, for any label scale and any `base_margin`.

row_count <- 400
features <- withr::with_seed(1, cbind(sample(0:7, row_count, TRUE) / 7, rep(0:1, row_count / 2)))
signal <- (2 * features[, 1] + features[, 2]) / 3
noise <- withr::with_seed(2, rnorm(row_count, sd = 0.05))

make_aft_params <- function(distribution, scale = 1) {
  list(
    objective = "survival:aft", aft_loss_distribution = distribution,
    aft_loss_distribution_scale = scale
  )
}
log_link_params <- c(
  lapply(c("reg:gamma", "reg:tweedie", "count:poisson"), get_task_params),
  lapply(c("normal", "logistic", "extreme"), make_aft_params),
  list(make_aft_params("extreme", 0.2), list(objective = "reg:tweedie", tweedie_variance_power = 1))
)
identity_link_params <- c(
  lapply(c("reg:squarederror", "reg:squaredlogerror"), get_task_params),
  lapply(c("reg:pseudohubererror", "reg:absoluteerror"), get_task_params),
  list(
    list(objective = "reg:quantileerror", quantile_alpha = 0.7),
    list(objective = "reg:expectileerror", expectile_alpha = 0.7)
  )
)

# The training margins, which must be identical on all devices.
fit_margins <- function(params, label, base_margin = NULL, nrounds = 100) {
  fields <- if (params$objective == "survival:aft") {
    list(label_lower_bound = label, label_upper_bound = label)
  } else {
    list(label = label)
  }
  if (length(base_margin) == 1) base_margin <- rep(base_margin, row_count)
  data <- do.call(xgb_dmatrix, c(list(features, base_margin = base_margin), fields))
  margins <- lapply(list_devices(), function(device) {
    model <- xgb_train(c(params, device = device, nthread = 1, seed = 1), data, nrounds)
    predict(model, data, type = "margin")
  })
  for (other in margins[-1]) testthat::expect_identical(other, margins[[1]])
  margins[[1]]
}

# Checks all rows except the first, which may be an outlier, and those with the same features.
expect_small_errors <- function(errors, tolerance, params, case) {
  testthat::expect_lt(
    max(abs(errors)[signal != signal[[1]]]), tolerance,
    label = sprintf("The error of %s with %s", toString(params), case)
  )
}

test_that("log-link trees converge for any label scale and offset", {
  cases <- list(
    "tiny labels" = list(truth = signal - 30), "huge labels" = list(truth = signal + 30),
    "heavy tails" = list(truth = 20 * signal), "an outlier" = list(outlier = 1e12),
    "a high offset" = list(offset = 40), "a low offset" = list(offset = -40),
    "offsets on both sides" = list(offset = 30 * features[, 2] - 15)
  )
  for (params in log_link_params) {
    for (name in names(cases)) {
      case <- cases[[name]]
      truth <- case$truth %||% (1 + signal)
      label <- exp(truth + noise)
      label[[1]] <- case$outlier %||% label[[1]]
      for (booster in c("gbtree", "dart")) {
        margins <- fit_margins(c(params, booster = booster), label, case$offset)
        expect_small_errors(margins - truth, 0.1, c(params, booster), name)
      }
    }
  }
})

test_that("identity-link trees converge for any label scale and offset", {
  cases <- list(
    "tiny labels" = list(truth = 1e-12 * (1 + signal)),
    "huge labels" = list(truth = 1e12 * (1 + signal)), "heavy tails" = list(truth = 1e5^signal),
    "an outlier" = list(outlier = 1e9), "a high offset" = list(offset = 1e6),
    "a low offset" = list(offset = -1e6)
  )
  for (params in identity_link_params) {
    for (name in names(cases)) {
      case <- cases[[name]]
      truth <- case$truth %||% (1 + signal)
      label <- truth * exp(noise)
      label[[1]] <- case$outlier %||% label[[1]]
      for (booster in c("gbtree", "dart")) {
        margins <- fit_margins(c(params, booster = booster), label, case$offset)
        expect_small_errors(margins / truth - 1, 0.15, c(params, booster), name)
      }
    }
  }
})

test_that("pseudo-Huber trees respect `min_child_weight` under contaminated noise", {
  withr::local_seed(1)
  label <- 10 + signal + ifelse(runif(row_count) < 0.2, 1000, 1) * rnorm(row_count)
  data <- xgb_dmatrix(cbind(features, runif(row_count)), label)
  model <- xgb_train(list(objective = "reg:pseudohubererror", nthread = 1), data, 20)
  expect_gte(min(model$trees$cover), 0.99)
})

test_that("DART resolves rare labels next to an outlier as gbtree does", {
  label <- c(1e18, 5, 5, numeric(20000))
  data <- xgb_dmatrix(cbind(label > 5, label == 5) + 0, label)
  predictions <- lapply(c("gbtree", "dart"), function(booster) {
    predict(xgb_train(list(booster = booster, base_score = 0, nthread = 1), data, 50), data)[[2]]
  })
  expect_gt(predictions[[1]], 2)
  expect_equal(predictions[[2]], predictions[[1]])
})

test_that("the linear booster converges for any label scale and offset", {
  cases <- list(c(1e-30, 0), c(1e30, 0), c(1, 3), c(1, -3), c(1, 60), c(1, -60))
  for (case in cases) {
    for (params in log_link_params) {
      truth <- log(case[[1]]) + 3 * signal
      margins <- fit_margins(c(params, booster = "gblinear"), exp(truth + noise), case[[2]], 300)
      expect_small_errors(margins - truth, 0.05, params, toString(case))
    }
  }
  for (offset in c(-1e9, 1e9)) {
    for (params in identity_link_params) {
      margins <- fit_margins(c(params, booster = "gblinear"), 1 + signal + noise, offset, 500)
      expect_small_errors(margins - 1 - signal, 0.1, params, offset)
    }
  }
})

test_that("classifiers and Cox models reach the same loss from any offset", {
  latent <- 4 * signal - 2 + withr::with_seed(3, rlogis(row_count))
  binary <- as.numeric(latent > 0)
  classes <- findInterval(latent, c(-1, 1))
  times <- exp(-latent)
  tasks <- list(
    "binary:logistic" = list(binary, function(m) compute_metric("logloss", plogis(m), binary)),
    "binary:hinge" = list(binary, function(m) mean(pmax(1 - (2 * binary - 1) * m, 0))),
    "multi:softprob" = list(
      classes, function(m) compute_metric("mlogloss", exp(m) / rowSums(exp(m)), classes)
    ),
    "survival:cox" = list(
      times, function(m) compute_cox_loss(m - mean(m), times, rep(1, row_count))
    )
  )
  for (objective in names(tasks)) {
    for (booster in c("gbtree", "dart", "gblinear")) {
      compute_loss <- function(offset) {
        if (objective == "multi:softprob") offset <- cbind(rep_len(offset, row_count), 0, 0)
        params <- list(objective = objective, booster = booster)
        nrounds <- if (booster == "gblinear") 300 else 100
        tasks[[objective]][[2]](fit_margins(params, tasks[[objective]][[1]], offset, nrounds))
      }
      expected <- compute_loss(0)
      for (offset in list(-40, -7, 4, 40, c(-6, 6), c(15, -15))) {
        expect_lt(
          compute_loss(rep_len(offset, row_count)), 1.08 * expected,
          label = paste(objective, booster, toString(offset))
        )
      }
    }
  }
})

test_that("with dropout, log-link margins stay near labels that span 9 orders of magnitude", {
  for (params in log_link_params) {
    dart <- c(params, booster = "dart", rate_drop = 0.01)
    margins <- fit_margins(dart, exp(20 * signal + noise))
    expect_small_errors(margins - 20 * signal, 2, params, "dropout")
  }
})

test_that("an explicit `max_delta_step` bounds every leaf, however large the residuals", {
  for (objective in c("count:poisson", "reg:gamma", "reg:tweedie")) {
    params <- list(objective = objective, max_delta_step = 0.5)
    margins <- fit_margins(params, exp(signal), -20, nrounds = 1)
    expect_equal(margins, rep(-20 + 0.3 * 0.5, row_count))
  }
})

test_that("training with step size safeguards continues bit-identically", {
  data <- xgb_dmatrix(features, exp(20 * signal - 40), base_margin = 10 * features[, 2])
  for (objective in c("count:poisson", "reg:gamma", "reg:pseudohubererror")) {
    for (booster in c("gbtree", "gblinear")) {
      params <- list(objective = objective, booster = booster, seed = 1)
      expect_same_model(
        xgb_train(params, data, 4, xgb_model = xgb_train(params, data, 3)),
        xgb_train(params, data, 7)
      )
    }
  }
})

test_that("MPI ranks agree with one process on distant offsets, outliers and Cox times", {
  compute_digests <- function(comm) {
    rows <- if (is.null(comm)) 1:32 else list(1:20, integer(), 21:32)[[comm$rank + 1]]
    train_model <- function(params, ...) {
      fields <- lapply(list(...), `[`, rows)
      data <- do.call(xgb_dmatrix, c(list(as.matrix(mtcars[-1])[rows, ]), fields))
      xgb_digest(xgb_train(c(params, seed = 1), data, 6, comm = comm))
    }
    times <- round(mtcars$mpg) - 20
    c(
      train_model(
        list(booster = "gblinear", objective = "count:poisson"),
        label = mtcars$mpg, base_margin = 30 + mtcars$wt
      ),
      train_model(
        list(booster = "dart", rate_drop = 0.5),
        label = replace(mtcars$mpg, 25, 1e30), base_margin = mtcars$wt / 3
      ),
      train_model(
        list(objective = "survival:cox"),
        label_lower_bound = times, label_upper_bound = ifelse(mtcars$am == 1, Inf, times)
      )
    )
  }
  results <- run_on_ranks(3, compute_digests)
  for (rank in 1:3) expect_identical(results[[rank]], compute_digests(NULL))
})
