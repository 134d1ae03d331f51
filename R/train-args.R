# The arguments that xgb_train() and xgb_cv() share.

# Returns the resolved `params`, and the `custom` objective and metric. Either function may be an
# argument or, as XGBoost allows, an element of `params`.
parse_train_args <- function(params, extra, objective, custom_metric, init_model = NULL) {
  params_list <- c(
    as_param_list(params, "params"), as_param_list(extra, "..."),
    Filter(Negate(is.null), list(objective = objective, custom_metric = custom_metric))
  )
  is_custom <- vapply(params_list, is.function, NA)
  find_function <- function(names, arg) {
    matches <- params_list[is_custom & names(params_list) %in% names]
    if (length(matches) > 1) abort("param", "There is more than one function for `{arg}`.")
    if (length(matches) == 1) matches[[1]]
  }
  metric_names <- c("custom_metric", "feval", "eval_metric")
  check_function(custom_metric, "custom_metric")
  custom <- list(
    objective = find_function("objective", "objective"),
    metric = find_function(metric_names, "custom_metric")
  )
  params_list <- params_list[!(is_custom & names(params_list) %in% c("objective", metric_names))]
  is_custom <- !is.null(custom$objective)
  has_objective <- is_custom || "objective" %in% names(params_list)
  if (isTRUE(init_model[["custom_objective"]]) && !has_objective) {
    abort("param", "`xgb_model` was trained with a function as `objective`. Give it again.")
  }
  params <- resolve_params(params_list, inherited = init_model$params, custom = is_custom)
  warn_ignored_params(params_list, params, init_model$params)
  if (!identical(params$device, "auto")) {
    get_device_ids(params$device)
  }
  list(params = params, custom = custom)
}

with_seed <- function(params) {
  params$seed <- params[["seed"]] %||% as.numeric(sample.int(.Machine$integer.max, 1))
  params
}

# The options that control the round loop and its output.
parse_run_options <- function(nrounds, callbacks, verbose, print_every_n, params) {
  level <- check_count(if (is.logical(verbose)) as.integer(verbose) else verbose, "verbose")
  list(
    nrounds = check_count(nrounds, "nrounds"), callbacks = check_callbacks(callbacks),
    print_every_n = check_count(print_every_n, "print_every_n", min_value = 1),
    verbose = level > 0 && !identical(params[["verbosity"]], 0) && !identical(params[["silent"]], 1)
  )
}

# The R functions and schedules that the native round loop uses, except `save_partial_fits`.
make_train_hooks <- function(job, args, options, get_input, make_model) {
  c(
    make_callback_hooks(options$callbacks, job$eval_config, make_model),
    make_custom_hooks(args$custom, job, get_input),
    list(
      schedules = eval_schedules(options$callbacks, args$params, job$first_round, options$nrounds),
      report = if (options$verbose && length(job$eval_config$sets) > 0) {
        new_round_printer(job$eval_config, options$print_every_n, job$first_round, options$nrounds)
      }
    )
  )
}
