# Monotone and interaction constraints and feature weights: validation, and encoding for a schema.

# XGBoost also takes these as text, such as "(1,0,-1)" and "[[0,1],[2,3]]".
parse_constraint <- function(value, user_name) {
  if (!(is.character(value) || is.factor(value)) || length(value) != 1 || !is.null(names(value))) {
    return(value)
  }
  text <- trimws(as.character(value))
  if (text %in% "") {
    return(list())
  }
  # Python writes tuples with parentheses. Brackets within quotes belong to a name.
  has_names <- grepl('"', text, fixed = TRUE)
  json <- if (has_names) text else sub(",\\s*]$", "]", chartr("()", "[]", text))
  tryCatch(parse_json(json), error = function(e) {
    abort("param", "`{user_name}` cannot be read from {format_values(text)}.")
  })
}

check_monotone <- function(value, user_name) {
  value <- parse_constraint(value, user_name)
  signs <- unlist(value)
  if (length(signs) != length(value) || !is.numeric(signs %||% 0) || !all(signs %in% -1:1)) {
    abort("param", "`{user_name}` must be 1, -1 or 0 for each feature, not {format_values(signs)}.")
  }
  names <- names(signs)
  if (any(names %in% c("", NA)) || anyDuplicated(names)) {
    abort("param", "`{user_name}` must name each of its features once, or none.")
  }
  stats::setNames(as.numeric(signs), if (!is.null(names)) as_utf8(names))
}

check_interaction_sets <- function(value, user_name) {
  if (is.atomic(value) && isTRUE(grepl("^\\s*(\\[|$)", value, useBytes = TRUE))) {
    value <- parse_constraint(value, user_name)
  }
  # A nested list of sets must not be flattened into one set.
  is_flat <- function(x) is.atomic(x) || (is.list(x) && all(lengths(x) == 1))
  sets <- if (is.list(value)) {
    lapply(unname(value), function(x) if (is_flat(x)) as.vector(unlist(x)))
  }
  is_valid_set <- function(x) length(x) > 0 && !anyNA(x) && (is.character(x) || is_integral(x))
  if (!is.list(value) || !all(vapply(sets, is_valid_set, NA))) {
    abort(
      "param", "`{user_name}` must be a list of vectors of names or positions, such as",
      '`list(c("a", "b"), "c")`, not {format_class(value)}.'
    )
  }
  lapply(sets, function(x) if (is.character(x)) as_utf8(x) else as.numeric(x))
}

match_features <- function(names, schema, arg) {
  indices <- match(names, schema$names)
  if (anyNA(indices)) {
    abort(
      "param", "`{arg}` names {format_values(names[is.na(indices)])}, but there is no such",
      if (is.null(schema$names)) "feature. The columns have no names.",
      if (!is.null(schema$names)) "feature.{suggest_name(names[is.na(indices)][[1]], schema$names)}"
    )
  }
  indices
}

# A value for each feature, from `values` that are named or else in feature order.
align_to_features <- function(values, schema, arg, default) {
  n <- length(schema$kind)
  if (!is.null(names(values))) {
    return(replace(rep(default, n), match_features(names(values), schema, arg), values))
  }
  if (length(values) != n) {
    abort(
      "param", "`{arg}` has {length(values)} value{?s}, but there {if (n == 1) 'is' else 'are'}",
      "{n} feature{?s}. Give one for each, or name them."
    )
  }
  values
}

# As signed bytes; NULL if nothing is constrained.
encode_monotone <- function(signs, schema) {
  if (length(signs) == 0) {
    return(NULL)
  }
  signs <- align_to_features(signs, schema, "monotone_constraints", 0)
  unordered <- which(signs != 0 & schema$kind == "categorical")
  if (length(unordered) > 0) {
    abort(
      "param", "Feature {format_values(schema$names[unordered] %||% unordered)} has levels with no",
      "order, so it cannot be monotone. Make it an ordered factor."
    )
  }
  if (any(signs != 0)) as.raw(signs %% 256)
}

# The names of all sets are matched at once, since each match() hashes every feature's name.
encode_interaction_sets <- function(sets, schema) {
  feature_count <- length(schema$kind)
  is_named <- vapply(sets, is.character, NA)
  indices <- unlist(sets[!is_named])
  invalid <- indices[indices < 0 | indices >= feature_count]
  if (length(invalid) > 0) {
    abort(
      "param", "Positions in `interaction_constraints` count from 0 to {feature_count - 1}, as in",
      "XGBoost, but one is {format_values(invalid[[1]])}. Names are safer."
    )
  }
  by_name <- rep(is_named, lengths(sets))
  features <- integer(length(by_name))
  features[!by_name] <- as.integer(indices)
  features[by_name] <-
    match_features(unlist(sets[is_named]), schema, "interaction_constraints") - 1L
  list(interaction_start = c(0L, cumsum(lengths(sets))), interaction_features = features)
}

# Returns the weights in the column order of `frame`, with its names.
check_feature_weights <- function(weights, frame) {
  if (is.null(weights)) {
    return(NULL)
  }
  is_valid <- is.numeric(weights) && isTRUE(all(weights >= 0 & weights <= limits$magnitude))
  if (!is_valid || anyDuplicated(names(weights))) {
    abort("input", "`feature_weights` must be one number from 0 for each feature.")
  }
  columns <- list(names = frame$names, kind = character(frame$n_columns))
  weights <- as.numeric(align_to_features(weights, columns, "feature_weights", 1))
  if (!any(weights > 0)) {
    abort("input", "Every one of `feature_weights` is zero, so no feature remains.")
  }
  stats::setNames(weights, frame$names)
}
