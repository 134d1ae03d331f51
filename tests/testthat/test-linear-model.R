converged_params <- make_linear_params(eta = 1, tolerance = 1e-13)

test_that("factors become named indicators, and are matched by label", {
  x <- data.frame(tree = rep(c("oak", "ash", "elm"), 4), "a=b" = rep(0:1, 6), check.names = FALSE)
  x$size <- ordered(rep(c("s", "m", "l"), each = 4), c("s", "m", "l"))
  y <- c(ash = 10, elm = 20, oak = 30)[x$tree] + x[["a=b"]] + c(0, 5, 1)[x$size]
  for (device in list_devices()) {
    model <- fit_booster(x, y, c(converged_params, device = device), 500)
    expect_named(coef(model), c(
      "(Intercept)", "tree=ash", "tree=elm", "tree=oak", "a=b", "size=s", "size=m", "size=l"
    ))
    expect_within(predict(model, x[3:1], device = device), y, 1e-9)
    expect_within(predict(model, replace(x[2, ], "tree", factor("oak"))), 31, 1e-9)
  }
  missing_row <- replace(x[1, ], "tree", NA)
  expect_equal(predict(model, missing_row), sum(coef(model)[c("(Intercept)", "size=s")]))
  expect_warning(
    unseen <- predict(model, replace(x[1, ], "tree", "yew")),
    class = "steadyboost_warning_levels"
  )
  expect_identical(unseen, predict(model, missing_row))
})

test_that("term names are unique, and are not interpreted", {
  x <- data.frame(a = c("b", "\u00e9\"{x}"), "a=b" = 1:2, "(Intercept)" = 2:1, check.names = FALSE)
  expect_named(
    coef(fit_booster(x, 1:2, make_linear_params())),
    c("(Intercept)", "a=b", "a=\u00e9\"{x}", "a=b.1", "(Intercept).1")
  )
  expect_named(coef(fit_booster(diag(2), 1:2, make_linear_params())), c("(Intercept)", "V1", "V2"))
})

test_that("missing values contribute zero, however they are marked or stored", {
  data <- make_linear_data()
  x <- round(3 * data$x)
  missing_indices <- seq(2, length(x), by = 7)
  expected <- fit_booster(replace(x, missing_indices, 0), data$y, make_linear_params())
  integers <- replace(x, missing_indices, NA)
  storage.mode(integers) <- "integer"
  for (device in list_devices()) {
    params <- make_linear_params(device = device)
    marked <- fit_booster(replace(x, missing_indices, -999), data$y, params, missing = -999)
    others <- lapply(list(integers, replace(x, missing_indices, NaN)), fit_booster, data$y, params)
    for (model in c(list(marked), others)) {
      expect_identical(coef(model), coef(expected))
    }
    expect_identical(
      predict(marked, replace(x, missing_indices, -999), device = device),
      predict(expected, integers)
    )
  }
})

test_that("empty and constant columns, and a single row, train", {
  data <- make_linear_data()
  x <- data.frame(none = NA, zero = 0, data$x, blank = factor(NA))
  for (device in list_devices()) {
    for (selector in feature_selectors) {
      params <- make_linear_params(feature_selector = selector, device = device)
      coefficients <- coef(fit_booster(x, data$y, params))
      expect_identical(coefficients[-c(2, 3, 12)], coef(fit_booster(data$x, data$y, params)))
      expect_identical(unname(coefficients[c(2, 3, 12)]), c(0, 0, 0))
      expect_equal(predict(fit_booster(x[1:2], data$y, params), x[1, ]), mean(data$y))
      expect_equal(predict(fit_booster(cbind(2, 3), 7, params), cbind(2, 3)), 7)
    }
  }
  model <- fit_booster(cbind(data$x, five = 5), data$y, converged_params, 500)
  expect_within(predict(model, cbind(data$x, five = 5)), fitted(lm(data$y ~ data$x)), 1e-9)
  expect_identical(predict(model, cbind(data$x, five = 5)[0, ]), numeric())
})

test_that("the fit is equivariant to the scale of columns, labels and weights", {
  data <- make_linear_data()
  scales <- 10^c(-200, -9, 0, 9, 200, 3, -3, 30)
  for (device in list_devices()) {
    params <- make_linear_params(device = device)
    expected <- coef(fit_booster(data$x, data$y, params, weight = data$weight))
    fit_coefficients <- function(x = data$x, y = data$y, weight = data$weight) {
      coef(fit_booster(x, y, params, weight = weight))
    }
    expect_within(fit_coefficients(x = t(t(data$x) * scales)) * c(1, scales), expected, 1e-12)
    expect_within(fit_coefficients(y = data$y * 1e-5) * 1e5, expected, 1e-12)
    expect_within(fit_coefficients(y = data$y * 1e20) / 1e20, expected, 1e-12)
    expect_within(fit_coefficients(y = data$y + 1e9)[-1], expected[-1], 1e-6)
    expect_within(fit_coefficients(weight = data$weight * 1e-12), expected, 1e-12)
  }
})

