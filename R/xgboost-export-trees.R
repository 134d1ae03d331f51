# Exports a model's trees. The core converts their nodes as it encodes a document that contains a
# "tree_export" (src/model/xgboost_export.h).

# `remainder` is added to the leaves of each output's first tree.
export_trees <- function(model, remainder, options) {
  schema <- model$schema
  rounds <- check_rounds(NULL, model)
  n_outputs <- length(model$intercept)
  n_parallel <- count_round_trees(model) / n_outputs
  # XGBoost keeps a round's trees of one output together.
  dims <- c(n_outputs, n_parallel, rounds[[2]])
  tree_indices <- as.vector(aperm(array(seq_len(prod(dims)) - 1L, dims), c(2, 1, 3)))
  level_counts <- lengths(schema$levels, use.names = FALSE)
  trees <- structure(class = "tree_export", list(
    trees = get_active_trees(model, rounds), tree_indices = tree_indices,
    remainder = as.numeric(remainder), level_counts = level_counts
  ))
  scan <- stop_on_failure(.Call(ffi_scan_export, list(run = new_run_config(1), trees = trees)))
  check_overflow(scan$max_leaf)
  if (!options$round_splits) {
    check_thresholds(which(as.logical(scan$is_inexact)), scan$inexact_threshold, schema)
  }
  list(
    n_features = length(schema$kind), names = schema$names, max_magnitudes = scan$max_magnitudes,
    types = if (any(level_counts > 0)) ifelse(level_counts > 0, "c", "float"),
    forest = list(
      trees = trees, outputs = tree_indices %% n_outputs, nrounds = rounds[[2]],
      n_parallel = n_parallel
    )
  )
}

# `features` have thresholds that float32 cannot express, of which `threshold` is the first.
check_thresholds <- function(features, threshold, schema) {
  if (length(features) > 0) {
    abort(
      "model", "XGBoost's float32 cannot express some splits on {length(features)} feature{?s}:",
      "{format_values(schema$names[features] %||% features)}. One is at",
      "{threshold}. Subtract an offset or round the values, and train again; or set",
      "`round_splits = TRUE`, and XGBoost will differ on values that close to a split."
    )
  }
}

# Returns `consume(forest)`, with the `trees` of an exported forest as a view, like a file's.
# The limit on a file's values does not apply.
with_forest_view <- function(forest, consume) {
  if (inherits(forest$trees, "forest_view")) {
    return(consume(forest))
  }
  document <- new_ubjson_document(list(gradient_booster = forest["trees"]))
  consume_decoded <- function(decoded) consume(replace(forest, "trees", decoded$gradient_booster))
  view_document(consume_decoded, document = document, max_values = .Machine$integer.max)
}

encode_trees <- function(forest, n_features, format) {
  if (format == "ubj") {
    return(forest$trees)
  }
  array_names <- c(
    "base_weights", "default_left", "left_children", "loss_changes", "parents", "right_children",
    "split_conditions", "split_indices", "split_type", "sum_hessian", "categories",
    "categories_nodes", "categories_segments", "categories_sizes"
  )
  arrays <- with_forest_view(forest, function(forest) {
    concat_tree_arrays(forest, stats::setNames(nm = array_names))
  })
  sizes <- arrays$left_children$lengths
  counts <- list(num_deleted = 0, num_feature = n_features, num_nodes = sizes, size_leaf_vector = 1)
  tree_param <- lapply(counts, function(x) sprintf("%.0f", rep_len(x, length(sizes))))
  format_array(c(arrays, list(id = seq_along(sizes) - 1L, tree_param = tree_param)))
}
