# Methods for the generics of broom and tidymodels.

#' Tidy a model, or add its predictions to data
#'
#' Methods for `tidy()`, `glance()` and `augment()`, which come with broom, parsnip or generics.
#'
#' @param x A model from [xgb_train()] or [xgb_fit()].
#' @param newdata,data A data frame or a matrix, under either name. A model does not keep its
#'   training data.
#' @param rounds As in [predict()][predict.xgb_model].
#' @param ... For `augment()`, more arguments of [predict()][predict.xgb_model], such as
#'   `base_margin`. Otherwise it must be empty.
#' @return `tidy()`: a data frame with a row for each `term`. For trees it has the `gain`, `cover`
#'   and `frequency` of [xgb_importance()]. For a linear model it has each `estimate` of
#'   [coef()][coef.xgb_model], and its `output` if there are several.
#'
#'   `glance()`: one row, with the `objective`, the `booster`, the `rounds` that `predict()` uses,
#'   the number of `features`, and that round's metric values from the evaluation log.
#'
#'   `augment()`: the data as a data frame of the same class, with `.fitted`. That is the likeliest
#'   class if the model has classes, whose probabilities then follow as `.prob_<class>`. Several
#'   targets or quantiles give a `.fitted_<name>` each.
#' @examplesIf requireNamespace("generics", quietly = TRUE)
#' model <- xgb_train(list(nthread = 2), xgb_dmatrix(iris[-1], iris[[1]]), nrounds = 20)
#' generics::tidy(model)
#' generics::glance(model)
#' generics::augment(model, head(iris, 3))
#' @exportS3Method generics::tidy
tidy.xgb_model <- function(x, rounds = NULL, ...) { # nolint: object_name_linter.
  if (...length() > 0) check_dots_empty(...names(), names(formals()))
  if (!is_gblinear(check_model(x, "x")$params)) {
    importance <- xgb_importance(x, rounds)
    return(stats::setNames(importance, c("term", names(importance)[-1])))
  }
  estimates <- as.matrix(coef(x, rounds))
  list2DF(Filter(Negate(is.null), list(
    term = rownames(estimates)[row(estimates)],
    output = if (ncol(estimates) > 1) get_output_labels(x)[col(estimates)],
    estimate = as.vector(estimates)
  )))
}

#' @rdname tidy.xgb_model
#' @exportS3Method generics::glance
glance.xgb_model <- function(x, ...) { # nolint: object_name_linter.
  if (...length() > 0) check_dots_empty(...names(), names(formals()))
  model <- check_model(x, "x")
  rounds <- as.integer(get_default_rounds(model))
  log <- get_eval_log(model)
  list2DF(c(
    list(
      objective = model$params$objective, booster = model$params[["booster"]] %||% "gbtree",
      rounds = rounds, features = length(model$schema$kind)
    ),
    lapply(log[-1], `[`, match(rounds, log$iter))
  ))
}

#' @rdname tidy.xgb_model
#' @exportS3Method generics::augment
augment.xgb_model <- function(x, newdata = data, ..., data = NULL) { # nolint: object_name_linter.
  model <- check_model(x, "x")
  if (!is.data.frame(newdata) && !is.matrix(newdata)) {
    abort("input", "`newdata` must be a data frame or a matrix, not {format_class(newdata)}.")
  }
  if ("type" %in% ...names()) {
    abort("param", "`augment()` has no `type`. For margins or contributions, use `predict()`.")
  }
  predict_type <- function(type) predict(x, newdata, type, ...)
  added <- with_merged_warnings(make_fitted_columns(model, predict_type), "newdata")
  if (is.matrix(newdata)) newdata <- as.data.frame(newdata)
  for (name in names(added)) newdata[[name]] <- added[[name]]
  newdata
}

make_fitted_columns <- function(model, predict_type) {
  split_columns <- function(values, prefix, names = colnames(values)) {
    stats::setNames(lapply(seq_along(names), function(j) values[, j]), paste0(prefix, names))
  }
  loss <- get_loss(model$params$objective)
  is_binary <- startsWith(model$params$objective, "binary:") && length(model$intercept) == 1
  if (loss == "softmax" || is_binary || !is.null(model[["classes"]])) {
    probabilities <- if (loss != "hinge") split_columns(predict_type("prob"), ".prob_")
    return(c(list(.fitted = predict_type("class")), probabilities))
  }
  values <- predict_type("response")
  labels <- get_output_labels(model)
  if (is.matrix(values)) split_columns(values, ".fitted_", labels) else list(.fitted = values)
}
