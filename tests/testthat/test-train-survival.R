skip_if_not_installed("survival")

lung <- stats::na.omit(survival::lung[c("time", "status", "age", "sex", "ph.ecog")])
x <- as.matrix(lung[3:5])
times <- survival::Surv(lung$time, lung$status)
weight <- rep_len(c(1, 2, 0.5), nrow(x))

evaluate_margin <- function(params, label, margin, device) {
  d <- xgb_dmatrix(x, label, weight, base_margin = margin)
  xgb_train(c(params, eta = 0, device = device), d, 1, list(d = d), verbose = 0)$evaluation_log[[2]]
}

test_that("the Cox likelihood and linear fit match coxph(), with ties and weights", {
  cox <- survival::coxph(times ~ x, weights = weight, ties = "breslow")
  params <- list(objective = "survival:cox")
  for (device in list_devices()) {
    metric_value <- evaluate_margin(params, times, cox$linear.predictors, device)
    expect_equal(metric_value * sum(weight[lung$status == 2]), -cox$loglik[[2]])
  }
  linear <- fit_booster(
    scale(x, scale = FALSE), times, c(params, booster = "gblinear"), 300, weight = weight
  )
  expect_equal(unname(coef(linear)[-1]), unname(coef(cox)), tolerance = 1e-5)
})

test_that("the AFT likelihood and linear fit match survreg(), for each censoring type", {
  kind <- rep_len(1:4, nrow(x))
  intervals <- survival::Surv(
    ifelse(kind == 2, NA, lung$time), ifelse(kind == 3, NA, lung$time * ifelse(kind == 4, 1.5, 1)),
    type = "interval2"
  )
  families <- c(normal = "lognormal", logistic = "loglogistic", extreme = "weibull")
  centred <- scale(x, scale = FALSE)
  for (distribution in names(families)) {
    for (label in list(times, intervals, survival::Surv(lung$time, lung$status, type = "left"))) {
      aft <- survival::survreg(
        label ~ centred, weights = weight, dist = families[[distribution]], scale = 0.9
      )
      params <- list(
        objective = "survival:aft", aft_loss_distribution = distribution,
        aft_loss_distribution_scale = 0.9
      )
      for (device in list_devices()) {
        expect_equal(
          evaluate_margin(params, label, aft$linear.predictors, device) * sum(weight),
          -aft$loglik[[2]]
        )
      }
      linear <- fit_booster(centred, label, c(params, booster = "gblinear"), 200, weight = weight)
      expect_equal(unname(coef(linear)), unname(coef(aft)), tolerance = 1e-5)
    }
  }
})

test_that("extreme survival times have a finite loss and a nonzero gradient", {
  lower <- c(1e-30, 1e30, 0, 1e25, 1e20)
  upper <- c(1e-30, Inf, 1e-25, 2e25, 1e20)
  d <- xgb_dmatrix(cbind(1:5), label_lower_bound = lower, label_upper_bound = upper)
  for (distribution in c("normal", "logistic", "extreme")) {
    params <- list(
      objective = "survival:aft", aft_loss_distribution = distribution, min_child_weight = 0,
      base_score = 1
    )
    model <- xgb_train(c(params, lambda = 0, eta = 1), d, 120, list(d = d), verbose = 0)
    expect_true(all(is.finite(model$evaluation_log[[2]])))
    p <- predict(model, d)
    expect_true(all(p > lower / 3 & p < upper * 3), label = distribution)
  }
})

test_that("a new label replaces a Surv()", {
  d <- xgb_dmatrix(x, times)
  xgb_info(d, "label") <- rev(lung$time)
  get_digest <- function(d) xgb_digest(xgb_train(list(objective = "survival:cox", seed = 1), d, 2))
  expect_identical(get_digest(d), get_digest(xgb_dmatrix(x, rev(lung$time))))
  expect_error(xgb_train(list(objective = "survival:aft"), d, 1), class = "steadyboost_error_input")
})

