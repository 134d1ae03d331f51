# The entries of XGBoost's `attributes`, which XGBoost preserves but does not read:
# - `steadyboost`: JSON that describes the features, classes and parameters.
# - `steadyboost_model`: the complete model as UBJSON, in base64. Unlike unserialize(), decoding it
#   cannot run code, and its formula terms may call only `allowed_functions`.
# - `steadyboost_hash`: a hash of those two and of XGBoost's trees. `steadyboost_model` is used only
#   if it matches, which it no longer does once XGBoost has trained further or changed anything.

export_attributes <- function(object, content, options) {
  entries <- list(steadyboost = describe_model(object))
  if (options$exact) {
    disallowed <- list_disallowed(object[["terms"]])
    if (length(disallowed) > 0) {
      abort(
        "model", "The formula of `model` uses {format_values(disallowed)}, which XGBoost's formats",
        "cannot store. Save it as .rds, or with `exact = FALSE` as a model of the terms' values."
      )
    }
    bytes <- encode_ubjson(pack_value(object), exact = TRUE)
    entries$steadyboost_model <- jsonlite::base64_enc(bytes)
    entries$steadyboost_hash <- hash_content(content, entries)
  }
  description <- encode_strings(entries$steadyboost, options$format, is_scalar = TRUE)
  c(list(steadyboost = description), lapply(entries[-1], as_scalar))
}

# Hashes what XGBoost preserves when it saves the file again. Adding 0 turns -0 into 0.
hash_content <- function(content, entries) {
  forest <- content$forest
  nodes <- if (!is.null(forest)) with_forest_view(forest, read_hashed_arrays)
  parts <- list(
    as.integer(c(content$n_features, content$n_outputs, forest$nrounds)),
    rep_len(content$base_score, content$n_outputs) + 0, content$weights, nodes$sizes,
    forest$outputs, forest$scales, nodes$left, nodes$right, nodes$feature,
    as.raw(nodes$missing_left), as.raw(nodes$is_categorical), nodes$codes, nodes$code_nodes,
    as.numeric(nodes$value), nodes$cover,
    get_string(content$objective, "name"), entries$steadyboost, entries$steadyboost_model,
    as.list(as_utf8(as.character(content$names)))
  )
  encode_ubjson(parts, result = "checksum")
}

# The node arrays of all trees, and the `codes` that go right with their 1-based `code_nodes`.
read_hashed_arrays <- function(forest) {
  arrays <- concat_tree_arrays(forest, c(
    left = "left_children", right = "right_children", feature = "split_indices",
    missing_left = "default_left", is_categorical = "split_type", value = "split_conditions",
    cover = "sum_hessian", codes = "categories", set_nodes = "categories_nodes",
    set_starts = "categories_segments", set_sizes = "categories_sizes"
  ))
  nodes <- lapply(arrays, `[[`, "values")
  nodes$sizes <- arrays$left$lengths
  nodes$value <- nodes$value + 0
  nodes$value[as.logical(nodes$is_categorical)] <- 0
  get_set_offsets <- function(array) rep(get_offsets(array$lengths), arrays$set_nodes$lengths) + 1L
  first_codes <- get_set_offsets(arrays$codes) + nodes$set_starts
  nodes$codes <- nodes$codes[sequence(nodes$set_sizes, first_codes)]
  nodes$code_nodes <- rep(get_set_offsets(arrays$left) + nodes$set_nodes, nodes$set_sizes)
  nodes
}

# The model in `steadyboost_model`, or NULL if there is none or the file has changed since.
read_embedded_model <- function(content) {
  names <- paste0("steadyboost", c("", "_model", "_hash"))
  entries <- lapply(stats::setNames(nm = names), get_member, object = content$attributes)
  is_unchanged <- all(vapply(entries, is_string, NA)) &&
    is.null(get_member(content$attributes, "best_iteration")) &&
    identical(hash_content(content, entries), entries$steadyboost_hash)
  if (!is_unchanged) {
    return(NULL)
  }
  handle_error <- function(e) {
    if (inherits(e, "steadyboost_error_memory")) stop(e) else abort_corrupt("steadyboost_model")
  }
  decode <- function(text) unpack_value(decode_ubjson(jsonlite::base64_dec(charToRaw(text))))
  tryCatch(
    sanitize_decoded_model(decode(entries$steadyboost_model)),
    error = handle_error, warning = handle_error
  )
}

