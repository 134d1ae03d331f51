# Reading and editing a model's node arrays, `model$trees`.

# The fields of the trees that predictions depend on.
get_predict_fields <- function(trees) {
  check_node_fields(trees, c("feature", "left", "value", "set", "missing_left"))
  trees[c("start", "feature", "left", "value", "set", "missing_left", "sets")]
}

# check_model() has checked their types.
check_node_fields <- function(trees, fields) {
  for (field in fields[lengths(trees[fields]) != length(trees$feature)]) {
    abort("model", "The model is corrupt: `trees${field}` must have a value for each node.")
  }
}

# The bytes of `trees$sets` that a split on a feature with `n_levels` occupies.
get_bitset_bytes <- function(n_levels) {
  (n_levels + 7L) %/% 8L
}

check_tree_weights <- function(trees) {
  start <- get_predict_fields(trees)$start
  n_nodes <- length(trees$feature)
  is_valid <- is.double(trees[["weight"]]) && length(trees$weight) == n_nodes &&
    isFALSE(is.unsorted(start)) && identical(range(start), c(0L, n_nodes))
  if (!is_valid) {
    abort("model", "The model is corrupt: `trees` has a field of the wrong type or length.")
  }
}

# Makes the current leaf values those that scale_leaves() multiplies.
reset_unscaled_leaves <- function(trees) {
  leaves <- which(trees$feature < 0)
  trees$weight[leaves] <- trees$value[leaves]
  trees
}

# Sets the leaf values of the first `length(weights)` trees to their weighted, quantized values.
scale_leaves <- function(trees, weights, quantum) {
  n_nodes <- diff(trees$start[seq_len(length(weights) + 1)])
  leaves <- which(trees$feature[seq_len(sum(n_nodes))] < 0)
  values <- trees$weight[leaves] * rep(weights, n_nodes)[leaves]
  trees$value[leaves] <- quantize_values(values, quantum)
  trees
}

divide_leaves <- function(trees, divisor) {
  is_leaf <- trees$feature < 0
  trees$value[is_leaf] <- trees$value[is_leaf] / divisor
  trees$weight <- trees$weight / divisor
  trees
}

concat_trees <- function(old, new) {
  new$start <- new$start[-1] + length(old$feature)
  new$set[new$set >= 0] <- new$set[new$set >= 0] + length(old$sets)
  Map(c, old[names(new)], new)
}

# `tree_ids` are consecutive trees, counted from 1.
slice_trees <- function(trees, tree_ids, schema) {
  sizes <- trees$start[tree_ids + 1] - trees$start[tree_ids]
  nodes <- sequence(sizes, trees$start[tree_ids] + 1L)
  by_node <- setdiff(intersect(names(trees), names(field_types$trees)), c("start", "sets"))
  trees[by_node] <- lapply(trees[by_node], `[`, nodes)
  trees$start <- c(0L, cumsum(sizes))
  splits <- which(trees$feature >= 0 & trees$set >= 0)
  widths <- get_bitset_bytes(lengths(schema$levels)[trees$feature[splits] + 1])
  if (anyNA(widths) || any(trees$set[splits] > length(trees$sets) - widths)) {
    abort("model", "`model` is corrupt: a split has no feature, or no set of levels.")
  }
  trees$sets <- trees$sets[sequence(widths, trees$set[splits] + 1L)]
  trees$set[splits] <- get_offsets(widths)
  trees
}

# Recodes the bitsets of factors that have gained levels. New levels follow the missing direction.
relevel_trees <- function(trees, old, new) {
  extended <- which(old$kind == "categorical" & lengths(old$levels) != lengths(new$levels))
  nodes <- which(trees$feature >= 0 & trees$set >= 0)
  features <- trees$feature[nodes] + 1L
  if (!any(features %in% extended)) {
    return(trees)
  }
  widths <- get_bitset_bytes(lengths(new$levels)[features])
  starts <- get_offsets(widths)
  sets <- raw(sum(widths))
  is_extended <- seq_along(old$kind) %in% extended
  for (splits in split(seq_along(features), features)) {
    j <- features[[splits[[1]]]]
    old_width <- get_bitset_bytes(length(old$levels[[j]]))
    bytes <- trees$sets[outer(seq_len(old_width), trees$set[nodes[splits]], `+`)]
    if (is_extended[[j]]) {
      missing_right <- trees$missing_left[nodes[splits]] == 0
      bytes <- relevel_bits(bytes, match_old_levels(old, new, j), missing_right)
    }
    sets[outer(seq_len(widths[[splits[[1]]]]), starts[splits], `+`)] <- bytes
  }
  trees$set[nodes] <- starts
  trees$sets <- sets
  trees
}

# `bytes` holds several bitsets of one factor; `origin` is each new level's old index, or NA.
relevel_bits <- function(bytes, origin, missing_right) {
  n_sets <- length(missing_right)
  bits <- matrix(as.logical(rawToBits(bytes)), ncol = n_sets)[origin, , drop = FALSE]
  bits[is.na(origin), ] <- rep(missing_right, each = sum(is.na(origin)))
  packBits(rbind(bits, matrix(FALSE, -length(origin) %% 8, n_sets)))
}
