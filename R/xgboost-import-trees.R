# Imports XGBoost's trees. Their nodes stay in the core (src/model/xgboost_import.h), and R handles
# only values for each tree or feature. XGBoost's rounds may differ in tree count, and are padded.

# A forest has its `trees`, as a view (see view_document()); its `nrounds`; and for each tree its
# `leaf_sizes`, `outputs` and `rounds`.
read_forest <- function(model, n_outputs) {
  trees <- get_member(model, "trees")
  check_member("trees", inherits(trees, "forest_view"))
  leaf_sizes <- trees$leaf_sizes
  check_limit(length(leaf_sizes), xgboost_limits$trees, "trees")
  check_member("size_leaf_vector", all(leaf_sizes == 1 | leaf_sizes == n_outputs))
  c(list(trees = trees, leaf_sizes = leaf_sizes), read_rounds(model, leaf_sizes, n_outputs))
}

new_forest_args <- function(forest, ...) {
  list(run = new_run_config(1), trees = forest$trees, ...)
}

# For each of `array_names`, a "ragged_array" (see format_array()) of that array of every tree.
concat_tree_arrays <- function(forest, array_names) {
  args <- new_forest_args(forest, array_names = array_names)
  arrays <- stop_on_failure(.Call(ffi_concat_tree_arrays, args))
  stats::setNames(lapply(arrays, `class<-`, "ragged_array"), names(array_names))
}

# Version 1.7 has no `iteration_indptr`, since all its rounds have the same tree count.
read_rounds <- function(model, leaf_sizes, n_outputs) {
  n <- length(leaf_sizes)
  outputs <- as_indices(get_numbers(model, "tree_info"), "tree_info")
  check_member("tree_info", length(outputs) == n && all(outputs <= n_outputs - leaf_sizes))
  starts <- as_indices(get_numbers(model, "iteration_indptr"), "iteration_indptr")
  if (length(starts) == 0) {
    n_parallel <- get_count(get_member(model, "gbtree_model_param"), "num_parallel_tree", 1)
    starts <- seq(0, n, by = max(n_parallel, 1) * n_outputs)
  }
  check_member("iteration_indptr", !is.unsorted(starts) && all(range(starts) == c(0, n)))
  nrounds <- length(starts) - 1L
  list(outputs = outputs, rounds = rep(seq_len(nrounds) - 1L, diff(starts)), nrounds = nrounds)
}

# The 0-based offsets of consecutive runs of length `sizes`.
get_offsets <- function(sizes) {
  cumsum(sizes) - sizes
}

# Validates the nodes. Returns the trees' `sizes` in reachable nodes, and for each feature its
# `split_counts`, `has_sets`, and `max_codes`: the maximum code that a split separates from higher
# codes, or -1.
scan_forest <- function(forest, n_features) {
  args <- new_forest_args(forest, n_features = n_features, max_depth = limits$depth)
  stop_on_failure(.Call(ffi_scan_import, args))
}

import_trees <- function(content, metadata) {
  forest <- content$forest
  splits <- scan_forest(forest, content$n_features)
  schema <- import_schema(content, metadata, splits)
  layout <- pad_rounds(forest, content$n_outputs)
  trees <- convert_forest(forest, splits, schema, layout)
  params <- list(
    booster = if (!is.null(forest$scales)) "dart",
    num_parallel_tree = if (layout$n_parallel > 1) layout$n_parallel,
    multi_strategy = if (layout$is_multi_output) "multi_output_tree"
  )
  booster <- list(params = params, nrounds = forest$nrounds, schema = schema, trees = trees)
  if (!is.null(forest$scales)) {
    booster$dart <- list(weights = c(forest$scales, 1)[layout$tree])
  }
  booster
}

# For each imported tree, its source `tree` in the forest; and for each element of a source tree's
# leaf vectors, the `index` of its imported tree. Rounds with fewer trees are padded with a `tree`
# past the last one, which means a zero leaf.
pad_rounds <- function(forest, n_outputs) {
  check_limit(sum(as.numeric(forest$leaf_sizes)), xgboost_limits$trees, "trees")
  tree <- rep(seq_along(forest$leaf_sizes), forest$leaf_sizes)
  output <- forest$outputs[tree] + sequence(forest$leaf_sizes) - 1
  group <- forest$rounds[tree] * n_outputs + output
  parallel_index <- integer(length(tree))
  parallel_index[order(group)] <- sequence(rle(sort(group))$lengths) - 1L
  n_parallel <- max(parallel_index, 0) + 1
  n <- forest$nrounds * n_parallel * n_outputs
  check_limit(n, xgboost_limits$trees, "trees")
  index <- (forest$rounds[tree] * n_parallel + parallel_index) * n_outputs + output + 1
  list(
    tree = replace(rep(length(forest$leaf_sizes) + 1L, n), index, tree),
    index = as.integer(index), n_parallel = n_parallel,
    is_multi_output = length(tree) > 0 && all(forest$leaf_sizes > 1)
  )
}

# The model's `trees`.
convert_forest <- function(forest, splits, schema, layout) {
  level_counts <- replace(lengths(schema$levels), schema$kind != "categorical", -1L)
  set_bytes <- sum(splits$split_counts * get_bitset_bytes(level_counts))
  check_limit(8 * set_bytes, .Machine$integer.max, "bits in categorical splits")
  check_import_memory(set_bytes, "bytes in categorical splits")
  sizes <- c(splits$sizes, 1L)[layout$tree]
  check_limit(sum(as.numeric(sizes)), xgboost_limits$values, "nodes")
  check_import_memory(sum(sizes), "nodes")
  stop_on_failure(.Call(ffi_import_trees, new_forest_args(
    forest,
    start = c(0L, cumsum(sizes)), tree_indices = layout$index - 1L, scales = forest$scales,
    level_counts = level_counts, set_bytes = set_bytes
  )))
}
