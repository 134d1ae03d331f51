# Encoding a frame with a schema, which gives the column views (`input`) that native code reads.
# Training, evaluation and prediction all use encode_frame(), so they read data identically.

encode_frame <- function(frame, schema, arg, missing = NA, warn = TRUE) {
  index <- match_columns(frame, schema, arg)
  input <- list(
    n_rows = frame$n_rows, n_columns = length(schema$kind), index = index,
    missing = resolve_missing(schema$missing, missing, arg)
  )
  if (!is.null(frame$columns)) {
    return(encode_columns(input, frame, schema, arg, warn))
  }
  if (any(schema$kind != "numeric")) {
    input$n_levels <- count_levels(schema)
    j <- which(!schema$kind %in% c("numeric", "empty") & !is_coded(schema))
    if (length(j) > 0) {
      abort(
        "input", "`{arg}` is a matrix, but feature",
        "{format_values(schema$names[j[[1]]] %||% j[[1]])} was",
        "{kind_descriptions[[schema$kind[[j[[1]]]]]]} in training. Pass a data frame."
      )
    }
  }
  if (is.null(frame$sparse)) {
    input$matrix <- frame$matrix
    return(input)
  }
  input$only_stored <- isTRUE(schema$imported)
  c(input, list(p = frame$sparse@p, i = frame$sparse@i, x = frame$sparse@x))
}

kind_descriptions <- c(
  numeric = "numbers", categorical = "a factor or text", ordered = "an ordered factor",
  date = "dates", time = "date-times", duration = "time differences"
)

# The frame's column index for each feature; NULL for the identity mapping.
match_columns <- function(frame, schema, arg) {
  n <- length(schema$kind)
  if (is.null(frame$names) || is.null(schema$names)) {
    if (frame$n_columns != n) {
      abort(
        "input", "`{arg}` has {frame$n_columns} column{?s}, but the model has {n} feature{?s}.",
        "Without names on both, columns are matched by position."
      )
    }
    return(NULL)
  }
  if (identical(frame$names, schema$names)) {
    return(NULL)
  }
  names <- align_text(clean_names(frame$names), schema$names)
  check_unique_names(names[names %in% schema$names], arg)
  index <- match(schema$names, names)
  if (anyNA(index)) {
    abort(
      "input", "`{arg}` lacks {sum(is.na(index))} column{?s} of the model:",
      "{format_values(schema$names[is.na(index)])}."
    )
  }
  index
}

resolve_missing <- function(train_missing, new_missing, arg) {
  if (is.na(new_missing)) {
    return(train_missing)
  }
  if (!is.na(train_missing) && train_missing != new_missing) {
    abort(
      "input", "`{arg}` has `missing = {new_missing}`, but the training data had",
      "`missing = {train_missing}`."
    )
  }
  new_missing
}

encode_columns <- function(input, frame, schema, arg, warn) {
  columns <- if (is.null(input$index)) frame$columns else frame$columns[input$index]
  names <- schema$names %||% frame$names %||% seq_along(columns)
  recode <- unseen <- vector("list", length(columns))
  schema$missing <- input$missing
  for (j in which(!are_bare_numeric(columns) | schema$kind != "numeric")) {
    column <- encode_column(columns[[j]], schema, j, names[[j]], arg)
    columns[[j]] <- column$values
    recode[j] <- list(column$recode)
    if (length(column$unseen) > 0) {
      check_encoding(column$unseen, sprintf("Column %s of `%s`", format_values(names[[j]]), arg))
      unseen[[j]] <- column$unseen
    }
  }
  if (warn) {
    warn_unseen(stats::setNames(unseen, names), arg)
  }
  has_marker <- schema$kind == "numeric" | is_coded(schema)
  input$missing <- ifelse(has_marker, input$missing, NA_real_) + 0
  c(input, list(columns = columns, recode = recode, n_levels = count_levels(schema)))
}

