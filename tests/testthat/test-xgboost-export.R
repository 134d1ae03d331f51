# Exports `model` without its exact copy, and imports the trees that XGBoost would read.
reimport_trees <- function(model, format = "ubj", ...) {
  xgb_load(save_temp_model(model, format, exact = FALSE, ...))
}

load_in_xgboost <- function(model, format = "ubj", ...) {
  skip_if_not_installed("xgboost", "3.2.0")
  booster <- xgboost::xgb.load(save_temp_model(model, format, ...))
  xgboost::xgb.model.parameters(booster) <- list(nthread = 1)
  booster
}

# XGBoost's R package 3.2 has no expectiles.
supported_kinds <- setdiff(names(model_kinds), "reg_expectileerror")

test_that("the exported trees or weights predict as the model does", {
  for (kind in names(model_kinds)) {
    model <- train_kind(kind)
    rows <- make_probe_rows(model)
    imported <- reimport_trees(model)
    expect_identical(reimport_trees(model, "json"), imported, label = kind)
    newdata <- if (kind == "linear_classes") as_xgboost_matrix(model, rows) else rows
    expect_near(predict(imported, newdata), predict(model, rows), kind, 1e-6)
    expect_identical(
      dimnames(predict(imported, newdata)), dimnames(predict(model, rows)), label = kind
    )
    expect_identical(
      imported$params[c("eta", "seed")], model$params[c("eta", "seed")], label = kind
    )
  }
})

test_that("XGBoost predicts each kind of model, also at thresholds and for missing values", {
  for (kind in supported_kinds) {
    model <- train_kind(kind)
    rows <- make_probe_rows(model)
    x <- as_xgboost_matrix(model, rows)
    for (format in c("ubj", "json")) {
      booster <- load_in_xgboost(model, format)
      margin <- predict(booster, x, outputmargin = TRUE)
      expect_near(margin, predict(model, rows, type = "margin"), kind)
      response <- if (kind == "quantiles") t(apply(margin, 1, sort)) else predict(booster, x)
      expect_near(response, predict(model, rows), kind)
    }
  }
})

test_that("XGBoost predicts sparse input correctly if training had no missing values", {
  skip_if_not_installed("Matrix")
  data <- make_toy_data()
  x <- as.matrix(data$x)
  model <- fit_booster(x, data$y)
  expect_near(predict(reimport_trees(model), as_sparse(x)), predict(model, x))
  expect_near(predict(load_in_xgboost(model), as_sparse(x)), predict(model, x))
})

test_that("XGBoost accepts a data frame whose factors have the model's levels", {
  x <- make_toy_data(factors = TRUE, has_na = TRUE)$x
  x$rank <- factor(x$many, rev(levels(x$many)), ordered = TRUE)
  x$day <- as.Date("2024-03-16") + seq_len(300) %% 7
  model <- fit_booster(
    x, make_toy_data()$y + as.integer(x$day) %% 2 + (x$rank > "d" & !is.na(x$rank))
  )
  expect_identical(reimport_trees(model)$features[1:4], model$features)
  expect_near(predict(reimport_trees(model), x), predict(model, x))
  expect_near(predict(load_in_xgboost(model), x), predict(model, x))
})

test_that("a split with an empty category set is exported correctly", {
  model <- train_kind("factors")
  model$trees$sets[] <- as.raw(0)
  rows <- make_probe_rows(model)
  expect_near(predict(reimport_trees(model), rows), predict(model, rows))
  expect_near(predict(load_in_xgboost(model), as_xgboost_matrix(model, rows)), predict(model, rows))
})

