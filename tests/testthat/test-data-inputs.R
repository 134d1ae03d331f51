# Edge-case inputs at every entry point, for every booster.

boosters <- list(
  trees = list(subsample = 0.8, max_depth = 3),
  dart = list(booster = "dart", one_drop = 1, multi_strategy = "multi_output_tree", max_depth = 3),
  linear = list(booster = "gblinear")
)
boosters <- lapply(boosters, c, list(seed = 1))
multiclass_objective <- list(objective = "multi:softprob")

features <- withr::with_seed(1, data.frame(
  number = round(rnorm(90), 1), flag = as.numeric(runif(90) < 0.5),
  tree = factor(sample(c("ash", "elm", "oak"), 90, TRUE)),
  size = ordered(sample(c("S", "M", "L"), 90, TRUE), c("S", "M", "L")),
  day = as.Date("2024-03-01") + sample(60, 90, TRUE),
  wait = as.difftime(sample(9, 90, TRUE), units = "hours")
))
signal <- rowSums(scale(data.matrix(features)))
label <- cut(signal, 3, c("lo", "mid", "hi"))
numbers <- cbind(number = features$number, flag = features$flag)
numbers[1:5, 1] <- NA

set_columns <- function(x, ...) replace(x, ...names(), list(...))
rename_columns <- function(x, j, name) stats::setNames(x, replace(names(x), j, name))
split_in_two <- function(x, y = NULL) {
  rows <- list(seq_len(nrow(x)) <= 40, integer(), seq_len(nrow(x)) > 40)
  xgb_batches(function(i) {
    if (i <= 3) list(data = x[rows[[i]], , drop = FALSE], label = y[rows[[i]]])
  })
}
train_model <- function(params, d, nrounds = 3, ...) xgb_train(params, d, nrounds, verbose = 0, ...)
drop_dimnames <- function(x) if (is.array(x)) unname(x) else x

# The entry points that accept new data, each as a function of that data. `...` is passed to
# xgb_dmatrix().
make_newdata_entries <- function(params, x, ...) {
  params <- c(params, multiclass_objective)
  d <- xgb_dmatrix(x, label, ...)
  model <- train_model(params, d)
  add_label <- function(x) xgb_dmatrix(x, label[seq_len(nrow(x))])
  types <- c("response", "margin", "prob", "class", explain_types)
  types <- setdiff(types, if (is_gblinear(model$params)) "leaf")
  c(
    lapply(
      stats::setNames(nm = types), function(type) function(x) drop_dimnames(predict(model, x, type))
    ),
    list(
      dmatrix = function(x) drop_dimnames(predict(model, xgb_dmatrix(x), "contrib")),
      batches = function(x) predict(model, split_in_two(x)),
      evals = function(x) train_model(params, d, 1, list(new = add_label(x)))$evaluation_log,
      continuing = function(x) xgb_digest(train_model(list(), add_label(x), 1, xgb_model = model))
    )
  )
}

# The training entry points, each as a function of an xgb_dmatrix.
make_training_entries <- function(params, new) {
  list(
    training = function(d) drop_dimnames(predict(train_model(params, d), new, "contrib")),
    cv = function(d) xgb_cv(params, d, 2, 3, verbose = 0)[c("evaluation_log", "pred")]
  )
}

# Calls `check(entry, description)` for each booster and each entry point in `make_entries(params)`.
for_each_entry <- function(make_entries, check) {
  for (booster in names(boosters)) {
    entries <- make_entries(boosters[[booster]])
    for (name in names(entries)) check(entries[[name]], paste(booster, name))
  }
}

# `entry` must return the same value for each of `others` as for `x`.
expect_all_same <- function(entry, description, x, others) {
  expected <- entry(x)
  same <- vapply(others, function(other) identical(entry(other), expected), NA)
  expect_identical(
    names(others)[!same], character(), label = paste("The inputs that differ in", description)
  )
}

test_that("new data is matched by column name, level label and unit", {
  forms <- list(
    "other order" = rev(features),
    "more columns" = cbind(id = paste("row", 1:90), features),
    "text" = set_columns(
      features, tree = as.character(features$tree), size = as.character(features$size)
    ),
    "other levels" = set_columns(
      features, tree = factor(features$tree, c("yew", "oak", "elm", "ash"))
    ),
    "logical" = set_columns(features, flag = features$flag == 1),
    "other unit" = set_columns(
      features, wait = as.difftime(60 * as.numeric(features$wait), units = "mins")
    )
  )
  if (requireNamespace("bit64", quietly = TRUE)) {
    forms$integer64 <- set_columns(features, flag = bit64::as.integer64(features$flag))
  }
  make_entries <- function(params) make_newdata_entries(params, features)
  for_each_entry(make_entries, function(entry, description) {
    expect_all_same(entry, description, features, forms)
    one_row <- set_columns(features[1, ], tree = factor(NA, "ash"), day = as.Date(NA))
    expect_all_same(
      entry, description, one_row, list("bare NA" = set_columns(one_row, tree = NA, day = NA))
    )
  })
})

