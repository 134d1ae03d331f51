# The plots that need only the model, and shared plot helpers. User text reaches ggplot2 as data
# or as labels, never as an expression.

utils::globalVariables(".data")

plot_colours <- list(low = "#2166AC", high = "#B2182B", neutral = "#1B7837", missing = "grey60")

#' Plot a model
#'
#' Each function returns a ggplot2 object, to print or to add to. `plot()` calls one of them, or one
#' of the [plots that need data][xgb_plot_beeswarm].
#'
#' * `xgb_plot_learning()`: each metric by round, with a line for each set of `evals`, and the best
#'   round marked after early stopping. For [xgb_cv()], a band is a standard deviation of the folds
#'   on each side of their mean.
#' * `xgb_plot_importance()`: bars of [xgb_importance()].
#' * `xgb_plot_tree()`: one tree, with its root on the left.
#'
#' @param x,model A model from [xgb_train()]; for learning curves, also the result of [xgb_cv()].
#' @param type One of `"learning"`, `"importance"`, `"tree"`, `"beeswarm"`, `"dependence"`,
#'   `"waterfall"`, `"partial"` and, for a linear model, `"path"` ([xgb_plot_path()]). By
#'   default the learning curves if training had `evals`, and otherwise importance or the path.
#' @param ... Passed to the function for that `type`.
#' @param measure The column of [xgb_importance()] to show; by default, the one that it sorts by.
#' @param max_features The maximum number of features to show.
#' @param rounds,output As in [xgb_importance()].
#' @param tree The tree's number in [xgb_trees()].
#' @param max_depth The maximum depth to draw. Deeper subtrees are drawn as one node.
#' @return A ggplot2 object.
#' @examplesIf requireNamespace("ggplot2", quietly = TRUE)
#' d <- xgb_dmatrix(iris[-1], label = iris[[1]])
#' odd <- seq(1, 150, by = 2)
#' model <- xgb_train(
#'   list(max_depth = 3, nthread = 2), d[odd, ],
#'   nrounds = 100, evals = list(train = d[odd, ], test = d[-odd, ]), early_stopping_rounds = 10,
#'   verbose = 0
#' )
#' plot(model)
#' plot(model, "importance", measure = "cover")
#' xgb_plot_tree(model, tree = 2) + ggplot2::labs(title = "The second tree")
#' @export
plot.xgb_model <- function(x, type = NULL, ...) {
  model <- check_model(x, "x")
  plots <- list(
    learning = xgb_plot_learning, importance = xgb_plot_importance, tree = xgb_plot_tree,
    beeswarm = xgb_plot_beeswarm, dependence = xgb_plot_dependence,
    waterfall = xgb_plot_waterfall, partial = xgb_plot_partial, path = xgb_plot_path
  )
  default <- if (is_gblinear(model$params)) "path" else "importance"
  type <- type %||% if (has_curves(model)) "learning" else default
  draw_plot <- plots[[check_choice(type, names(plots), "type")]]
  unknown <- setdiff(...names(), c("", names(formals(draw_plot))[-1]))
  if (length(unknown) > 0 || ...length() >= length(formals(draw_plot))) {
    check_dots_empty(unknown, names(formals(draw_plot))[-1])
  }
  draw_plot(x, ...)
}

require_ggplot2 <- function() {
  if (!requireNamespace("ggplot2", quietly = TRUE)) {
    abort("param", 'Plots need the ggplot2 package. Run `install.packages("ggplot2")`.')
  }
}

new_plot <- function(data, mapping) {
  ggplot2::ggplot(data, mapping) +
    ggplot2::theme_minimal() +
    ggplot2::theme(
      panel.grid.minor = ggplot2::element_blank(), panel.spacing = ggplot2::unit(1.2, "lines")
    )
}

# A panel for each of the levels of the data's `output`, if there are several.
facet_by_output <- function(data) {
  if (nlevels(data$output) > 1) ggplot2::facet_wrap("output")
}

as_factor_inorder <- function(x) {
  factor(x, unique(x))
}

# A vertical axis with labels a unit apart, from `top` down.
scale_row_labels <- function(labels, top = -1) {
  ggplot2::scale_y_continuous(NULL, breaks = top + 1 - seq_along(labels), labels = labels)
}

format_subset_size <- function(count, total, noun) {
  if (count < total) format_message("{count} of {total} {noun}")
}

has_curves <- function(model) {
  log <- model[["evaluation_log"]]
  is.data.frame(log) && ncol(log) > 1 && nrow(log) > 0
}

