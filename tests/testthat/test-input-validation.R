# Unusual but valid arguments, and invalid ones that could otherwise be misread silently.

data <- make_toy_data(120, factors = TRUE)
x <- data$x
y <- data$y
d <- xgb_dmatrix(x, y)
train_model <- function(params, d, ...) xgb_train(c(params, seed = 1), d, 3, verbose = 0, ...)
run_cv <- function(..., data = d) xgb_cv(list(seed = 1), data, 2, verbose = 0, ...)
compute_squared_gradient <- function(preds, dtrain) {
  list(grad = preds - xgb_info(dtrain, "label"), hess = 0 * preds + 1)
}

test_that("constraints may come from a grid, a list column or a Python-style string", {
  expect_same_constraints <- function(params, expected) {
    expect_same_model(xgb_train(params, d, 3, seed = 1), train_model(expected, d))
  }
  monotone <- list(monotone_constraints = c(a = -1))
  interactions <- list(interaction_constraints = list(c("a", "b"), "c"))
  expect_same_constraints(expand.grid(monotone_constraints = "(-1,0,0,0,0,)"), monotone)
  expect_same_constraints(expand.grid(interaction_constraints = "[[0,1],[2]]"), interactions)
  expect_same_constraints(
    list2DF(lapply(c(monotone, interactions), list)), c(monotone, interactions)
  )
  expect_same_constraints(list(monotone_constraints = "", interaction_constraints = ""), list())
  special_names <- xgb_dmatrix(stats::setNames(x[1:2], c("a (cm)", "b")), y)
  expect_same_model(
    train_model(list(monotone_constraints = '{"a (cm)": -1}'), special_names),
    train_model(list(monotone_constraints = c(-1, 0)), special_names)
  )
  for (invalid in list(unname(interactions), list(sum))) {
    expect_steadyboost_error(
      train_model(list(interaction_constraints = invalid), d), "param", "list of vectors"
    )
  }
})

test_that("a base margin's columns are matched to the classes or targets by name", {
  labels <- list(cbind(u = y, v = -y), factor(c("u", "v"))[1 + (y > 0)])
  margin <- cbind(u = data$margin[, 1], v = 5)
  for (label in labels) {
    params <- if (is.factor(label)) list(objective = "multi:softprob")
    model <- train_model(params, xgb_dmatrix(x, label, base_margin = unname(margin)))
    expect_same_model(
      train_model(params, xgb_dmatrix(x, label, base_margin = margin[, 2:1])), model
    )
    expect_identical(
      predict(model, x, base_margin = margin[, 2:1]), predict(model, x, base_margin = margin)
    )
  }
})

test_that("each label column is converted according to its class, also from batches", {
  skip_if_not_installed("bit64")
  label <- data.frame(u = y, v = bit64::as.integer64(1:120))
  batches <- xgb_batches(function(i) if (i == 1) cbind(x, label), label = c("u", "v"))
  for (dmatrix in list(xgb_dmatrix(x, label), xgb_dmatrix(batches))) {
    expect_identical(xgb_info(dmatrix, "label"), cbind(u = y, v = 1:120))
  }
  expect_steadyboost_error(xgb_dmatrix(x, cbind(label, x["few"])), "input", "numbers in each")
})

test_that("a Surv() label is accepted by every input path, and replaces an existing label", {
  skip_if_not_installed("survival")
  times <- survival::Surv(exp(-y), x$b)
  cox <- list(objective = "survival:cox")
  relabelled <- xgb_dmatrix(x, 1:120)
  xgb_info(relabelled, "label") <- times
  batches <- xgb_batches(function(i) if (i == 1) cbind(x, times), label = "times")
  for (dmatrix in list(relabelled, xgb_dmatrix(x, data.frame(times)), xgb_dmatrix(batches))) {
    expect_same_model(train_model(cox, dmatrix), train_model(cox, xgb_dmatrix(x, times)))
  }
})

test_that("data that could only give a constant model is an error", {
  rank <- list(objective = "rank:ndcg")
  expect_steadyboost_error(
    train_model(rank, xgb_dmatrix(x, x$b, qid = 1:120)), "input", "nothing to rank"
  )
  days <- as.Date("2024-01-01") + rep(1:12, each = 10)
  expect_same_model(
    train_model(rank, xgb_dmatrix(x, x$b, qid = days)),
    train_model(rank, xgb_dmatrix(x, x$b, group = rep(10, 12)))
  )
  rates <- exp(y) * 1e-6
  for (params in list(list(objective = "count:poisson"), list(objective = "reg:tweedie"))) {
    expect_gt(
      cor(predict(train_model(params, xgb_dmatrix(x, rates, rep(1e6, 120))), x), rates), 0.5
    )
  }
  compute_zero_hessian <- function(preds, dtrain) list(grad = sign(preds - y), hess = 0 * y)
  expect_steadyboost_error(
    train_model(list(), d, objective = compute_zero_hessian), "input", "`hess = 0` for all rows"
  )
})