test_that("dense, sparse and data frame inputs agree, and use the model's `missing` value", {
  marked <- replace(numbers, is.na(numbers), -999)
  forms <- list(sparse = as_sparse(numbers), frame = as.data.frame(numbers), marked = marked)
  make_entries <- function(params) make_newdata_entries(params, marked, missing = -999)
  for_each_entry(make_entries, function(entry, description) {
    expect_all_same(entry, description, numbers, forms)
  })
})

test_that("an unseen level is treated as missing, with one warning that lists it", {
  rows <- c(1, 90)
  unseen <- set_columns(features, tree = replace(as.character(features$tree), rows, "yew"))
  with_missing <- set_columns(features, tree = replace(features$tree, rows, NA))
  make_entries <- function(params) make_newdata_entries(params, features)
  for_each_entry(make_entries, function(entry, description) {
    if (endsWith(description, "continuing")) {
      return(expect_no_warning(entry(unseen)))
    }
    warnings <- capture_warnings(result <- entry(unseen))
    expect_identical(grepl('"yew"', warnings), TRUE, label = paste("The warnings of", description))
    expect_identical(result, entry(with_missing), label = description)
  })
})

test_that("incompatible new data is an error that names the column", {
  invalid <- list(
    "tree" = features[-3],
    "number" = cbind(features, features[1]),
    "day" = set_columns(features, day = as.numeric(features$day)),
    "flag" = set_columns(features, flag = as.list(features$flag)),
    "5 columns" = unname(data.matrix(features[-1]))
  )
  make_entries <- function(params) make_newdata_entries(params, features)
  for_each_entry(make_entries, function(entry, description) {
    messages <- vapply(invalid, function(x) {
      tryCatch(class(entry(x))[[1]], steadyboost_error_input = conditionMessage)
    }, "")
    is_named <- mapply(grepl, names(invalid), messages)
    expect_identical(messages[!is_named], messages[0], label = paste("The errors of", description))
  })
})

test_that("`base_margin` is required if training had it, and zero rows give empty results", {
  margin <- matrix(0, 90, 3)
  make_entries <- function(params) make_newdata_entries(params, features, base_margin = margin)
  for_each_entry(make_entries, function(entry, description) {
    if (!endsWith(description, "leaf")) {
      expect_steadyboost_error(entry(features), "input", "base_margin")
    }
  })
  make_entries <- function(params) make_newdata_entries(params, features)
  for_each_entry(make_entries, function(entry, description) {
    if (grepl("evals|continuing", description)) {
      expect_steadyboost_error(entry(features[0, ]), "input", "no rows")
    } else {
      expect_identical(NROW(entry(features[0, ])), 0L, label = description)
    }
  })
})

test_that("every format of the training data gives the same model", {
  saved <- withr::local_tempfile()
  saveRDS(xgb_dmatrix(features, label), saved)
  forms <- list(
    "text" = xgb_dmatrix(set_columns(features, tree = as.character(features$tree)), label),
    "batches" = xgb_dmatrix(split_in_two(features, label)),
    "saved" = readRDS(saved),
    "weights of 1" = xgb_dmatrix(features, label, weight = rep(1L, 90))
  )
  if (requireNamespace("data.table", quietly = TRUE)) {
    table <- data.table::as.data.table(features)
    forms$edited <- xgb_dmatrix(table, label)
    data.table::set(table, 1:45, "number", 0)
  }
  make_entries <- function(params) make_training_entries(c(params, multiclass_objective), features)
  for_each_entry(make_entries, function(entry, description) {
    expect_all_same(entry, description, xgb_dmatrix(features, label), forms)
  })
  nested <- data.frame(m = I(numbers))
  flat <- stats::setNames(as.data.frame(numbers), c("m.number", "m.flag"))
  forms <- lapply(list(nested = nested, sparse = as_sparse(as.matrix(flat))), xgb_dmatrix, signal)
  make_entries <- function(params) make_training_entries(params, flat)
  for_each_entry(make_entries, function(entry, description) {
    expect_all_same(entry, description, xgb_dmatrix(flat, signal), forms)
  })
})

