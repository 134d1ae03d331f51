skip_if_not_installed("parsnip", "1.3.0")

make_spec <- function(mode, ..., engine = list()) {
  model <- do.call(parsnip::boost_tree, list(mode, ...))
  do.call(parsnip::set_engine, c(list(model, "steadyboost"), engine))
}

data <- make_toy_data(has_na = TRUE, factors = TRUE)
binary_label <- factor(ifelse(data$y > 0.5, "yes", "no"), c("yes", "no"))
multiclass_label <- factor(
  c("low", "mid", "top")[data$labels[["multi:softprob"]] + 1], c("mid", "top", "low")
)

test_that("the engine is registered in either load order, and parsnip is not loaded eagerly", {
  skip_if_not_installed("callr")
  actual <- callr::r(function() {
    loadNamespace("steadyboost")
    eagerly_loaded <- intersect(loadedNamespaces(), c("parsnip", "mlr3", "caret", "generics"))
    has_engine <- function() "steadyboost" %in% parsnip::show_engines("boost_tree")$engine
    has_engine_after <- has_engine()
    unloadNamespace("steadyboost")
    setHook(packageEvent("parsnip", "onLoad"), NULL, "replace")
    unloadNamespace("parsnip")
    has_engine_alone <- has_engine()
    loadNamespace("steadyboost")
    list(eagerly_loaded, c(has_engine_after, has_engine_alone, has_engine()))
  })
  expect_identical(actual, list(character(), c(TRUE, FALSE, TRUE)))
})

test_that("every main argument maps to its parameter, on each device", {
  params <- list(
    max_depth = 3, eta = 0.2, colsample_bynode = 2 / 5, min_child_rows = 25, gamma = 0.5,
    subsample = 0.7, lambda = 3, seed = 4
  )
  expected <- fit_booster(data$x, data$y, params, 7)
  for (device in list_devices()) {
    fitted <- parsnip::fit_xy(x = data$x, y = data$y, make_spec(
      "regression",
      trees = 7, tree_depth = 3, learn_rate = 0.2, mtry = 2, min_n = 25, loss_reduction = 0.5,
      sample_size = 0.7, engine = list(lambda = 3, seed = 4, device = device)
    ))
    expect_same_model(fitted$fit, expected)
    expect_identical(fitted$fit$params[names(params)], params)
    expect_identical(predict(fitted, data$x)$.pred, predict(expected, data$x))
  }
  expect_identical(
    predict(fitted, data$x, "raw", opts = list(type = "leaf")), predict(expected, data$x, "leaf")
  )
  fraction_model <- xgb_boost_tree(data$x, data$y, trees = 1, mtry = 0.6, counts = FALSE)
  expect_identical(fraction_model$params$colsample_bynode, 0.6)
  expect_steadyboost_error(xgb_boost_tree(data$x, data$y, trees = 1, mtry = 0.6), "param", "`mtry`")
  expect_steadyboost_error(
    xgb_boost_tree(data$x, data$y, trees = 1, lamda = 1), "param", "`lambda`"
  )
})

test_that("without `trees`, the model is xgb_fit()'s", {
  shallow <- make_spec("regression", tree_depth = 2, engine = list(seed = 1))
  fitted <- parsnip::fit_xy(shallow, data$x, data$y)
  expect_same_model(fitted$fit, xgb_fit(data$x, data$y, max_depth = 2, seed = 1))
})

test_that("classes keep their order, and the event has label 1", {
  with_unused_level <- factor(multiclass_label, c("none", levels(multiclass_label)))
  for (y in list(binary_label, multiclass_label, as.ordered(multiclass_label), with_unused_level)) {
    fitted <- parsnip::fit_xy(make_spec("classification", trees = 20), data$x, y)
    prob <- predict(fitted, data$x, "prob")
    class <- predict(fitted, data$x)$.pred_class
    expect_named(prob, paste0(".pred_", levels(y)))
    expect_identical(attributes(class)[c("levels", "class")], attributes(y)[c("levels", "class")])
    expect_identical(as.integer(class), max.col(prob, "first"))
    expect_gt(mean(class == y), 0.85)
  }
  for (event in 1:2) {
    model <- xgb_boost_tree(
      data$x, binary_label, trees = 5, event_level = c("first", "second")[[event]]
    )
    expected <- fit_booster(
      data$x, binary_label == levels(binary_label)[[event]], list(objective = "binary:logistic")
    )
    expect_identical(predict(model, data$x, "margin"), predict(expected, data$x, "margin"))
  }
})

