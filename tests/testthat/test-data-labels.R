data <- make_toy_data(120, has_na = TRUE, factors = TRUE)
grade <- floor(rank(data$y) / 31)
sizes <- rep(c(5, 15), 6)
qid <- rep(seq_along(sizes), sizes)
ranking <- list(objective = "rank:ndcg", min_child_weight = 0)
targets <- cbind(first = data$y, second = data$y^2, third = -data$weight)

test_that("`group` and numeric or text `qid` are equivalent, with row or query weights", {
  weight <- seq_along(sizes)
  model <- fit_booster(data$x, grade, ranking, group = sizes, weight = weight)
  expect_same_model(
    fit_booster(data$x, grade, ranking, qid = 100 - qid, weight = weight[qid]), model
  )
  expect_same_model(
    fit_booster(data$x, grade, ranking, qid = month.name[qid], weight = weight), model
  )
  d <- xgb_dmatrix(data$x, grade, qid = month.name[qid])
  expect_identical(xgb_info(d, "group"), as.integer(sizes))
  expect_identical(xgb_info(d[4:30, ], "group"), c(2L, 15L, 5L, 5L))
  xgb_info(d, "group") <- c(100, 20)
  expect_identical(xgb_info(d, "qid"), rep(c(1, 2), c(100, 20)))
})

test_that("non-contiguous, miscounted or unevenly weighted queries are errors", {
  expect_steadyboost_error(
    fit_booster(data$x, grade, ranking, qid = rep(1:2, 60)), "input", "starts again at row 3"
  )
  expect_steadyboost_error(
    xgb_dmatrix(data$x, group = qid), "input", "add up to the 120 rows", "`qid`"
  )
  expect_steadyboost_error(xgb_dmatrix(data$x, group = sizes, qid = qid), "input", "only one")
  expect_steadyboost_error(
    fit_booster(data$x, grade, ranking, qid = qid, weight = data$weight), "input", "row 2"
  )
  expect_steadyboost_error(
    fit_booster(data$x, grade + 0.5, ranking, qid = qid), "input", "ndcg_exp_gain"
  )
  expect_s3_class(
    fit_booster(data$x, grade + 0.5, c(ranking, ndcg_exp_gain = FALSE), qid = qid), "xgb_model"
  )
})

test_that("each column of a label matrix is fitted independently", {
  for (objective in c("reg:squarederror", "reg:absoluteerror", "reg:pseudohubererror")) {
    expected <- apply(
      targets, 2, function(y) predict(fit_booster(data$x, y, list(objective = objective)), data$x)
    )
    for (device in list_devices()) {
      model <- fit_booster(
        data$x, as.data.frame(targets), list(objective = objective, device = device)
      )
      expect_identical(predict(model, data$x), expected)
    }
  }
  expect_output(print(model), 'Targets: "first", "second", "third"')
})

test_that("multi-label classification gives probabilities and classes by column", {
  flags <- targets[, 1:2] > 1
  model <- fit_booster(data$x, flags, list(objective = "binary:logistic", scale_pos_weight = 2), 20)
  expect_identical(predict(model, data$x, type = "prob"), predict(model, data$x))
  expect_identical(predict(model, data$x, type = "class"), (predict(model, data$x) > 0.5) + 0)
  single_target <- fit_booster(
    data$x, flags[, 2], list(objective = "binary:logistic", scale_pos_weight = 2), 20
  )
  expect_identical(predict(model, data$x)[, 2], predict(single_target, data$x))
})

test_that("targets are matched by name, in `evals`, batches and continued training", {
  d <- xgb_dmatrix(data$x, targets)
  swapped <- xgb_dmatrix(data$x, targets[, 3:1])
  model <- xgb_train(list(), d, 4, list(same = d, swapped = swapped), verbose = 0)
  expect_identical(model$evaluation_log$same_rmse, model$evaluation_log$swapped_rmse)
  expect_same_model(xgb_train(list(), swapped, 2, xgb_model = xgb_slice(model, 2)), model)
  table <- cbind(data$x, targets)
  halves <- xgb_batches(
    function(i) if (i <= 2) table[1:60 + 60 * (i - 1), ], label = colnames(targets)
  )
  expect_same_model(xgb_train(list(), xgb_dmatrix(halves), 4), model)
  expect_steadyboost_error(
    xgb_train(list(), d, 1, list(a = xgb_dmatrix(data$x, data$y))), "input", "3 columns"
  )
  colnames(targets)[[2]] <- "other"
  expect_steadyboost_error(
    xgb_train(list(), d, 1, list(a = xgb_dmatrix(data$x, targets))), "input", '"second"'
  )
  expect_steadyboost_error(
    fit_booster(data$x, targets, list(objective = "multi:softprob")), "input", "takes one"
  )
})
