# Runs a job in the core, after choosing its device and thread count.

# Returns a list with one fit per fold. `hooks` are from make_train_hooks(), and may include a
# function `save_partial_fits`, which receives the completed rounds if training does not finish.
# If a GPU fails under `device = "auto"`, the second attempt resumes from the first one's `state`.
run_boosting <- function(job, params, nrounds, verbose = FALSE, hooks = list()) {
  state <- NULL
  hook_error <- NULL
  hooks$save_state <- function(saved_state) state <<- saved_state
  on.exit(if (!is.null(state) && !is.null(hooks[["save_partial_fits"]])) {
    hooks$save_partial_fits(state$fits)
  })
  fits <- run_job(job, params, nrounds, verbose, function(args) {
    # A device or memory error in a user's function is not a failure of the training device.
    if (!is.null(hook_error)) stop(hook_error)
    stop_on_failure(withCallingHandlers(
      .Call(ffi_train, c(hooks, args, list(state = state))),
      steadyboost_error = function(condition) hook_error <<- condition
    ))
  })
  state <- NULL
  fits
}

plan_job <- function(job, params, nrounds) {
  run_job(job, params, nrounds, FALSE, function(args) {
    plan <- stop_on_failure(.Call(ffi_plan_memory, args))
    c(as.list(plan), list(device = format_devices(args$device)))
  })
}

# The bytes of the per-row R vectors that training allocates, which count against the host budget.
count_r_bytes <- function(job) {
  fold_weight_bytes <- 16 * as.numeric(job$datasets[[1]]$n_rows) * length(job[["folds"]])
  sum(fold_weight_bytes, job[["start_margin_bytes"]])
}

# The fields of sb_time_estimate in src/backend/time_estimate.h.
estimate_time <- function(job, native_params) {
  training <- job$datasets[[1]]
  as.list(stop_on_failure(.Call(ffi_estimate_time, list(
    run = new_run_config(1), params = native_params, n_rows = training$n_local_rows,
    n_values = job$n_values, iterator = training[["iterator"]],
    n_bins = length(training$cuts$values) + sum(training$cuts$n_levels + 1)
  ))))
}

# Calls `call_core` with the native arguments: once, or twice if a GPU fails under "auto".
run_job <- function(job, params, nrounds, verbose, call_core) {
  native <- encode_params(params, job)
  time <- estimate_time(job, native)
  n_steps <- as.numeric(nrounds) * native$num_parallel_tree * max(length(job[["folds"]]), 1)
  threads <- choose_threads(params[["nthread"]], 2 * time$cpu / time$n_barriers)
  # Coordinate descent is sequential, so it uses one device. A GPU needs rows in every dataset.
  if (native$linear) {
    has_rows <- all(vapply(job$datasets, `[[`, 0L, "n_local_rows") > 0)
    params$device <- if (has_rows) params$device[[1]] else "cpu"
  }
  run <- new_run_config(threads, if (verbose) "Training")
  args <- list(
    run = run, params = native, nrounds = nrounds,
    cuts = job$datasets[[1]]$cuts, datasets = job$datasets, folds = job[["folds"]],
    init_model = c(encode_init_model(job, params), encode_init_linear(job)),
    eval_config = job$eval_config, refresh = job$update, is_distributed = job$is_distributed,
    host_bytes = job$budget$host, device_bytes = job$budget$device, r_bytes = count_r_bytes(job),
    spill_directory = get_spill_directory()
  )
  with_page_directory_advice(run_on_device(
    params$device,
    cpu_seconds = n_steps * time$cpu / threads^(if (time$cpu < 2e-3) 0.4 else 0.7),
    gpu_seconds = time$gpu_setup + n_steps * time$gpu,
    multi_device = TRUE, allow_fallback = !job$is_distributed,
    task = function(device) call_core(c(args, list(device = device)))
  ))
}

# Small weights, such as those that sum to 1, can prevent every split. A constant model is an error
# if weights of mean 1 would allow a split. The test scales the penalties, which is equivalent.
check_weight_scale <- function(fit, job, params, schedules) {
  weight <- job$datasets[[1]]$weight
  has_grown <- fit$nrounds > 0 && !is.null(fit$trees) && !is_update(params)
  has_split <- function(model) any(model[["trees"]]$feature >= 0)
  is_constant <- !has_split(fit) && !has_split(job[["init_model"]])
  if (is.null(weight) || !has_grown || params$custom || !is_constant) {
    return()
  }
  mean_weight <- mean(weight[weight > 0])
  params[names(schedules)] <- lapply(schedules, `[[`, 1)
  scaled <- c("min_child_weight", "lambda", "alpha", "gamma")
  rescaled <- replace(params, scaled, lapply(params[scaled], `*`, mean_weight))
  job$eval_config[c("n_custom", "early_stopping_rounds", "best_round")] <- list(0L)
  if (mean_weight < 1 && any(run_boosting(job, rescaled, 1)[[1]]$trees$feature >= 0)) {
    abort(
      "param", "No split is possible: the weights sum to {signif(sum(weight), 4)}, and",
      "`min_child_weight` ({format_values(params$min_child_weight)}), `lambda`, `alpha` and",
      "`gamma` are on the scale of the weights. Use `weight / mean(weight)`, or lower those",
      "parameters."
    )
  }
}