test_that("a formula does not expand factors, and an offset is an error", {
  fitted <- parsnip::fit(make_spec("regression", trees = 5), Sepal.Length ~ ., iris)
  expect_same_model(fitted$fit, fit_booster(iris[-1], iris[[1]]))
  expect_identical(predict(fitted, iris[51, 5:2])$.pred, predict(fitted$fit, iris[51, ]))
  expect_steadyboost_error(
    parsnip::fit(make_spec("regression"), mpg ~ wt + offset(hp), mtcars), "input", "offset"
  )
})

test_that("case weights and sparse data give the same model as xgb_train()", {
  skip_if_not_installed("Matrix")
  x <- as.matrix(data$x[1:3])
  weights <- parsnip::importance_weights(data$weight)
  fitted <- parsnip::fit_xy(make_spec("regression", trees = 5), as_sparse(x), data$y, weights)
  expected <- fit_booster(x, data$y, weight = data$weight)
  expect_same_model(fitted$fit, expected)
  expect_identical(predict(fitted, as_sparse(x))$.pred, predict(expected, x))
  expect_identical(
    parsnip::multi_predict(fitted, as_sparse(x), trees = 2)$.pred[[9]]$.pred,
    predict(expected, x, rounds = 2)[[9]]
  )
  expect_s4_class(keep_sparse(sparsevctrs::coerce_to_sparse_tibble(as_sparse(x))), "dgCMatrix")
})

test_that("`stop_iter` evaluates on held-out rows", {
  model <- xgb_boost_tree(data$x, binary_label, trees = 200, stop_iter = 3, seed = 1)
  expect_identical(model$nrounds, model$best_iteration + 3L)
  holdout <- select_holdout(list(x = data$x, y = relevel_event(binary_label)), 0.2, 1)
  expect_length(holdout, 60)
  expect_lte(abs(sum(binary_label[holdout] == "yes") - sum(binary_label == "yes") / 5), 1)
  params <- list(objective = "binary:logistic")
  expected <- fit_booster(
    data$x[-holdout, ], binary_label[-holdout] == "yes", params, model$best_iteration
  )
  expect_identical(predict(model, data$x), predict(expected, data$x))
  expect_steadyboost_error(
    xgb_boost_tree(data$x, binary_label, stop_iter = 3), "param", "requires `nrounds`"
  )
  expect_steadyboost_error(
    xgb_boost_tree(data$x, binary_label, trees = 9, stop_iter = 3, validation = 0), "param"
  )
  expect_steadyboost_error(
    xgb_boost_tree(data$x, binary_label, trees = 9, validation = 1), "param", "leaves none"
  )
})

test_that("submodels predict as models of fewer trees do, also with early stopping", {
  outcomes <- list(numeric = data$y, class = as.ordered(multiclass_label), prob = binary_label)
  for (type in names(outcomes)) {
    for (stop_iter in list(NULL, 4)) {
      train_model <- function(trees) {
        parsnip::fit_xy(x = data$x, y = outcomes[[type]], make_spec(
          if (type == "numeric") "regression" else "classification",
          trees = trees, sample_size = 0.5, learn_rate = 0.6, stop_iter = stop_iter,
          engine = list(seed = 2)
        ))
      }
      predictions <- parsnip::multi_predict(
        train_model(30), data$x[1:4, ], type, trees = c(30, 1, 6)
      )
      for (trees in c(1, 6, 30)) {
        rows <- lapply(predictions$.pred, function(row) row[row$trees == trees, -1])
        expect_identical(do.call(rbind, rows), predict(train_model(trees), data$x[1:4, ], type))
      }
    }
  }
  gbtree <- parsnip::fit_xy(make_spec("regression", trees = 5), data$x, data$y)
  expect_steadyboost_error(parsnip::multi_predict(gbtree, data$x, trees = 6), "param")
  dart <- make_spec("regression", trees = 5, engine = list(booster = "dart"))
  dart <- parsnip::fit_xy(dart, data$x, data$y)
  expect_steadyboost_error(parsnip::multi_predict(dart, data$x, trees = 2), "param", "DART")
})

