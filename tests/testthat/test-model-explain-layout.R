# The matrix layout of SHAP values that ?xgb_explain documents for use with shapviz, which these
# tests do not load.

expect_shap_layout <- function(contributions, interactions, x, margin) {
  last <- ncol(contributions)
  values <- contributions[, -last, drop = FALSE]
  baseline <- contributions[1, last]
  expect_true(is.matrix(values) && is.double(values) && !anyNA(values))
  expect_identical(nrow(values), nrow(x))
  expect_true(all(colnames(values) %in% colnames(x)) && length(colnames(values)) == ncol(values))
  expect_equal(unname(rowSums(values) + baseline), margin)
  pairs <- interactions[, -last, -last, drop = FALSE]
  expect_identical(dimnames(pairs)[2:3], list(colnames(values), colnames(values)))
  expect_equal(apply(pairs, 1:2, sum), values)
  expect_equal(pairs, aperm(pairs, c(1, 3, 2)))
}

test_that("contributions and interactions have the documented SHAP matrix layout", {
  data <- make_toy_data(has_na = TRUE, factors = TRUE)
  for (device in list_devices()) {
    for (booster in c("gbtree", "dart", "gblinear")) {
      model <- fit_booster(data$x, data$y, list(booster = booster))
      for (x in list(rev(data$x), data$x[7, ])) {
        predict_type <- function(type) predict(model, x, type, device = device)
        expect_shap_layout(
          predict_type("contrib"), predict_type("interaction"), x, predict_type("margin")
        )
      }
    }
    model <- fit_booster(iris[1:4], iris$Species, list(objective = "multi:softprob"))
    predict_type <- function(type) predict(model, iris, type, device = device)
    expect_shap_layout(
      predict_type("contrib")[, , "virginica"], predict_type("interaction")[, , , "virginica"],
      iris,
      predict_type("margin")[, "virginica"]
    )
  }
})
