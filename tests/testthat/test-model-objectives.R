# Gradients against finite differences of the reference losses, and the fit of each objective.

n <- 24
id <- cbind(id = seq_len(n))
signal <- withr::with_seed(1, rnorm(n))
margin <- withr::with_seed(2, rnorm(n, sd = 0.7)) + 0.5
weight <- rep(c(1, 0.5, 2), each = 8)

# Each row's gradient pair at `margin`. A tree with one leaf per row is refreshed under the
# objective: its covers are then the hessians, and its values are -g / (h + lambda). For the Tweedie
# family, a large `lambda` keeps these values within the step size safeguards.
get_gradient_pairs <- function(params, fields, margin, device = "cpu") {
  tree <- fit_booster(
    id, seq_len(n), c(leaf_mean_params, max_depth = 0), 1, base_margin = numeric(n)
  )
  tree$params <- params
  d <- do.call(xgb_dmatrix, c(list(id, base_margin = margin), fields))
  refresh <- list(process_type = "update", updater = "refresh", device = device)
  lambda <- if (get_loss(params$objective) %in% c("gamma", "tweedie", "poisson")) 100 else 0
  refreshed <- muffle_ignored_params(
    xgb_train(c(replace(leaf_mean_params, "lambda", lambda), refresh), d, 1, xgb_model = tree)
  )
  step <- predict(refreshed, id, type = "margin", base_margin = numeric(n))
  leaves <- refreshed$trees$feature < 0
  refreshed$trees$value[leaves] <- refreshed$trees$cover[leaves]
  h <- predict(refreshed, id, type = "margin", base_margin = numeric(n))
  list(g = -step * (h + lambda), h = h)
}

compute_finite_differences <- function(loss, margin, step = 1e-4) {
  get_shifted_losses <- function(by) {
    vapply(seq_along(margin), function(i) loss(replace(margin, i, margin[i] + by)), 0)
  }
  up <- get_shifted_losses(step)
  down <- get_shifted_losses(-step)
  list(g = (up - down) / (2 * step), h = (up + down - 2 * loss(margin)) / step^2)
}

# The total loss that each objective minimizes.
make_reference_loss <- function(params, fields) {
  y <- fields[["label"]]
  make_loss <- function(metric, link = identity, scale = 1) {
    function(m) {
      scale * sum(weight * compute_row_losses(metric, NULL, link(m), y, c(params, fields)))
    }
  }
  switch(params$objective,
    "reg:squaredlogerror" = make_loss("rmsle", scale = 0.5),
    "reg:pseudohubererror" = make_loss("mphe"),
    "reg:expectileerror" = make_loss("expectile", scale = 0.5),
    "reg:gamma" = make_loss("gamma-nloglik", exp),
    "reg:tweedie" = make_loss("tweedie-nloglik", exp),
    "count:poisson" = make_loss("poisson-nloglik", exp),
    "binary:logitraw" = make_loss("logloss", plogis),
    "binary:hinge" = function(m) sum(weight * pmax(1 - (2 * y - 1) * m, 0)),
    "survival:aft" = make_loss("aft-nloglik", exp),
    "survival:cox" = function(m) compute_cox_loss(m, y, weight)
  )
}

test_that("gradients match finite differences, and hessians are upper bounds", {
  make_aft_params <- function(distribution) {
    list(
      objective = "survival:aft", aft_loss_distribution = distribution,
      aft_loss_distribution_scale = 0.8
    )
  }
  cases <- c(
    lapply(
      c("reg:gamma", "count:poisson", "binary:logitraw", "binary:hinge", "survival:cox"),
      get_task_params
    ),
    lapply(c("normal", "logistic", "extreme"), make_aft_params),
    list(
      list(objective = "reg:expectileerror", expectile_alpha = 0.8),
      list(objective = "reg:tweedie", tweedie_variance_power = 1.3),
      list(objective = "reg:pseudohubererror", huber_slope = 2),
      list(objective = "reg:squaredlogerror", base_score = 0)
    )
  )
  for (params in cases) {
    fields <- withr::with_seed(3, make_task_fields(params$objective, signal))
    test_margin <- if (params$objective == "reg:squaredlogerror") 5 * exp(margin) else margin
    expected <- compute_finite_differences(make_reference_loss(params, fields), test_margin)
    for (device in list_devices()) {
      pairs <- get_gradient_pairs(
        c(params, max_delta_step = 0), c(fields, list(weight = weight)), test_margin, device
      )
      # The squared-log loss is multiplied by a constant that depends on the labels.
      if (params$objective == "reg:squaredlogerror") {
        pairs$g <- pairs$g * expected$g[[1]] / pairs$g[[1]]
      }
      expect_equal(pairs$g, expected$g, tolerance = 1e-6, label = params$objective)
      if (params$objective %in% c("reg:gamma", "reg:tweedie", "count:poisson", "binary:logitraw")) {
        expect_equal(pairs$h, expected$h, tolerance = 1e-4, label = params$objective)
      } else if (params$objective != "reg:squaredlogerror") {
        expect_gte(min(pairs$h - expected$h), -1e-4, label = params$objective)
        is_exact <- abs(pairs$h - expected$h) < 1e-4
        expect_true(
          params$objective %in% c("binary:hinge", "reg:pseudohubererror") || any(is_exact),
          label = params$objective
        )
      }
    }
  }
})

