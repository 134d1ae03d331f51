data <- make_toy_data(60)
x <- as.matrix(data$x)

fit_objective <- function(objective, y = data$labels[[objective]]) {
  fit_booster(x, y, list(objective = objective))
}

test_that("a binary model supports each prediction type", {
  model <- fit_objective("binary:logistic")
  p <- predict(model, x)
  expect_equal(p, plogis(predict(model, x, type = "margin")))
  expect_identical(predict(model, x, type = "prob"), cbind(`0` = 1 - p, `1` = p))
  expect_identical(predict(model, x, type = "class"), as.numeric(p > 0.5))

  classes <- c("no", "maybe")
  named <- fit_objective("binary:logistic", factor(data$labels[["binary:logistic"]], 0:1, classes))
  expect_identical(predict(named, x), p)
  expect_identical(colnames(predict(named, x, type = "prob")), classes)
  expect_identical(predict(named, x, type = "class"), factor(p > 0.5, c(FALSE, TRUE), classes))
})

test_that("a multiclass model supports each prediction type, with rows first", {
  model <- fit_objective("multi:softprob")
  odds <- exp(predict(model, x, type = "margin"))
  p <- predict(model, x)
  expect_equal(p, odds / rowSums(odds))
  expect_identical(predict(model, x, type = "prob"), `colnames<-`(p, 0:2))
  argmax <- apply(p, 1, which.max)
  expect_identical(predict(model, x, type = "class"), argmax - 1)
  expect_identical(predict(fit_objective("multi:softmax"), x), argmax - 1)
  expect_identical(predict(model, x[7, , drop = FALSE]), p[7, , drop = FALSE])

  classes <- c("low", "mid", "high")
  named <- fit_objective("multi:softprob", factor(data$labels[["multi:softprob"]], 0:2, classes))
  expect_identical(predict(named, x), `colnames<-`(p, classes))
  expect_identical(predict(named, x, type = "class"), factor(classes[argmax], classes))
})

test_that("a row has the same prediction as a vector and in a matrix of any size", {
  model <- fit_objective("reg:squarederror")
  expected <- predict(model, x)
  expect_identical(apply(x, 1, predict, object = model), expected)
  expect_identical(predict(model, rev(x[1, ])), expected[[1]])
  expect_identical(predict(model, unname(x[1, ])), expected[[1]])
  expect_identical(predict(model, x[rep(1:60, 500), ]), rep(expected, 500))
  expect_equal(predict(fit_means(cbind(a = 1:3), 4:6), 3:1), 6:4)
})

test_that("zero rows give empty predictions with the usual dimensions", {
  skip_if_not_installed("Matrix")
  for (no_rows in list(x[0, ], data$x[0, ], as_sparse(x)[0, ], xgb_dmatrix(x[0, ]))) {
    expect_identical(predict(fit_objective("reg:squarederror"), no_rows), numeric())
    expect_identical(dim(predict(fit_objective("multi:softprob"), no_rows)), c(0L, 3L))
    expect_identical(dim(predict(fit_objective("binary:logistic"), no_rows, "prob")), c(0L, 2L))
    expect_identical(predict(fit_objective("multi:softmax"), no_rows), numeric())
  }
})

test_that("`rounds` selects the first rounds, or a range", {
  for (objective in c("reg:squarederror", "multi:softprob")) {
    model <- fit_objective(objective)
    predict_margin <- function(rounds) predict(model, x, type = "margin", rounds = rounds)
    shorter <- fit_booster(x, data$labels[[objective]], list(objective = objective), 2)
    expect_identical(predict_margin(2), predict(shorter, x, type = "margin"))
    expect_identical(predict_margin(1:2), predict_margin(2))
    expect_identical(predict_margin(c(3, 5)), predict_margin(3:5))
    expect_equal(predict_margin(2) + predict_margin(3:5) - predict_margin(0), predict_margin(NULL))
    expect_identical(as.vector(predict_margin(0)), rep(model$intercept, each = 60))
  }
  for (rounds in list(6, -1, 1.5, NA, c(3, 2), c(0, 2), c(1, 3, 5), "1", numeric())) {
    expect_steadyboost_error(predict(model, x, rounds = rounds), "param", "`rounds`")
  }
})

test_that("`base_margin` replaces the intercept", {
  model <- fit_objective("reg:squarederror")
  expect_equal(predict(model, x, base_margin = 1:60), predict(model, x) - model$intercept + 1:60)
})

test_that("invalid arguments to predict() are errors", {
  model <- fit_objective("reg:squarederror")
  expect_steadyboost_error(predict(model), "input", "`newdata`")
  expect_steadyboost_error(predict(model, NULL), "input", "`newdata`")
  expect_steadyboost_error(predict(model, "a"), "input", "`newdata`")
  expect_steadyboost_error(predict(model, x, tpye = "margin"), "param", "Did you mean `type`?")
  expect_steadyboost_error(predict(model, new_data = x), "param", "Did you mean `newdata`?")
  expect_steadyboost_error(predict(model, x, type = "margni"), "param", "Did you mean `margin`?")
  expect_steadyboost_error(predict(model, x, type = "prob"), "param", "reg:squarederror")
  expect_steadyboost_error(predict(model, x, type = NULL), "param", "`type`")
  expect_steadyboost_error(predict(model, x, device = "tpu"), "param", "`device`")
  expect_steadyboost_error(predict(model, x, nthread = "all"), "param", "`nthread`")
})

test_that("XGBoost's argument names are errors that name the replacement", {
  model <- fit_objective("reg:squarederror")
  expect_steadyboost_error(predict(model, x, outputmargin = TRUE), "param", '`type = "margin"`')
  expect_steadyboost_error(predict(model, x, iterationrange = c(1, 2)), "param", "`rounds`")
  expect_steadyboost_error(predict(model, x, missing = 0), "param", "xgb_dmatrix(")
})

test_that("predicting zero batches does not cache corrupt trees as validated", {
  model <- xgb_train(list(seed = 1), xgb_dmatrix(mtcars[-1], mtcars$mpg), 2)
  model$trees$left[[1]] <- 1000000L
  row <- mtcars[1, ]
  expect_length(predict(model, xgb_batches(function(i) NULL)), 0)
  expect_false(identical(validated_model_cache$prediction$object, model))
  expect_steadyboost_error(predict(model, row), "model")
})

test_that("a sparse vector is predicted as a numeric vector is", {
  skip_if_not_installed("Matrix")
  values <- c(0, 2.5, 0, NA, 1)
  sparse <- Matrix::sparseVector(values[c(2, 4, 5)], c(2, 4, 5), 5)
  for (columns in list(c(8, 6, 9, 5, 10), 8)) {
    data <- xgb_dmatrix(as.matrix(mtcars[columns]), mtcars$mpg > 20)
    model <- xgb_train(list(objective = "binary:logistic", nthread = 1), data, 3)
    for (type in c("response", "margin", "prob", "class", "leaf", "contrib", "interaction")) {
      expected <- predict(model, values, type)
      for (device in list_devices()) {
        expect_identical(predict(model, sparse, type, device = device), expected)
      }
    }
  }
})
