# xgb_train(), the entry point of training.

#' Train a boosted model
#'
#' Takes XGBoost's parameters, and gives the same model on the CPU or a GPU, with any number of
#' threads. Long runs show a progress bar. Ctrl-C interrupts training, and [xgb_recover()] then
#' returns the completed rounds.
#'
#' @section Continuing:
#' On the same data, continuing gives the same bits as one longer run, on any device. Early stopping
#' resumes from the best round so far if the evaluation set is the same and the run had not stopped
#' early. Schedules are not stored, so pass them again. Continuing a model that lacks the state of
#' its last round is an error: see [xgb_slice()].
#'
#' With other data, the new trees are fitted to that data only. It may lack a class, and it may have
#' new factor levels, which the earlier trees treat as missing. `device` and `nthread` are not
#' inherited from the model.
#'
#' @section Custom objectives and metrics:
#' Both are a `function(preds, dtrain)`, where `preds` is a vector or has a column for each output,
#' and [xgb_info()] reads the fields of `dtrain`. On a GPU they cost a copy of `preds` each round.
#'
#' An objective receives the margins, and returns `list(grad = , hess = )` of the same shape:
#' finite, with no negative hessian, and with any weights applied. A name in `params$objective` sets
#' the label encoding and the inverse link; `num_class` alone implies `"multi:softprob"`.
#'
#' A metric receives the responses, or the margins if the objective is custom. It returns a number,
#' or `list(metric = "name", value = )`. It follows any `eval_metric`, so early stopping uses it.
#'
#' @param params A named list of [parameters][xgb_params], or one row of a data frame.
#' @param data An [xgb_dmatrix()] with labels.
#' @param nrounds The maximum number of rounds to add. Each adds a tree for each output.
#' @param evals A named list of [xgb_dmatrix()] objects to evaluate after each round.
#' @param early_stopping_rounds Stop once the last metric on the last of `evals` has not improved
#'   for this many rounds. [predict()][predict.xgb_model] then uses the rounds up to the best.
#' @param xgb_model A model, or a file for [xgb_load()] or from [xgb_checkpoint()], to continue from
#'   its last round, with its parameters and seed unless others are given; or to update, with
#'   [`process_type = "update"`][xgb_params]. A file can run code, as in [readRDS()], unless its
#'   extension is `.ubj` or `.json`.
#' @param custom_metric A custom metric.
#' @param callbacks A list of [callbacks and schedules][xgb_callback].
#' @param objective The name of an [objective][xgb_objectives], or a custom objective.
#' @param verbose 0 for no output; otherwise the metrics of `evals` and a progress bar are shown.
#' @param ... More parameters, and `watchlist` as an alias of `evals`.
#' @param print_every_n Print the metrics of every n-th round only.
#' @param maximize Whether a higher `custom_metric` is better. Built-in metrics define this.
#' @param comm [xgb_mpi()], to train on the rows of all the ranks of an MPI job.
#' @return A model of class `xgb_model`: an ordinary list that [saveRDS()] can store. Among its
#'   fields are `nrounds`, `params` (with the defaults and the seed), `feature_names`,
#'   `evaluation_log` (`iter`, then a column `<set>_<metric>` for each metric) and, with early
#'   stopping, `best_iteration` (counted from 1) and `best_score`.
#' @seealso [predict.xgb_model()], [xgb_cv()], [xgb_digest()], [xgb_slice()]
#' @examples
#' test <- seq(1, 150, by = 5)
#' d <- xgb_dmatrix(iris[1:4], label = iris$Species)
#' model <- xgb_train(
#'   list(objective = "multi:softprob", max_depth = 3, nthread = 2), d[-test, ],
#'   nrounds = 100, evals = list(test = d[test, ]), early_stopping_rounds = 5, print_every_n = 10
#' )
#' model
#' table(predict(model, iris[test, ], type = "class"), iris$Species[test])
#' @export
xgb_train <- function(params = list(), data, nrounds, evals = list(), early_stopping_rounds = NULL,
                      xgb_model = NULL, objective = NULL, custom_metric = NULL, callbacks = list(),
                      verbose = 1, ..., print_every_n = 1, maximize = NULL, comm = NULL) {
  # Set on exit, since an argument may be a promise that calls xgb_recover().
  recoverable <- new.env(parent = emptyenv())
  on.exit(recovery_state$model <- recoverable$model)
  with_collective_errors(comm, {
    # A failed attempt to continue the recovered model must not discard it.
    recoverable$model <- if (identical(xgb_model, recovery_state$model)) xgb_model
    if (missing(data) || missing(nrounds)) {
      abort("param", "`{if (missing(data)) 'data' else 'nrounds'}` must be given.")
    }
    extra <- list(...)
    if ("watchlist" %in% names(extra)) {
      if (!missing(evals)) {
        abort("param", "`watchlist` is an alias of `evals`. Give only one.")
      }
      evals <- extra[["watchlist"]]
      extra[["watchlist"]] <- NULL
    }
    init_model <- if (!is.null(xgb_model)) check_model(read_init_model(xgb_model), "xgb_model")
    args <- parse_train_args(params, extra, objective, custom_metric, init_model)
    options <- parse_run_options(nrounds, callbacks, verbose, print_every_n, args$params)
    check_init_model(init_model, args$params, options$nrounds)
    evals <- check_evals(evals, may_be_empty = !is.null(comm))
    args$eval_config <- new_eval_config(
      names(evals), args$params, early_stopping_rounds, maximize, args$custom$metric
    )
    args$params <- constrain_continued_terms(with_seed(args$params), data, init_model)
    sets <- eval_dataset_terms(data, evals, init_model)
    if (!is.null(comm)) {
      args$params <- sync_params(args$params, options, args$eval_config, init_model)
      options$verbose <- options$verbose && mpi_state$rank == 0
      sets <- join_datasets(sets$data, sets$evals)
    }
    train_model(sets$data, sets$evals, args, options, init_model, recoverable)
  })
}

