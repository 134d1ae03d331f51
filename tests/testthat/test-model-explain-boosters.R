data <- make_toy_data(200, has_na = TRUE, factors = TRUE)
targets <- cbind(height = data$y, girth = data$weight * data$x$b)

test_that("forests, several targets and vector leaves match the reference Shapley values", {
  forest <- fit_booster(
    data$x, data$y, list(num_parallel_tree = 2, subsample = 0.5, max_depth = 3), 2
  )
  expect_shapley(forest, data$x[1:2, ])
  expect_additive(forest, data$x, rounds = c(2, 2))
  expect_identical(colnames(predict(forest, data$x, "leaf", rounds = c(2, 2))), c("3", "4"))
  expect_identical(unique(xgb_trees(forest)[c("tree", "round")])$round, c(1L, 1L, 2L, 2L))
  for (strategy in c("one_output_per_tree", "multi_output_tree")) {
    model <- fit_booster(data$x, targets, list(multi_strategy = strategy, max_depth = 3), 2)
    expect_shapley(model, data$x[1:2, ])
    expect_additive(model, data$x)
    expect_identical(dimnames(predict(model, data$x, "contrib"))[[3]], colnames(targets))
  }
})

test_that("quantiles and links are explained on the margin", {
  params <- list(objective = "reg:quantileerror", quantile_alpha = c(0.1, 0.9))
  expect_additive(fit_booster(data$x, data$y, params), data$x)
  expect_additive(fit_booster(data$x, data$weight, list(objective = "reg:gamma")), data$x)
})

test_that("DART is explained with the weights that it predicts with", {
  d <- xgb_dmatrix(data$x, data$y)
  params <- list(booster = "dart", rate_drop = 0.3, eta = 1, max_depth = 3, seed = 1)
  model <- xgb_train(params, d[1:100, ], 99, list(test = d[101:200, ]), 5, verbose = 0)
  expect_lt(model$best_iteration, model$nrounds)
  expect_shapley(model, data$x[1, ])
  for (rounds in list(NULL, model$nrounds, 2:3)) expect_additive(model, data$x, rounds = rounds)
})

test_that("on random configurations, contributions sum to the margin on each device", {
  for (seed in utils::head(get_config_seeds(), 25)) {
    config <- draw_config(seed)
    d <- do.call(xgb_dmatrix, config$sets$train)
    model <- xgb_train(config$params, d, config$nrounds, verbose = 0)
    explain <- function(type, device = "cpu") {
      suppressWarnings(predict(model, d, type, device = device), "steadyboost_warning_levels")
    }
    contributions <- explain("contrib")
    magnitude <- max(
      abs(contributions), abs(as.numeric(model$trees$value[model$trees$feature < 0]))
    )
    max_error <- max(abs(sum_features(contributions) - explain("margin")))
    expect_lte(max_error, 1e-12 * magnitude, label = paste("The error for seed", seed))
    expect_identical(explain("contrib", utils::tail(list_devices(), 1)), contributions)
  }
})

linear <- fit_booster(data$x, targets, list(booster = "gblinear"), 4)

test_that("a linear model has contributions and no interactions, leaves or trees", {
  expect_additive(linear, data$x)
  interactions <- predict(linear, data$x, "interaction")
  expect_identical(interactions[, "many", "many", ], predict(linear, data$x, "contrib")[, "many", ])
  expect_identical(dim(predict(linear, data$x[0, ], "interaction")), c(0L, 6L, 6L, 2L))
  expect_steadyboost_error(predict(linear, data$x, "leaf"), "param", "linear")
  expect_steadyboost_error(xgb_trees(linear), "param", "linear")
  girth <- xgb_importance(linear, output = "girth")
  expect_identical(girth$weight, unname(coef(linear)[girth$feature, "girth"]))
  expect_output(print(summary(linear)), "weight")
})

test_that("linear models and cross-validation results can be plotted", {
  skip_if_not_installed("ggplot2", "3.4.0")
  expect_identical(render_plot(plot(linear)), xgb_plot_path(linear)$data)
  expect_identical(nrow(render_plot(plot(linear, "importance", max_features = 3))), 6L)
  expect_equal(subset(render_plot(plot(linear, "waterfall", data$x[1, ])), y == -1)$to, c(
    predict(linear, data$x[1, ])
  ))
  expect_steadyboost_error(plot(linear, "tree"), "param", "linear")

  params <- list(objective = "count:poisson", seed = 1)
  d <- xgb_dmatrix(data$x, data$weight)
  cv <- xgb_cv(params, d, 20, 3, early_stopping_rounds = 2, verbose = 0)
  test <- subset(render_plot(plot(cv)), set == "test" & metric == "poisson_nloglik")
  expect_identical(test$value, cv$evaluation_log$test_poisson_nloglik_mean)
  expect_identical(test$sd, cv$evaluation_log$test_poisson_nloglik_std)
})
