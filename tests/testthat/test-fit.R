# The automatic choices of xgb_fit(), and its result as a regular xgb_model.

# A numeric signal, with a factor of 30 levels that has missing values.
make_shop_data <- function(n = 400, seed = 1) {
  withr::local_seed(seed)
  shop <- sample(30, n, TRUE)
  data <- data.frame(a = rnorm(n), b = runif(n, 1, 5), shop = sprintf("s%02d", shop))
  data$shop[shop == 30] <- NA
  data$y <- data$a + log(data$b) + 2 * cos(shop) + rnorm(n, sd = 0.3)
  data
}

compute_rmse <- function(predicted, y) sqrt(mean((predicted - y)^2))

train <- make_shop_data()
test <- make_shop_data(seed = 2)
model <- xgb_fit(y ~ ., train, seed = 1)

test_that("the defaults have lower test error than those of xgb_train()", {
  baseline <- xgb_train(list(), xgb_dmatrix(train[1:3], train$y), 100)
  expect_lt(compute_rmse(predict(model, test), test$y), 0.55)
  expect_lt(
    compute_rmse(predict(model, test), test$y), compute_rmse(predict(baseline, test), test$y)
  )
  expect_identical(sum(model$trials$members), 4L)
  expect_identical(model$nrounds, sum(model$trials$members * model$trials$nrounds))
  expect_output(print(model), "An average of 4 models")
})

test_that("a seed gives the same model for every interface, device and thread count", {
  for (device in list_devices()) {
    expect_same_model(xgb_fit(y ~ ., train, seed = 1, device = device, nthread = 1), model)
  }
  expect_identical(xgb_fit(train[1:3], train$y, params = list(seed = 1)), model)
  fit_short <- function(...) xgb_fit(..., nrounds = 5, seed = 1)
  expected <- fit_short(y ~ ., train)
  expect_same_model(fit_short(data = train, formula = y ~ .), expected)
  expect_same_model(fit_short(train, y ~ .), expected)
  expect_same_model(fit_short(xgb_dmatrix(train[1:3], train$y)), expected)
  reordered <- transform(train, shop = factor(shop, rev(unique(shop))))
  expect_same_model(fit_short(y ~ ., reordered), expected)
  get_seeded_digest <- function(seed) {
    xgb_digest(withr::with_seed(seed, xgb_fit(y ~ a, train, nrounds = 50)))
  }
  expect_identical(get_seeded_digest(1), get_seeded_digest(1))
  expect_false(get_seeded_digest(1) == get_seeded_digest(2))
  withr::local_seed(1)
  before <- .Random.seed
  xgb_fit(y ~ . + offset(a), train[1:50, ], seed = 1, weights = b)
  expect_identical(.Random.seed, before)
})

test_that("classes with an offset and weights give the same model on every device", {
  data <- transform(train[1:200, ], y = cut(y, 3))
  fits <- lapply(list_devices(), function(device) {
    xgb_fit(y ~ shop + offset(cbind(a, 0, -a)), data, weights = b, seed = 1, device = device)
  })
  expected <- c("medium", "small", "deep", "shared", "levels", "sets")
  expect_identical(fits[[1]]$trials$shape[1:6], expected)
  expect_length(unique(lapply(fits, xgb_digest)), 1)
})

test_that("the response type selects the objective, and classes keep their labels", {
  is_high <- train$y > 1
  fit_response <- function(y, ...) xgb_fit(train[1:3], y, nrounds = 30, seed = 1, ...)
  responses <- list(
    list(is_high, c("FALSE", "TRUE")), list(ifelse(is_high, "yes", "no"), c("no", "yes")),
    list(factor(ifelse(is_high, "yes", "no"), c("yes", "no")), c("yes", "no")),
    list(
      factor(ifelse(is_high, "up", "down"), c("up", "unused", "down")), c("up", "unused", "down")
    )
  )
  for (response in responses) {
    fitted <- fit_response(response[[1]])
    expected <- if (length(response[[2]]) == 2) "binary:logistic" else "multi:softprob"
    expect_identical(fitted$params$objective, expected)
    expect_identical(colnames(predict(fitted, test, "prob")), response[[2]])
    classes <- predict(fitted, train, "class")
    expect_identical(levels(classes), response[[2]])
    expect_gt(mean(as.character(classes) == response[[1]]), 0.85)
  }
  grade <- cut(train$y, 3, ordered_result = TRUE)
  graded <- xgb_train(list(), xgb_dmatrix(train[1:3], grade), 1, xgb_model = fit_response(grade))
  expect_gt(mean(predict(graded, train, "class") == grade), 0.85)
  expect_identical(fit_response(as.numeric(is_high))$params$objective, "reg:squarederror")
  expect_null(fit_response(is_high, objective = "reg:squarederror")$classes)
  multi_target <- xgb_fit(cbind(y, a) ~ ., train, seed = 1, max_depth = 3)
  expect_identical(multi_target$feature_names, c("b", "shop"))
  expect_identical(colnames(predict(multi_target, test)), c("y", "a"))
  expect_gt(cor(predict(multi_target, test)[, "y"], test$y), 0.7)
})

