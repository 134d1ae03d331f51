# Copies of the objects that a formula's terms name. A copy refers to no environment of the caller,
# has no source references, and omits the row data that the terms' values do not depend on.

# `row_count` and `column_names` describe the training data. Copying records the path of each member
# that holds row data in `row_data_paths`, and leaves out those in `omitted_paths`. `used_names` are
# the members that the code names. `originals` and `copies` are the closures and environments seen
# so far, which may refer to each other.
new_object_copier <- function(row_count, column_names, omitted_paths = character()) {
  list2env(parent = emptyenv(), list(
    row_count = row_count, column_names = column_names, omitted_paths = omitted_paths,
    row_data_paths = character(), originals = list(), copies = list()
  ))
}

# `copy_if_equivalent(copier)` returns the objects as that copier copies them, or NULL if the terms'
# values then change.
remove_unused_rows <- function(objects, copier, copy_if_equivalent) {
  copy_without <- function(paths) {
    copy_if_equivalent(new_object_copier(copier$row_count, copier$column_names, paths))
  }
  # A member that the code names may be needed in a branch that no training row takes.
  paths <- copier$row_data_paths
  paths <- setdiff(paths, paths[names(paths) %in% copier$used_names])
  reduced <- if (length(paths) == 0) objects else copy_without(paths)
  if (!is.null(reduced)) {
    return(reduced)
  }
  omitted_paths <- character()
  for (path in paths) {
    reduced <- copy_without(c(omitted_paths, path))
    if (!is.null(reduced)) {
      objects <- reduced
      omitted_paths <- c(omitted_paths, path)
    }
  }
  objects
}

# The members of fitted models that hold a value for each row. Other members of a classed list are
# never omitted, even tentatively, since its methods may pass them to native code unchecked.
fitted_row_members <- c(
  "call", "model", "data", "residuals", "fitted", "fitted.values", "effects", "linear.predictors",
  "prior.weights", "na.action", "offset", "where", "predicted", "votes", "oob.times", "cluster"
)
fitted_row_members_by_class <- list(
  lm = c("x", "y", "weights"), qr = "qr", coxph = c("x", "y", "weights"), rpart = c("x", "y", "wt"),
  survreg = c("x", "y", "weights"), prcomp = "x", princomp = "scores", randomForest = "y",
  smooth.spline = c("x", "y", "w", "yin", "lev"), gam = c("hat", "working.weights")
)

# For each of `members`, whether it may hold rows of the user's data. `class` is their container's.
find_row_data <- function(members, class, row_count) {
  if (!is.null(class) && !"data.frame" %in% class) {
    names <- c(fitted_row_members, unlist(fitted_row_members_by_class[class]))
    return(names(members) %in% names | vapply(members, is.data.frame, NA))
  }
  vapply(members, function(x) {
    is.data.frame(x) || is.atomic(x) && row_count > 1 && NROW(x) == row_count
  }, NA)
}

copy_members <- function(members, copier, path, class = NULL, is_optional = TRUE) {
  if (length(members) == 0) {
    return(members)
  }
  names <- names(members) %||% character(length(members))
  # Data frames with the same columns share a path, and are omitted together or not at all: an index
  # in new data may select one that training did not.
  keys <- paste(seq_along(members), names)
  is_table <- vapply(members, is.data.frame, NA)
  keys[is_table] <- vapply(members[is_table], function(x) toString(names(x)), "")
  paths <- stats::setNames(paste(path %||% "", keys, sep = "/"), names)
  is_row_data <- is_optional &
    find_row_data(stats::setNames(members, names), class, copier$row_count)
  copier$row_data_paths <- c(copier$row_data_paths, paths[is_row_data])
  members[is_row_data & paths %in% copier$omitted_paths] <- list(NULL)
  members[] <- Map(copy_object, members, list(copier), paths)
  members
}

