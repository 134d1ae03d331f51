# Assigning rows to cross-validation folds.

# The test rows of each fold. Rows with the same value of `groups` share a fold. Groups with
# positive weight are distributed evenly.
make_folds <- function(nfold, dataset, groups, stratified, seed) {
  n_rows <- dataset$n_rows
  group <- index_groups(groups, n_rows)
  group_count <- max(group)
  nfold <- check_count(nfold, "nfold", min_value = 2)
  if (nfold > min(group_count, limits$folds)) {
    abort(
      "param", "`nfold` is {nfold}, but there are {group_count}",
      if (is.null(groups)) "rows" else "groups", "and the limit is {limits$folds}."
    )
  }
  keys <- .Call(ffi_draw_fold_keys, seed, group_count)
  has_weight <- rep_len((dataset$weight %||% 1) > 0, n_rows)
  label <- matrix(dataset$label, n_rows)
  strata <- if (!stratified) {
    integer(group_count)
  } else if (group_count == n_rows) {
    stratify_rows(label, nfold, keys)
  } else {
    stratify_groups(label[has_weight, , drop = FALSE], group[has_weight], nfold, keys)
  }
  is_ignored <- tabulate(group[has_weight], group_count) == 0
  fold <- integer(group_count)
  fold[order(is_ignored, strata, keys, method = "radix")] <- rep_len(seq_len(nfold), group_count)
  unname(split(seq_len(n_rows), fold[group]))
}

# Each row's group, numbered in order of appearance. Without `groups`, each row is its own group.
index_groups <- function(groups, n_rows) {
  if (is.null(groups)) seq_len(n_rows) else match(groups, unique(groups))
}

# The groups of duplicate rows, unless they are too few for `nfold`, as in leave-one-out.
drop_groups_if_few <- function(duplicate_groups, nfold) {
  if (max(duplicate_groups, 0) >= check_count(nfold, "nfold", min_value = 2)) duplicate_groups
}

# For each group its stratum: up to `nfold` groups that have the same rarest class, and a similar
# count of it. A continuous label has its sign as the class, which separates events from censored
# times and zeros from amounts, and the group's median instead of the count.
stratify_groups <- function(label, group, nfold, keys) {
  group_count <- length(keys)
  class <- index_rows(label)
  is_discrete <- max(class) <= max(nrow(label) / nfold, 2)
  if (!is_discrete) {
    class <- index_rows(sign(label))
  }
  groups_per_class <- tabulate(class[!duplicated(index_rows(cbind(class, group)))])
  rarity <- rank(groups_per_class, ties.method = "first")[class]
  sorted <- order(group, rarity, label[, 1], method = "radix")
  starts <- match(seq_len(group_count), group[sorted])
  rarest <- rarity[sorted[starts]]
  counts <- tabulate(group[rarity == rarest[group]], group_count)
  key <- if (is_discrete) -counts else label[sorted[starts + counts %/% 2], 1]
  ordered <- order(rarest, key, keys, method = "radix")
  position <- seq_len(group_count) - match(rarest[ordered], rarest[ordered])
  replace(ordered, ordered, cumsum(position %% nfold == 0))
}

# Strata of `nfold` consecutive rows in label order, each of which gives one row to every fold.
stratify_rows <- function(label, nfold, keys) {
  columns <- lapply(seq_len(ncol(label)), function(j) label[, j])
  by_label <- do.call(order, c(columns, list(keys, method = "radix")))
  has_classes <- length(unique(columns[[1]])) <= length(keys) / nfold
  strata <- integer(length(keys))
  strata[by_label] <- if (has_classes) seq_along(keys) else (seq_along(keys) - 1L) %/% nfold
  strata
}

check_stratified <- function(stratified, params) {
  if (identical(stratified, "auto")) {
    return(get_loss(params$objective) %in% c(class_losses, "cox"))
  }
  if (!isTRUE(stratified) && !isFALSE(stratified)) {
    abort("param", '`stratified` must be TRUE, FALSE or "auto", not {format_values(stratified)}.')
  }
  stratified
}

