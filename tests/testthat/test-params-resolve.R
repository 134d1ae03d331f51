data <- make_toy_data(has_na = TRUE, factors = TRUE)
d <- xgb_dmatrix(data$x, data$labels[["binary:logistic"]])

train_model <- function(...) {
  xgb_train(list(...), d, 3)
}

test_that("every model parameter has an effect", {
  changes <- list(
    objective = "reg:logistic", eta = 0.1, max_depth = 2, min_child_weight = 9, min_child_rows = 9,
    gamma = 1, lambda = 5, alpha = 1, max_delta_step = 0.1, subsample = 0.5, colsample_bytree = 0.5,
    colsample_bylevel = 0.5, colsample_bynode = 0.5, max_bin = 3, max_cat_to_onehot = 20,
    max_cat_threshold = 1, scale_pos_weight = 3, base_score = 0.9, seed = 2, max_leaves = 3,
    booster = "gblinear", num_parallel_tree = 2, monotone_constraints = c(a = -1),
    interaction_constraints = list("a")
  )
  tested_elsewhere <- c(
    "num_class", "eval_metric", "disable_default_eval_metric", "sampling_method", "grow_policy",
    "multi_strategy", "tree_method"
  )
  expect_setequal(c(names(changes), tested_elsewhere), names(list_model_params()))
  base_params <- list(subsample = 0.9, seed = 1)
  train_and_predict <- function(params) predict(xgb_train(params, d, 3), d)
  for (name in names(changes)) {
    changed <- muffle_ignored_params(
      train_and_predict(utils::modifyList(base_params, changes[name]))
    )
    expect_false(
      identical(changed, train_and_predict(base_params)), label = paste(name, "changes nothing")
    )
  }
  expect_identical(ncol(predict(train_model(objective = "multi:softprob"), d)), 2L)
  expect_identical(ncol(predict(train_model(objective = "multi:softprob", num_class = 4), d)), 4L)
})

test_that("the defaults are XGBoost's", {
  expect_same_model(
    train_model(), xgb_train(c(oracle_defaults, max_bin = 256, subsample = 1), d, 3)
  )
})

test_that("`max_depth` bounds the leaf count, and 0 means unlimited", {
  x <- cbind(1:256)
  count_leaves <- function(depth) {
    length(unique(predict(fit_booster(x, 1:256, c(leaf_mean_params, max_depth = depth), 1), x)))
  }
  expect_identical(vapply(c(1, 3, 0), count_leaves, 0L), c(2L, 8L, 256L))
})

test_that("`max_bin` includes the bin for missing values", {
  count_bins <- function(values) {
    model <- fit_booster(cbind(values), seq_along(values), c(leaf_mean_params, max_bin = 5), 1)
    length(unique(predict(model, cbind(values))))
  }
  expect_identical(count_bins(1:1000), 5L)
  expect_identical(count_bins(c(1:1000, NA)), 5L)
  expect_identical(count_bins(c(rep(1, 1000), 2:5)), 5L)
})

test_that("sampling draws the requested fraction of rows and columns", {
  withr::local_seed(1)
  x <- matrix(rnorm(4000 * 10), 4000)
  fit_tree <- function(...) fit_booster(x, rowSums(x), list(max_depth = 8, seed = 1, ...), 1)$trees
  count_used_features <- function(tree) length(unique(tree$feature[tree$feature >= 0]))
  expect_equal(fit_tree(subsample = 0.3)$cover[[1]], 1200, tolerance = 0.08)
  expect_identical(count_used_features(fit_tree(colsample_bytree = 0.3)), 3L)
  expect_lte(count_used_features(fit_tree(colsample_bylevel = 0.1)), 8)
  expect_identical(count_used_features(fit_tree(colsample_bynode = 0.1)), 10L)
})

test_that("the seed is drawn from R's RNG unless specified, and is stored", {
  first <- withr::with_seed(1, train_model(subsample = 0.5))
  expect_same_model(withr::with_seed(1, train_model(subsample = 0.5)), first)
  expect_false(xgb_digest(withr::with_seed(2, train_model(subsample = 0.5))) == xgb_digest(first))
  expect_same_model(xgb_train(first$params, d, 3), first)
  after_training <- withr::with_seed(1, c(train_model(seed = 5)$params$seed, runif(1)))
  expect_identical(after_training, c(5, withr::with_seed(1, runif(1))))
})

test_that("aliases, dotted names and legacy objectives map to their parameters", {
  expect_identical(
    train_model(
      learning_rate = 0.1, min_split_loss = 0.2, reg_lambda = 3, reg_alpha = 0.4, random_state = 5,
      n_jobs = 1, max.depth = 2, min.child.weight = 7, objective = "gpu:reg:linear"
    ),
    train_model(
      eta = 0.1, gamma = 0.2, lambda = 3, alpha = 0.4, seed = 5, nthread = 1, max_depth = 2,
      min_child_weight = 7, objective = "reg:squarederror"
    )
  )
  expect_same_model(train_model(eta = 0.1, learning_rate = 0.1), train_model(eta = 0.1))
})