test_that("the censoring type selects the Cox or the AFT objective", {
  skip_if_not_installed("survival")
  data <- transform(train, time = pmin(exp(y), 10), event = exp(y) < 10, y = NULL)
  cox <- xgb_fit(survival::Surv(time, event) ~ ., data, seed = 1)
  expect_identical(cox$params$objective, "survival:cox")
  expect_identical(cox$feature_names, c("a", "b", "shop"))
  expect_lt(cor(predict(cox, test, "margin"), test$y), -0.85)
  aft <- xgb_fit(survival::Surv(time, 2 * time, type = "interval2") ~ . - event, data, seed = 1)
  expect_identical(aft$params$objective, "survival:aft")
  expect_gt(cor(predict(aft, test, "margin"), test$y), 0.85)
  data$event <- seq_len(400) <= 2
  expect_null(xgb_fit(survival::Surv(time, event) ~ a, data, seed = 1)$trials)
  subset_model <- xgb_fit(
    survival::Surv(time, event) ~ a, data, subset = 1:50, nrounds = 2, seed = 1
  )
  expected <- xgb_fit(survival::Surv(time, event) ~ a, data[1:50, ], nrounds = 2, seed = 1)
  expect_same_model(subset_model, expected)
})

test_that("other objectives and boosters give accurate fits", {
  data <- transform(train, y = 3000 + 500 * y)
  truth <- 3000 + 500 * test$y
  objectives <- c("reg:absoluteerror", "reg:pseudohubererror", "reg:squaredlogerror", "reg:gamma")
  for (objective in objectives) {
    fitted <- xgb_fit(y ~ ., data, objective = objective, max_leaves = 6, seed = 1)
    expect_lt(compute_rmse(predict(fitted, test), truth), 0.45 * sd(truth), label = objective)
  }
  quantiles <- xgb_fit(y ~ ., data, quantile_alpha = c(0.1, 0.9), max_leaves = 4, seed = 1)
  bands <- predict(quantiles, test)
  expect_equal(mean(truth > bands[, 1] & truth < bands[, 2]), 0.8, tolerance = 0.2)
  linear <- xgb_fit(y ~ a + log(b) + shop, train, booster = "gblinear", seed = 1)
  expect_equal(coef(linear)[c("a", "log(b)")], c(a = 1, "log(b)" = 1), tolerance = 0.1)
  dart <- xgb_fit(y ~ ., train, booster = "dart", rate_drop = 0.02, max_depth = 2, seed = 1)
  expect_lt(compute_rmse(predict(dart, test), test$y), 0.6 * sd(test$y))
  queries <- xgb_dmatrix(train[1:3], as.integer(cut(train$y, 4)), qid = rep(1:40, each = 10))
  ranker <- xgb_fit(queries, max_depth = 3, seed = 1)
  expect_identical(ranker$params$objective, "rank:ndcg")
  expect_gt(cor(predict(ranker, test), test$y), 0.6)
})

test_that("user-specified parameters override the automatic choices", {
  shallow <- xgb_fit(y ~ ., train, max.depth = 2, learning_rate = 0.2, max_bin = 4, seed = 1)
  expect_identical(shallow$trials$shape[1:3], c("given", "levels", "sets"))
  expect_identical(unique(shallow$trials$eta), 0.2)
  expect_identical(max(summary(shallow)$trees$depth), 2L)
  expect_lte(length(unique(with(shallow$trees, value[feature == 0]))), 3)
  few_leaves <- xgb_fit(y ~ ., train, max_leaves = 3, nrounds = 9, seed = 1)
  expect_identical(max(summary(few_leaves)$trees$leaves), 3L)
  fixed <- xgb_fit(train[1:2], train$y, nrounds = 25, seed = 1)
  expect_identical(fixed$params$eta, 0.4)
  expect_same_model(fixed, xgb_train(fixed$params, xgb_dmatrix(train[1:2], train$y), 25))
  sets <- xgb_fit(y ~ ., train, nrounds = 5, max_cat_threshold = 8, seed = 1)
  expect_same_model(sets, xgb_train(sets$params, xgb_dmatrix(train[1:3], train$y), 5))
  monotone <- xgb_fit(y ~ ., train, monotone_constraints = c(b = 1), max_depth = 3, seed = 1)
  steps <- diff(predict(monotone, data.frame(a = 0, b = 10:50 / 10, shop = "s01")))
  expect_true(all(steps >= 0) && any(steps > 0))
  expect_steadyboost_error(
    xgb_fit(y ~ ., train, monotone_constraints = c(shop = 1)), "param", "shop"
  )
})

