data <- make_toy_data(600, has_na = TRUE, factors = TRUE)

test_that("continuing equals one longer run, across serialization and a change of device", {
  for (seed in utils::head(get_config_seeds(), 40)) {
    config <- draw_config(seed)
    dmatrices <- lapply(config$sets, do.call, what = xgb_dmatrix)
    train_model <- function(params, nrounds, ...) {
      suppressWarnings(
        xgb_train(params, dmatrices$train, nrounds, dmatrices[config$evals], verbose = 0, ...),
        classes = "steadyboost_warning_levels"
      )
    }
    single_run <- train_model(config$params, 3)
    init_model <- unserialize(serialize(train_model(config$params, 1), NULL))
    for (device in list_devices()) {
      continued <- train_model(
        c(Filter(is.function, config$params), device = device), 2, xgb_model = init_model
      )
      fields <- setdiff(names(single_run), "params")
      expect_identical(
        continued[fields], single_run[fields], label = paste("Seed", seed, "on", device)
      )
    }
  }
})

test_that("the model's parameters and seed are inherited unless overridden", {
  d <- xgb_dmatrix(data$x, data$y)
  init_model <- xgb_train(list(eta = 0.1, subsample = 0.5, nthread = 1), d, 3)
  expect_same_model(
    xgb_train(list(), d, 2, xgb_model = init_model), xgb_train(init_model$params, d, 5)
  )
  changed <- xgb_train(list(learning_rate = 0), d, 2, xgb_model = init_model)
  expect_identical(changed$params$subsample, 0.5)
  expect_null(changed$params$nthread)
  expect_identical(predict(changed, data$x), predict(init_model, data$x))
  expect_identical(init_model$nrounds, 3L)
})

test_that("early stopping resumes from its saved state, and later rounds are used", {
  train_data <- xgb_dmatrix(data$x[1:300, ], data$y[1:300])
  test <- list(test = xgb_dmatrix(data$x[301:600, ], data$y[301:600]))
  run_training <- function(nrounds, ..., evals = test) {
    xgb_train(list(seed = 1), train_data, nrounds, evals, verbose = 0, ...)
  }
  single_run <- run_training(100, early_stopping_rounds = 5)
  expect_lt(single_run$nrounds, 100)
  for (first_rounds in c(2, single_run$best_iteration + 2)) {
    init_model <- run_training(first_rounds, early_stopping_rounds = 5)
    expect_identical(
      run_training(100, early_stopping_rounds = 5, xgb_model = init_model), single_run
    )
  }
  longer <- run_training(3, xgb_model = single_run)
  expect_null(longer$best_iteration)
  expect_same_model(longer, run_training(single_run$nrounds + 3))
  expect_gt(
    run_training(3, early_stopping_rounds = 5, xgb_model = single_run)$best_iteration,
    single_run$nrounds
  )

  # The best score is reset when the evaluation data changes.
  other <- list(test = xgb_dmatrix(data$x, data$y + 5))
  init_model <- run_training(single_run$best_iteration, early_stopping_rounds = 5)
  continued <- run_training(3, early_stopping_rounds = 5, xgb_model = init_model, evals = other)
  expect_gt(continued$best_iteration, init_model$nrounds)
})

test_that("the log has a row for every round, and continued rounds print their total index", {
  d <- xgb_dmatrix(data$x, data$y)
  init_model <- xgb_train(list(), d, 2, list(a = d), verbose = 0)
  expect_output(
    model <- xgb_train(list(), d, 1, list(b = d), xgb_model = init_model), "^\\[3\\] b_rmse"
  )
  expect_identical(model$evaluation_log$iter, 1:3)
  expect_identical(is.na(model$evaluation_log$a_rmse), c(FALSE, FALSE, TRUE))
  expect_identical(is.na(model$evaluation_log$b_rmse), c(TRUE, TRUE, FALSE))
})

