# The learners for mlr3. Their classes are created on demand, since R6 and mlr3 are only suggested.

#' Learners for mlr3
#'
#' Once steadyboost is loaded, `mlr3::lrn()` has `"classif.steadyboost"` and `"regr.steadyboost"`.
#' They take [xgb_params], `missing`, and these arguments of [xgb_train()]: `nrounds`,
#' `early_stopping_rounds`, `custom_metric`, `maximize`, `callbacks`, `verbose` and `print_every_n`.
#' With `nrounds`, they train with [xgb_train()] and XGBoost's defaults. Otherwise [xgb_fit()] tunes
#' the rounds and all unset parameters. Its trials keep the rows of a `"group"` in one fold; a task
#' with an `"order"` and no groups is validated on its latest quarter.
#'
#' They use every type of feature, missing values, weights and offsets, and have `$importance()` and
#' `$selected_features()`. The task's positive class has label 1. The learner for regression can
#' also predict `"quantiles"`.
#'
#' With `nrounds` and `$validate`, the validation rows are evaluated, with the role
#' `"weights_measure"` if the task has it, and `early_stopping_rounds` tunes `nrounds` internally. A
#' hot start adds rounds, and is bit-identical to one longer run. The `$model` is an `xgb_model`,
#' which needs no marshalling.
#'
#' @seealso [xgb_boost_tree()], [xgb_caret()]
#' @examplesIf requireNamespace("mlr3", quietly = TRUE)
#' learner <- mlr3::lrn("classif.steadyboost", nrounds = 20, max_depth = 3, nthread = 2)
#' learner$train(mlr3::tsk("penguins"))
#' learner$importance()
#' @name xgb_mlr3
NULL

register_mlr3 <- function() {
  mlr3::mlr_learners$add("classif.steadyboost", function() make_mlr3_class("classif")$new())
  mlr3::mlr_learners$add("regr.steadyboost", function() make_mlr3_class("regr")$new())
}

# R6 provides these within methods.
utils::globalVariables(c("self", "private", "super"))

make_mlr3_class <- function(kind) {
  is_classifier <- kind == "classif"
  R6::R6Class(
    if (is_classifier) "LearnerClassifSteadyboost" else "LearnerRegrSteadyboost",
    inherit = if (is_classifier) mlr3::LearnerClassif else mlr3::LearnerRegr,
    public = list(
      initialize = function() do.call(super$initialize, describe_mlr3(kind)),
      importance = function() {
        if (is.null(self$model)) abort("model", "The learner has no model yet. Train it first.")
        get_named_importance(self$model)
      },
      selected_features = function() names(which(self$importance() > 0))
    ),
    active = list(
      validate = function(rhs) {
        if (!missing(rhs)) private$.validate <- mlr3::assert_validate(rhs)
        private$.validate
      },
      internal_valid_scores = function() self$state$internal_valid_scores,
      internal_tuned_values = function() self$state$internal_tuned_values
    ),
    private = list(
      .validate = NULL,
      .train = function(task) train_mlr3(self, task, private$.get_weights),
      .hotstart = function(task) train_mlr3(self, task, private$.get_weights, self$model),
      .predict = function(task) predict_mlr3(self, task),
      .extract_internal_valid_scores = function() {
        log <- self$model$evaluation_log
        scores <- lapply(log[-1], `[[`, get_default_rounds(self$model))
        stats::setNames(scores, sub("^validation_", "", names(scores)))
      },
      .extract_internal_tuned_values = function() {
        stops_early <- !is.null(self$state$param_vals[["early_stopping_rounds"]])
        if (stops_early) list(nrounds = self$model$best_iteration)
      }
    )
  )
}

describe_mlr3 <- function(kind) {
  is_classifier <- kind == "classif"
  properties <- c(
    "missings", "new_levels", "weights", "offset", "importance", "selected_features", "validation",
    "internal_tuning", "hotstart_forward", if (is_classifier) c("twoclass", "multiclass")
  )
  reflections <- mlr3::mlr_reflections
  list(
    id = paste0(kind, ".steadyboost"), param_set = make_mlr3_params(is_classifier),
    predict_types = c("response", if (is_classifier) "prob" else "quantiles"),
    feature_types = intersect(reflections$task_feature_types, c(
      "logical", "integer", "numeric", "character", "factor", "ordered", "POSIXct", "Date"
    )),
    properties = intersect(properties, reflections$learner_properties[[kind]]),
    packages = "steadyboost", label = "Gradient Boosting", man = "steadyboost::xgb_mlr3"
  )
}

