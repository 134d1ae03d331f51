# Cross-validation. Each fold is a weighting of one binned dataset, and the folds train in lockstep.

#' Cross-validate a boosted model
#'
#' Trains a model for each fold, in lockstep. The folds share the data and its bins, so the cuts
#' come from the features of all rows; labels outside a fold's training rows do not affect its
#' model. A `seed` gives the same folds and results on any device.
#'
#' @inheritParams xgb_train
#' @param nfold The number of random folds.
#' @param folds Custom folds: a list with each fold's test rows, or a vector with each row's fold.
#' @param ... More parameters.
#' @param stratified Whether random folds are stratified by label. By default they are for classes
#'   and for `"survival:cox"`. With `groups`, those with the rarest class are distributed first.
#' @param groups A value for each row; rows with the same value stay in one fold. By default the
#'   data's queries, or else its duplicate rows: copies with equal features and labels, as from a
#'   bootstrap or upsampling. Rows that are equal by chance, among a few discrete columns, are not
#'   grouped. `seq_len(nrow(data))` groups no rows.
#' @param train_folds With `folds`, a list of each fold's training rows, which must not hold its
#'   test rows. By default, all the others.
#' @param metrics An alias of the parameter `eval_metric`.
#' @param early_stopping_rounds Stop once the mean of the last metric over the test rows has not
#'   improved for this many rounds.
#' @param prediction Whether to compute `pred`.
#' @param showsd Ignored: the log always has the standard deviations.
#' @return A list of class `xgb_cv`:
#'   * `evaluation_log`: `iter`, and for each metric its `_mean` and `_std` over the folds.
#'   * `best_iteration`: counted from 1; `NULL` without early stopping.
#'   * `pred`: each row's response from the fold that held it out, at the best round or else the
#'     last. It is `NA` for a row that no fold holds out, and the mean if several do (for
#'     `"multi:softmax"`, the class with the greatest mean probability).
#'   * `folds`, `models`, `params` and `nrounds`.
#'
#'   The `dtrain` of a custom objective or metric has a fold's fields, but no features.
#' @examples
#' d <- xgb_dmatrix(iris[1:4], label = iris$Species)
#' params <- list(objective = "multi:softprob", max_depth = 2, nthread = 2, seed = 1)
#' cv <- xgb_cv(params, d, nrounds = 50, early_stopping_rounds = 5, verbose = 0)
#' cv
#' table(max.col(cv$pred), iris$Species)
#' @export
xgb_cv <- function(params = list(), data, nrounds, nfold = 5, folds = NULL, ...,
                   stratified = "auto", groups = NULL, train_folds = NULL,
                   early_stopping_rounds = NULL, objective = NULL, custom_metric = NULL,
                   metrics = NULL, callbacks = list(), verbose = 1, print_every_n = 1,
                   maximize = NULL, prediction = TRUE, showsd = TRUE) {
  on.exit(clear_recovery(), add = TRUE)
  if (missing(data) || missing(nrounds)) {
    abort("param", "`{if (missing(data)) 'data' else 'nrounds'}` must be given.")
  }
  check_flag(prediction, "prediction")
  extra <- c(list(...), if (length(metrics) > 0) list(eval_metric = metrics))
  args <- parse_train_args(params, extra, objective, custom_metric)
  options <- parse_run_options(nrounds, callbacks, verbose, print_every_n, args$params)
  check_init_model(NULL, args$params, options$nrounds)
  params <- args$params <- with_seed(args$params)
  eval_config <- new_eval_config(
    c("train", "test"), params, early_stopping_rounds, maximize, args$custom$metric
  )
  evals <- list(train = data, test = data)
  job <- prepare_job(data, evals, params, eval_config, NULL, options$verbose, dry = TRUE)
  stratified <- check_stratified(stratified, params)
  if (is.null(folds)) {
    check_fold_conflicts(c(train_folds = !is.null(train_folds)))
    groups <- check_groups(groups, nrow(data)) %||% xgb_info(data, "qid") %||%
      drop_groups_if_few(find_duplicate_groups(data, params[["nthread"]]), nfold)
    folds <- make_folds(nfold, job$datasets[[1]], groups, stratified, params$seed)
  } else {
    folds <- check_folds(folds, nrow(data), "folds")
    check_fold_conflicts(c(
      groups = !is.null(groups), nfold = !missing(nfold) && !isTRUE(nfold == length(folds))
    ))
    train_folds <- check_train_folds(train_folds, folds, nrow(data))
  }
  trained <- train_fold_models(job, data, folds, train_folds, args, options)
  result <- new_cv(trained$fits, trained$models, folds, eval_config)
  if (prediction) {
    result$pred <- predict_out_of_fold(result$models, data, folds, params)
  }
  finish_callbacks(options$callbacks, result)
  if (options$verbose && !is.null(result$best_iteration)) {
    writeLines(format_best_mean(result))
  }
  result
}

