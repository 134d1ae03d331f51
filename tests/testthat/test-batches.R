# Splits `set` at random row indices into `n` batches, some of them empty.
split_into_batches <- function(set, n) {
  n_rows <- nrow(set$data)
  ends <- c(sort(sample(0:n_rows, n - 1, TRUE)), n_rows)
  get_batch <- function(i) {
    if (i <= n) {
      rows <- c(0, ends)[[i]] + seq_len(diff(c(0, ends))[[i]])
      fields <- lapply(set[intersect(names(set), field_names)], take_rows, rows)
      c(list(data = set$data[rows, , drop = FALSE]), fields)
    }
  }
  list(data = xgb_batches(get_batch), missing = set$missing, feature_weights = set$feature_weights)
}

as_batches <- function(batches, ...) {
  xgb_batches(function(i) if (i <= length(batches)) batches[[i]], ...)
}

test_that("models, logs and predictions are bit-identical for any batch boundaries", {
  for (seed in utils::head(get_config_seeds(), 15)) {
    config <- draw_config(seed)
    reference <- run_config(config)
    n <- c(1, 7, 100)[[seed %% 3 + 1]]
    config$sets <- withr::with_seed(seed, lapply(config$sets, split_into_batches, n))
    expect_same_run(config, reference, device = utils::tail(list_devices(), 1))
  }
})

test_that("multi-pass sampled cuts with pages on disk do not depend on batch boundaries", {
  withr::local_seed(1)
  x <- matrix(rexp(1.5e5 * 24), ncol = 24)
  set <- list(data = x, label = x[, 1] * x[, 24], weight = rexp(nrow(x)), missing = NA)
  params <- list(max_depth = 3, nthread = 2)
  batched <- do.call(xgb_dmatrix, split_into_batches(set, 7))
  expect_same_model(
    xgb_train(c(params, max_host_memory = 4.5e6), batched, 2, verbose = 0),
    xgb_train(params, do.call(xgb_dmatrix, set), 2)
  )
})

test_that("files may add levels and classes, reorder columns, or start with an all-NA column", {
  in_memory <- data.frame(
    y = rep(c("b", "c", "a"), each = 20), size = c(1:40, rep(NA, 20)),
    colour = c(rep(NA, 20), rep(c("red", "blue"), 10), rep(c("amber", "red"), 10))
  )
  paths <- file.path(withr::local_tempdir(), sprintf("part %d.csv", 1:4))
  parts <- list(in_memory[1:20, ], in_memory[0, ], in_memory[21:40, 3:1], in_memory[41:60, ])
  Map(utils::write.csv, parts, paths, row.names = FALSE)
  params <- list(objective = "multi:softprob", min_child_weight = 0)
  expected <- fit_booster(in_memory[-1], in_memory$y, params)
  fread <- if (requireNamespace("data.table", quietly = TRUE)) data.table::fread
  for (reader in c(utils::read.csv, fread)) {
    files <- xgb_batches(paths, reader, label = "y")
    expect_identical(dim(xgb_dmatrix(files)), c(60L, 2L))
    model <- xgb_train(params, xgb_dmatrix(files), 5)
    expect_same_model(model, expected)
    expect_identical(predict(model, files), predict(expected, in_memory))
    continued <- xgb_train(list(), xgb_dmatrix(files), 2, xgb_model = model)
    expect_same_model(continued, fit_booster(in_memory[-1], in_memory$y, params, 7))
  }
  expect_output(print(files), 'label: "y"')
})

test_that("an Arrow dataset gives the same model as its rows in memory", {
  skip_if_not_installed("arrow")
  data <- make_toy_data(900, has_na = TRUE, factors = TRUE)
  in_memory <- cbind(data$x, y = data$y, w = data$weight)
  directory <- withr::local_tempdir()
  for (i in 1:3) {
    path <- file.path(directory, paste0(i, ".parquet"))
    arrow::write_parquet(in_memory[300 * (i - 1) + 1:300, ], path, chunk_size = 100)
  }
  batches <- xgb_batches(arrow::open_dataset(directory), label = "y", weight = "w")
  model <- xgb_train(list(subsample = 0.5, seed = 1), xgb_dmatrix(batches), 5)
  expect_same_model(model, fit_booster(data$x, data$y, model$params, weight = data$weight))
  expect_identical(predict(model, batches), predict(model, in_memory))
})