test_that("a row of weight zero has no effect, whatever its values", {
  weight <- c(0, rep(1, 89))
  extreme <- set_columns(
    features, number = replace(features$number, 1, 1e9), day = features$day - c(4e4, 0 * 2:90)
  )
  for (params in boosters) {
    expect_same_model(
      train_model(params, xgb_dmatrix(extreme, replace(signal, 1, 1e99), weight)),
      train_model(params, xgb_dmatrix(features, signal, weight))
    )
  }
})

test_that("the fit is equivariant to the scale and shift of the labels", {
  objectives <- c("squarederror", "absoluteerror", "quantileerror", "expectileerror")
  units <- list(c(1e-5, 0), c(1e20, 0), c(1, 1e9))
  for (booster in names(boosters)) {
    for (objective in paste0("reg:", objectives)) {
      params <- c(boosters[[booster]], get_task_params(objective))
      get_error <- function(unit) {
        y <- signal * unit[[1]] + unit[[2]]
        mean(abs(predict(train_model(params, xgb_dmatrix(numbers, y)), numbers) - y)) / unit[[1]]
      }
      # Rounding determines the gradient sign of a label that equals its quantile.
      tolerance <- if (grepl("absolute|quantile", objective)) 0.05 else 1e-5
      changes <- vapply(units, get_error, 0) / get_error(c(1, 0)) - 1
      expect_lt(max(abs(changes)), tolerance, label = paste(booster, objective))
    }
  }
})

test_that("robust losses fit large labels, and resist an outlier", {
  x <- scale(data.matrix(features))
  y <- signal + 20
  get_r_squared <- function(params, unit, first_label = y[[1]]) {
    model <- train_model(params, xgb_dmatrix(x, replace(y, 1, first_label) * unit), 60)
    1 - mean((predict(model, x) / unit - y)[-1]^2) / var(y)
  }
  for (objective in c("reg:pseudohubererror", "reg:squaredlogerror", "reg:absoluteerror")) {
    for (booster in names(boosters)) {
      params <- c(boosters[[booster]], objective = objective)
      expect_gt(get_r_squared(params, 1e9), 0.7, label = paste(booster, objective))
    }
  }
  expect_gt(
    get_r_squared(c(boosters$linear, objective = "reg:absoluteerror"), 1, first_label = 1e9), 0.99
  )
})

test_that("robust losses fit labels that are mostly at their minimum or maximum", {
  x <- cbind(signal)
  floored <- 1e5 * pmax(signal - quantile(signal, 0.8), 0)
  losses <- list(
    list(objective = "reg:absoluteerror"), list(objective = "reg:pseudohubererror"),
    list(objective = "reg:quantileerror", quantile_alpha = 0.4)
  )
  for (params in losses) {
    for (y in list(floored, -floored)) {
      errors <- predict(train_model(params, xgb_dmatrix(x, y), 60), x) - y
      expect_lt(mean(abs(errors)), 0.1 * mean(floored), label = params$objective)
    }
  }
})

test_that("dates and closely spaced times are usable features", {
  start <- as.POSIXct("2024-03-16", "UTC")
  for (when in list(start + 1:600, as.Date(start) + 1:600)) {
    x <- data.frame(when)
    for (params in boosters) {
      model <- train_model(params, xgb_dmatrix(x, 1:600), 40)
      expect_lt(compute_metric("rmse", predict(model, x), 1:600), 30)
    }
  }
  expect_equal(coef(model), c("(Intercept)" = 300, "when - 2025-01-10" = 1), tolerance = 0.01)
  expect_identical(xgb_load(save_temp_model(model, "ubj")), model)
})

test_that("a linear model uses one date origin on all MPI ranks", {
  run_workload <- function(comm) {
    rows <- if (is.null(comm)) 1:60 else list(1:20, integer(), 21:60)[[comm$rank + 1]]
    x <- data.frame(day = as.Date("2024-01-01") + rows^2)
    d <- xgb_dmatrix(x, rows, weight = as.numeric(rows < 55))
    coef(xgb_train(list(booster = "gblinear", device = "cpu"), d, 3, comm = comm))
  }
  results <- run_on_ranks(3, run_workload)
  expect_identical(results[1:3], rep(list(run_workload(NULL)), 3))
})