# Converts vectors and lists to a document. Other types, such as functions, are omitted.
pack_value <- function(x, depth = 0) {
  type <- typeof(x)
  if (!type %in% names(unpackers) || depth > xgboost_limits$nesting / 2 - 3) {
    return(NULL)
  }
  stripped <- x
  attributes(stripped) <- NULL
  values <- switch(type,
    list = lapply(stripped, pack_value, depth + 1),
    character = lapply(as_utf8(stripped), function(text) if (!is.na(text)) text),
    logical = as.integer(stripped),
    stripped
  )
  list(type, values, lapply(attributes(x), pack_value, depth + 1))
}

unpackers <- list(
  list = function(x) lapply(x, unpack_value),
  character = function(x) vapply(x, function(text) text %||% NA_character_, ""),
  logical = as.logical, integer = as.integer, double = as.numeric, raw = as.raw
)

unpack_value <- function(packed) {
  if (is.null(packed)) {
    return(NULL)
  }
  x <- unpackers[[packed[[1]]]](packed[[2]])
  attributes(x) <- lapply(packed[[3]], unpack_value)
  x
}

describe_model <- function(model) {
  features <- model$features
  has_non_numeric <- any(features$kind != "numeric") && !is_gblinear(model$params)
  metadata <- list(
    format = model_format, n_outputs = length(model$intercept),
    params = describe_params(model$params),
    classes = I(as.character(model[["classes"]])), targets = I(as.character(model[["targets"]])),
    needs_base_margin = model$needs_base_margin, custom_objective = model[["custom_objective"]],
    missing = if (!is.na(features$missing)) sprintf("%.17g", features$missing),
    kind = if (has_non_numeric) I(features$kind), unit = if (has_non_numeric) I(features$unit),
    levels = if (has_non_numeric) describe_levels(features$levels)
  )
  metadata <- Filter(function(x) length(x) > 0, metadata)
  as_utf8(as.character(format_metadata(metadata)))
}

format_metadata <- function(x) {
  jsonlite::toJSON(x, auto_unbox = TRUE, digits = I(17), na = "null", json_verbatim = TRUE)
}

# Single numbers are formatted in one call, since jsonlite takes 0.1 ms for each vector.
describe_params <- function(params) {
  as_value <- function(x) if (is.list(x)) lapply(x, I) else if (is.null(names(x))) x else as.list(x)
  values <- lapply(params, as_value)
  is_number <- vapply(values, function(x) is.numeric(x) && length(x) == 1 && !is.object(x), NA)
  texts <- gsub("[][]", "", format_metadata(as.numeric(values[is_number])))
  replace(values, is_number, lapply(strsplit(texts, ",", fixed = TRUE)[[1]], as_verbatim))
}

# Features without levels need no call to jsonlite.
describe_levels <- function(levels) {
  has_levels <- lengths(levels) > 0
  texts <- vapply(levels[has_levels], function(x) format_metadata(I(as.character(x))), "")
  arrays <- replace(rep("[]", length(levels)), has_levels, texts)
  as_verbatim(sprintf("[%s]", paste(arrays, collapse = ",")))
}

# Parses the output of describe_model(), or returns NULL if the file has none.
read_metadata <- function(content) {
  if (is.null(get_member(content$attributes, "steadyboost"))) {
    return(NULL)
  }
  json <- decode_json(charToRaw(get_string(content$attributes, "steadyboost")))
  if (!identical(get_member(json, "format"), model_format)) {
    abort("model", "It is from a later version of steadyboost, or is corrupt. Upgrade the package.")
  }
  get_optional <- function(name) if (!is.null(json[[name]])) get_strings(json, name)
  list(
    n_outputs = as.numeric(get_numbers(json, "n_outputs")),
    params = lapply(get_list(json, "params"), function(x) {
      if (all(vapply(x, is.list, NA))) lapply(x, unlist) else unlist(x)
    }),
    classes = get_optional("classes"), targets = get_optional("targets"),
    needs_base_margin = json[["needs_base_margin"]],
    custom_objective = json[["custom_objective"]],
    missing = if (!is.null(json[["missing"]])) parse_numbers(get_string(json, "missing"))[1],
    features = if (!is.null(json[["kind"]])) read_features(json, content$n_features)
  )
}

read_features <- function(json, n_features) {
  json$unit <- lapply(get_list(json, "unit"), `%||%`, "")
  levels <- get_list(json, "levels")
  features <- list(
    kind = get_strings(json, "kind"), unit = get_strings(json, "unit"), missing = NA_real_,
    levels = lapply(seq_along(levels), function(j) {
      if (length(levels[[j]]) > 0) get_strings(list(levels = levels[[j]]), "levels")
    })
  )
  features$unit[features$unit == ""] <- NA
  is_valid <- length(features$kind) == n_features && is_valid_features(features, NULL)
  if (is_valid) features else abort_corrupt("steadyboost")
}