test_that("a custom metric receives the label in the column order of the predictions", {
  targets <- cbind(u = y, v = -y)
  class <- factor(c("u", "v"))[1 + (y > 0)]
  cases <- list(
    list(list(), targets, targets[, 2:1], function(p, label) mean(abs(p - label))),
    list(
      list(objective = "multi:softprob"), class, factor(class, c("v", "u")),
      function(p, label) mean(max.col(p, "first") != as.integer(label))
    )
  )
  for (case in cases) {
    evals <- lapply(c(same = 2, reversed = 3), function(i) xgb_dmatrix(x, case[[i]]))
    evaluate_metric <- function(preds, dtrain) case[[4]](preds, xgb_info(dtrain, "label"))
    log <- train_model(case[[1]], evals$same, evals, custom_metric = evaluate_metric)$evaluation_log
    expect_identical(log$reversed_custom, log$same_custom)
  }
})

test_that("a custom metric never overwrites a built-in metric's column", {
  evaluate_named_metric <- function(preds, dtrain) list(metric = "rmse", value = 7)
  model <- train_model(
    list(eval_metric = "rmse"), d, list(d = d), 1,
    custom_metric = evaluate_named_metric, maximize = FALSE
  )
  expect_named(model$evaluation_log, c("iter", "d_rmse", "d_custom_rmse"))
  expect_identical(model$best_score, 7)
})

test_that("invalid function signatures and schedules are errors, and NULL callbacks are not", {
  expect_steadyboost_error(
    train_model(list(), d, objective = function(p) 1), "param", "function(preds, dtrain)"
  )
  expect_steadyboost_error(xgb_callback(function() TRUE), "param", "function(round)")
  expect_steadyboost_error(xgb_schedule(eta = function() 1), "param", "function(round)")
  for (value in list(factor("0.1"), sum, list(list(1, 2)))) {
    schedule <- xgb_schedule(eta = function(round) value)
    expect_steadyboost_error(train_model(list(), d, callbacks = schedule), "param", "one number")
  }
  steps <- xgb_schedule(max_delta_step = 1:3)
  counts <- xgb_dmatrix(x, x$b)
  poisson <- list(objective = "count:poisson")
  expect_steadyboost_error(train_model(poisson, counts, callbacks = steps), "param", "loss")
  expect_same_model(train_model(list(), d, callbacks = list(NULL)), train_model(list(), d))
})

test_that("DART keeps the precision of small labels", {
  dart <- list(booster = "dart", one_drop = 1, base_score = 0)
  predict_scaled <- function(unit) {
    predict(train_model(dart, xgb_dmatrix(x, y * unit), objective = compute_squared_gradient), x)
  }
  expect_equal(predict_scaled(1e-12) * 1e12, predict_scaled(1), tolerance = 1e-6)
})

test_that("a zero feature weight is an error for a linear model", {
  weighted <- xgb_dmatrix(x, y, feature_weights = c(a = 0))
  expect_steadyboost_error(
    train_model(list(booster = "gblinear"), weighted), "param", "`feature_weights`"
  )
})

test_that("ambiguous or leaking fold specifications are errors", {
  expect_steadyboost_error(run_cv(folds = matrix(1:120, 40)), "param", "`folds` must be a list")
  expect_steadyboost_error(
    run_cv(folds = list(1:40), train_folds = list(40:120)), "param", "trains on: 40"
  )
  expect_steadyboost_error(
    run_cv(folds = list(1:40, 41:80), train_folds = rep(1:2, 60)), "param", "train_folds"
  )
  expect_steadyboost_error(run_cv(folds = rep(1:2, 60), nfold = 5), "param", "`nfold`")
  expect_steadyboost_error(run_cv(prediction = "no"), "param", "TRUE or FALSE")
})

