skip_if_not_installed("ggplot2", "3.4.0")

mixed <- make_mixed_data()
x <- mixed$x
model <- fit_booster(x, mixed$y, list(max_depth = 4), 12)
multiclass_model <- fit_booster(iris[1:4], iris$Species, list(objective = "multi:softmax"), 3)

test_that("learning curves show the evaluation log, and mark the best round", {
  d <- xgb_dmatrix(x, sin(seq_len(400)))
  evals <- list(a = d[1:200, ], a_mae = d[201:400, ])
  stopped <- xgb_train(list(eval_metric = c("mae", "rmse")), evals$a, 50, evals, 3, verbose = 0)
  curves <- render_plot(plot(stopped))
  expect_identical(
    subset(curves, set == "a_mae" & metric == "rmse")$value, stopped$evaluation_log$a_mae_rmse
  )
  expect_equal(ggplot2::layer_data(plot(stopped))$xintercept, rep(stopped$best_iteration, 2))
  expect_identical(nrow(render_plot(plot(xgb_train(list(), d, 1, list(d = d), verbose = 0)))), 1L)
  expect_steadyboost_error(plot(model, "learning"), "param", "`evals`")
})

test_that("importance is the default without a log", {
  table <- xgb_importance(model)
  expect_identical(render_plot(plot(model))$value, table$gain)
  expect_identical(
    levels(plot(model, measure = "frequency", max_features = 2, rounds = 9)$data$feature),
    with(xgb_importance(model, 9), feature[order(-frequency)[2:1]])
  )
  expect_identical(
    plot(multiclass_model, output = 1)$data$value, xgb_importance(multiclass_model, output = 1)$gain
  )
})

test_that("a tree is drawn down to `max_depth`, with its terminal nodes at distinct positions", {
  nodes <- render_plot(
    plot(fit_booster(x, mixed$y, c(leaf_mean_params, max_depth = 4)), "tree", max_depth = 2)
  )
  expect_identical(nodes$label[[1]], "day\n< 2024-03-16")
  expect_identical(nodes$label[4:7], rep("4 leaves", 4))
  expect_setequal(nodes$y[4:7], -(1:4))
  expect_identical(unique(xgb_plot_tree(multiclass_model, 5)$data$output), "versicolor")
  expect_identical(nrow(render_plot(xgb_plot_tree(fit_booster(x["flat"], mixed$y)))), 1L)
  many_levels <- fit_booster(data.frame(month.name), rep(0:1, 6), leaf_mean_params)
  expect_match(xgb_plot_tree(many_levels)$data$label[[1]], "^month.name\nin [^\n]*\nand [45] more$")
  expect_steadyboost_error(xgb_plot_tree(model, 13), "param", "12 trees")
})

test_that("a beeswarm shows the largest contributions, and preserves R's RNG state", {
  withr::local_seed(1)
  seed <- .Random.seed
  swarm <- xgb_plot_beeswarm(model, rev(x), max_features = 3)
  points <- render_plot(swarm)
  expect_identical(.Random.seed, seed)
  expect_identical(get_axis_labels(swarm, "y"), c("day", "tree", "grade"))
  expect_identical(
    points$contribution, c(predict(model, x, "contrib")[, get_axis_labels(swarm, "y")])
  )
  expect_identical(points$level[points$position == 2], x$tree)
  expect_identical(points$rank[points$position == 3] == 1, x$grade == "high")
  expect_true(all(abs(points$y + points$position) <= 0.3))
  sampled <- render_plot(xgb_plot_beeswarm(multiclass_model, iris, max_rows = 30, output = 3:2))
  expect_identical(c(table(sampled$output)), c(virginica = 120L, versicolor = 120L))
})

test_that("dependence works for every kind of feature, on the axis and as colour", {
  contributions <- predict(model, x, "contrib", rounds = 9)
  for (j in seq_along(x)) {
    points <- render_plot(
      xgb_plot_dependence(model, x, j, colour = names(x)[[j %% 8 + 1]], rounds = 9)
    )
    expect_identical(points$contribution, contributions[, j])
  }
  expect_identical(xgb_plot_dependence(model, x, "day")$data$x, x$day)
  by_level <- xgb_plot_dependence(model, x, "tree")
  expect_identical(
    get_axis_labels(by_level, "x")[round(render_plot(by_level)$x)],
    replace(x$tree, is.na(x$tree), "(missing)")
  )
  expect_true(all(is.na(render_plot(xgb_plot_dependence(model, replace(x, "at", NA), "at"))$x)))
  codes <- data.frame(code = as.character(c(101:140, 101:130)))
  expect_identical(
    get_axis_labels(xgb_plot_dependence(fit_booster(codes, 1:70), codes, 1), "x"),
    c(101:130, "(other)")
  )
})

