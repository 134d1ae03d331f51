# The intercept that xgb_fit() estimates with an offset is stored outside the trees.

withr::local_seed(1)
x <- cbind(a = rnorm(400), b = rnorm(400))
offset <- log(runif(400, 1e4, 1e5))
count <- rpois(400, 1e-4 * exp(offset + 0.3 * x[, 1]))
data <- xgb_dmatrix(x, count, rep(c(0.5, 0.5, 1, 2), 100), offset)
boosters <- list(
  gbtree = list(), dart = list(booster = "dart", rate_drop = 0.3),
  gblinear = list(booster = "gblinear")
)
fit_counts <- function(params, nrounds = 6) {
  xgb_fit(data, params = params, objective = "count:poisson", nrounds = nrounds, seed = 1)
}
models <- lapply(boosters, fit_counts)

test_that("the offset's intercept is that of glm(), and a slice keeps it", {
  weight <- xgb_info(data, "weight")
  expected <- log(sum(weight * count) / sum(weight * exp(offset)))
  for (model in models) {
    expect_equal(model$offset_intercept, expected, tolerance = 1e-6)
    expect_equal(predict(model, data, "margin", rounds = 0), offset + expected, tolerance = 1e-6)
    expect_equal(sum(predict(xgb_slice(model, 2:6), data)), sum(count), tolerance = 0.1)
    expect_equal(rowSums(predict(model, data, "contrib")), predict(model, data, "margin"))
  }
  expect_equal(
    sum(coef(models$gblinear) * c(1, x[1, ])) + offset[[1]],
    predict(models$gblinear, data, "margin")[[1]]
  )
})

test_that("continuing is bit-identical to one longer run", {
  for (device in list_devices()) {
    for (model in models) {
      continue_model <- function(model, nrounds) {
        xgb_train(list(device = device), data, nrounds, xgb_model = model, verbose = 0)
      }
      expected <- fit_counts(model$params[setdiff(names(model$params), "objective")], 12)
      actual <- continue_model(continue_model(model, 2), 4)
      expect_identical(xgb_digest(actual), xgb_digest(expected))
    }
  }
})

test_that("dropout and refreshing do not change the intercept", {
  changes <- list(boosters$dart, list(process_type = "update", updater = "refresh"))
  for (params in changes) {
    model <- xgb_train(params, data, 6, list(train = data), xgb_model = models$gbtree, verbose = 0)
    expect_equal(sum(predict(model, data)), sum(count), tolerance = 0.05)
    expect_equal(
      rev(model$evaluation_log$train_poisson_nloglik)[[1]],
      -weighted.mean(dpois(count, predict(model, data), log = TRUE), xgb_info(data, "weight"))
    )
  }
})

test_that("each class has a separate offset intercept, which saved files preserve", {
  class <- factor(findInterval(x[, 1] + x[, 2], c(1, 2)))
  margin <- cbind(0, x[, 2], 5)
  model <- xgb_fit(x, class, offset = margin, nrounds = 3, seed = 1)
  expect_equal(
    unname(colMeans(predict(model, x, rounds = 0, base_margin = margin))),
    tabulate(class) / 400,
    tolerance = 1e-4
  )
  expect_identical(xgb_load(save_temp_model(model, "ubj", round_splits = TRUE)), model)
  loaded <- xgb_load(save_temp_model(model, "json", exact = FALSE, round_splits = TRUE))
  expect_equal(
    predict(loaded, x, base_margin = margin), predict(model, x, base_margin = margin),
    tolerance = 1e-5
  )
  expect_error(
    save_temp_model(xgb_slice(model, 0), "ubj"), "no trees", class = "steadyboost_error_model"
  )
  model$offset_intercept <- 1
  expect_error(xgb_digest(model), "offset_intercept", class = "steadyboost_error_model")
})
