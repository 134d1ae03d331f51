# Builds the schema of a model from XGBoost.

# `splits` is from scan_forest(), for a model with trees. `metadata` is from read_metadata().
import_schema <- function(content, metadata, splits = NULL) {
  n <- content$n_features
  names <- if (length(content$names) > 0) clean_names(content$names)
  if (anyDuplicated(names)) {
    abort("model", "It has more than one feature named {format_values(names[duplicated(names)])}.")
  }
  schema <- metadata$features %||% list(
    kind = rep("numeric", n), levels = vector("list", n), unit = rep(NA_character_, n)
  )
  schema[c("names", "missing", "imported")] <- list(names, metadata$missing %||% NA_real_, TRUE)
  schema$kind[schema$kind == "empty"] <- "numeric"
  has_sets <- if (is.null(splits)) logical(n) else as.logical(splits$has_sets)
  schema$kind[has_sets & schema$kind == "ordered"] <- "categorical"
  is_factor <- has_sets | seq_len(n) %in% which(content$types == "c")
  unknown <- which(is_factor & (is_coded(schema) | !schema$kind %in% labelled_kinds))
  if (length(unknown) == 0) {
    return(schema)
  }
  max_codes <- splits$max_codes[unknown]
  check_import_memory(sum(pmin(max_codes, limits$levels)), "category codes")
  for (i in seq_along(unknown)) {
    j <- unknown[[i]]
    labels <- read_labels(content, j) %||%
      list(levels = make_code_labels(max_codes[[i]] + 1, "model"), unit = "code")
    schema$kind[[j]] <- "categorical"
    schema$levels[[j]] <- labels$levels
    schema$unit[[j]] <- labels$unit
  }
  schema
}

# The `levels` and `unit` of feature `j`, if the file has its labels, as strings or integers.
read_labels <- function(content, j) {
  encodings <- get_member(content$cats, "enc")
  if (length(encodings) == 0) {
    return(NULL)
  }
  check_member("cats", is.list(encodings) && length(encodings) == content$n_features)
  values <- get_numbers(encodings[[j]], "values")
  is_text <- is.null(get_member(encodings[[j]], "type"))
  check_member("cats", is_integral(values))
  labels <- if (is_text) decode_text_labels(values, encodings[[j]]) else sprintf("%.0f", values)
  check_limit(length(labels), limits$levels, "levels in a feature")
  # Python's XGBoost before 3.4 writes character offsets instead of byte offsets.
  if (is_text && any(values < 0 | values > 127) && !isTRUE(content$version >= 304)) {
    if (content$should_warn) {
      signal_warning(
        "codes", "XGBoost before 3.4 corrupts labels that are not ASCII, so feature",
        "{format_values(if (length(content$names) > 0) content$names[j] else j)} takes codes. To",
        "match by label, set `levels`."
      )
    }
    return(NULL)
  }
  check_member("cats", !anyDuplicated(labels))
  if (length(labels) > 0) list(levels = labels, unit = if (is_text) NA else "number")
}

decode_text_labels <- function(values, encoding) {
  ends <- as_indices(get_numbers(encoding, "offsets"), "cats")
  are_bytes <- all(values %in% c(-128:-1, 1:255))
  check_member("cats", !is.unsorted(ends) && max(ends, 0) <= length(values) && are_bytes)
  text <- rawToChar(as.raw(values %% 256))
  Encoding(text) <- "bytes"
  if (length(ends) > 1) repair_utf8(substring(text, ends[-length(ends)] + 1, ends[-1]))
}
