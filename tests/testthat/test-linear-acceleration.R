# Cyclic descent with a `tolerance`: centring, the active set and extrapolation.

skip_if_not_installed("Matrix")
data <- make_uncentred_data()
y <- data$labels[["binary:logistic"]]

# With `alpha = 0.03` few terms are non-zero, so rounds use the active set.
alphas <- c(1e-4, 0.03)

make_logistic_params <- function(...) {
  params <- make_converged_params(objective = "binary:logistic", lambda = 1e-3)
  utils::modifyList(params, list(...))
}

# The largest violation of the optimality conditions of the elastic net with a logistic loss.
compute_kkt_violation <- function(model, x, y, lambda, alpha) {
  b <- coef(model)
  gradient <- drop(crossprod(cbind(1, x), plogis(drop(cbind(1, x) %*% b)) - y)) / length(y)
  smooth <- gradient[-1] + lambda * b[-1]
  excess <- ifelse(b[-1] == 0, abs(smooth) - alpha, abs(smooth + alpha * sign(b[-1])))
  max(abs(gradient[[1]]), excess)
}

test_that("uncentred columns converge to glm() with weights, offsets, factors and missing values", {
  frame <- data.frame(data$x[, c(2:12, 41:43)], f = rep_len(c("a", "b", "c", "b", NA), 600))
  frame$x41[seq(1, 600, by = 7)] <- NA
  design <- cbind(as.matrix(frame[1:14]), outer(frame$f, c("a", "b", "c"), "=="))
  design[is.na(design)] <- 0
  families <- list(
    "reg:squarederror" = gaussian(), "binary:logistic" = quasibinomial(),
    "count:poisson" = poisson()
  )
  for (objective in names(families)) {
    label <- data$labels[[objective]]
    expected <- glm(
      label ~ design, families[[objective]],
      weights = data$weight, offset = data$margin, control = list(epsilon = 1e-14)
    )
    for (device in list_devices()) {
      params <- make_converged_params(objective = objective, device = device)
      model <- fit_booster(
        frame, label, params, 1000, weight = data$weight, base_margin = data$margin
      )
      expect_lt(model$nrounds, 1000)
      expect_within(coef(model), coef(expected), 1e-8)
    }
  }
})

test_that("penalised models converge to glmnet's, with the same zeros", {
  skip_if_not_installed("glmnet")
  families <- c("binary:logistic" = "binomial", "multi:softprob" = "multinomial")
  for (objective in names(families)) {
    for (alpha in alphas) {
      label <- data$labels[[objective]]
      # Some versions of glmnet warn that `thresh` has moved.
      expected <- coef(suppressWarnings(glmnet::glmnet(
        data$x, label, families[[objective]], data$weight,
        lambda = 0.01 + alpha, alpha = alpha / (0.01 + alpha), standardize = FALSE, thresh = 1e-20
      )))
      expected <- as.matrix(if (is.list(expected)) do.call(cbind, expected) else expected)
      for (device in list_devices()) {
        params <- make_converged_params(
          objective = objective, lambda = 0.01, alpha = alpha, device = device
        )
        model <- fit_booster(as_sparse(data$x), label, params, 1000, weight = data$weight)
        actual <- as.matrix(coef(model))
        actual[1, ] <- actual[1, ] - if (ncol(actual) > 1) mean(actual[1, ]) else 0
        expect_within(actual, expected, 1e-6)
        expect_identical(which(actual == 0), which(expected == 0))
      }
    }
  }
})

test_that("training stops in the first round within `tolerance`, nearer to the optimum", {
  x <- data$x / 8
  for (device in list_devices()) {
    params <- make_logistic_params(lambda = 1e-5, alpha = 1e-5, tolerance = 1e-7, device = device)
    model <- fit_booster(x, y, params, 1000)
    max_changes <- apply(abs(diff(t(model$linear$path[, 1, ]))), 1, max)
    expect_identical(which(max_changes <= 1e-7) + 1L, as.integer(model$nrounds))
    expect_lt(compute_kkt_violation(model, x, y, 1e-5, 1e-5), 1e-8)
    unaccelerated <- fit_booster(x, y, replace(params, "tolerance", 0), 3 * model$nrounds)
    expect_gt(compute_kkt_violation(unaccelerated, x, y, 1e-5, 1e-5), 1e-6)
  }
})

test_that("a term outside the active set enters before training stops", {
  # The columns are orthogonal, except the first two. The first is uncorrelated with the label.
  basis <- stats::poly(1:50, 10) * sqrt(50)
  x <- cbind(basis[, 1], basis[, 1] + basis[, 2], basis[, 3:10])
  for (device in list_devices()) {
    model <- fit_booster(x, basis[, 2], make_converged_params(alpha = 0.1, device = device), 100)
    expect_identical(coef(model, rounds = 1)[[2]], 0)
    expect_within(coef(model), c(0, -0.7, 0.8, numeric(8)), 1e-10)
  }
})

test_that("a rejected extrapolation does not stop convergence", {
  withr::local_seed(2)
  x <- matrix(rexp(600)^2, 100)
  label <- rpois(100, exp(pmin(x[, 1], 8) / 2))
  expected <- glm(label ~ x, poisson, control = list(epsilon = 1e-14, maxit = 100))
  for (device in list_devices()) {
    for (eta in c(0.05, 0.5)) {
      params <- make_linear_params(
        objective = "count:poisson", eta = eta, tolerance = 1e-12, device = device
      )
      expect_within(coef(fit_booster(x, label, params, 3000)), coef(expected), 1e-8)
    }
  }
})

