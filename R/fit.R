# xgb_fit(): its help page, its methods and the validation of their arguments.

#' Fit a model, with settings chosen for accuracy
#'
#' Infers the objective from the response, and selects the tree size and the number of rounds by
#' cross-validation. Parameters that you set are not changed. The result is an ordinary model,
#' identical on all devices and reproducible with [set.seed()] or `seed`.
#'
#' @section The response:
#' | Response | Objective |
#' |---|---|
#' | Numbers, or a matrix of several targets | `reg:squarederror` |
#' | Dates, times or durations, as `as.numeric()` gives them | `reg:squarederror` |
#' | Counts, with an offset on the log scale such as `log(exposure)` | `count:poisson` |
#' | Logical; a factor or text with two levels | `binary:logistic`, for `TRUE` or the second level |
#' | A factor or text with more | `multi:softprob` |
#' | `Surv()`, right-censored | `survival:cox` |
#' | `Surv()`, left- or interval-censored | `survival:aft` |
#'
#' Set another [`objective`][xgb_objectives] for other counts, proportions, quantiles or ranking. A
#' missing response is an error: exclude those rows with `subset`. Features may have missing values.
#' The classes of an ordered factor are fitted as unordered, and predicted with their order.
#'
#' @section Formulas:
#' `.` is every column but those that the response and the offset are computed from, and those named
#' as `weights`, `subset` or `groups`. A response from outside `data` is compared with the columns:
#' `.` excludes a copy or recoding of it, and a monotone transformation must be added or subtracted
#' by name. Features from which the response can be recomputed are an error, as is subtracting a
#' term that matches nothing. Trees find interactions by themselves, so `a * b` and `a:b` mean
#' `a + b`.
#'
#' Terms such as `log(x)`, `poly(x, 2)` and `offset(log(t))` are evaluated again on new data, with
#' the knots, means and levels of training. A term that depends on the other rows in any further
#' way, such as `rank(x)`, is an error. The model keeps the constants and functions that its terms
#' use, and no more of their environment: of `settings$limit`, only that element. R computes the
#' terms, so their last bits can vary by platform.
#'
#' A constraint on a column applies to every term that reads it. With `monotone_constraints`, each
#' such term and offset must be monotone in the column over the range of the training data. With
#' `interaction_constraints`, the columns of each term must be in one set. A term that is named in a
#' constraint, such as `"log(x)"`, is constrained as a single feature.
#'
#' @section What is chosen:
#' Short trials cross-validate a few parameter presets: small, medium and deep trees; for small
#' data, strong column sampling; and for several classes, multi-output trees. The best are trained
#' again on all rows at a lower `eta`: four models, or two from 10,000 rows. The result is their
#' average, with their rounds interleaved, and its `trials` shows the selection. From 300,000 rows
#' there is one model, with early stopping on 5% of the rows. With fewer than eight rows or events,
#' or a single group, there are no trials, and one model has 100 rounds.
#'
#' The presets sample rows and columns, and up to 20,000 rows they have few bins. So a short run
#' with [xgb_train()]'s defaults then looks for signal in the best preset's residuals. If it finds
#' some, that preset is also tried with 256 bins and all columns for each tree (`"fine"`), and so
#' are those defaults (`"baseline"`).
#'
#' A factor with ten or more levels is target-encoded, by each level's shrunken mean response,
#' unless one-hot or partition splits do better in a trial. A row's encoding excludes its own group,
#' and in a trial the test rows. Target encoding requires data in memory and at most twelve outputs,
#' and is not used for survival, ranking or DART.
#'
#' Unless they are given, `aft_loss_distribution_scale` is estimated by maximum likelihood, as in
#' `survival::survreg()`, and `huber_slope` is twice the median absolute residual. Both come from
#' out-of-fold predictions, and are stored in `params`. `scale_pos_weight` also weights the trials'
#' metric; with several targets it makes `"auc"` their default.
#'
#' Setting `max_depth`, `max_leaves` or `grow_policy` leaves one tree size, and setting
#' `max_cat_to_onehot` or `max_cat_threshold` gives [xgb_train()]'s splits on factors.
#'
#' @param formula A formula with a response.
#' @param data A data frame. Its columns are read as [xgb_dmatrix()] describes.
#' @param x The features: a data frame, a matrix or a sparse matrix. An [xgb_dmatrix()] or
#'   [xgb_batches()] may contain the response.
#' @param y The response.
#' @param ...,params [Parameters][xgb_params], as arguments or as a list. `eval_metric` ranks the
#'   trials.
#' @param weights A weight for each row. Only their ratios matter, as they are scaled to a mean of
#'   1, or for small rates and proportions until a positive response counts as one event. With a
#'   formula, this and the next three arguments can use the columns of `data`.
#' @param offset A known part of the margin, to which the intercept and the trees are added. Unless
#'   it is computed from columns, [predict()][predict.xgb_model] needs it as `base_margin`. Rows
#'   whose offset is `NA` are omitted, and so are counts of 0 at an exposure of 0.
#' @param subset The rows to use.
#' @param groups A value for each row; rows with the same value stay in one fold. Give it if rows
#'   come in clusters, such as several for each patient. With a `rank:` objective these are the
#'   queries, whose rows need not be adjacent and must have equal `weights`. By default, duplicate
#'   rows form groups, as in [xgb_cv()].
#' @param nrounds Trains one model of exactly this many rounds, with 256 bins and an `eta` of
#'   `10 / nrounds`, clamped to between 0.02 and 0.5. Only the splits on factors of ten or more
#'   levels, and a loss's scale, are then cross-validated. With `early_stopping_rounds`, it is the
#'   maximum number of rounds.
#' @param nfold,folds The folds of the trials, as in [xgb_cv()]. By default there are four, of which
#'   large data runs only some. For rows in order of time, give a list that holds the latest rows.
#' @param early_stopping_rounds A trial stops after this many rounds without gain; by default 20, or
#'   more at a low `eta`.
#' @param missing A number that also marks missing values.
#' @param verbose Whether to show progress. By default, for large data in an interactive session.
#' @return A model of class `xgb_model`, as from [xgb_train()]. After trials it has `trials`: for
#'   each preset (`shape`), the `value` of the `metric`, how many `members` of the average use it,
#'   and their `eta` and `nrounds`. `params` are those of the first member. With an offset,
#'   `offset_intercept` is the fitted intercept, which is added to every `base_margin`.
#' @seealso [predict.xgb_model()], [plot.xgb_model()], [xgb_importance()]
#' @examples
#' set.seed(1)
#' fit <- xgb_fit(Species ~ ., iris, nthread = 2)
#' fit$trials
#' predict(fit, iris[c(1, 51, 101), ], type = "prob")
#'
#' rates <- xgb_fit(
#'   ncases ~ agegp + alcgp + offset(log(ncases + ncontrols)), esoph,
#'   objective = "count:poisson", nthread = 2
#' )
#' predict(rates, esoph[c(1, 50), ])
#' @export
xgb_fit <- function(x, ...) {
  clear_recovery()
  arg_names <- ...names() %||% character(...length())
  if (missing(x) && !"formula" %in% arg_names) {
    abort("param", "`xgb_fit()` requires `formula` and `data`, or `x` and `y`.")
  }
  if (!missing(x) && is_string(x) && grepl("~", x, fixed = TRUE)) {
    abort("param", "The formula is a string. Convert it with `as.formula()`.")
  }
  # The formula may be named, or come second, as in `data |> xgb_fit(y ~ .)`.
  index <- c(which(arg_names == "formula"), if (identical(arg_names[1], "")) 1)
  is_formula <- length(index) > 0 && inherits(...elt(index[[1]]), "formula")
  UseMethod("xgb_fit", if (is_formula) ...elt(index[[1]]) else x)
}

