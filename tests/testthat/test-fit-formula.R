# Feature selection by formulas, and evaluation of their terms on new data.

fit_short <- function(formula, data = mtcars, ...) {
  xgb_fit(formula, data, ..., nrounds = 20, seed = 1)
}

test_that("the right-hand side selects features as in lm()", {
  cars <- mtcars[c("mpg", "wt", "hp", "am")]
  get_features <- function(formula) fit_short(formula, cars)$feature_names
  expect_identical(get_features(mpg ~ .), c("wt", "hp", "am"))
  expect_identical(get_features(log(mpg / wt) ~ .), c("hp", "am"))
  expect_identical(get_features(cars$mpg ~ .), c("wt", "hp", "am"))
  expect_identical(get_features(cars[[1]] ~ .), c("wt", "hp", "am"))
  expect_identical(get_features(mpg ~ . - hp + log(hp) - 1), c("wt", "am", "log(hp)"))
  expect_identical(get_features(mpg ~ -1 + . - (hp + am) + am), c("wt", "am"))
  expect_identical(get_features(mpg ~ wt * hp + 0 - wt:hp), c("wt", "hp"))
  expect_identical(get_features(mpg ~ (am + wt)^2 + hp %in% am), c("am", "wt", "hp"))
  expect_identical(get_features(mpg ~ . + offset(log(wt))), c("hp", "am"))
  expect_identical(get_features(mpg ~ poly(wt, 2)), c("poly(wt, 2).1", "poly(wt, 2).2"))
  expect_same_model(with(cars, fit_short(mpg ~ wt + log(hp), NULL)), fit_short(mpg ~ wt + log(hp)))
})

test_that("invalid formulas are errors", {
  expect_steadyboost_error(fit_short(~wt), "param", "response")
  expect_steadyboost_error(fit_short(mpg ~ wtt), "input", '"wtt"', "`wt`")
  expect_steadyboost_error(fit_short(mpg ~ . - wtt), "input", '"wtt"')
  expect_steadyboost_error(fit_short(mpgg ~ wt), "input", "the response, mpgg")
  expect_steadyboost_error(fit_short(mpg ~ log(wtt)), "input", "wtt")
  expect_steadyboost_error(fit_short(mpg ~ mpg + wt), "param", "cannot also be a feature")
  expect_steadyboost_error(fit_short(mpg ~ wt + (1 | cyl)), "param", "1 | cyl")
  expect_steadyboost_error(fit_short(mpg ~ wt + strata(cyl)), "param", "strata(cyl)")
  expect_steadyboost_error(fit_short(mpg ~ -wt), "param", "y ~ . - x")
  expect_steadyboost_error(fit_short(mpg ~ mtcars$wt), "input", "uses no column")
  expect_steadyboost_error(fit_short(mpg ~ diff(wt)), "input", "31 values")
  expect_steadyboost_error(fit_short(mpg ~ ., 1:3), "input", "data frame")
  expect_steadyboost_error(
    fit_short(mpg ~ ., cbind(mtcars, wt = 1)), "input", 'more than one column named "wt"'
  )
  expect_steadyboost_error(
    fit_short(mpg ~ ., transform(mtcars, z = I(as.list(wt)))), "input", '"z"'
  )
  for (term in c("rank(wt)", "cut(wt, 3)", "cumsum(wt)", "as.integer(factor(cyl))")) {
    expect_steadyboost_error(fit_short(reformulate(term, "mpg")), "input", term, "other rows")
  }
})

test_that("10,000 columns can be selected with a dot or by name", {
  x <- withr::with_seed(1, as.data.frame(matrix(sample(0:1, 3e5, TRUE), 30)))
  data <- cbind(x, y = x$V9999)
  expected <- xgb_fit(x, data$y, nrounds = 2, seed = 1)
  expect_same_model(xgb_fit(y ~ ., data, nrounds = 2, seed = 1), expected)
  rhs <- Reduce(function(a, b) call("+", a, b), lapply(names(x), as.name))
  expect_same_model(xgb_fit(eval(call("~", quote(y), rhs)), data, nrounds = 2, seed = 1), expected)
})