#' @rdname plot.xgb_model
#' @export
xgb_plot_learning <- function(model) {
  require_ggplot2()
  is_cv <- inherits(model, "xgb_cv")
  model <- if (is_cv) unclass(model) else check_model(model, "model")
  if (!has_curves(model)) {
    abort("param", "The model has no learning curves. Train it with `evals` to record some.")
  }
  curves <- tabulate_curves(model$evaluation_log, is_cv)
  best <- model[["best_iteration"]]
  band <- ggplot2::aes(
    ymin = .data$value - .data$sd, ymax = .data$value + .data$sd, fill = .data$set
  )
  new_plot(curves, ggplot2::aes(.data$round, .data$value, colour = .data$set)) +
    list(
      if (is_cv) ggplot2::geom_ribbon(band, colour = NA, alpha = 0.2, na.rm = TRUE),
      if (!is.null(best)) ggplot2::geom_vline(xintercept = best, linetype = 2, colour = "grey40"),
      if (max(curves$round) > 1) ggplot2::geom_line(na.rm = TRUE) else ggplot2::geom_point(),
      ggplot2::facet_wrap("metric", ncol = 1, scales = "free_y", strip.position = "left"),
      ggplot2::scale_x_continuous("Round", breaks = function(limits) unique(round(pretty(limits)))),
      ggplot2::guides(colour = ggplot2::guide_legend(NULL), fill = "none"),
      ggplot2::labs(
        y = NULL,
        subtitle = if (!is.null(best)) (if (is_cv) format_best_mean else format_best)(model)
      ),
      ggplot2::theme(strip.placement = "outside")
    )
}

#' @rdname plot.xgb_model
#' @export
plot.xgb_cv <- function(x, ...) {
  if (...length() > 0) check_dots_empty(...names(), "x")
  xgb_plot_learning(x)
}

# Reshapes a log to long format. That of xgb_cv() has a mean and a standard deviation per metric.
tabulate_curves <- function(log, is_cv) {
  values <- log[seq(2, ncol(log), by = 1 + is_cv)]
  columns <- split_log_names(if (is_cv) sub("_mean$", "", names(values)) else names(values))
  data.frame(
    round = log[[1]], set = rep(as_factor_inorder(columns$set), each = nrow(log)),
    metric = rep(as_factor_inorder(columns$metric), each = nrow(log)),
    value = unlist(values, use.names = FALSE),
    sd = if (is_cv) unlist(log[seq(3, ncol(log), by = 2)], use.names = FALSE) else NA_real_
  )
}

# A column is `<set>_<metric>`, and both may hold underscores. A custom metric starts after the name
# of a set that is known from another metric, or else after the last underscore.
split_log_names <- function(columns) {
  pattern <- sprintf("_(%s)(@[^_]*)?_?$", paste(chartr("-", "_", names(metrics)), collapse = "|"))
  is_builtin <- grepl(pattern, columns)
  set <- ifelse(is_builtin, sub(pattern, "", columns), sub("_[^_]*$", "", columns))
  sets <- unique(set[is_builtin])
  for (name in sets[order(nchar(sets))]) {
    set[!is_builtin & startsWith(columns, paste0(name, "_"))] <- name
  }
  list(set = set, metric = substring(columns, nchar(set) + 2))
}

#' @rdname plot.xgb_model
#' @export
xgb_plot_importance <- function(model, measure = NULL, max_features = 20, rounds = NULL,
                                output = NULL) {
  require_ggplot2()
  table <- xgb_importance(model, rounds, output)
  if (!is_gblinear(model$params) && length(model[["terms"]]$features) > 0) {
    table <- sum_importance_by_column(table, model)
  }
  measures <- names(Filter(function(x) is.numeric(x) && !anyNA(x), table))
  measure <- check_choice(measure %||% measures[[1]], measures, "measure")
  max_features <- check_count(max_features, "max_features", 1)
  features <- unique(table$feature[order(-abs(table[[measure]]))])
  bars <- data.frame(
    feature = factor(table$feature, rev(utils::head(features, max_features))),
    value = table[[measure]], output = as_factor_inorder(table[["output"]] %||% "")
  )
  new_plot(bars[!is.na(bars$feature), ], ggplot2::aes(.data$value, .data$feature)) +
    ggplot2::geom_col(fill = plot_colours$low, width = 0.7, orientation = "y") +
    facet_by_output(bars) +
    ggplot2::labs(
      x = if (is_gblinear(model$params)) "Coefficient" else paste("Share of", measure), y = NULL,
      caption = format_subset_size(max_features, length(features), "features")
    )
}
