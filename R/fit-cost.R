# Upper bounds on the time and memory of calls to allowlisted functions. The unit is one number
# processed. A call may cost a multiple of the size of the term's input columns; any excess is
# deducted from an allowance that all terms of one prediction share.

cost_limits <- list(
  # Formatting or hashing a string takes about this many units, plus its bytes.
  string = 32,
  list_element = 64,
  per_input = 1024,
  # The allowance is `fixed` plus `per_stored` times the size of the model's code and constants.
  fixed = 2^24, per_stored = 128
)

text_functions <- c(
  "as.character", "as.Date", "as.factor", "factor", "ordered", "interaction", "nchar", "substr",
  "tolower", "toupper", "paste", "paste0", "weekdays", "months", "quarters"
)

new_cost_budget <- function(terms) {
  stored <- utils::object.size(list(get_term_code(terms), terms$objects, terms$inputs))
  allowance <- cost_limits$fixed + cost_limits$per_stored * as.numeric(stored) / 8
  list2env(list(allowance = allowance, call_limit = 0), parent = emptyenv())
}

charge_cost <- function(budget, cost) {
  budget$allowance <- budget$allowance - max(cost - budget$call_limit, 0)
  if (!isTRUE(budget$allowance >= 0)) {
    abort(
      "model", "The term {budget$label} exceeds the limit on computation for the size of its",
      "input. The model is corrupt, or must be refitted with that term as a column of `data`."
    )
  }
}

get_input_size <- function(x) {
  is_text <- is.character(x) || is.factor(x)
  if (is_text) sum(nchar(as.character(x), "bytes", keepNA = FALSE) + 1) else length(unlist(x))
}

# The cost of one pass over `x`, including its attributes.
get_value_size <- function(x) {
  if (is.null(attributes(x)) && is.numeric(x)) {
    return(length(x))
  }
  values <- unclass(x)
  content_size <- if (is.list(values)) {
    sum(vapply(values, get_value_size, 0) + cost_limits$list_element)
  } else if (is.character(values)) {
    sum(nchar(values, "bytes", keepNA = FALSE) + cost_limits$string)
  } else if (is.factor(x)) {
    sum(as.numeric(nchar(attr(x, "levels"), "bytes")[abs(c(values))]), na.rm = TRUE)
  } else if (inherits(x, c("Date", "POSIXct"))) {
    # Conversion to a calendar date iterates over the years since 1970.
    sum(abs(values[is.finite(values)])) / 36500 / if (inherits(x, "Date")) 1 else 86400
  }
  attribute_size <- sum(vapply(attributes(x), get_value_size, 0), as.numeric(attr(x, "dim")))
  sum(length(values), content_size, attribute_size)
}

# The largest absolute value in `x`, which may be text that a function would convert.
get_magnitude <- function(x) {
  if (is.list(x)) {
    return(max(vapply(unclass(x), get_magnitude, 0), 0))
  }
  if (inherits(x, "integer64") && is.double(x)) {
    x <- .Call(ffi_integer64_to_double, x)
  }
  max(abs(suppressWarnings(as.numeric(unclass(x)))), 0, na.rm = TRUE)
}

estimate_call_cost <- function(name, arguments) {
  if (any(vapply(arguments, is.function, NA)) || has_time_zone_path(name, arguments)) {
    return(Inf)
  }
  is_text <- name %in% text_functions ||
    any(vapply(arguments, function(x) is.character(x) || is.factor(x) || is.list(x), NA))
  lengths <- vapply(arguments, function(x) as.numeric(length(unclass(x))), 0)
  sizes <- vapply(arguments, get_value_size, 0) + is_text * cost_limits$string * lengths
  if (name %in% c("c", "list", "%in%", "findInterval")) {
    return(sum(sizes))
  }
  row_counts <- if (name == "cbind") vapply(arguments, NROW, 0)
  recycled_size <- sum(sizes * pmax(max(lengths, 0) / pmax(lengths, 1), 1))
  switch(name,
    "[" = sum(sizes) + estimate_index_cost(arguments),
    ":" = sum(sizes) + estimate_range_cost(arguments),
    numeric = get_magnitude(arguments),
    cbind = sum(sizes * pmax(max(row_counts, 0) / pmax(row_counts, 1), 1)),
    paste = recycled_size + max(lengths, 0) * length(sizes) * sum(sizes[names(sizes) == "sep"]),
    interaction = recycled_size + estimate_interaction_cost(arguments),
    factor = ,
    ordered = recycled_size + get_magnitude(match_arguments(factor, arguments)[["nmax"]]),
    cut = sum(sizes) + estimate_cut_cost(arguments),
    poly = sum(sizes) + estimate_polynomial_cost(match_arguments(stats::poly, arguments)),
    ns = ,
    bs = sum(sizes) + estimate_spline_cost(name, arguments),
    recycled_size
  )
}

