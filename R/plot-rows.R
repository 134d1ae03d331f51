# The rows that a plot is drawn from, with their features as the model reads them.

# Multiples of the golden ratio are evenly distributed in [0, 1) and never repeat, so plots neither
# use nor advance R's random number generator.
get_quasirandom <- function(i) {
  (i * (sqrt(5) - 1) / 2) %% 1
}

# One row from each of up to `max_rows` equal intervals. The result's `data` has the model's
# features in order, and then the columns that only its terms read (see add_input_columns()).
sample_plot_rows <- function(model, newdata, base_margin, max_rows) {
  max_rows <- check_count(max_rows, "max_rows", 1)
  if (missing(newdata)) {
    abort("input", "`newdata` is required, since a model does not store its training data.")
  }
  original <- if (!inherits(newdata, "xgb_batches")) get_newdata_state(newdata, model, "newdata")
  if (is.null(original) || !is.null(original$scan)) {
    abort("input", "Plots cannot take `newdata` in batches. Pass some of its rows.")
  }
  evaluated <- with_terms(newdata, model, "newdata", base_margin, check_prediction_margin)
  state <- get_newdata_state(evaluated, model, "newdata")
  frame <- state$frame
  if (frame$n_rows == 0) {
    abort("input", "`newdata` has no rows to plot.")
  }
  margin <- check_base_margin(base_margin %||% state$fields$base_margin, model, frame, "newdata")
  total_rows <- frame$n_rows
  n <- min(total_rows, max_rows)
  ends <- (0:n * as.numeric(total_rows)) %/% n
  rows <- ends[-1] - floor(get_quasirandom(seq_len(n)) * diff(ends))
  frame <- subset_frame(frame, rows)
  input <- encode_frame(frame, model$schema, "newdata", state$missing)
  index <- input$index %||% seq_len(frame$n_columns)
  data <- if (is.null(frame$columns)) {
    (frame$matrix %||% frame$sparse)[, index, drop = FALSE]
  } else {
    columns <- Map(restore_column, input$columns, input$recode, seq_along(index), list(model))
    list2DF(stats::setNames(columns, get_feature_names(model)))
  }
  selected <- list(
    data = data, margin = take_rows(margin, rows), total_rows = total_rows,
    schema = model$schema, implicit_value = if (isTRUE(input$only_stored)) NA_real_ else 0,
    missing = resolve_missing(model$schema$missing, state$missing, "newdata"),
    uses_offset_terms = is.null(base_margin %||% original$fields$base_margin)
  )
  inputs <- get_term_inputs(newdata, original$frame, model[["terms"]], "newdata")
  add_input_columns(selected, lapply(inputs, take_rows, rows), model)
}

# A column from encode_frame(), with the class, levels and unit of feature j.
restore_column <- function(values, recode, j, model) {
  schema <- model$schema
  if (!is.null(recode)) {
    return(factor(schema$levels[[j]][recode[as.integer(values)] + 1], schema$levels[[j]]))
  }
  switch(schema$kind[[j]],
    date = .Date(as.numeric(values)),
    time = .POSIXct(as.numeric(values), "UTC"),
    duration = .difftime(as.numeric(values), schema$unit[[j]]),
    as.vector(values)
  )
}

predict_rows <- function(object, rows, type, ...) {
  data <- xgb_dmatrix(rows$data, missing = rows$missing)
  predict.xgb_model(object, data, type, base_margin = rows$margin, ...)
}

# A feature's values as a factor, dates, times or numbers, with NA for all that are missing.
get_feature_values <- function(rows, j) {
  x <- get_stored_column(rows, j)
  if (is.logical(x) && is.data.frame(rows$data)) {
    return(factor(x, c(FALSE, TRUE)))
  }
  if (is.object(x)) {
    # An axis of times needs at least one.
    return(if (is.factor(x) || !inherits(x, "difftime") && any(is.finite(x))) x else as.numeric(x))
  }
  x <- replace(as.numeric(x), which(x == rows$missing), NA)
  if (rows$schema$kind[[j]] != "categorical") {
    return(x)
  }
  # Codes are 0-based, and those that are out of range map to the last level.
  labels <- rows$schema$levels[[j]]
  factor(labels[ifelse(x < 0 | x >= length(labels), length(labels), trunc(x) + 1)], labels)
}

get_stored_column <- function(rows, j) {
  data <- rows$data
  if (!isS4(data)) {
    return(if (is.data.frame(data)) data[[j]] else data[, j])
  }
  entries <- data@p[[j]] + seq_len(data@p[[j + 1]] - data@p[[j]])
  replace(rep(rows$implicit_value, nrow(data)), data@i[entries] + 1, data@x[entries])
}

# `rows$data` with `value`, an element of get_feature_values(), in every row of column `j`.
replace_column <- function(rows, j, value) {
  data <- rows$data
  column <- get_stored_column(rows, j)
  if (inherits(column, "difftime")) {
    value <- .difftime(value, units(column))
  } else if (is.factor(value) && !is.factor(column)) {
    value <- as.integer(value) - 1
  }
  if (!isS4(data)) {
    data[, j] <- rep(value, nrow(data))
    return(data)
  }
  # Matrix would drop zeros, and entries that are not stored may count as missing.
  data[, j] <- 1
  data@x[data@p[[j]] + seq_len(nrow(data))] <- value
  data
}

format_feature <- function(rows, j) {
  is_duration <- rows$schema$kind[[j]] == "duration"
  paste0(get_feature_names(rows)[[j]], if (is_duration) paste0(" (", rows$schema$unit[[j]], ")"))
}

check_feature <- function(feature, rows, arg = "feature") {
  if (missing(feature) || length(feature) != 1) {
    abort("param", "`{arg}` must be one feature's name or position.")
  }
  match_labels(feature, get_feature_names(rows), arg)
}

# The `max_levels` most frequent levels that occur in `x`, in level order.
find_top_levels <- function(x, max_levels = 30) {
  counts <- tabulate(x, nlevels(x))
  levels(x)[counts > 0 & rank(-counts, ties.method = "first") <= max_levels]
}

# Positions along an axis of levels, which ends with those for rare levels and missing values.
make_level_axis <- function(x, max_levels = 30) {
  labels <- find_top_levels(x, max_levels)
  position <- match(as.character(x), labels)
  for (label in c("(other)", "(missing)")) {
    is_member <- is.na(position) & is.na(x) == (label == "(missing)")
    if (any(is_member)) {
      labels <- c(labels, label)
      position[is_member] <- length(labels)
    }
  }
  list(position = position, labels = labels)
}

format_sample_size <- function(rows) {
  format_subset_size(nrow(rows$data), rows$total_rows, "rows")
}