test_that("legacy device parameters resolve to the correct `device`", {
  resolve_device <- function(...) resolve_params(list(...))$device
  expect_identical(resolve_device(), "auto")
  expect_identical(
    resolve_device(tree_method = "hist", gpu_id = -1, predictor = "gpu_predictor"), "auto"
  )
  expect_identical(resolve_device(device = "gpu"), "cuda")
  expect_identical(resolve_device(tree_method = "gpu_hist"), "cuda")
  expect_identical(resolve_device(updater = "grow_gpu_hist"), "cuda")
  expect_identical(resolve_device(n_gpus = 1), "cuda")
  expect_identical(resolve_device(n_gpus = 0), "cpu")
  expect_identical(resolve_device(tree_method = "gpu_hist", gpu_id = 2), "cuda:2")
  expect_steadyboost_error(
    resolve_device(device = "cpu", tree_method = "gpu_hist"), "param", "`tree_method`"
  )
  expect_steadyboost_error(resolve_device(device = "tpu"), "param", '"tpu"')
  expect_identical(resolve_device(device = c("gpu:0", "cuda:1"), n_gpus = 2), c("cuda:0", "cuda:1"))
  expect_identical(resolve_device(n_gpus = 2), c("cuda", "cuda"))
  expect_identical(resolve_device(n_gpus = 2, gpu_id = 1), c("cuda:1", "cuda:2"))
  expect_steadyboost_error(
    resolve_device(device = c("cuda:0", "cuda:1"), n_gpus = 3), "param", "`n_gpus`"
  )
  expect_steadyboost_error(resolve_device(device = c("cuda:0", "auto")), "param", '"auto"')
  expect_steadyboost_error(resolve_device(device = rep("cuda", 65)), "param", "the limit is 64")
})

test_that("explicit values that equal the default behaviour do not change the model", {
  explicit <- train_model(
    tree_method = "approx", booster = "gbtree", grow_policy = "depthwise", max_leaves = 0,
    sampling_method = "uniform", process_type = "default", num_parallel_tree = 1, nthread = -1,
    multi_strategy = "one_output_per_tree", max_cached_hist_node = 0, device = "cpu", eta = NULL
  )
  expect_same_model(explicit, train_model())
})

test_that("parameters may come as arguments, text, a vector or a row of expand.grid()", {
  expected <- train_model(objective = "reg:logistic", eta = 0.1, max_bin = 1000L)
  grid <- expand.grid(objective = all_objectives, eta = 0.1, max_bin = 1e3)
  expect_same_model(xgb_train(grid[2, ], d, 3), expected)
  expect_same_model(xgb_train(as.list(grid[2, ]), d, 3), expected)
  text <- c(objective = "reg:logistic", eta = 0.1, max_bin = 1e3)
  expect_same_model(xgb_train(text, d, 3), expected)
  expect_same_model(
    xgb_train(data = d, nrounds = 3, objective = "reg:logistic", eta = 0.1, max_bin = 1e3), expected
  )
  expect_steadyboost_error(xgb_train(grid, d, 3), "param", "one row")
})

test_that("`OutDec` does not affect models, printing or messages", {
  model <- train_model(eta = 0.25, seed = 1)
  expected <- xgb_digest(model)
  withr::local_options(OutDec = ",")
  expect_identical(xgb_digest(train_model(eta = 0.25)), expected)
  expect_output(print(model), "eta = 0.25", fixed = TRUE)
  expect_steadyboost_error(train_model(subsample = 1.5), "param", "1.5")
})

test_that("invalid parameter names and values are errors", {
  expect_steadyboost_error(
    train_model(max_dept = 3), "param", "`max_dept`", "Did you mean `max_depth`?"
  )
  expect_steadyboost_error(xgb_train(list(), d, 1, etta = 1), "param", "Did you mean `eta`?")
  expect_steadyboost_error(train_model(nrounds = 3), "param", "argument of `xgb_train()`")
  expect_steadyboost_error(train_model(3), "param", "needs a name")
  expect_steadyboost_error(
    train_model(eta = 0.1, learning_rate = 0.2), "param", "`eta`", "`learning_rate`"
  )
  expect_steadyboost_error(xgb_train(list(eta = 0.1), d, 1, eta = 0.2), "param", "give it once")
  expect_steadyboost_error(
    train_model(objective = "binary:logistc"), "param", "Did you mean `binary:logistic`?"
  )
  invalid <- list(
    eta = NaN, eta = NA, eta = -1, eta = Inf, eta = "fast", eta = 1:2, eta = numeric(), eta = mean,
    subsample = 0, subsample = 1.1, colsample_bytree = 0, max_depth = 2.5, max_depth = 1001,
    max_bin = 1, max_bin = 65536, lambda = -1, scale_pos_weight = 0, seed = 0.5, nthread = -2,
    objective = 1, objective = NA, eval_metric = "rsme", device = NA
  )
  for (i in seq_along(invalid)) {
    expect_steadyboost_error(xgb_train(invalid[i], d, 1), "param", names(invalid)[[i]])
  }
})