test_that("a new level is missing for the existing trees and usable by the new trees", {
  init_model <- fit_booster(data$x, data$y, nrounds = 8)
  new_rows <- data$x[rev(names(data$x))]
  new_rows$many <- ifelse(data$x$b == 1, c("0", "e2", "zz"), as.character(new_rows$many))
  is_new <- new_rows$many %in% "e2"
  d <- xgb_dmatrix(new_rows, data$y + 10 * is_new)
  expect_silent(model <- xgb_train(list(), d, 20, list(d = d), xgb_model = init_model, verbose = 0))
  expect_identical(
    predict(model, new_rows, rounds = 8), suppressWarnings(predict(init_model, new_rows))
  )
  expect_identical(predict(model, data$x, rounds = 8), predict(init_model, data$x))
  expect_equal(mean((predict(model, new_rows) - data$y)[is_new]), 10, tolerance = 0.02)
})

test_that("continuation data may lack a class, or have values in a column that was all NA", {
  x <- cbind(iris[1:4], note = NA)
  init_model <- fit_booster(x, iris$Species, list(objective = "multi:softprob"))
  rows <- 51:150
  x$note <- c("u", "v")
  batch <- xgb_dmatrix(x[rows, ], as.character(iris$Species[rows]))
  model <- xgb_train(list(), batch, 2, xgb_model = init_model)
  expect_identical(model$classes, levels(iris$Species))
  expect_identical(model$features$levels[[5]], c("u", "v"))
  expect_gt(mean(predict(model, x, type = "class") == iris$Species), 0.95)
})

test_that("invalid continuations are errors that name the cause", {
  x <- data.frame(size = ordered(c("s", "m", "l"), c("s", "m", "l")), n = 1:3)
  d <- xgb_dmatrix(x, 1:3)
  init_model <- xgb_train(list(), d, 1)
  continue_training <- function(d, ...) xgb_train(list(...), d, 1, xgb_model = init_model)
  expect_steadyboost_error(xgb_train(list(), d, 1, xgb_model = list()), "model", "`xgb_model`")
  expect_steadyboost_error(
    continue_training(d, objective = "binary:logistic"), "param", "reg:squarederror"
  )
  expect_steadyboost_error(continue_training(d, base_score = 3), "param", "`base_score`")
  expect_steadyboost_error(continue_training(xgb_dmatrix(x["n"], 1:3)), "input", '"size"')
  expect_steadyboost_error(
    continue_training(xgb_dmatrix(x, 1:3, base_margin = 1:3)), "input", "`base_margin`"
  )
  x$size <- ordered(x$size, c("l", "m", "s"))
  expect_steadyboost_error(continue_training(xgb_dmatrix(x, 1:3)), "input", "conflicts")
  with_margin <- xgb_train(list(), xgb_dmatrix(x, 1:3, base_margin = 1:3), 1)
  without_margin <- xgb_dmatrix(x, 1:3)
  expect_steadyboost_error(
    xgb_train(list(), without_margin, 1, xgb_model = with_margin), "input", "`data`"
  )
  init_model$trees$left[[1]] <- 99L
  expect_steadyboost_error(continue_training(d), "model", "corrupt")
})

test_that("early stopping on another logged set resumes from that set's best round", {
  sets <- list(near = xgb_dmatrix(data$x, data$y), far = xgb_dmatrix(data$x, -data$y))
  train_model <- function(evals, ...) {
    xgb_train(list(seed = 1), sets$near, 4, evals, 50, verbose = 0, ...)
  }
  init_model <- train_model(rev(sets))
  expect_equal(init_model$best_iteration, 4)
  model <- train_model(sets, xgb_model = init_model)
  expect_equal(model$best_iteration, 1)
  expect_identical(model$best_score, min(model$evaluation_log$far_rmse))
})

