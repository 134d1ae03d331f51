# A model's trees as a table.

#' List a model's trees
#'
#' @param model A model of trees from [xgb_train()].
#' @param rounds As in [predict()][predict.xgb_model]: by default, the rounds that it uses.
#' @return A data frame with a row for each node:
#'   * `tree`, counted from 1, and its `round`. With several outputs, the `output` that it adds to.
#'   * `node`: counted from 0 in each tree, breadth first, as `predict(type = "leaf")` gives it.
#'     `depth` is 0 at the root.
#'   * `feature`, and `split`: its condition as text, such as `"< 2024-03-16"` or `"in ash, oak"`.
#'     Both are `NA` for a leaf.
#'   * `threshold`: for a number, date, time or duration. Rows with `value < threshold` go to `yes`.
#'   * `date`, `time` and `levels`, each only if the model has such a feature: the threshold as a
#'     `Date` or as a `POSIXct` in UTC, and a list of the labels that go to `yes`.
#'   * `yes`, `no` and `missing`: the next node if the condition is true, false or undefined.
#'   * `gain`: the loss reduction of the split. `cover`: the sum of the node's hessians.
#'   * `value`: what a leaf adds to the margin.
#' @seealso [xgb_plot_tree()] draws one.
#' @examples
#' d <- xgb_dmatrix(iris[c("Species", "Petal.Width")], label = iris$Petal.Length)
#' xgb_trees(xgb_train(list(max_depth = 2, nthread = 2), d, nrounds = 1))
#' @export
xgb_trees <- function(model, rounds = NULL) {
  model <- check_model(model, "model")
  check_tree_model(model, "`xgb_trees()`")
  rounds <- check_rounds(rounds, model)
  tabulate_trees(model, get_valid_trees(model, rounds), get_tree_ids(model, rounds))
}

# The trees of `rounds`, after the core has validated them as it does for prediction.
get_valid_trees <- function(model, rounds) {
  trees <- get_active_trees(model, rounds)
  columns <- rep(list(logical()), length(model$schema$kind))
  frame <- list(columns = columns, n_rows = 0L, n_columns = length(columns))
  options <- list(rounds = rounds, device = "cpu", nthread = 1)
  input <- encode_frame(frame, model$schema, "model")
  explain_input(model, input, NULL, "leaf", options, get_explain_dimnames(model, "leaf", rounds))
  check_node_fields(trees, c("gain", "cover"))
  trees
}

# For each node of the trees `tree_ids`: its `tree`, its 0-based `node` number in that tree, and its
# `index` in the node arrays of `trees`.
locate_nodes <- function(trees, tree_ids) {
  sizes <- trees$start[tree_ids + 1L] - trees$start[tree_ids]
  node <- sequence(sizes, from = 0L)
  tree <- rep(tree_ids, sizes)
  list(tree = tree, node = node, index = trees$start[tree] + node + 1L)
}

get_node_depths <- function(trees, nodes) {
  depth <- integer(length(nodes$index))
  level <- which(nodes$node == 0)
  while (length(level <- level[trees$feature[nodes$index[level]] >= 0]) > 0) {
    child_depth <- depth[[level[[1]]]] + 1L
    left <- level - nodes$node[level] + trees$left[nodes$index[level]]
    level <- c(left, left + 1L)
    depth[level] <- child_depth
  }
  depth
}

tabulate_trees <- function(model, trees, tree_ids) {
  nodes <- locate_nodes(trees, tree_ids)
  index <- nodes$index
  is_leaf <- trees$feature[index] < 0
  mask_leaves <- function(x) replace(x, is_leaf, NA)
  feature <- mask_leaves(trees$feature[index] + 1L)
  left <- mask_leaves(trees$left[index])
  # Values below a threshold go left, and levels in a bitset go right.
  is_categorical <- trees$set[index] >= 0
  outputs <- get_output_labels(model)
  round <- (nodes$tree - 1L) %/% as.integer(count_round_trees(model)) + 1L
  list2DF(c(
    list(tree = nodes$tree, round = round),
    if (length(outputs) > 1) list(output = outputs[(nodes$tree - 1L) %% length(outputs) + 1L]),
    list(node = nodes$node, depth = get_node_depths(trees, nodes)),
    list(feature = get_feature_names(model)[feature]),
    describe_splits(model$schema, trees, index, feature),
    list(
      yes = left + is_categorical, no = left + !is_categorical,
      missing = left + (trees$missing_left[index] == 0), gain = mask_leaves(trees$gain[index]),
      cover = trees$cover[index], value = replace(trees$value[index], !is_leaf, NA)
    )
  ))
}

# The columns that describe split conditions. `feature` is 1-based, and NA at leaves.
describe_splits <- function(schema, trees, index, feature) {
  kind <- schema$kind[feature]
  is_labelled <- kind %in% labelled_kinds
  threshold <- replace(trees$value[index], is.na(kind) | is_labelled, NA)
  split <- rep(NA_character_, length(index))
  levels <- vector("list", length(index))
  for (rows in split(seq_along(index), feature)) {
    j <- feature[[rows[[1]]]]
    if (is_labelled[[rows[[1]]]]) {
      levels[rows] <- get_split_levels(schema$levels[[j]], trees, index[rows])
      split[rows] <- vapply(levels[rows], format_levels, "", schema$kind[[j]])
    } else {
      cuts <- unique(threshold[rows])
      shown <- format_thresholds(cuts, schema$kind[[j]], schema$unit[[j]])
      split[rows] <- shown[match(threshold[rows], cuts)]
    }
  }
  # If no value meets the condition, the split only separates missing values from the rest.
  empty <- which(is_labelled & lengths(levels) == 0 | threshold == -Inf)
  is_missing_yes <- (trees$missing_left[index[empty]] != 0) != (trees$set[index[empty]] >= 0)
  split[empty] <- ifelse(is_missing_yes, "is missing", "never")
  get_thresholds <- function(target_kind) replace(threshold, !kind %in% target_kind, NA)
  c(
    list(split = split, threshold = threshold),
    if ("date" %in% schema$kind) list(date = .Date(ceiling(get_thresholds("date")))),
    if ("time" %in% schema$kind) list(time = .POSIXct(get_thresholds("time"), "UTC")),
    if (any(schema$kind %in% labelled_kinds)) list(levels = I(levels))
  )
}

get_split_levels <- function(labels, trees, index) {
  bytes <- seq_len(get_bitset_bytes(length(labels)))
  lapply(index, function(i) {
    if (trees$set[[i]] < 0) {
      return(labels[seq_along(labels) - 1 < trees$value[[i]]])
    }
    labels[rawToBits(trees$sets[trees$set[[i]] + bytes])[seq_along(labels)] == 1]
  })
}

format_levels <- function(labels, kind, max_levels = 10) {
  n <- length(labels)
  if (kind == "ordered") {
    return(paste("<=", labels[max(n, 1)]))
  }
  shown <- paste(labels[seq_len(min(n, max_levels))], collapse = ", ")
  paste0("in ", shown, if (n > max_levels) sprintf(" and %d more", n - max_levels))
}

# The integer part is always shown in full, since IDs and timestamps differ in their last digits.
format_thresholds <- function(x, kind, unit) {
  shown <- switch(kind,
    date = format(.Date(ceiling(x))),
    time = paste(sub("[.]?0*$", "", format(.POSIXct(x, "UTC"), "%Y-%m-%d %H:%M:%OS6")), "UTC"),
    sprintf(ifelse(abs(x) < 1e5, "%.7g", "%.15g"), x)
  )
  paste0("< ", shown, if (kind == "duration") paste0(" ", unit))
}
