# Evaluates the terms of a model's formula, after converting their inputs to the training types.

# An xgb_dmatrix of `data` with the features that the model's terms produce, and with its offset
# unless there is a `base_margin`. Features that `data` already has are not evaluated, so validating
# a model evaluates nothing. `check_offset` is a function of the offset and the row count.
with_terms <- function(data, model, arg, base_margin = NULL,
                       check_offset = \(x, n_rows) check_field(x, "base_margin", n_rows)) {
  terms <- model[["terms"]]
  if (is.null(terms)) {
    return(data)
  }
  state <- get_newdata_state(data, model, arg)
  frame <- state$frame
  names <- align_text(as.character(clean_names(frame$names)), model$schema$names)
  missing_names <- setdiff(model$schema$names, c(names, frame$names))
  features <- Filter(function(term) any(term$columns %in% missing_names), terms$features)
  lacks_margin <- model$needs_base_margin && is.null(base_margin %||% state$fields$base_margin)
  offsets <- if (lacks_margin) terms$offsets
  if (length(features) + length(offsets) == 0) {
    return(data)
  }
  if (!is.null(state$scan)) {
    abort("input", "Formula terms cannot be evaluated on an `xgb_dmatrix()` of batches.")
  }
  inputs <- get_term_inputs(data, frame, terms, arg)
  missing <- resolve_missing(model$schema$missing, state$missing, arg)
  evaluate_term <- make_term_evaluator(terms, missing)
  evaluate_all <- function(terms) {
    Map(terms, names(terms), f = function(term, label) {
      unknown <- setdiff(term$inputs, names(inputs))
      if (length(unknown) > 0) {
        abort("input", "`{arg}` lacks {format_values(unknown)}, which the model needs for {label}.")
      }
      check_unique_names(names(inputs)[names(inputs) %in% term$inputs], arg)
      evaluate_term(term, label, inputs, frame$n_rows, arg)
    })
  }
  computed <- expand_columns(evaluate_all(features), frame$n_rows, arg)
  columns <- c(get_frame_columns(frame, setdiff(model$schema$names, names(computed))), computed)
  state$frame <- as_frame(as_data_frame(columns, frame$n_rows), arg)
  if (!is.null(state[["feature_weights"]])) {
    source_index <- match(names(columns), names, nomatch = length(names) + 1)
    state$feature_weights <- c(state$feature_weights, 1)[source_index]
  }
  if (length(offsets) > 0) {
    offset <- add_offsets(evaluate_all(offsets))
    state$fields$base_margin <- with_fit_arg_names(check_offset(offset, frame$n_rows))
  }
  new_dmatrix(state)
}

get_newdata_state <- function(data, model, arg) {
  if (inherits(data, "xgb_dmatrix")) {
    return(get_state(data, arg))
  }
  is_row <- is.numeric(data) && is.null(dim(data)) &&
    any(names(data) %in% names(model[["terms"]]$inputs))
  frame <- as_frame(if (is_row) t(data) else vector_to_matrix(data, model), arg)
  list(frame = frame, fields = list(), missing = NA_real_)
}

# The columns of `frame` that have one of `names`, as a named list.
get_frame_columns <- function(frame, names) {
  frame_names <- align_text(as.character(clean_names(frame$names)), names)
  indices <- which(frame_names %in% names)
  columns <- frame$columns[indices] %||%
    lapply(indices, function(j) as.vector(get_frame_values(frame, j)))
  stats::setNames(columns, frame_names[indices])
}

# The columns of `data` that `terms` read. A frame has expanded its matrix columns, so a data frame
# is read directly.
get_term_inputs <- function(data, frame, terms, arg) {
  names <- names(terms$inputs)
  columns <- if (is.data.frame(data)) as_columns(data, arg) else get_frame_columns(frame, names)
  columns[names(columns) %in% names]
}