test_that("results are bit-identical for any device, thread count, SIMD level and storage", {
  large <- make_uncentred_data(20000, 30, 4)
  large$x[seq(3, length(large$x), by = 1009)] <- NA
  for (objective in c("binary:logistic", "multi:softprob")) {
    label <- large$labels[[objective]]
    dense <- xgb_dmatrix(large$x, label)
    sparse <- xgb_dmatrix(as_sparse(large$x), label, weight = rep(1, 20000))
    batches <- xgb_dmatrix(make_batches(large$x, label, c(9000, 0, 1, 10999)))
    for (alpha in alphas) {
      train_model <- function(dmatrix, simd, ...) {
        withr::local_options(steadyboost.tuning = list(all_threads = TRUE, simd = simd))
        params <- make_logistic_params(objective = objective, alpha = alpha, ...)
        model <- xgb_train(params, dmatrix, 14, list(train = dmatrix), verbose = 0)
        model[c("linear", "evaluation_log")]
      }
      expected <- train_model(dense, 0, device = "cpu", nthread = 1)
      host_limit <- if (objective == "multi:softprob") 6e6 else 3.2e6
      for (device in list_devices()) {
        expect_identical(train_model(sparse, 2, device = device, nthread = 2), expected)
        expect_identical(
          train_model(batches, 1, device = device, nthread = 2, max_host_memory = host_limit),
          expected
        )
      }
      if (can_test_gpu()) {
        min_limit <- find_min_device_limit(function(...) {
          xgb_train(make_logistic_params(objective = objective, device = "cuda", ...), dense, 0)
        })
        streamed <- train_model(dense, 2, device = "cuda", max_device_memory = min_limit + 1.5e6)
        expect_identical(streamed, expected)
      }
      plan_params <- make_logistic_params(
        objective = objective, device = "cpu", max_host_memory = host_limit
      )
      expect_gt(xgb_plan(plan_params, batches, list(train = batches))$disk, 0)
    }
  }
})

test_that("continuing from any round, also after saving, is bit-identical to one run", {
  dmatrix <- xgb_dmatrix(data$x, y, base_margin = data$margin)
  for (alpha in alphas) {
    params <- make_logistic_params(alpha = alpha)
    expected <- xgb_train(c(params, device = "cpu"), dmatrix, 13)
    expect_equal(expected$nrounds, 13)
    for (device in list_devices()) {
      continue_model <- function(model) {
        xgb_train(list(device = device), dmatrix, 13 - model$nrounds, xgb_model = model)$linear
      }
      for (nrounds in c(1, 4, 6, 7, 12)) {
        expect_identical(continue_model(xgb_train(params, dmatrix, nrounds)), expected$linear)
      }
      for (extension in c(".rds", ".json")) {
        path <- withr::local_tempfile(fileext = extension)
        xgb_save(xgb_slice(expected, 9), path)
        expect_identical(continue_model(xgb_load(path)), expected$linear)
      }
    }
  }
})

test_that("early stopping selects the model of that many rounds", {
  train <- xgb_dmatrix(data$x[1:400, ], y[1:400])
  test <- xgb_dmatrix(data$x[401:600, ], y[401:600])
  for (device in list_devices()) {
    params <- make_logistic_params(eta = 0.1, lambda = 0.1, device = device)
    model <- xgb_train(params, train, 500, list(test = test), 8, verbose = 0)
    expect_gt(model$best_iteration, 6)
    expect_equal(model$nrounds, model$best_iteration + 8)
    expect_identical(coef(model), coef(xgb_train(params, train, model$best_iteration)))
    probability <- predict(model, test)
    expect_equal(
      model$evaluation_log$test_logloss[[model$best_iteration]],
      -mean(dbinom(y[401:600], 1, probability, log = TRUE))
    )
  }
})

test_that("each cross-validation fold equals the model of its training rows", {
  dmatrix <- xgb_dmatrix(data$x, y, weight = data$weight)
  folds <- split(1:600, 1:600 %% 3)
  for (alpha in alphas) {
    params <- make_logistic_params(alpha = alpha)
    expected <- numeric(600)
    for (fold in folds) {
      expected[fold] <- predict(xgb_train(params, dmatrix[-fold, ], 13), dmatrix[fold, ])
    }
    for (device in list_devices()) {
      result <- xgb_cv(c(params, device = device), dmatrix, 13, folds = folds, verbose = 0)
      expect_identical(result$pred, expected)
    }
  }
})

test_that("a custom objective is called once a round, and converges to the same model", {
  dmatrix <- xgb_dmatrix(data$x, y)
  compute_gradient <- function(preds, dtrain) {
    call_count <<- call_count + 1
    list(grad = plogis(preds) - y, hess = dlogis(preds))
  }
  for (device in list_devices()) {
    call_count <- 0
    params <- make_converged_params(lambda = 0.01, alpha = 0.03, device = device)
    model <- xgb_train(params, dmatrix, 2000, objective = compute_gradient)
    expect_equal(call_count, model$nrounds)
    expect_lt(compute_kkt_violation(model, data$x, y, 0.01, 0.03), 1e-10)
  }
})

test_that("MPI ranks give the model of one process", {
  run_workload <- function(comm, alphas, device) {
    data <- make_uncentred_data()
    rows <- get_shard_rows(600, comm, 6)
    label <- data$labels[["binary:logistic"]]
    dmatrix <- xgb_dmatrix(data$x[rows, ], label[rows], weight = data$weight[rows])
    lapply(alphas, function(alpha) {
      params <- make_converged_params(objective = "binary:logistic", alpha = alpha, device = device)
      xgb_train(c(params, lambda = 1e-3), dmatrix, 13, comm = comm)$linear
    })
  }
  expected <- run_workload(NULL, alphas, "cpu")
  for (device in list_devices()) {
    results <- run_on_ranks(2, run_workload, alphas, device)
    expect_clean_exit(results)
    expect_identical(results[[2]], expected)
  }
})
