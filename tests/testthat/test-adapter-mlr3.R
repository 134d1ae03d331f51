skip_if_not_installed("mlr3", "1.0.0")

logger <- lgr::get_logger("mlr3")
threshold <- logger$threshold
logger$set_threshold("warn")
withr::defer(logger$set_threshold(threshold))

data <- make_toy_data(has_na = TRUE, factors = TRUE)
x <- data$x[sort(names(data$x))]
binary_label <- factor(ifelse(data$y > 0.5, "yes", "no"))
multiclass_label <- factor(c("low", "mid", "top")[data$labels[["multi:softprob"]] + 1])
make_regression_task <- function(...) mlr3::as_task_regr(cbind(x, y = data$y, ...), target = "y")
make_classification_task <- function(y, ...) mlr3::as_task_classif(cbind(x, y, ...), target = "y")

test_that("a learner trains the same model as xgb_train(), with weights and offsets", {
  task <- make_regression_task(w = data$weight, o = data$margin[, 1])
  task$set_col_roles("w", "weights_learner")
  task$set_col_roles("o", "offset")
  params <- list(max_depth = 3, subsample = 0.7, monotone_constraints = c(b = -1), seed = 1)
  expected <- fit_booster(x, data$y, params, weight = data$weight, base_margin = data$margin[, 1])
  for (device in list_devices()) {
    learner <- do.call(mlr3::lrn, c("regr.steadyboost", params, nrounds = 5, device = device))
    expect_same_model(learner$train(task)$model, expected)
    expect_identical(
      learner$predict(task)$response, predict(expected, x, base_margin = data$margin[, 1])
    )
  }
  expect_identical(names(learner$importance()), xgb_importance(expected)$feature)
  expect_setequal(learner$selected_features(), stats::na.omit(xgb_trees(expected)$feature))
  expect_identical(mlr3::set_threads(learner, 1)$param_set$values$nthread, 1L)
  expect_error(mlr3::lrn("regr.steadyboost", objective = "binary:logistic"), "objective")
  expect_steadyboost_error(mlr3::lrn("regr.steadyboost")$importance(), "model", "Train it")
})

test_that("without `nrounds`, the model is xgb_fit()'s", {
  learner <- mlr3::lrn("regr.steadyboost", max_depth = 2, seed = 1)
  expect_same_model(
    learner$train(make_regression_task())$model, xgb_fit(x, data$y, max_depth = 2, seed = 1)
  )
})

test_that("the positive class has label 1, and offsets are matched to classes", {
  learner <- mlr3::lrn("classif.steadyboost", nrounds = 5, predict_type = "prob")
  task <- make_classification_task(binary_label)
  for (positive in levels(binary_label)) {
    task$positive <- positive
    expected <- fit_booster(x, binary_label == positive, list(objective = "binary:logistic"))
    expect_identical(learner$train(task)$predict(task)$prob[, positive], predict(expected, x))
    expect_identical(predict(learner$model, x), predict(expected, x))
    fast_prediction <- learner$predict_newdata_fast(data.table::as.data.table(x))
    expect_identical(fast_prediction$prob[, positive], predict(expected, x))
  }
  offsets <- stats::setNames(
    as.data.frame(data$margin), paste0("offset_", levels(multiclass_label))
  )
  task <- make_classification_task(multiclass_label, rev(offsets))
  task$set_col_roles(rev(names(offsets)), "offset")
  expected <- fit_booster(
    x, multiclass_label, list(objective = "multi:softprob"), base_margin = data$margin
  )
  learner$predict_type <- "response"
  expect_identical(
    learner$train(task)$predict(task)$response,
    predict(expected, x, "class", base_margin = data$margin)
  )
})

test_that("resampling works on a built-in mlr3 task", {
  withr::local_seed(1)
  learner <- mlr3::lrn("classif.steadyboost", nrounds = 10, predict_type = "prob")
  result <- mlr3::resample(mlr3::tsk("penguins"), learner, mlr3::rsmp("cv", folds = 3))
  expect_gt(result$aggregate(mlr3::msr("classif.acc")), 0.9)
})

