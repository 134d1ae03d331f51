data <- make_toy_data(500, has_na = TRUE, factors = TRUE)
d <- xgb_dmatrix(data$x, data$y, data$weight)

# One tree's nodes, with each one's `parent` and `depth`.
get_tree_nodes <- function(model, t = 1) {
  indices <- seq(model$trees$start[[t]] + 1, model$trees$start[[t + 1]])
  nodes <- as.data.frame(
    lapply(model$trees[c("feature", "left", "value", "gain", "cover")], `[`, indices)
  )
  nodes$parent <- c(NA, rep(which(nodes$left >= 0), each = 2))
  nodes$depth <- 0
  for (i in seq_along(indices)[-1]) nodes$depth[[i]] <- nodes$depth[[nodes$parent[[i]]]] + 1
  nodes
}

test_that("`max_leaves` keeps the splits that sequential growth would select", {
  full <- get_tree_nodes(xgb_train(list(max_depth = 0), d, 1))
  for (policy in c("lossguide", "depthwise")) {
    selected <- integer()
    frontier <- 1
    for (n_leaves in 2:40) {
      frontier <- frontier[full$left[frontier] >= 0]
      best <- frontier[[if (policy == "lossguide") which.max(full$gain[frontier]) else 1]]
      selected <- c(selected, best)
      frontier <- c(setdiff(frontier, best), full$left[[best]] + 1:2)
      if (!n_leaves %in% c(2, 7, 19, 40)) next
      for (device in list_devices()) {
        params <- list(max_depth = 0, max_leaves = n_leaves, grow_policy = policy, device = device)
        nodes <- get_tree_nodes(xgb_train(params, d, 1))
        expect_identical(nodes$gain[nodes$left >= 0], full$gain[sort(selected)])
        expect_identical(unique(nodes$gain[nodes$left < 0]), 0)
      }
    }
  }
  shallow <- xgb_train(list(max_depth = 2, max_leaves = 30, grow_policy = "lossguide"), d, 3)
  expect_same_model(shallow, xgb_train(list(max_depth = 2), d, 3))
})

test_that("`max_leaves` holds when a round has more trees than one batch", {
  y <- outer(data$y, 1:300)
  for (device in list_devices()) {
    model <- fit_booster(data$x, y, list(max_leaves = 3, device = device), 1)
    expect_identical(diff(model$trees$start), rep(5L, 300))
  }
})

test_that("monotone constraints hold on a grid, with missing values, under every kind of leaf", {
  withr::local_seed(1)
  x <- data.frame(a = runif(600), b = ordered(sample(5, 600, TRUE)), c = runif(600))
  y <- sin(9 * x$a) + 2 * x$a + cos(2 * as.integer(x$b)) * x$c + rnorm(600, sd = 0.3)
  x[cbind(sample(600, 200), sample(3, 200, TRUE))] <- NA
  grid <- expand.grid(a = c(0:25 / 25, NA), b = ordered(c(1:5, NA)), c = c(0.1, 0.5, 0.9, NA))
  get_increments <- function(model) {
    p <- array(predict(model, grid, type = "margin"), c(27, 6, 4, length(model$intercept)))
    list(
      a = apply(p[-27, , , , drop = FALSE], 2:4, diff),
      b = apply(p[, -6, , , drop = FALSE], c(1, 3, 4), diff)
    )
  }
  kinds <- list(
    list(), list(alpha = 1, max_delta_step = 0.3), list(max_leaves = 20, grow_policy = "lossguide"),
    list(booster = "dart", rate_drop = 0.3), list(objective = "reg:absoluteerror"),
    c(get_task_params("reg:quantileerror"), multi_strategy = "multi_output_tree"),
    list(tree_method = "exact")
  )
  for (kind in kinds) {
    for (device in list_devices()) {
      params <- c(kind, list(monotone_constraints = c(b = -1, a = 1), device = device))
      actual <- get_increments(fit_booster(x, y, params, 15))
      expect_true(min(actual$a) >= 0 && max(actual$a) > 0)
      expect_true(max(actual$b) <= 0 && min(actual$b) < 0)
    }
  }
  expect_lt(min(get_increments(fit_booster(x, y))$a), 0)
})

test_that("constraints are the same by name, by position and as text", {
  train_model <- function(...) xgb_train(list(...), d, 3)
  named <- train_model(monotone_constraints = c(c = -1))
  expect_same_model(train_model(monotone_constraints = c(0, 0, -1, 0, 0)), named)
  expect_same_model(train_model(monotone_constraints = "(0,0,-1,0,0)"), named)
  expect_same_model(train_model(monotone_constraints = list(c = -1, a = 0)), named)
  expect_output(print(named), "monotone_constraints = c: -1")
  named <- train_model(interaction_constraints = list(c("a", "many"), c("b", "c")))
  expect_same_model(train_model(interaction_constraints = list(c(0, 4), 1:2)), named)
  expect_same_model(train_model(interaction_constraints = "[[0, 4], [1, 2]]"), named)
  expect_steadyboost_error(
    train_model(monotone_constraints = c(mnay = 1)), "param", "Did you mean `many`?"
  )
  expect_steadyboost_error(train_model(monotone_constraints = c(many = 1)), "param", "no order")
  expect_steadyboost_error(
    train_model(monotone_constraints = c(1, 0)), "param", "2 values", "5 features"
  )
  expect_steadyboost_error(train_model(monotone_constraints = c(a = 2)), "param", "1, -1 or 0")
  expect_steadyboost_error(
    train_model(monotone_constraints = c(a = 1), booster = "gblinear"), "param", "gbtree"
  )
  expect_steadyboost_error(train_model(interaction_constraints = list(4:5)), "param", "from 0 to 4")
  expect_steadyboost_error(
    train_model(interaction_constraints = c("a", "b")), "param", "list of vectors"
  )
})

