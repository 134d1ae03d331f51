# Parses and evaluates a formula. stats::terms() needs time and memory quadratic in the column
# count, and trees need neither its contrasts nor its products, so it is not used.

# The terms of a right-hand side, as a list of expressions named by their labels. `.` expands to
# `dot_columns`. The attribute `unmatched` has the labels of subtracted terms that remove nothing.
parse_terms <- function(expr, dot_columns) {
  # Sums are left-associative, so recursion on the left operand would overflow the stack.
  operands <- list()
  while (is_call_to(expr, c("+", "-")) && length(expr) == 3) {
    operands[[length(operands) + 1]] <- list(is_added = is_call_to(expr, "+"), expr = expr[[3]])
    expr <- expr[[2]]
  }
  operands <- rev(c(operands, list(list(is_added = TRUE, expr = expr))))
  parsed <- lapply(operands, function(x) parse_term(x$expr, dot_columns, x$is_added))
  terms <- do.call(c, parsed)
  labels <- names(terms)
  is_added <- rep(vapply(operands, `[[`, NA, "is_added"), lengths(parsed))
  # The last occurrence of a term determines whether it is included.
  included <- labels[is_added & !duplicated(labels, fromLast = TRUE)]
  structure(
    c(list(), terms[!duplicated(labels) & labels %in% included]),
    unmatched = c(
      setdiff(labels[!is_added], labels[is_added]), unlist(lapply(parsed, attr, "unmatched"))
    )
  )
}

# An interaction expands to its operands. Subtracting `a:b` removes neither operand.
parse_term <- function(expr, dot_columns, is_added) {
  if (identical(expr, quote(.))) {
    # A column is identified by its label; as.name() would translate that to the native encoding.
    return(lapply(stats::setNames(nm = dot_columns), function(name) expr))
  }
  if (is.numeric(expr) && expr %in% 0:1 || identical(expr, quote(-1))) {
    return(list())
  }
  if (is_call_to(expr, c("(", "^")) || is_call_to(expr, "+") && length(expr) == 2) {
    return(parse_terms(expr[[2]], dot_columns))
  }
  # `a / b` is `a + a:b`.
  if (is_call_to(expr, "/") && !is_added) {
    return(parse_terms(expr[[2]], dot_columns))
  }
  if (is_call_to(expr, c(":", "*", "/", "%in%"))) {
    operands <- call("+", expr[[2]], expr[[3]])
    return(if (is_added || is_call_to(expr, "*")) parse_terms(operands, dot_columns))
  }
  if (is_call_to(expr, "-") && length(expr) == 2) {
    abort("param", "The right-hand side of `formula` cannot start with `-`. Use `y ~ . - x`.")
  }
  if (!is.language(expr) || is_call_to(expr, c("|", "~", "strata", "cluster", "frailty", "tt"))) {
    abort("param", "`formula` has the unsupported term {format_term(expr)}.")
  }
  stats::setNames(list(expr), format_term(expr))
}

format_term <- function(expr) {
  as_utf8(if (is.name(expr)) as.character(expr) else deparse1(expr, collapse = ""))
}

# The name of the function that `expr` calls, without its package; "" if there is none.
get_call_name <- function(expr) {
  callee <- if (is.call(expr)) expr[[1]]
  if (is.call(callee) && identical(callee[[1]], quote(`::`))) callee <- callee[[3]]
  if (is.name(callee)) as.character(callee) else ""
}

is_call_to <- function(expr, names) {
  get_call_name(expr) %in% names
}

# `data` as a list of its columns, with clean_names().
as_columns <- function(data, arg) {
  if (is.null(data)) {
    return(list())
  }
  if (is.matrix(data)) {
    data <- as.data.frame(data)
  }
  if (!is.list(data) || is.null(names(data)) || inherits(data, "xgb_batches")) {
    abort(
      "input", "With a formula, `{arg}` must be a data frame, not {format_class(data)}. For other",
      "data, use `xgb_fit(x, y)`."
    )
  }
  stats::setNames(lapply(unclass(data), mask_missing), clean_names(names(data)))
}

as_data_frame <- function(columns, n_rows) {
  structure(columns, class = "data.frame", row.names = .set_row_names(n_rows))
}

eval_in_columns <- function(expr, columns, env, context) {
  # Symbols are in the native encoding, and column names in UTF-8.
  symbols <- all.vars(expr)
  indices <- match(as_utf8(symbols), names(columns))
  used <- stats::setNames(columns[indices], symbols)[!is.na(indices)]
  tryCatch(eval(expr, used, env), error = function(e) {
    if (inherits(e, "steadyboost_error_model")) stop(e)
    abort("input", "Cannot evaluate {context}: {conditionMessage(e)}")
  })
}