test_that("a Surv(), its bounds and signed times are equivalent labels", {
  params <- list(objective = "survival:cox")
  signed <- ifelse(lung$status == 2, lung$time, -lung$time)
  expect_same_model(fit_booster(x, times, params), fit_booster(x, signed, params))
  upper <- ifelse(lung$status == 2, lung$time, Inf)
  params <- list(objective = "survival:aft")
  expect_same_model(
    fit_booster(x, times, params),
    fit_booster(x, NULL, params, label_lower_bound = lung$time, label_upper_bound = upper)
  )
  batches <- xgb_batches(function(i) if (i == 1) list(data = x, label = times))
  expect_same_model(fit_booster(x, times, params), xgb_train(params, xgb_dmatrix(batches), 5))
})

test_that("invalid survival times are errors", {
  expect_steadyboost_error(fit_booster(x, times), "input", "survival:aft")
  expect_steadyboost_error(
    xgb_dmatrix(x, survival::Surv(lung$time, lung$time + 1, lung$status)), "input", "counting"
  )
  fit_bounds <- function(lower, upper, objective = "survival:aft") {
    fit_booster(
      cbind(1:2), NULL, list(objective = objective), label_lower_bound = lower,
      label_upper_bound = upper
    )
  }
  expect_steadyboost_error(fit_bounds(c(1, 3), c(2, 2)), "input", "row 2")
  expect_steadyboost_error(fit_bounds(c(0, 1), c(0, 2)), "input", "above 0")
  expect_steadyboost_error(fit_bounds(c(-1, 1), c(2, 2)), "input", "row 1 is -1")
  expect_steadyboost_error(fit_bounds(c(1, NA), c(2, 2)), "input", "missing")
  expect_steadyboost_error(
    fit_bounds(c(1, 1), c(1, 2), "survival:cox"), "input", "row 2", "interval"
  )
})

test_that("a Cox model depends only on differences of margins", {
  params <- list(objective = "survival:cox")
  margin <- lung$age / 64
  for (device in list_devices()) {
    expect_equal(
      evaluate_margin(params, times, margin + 2000, device),
      evaluate_margin(params, times, margin, device)
    )
  }
})

test_that("one distant Cox margin does not shift the others, at any row index", {
  params <- list(objective = "survival:cox")
  row_count <- nrow(lung)
  margin <- lung$age / 64
  for (index in c(1, row_count %/% 2 + 1, row_count)) {
    # A row that is censored before the first event is in no risk set.
    label <- survival::Surv(replace(lung$time, index, 1), replace(lung$status == 2, index, FALSE))
    for (device in list_devices()) {
      expect_equal(
        evaluate_margin(params, label, replace(margin, index, -700), device),
        evaluate_margin(params, label, margin, device)
      )
    }
  }
})

test_that("Cox models use only the order of the times, which may be 0 or negative", {
  params <- list(objective = "survival:cox", seed = 1)
  shift_times <- function(shift) survival::Surv(lung$time - shift, lung$status)
  train_model <- function(data, ...) xgb_train(c(params, ...), data, 3, list(d = data), verbose = 0)
  cross_validate <- function(data) {
    xgb_cv(params, data, 3, 3, verbose = 0)[c("evaluation_log", "pred")]
  }
  original <- xgb_dmatrix(x, times, weight)
  # These put an event at 0, a censored row at 0, and all times under 0.
  for (shift in c(min(lung$time), min(lung$time[lung$status == 1]), 5000)) {
    shifted <- xgb_dmatrix(x, shift_times(shift), weight)
    for (device in list_devices()) {
      model <- train_model(shifted, device = device)
      expect_same_model(model, train_model(original))
      expect_identical(model$evaluation_log, train_model(original)$evaluation_log)
    }
    expect_identical(cross_validate(shifted), cross_validate(original))
    parts <- split(seq_len(nrow(x)), seq_len(nrow(x)) > 100)
    batches <- xgb_batches(function(i) {
      if (i <= 2) list(data = x[parts[[i]], ], label = shift_times(shift)[parts[[i]]])
    })
    expect_same_model(train_model(xgb_dmatrix(batches)), train_model(xgb_dmatrix(x, times)))
    expect_identical(
      xgb_train(params, original, 3, list(d = shifted), verbose = 0)$evaluation_log,
      train_model(original)$evaluation_log
    )
    expect_steadyboost_error(
      xgb_train(list(objective = "survival:aft"), shifted, 1), "input", "above 0"
    )
  }
  left_censored <- survival::Surv(c(0, 1), c(0, 1), type = "left")
  expect_steadyboost_error(
    fit_booster(cbind(1:2), left_censored, params), "input", "row 1", "interval"
  )
})
