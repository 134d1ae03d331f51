# The linear booster's parameters, datasets and coefficient path.

# In the order of sb_selector in src/common/params.h.
feature_selectors <- c("cyclic", "shuffle", "random", "greedy", "thrifty")

is_gblinear <- function(params) {
  identical(params[["booster"]], "gblinear")
}

list_linear_params <- function() {
  list(
    feature_selector = define_choice(
      paste(
        'The order of the terms in a round: as given (`"cyclic"`, the default), shuffled, drawn',
        'with replacement, always the one with the largest step (`"greedy"`), or sorted by step',
        'size once per round (`"thrifty"`). See [xgb_linear].'
      ),
      feature_selectors
    ),
    top_k = define_integer('Steps per `"greedy"` or `"thrifty"` round; by default or if 0, all.'),
    tolerance = define_number(
      "Stop after a round in which no coefficient changed by more; by default, or if 0, never."
    )
  )
}

# The first of `dmatrices` is the training data, and the others use its schema.
make_linear_datasets <- function(dmatrices, init_model, options) {
  training <- dmatrices[[1]]
  host_bytes <- options$budget$host
  if (any(xgb_info(training, "feature_weights") == 0)) {
    abort("param", "The linear booster uses every feature, but one of `feature_weights` is 0.")
  }
  schema <- set_date_origins(get_schema(training), training, host_bytes)
  if (!is.null(init_model)) {
    schema <- extend_schema(init_model$schema, schema, get_state(training))
  }
  unname(Map(dmatrices, name_datasets(dmatrices), f = function(dmatrix, arg) {
    state <- get_state(dmatrix)
    seconds <- count_values(state) * seconds_per_value / 4
    threads <- choose_threads(options$params[["nthread"]], seconds)
    iterator <- as_batch_iterator(state, schema, arg, arg != "data", threads, host_bytes)
    iterator$n_levels <- count_indicators(schema)
    c(get_row_layout(state), list(
      schema = schema, iterator = iterator, is_persistent = is.null(state$scan),
      on_infinite = new_infinity_handler(schema, arg)
    ))
  }))
}

# A date counted from 1970 converges very slowly. Its origin is therefore the middle of its range in
# the rows of positive weight, which the schema stores as `unit`.
set_date_origins <- function(schema, dmatrix, host_bytes) {
  columns <- which(schema$kind %in% c("date", "time"))
  if (length(columns) == 0) {
    return(schema)
  }
  schema$unit[columns] <- get_cached(dmatrix, "origins", TRUE, function() {
    state <- get_state(dmatrix)
    iterator <- as_batch_iterator(state, schema, "data", FALSE, 1, host_bytes)
    bounds <- find_column_ranges(state, iterator, columns)
    bounds <- Reduce(pmax, if (is.null(state$shards)) list(bounds) else allgather_values(bounds))
    middle <- bounds[2, ] / 2 - bounds[1, ] / 2
    ifelse(is.finite(bounds[1, ]), sprintf("%.0f", middle), NA_character_)
  })
  schema
}

# For each of `columns`, `c(-min, max)` of its finite values in the local rows of positive weight.
find_column_ranges <- function(state, iterator, columns) {
  bounds <- matrix(-Inf, 2, length(columns))
  offset <- get_row_offset(state)
  for (i in seq_len(iterator$n_batches)) {
    batch <- iterator$read(i)
    has_weight <- (state$fields$weight[offset + seq_len(batch$n_rows)] %||% 1) > 0
    offset <- offset + batch$n_rows
    for (j in seq_along(columns)[batch$n_rows > 0]) {
      x <- as.numeric(batch$columns[[columns[[j]]]])
      x <- x[has_weight & is.finite(x)]
      bounds[, j] <- c(max(-x, bounds[1, j]), max(x, bounds[2, j]))
    }
  }
  bounds
}

# The initial model's `linear` field, recoded to the job's terms. NULL if there is none.
get_init_linear <- function(job) {
  model <- job[["init_model"]]
  if (!is.null(model[["linear"]])) {
    relevel_linear(model$linear, model$schema, job$datasets[[1]]$schema)
  }
}

# The coefficients to start from, and the path that ends in them, from which rounds extrapolate.
encode_init_linear <- function(job) {
  linear <- get_init_linear(job)
  if (!is.null(linear)) {
    coefficients <- get_round_coefs(list(linear = linear), job$init_model$nrounds)
    list(coefficients = coefficients, path = linear$path)
  }
}

# The model's `linear` field. `fit$linear` holds the coefficients after each of `fit$nrounds`.
make_linear_state <- function(fit, job) {
  earlier <- get_init_linear(job)
  rounds <- c(earlier$rounds, as.integer(job$first_round) + seq_len(fit$nrounds))
  path <- if (is.null(earlier)) fit$linear else c(earlier$path, fit$linear)
  n_terms <- count_terms(job$datasets[[1]]$schema)
  dim(path) <- c(n_terms, job$outputs$n_outputs, length(rounds))
  list(rounds = rounds, path = path)
}
