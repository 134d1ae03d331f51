# Feature importance, from the splits of a model's trees.

#' Rank a model's features
#'
#' Sums each feature's splits, in the rounds that [predict()][predict.xgb_model] uses. These values
#' come from training, and favour features with many distinct values; to measure the effect of
#' features on given data, use [contributions][xgb_explain].
#'
#' @param model A model from [xgb_train()].
#' @param rounds As in [predict()][predict.xgb_model].
#' @param output With several outputs, the names of those to count, or their positions from 1.
#'   By default, all.
#' @return A data frame with a row for every feature, the most important first. A feature that no
#'   tree uses has zeros. The columns after `feature` are fractions of a total:
#'   * `gain`: of the loss reduction of all splits.
#'   * `cover`: of the hessian sums of all splits, which for squared error count rows.
#'   * `frequency`: of the number of splits.
#'
#'   Gain and cover are `NA` if they were not in the file that the model was loaded from.
#'
#'   A linear model has a row for each term and `output` instead, with its coefficient as `weight`.
#'   Their sizes can be compared only if the features have the same scale.
#' @seealso [xgb_plot_importance()]
#' @examples
#' model <- xgb_train(list(nthread = 2), xgb_dmatrix(iris[-1], iris[[1]]), nrounds = 20)
#' xgb_importance(model)
#' @export
xgb_importance <- function(model, rounds = NULL, output = NULL) {
  model <- check_model(model, "model")
  rounds <- check_rounds(rounds, model)
  outputs <- select_labels(output, get_output_labels(model), "output")
  if (is_gblinear(model$params)) {
    table <- get_linear_importance(model, rounds)
    labels <- get_output_labels(model)
    is_selected <- (table[["output"]] %||% labels) %in% labels[outputs]
    return(list2DF(lapply(table, `[`, is_selected)))
  }
  trees <- get_valid_trees(model, rounds)
  tree_ids <- get_tree_ids(model, rounds)
  is_selected <- ((tree_ids - 1) %% length(model$intercept) + 1) %in% outputs
  nodes <- locate_nodes(trees, tree_ids[is_selected])$index
  nodes <- nodes[trees$feature[nodes] >= 0]
  names <- get_feature_names(model)
  sum_fractions <- function(x) {
    sums <- numeric(length(names))
    sums[unique(trees$feature[nodes]) + 1] <- rowsum(x, trees$feature[nodes], reorder = FALSE)
    if (isTRUE(sum(sums) == 0)) sums else sums / sum(sums)
  }
  table <- list(
    feature = names, gain = sum_fractions(trees$gain[nodes]),
    cover = sum_fractions(trees$cover[nodes]), frequency = sum_fractions(rep(1, length(nodes)))
  )
  list2DF(lapply(table, `[`, order(-table$gain, -table$frequency)))
}

# As match_labels(), without duplicates. NULL selects all `labels`.
select_labels <- function(x, labels, arg) {
  if (is.null(x)) seq_along(labels) else unique(match_labels(x, labels, arg))
}

# The indices in `labels` of `x`, which holds names or positions.
match_labels <- function(x, labels, arg) {
  indices <- if (is.character(x) || is.factor(x)) {
    match(as_utf8(as.character(x)), labels)
  } else if (is.numeric(x)) {
    match(x, seq_along(labels))
  }
  if (length(indices) == 0 || anyNA(indices)) {
    x <- if (length(indices) > 0) x[is.na(indices)][[1]] else x
    abort(
      "param", "`{arg}` must be among {format_values(labels)}, or a position up to",
      "{length(labels)}, not {format_values(x)}.{if (is_string(x)) suggest_name(x, labels) else ''}"
    )
  }
  indices
}
