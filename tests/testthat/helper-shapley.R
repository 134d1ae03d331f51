# Shapley values by enumeration of all feature subsets. Trees are read from xgb_trees(), so
# agreement also validates that table.

meets_condition <- function(node, x) {
  if (is.na(node$threshold)) as.character(x) %in% node$levels[[1]] else x < node$threshold
}

get_child <- function(node, x) {
  if (is.na(x)) node$missing else if (meets_condition(node, x)) node$yes else node$no
}

# The conditional expectation of the subtree at `node_index`, for each row of `subsets`, a logical
# matrix [subset, feature].
get_conditional_mean <- function(tree, row, subsets, node_index = 0) {
  node <- lapply(tree, `[`, node_index + 1)
  if (is.na(node$feature)) {
    return(rep(node$value, nrow(subsets)))
  }
  yes <- get_conditional_mean(tree, row, subsets, node$yes)
  no <- get_conditional_mean(tree, row, subsets, node$no)
  cover <- tree$cover[c(node$yes, node$no) + 1]
  yes_fraction <- if (sum(cover) > 0) cover[[1]] / sum(cover) else 0.5
  path_value <- if (get_child(node, row[[node$feature]]) == node$yes) yes else no
  ifelse(subsets[, node$feature], path_value, yes_fraction * yes + (1 - yes_fraction) * no)
}

# `nodes` are the nodes of one output, and `row` is a one-row data frame.
compute_shapley <- function(nodes, row) {
  p <- ncol(row)
  subsets <- as.matrix(expand.grid(lapply(row, function(x) c(FALSE, TRUE))))
  value <- Reduce(`+`, lapply(split(nodes, nodes$tree), get_conditional_mean, row, subsets))
  size <- rowSums(subsets)
  bit <- 2^(seq_len(p) - 1)
  contributions <- vapply(seq_len(p), function(i) {
    s <- which(!subsets[, i])
    sum((value[s + bit[[i]]] - value[s]) / (p * choose(p - 1, size[s])))
  }, 0)
  pairs <- outer(seq_len(p), seq_len(p), Vectorize(function(i, j) {
    s <- which(!subsets[, i] & !subsets[, j] & i != j)
    delta <- value[s + bit[[i]] + bit[[j]]] - value[s + bit[[i]]] - value[s + bit[[j]]] + value[s]
    sum(delta / (2 * (p - 1) * choose(p - 2, size[s])))
  }))
  diag(pairs) <- contributions - rowSums(pairs)
  list(contributions = contributions, interactions = pairs, mean = value[[1]])
}

expect_shapley <- function(model, x) {
  nodes <- xgb_trees(model)
  by_output <- if (is.null(nodes$output)) {
    list(nodes)
  } else {
    split(nodes, as_factor_inorder(nodes$output))
  }
  shape <- c(nrow(x), ncol(x) + 1, ncol(x) + 1, length(by_output))
  contributions <- array(0, shape[-2])
  interactions <- array(0, shape)
  for (k in seq_along(by_output)) {
    for (i in seq_len(nrow(x))) {
      reference <- compute_shapley(by_output[[k]], x[i, , drop = FALSE])
      expected <- reference$mean + model$intercept[[k]]
      contributions[i, , k] <- c(reference$contributions, expected)
      interactions[i, , , k] <- rbind(
        cbind(reference$interactions, 0), c(numeric(ncol(x)), expected)
      )
    }
  }
  for (device in list_devices()) {
    get_max_error <- function(type, reference) {
      max(abs(c(predict(model, x, type, device = device)) - reference))
    }
    testthat::expect_lt(get_max_error("contrib", contributions), 1e-12)
    testthat::expect_lt(get_max_error("interaction", interactions), 1e-12)
  }
}

# A model of one chain-shaped tree. Split i compares feature `features[i]` (1-based) with
# `thresholds[i]`; its left child is a leaf, and its right child has `right_fraction` of its cover.
make_chain_model <- function(features, thresholds = 0.5, right_fraction = 0.9) {
  depth <- length(features)
  x <- matrix(0, 2, max(features), dimnames = list(NULL, paste0("x", seq_len(max(features)))))
  model <- fit_booster(x, c(0, 0), nrounds = 1)
  splits <- 2 * seq_len(depth) - 1
  fill_nodes <- function(leaf, split) replace(rep_len(leaf, 2 * depth + 1), splits, split)
  cover <- rbind(right_fraction^(0:depth), right_fraction^(0:depth) * (1 - right_fraction))
  model$trees <- list(
    start = as.integer(c(0, 2 * depth + 1)), feature = as.integer(fill_nodes(-1, features - 1)),
    left = as.integer(fill_nodes(-1, splits)), value = fill_nodes(sin(0:(2 * depth)), thresholds),
    set = fill_nodes(-1L, -1L), missing_left = raw(2 * depth + 1), sets = raw(),
    gain = fill_nodes(0, 1),
    cover = cover[seq_len(2 * depth + 1)], weight = fill_nodes(0, 0)
  )
  model
}

sum_features <- function(values) {
  c(colSums(aperm(values, c(2, 1, seq_along(dim(values))[-1:-2]))))
}

# `...` is passed to predict().
expect_additive <- function(model, x, ...) {
  margin <- predict(model, x, "margin", ...)
  for (device in list_devices()) {
    contributions <- predict(model, x, "contrib", ..., device = device)
    interactions <- predict(model, x, "interaction", ..., device = device)
    testthat::expect_lt(max(abs(sum_features(contributions) - margin)), 1e-11)
    testthat::expect_lt(max(abs(sum_features(interactions) - c(contributions))), 1e-13)
    transposed <- aperm(interactions, c(1, 3, 2, seq_along(dim(interactions))[-1:-3]))
    testthat::expect_true(identical(interactions, transposed))
  }
}

# A column of each kind, and a label that depends on all but the last.
make_mixed_data <- function(n = 400) {
  withr::local_seed(1)
  x <- data.frame(
    size = c(NA, Inf, rnorm(n - 2)), tree = sample(c("ash", "elm", "oak", NA), n, TRUE),
    grade = ordered(sample(3, n, TRUE), labels = c("low", "mid", "high")),
    day = as.Date("2024-03-10") + sample(0:9, n, TRUE),
    at = as.POSIXct("2024-03-01 12:00:00", tz = "UTC") + 60 * sample(0:3, n, TRUE),
    wait = as.difftime(sample(c(2, 8), n, TRUE), units = "mins"), flag = runif(n) > 0.5, flat = 1
  )
  y <- 64 * (x$day >= as.Date("2024-03-16")) + 32 * (x$tree %in% "oak") + 16 * (x$grade > "mid") +
    8 * (x$at > x$at[which.min(x$at)]) + 4 * (x$wait > 5) + 2 * x$flag +
    (!is.na(x$size) & x$size > 0)
  list(x = x, y = y)
}
