features <- data.frame(scale(iris[1:3]), wide = ifelse(iris[[4]] > 1, "yes", "no"))
design <- cbind(1, as.matrix(features[1:3]), features$wide == "no", features$wide == "yes")
multiclass_model <- fit_booster(
  features, iris$Species, make_linear_params(objective = "multi:softprob"), 6
)
regression_model <- fit_booster(features, iris[[4]], make_linear_params(), 6)

test_that("coef() includes the total intercept, and has a column for each class", {
  expect_identical(colnames(coef(multiclass_model)), levels(iris$Species))
  expect_identical(rownames(coef(multiclass_model)), names(coef(regression_model)))
  for (model in list(multiclass_model, regression_model)) {
    for (rounds in list(NULL, 0, 2, 3:5)) {
      expect_within(
        design %*% coef(model, rounds = rounds),
        predict(model, features, type = "margin", rounds = rounds), 1e-13
      )
    }
  }
  expect_equal(
    coef(regression_model, rounds = 3:5)[-1],
    (coef(regression_model, 5) - coef(regression_model, 2))[-1]
  )
  expect_steadyboost_error(coef(regression_model, rounds = 7), "param", "rounds")
  expect_steadyboost_error(coef(regression_model, round_s = 1), "param", "Did you mean `rounds`")
  expect_steadyboost_error(coef(fit_booster(features, iris[[4]])), "model", "gblinear")
})

test_that("the path has every round's coefficients", {
  path <- xgb_coef_path(multiclass_model)
  expect_named(path, c("round", "term", "output", "coefficient"))
  for (round in 0:6) {
    round_path <- path[path$round == round, ]
    expect_identical(
      round_path$coefficient,
      coef(multiclass_model, round)[cbind(round_path$term, round_path$output)]
    )
  }
  path <- xgb_coef_path(regression_model, c("wide=no", "(Intercept)"))
  expect_named(path, c("round", "term", "coefficient"))
  expect_identical(path$coefficient[13:14], unname(coef(regression_model)[c(5, 1)]))
  expect_steadyboost_error(
    xgb_coef_path(regression_model, "wide=noo"), "param", "Did you mean `wide=no`"
  )
  expect_steadyboost_error(xgb_coef_path(regression_model, 7), "param", "`terms`")
  expect_identical(
    nrow(xgb_coef_path(fit_booster(features, iris[[4]], make_linear_params(), 0))), 6L
  )
})

test_that("the plot draws the largest terms, with a panel for each class", {
  skip_if_not_installed("ggplot2")
  get_line_data <- function(plot) ggplot2::layer_data(plot, 3)
  plot <- xgb_plot_path(regression_model, top = 2)
  largest <- names(sort(-abs(coef(regression_model)[-1])))[1:2]
  expect_identical(levels(plot$data$term), largest)
  expect_identical(get_line_data(plot)$y[c(7, 14)], unname(coef(regression_model)[largest]))
  expect_identical(nlevels(get_line_data(xgb_plot_path(multiclass_model, "wide=no"))$PANEL), 3L)
  stopped <- replace(regression_model, "best_iteration", 4L)
  expect_equal(ggplot2::layer_data(xgb_plot_path(stopped), 2)$xintercept, 4)
  expect_steadyboost_error(xgb_plot_path(regression_model, top = 0), "param", "`top`")
})

test_that("contributions are values times coefficients, and sum to the margin", {
  x <- replace(features, cbind(c(2, 3), c(1, 4)), NA)
  imputed <- replace(design, cbind(c(2, 3), c(2, 5)), 0)
  for (device in list_devices()) {
    contributions <- predict(multiclass_model, x, type = "contrib", rounds = 4, device = device)
    expect_identical(dim(contributions), c(150L, 5L, 3L))
    for (k in 1:3) {
      terms <- t(t(imputed) * coef(multiclass_model, 4)[, k])
      expect_within(
        contributions[, , k], cbind(terms[, 2:4], terms[, 5] + terms[, 6], terms[, 1]), 1e-14
      )
    }
  }
  data <- make_linear_data()
  model <- fit_booster(data$x, data$y, make_linear_params(), base_margin = data$margin)
  contributions <- predict(model, as_sparse(data$x), type = "contrib", base_margin = data$margin)
  expect_within(rowSums(contributions), predict(model, data$x, base_margin = data$margin), 1e-13)
})

test_that("importance sorts the terms by absolute coefficient", {
  table <- xgb_importance(regression_model, rounds = 2)
  expected <- coef(regression_model, 2)[-1]
  expected <- expected[order(-abs(expected))]
  expect_identical(table, data.frame(feature = names(expected), weight = unname(expected)))
  table <- xgb_importance(multiclass_model)
  expect_identical(table$weight, coef(multiclass_model)[cbind(table$feature, table$output)])
  expect_identical(table$output, rep(levels(iris$Species), each = 5))
})

test_that("a slice predicts as `rounds` does", {
  for (rounds in list(4, 3:5, 0)) {
    slice <- xgb_slice(multiclass_model, rounds)
    expect_identical(predict(slice, features), predict(multiclass_model, features, rounds = rounds))
  }
})

test_that("a model with only its last coefficients predicts and continues", {
  imported <- replace(
    regression_model, "linear", list(as_linear_state(get_coefs(regression_model), 6))
  )
  expect_same_model(imported, regression_model)
  expect_identical(predict(imported, features), predict(regression_model, features))
  expect_steadyboost_error(coef(imported, rounds = 3), "param", "round 3", "after round 6")
  continued <- xgb_train(list(), xgb_dmatrix(features, iris[[4]]), 2, xgb_model = imported)
  expect_same_model(continued, fit_booster(features, iris[[4]], make_linear_params(), 8))
  expect_identical(unique(xgb_coef_path(continued)$round), 6:8)
})

test_that("a serialized model predicts identically, and a corrupt one is an error", {
  saved <- unserialize(serialize(multiclass_model, NULL))
  expect_identical(predict(saved, features), predict(multiclass_model, features))
  path <- regression_model$linear$path
  edits <- list(
    list(path = path[-1, , , drop = FALSE]), list(path = as.vector(path)), list(path = NULL),
    list(path = replace(path, length(path), NA)), list(rounds = 6:1), list(rounds = 2:7),
    list(rounds = c(NA, 2:6)), list(rounds = "6")
  )
  for (edit in edits) {
    corrupt_model <- regression_model
    corrupt_model$linear <- utils::modifyList(regression_model$linear, edit)
    expect_steadyboost_error(predict(corrupt_model, features), "model", "corrupt")
  }
})
