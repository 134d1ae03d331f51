# Constraints name the user's columns, but trees split on features. These functions extend a
# constraint on a column to the terms that read it, or raise an error if no extension enforces it.

# `params` with both kinds of constraint expressed in `feature_names`. `inputs` are the columns that
# the `terms` read, and `rows` the indices of the training rows.
constrain_terms <- function(params, terms, inputs, feature_names, rows) {
  if (is.null(terms)) {
    return(params)
  }
  if (length(params[["monotone_constraints"]]) > 0) {
    params$monotone_constraints <- extend_monotone_constraints(
      params$monotone_constraints, terms, lapply(inputs, take_rows, rows), feature_names
    )
  }
  if (length(params[["interaction_constraints"]]) > 0) {
    params$interaction_constraints <- extend_interaction_constraints(
      params$interaction_constraints, terms, feature_names
    )
  }
  params
}

# constrain_terms() for the constraints that change when `model` continues training on `data`.
constrain_continued_terms <- function(params, data, model) {
  names <- c("monotone_constraints", "interaction_constraints")
  names <- Filter(function(name) !identical(params[[name]], model$params[[name]]), names)
  if (is.null(model[["terms"]]) || length(names) == 0 || !inherits(data, "xgb_dmatrix")) {
    return(params)
  }
  terms <- model$terms
  frame <- get_state(data)$frame
  inputs <- if (is.null(get_state(data)$scan)) get_frame_columns(frame, names(terms$inputs))
  missing <- resolve_missing(model$schema$missing, get_state(data)$missing, "data")
  inputs <- lapply(stats::setNames(nm = names(inputs)), function(name) {
    cast_to_prototype(inputs[[name]], terms$inputs[[name]], name, "data", missing)
  })
  changed <- params[intersect(names, names(params))]
  changed <- constrain_terms(changed, terms, inputs, model$schema$names, seq_len(frame$n_rows))
  replace(params, names(changed), changed)
}

# For each feature, the names of the columns that it is computed from.
get_feature_inputs <- function(terms, feature_names) {
  inputs <- as.list(stats::setNames(nm = feature_names))
  for (term in terms$features) {
    inputs[intersect(term$columns, feature_names)] <- list(term$inputs)
  }
  inputs
}

extend_monotone_constraints <- function(constraints, terms, inputs, feature_names) {
  if (is.null(names(constraints))) {
    schema <- list(kind = feature_names)
    constraints <- align_to_features(constraints, schema, "monotone_constraints", 0)
    names(constraints) <- feature_names
  }
  extended <- constraints[!names(constraints) %in% setdiff(names(inputs), feature_names)]
  all_terms <- c(terms$features, terms$offsets)
  for (name in intersect(names(constraints)[constraints != 0], names(inputs))) {
    for (label in names(select_readers(all_terms, name))) {
      term <- all_terms[[label]]
      required <- constraints[[name]] * find_term_directions(terms, term, label, inputs, name)
      # An offset has no columns, and adds to the margin with direction 1.
      current <- if (is.null(term$columns)) 1 else extended[term$columns]
      if (any(required * current < 0, na.rm = TRUE)) {
        abort(
          "param", "`monotone_constraints` sets {format_values(name)} to {constraints[[name]]},",
          "but {label} moves the margin in the opposite direction, as an offset or under another",
          "constraint. Remove the term or the constraint."
        )
      }
      extended[term$columns[required != 0]] <- required[required != 0]
    }
  }
  extended
}

# The grid size for probing a term of several columns: rows, and values of the constrained column.
probe_counts <- list(rows = 500, values = 100)

# For each column that `term` produces, 1 if it rises with column `name`, -1 if it falls, and 0 if
# it is constant.
find_term_directions <- function(terms, term, label, inputs, name) {
  x <- inputs[[name]]
  if (!is.null(dim(x)) || get_column_kind(x, name, "data") == "categorical") {
    abort(
      "param", "`monotone_constraints` names {format_values(name)}, which must be a numeric column",
      "or an ordered factor."
    )
  }
  values <- sort(unique(x))
  other_inputs <- inputs[setdiff(term$inputs, name)]
  rows <- unique(c(1, unlist(lapply(other_inputs, select_probe_rows), use.names = FALSE)))
  if (length(other_inputs) > 0) {
    values <- values[space_indices(length(values), probe_counts$values)]
  }
  grid <- lapply(other_inputs, take_rows, rep(rows, each = length(values)))
  grid[[name]] <- rep(values, length(rows))
  row_count <- length(values) * length(rows)
  value <- suppressWarnings(make_term_evaluator(terms)(term, label, grid, row_count, "data"))
  vapply(expand_columns(list(value = value), row_count, "data"), FUN.VALUE = 0, function(column) {
    direction <- find_direction(column, length(values))
    if (is.na(direction)) {
      abort(
        "param", "`monotone_constraints` names {format_values(name)}, but the term {label} is not",
        "monotone in it over the range of `data`, or has unordered levels. Remove the term or the",
        "constraint."
      )
    }
    direction
  })
}

space_indices <- function(length, max_count) {
  unique(round(seq(1, length, length.out = min(length, max_count))))
}

# Rows at evenly spaced ranks of `x`, which include its extremes, and one where it is missing.
select_probe_rows <- function(x) {
  x <- if (is.null(dim(x))) x else x[, 1]
  rows <- order(x, method = "radix", na.last = NA)
  rows <- rows[!duplicated(x[rows])]
  c(rows[space_indices(length(rows), probe_counts$rows)], utils::head(which(is.na(x)), 1))
}

# The common direction of consecutive runs of `run_length` values, or NA if there is none. Missing
# values may go either way at a split, so a run must be missing entirely or not at all.
find_direction <- function(values, run_length) {
  is_unordered <- get_column_kind(values, "term", "data") == "categorical"
  values <- matrix(xtfrm(unclass_as_is(values)), run_length)
  previous <- values[-run_length, , drop = FALSE]
  following <- values[-1, , drop = FALSE]
  rises <- any(following > previous, na.rm = TRUE)
  falls <- any(following < previous, na.rm = TRUE)
  is_monotone <- rises + falls <= !is_unordered
  if (is_monotone && all(is.na(previous) == is.na(following))) rises - falls else NA
}

# A set gains the features whose inputs it contains.
extend_interaction_constraints <- function(sets, terms, feature_names) {
  encode_interaction_sets(Filter(is.numeric, sets), list(kind = feature_names))
  sets <- lapply(sets, function(set) if (is.numeric(set)) feature_names[set + 1] else set)
  inputs <- get_feature_inputs(terms, feature_names)
  term_inputs <- inputs[intersect(unlist(lapply(terms$features, `[[`, "columns")), feature_names)]
  input_only_names <- setdiff(unlist(term_inputs), feature_names)
  sets <- lapply(sets, function(set) {
    is_contained <- vapply(term_inputs, function(names) all(names %in% set), NA)
    union(setdiff(set, input_only_names), names(term_inputs)[is_contained])
  })
  for (name in setdiff(names(term_inputs)[lengths(term_inputs) > 1], unlist(sets))) {
    abort(
      "param", "The term {name} combines {format_values(term_inputs[[name]])}, but no set of",
      "`interaction_constraints` contains all of them. Remove the term, or add such a set."
    )
  }
  Filter(length, sets)
}
