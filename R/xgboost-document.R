# Encodes and decodes documents: the contents of JSON or UBJSON files. An object is a named list,
# and an array an unnamed list or, if it holds one type of number, a vector. For writing,
# as_scalar() marks a single string or integer, and a vector's "marker" overrides its default UBJSON
# type: uint8 for raw, int32 for integer and float32 for double. as_items() makes untyped arrays.

check_limit <- function(count, limit, noun) {
  if (count > limit) {
    abort("model", "It has {count} {noun}, but the limit is {limit}.")
  }
}

# A small file can declare a `count` that it does not store. Reading takes at most about
# `bytes_per_value` for each.
check_import_memory <- function(count, noun) {
  bytes <- count * bytes_per_value
  if (bytes > 2^24 && bytes > get_free_memory()) {
    abort("memory", "{count} {noun} need up to {bytes} bytes, but {get_free_memory()} are free.")
  }
}

# Returns `consume(document)`; see view_document(). XGBoost allows either extension for either
# format, so the format is detected from the content.
read_document <- function(path, consume) {
  size <- file.size(path)
  check_limit(size, xgboost_limits$bytes, "bytes")
  header <- readBin(path, "raw", 4096)
  offset <- if (identical(header[1:3], charToRaw("\ufeff"))) 3 else 0
  drop_offset <- function(bytes) if (offset > 0) bytes[-seq_len(offset)] else bytes
  header <- drop_offset(header)
  header <- rawToChar(header[!as.integer(header) %in% c(0L, utf8ToInt(" \t\r\n"))])
  has_signature <- function(pattern) grepl(pattern, header, perl = TRUE, useBytes = TRUE)
  for (signature in Filter(has_signature, names(unsupported_signatures))) {
    abort("model", "{unsupported_signatures[[signature]]}")
  }
  if (!has_signature("^[{].")) {
    abort(
      "model", "It is neither JSON nor UBJSON. If it is in XGBoost's old binary format, load it",
      "in XGBoost 3.0 or earlier and save it as .ubj."
    )
  }
  if (!has_signature('^[{]["}]')) {
    return(view_document(consume, path = path, offset = offset, size = size - offset))
  }
  parsed <- decode_json(drop_offset(readBin(path, "raw", size)))
  parsed <- structure(list(parsed), class = "parsed_json")
  view_document(consume, document = new_ubjson_document(parsed))
}

# Returns `consume(document)`, for the `size` bytes of a UBJSON file's `path` from an `offset`, or
# for a new_ubjson_document(). The booster's `trees` are a "forest_view", with their `leaf_sizes`.
# Their nodes stay in the core's memory, which is freed when this returns.
view_document <- function(consume, ...) {
  stop_on_failure(.Call(ffi_view_document, new_parser_args(consume = consume, ...)))
}

# Files that are mistaken for models: a pattern for the first bytes, without white space and nulls,
# and the error message.
unsupported_signatures <- c(
  '^(\\[?"?[{](\\\\n)?\\\\?"nodeid|booster\\[0]|0:(\\[|leaf)|digraph|\\[?[{]"bias"|bias:)' = paste(
    "It is a dump from `xgb.dump()` or `dump_model()`, which lacks the objective and `base_score`.",
    "Save the model with `xgb.save()` or `save_model()`."
  ),
  "^[{]\"learner\":[{]\"generic_param\"" = paste(
    "It is a configuration from `xgb.config()` or `save_config()`, which has no trees. Save the",
    "model with `xgb.save()` or `save_model()`."
  ),
  "^\\x80[\\x02-\\x05]" = "It is a Python pickle. Save the model with `save_model()`, as .ubj.",
  "^treeversion=" = "It is a LightGBM model.",
  "^RD[AX][23]" = "It is an R workspace from `save()`. Read it with `load()`.",
  "^[ABX][\\x02\\x0323]" = "It is an RDS file. Rename it to .rds, or read it with `readRDS()`.",
  "^(\\x1f\\x8b|BZh|\\xfd7zXZ|\\x28\\xb5\\x2f\\xfd|PK\\x03\\x04)" = paste(
    "It is compressed. If it comes from `saveRDS()`, rename it to .rds; if from `save()`, read it",
    "with `load()`; otherwise decompress it."
  ),
  "^versionhttps://git-lfs" = "It is a Git LFS pointer. Fetch the file with `git lfs pull`.",
  "^\\[[][{\"0-9-]" = "It is a JSON array, but a model from `xgb.save()` is a JSON object."
)

