skip_if_not_installed("generics")

data <- make_toy_data(has_na = TRUE, factors = TRUE)
classes <- factor(c("a b", "c=d", "e")[data$labels[["multi:softprob"]] + 1])

test_that("tidy() gives importance for trees and coefficients for a linear model", {
  model <- fit_booster(data$x, data$y)
  tidied <- generics::tidy(model, rounds = 2)
  expect_named(tidied, c("term", "gain", "cover", "frequency"))
  expect_identical(unname(tidied), unname(xgb_importance(model, rounds = 2)))
  expect_steadyboost_error(generics::tidy(model, conf.int = TRUE), "param", "conf.int")

  linear <- fit_booster(data$x, data$y, list(booster = "gblinear"))
  expected <- data.frame(term = names(coef(linear)), estimate = unname(coef(linear)))
  expect_identical(generics::tidy(linear), expected)
  linear <- fit_booster(data$x, classes, list(booster = "gblinear", objective = "multi:softprob"))
  tidied <- generics::tidy(linear)
  expect_identical(nrow(tidied), length(coef(linear)))
  expect_identical(tidied$estimate, coef(linear)[cbind(tidied$term, tidied$output)])
})

test_that("glance() describes the round that predict() uses", {
  d <- xgb_dmatrix(data$x, data$y)
  model <- xgb_train(list(), d[1:200, ], 100, list(test = d[201:300, ]), 3, verbose = 0)
  expect_identical(generics::glance(model), data.frame(
    objective = "reg:squarederror", booster = "gbtree", rounds = model$best_iteration,
    features = 5L, test_rmse = model$best_score
  ))
  expect_identical(dim(generics::glance(fit_booster(data$x, data$y))), c(1L, 4L))
})

test_that("augment() adds predictions to every row, and keeps the data's class", {
  model <- fit_booster(data$x, data$y, base_margin = data$margin[, 1])
  frame <- structure(cbind(id = 1:300, rev(data$x)), class = c("mine", "data.frame"))
  expected <- frame
  expected$.fitted <- predict(model, frame, rounds = 2, base_margin = data$margin[, 2])
  for (device in list_devices()) {
    expect_identical(
      generics::augment(model, frame, rounds = 2, base_margin = data$margin[, 2], device = device),
      expected
    )
  }
  expect_steadyboost_error(generics::augment(model, data = frame), "input", "base_margin")
  expect_steadyboost_error(generics::augment(model), "input", "`newdata`")
  expect_steadyboost_error(generics::augment(model, frame, type = "margin"), "param", "`type`")
})

test_that("augment() names classes and quantiles, for any number of rows", {
  model <- fit_booster(data$x, classes, list(objective = "multi:softprob"))
  for (rows in list(1:300, 7, integer())) {
    added <- generics::augment(model, data$x[rows, ])[-(1:5)]
    expect_named(added, c(".fitted", ".prob_a b", ".prob_c=d", ".prob_e"))
    expect_identical(added$.fitted, predict(model, data$x, "class")[rows])
    expect_identical(added$.prob_e, predict(model, data$x, "prob")[, "e"][rows])
  }
  x <- as.matrix(data$x[1:3])
  model <- fit_booster(
    x, data$y, list(objective = "reg:quantileerror", quantile_alpha = c(0.1, 0.9))
  )
  added <- generics::augment(model, x)
  expect_named(added, c("a", "b", "c", ".fitted_0.1", ".fitted_0.9"))
  expect_identical(added$.fitted_0.9, predict(model, x)[, 2])
  hinge <- fit_booster(x, data$y > 0, list(objective = "binary:hinge"))
  expect_identical(generics::augment(hinge, x)[-(1:3)], data.frame(.fitted = predict(hinge, x)))
})
