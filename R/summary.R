# The print() and summary() methods of a model.

format_best <- function(model) {
  log <- model$evaluation_log
  sprintf(
    "Best round: %d (%s)", model$best_iteration,
    format_metrics(log[[ncol(log)]][model$best_iteration], names(log)[[ncol(log)]])
  )
}

format_param <- function(value) {
  if (is.list(value)) {
    return(toString(sprintf("[%s]", vapply(value, format_values, ""))))
  }
  labels <- names(value)
  if (is.null(labels)) format_values(value) else toString(paste0(encodeString(labels), ": ", value))
}

#' @export
print.xgb_model <- function(x, ...) {
  model <- check_model(x, "x")
  shown <- setdiff(names(inherited_params), "objective")
  params <- model$params[intersect(shown, names(model$params))]
  changed <- !mapply(identical, params, param_defaults[names(params)])
  log <- get_eval_log(model)
  size <- sum(model[["trials"]]$members)
  writeLines(c(
    format_message(
      "<xgb_model> {model$params$objective}, {model$nrounds} round{?s},",
      "{length(model$schema$kind)} feature{?s}"
    ),
    if (!is.null(model$schema$names)) paste("Features:", format_values(model$schema$names)),
    if (!is.null(model$classes)) paste("Classes:", format_values(model$classes)),
    if (!is.null(model[["targets"]])) paste("Targets:", format_values(model$targets)),
    if (isTRUE(size > 1)) paste("An average of", size, "models (see `$trials`), the first with:"),
    if (any(changed)) {
      values <- vapply(params[changed], format_param, "")
      paste("Parameters:", paste(names(values), "=", values, collapse = "; "))
    },
    if (NCOL(log) > 1 && nrow(log) > 0) {
      paste("Last round:", format_metrics(unlist(log[nrow(log), -1]), names(log)[-1]))
    },
    if (!is.null(model$best_iteration) && NCOL(log) > 1) format_best(model)
  ))
  invisible(x)
}

#' Summarise a model
#'
#' @param object A model from [xgb_train()].
#' @param rounds As in [predict()][predict.xgb_model].
#' @param ... Must be empty.
#' @return A list of class `summary.xgb_model`, which prints after the model's heading:
#'   * `rounds`: the first and last round that are summarised.
#'   * `features`: how many there are of each kind.
#'   * `trees`: a data frame with each `tree`, its `leaves` and its `depth`; `NULL` for a linear
#'     model.
#'   * `importance`: as from [xgb_importance()].
#' @examples
#' summary(xgb_train(list(nthread = 2), xgb_dmatrix(iris[-1], iris[[1]]), nrounds = 20))
#' @export
summary.xgb_model <- function(object, rounds = NULL, ...) {
  if (...length() > 0) check_dots_empty(...names(), names(formals()))
  model <- check_model(object, "object")
  round_range <- check_rounds(rounds, model)
  structure(class = "summary.xgb_model", list(
    heading = utils::capture.output(print(object)),
    rounds = c(first = round_range[[1]] + 1, last = round_range[[2]]),
    features = c(table(model$schema$kind)),
    trees = if (!is_gblinear(model$params)) get_tree_sizes(model, round_range),
    importance = xgb_importance(object, rounds)
  ))
}

get_tree_sizes <- function(model, rounds) {
  trees <- get_valid_trees(model, rounds)
  tree_ids <- get_tree_ids(model, rounds)
  nodes <- locate_nodes(trees, tree_ids)
  # Nodes are in breadth-first order, so a tree's last node has its maximum depth.
  is_last <- !duplicated(nodes$tree, fromLast = TRUE)
  depth <- get_node_depths(trees, nodes)[is_last]
  list2DF(list(tree = tree_ids, leaves = nodes$node[is_last] %/% 2L + 1L, depth = depth))
}

#' @export
print.summary.xgb_model <- function(x, ...) {
  format_range <- function(n) {
    if (min(n) == max(n)) min(n) else sprintf("%d to %d (mean %.1f)", min(n), max(n), mean(n))
  }
  writeLines(c(
    x$heading,
    paste("Kinds of feature:", toString(paste(x$features, names(x$features)))),
    if (x$rounds[["last"]] > 0) format_message("Rounds used: {x$rounds[[1]]} to {x$rounds[[2]]}"),
    if (NROW(x$trees) > 0) {
      sprintf(
        "Trees: %d; leaves: %s; depth: %s",
        nrow(x$trees), format_range(x$trees$leaves), format_range(x$trees$depth)
      )
    },
    "", "Importance:"
  ))
  max_rows <- 10
  print(utils::head(x$importance, max_rows), digits = 3, row.names = FALSE)
  if (nrow(x$importance) > max_rows) {
    writeLines(format_message("and {nrow(x$importance) - max_rows} more: see `xgb_importance()`."))
  }
  invisible(x)
}
