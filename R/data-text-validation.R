# Detecting text that a reader failed to parse as numbers or dates. As levels it would be unordered.

missing_markers <- c("", "NA", "N/A", "N.A.", "NULL", "NAN", "\\N", "?", "-", "--", ".", "..")
# These mark missing values among many numbers, but may be levels among few.
missing_words <- c("NONE", "MISSING", "UNKNOWN")
# "#DIV/0!", "#N/A", "#NAME?" and their translations, "####", and LibreOffice's "Err:502".
spreadsheet_error_pattern <- "^(#[A-Z~/0_]+[!?]|#N/[AD]|#NV|#{3,}|ERR:[0-9]+)$"

# "~" stands for each byte outside ASCII, as of a currency, a minus sign or a narrow space.
number_pattern <- "^[-+($~<>= ]*[0-9][0-9.,'~ ]*(E[-+]?[0-9]+)?[-+)%$~ ]*( [A-Z]{1,3})?$"
date_pattern <- paste0(
  "^([0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}|[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{4}|",
  "[0-9]{1,2}/[0-9]{1,2}/[0-9]{2}|([0-9]{1,2}[- ][A-Z]{3,9}|[A-Z]{3,9} [0-9]{1,2},)[- ][0-9]{2,4})",
  "([ T][0-9]{1,2}:.*)?$"
)

# Checks the columns of an entire dataset. `paths` are its files, if it has any.
check_parsed_columns <- function(schema, is_text, is_blank, paths = NULL) {
  location <- if (is.null(paths)) "" else paste(" in", format_values(paths, 2))
  for (j in which(schema$kind %in% labelled_kinds)) {
    name <- schema$names[j]
    delayedAssign("description", sprintf("Column %s%s", format_values(name %||% j), location))
    check_level_count(schema$levels[[j]], schema$kind[[j]], name)
    check_encoding(schema$levels[[j]], description)
    if (is_text[[j]]) check_parsed_text(schema$levels[[j]], description, !is.null(paths), name)
  }
  check_blank_columns(schema$names, is_blank, location)
}

# `labels` are a column's distinct values, and `header` is its name. A factor is always accepted,
# and so is text of digits only. `is_strict` is for text whose type a reader inferred, or that holds
# classes: there any word among numbers is a parsing failure.
check_parsed_text <- function(labels, description, is_strict, header = NULL) {
  check_padding(labels, description)
  # A few labels are rejected only if two are numbers, so most columns skip the full check.
  count_matches <- function(pattern) sum(grepl(pattern, labels, perl = TRUE, useBytes = TRUE))
  if (count_matches("^[^A-Za-z]*[0-9]") > 1 || count_matches("[0-9]") > 20) {
    check_parsed_numbers(labels, description, is_strict, header)
  }
}

check_parsed_numbers <- function(labels, description, is_strict, header) {
  text <- normalize_text(labels)
  is_error <- grepl(spreadsheet_error_pattern, text) | labels %in% header
  is_marker <- text %in% missing_markers | is_error
  is_dominant <- function(x) sum(x) > 20 && sum(x) >= 0.9 * sum(!is_marker)
  is_date <- grepl(date_pattern, text)
  if (is_dominant(is_date)) {
    abort(
      "input", "{description} is text, but looks like dates: {format_values(labels[is_date], 3)}.",
      "Convert it with `as.Date()` or `as.POSIXct()`, or if these are codes, with `factor()`."
    )
  }
  is_number <- grepl(number_pattern, text)
  is_complete <- all(is_number | is_marker)
  has_marker <- any(is_marker & nzchar(text))
  is_misparsed <- if (is_dominant(is_number)) {
    has_word <- any(text %in% missing_words) || is_strict && any(grepl("[^0-9]", text))
    # Leading zeros indicate codes, such as postal codes.
    is_complete && has_marker || any(is_error) || has_number_format(text[is_number]) ||
      has_word && !any(grepl("^0[0-9]", text))
  } else {
    # Few values, such as "1", "2" and "3+", may be levels.
    is_complete && sum(is_number) > 1 && (any(is_error) || is_strict && has_marker)
  }
  if (is_misparsed) {
    abort(
      "input", "{description} is text, but looks like numbers that were not read as such:",
      "{format_values(find_non_numeric(labels), 3)}. Set the reader's `dec` and `na.strings`, or",
      "correct the values; or if these are codes, convert it with `factor()`."
    )
  }
}

# In upper case and ASCII, for the patterns above.
normalize_text <- function(labels) {
  toupper(trimws(iconv(labels, "UTF-8", "ASCII", sub = "~")))
}

check_padding <- function(labels, description) {
  trimmed <- gsub("^\\s+|\\s+$", "", labels, perl = TRUE)
  duplicate <- anyDuplicated(trimmed)
  if (duplicate > 0) {
    abort(
      "input", "{description} has values that differ only in surrounding white space:",
      "{format_values(labels[trimmed == trimmed[[duplicate]]])}. Use `trimws()` or the reader's",
      "`strip.white = TRUE`, or if they are different levels, `factor()`."
    )
  }
}

# Readers keep an empty cell or a spreadsheet error in a text column as another value.
check_parsed_classes <- function(classes) {
  check_parsed_text(classes, "`label`", is_strict = TRUE)
  text <- normalize_text(classes)
  is_missing <- !nzchar(text) | grepl(spreadsheet_error_pattern, text)
  if (any(is_missing)) {
    abort(
      "input", "`label` has the value {format_values(classes[is_missing])}, which marks a missing",
      "class. Drop those rows, or if it is a class, convert the labels with `factor()`."
    )
  }
}

# Whether `numbers` have a decimal or grouping mark, a symbol or a common unit, which codes lack.
has_number_format <- function(numbers) {
  suffixes <- unique(sub("^[^A-Z]*", "", numbers))
  any(grepl("[0-9][.,'][0-9]|[+%$~<>(]|^[0-9]{1,3}( [0-9]{3})+$", numbers)) ||
    length(suffixes) == 1 && nzchar(suffixes)
}

# The labels that R cannot parse as numbers, or all of them if there is none.
find_non_numeric <- function(labels) {
  ascii <- iconv(labels, "UTF-8", "ASCII", sub = "~")
  non_numeric <- labels[is.na(suppressWarnings(as.numeric(ascii))) & nzchar(labels)]
  if (length(non_numeric) > 0) non_numeric else labels
}
