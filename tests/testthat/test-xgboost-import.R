versions <- c("1.7.6", "2.0.3", "2.1.4", "3.0.5", "3.1.3", "3.2.0", "3.4.2")
numeric_model_path <- get_xgboost_path("3.4.2", "lossguide.json")

load_xgboost <- function(kind, version = "3.4.2", ...) {
  xgb_load(get_xgboost_path(version, paste0(kind, ".ubj")), ...)
}

read_matching_rows <- function(model) {
  if ("number" %in% model$features$unit) read_xgboost_frame() else read_xgboost_rows()
}

for (version in versions) {
  test_that(sprintf("models from XGBoost %s reproduce its predictions", version), {
    skip_if_not_installed("Matrix")
    expected <- read_xgboost_expected(version)
    expect_gt(length(expected), 10)
    sparse <- make_explicit_zeros(read_xgboost_rows())$sparse
    for (kind in setdiff(names(expected), c("accents", "expectiles"))) {
      model <- load_xgboost(kind, version)
      if (version == "3.4.2" || !sub("-", ":", kind) %in% names(objectives)) {
        json_model <- xgb_load(get_xgboost_path(version, paste0(kind, ".json")))
        expect_identical(json_model, model, label = kind)
      }
      rows <- read_matching_rows(model)
      fixture <- expected[[kind]]
      if (kind == "quantiles") {
        fixture$response <- t(apply(matrix(fixture$response, ncol = 2), 1, sort))
      }
      for (device in list_devices()) {
        actual <- c(
          predict(model, rows, type = "margin", device = device),
          predict(model, rows, device = device),
          if (is.matrix(rows)) predict(model, sparse, type = "margin", device = device)
        )
        expect_near(
          actual, c(fixture$margin, fixture$response, if (is.matrix(rows)) fixture$sparse), kind
        )
      }
    }
  })
}

test_that("each kind of imported model continues training, bit-identically on each device", {
  rows <- read_xgboost_frame()
  y <- withr::with_seed(1, rnorm(nrow(rows)))
  for (kind in setdiff(names(read_xgboost_expected("3.4.2")), c("accents", "expectiles"))) {
    model <- load_xgboost(kind)
    x <- read_matching_rows(model)
    data <- make_objective_data(x, y, model$params$objective, length(model$intercept))
    continued <- lapply(list_devices(), function(device) {
      xgb_train(list(seed = 1, device = device), data, 2, xgb_model = model, verbose = 0)
    })
    expect_same_model(continued[[length(continued)]], continued[[1]])
    expect_equal(continued[[1]]$nrounds, model$nrounds + 2)
    predict_margins <- function(model, ...) predict(model, x, type = "margin", ...)
    before <- predict_margins(model, rounds = model$nrounds)
    expect_near(predict_margins(continued[[1]], rounds = model$nrounds), before, kind, 1e-9)
    expect_gt(max(abs(predict_margins(continued[[1]]) - before)), 1e-6, label = kind)
    expect_identical(xgb_load(save_temp_model(continued[[1]], "ubj")), continued[[1]], label = kind)
    reimported <- xgb_load(save_temp_model(model, "ubj", exact = FALSE))
    expect_near(predict_margins(reimported), predict_margins(model), kind, 1e-6)
  }
})

test_that("the objective's parameters and the booster type are imported", {
  get_params <- function(kind, names) load_xgboost(kind)$params[names]
  expect_identical(get_params("reg-pseudohubererror", "huber_slope"), list(huber_slope = 0.7))
  expect_identical(get_params("quantiles", "quantile_alpha"), list(quantile_alpha = c(0.1, 0.9)))
  expect_identical(get_params("binary-logistic", "scale_pos_weight"), list(scale_pos_weight = 2))
  expect_identical(get_params("survival-aft", "aft_loss_distribution")[[1]], "logistic")
  expect_identical(get_params("forest", "num_parallel_tree"), list(num_parallel_tree = 2))
  expect_identical(get_params("vectors", "multi_strategy")[[1]], "multi_output_tree")
  for (version in c("1.7.6", "3.4.2")) {
    expect_identical(load_xgboost("dart", version)$params$booster, "dart")
    expect_null(load_xgboost("pruned", version)$best_iteration)
    stopped <- load_xgboost("stopped", version)
    expect_lt(stopped$best_iteration, stopped$nrounds)
    expect_output(print(stopped), "reg:squarederror")
  }
})