test_that("`labels` writes the levels to XGBoost's category fields", {
  model <- train_kind("factors")
  rows <- make_probe_rows(model)
  stripped_path <- edit_model_file(
    save_temp_model(model, "json", labels = TRUE), learner$attributes <- NULL
  )
  expect_identical(xgb_load(stripped_path)$features$levels, model$features$levels)
  numbered <- xgb_load(get_xgboost_path("3.4.2", "categories.ubj"))
  stripped_path <- edit_model_file(
    save_temp_model(numbered, "json", labels = TRUE), learner$attributes <- NULL
  )
  expect_identical(xgb_load(stripped_path)$features, numbered$features)
  coded <- xgb_load(get_xgboost_path("2.1.4", "categories.ubj"))
  expect_steadyboost_error(save_temp_model(coded, "ubj", labels = TRUE), "model", "`levels`")
  booster <- load_in_xgboost(model, labels = TRUE)
  expect_near(predict(booster, as_xgboost_matrix(model, rows)), predict(model, rows))
})

test_that("splits on missing and infinite values, and extreme intercepts, are exported", {
  x <- cbind(v = c(NA, NA, -Inf, -3e38, 1, 1, 3e38, Inf))
  binary_params <- list(objective = "binary:logistic", min_child_weight = 0)
  models <- list(
    fit_means(x, 9 * is.na(x)), fit_means(x, c(numeric(7), 9)), fit_means(x, 1e20 * 1:8),
    fit_booster(x, rep(0:1, 4), c(binary_params, base_score = 1 - 1e-9)),
    fit_booster(x, rep(0:1, 4), c(binary_params, base_score = 0.99999)),
    fit_booster(x, 1:8, nrounds = 0),
    fit_booster(x, c(0, 0, 0, 0, 0, 1, 1, 2), multiclass_params, 0)
  )
  margins <- list(
    function(model, format) predict(reimport_trees(model, format), x, type = "margin"),
    function(model, format) predict(load_in_xgboost(model, format), x, outputmargin = TRUE)
  )
  for (predict_margin in margins) {
    for (model in models) {
      expected <- predict(model, x, type = "margin")
      for (format in c("ubj", "json")) expect_near(predict_margin(model, format), expected)
    }
  }
})

test_that("values that float32 cannot represent are errors", {
  x <- data.frame(fine = rep(0:1, 300), when = as.POSIXct(1.7e9 + 1:600, origin = "1970-01-01"))
  model <- fit_booster(x, x$fine + (1:600 > 305))
  for (format in c("ubj", "json")) {
    expect_steadyboost_error(save_temp_model(model, format), "model", 'feature: "when".')
  }
  expect_identical(xgb_load(save_temp_model(model, "rds")), model)
  expect_steadyboost_error(
    save_temp_model(fit_booster(x[1], x$fine * 1e60), "ubj"), "model", "too large"
  )
})

test_that("`round_splits` preserves predictions for every float32 value", {
  for (centre in c(1.7e9, -1.7e9, 2^30, -2^30)) {
    x <- cbind(centre + seq(-300, 300, by = 3))
    model <- fit_booster(x, sin(x / 20))
    floats <- cbind(as_float32(centre + seq(-512, 512, by = 32)))
    expect_near(predict(reimport_trees(model, round_splits = TRUE), floats), predict(model, floats))
    expect_identical(xgb_load(save_temp_model(model, "json", round_splits = TRUE)), model)
  }
  extremes <- c(-1e60, 1e60, 1e-60, -1e-60)
  expect_identical(
    as_float32(reimport_thresholds(extremes, round_splits = TRUE)),
    c(-(2 - 2^-23) * 2^127, Inf, 2^-149, 0)
  )
})

test_that("the `missing` value and the `base_margin` requirement are preserved", {
  data <- make_toy_data()
  x <- replace(as.matrix(data$x), 1:50, -999)
  y <- data$labels[["multi:softprob"]]
  model <- fit_booster(x, y, multiclass_params, missing = -999, base_margin = data$margin)
  expected <- predict(model, x, base_margin = data$margin)
  expect_warning(
    imported <- reimport_trees(model), "missing = -999", class = "steadyboost_warning_missing"
  )
  expect_near(predict(imported, x, base_margin = data$margin), expected)
  expect_steadyboost_error(predict(imported, x), "input", "base_margin")
  booster <- suppressWarnings(load_in_xgboost(model))
  expect_near(predict(booster, x, missing = -999, base_margin = data$margin), expected)
})