test_that("infinite values sort beyond finite ones, and are errors for a linear model", {
  set_extremes <- function(value) {
    set_columns(features, number = replace(features$number, 1:2, c(-value, value)))
  }
  make_entries <- function(params) make_newdata_entries(params, features)
  for_each_entry(make_entries, function(entry, description) {
    if (startsWith(description, "linear")) {
      expect_steadyboost_error(entry(set_extremes(Inf)), "input", '"number"', "infinite")
    } else if (!endsWith(description, "continuing")) {
      expect_identical(entry(set_extremes(Inf)), entry(set_extremes(1e9)), label = description)
    }
  })
})

test_that("names with special characters, degenerate columns and single rows are supported", {
  special_names <- c(iconv("gr\u00f6\u00dfe", "UTF-8", "latin1"), 'a "b" \\ = {c}')
  x <- set_columns(rename_columns(features, 1:2, special_names), blank = NA, constant = 1)
  make_entries <- function(params) make_newdata_entries(params, x)
  for_each_entry(make_entries, function(entry, description) {
    expect_all_same(
      entry, description, x, list("UTF-8" = rename_columns(x, 1, enc2utf8(special_names[[1]])))
    )
  })
  for (params in boosters) {
    model <- train_model(params, xgb_dmatrix(x[1, ], 7))
    expect_equal(predict(xgb_load(save_temp_model(model, "json")), x[1, ]), 7)
    expect_identical(colnames(predict(model, x[1, ], "contrib"))[1:2], enc2utf8(special_names))
  }
})

test_that("invalid fields and parameters are errors in xgb_train() and xgb_cv()", {
  binary <- list(objective = "binary:logistic")
  # The error kind, the expected message text, the parameters, and the arguments of xgb_dmatrix().
  invalid <- list(
    list("input", "row 2 is NA", list(), list(features, replace(1:90, 2, NA))),
    list("input", "from 0 to 1", binary, list(features, features$flag + 1)),
    list("input", "`weight`", list(), list(features, signal, -features$flag)),
    list("input", "`weight`", list(), list(features, signal, numeric(90))),
    list("input", "no rows", list(), list(features[0, ], numeric())),
    list("input", "no columns", list(), list(features[0], signal)),
    list("param", "`eta`", list(etta = 1), list(features, signal)),
    list("param", "NaN", list(eta = NaN), list(features, signal)),
    list("param", "`learning_rate`", list(eta = 1, learning_rate = 2), list(features, signal))
  )
  for (case in invalid) {
    make_entries <- function(params) make_training_entries(c(params, case[[3]]), features)
    for_each_entry(make_entries, function(entry, description) {
      expect_steadyboost_error(entry(do.call(xgb_dmatrix, case[[4]])), case[[1]], case[[2]])
    })
  }
})

test_that("number formatting options, and a grid row as `params`, do not affect results", {
  d <- xgb_dmatrix(features, as.integer(label) - 1)
  run_training <- function(params) {
    result <- xgb_cv(params, d, 2, 2, verbose = 0)
    list(
      result, predict(result$models[[1]], features, "prob"),
      xgb_load(save_temp_model(result$models[[1]], "json"))
    )
  }
  for (params in lapply(boosters, c, multiclass_objective, eta = 0.25)) {
    params$max_bin <- if (!is_gblinear(params)) 1e3
    expected <- run_training(params)
    expect_identical(run_training(do.call(expand.grid, params)), expected)
    withr::with_options(
      list(OutDec = ",", scipen = -5), expect_identical(run_training(params), expected)
    )
  }
})

test_that("10 + 10 rounds equal 20, and rounds added after early stopping are the default", {
  d <- xgb_dmatrix(features, signal)
  for (params in boosters) {
    expect_same_model(
      train_model(list(), d, 10, xgb_model = train_model(params, d, 10)), train_model(params, d, 20)
    )
    stopped <- train_model(params, d, 20, list(v_auc = xgb_dmatrix(features, -signal)), 2)
    longer <- train_model(list(), d, 5, xgb_model = stopped)
    round_count <- longer$nrounds
    expect_lt(stopped$best_iteration, 3)
    expect_identical(xgb_importance(longer), xgb_importance(longer, round_count))
    expect_equal(
      rowSums(predict(longer, features, "contrib")), predict(longer, features, rounds = round_count)
    )
  }
})

test_that("forked workers train and explain identically after the parent has used threads", {
  skip_on_os("windows")
  withr::local_options(steadyboost.tuning = list(all_threads = TRUE, page_rows = 32))
  run_workload <- function(params) {
    entries <- make_training_entries(c(params, multiclass_objective, nthread = 2), features)
    lapply(entries, function(entry) entry(xgb_dmatrix(features, label)))
  }
  expected <- lapply(boosters, run_workload)
  expect_identical(parallel::mclapply(boosters, run_workload, mc.cores = 2), expected)
})