test_that("parameters that are invalid for the objective are errors", {
  expect_steadyboost_error(train_model(eval_metric = "mlogloss"), "param", "does not apply")
  expect_steadyboost_error(train_model(num_class = 3), "param", "`num_class`")
  expect_steadyboost_error(
    train_model(objective = "binary:logistic", base_score = 1.1), "param", "probability"
  )
  expect_steadyboost_error(train_model(base_score = 1:2), "param", "2 values", "1 output")
})

test_that("a named `base_score` is matched to the targets", {
  d <- xgb_dmatrix(mtcars["wt"], mtcars[c("mpg", "hp")])
  expect_identical(xgb_train(list(base_score = c(hp = 150, mpg = 20)), d, 1)$intercept, c(20, 150))
  expect_identical(xgb_train(list(base_score = c(150, 20)), d, 1)$intercept, c(150, 20))
})

test_that("a logistic `base_score` of 0 or 1 is clamped as in XGBoost", {
  get_intercept <- function(score) {
    train_model(objective = "reg:logistic", base_score = score)$intercept
  }
  expect_equal(vapply(c(0, 1, 1e-9), get_intercept, 0), qlogis(c(1e-6, 1 - 1e-6, 1e-9)))
})

test_that("an updater that grows trees selects the tree method, also for later rounds", {
  x <- cbind(1:600)
  count_leaves <- function(model) length(unique(predict(model, x)))
  params <- c(leaf_mean_params, max_depth = 0)
  exact <- fit_booster(
    x, 1:600, c(params, updater = "grow_colmaker, prune", tree_method = "hist"), 1
  )
  expect_identical(count_leaves(exact), 600L)
  expect_identical(exact$params$tree_method, "exact")
  for (updater in c("grow_histmaker,prune", "grow_quantile_histmaker,sync")) {
    expect_lte(count_leaves(fit_booster(x, 1:600, c(params, updater = updater), 1)), 256)
  }
  expect_identical(resolve_params(list(updater = "grow_gpu_approx"))$device, "cuda")
  expect_steadyboost_error(
    train_model(updater = "grow_colmaker,grow_histmaker"), "param", "one method"
  )
  expect_steadyboost_error(train_model(updater = "prune"), "param", "process_type")
})

test_that("values may be text as in XGBoost's configurations", {
  params <- resolve_params(list(
    objective = "reg:quantileerror", quantile_alpha = "[0.1, 0.9]", base_score = "[5E-1]",
    booster = "dart", one_drop = "true", validate_parameters = "False"
  ))
  expect_identical(
    params[c("quantile_alpha", "base_score", "one_drop", "validate_parameters")],
    list(quantile_alpha = c(0.1, 0.9), base_score = 0.5, one_drop = 1, validate_parameters = 0)
  )
  expect_steadyboost_error(train_model(max_depth = "true"), "param", "`max_depth`")
  expect_steadyboost_error(train_model(base_score = "[1, x]"), "param", "`base_score`")
})

test_that("every argument of XGBoost's xgb.params() is a parameter", {
  skip_if_not_installed("xgboost", "3.2.0")
  names <- setdiff(names(formals(xgboost::xgb.params)), "...")
  expect_identical(setdiff(names, names(param_names)), character())
})

test_that("suggestions use synonyms from other libraries as well as edit distance", {
  expected <- c(
    lambda_l1 = "alpha", lambda_L2 = "lambda", lamda_l1 = "alpha", num_leaves = "max_leaves",
    min_child_samples = "min_child_rows", interaction.depth = "max_depth",
    colsample = "colsample_bytree", max_delta = "max_delta_step", n_estimators = "nrounds"
  )
  for (name in names(expected)) {
    params <- stats::setNames(list(1), name)
    suggestion <- sprintf("Did you mean `%s`?", expected[[name]])
    expect_steadyboost_error(xgb_train(params, d, 1), "param", suggestion)
    expect_steadyboost_error(xgb_fit(mpg ~ wt, mtcars, params = params), "param", suggestion)
  }
  expect_steadyboost_error(train_model(lambda_bias = 1), "param", "`lambda_bias`. See")
  expect_steadyboost_error(train_model(eval_metric = "l1"), "param", "Did you mean `mae`?")
  expect_steadyboost_error(
    train_model(objective = "reg:poisson"), "param", "Did you mean `count:poisson`?"
  )
})