test_that("terms keep the state that they estimated from the training rows", {
  model <- fit_short(
    mpg ~ poly(wt, 2) + splines::ns(hp, df = 2) + scale(disp) + I(qsec - mean(qsec)) + factor(cyl)
  )
  all_rows <- predict(model, mtcars)
  expect_gt(cor(all_rows, mtcars$mpg), 0.95)
  expect_equal(vapply(1:32, function(i) predict(model, mtcars[i, ]), 0), all_rows)
  expect_identical(predict(model, mtcars[0, ]), numeric())
  with_na <- transform(mtcars, hp = replace(hp, 1, NA))
  expect_equal(predict(model, with_na[1, ]), predict(model, with_na)[[1]])
})

test_that("terms are evaluated on every format of new data", {
  model <- fit_short(mpg ~ log(wt) + hp + offset(cyl))
  precomputed <- data.frame(`log(wt)` = log(mtcars$wt), hp = mtcars$hp, check.names = FALSE)
  reference <- xgb_fit(precomputed, mtcars$mpg, offset = mtcars$cyl, nrounds = 20, seed = 1)
  expected <- predict(reference, precomputed, base_margin = mtcars$cyl)
  batches <- xgb_batches(function(i) if (i <= 2) mtcars[1:16 + 16 * (i - 1), ])
  for (data in list(mtcars, rev(mtcars), as.matrix(mtcars), xgb_dmatrix(mtcars), batches)) {
    for (device in list_devices()) expect_identical(predict(model, data, device = device), expected)
  }
  expect_identical(predict(model, unlist(mtcars[3, ])), expected[[3]])
  expect_equal(unname(rowSums(predict(model, mtcars, "contrib"))), expected)
  expect_identical(rownames(predict(model, mtcars, "contrib")), rownames(mtcars))
  expect_identical(dim(predict(model, mtcars[c("wt", "hp")], "leaf")), c(32L, 20L))
  expect_steadyboost_error(predict(model, mtcars[c("hp", "cyl")]), "input", '"wt"', "log(wt)")
  expect_steadyboost_error(predict(model, mtcars[c("wt", "cyl")]), "input", '"hp"')
  expect_steadyboost_error(predict(model, mtcars[c("wt", "hp")]), "input", '"cyl"', "offset(cyl)")
  expect_steadyboost_error(predict(model, cbind(mtcars, wt = 1)), "input", "more than one")
  expect_steadyboost_error(predict(model, transform(mtcars, wt = "a")), "input", '"wt"', "numbers")
  data <- xgb_dmatrix(mtcars[-1], mtcars$mpg)
  longer <- xgb_train(list(), data, 5, list(all = data), xgb_model = model, verbose = 0)
  expect_identical(predict(longer, mtcars, rounds = 20), expected)
  error <- compute_metric("rmse", predict(longer, mtcars), mtcars$mpg)
  expect_equal(longer$evaluation_log$all_rmse[[25]], error)
  xgb_info(data, "feature_weights") <- c(hp = 0)
  reweighted <- xgb_train(list(), data, 5, xgb_model = model)
  expect_identical(xgb_importance(reweighted, rounds = 21:25)$gain[1], 1)
  skip_if_not_installed("ggplot2")
  for (type in c("importance", "tree")) expect_gt(nrow(render_plot(plot(model, type))), 0)
  expect_gt(nrow(render_plot(xgb_plot_beeswarm(model, mtcars))), 32)
  expect_gt(nrow(render_plot(xgb_plot_waterfall(model, mtcars[1, ]))), 1)
  expect_identical(nrow(render_plot(xgb_plot_dependence(model, mtcars, "log(wt)"))), 32L)
  expect_gt(sd(render_plot(xgb_plot_partial(model, mtcars, "log(wt)"))$mean), 1)
})