#' @rdname xgb_fit
#' @export
xgb_fit.formula <- function(formula, data = NULL, ..., weights = NULL, offset = NULL, subset = NULL,
                            groups = NULL, missing = NA) {
  if (base::missing(formula)) {
    abort("param", "Pass the formula as `formula`, or as an unnamed argument.")
  }
  args <- if (inherits(formula, "formula")) list(formula, data) else list(data, formula)
  extra_exprs <- list(
    weights = substitute(weights), offset = substitute(offset), subset = substitute(subset),
    groups = substitute(groups)
  )
  missing_value <- get_state(xgb_dmatrix(matrix(0), missing = missing))$missing
  parts <- eval_formula(args[[1]], args[[2]], extra_exprs, parent.frame(), missing_value)
  list2env(parts$values, environment())
  if (!is.null(parts$offset) && !is.null(offset)) {
    abort("param", "With an offset in `formula`, `offset` must be computed from columns of `data`.")
  }
  # As in a model frame, an attribute describes the formula.
  parts$has_log_offset <- parts$has_log_offset || is_log_call(extra_exprs$offset)
  x <- structure(parts$x, xgb_formula = parts[c("terms", "inputs", "has_log_offset")])
  attr(x, "has_chosen_names") <- !"." %in% all.names(args[[1]])
  with_postprocess(function(model) replace(model, "terms", list(parts$terms)), xgb_fit.default(
    x, parts$y, ...,
    weights = weights, offset = parts$offset %||% offset, subset = subset, groups = groups,
    missing = missing
  ))
}

