# A job is the core's training input, except for the parameters: the binned datasets with their
# fields, the outputs, the evaluation config, and the initial model to continue or update, if any.

# Labels are checked before the slower binning. A `dry` job has no pages: see allocate_job().
prepare_job <- function(data, evals, params, eval_config, init_model, verbose, dry = FALSE) {
  state <- get_state(data, "data")
  has_rows <- count_global_rows(state) > 0
  if (!has_rows || ncol(data) == 0) {
    abort("input", "`data` has no {if (has_rows) 'columns' else 'rows'} to train on.")
  }
  outputs <- get_job_outputs(state$fields, params, init_model)
  is_data <- vapply(evals, function(x) is_same_dmatrix(x, data), NA)
  others <- evals[!is_data]
  dmatrices <- c(list(data), others)
  fields <- Map(dmatrices, name_datasets(dmatrices), f = function(dmatrix, arg) {
    metrics <- if (arg != "data" || any(is_data)) eval_config$metrics
    fields <- encode_fields(dmatrix, state, outputs, params, metrics, arg)
    replace(fields, "base_margin", list(add_offset_intercept(fields$base_margin, init_model)))
  })
  eval_config$datasets <- cumsum(!is_data) * !is_data
  if (length(evals) > 0) {
    last <- length(evals)
    stopping_set <- fields[[eval_config$datasets[[last]] + 1]]
    description <- sprintf("`%s`", name_eval_set(names(evals)[[last]]))
    check_stopping_set(stopping_set, eval_config, params, description)
  }
  budget <- get_memory_budget(params, dmatrices, outputs$n_outputs)
  make_datasets <- if (is_gblinear(params)) make_linear_datasets else bin_datasets
  options <- list(params = params, budget = budget, verbose = verbose)
  bins <- make_datasets(dmatrices, init_model, options)
  job <- list(
    datasets = Map(c, bins, fields), outputs = outputs, eval_config = eval_config, first_round = 0L,
    needs_base_margin = !is.null(state$fields$base_margin), n_values = count_values(state),
    budget = budget, feature_weights = get_feature_weights(state, bins[[1]]$schema),
    is_distributed = !is.null(state$shards)
  )
  if (is_dart(params)) {
    job[c("quantum", "recomputes_margins")] <- plan_dart_grid(job, params, init_model)
  }
  for (d in seq_along(dmatrices)[job$is_distributed]) {
    rows <- get_local_rows(get_state(dmatrices[[d]]))
    job$datasets[[d]]$base_margin <- take_rows(job$datasets[[d]][["base_margin"]], rows)
  }
  if (dry) {
    return(job)
  }
  job <- allocate_job(job, params)
  if (is.null(init_model)) job else resume_job(init_model, job, dmatrices, params)
}

# Allocates the pages of a dry job. Its `folds`, if any, must be set first.
allocate_job <- function(job, params) {
  if (is_gblinear(params)) {
    return(job)
  }
  job <- fit_pages_to_budget(job, params)
  job$datasets <- lapply(job$datasets, function(dataset) {
    replace(dataset, "storage", list(dataset$make_pages(dataset$on_disk, dataset$page_rows)))
  })
  job
}

get_job_outputs <- function(fields, params, init_model) {
  if (is.null(init_model)) {
    label <- fields$label %||% if (!uses_bounds(params)) abort_no_label(fields, "`data`")
    return(learn_outputs(label, params))
  }
  n_outputs <- length(init_model$intercept)
  list(classes = init_model[["classes"]], targets = init_model[["targets"]], n_outputs = n_outputs)
}

get_feature_weights <- function(state, schema) {
  weights <- state[["feature_weights"]]
  columns <- state$shards$columns %||% state$frame
  if (!is.null(weights)) unname(weights[match_columns(columns, schema, "data") %||% TRUE])
}

name_datasets <- function(dmatrices) {
  c("data", name_eval_set(names(dmatrices)[-1]))
}