# Returns a function that evaluates one of `terms` on `inputs`, a list of columns.
make_term_evaluator <- function(terms, missing = NA) {
  budget <- if (length(list_disallowed(terms)) == 0) new_cost_budget(terms)
  scope <- if (is.null(budget)) new_terms_scope(terms) else new_sandbox(terms, budget)
  function(term, label, inputs, row_count, arg) {
    names <- unique(term$inputs)
    # poly(x, y) would take a `y` of length 1 for the degree.
    inputs <- if (row_count == 1) lapply(inputs[names], take_rows, c(1, 1)) else inputs[names]
    if (!is.null(budget)) {
      budget$label <- label
      budget$call_limit <- cost_limits$per_input * sum(vapply(inputs, get_input_size, 0))
    }
    inputs <- Map(cast_to_prototype, inputs, terms$inputs[names], names, arg, missing)
    if (!is.null(term[["scipen"]])) {
      inputs <- Map(match_storage_mode, inputs, terms$inputs[names])
      previous_options <- options(scipen = term$scipen, OutDec = ".")
      on.exit(options(previous_options))
    }
    tryCatch(
      {
        context <- sprintf("%s in `%s`", label, arg)
        value <- eval_in_columns(str2lang(term$code), inputs, scope, context)
        if (!is.null(budget)) charge_cost(budget, get_value_size(value))
        if (row_count == 1 && NROW(value) == 2) value <- take_rows(value, 1)
        if (NROW(value) != row_count) {
          abort(
            "input", "{label} has {NROW(value)} value{?s}, but `{arg}` has {row_count} row{?s}."
          )
        }
        value
      },
      steadyboost_error_model = function(e) stop(replace(e, "label", label)),
      steadyboost_error_input = function(e) {
        # Splines raise an error if all values are missing.
        if (is.null(term$columns) || !all(vapply(inputs, function(x) all(is.na(x)), NA))) stop(e)
        suffixes <- substring(term$columns, nchar(label) + 2)
        matrix(NA, row_count, length(suffixes), dimnames = list(NULL, suffixes))
      }
    )
  }
}

# Converts between logical, integer and double wherever no value changes. Doubles are not narrowed
# to integers, whose arithmetic overflows.
match_storage_mode <- function(x, prototype) {
  if (is.object(x) || is.object(prototype) || !(is.numeric(x) || is.logical(x))) {
    return(x)
  }
  is_lossless <- switch(typeof(prototype),
    double = TRUE,
    integer = is.logical(x),
    logical = all(x %in% c(0, 1, NA)),
    FALSE
  )
  if (is_lossless) storage.mode(x) <- typeof(prototype)
  x
}

# Converts `x` to its training type, so that `as.integer(grade)` keeps its meaning in new data.
cast_to_prototype <- function(x, prototype, name, arg, missing) {
  if (!is.atomic(prototype) || is.matrix(prototype)) {
    return(x)
  }
  kinds <- sub("ordered", "categorical", vapply(list(x, prototype), get_column_kind, "", name, arg))
  if (kinds[[1]] != kinds[[2]]) {
    if (all(is.na(x))) {
      return(prototype[rep(NA_integer_, length(x))])
    }
    abort(
      "input", "Column {format_values(name)} of `{arg}` holds {kind_descriptions[[kinds[[1]]]]},",
      "but it held {kind_descriptions[[kinds[[2]]]]} in training. Convert it to match."
    )
  }
  if (is.factor(prototype)) {
    levels <- union(levels(prototype), sort_labels(get_used_labels(x)))
    x <- factor(x, levels, ordered = is.ordered(prototype))
  } else if (is.character(prototype)) {
    x <- as.character(x)
  } else if (inherits(prototype, "difftime")) {
    units(x) <- units(prototype)
  } else if (inherits(prototype, "POSIXct")) {
    x <- .POSIXct(as.numeric(as.POSIXct(x)), attr(prototype, "tzone"))
  } else if (is.numeric(x) && !is.na(missing)) {
    x[which(x == missing)] <- NA
  }
  x
}
