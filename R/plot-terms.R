# Plots show the user's columns, while a model's features may be terms that are computed from them.

# Extends `rows` from sample_plot_rows() with `inputs`, the columns that the model's terms read.
# Those that are not features are appended to its `data` and `schema`. For each feature, `sources`
# has the indices of the columns that it is computed from, or its index if those cannot be plotted.
add_input_columns <- function(rows, inputs, model) {
  rows$sources <- as.list(seq_along(rows$schema$kind))
  if (length(inputs) == 0) {
    return(rows)
  }
  features <- rows$schema$names
  added <- Filter(function(x) is.atomic(x) && is.null(dim(x)), inputs[!names(inputs) %in% features])
  frame <- as_frame(as_data_frame(added, nrow(rows$data)), "newdata")
  added <- Map(added, get_frame_kinds(frame, "newdata"), f = function(x, kind) {
    switch(kind,
      numeric = as_numbers(x, NA, "A column of `newdata`"),
      categorical = as_classes(x),
      x
    )
  })
  schema <- learn_schema(as_frame(as_data_frame(added, frame$n_rows), "newdata"), NULL)
  for (field in c("names", "kind", "levels", "unit")) {
    rows$schema[[field]] <- c(rows$schema[[field]], schema[[field]])
  }
  columns <- get_frame_columns(as_frame(rows$data, "newdata"), colnames(rows$data))
  rows$data <- as_data_frame(c(stats::setNames(columns, features), added), frame$n_rows)
  sources <- lapply(get_feature_inputs(model$terms, features), match, rows$schema$names)
  is_resolved <- !vapply(sources, anyNA, NA) & lengths(sources) > 0
  rows$sources[is_resolved] <- sources[is_resolved]
  rows$inputs <- inputs
  rows
}

# `values` is an array [row, feature and intercept, output]. The result has an entry for each column
# of `rows$data` before the intercept. A term keeps its entry, and its sources share it equally.
add_column_contributions <- function(values, rows) {
  feature_count <- length(rows$sources)
  added_count <- ncol(rows$data) - feature_count
  values <- values[, c(seq_len(feature_count), rep(feature_count + 1, added_count + 1)), ,
    drop = FALSE
  ]
  values[, feature_count + seq_len(added_count), ] <- 0
  for (j in setdiff(seq_len(feature_count), unlist(rows$sources))) {
    for (source in rows$sources[[j]]) {
      values[, source, ] <- values[, source, ] + values[, j, ] / length(rows$sources[[j]])
    }
  }
  values
}

# `rows` with `value` throughout column j, and without the features and the margin that are computed
# from that column, so that prediction evaluates them again.
set_column_value <- function(rows, j, value, model) {
  rows$data <- replace_column(rows, j, value)
  name <- get_feature_names(rows)[[j]]
  if (!name %in% names(rows[["inputs"]])) {
    return(rows)
  }
  inputs <- rows$inputs
  inputs[[name]] <- if (is.logical(inputs[[name]])) as.logical(rows$data[[j]]) else rows$data[[j]]
  stale <- unlist(lapply(select_readers(model$terms$features, name), `[[`, "columns"))
  unchanged <- rows$data[setdiff(model$schema$names, c(stale, names(inputs)))]
  rows$data <- as_data_frame(c(unchanged, inputs), nrow(unchanged))
  if (rows$uses_offset_terms && length(select_readers(model$terms$offsets, name)) > 0) {
    rows["margin"] <- list(NULL)
  }
  rows
}

# A table from xgb_importance() in which the columns of each term share its importance equally.
sum_importance_by_column <- function(table, model) {
  inputs <- get_feature_inputs(model$terms, model$feature_names)[table$feature]
  indices <- rep(seq_along(inputs), lengths(inputs))
  shares <- Filter(is.numeric, table)[indices, , drop = FALSE] / lengths(inputs)[indices]
  sums <- rowsum(shares, unlist(inputs, use.names = FALSE), reorder = FALSE)
  cbind(feature = row.names(sums), sums)
}