test_that("one huge label, or very low weights, do not reduce precision for other rows", {
  data <- make_linear_data()
  is_outlier <- c(1, numeric(299))
  model <- fit_booster(
    cbind(is_outlier, data$x), replace(data$y, 1, 1e9), make_linear_params(eta = 1), 200
  )
  expect_within(coef(model)[-2], coef(lm(data$y[-1] ~ data$x[-1, ])), 1e-9)
  weight <- ifelse(data$x[, 8] == 1, 1e-15, 1)
  model <- fit_booster(data$x, data$y, converged_params, 500, weight = weight)
  high_weight_fit <- lm(data$y ~ data$x[, -8], subset = weight == 1)
  residuals <- data$y - cbind(1, data$x[, -8]) %*% coef(high_weight_fit)
  expect_within(coef(model), c(coef(high_weight_fit), mean(residuals[weight < 1])), 1e-9)
})

test_that("an infinite value is an error that names its column, at every entry point", {
  data <- make_linear_data()
  x <- replace(data$x, cbind(c(250, 270), 4), c(-Inf, Inf))
  train_data <- xgb_dmatrix(data$x, data$y)
  for (device in list_devices()) {
    params <- make_linear_params(device = device)
    model <- xgb_train(c(params, alpha = 100), train_data, 1)
    for (with_infinity in list(x, as.data.frame(x), as_sparse(x))) {
      dmatrix <- xgb_dmatrix(with_infinity, data$y)
      expect_steadyboost_error(xgb_train(params, dmatrix, 1), "input", '"x4" of `data`', "row 250")
      expect_steadyboost_error(
        xgb_train(params, train_data, 1, list(new = dmatrix)), "input", '"x4"', "new"
      )
      expect_steadyboost_error(
        predict(model, with_infinity, device = device), "input", '"x4" of `newdata`', "row 250"
      )
    }
  }
  batches <- xgb_dmatrix(make_batches(x, data$y, c(100, 200)))
  expect_steadyboost_error(xgb_train(make_linear_params(), batches, 1), "input", '"x4"', "row 250")
  expect_steadyboost_error(predict(model, x, type = "contrib"), "input", '"x4"', "row 250")
  expect_identical(xgb_memory()$host, 0)
})

test_that("each parameter has an effect, and all updaters are equivalent", {
  data <- make_linear_data()
  get_digest <- function(...) xgb_digest(fit_booster(data$x, data$y, make_linear_params(...), 3))
  digests <- c(
    vapply(feature_selectors, function(selector) get_digest(feature_selector = selector), ""),
    get_digest(feature_selector = "shuffle", seed = 2),
    get_digest(feature_selector = "random", seed = 2),
    get_digest(feature_selector = "greedy", top_k = 2),
    get_digest(feature_selector = "thrifty", top_k = 2),
    get_digest(eta = 0.4), get_digest(lambda = 0.1), get_digest(alpha = 0.1),
    get_digest(tolerance = 10)
  )
  expect_identical(anyDuplicated(digests), 0L)
  for (updater in c("coord_descent", "shotgun", if (can_test_gpu()) "gpu_coord_descent")) {
    expect_identical(get_digest(updater = updater, seed = 5), digests[["cyclic"]])
  }
  expect_identical(get_digest(eta = 0.5, lambda = 0, alpha = 0), digests[["cyclic"]])
  expect_steadyboost_error(get_digest(feature_selector = "shufle"), "param", "shuffle")
  expect_steadyboost_error(get_digest(tolerance = -1), "param", "tolerance")
})

test_that("a shuffle visits every term once, in a new order each round", {
  x <- rbind(diag(6), -diag(6))
  y <- drop(x %*% 1:6)
  fit_one_round <- function(selector) {
    unname(coef(fit_booster(x, y, make_linear_params(feature_selector = selector), 1))[-1])
  }
  expect_identical(fit_one_round("shuffle"), 1:6 / 2)
  visits <- -log2(1 - fit_one_round("random") / 1:6)
  expect_equal(sum(visits), 6)
  expect_gt(max(visits), 1)
  # Among identical columns, the first one visited has the largest update.
  params <- make_linear_params(feature_selector = "shuffle", eta = 0.01)
  model <- fit_booster(matrix(c(-1, 1), 2, 4), c(-1, 1), params, 60)
  first <- apply(diff(t(model$linear$path[-1, 1, ])), 1, which.max)
  expect_gt(min(tabulate(first, 4)), 5)
})

