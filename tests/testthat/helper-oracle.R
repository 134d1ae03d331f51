# The reference booster. It evaluates every split of every node in floating point, and returns the
# training margins. `x` is a data frame of numeric and factor columns.

oracle_defaults <- list(
  objective = "reg:squarederror", eta = 0.3, max_depth = 6, min_child_weight = 1,
  min_child_rows = 1, gamma = 0, lambda = 1, alpha = 0, max_delta_step = 0, max_cat_to_onehot = 4,
  max_cat_threshold = 64, scale_pos_weight = 1
)

train_oracle <- function(params, x, y, nrounds, weight = NULL, base_margin = NULL) {
  params <- utils::modifyList(oracle_defaults, params)
  loss <- get_oracle_loss(params$objective)
  target <- if (startsWith(params$objective, "multi")) outer(y, 0:max(y), "==") else matrix(y)
  w <- (if (is.null(weight)) 1 else weight) * ifelse(y == 1, params$scale_pos_weight, 1)
  intercept <- loss$link(
    if (is.null(params$base_score)) colSums(w * target) / sum(w) else params$base_score
  )
  margin <- matrix(intercept, nrow(x), ncol(target), byrow = TRUE)
  if (!is.null(base_margin)) {
    margin[] <- base_margin
  }
  for (round in seq_len(nrounds)) {
    response <- loss$response(margin)
    g <- w * (response - target)
    h <- w * loss$hessian(response)
    for (k in seq_len(ncol(target))) {
      margin[, k] <- margin[, k] + params$eta * grow_oracle_tree(
        params, x, g[, k], h[, k], depth = 0
      )
    }
  }
  drop(margin)
}

get_oracle_loss <- function(objective) {
  switch(objective,
    "reg:squarederror" = list(link = identity, response = identity, hessian = function(mu) mu^0),
    "reg:logistic" = ,
    "binary:logistic" = list(
      link = qlogis, response = plogis, hessian = function(mu) mu * (1 - mu)
    ),
    list(
      link = function(frequency) log(frequency + 1e-6) - mean(log(frequency + 1e-6)),
      response = function(margin) exp(margin) / rowSums(exp(margin)),
      hessian = function(mu) 2 * mu * (1 - mu)
    )
  )
}

# The leaf value of each row.
grow_oracle_tree <- function(params, x, g, h, depth) {
  right <- if (depth < params$max_depth) find_oracle_split(params, x, g, h)
  if (is.null(right)) {
    return(rep(get_oracle_weight(params, g, h), nrow(x)))
  }
  value <- numeric(nrow(x))
  for (in_child in list(right, !right)) {
    value[in_child] <- grow_oracle_tree(
      params, x[in_child, , drop = FALSE], g[in_child], h[in_child], depth + 1
    )
  }
  value
}

get_oracle_weight <- function(params, g, h) {
  magnitude <- max(abs(sum(g)) - params$alpha, 0) / (sum(h) + params$lambda)
  -sign(sum(g)) * if (params$max_delta_step > 0) min(
    magnitude, params$max_delta_step
  ) else magnitude
}

# Twice the reduction of the regularized second-order loss at the optimal leaf weight.
get_oracle_score <- function(params, g, h) {
  weight <- get_oracle_weight(params, g, h)
  -(2 * sum(g) * weight + (sum(h) + params$lambda) * weight^2 + 2 * params$alpha * abs(weight))
}

# The mask of the rows that go right under the best split, or NULL if no split has enough gain.
find_oracle_split <- function(params, x, g, h) {
  is_valid_child <- function(in_child) {
    sum(h[in_child]) >= params$min_child_weight && sum(in_child) >= max(params$min_child_rows, 1)
  }
  splits <- unlist(lapply(x, list_oracle_splits, params = params, g = g, h = h), recursive = FALSE)
  splits <- Filter(function(right) is_valid_child(right) && is_valid_child(!right), splits)
  gain <- vapply(splits, FUN.VALUE = 0, function(right) {
    get_oracle_score(params, g[right], h[right]) + get_oracle_score(params, g[!right], h[!right])
  }) - get_oracle_score(params, g, h)
  if (any(gain > 1e-6 & gain >= params$gamma)) splits[[which.max(gain)]]
}

# Every candidate split of `column`, as a mask of the rows that go right.
list_oracle_splits <- function(column, params, g, h) {
  add_missing_directions <- function(splits) c(splits, lapply(splits, `|`, is.na(column)))
  if (!is.factor(column)) {
    splits <- lapply(sort(unique(column)), function(value) !is.na(column) & column >= value)
    return(add_missing_directions(splits))
  }
  if (nlevels(column) < params$max_cat_to_onehot) {
    return(add_missing_directions(lapply(levels(column), function(level) column %in% level)))
  }
  present <- levels(droplevels(column))
  weights <- vapply(present, FUN.VALUE = 0, function(level) {
    get_oracle_weight(params, g[column %in% level], h[column %in% level])
  })
  ordered <- present[order(weights)]
  sizes <- seq_len(min(length(present), params$max_cat_threshold))
  level_sets <- c(lapply(sizes, utils::head, x = ordered), lapply(sizes, utils::tail, x = ordered))
  lapply(level_sets, function(level_set) column %in% level_set)
}