test_that("names, levels and classes with special characters round-trip", {
  latin1 <- iconv("caf\u00e9", "UTF-8", "latin1")
  special_names <- c('q"uote', "C:\\users\\new", "a=b</c>", "NaN", latin1, "x\ty\bz")
  x <- stats::setNames(data.frame(factor(rep(special_names, 10)), matrix(1:300, 60)), special_names)
  model <- fit_booster(x, rep(special_names, 10), multiclass_params)
  expected <- predict(model, x, type = "class")
  for (format in c("ubj", "json")) {
    expect_identical(xgb_load(save_temp_model(model, format)), model)
    expect_identical(predict(reimport_trees(model, format), x, type = "class"), expected)
  }
  for (format in c("ubj", "json")) {
    booster <- load_in_xgboost(model, format)
    expect_identical(xgboost::getinfo(booster, "feature_name")[1:4], special_names[1:4])
    xgboost::xgb.save(load_in_xgboost(model), path <- tempfile(fileext = paste0(".", format)))
    expect_identical(xgb_load(path), model)
  }
})

test_that("a file with modified trees or metadata is imported from its trees", {
  model <- train_kind("factors")
  rows <- make_probe_rows(model)
  path <- save_temp_model(model, "json")
  expect_identical(xgb_load(edit_model_file(path, learner$attributes$note <- "mine")), model)
  shifted <- xgb_load(edit_model_file(path, learner$learner_model_param$base_score <- "100"))
  expect_near(predict(shifted, rows), predict(model, rows) - model$intercept + 100)
  leaf <- max(which(model$trees$left[seq_len(model$trees$start[[2]])] < 0))
  changed <- xgb_load(edit_model_file(path, tree$split_conditions[[leaf]] <- 50))
  expect_identical(changed$trees$value[[leaf]], 50)
  expect_identical(changed$features$levels, model$features$levels)
  flipped <- edit_model_file(path, substr(learner$attributes$steadyboost_model, 900, 903) <- "AAAB")
  expect_identical(xgb_load(flipped), reimport_trees(model))
  newer_format <- edit_model_file(path, learner$attributes$steadyboost <- '{"format":2}')
  expect_steadyboost_error(xgb_load(newer_format), "model", "later version")
})

test_that("a file resaved by XGBoost loads exactly, and one trained further is imported", {
  data <- make_toy_data(200, has_na = TRUE, factors = TRUE)
  for (kind in c("factors", "classes", "stopped", "dart", "vectors", "linear")) {
    model <- train_kind(kind)
    rows <- data$x[model$feature_names]
    booster <- load_in_xgboost(model)
    for (extension in c(".ubj", ".json")) {
      xgboost::xgb.save(booster, path <- tempfile(fileext = extension))
      expect_identical(xgb_load(path), model, label = kind)
    }
    label <- if (kind == "vectors") cbind(data$y, 0) else data$labels[[model$params$objective]]
    params <- list(nthread = 1, booster = if (kind == "linear") "gblinear")
    dmatrix <- xgboost::xgb.DMatrix(rows, label = label, nthread = 1)
    continued <- xgboost::xgb.train(Filter(length, params), dmatrix, 2, xgb_model = booster)
    xgboost::xgb.save(continued, path)
    imported <- xgb_load(path)
    expect_equal(imported$nrounds, get_default_rounds(model) + 2)
    expect_near(predict(imported, rows), predict(continued, rows), kind)
    expect_identical(imported[c("classes", "targets")], model[c("classes", "targets")])
    expect_identical(imported$features$levels, model$features$levels)
  }
})