test_that("ranking gradients are pairwise losses weighted by the metric change of a swap", {
  qid <- rep(1:3, each = 8)
  for (objective in c("rank:pairwise", "rank:ndcg", "rank:map")) {
    y <- withr::with_seed(3, make_task_fields(objective, signal))$label
    for (top_k in c(3, 8)) {
      position <- ave(-margin, qid, FUN = rank)
      pairs <- which(
        outer(y, y, ">") & outer(qid, qid, "==") & outer(position, position, pmin) <= top_k,
        arr.ind = TRUE
      )
      compute_query_score <- function(m, rows) {
        ranked <- y[rows][order(-m[rows])]
        if (objective == "rank:map") {
          return(sum(ranked * cumsum(ranked) / seq_along(ranked)) / sum(ranked))
        }
        compute_dcg <- function(y) sum((2^y - 1) / log2(seq_along(y) + 1))
        compute_dcg(ranked) / compute_dcg(sort(ranked, decreasing = TRUE)[seq_len(top_k)])
      }
      pair_weight <- apply(pairs, 1, function(pair) {
        rows <- which(qid == qid[[pair[[1]]]])
        if (objective == "rank:pairwise") {
          1
        } else {
          abs(
            compute_query_score(
              replace(margin, pair, margin[rev(pair)]), rows
            ) - compute_query_score(margin, rows)
          )
        }
      })
      pair_weight <- pair_weight * (weight / mean(weight))[pairs[, 1]]
      expected <- compute_finite_differences(
        function(m) sum(pair_weight * log1p(exp(m[pairs[, 2]] - m[pairs[, 1]]))), margin
      )
      params <- list(
        objective = objective, lambdarank_num_pair_per_sample = top_k, lambdarank_normalization = 0,
        lambdarank_score_normalization = 0
      )
      for (device in list_devices()) {
        actual <- get_gradient_pairs(
          params, list(label = y, qid = qid, weight = weight), margin, device
        )
        expect_equal(actual, list(g = expected$g, h = 2 * expected$h), tolerance = 1e-4)
      }
    }
  }
})

test_that("sampled pairs give the gradients of all pairs in expectation", {
  fields <- list(label = rep(0:1, n / 2), qid = rep(1:3, each = 8))
  params <- list(objective = "rank:pairwise", lambdarank_normalization = 0, seed = 1)
  all_pairs <- get_gradient_pairs(params, fields, margin)
  sampled_params <- c(
    params, lambdarank_pair_method = "mean", lambdarank_num_pair_per_sample = 4000
  )
  # A pair is drawn from either end, among four partners.
  expect_equal(
    lapply(get_gradient_pairs(sampled_params, fields, margin), `/`, 2 * 4000 / 4), all_pairs,
    tolerance = 0.05
  )
})

test_that("position bias is estimated from clicks, and corrected", {
  withr::local_seed(1)
  position <- rep(1:8, 1500)
  relevance <- runif(length(position))
  clicks <- runif(length(position)) < relevance / position
  # The first feature carries only the display position.
  d <- xgb_dmatrix(
    cbind(position + rnorm(length(position)), relevance), clicks, group = rep(8, 1500)
  )
  train_model <- function(...) xgb_train(list(objective = "rank:ndcg", max_depth = 2, ...), d, 30)
  unbiased <- train_model(lambdarank_unbiased = 1, lambdarank_bias_norm = 0)
  expect_gt(cor(unbiased$position_bias[, "click"], 1 / 1:8), 0.95)
  get_position_dependence <- function(model) -cor(predict(model, d), position)
  expect_lt(get_position_dependence(unbiased), 0.6 * get_position_dependence(train_model()))
  regularized <- train_model(lambdarank_unbiased = 1, lambdarank_bias_norm = 3)
  expect_gt(regularized$position_bias[8, "click"], unbiased$position_bias[8, "click"])
})

