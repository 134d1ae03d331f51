# Text is compared, sorted, hashed and stored as UTF-8.

# The C locale defines no bytes above 127, so there unmarked text is read as in a UTF-8 locale.
as_utf8 <- function(x) {
  if (Sys.getlocale("LC_CTYPE") %in% c("C", "POSIX")) {
    Encoding(x[Encoding(x) == "unknown"]) <- "UTF-8"
  }
  enc2utf8(x)
}

# As match(), for UTF-8 text in a model's names or levels. Models that version 0.1 trained in the C
# locale store bytes above 127 as escapes, such as "Malm<c3><b6>".
match_text <- function(x, table, lookup = match) {
  index <- lookup(x, table)
  if (anyNA(index)) {
    unmatched <- which(is.na(index))
    index[unmatched] <- lookup(iconv(x[unmatched], "latin1", "ASCII", sub = "byte"), table)
  }
  index
}

# `x`, with the elements that match_text() finds spelled as in `table`.
align_text <- function(x, table) {
  index <- match_text(x, table)
  replace(x, !is.na(index), table[index[!is.na(index)]])
}

# `description` names the column or field that has these `labels`.
check_encoding <- function(labels, description) {
  invalid <- labels[!validUTF8(labels)]
  if (length(invalid) > 0) {
    abort(
      "input", "{description} has text that is not valid UTF-8:",
      "{format_values(iconv(invalid, 'latin1', 'ASCII', sub = 'byte'), 3)}. Give the reader the",
      'encoding of the file, as in `read.csv(path, fileEncoding = "windows-1252")`.'
    )
  }
}