test_that("each cross-validation argument has an effect", {
  get_cv_value <- function(...) {
    xgb_fit(y ~ a + b, train, max_depth = 2, eta = 0.1, seed = 1, ...)$trials$value[[1]]
  }
  values <- c(
    get_cv_value(), get_cv_value(nfold = 3), get_cv_value(folds = list(301:400)),
    get_cv_value(groups = round(b)),
    get_cv_value(eval_metric = "mae"), get_cv_value(subset = b > 2),
    get_cv_value(nrounds = 2, early_stopping_rounds = 5)
  )
  expect_length(unique(values), 7)
  capture_log <- function(stopping_rounds) {
    capture.output(get_cv_value(early_stopping_rounds = stopping_rounds, verbose = 1))
  }
  expect_gt(length(capture_log(300)), length(capture_log(1)))
  expect_output(get_cv_value(verbose = 1), "test_rmse")
  expect_silent(get_cv_value())
  by_auc <- xgb_fit(y > 1 ~ ., train, eval_metric = "auc", seed = 1)$trials
  expect_gt(by_auc$members[[which.max(by_auc$value)]], 0)
  expect_gt(min(by_auc$value), 0.8)
})

test_that("`groups` keeps duplicates of a row in one fold", {
  copies <- withr::with_seed(1, data.frame(a = rnorm(40), y = rnorm(40), id = 1:40))[rep(1:40, 5), ]
  grouped <- xgb_fit(y ~ ., copies, groups = id, max_depth = 4, seed = 1)
  expect_identical(grouped$feature_names, "a")
  ungrouped <- xgb_fit(y ~ a, copies, groups = 1:200, max_depth = 4, seed = 1)
  expect_gt(min(grouped$trials$value), 3 * min(ungrouped$trials$value))
})

test_that("weights are scale-invariant, and a zero weight excludes a row", {
  fit_weighted <- function(w, data = train) {
    xgb_fit(y ~ ., data, weights = w, max_depth = 3, seed = 1)
  }
  w <- rep(c(1, 3), 200)
  weighted <- fit_weighted(w)
  expect_same_model(fit_weighted(w / sum(w)), weighted)
  expect_same_model(fit_weighted(w * 2^40), weighted)
  expect_same_model(fit_weighted(rep(1 / 400, 400)), fit_weighted(NULL))
  outlier_row <- data.frame(a = 9, b = 9, shop = "z", y = 1e6)
  expect_same_model(fit_weighted(c(0, w), rbind(outlier_row, train)), weighted)
  conflicting <- data.frame(a = 0, y = rep(0:1, 20), w = c(1, 9))
  conflicting_model <- xgb_fit(y ~ ., conflicting, weights = w, seed = 1)
  expect_equal(predict(conflicting_model, data.frame(a = 0)), 0.9, tolerance = 0.05)
  expect_steadyboost_error(fit_weighted(replace(w, 3, -1)), "input", "`weights`", "row 3")
  expect_steadyboost_error(fit_weighted(replace(w, 3, NA)), "input", "`weights`", "row 3")
  expect_steadyboost_error(fit_weighted(0 * w), "input", "zero")
  expect_steadyboost_error(fit_weighted(1:3), "input", "`weights` has 3 values")
})

test_that("the fit is equivariant to the scale and shift of the response", {
  get_error <- function(scale, shift) {
    fitted <- xgb_fit(I(y * scale + shift) ~ ., train, max_leaves = 5, seed = 1)
    compute_rmse((predict(fitted, test) - shift) / scale, test$y)
  }
  errors <- mapply(get_error, c(1, 1e-5, 1e20, 1), c(0, 0, 0, 1e9))
  expect_equal(errors, rep(errors[[1]], 4), tolerance = 0.05)
  data <- data.frame(a = c(rep(1:2, 50), 3), y = c(rep(1:2, 50), 1e9))
  outlier <- xgb_fit(y ~ a, data, nrounds = 1000, eta = 0.3, seed = 1)
  expect_equal(predict(outlier, data.frame(a = 1:2)), 1:2, tolerance = 0.01)
})

