test_that("cyclic, greedy and thrifty rounds match the reference implementation", {
  data <- make_linear_data()
  for (device in list_devices()) {
    for (selector in c("cyclic", "greedy", "thrifty")) {
      for (top_k in c(3, 8)) {
        params <- make_linear_params(
          feature_selector = selector, top_k = if (selector != "cyclic") top_k, eta = 0.7,
          lambda = 0.05, alpha = 0.02, base_score = 0, device = device
        )
        expect_within(
          coef(fit_booster(data$x, data$y, params, 3, weight = data$weight)),
          fit_reference_linear(data$x, data$y, data$weight, 3, selector, top_k, 0.7, 0.05, 0.02),
          1e-12
        )
      }
    }
  }
})

test_that("every selector converges to lm()", {
  data <- make_linear_data()
  expected <- coef(lm(data$y ~ data$x, weights = data$weight))
  for (selector in feature_selectors) {
    model <- fit_booster(
      data$x, data$y, make_converged_params(feature_selector = selector), 500, weight = data$weight
    )
    expect_lt(model$nrounds, 500)
    expect_within(coef(model), expected, 1e-9)
  }
})

test_that("logistic models converge to glm(), also with an offset", {
  data <- make_linear_data(2000)
  y <- data$labels[["binary:logistic"]]
  for (offset in list(NULL, data$margin)) {
    model <- fit_booster(
      data$x, y, make_converged_params(objective = "binary:logistic"), 500, base_margin = offset
    )
    expected <- glm(y ~ data$x, binomial, offset = offset, control = list(epsilon = 1e-13))
    expect_within(coef(model), coef(expected), 1e-8)
    expect_within(predict(model, data$x, base_margin = offset), fitted(expected), 1e-8)
  }
})

test_that("Poisson and gamma models converge to glm()", {
  data <- make_linear_data(2000)
  withr::local_seed(1)
  mean <- exp(data$y / 4)
  labels <- list("count:poisson" = rpois(2000, mean), "reg:gamma" = mean * rexp(2000))
  families <- list("count:poisson" = poisson(), "reg:gamma" = Gamma("log"))
  for (objective in names(labels)) {
    y <- labels[[objective]]
    model <- fit_booster(
      data$x, y, make_converged_params(objective = objective), 900, weight = data$weight
    )
    control <- list(epsilon = 1e-15, maxit = 100)
    expected <- glm(y ~ data$x, families[[objective]], weights = data$weight, control = control)
    expect_within(coef(model), coef(expected), 1e-7)
  }
})

test_that("a Cox model converges to coxph()", {
  skip_if_not_installed("survival")
  data <- make_linear_data(500)
  time <- withr::with_seed(1, make_task_fields("survival:cox", data$y / 2)$label)
  expected <- survival::coxph(survival::Surv(abs(time), time > 0) ~ data$x, ties = "breslow")
  model <- fit_booster(data$x, time, make_converged_params(objective = "survival:cox"), 500)
  expect_within(coef(model)[-1], coef(expected), 1e-6)
})

test_that("several targets equal separately trained models", {
  data <- make_linear_data()
  y <- cbind(a = data$y, b = 100 * data$margin)
  expected <- apply(
    y, 2, function(target) coef(fit_booster(data$x, target, make_penalised_params()))
  )
  expect_identical(coef(fit_booster(data$x, y, make_penalised_params())), expected)
})

test_that("penalised models converge to glmnet's, with penalties translated as documented", {
  skip_if_not_installed("glmnet")
  data <- make_linear_data(1000)
  families <- c(
    "reg:squarederror" = "gaussian", "binary:logistic" = "binomial",
    "multi:softprob" = "multinomial"
  )
  for (objective in names(families)) {
    y <- data$labels[[objective]]
    label_sd <- if (objective == "reg:squarederror") sqrt(mean((y - mean(y))^2)) else 1
    for (l1_ratio in c(0, 0.5, if (objective != "multi:softprob") 1)) {
      lambda <- 0.01 * (1 - l1_ratio) / label_sd
      params <- make_converged_params(
        objective = objective, alpha = 0.01 * l1_ratio, lambda = lambda
      )
      actual <- as.matrix(coef(fit_booster(data$x, y, params, 3000)))
      # Some versions of glmnet warn that `thresh` has moved.
      expected <- coef(suppressWarnings(glmnet::glmnet(
        data$x, y, families[[objective]],
        lambda = 0.01, alpha = l1_ratio, standardize = FALSE, thresh = 1e-20
      )))
      expected <- as.matrix(if (is.list(expected)) do.call(cbind, expected) else expected)
      # A softmax's intercepts are free up to a constant, and glmnet centres them.
      actual[1, ] <- actual[1, ] - if (ncol(actual) > 1) mean(actual[1, ]) else 0
      expect_within(actual, expected, 1e-6)
      expect_identical(which(actual == 0), which(expected == 0))
    }
  }
})

test_that("slopes and margins are XGBoost's after the same rounds", {
  skip_if_not_installed("xgboost", "3.2.0")
  data <- make_linear_data(2000)
  data$x[seq(5, length(data$x), by = 17)] <- NA
  settings <- list(
    list(), list(eta = 0.9, lambda = 0.01, alpha = 0.003),
    list(feature_selector = "thrifty", top_k = 3), list(feature_selector = "greedy", top_k = 3)
  )
  for (objective in names(data$labels)) {
    is_multiclass <- objective == "multi:softprob"
    # XGBoost's thrifty selector is meant for one output.
    for (setting in if (is_multiclass) settings[1:2] else settings) {
      params <- c(setting, booster = "gblinear", updater = "coord_descent", objective = objective)
      # XGBoost starts every class from the first one's intercept.
      params <- c(params, if (is_multiclass) list(num_class = 3, base_score = 0.2))
      y <- data$labels[[objective]]
      dmatrix <- xgboost::xgb.DMatrix(data$x, label = y, weight = data$weight, nthread = 1)
      for (nrounds in c(1, 12)) {
        actual <- fit_booster(data$x, y, params, nrounds, weight = data$weight)
        xgboost_model <- suppressWarnings(
          xgboost::xgb.train(c(params, nthread = 1), dmatrix, nrounds)
        )
        expect_within(as.matrix(coef(actual))[-1, ], as.matrix(coef(xgboost_model))[-1, ], 1e-5)
        expect_within(
          predict(actual, data$x, type = "margin"),
          predict(xgboost_model, dmatrix, outputmargin = TRUE), 1e-5
        )
      }
    }
  }
})
