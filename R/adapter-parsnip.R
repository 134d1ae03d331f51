# The engine for parsnip's boost_tree().

#' An engine for tidymodels
#'
#' Once steadyboost is loaded, `parsnip::boost_tree()` has the engine `"steadyboost"`, for
#' classification and regression. `xgb_boost_tree()` is the function that it calls.
#'
#' With `trees`, it trains with [xgb_train()] and XGBoost's defaults. Otherwise [xgb_fit()] tunes
#' the rounds and all unset parameters.
#'
#' | In `boost_tree()` | Here |
#' |---|---|
#' | `trees` | `nrounds` |
#' | `tree_depth` | `max_depth` |
#' | `learn_rate` | `eta` |
#' | `mtry` | `colsample_bynode`, as a number of features |
#' | `min_n` | `min_child_rows`; the xgboost engine takes it for `min_child_weight` |
#' | `loss_reduction` | `gamma` |
#' | `sample_size` | `subsample`, a fraction |
#' | `stop_iter` | `early_stopping_rounds` |
#'
#' `set_engine()` takes any other of [xgb_params], `missing`, and arguments of [xgb_train()] such as
#' `verbose` and `callbacks`. `lambda`, `alpha`, `max_leaves` and `scale_pos_weight` have ranges for
#' `tune()`. A grid over `trees` fits one model, and gives the results of fitting each; DART, for
#' which that does not hold, raises an error.
#'
#' parsnip has an `xgb_train()` of its own. While steadyboost is attached, `library(parsnip)` leaves
#' that name off the search path, through [conflictRules()]. The xgboost engine is unaffected.
#'
#' Factors need no dummy variables, and case weights and sparse data need no conversion. Neither do
#' missing values, but parsnip's own `fit()` with a formula drops their rows first: use `fit_xy()`,
#' or a workflow with `add_variables()` or a recipe.
#'
#' @param x,y,weights The features, the outcome and the case weights.
#' @param trees,tree_depth,learn_rate,mtry,min_n,loss_reduction,sample_size,stop_iter As in the
#'   table.
#' @param validation The fraction of rows that are held out and evaluated each round: by default
#'   none, or a fifth with `stop_iter`. Duplicate rows stay together.
#' @param counts `FALSE` makes `mtry` a fraction of the features. Otherwise it is a number of them,
#'   and so is a `colsample_bytree` above 1.
#' @param event_level Which of two classes has label 1: the one that margins, contributions,
#'   `scale_pos_weight` and `monotone_constraints` refer to.
#' @param groups The name of a column of `x`, which is then not a feature, or a value for each row.
#'   No group is divided between training and validation.
#' @param ... More [parameters][xgb_params], and arguments of [xgb_train()].
#' @return A model of class `xgb_model`, as `parsnip::extract_fit_engine()` gives it.
#' @seealso [xgb_mlr3], [xgb_caret()]
#' @examplesIf requireNamespace("parsnip", quietly = TRUE)
#' spec <- parsnip::boost_tree("classification", trees = 20, tree_depth = 3)
#' fitted <- parsnip::fit(parsnip::set_engine(spec, "steadyboost", nthread = 2), Species ~ ., iris)
#' predict(fitted, iris[c(1, 51), ], type = "prob")
#' @export
xgb_boost_tree <- function(x, y, weights = NULL, ..., trees = NULL, tree_depth = NULL,
                           learn_rate = NULL, mtry = NULL, min_n = NULL, loss_reduction = NULL,
                           sample_size = NULL, stop_iter = NULL, validation = NULL, counts = TRUE,
                           event_level = "first", groups = NULL) {
  if (any(startsWith(colnames(x) %||% "", "offset("))) {
    abort("input", "parsnip would pass the formula's offset as a feature. Use `xgb_fit()`.")
  }
  if (check_choice(event_level, c("first", "second"), "event_level") == "first") {
    y <- relevel_event(y)
  }
  check_flag(counts, "counts")
  options <- split_engine_options(c(list(...), list(
    nrounds = trees, early_stopping_rounds = stop_iter, max_depth = tree_depth, eta = learn_rate,
    min_child_rows = min_n, gamma = loss_reduction, subsample = sample_size
  )))
  rows <- c(extract_groups(x, groups), list(y = y, weights = weights))
  params <- add_colsample(options$params, mtry, counts, rows$x)
  rows$x <- keep_sparse(rows$x)
  # The split and the training share one seed, under either of its names.
  params$seed <- params[["seed"]] %||% params[["random_state"]]
  params <- with_seed(params)
  needs_validation <- !is.null(options$arguments[["early_stopping_rounds"]]) &&
    is.null(options$arguments[["evals"]])
  fraction <- validation %||% if (needs_validation) 0.2 else 0
  holdout <- select_holdout(rows, fraction, params$seed)
  options <- c(params, options$arguments)
  if (length(holdout) == 0) {
    if (needs_validation) {
      abort("param", "`stop_iter` needs validation rows, so `validation` must be above 0.")
    }
    return(train_rows(rows, options))
  }
  train_rows(lapply(rows, take_rows, -holdout), options, lapply(rows, take_rows, holdout))
}