# Evaluates `formula` on `data`. Returns the features `x`, the response `y`, the `offset`, the
# `terms` to store in the model, and the columns that they read as `inputs`. `extra_exprs` are the
# expressions of other arguments, such as `weights`; `values` has those that use columns.
eval_formula <- function(formula, data, extra_exprs, caller, missing) {
  if (length(formula) != 3) {
    abort("param", "`formula` needs a response on its left, as in `y ~ .`.")
  }
  env <- environment(formula) %||% caller
  columns <- as_columns(data, "data")
  extra_exprs <- Filter(function(x) any(find_free_names(x) %in% names(columns)), extra_exprs)
  rhs <- formula[[3]]
  if (!is.null(extra_exprs[["offset"]])) {
    rhs <- call("+", rhs, call("offset", extra_exprs$offset))
  }
  response <- formula[[2]]
  # The response may select a column by a string, as in `get(name)`.
  response_env <- if ("get" %in% all.names(response)) list2env(columns, parent = env) else env
  context <- paste("the response,", format_term(response))
  y <- eval_in_columns(response, columns, response_env, context)
  n_rows <- if (is.data.frame(data)) nrow(data) else NROW(y)
  sources <- find_response_sources(response, columns, env)
  reserved <- c(filter_offsets(parse_terms(rhs, NULL)), Filter(is.name, extra_exprs))
  excluded <- c(as_utf8(all.vars(response)), unlist(c(sources, lapply(reserved, find_free_names))))
  if (length(unlist(sources)) == 0) {
    excluded <- c(excluded, find_response_copies(response, y, rhs, columns, env))
  }
  terms <- parse_terms(rhs, setdiff(names(columns), excluded))
  check_formula(terms, response, columns)
  is_column <- vapply(terms, is.name, NA)
  used <- c(names(terms)[is_column], unlist(lapply(terms[!is_column], find_free_names)))
  check_unique_names(names(columns)[names(columns) %in% c(used, excluded)], "data")
  columns <- c(columns, get_env_columns(setdiff(used, names(columns)), env, n_rows))
  unknown <- setdiff(names(terms)[is_column], names(columns))
  for (name in unknown) {
    abort("input", "`data` has no column {format_values(unknown)}.{suggest_column(name, columns)}")
  }
  learned <- learn_terms(terms[!is_column], columns, env, n_rows, missing)
  offsets <- names(filter_offsets(terms[!is_column]))
  feature_inputs <- get_feature_inputs(learned$terms, c(
    names(terms)[is_column], unlist(lapply(learned$terms$features, `[[`, "columns"))
  ))
  check_response_leakage(find_response_sources(response, columns, env), feature_inputs, response)
  extra_exprs[names(extra_exprs) == "offset"] <- list(NULL)
  contexts <- sprintf("`%s`", names(extra_exprs))
  list(
    x = as_data_frame(c(learned$values, columns)[setdiff(names(terms), offsets)], n_rows), y = y,
    offset = add_offsets(learned$values[offsets]), terms = learned$terms, inputs = learned$inputs,
    has_log_offset = any(vapply(terms[offsets], is_log_call, NA)),
    values = Map(eval_in_columns, extra_exprs, list(columns), list(caller), contexts)
  )
}

filter_offsets <- function(terms) {
  Filter(function(expr) is_call_to(expr, "offset"), terms)
}

# Sums `values`, which are named by term. A single offset is validated later, as `base_margin`.
add_offsets <- function(values) {
  is_numeric <- vapply(values, function(x) is.numeric(x) || is.logical(x), NA)
  for (label in if (length(values) > 1) names(values)[!is_numeric]) {
    abort("input", "{label} must be numeric, not {format_class(values[[label]])}.")
  }
  Reduce(`+`, values)
}

suggest_column <- function(name, columns) {
  if (length(columns) > 0) suggest_name(name, names(columns)) else ""
}

check_formula <- function(terms, response, columns) {
  for (label in setdiff(attr(terms, "unmatched"), names(columns))) {
    abort(
      "input", "`formula` subtracts {format_values(label)}, which is neither one of its terms nor",
      "a column of `data`. Subtract each column by name, as in",
      "`y ~ . - a - b`.{suggest_column(label, columns)}"
    )
  }
  if (format_term(response) %in% names(terms)) {
    abort("param", "The response, {format_term(response)}, cannot also be a feature.")
  }
}

# The variables in `env` that have one of `names` and a value for each row.
get_env_columns <- function(names, env, n_rows) {
  values <- mget(as.character(names), env, inherits = TRUE, ifnotfound = list(NULL))
  lapply(Filter(function(x) is.atomic(x) && !is.null(x) && NROW(x) == n_rows, values), mask_missing)
}