encode_column <- function(x, schema, j, name, arg) {
  expected <- schema$kind[[j]]
  actual <- get_column_kind(x, name, arg)
  has_numeric_labels <- expected == "categorical" && !is.na(schema$unit[[j]])
  if (has_numeric_labels && actual %in% c(labelled_kinds, "numeric") && !is_all_missing(x)) {
    return(encode_numbers(x, schema, j, name, arg))
  }
  if (!has_numeric_labels && expected %in% labelled_kinds && actual %in% labelled_kinds) {
    return(encode_levels(x, schema$levels[[j]], get_level_lookup(schema, j)))
  }
  if (expected == "empty" || ((has_numeric_labels || actual != expected) && is_all_missing(x))) {
    return(list(values = rep(NA, length(x))))
  }
  if (actual != expected) {
    abort(
      "input", "Column {format_values(name)} of `{arg}` holds {kind_descriptions[[actual]]}, but",
      "it held {kind_descriptions[[expected]]} in training.",
      if (is.character(x)) "The text has {format_values(find_non_numeric(sort_labels(x)), 3)}.",
      "Convert it to match."
    )
  }
  values <- as_numbers(x, schema$unit[[j]], sprintf("Column %s", format_values(name)))
  if (has_origin(expected, schema$unit[[j]])) values <- as.numeric(values) - get_origins(schema, j)
  list(values = values)
}

as_numbers <- function(x, unit, description) {
  if (inherits(x, "integer64")) {
    convert_integer64(x, description)
  } else if (inherits(x, "POSIXlt")) {
    as.numeric(as.POSIXct(x))
  } else if (inherits(x, "difftime")) {
    # Multiplying first keeps integer counts of seconds, minutes and so on exact.
    values <- as.numeric(unclass(x))
    if (units(x) == unit) values else values * unit_seconds[[units(x)]] / unit_seconds[[unit]]
  } else if (is.object(x) && !inherits(x, c("Date", "POSIXct"))) {
    as.numeric(x)
  } else {
    x
  }
}

unit_seconds <- c(secs = 1, mins = 60, hours = 3600, days = 86400, weeks = 604800)

# Codes count from 1, and `recode` gives each its level, counted from 0. `lookup` is like match().
encode_levels <- function(x, levels, lookup = match) {
  if (has_dense_levels(x)) {
    labels <- levels(x)
  } else {
    x <- as.vector(x)
    labels <- unique(x)
    x <- match(x, labels)
  }
  labels <- as_utf8(labels)
  recode <- match_text(labels, levels, lookup) - 1L
  unseen <- if (anyNA(recode)) {
    unique(labels[is.na(recode) & !is.na(labels) & tabulate(x, length(labels)) > 0])
  }
  list(values = x, recode = recode, unseen = unseen)
}

# For a schema that reads many batches. match() would hash all levels again for each batch, which
# costs more than the rest of a batch's work from about 1,000 levels on.
add_level_cache <- function(schema) {
  schema$level_cache <- lapply(schema$levels, function(levels) {
    if (length(levels) >= 1000) {
      levels <- as_utf8(levels)
      list(levels = levels, order = order(levels, na.last = NA, method = "radix"))
    }
  })
  schema
}

# A function like match(), for the levels of feature j. A binary search costs about as much as
# hashing 10 levels.
get_level_lookup <- function(schema, j) {
  cache <- schema[["level_cache"]][[j]]
  function(labels, levels) {
    if (is.null(cache) || 10 * length(labels) >= length(levels)) {
      return(match(labels, levels))
    }
    .Call(ffi_match_sorted, labels, cache$levels, cache$order)
  }
}

# `unseen` is a list of labels, named by column.
warn_unseen <- function(unseen, arg) {
  unseen <- unseen[lengths(unseen) > 0]
  if (length(unseen) == 0) {
    return()
  }
  lines <- sprintf(
    "* %s: %s", encodeString(names(unseen), quote = '"'), vapply(unseen, format_values, "", 10)
  )
  heading <- sprintf("`%s` has levels that training did not see. They count as missing:", arg)
  warning(warningCondition(
    paste(c(heading, lines), collapse = "\n"),
    levels = unseen, class = c("steadyboost_warning_levels", "steadyboost_warning")
  ))
}