test_that("several expectiles are an error, because XGBoost stores them cumulatively", {
  expect_steadyboost_error(load_xgboost("expectiles"), "model", "expectiles")
  params <- list(objective = "reg:expectileerror", expectile_alpha = c(0.2, 0.8))
  expect_steadyboost_error(
    save_temp_model(fit_booster(make_toy_data()$x, make_toy_data()$y, params), "ubj"), "model",
    "expectiles"
  )
})

test_that("a double goes to the same child as the float32 value that it rounds to", {
  for (threshold in c(0.1, -0.3, 0, 1, 16777216)) {
    model <- xgb_load(edit_model_file(numeric_model_path, {
      tree$split_conditions[[1]] <- threshold
      tree$split_indices[[1]] <- 2
    }))
    rounded <- as_float32(threshold)
    near <- rounded + max(abs(rounded), 2^-126) * 2^-26 * (-9:9)
    x <- matrix(0.4, 3 * length(near), 5)
    x[, 3] <- c(near, near * (1 + 2^-52), near * (1 - 2^-52))
    child_values <- predict(
      model, rbind(replace(x[1, ], 3, rounded - 2), replace(x[1, ], 3, rounded)), rounds = 1
    )
    expect_false(child_values[[1]] == child_values[[2]])
    expected <- child_values[1 + (as_float32(x[, 3]) >= rounded)]
    expect_identical(apply(x, 1, predict, object = model, rounds = 1), expected)
    for (device in list_devices()) {
      expect_identical(predict(model, x, rounds = 1, device = device), expected)
    }
  }
})

test_that("implicit entries of a sparse matrix are missing at every entry point", {
  skip_if_not_installed("Matrix")
  model <- load_xgboost("categories", "2.1.4")
  withr::local_seed(1)
  x <- read_xgboost_rows()[sample(40, 600, TRUE), ]
  # Sparsely stored columns, whose most frequent values are zero and missing respectively.
  x[, "b"] <- x[, "b"] * (runif(600) < 0.05 | seq_len(600) %% 2 == 0 & runif(600) < 0.02)
  x[runif(600) < 0.95, "c"] <- NA
  pair <- make_explicit_zeros(x)
  y <- rnorm(600) + 3 * is.na(pair$dense[, "b"]) + 2 * is.na(pair$dense[, "c"])
  expected <- predict(model, pair$dense)
  expect_gt(max(abs(predict(model, x) - expected)), 0.1)
  batches <- xgb_batches(function(i) {
    rows <- 200 * (i - 1) + 1:200
    if (i <= 3) list(data = pair$sparse[rows, ], label = y[rows])
  })
  dmatrices <- list(xgb_dmatrix(pair$sparse, y), xgb_dmatrix(batches))
  forms <- c(dmatrices, list(batches, pair$sparse, methods::as(pair$sparse, "RsparseMatrix")))
  for (device in list_devices()) {
    for (form in forms) expect_identical(predict(model, form, device = device), expected)
    train_model <- function(data) {
      params <- list(seed = 1, device = device)
      evals <- list(a = data, b = dmatrices[[1]][1:99, ])
      xgb_train(params, data, 3, evals, xgb_model = model, verbose = 0)
    }
    dense <- train_model(xgb_dmatrix(pair$dense, y))
    rmse <- compute_metric("rmse", predict(dense, pair$dense[1:99, ]), y[1:99])
    expect_equal(dense$evaluation_log$b_rmse[[6]], rmse)
    for (dmatrix in dmatrices) {
      continued <- train_model(dmatrix)
      expect_same_model(continued, dense)
      expect_identical(continued$evaluation_log, dense$evaluation_log)
      expect_identical(predict(continued, pair$sparse), predict(dense, pair$dense))
    }
  }
  expect_identical(predict(model, pair$sparse[1, , drop = FALSE]), expected[[1]])
  native <- model
  native$features$imported <- NULL
  expect_false(xgb_digest(native) == xgb_digest(model))
})

test_that("columns match by name if the file has names, and else by position", {
  named <- load_xgboost("categories", "2.1.4")
  x <- read_xgboost_rows()
  expect_identical(predict(named, cbind(extra = 1, x[, 5:1])), predict(named, x))
  expect_steadyboost_error(predict(named, x[, -1]), "input", '"a"')
  unnamed <- load_xgboost("lossguide")
  expect_null(unnamed$feature_names)
  expect_identical(predict(unnamed, as.data.frame(x)), predict(unnamed, unname(x)))
  expect_steadyboost_error(predict(unnamed, x[, -1]), "input", "by position")
})