# The features `x` and each row's `groups`. A column that `groups` names is not a feature.
extract_groups <- function(x, groups) {
  if (!is_string(groups)) {
    return(list(x = x, groups = check_groups(groups, NROW(x))))
  }
  index <- match(check_choice(groups, colnames(x), "groups"), colnames(x))
  x <- if (is.data.frame(x)) as.data.frame(x) else x
  list(x = x[, -index, drop = FALSE], groups = check_groups(x[, index], nrow(x)))
}

# With `counts`, as in parsnip's xgboost engine, `mtry` and a `colsample_bytree` above 1 are numbers
# of features.
add_colsample <- function(params, mtry, counts, x) {
  as_fraction <- function(count, name) {
    min(check_count(count, name, 1) / as_frame(x, "x")$n_columns, 1)
  }
  by_tree <- params[["colsample_bytree"]]
  if (counts && is.numeric(by_tree) && isTRUE(by_tree > 1)) {
    params$colsample_bytree <- as_fraction(by_tree, "colsample_bytree")
  }
  by_node <- if (counts && !is.null(mtry)) as_fraction(mtry, "mtry") else mtry
  c(params, colsample_bynode = by_node)
}

# parsnip passes a sparse matrix as a data frame of sparse vectors, which reading would densify.
keep_sparse <- function(x) {
  is_sparse <- is.data.frame(x) && isNamespaceLoaded("sparsevctrs") &&
    sparsevctrs::has_sparse_elements(x) && all(vapply(x, is.numeric, NA))
  if (is_sparse) sparsevctrs::coerce_to_sparse_matrix(x) else x
}

# The indices of a `fraction` of the `rows`, evenly spaced in the order of their outcomes. A group,
# or else a row with its duplicates, is held out completely or not at all.
select_holdout <- function(rows, fraction, seed) {
  fraction <- check_param(fraction, define_number("", max = 1), "validation")
  if (fraction == 0) {
    return(integer())
  }
  y <- rows$y
  group <- index_groups(rows$groups %||% find_duplicate_groups(xgb_dmatrix(rows$x, y)), NROW(y))
  group_count <- max(group)
  holdout_count <- ceiling(fraction * group_count)
  if (holdout_count == group_count) {
    abort(
      "param", "`validation` is {fraction}, which leaves none of {group_count}",
      if (group_count == NROW(y)) "row{?s}" else "group{?s}", "to train on."
    )
  }
  sort_keys <- .Call(ffi_draw_fold_keys, check_param(seed, param_table$seed, "seed"), group_count)
  outcome <- (if (is.null(dim(y))) y else y[, 1])[!duplicated(group)]
  by_outcome <- order(outcome, sort_keys, method = "radix")
  positions <- ceiling((seq_len(holdout_count) - 0.5) * group_count / holdout_count)
  which(group %in% by_outcome[positions])
}

