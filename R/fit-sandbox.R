# Terms that an untrusted .ubj or .json file may carry. They call only allowlisted functions, hold
# only vectors of allowlisted classes, and are evaluated in an environment that contains nothing
# else. Each call is charged for its work before it runs (see fit-cost.R).

# Pure functions that take no function argument, with their packages.
allowed_functions <- local({
  base_names <- c(
    "(", "[", "+", "-", "*", "/", "^", "%%", "%/%", ":", "==", "!=", "<", "<=", ">", ">=", "!", "&",
    "|", "%in%", "I", "c", "list", "cbind", "ifelse", "is.na", "is.finite", "abs", "sign", "sqrt",
    "exp", "expm1", "log", "log1p", "log2", "log10", "sin", "cos", "tan", "asin", "acos", "atan",
    "atan2", "sinh", "tanh", "asinh", "floor", "ceiling", "round", "signif", "trunc", "pmin",
    "pmax", "as.numeric", "as.double", "as.integer", "as.logical", "as.character", "as.Date",
    "as.factor", "factor", "ordered", "interaction", "cut", "findInterval", "scale", "nchar",
    "substr", "tolower", "toupper", "paste", "paste0", "weekdays", "months", "quarters", "numeric"
  )
  c(
    stats::setNames(rep("base", length(base_names)), base_names),
    plogis = "stats", qlogis = "stats", poly = "stats", ns = "splines", bs = "splines"
  )
})

allowed_constants <- c("pi", "T", "F", "letters", "LETTERS", "month.name", "month.abb")

# A class selects S3 methods, so a file may assign only classes whose methods are pure arithmetic.
allowed_vector_classes <- c(
  "factor", "ordered", "Date", "POSIXct", "POSIXt", "difftime", "AsIs", "table", "matrix", "array",
  "numeric", "integer64", "IDate", "ITime", "hms", "yearmon", "yearqtr"
)

# The functions, packages and objects of `terms` that are not allowlisted.
list_disallowed <- function(terms) {
  code <- lapply(get_term_code(terms), str2lang)
  variables <- as_utf8(as.character(unlist(lapply(code, all.names, functions = FALSE))))
  packages <- terms$packages
  is_allowed_package <- (packages == allowed_functions[names(packages)]) %in% TRUE
  unique(c(
    unlist(lapply(code, find_disallowed_calls), use.names = FALSE),
    setdiff(variables, c(names(terms$inputs), names(terms$objects), allowed_constants)),
    names(Filter(Negate(is_allowed_object), terms$objects)), names(packages)[!is_allowed_package],
    terms[["expensive_term"]]
  ))
}

get_term_code <- function(terms) {
  vapply(c(terms$features, terms$offsets), `[[`, "", "code")
}

find_disallowed_calls <- function(expr) {
  if (!is.call(expr)) {
    return(NULL)
  }
  name <- get_call_name(expr)
  qualify <- function(name) call("::", as.name(allowed_functions[[name]]), as.name(name))
  is_allowed <- name %in% names(allowed_functions) &&
    (is.name(expr[[1]]) || identical(expr[[1]], qualify(name)))
  c(
    if (!is_allowed) format_term(expr[[1]]),
    unlist(lapply(as.list(expr)[-1], find_disallowed_calls), use.names = FALSE)
  )
}

is_allowed_object <- function(x) {
  is.atomic(x) && !isS4(x) && all(oldClass(x) %in% allowed_vector_classes)
}

# Makes a model that was decoded from a file safe to validate and to predict with.
sanitize_decoded_model <- function(model) {
  stopifnot(is.list(model), "xgb_model" %in% oldClass(model))
  terms <- unclass(model)[["terms"]]
  stopifnot(is_valid_terms(terms), length(list_disallowed(terms)) == 0)
  structure(remove_disallowed_classes(model), class = "xgb_model")
}

remove_disallowed_classes <- function(x) {
  if (is.null(x) || is.null(attributes(x)) && !is.list(x)) {
    return(x)
  }
  allowed <- if (is.list(x)) c("data.frame", "tbl_df", "tbl", "AsIs") else allowed_vector_classes
  unclassed <- unclass(x)
  if (is.list(unclassed)) unclassed[] <- lapply(unclassed, remove_disallowed_classes)
  # Compact row names can claim any row count, which R would then allocate.
  stopifnot(.row_names_info(unclassed, 2L) <= max(lengths(unclassed), 0))
  attributes <- lapply(attributes(x), remove_disallowed_classes)
  attributes$class <- attributes[["class"]][attributes[["class"]] %in% allowed]
  # The order of the attributes is part of the digest.
  `attributes<-`(unclassed, attributes)
}

# The environment in which allowlisted `terms` are evaluated. `budget` is from new_cost_budget().
new_sandbox <- function(terms, budget) {
  functions <- list2env(mget(allowed_constants, baseenv()), parent = emptyenv())
  called <- all.names(str2expression(get_term_code(terms)))
  for (name in intersect(called, names(allowed_functions))) {
    functions[[name]] <- meter_function(name, budget)
  }
  functions[["::"]] <- function(package, name) functions[[as.character(substitute(name))]]
  # `x %in% 1:1e9` is a comparison, and must not be charged for the range.
  functions[["%in%"]] <- meter_range_membership(functions[["%in%"]])
  list2env(terms$objects, parent = functions)
}

# The allowlisted function `name`, preceded by a charge to `budget`.
meter_function <- function(name, budget) {
  implementation <- getExportedValue(allowed_functions[[name]], name)
  function(...) {
    # An empty index, as in `x[, 1]`, cannot be evaluated.
    is_empty <- vapply(as.list(substitute(list(...)))[-1], identical, NA, quote(expr = )) # nolint
    arguments <- stats::setNames(vector("list", ...length()), ...names())
    for (i in which(!is_empty)) arguments[i] <- list(...elt(i))
    charge_cost(budget, estimate_call_cost(name, arguments))
    implementation(...)
  }
}

meter_range_membership <- function(metered) {
  force(metered)
  function(x, table) {
    range <- substitute(table)
    is_literal_range <- is_call_to(range, ":") && length(range) == 3 &&
      is_count(range[[2]]) && is_count(range[[3]])
    if (!is_literal_range || !is_bare(x, number_types)) {
      return(metered(x, table))
    }
    bounds <- c(range[[2]], range[[3]])
    as.vector(!is.na(x) & x == trunc(x) & x >= min(bounds) & x <= max(bounds))
  }
}