test_that("an offset is added to the intercept", {
  claims <- withr::with_seed(1, {
    data <- data.frame(days = runif(600, 1e4, 1e6), young = c(TRUE, FALSE))
    transform(data, n = rpois(600, days * ifelse(young, 3e-5, 1e-5)))
  })
  model <- xgb_fit(n ~ . + offset(log(days)), claims, objective = "count:poisson", seed = 1)
  new <- data.frame(days = c(1e5, 1e5, 1e7), young = c(TRUE, FALSE, FALSE))
  expect_equal(predict(model, new) / c(3, 1, 100), rep(1, 3), tolerance = 0.05)
  expect_same_model(
    fit_short(n ~ ., claims, offset = log(days), objective = "count:poisson"),
    fit_short(n ~ young + offset(log(days)), claims, objective = "count:poisson")
  )
  two_offsets <- fit_short(mpg ~ hp + offset(wt) + offset(2 * cyl))
  shifted <- predict(two_offsets, transform(mtcars, wt = wt + 1, cyl = cyl + 5))
  expect_equal(shifted - predict(two_offsets, mtcars), rep(11, 32))
  vector_offset <- fit_short(mpg ~ hp, offset = 1:32)
  expect_steadyboost_error(predict(vector_offset, mtcars), "input", "`base_margin`")
  expect_steadyboost_error(fit_short(mpg ~ hp + offset(wt), offset = 1:32), "param", "`offset`")
  expect_steadyboost_error(fit_short(mpg ~ hp + offset(log(am))), "input", "The offset", "-Inf")
})

test_that("columns are matched by level label and unit, also inside terms", {
  data <- data.frame(
    tree = factor(c("ash", "elm", "oak")), wait = as.difftime(rep(1:2, each = 3), units = "hours"),
    size = c(-999, 1)
  )[rep(1:6, 4), ]
  data$y <- 10 * as.integer(data$tree) + 100 * as.numeric(data$wait)
  new <- data.frame(wait = as.difftime(120, units = "mins"), tree = factor("oak"), size = 1)
  for (formula in c(y ~ tree + wait, y ~ as.integer(tree) + as.numeric(wait))) {
    model <- xgb_fit(formula, data, nrounds = 100, seed = 1)
    expect_equal(predict(model, new), 230, tolerance = 0.01)
    expect_identical(predict(model, transform(new, tree = "oak")), predict(model, new))
    expect_true(is.finite(predict(model, transform(new, tree = NA))))
  }
  model <- fit_short(y ~ tree, data)
  expect_warning(unseen <- predict(model, data.frame(tree = "yew")), "yew")
  expect_identical(unseen, predict(model, data.frame(tree = NA)))
  marked <- fit_short(y ~ size + I(2 * size), data, missing = -999)
  expect_identical(predict(marked, data.frame(size = -999)), predict(marked, data.frame(size = NA)))
})

test_that("dates, close values, infinities and matrix columns are split", {
  high <- rep(c(FALSE, TRUE), 10)
  columns <- list(
    20240316 + high, as.Date("2024-03-16") + high, .POSIXct(1.7e9 + high, "UTC"),
    ifelse(high, Inf, 1), factor(high, ordered = TRUE), cbind(0, high)
  )
  for (column in columns) {
    data <- data.frame(y = as.numeric(high))
    data$x <- column
    expect_equal(predict(fit_short(y ~ x, data), data), data$y, tolerance = 0.01)
  }
})

test_that("column names are never parsed as code", {
  latin <- iconv("gr\u00f6\u00dfe", "UTF-8", "latin1")
  names <- c(latin, 'a "b" \\ =', "stop('run')", "x + y", "...")
  data <- cbind(stats::setNames(mtcars[2:6], names), y = mtcars$mpg)
  model <- fit_short(y ~ . + log(`x + y`), data)
  expect_identical(model$feature_names, c(enc2utf8(names), "log(`x + y`)"))
  expect_identical(
    predict(xgb_load(save_temp_model(model, "json")), rev(data)), predict(model, data)
  )
})

test_that("a model captures only the objects that its terms reference", {
  make_model <- function(power) {
    large_object <- runif(1e6)
    data <- mtcars
    take_root <- function(x, depth = 2) if (depth == 0) x^power else take_root(sqrt(x), depth - 1)
    squash <- function(x) {
      large_object <- take_root(x)
      plogis(large_object)
    }
    fit_short(mpg ~ squash(wt) + I(hp * power), data)
  }
  model <- make_model(2)
  expect_lt(length(serialize(model, NULL)), 1e5)
  restored <- xgb_load(save_temp_model(model, "rds"))
  expect_identical(xgb_digest(restored), xgb_digest(model))
  precomputed <- data.frame(plogis(sqrt(mtcars$wt)), 2 * mtcars$hp)
  names(precomputed) <- model$feature_names
  expect_equal(predict(restored, mtcars), predict(model, precomputed))
  edited <- model
  edited$terms$objects$power <- 3
  expect_false(xgb_digest(edited) == xgb_digest(model))
  edited$terms$features[[1]]$code <- NULL
  expect_steadyboost_error(predict(edited, mtcars), "model", "`terms`")
  expect_steadyboost_error(save_temp_model(model, "json"), "model", '"squash"', ".rds")
  served <- xgb_load(save_temp_model(model, "json", exact = FALSE, round_splits = TRUE))
  expect_steadyboost_error(predict(served, mtcars), "input", "squash(wt)")
})