test_that("tune_grid() fits once for all `trees`, with case weights, and has ranges", {
  skip_if_not_installed("tune")
  frame <- cbind(data$x, y = data$y, w = parsnip::importance_weights(data$weight))
  folds <- withr::with_seed(1, rsample::vfold_cv(frame, 2))
  tuned <- make_spec("regression", trees = tune::tune(), engine = list(lambda = tune::tune()))
  workflow <- workflows::workflow(workflows::workflow_variables("y", c(a, b, c, few, many)), tuned)
  n_fits <- 0
  original <- train_rows
  local_package_binding("train_rows", function(...) {
    n_fits <<- n_fits + 1
    original(...)
  })
  result <- tune::tune_grid(
    workflows::add_case_weights(workflow, "w"), folds,
    grid = expand.grid(trees = c(2, 9), lambda = c(1, 20)),
    control = tune::control_grid(save_pred = TRUE)
  )
  expect_identical(n_fits, 4)
  train <- folds$splits[[1]]$in_id
  for (rows in split(result$.predictions[[1]], ~ trees + lambda)) {
    params <- list(lambda = rows$lambda[[1]])
    model <- xgb_train(params, xgb_dmatrix(data$x, data$y, data$weight)[train, ], rows$trees[[1]])
    expect_identical(rows$.pred, predict(model, data$x[rows$.row, ]))
  }

  tunable <- lapply(parsnip_ranges, function(range) quote(tune::tune()))
  is_main <- names(tunable) %in% names(formals(parsnip::boost_tree))
  full_spec <- do.call(
    make_spec, c("regression", tunable[is_main], list(engine = tunable[!is_main]))
  )
  ranges <- tune::extract_parameter_set_dials(full_spec)
  expect_setequal(ranges$name, names(tunable))
  sample_size_param <- ranges$object[[match("sample_size", ranges$name)]]
  expect_identical(sample_size_param$range, list(lower = 0.5, upper = 1))
})

test_that("xgb_train() is not masked in either attach order, and the xgboost engine fits", {
  skip_if_not_installed("callr")
  skip_if_not_installed("xgboost")
  actual <- callr::r(function() {
    get_owner <- function() environmentName(environment(get("xgb_train", globalenv())))
    conflictRules("parsnip", exclude = "bart")
    library(steadyboost)
    library(parsnip)
    result <- list(steadyboost_first = get_owner(), has_bart = exists("bart"))
    result$engine <- class(fit(boost_tree("regression", trees = 2), mpg ~ wt, mtcars)$fit)
    detach("package:steadyboost")
    detach("package:parsnip")
    library(parsnip)
    result$alone <- get_owner()
    library(steadyboost)
    c(result, parsnip_first = get_owner())
  })
  expect_identical(actual, list(
    steadyboost_first = "steadyboost", has_bart = FALSE, engine = "xgb.Booster", alone = "parsnip",
    parsnip_first = "steadyboost"
  ))
})

test_that("set_engine() accepts the arguments of the xgboost engine", {
  fit_engine <- function(..., trees = 3) {
    model <- make_spec("regression", trees = trees, engine = list(...))
    parsnip::fit_xy(model, data$x, data$y)$fit
  }
  model <- fit_engine(
    verbose = 0, print_every_n = 2, missing = 0, random_state = 4, colsample_bytree = 2,
    params = list(lambda = 7)
  )
  params <- list(seed = 4, colsample_bytree = 2 / ncol(data$x), lambda = 7)
  expect_same_model(model, fit_booster(data$x, data$y, params, 3, missing = 0))
  expect_output(fit_engine(verbose = 1, validation = 0.2), "validation.rmse")
  stopped <- fit_engine(early_stop = 2, feval = function(preds, dtrain) 1, maximize = FALSE)
  expect_identical(stopped$best_iteration, 1L)
  expect_silent(fit_engine(verbose = 0, max_depth = 1, eta = 0.5, trees = NULL))
  expect_steadyboost_error(fit_engine(nrounds = 5), "param", "`nrounds` is given more than once")
  expect_steadyboost_error(
    fit_engine(maximize = TRUE, trees = NULL), "param", "`maximize` requires"
  )
})

test_that("the validation split keeps groups and duplicate rows together", {
  # The labels are noise with standard deviation 1, so a lower validation RMSE indicates leakage.
  distinct <- withr::with_seed(1, data.frame(a = rnorm(150), b = rnorm(150), y = rnorm(150)))
  id <- rep(1:150, 4)
  get_best_rmse <- function(x, ...) {
    xgb_boost_tree(x, distinct$y[id], ..., trees = 30, stop_iter = 5, seed = 1)$best_score
  }
  copies <- distinct[id, 1:2]
  expect_gt(get_best_rmse(copies), 0.8)
  jittered <- copies + 1e-6 * seq_along(id)
  expect_lt(get_best_rmse(jittered), 0.6)
  expect_gt(get_best_rmse(jittered, groups = id), 0.8)
  expect_identical(
    get_best_rmse(cbind(jittered, id), groups = "id"), get_best_rmse(jittered, groups = id)
  )
  expect_steadyboost_error(get_best_rmse(copies, groups = "id"), "param", "`groups`")
})
