# The terms of a formula that are computed from columns, such as `log(x)` and `offset(z)`. A model
# stores them in `terms`, without the formula's environment:
# - `features`, `offsets`: for each, its `code` as text, its `inputs`, the `columns` it makes, and
#   the option `scipen` to evaluate it under (absent before version 0.2.0).
# - `inputs`: a zero-row prototype of each column that they read, with its levels or unit.
# - `packages`: for each function from a package other than base, that package.
# - `objects`: the user's constants and functions that the code names.
# - `expensive_term`: if present, the label of a term that exceeds the sandbox's cost limit.

# Returns the `terms` for the model, or NULL if there are none, their `values`, and their `inputs`.
learn_terms <- function(exprs, columns, env, n_rows, missing) {
  if (length(exprs) == 0) {
    return(list())
  }
  input_names <- intersect(unlist(lapply(exprs, find_free_names)), names(columns))
  prototypes <- lapply(columns[input_names], get_prototype)
  columns <- Map(cast_to_prototype, columns[input_names], prototypes, input_names, "data", missing)
  is_offset <- vapply(exprs, is_call_to, NA, "offset")
  exprs[is_offset] <- lapply(exprs[is_offset], function(expr) as.list(expr)[-1][1][[1]])
  exprs <- Map(exprs, names(exprs), f = function(expr, label) {
    with_training_values(expr, function(x) eval_in_columns(x, columns, env, label), input_names)
  })
  folded <- fold_constants(exprs, input_names, env)
  all_terms <- Map(folded$exprs, names(exprs), f = function(expr, label) {
    inputs <- intersect(find_free_names(expr), input_names)
    if (length(inputs) == 0) {
      abort("input", "The term {label} uses no column of `data`, so new data could not change it.")
    }
    list(code = deparse_exact(expr), inputs = inputs, scipen = choose_scipen(columns[inputs]))
  })
  input_names <- intersect(input_names, unlist(lapply(all_terms, `[[`, "inputs")))
  terms <- list(
    features = all_terms[!is_offset], offsets = all_terms[is_offset],
    inputs = prototypes[input_names]
  )
  capture <- function(copier) capture_names(folded$exprs, input_names, folded$env, copier)
  copier <- new_object_copier(n_rows, input_names)
  terms <- c(terms, capture(copier))
  values <- tryCatch(
    evaluate_training_terms(terms, columns, n_rows),
    steadyboost_error_model = identity
  )
  # The user's formula is trusted, so after exceeding the cost limit it runs without the sandbox.
  if (inherits(values, "error")) {
    terms$expensive_term <- values$label
    values <- evaluate_training_terms(terms, columns, n_rows)
  }
  terms <- remove_unused_levels(terms, columns, values)
  terms$objects <- remove_unused_rows(terms$objects, copier, function(copier) {
    terms$objects <- capture(copier)$objects
    if (reproduces_values(terms, columns, values)) terms$objects
  })
  for (label in names(terms$features)) {
    terms$features[[label]]$columns <- names(expand_columns(values[label], n_rows, "data"))
  }
  list(terms = terms, values = values, inputs = columns[input_names])
}

# A column without its rows, and with only the attributes that cast_to_prototype() reads.
get_prototype <- function(x) {
  if (!is.atomic(x) || isS4(x)) {
    return(list())
  }
  prototype <- take_rows(x, 0)
  names <- c("dim", "levels", "tzone", if (inherits(x, "difftime")) "units", "class")
  names <- intersect(names(attributes(prototype)), names)
  attributes(prototype) <- attributes(prototype)[names]
  remove_disallowed_classes(prototype)
}

# R formats 100000L as "100000" but 100000 as "1e+05". Under a high `scipen` both are "100000", so
# the labels of a term that was trained on integers do not depend on the storage mode of new data.
choose_scipen <- function(inputs) {
  has_integers <- any(vapply(inputs, function(x) is.numeric(x) && is.integer(x), NA))
  min(max(trunc(getOption("scipen", 0)), if (has_integers) 15 else -9), max_scipen)
}

max_scipen <- 999

# The values of all terms, by label. To detect a term such as `rank(x)`, which depends on the other
# rows, up to 8 rows are evaluated again in pairs.
evaluate_training_terms <- function(terms, columns, row_count) {
  all_terms <- c(terms$features, terms$offsets)
  evaluate_rows <- function(inputs, row_count, arg) {
    Map(make_term_evaluator(terms), all_terms, names(all_terms), list(inputs), row_count, arg)
  }
  values <- evaluate_rows(columns, row_count, "data")
  probes <- unique(ceiling(row_count * 8:1 / 8))
  for (rows in split(probes, seq_len(min(row_count, 8)) %% 4)) {
    inputs <- lapply(columns, take_rows, rows)
    actual <- suppressWarnings(evaluate_rows(inputs, length(rows), "data[rows, ]"))
    for (i in seq_along(values)) {
      expected <- strip_term_attributes(take_rows(values[[i]], rows))
      is_equal <- isTRUE(all.equal(strip_term_attributes(actual[[i]]), expected))
      if (!is_equal) abort_row_dependence(names(values)[[i]])
    }
  }
  values
}

abort_row_dependence <- function(label) {
  abort(
    "input", "The value of the term {label} depends on the other rows, so it would change its",
    "meaning in new data. Make it a column of `data`."
  )
}

# As evaluate_training_terms(), but silent, and NULL after an error.
try_training_terms <- function(...) {
  tryCatch(suppressWarnings(evaluate_training_terms(...)), error = function(e) NULL)
}

