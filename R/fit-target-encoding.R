# Target encoding of high-cardinality factors. A split that partitions levels by its own rows'
# labels overfits, so training replaces such a factor by the mean residual of the level's rows in
# preceding groups of a random order. Afterwards each threshold is converted to the set of levels
# whose mean over all training rows reaches it, which gives an ordinary model.

# From `min_levels` levels, encoding gave lower losses than partition splits. Each output adds a
# column. With `rank_rows` rows per level, the level's frequency rank is added too, through which
# trees can isolate a level that matters only in interactions.
target_encoding <- list(min_levels = 10, max_outputs = 12, prior_rows = 2, rank_rows = 500)

# Either of these selects the core's categorical splits.
categorical_params <- c("max_cat_to_onehot", "max_cat_threshold")

find_high_cardinality <- function(data) {
  schema <- get_schema(data)
  which(schema$kind == "categorical" & lengths(schema$levels) >= target_encoding$min_levels)
}

# Whether `data` has high-cardinality factors, and the user's `param_names` select no split method.
needs_categorical_choice <- function(data, param_names) {
  length(find_high_cardinality(data)) > 0 && !any(categorical_params %in% param_names)
}

can_target_encode <- function(data, params, param_names) {
  state <- get_state(data)
  loss <- get_loss(params$objective)
  is_supported <- is.null(state$scan) && params$booster == "gbtree" &&
    !loss %in% c("cox", "aft", rank_losses)
  if (!is_supported || !needs_categorical_choice(data, param_names)) {
    return(FALSE)
  }
  # Raises the error for a monotone constraint on a factor, which encoding would suppress.
  encode_monotone(params[["monotone_constraints"]], get_schema(data))
  label <- state$fields$label
  column_count <- if (loss == "softmax") learn_outputs(label, params)$n_outputs else NCOL(label)
  column_count <= if (can_add_columns(data, param_names)) target_encoding$max_outputs else 1
}

can_add_columns <- function(data, param_names) {
  is.null(xgb_info(data, "feature_weights")) && !any(endsWith(param_names, "_constraints"))
}

# The inputs of encode_factors(). `fitted` is the response under the offset alone, if any. Rows with
# `weight` 0 are held out: their labels are not used, and they are encoded as new data.
plan_encoding <- function(data, params, param_names, fitted = NULL, weight = NULL, groups = NULL) {
  state <- get_state(data)
  schema <- get_schema(data)
  features <- find_high_cardinality(data)
  weight <- weight %||% rep(1, nrow(data))
  is_ranked <- nrow(data) >= target_encoding$rank_rows * lengths(schema$levels[features])
  list(
    features = features, schema = schema, ranked = can_add_columns(data, param_names) & is_ranked,
    residuals = compute_residuals(state$fields$label, weight, params, fitted),
    weight = as_fixed_point(weight), held_out = which(weight == 0),
    group = index_groups(groups, nrow(data)),
    codes = Map(get_level_codes, state$frame$columns[features], schema$levels[features])
  )
}

# Codes are 1-based, and missing values get the last.
get_level_codes <- function(x, levels) {
  encoded <- encode_levels(x, levels)
  code <- encoded$recode[as.integer(encoded$values)] + 1L
  replace(code, is.na(code), length(levels) + 1L)
}

# For each output, the weighted residuals.
compute_residuals <- function(label, weight, params, fitted) {
  target <- get_numeric_label(label)
  if (get_loss(params$objective) == "softmax") {
    target <- outer(target, seq_len(learn_outputs(label, params)$n_outputs) - 1, `==`)
  }
  target <- as.matrix(target)
  if (length(fitted) == length(target)) {
    target <- target - fitted
  }
  lapply(seq_len(ncol(target)), function(k) {
    y <- replace(as.numeric(target[, k]), weight == 0, 0)
    as_fixed_point((y - fit_mean(y, weight)) * weight)
  })
}

# Rounds to integer multiples of `unit`, small enough that every sum is exact on any platform.
as_fixed_point <- function(x) {
  max_magnitude <- max(abs(x))
  unit <- if (max_magnitude > 0) max_magnitude / floor(2^52 / length(x)) else 1
  list(values = round(x / unit), unit = unit)
}