test_that("a slice has the position bias of its last round", {
  ranking_data <- make_fault_dmatrix(data, fault_params$ranking)
  train_model <- function(nrounds, ...) {
    xgb_train(c(fault_params$ranking, seed = 1), ranking_data, nrounds, ...)
  }
  expected <- train_model(6)
  expect_false(identical(train_model(2)$position_bias, expected$position_bias))
  expect_identical(xgb_slice(expected, 2), train_model(2))
  expect_identical(xgb_slice(expected, 2:4)$position_bias, train_model(4)$position_bias)
  continued <- train_model(3, xgb_model = train_model(3))
  for (round in c(0, 2, 4)) {
    expect_identical(train_model(6 - round, xgb_model = xgb_slice(continued, round)), expected)
  }

  without_history <- expected
  without_history$position_bias_history <- NULL
  expect_same_model(train_model(1, xgb_model = xgb_slice(without_history)), train_model(7))
  sliced <- xgb_slice(xgb_slice(without_history, 4), 3)
  expect_steadyboost_error(train_model(1, xgb_model = sliced), "model", "position bias")
  biased <- xgb_train(list(lambdarank_unbiased = 0), ranking_data, 1, xgb_model = sliced)
  expect_identical(biased$nrounds, 4L)
})

test_that("a DART slice continues only from a round whose tree weights are stored", {
  train_data <- xgb_dmatrix(data$x[1:100, ], data$y[1:100])
  evals <- list(test = xgb_dmatrix(data$x, data$y))
  train_model <- function(...) {
    params <- list(booster = "dart", one_drop = 1, eta = 1, seed = 1)
    xgb_train(params, train_data, evals = evals, verbose = 0, ...)
  }
  model <- train_model(nrounds = 50, early_stopping_rounds = 4)
  expect_identical(model$nrounds, model$best_iteration + 4L)
  expect_identical(
    train_model(nrounds = 50, early_stopping_rounds = 4, xgb_model = xgb_slice(model)), model
  )
  sliced <- xgb_slice(model, model$nrounds - 1)
  expect_steadyboost_error(train_model(nrounds = 1, xgb_model = sliced), "model", "DART")
})

test_that("an interrupted update cannot be continued", {
  d <- xgb_dmatrix(data$x, data$y)
  model <- xgb_train(list(), d, 4)
  update <- list(process_type = "update", updater = "refresh")
  fail <- xgb_callback(function(round) stop("failure"), every = 2)
  expect_error(xgb_train(update, d, 4, xgb_model = model, callbacks = fail, verbose = 0), "failure")
  expect_steadyboost_error(
    xgb_train(update, d, 2, xgb_model = xgb_recover()), "model", "unfinished"
  )
  expect_null(xgb_train(update, d, 2, xgb_model = model)$missing_state)
})

test_that("continuing accepts small weights that a single run accepts", {
  x <- matrix(rep(0:1, 50))
  d <- xgb_dmatrix(x, x[, 1], weight = rep(0.1, 100))
  params <- list(eta = 0.5, lambda = 0, gamma = 1, seed = 1)
  expect_identical(
    xgb_train(params, d, 1, xgb_model = xgb_train(params, d, 1)), xgb_train(params, d, 2)
  )
})

test_that("cached margins are reused only for a model that extends the cached one", {
  make_data <- function(...) xgb_dmatrix(data$x, data$labels[["multi:softprob"]], ...)
  d <- make_data()
  for (booster in list(list(), list(booster = "dart", one_drop = 1))) {
    for (eta in c(0.3, 0.1)) {
      params <- c(booster, objective = "multi:softprob", eta = eta, seed = 1)
      model <- xgb_train(params, d, 2)
      for (i in 1:3) model <- xgb_train(list(), d, 1, xgb_model = model)
      expect_identical(model, xgb_train(params, make_data(), 5))
    }
  }
  xgb_info(d, "base_margin") <- data$margin
  model <- xgb_train(list(objective = "multi:softprob"), d, 2)
  model <- xgb_train(list(), d, 1, xgb_model = model)
  xgb_info(d, "base_margin") <- -data$margin
  expect_identical(
    xgb_train(list(), d, 1, xgb_model = model),
    xgb_train(list(), make_data(base_margin = -data$margin), 1, xgb_model = model)
  )
})