eval_dataset_terms <- function(data, evals, init_model) {
  if (!is.null(init_model[["terms"]]) && inherits(data, "xgb_dmatrix")) {
    data <- with_terms(data, init_model, "data")
    arg_names <- name_eval_set(names(evals))
    evals <- Map(with_terms, evals, list(init_model)[length(evals) > 0], arg_names)
  }
  list(data = data, evals = evals)
}

# `recoverable$model` receives the model for xgb_recover().
train_model <- function(data, evals, args, options, init_model, recoverable) {
  params <- args$params
  job <- prepare_job(data, evals, params, args$eval_config, init_model, options$verbose)
  on.exit(for (dataset in job$datasets) .Call(ffi_close_file, dataset[["margin_file"]]))
  make_model <- function(fits) {
    model <- new_model(fits[[1]], job, params)
    if (is_update(params) && model$nrounds < options$nrounds) {
      model$missing_state <- "update"
    }
    model
  }
  get_input <- function(fold, set) get_callback_dmatrix(c(list(data), evals)[[set + 1]], set == 0)
  hooks <- make_train_hooks(job, args, options, get_input, make_model)
  hooks$save_partial_fits <- function(fits) {
    recoverable$model <- make_model(fits)
    if (options$verbose) {
      clear_progress_line()
      writeLines(format_message(
        "Stopped after {recoverable$model$nrounds} round{?s}: see `xgb_recover()`."
      ))
    }
  }
  if (job$is_distributed) {
    hooks <- sync_hooks(hooks, job)
  }
  fits <- run_boosting(job, params, options$nrounds, options$verbose, hooks)
  check_weight_scale(fits[[1]], job, params, hooks$schedules)
  # If a callback now fails, the model can still be recovered.
  model <- recoverable$model <- new_model(fits[[1]], job, params)
  finish_callbacks(options$callbacks, model)
  recoverable$model <- NULL
  if (options$verbose && !is.null(model$best_iteration)) {
    writeLines(format_best(model))
  }
  model
}