# The C library opens a time zone that is given as a path.
has_time_zone_path <- function(name, arguments) {
  zones <- c(lapply(arguments, attr, "tzone"), if (name == "as.Date") {
    match_arguments(function(x, ...) NULL, arguments)[-1]
  })
  length(unlist(zones)) > 0 && any(grepl("^:?/|[.][.]/", unlist(zones), useBytes = TRUE))
}

# `arguments` in the order and under the names of the parameters of `definition`.
match_arguments <- function(definition, arguments) {
  as.list(match.call(definition, as.call(c(quote(f), arguments))))[-1]
}

estimate_index_cost <- function(arguments) {
  x <- arguments[[1]]
  indices <- arguments[-1][!(names(arguments)[-1] %||% "") %in% "drop"]
  if (length(indices) < 2) {
    return(if (is.list(x)) get_value_size(x) * sum(lengths(indices)) else 0)
  }
  prod(pmax(lengths(indices), rep_len(c(dim(x), 1), length(indices))))
}

# Between factors, `:` is their interaction.
estimate_range_cost <- function(arguments) {
  if (all(vapply(arguments, is.factor, NA))) {
    return(estimate_interaction_cost(arguments))
  }
  bounds <- vapply(arguments, function(x) suppressWarnings(as.numeric(unlist(x)[1]))[1], 0)
  sum(abs(diff(bounds)), na.rm = TRUE)
}

# Every combination of levels gets a label.
estimate_interaction_cost <- function(arguments) {
  factors <- do.call(c, lapply(arguments, function(x) if (is.list(x)) unclass(x) else list(x)))
  levels <- lapply(factors, function(x) attr(x, "levels") %||% unique(c(unclass(x))))
  counts <- pmax(lengths(levels), 1)
  prod(counts) * (cost_limits$string + sum(vapply(levels, get_value_size, 0) / counts) / 2)
}

# Every interval gets a label. `breaks` may be their count, or a unit of time.
estimate_cut_cost <- function(arguments) {
  arguments <- match_arguments(cut.default, arguments)
  breaks <- arguments[["breaks"]]
  count <- if (is.character(breaks)) {
    count_time_intervals(arguments[["x"]], breaks[1])
  } else if (length(breaks) == 1) {
    get_magnitude(breaks)
  } else {
    length(breaks)
  }
  (count + 1) * (4 * cost_limits$string + cost_limits$string * get_magnitude(arguments$dig.lab))
}

# An upper bound for a `step` such as "2 weeks", whose multiplier extends the range.
count_time_intervals <- function(x, step) {
  if (inherits(x, "POSIXlt")) {
    x <- as.POSIXct(x)
  }
  if (!inherits(x, c("Date", "POSIXct"))) {
    return(Inf)
  }
  unit_lengths <- c(unit_seconds, c(DSTdays = 1, months = 28, quarters = 90, years = 365) * 86400)
  unit <- max(unit_lengths[pmatch(sub(".* ", "", step), names(unit_lengths))], 1, na.rm = TRUE)
  seconds <- unclass(x)[is.finite(unclass(x))] * if (inherits(x, "Date")) 86400 else 1
  get_magnitude(sub(" .*", "", step)) + if (length(seconds) > 0) diff(range(seconds)) / unit else 0
}

# Several variables give every product of their powers. One unnamed scalar is the degree.
estimate_polynomial_cost <- function(arguments) {
  extra <- arguments[!names(arguments) %in% names(formals(stats::poly))]
  is_degree <- length(extra) == 1 && length(extra[[1]]) == 1
  degree <- max(get_magnitude(if (is_degree) extra else arguments[["degree"]]), 1)
  variables <- c(arguments["x"], if (!is_degree) extra)
  variable_count <- sum(vapply(variables, NCOL, 0))
  (max(lengths(variables)) + variable_count) * (degree + 1)^max(variable_count, 2)
}

estimate_spline_cost <- function(name, arguments) {
  arguments <- match_arguments(getExportedValue("splines", name), arguments)
  order <- max(get_magnitude(arguments[["degree"]]), 3) + 1
  knot_count <- length(arguments[["knots"]]) + order * length(arguments[["Boundary.knots"]])
  width <- get_magnitude(arguments[["df"]]) + knot_count + order^2
  (length(arguments[["x"]]) + order) * width
}
