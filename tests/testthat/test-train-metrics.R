data <- make_toy_data(300)

make_fields <- function(objective, weighted = TRUE) {
  fields <- withr::with_seed(1, make_task_fields(objective, data$y))
  fields$weight <- if (weighted) data$weight[fields[["qid"]] %||% TRUE]
  fields
}

get_last_metrics <- function(model) {
  unlist(utils::tail(model$evaluation_log[-1], 1), use.names = FALSE)
}

test_that("every metric matches its reference, with weights and ties, on each device", {
  covered <- character()
  for (objective in setdiff(names(objectives), c("multi:softmax", "binary:logitraw"))) {
    fields <- make_fields(objective)
    d <- do.call(xgb_dmatrix, c(list(data$x), fields))
    names <- get_task_metrics(objective)
    covered <- c(covered, vapply(names, function(name) parse_metric(name)$base, ""))
    params <- c(get_task_params(objective), list(eval_metric = names, max_depth = 2))
    for (device in list_devices()) {
      model <- xgb_train(c(params, device = device), d, 3, list(d = d), verbose = 0)
      expected <- vapply(
        names, compute_metric, 0, predict(model, d), fields[["label"]], fields$weight,
        c(params, fields)
      )
      expect_equal(get_last_metrics(model), unname(expected), tolerance = 1e-10, label = objective)
    }
  }
  expect_setequal(covered, names(metrics))
})

test_that("the metrics equal XGBoost's on the same margins", {
  skip_if_not_installed("xgboost", "3.2.0")
  margin <- withr::with_seed(2, rnorm(300, sd = 0.5)) + data$y / 4
  skipped <- c("multi:softmax", "binary:logitraw", "reg:expectileerror")
  for (objective in setdiff(names(objectives), skipped)) {
    # XGBoost's Cox metric is unweighted, and its per-query AUC and its AMS treat ties differently.
    fields <- make_fields(objective, weighted = objective != "survival:cox")
    differing <- c(
      if (!is.null(fields$qid)) c("auc", "aucpr"), if (objective == "binary:hinge") "ams@0.25"
    )
    names <- setdiff(
      get_task_metrics(objective), c(differing, "tweedie-nloglik", "tweedie-nloglik@1", "ams")
    )
    params <- c(lapply(get_task_params(objective), `[`, 1), eta = 0, nthread = 1)
    params$num_class <- if (objective == "multi:softprob") 3
    fields$base_margin <- if (objective == "multi:softprob") {
      data$margin
    } else {
      margin + 2 * (objective == "reg:squaredlogerror")
    }
    names <- c(names, if (objective == "reg:tweedie") "tweedie-nloglik@1.3")
    dmatrix <- do.call(xgb_dmatrix, c(list(data$x), fields))
    fields$weight <- fields$weight[if (is.null(fields$qid)) TRUE else !duplicated(fields$qid)]
    xgboost_dmatrix <- do.call(xgboost::xgb.DMatrix, c(list(data$x, nthread = 1), fields))
    params$eval_metric <- as.list(names)
    expected <- attr(
      xgboost::xgb.train(params, xgboost_dmatrix, 1, list(d = xgboost_dmatrix), verbose = 0),
      "evaluation_log"
    )
    actual <- xgb_train(params, dmatrix, 1, list(d = dmatrix), verbose = 0)$evaluation_log
    expect_equal(
      as.list(actual), as.list(as.data.frame(expected)), tolerance = 2e-5, label = objective
    )
  }
})

test_that("each metric's direction is independent of the evaluation set's name", {
  maximized <- c("auc", "aucpr", "ams", "ndcg", "map", "pre", "interval-regression-accuracy")
  for (objective in c("reg:gamma", "binary:logistic", "rank:map", "survival:aft", "survival:cox")) {
    d <- do.call(xgb_dmatrix, c(list(data$x), make_fields(objective)))
    for (name in get_task_metrics(objective)) {
      params <- list(objective = objective, eval_metric = name)
      model <- xgb_train(params, d[1:150, ], 12, list(v_auc = d[151:300, ]), 12, verbose = 0)
      find_best <- if (parse_metric(name)$base %in% maximized) which.max else which.min
      expect_identical(model$best_iteration, find_best(model$evaluation_log[[2]]), label = name)
    }
  }
})