check_groups <- function(groups, n_rows) {
  if (!is.null(groups) && (!is.atomic(groups) || length(groups) != n_rows || anyNA(groups))) {
    abort("input", "`groups` must have a value for each of the {n_rows} row{?s}, and no NA.")
  }
  groups
}

# Returns user-supplied folds as a list of row indices. A vector holds each row's fold.
check_folds <- function(folds, n_rows, arg) {
  if (is.atomic(folds) && length(folds) == n_rows && NCOL(folds) == 1 && !anyNA(folds)) {
    labels <- if (is.character(folds)) sort_labels(folds) else sort(unique(folds))
    folds <- unname(split(seq_len(n_rows), match(folds, labels)))
  }
  are_rows <- function(x) {
    length(x) > 0 && is_integral(x) && all(x >= 1 & x <= n_rows) && !anyDuplicated(x)
  }
  if (!is.list(folds) || length(folds) == 0 || !all(vapply(folds, are_rows, NA))) {
    abort(
      "param", "`{arg}` must be a list with each fold's rows, as different numbers from 1 to",
      "{n_rows}; or a vector with each row's fold."
    )
  }
  if (length(folds) > limits$folds) {
    abort("param", "`{arg}` has {length(folds)} folds; the limit is {limits$folds}.")
  }
  lapply(folds, as.integer)
}

check_train_folds <- function(train_folds, folds, n_rows) {
  if (is.null(train_folds)) {
    return(NULL)
  }
  has_conflict <- !is.list(train_folds) || length(train_folds) != length(folds)
  check_fold_conflicts(c(train_folds = has_conflict))
  train_folds <- check_folds(train_folds, n_rows, "train_folds")
  for (k in seq_along(folds)) {
    overlap <- intersect(folds[[k]], train_folds[[k]])
    if (length(overlap) > 0) {
      abort("param", "Fold {k} tests rows that it trains on: {format_values(overlap)}.")
    }
  }
  train_folds
}

# `has_conflict` is named by argument, and is TRUE where the argument conflicts with `folds`.
check_fold_conflicts <- function(has_conflict) {
  if (any(has_conflict)) {
    abort("param", "`{names(which(has_conflict))[[1]]}` conflicts with `folds`. See `?xgb_cv`.")
  }
}

# The `train` and `test` row weights of each fold, for the native training call.
make_fold_weights <- function(folds, train_folds, job, params) {
  dataset <- job$datasets[[1]]
  bytes <- 16 * as.numeric(dataset$n_rows) * length(folds)
  if (bytes > 2^24 && bytes > get_free_memory()) {
    abort(
      "memory", "{length(folds)} folds need {bytes} bytes for their weights, and",
      "{get_free_memory()} are free. Use fewer folds."
    )
  }
  weight <- dataset$weight %||% rep(1, dataset$n_rows)
  mask_weight <- function(rows) replace(numeric(dataset$n_rows), rows, weight[rows])
  lapply(seq_along(folds), function(k) {
    train <- replace(weight, folds[[k]], 0)
    if (!is.null(train_folds)) train <- mask_weight(train_folds[[k]])
    fold <- list(train = train, test = mask_weight(folds[[k]]))
    for (subset_name in names(fold)) {
      check_fold(fold[[subset_name]], dataset, sprintf("%s rows of fold %d", subset_name, k))
    }
    test_set <- replace(dataset, "weight", fold["test"])
    check_stopping_set(test_set, job$eval_config, params, sprintf("Fold %d", k))
    fold
  })
}

check_fold <- function(weight, dataset, description) {
  if (max(weight) == 0) {
    abort("input", "The {description} have no weight, or there are none.")
  }
  starts <- dataset[["group_start"]]
  cuts <- if (!is.null(starts)) setdiff(find_run_starts(weight), starts + 1L)
  if (length(cuts) > 0) {
    abort("input", "The {description} split a query at row {cuts[[1]]}. Keep each in one fold.")
  }
}