copy_object <- function(x, copier, path) {
  if (typeof(x) %in% c("closure", "environment")) {
    return(copy_reference(x, copier, path))
  }
  if (!typeof(x) %in% c("list", "language", "expression", "S4") && !is.atomic(x) || is.null(x)) {
    return(x)
  }
  attributes <- attributes(x)
  copy <- x
  if (is.call(x) || is.expression(x)) {
    copy <- remove_source_references(x)
  } else if (typeof(x) == "list") {
    attributes(copy) <- list(names = attributes[["names"]])
    used_names <- copier$used_names
    copy <- copy_members(copy, copier, path, oldClass(x))
    # The functions in a fitted model, such as its family's, name members that prediction ignores.
    if (is.object(x)) copier$used_names <- used_names
  }
  if (is.call(x) && is.environment(attributes$.Environment)) {
    attributes$.Environment <- copy_formula_environment(x, copier, path)
  }
  copy_attributes(copy, attributes, copier, path, isS4(x))
}

copy_attributes <- function(x, attributes, copier, path, is_s4 = FALSE) {
  structural <- c("names", "dim", "dimnames", "row.names", "class", "levels", ".Environment")
  attributes[c("srcref", "srcfile", "wholeSrcref", ".internal.selfref")] <- NULL
  is_copied <- !names(attributes) %in% structural
  # An S4 object's slots are restricted like the members of a classed list.
  class <- if (is_s4) attributes$class
  attributes[is_copied] <- copy_members(attributes[is_copied], copier, paste0(path, "@"), class)
  attributes(x) <- Filter(Negate(is.null), attributes)
  if (is_s4) asS4(x) else x
}

# utils::removeSource() skips default arguments, and does not accept an expression vector.
remove_source_references <- function(expr) {
  if (!is.call(expr) && !is.expression(expr) && !(is.pairlist(expr) && length(expr) > 0)) {
    return(expr)
  }
  parts <- as.list(unclass(expr))
  if (is_call_to(expr, "function")) parts <- parts[1:3]
  is_nested <- vapply(parts, function(x) is.call(x) || is.pairlist(x), NA)
  parts[is_nested] <- lapply(parts[is_nested], remove_source_references)
  attributes(parts) <- list(names = names(parts))
  if (is.call(expr)) as.call(parts) else as.vector(parts, typeof(expr))
}

# These are serialized by name.
is_top_level_environment <- function(env) {
  isNamespace(env) || startsWith(environmentName(env), "package:") ||
    any(vapply(list(globalenv(), baseenv(), emptyenv()), identical, NA, env))
}

copy_formula_environment <- function(formula, copier, path) {
  env <- environment(formula)
  if (is_top_level_environment(env)) {
    return(env)
  }
  response <- if (is_call_to(formula, "~") && length(formula) == 3) all.vars(formula[[2]])
  exprs <- c(list(remove_source_references(formula)), attr(formula, "predvars"))
  variables <- c(copier$column_names, response)
  new_terms_scope(capture_names(exprs, variables, env, copier, path, is_optional = TRUE))
}

copy_reference <- function(x, copier, path) {
  if (if (is.function(x)) isNamespace(environment(x)) else is_top_level_environment(x)) {
    return(x)
  }
  index <- Position(function(original) identical(original, x), copier$originals)
  if (!is.na(index)) {
    return(copier$copies[[index]])
  }
  scope <- new.env(parent = baseenv())
  copy <- scope
  if (is.function(x)) {
    definition <- remove_source_references(call("function", formals(x), body(x)))
    folded <- fold_constants(list(definition), NULL, environment(x), is_function_body = TRUE)
    copy <- eval(folded$exprs[[1]], scope)
    oldClass(copy) <- if (!isS4(x)) oldClass(x)
  }
  copier$originals <- c(copier$originals, list(x))
  copier$copies <- c(copier$copies, list(copy))
  if (!is.function(x)) {
    list2env(copy_members(as.list.environment(x, TRUE, TRUE), copier, path), scope)
    return(copy_attributes(copy, attributes(x), copier, path))
  }
  # A closure that a package made may use that package's internal objects and native routines.
  namespace <- topenv(environment(x))
  is_internal <- function(name) {
    isNamespace(namespace) && exists(name, namespace, inherits = FALSE) &&
      identical(get(name, namespace), get(name, environment(x)))
  }
  internal_names <- Filter(is_internal, find_free_names(definition))
  if (length(internal_names) > 0) parent.env(scope) <- namespace
  new_terms_scope(capture_names(folded$exprs, internal_names, folded$env, copier, path), scope)
  copy
}