test_that("folds balance the rows of nonzero weight, and class indices are not averaged", {
  result <- run_cv(data = xgb_dmatrix(x, y, weight = rep(1:0, c(5, 115))))
  expect_identical(vapply(result$folds, function(rows) sum(rows <= 5), 0L), rep(1L, 5))
  predict_out_of_fold <- function(objective) {
    classes <- xgb_dmatrix(x, data$labels[[objective]])
    run_cv(data = classes, objective = objective, folds = list(1:80, 41:110))$pred
  }
  expect_identical(
    predict_out_of_fold("multi:softmax"),
    max.col(predict_out_of_fold("multi:softprob"), "first") - 1
  )
})

test_that("an imported model can be continued with a `base_margin` that its file lacks", {
  numbers <- as.matrix(x[1:3])
  margin <- data$margin[, 1]
  for (params in list(list(), list(booster = "gblinear"))) {
    imported <- xgb_load(
      save_temp_model(train_model(params, xgb_dmatrix(numbers, y)), "ubj", exact = FALSE)
    )
    offset <- xgb_dmatrix(numbers, y, base_margin = margin)
    longer <- train_model(list(), offset, list(d = offset), xgb_model = imported)
    rmse <- compute_metric("rmse", predict(longer, offset), y)
    expect_equal(longer$evaluation_log$d_rmse[[6]], rmse)
    expect_steadyboost_error(predict(longer, numbers), "input", "base_margin")
  }
})

test_that("a file may start with a byte-order mark, and tiny values are not exported as zeros", {
  model <- train_model(list(), d)
  bom_bytes <- c(charToRaw("\ufeff"), read_bytes(save_temp_model(model, "json")))
  expect_identical(xgb_load(write_temp_file(bom_bytes, "json")), model)
  for (params in list(list(), list(booster = "gblinear"))) {
    expect_steadyboost_error(
      save_temp_model(train_model(params, xgb_dmatrix(x, y * 1e-50)), "ubj"), "model", "too small"
    )
  }
})

test_that("errors from user functions propagate, and leak nothing", {
  fail_after <- function(calls, value) {
    function(...) {
      calls <<- calls - 1
      if (calls < 0) stop(errorCondition("", class = "user_error")) else value(...)
    }
  }
  get_batch <- function(i) if (i <= 2) list(data = x, label = y)
  before <- get_resource_usage()
  for (device in list_devices()) {
    for (params in list(list(device = device), list(device = device, booster = "gblinear"))) {
      for (trainer in list(train_model, function(...) xgb_cv(..., nrounds = 3, verbose = 0))) {
        expect_error(
          trainer(params, d, objective = fail_after(2, compute_squared_gradient)),
          class = "user_error"
        )
        callback <- xgb_callback(fail_after(1, function(round) FALSE))
        expect_error(trainer(params, d, callbacks = callback), class = "user_error")
        for (calls in 3:7) {
          expect_error(
            trainer(params, xgb_dmatrix(xgb_batches(fail_after(calls, get_batch)))),
            class = "user_error"
          )
        }
      }
      metric <- fail_after(2, function(...) 1)
      expect_error(
        train_model(params, d, list(d = d), custom_metric = metric), class = "user_error"
      )
      source <- xgb_batches(fail_after(1, get_batch))
      expect_error(
        predict(train_model(params, d), source, "contrib", device = device), class = "user_error"
      )
      expect_identical(get_resource_usage(), before)
    }
  }
})

test_that("a misspelt class name is an error, not a fallback to matching by position", {
  flowers <- xgb_dmatrix(iris[1:4], iris$Species)
  params <- list(objective = "multi:softprob")
  scores <- c(virginica = 3, setosa = 1, versicolour = 2)
  expect_steadyboost_error(
    train_model(c(params, list(base_score = scores)), flowers), "param", '"versicolor"'
  )
  model <- train_model(c(params, list(base_score = scores[c(2, 3, 1)])), flowers)
  expect_identical(model$intercept, c(1, 2, 3))
  expect_steadyboost_error(
    predict(model, iris[1, ], base_margin = t(scores)), "input", '"versicolor"'
  )
})

test_that("unsupported plans, renaming and invalid options are classed errors", {
  expect_steadyboost_error(
    xgb_plan(list(process_type = "update", updater = "prune"), d), "param", "update"
  )
  expect_steadyboost_error(`colnames<-`(d, toupper(names(x))), "input", "cannot be renamed")
  expect_steadyboost_error(
    train_model(list(), d, evals = list(d = d), maximize = max), "param", "`maximize`"
  )
  withr::local_options(steadyboost.page_folder = 3)
  expect_steadyboost_error(train_model(list(), d), "param", "steadyboost.page_folder")
})
