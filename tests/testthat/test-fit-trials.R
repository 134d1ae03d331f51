# Label leakage: a fold's model is independent of its test labels, and a row's target encoding is
# independent of its group's labels.

withr::local_seed(1)
customer <- rep(1:80, each = 5)
features <- data.frame(a = rnorm(400), zip = factor(sample(40, 80, TRUE))[customer])
response <- features$a + rnorm(80)[customer] + rnorm(400, sd = 0.3)
offset <- runif(400)

test_that("a fold's model does not depend on the labels of its test rows", {
  test_rows <- 301:400
  predict_fold <- function(label, booster, device) {
    user_params <- list(
      objective = "reg:squarederror", booster = booster, device = device, seed = 1
    )
    data <- xgb_dmatrix(features, label, rep(1:2, 200), offset)
    task <- make_task(data, user_params, resolve_params(user_params))
    presets <- list(c(user_params, eta = 0.3))
    run <- run_trials(task, presets, list(test_rows, 1:100), list(nrounds = 5))[[1]]$runs[[1]]
    predict(run$postprocess(run$model), data, rounds = 5, device = "cpu")
  }
  changed <- replace(response, test_rows, 100 * rnorm(100))
  for (booster in c("gbtree", "dart", "gblinear")) {
    expected <- predict_fold(response, booster, "cpu")
    expect_gt(cor(expected, response), 0.6)
    for (device in list_devices()) {
      expect_identical(predict_fold(changed, booster, device), expected)
    }
  }
})

test_that("a target encoding is the shrunken mean residual of the level's earlier groups", {
  data <- xgb_dmatrix(features, response)
  weight <- rep(c(1, 0), c(350, 50))
  plan <- plan_encoding(data, resolve_params(list()), character(), NULL, weight, customer)
  encoded <- get_state(encode_factors(data, plan, 1)$data)$frame$columns[[2]]
  draws <- .Call(ffi_draw_fold_keys, 1, 80)[customer]
  residuals <- response - mean(response[1:350])
  expected <- vapply(1:400, function(i) {
    is_used <- features$zip == features$zip[[i]] & weight > 0 & (i > 350 | draws < draws[[i]])
    sum(residuals[is_used]) / (sum(is_used) + 2)
  }, 0)
  expect_equal(encoded, expected)
})

test_that("a factor that only identifies groups does not lower the cross-validation loss", {
  noise <- response - features$a
  fit_model <- function(...) xgb_fit(features["zip"], noise, max_depth = 3, seed = 1, ...)
  grouped <- fit_model(groups = customer)
  expect_gt(min(grouped$trials$value), 0.9 * sd(noise))
  expect_lt(sd(predict(grouped, features)), 0.4 * sd(noise))
  expect_gt(min(fit_model(folds = (customer - 1) %/% 20)$trials$value), 0.9 * sd(noise))
  expect_lt(min(fit_model()$trials$value), 0.9 * sd(noise))
})

test_that("duplicate rows are treated as groups, in cross-validation and the final encoding", {
  rows <- sample(400, replace = TRUE)
  fit_model <- function(...) xgb_fit(features[rows, ], response[rows], max_depth = 3, seed = 1, ...)
  expect_identical(fit_model(), fit_model(groups = rows))
})

test_that("folds without both classes are omitted when the metric is an AUC", {
  is_positive <- customer <= 2
  model <- xgb_fit(
    features["a"] + 3 * is_positive, is_positive,
    groups = customer, eval_metric = "auc", max_depth = 2, seed = 1
  )
  expect_gt(min(model$trials$value), 0.8)
})

test_that("enough folds are run to test the rare value of a numeric label", {
  label <- rep(c(1, 0), c(100, 19900))
  params <- resolve_params(list(objective = "binary:logistic", seed = 1))
  folds <- draw_trial_folds(xgb_dmatrix(matrix(0, 20000), label), params, NULL)
  expect_identical(vapply(folds, function(rows) sum(label[rows]), 0), rep(25, 4))
})

test_that("a constant in the metric does not give ensemble members to a weak preset", {
  trials <- lapply(c(1000, 1000.9), function(loss) list(loss = loss, first_loss = 1001))
  expect_identical(choose_ensemble(trials, 1:2, 4), rep(1L, 4))
})