test_that("arguments are evaluated in the data, and then in the caller's environment", {
  fit_wrapped <- function(...) fit_short(mpg ~ wt, ...)
  model <- local({
    gears <- mtcars$gear
    fit_wrapped(weights = gears, subset = gears > 3)
  })
  expect_same_model(model, fit_short(mpg ~ wt, weights = gear, subset = gear > 3))
  with_na <- transform(mtcars, mpg = replace(mpg, 1, NA))
  expect_same_model(
    fit_short(mpg ~ ., with_na, subset = !is.na(mpg)), fit_short(mpg ~ ., mtcars[-1, ])
  )
})

test_that("errors name an invalid argument of scale(), or a non-numeric offset", {
  fit_model <- function(formula) xgb_fit(formula, mtcars, nrounds = 1, seed = 1)
  expect_steadyboost_error(fit_model(mpg ~ scale(wt, centre = 1)), "input", "centre")
  expect_steadyboost_error(
    fit_model(mpg ~ wt + offset(hp) + offset(paste(cyl))), "input", "offset(paste(cyl))"
  )
})

test_that("level labels depend on neither the storage mode nor the session's options", {
  codes <- rep(c(5L, 100000L, 2000000L), 10)
  formulas <- c(y ~ factor(code), y ~ paste(code, "x"), y ~ nchar(code))
  for (formula in formulas) {
    for (mode in c("integer", "double")) {
      data <- data.frame(code = as.vector(codes, mode), y = log(codes))
      model <- fit_short(formula, data)
      expected <- predict(model, data)
      expect_identical(predict(model, data.frame(code = codes)), expected)
      withr::with_options(list(scipen = 100, OutDec = ","), {
        expect_identical(predict(model, cbind(code = codes + 0)), expected)
      })
    }
  }
  flags <- data.frame(flag = codes > 5, y = codes)
  model <- fit_short(y ~ factor(flag), flags)
  expect_identical(predict(model, as.matrix(flags)), predict(model, flags))
})

test_that("terms read columns with non-ASCII names in the C locale", {
  withr::local_locale(c(LC_CTYPE = "C"))
  name <- rawToChar(as.raw(c(0x67, 0xc3, 0xb6)))
  data <- stats::setNames(mtcars[c("mpg", "wt")], c("mpg", name))
  expect_silent(fit_short(mpg ~ .^2, data))
  model <- fit_short(eval(bquote(mpg ~ I(.(as.name(name)) - mean(.(as.name(name)))))), data)
  expect_identical(predict(model, data), predict(fit_short(mpg ~ I(wt - mean(wt))), mtcars))
})

test_that("times are cut at calendar days and weeks, also across daylight saving", {
  time <- as.POSIXct("2021-03-22 00:30", "Europe/Berlin") + 3 * 3600 * 0:119
  time <- c(time, as.POSIXct("2021-03-29 00:30", "Europe/Berlin"))
  for (format in c("%j", "%W")) {
    data <- data.frame(time, y = as.numeric(format(time, format)))
    unit <- if (format == "%j") "day" else "week"
    model <- xgb_fit(y ~ cut(time, unit), data, nrounds = 40, lambda = 0, seed = 1)
    expect_equal(predict(model, data), data$y, tolerance = 1e-3)
    expect_identical(predict(model, data[121, ]), predict(model, data)[[121]])
  }
  # Each probed pair of rows starts an even number of days after the first row.
  data <- data.frame(day = as.Date("2021-01-01") + c(rbind(1:8 * 2 - 2, 1:8 * 2 - 1, 0)), y = 1:24)
  expect_error(xgb_fit(y ~ cut(day, "2 days"), data), "depends on the other rows")
})
