# Checkpoints, and recovery of the completed rounds of an interrupted run.

#' Checkpoint and recover a training run
#'
#' `xgb_checkpoint()` is a callback that saves the model during training and at its end. The file is
#' written next to `path` and then renamed, so `path` always holds a complete model. `xgb_recover()`
#' returns the completed rounds of the last training call, if an interrupt or an error stopped it.
#'
#' Give either to [xgb_train()] as `xgb_model`, with the remaining rounds and the same data,
#' schedules and early stopping, and the result is the same as if the run had not stopped.
#'
#' @param path Where to save the model. `.ubj` and `.json` select those formats, as in [xgb_save()]
#'   with `round_splits = TRUE`. Any other file is RDS, for [readRDS()] or as `xgb_model`. Reading
#'   RDS can run code, so continue only from files that you trust.
#' @param every Rounds between saves. By default 10; once a large model takes over a tenth of the
#'   time to save, the interval grows, up to a tenth of the rounds so far.
#' @return `xgb_checkpoint()` returns an element for the `callbacks` of [xgb_train()].
#'   `xgb_recover()` returns a model. It is an error if the last training call finished, completed
#'   no round, or was [xgb_cv()].
#' @examples
#' d <- xgb_dmatrix(mtcars[-1], label = mtcars$mpg)
#' path <- tempfile(fileext = ".rds")
#' xgb_train(list(nthread = 2), d, nrounds = 20, callbacks = list(xgb_checkpoint(path)))
#' xgb_train(list(nthread = 2), d, nrounds = 10, xgb_model = path)
#' unlink(path)
#' @export
xgb_checkpoint <- function(path, every = NULL) {
  path <- resolve_output_path(path)
  save_model <- function(model) {
    if (!inherits(model, "xgb_model")) {
      abort("param", "`xgb_checkpoint()` saves one model, so it does not support `xgb_cv()`.")
    }
    format <- get_file_format(path, default_checkpoint_format)
    suppressWarnings(
      write_model(model, path, format, round_splits = TRUE),
      classes = "steadyboost_warning_missing"
    )
    FALSE
  }
  save_round <- function(round) save_model(round$model)
  if (is.null(every)) {
    xgb_callback(throttle_saves(save_round), save_model, 10)
  } else {
    xgb_callback(save_round, save_model, every)
  }
}

# For a path with an unknown extension. Only RDS can store every model.
default_checkpoint_format <- "rds"

# Each save writes the entire model, so a fixed interval takes time quadratic in the rounds. A save
# is skipped if few rounds and few seconds have passed since the previous one.
throttle_saves <- function(save_round, get_seconds = function() proc.time()[["elapsed"]]) {
  saved_round <- 0
  due_seconds <- -Inf
  function(round) {
    start_seconds <- get_seconds()
    is_recent <- round$iteration > saved_round && round$iteration < 1.1 * saved_round
    if (!is_recent || start_seconds >= due_seconds) {
      save_round(round)
      saved_round <<- round$iteration
      due_seconds <<- start_seconds + 10 * (get_seconds() - start_seconds)
    }
    FALSE
  }
}

#' @rdname xgb_checkpoint
#' @export
xgb_recover <- function() {
  recovery_state$model %||% abort(
    "model", "There is nothing to recover: the last training call, if any, finished, completed no",
    "round, or was `xgb_cv()`."
  )
}

recovery_state <- new.env(parent = emptyenv())

clear_recovery <- function() {
  recovery_state$model <- NULL
}

# `xgb_model` is a model or the path of one.
read_init_model <- function(xgb_model) {
  if (!is.character(xgb_model)) {
    return(xgb_model)
  }
  if (!is_string(xgb_model) || !nzchar(xgb_model)) {
    abort("param", "`xgb_model` must be a model or one file path, not {format_values(xgb_model)}.")
  }
  read_model(xgb_model, default_format = default_checkpoint_format)
}
