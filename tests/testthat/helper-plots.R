# Renders `plot` on a null graphics device, and returns its data.
render_plot <- function(plot) {
  withr::local_pdf(NULL)
  testthat::expect_s3_class(plot, "ggplot")
  testthat::expect_silent(ggplot2::ggplotGrob(plot))
  plot$data
}

get_axis_labels <- function(plot, axis) {
  plot$scales$get_scales(axis)$labels
}