# If memory is limited, plans before allocating pages. If the plan does not fit, the pages move to
# disk, and then shrink. An error thus refers to the smallest pages, so the limit it names suffices.
fit_pages_to_budget <- function(job, params) {
  bin_bytes <- sum(vapply(job$datasets, `[[`, 0, "bytes"))
  has_limit <- any(c("max_host_memory", "max_device_memory") %in% names(params))
  plan_fits <- function(job) {
    !is.null(tryCatch(plan_job(job, params, 1), steadyboost_error_memory = function(e) NULL))
  }
  if (!has_limit && bin_bytes <= job$budget$host / 20 || plan_fits(job)) {
    return(job)
  }
  job$datasets <- lapply(job$datasets, replace, "on_disk", !is.null(get_spill_directory()))
  if (!plan_fits(job)) {
    job$datasets <- lapply(job$datasets, function(dataset) {
      dataset$page_rows <- get_tuning("page_rows") %||% min(dataset$page_rows, 256)
      replace(dataset, "bytes", count_binned_bytes(dataset))
    })
    plan_job(job, params, 1)
  }
  job
}

# The first dataset is the training data, and the others use its schema and cuts. `options` holds
# `params`, `budget` and `verbose`.
bin_datasets <- function(dmatrices, init_model, options) {
  schema <- get_schema(dmatrices[[1]])
  if (!is.null(init_model)) {
    schema <- extend_schema(init_model$schema, schema, get_state(dmatrices[[1]]))
  }
  cuts <- if (is_update(options$params)) get_model_cuts(init_model, schema)
  args <- name_datasets(dmatrices)
  bins <- list()
  for (d in seq_along(dmatrices)) {
    bins[[d]] <- bin_data(dmatrices[[d]], args[[d]], schema, cuts, options)
    # DART also evaluates the earlier trees on the binned rows.
    if (d == 1 && !is.null(init_model) && is_dart(options$params)) {
      cuts <- get_model_cuts(init_model, schema, bins[[1]]$cuts)
      if (!identical(cuts, bins[[1]]$cuts)) {
        bins[[1]] <- bin_data(dmatrices[[1]], "data", schema, cuts, options)
      }
    }
    cuts <- bins[[1]]$cuts
    options$budget$host <- options$budget$host - if (bins[[d]]$on_disk) 0 else bins[[d]]$bytes
  }
  bins
}

# Deserialized dmatrices have no address, so only their caches distinguish them.
is_same_dmatrix <- function(a, b) {
  identical(a, b) && identical(get_cache(a), get_cache(b))
}

encode_fields <- function(dmatrix, training, outputs, params, metrics, arg) {
  fields <- get_state(dmatrix, arg)$fields
  data_name <- sprintf("`%s`", arg)
  if (is.null(fields$base_margin) && !is.null(training$fields$base_margin)) {
    abort("input", "`data` has a `base_margin`, so {data_name} needs one too.")
  }
  check_nonzero_weight(fields$weight)
  label <- encode_label(fields, outputs, params, metrics, data_name)
  is_training <- arg == "data" && !params$custom
  needs_events <- is_training && params$objective == "survival:cox"
  if (needs_events && !any(label > 0 & (fields$weight %||% 1) > 0)) {
    abort("input", "`data` has no event: every time is censored.")
  }
  by_query <- c(
    params$objective[is_training && get_loss(params$objective) %in% rank_losses],
    names(Filter(function(metric) metric$by_query, metrics))
  )
  if (length(by_query) > 0 && outputs$n_outputs > 1) {
    abort("param", 'The metric "{by_query[[1]]}" needs a model with one output.')
  }
  if (length(by_query) > 0) {
    check_local_queries(get_state(dmatrix), data_name)
  }
  list(
    label = label,
    group_start = if (length(by_query) > 0) find_query_starts(fields, by_query[[1]], data_name),
    weight = fields$weight,
    base_margin = check_margin_shape(fields$base_margin, outputs$n_outputs, data_name, outputs)
  )
}
