# Constraints and plots act on the user's columns, through every term.

data <- make_formula_data()

# A matrix [row, value] of predictions with `name` set to each of `values`.
predict_at_values <- function(model, rows, name, values, ...) {
  sapply(values, function(value) predict(model, replace(rows, name, list(value)), ...))
}

test_that("a monotone constraint extends to each term that reads the column", {
  invert <- function(x) 1 / x
  formula <- y ~ log(a) + invert(a) + I(b / a) + b + c + cut(a, 0:5, ordered_result = TRUE)
  for (direction in c(1, -1)) {
    model <- fit_formula(formula, data, monotone_constraints = c(a = direction), nrounds = 30)
    predictions <- predict_at_values(model, data, "a", seq(1, 5, 0.25))
    expect_gte(min(direction * diff(t(predictions))), 0)
    expect_identical(unname(model$params$monotone_constraints), direction * c(1, -1, -1, 1))
  }
  expect_same_model(
    fit_formula(y ~ a + I(b / a), data, monotone_constraints = c(1, 0)),
    fit_formula(y ~ a + I(b / a), data, params = list(monotone_constraints = c(a = 1)))
  )
  model <- fit_formula(y ~ a + I(b / a), data)
  continued <- xgb_train(
    list(monotone_constraints = c(a = -1)), xgb_dmatrix(data, data$y), 20,
    xgb_model = model
  )
  predictions <- predict_at_values(continued, data, "a", 1:5, rounds = 6:25)
  expect_lte(max(diff(t(predictions))), 0)
})

test_that("a monotone constraint that a term cannot satisfy is an error", {
  for (term in c("sin(a)", "poly(a, 2)", "I(a * c)", "cut(a, 0:5)", "offset(-a)", "I(a/b)")) {
    formula <- reformulate(c("a", "b", term), "y")
    expect_steadyboost_error(
      fit_formula(formula, data, monotone_constraints = c(a = 1, b = 1)), "param", term
    )
  }
  model <- fit_formula(y ~ I(c^2), data, subset = c > 0, monotone_constraints = c(c = 1))
  expect_identical(model$params$monotone_constraints, c(`I(c^2)` = 1))
  expect_steadyboost_error(
    fit_formula(y ~ log(a), data, monotone_constraints = c(z = 1)), "param", '"z"'
  )
})

test_that("columns in different interaction sets do not interact through terms", {
  sets <- list(c("a", "b"), "c")
  model <- fit_formula(
    y ~ log(a) + I(a / b) + poly(c, 2), data,
    interaction_constraints = sets, nrounds = 30
  )
  effects <- predict_at_values(model, data, "c", c(-0.9, 0.9)) %*% c(-1, 1)
  expect_lt(diff(range(effects)), 1e-9)
  expect_gt(effects[[1]], 1)
  for (sets in list(list(c("a", "b"), "c"), list(0:1))) {
    expect_steadyboost_error(
      fit_formula(y ~ a + b + c + I(a * c), data, interaction_constraints = sets), "param", "a * c"
    )
  }
})

test_that("partial dependence is the mean prediction with the user's column fixed", {
  skip_if_not_installed("ggplot2")
  data <- transform(
    data,
    flag = c > 0, site = c("x", "y"), day = .Date(19000 + count), b = replace(b, 1, NA)
  )
  model <- fit_formula(
    count ~ a + I(a / b) + paste(flag, site) + weekdays(day) + offset(log(exposure)), data
  )
  for (name in c("a", "b", "exposure", "day", "flag", "site")) {
    curve <- render_plot(xgb_plot_partial(model, data, name, n_values = 3))
    values <- if (name %in% c("flag", "site")) sort(unique(data[[name]])) else curve$x
    expect_equal(curve$mean, unname(colMeans(predict_at_values(model, data, name, values))))
  }
  curve <- xgb_plot_partial(model, data, "exposure", n_values = 3, base_margin = 0)$data
  expect_equal(curve$mean, rep(mean(predict(model, data, base_margin = 0)), 3))
  data$exposure[1:2] <- c(0, NA)
  expect_false(anyNA(xgb_plot_partial(model, data, "a", n_values = 3)$data$mean))
  expect_steadyboost_error(xgb_plot_waterfall(model, data[1, ]), "input", "-Inf")
  expect_steadyboost_error(xgb_plot_dependence(model, data, "exposure"), "param", "offset")
})

test_that("contributions and importance are plotted by the user's columns", {
  skip_if_not_installed("ggplot2")
  model <- fit_formula(y ~ a + log(a) + I(a / b) + poly(c, 2), data)
  attribution <- cbind(a = c(1, 1, 0.5, 0, 0), b = c(0, 0, 0.5, 0, 0), c = c(0, 0, 0, 1, 1))
  expected <- predict(model, data, "contrib")[, 1:5] %*% attribution
  for (newdata in list(data, as.matrix(data), xgb_dmatrix(data))) {
    points <- xgb_plot_dependence(model, newdata, "b", colour = "c")$data
    expect_equal(points$contribution, unname(expected[, "b"]))
    expect_identical(points$x, data$b)
  }
  expect_setequal(get_axis_labels(xgb_plot_beeswarm(model, data), "y"), c("a", "b", "c"))
  bars <- render_plot(xgb_plot_waterfall(model, data[1, ]))
  expect_equal(sort(bars$step), sort(unname(expected[1, ])))
  expect_equal(bars$to[[1]], predict(model, data[1, ]))
  importance <- xgb_importance(model)
  gain <- importance$gain[match(model$feature_names, importance$feature)] %*% attribution
  bars <- render_plot(plot(model, "importance"))
  expect_equal(bars$value, unname(gain[1, as.character(bars$feature)]))
})
