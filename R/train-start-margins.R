# The margins that a continued or updated model starts from. They count against `max_host_memory`,
# so large ones are a dataset's `margin_file` instead of its `base_margin`.

# The native memory plan leaves this fraction of the host budget to R.
max_margin_fraction <- 1 / 32

# Sets `job$spills_start_margins` for the datasets at `indices`. Without a spill directory, large
# margins are charged to the budget.
plan_start_margins <- function(job, indices) {
  row_count <- sum(vapply(job$datasets[indices], `[[`, 0, "n_local_rows"))
  margin_bytes <- 8 * row_count * job$outputs$n_outputs
  is_large <- margin_bytes > max_margin_fraction * job$budget$host
  job$spills_start_margins <- is_large && !is.null(get_spill_directory())
  if (is_large && !job$spills_start_margins) {
    check_host_memory(2 * margin_bytes, job$budget$host)
    job$start_margin_bytes <- margin_bytes
  }
  job
}

# Gives each dataset the margins after `job$first_round` rounds of `model`. Predicting also
# validates the trees.
add_start_margins <- function(job, model, dmatrices, params) {
  indices <- which(vapply(dmatrices, nrow, 0L) > 0)
  job <- plan_start_margins(job, indices)
  args <- name_datasets(dmatrices)
  # A DART grid that recomputes margins adds the earlier trees in the core.
  round_count <- if (isTRUE(job[["recomputes_margins"]])) 0 else job$first_round
  # The dmatrices already hold the values of the terms.
  model$terms <- NULL
  for (index in indices) {
    options <- list(
      rounds = c(0, round_count), transform = FALSE, device = get_predict_device(params),
      nthread = params[["nthread"]], validated = index > 1, arg = args[[index]], warn = FALSE,
      host_limit = job$budget$host
    )
    dmatrix <- get_state(dmatrices[[index]])$shards$local %||% dmatrices[[index]]
    dataset <- job$datasets[[index]]
    if (job$spills_start_margins) {
      dataset <- move_margins_to_file(dataset, model$intercept, job[["quantum"]])
      add_trees_to_file(dataset$margin_file, model, dmatrix, options)
    } else {
      dataset$base_margin <- predict_cached_margins(model, dmatrix, options)
    }
    job$datasets[[index]] <- dataset
  }
  job
}

# A loop of continuations would predict with every earlier tree each time. So the dmatrix caches the
# last margins, and a model that extends the cached one adds only its later rounds to them.
predict_cached_margins <- function(model, dmatrix, options) {
  cache <- get_cache(dmatrix)
  previous <- cache[["start margins"]]
  round_count <- options$rounds[[2]]
  trees <- get_predict_fields(model$trees)
  key <- list(
    model[c("schema", "intercept")], model[["offset_intercept"]], model[["dart"]][["quantum"]],
    count_round_trees(model), get_state(dmatrix)
  )
  is_extension <- identical(previous$key, key) && previous$round_count <= round_count &&
    all(mapply(has_prefix, trees, previous$trees))
  start_margins <- NULL
  if (is_extension) {
    options$rounds[[1]] <- previous$round_count
    start_margins <- matrix(previous$margins, nrow(dmatrix))
    # The cached margins include it.
    model$offset_intercept <- NULL
  }
  margins <- predict_data(model, dmatrix, start_margins, options)
  cache[["start margins"]] <- list(
    key = key, round_count = round_count, trees = trees, margins = margins
  )
  margins
}

has_prefix <- function(values, prefix) {
  length(values) >= length(prefix) && identical(`length<-`(values, length(prefix)), prefix)
}

# The file holds the dataset's `base_margin`, or else `intercept`, laid out [output][row].
move_margins_to_file <- function(dataset, intercept, quantum) {
  dataset$margin_file <- stop_on_failure(.Call(ffi_open_margin_file, list(
    run = new_run_config(1), directory = get_spill_directory(), row_count = dataset$n_local_rows,
    base_margin = dataset[["base_margin"]], intercept = intercept, quantum = quantum %||% 0
  )))
  dataset$base_margin <- NULL
  dataset
}

add_trees_to_file <- function(file, model, dmatrix, options) {
  first_row <- 0
  tree_count <- options$rounds[[2]] * count_round_trees(model)
  options$on_batch <- function(input, base_margin) {
    threads <- choose_threads(options$nthread, 2e-10 * input$n_rows * tree_count)
    stop_on_failure(.Call(ffi_predict_to_file, list(
      run = new_run_config(threads), trees = model$trees, input = input,
      intercept = model$intercept, first_tree = 0, end_tree = tree_count, loss = 0L,
      transform = FALSE, device = -1L, validated = options$validated, file = file,
      first_row = first_row, row_count = nrow(dmatrix), buffer_bytes = options$host_limit / 8
    )))
    first_row <<- first_row + input$n_rows
    NULL
  }
  # The file has the base margins, which predict_data() would copy.
  state <- get_state(dmatrix)
  state$fields["base_margin"] <- list(NULL)
  model$needs_base_margin <- FALSE
  predict_data(model, new_dmatrix(state, get_cache(dmatrix)), NULL, options)
}
