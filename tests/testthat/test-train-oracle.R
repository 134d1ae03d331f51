expect_like_oracle <- function(params, data, weight = data$weight, base_margin = NULL) {
  params <- utils::modifyList(list(objective = "reg:squarederror", max_depth = 3), params)
  y <- data$labels[[params$objective]]
  model <- fit_booster(data$x, y, params, nrounds = 3, weight = weight, base_margin = base_margin)
  testthat::expect_equal(
    predict(model, data$x, type = "margin", base_margin = base_margin),
    train_oracle(params, data$x, y, 3, weight, base_margin),
    tolerance = 1e-9, label = toString(paste(names(params), "=", params))
  )
}

test_that("each objective agrees with the reference booster", {
  for (objective in all_objectives) {
    expect_like_oracle(list(objective = objective), make_toy_data())
    expect_like_oracle(list(objective = objective), make_toy_data(has_na = TRUE, factors = TRUE))
  }
})

test_that("unweighted rows, base margins and base scores agree with the reference booster", {
  data <- make_toy_data(has_na = TRUE)
  expect_like_oracle(list(), data, weight = NULL)
  expect_like_oracle(list(max_depth = 7), data, weight = NULL)
  expect_like_oracle(list(base_score = 3), data)
  expect_like_oracle(list(objective = "binary:logistic", base_score = 0.2), data)
  expect_like_oracle(list(objective = "binary:logistic", scale_pos_weight = 4), data)
  expect_like_oracle(list(objective = "binary:logistic"), data, NULL, data$margin[, 1])
  expect_like_oracle(list(objective = "multi:softprob"), data, NULL, data$margin)
})

test_that("regularization and leaf constraints agree with the reference booster", {
  data <- make_toy_data(has_na = TRUE, factors = TRUE)
  settings <- list(
    list(eta = 1), list(lambda = 0), list(lambda = 30), list(alpha = 3), list(gamma = 6),
    list(max_delta_step = 1.2), list(alpha = 2, max_delta_step = 1.2), list(min_child_weight = 12),
    list(min_child_rows = 35), list(max_depth = 1)
  )
  for (params in settings) {
    expect_like_oracle(params, data)
    expect_like_oracle(c(params, objective = "binary:logistic"), data)
  }
  expect_like_oracle(list(min_child_rows = 35), data, weight = NULL)
  expect_like_oracle(list(min_child_weight = 35), data, weight = NULL)
})

test_that("one-hot and partition splits agree with the reference booster", {
  for (has_na in c(FALSE, TRUE)) {
    data <- make_toy_data(has_na = has_na, factors = TRUE)
    for (onehot_limit in c(1, 9, 10)) {
      expect_like_oracle(list(max_cat_to_onehot = onehot_limit), data)
    }
    expect_like_oracle(list(max_cat_threshold = 2), data)
  }
})

test_that("a split learns the direction of missing values", {
  x <- cbind(a = c(1, 2, NA))
  for (y in list(c(0, 9, 0), c(0, 9, 9), c(0, 0, 9))) {
    expect_equal(predict(fit_booster(x, y, c(leaf_mean_params, max_depth = 1), 1), x), y)
  }
})

test_that("leaf constraints hold at their exact boundary", {
  x <- cbind(rep(0:1, c(3, 5)))
  y <- 8 * x[, 1]
  has_split <- function(...) length(fit_booster(x, y, list(lambda = 0, ...), 1)$trees$feature) > 1
  expect_true(has_split(min_child_weight = 3))
  expect_false(has_split(min_child_weight = 3.001))
  expect_true(has_split(min_child_rows = 3))
  expect_false(has_split(min_child_rows = 4))
  # The gain is 3 * 5^2 + 5 * 3^2.
  expect_true(has_split(gamma = 119.9))
  expect_false(has_split(gamma = 120.1))
})
