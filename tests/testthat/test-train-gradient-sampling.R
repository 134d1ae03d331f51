sampling_params <- list(sampling_method = "gradient_based", subsample = 0.1, seed = 1)

test_that("gradient-based sampling gives unbiased sums", {
  data <- make_toy_data(20000)
  params <- c(sampling_params, leaf_mean_params, max_depth = 1, base_score = -1, gamma = 1e9)
  model <- fit_booster(data$x, data$y, params, nrounds = 1)
  expect_equal(model$trees$cover, 20000, tolerance = 0.06)
  expect_equal(predict(model, data$x[1, ]), mean(data$y), tolerance = 0.1)
})

test_that("gradient-based sampling draws about the fraction `subsample` of the rows", {
  data <- make_toy_data(20000)
  has_split <- function(rows) {
    length(
      fit_booster(data$x, data$y, c(sampling_params, min_child_rows = rows), 1)$trees$feature
    ) > 1
  }
  expect_true(has_split(850))
  expect_false(has_split(1100))
})

test_that("gradient-based sampling has lower loss than uniform sampling for a rare class", {
  withr::local_seed(1)
  x <- matrix(runif(2e5), ncol = 5)
  y <- rbinom(40000, 1, plogis(8 * x[, 1] * x[, 2] + 2 * x[, 3] - 8))
  get_test_loss <- function(...) {
    params <- c(sampling_params, objective = "binary:logistic", max_depth = 3)
    model <- fit_booster(x[1:20000, ], y[1:20000], utils::modifyList(params, list(...)), 40)
    compute_metric("logloss", predict(model, x[-(1:20000), ]), y[-(1:20000)])
  }
  expect_lt(get_test_loss(), get_test_loss(sampling_method = "uniform"))
  expect_lt(get_test_loss(), 1.05 * get_test_loss(subsample = 1))
})

test_that("gradient-based sampling is scale-invariant, and a no-op at `subsample = 1`", {
  data <- make_toy_data(3000)
  scaled <- predict(fit_booster(data$x, data$y * 2^-40, sampling_params), data$x) * 2^40
  expect_equal(scaled, predict(fit_booster(data$x, data$y, sampling_params), data$x))
  expect_warning(
    unsampled <- fit_booster(data$x, data$y, sampling_params[1]), "`sampling_method` is ignored"
  )
  expect_same_model(unsampled, fit_booster(data$x, data$y))
})
