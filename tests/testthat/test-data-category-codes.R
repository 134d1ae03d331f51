coded_path <- get_xgboost_path("2.1.4", "categories.ubj")
labelled_path <- get_xgboost_path("3.4.2", "categories.ubj")
all_levels <- list(tree = xgboost_tree_levels, size = c(30, 10, 200000))

test_that("stored category labels are matched to text, factors or numbers", {
  model <- xgb_load(labelled_path)
  rows <- read_xgboost_frame()
  expected <- predict(model, rows)
  expect_identical(model$features$levels[4:5], list(xgboost_tree_levels, c("30", "10", "200000")))
  factors <- transform(rows, tree = factor(tree), size = factor(size))
  expect_identical(predict(model, factors), expected)
  expect_identical(predict(model, transform(rows, size = as.integer(size))), expected)
  expect_identical(predict(model, transform(rows[7, ], tree = factor(tree))), expected[[7]])
  expect_warning(actual <- predict(model, transform(rows, size = 11)), '"11"')
  expect_identical(actual, predict(model, transform(rows, size = NA)))
  expect_steadyboost_error(predict(model, read_xgboost_rows()), "input", "data frame")
})

test_that("category labels that XGBoost misencoded are not used", {
  trees <- replace(xgboost_tree_levels, 1, "ch\u00eane")
  path <- get_xgboost_path("3.2.0", "accents.json")
  expect_warning(xgb_load(path), '"tree"', class = "steadyboost_warning_codes")
  expect_silent(model <- xgb_load(path, levels = list(tree = trees)))
  expect_near(
    predict(model, read_xgboost_frame(trees)), read_xgboost_expected("3.2.0")$accents$response
  )
  model <- xgb_load(get_xgboost_path("3.4.2", "accents.json"))
  expect_near(
    predict(model, read_xgboost_frame(trees)), read_xgboost_expected("3.4.2")$accents$response
  )
})

test_that("codes that are in no split's category set go left, as in XGBoost", {
  model <- xgb_load(coded_path)
  set_code <- function(code) replace(read_xgboost_rows(), cbind(1:40, 4), code)
  for (device in list_devices()) {
    predict_code <- function(code, ...) {
      predict(model, xgb_dmatrix(set_code(code), ...), device = device)
    }
    for (code in c(-1, 1e3, 1e12, Inf)) expect_identical(predict_code(code), predict_code(9))
    expect_identical(predict_code(3.7), predict_code(3))
    expect_identical(predict_code(-9, missing = -9), predict_code(NA))
  }
  integers <- as.data.frame(set_code(99))
  integers$tree <- 99L
  expect_identical(predict(model, integers), predict_code(9))
  splits <- model$trees$set >= 0 & model$trees$feature == 3
  other_index <- length(model$features$levels[[4]]) - 1
  bits <- rawToBits(model$trees$sets)[8 * model$trees$set[splits] + other_index + 1]
  expect_identical(unique(bits), as.raw(0))
})

test_that("levels stored for a numeric feature do not make a matrix column categorical", {
  model <- xgb_load(coded_path)
  rows <- read_xgboost_rows()
  expected <- lapply(c("margin", "contrib"), function(type) predict(model, rows, type = type))
  model$features$levels[[1]] <- c("a", "b")
  expect_identical(predict(model, rows, type = "margin"), expected[[1]])
  expect_identical(predict(model, rows, type = "contrib"), expected[[2]])
})

test_that("without labels, a factor or text is an error that names `levels =`", {
  model <- xgb_load(coded_path)
  rows <- as.data.frame(read_xgboost_rows())
  coded <- xgb_dmatrix(rows, 1:40)
  continue_training <- function(data, ...) {
    xgb_train(list(), data, 1, ..., xgb_model = model, verbose = 0)
  }
  for (convert in list(function(x) factor(x, xgboost_tree_levels), as.ordered, as.character)) {
    labelled <- transform(rows, tree = convert(read_xgboost_frame()$tree))
    batches <- xgb_batches(function(i) if (i < 3) list(data = labelled, label = 1:40))
    expect_steadyboost_error(predict(model, labelled, "contrib"), "input", '"tree"', "levels =")
    expect_steadyboost_error(predict(model, batches), "input", '"tree"', "levels =")
    for (data in list(xgb_dmatrix(labelled, 1:40), xgb_dmatrix(batches))) {
      expect_steadyboost_error(predict(model, data), "input", '"tree"', "levels =")
      expect_steadyboost_error(continue_training(data), "input", '"tree"', "levels =")
      expect_steadyboost_error(
        continue_training(coded, evals = list(test = data)), "input", '"tree"', "levels ="
      )
    }
  }
  predict_tree_value <- function(value) predict(model, transform(rows, tree = value))
  expect_identical(predict_tree_value(factor(NA)), predict_tree_value(NaN))
})