# Whether `terms`, a reduced copy of the model's, still give their `values` on the training rows.
reproduces_values <- function(terms, columns, values) {
  actual <- try_training_terms(terms, columns, NROW(values[[1]]))
  get_content <- function(x) list(is.ordered(x), strip_term_attributes(x))
  !is.null(actual) &&
    identical(lapply(actual, get_content), lapply(values[names(actual)], get_content))
}

# Many levels may identify rows. They are kept only if a term depends on them, as `as.integer(x)`
# and `relevel(x, "b")` do, and not just on each row's label.
remove_unused_levels <- function(terms, columns, values) {
  for (name in names(Filter(function(x) nlevels(x) >= 10 && !is.ordered(x), terms$inputs))) {
    readers <- terms
    for (kind in c("features", "offsets")) readers[[kind]] <- select_readers(terms[[kind]], name)
    with_levels <- function(levels) {
      readers$inputs[[name]] <- factor(character(), levels)
      readers
    }
    permuted <- rev(make.unique(c(levels(columns[[name]]), "unused")))
    missing_rows <- replace(lapply(columns, take_rows, c(1, 1)), name, list(factor(c(NA, NA))))
    is_unused <- reproduces_values(with_levels(permuted), columns, values) &&
      !is.null(try_training_terms(with_levels(character()), missing_rows, 2))
    if (is_unused) terms$inputs[[name]] <- factor()
  }
  terms
}

# The elements of the list `terms` that read the column `name`.
select_readers <- function(terms, name) {
  Filter(function(term) name %in% term$inputs, terms)
}

deparse_exact <- function(x) {
  control <- c("keepNA", "keepInteger", "showAttributes", "niceNames", "hexNumeric")
  as_utf8(deparse1(x, collapse = "\n", control = control, backtick = TRUE))
}

summary_functions <- c(
  "mean", "median", "sd", "var", "mad", "IQR", "min", "max", "range", "quantile", "sum"
)

# Inlines the statistics of the training rows in `expr`, such as a mean or the knots of a spline.
with_training_values <- function(expr, evaluate, columns) {
  reads_column <- any(as_utf8(all.vars(expr)) %in% columns)
  if (!is.call(expr) || is_call_to(expr, c("function", "{")) || !reads_column) {
    return(expr)
  }
  if (is_call_to(expr, summary_functions)) {
    return(evaluate(expr))
  }
  for (i in which(vapply(expr, is.call, NA)[-1]) + 1) {
    expr[i] <- list(with_training_values(expr[[i]], evaluate, columns))
  }
  if (is_call_to(expr, "scale")) {
    suppressWarnings(evaluate(expr)) # Reports an invalid argument before match.call() does.
    expr <- match.call(scale, replace(expr, 1, list(quote(scale))))
  }
  value <- suppressWarnings(evaluate(expr))
  stats::makepredictcall(value, if (is_call_to(expr, "cut")) cut_by_dates(expr, evaluate) else expr)
}

# cut() steps through days and weeks of 86,400 seconds from the earliest time, so daylight saving
# makes its breaks depend on the other rows. Those of the calendar dates do not.
cut_by_dates <- function(expr, evaluate) {
  matched <- match.call(cut.POSIXt, expr)
  times <- suppressWarnings(evaluate(matched$x))
  step <- if (inherits(times, c("Date", "POSIXt"))) evaluate(matched$breaks)
  if (!is_string(step)) {
    return(expr)
  }
  # A multiple, such as "2 days", counts from the earliest row.
  if (grepl(" ", sub("^1 ", "", step))) {
    abort_row_dependence(format_term(expr))
  }
  if (inherits(times, "Date") || is.na(pmatch(sub("^1 ", "", step), c("days", "weeks")))) {
    return(expr)
  }
  matched$x <- call("as.Date", matched$x, tz = c(attr(times, "tzone"), "")[[1]])
  matched
}

strip_term_attributes <- function(x) {
  if (is.factor(x)) as.character(x) else unname(unlist(as.vector(unclass(x))))
}

# No container may have a class, so that reading one dispatches no method.
is_valid_terms <- function(terms) {
  if (!is_bare(terms, "list")) {
    return(is.null(terms))
  }
  is_term <- function(term) {
    is_bare(term, "list") && is_bare(term[["code"]], "character") && is_string(term$code) &&
      is_bare(term[["inputs"]], "character") && all(term$inputs %in% names(terms[["inputs"]])) &&
      is_bare(term$columns, c("character", "NULL")) &&
      is_bare(term[["scipen"]], c("double", "NULL")) && length(term[["scipen"]]) <= 1 &&
      all(term[["scipen"]] %in% -9:max_scipen)
  }
  all(vapply(terms[c("features", "offsets", "inputs", "objects")], is_bare, NA, "list")) &&
    is_bare(terms[["packages"]], "character") &&
    is_bare(terms[["expensive_term"]], c("character", "NULL")) &&
    all(vapply(c(terms$features, terms$offsets), is_term, NA))
}

get_terms_digest_parts <- function(terms) {
  deparse_object <- function(x) {
    is_user_function <- typeof(x) == "closure" && !isNamespace(environment(x))
    captured <- if (is_user_function) as.list(environment(x), sorted = TRUE)
    paste(deparse_exact(x), deparse_exact(Filter(Negate(is.function), captured)))
  }
  if (!is.null(terms)) {
    code <- lapply(terms[c("features", "offsets")], vapply, `[[`, "", "code")
    scipen <- unlist(lapply(c(terms$features, terms$offsets), `[[`, "scipen"))
    c(
      code, list(terms$packages, vapply(c(terms$inputs, terms$objects), deparse_object, "")),
      if (!is.null(scipen)) list(scipen)
    )
  }
}