test_that("`tolerance` stops after the first round whose largest update is within it", {
  data <- make_linear_data()
  model <- fit_booster(data$x / 4, data$y, make_linear_params(tolerance = 1e-3), 100)
  max_updates <- apply(abs(diff(t(model$linear$path[, 1, ]))), 1, max)
  expect_identical(which(max_updates <= 1e-3) + 1L, as.integer(model$nrounds))
  x <- 1e9 * cbind(c(-1, 1))
  expect_within(
    predict(fit_booster(x, c(-1, 1), make_linear_params(tolerance = 1e-6), 100), x), c(-1, 1), 1e-5
  )
})

test_that("alpha gives exact zeros, also under an eta below 1", {
  data <- make_linear_data()
  x <- cbind(noisy = data$x[, 1] + data$margin, data$x)
  model <- fit_booster(x, data$y, make_linear_params(alpha = 0.05), 300)
  expect_gt(abs(coef(model, rounds = 1)[["noisy"]]), 0.05)
  expect_identical(
    coef(model) == 0, coef(fit_booster(x, data$y, c(converged_params, alpha = 0.05), 900)) == 0
  )
  expect_identical(coef(model)[["noisy"]], 0)
})

test_that("early stopping selects the round that predict() and coef() use", {
  data <- make_linear_data(40, rep(1, 25))
  train <- xgb_dmatrix(data$x[1:28, ], data$y[1:28])
  test <- xgb_dmatrix(data$x[29:40, ], data$y[29:40])
  model <- xgb_train(make_linear_params(), train, 500, list(test = test), 5, verbose = 0)
  expect_equal(model$nrounds, model$best_iteration + 5)
  best <- xgb_train(make_linear_params(), train, model$best_iteration)
  expect_identical(coef(model), coef(best))
  expect_identical(predict(model, test), predict(best, test))
  expect_same_model(model, best)
  expect_false(identical(predict(model, test, rounds = model$nrounds), predict(best, test)))
})

test_that("continuing on data with new levels keeps the old coefficients by name", {
  init_model <- fit_booster(
    data.frame(f = c("b", "d", "d"), e = NA, n = c(1, 2, 4)), c(1, 5, 6), make_linear_params(), 4
  )
  x <- data.frame(n = c(1, 3, 2), f = c("a", "c", "b"), e = c("u", "v", "u"))
  continued <- xgb_train(list(), xgb_dmatrix(x, c(9, 3, 1)), 2, xgb_model = init_model)
  before <- coef(continued, rounds = 4)
  expect_named(before, c("(Intercept)", "f=a", "f=b", "f=c", "f=d", "e=u", "e=v", "n"))
  expect_identical(before[c(1, 3, 5, 8)], coef(init_model)[-4])
  expect_identical(unname(before[c(2, 4, 6, 7)]), numeric(4))
  expect_identical(coef(continued)[["f=d"]], coef(init_model)[["f=d"]])
  expect_gt(coef(continued)[["f=a"]], 1)
})

test_that("divergence, insufficient memory and an interrupt leak nothing", {
  data <- make_linear_data()
  for (device in list_devices()) {
    expect_steadyboost_error(
      fit_booster(data$x, data$y, make_linear_params(eta = 50, device = device), 900), "param",
      "diverged"
    )
  }
  expect_steadyboost_error(
    fit_booster(data$x, data$y, make_linear_params(max_host_memory = 5000)), "memory",
    "max_host_memory"
  )
  wide <- xgb_dmatrix(matrix(sin(1:8000), 4), 1:4)
  expect_steadyboost_error(
    xgb_train(make_linear_params(max_host_memory = 4e6), wide, 1000), "memory", "path"
  )
  slow <- xgb_dmatrix(matrix(sin((1:1e6)^2), 200), cos(1:200))
  expect_true(
    is_interrupted(
      xgb_train(make_linear_params(feature_selector = "greedy", eta = 0.01), slow, 1e4)
    )
  )
  expect_identical(xgb_memory()[c("host", "device")], list(host = 0, device = 0))
})

test_that("xgb_plan() bounds the peak memory of training", {
  data <- make_linear_data(20000)
  x <- data.frame(data$x, f = rep(letters, length.out = 20000), i = 1:20000)
  dmatrix <- xgb_dmatrix(x, data$labels[["multi:softprob"]])
  for (device in list_devices()) {
    params <- make_linear_params(
      objective = "multi:softprob", feature_selector = "thrifty", device = device
    )
    plan <- xgb_plan(params, dmatrix, list(train = dmatrix), nrounds = 3)
    xgb_memory()
    xgb_train(params, dmatrix, 3, list(train = dmatrix), verbose = 0)
    used <- xgb_memory()
    expect_lte(used$host_peak, plan$host)
    expect_lte(used$device_peak, plan$device_memory)
    expect_gt(used$host_peak + used$device_peak, (plan$host + plan$device_memory) / 2)
  }
  expect_output(print(plan), "all rows at once")
})