# For each fold of a dry `job`, the core's result in `fits` and its model in `models`.
train_fold_models <- function(job, data, folds, train_folds, args, options) {
  params <- args$params
  job$folds <- make_fold_weights(folds, train_folds, job, params)
  job <- allocate_job(job, params)
  make_models <- function(fits) lapply(fits, new_model, job, params)
  get_input <- new_fold_getter(data, folds, train_folds)
  hooks <- make_train_hooks(job, args, options, get_input, make_models)
  fits <- run_boosting(job, params, options$nrounds, options$verbose, hooks)
  check_weight_scale(fits[[1]], job, params, hooks$schedules)
  list(fits = fits, models = make_models(fits))
}

# See make_custom_hooks(), which caches the results. Sets 0 and 1 are a fold's training rows, and
# set 2 its test rows.
new_fold_getter <- function(data, folds, train_folds) {
  function(fold, set) {
    rows <- folds[[fold]]
    rows <- sort(if (set == 2) rows else train_folds[[fold]] %||% seq_len(nrow(data))[-rows])
    list(rows = rows, dmatrix = new_fields_dmatrix(data, rows))
  }
}

new_cv <- function(fits, models, folds, eval_config) {
  logs <- lapply(fits, `[[`, "log")
  means <- average_metrics(logs)
  deviations <- sqrt(average_metrics(lapply(logs, function(x) (x - means)^2)))
  columns <- paste0(rep(get_log_columns(eval_config), each = 2), c("_mean", "_std"))
  first <- models[[1]]
  structure(
    list(
      evaluation_log = as_log(rbind(means, deviations), columns, first$nrounds),
      best_iteration = first[["best_iteration"]], pred = NULL, folds = folds, models = models,
      params = first$params, nrounds = first$nrounds
    ),
    class = "xgb_cv"
  )
}

# In-memory data is subset to each fold's rows before predicting.
predict_out_of_fold <- function(models, data, folds, params) {
  in_memory <- is.null(get_state(data)$scan)
  returns_class <- params$objective == "multi:softmax"
  type <- if (returns_class) "prob" else "response"
  pred_sum <- NULL
  for (k in seq_along(folds)) {
    rows <- folds[[k]]
    pred <- suppressWarnings(classes = "steadyboost_warning_levels", predict(
      models[[k]], if (in_memory) data[rows, ] else data, type = type,
      device = get_predict_device(params), nthread = params[["nthread"]]
    ))
    pred <- as.matrix(if (in_memory) pred else take_rows(pred, rows))
    pred_sum <- pred_sum %||% matrix(0, nrow(data), ncol(pred))
    pred_sum[rows, ] <- pred_sum[rows, ] + pred
  }
  fold_counts <- tabulate(unlist(folds), nrow(data))
  pred_sum <- pred_sum / replace(fold_counts, fold_counts == 0, NA)
  colnames(pred_sum) <- colnames(pred)
  if (returns_class) {
    return(max.col(pred_sum, ties.method = "first") - 1)
  }
  if (ncol(pred_sum) == 1) as.vector(pred_sum) else pred_sum
}

format_best_mean <- function(cv) {
  log <- cv$evaluation_log
  format_best(list(best_iteration = cv$best_iteration, evaluation_log = log[-ncol(log)]))
}

#' @export
print.xgb_cv <- function(x, ...) {
  log <- x$evaluation_log
  columns <- names(log)[-1]
  writeLines(c(
    format_message(
      "<xgb_cv> {x$params$objective}, {length(x$folds)} fold{?s}, {x$nrounds} round{?s}"
    ),
    if (nrow(log) > 0) paste("Last round:", format_metrics(unlist(log[nrow(log), -1]), columns)),
    if (!is.null(x$best_iteration)) format_best_mean(x)
  ))
  invisible(x)
}
