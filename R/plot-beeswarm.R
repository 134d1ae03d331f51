# Plots of feature contributions: beeswarm, dependence and waterfall.

#' Plot the effects of features on predictions
#'
#' Each function returns a ggplot2 object, with a panel for each output of a model that has several.
#' The first three draw [contributions][xgb_explain], which are on the scale of the margin.
#'
#' * `xgb_plot_beeswarm()`: a point for each row and feature, with the features that contribute
#'   most on top. Colour is the rank of the row's value. An unordered factor has no ranks, so its
#'   levels are written above their mean contributions, unless the labels overlap.
#' * `xgb_plot_dependence()`: one feature's contribution against its value. Rows with a missing
#'   number are ticks on the left edge.
#' * `xgb_plot_waterfall()`: how one row's contributions lead from the expected margin to its own.
#' * `xgb_plot_partial()`: partial dependence, the mean prediction when all rows are given the same
#'   value of one feature. The values are quantiles of the data. If some rows have a missing number,
#'   a dashed line is the mean when all do.
#'
#' An axis of levels shows the 30 most frequent.
#'
#' For a model with formula terms, plots show the columns of `newdata`. Partial dependence evaluates
#' every term and offset that reads the column again, and a term's contribution is divided equally
#' among the columns that it reads. Name a term as `feature` to plot that term alone.
#'
#' @param model A model from [xgb_train()].
#' @param newdata Rows, as for [predict()][predict.xgb_model] but not in batches. A waterfall takes
#'   one row.
#' @param feature The name of a column or term, or a feature's position.
#' @param colour Another feature to colour the points by, which shows their interaction.
#' @param max_features The maximum number of features to show. A waterfall sums the rest in one bar.
#' @param max_rows The maximum number of rows to use, evenly spaced in `newdata`.
#' @param n_values The maximum number of grid values for a number, date or time.
#' @param scale `"response"`, which for classes is their probability, or `"margin"`.
#' @param output The names of the outputs to show, or their positions from 1. By default, all.
#' @param rounds,base_margin,device,nthread As in [predict()][predict.xgb_model].
#' @return A ggplot2 object.
#' @seealso [plot.xgb_model()] for the plots that need no data.
#' @examplesIf requireNamespace("ggplot2", quietly = TRUE)
#' model <- xgb_train(list(nthread = 2), xgb_dmatrix(iris[-1], iris[[1]]), nrounds = 20)
#' xgb_plot_beeswarm(model, iris)
#' xgb_plot_dependence(model, iris, "Petal.Length", colour = "Species")
#' xgb_plot_waterfall(model, iris[60, ])
#' xgb_plot_partial(model, iris, "Species")
#' @export
xgb_plot_beeswarm <- function(model, newdata, max_features = 15, max_rows = 2000, output = NULL,
                              rounds = NULL, base_margin = NULL, device = "auto", nthread = NULL) {
  max_features <- check_count(max_features, "max_features", 1)
  shap <- compute_plot_shap(model, newdata, max_rows, output, rounds, base_margin, device, nthread)
  shown <- utils::head(shap$ranked, max_features)
  points <- do.call(rbind, Map(shown, seq_along(shown), f = function(j, position) {
    x <- get_feature_values(shap$rows, j)
    is_level <- shap$rows$schema$kind[[j]] == "categorical"
    points <- get_feature_shap(shap, j)
    points$position <- position
    points$level <- if (is_level) as.character(x) else NA_character_
    points$rank <- if (is_level) NA_real_ else scale_ranks(x)
    points
  }))
  jitter <- compute_jitter(points$contribution, points[c("position", "output")])
  points$y <- jitter * 0.3 - points$position
  rank_points <- points[is.na(points$level), ]
  level_points <- points[!is.na(points$level), ]
  new_plot(points, ggplot2::aes(.data$contribution, .data$y)) +
    ggplot2::geom_vline(xintercept = 0, colour = "grey60") +
    ggplot2::geom_point(ggplot2::aes(colour = .data$rank), rank_points, size = 1) +
    ggplot2::geom_point(data = level_points, colour = plot_colours$neutral, size = 1) +
    annotate_levels(level_points) +
    scale_value_colours(name = "Value", limits = 0:1, breaks = 0:1, labels = c("Low", "High")) +
    scale_row_labels(get_feature_names(shap$rows)[shown]) +
    facet_by_output(points) +
    ggplot2::labs(x = "Contribution to the margin", caption = format_sample_size(shap$rows))
}