#' @rdname xgb_fit
#' @export
xgb_fit.default <- function(x, y = NULL, ..., weights = NULL, offset = NULL, subset = NULL,
                            groups = NULL, params = list(), nrounds = NULL, nfold = NULL,
                            folds = NULL, early_stopping_rounds = NULL, missing = NA,
                            verbose = NULL) {
  user_params <- with_seed(parse_user_params(params, list(...)))
  formula <- attr(x, "xgb_formula") %||% list(has_log_offset = is_log_call(substitute(offset)))
  if (!all(vapply(list(y, weights, offset, groups, folds), is.null, NA))) {
    check_row_order(x, "values outside the batches")
  }
  x <- with_fit_arg_names(as_fit_dmatrix(x, y, missing))
  options <- list(
    nrounds = if (!is.null(nrounds)) check_count(nrounds, "nrounds"), nfold = nfold,
    folds = if (!is.null(folds)) check_folds(folds, nrow(x), "folds"),
    groups = check_groups(groups, nrow(x)), stopping_rounds = early_stopping_rounds,
    verbose = verbose %||% (interactive() && nrow(x) >= fit_config$large_rows)
  )
  qid <- get_query_ids(x, options$groups, user_params)
  if (!is.null(qid)) options["groups"] <- list(NULL)
  check_validation(options)
  model <- with_fit_arg_names({
    label <- as_response(y, user_params)
    fields <- list(qid = qid, label = label, weight = weights, base_margin = offset)
    if (has_log_exposure(x, fields, subset, user_params, formula$has_log_offset)) {
      user_params$objective <- "count:poisson"
    }
    subset <- select_training_rows(subset, fields, user_params, nrow(x))
    selected <- select_training_data(x, Filter(Negate(is.null), fields), subset)
    data <- selected$data
    rows <- selected$rows
    options["groups"] <- list(options$groups[rows])
    if (!is.null(folds)) options$folds <- subset_folds(options$folds, rows)
    user_params$objective <- user_params[["objective"]] %||% infer_objective(data, user_params)
    params <- constrain_terms(user_params, formula[["terms"]], formula$inputs, colnames(x), rows)
    # Only the user's parameters warn, once. The presets set `subsample`, so it counts as given.
    warn_ignored_params(c(params, list(subsample = 1)), resolve_params(params))
    muffle_ignored_params(search_model(data, params, options))
  })
  model["ordered"] <- list(if (is.ordered(unwrap_column(y))) TRUE)
  model
}

# The validated parameters, under their canonical names and without defaults.
parse_user_params <- function(params, dots) {
  if ("" %in% (names(dots) %||% character(length(dots)))) {
    check_dots_empty(NULL)
  }
  params <- c(as_param_list(params, "params"), as_param_list(dots, "..."))
  fit_args <- setdiff(names(formals(xgb_fit.default)), "...")
  replacements <- c(
    weight = "weights", base_margin = "offset", label = "y", evals = "folds", na.action = "subset"
  )
  train_args <- setdiff(names(formals(xgb_train)), names(replacements))
  arguments <- list(xgb_fit = fit_args, xgb_train = train_args)
  for (name in names(params)[!chartr(".", "_", names(params)) %in% names(param_names)]) {
    for (owner in names(Filter(function(args) name %in% args, arguments))) {
      abort("param", "`{name}` is an argument of `{owner}()`, not a parameter.")
    }
    check_dots_empty(name, c(names(param_names), fit_args), replacements)
  }
  for (name in names(Filter(is.function, params))) {
    abort("param", "`{name}` cannot be a function here. Use `xgb_train()`.")
  }
  names <- vapply(names(params), normalize_alias, "")
  values <- Map(check_param, params, param_table[names], names(params))
  lapply(split(values, names), function(group) {
    is_conflict <- length(unique(group)) > 1
    if (is_conflict && names(group)[[1]] != "eval_metric") resolve_params(group) # Raises the error.
    if (is_conflict) unlist(group, use.names = FALSE) else group[[1]]
  })
}

check_validation <- function(options) {
  supplied <- names(Filter(Negate(is.null), options[c("folds", "nfold", "groups")]))
  if (length(supplied) > 1 && supplied[[1]] == "folds") {
    abort("param", "`{supplied[[2]]}` and `folds` are mutually exclusive.")
  }
  if (length(supplied) > 0 && !is.null(options$nrounds) && is.null(options$stopping_rounds)) {
    abort(
      "param", "`{supplied[[1]]}` has no effect with `nrounds`, which disables validation. Set",
      "`early_stopping_rounds`, or remove one of them."
    )
  }
}

# Replaces the field names of an xgb_dmatrix in error messages by xgb_fit()'s terms for them.
with_fit_arg_names <- function(code) {
  replacements <- c(
    "^(The )?`label`( of `data`)?" = "The response", "^`weight`" = "`weights`",
    "^`data` must be a matrix" = "`x` must be a matrix",
    "^(The )?`base_margin`( of `data`)?" = "The offset",
    "^(The )?`label_(lower|upper)_bound`( of `data`)?" = "The survival time"
  )
  withCallingHandlers(code, steadyboost_error_input = function(e) {
    for (x in names(replacements)) e$message <- sub(x, replacements[[x]], e$message)
    stop(e)
  })
}

as_fit_dmatrix <- function(x, y, missing) {
  if (inherits(x, "xgb_dmatrix")) {
    if (!identical(is.na(missing), TRUE)) abort("param", "Pass `missing` to `xgb_dmatrix()`.")
    return(x)
  }
  if (is.null(y) && !inherits(x, "xgb_batches")) {
    abort("input", "`y` is required: the response for each row of `x`.")
  }
  is_column <- is.atomic(x) && length(x) > 0 && is.null(dim(x))
  xgb_dmatrix(if (is_column) list2DF(list(x = x)) else x, missing = missing)
}
