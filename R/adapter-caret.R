# The model for caret.

#' A model for caret
#'
#' The `method` for `caret::train()`, for classification and regression. It has the tuning
#' parameters of caret's `"xgbTree"`, so it accepts the same `tuneGrid`: `nrounds`, `max_depth`,
#' `eta`, `gamma`, `colsample_bytree`, `min_child_weight` and `subsample`. Other
#' [parameters][xgb_params] go in the `...` of `train()`, and have XGBoost's defaults. So do
#' `missing`, and arguments of [xgb_train()] such as `verbose`.
#'
#' Settings that differ only in `nrounds` share one fit. Of two classes, the first has label 1. Pass
#' `x` and `y` to preserve factors, sparse matrices and missing values; from a formula,
#' caret makes dummy variables.
#'
#' @return A list in caret's format for custom models.
#' @seealso [xgb_boost_tree()], [xgb_mlr3]
#' @examplesIf requireNamespace("caret", quietly = TRUE)
#' tuned <- caret::train(
#'   mtcars[-1], mtcars$mpg,
#'   method = xgb_caret(), tuneLength = 2, nthread = 2,
#'   trControl = caret::trainControl("cv", number = 2)
#' )
#' tuned$bestTune
#' @export
xgb_caret <- function() {
  list(
    label = "Gradient Boosting with steadyboost",
    library = "steadyboost",
    type = c("Regression", "Classification"),
    tags = c("Tree-Based Model", "Boosting", "Ensemble Model", "Accepts Case Weights"),
    parameters = data.frame(
      parameter = names(caret_labels), class = "numeric", label = unname(caret_labels)
    ),
    grid = make_caret_grid,
    loop = make_caret_loop,
    fit = function(x, y, wts, param, lev, last, classProbs, ...) { # nolint: object_name_linter.
      train_caret(list(x = x, y = relevel_event(y), weights = wts), param, list(...), last)
    },
    predict = new_caret_predictor("class"),
    prob = new_caret_predictor("prob"),
    predictors = function(x, ...) names(which(get_named_importance(x) > 0)),
    varImp = function(object, ...) data.frame(Overall = get_named_importance(object)),
    levels = function(x) x$obsLevels,
    # Orders the settings from the simplest model to the most complex.
    sort = function(x) x[order(x$nrounds, x$max_depth, x$eta, -x$gamma, -x$min_child_weight), ]
  )
}

# caret fits many times in one call, and a grid must hold every tuning parameter. So only the final
# fit warns of ignored parameters, and only of those in the user's `options`.
train_caret <- function(rows, setting, options, is_final) {
  model <- muffle_ignored_params(train_rows(rows, c(as.list(setting), options)))
  if (is_final) {
    warn_ignored_params(c(split_engine_options(options)$params, subsample = 1), model$params)
  }
  model
}

caret_labels <- c(
  nrounds = "Rounds", max_depth = "Tree depth", eta = "Learning rate",
  gamma = "Minimum split gain", colsample_bytree = "Feature fraction",
  min_child_weight = "Minimum leaf weight", subsample = "Row fraction"
)

make_caret_grid <- function(x, y, len = 3, search = "grid") {
  if (search == "grid") {
    return(expand.grid(
      nrounds = 100 * seq_len(len), max_depth = 2 * seq_len(min(len, 6)), eta = 0.05, gamma = 0,
      colsample_bytree = 0.8, min_child_weight = 1, subsample = 0.8
    ))
  }
  draw <- function(low, high) stats::runif(len, low, high)
  data.frame(
    nrounds = round(10^draw(1.5, 3)), max_depth = sample.int(10, len, replace = TRUE),
    eta = 10^draw(-2, -0.5), gamma = 0, colsample_bytree = draw(0.3, 1),
    min_child_weight = 10^draw(-1, 1), subsample = draw(0.5, 1)
  )
}

# Of rows that differ only in `nrounds`, the largest is trained and the others are its submodels.
make_caret_loop <- function(grid) {
  grid <- grid[order(-grid$nrounds), , drop = FALSE]
  setting <- do.call(paste, lapply(grid[names(grid) != "nrounds"], function(x) match(x, x)))
  is_longest <- !duplicated(setting)
  list(
    loop = grid[is_longest, , drop = FALSE],
    submodels = lapply(setting[is_longest], function(id) {
      data.frame(nrounds = grid$nrounds[setting == id & !is_longest])
    })
  )
}

new_caret_predictor <- function(type) {
  force(type)
  function(modelFit, newdata, submodels = NULL) { # nolint: object_name_linter.
    levels <- if (modelFit$problemType == "Classification") as.vector(modelFit$obsLevels)
    predict_rounds <- function(rounds) {
      predicted <- predict_levels(modelFit, newdata, levels, type, rounds = rounds)
      if (type == "prob") as.data.frame(predicted) else as.vector(predicted)
    }
    if (is.null(submodels)) {
      return(predict_rounds(NULL))
    }
    rounds <- lapply(submodels$nrounds, get_submodel_rounds, model = modelFit)
    with_merged_warnings(lapply(c(list(NULL), rounds), predict_rounds), "newdata")
  }
}