# Returns `data` with its factors encoded. Each of the `encodings` has its `column` in that data,
# its original `feature`, and `by_level`: the values of the levels, then that of missing values.
encode_factors <- function(data, plan, seed) {
  if (is.null(plan)) {
    return(list(data = data))
  }
  state <- get_state(data)
  frame <- state$frame
  sort_keys <- .Call(ffi_draw_fold_keys, seed, max(plan$group))[plan$group]
  encodings <- list()
  for (i in seq_along(plan$features)) {
    encoded <- encode_factor(plan, i, sort_keys)
    columns <- c(plan$features[[i]], length(frame$columns) + seq_along(encoded[-1]))
    frame$columns[columns] <- lapply(encoded, `[[`, "by_row")
    encodings <- c(encodings, Map(encoded, columns, f = function(encoding, column) {
      list(column = column, feature = plan$features[[i]], by_level = encoding$by_level)
    }))
  }
  frame$n_columns <- length(frame$columns)
  if (!is.null(frame$names)) {
    added_names <- rep("score", frame$n_columns - length(frame$names))
    frame$names <- make.unique(c(frame$names, added_names))
  }
  list(data = new_dmatrix(replace(state, "frame", list(frame))), encodings = encodings)
}

encode_factor <- function(plan, i, sort_keys) {
  code <- plan$codes[[i]]
  rows <- order(code, sort_keys, method = "radix")
  sizes <- tabulate(code, length(plan$schema$levels[[plan$features[[i]]]]) + 1)
  is_start <- logical(length(rows))
  is_start[c(find_run_starts(code[rows]), find_run_starts(sort_keys[rows]))] <- TRUE
  group_starts <- which(is_start)[cumsum(is_start)]
  weights <- compute_prefix_sums(plan$weight, rows, sizes, group_starts)
  means <- lapply(plan$residuals, function(residual) {
    sums <- compute_prefix_sums(residual, rows, sizes, group_starts)
    preceding <- sums$preceding / (weights$preceding + target_encoding$prior_rows)
    by_level <- sums$total / (weights$total + target_encoding$prior_rows)
    by_row <- replace(preceding, rows, preceding)
    by_row[plan$held_out] <- by_level[code[plan$held_out]]
    list(by_row = by_row, by_level = by_level)
  })
  ranks <- rank(sizes, ties.method = "first") + 0.25
  c(means, if (plan$ranked[[i]]) list(list(by_row = ranks[code], by_level = ranks)))
}

# `rows` consists of runs of length `sizes`, and `group_starts` has the index where each row's group
# starts. Returns the `total` of each run, and each row's sum over `preceding` groups in its run.
compute_prefix_sums <- function(x, rows, sizes, group_starts) {
  sums <- c(0, cumsum(x$values[rows]))
  ends <- sums[c(0, cumsum(sizes)) + 1]
  preceding <- sums[group_starts] - rep(ends[-length(ends)], sizes)
  list(total = diff(ends) * x$unit, preceding = preceding * x$unit)
}

# Converts the thresholds on `encodings` to categorical splits on the factors in `schema`.
with_category_splits <- function(model, encodings, schema) {
  trees <- model$trees
  columns <- trees$feature + 1L
  for (encoding in encodings) {
    nodes <- which(columns == encoding$column)
    n_levels <- length(encoding$by_level) - 1L
    bitset_bytes <- get_bitset_bytes(n_levels)
    if (length(trees$sets) + as.numeric(bitset_bytes) * length(nodes) > .Machine$integer.max) {
      abort(
        "input", "Category bitsets of {format_values(schema$names[encoding$feature])} exceed 2^31",
        "bytes. Merge its rare levels."
      )
    }
    values <- encoding$by_level[seq_len(n_levels)]
    thresholds <- unique(trees$value[nodes])
    padding <- logical(-n_levels %% 8)
    sets <- lapply(thresholds, function(threshold) packBits(c(values >= threshold, padding)))
    trees$set[nodes] <- length(trees$sets) + bitset_bytes * (seq_along(nodes) - 1L)
    trees$sets <- c(trees$sets, unlist(sets[match(trees$value[nodes], thresholds)]))
    trees$missing_left[nodes] <- as.raw(encoding$by_level[[n_levels + 1]] < trees$value[nodes])
    trees$feature[nodes] <- encoding$feature - 1L
    trees$value[nodes] <- 0
  }
  if (!is.null(encodings)) {
    model["feature_names"] <- list(schema$names)
    model[c("features", "trees")] <- list(as_stored_features(schema), trees)
  }
  model
}