# Measured with jsonlite 2.0: its tree and R's lists come to about this much for each value.
bytes_per_value <- 170

decode_ubjson <- function(bytes) {
  stop_on_failure(.Call(ffi_read_ubjson, new_parser_args(bytes = bytes)))
}

new_parser_args <- function(..., max_values = NULL) {
  max_values <- max_values %||% min(xgboost_limits$values, get_free_memory() / bytes_per_value)
  list(run = new_run_config(1), nesting = xgboost_limits$nesting, values = max_values, ...)
}

decode_json <- function(bytes) {
  args <- list(run = new_run_config(1), bytes = bytes)
  normalized <- stop_on_failure(.Call(ffi_normalize_json, args))
  check_limit(normalized$nesting, xgboost_limits$nesting, "levels of nesting")
  check_limit(normalized$n_values, xgboost_limits$values, "values")
  if (normalized$n_values * bytes_per_value > get_free_memory()) {
    abort(
      "memory", "Reading {normalized$n_values} values of JSON needs more memory than is free.",
      "Save the model as .ubj, which needs a sixth as much."
    )
  }
  tryCatch(parse_json(repair_utf8(rawToChar(normalized$bytes))), error = function(e) {
    reason <- sub("\n.*", "", substr(iconv(conditionMessage(e), sub = "?"), 1, 100))
    signal_error("model", paste("It is truncated, or not valid JSON:", reason))
  })
}

# XGBoost stores strings as raw bytes. Those that are not valid UTF-8 are decoded as Latin-1.
repair_utf8 <- function(text) {
  if (length(text) > 0) {
    Encoding(text) <- c("latin1", "UTF-8")[validUTF8(text) + 1]
  }
  as_utf8(text)
}

# A document that the core encodes into its own memory. An R vector of the bytes could trigger a
# garbage collection, which takes longer than the encoding.
new_ubjson_document <- function(document) {
  size <- encode_ubjson(document, result = "size")
  structure(list(document = document, size = size), class = "ubjson_document")
}

# The `content` for write_file_atomically().
encode_document <- function(document, format) {
  check_size <- function(size) {
    if (size > xgboost_limits$bytes) {
      abort("model", "`model` is too large for XGBoost's formats. Save it as .rds.")
    }
  }
  if (format == "ubj") {
    content <- new_ubjson_document(document)
    check_size(content$size)
    return(content)
  }
  chunks <- encode_json_chunks(document)
  check_size(sum(as.numeric(nchar(chunks, "bytes"))))
  charToRaw(paste(chunks, collapse = ""))
}

# Objects are returned as chunks, since jsonlite would copy all the trees at each level of nesting.
encode_json_chunks <- function(x) {
  if (inherits(x, "json")) {
    return(unclass(x))
  }
  if (!is.list(x) || length(names(x)) == 0) {
    return(unclass(as_json(x)))
  }
  c(unlist(Map(c, format_json_keys(x), lapply(x, encode_json_chunks)), use.names = FALSE), "}")
}

# The text before each member of an object. Its names must not need escaping.
format_json_keys <- function(x) {
  sprintf('%s"%s":', c("{", rep(",", length(x) - 1)), names(x))
}

# Nine digits round-trip a float32 value, and XGBoost requires a decimal point in each.
as_json <- function(x) {
  jsonlite::toJSON(x, digits = I(9), always_decimal = TRUE, json_verbatim = TRUE, na = "null")
}

as_verbatim <- function(json) {
  structure(json, class = "json")
}

# With `exact`, each vector takes the narrowest type that loses nothing. The `result` is the
# "bytes", their "size", or their "checksum" in hexadecimal.
encode_ubjson <- function(document, exact = FALSE, result = "bytes") {
  stop_on_failure(.Call(ffi_write_ubjson, list(
    run = new_run_config(1), document = document, exact = exact, result = result
  )))
}

as_scalar <- function(x) {
  oldClass(x) <- c("scalar", class(x))
  x
}

# Encodes arbitrary strings: a single one with `is_scalar`, and otherwise an array. XGBoost rejects
# the JSON escapes \/, \b and \f.
encode_strings <- function(x, format, is_scalar = FALSE) {
  x <- as_utf8(as.character(x))
  if (format == "ubj") {
    return(if (is_scalar) as_scalar(x) else as_items(x, format))
  }
  json <- jsonlite::toJSON(x, auto_unbox = is_scalar)
  escapes <- c("/" = "/", b = "\\\\u0008", f = "\\\\u000c")
  for (letter in names(escapes)) {
    json <- gsub(paste0("\\\\\\\\(*SKIP)(*F)|\\\\", letter), escapes[[letter]], json, perl = TRUE)
  }
  as_verbatim(json)
}