test_that("each path uses the features of one interaction set, or a single feature", {
  sets <- list(c("a", "b"), c("b", "c", "few"))
  for (device in list_devices()) {
    model <- xgb_train(list(interaction_constraints = sets, device = device), d, 20)
    paths <- unlist(recursive = FALSE, lapply(1:20, function(t) {
      nodes <- get_tree_nodes(model, t)
      get_path_features <- function(i) {
        if (!is.na(i)) c(nodes$feature[[i]], get_path_features(nodes$parent[[i]]))
      }
      lapply(
        nodes$parent[nodes$left < 0],
        function(i) sort(names(data$x)[unique(get_path_features(i)) + 1])
      )
    }))
    is_allowed <- function(path) {
      length(path) <= 1 || any(vapply(sets, function(set) all(path %in% set), NA))
    }
    expect_true(all(vapply(paths, is_allowed, NA)))
    expect_true(all(c(sets, "many") %in% paths))
  }
})

test_that("features are drawn in proportion to their weights, by name or position", {
  train_model <- function(weights) {
    params <- list(colsample_bytree = 0.2, max_depth = 1, eta = 0.001, seed = 1)
    fit_booster(data$x, data$y, params, 3000, feature_weights = weights)
  }
  model <- train_model(c(6, 3, 0, 1, 0))
  expect_equal(
    tabulate(model$trees$feature + 1, 5) / 3000, c(0.6, 0.3, 0, 0.1, 0), tolerance = 0.05
  )
  expect_same_model(train_model(c(many = 0, b = 3, a = 6, c = 0)), model)
  expect_false(2 %in% fit_booster(data$x, data$y, feature_weights = c(c = 0))$trees$feature)
  expect_steadyboost_error(train_model(c(1, 1)), "param", "2 values")
  expect_steadyboost_error(train_model(numeric(5)), "input", "zero")
  expect_steadyboost_error(train_model(c(a = NA)), "input", "one number")
})

test_that("a forest averages trees that are grown from the same margins", {
  single_tree <- xgb_train(list(), d, 3)
  forest <- xgb_train(list(num_parallel_tree = 4), d, 3)
  expect_length(forest$trees$start, 13)
  for (rounds in list(NULL, 2, 2:3)) {
    expect_equal(predict(forest, d, rounds = rounds), predict(single_tree, d, rounds = rounds))
  }
  sampled <- xgb_train(list(num_parallel_tree = 3, subsample = 0.5, seed = 1), d, 1)
  expect_length(unique(lapply(1:3, get_tree_nodes, model = sampled)), 3)
  expect_steadyboost_error(
    xgb_train(list(num_parallel_tree = 2), d, 1, xgb_model = single_tree), "param", "cannot differ"
  )
})

test_that("a vector leaf's split maximizes the gain summed over the outputs", {
  y <- cbind(data$y, 3 * (data$x$c %in% 9) + data$margin[, 1], data$margin[, 2])
  x <- data$x[c("a", "b", "c", "few")]
  partitions <- unlist(recursive = FALSE, lapply(x, function(v) {
    tests <- if (is.factor(v)) lapply(levels(v), `==`, v) else lapply(sort(unique(v)), `<=`, v)
    c(lapply(tests, function(t) t %in% TRUE), lapply(tests, function(t) !t %in% FALSE))
  }))
  get_means <- function(mask) apply(y, 2, ave, mask)
  best <- partitions[[which.max(vapply(partitions, function(mask) sum(get_means(mask)^2), 0))]]
  for (device in list_devices()) {
    params <- list(multi_strategy = "multi_output_tree", device = device)
    expect_equal(
      predict(fit_booster(x, y, c(params, leaf_mean_params, max_depth = 1), 1), x), get_means(best)
    )
    structures <- lapply(
      1:6,
      function(t) {
        get_tree_nodes(
          fit_booster(data$x, y, c(params, max_leaves = 9, seed = 1, colsample_bynode = 0.6), 2), t
        )[1:2]
      }
    )
    expect_identical(structures, structures[c(1, 1, 1, 4, 4, 4)])
  }
  duplicated_target <- fit_booster(
    x, cbind(data$y, data$y), list(multi_strategy = "multi_output_tree")
  )
  expect_equal(predict(duplicated_target, x)[, 2], predict(fit_booster(x, data$y), x))
})

test_that('"exact" has a bin for each value, up to a limit', {
  withr::local_seed(1)
  x <- cbind(a = sample(3000), b = 1)
  for (device in list_devices()) {
    params <- c(leaf_mean_params, tree_method = "exact", max_bin = 8, device = device)
    expect_warning(
      model <- fit_booster(x, x[, 1] %in% 1234:1235, params, 1), "`max_bin` is ignored"
    )
    expect_equal(predict(model, x), as.numeric(x[, 1] %in% 1234:1235))
  }
  expect_same_model(
    fit_booster(x, sin(x[, 1]), list(tree_method = "approx")), fit_booster(x, sin(x[, 1]))
  )
  high_cardinality <- cbind(few = 1, many = seq_len(65536))
  expect_steadyboost_error(
    fit_booster(high_cardinality, high_cardinality[, 2], list(tree_method = "exact")), "param",
    '"many"', "65535"
  )
  expect_s3_class(
    fit_booster(high_cardinality[-1, ], high_cardinality[-1, 2], list(tree_method = "exact"), 1),
    "xgb_model"
  )
})