# For each argument that can be tuned, the function of dials that makes its range.
parsnip_ranges <- list(
  trees = list(fun = "trees"),
  tree_depth = list(fun = "tree_depth"),
  learn_rate = list(fun = "learn_rate", range = c(-3, -0.5)),
  mtry = list(fun = "mtry"),
  min_n = list(fun = "min_n"),
  loss_reduction = list(fun = "loss_reduction"),
  sample_size = list(fun = "sample_prop", range = c(0.5, 1)),
  stop_iter = list(fun = "stop_iter"),
  lambda = list(fun = "penalty_L2"),
  alpha = list(fun = "penalty_L1"),
  max_leaves = list(fun = "num_leaves"),
  scale_pos_weight = list(fun = "scale_pos_weight")
)

register_parsnip <- function() {
  model <- "boost_tree"
  engine <- "steadyboost"
  for (mode in c("classification", "regression")) {
    parsnip::set_model_engine(model, mode, engine)
    parsnip::set_dependency(model, engine, "steadyboost", mode)
    parsnip::set_fit(model, mode, engine, list(
      interface = "data.frame", protect = c("x", "y", "weights"),
      func = c(pkg = "steadyboost", fun = "xgb_boost_tree"), defaults = list()
    ))
    parsnip::set_encoding(model, mode, engine, list(
      predictor_indicators = "none", compute_intercept = FALSE, remove_intercept = FALSE,
      allow_sparse_x = TRUE
    ))
    for (type in c(if (mode == "regression") "numeric" else c("class", "prob"), "raw")) {
      parsnip::set_pred(model, mode, engine, type, make_parsnip_pred(type))
    }
  }
  for (name in names(parsnip_ranges)) {
    func <- c(list(pkg = "dials"), parsnip_ranges[[name]])
    # parsnip drops any argument of set_engine() that matches an `original` name.
    original <- if (name %in% names(formals(xgb_boost_tree))) name else paste0("engine_", name)
    parsnip::set_model_arg(model, engine, name, original, func, has_submodel = name == "trees")
  }
}

# parsnip can call only exported functions, so `pre` predicts and identity() returns the result.
make_parsnip_pred <- function(type) {
  if (type == "raw") {
    args <- list(object = quote(object$fit), newdata = quote(new_data))
    return(list(pre = NULL, post = NULL, func = c(fun = "predict"), args = args))
  }
  pre <- function(new_data, object) predict_parsnip(object, new_data, type)
  list(pre = pre, post = NULL, func = c(fun = "identity"), args = list(x = quote(new_data)))
}

predict_parsnip <- function(object, new_data, type, rounds = NULL) {
  predicted <- predict_levels(object$fit, new_data, object$lvl, type, rounds = rounds)
  if (type == "prob") as.data.frame(predicted) else predicted
}

#' @rawNamespace S3method(parsnip::multi_predict, "_xgb_model")
multi_predict._xgb_model <- function(object, new_data, type = NULL, trees = NULL, ...) { # nolint
  if (...length() > 0) check_dots_empty(...names(), names(formals()))
  types <- if (object$spec$mode == "regression") "numeric" else c("class", "prob")
  type <- check_choice(type %||% types[[1]], types, "type")
  trees <- sort(trees %||% object$fit$nrounds, na.last = TRUE)
  new_data <- parsnip::prepare_data(object, new_data)
  parts <- with_merged_warnings(arg = "new_data", lapply(trees, function(n) {
    predict_parsnip(object, new_data, type, get_submodel_rounds(object$fit, n))
  }))
  is_ordered <- isTRUE(object$ordered)
  columns <- switch(type,
    numeric = list(.pred = do.call(c, parts)),
    class = list(.pred_class = factor(do.call(c, parts), object$lvl, ordered = is_ordered)),
    prob = stats::setNames(as.list(do.call(rbind, parts)), paste0(".pred_", object$lvl))
  )
  n_rows <- nrow(new_data)
  if (length(columns[[1]]) != n_rows * length(trees)) {
    abort("param", "`multi_predict()` needs a model with one prediction for each row.")
  }
  tibble::tibble(.pred = lapply(seq_len(n_rows), function(i) {
    index <- i + n_rows * (seq_along(trees) - 1)
    tibble::new_tibble(c(list(trees = trees), lapply(columns, `[`, index)), nrow = length(trees))
  }))
}