test_that("a source that changes between passes is an error", {
  changes <- list(
    value = function(batch, pass) within(batch, a[[2]] <- pass),
    label = function(batch, pass) within(batch, y[[2]] <- pass),
    level = function(batch, pass) within(batch, b[[2]] <- letters[[min(pass, 2)]]),
    rows = function(batch, pass) batch[seq_len(min(pass, 3)), ]
  )
  batch <- data.frame(a = 1:3, b = "x", y = 1:3)
  for (change in changes) {
    pass <- 0
    get_batch <- function(i) if (i == 1) change(batch, pass <<- pass + 1)
    d <- xgb_dmatrix(xgb_batches(get_batch, label = "y"))
    expect_steadyboost_error(xgb_train(list(), d, 1), "input", "has changed", "batch 1")
  }
  n <- 1
  d <- xgb_dmatrix(xgb_batches(function(i) if (i <= n) batch, label = "y"))
  n <- 2
  expect_steadyboost_error(xgb_train(list(), d, 1), "input", "has changed", "batch 2")
  expect_identical(xgb_memory()$host, 0)
})

test_that("incompatible batches are errors that name the column and the batch", {
  train_model <- function(...) xgb_train(list(), xgb_dmatrix(as_batches(list(...), label = "y")), 1)
  first <- data.frame(a = 1:2, y = 1:2)
  expect_steadyboost_error(
    train_model(first, data.frame(a = c("1", "x"), y = 1:2)), "input", '"a"', "batch 2"
  )
  expect_steadyboost_error(
    train_model(first, data.frame(b = 1:2, y = 1:2)), "input", '"a"', "batch 2"
  )
  expect_steadyboost_error(train_model(first, cbind(first, b = 1)), "input", "Batch 2", '"b"')
  expect_steadyboost_error(train_model(first, first["a"]), "input", "Batch 2", '"y"')
  expect_steadyboost_error(
    train_model(first, data.frame(a = 1, y = NA)), "input", "batch 2", "`label`"
  )
  expect_steadyboost_error(train_model(first, data.frame(a = 1, y = "u")), "input", "`label`")
  expect_steadyboost_error(
    train_model(first, list(data = first, labels = 1:2)), "input", '"labels"'
  )
  expect_steadyboost_error(train_model(), "input", "no rows")
  make_ordered_batch <- function(...) data.frame(a = ordered("s", c(...)), y = 1)
  model <- train_model(make_ordered_batch("s", "l"), make_ordered_batch("s", "m", "l"))
  expect_identical(model$features$levels[[1]], c("s", "m", "l"))
  expect_steadyboost_error(
    train_model(make_ordered_batch("s", "l"), make_ordered_batch("l", "s")), "input", "conflicts"
  )
  expect_steadyboost_error(xgb_dmatrix(as_batches(list(first)))[1, ], "input", "batches")
  expect_steadyboost_error(xgb_batches("absent.csv", utils::read.csv), "io", "absent.csv")
  expect_steadyboost_error(xgb_batches("absent.csv"), "param", "`reader`")
  expect_steadyboost_error(xgb_batches(first), "input", "`source`")
})

test_that("unseen levels in batches give one warning, and a source's error propagates", {
  model <- fit_booster(data.frame(a = c("u", "v")), 1:2)
  batches <- as_batches(list(data.frame(a = "p"), data.frame(a = "q")))
  expect_warning(predict(model, batches), '"p", "q"', class = "steadyboost_warning_levels")
  call_count <- 0
  get_failing_batch <- function(i) {
    call_count <<- call_count + 1
    if (call_count > 3) stop("no disk") else if (i == 1) cbind(a = 1:2)
  }
  expect_error(
    xgb_train(list(), xgb_dmatrix(xgb_batches(get_failing_batch), label = 1:2), 1), "no disk"
  )
  expect_identical(xgb_memory()$host, 0)
})

test_that("one column may supply several fields, but a field cannot have two sources", {
  rows <- data.frame(a = 1:6, t = c(1, 2, 3, 7, 8, 9), u = 6:1, m = 0.5, b = 0:1)
  make_dmatrix <- function(batch, ...) xgb_dmatrix(xgb_batches(function(i) if (i == 1) batch, ...))
  get_digest <- function(d) xgb_digest(xgb_train(list(seed = 1), d, 2))
  in_memory <- xgb_dmatrix(rows[c("a", "b")], rows[c("t", "u")], base_margin = matrix(0.5, 6, 2))
  for (batch in list(rows, as.matrix(rows))) {
    d <- make_dmatrix(batch, label = c("t", "u"), base_margin = c("m", "m"))
    expect_identical(get_digest(d), get_digest(in_memory))
    d <- make_dmatrix(batch, label_lower_bound = "t", label_upper_bound = "t")
    expect_identical(colnames(d), c("a", "u", "m", "b"))
    expect_identical(xgb_info(d, "label_upper_bound"), rows$t)
  }
  expect_steadyboost_error(
    make_dmatrix(list(data = rows, label = 1:6), label = "t"), "input", "`label` both"
  )
})