test_that("validation rows stop training, and tune `nrounds`", {
  learner <- mlr3::lrn("regr.steadyboost", nrounds = 200, early_stopping_rounds = 3)
  expect_steadyboost_error(learner$train(make_regression_task()), "param", "$validate")
  learner$validate <- "predefined"
  task <- make_regression_task()
  task$internal_valid_task <- 1:100
  learner$train(task)
  d <- xgb_dmatrix(x, data$y)
  expected <- xgb_train(list(), d[-(1:100), ], 200, list(v = d[1:100, ]), 3, verbose = 0)
  expect_identical(learner$internal_tuned_values, list(nrounds = expected$best_iteration))
  expect_identical(learner$internal_valid_scores, list(rmse = expected$best_score))
  learner$param_set$set_values(nrounds = paradox::to_tune(upper = 70, internal = TRUE))
  space <- learner$param_set$search_space()
  expect_equal(learner$param_set$convert_internal_search_space(space), list(nrounds = 70))
})

test_that("a hot start equals one longer run", {
  task <- make_regression_task()
  withr::local_seed(1)
  short_learner <- mlr3::lrn("regr.steadyboost", nrounds = 3, subsample = 0.5)$train(task)
  long_learner <- mlr3::lrn("regr.steadyboost", nrounds = 8, subsample = 0.5)
  long_learner$hotstart_stack <- mlr3::HotstartStack$new(list(short_learner))
  expected <- fit_booster(
    x, data$y, list(subsample = 0.5, seed = short_learner$model$params$seed), 8
  )
  expect_same_model(long_learner$train(task)$model, expected)
})

test_that("the regression learner predicts quantiles", {
  learner <- mlr3::lrn("regr.steadyboost", nrounds = 5, predict_type = "quantiles")
  learner$quantiles <- c(0.1, 0.5, 0.9)
  learner$quantile_response <- 0.5
  predicted <- learner$train(make_regression_task())$predict(make_regression_task())
  params <- list(objective = "reg:quantileerror", quantile_alpha = c(0.1, 0.5, 0.9))
  expected <- predict(fit_booster(x, data$y, params), x)
  expect_identical(as.vector(predicted$quantiles), as.vector(expected))
  expect_identical(unname(predicted$response), expected[, 2])
})

test_that("a trained learner predicts in a new process", {
  skip_if_not_installed("callr")
  learner <- mlr3::lrn("regr.steadyboost", nrounds = 5)$train(make_regression_task())
  actual <- callr::r(function(learner, x) learner$predict_newdata(x)$response, list(learner, x))
  expect_identical(actual, predict(learner$model, x))
})

test_that("cross-validation folds follow the `group` or `order` column role", {
  options <- list(max_depth = 2, eta = 0.5, seed = 1)
  train_learner <- function(task) {
    do.call(mlr3::lrn, c("regr.steadyboost", options))$train(task)$model
  }
  rows <- c(300:101, 1:40)
  id <- (seq_len(300) * 7) %% 20
  task <- make_regression_task(id = id)$filter(rows)
  rows <- task$row_ids
  expect_trials <- function(model, ...) {
    expected <- xgb_fit(x[rows, ], data$y[rows], params = options, ...)
    expect_identical(model$trials, expected$trials)
  }
  expect_trials(train_learner(task$set_col_roles("id", "group")), groups = id[rows])
  latest <- which(id[rows] >= 15)
  expect_trials(train_learner(task$set_col_roles("id", "order")), folds = list(latest))
})

test_that("validation rows are complete groups, and their metric uses `weights_measure`", {
  id <- seq_len(300) %% 30
  task <- make_regression_task(id = id, w = data$weight)
  task$set_col_roles("id", "group")$set_col_roles("w", "weights_measure")
  learner <- mlr3::lrn("regr.steadyboost", nrounds = 3, validate = 0.3)
  withr::with_seed(1, learner$train(task))
  holdout <- withr::with_seed(1, mlr3::partition(task, 0.7)$test)
  expect_length(intersect(id[holdout], id[-holdout]), 0)
  errors <- predict(learner$model, x[holdout, ]) - data$y[holdout]
  expect_equal(
    learner$internal_valid_scores$rmse, sqrt(stats::weighted.mean(errors^2, data$weight[holdout]))
  )
})

test_that("a learner accepts XGBoost's aliases, flags and arguments", {
  params <- list(booster = "dart", one_drop = TRUE, learning_rate = 0.1, seed = 1)
  arguments <- list(nrounds = 3, verbose = 0, print_every_n = 5, missing = 0)
  learner <- do.call(mlr3::lrn, c("regr.steadyboost", params, arguments))
  expect_same_model(
    learner$train(make_regression_task())$model, fit_booster(x, data$y, params, 3, missing = 0)
  )
})

test_that("integer, numeric and choice parameters have typed domains", {
  classes <- mlr3::lrn("regr.steadyboost")$param_set$class[c("max_depth", "eta", "booster")]
  expect_identical(unname(classes), c("ParamInt", "ParamDbl", "ParamFct"))
})
