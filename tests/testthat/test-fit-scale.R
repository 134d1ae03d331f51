# xgb_fit() estimates the loss parameters that are on the scale of the residuals.

withr::local_seed(1)
x <- cbind(a = runif(800))

test_that("the AFT scale matches survreg(), unless it is specified", {
  skip_if_not_installed("survival")
  errors <- list(
    normal = 0.2 * rnorm(800), logistic = 2 * rlogis(800), extreme = log(rexp(800)) / 3
  )
  families <- c(normal = "lognormal", logistic = "loglogistic", extreme = "weibull")
  for (name in names(errors)) {
    time <- exp(3 + x[, 1] + errors[[name]])
    censoring <- runif(800, 0, 80)
    y <- survival::Surv(pmin(time, censoring), time <= censoring)
    fit_model <- function(...) {
      xgb_fit(x, y, aft_loss_distribution = name, nrounds = 30, seed = 1, ...)
    }
    models <- lapply(list_devices(), function(device) fit_model(device = device))
    expect_length(unique(lapply(models, xgb_digest)), 1)
    expected <- survival::survreg(y ~ x, dist = families[[name]])$scale
    expect_equal(models[[1]]$params$aft_loss_distribution_scale / expected, 1, tolerance = 0.12)
  }
  expect_identical(fit_model(aft_loss_distribution_scale = 3)$params$aft_loss_distribution_scale, 3)
})

test_that("the Huber slope scales with the residuals, so outliers are resisted at any scale", {
  y <- 10 * (x[, 1] > 0.5) + rnorm(800) + 1000 * (runif(800) < 0.05)
  fit_model <- function(unit, ...) {
    xgb_fit(x, unit * y, objective = "reg:pseudohubererror", max_depth = 2, seed = 1, ...)
  }
  for (unit in c(1e-6, 1e6)) {
    model <- fit_model(unit)
    expect_equal(model$params$huber_slope / unit, 1.345, tolerance = 0.25)
    expect_equal(predict(model, cbind(a = c(0.25, 0.75))) / unit, c(0, 10), tolerance = 0.06)
  }
  expect_identical(fit_model(1, huber_slope = 5, nrounds = 1)$params$huber_slope, 5)
  constant <- xgb_fit(x, rep(2, 800), objective = "reg:pseudohubererror", nrounds = 2, seed = 1)
  expect_equal(predict(constant, x), rep(2, 800))
})
