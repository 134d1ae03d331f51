data <- make_toy_data(200, factors = TRUE)
label <- as.numeric(data$y > stats::median(data$y))
dmatrix <- xgb_dmatrix(data$x, label * (1 + (data$x$a > 1)), qid = rep(1:2, each = 100))

collect_ignored_warnings <- function(code) {
  messages <- character()
  withCallingHandlers(code, steadyboost_warning_ignored_param = function(warning) {
    messages <<- c(messages, conditionMessage(warning))
    invokeRestart("muffleWarning")
  })
  messages
}

test_that("a parameter warns if and only if it changes neither the model nor a metric", {
  changes <- list(
    max_depth = 1, max_leaves = 2, min_child_weight = 1e3, min_child_rows = 90, gamma = 1e3,
    lambda = 5, max_delta_step = 0.01, subsample = 0.5, sampling_method = "gradient_based",
    colsample_bytree = 0.2, max_bin = 2, scale_pos_weight = 3, huber_slope = 0.1,
    tweedie_variance_power = 1.1, aft_loss_distribution = "extreme", ndcg_exp_gain = 0,
    lambdarank_pair_method = "mean", lambdarank_num_pair_per_sample = 2,
    lambdarank_normalization = 0, lambdarank_bias_norm = 3, top_k = 1, refresh_leaf = 0
  )
  contexts <- list(
    list(), list(booster = "gblinear"), list(booster = "gblinear", objective = "count:poisson"),
    list(booster = "gblinear", feature_selector = "greedy"), list(tree_method = "exact"),
    list(objective = "reg:tweedie"), list(objective = "reg:pseudohubererror"),
    list(objective = "reg:squaredlogerror"), list(objective = "rank:pairwise"),
    list(objective = "rank:ndcg", lambdarank_unbiased = 1), list(eval_metric = c("mphe", "ndcg")),
    list(eval_metric = c("tweedie-nloglik", "ndcg@90")), list(eval_metric = "tweedie-nloglik@1.3")
  )
  get_result <- function(params) {
    model <- xgb_train(c(params, seed = 1), dmatrix, 3, list(train = dmatrix), verbose = 0)
    list(predict(model, data$x), model$evaluation_log)
  }
  for (context in contexts) {
    baseline <- get_result(context)
    names <- setdiff(names(changes), if (is.null(context$booster)) "top_k")
    warns <- has_no_effect <- character()
    for (name in names) {
      messages <- collect_ignored_warnings(result <- get_result(c(context, changes[name])))
      if (length(messages) > 0) warns <- c(warns, name)
      if (identical(result, baseline)) has_no_effect <- c(has_no_effect, name)
    }
    expect_identical(warns, has_no_effect, label = deparse1(context))
  }
})

test_that("one warning names every ignored parameter by its user-supplied name and cause", {
  params <- list(booster = "gblinear", max.depth = 3, min_split_loss = 1, huber_slope = 2)
  expected <- paste(
    '`max.depth`, `min_split_loss` are ignored with `booster = "gblinear"`.',
    '`huber_slope` is ignored with `objective = "reg:squarederror"`.'
  )
  expect_identical(collect_ignored_warnings(xgb_train(params, dmatrix, 2)), expected)
  expect_identical(collect_ignored_warnings(xgb_cv(params, dmatrix, 2, 2, verbose = 0)), expected)
})

test_that("a parameter of another booster or objective warns and leaves the model identical", {
  expect_ignored <- function(ignored, cause, params = list(), ...) {
    train_model <- function(params) {
      xgb_train(c(params, seed = 1), xgb_dmatrix(data$x, label), 3, ...)
    }
    messages <- collect_ignored_warnings(model <- train_model(c(params, ignored)))
    expect_match(messages, sprintf("`%s` .* ignored with %s", names(ignored), cause))
    expect_identical(model, train_model(params))
  }
  for (ignored in list(list(rate_drop = 0.9), list(one_drop = 1), list(top_k = 1))) {
    expect_ignored(ignored, '`booster = "gbtree"`')
  }
  expect_ignored(list(rate_drop = 0.9), '`booster = "gblinear"`', list(booster = "gblinear"))
  expect_ignored(list(quantile_alpha = c(0.1, 0.9)), '`objective = "reg:squarederror"`')
  softmax <- list(objective = "multi:softprob", num_class = 2)
  expect_ignored(list(scale_pos_weight = 9), '`objective = "multi:softprob"`', softmax)
  compute_gradients <- function(margin, dmatrix) list(grad = margin - label, hess = rep(1, 200))
  expect_ignored(list(scale_pos_weight = 9), "a function", objective = compute_gradients)
})

test_that("defaults and inherited values do not warn", {
  expect_no_warning(xgb_train(list(booster = "gblinear", max_depth = 6), dmatrix, 1))
  model <- suppressWarnings(xgb_train(list(huber_slope = 2, max_depth = 3), dmatrix, 1))
  expect_no_warning(xgb_train(list(), dmatrix, 1, xgb_model = model))
  expect_no_warning(xgb_train(model$params, dmatrix, 1, xgb_model = model))
  expect_no_warning(xgb_load(save_temp_model(model, "ubj", exact = FALSE)))
  refresh <- list(process_type = "update", updater = "refresh")
  expect_no_warning(xgb_train(c(refresh, max_depth = 3), dmatrix, 1, xgb_model = model))
  expect_warning(
    xgb_train(c(refresh, max_depth = 1), dmatrix, 1, xgb_model = model), "`updater = \"refresh\"`",
    class = "steadyboost_warning_ignored_param"
  )
})

test_that("`scale_pos_weight` does not reweight counts of 1", {
  counts <- rep(c(0, 1, 1, 6), 10)
  for (objective in c("count:poisson", "reg:tweedie")) {
    params <- list(objective = objective, scale_pos_weight = 20)
    expect_length(collect_ignored_warnings(model <- fit_booster(matrix(0, 40), counts, params)), 1)
    expect_equal(predict(model, 0), 2)
  }
})

test_that("xgb_fit() warns once, and never about parameters that it selects itself", {
  fit_model <- function(...) xgb_fit(data$x[1:2], data$y, eta = 0.5, seed = 1, ...)
  expect_no_warning(fit_model(tree_method = "exact", sampling_method = "gradient_based"))
  expect_no_warning(fit_model(booster = "gblinear", offset = label))
  messages <- collect_ignored_warnings(fit_model(objective = "reg:squarederror", huber_slope = 2))
  expect_length(messages, 1)
})

test_that("a ranking metric uses the pair parameters under another objective", {
  data <- xgb_dmatrix(cbind(1:20), rep(0:1, 10), group = c(10, 10))
  params <- list(eval_metric = "ndcg", lambdarank_num_pair_per_sample = 2)
  expect_no_warning(model <- xgb_train(params, data, 1, list(train = data), verbose = 0))
  expected <- xgb_train(list(eval_metric = "ndcg@2"), data, 1, list(train = data), verbose = 0)
  expect_identical(model$evaluation_log[[2]], expected$evaluation_log[[2]])
})
