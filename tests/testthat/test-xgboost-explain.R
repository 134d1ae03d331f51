skip_if_not_installed("xgboost", "3.2.0")

data <- make_toy_data(400, has_na = TRUE, factors = TRUE)
numbers <- as.matrix(data$x[1:3])

# The `reference` model trained by XGBoost, and the model `imported` from its file.
train_and_import <- function(x, y, ..., nrounds = 5) {
  d <- xgboost::xgb.DMatrix(x, label = y, nthread = 1)
  reference <- xgboost::xgb.train(list(..., nthread = 1, seed = 1), d, nrounds)
  path <- withr::local_tempfile(fileext = ".ubj")
  xgboost::xgb.save(reference, path)
  list(reference = reference, imported = xgb_load(path, levels = if (is.data.frame(x)) x))
}

expect_same_explanations <- function(models, x) {
  d <- xgboost::xgb.DMatrix(x, nthread = 1)
  expected <- list(
    contrib = predict(models$reference, d, predcontrib = TRUE),
    interaction = predict(models$reference, d, predinteraction = TRUE)
  )
  for (type in names(expected)) {
    reference <- expected[[type]]
    # XGBoost puts outputs before features.
    if (length(models$imported$intercept) > 1) {
      reference <- aperm(reference, c(1, 3:length(dim(reference)), 2))
    }
    for (device in list_devices()) {
      imported <- predict(models$imported, x, type, device = device)
      testthat::expect_identical(dim(imported), dim(reference))
      testthat::expect_lt(max(abs(imported - reference)), 1e-4)
    }
  }
}

test_that("an imported model has XGBoost's contributions and interactions", {
  new <- data$x[1:40, ]
  expect_same_explanations(train_and_import(data$x, data$y), new)
  expect_same_explanations(
    train_and_import(data$x, data$y, num_parallel_tree = 3, subsample = 0.5), new
  )
  expect_same_explanations(train_and_import(data$x, data$y, booster = "dart", rate_drop = 0.5), new)
  expect_same_explanations(train_and_import(data$x, cbind(data$y, data$weight)), new)
  classes <- data$labels[["multi:softprob"]]
  expect_same_explanations(
    train_and_import(data$x, classes, objective = "multi:softprob", num_class = 3), new
  )
  wide <- withr::with_seed(1, matrix(rnorm(2000 * 15), 2000))
  expect_same_explanations(train_and_import(wide, rowSums(sign(wide)), max_depth = 14), wide[1:5, ])
})

test_that("an imported model reads sparse data as XGBoost does, also in plots", {
  skip_if_not_installed("Matrix")
  skip_if_not_installed("ggplot2", "3.4.0")
  with_na <- replace(numbers, which(numbers == 0), NA)
  sparse <- as_sparse(replace(numbers, is.na(numbers), 0))
  models <- train_and_import(numbers, data$y)
  expect_same_explanations(models, sparse[1:40, ])
  expect_identical(
    xgb_plot_partial(models$imported, sparse, "c")$data,
    xgb_plot_partial(models$imported, with_na, "c")$data
  )
})

test_that("an imported model has XGBoost's leaf indices and importance", {
  models <- train_and_import(numbers, data$y)
  expect_equal(
    unname(predict(models$imported, numbers, "leaf")),
    unname(predict(models$reference, numbers, predleaf = TRUE))
  )
  expect_equal(
    unname(as.list(xgb_importance(models$imported))),
    unname(lapply(xgboost::xgb.importance(models$reference), identity)),
    tolerance = 1e-6
  )
})

test_that("an imported factor without labels is plotted by its codes", {
  skip_if_not_installed("ggplot2", "3.4.0")
  codes <- cbind(many = as.integer(data$x$many) - 1, b = data$x$b)
  d <- xgboost::xgb.DMatrix(codes, label = data$y, feature_types = c("c", "q"), nthread = 1)
  path <- withr::local_tempfile(fileext = ".ubj")
  xgboost::xgb.save(xgboost::xgb.train(list(nthread = 1), d, 3), path)
  model <- xgb_load(path)
  partial <- xgb_plot_partial(model, codes, "many")
  expect_identical(get_axis_labels(partial, "x"), c(0:8, "(missing)"))
  expect_equal(partial$data$mean[[4]], mean(predict(model, cbind(many = 3, b = data$x$b))))
  expect_match(stats::na.omit(subset(xgb_trees(model), feature == "many")$split), "^in [0-8]")
})
