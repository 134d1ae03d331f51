# Callbacks, which run R code between rounds, and parameter schedules.

#' Callbacks and parameter schedules
#'
#' Elements for the `callbacks` of [xgb_train()] and [xgb_cv()]. `xgb_callback()` calls custom
#' functions. `xgb_schedule()` gives parameters a value for each round; the values are computed
#' before training, so they cost no time during it.
#'
#' @param after_round A `function(round)`, called after every `every` rounds. If it returns `TRUE`,
#'   training stops. `round` is an environment with:
#'   * `iteration`: the round, counted from 1 and with those of a model that is being continued.
#'   * `figures`: its row of the evaluation log, as a named vector; in [xgb_cv()], the folds' means.
#'   * `model`: the current model; in [xgb_cv()], a list with each fold's. It is built on first
#'     access, which must be during the call.
#' @param after_training A function of the finished model, or of what [xgb_cv()] returns.
#' @param every Rounds between calls of `after_round`.
#' @param ... Any of `eta`, `gamma`, `lambda`, `alpha`, `max_delta_step`, `min_child_weight` and
#'   `rate_drop`, each as a vector with a value for each round or a function of one round's number.
#'   Rounds count as for `iteration`, so the same schedule continues a model exactly.
#' @return An object of class `xgb_callback`.
#' @seealso [xgb_checkpoint()]
#' @examples
#' d <- xgb_dmatrix(mtcars[-1], label = mtcars$mpg)
#' callbacks <- list(
#'   xgb_schedule(eta = function(round) 0.5 * 0.97^round),
#'   xgb_callback(function(round) round$figures[["train_rmse"]] < 0.5)
#' )
#' xgb_train(list(nthread = 2), d, 100, list(train = d), callbacks = callbacks, verbose = 0)
#' @export
xgb_callback <- function(after_round = NULL, after_training = NULL, every = 1) {
  check_function(after_round, "after_round", "round")
  check_function(after_training, "after_training", "model")
  every <- check_count(every, "every", min_value = 1)
  structure(
    list(after_round = after_round, after_training = after_training, every = every),
    class = "xgb_callback"
  )
}

# Each must be a double in the descriptors of src/rapi/params.c, for sb_apply_schedules().
scheduled_params <- c(
  "eta", "gamma", "lambda", "alpha", "max_delta_step", "min_child_weight", "rate_drop"
)

#' @rdname xgb_callback
#' @export
xgb_schedule <- function(...) {
  schedules <- as_param_list(list(...), "...")
  names(schedules) <- vapply(names(schedules), normalize_alias, "")
  for (name in names(schedules)) {
    schedule <- schedules[[name]]
    if (!name %in% scheduled_params) {
      abort("param", "`{name}` cannot change by round; {format_values(scheduled_params, Inf)} can.")
    }
    if (is.function(schedule)) {
      check_function(schedule, name, "round")
    } else if (!is.numeric(schedule)) {
      abort("param", "`{name}` must be numbers or a function, not {format_class(schedule)}.")
    }
  }
  structure(list(schedules = schedules), class = "xgb_callback")
}

check_callbacks <- function(callbacks) {
  if (inherits(callbacks, "xgb_callback")) {
    return(list(callbacks))
  }
  callbacks <- Filter(Negate(is.null), if (is.list(callbacks)) callbacks else list(callbacks))
  for (callback in callbacks) {
    if (!inherits(callback, "xgb_callback")) {
      abort(
        "param", "`callbacks` must come from `xgb_callback()`, `xgb_schedule()` or",
        "`xgb_checkpoint()`, not {format_class(callback)}."
      )
    }
  }
  callbacks
}

# Each scheduled parameter's values for `nrounds` rounds, which `first_round` rounds precede.
eval_schedules <- function(callbacks, params, first_round, nrounds) {
  schedules <- do.call(c, lapply(unname(callbacks), `[[`, "schedules"))
  if (anyDuplicated(names(schedules))) {
    abort("param", "`{names(schedules)[duplicated(names(schedules))][[1]]}` has two schedules.")
  }
  Map(schedules, names(schedules), f = function(schedule, name) {
    check_schedule(name, params, nrounds)
    rounds <- first_round + seq_len(nrounds)
    if (!is.function(schedule) && length(schedule) < first_round + nrounds) {
      abort(
        "param", "The schedule of `{name}` has {length(schedule)} value{?s}, but training goes up",
        "to round {first_round + nrounds}."
      )
    }
    values <- if (is.function(schedule)) lapply(rounds, schedule) else schedule[rounds]
    if (any(lengths(values) != 1) || !all(vapply(values, is.numeric, NA))) {
      abort("param", "The schedule of `{name}` must give one number for a round.")
    }
    check_numbers(unlist(values), param_table[[name]], name)
  })
}

check_schedule <- function(name, params, nrounds) {
  if (is_inapplicable(name, params)) {
    abort_wrong_booster(name, params)
  }
  if (identical(objectives[[params$objective]]$parameter, name) && !params$custom) {
    abort("param", '`{name}` is part of the loss of "{params$objective}", so it cannot change.')
  }
  if (nrounds > limits$scheduled_rounds) {
    abort("param", "With a schedule, the limit on `nrounds` is {limits$scheduled_rounds}.")
  }
}

# The native hooks `after_round` and `callback_every`. `make_model` takes the current fits.
make_callback_hooks <- function(callbacks, eval_config, make_model) {
  callbacks <- Filter(function(x) !is.null(x[["after_round"]]), callbacks)
  list(
    callback_every = Reduce(find_gcd, lapply(callbacks, `[[`, "every"), 0L),
    after_round = function(state) {
      round <- new.env(parent = emptyenv())
      round$iteration <- state$iteration
      round$figures <- stats::setNames(average_metrics(state$logs), get_log_columns(eval_config))
      delayedAssign("model", assign.env = round, make_model(
        .Call(ffi_get_current_fits, state$trainer) %||%
          abort("model", "A round's `model` can be read only during its callback.")
      ))
      due <- Filter(function(x) state$iteration %% x$every == 0, callbacks)
      any(vapply(due, function(x) isTRUE(x$after_round(round)), NA))
    }
  )
}

find_gcd <- function(a, b) {
  if (b == 0) a else find_gcd(b, a %% b)
}

finish_callbacks <- function(callbacks, result) {
  for (callback in callbacks) {
    if (!is.null(callback[["after_training"]])) callback$after_training(result)
  }
}
