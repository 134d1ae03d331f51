data <- make_toy_data(has_na = TRUE, factors = TRUE)
model <- fit_booster(data$x, data$y, list(max_depth = 3, seed = 1))

test_that("a model is an R list with value semantics", {
  expect_identical(model$nrounds, 5L)
  expect_identical(model$feature_names, names(data$x))
  expect_identical(model$params$eta, 0.3)
  expect_identical(model$evaluation_log, data.frame(iter = 1:5))
  expected <- predict(model, data$x)
  copy <- model
  copy$note <- 1
  expect_identical(predict(copy, data$x), expected)
  expect_same_model(copy, model)
  copy$intercept <- copy$intercept + 1
  expect_equal(predict(copy, data$x), expected + 1)
  expect_identical(predict(model, data$x), expected)
})

test_that("a saved model predicts the same, in another process too", {
  path <- withr::local_tempfile(fileext = ".rds")
  saveRDS(model, path)
  expect_identical(readRDS(path), model)
  skip_if_not_installed("callr")
  actual <- callr::r(args = list(path, xgb_dmatrix(data$x)), function(path, d) {
    loadNamespace("steadyboost")
    predict(readRDS(path), d)
  })
  expect_identical(actual, predict(model, data$x))
})

test_that("the digest covers exactly the fields that determine predictions", {
  expect_match(xgb_digest(model), "^[0-9a-f]{64}$")
  expect_same_model(fit_booster(data$x, data$y, list(max_depth = 3, seed = 2, nthread = 1)), model)
  edits <- expression(
    m$intercept <- m$intercept * (1 + 2^-52),
    m$params$objective <- "reg:logistic",
    m$best_iteration <- 2L,
    m$needs_base_margin <- TRUE,
    m$feature_names[[1]] <- "z",
    m$features$levels[[4]][[1]] <- "yew",
    m$features$missing <- 0,
    m$trees$value[[15]] <- 0,
    m$trees$missing_left[[1]] <- xor(m$trees$missing_left[[1]], as.raw(1)),
    m$trees$sets[[1]] <- !m$trees$sets[[1]]
  )
  for (edit in edits) {
    m <- model
    eval(edit)
    expect_false(xgb_digest(m) == xgb_digest(model), label = deparse1(edit))
  }
})

test_that("a corrupt model list is a model error in predict() and xgb_digest()", {
  edits <- expression(
    m$format <- 2L, m$format <- NULL, m$params <- NULL, m$params$objective <- "other",
    m$params$objective <- NA_character_, m$intercept <- NULL, m$intercept <- NaN,
    m$intercept <- c(0, 0), m$intercept <- list(0), m$nrounds <- 6L, m$nrounds <- NULL,
    m$best_iteration <- 6L, m$trees <- NULL, m$trees <- 1, m$trees$start <- m$trees$start[-1],
    m$features <- NULL, m$features$kind[[1]] <- "other", m$features$levels[[5]] <- NULL,
    m$features$missing <- NULL, m$features$kind[[1]] <- "duration", m$features$unit <- as.list(1:5),
    m$features$levels[[4]] <- mean, m$feature_names <- "a", m$classes <- "a",
    m$needs_base_margin <- NA, m$trees$value <- NULL, m$trees$value <- as.list(m$trees$value),
    m$trees$left <- m$trees$left[-1], m$trees$feature <- as.character(m$trees$feature)
  )
  for (edit in edits) {
    m <- model
    eval(edit)
    expect_error(predict(m, data$x), class = "steadyboost_error_model", label = deparse1(edit))
    expect_error(xgb_digest(m), class = "steadyboost_error_model", label = deparse1(edit))
  }
  expect_steadyboost_error(xgb_digest(list()), "model", "xgb_train()")
})

test_that("corrupt trees are a model error", {
  leaf <- which(model$trees$feature < 0)[[1]]
  category_split <- which(model$trees$set >= 0)[[1]]
  edits <- expression(
    m$trees$left[[1]] <- 1000000L, m$trees$left[[1]] <- -5L, m$trees$left[[2]] <- 0L,
    m$trees$left[[1]] <- NA, m$trees$feature[[1]] <- 5L, m$trees$feature[[1]] <- NA,
    m$trees$feature[[leaf]] <- 0L, m$trees$value[[leaf]] <- NaN, m$trees$start[[2]] <- 1000000L,
    m$trees$start[[1]] <- -1L, m$trees$set[[category_split]] <- 1000000L,
    m$trees$set[[category_split]] <- -1L,
    m$trees$sets <- raw(), m$features$kind[4:5] <- "ordered"
  )
  for (edit in edits) {
    m <- model
    eval(edit)
    expect_error(predict(m, data$x), class = "steadyboost_error_model", label = deparse1(edit))
  }
})

test_that("random corruption of the trees gives finite predictions or a model error", {
  withr::local_seed(1)
  outcomes <- replicate(300, {
    m <- model
    field <- sample_one(c("start", "feature", "left", "set"))
    m$trees[[field]][[sample_one(seq_along(m$trees[[field]]))]] <- sample_one(
      c(-2:20, NA, 2147483647L)
    )
    tryCatch(all(is.finite(predict(m, data$x))), steadyboost_error_model = function(e) NA)
  })
  expect_setequal(outcomes, c(TRUE, NA))
})

test_that("printing shows a model summary and the non-default parameters", {
  expect_identical(capture.output(returned <- print(model)), c(
    "<xgb_model> reg:squarederror, 5 rounds, 5 features",
    'Features: "a", "b", "c", "few", "many"',
    "Parameters: max_depth = 3; seed = 1"
  ))
  expect_identical(returned, model)
  d <- xgb_dmatrix(cbind(1:2), c("no", "yes"))
  params <- list(objective = "binary:logistic", eval_metric = "error", seed = 1)
  stopped <- xgb_train(params, d, 9, list(d = d), early_stopping_rounds = 1, verbose = 0)
  expect_identical(capture.output(stopped), c(
    "<xgb_model> binary:logistic, 2 rounds, 1 feature",
    'Classes: "no", "yes"',
    'Parameters: eval_metric = "error"; seed = 1',
    "Last round: d_error: 0.5",
    "Best round: 1 (d_error: 0.5)"
  ))
})

test_that("slicing a model with an out-of-range category bitset is an error", {
  model <- xgb_train(list(seed = 1), xgb_dmatrix(iris[5], iris[[1]]), 2)
  model$trees$set[[1]] <- length(model$trees$sets)
  expect_steadyboost_error(xgb_slice(model, 1), "model", "set of levels")
})

test_that("a missing `model` argument is an error", {
  for (operation in c(xgb_digest, xgb_slice, xgb_trees, xgb_importance, xgb_coef_path)) {
    expect_steadyboost_error(operation(), "param", "`model` must be given")
  }
})