test_that("a level's response does not leak into its splits", {
  withr::local_seed(1)
  noise <- data.frame(id = as.character(sample(300, 600, TRUE)), y = rnorm(600))
  expect_lt(sd(predict(xgb_fit(y ~ id, noise, seed = 1), noise)), 0.25)
})

test_that("category splits route rows as the splits on their target encodings did", {
  data <- xgb_dmatrix(train[1:3], cut(train$y, 3))
  params <- resolve_params(list(objective = "multi:softprob", seed = 1))
  plan <- replace(plan_encoding(data, params, character(), NULL), "ranked", TRUE)
  encoded <- encode_factors(data, plan, 1)
  expect_length(encoded$encodings, 4)
  encoded_model <- xgb_train(params[c("objective", "seed")], encoded$data, 10)
  numbers <- test[1:2]
  for (score in encoded$encodings) {
    codes <- match(test$shop, c(plan$schema$levels[[3]], NA))
    numbers[colnames(encoded$data)[[score$column]]] <- score$by_level[codes]
  }
  category_model <- with_category_splits(encoded_model, encoded$encodings, plan$schema)
  expect_identical(predict(category_model, test), predict(encoded_model, numbers))
})

test_that("an ensemble predicts the mean of its members, also after a fraction of its rounds", {
  data <- xgb_dmatrix(train[1:3], cut(train$y, 3))
  members <- Map(c(4, 8), 2:3, f = function(nrounds, depth) {
    params <- list(objective = "multi:softprob", max_depth = depth, num_parallel_tree = 2, seed = 1)
    xgb_train(params, data, nrounds)
  })
  for (fraction in c(0.5, 1)) {
    margins <- lapply(
      members, function(x) predict(x, test, "margin", rounds = fraction * x$nrounds)
    )
    averaged <- predict(average_models(members), test, "margin", rounds = fraction * 12)
    expect_equal(averaged, (margins[[1]] + margins[[2]]) / 2)
  }
})

test_that("the result supports every operation of an xgb_model", {
  predicted <- predict(model, test)
  expect_equal(unname(rowSums(predict(model, test[1:20, ], "contrib"))), predicted[1:20])
  expect_equal(sum(predict(model, test[1, ], "interaction")), predicted[[1]])
  expect_identical(dim(predict(model, test, "leaf")), c(400L, model$nrounds))
  expect_identical(xgb_importance(model)$feature, c("shop", "a", "b"))
  expect_identical(predict(xgb_slice(model, 50), test), predict(model, test, rounds = 50))
  data <- xgb_dmatrix(train[1:3], train$y)
  longer <- xgb_train(data = data, nrounds = 4, xgb_model = model)
  expect_identical(predict(longer, test, rounds = model$nrounds), predicted)
  expect_lt(
    compute_rmse(predict(longer, train), train$y), compute_rmse(predict(model, train), train$y)
  )
  halfway <- xgb_train(data = data, nrounds = 2, xgb_model = model)
  expect_same_model(xgb_train(data = data, nrounds = 2, xgb_model = halfway), longer)
  short <- xgb_slice(model, 40)
  for (format in c("rds", "ubj", "json")) {
    expect_identical(xgb_load(save_temp_model(short, format, round_splits = TRUE)), short)
  }
  reimported <- xgb_load(save_temp_model(short, "ubj", exact = FALSE))
  expect_equal(predict(reimported, test), predict(short, test), tolerance = 1e-5)
})

test_that("matrices, batches, tiny data and degenerate columns are fitted", {
  x <- as.matrix(round(train[1:2]))
  dense <- xgb_fit(x, train$y, max_depth = 2, seed = 1)
  batches <- xgb_batches(function(i) {
    if (i <= 2) list(data = x[1:200 + 200 * (i - 1), ], label = train$y[1:200 + 200 * (i - 1)])
  })
  expect_same_model(xgb_fit(batches, max_depth = 2, seed = 1), dense)
  expect_same_model(xgb_fit(y ~ ., cbind(x, y = train$y), max_depth = 2, seed = 1), dense)
  expect_identical(predict(xgb_fit(y ~ ., train[1, ]), train[1, ]), train$y[[1]])
  for (n in c(2, 8, 9)) {
    tiny_model <- xgb_fit(1:n, factor(1:n > 1), seed = 1)
    expect_identical(is.null(tiny_model$trials), n < 8)
    expect_true(all(is.finite(predict(tiny_model, 1:n))))
  }
  constant_model <- xgb_fit(y ~ ., data.frame(a = NA, b = 1, c = letters, y = 5), seed = 1)
  expect_identical(predict(constant_model, data.frame(a = 1, b = 2, c = "a")), 5)
  skip_if_not_installed("Matrix")
  expect_same_model(xgb_fit(as_sparse(x), train$y, max_depth = 2, seed = 1), dense)
})