test_that("without a base margin, XGBoost predicts as the model does from a margin of 0", {
  data <- make_toy_data(200)
  x <- as.matrix(data$x)
  counts <- round(20 * exp(data$y / 3))
  offset <- log(1 + seq_len(200) %% 3)
  params <- list(objective = "count:poisson", seed = 1)
  models <- lapply(c("gbtree", "dart", "gblinear"), function(booster) {
    xgb_fit(x, counts, offset = offset, params = params, booster = booster, nrounds = 5)
  })
  models$xgb_train <- fit_booster(x, counts, params, base_margin = offset)
  for (model in models) {
    booster <- load_in_xgboost(model)
    expect_near(predict(booster, x), predict(model, x, base_margin = 0))
    expect_near(predict(booster, x, base_margin = offset), predict(model, x, base_margin = offset))
  }
})

test_that("each output keeps its relative precision, whatever the scale of the others", {
  x <- cbind(1:100)
  y <- cbind(large = 1e9 + 1e6 * x[, 1], small = 1e-4 + 1e-7 * x[, 1])
  kinds <- list(list(), list(booster = "gblinear"), list(multi_strategy = "multi_output_tree"))
  models <- lapply(kinds, fit_booster, x = x, y = y)
  expect_steadyboost_error(
    save_temp_model(fit_booster(x, y * rep(c(1, 1e-40), each = 100)), "ubj"), "model", "too small"
  )
  for (model in models) {
    expect_near(predict(reimport_trees(model), x) / predict(model, x), rep(1, 200))
  }
  for (model in models) {
    expect_near(predict(load_in_xgboost(model), x) / predict(model, x), rep(1, 200))
  }
})

test_that("an output whose leaves underflow float32 is an error beside a normal output", {
  x <- cbind(a = 1:20)
  model <- fit_booster(x, cbind(x[, 1], 1e-40 * x[, 1]), list(base_score = 0))
  expect_steadyboost_error(xgb_save(model, tempfile(fileext = ".ubj")), "model", "too small")
})

test_that("wide trees with category sets of several words round-trip", {
  withr::local_seed(1)
  x <- data.frame(group = factor(sample(200, 3000, TRUE)), value = as_float32(rnorm(3000)))
  model <- fit_booster(x, rnorm(3000), list(max_depth = 12, max_cat_threshold = 200), 2)
  expect_gt(min(diff(model$trees$start)), 500)
  fields <- c("start", "feature", "left", "missing_left")
  imported <- reimport_trees(model)
  expect_identical(imported$trees[fields], model$trees[fields])
  expect_near(predict(imported, x), predict(model, x))
  trees <- jsonlite::read_json(save_temp_model(model, "json"))$learner$gradient_booster$model$trees
  left <- unlist(trees[[1]]$left_children)
  parents <- unlist(trees[[1]]$parents)
  expect_identical(parents, c(.Machine$integer.max, rep(which(left >= 0) - 1L, each = 2)))
  expect_near(predict(load_in_xgboost(model), as_xgboost_matrix(model, x)), predict(model, x))
})

test_that("corrupt trees are model errors before they are exported", {
  data <- make_toy_data(factors = TRUE)
  models <- list(
    train_kind("factors"),
    xgb_fit(y ~ log(abs(a) + 1) + many, cbind(data$x, y = data$y), nrounds = 2)
  )
  for (model in models) {
    for (field in c("start", "feature", "left", "set")) {
      corrupt <- model
      corrupt$trees[[field]][] <- 1000000L
      expect_steadyboost_error(save_temp_model(corrupt, "ubj"), "model", "corrupt")
    }
  }
})

test_that("the memory limit for reading files does not apply to saving", {
  model <- train_kind("factors")
  expected <- read_bytes(save_temp_model(model, "json"))
  local_package_binding("get_free_memory", function() 1000)
  expect_identical(read_bytes(save_temp_model(model, "json")), expected)
})
