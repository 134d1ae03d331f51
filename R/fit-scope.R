# Finds the objects outside the data that a formula's terms refer to. A model copies only those, so
# it neither retains the caller's environment nor depends on it.

# The free variables of `expr`, or with `called` its free function names. Excludes `b` of `a$b` and
# `a::b`, and the names that a function binds.
find_free_names <- function(expr, called = FALSE) {
  if (!is.call(expr) || is_call_to(expr, c("::", ":::"))) {
    return(if (is.name(expr) && !called) setdiff(as_utf8(as.character(expr)), ""))
  }
  parts <- as.list(expr)[-1]
  if (is_call_to(expr, "function")) {
    inner <- lapply(c(as.list(expr[[2]]), expr[[3]]), find_free_names, called)
    return(setdiff(unlist(inner), names(expr[[2]])))
  }
  callee <- if (is.call(expr[[1]])) find_free_names(expr[[1]], called)
  free_names <- c(callee, if (called && !is.call(expr[[1]])) get_call_name(expr), character())
  if (is_call_to(expr, c("$", "@"))) parts <- parts[1]
  if (is_call_to(expr, c("<-", "=")) && is.name(parts[[1]])) parts <- parts[-1]
  assigned <- character()
  for (i in seq_along(parts)) {
    free_names <- c(free_names, setdiff(find_free_names(parts[[i]], called), assigned))
    if (is_call_to(parts[[i]], c("<-", "=")) && is.name(parts[[i]][[2]])) {
      assigned <- c(assigned, as.character(parts[[i]][[2]]))
    }
  }
  unique(free_names)
}

# The names that code assigns to or declares as parameters, at any depth.
find_local_names <- function(expr) {
  if (!is.call(expr)) {
    return(NULL)
  }
  targets <- if (is_call_to(expr, c(assignment_operators, "for"))) all.vars(expr[[2]])[1]
  parameters <- if (is_call_to(expr, "function")) names(expr[[2]])
  c(targets, parameters, unlist(lapply(as.list(expr), find_local_names)))
}

# The names by which code may select a member of an object, in any branch.
find_member_names <- function(expr) {
  if (!is.call(expr)) {
    return(if (is.character(expr)) expr)
  }
  names <- if (is_call_to(expr, c("$", "@"))) format_term(expr[[3]])
  if (is_call_to(expr, quoting_functions)) names <- all.vars(expr)
  c(names, unlist(lapply(as.list(expr), find_member_names)))
}

# In a function body other calls may have side effects, so only these are folded there.
foldable_functions <- c(
  "$", "@", "[[", "[", "attr", "names", "levels", "length", "nrow", "ncol", "coef", "sort", "unique"
)

# These evaluate their arguments in another scope, or not at all.
quoting_functions <- c(
  "::", ":::", "quote", "bquote", "substitute", "expression", "evalq", "local", "with", "within",
  "subset", "transform", "filter", "mutate", "summarise"
)

# Replaces each call that reads the user's objects but no `variables`, such as `settings$limit`, by
# a name for its value, so that the rest of the object is not captured. Returns the new `exprs`, and
# an `env` that adds those names to the given one.
fold_constants <- function(exprs, variables, env, is_function_body = FALSE) {
  constants <- new.env(parent = env)
  variables <- c(variables, "...", unlist(lapply(exprs, find_local_names)))
  unfoldable <- c("~", "function", assignment_operators)
  pure_functions <- c(foldable_functions, summary_functions, "c", ":", "-")
  is_foldable <- function(expr, is_function_body) {
    read <- find_free_names(expr)
    called <- find_free_names(expr, called = TRUE)
    is_user_object <- function(name) exists(name, env) && find_package(get(name, env), name) == ""
    !any(c(read, called) %in% variables, all.names(expr) %in% unfoldable) &&
      (!is_function_body || all(called %in% pure_functions)) &&
      any(vapply(read, is_user_object, NA))
  }
  fold <- function(expr, is_function_body) {
    if (!is.call(expr) || is_call_to(expr, quoting_functions)) {
      return(expr)
    }
    value <- if (is_foldable(expr, is_function_body)) {
      tryCatch(list(eval(expr, env)), error = function(e) NULL)
    }
    if (!is.null(value)) {
      name <- utils::tail(make.unique(c(names(constants), strtrim(format_term(expr), 200))), 1)
      constants[[name]] <- value[[1]]
      return(as.name(name))
    }
    target_index <- if (is_call_to(expr, assignment_operators)) 2
    indices <- setdiff(which(vapply(expr, is.call, NA)), target_index)
    is_function_body <- is_function_body || is_call_to(expr, c("function", "{"))
    for (i in indices) expr[[i]] <- fold(expr[[i]], is_function_body)
    expr
  }
  list(exprs = lapply(exprs, fold, is_function_body), env = constants)
}

assignment_operators <- c("<-", "=", "<<-")

# The `packages` and `objects` that code names. `copier` is from new_object_copier(). Only if
# `is_optional` may it omit an entire object.
capture_names <- function(exprs, variables, env, copier, path = NULL, is_optional = FALSE) {
  copier$used_names <- c(copier$used_names, unlist(lapply(exprs, find_member_names)))
  called <- unique(unlist(lapply(exprs, find_free_names, called = TRUE)))
  read <- setdiff(unlist(lapply(exprs, find_free_names)), c(variables, called, "..."))
  lookup <- function(names, mode) mget(as.character(names), env, mode, list(NULL), inherits = TRUE)
  values <- c(Filter(Negate(is.null), lookup(called, "function")), lookup(read, "any"))
  values <- values[vapply(names(values), exists, NA, env)]
  packages <- vapply(names(values), function(name) find_package(values[[name]], name), "")
  list(
    packages = packages[!packages %in% c("", "base")],
    objects = copy_members(values[packages == ""], copier, path, is_optional = is_optional)
  )
}

# The package that exports `x` under this name, or "".
find_package <- function(x, name) {
  if (!is.null(x) && identical(x, get0(name, baseenv()))) {
    return("base")
  }
  env <- if (is.function(x)) environment(x)
  is_exported <- isNamespace(env) && name %in% getNamespaceExports(env) &&
    identical(x, getExportedValue(env, name))
  if (is_exported) unname(getNamespaceName(env)) else ""
}

new_terms_scope <- function(terms, scope = new.env(parent = baseenv())) {
  for (name in names(terms$packages)) {
    package <- terms$packages[[name]]
    if (!requireNamespace(package, quietly = TRUE)) {
      abort("model", "The model's formula calls `{name}()`, so it needs the {package} package.")
    }
    scope[[name]] <- getExportedValue(package, name)
  }
  list2env(terms$objects, scope)
}