test_that("large data trains one model, which stops on held-out rows", {
  data <- make_shop_data(3e5)
  large <- xgb_fit(y ~ ., data, eta = 0.5, early_stopping_rounds = 3, seed = 1)
  expect_identical(large$trials$shape[1:2], c("large", "levels"))
  expect_identical(large$nrounds, large$trials$nrounds[large$trials$members == 1])
  expect_lt(compute_rmse(predict(large, test), test$y), 0.33)
})

test_that("an interrupt leaves a recoverable member that accepts the user's columns", {
  expect_true(is_interrupted(xgb_fit(y ~ log(b) + a + shop, train, nrounds = 1e6, seed = 1), 1))
  expect_gt(cor(predict(xgb_recover(), test), test$y), 0.85)
})

test_that("invalid arguments are errors that name the argument", {
  expect_steadyboost_error(xgb_fit(), "param", "formula")
  expect_steadyboost_error(xgb_fit("y ~ a", train), "param", "`as.formula()`")
  expect_steadyboost_error(xgb_fit(x = y ~ a, data = train), "param", "`formula`")
  expect_steadyboost_error(xgb_fit(list(1), 1), "input", "`x` must be")
  expect_steadyboost_error(xgb_fit(format(y) ~ a, train), "input", "`as.numeric()`")
  expect_steadyboost_error(xgb_fit(train), "input", "`y` is required")
  expect_steadyboost_error(xgb_fit(train, 1:3), "input", "The response has 3 values")
  expect_steadyboost_error(xgb_fit(y ~ ., train[0, ]), "input", "no rows")
  expect_steadyboost_error(xgb_fit(y ~ 1, train), "input", "no features")
  expect_steadyboost_error(xgb_fit(train, rep("a", 400)), "input", 'only the class "a"')
  for (y in list(c(1L, NA, NA), c(TRUE, NA, NA), c("a", NA, "b"))) {
    expect_steadyboost_error(xgb_fit(1:3, y), "input", "The response", "row 2 is NA")
  }
  expect_steadyboost_error(
    xgb_fit(1:2, 1:2, objective = "binary:logistic"), "input", "from 0 to 1", "is 2"
  )
  expect_param_error <- function(...) {
    function(text) expect_steadyboost_error(xgb_fit(y ~ ., train, ...), "param", text)
  }
  expect_param_error(max_dept = 2)("`max_depth`")
  expect_param_error(nround = 2)("`nrounds`")
  expect_param_error(na.action = na.omit)("`subset`")
  expect_param_error(weight = 1)("`weights`")
  expect_param_error(params = list(nrounds = 2))("argument of `xgb_fit()`")
  expect_param_error(callbacks = list())("argument of `xgb_train()`")
  expect_param_error(objective = identity)("`xgb_train()`")
  expect_param_error(eta = NaN)("`eta`")
  expect_param_error(eta = 0.1, learning_rate = 0.2)("one parameter")
  expect_param_error(subsample = 0)("`subsample`")
  expect_param_error(nrounds = 1.5)("`nrounds`")
  expect_param_error(nrounds = 5, nfold = 3)("`nfold` has no effect")
  expect_param_error(nfold = 3, folds = list(1:9))("`nfold` and `folds` are mutually exclusive")
  expect_param_error(nfold = 1)("`nfold`")
  expect_param_error(missing = "a")("`missing`")
  expect_param_error(1, 2)("unnamed")
  withr::local_options(OutDec = ",")
  grid <- expand.grid(max_bin = 1e3, objective = "reg:absoluteerror")
  fitted <- xgb_fit(y ~ a + I(b / 2.5), train, params = grid, nrounds = 2, seed = 1)
  expect_identical(fitted$params$max_bin, 1e3)
})

test_that("a fold that `subset` empties is named", {
  expect_steadyboost_error(
    xgb_fit(mpg ~ ., mtcars, folds = list(6:9, 1:5), subset = 6:32, seed = 1),
    "param", "Fold 2", "none"
  )
})

test_that("`counts` of xgb_boost_tree() must be logical", {
  expect_steadyboost_error(
    xgb_boost_tree(mtcars[-1], mtcars$mpg, mtry = 1, counts = 0), "param", "`counts`"
  )
})