test_that("`source` and `reader` must be functions with a compatible signature", {
  path <- withr::local_tempfile(lines = c("a", "1"))
  expect_identical(dim(xgb_dmatrix(xgb_batches(path, "read.csv"))), c(1L, 1L))
  for (reader in list("no_such_reader", "", 3, function() 1)) {
    expect_steadyboost_error(xgb_batches(path, reader), "param", "`reader` must be a")
  }
  expect_steadyboost_error(xgb_batches(function() NULL), "param", "`function(i)`")
})

test_that("every read of an xgb_dmatrix detects batches that changed after the first pass", {
  original <- data.frame(a = 1:40, b = 40:1, tree = c("ash", "elm"), y = cos(1:40), w = 0:3)
  changes <- list(
    transform(original, a = a / 2), transform(original, tree = rev(tree)),
    stats::setNames(original, c("b", "a", "tree", "y", "w")),
    transform(original, tree = replace(tree, 1, "oak"))
  )
  for (booster in c("gbtree", "dart", "gblinear")) {
    params <- list(booster = booster, seed = 1)
    current <- original
    batches <- xgb_batches(function(i) if (i == 1) current, label = "y", weight = "w")
    unused <- xgb_dmatrix(batches)
    used <- xgb_dmatrix(batches)
    model <- xgb_train(params, used, 2)
    frame_dmatrix <- xgb_dmatrix(original[1:3], original$y)
    reads <- list(
      function() xgb_train(params, unused, 1),
      function() xgb_train(list(), used, 1, xgb_model = model),
      function() xgb_train(params, frame_dmatrix, 1, list(test = used), verbose = 0),
      function() xgb_train(params, xgb_free(used), 1),
      function() xgb_cv(params, unused, 1, 2, verbose = 0),
      function() predict(model, used),
      function() predict(model, unserialize(serialize(used, NULL)), "contrib")
    )
    for (current in changes) {
      for (read in reads) expect_steadyboost_error(read(), "input", "has changed", "batch 1")
    }
    current <- original
    expect_identical(predict(model, used), predict(model, original))
  }
})

test_that("the order of a factor's levels may change between reads", {
  data <- data.frame(tree = c("ash", "elm", "oak"), y = c(1, 5, 9))
  withr::local_seed(1)
  get_batch <- function(i) if (i == 1) transform(data, tree = factor(tree, sample(tree)))
  model <- xgb_train(leaf_mean_params, xgb_dmatrix(xgb_batches(get_batch, label = "y")), 1)
  expect_equal(predict(model, data), data$y)
})

test_that("many small batches with new levels give the in-memory model and warning", {
  ids <- paste0(c("id", "\u00e9"), (1:1200 * 7) %% 1201)
  data <- data.frame(id = ids, group = factor(rev(ids)), y = cos(1:1200))
  split_rows <- function(data) as_batches(split(data, rep(1:40, each = 30)), label = "y")
  dmatrix <- xgb_dmatrix(split_rows(data))
  model <- xgb_train(list(seed = 1), dmatrix, 3)
  expect_same_model(model, fit_booster(data[1:2], data$y, list(seed = 1), 3))
  expect_identical(predict(model, dmatrix), predict(model, data))
  data$id[c(3, 4, 200, 1199)] <- c("new", NA, "\u00ff", "new")
  warning <- expect_warning(predictions <- predict(model, xgb_dmatrix(split_rows(data))))
  expect_identical(warning$levels, list(id = c("new", "\u00ff")))
  expect_identical(predictions, suppressWarnings(predict(model, data)))
  get_over_limit_batch <- function(i) if (i <= 3) data.frame(id = paste0("L", i * 3e4 + 1:3e4))
  expect_steadyboost_error(xgb_dmatrix(xgb_batches(get_over_limit_batch)), "input", '"id"', "65535")
})

test_that("prediction takes `base_margin` from a column of batches or of a data frame", {
  data <- data.frame(a = 1:40, exposure = cos(1:40))
  model <- fit_booster(data["a"], sin(1:40), base_margin = data$exposure)
  expected <- predict(model, data, base_margin = data$exposure)
  batches <- as_batches(split(data, rep(1:3, c(1, 19, 20))), base_margin = "exposure")
  expect_identical(predict(model, batches), expected)
  expect_identical(predict(model, data, base_margin = data["exposure"]), expected)
})