test_that("`levels` assigns labels to codes", {
  expected <- predict(xgb_load(coded_path), read_xgboost_rows())
  frame <- read_xgboost_frame()
  frame[4:5] <- Map(factor, frame[4:5], all_levels)
  for (levels in list(all_levels, frame, unname(c(list(NULL, NULL, NULL), all_levels)))) {
    model <- xgb_load(coded_path, levels = levels)
    expect_identical(predict(model, droplevels(frame[40:31, ])), expected[40:31])
  }
  extended <- xgb_load(coded_path, levels = list(tree = c(xgboost_tree_levels, letters)))
  rows <- as.data.frame(read_xgboost_rows())
  expect_identical(
    predict(extended, transform(rows, tree = "z")),
    predict(xgb_load(coded_path), transform(rows, tree = 34))
  )
  expect_levels_error <- function(levels, ..., path = coded_path) {
    expect_steadyboost_error(xgb_load(path, levels), "param", ...)
  }
  expect_levels_error("oak", "a list")
  expect_levels_error(list("oak"), "5 features")
  expect_levels_error(list(wood = "oak"), '"wood"')
  expect_levels_error(list(a = "oak"), '"a"', "not categorical")
  expect_levels_error(list(tree = c("oak", "ash")), '"tree"', "2 labels")
  expect_levels_error(list(tree = rep("oak", 9)), "distinct")
  expect_levels_error(list(tree = rev(xgboost_tree_levels)), "other labels", path = labelled_path)
})

test_that("continued training adds new codes and labels, and preserves existing indices", {
  cases <- list(
    list(coded_path, as.data.frame(read_xgboost_rows()), "tree", c(20, 31)),
    list(labelled_path, read_xgboost_frame(), "tree", c("alder", "birch")),
    list(labelled_path, read_xgboost_frame(), "size", c(5, 7))
  )
  for (case in cases) {
    model <- xgb_load(case[[1]])
    rows <- case[[2]]
    name <- case[[3]]
    rows[[name]][1:20] <- case[[4]]
    y <- suppressWarnings(predict(model, rows)) + c(rep(c(5, -5), 10), numeric(20))
    batches <- xgb_batches(function(i) {
      batch_rows <- list(1:15, integer(), 16:40)[i][[1]]
      if (i <= 3) list(data = rows[batch_rows, if (i == 1) 1:5 else 5:1], label = y[batch_rows])
    })
    for (device in list_devices()) {
      params <- c(leaf_mean_params, seed = 1, device = device)
      continued <- xgb_train(params, xgb_dmatrix(rows, y), 1, xgb_model = model)
      expect_near(predict(continued, rows), y, tolerance = 1e-9)
      expect_identical(predict(continued, rows, rounds = 3), suppressWarnings(predict(model, rows)))
      expect_same_model(xgb_train(params, xgb_dmatrix(batches), 1, xgb_model = model), continued)
    }
    j <- match(name, names(rows))
    expect_identical(continued$features$levels[[j]][1:3], model$features$levels[[j]][1:3])
  }
  train_model <- function(code) {
    x <- replace(read_xgboost_rows(), cbind(1, 4), code)
    xgb_train(list(), xgb_dmatrix(x, 1:40), 1, xgb_model = xgb_load(coded_path))
  }
  expect_steadyboost_error(train_model(-1), "input", '"tree"', "-1")
  expect_steadyboost_error(train_model(1e9), "input", "limit")
})