make_mlr3_params <- function(is_classifier) {
  is_task_objective <- function(name) {
    loss <- get_loss(name)
    if (is_classifier) loss %in% class_losses else startsWith(name, "reg:") || loss == "poisson"
  }
  specs <- c(inherited_params, list_run_params(), param_table["updater"], list_compat_params())
  specs$objective$choices <- Filter(is_task_objective, names(objectives))
  is_applicable <- function(spec) {
    used_by <- spec[["used_by"]]
    is.null(used_by) || any(used_by %in% c(specs$objective$choices, specs$booster$choices))
  }
  excluded <- c("num_class", names(list_ranking_params()))
  specs <- Filter(is_applicable, specs[setdiff(names(specs), excluded)])
  aliases <- param_names[param_names %in% names(specs)]
  domains <- Map(make_mlr3_domain, stats::setNames(specs[aliases], names(aliases)), names(aliases))
  domains$nrounds <- paradox::p_int(
    1,
    tags = c("train", "hotstart", "internal_tuning"),
    aggr = function(x) as.integer(ceiling(mean(unlist(x)))),
    in_tune_fn = function(domain, param_vals) {
      if (is.null(param_vals[["early_stopping_rounds"]])) {
        abort("param", "To tune `nrounds` internally, set `early_stopping_rounds`.")
      }
      domain$upper
    },
    disable_in_tune = list(early_stopping_rounds = NULL)
  )
  domains$early_stopping_rounds <- paradox::p_int(1, tags = "train", special_vals = list(NULL))
  for (name in c("verbose", "print_every_n", "custom_metric", "maximize", "callbacks", "missing")) {
    domains[[name]] <- paradox::p_uty(tags = "train")
  }
  do.call(paradox::ps, domains)
}

make_mlr3_domain <- function(spec, name) {
  tags <- c("train", if (name == "nthread") "threads")
  max_integer <- .Machine$integer.max
  switch(if (isTRUE(spec[["several"]])) "any" else spec$type,
    number = paradox::p_dbl(spec$min, spec$max, tags = tags),
    integer = paradox::p_int(
      max(spec$min, -max_integer), min(spec$max, max_integer),
      special_vals = if (spec$max == 1) list(TRUE, FALSE) else list(), tags = tags
    ),
    choice = paradox::p_fct(spec$choices, tags = tags),
    paradox::p_uty(tags = tags)
  )
}

get_mlr3_rows <- function(task, get_weights) {
  list(
    x = task$data(cols = task$feature_names), y = relevel_event(task$truth()),
    weights = get_weights(task), offset = get_mlr3_offset(task)
  )
}

get_mlr3_offset <- function(task) {
  if (!"offset" %in% task$properties) {
    return(NULL)
  }
  offset <- as.data.frame(task$offset)
  if (ncol(offset) == 2) offset$offset else as.matrix(offset[paste0("offset_", task$class_names)])
}

# The test rows for xgb_fit()'s trials: the latest quarter by the columns with the role "order",
# with all their ties. NULL if the task has no such role, or too few rows.
select_latest_rows <- function(task) {
  if (length(task$col_roles$order) == 0 || task$nrow < fit_config$min_rows) {
    return(NULL)
  }
  columns <- task$backend$data(task$row_ids, task$col_roles$order)
  ranks <- lapply(columns, function(x) match(x, sort(unique(x), method = "radix", na.last = FALSE)))
  time <- index_rows(do.call(cbind, ranks))
  cutoff <- min(sort(time)[[ceiling(0.75 * length(time))]], max(time) - 1)
  if (cutoff > 0) list(which(time > cutoff))
}

train_mlr3 <- function(learner, task, get_weights, init_model = NULL) {
  options <- learner$param_set$get_values(tags = "train")
  if (learner$predict_type == "quantiles") {
    quantiles <- learner$quantiles %||% abort("param", "Set the learner's `$quantiles` first.")
    options <- c(options, list(objective = "reg:quantileerror", quantile_alpha = quantiles))
  }
  validation <- if (!is.null(learner$validate)) {
    get_mlr3_rows(task$internal_valid_task, function(task) {
      task$weights_measure$weight %||% get_weights(task)
    })
  }
  if (is.null(validation) && !is.null(options[["early_stopping_rounds"]])) {
    abort("param", "`early_stopping_rounds` needs validation rows. Set the learner's `$validate`.")
  }
  if (!is.null(init_model)) {
    options[c("nrounds", "xgb_model")] <- list(options$nrounds - init_model$nrounds, init_model)
  }
  rows <- get_mlr3_rows(task, get_weights)
  rows$groups <- task$groups$group
  rows$folds <- if (is.null(rows$groups)) select_latest_rows(task)
  train_rows(rows, options, validation)
}

predict_mlr3 <- function(learner, task) {
  model <- learner$model
  type <- learner$predict_type
  classes <- if (learner$task_type == "classif") task$class_names
  predicted <- predict_levels(
    model, task$data(cols = task$feature_names), classes, if (type == "prob") "prob" else "class",
    base_margin = get_mlr3_offset(task)
  )
  if (type == "quantiles") {
    predicted <- structure(
      as.matrix(predicted),
      probs = get_alphas(model$params) %||% abort("model", "The model has no quantiles."),
      response = learner$quantile_response
    )
  }
  stats::setNames(list(predicted), type)
}
