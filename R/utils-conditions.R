# Classed errors and warnings, and the small checks that raise them. Messages are templates; users'
# text enters only as substituted values, so it is never interpreted.

`%||%` <- function(x, y) if (is.null(x)) y else x

abort <- function(kind, ..., env = parent.frame()) {
  signal_error(kind, format_message(..., env = env))
}

# Joins `...` with spaces, and replaces each `{code}` by its value. `{?s}` is an "s" unless the
# preceding value is 1. cli::pluralize() requires glue. cli::format_inline() turns newlines and
# no-break spaces in values into spaces, and prints 100000 as 1e+05.
format_message <- function(..., env = parent.frame()) {
  text <- paste(c(...), collapse = " ")
  slots <- gregexpr("[{][^{}]*[}]", text)
  value <- NULL
  regmatches(text, slots)[[1]] <- vapply(regmatches(text, slots)[[1]], function(slot) {
    if (slot == "{?s}") {
      return(if (value == 1) "" else "s")
    }
    value <<- eval(str2lang(slot), env)
    if (is.numeric(value)) format_values(value) else toString(value)
  }, "")
  text
}

signal_error <- function(kind, message) {
  classes <- c(paste0("steadyboost_error_", kind), "steadyboost_error")
  stop(errorCondition(message, class = classes))
}

signal_warning <- function(kind, ..., env = parent.frame()) {
  classes <- c(paste0("steadyboost_warning_", kind), "steadyboost_warning")
  warning(warningCondition(format_message(..., env = env), class = classes))
}

# Formats the first `max_count` values as R literals.
format_values <- function(x, max_count = 5) {
  if (length(x) == 0 || !is.atomic(x)) {
    return(format_class(x))
  }
  formatted <- x[seq_len(min(length(x), max_count))]
  formatted <- if (is.character(x) || is.factor(x)) {
    encodeString(as.character(formatted), quote = '"')
  } else {
    vapply(formatted, format, "", digits = 15, scientific = 5, decimal.mark = ".")
  }
  omitted_count <- length(x) - max_count
  paste0(toString(formatted), if (omitted_count > 0) sprintf(" and %d more", omitted_count))
}

format_class <- function(x) {
  if (is.null(x)) "NULL" else sprintf("<%s> of length %.0f", class(x)[[1]], length(x))
}

# " Did you mean `x`?", or "" if no choice is similar.
suggest_name <- function(name, choices) {
  if (!is_string(name)) {
    return("")
  }
  targets <- c(stats::setNames(nm = choices), synonyms[synonyms %in% choices])
  distance <- drop(utils::adist(iconv(name, sub = "?"), names(targets), ignore.case = TRUE))
  size <- nchar(name, "bytes")
  # An abbreviation ranks between one edit and two: `colsample` does not mean `subsample`.
  is_abbreviated <- size >= 4 & distance > 1 & startsWith(names(targets), iconv(name, sub = "?"))
  distance[is_abbreviated] <- 1.5
  max_distance <- if (size <= 2) 1 else max(2, size / 4)
  if (!isTRUE(min(distance) <= max_distance) || name %in% unsupported_names) {
    return("")
  }
  sprintf(" Did you mean `%s`?", targets[[which.min(distance)]])
}

is_integral <- function(x) {
  is.numeric(x) && !anyNA(x) && all(is.finite(x) & x == trunc(x))
}

check_count <- function(x, arg, min_value = 0) {
  if (length(x) != 1 || !is_integral(x) || x < min_value || x > .Machine$integer.max) {
    abort("param", "`{arg}` must be a whole number, {min_value} or more, not {format_values(x)}.")
  }
  as.integer(x)
}

check_choice <- function(x, choices, arg) {
  if (!is.character(x) || length(x) != 1 || !x %in% choices) {
    abort(
      "param", "`{arg}` must be one of {format_values(choices, Inf)}, not",
      "{format_values(x)}.{suggest_name(x, choices)}"
    )
  }
  x
}

# `expected_args` names the arguments that `x` will be called with.
check_function <- function(x, arg, expected_args = NULL) {
  if (!is.null(x) && !is.function(x)) {
    abort("param", "`{arg}` must be a function, not {format_class(x)}.")
  }
  formal_names <- if (typeof(x) == "closure") names(formals(x)) else "..."
  if (!"..." %in% formal_names && length(formal_names) < length(expected_args)) {
    abort("param", "`{arg}` must be a `function({expected_args})`.")
  }
}

# Call only if `...` is not empty. `replacements` maps XGBoost's arguments to their equivalents.
check_dots_empty <- function(names, arg_names, replacements = character()) {
  name <- c(names, "")[[1]]
  if (!nzchar(name)) {
    abort("param", "There are too many unnamed arguments.")
  }
  if (name %in% names(replacements)) {
    abort("param", "There is no argument `{name}`. Use `{replacements[[name]]}`.")
  }
  abort("param", "There is no argument `{name}`.{suggest_name(name, setdiff(arg_names, '...'))}")
}

check_flag <- function(x, name) {
  if (!isTRUE(x) && !isFALSE(x)) {
    abort("param", "`{name}` must be TRUE or FALSE, not {format_values(x)}.")
  }
}