# Returns the `rows` to plot, their contributions as `values` [row, column, output], the `outputs`,
# and the user's columns `ranked` by mean absolute contribution.
compute_plot_shap <- function(object, newdata, max_rows, output, rounds, base_margin, device,
                              nthread) {
  require_ggplot2()
  model <- check_model(object, "model")
  outputs <- select_labels(output, get_output_labels(model), "output")
  rows <- sample_plot_rows(model, newdata, base_margin, max_rows)
  values <- predict_rows(object, rows, "contrib", rounds, device = device, nthread = nthread)
  dim(values) <- c(dim(values)[1:2], length(model$intercept))
  values <- add_column_contributions(values[, , outputs, drop = FALSE], rows)
  columns <- sort(unique(unlist(rows$sources)))
  list(
    rows = rows, values = values, outputs = as_factor_inorder(get_output_labels(model)[outputs]),
    ranked = columns[order(-rowSums(colMeans(abs(values)))[columns])]
  )
}

get_feature_shap <- function(shap, j) {
  data.frame(
    contribution = c(shap$values[, j, ]), output = rep(shap$outputs, each = nrow(shap$values))
  )
}

scale_value_colours <- function(...) {
  colours <- c(plot_colours$low, "#9970AB", plot_colours$high)
  ggplot2::scale_colour_gradientn(colours = colours, na.value = plot_colours$missing, ...)
}

# From 0 for the lowest value to 1 for the highest, however many rows share them.
scale_ranks <- function(x) {
  ranks <- rank(as.numeric(x), na.last = "keep")
  bounds <- range(sort(ranks), if (all(is.na(ranks))) 0)
  if (bounds[[1]] < bounds[[2]]) (ranks - bounds[[1]]) / diff(bounds) else ranks * 0 + 0.5
}

# Offsets in [-1, 1], whose range within each group increases with the density of `x`.
compute_jitter <- function(x, groups) {
  bin <- floor(100 * (x - min(x)) / max(diff(range(x)), .Machine$double.xmin))
  stats::ave(bin, groups, FUN = function(bin) {
    bin_count <- stats::ave(bin, bin, FUN = length) - 1
    uniform <- get_quasirandom(stats::ave(bin, bin, FUN = seq_along) + 3 * bin)
    (2 * uniform - 1) * sqrt(bin_count / max(bin_count, 1))
  })
}

# Where labels overlap, the level with the largest total absolute contribution is shown.
annotate_levels <- function(points) {
  if (nrow(points) == 0) {
    return(NULL)
  }
  groups <- points[c("position", "output", "level")]
  points$contribution <- stats::ave(points$contribution, groups)
  points$size <- stats::ave(points$contribution, groups, FUN = function(x) sum(abs(x)))
  means <- points[!duplicated(groups), ]
  ggplot2::geom_text(
    ggplot2::aes(y = 0.42 - .data$position, label = paste("", .data$level, "")),
    means[order(-means$size), ],
    size = 2.7, colour = plot_colours$neutral, check_overlap = TRUE
  )
}

#' @rdname xgb_plot_beeswarm
#' @export
xgb_plot_dependence <- function(model, newdata, feature, colour = NULL, max_rows = 2000,
                                output = NULL, rounds = NULL, base_margin = NULL, device = "auto",
                                nthread = NULL) {
  shap <- compute_plot_shap(model, newdata, max_rows, output, rounds, base_margin, device, nthread)
  j <- check_feature(feature, shap$rows)
  if (j > length(shap$rows$sources) && !j %in% shap$ranked) {
    abort(
      "param", "Only the offset reads {format_values(feature)}, so it has no contributions. Use",
      "`xgb_plot_partial()`."
    )
  }
  x <- get_feature_values(shap$rows, j)
  axis <- if (is.factor(x)) make_level_axis(x)
  points <- get_feature_shap(shap, j)
  points$x <- rep(axis$position %||% x, length(shap$outputs))
  if (!is.null(axis)) {
    points$x <- points$x + compute_jitter(points$contribution, points[c("x", "output")]) * 0.35
  }
  colour_layers <- list(ggplot2::aes(colour = I(plot_colours$low)))
  if (!is.null(colour)) {
    colour_index <- check_feature(colour, shap$rows, "colour")
    colour_mapping <- as_colour_mapping(get_feature_values(shap$rows, colour_index))
    points$colour <- rep(colour_mapping$values, length(shap$outputs))
    colour_layers <- list(
      ggplot2::aes(colour = .data$colour), colour_mapping$scale,
      ggplot2::labs(colour = format_feature(shap$rows, colour_index))
    )
  }
  na_points <- points[is.na(points$x), ]
  new_plot(points, ggplot2::aes(y = .data$contribution)) +
    ggplot2::geom_hline(yintercept = 0, colour = "grey60") +
    ggplot2::geom_point(ggplot2::aes(.data$x), size = 1.2, alpha = 0.7, na.rm = TRUE) +
    list(if (nrow(na_points) > 0) ggplot2::geom_rug(data = na_points, sides = "l", alpha = 0.5)) +
    colour_layers +
    scale_level_axis(axis$labels) +
    facet_by_output(points) +
    ggplot2::labs(
      x = format_feature(shap$rows, j), y = "Contribution to the margin",
      caption = join_captions(
        if (nrow(na_points) > 0) "Ticks: missing values", format_sample_size(shap$rows)
      )
    )
}

