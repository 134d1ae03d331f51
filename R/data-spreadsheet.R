# Rows and columns that spreadsheets and writers add around a table. They are not data, and row
# numbers and totals would silently change a model.

# The names that read.csv(), fread(), readr and pandas give to a column without a header.
is_generated_name <- function(names) {
  pattern <- "^(X|X[.][0-9]+|V[0-9]+|[.]{3}[0-9]+|Unnamed..[0-9]+)$"
  grepl(pattern, names, perl = TRUE, useBytes = TRUE)
}

total_pattern <- paste0(
  "^ *((grand |sub-?)?total(s|e|es)?|sum|summe|somme|suma|soma|totaal|gesamt(summe|ergebnis)?|",
  "insgesamt)\\b| total *$"
)

# `frame` is one table, with checked `fields`. `path` is its file, if it has one.
check_table_artifacts <- function(frame, fields, schema, path = NULL) {
  check_row_name_column(frame, path)
  numbers <- c(list(fields$label), frame$columns[schema$kind == "numeric"])
  is_summable <- are_bare_numeric(numbers) & !vapply(numbers, is.matrix, NA)
  # A row of totals is detectable in any few columns, so wide data is not read in full.
  numbers <- utils::head(numbers[is_summable], 10)
  titled_rows <- find_total_labels(frame, schema)
  for (row in union(titled_rows, frame$n_rows[frame$n_rows > 0])) {
    if ((fields$weight[row] %||% 1) > 0 && is_total_row(numbers, row, row %in% titled_rows)) {
      abort(
        "input", "Row {row} holds the sums of other rows, so it is a row of totals and not an",
        "observation. Remove it from the data."
      )
    }
  }
}

# For each column that has one, the first row with a title such as "Total".
find_total_labels <- function(frame, schema) {
  labels <- unlist(schema$levels)
  is_title <- grepl(total_pattern, labels, ignore.case = TRUE, perl = TRUE, useBytes = TRUE)
  column_indices <- rep(seq_along(schema$levels), lengths(schema$levels))[is_title]
  unlist(lapply(frame$columns[unique(column_indices)], function(x) {
    utils::head(which(x %in% labels[is_title]), 1)
  }))
}

# A sum can match by chance, so two of three criteria are required: a title, a sum of over 20 terms,
# and a match in at least half of the columns.
is_total_row <- function(columns, row, has_title) {
  columns <- Filter(function(x) is.finite(x[[row]]) && x[[row]] != 0, columns)
  term_counts <- vapply(columns, count_sum_terms, 0, row, has_title)
  any(term_counts > 2) && has_title + any(term_counts > 20) + (mean(term_counts > 0) >= 0.5) >= 2
}

# The number of nonzero terms, if `x[[row]]` is the sum of the earlier or of the other rows; else 0.
count_sum_terms <- function(x, row, has_title) {
  total <- x[[row]]
  # Each power of two is nearly the sum of the smaller ones. Ordinary data fails on a few rows,
  # which are evenly spaced because it may be sorted.
  max_term <- abs(total) / if (has_title) 1 else 2
  is_bounded <- function(terms) all(abs(terms) < max_term, na.rm = TRUE)
  if (!is_bounded(x[seq.int(1, row - 1, length.out = min(row - 1, 500))])) {
    return(0)
  }
  # Spreadsheets save values as they are displayed, rounded.
  tolerance <- abs(total) * if (has_title) 1e-3 else 1e-6
  for (terms in list(x[seq_len(row - 1)], x[-row])) {
    if (is_bounded(terms) && abs(sum(as.numeric(terms), na.rm = TRUE) - total) <= tolerance) {
      return(sum(terms != 0, na.rm = TRUE))
    }
  }
  0
}

check_row_name_column <- function(frame, path) {
  names <- frame$names
  if (length(frame$columns) == 0 || !isTRUE(is_generated_name(names[1])) || "V2" %in% names) {
    return()
  }
  # Next to `Y` or `X1`, the name `X` was chosen by the user.
  is_chosen <- isTRUE(frame[["has_chosen_names"]]) || length(names) == 1 ||
    any(grepl("^([A-Z]|X[0-9]+)$", names[-1], useBytes = TRUE))
  if (has_blank_first_header(path) || !is_chosen && is_row_numbers(frame$columns[[1]])) {
    abort(
      "input", "Column {format_values(names[[1]])} holds row names, as `write.csv()` adds them",
      "without a header. Drop it, as with `read.csv(path, row.names = 1)`, or if it is a feature,",
      "rename it."
    )
  }
}

has_blank_first_header <- function(path) {
  !is.null(path) && utils::file_test("-f", path) &&
    any(grepl('^(\ufeff)?("")?[,;\t]', readLines(path, 1, warn = FALSE), useBytes = TRUE))
}

# Also after shuffling, or a split that keeps at least half of the rows.
is_row_numbers <- function(x) {
  is.numeric(x) && !is.object(x) && length(x) > 20 && is_integral(x) &&
    all(x >= 0 & x <= 2 * length(x)) && !anyDuplicated(x)
}

# Separators at the ends of lines give empty columns, which new data would then need too.
check_blank_columns <- function(names, is_blank, location) {
  is_generated <- if (any(is_blank)) is_generated_name(names)
  if (any(is_generated) && all(is_blank[is_generated]) && !all(is_generated)) {
    abort(
      "input", "Column {format_values(names[is_generated])}{location} has no header and no values,",
      "as when lines end with a separator. Drop it, or if it is a feature, rename it."
    )
  }
}
