# The response of xgb_fit(): its sources, its objective, offsets that are not finite, and queries.

data <- make_formula_data()

test_that("a subtracted term removes a feature, or is an error", {
  small <- data[c("a", "b", "c", "y")]
  excluded <- "a"
  for (term in c("c(a, b)", "excluded", "small$a", "date", "log(a)")) {
    formula <- stats::as.formula(paste("y ~ . -", term))
    expect_steadyboost_error(fit_formula(formula, small), "input", term, "subtracts")
  }
  expect_steadyboost_error(fit_formula(y ~ (. - aa)^2, small), "input", '"aa"')
  expect_identical(fit_formula(y ~ . - a / b, small)$feature_names, c("b", "c"))
  expect_identical(fit_formula(y ~ . - a - y, small, weights = a)$feature_names, c("b", "c"))
})

test_that("the dot excludes every column that the response is computed from", {
  small <- data[c("a", "b", "c")]
  name <- "a"
  copy <- as.character(small$a)
  for (formula in c(
    log(small$a) ~ ., log(small[["a"]]) ~ ., sqrt(small[, 1]) ~ ., I(small[[name]] > 2) ~ .,
    log(get(name)) ~ ., with(small, a > 2) ~ ., I(as.numeric(copy) > 2) ~ .
  )) {
    expect_identical(fit_formula(formula, small)$feature_names, c("b", "c"))
  }
  targets <- cbind(first = small$a, second = small$b)
  for (formula in c(targets ~ ., as.matrix(small[1:2]) ~ ., rowSums(small[c("a", "b")]) ~ .)) {
    expect_identical(fit_formula(formula, small)$feature_names, "c")
  }
  small$status <- ifelse(small$c > 0, "yes", "no")
  is_event <- small$status == "yes"
  expect_identical(fit_formula(is_event ~ ., small)$feature_names, c("a", "b", "c"))
  logged <- log(small$a)
  expect_steadyboost_error(fit_formula(logged ~ ., small), "param", "`- a`")
  expect_identical(fit_formula(logged ~ . - a, small)$feature_names, c("b", "c", "status"))
  expect_identical(fit_formula(logged ~ . + a, small)$feature_names, names(small))
  skip_if_not_installed("survival")
  times <- survival::Surv(small$a, is_event)
  for (formula in c(times ~ ., survival::Surv(small[["a"]], small[[4]] == "yes") ~ .)) {
    expect_identical(fit_formula(formula, small)$feature_names, c("b", "c"))
  }
  expect_steadyboost_error(
    fit_formula(survival::Surv(a, c > 0) ~ log(a) + b, small), "param", '"log(a)"'
  )
})

test_that("named features cannot reproduce the response", {
  for (formula in c(log(a) ~ a, a ~ b + I(a > 2), data$a ~ a, cbind(a, b) ~ a, I(a - b) ~ a + b)) {
    expect_steadyboost_error(fit_formula(formula, data), "param", "cannot also be a feature")
  }
  expect_identical(fit_formula(I(a - b) ~ b, data)$feature_names, "b")
  expect_identical(fit_formula(a ~ I(b - mean(a)), data)$feature_names, "I(b - mean(a))")
})

test_that("dates, times and durations are fitted as numbers", {
  days <- round(10 * data$a)
  for (y in list(.Date(19000 + days), .POSIXct(1.7e9 + days), .difftime(days, "hours"))) {
    data$due <- y
    model <- fit_formula(due ~ a, data, nrounds = 100)
    expect_lt(max(abs(predict(model, data) - as.numeric(y))), 2)
    expect_same_model(fit_formula(data["a"], y, nrounds = 100), model)
  }
})

test_that("counts with an offset on the log scale get the Poisson objective", {
  get_objective <- function(...) fit_formula(...)$params$objective
  data$log_exposure <- log(data$exposure)
  data$baseline <- data$a / 3 * data$exposure
  expect_identical(get_objective(count ~ a + offset(log(exposure)), data), "count:poisson")
  expect_identical(get_objective(count ~ a, data, offset = log(exposure)), "count:poisson")
  expect_identical(get_objective(count ~ a + offset(log_exposure), data), "count:poisson")
  expect_identical(get_objective(data["a"], data$count, offset = data[[7]]), "count:poisson")
  expect_identical(get_objective(count ~ a + offset(baseline), data), "reg:squarederror")
  expect_identical(get_objective(y ~ a + offset(log(exposure)), data), "reg:squarederror")
  expect_identical(get_objective(count ~ a, data), "reg:squarederror")
  expect_identical(get_objective(count > 0 ~ a + offset(log(exposure)), data), "binary:logistic")
})