# A feature's `values` to colour by, and their `scale`.
as_colour_mapping <- function(x) {
  if (is.factor(x)) {
    axis <- make_level_axis(x, max_levels = 8)
    values <- factor(axis$position, seq_along(axis$labels))
    return(list(values = values, scale = ggplot2::scale_colour_discrete(labels = axis$labels)))
  }
  # Dates and times get breaks at round calendar values.
  scale <- if (is.object(x) && any(is.finite(x))) {
    breaks <- pretty(x[is.finite(x)], 3)
    scale_value_colours(breaks = as.numeric(breaks), labels = format(breaks))
  }
  list(values = as.numeric(x), scale = scale %||% scale_value_colours())
}

scale_level_axis <- function(labels) {
  if (!is.null(labels)) {
    ggplot2::scale_x_continuous(
      breaks = seq_along(labels), labels = labels, limits = c(0.5, length(labels) + 0.5),
      guide = ggplot2::guide_axis(angle = if (sum(nchar(labels) + 2) > 40) 45 else 0)
    )
  }
}

join_captions <- function(...) {
  if (length(c(...)) > 0) paste(c(...), collapse = ". ")
}

#' @rdname xgb_plot_beeswarm
#' @export
xgb_plot_waterfall <- function(model, newdata, max_features = 10, output = NULL, rounds = NULL,
                               base_margin = NULL, device = "auto", nthread = NULL) {
  max_features <- check_count(max_features, "max_features", 1)
  shap <- compute_plot_shap(model, newdata, 1, output, rounds, base_margin, device, nthread)
  if (shap$rows$total_rows > 1) {
    abort("input", "A waterfall requires one row, but `newdata` has {shap$rows$total_rows}.")
  }
  if (!all(is.finite(shap$rows$margin))) {
    abort("input", "A waterfall requires a finite offset, not {format_values(shap$rows$margin)}.")
  }
  shown <- utils::head(shap$ranked, max_features)
  remaining <- setdiff(shap$ranked, shown)
  labels <- c(
    vapply(shown, function(j) {
      paste(format_feature(shap$rows, j), "=", format_scalar(get_feature_values(shap$rows, j)))
    }, ""),
    if (length(remaining) > 0) format_message("{length(remaining)} other feature{?s}")
  )
  bars <- do.call(rbind, lapply(seq_along(shap$outputs), function(k) {
    values <- shap$values[1, , k]
    step <- c(values[shown], if (length(remaining) > 0) sum(values[remaining]))
    to <- values[[length(values)]] + rev(cumsum(rev(step)))
    data.frame(y = -seq_along(step), step, from = to - step, to, output = shap$outputs[[k]])
  }))
  top <- bars[bars$y == -1, ]
  bottom <- bars[bars$y == -length(labels), ]
  totals <- data.frame(
    to = c(top$to, bottom$from), y = c(top$y + 1, bottom$y - 1), output = rep(shap$outputs, 2)
  )
  total_labels <- cbind(totals, label = vapply(totals$to, format_scalar, ""))
  new_plot(bars, ggplot2::aes(.data$to, .data$y)) +
    ggplot2::geom_linerange(
      ggplot2::aes(ymin = .data$y, ymax = .data$y + 1),
      rbind(bars[names(totals)], totals[totals$y < 0, ]),
      colour = "grey55"
    ) +
    ggplot2::geom_tile(
      ggplot2::aes(.data$to - .data$step / 2, width = abs(.data$step), fill = .data$step > 0),
      height = 0.65
    ) +
    ggplot2::geom_text(
      ggplot2::aes(pmax(.data$from, .data$to), label = sprintf(" %+.3g", .data$step)),
      hjust = 0, size = 3
    ) +
    ggplot2::geom_label(ggplot2::aes(label = .data$label), total_labels, size = 3) +
    ggplot2::scale_fill_manual(
      values = c(`FALSE` = plot_colours$low, `TRUE` = plot_colours$high), guide = "none"
    ) +
    ggplot2::scale_x_continuous("Margin", expand = ggplot2::expansion(c(0.12, 0.2))) +
    scale_row_labels(c("This row", labels, "Expected"), top = 0) +
    ggplot2::coord_cartesian(clip = "off") +
    facet_by_output(bars)
}

format_scalar <- function(x) {
  if (is.na(x)) {
    return("missing")
  }
  if (inherits(x, "POSIXct")) format(x, usetz = TRUE) else format(x, digits = 4, scientific = 5)
}