test_that("misspelt metrics, and metrics that are invalid for the labels, are errors", {
  d <- xgb_dmatrix(data$x, replace(data$y, 2, 0))
  expect_metric_error <- function(name, kind, ...) {
    expect_steadyboost_error(xgb_train(list(eval_metric = name), d, 1, list(d = d)), kind, ...)
  }
  for (name in c("rmse@2", "ndcg@0", "ndcg@1.5", "ndcg@", "pre-", "error@x", "tweedie-nloglik@2")) {
    expect_metric_error(name, "param", name)
  }
  expect_metric_error("ndgc@3", "param", "Did you mean `ndcg`?")
  expect_metric_error("cox-nloglik", "param", "does not apply")
  expect_metric_error("mape", "input", "row 2 is 0")
  expect_metric_error("rmsle", "input", "above -1")
  d <- xgb_dmatrix(data$x, data$y > 0)
  expect_metric_error("map", "input", "`group` or `qid`")
  no_metric_params <- list(disable_default_eval_metric = TRUE)
  expect_steadyboost_error(
    xgb_train(no_metric_params, d, 1, list(d = d)), "param", "leaves no metric"
  )
})

list_permutations <- function(n) {
  orders <- as.matrix(expand.grid(rep(list(seq_len(n)), n)))
  unname(orders[apply(orders, 1, anyDuplicated) == 0, ])
}

# The metrics of `base_margin` itself, with the rows of `fields` in the order `rows`.
evaluate_margins <- function(params, fields, rows, device) {
  data <- do.call(xgb_dmatrix, c(list(cbind(rows)), lapply(fields, take_rows, rows)))
  get_last_metrics(
    xgb_train(c(params, eta = 0, device = device), data, 1, list(d = data), verbose = 0)
  )
}

test_that("ranking metrics are means over all orders of tied rows", {
  withr::local_seed(1)
  orders <- list_permutations(6)
  metric_names <- c("ndcg", "ndcg@2-", "map", "map@2", "map@4-", "pre@1", "pre@3")
  params <- list(objective = "rank:map", eval_metric = metric_names)
  for (margin in list(numeric(6), c(2, 1, 1, 1, 0, 0), c(1, 1, 1, 1, 1, 0), c(3, 3, 2, 1, 1, 1))) {
    label <- sample(c(0, 0, 1, 1, 1, rbinom(1, 1, 0.5)))
    sorted_orders <- orders[apply(orders, 1, function(rows) !is.unsorted(-margin[rows])), ]
    values <- apply(sorted_orders, 1, function(rows) {
      ranked <- label[rows]
      compute_dcg <- function(y, k) sum(y[1:k] / log2(2:(k + 1)))
      compute_ndcg <- function(k) compute_dcg(ranked, k) / compute_dcg(rev(sort(ranked)), k)
      compute_map <- function(k) sum((ranked * cumsum(ranked) / 1:6)[1:k]) / min(sum(ranked), k)
      precision <- cumsum(ranked) / 1:6
      c(sapply(c(6, 2), compute_ndcg), sapply(c(6, 2, 4), compute_map), precision[c(1, 3)])
    })
    fields <- list(label = label, qid = rep(1, 6), base_margin = margin)
    for (device in list_devices()) {
      expect_equal(evaluate_margins(params, fields, 1:6, device), rowMeans(values))
    }
  }
})

test_that("no metric depends on the order of tied rows", {
  withr::local_seed(1)
  margin <- sample(0:2, 300, TRUE) / 2
  tested <- c("rank:ndcg", "rank:map", "binary:logistic", "multi:softprob", "survival:cox")
  for (objective in tested) {
    fields <- make_fields(objective)
    params <- list(objective = objective, eval_metric = get_task_metrics(objective))
    fields$base_margin <- if (objective == "multi:softprob") cbind(margin, 0.5, 0.5) else margin
    if (objective == "rank:ndcg") {
      params$ndcg_exp_gain <- 0
      fields$label <- runif(300)
    }
    query <- fields$qid %||% numeric(300)
    expected <- evaluate_margins(params, fields, 1:300, "cpu")
    for (key in list(fields$label, -fields$label, runif(300))) {
      for (device in list_devices()) {
        actual <- evaluate_margins(params, fields, order(query, key), device)
        # Cox risk sets are floating-point sums, so their last bits follow the row order.
        tolerance <- if (objective == "survival:cox") 1e-14 else 0
        expect_equal(actual, expected, tolerance = tolerance, label = objective)
      }
    }
  }
})

test_that("an AMS cutoff inside a tie uses the expected signal and background", {
  fields <- list(label = c(1, 1, 1, 0, 0, 0, 0, 0), base_margin = c(2, 1, 1, 1, 1, 0, 0, 0))
  params <- list(objective = "binary:logistic", eval_metric = "ams@0.25")
  expected <- sqrt(2 * ((1.5 + 10.5) * log1p(1.5 / 10.5) - 1.5))
  for (device in list_devices()) {
    expect_equal(evaluate_margins(params, fields, 1:8, device), expected)
  }
})
