skip_if_not_installed("caret")

data <- make_toy_data(has_na = TRUE, factors = TRUE)
folds <- list(first = 1:150, second = 151:300)
grid <- expand.grid(
  nrounds = c(2, 9, 5), max_depth = 2:3, eta = 0.3, gamma = 0.1, colsample_bytree = 0.8,
  min_child_weight = 2, subsample = 0.7
)

train_caret <- function(x, y, ..., method = xgb_caret()) {
  control <- caret::trainControl(
    "cv",
    index = folds, classProbs = is.factor(y), savePredictions = TRUE
  )
  suppressPackageStartupMessages(caret::train(x, y, method, ..., trControl = control, seed = 1))
}

# The model for one row of `grid`, trained on `rows` without caret.
fit_directly <- function(setting, y, rows, params = list()) {
  params <- c(setting[1, names(grid)[-1]], seed = 1, params)
  fit_booster(data$x[rows, ], y[rows], params, setting$nrounds[[1]], weight = data$weight[rows])
}

test_that("each grid setting predicts as a directly trained model, from shared fits", {
  for (device in list_devices()) {
    n_fits <- 0
    counting_method <- xgb_caret()
    counting_method$fit <- function(...) {
      n_fits <<- n_fits + 1
      xgb_caret()$fit(...)
    }
    tuned <- train_caret(
      data$x, data$y,
      weights = data$weight, tuneGrid = grid, device = device, method = counting_method
    )
    expect_identical(n_fits, 2 * 2 + 1)
    settings <- split(tuned$pred, ~ nrounds + max_depth + Resample)
    expect_length(settings, 12)
    for (rows in settings) {
      model <- fit_directly(rows, data$y, folds[[rows$Resample[[1]]]])
      expect_identical(rows$pred, predict(model, data$x[rows$rowIndex, ]))
    }
    final <- fit_directly(tuned$bestTune, data$y, TRUE)
    expect_same_model(tuned$finalModel, final)
    expect_identical(predict(tuned, data$x), predict(final, data$x))
  }
  importance <- caret::varImp(tuned, scale = FALSE)$importance
  expect_identical(importance[xgb_importance(final)$feature, ], xgb_importance(final)$gain)
  expect_setequal(caret::predictors(tuned), stats::na.omit(xgb_trees(final)$feature))
})

test_that("probability columns match their classes, and the first of two has label 1", {
  binary_label <- factor(ifelse(data$y > 0.5, "yes", "no"), c("yes", "no"))
  tuned <- train_caret(
    data$x, binary_label, weights = data$weight, tuneGrid = grid, scale_pos_weight = 2
  )
  params <- list(objective = "binary:logistic", scale_pos_weight = 2)
  for (rows in split(tuned$pred, ~ nrounds + max_depth + Resample)) {
    model <- fit_directly(rows, binary_label == "yes", folds[[rows$Resample[[1]]]], params)
    expect_identical(rows$yes, predict(model, data$x[rows$rowIndex, ]))
    expect_identical(rows$pred == "yes", rows$yes > 0.5)
  }
  multiclass_label <- factor(data$labels[["multi:softprob"]], c(1, 2, 0), c("mid", "top", "low"))
  tuned <- train_caret(data$x, multiclass_label, tuneGrid = grid[1:2, ])
  prob <- predict(tuned, data$x, "prob")
  expect_named(prob, levels(multiclass_label))
  expect_identical(as.integer(predict(tuned, data$x)), max.col(prob, "first"))
  expect_gt(mean(predict(tuned, data$x) == multiclass_label), 0.6)
})

test_that("the default grids train from a sparse matrix and from a formula", {
  skip_if_not_installed("Matrix")
  withr::local_seed(1)
  x <- as.matrix(data$x[1:3])
  sparse <- train_caret(as_sparse(x), data$y, tuneLength = 2)
  expect_identical(sparse$results, train_caret(x, data$y, tuneLength = 2)$results)
  control <- caret::trainControl("cv", 2, search = "random")
  tuned <- caret::train(
    Sepal.Length ~ ., iris,
    method = xgb_caret(), tuneLength = 2, trControl = control
  )
  expect_identical(nrow(tuned$results), 2L)
  expect_gt(cor(predict(tuned, iris), iris$Sepal.Length), 0.85)
})

test_that("`verbose` is accepted, and only the user's ignored parameters warn, once", {
  warnings <- testthat::capture_warnings(
    tuned <- train_caret(
      data$x, data$y,
      tuneGrid = grid, verbose = FALSE, verbosity = 0, booster = "gblinear", huber_slope = 2
    )
  )
  expect_identical(warnings, '`huber_slope` is ignored with `objective = "reg:squarederror"`.')
  expect_identical(tuned$finalModel$params$booster, "gblinear")
})