test_that("invalid trees are model errors", {
  expect_load_error <- function(path, ...) expect_steadyboost_error(xgb_load(path), "model", ...)
  expect_load_error(
    edit_model_file(numeric_model_path, tree$left_children[[1]] <- 999), "Tree 1", "out of range"
  )
  expect_load_error(
    edit_model_file(numeric_model_path, tree$right_children[[1]] <- -1), "Tree 1", "out of range"
  )
  expect_load_error(
    edit_model_file(numeric_model_path, tree$left_children[[2]] <- 0), "Tree 1", "cycle"
  )
  expect_load_error(
    edit_model_file(numeric_model_path, tree$right_children[[1]] <- 1), "Tree 1", "two parents"
  )
  expect_load_error(
    edit_model_file(numeric_model_path, tree$split_indices[[1]] <- 5), "split_indices"
  )
  expect_load_error(
    edit_model_file(numeric_model_path, tree$split_conditions[[1]] <- "x"), "split_conditions"
  )
  expect_load_error(
    edit_model_file(numeric_model_path, tree$split_conditions[[17]] <- 1e39), "not finite"
  )
  expect_load_error(
    edit_model_file(numeric_model_path, tree$default_left[[1]] <- NULL), "default_left"
  )
  expect_load_error(
    edit_model_file(numeric_model_path, tree$categories_nodes <- list(0)), "categories"
  )
  expect_load_error(edit_model_file(numeric_model_path, tree$id <- 1), "`id`")
  expect_load_error(
    edit_model_file(numeric_model_path, learner$gradient_booster$model$tree_info[[1]] <- 1),
    "tree_info"
  )
  expect_load_error(
    edit_model_file(numeric_model_path, learner$objective$name <- "reg:{new}"), "reg:{new}"
  )
  expect_load_error(
    edit_model_file(numeric_model_path, learner$feature_names <- as.list(rep("a", 5))),
    "more than one"
  )
  expect_load_error(
    edit_model_file(numeric_model_path, learner$learner_model_param$base_score <- "[1,2]"),
    "base_score"
  )
  expect_load_error(
    edit_model_file(numeric_model_path, learner$learner_model_param$num_feature <- "2000000000"),
    "limit"
  )
  expect_load_error(write_temp_file('{"nodeid": 0}', "json"), "It is a dump")
  expect_load_error(write_temp_file('{"name": 0}', "json"), "not a model")
  expect_load_error(write_temp_file("binf", "ubj"), "old binary")
})

test_that("each invalid member of a tree is a model error that names it", {
  path <- get_xgboost_path("3.4.2", "categories.json")
  edits <- list(
    left_children = function(x) replace(x, length(x), -2),
    right_children = function(x) replace(x, 1, 1.5),
    split_indices = function(x) replace(x, 1, 2^31),
    split_conditions = function(x) replace(x, 1, list(NULL)),
    default_left = function(x) replace(x, 1, -1), split_type = function(x) x[-1],
    loss_changes = function(x) list(a = 1),
    sum_hessian = function(x) replace(x, 1, list(list(1, 2))),
    categories = function(x) replace(x, 1, -1), categories_nodes = function(x) replace(x, 1, 999),
    categories_segments = function(x) replace(x, 1, 999),
    categories_sizes = function(x) replace(x, 1, 999), id = function(x) 999
  )
  for (name in names(edits)) {
    edited <- edit_model_file(path, tree[[name]] <- edits[[name]](tree[[name]]))
    expect_steadyboost_error(xgb_load(edited), "model", sprintf("`%s`", sub("s_[ns].*", "s", name)))
  }
  for (size in list("2", "x", "", 1, NULL)) {
    edited <- edit_model_file(path, tree$tree_param$size_leaf_vector <- size)
    expect_steadyboost_error(xgb_load(edited), "model", "size_leaf_vector")
  }
  for (trees in list(NULL, "x", list(1, 2), list(list(), list()))) {
    edited <- edit_model_file(path, learner$gradient_booster$model$trees <- trees)
    expect_steadyboost_error(xgb_load(edited), "model", "`trees`")
  }
  vectors_path <- get_xgboost_path("3.4.2", "vectors-categories.json")
  edited <- edit_model_file(vectors_path, tree$leaf_weights[[1]] <- NULL)
  expect_steadyboost_error(xgb_load(edited), "model", "leaf_weights")
})

