# Code shared by the adapters for parsnip, mlr3 and caret. steadyboost loads none of them; it
# registers with the first two when they load.

.onLoad <- function(libname, pkgname) {
  register_on_load("parsnip", register_parsnip)
  register_on_load("mlr3", register_mlr3)
}

# As in a hook, an error is printed and does not prevent the package from loading.
register_on_load <- function(package, register) {
  setHook(packageEvent(package, "onLoad"), function(...) register())
  if (isNamespaceLoaded(package)) {
    try(register())
  }
}

# parsnip exports an xgb_train() too, which would mask ours if parsnip were attached later. Its
# xgboost engine calls parsnip::xgb_train(), so it does not need that name on the search path.
.onAttach <- function(libname, pkgname) {
  update_parsnip_exclusions(union)
}

.onDetach <- function(libpath) {
  update_parsnip_exclusions(setdiff)
}

# Keeps the user's other rules.
update_parsnip_exclusions <- function(set_operation) {
  rules <- conflictRules("parsnip")
  conflictRules("parsnip", rules$mask.ok, set_operation(rules$exclude, "xgb_train"))
}

# XGBoost's adapters take parameters and the arguments of xgb.train() in one list, perhaps with a
# nested `params`. Returns the `params` and the `arguments` separately.
split_engine_options <- function(options) {
  options <- as_param_list(options, "...")
  options <- c(options[names(options) != "params"], as_param_list(options[["params"]], "params"))
  aliases <- c(watchlist = "evals", feval = "custom_metric", early_stop = "early_stopping_rounds")
  is_alias <- names(options) %in% names(aliases)
  names(options)[is_alias] <- aliases[names(options)[is_alias]]
  is_argument <- names(options) %in% c(
    "nrounds", "evals", "early_stopping_rounds", "xgb_model", "custom_metric", "callbacks",
    "verbose", "print_every_n", "maximize", "missing"
  )
  arguments <- options[is_argument]
  for (name in names(arguments)[duplicated(names(arguments))]) {
    abort("param", "`{name}` is given more than once, possibly under the framework's name for it.")
  }
  list(params = options[!is_argument], arguments = arguments)
}

# `rows` and `validation` are lists of `x`, `y`, `weights` and `offset`. `options` are for
# split_engine_options(). No parameter depends on their `nrounds`, so the first rounds of a model
# equal the model of fewer rounds. Without `nrounds`, xgb_fit() tunes all unset parameters, and
# validates on the `groups` or `folds` in `rows`.
train_rows <- function(rows, options, validation = NULL) {
  options <- split_engine_options(options)
  params <- options$params
  arguments <- options$arguments
  if (is.null(arguments[["nrounds"]])) {
    return(fit_rows(rows, params, arguments, validation))
  }
  if (is.factor(rows$y) && is.null(params[["objective"]])) {
    params$objective <- if (nlevels(rows$y) == 2) "binary:logistic" else "multi:softprob"
  }
  as_dmatrix <- function(rows) {
    xgb_dmatrix(rows$x, rows$y, rows$weights, rows$offset, missing = arguments[["missing"]] %||% NA)
  }
  if (!is.null(validation)) {
    arguments$evals <- c(arguments[["evals"]], list(validation = as_dmatrix(validation)))
  }
  arguments$verbose <- arguments[["verbose"]] %||% 0
  train <- function(...) xgb_train(params, as_dmatrix(rows), ...)
  do.call(train, arguments[names(arguments) != "missing"])
}

fit_rows <- function(rows, params, arguments, validation) {
  unsupported <- setdiff(names(arguments), c("verbose", "print_every_n", "missing"))
  if (!is.null(validation) || length(unsupported) > 0) {
    abort(
      "param",
      if (is.null(validation)) "`{unsupported[[1]]}`" else "Validation data for early stopping",
      "requires `nrounds` (`trees` in parsnip). Set it, or omit both and `xgb_fit()` chooses it."
    )
  }
  xgb_fit(
    rows$x, rows$y,
    weights = rows$weights, offset = rows$offset, groups = rows$groups, folds = rows$folds,
    params = params, missing = arguments[["missing"]] %||% NA, verbose = arguments[["verbose"]]
  )
}

# These packages treat the first of two levels as the event. Here the second has label 1, which is
# what margins, `scale_pos_weight` and monotone constraints refer to.
relevel_event <- function(y) {
  if (is.factor(y) && nlevels(y) == 2) factor(y, rev(levels(y))) else y
}

# Classes, or a column of probabilities for each of `levels`; numbers if there are no `levels`.
predict_levels <- function(model, x, levels, type, ...) {
  predicted <- predict(
    model, x, if (is.null(levels)) "response" else type, ...,
    device = if (identical(unique(model$params[["device"]]), "cpu")) "cpu" else "auto",
    nthread = model$params[["nthread"]]
  )
  if (is.null(levels)) {
    return(predicted)
  }
  if (type == "class") {
    return(factor(as.character(predicted), levels))
  }
  probabilities <- matrix(0, nrow(predicted), length(levels), dimnames = list(NULL, levels))
  probabilities[, match(colnames(predicted), levels)] <- predicted
  probabilities
}

# The rounds of `model` that predict as if it had been trained for at most `nrounds`.
get_submodel_rounds <- function(model, nrounds) {
  nrounds <- check_count(nrounds, "trees")
  if (is_dart(model$params) && nrounds < model$nrounds) {
    abort(
      "param", "DART rescales earlier trees, so the first {nrounds} round{?s} differ from a model",
      "with `nrounds = {nrounds}`. Train a model for each value."
    )
  }
  if (is.null(model[["best_iteration"]]) || nrounds == 0) {
    return(nrounds)
  }
  if (nrounds >= model$best_iteration) {
    return(model$best_iteration)
  }
  log <- model$evaluation_log
  which.min(abs(log[[ncol(log)]][seq_len(nrounds)] - model$best_score))
}

# Each feature's fraction of the total gain, in decreasing order.
get_named_importance <- function(model) {
  check_tree_model(model, "Ranking the features")
  importance <- xgb_importance(model)
  stats::setNames(importance$gain, importance$feature)
}
