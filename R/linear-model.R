# A linear model's `linear` field: the stored `rounds`, and the `path`, an array [term, output,
# round] of the coefficients after each. The first term is the bias, without the model's intercept.

# The number of indicator terms of each feature; 0 if it is numeric.
count_indicators <- function(schema) {
  lengths(schema$levels) * (schema$kind %in% labelled_kinds)
}

has_origin <- function(kind, unit) {
  kind %in% c("date", "time") & !is.na(unit)
}

get_origins <- function(schema, indices) {
  suppressWarnings(as.numeric(schema$unit[indices]))
}

# Includes the bias.
count_terms <- function(schema) {
  1 + sum(pmax(count_indicators(schema), 1))
}

# The terms after the bias. `feature` is an index, and `level` is NA for a numeric feature.
get_linear_terms <- function(schema) {
  counts <- count_indicators(schema)
  feature <- rep(seq_along(counts), pmax(counts, 1))
  name <- get_feature_names(list(schema = schema))
  for (j in which(has_origin(schema$kind, schema$unit))) {
    origin <- get_origins(schema, j)
    origin_time <- if (schema$kind[[j]] == "date") .Date(origin) else .POSIXct(origin, "UTC")
    name[[j]] <- paste(name[[j]], "-", format(origin_time, usetz = schema$kind[[j]] == "time"))
  }
  name <- name[feature]
  is_level <- counts[feature] > 0
  level <- rep(NA_character_, length(feature))
  level[is_level] <- unlist(schema$levels[counts > 0], use.names = FALSE)
  name[is_level] <- paste0(name[is_level], "=", level[is_level])
  list2DF(list(name = make.unique(c(intercept_name, name))[-1], feature = feature, level = level))
}

intercept_name <- "(Intercept)"

as_linear_state <- function(coefficients, nrounds) {
  shape <- c(NROW(coefficients), NCOL(coefficients), 1L)
  list(rounds = as.integer(nrounds), path = array(as.numeric(coefficients), shape))
}

# `model` has valid features.
is_valid_linear <- function(model) {
  linear <- model[["linear"]]
  if (!is.double(linear[["path"]])) {
    return(FALSE)
  }
  shape <- c(count_terms(model$features), length(model[["intercept"]]), length(linear$rounds))
  is_dated <- has_origin(model$features$kind, model$features$unit)
  identical(as.numeric(dim(linear$path)), as.numeric(shape)) &&
    all(is.finite(get_origins(model$features, is_dated))) &&
    isFALSE(is.unsorted(linear$rounds, strictly = TRUE)) &&
    isTRUE(min(linear$rounds, 0) == 0 && max(linear$rounds, 0) == model[["nrounds"]])
}

get_round_coefs <- function(model, round) {
  path <- model$linear$path
  index <- match(round, model$linear$rounds)
  if (is.na(index) && round > 0) {
    abort(
      "param", "The model has no coefficients for round {round}: it was imported with only those",
      "after round {model$linear$rounds[[1]]}."
    )
  }
  coefficients <- matrix(if (is.na(index)) 0 else path[, , index], nrow(path), ncol(path))
  if (!all(is.finite(coefficients))) {
    abort("model", "The model is corrupt: `linear` has a coefficient that is not finite.")
  }
  coefficients
}

# The change of the coefficients over a range of `rounds` from check_rounds().
get_coefs <- function(model, rounds = c(0, get_default_rounds(model))) {
  last <- get_round_coefs(model, rounds[[2]])
  if (rounds[[1]] == 0) last else last - get_round_coefs(model, rounds[[1]])
}

# The `linear` field restricted to a range of `rounds` from check_rounds().
slice_linear <- function(model, rounds) {
  get_round_coefs(model, rounds[[2]])
  linear <- model$linear
  is_kept <- linear$rounds > rounds[[1]] & linear$rounds <= rounds[[2]]
  path <- linear$path[, , is_kept, drop = FALSE]
  if (rounds[[1]] > 0) {
    path <- path - as.vector(get_round_coefs(model, rounds[[1]]))
  }
  list(rounds = linear$rounds[is_kept] - as.integer(rounds[[1]]), path = path)
}

# The `linear` field for a `new` schema that has gained levels, whose coefficients are zero.
relevel_linear <- function(linear, old, new) {
  if (identical(count_indicators(old), count_indicators(new))) {
    return(linear)
  }
  get_keys <- function(schema) {
    terms <- get_linear_terms(schema)
    c("", paste(terms$feature, is.na(terms$level), terms$level))
  }
  origin <- match(get_keys(new), get_keys(old))
  linear$path <- linear$path[origin, , , drop = FALSE]
  linear$path[is.na(origin), , ] <- 0
  linear
}

# Returns a function that native code calls with the `c(feature, row)` of an infinite value.
new_infinity_handler <- function(schema, arg) {
  force(schema)
  force(arg)
  function(position) {
    abort(
      "input", "Column {format_values(schema$names[position[[1]]] %||% position[[1]])} of `{arg}`",
      "is infinite in row {position[[2]]}, which a linear model does not support. Replace the",
      "value, or use trees."
    )
  }
}

# `options$coefficients`, if given, are those of `options$rounds`, extracted once for all batches.
predict_linear <- function(model, input, margin, options, contributes = FALSE) {
  n_rows <- as.numeric(input$n_rows)
  n_values <- if (is.null(input[["p"]])) n_rows * input$n_columns else length(input[["x"]])
  threads <- choose_threads(options$nthread, n_values * length(model$intercept) * 0.5e-9 / 4)
  # Copying a value to a GPU takes longer than multiplying it, so "auto" always selects the CPU.
  run_on_device(options$device, cpu_seconds = 0, gpu_seconds = Inf, task = function(device) {
    stop_on_failure(.Call(ffi_predict_linear, list(
      run = new_run_config(threads),
      coefficients = options[["coefficients"]] %||% get_coefs(model, options$rounds),
      input = input, n_levels = count_indicators(model$schema), intercept = model$intercept,
      base_margin = margin, loss = get_loss_code(model$params$objective),
      transform = !contributes && options$transform, contributes = contributes, device = device,
      on_infinite = new_infinity_handler(model$schema, options$arg)
    )))
  })
}