test_that("a leaf of the quantile losses is the weighted quantile of its residuals", {
  withr::local_seed(1)
  x <- cbind(rep(0:1, c(40, 31)))
  y <- rexp(71) + 50 * x[, 1]
  w <- sample(0:3, 71, TRUE)
  for (device in list_devices()) {
    for (alpha in c(0.1, 0.5, 0.9)) {
      params <- c(
        leaf_mean_params, objective = "reg:quantileerror", quantile_alpha = alpha, base_score = 25,
        device = device
      )
      expected <- tapply(rep(y, w), rep(x, w), quantile, alpha, type = 2)
      expect_equal(predict(fit_booster(x, y, params, 1, weight = w), 0:1), as.vector(expected))
    }
    medians <- fit_booster(
      x, y, c(leaf_mean_params, objective = "reg:absoluteerror", base_score = 25, device = device),
      1
    )
    expect_equal(predict(medians, 0:1), as.vector(tapply(y, x, median)))
  }
})

test_that("quantiles have their nominal coverage and never cross, though their margins may", {
  withr::local_seed(1)
  x <- matrix(runif(8000), ncol = 2)
  y <- sin(6 * x[, 1]) + rnorm(4000) * x[, 2]
  alphas <- c(0.1, 0.48, 0.5, 0.9)
  for (name in c("quantile", "expectile")) {
    params <- stats::setNames(
      list(sprintf("reg:%serror", name), alphas, 3),
      c("objective", paste0(name, "_alpha"), "max_depth")
    )
    model <- fit_booster(x, y, params, 40)
    margins <- predict(model, x, type = "margin")
    expect_true(any(margins[, 2] > margins[, 3]))
    for (device in list_devices()) {
      expect_identical(
        unname(predict(model, x, device = device)), t(apply(unname(margins), 1, sort))
      )
    }
    expect_identical(predict(model, x[1, ]), predict(model, x)[1, , drop = FALSE])
    expect_identical(colnames(margins), c("0.1", "0.48", "0.5", "0.9"))
    error <- margins - y
    coverage <- if (name == "quantile") {
      colMeans(error > 0)
    } else {
      colSums(pmax(error, 0)) / colSums(abs(error))
    }
    expect_equal(unname(coverage), alphas, tolerance = 0.03)
  }
})

test_that("the intercept is the constant that minimizes the loss", {
  withr::local_seed(1)
  signal <- rnorm(301)
  w <- runif(301)
  tested_objectives <- c(
    "reg:squaredlogerror", "reg:pseudohubererror", "reg:absoluteerror", "reg:quantileerror",
    "reg:expectileerror", "reg:gamma", "reg:tweedie", "count:poisson", "survival:aft"
  )
  for (objective in tested_objectives) {
    params <- lapply(get_task_params(objective), `[`, 1)
    fields <- make_task_fields(objective, signal)
    d <- do.call(xgb_dmatrix, c(list(cbind(signal), weight = w), fields))
    compute_loss <- function(p) {
      compute_metric(
        objectives[[objective]]$metric, rep(p, 301), fields[["label"]], w, c(params, fields)
      )
    }
    best <- optimize(
      compute_loss, c(if (get_loss(objective) %in% log_losses) 0.01 else -0.99, 30), tol = 1e-9
    )
    expect_equal(
      predict(xgb_train(params, d, 0), 0), best$minimum, tolerance = 1e-4, label = objective
    )
  }
})

test_that("the pseudo-Huber and squared-log losses fit labels in the thousands", {
  withr::local_seed(1)
  x <- matrix(runif(2000), ncol = 2)
  mean <- 300 * 33^x[, 1]
  y <- mean * runif(1000, 0.9, 1.1)
  for (objective in c("reg:pseudohubererror", "reg:squaredlogerror")) {
    for (eta in c(0.3, 1)) {
      p <- predict(fit_booster(x, y, list(objective = objective, eta = eta), 60), x)
      expect_lt(median(abs(p / mean - 1)), 0.06, label = objective)
      expect_true(all(p > 200 & p < 12000), label = objective)
    }
  }
})

test_that("robust losses are equivariant to the scale of the labels", {
  data <- make_toy_data()
  for (objective in c("reg:absoluteerror", "reg:quantileerror", "reg:expectileerror")) {
    params <- get_task_params(objective)
    expected <- predict(fit_booster(data$x, data$y, params), data$x)
    for (scale in 2^c(-17, 60)) {
      expect_equal(predict(fit_booster(data$x, data$y * scale, params), data$x) / scale, expected)
    }
  }
})

