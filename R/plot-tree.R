# Plots one tree, from left to right so that long split conditions fit.

#' @rdname plot.xgb_model
#' @export
xgb_plot_tree <- function(model, tree = 1, max_depth = 4) {
  require_ggplot2()
  model <- check_model(model, "model")
  check_tree_model(model, "`xgb_plot_tree()`")
  n_trees <- model$nrounds * count_round_trees(model)
  if (check_count(tree, "tree", 1) > n_trees) {
    abort("param", "`tree` is {tree}, but the model has {n_trees} tree{?s}.")
  }
  rounds <- c(0, max(get_default_rounds(model), ceiling(tree / count_round_trees(model))))
  all_nodes <- tabulate_trees(model, get_valid_trees(model, rounds), as.integer(tree))
  nodes <- lay_out_tree(all_nodes, check_count(max_depth, "max_depth", 1))
  edges <- make_tree_edges(nodes)
  fills <- c(split = "grey95", positive = "#FDDBC7", negative = "#D1E5F0", collapsed = "white")
  ggplot2::ggplot(nodes, ggplot2::aes(.data$depth, .data$y)) +
    ggplot2::geom_path(ggplot2::aes(group = .data$child), edges$paths, colour = "grey55") +
    ggplot2::geom_text(
      ggplot2::aes(label = .data$label, vjust = .data$vjust), edges$labels,
      hjust = 0, size = 2.5, colour = "grey35"
    ) +
    ggplot2::geom_label(
      ggplot2::aes(label = .data$label, fill = .data$role),
      hjust = 0, size = 2.9, lineheight = 0.95
    ) +
    ggplot2::scale_fill_manual(values = fills, guide = "none") +
    ggplot2::expand_limits(x = max(nodes$depth) + 0.6, y = range(nodes$y) + c(-0.3, 0.3)) +
    ggplot2::labs(subtitle = paste0(
      format_message("Tree {tree}, round {nodes$round[[1]]}"),
      if (!is.null(nodes$output)) paste0(", output ", nodes$output[[1]])
    )) +
    ggplot2::theme_void() +
    ggplot2::theme(plot.margin = ggplot2::margin(6, 6, 6, 6))
}

# The nodes down to `max_depth`, which are the first rows, with their `y`, `role` and `label`.
# Terminal nodes are a unit apart with "yes" on top, and a split is midway between its children.
lay_out_tree <- function(nodes, max_depth) {
  leaf_counts <- rep(1, nrow(nodes))
  for (i in rev(which(!is.na(nodes$yes)))) {
    leaf_counts[[i]] <- sum(leaf_counts[c(nodes$yes[[i]], nodes$no[[i]]) + 1])
  }
  nodes <- nodes[nodes$depth <= max_depth, ]
  role <- ifelse(nodes$depth < max_depth, "split", "collapsed")
  role[is.na(nodes$yes)] <- ifelse(nodes$value[is.na(nodes$yes)] > 0, "positive", "negative")
  y <- numeric(nrow(nodes))
  stack <- 1
  while (length(stack) > 0) {
    i <- stack[[1]]
    stack <- c(if (role[[i]] == "split") c(nodes$yes[[i]], nodes$no[[i]]) + 1, stack[-1])
    if (role[[i]] != "split") y[[i]] <- min(y) - 1
  }
  for (i in rev(which(role == "split"))) {
    y[[i]] <- (y[[nodes$yes[[i]] + 1]] + y[[nodes$no[[i]] + 1]]) / 2
  }
  label <- sprintf("%+.3g", nodes$value)
  label[role == "collapsed"] <- sprintf("%.0f leaves", leaf_counts[which(role == "collapsed")])
  label[role == "split"] <- vapply(which(role == "split"), function(i) {
    condition <- abbreviate_split(nodes$split[[i]], nodes$levels[[i]])
    paste(c(nodes$feature[[i]], condition), collapse = "\n")
  }, "")
  nodes[c("y", "role", "label")] <- list(y, role, label)
  nodes
}

# Wraps a split condition to about two lines. A long list keeps the levels that fit on the first.
abbreviate_split <- function(split, levels, width = 13) {
  lines <- strwrap(split, width + 1)
  if (length(lines) <= 2 || length(levels) < 2 || !startsWith(split, "in ")) {
    return(lines)
  }
  shown <- levels[seq_len(max(sum(cumsum(nchar(levels) + 2) < width), 1))]
  c(format_levels(shown, "categorical"), paste("and", length(levels) - length(shown), "more"))
}

# A path with two corners from each split to each child, and its label.
make_tree_edges <- function(nodes) {
  parent <- rep(which(nodes$role == "split"), each = 2)
  is_yes <- seq_along(parent) %% 2 == 1
  child <- as.integer(ifelse(is_yes, nodes$yes[parent], nodes$no[parent]))
  from <- nodes[parent, ]
  to <- nodes[child + 1, ]
  fork <- from$depth + 0.7
  list(
    paths = data.frame(
      child = rep(child, each = 4), depth = c(rbind(from$depth, fork, fork, to$depth)),
      y = c(rbind(from$y, from$y, to$y, to$y))
    ),
    labels = data.frame(
      depth = fork + 0.02, y = to$y, vjust = ifelse(is_yes, -0.4, 1.4),
      label = paste0(ifelse(is_yes, "yes", "no"), ifelse(child == from$missing, ", NA", ""))
    )
  )
}
