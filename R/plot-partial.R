# Partial dependence: the mean prediction when all rows share one value of a feature.

#' @rdname xgb_plot_beeswarm
#' @export
xgb_plot_partial <- function(model, newdata, feature, scale = "response", n_values = 40,
                             max_rows = 1000, output = NULL, rounds = NULL, base_margin = NULL,
                             device = "auto", nthread = NULL) {
  require_ggplot2()
  object <- model
  model <- check_model(object, "model")
  outputs <- select_labels(output, get_output_labels(model), "output")
  type <- check_choice(scale, c("response", "margin"), "scale")
  if (type == "response" && model$params$objective == "multi:softmax") type <- "prob"
  rows <- sample_plot_rows(model, newdata, base_margin, max_rows)
  j <- check_feature(feature, rows)
  x <- get_feature_values(rows, j)
  grid <- make_value_grid(x, check_count(n_values, "n_values", 2))
  means <- vapply(seq_along(grid), FUN.VALUE = numeric(length(outputs)), function(i) {
    changed <- set_column_value(rows, j, grid[i], model)
    predicted <- predict_rows(object, changed, type, rounds, device = device, nthread = nthread)
    # Rows with a missing offset have no prediction.
    unname(colMeans(as.matrix(predicted), na.rm = TRUE)[outputs])
  })
  axis <- if (is.factor(x)) make_level_axis(grid)
  curve <- data.frame(
    x = rep(axis$position %||% grid, each = length(outputs)), mean = c(means),
    output = as_factor_inorder(get_output_labels(model)[outputs])
  )
  na_points <- curve[is.na(curve$x) & !is.na(curve$mean), ]
  is_line <- is.null(axis) && sum(!is.na(grid)) > 1
  new_plot(curve, ggplot2::aes(.data$x, .data$mean)) +
    list(
      if (nrow(na_points) > 0) {
        ggplot2::geom_hline(ggplot2::aes(yintercept = .data$mean), na_points, linetype = 2)
      },
      if (is_line) ggplot2::geom_line(colour = plot_colours$low, na.rm = TRUE),
      ggplot2::geom_point(colour = plot_colours$low, size = if (is_line) 1 else 3, na.rm = TRUE)
    ) +
    scale_level_axis(axis$labels) +
    facet_by_output(curve) +
    ggplot2::labs(
      x = format_feature(rows, j), y = paste("Mean", scale),
      caption = join_captions(if (nrow(na_points) > 0) "Dashed: missing", format_sample_size(rows))
    )
}

# At most `max_count` increasing values of `x`, followed by NA if `x` has missing values.
make_value_grid <- function(x, max_count) {
  if (is.factor(x)) {
    return(factor(c(find_top_levels(x), if (anyNA(x)) NA), levels(x)))
  }
  sorted <- sort(x[is.finite(x)])
  grid <- unique(sorted)
  if (length(grid) > max_count) grid <- unique(sorted[space_indices(length(sorted), max_count)])
  grid[c(seq_along(grid), if (anyNA(x) || length(grid) == 0) NA_integer_)]
}