test_that("a waterfall goes from the expected margin to the row's margin", {
  row <- transform(x[1, ], wait = as.difftime(120, units = "secs"))
  waterfall <- xgb_plot_waterfall(model, row, base_margin = 5)
  bars <- render_plot(waterfall)
  expect_equal(bars$to[[1]], predict(model, row, base_margin = 5))
  expect_equal(bars$from, c(bars$to[-1], predict(model, row, "contrib", base_margin = 5)[[9]]))
  expected_labels <- c("size = missing", "wait (mins) = 2", paste("day =", row$day))
  expect_true(all(expected_labels %in% get_axis_labels(waterfall, "y")))
  truncated <- xgb_plot_waterfall(multiclass_model, iris[60, ], max_features = 1)
  expect_identical(get_axis_labels(truncated, "y")[[3]], "3 other features")
  expect_equal(
    subset(render_plot(truncated), y == -1)$to, c(predict(multiclass_model, iris[60, ], "margin"))
  )
  expect_steadyboost_error(xgb_plot_waterfall(model, x), "input", "one row", "400")
})

test_that("partial dependence is the mean prediction, for every kind of feature", {
  get_mean_predictions <- function(name, values) {
    get_mean <- function(i) mean(predict(model, replace(x, name, list(values[i]))))
    vapply(seq_along(values), get_mean, 0)
  }
  for (name in names(x)[-1]) {
    values <- sort(x[[name]][!duplicated(x[[name]])], na.last = TRUE)
    expect_equal(
      render_plot(xgb_plot_partial(model, x, name))$mean, get_mean_predictions(name, values)
    )
  }
  curve <- render_plot(xgb_plot_partial(model, x, "size", n_values = 3))
  expect_identical(curve$x[-2], c(range(x$size[-(1:2)]), NA))
  expect_equal(curve$mean, get_mean_predictions("size", curve$x))
  probabilities <- render_plot(xgb_plot_partial(multiclass_model, iris, 3, n_values = 4))
  expect_equal(unname(c(tapply(probabilities$mean, probabilities$x, sum))), rep(1, 4))
  margins <- xgb_plot_partial(
    multiclass_model, iris, 3, "margin", 2, output = "setosa", rounds = 1
  )$data
  expect_equal(
    margins$mean[[1]],
    mean(predict(multiclass_model, transform(iris, Petal.Length = 1), "margin", 1)[, 1])
  )
})

test_that("plots accept matrices, sparse matrices and an xgb_dmatrix, with literal names", {
  skip_if_not_installed("Matrix")
  data <- make_toy_data(60, has_na = TRUE)
  dense <- as.matrix(data$x)
  colnames(dense) <- c("stop('a')", "{b} \\ `", iconv("caf\u00e9", "UTF-8", "latin1"))
  special_model <- fit_booster(dense, data$y, base_margin = data$weight)
  coded <- xgb_dmatrix(replace(dense, is.na(dense), 99), base_margin = data$weight, missing = 99)
  for (type in c("beeswarm", "dependence", "partial")) {
    make_plot <- function(...) {
      if (type == "beeswarm") {
        plot(special_model, type, ...)
      } else {
        plot(special_model, type, ..., feature = 1)
      }
    }
    expected <- render_plot(make_plot(dense, base_margin = data$weight))
    expect_identical(make_plot(as_sparse(dense)[, 3:1], base_margin = data$weight)$data, expected)
    expect_identical(make_plot(coded)$data, expected)
    expect_steadyboost_error(make_plot(dense), "input", "`base_margin`")
  }
  expect_setequal(
    get_axis_labels(plot(special_model, "beeswarm", coded), "y"), enc2utf8(colnames(dense))
  )
})

test_that("invalid arguments to plots are errors", {
  expect_steadyboost_error(plot(model, "beswarm"), "param", "Did you mean `beeswarm`?")
  expect_steadyboost_error(plot(model, "tree", max_dpeth = 2), "param", "Did you mean `max_depth`?")
  expect_steadyboost_error(plot(model, "tree", 1, 2, 3), "param", "too many")
  expect_steadyboost_error(plot(model, "beeswarm"), "input", "`newdata`")
  expect_steadyboost_error(plot(model, "beeswarm", x[0, ]), "input", "no rows")
  expect_steadyboost_error(
    plot(model, "beeswarm", xgb_batches(function(i) NULL)), "input", "batches"
  )
  expect_steadyboost_error(plot(model, "beeswarm", x, device = "tpu"), "param", "`device`")
  expect_steadyboost_error(plot(model, "partial", x, 1, nthread = "all"), "param", "`nthread`")
  expect_steadyboost_error(plot(model, "partial", x), "param", "`feature`")
  expect_steadyboost_error(plot(model, "dependence", x, "gradde"), "param", "Did you mean `grade`?")
  expect_steadyboost_error(plot(model, measure = "weight"), "param", "`measure`")
})