test_that("a row of weight zero has no effect, under any objective", {
  data <- make_toy_data(150)
  excluded <- 1:15
  for (objective in names(objectives)) {
    fields <- withr::with_seed(1, make_task_fields(objective, data$y))
    d <- do.call(xgb_dmatrix, c(list(data$x, weight = replace(rep(1, 150), excluded, 0)), fields))
    train_and_predict <- function(d) predict(xgb_train(get_task_params(objective), d, 4), data$x)
    expect_equal(train_and_predict(d), train_and_predict(d[-excluded, ]), label = objective)
  }
})

test_that("raw and hinge models give margins and classes", {
  data <- make_toy_data()
  y <- factor(data$y > 0, labels = c("no", "yes"))
  raw <- fit_booster(data$x, y, list(objective = "binary:logitraw"))
  logistic <- fit_booster(data$x, y, list(objective = "binary:logistic"))
  expect_identical(predict(raw, data$x), predict(logistic, data$x, type = "margin"))
  expect_identical(predict(raw, data$x, type = "prob"), predict(logistic, data$x, type = "prob"))
  expect_identical(
    fit_booster(data$x, y, list(objective = "binary:logitraw", base_score = -2))$intercept, -2
  )
  hinge <- fit_booster(data$x, y, list(objective = "binary:hinge"))
  expect_identical(predict(hinge, data$x), as.numeric(predict(hinge, data$x, type = "margin") > 0))
  expect_gt(mean(predict(hinge, data$x, type = "class") == y), 0.8)
  expect_steadyboost_error(predict(hinge, data$x, type = "prob"), "param", "binary:hinge")
})

test_that("every parameter of an objective has an effect", {
  data <- make_toy_data()
  changes <- list(
    huber_slope = 3, quantile_alpha = 0.4, expectile_alpha = 0.4, tweedie_variance_power = 1.1,
    aft_loss_distribution = "extreme", aft_loss_distribution_scale = 3,
    lambdarank_pair_method = "mean",
    lambdarank_num_pair_per_sample = 2, lambdarank_normalization = 0, lambdarank_unbiased = 1,
    lambdarank_score_normalization = 0, ndcg_exp_gain = 0
  )
  expect_setequal(
    c(names(changes), "lambdarank_bias_norm"),
    names(c(list_objective_params(), list_ranking_params()))
  )
  for (name in names(changes)) {
    used_by <- param_table[[name]]$used_by
    params <- get_task_params(if (length(used_by) == 1) used_by else "rank:ndcg")
    d <- do.call(
      xgb_dmatrix, c(list(data$x), withr::with_seed(1, make_task_fields(params$objective, data$y)))
    )
    train_and_predict <- function(params) {
      predict(xgb_train(c(params, min_child_weight = 0), d, 3), d)
    }
    expect_false(
      identical(
        train_and_predict(utils::modifyList(params, changes[name])), train_and_predict(params)
      ),
      label = name
    )
  }
})

test_that("parameters and labels that are invalid for an objective are errors", {
  expect_objective_error <- function(objective, y, kind, text, ...) {
    expect_steadyboost_error(
      fit_booster(cbind(1:3), y, list(objective = objective, ...)), kind, text
    )
  }
  expect_objective_error("reg:gamma", c(1, 0, 2), "input", c("above 0", "row 2 is 0"))
  expect_objective_error("count:poisson", c(1, 2, -1), "input", c("0 or more", "row 3 is -1"))
  expect_objective_error("reg:tweedie", c(-1, 2, 1), "input", "0 or more")
  expect_objective_error("reg:squaredlogerror", c(1, -1, 2), "input", "above -1")
  expect_objective_error("binary:hinge", c(1, -1, 1), "input", "0 or 1")
  expect_objective_error("survival:cox", c(-1, -2, -3), "input", "no event")
  expect_objective_error("survival:aft", 1:3, "input", "`label_lower_bound`")
  expect_objective_error("rank:ndcg", 1:3, "input", "`group` or `qid`")
  expect_objective_error("reg:quantileerror", 1:3, "param", "`quantile_alpha`")
  expect_objective_error(
    "reg:quantileerror", 1:3, "param", "increasing", quantile_alpha = c(0.9, 0.1)
  )
  expect_objective_error("reg:quantileerror", 1:3, "param", "between 0 and 1", quantile_alpha = 1)
  expect_objective_error("reg:tweedie", 1:3, "param", "under 2", tweedie_variance_power = 2)
  expect_objective_error("count:poisson", 1:3, "param", "above 0", base_score = 0)
})