test_that("training omits rows with a missing exposure, or with no exposure and no count", {
  formula <- count ~ a + offset(log(exposure))
  data[1:4, c("exposure", "count")] <- list(c(0, NA, 0, 0), c(0, 2, 1, NA))
  weights <- replace(data$b, 3, 0)
  for (objective in list(NULL, "reg:tweedie")) {
    expect_same_model(
      fit_formula(formula, data, weights = weights, subset = -4, objective = objective),
      fit_formula(formula, data[-(1:4), ], weights = b, objective = objective)
    )
  }
  expect_steadyboost_error(fit_formula(formula, data[-4, ]), "input", "offset", "row 3", "count")
})

test_that("a non-finite offset affects only the prediction of its row", {
  rows <- transform(data[c(1, 1, 1, 1), ], exposure = c(1, 0, NA, Inf))
  for (booster in c("gbtree", "dart", "gblinear")) {
    model <- fit_formula(count ~ a + offset(log(exposure)), data, booster = booster)
    predict_first_row <- function(type) predict(model, rows[1, ], type)
    batches <- xgb_batches(function(i) if (i <= 2) rows[2 * i - 1:0, ])
    for (device in list_devices()) {
      for (newdata in list(rows, as.matrix(rows), xgb_dmatrix(rows), batches)) {
        predict_type <- function(type) predict(model, newdata, type, device = device)
        expect_identical(predict_type("response"), c(predict_first_row("response"), 0, NA, Inf))
        expect_identical(predict_type("margin"), c(predict_first_row("margin"), -Inf, NA, Inf))
        contributions <- unname(predict_type("contrib"))
        expect_identical(contributions[, 1], rep(predict_first_row("contrib")[[1]], 4))
        expect_identical(contributions[-1, 2], c(-Inf, NA, Inf))
        expect_identical(unname(predict_type("interaction")[-1, 2, 2]), c(-Inf, NA, Inf))
      }
    }
  }
  model <- fit_formula(count > 0 ~ a + offset(log(exposure)), data)
  expect_identical(nrow(unique(predict(model, rows, "leaf"))), 1L)
  expect_identical(as.character(predict(model, rows, "class"))[-1], c("FALSE", NA, "TRUE"))
  expect_equal(predict(model, rows, "prob")[-1, "TRUE"], c(0, NA, 1))
  model <- fit_formula(y ~ a + offset(log(exposure)), data)
  expect_identical(predict(model, rows)[-1], c(-Inf, NA, Inf))
  model <- fit_formula(cut(y, 3) ~ a, data)
  margin <- rbind(c(0, -Inf, -Inf), c(0, NA, 0))
  expect_equal(unname(predict(model, data[1:2, ], base_margin = margin)), rbind(c(1, 0, 0), NA))
})

test_that("groups are the queries of a ranking objective", {
  data$query <- rep_len(letters[20:1], 200)
  data$grade <- findInterval(data$y, c(0, 1, 2))
  data$weight <- match(data$query, letters)
  data <- data[c("a", "b", "c", "query", "grade", "weight")]
  fit_ranker <- function(...) fit_formula(..., objective = "rank:ndcg")
  sorted <- data[order(-data$weight), ]
  sorted <- sorted[sorted$b > 1.1 | !duplicated(sorted$query), ]
  dmatrix <- xgb_dmatrix(sorted[1:3], sorted$grade, sorted$weight, qid = sorted$query)
  expected <- fit_ranker(dmatrix, NULL)
  kept <- data$b > 1.1 | !duplicated(data$query)
  expect_same_model(
    fit_ranker(grade ~ ., data, groups = query, weights = weight, subset = kept), expected
  )
  expect_same_model(
    fit_ranker(data[1:3], data$grade, groups = data$query, weights = data$weight, subset = kept),
    expected
  )
  for (folds in list(NULL, data$weight %% 2)) {
    model <- fit_ranker(
      grade ~ a + b + c, data,
      groups = query, folds = folds, early_stopping_rounds = 5, nrounds = 30
    )
    expect_gt(cor(predict(model, data), data$grade), 0.6)
  }
  expect_steadyboost_error(fit_ranker(grade ~ a, data), "input", "`groups`")
  expect_steadyboost_error(
    fit_ranker(grade ~ a, data, groups = query, weights = b), "input", "rows 1 and 21"
  )
})

test_that("the row index of an extracted response is not its source", {
  cars <- mtcars[c("mpg", "wt", "hp")]
  model <- xgb_fit(log(cars[cars$wt > 0, "mpg"]) ~ wt + ., cars, nrounds = 1)
  expect_identical(model$feature_names, c("wt", "hp"))
})