test_that("the order of trees and of codes, and the types of arrays, do not change the model", {
  path <- get_xgboost_path("3.4.2", "categories.json")
  edited <- edit_model_file(path, {
    learner$gradient_booster$model$trees <- lapply(
      rev(learner$gradient_booster$model$trees),
      function(tree) {
        tree$default_left <- lapply(tree$default_left, as.logical)
        ends <- unlist(tree$categories_segments) + unlist(tree$categories_sizes)
        tree$categories_segments <- as.list(length(tree$categories) - ends)
        tree$categories <- rev(tree$categories)
        tree
      }
    )
  })
  expect_identical(xgb_load(edited), xgb_load(path))
})

test_that("imported trees have the same depth limit as trained trees", {
  write_chain_tree <- function(depth) {
    edit_model_file(numeric_model_path, {
      splits <- c(TRUE, rep(c(FALSE, TRUE), depth - 1), FALSE, FALSE)
      left <- ifelse(splits, 2 * cumsum(splits) - 1, -1)
      tree[c("left_children", "right_children")] <- list(left, left + splits)
      tree[c("split_indices", "default_left", "split_type", "loss_changes")] <- list(0 * left)
      tree[c("split_conditions", "sum_hessian")] <- list(seq_along(left))
    })
  }
  model <- xgb_load(write_chain_tree(1000))
  expect_identical(predict(model, rep(1e6, 5), rounds = 1), 2001 + model$intercept)
  expect_steadyboost_error(xgb_load(write_chain_tree(1001)), "model", "maximum depth of 1000")
})

test_that("a probability as `base_score` is clamped as by the version that wrote it", {
  import_margin <- function(score, version) import_intercept(score, "binary:logistic", version)
  expect_equal(import_margin(c(0, 1e-9, 0.5), 302), qlogis(c(1e-6, 1e-6, 0.5)), tolerance = 1e-6)
  expect_equal(import_margin(c(0, 1e-9), 301), qlogis(c(1e-6, 1e-9)), tolerance = 1e-6)
  for (score in c(-0.1, 1.1, NA)) {
    expect_steadyboost_error(import_margin(score, 302), "model", "base_score")
  }
})

test_that("models with constant labels, or parameters that xgb_train() rejects, load", {
  skip_if_not_installed("xgboost", "3.2.0")
  x <- cbind(1:40)
  mixed <- rep(0:1, each = 20)
  cases <- list(
    list(list(objective = "binary:logistic"), cbind(mixed, 0, 1)),
    list(list(objective = "count:poisson"), numeric(40)),
    list(list(objective = "binary:logistic", scale_pos_weight = 0), mixed),
    list(list(objective = "reg:quantileerror", quantile_alpha = c(1, 0.1, 0.1)), 1:40)
  )
  for (case in cases) {
    data <- xgboost::xgb.DMatrix(x, label = case[[2]], nthread = 1)
    booster <- xgboost::xgb.train(c(case[[1]], nthread = 1), data, 3)
    xgboost::xgb.save(booster, path <- withr::local_tempfile(fileext = ".ubj"))
    model <- xgb_load(path)
    expect_near(predict(model, x), predict(booster, x))
    expect_near(predict(xgboost::xgb.load(save_temp_model(model, "ubj")), x), predict(booster, x))
  }
})

test_that("sizes declared in a small file are validated before allocation", {
  path <- save_temp_model(
    fit_booster(cbind(1:4), 1:4, list(booster = "gblinear"), 0), "json", exact = FALSE
  )
  declare_size <- function(feature_count, target_count) {
    edit_model_file(path, {
      learner$gradient_booster$model$weights <- list()
      learner$learner_model_param[c("num_feature", "num_target")] <- c(feature_count, target_count)
    })
  }
  expect_identical(predict(xgb_load(declare_size("2", "1")), cbind(1, 2)), 2.5)
  expect_steadyboost_error(xgb_load(declare_size("1000000", "60000")), "model", "coefficients")
  local_package_binding("get_free_memory", function() 2^26)
  expect_steadyboost_error(xgb_load(declare_size("1000", "60000")), "memory", "coefficients")
  expect_steadyboost_error(xgb_load(declare_size("16000000", "1")), "memory", "features")
})