# An array of `items`, which are integers, or strings that need no escaping.
as_items <- function(items, format) {
  if (format == "ubj") structure(list(items), class = "items") else format_array(items)
}

# A JSON array in columnar form. `column` is a vector, as for as_items(); a "ragged_array" of
# concatenated `values` and their `lengths`, for arrays; or a named list of columns, for objects.
format_array <- function(column) {
  items <- format_items(column)
  as_verbatim(c("[", utils::head(c(rbind(items, rep(",", length(items)))), -1), "]"))
}

format_items <- function(column) {
  if (inherits(column, "ragged_array")) {
    return(format_ragged_array(column$values, column$lengths))
  }
  if (!is.list(column)) {
    return(sprintf(if (is.character(column)) '"%s"' else "%d", column))
  }
  members <- rbind(as.list(format_json_keys(column)), lapply(column, format_items))
  do.call(paste0, c(members, "}", recycle0 = TRUE))
}

# Formats all arrays in one call, separated by nulls: a call for each takes three times as long.
format_ragged_array <- function(values, sizes) {
  n <- length(sizes)
  if (is.raw(values)) values <- as.integer(values)
  # JSON has no infinity, but float32 reads 1e39 as one.
  if (!is_all_finite(values)) values <- pmin(pmax(values, -1e39), 1e39)
  index <- seq_along(values) + rep(seq_len(n) - 1L, sizes)
  separated <- replace(rep(NA, length(values) + n), index, values)
  texts <- strsplit(as_json(separated), "null", fixed = TRUE)[[1]][seq_len(n)]
  sprintf("[%s]", substring(texts, 2, nchar(texts, "bytes") - 1))
}

as_float32 <- function(x) {
  .Call(ffi_round_float32, as.numeric(x))
}

# ---- Accessors that validate an untrusted document

abort_corrupt <- function(name) {
  abort("model", "Its `{name}` is missing or invalid.")
}

check_member <- function(name, is_valid) {
  if (!isTRUE(is_valid)) abort_corrupt(name)
}

get_member <- function(object, name) {
  if (is.list(object)) object[[name]]
}

get_list <- function(object, name) {
  x <- get_member(object, name)
  if (is.list(x)) x else abort_corrupt(name)
}

is_string <- function(x) {
  is.character(x) && length(x) == 1 && !is.na(x)
}

get_string <- function(object, name) {
  x <- get_member(object, name)
  if (is_string(x)) repair_utf8(x) else abort_corrupt(name)
}

get_strings <- function(object, name) {
  x <- get_member(object, name)
  if (all(vapply(x, is_string, NA))) repair_utf8(as.character(x)) else abort_corrupt(name)
}

# XGBoost writes settings as text: one number, or several in brackets.
parse_numbers <- function(text) {
  suppressWarnings(as.numeric(strsplit(gsub("[][() ]", "", text), ",", fixed = TRUE)[[1]]))
}

get_count <- function(object, name, default = NULL) {
  if (!is.null(default) && is.null(get_member(object, name))) {
    return(default)
  }
  x <- parse_numbers(get_string(object, name))
  if (length(x) == 1 && is_integral(x) && x >= 0) x else abort_corrupt(name)
}

get_numbers <- function(object, name) {
  array <- get_member(object, name)
  values <- unlist(array, use.names = FALSE) %||% integer()
  if (is.raw(values) || is.logical(values)) {
    values <- as.integer(values)
  }
  if (is.numeric(values) && length(values) == length(array)) values else abort_corrupt(name)
}

as_indices <- function(x, name, min_value = 0) {
  is_integer <- if (is.integer(x)) !anyNA(x) else is_integral(x)
  check_member(name, is_integer && min(x, min_value) >= min_value && max(x, 0) < 2^31)
  as.integer(x)
}

# ffi_normalize_json writes NaN as 1e300.
as_floats <- function(x) {
  floats <- as_float32(x)
  if (is_all_finite(floats)) floats else replace(floats, which(abs(x) == 1e300), NaN)
}

# Unlike all(is.finite(x)), this allocates nothing.
is_all_finite <- function(x) {
  is.finite(max(x, 0)) && is.finite(min(x, 0))
}

# Escapes "%": some versions of jsonlite pass the text near an error to printf() as its format.
parse_json <- function(text) {
  jsonlite::parse_json(gsub("%", "\\u0025", text, fixed = TRUE))
}
