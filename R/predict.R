# Prediction. R's overhead dominates a one-row call, so the common path is kept short.

#' Predict from a boosted model
#'
#' Columns are matched by name and factor levels by label, as [xgb_dmatrix()] describes; columns
#' that the model does not know are ignored. Both devices give the same bits.
#'
#' @param object A model from [xgb_train()].
#' @param newdata A matrix, sparse matrix, data frame, [xgb_dmatrix()] or [xgb_batches()]. A numeric
#'   or sparse vector is one row, or one column if the model has a single feature.
#' @param type What to return:
#'   * `"response"`: what the [objective][xgb_objectives] predicts. For `multi:softmax` that is the
#'     number of the class, from 0.
#'   * `"margin"`: the sum of the trees and the intercept, before the link.
#'   * `"prob"`: probabilities, with a column for each class, also when there are two.
#'   * `"class"`: the most probable class: a factor if the labels were, or else its index from 0.
#'   * `"contrib"`, `"interaction"` and `"leaf"`: SHAP values and leaves; see [xgb_explain].
#' @param rounds The rounds to use: `n` for the first `n`, or a range as `a:b` or `c(a, b)`. By
#'   default all, or those up to the best after early stopping.
#' @param base_margin The margin that each row starts from, instead of the intercept. A model that
#'   was trained with one needs it, here or in `newdata`. One number is recycled, so 0 gives a
#'   count model's rates. A row whose `base_margin` or offset is `NA` is predicted as `NA`, and
#'   `-Inf`, the logarithm of a zero exposure, gives a count of 0.
#' @param device,nthread As in [xgb_params].
#' @param ... Must be empty.
#' @return A vector with a value for each row, or a matrix with a column for each class, target or
#'   quantile.
#' @examples
#' d <- xgb_dmatrix(mtcars[c("mpg", "wt")], label = mtcars$am)
#' model <- xgb_train(list(objective = "binary:logistic", nthread = 2), d, nrounds = 10)
#' predict(model, data.frame(wt = c(2, 4), mpg = c(30, NA)), type = "prob")
#' @export
predict.xgb_model <- function(object, newdata, type = "response", rounds = NULL, base_margin = NULL,
                              device = "auto", nthread = NULL, ...) {
  if (...length() > 0) check_dots_empty(...names(), names(formals()), xgboost_predict_arguments)
  if (missing(newdata)) {
    abort("input", "`newdata` must be given, since a model does not keep its training data.")
  }
  if (is.object(newdata) && !is.data.frame(newdata)) {
    check_row_order(newdata, "predictions")
  }
  cached <- validated_model_cache$prediction
  validated <- !is.null(cached) && identical(object, cached$object)
  model <- if (validated) cached$model else check_model(object, "object")
  check_type(type, model$params$objective)
  is_raw <- type == "margin" || (type == "response" && model$params$objective == "binary:logitraw")
  options <- list(
    rounds = check_rounds(rounds, model), transform = !is_raw && has_sorted_alphas(model$params),
    device = check_device(device), nthread = check_nthread(nthread), validated = validated,
    arg = "newdata", warn = TRUE
  )
  options$coefficients <- if (is_gblinear(model$params)) get_coefs(model, options$rounds)
  if (type %in% explain_types) {
    options$plans <- if (validated) cached$plans
    output <- explain_data(model, newdata, base_margin, type, options)
  } else {
    output <- shape_prediction(predict_data(model, newdata, base_margin, options), model, type)
  }
  # Empty batches never reach the core, so it has not validated the trees.
  if (!validated && length(output) > 0) {
    cache_model(object, model)
  }
  output
}

# Validating a model takes longer than predicting a row, so the last valid one is cached.
# identical() is constant-time for the same object. The next garbage collection clears the cache.
# `plans` is for get_explain_plan().
validated_model_cache <- new.env(parent = emptyenv())

cache_model <- function(object, model) {
  if (is.null(validated_model_cache$prediction)) {
    reg.finalizer(new.env(parent = emptyenv()), clear_model_cache)
  }
  validated_model_cache$prediction <- list(
    object = object, model = model, plans = new.env(parent = emptyenv())
  )
}

clear_model_cache <- function(token) {
  validated_model_cache$prediction <- NULL
}

xgboost_predict_arguments <- c(
  outputmargin = 'type = "margin"', iterationrange = "rounds", ntreelimit = "rounds",
  predleaf = 'type = "leaf"', predcontrib = 'type = "contrib"',
  predinteraction = 'type = "interaction"', missing = "xgb_dmatrix(newdata, missing = )"
)

check_type <- function(type, objective) {
  if (identical(type, "response")) {
    return()
  }
  check_choice(type, c("response", "margin", "prob", "class", explain_types), "type")
  supported_losses <- setdiff(class_losses, if (type == "prob") "hinge")
  if (type %in% c("prob", "class") && !get_loss(objective) %in% supported_losses) {
    abort("param", '`type = "{type}"` needs a model of class probabilities, not "{objective}".')
  }
}

# Returns the range as `c(first - 1, last)`.
check_rounds <- function(rounds, model) {
  if (is.null(rounds)) {
    return(c(0, get_default_rounds(model)))
  }
  n <- length(rounds)
  is_valid <- n > 0 && is_integral(rounds) && all(rounds >= (n > 1) & rounds <= model$nrounds) &&
    (if (n == 2) rounds[[1]] <= rounds[[2]] else all(diff(rounds) == 1))
  if (!is_valid) {
    abort(
      "param", "`rounds` must be a number or a range of rounds within the model's",
      "{model$nrounds}, not {format_values(rounds)}."
    )
  }
  c(if (n == 1) 0 else rounds[[1]] - 1, rounds[[n]])
}

# `options` holds the checked arguments. The result is laid out by output, then row.
predict_data <- function(model, newdata, base_margin, options) {
  if (inherits(newdata, "xgb_batches")) {
    return(with_merged_warnings(predict_batches(model, newdata, base_margin, options), options$arg))
  }
  if (!is.null(model[["terms"]])) {
    newdata <- with_terms(newdata, model, options$arg, base_margin, check_prediction_margin)
  }
  state <- if (inherits(newdata, "xgb_dmatrix")) {
    get_state(newdata, options$arg)
  } else {
    list(frame = as_frame(vector_to_matrix(newdata, model), options$arg), missing = NA)
  }
  base_margin <- base_margin %||% state$fields$base_margin
  margin <- get_base_margin(base_margin, model, state$frame, options$arg)
  if (is.null(state$scan)) {
    input <- encode_frame(state$frame, model$schema, options$arg, state$missing, options$warn)
    return(predict_input(model, input, margin, options))
  }
  limit <- options[["host_limit"]] %||% get_free_memory()
  read <- new_batch_reader(state, model$schema, options$warn, limit)
  sizes <- state$scan$sizes
  predict_batch <- function(i, end) {
    input <- read(i)
    rows <- end - sizes[[i]] + seq_len(sizes[[i]])
    if (sizes[[i]] > 0) predict_input(model, input, take_rows(margin, rows), options)
  }
  parts <- with_merged_warnings(Map(predict_batch, seq_along(sizes), cumsum(sizes)), options$arg)
  concat_predictions(parts, model)
}

# Reads the batches once, and needs no labels.
predict_batches <- function(model, batches, base_margin, options) {
  if (!is.null(base_margin)) {
    abort("input", "With `xgb_batches()`, `base_margin` must be supplied in the batches.")
  }
  parts <- list()
  schema <- add_level_cache(model$schema)
  while (!is.null(batch <- read_batch(batches, i <- length(parts) + 1L))) {
    parts[i] <- list(if (batch$frame$n_rows > 0) {
      if (!is.null(model[["terms"]])) {
        data <- new_dmatrix(c(batch, missing = NA_real_))
        batch <- get_state(with_terms(data, model, name_batch(i), NULL, check_prediction_margin))
      }
      margin <- get_base_margin(batch$fields$base_margin, model, batch$frame, name_batch(i))
      predict_input(model, encode_frame(batch$frame, schema, name_batch(i)), margin, options)
    })
  }
  concat_predictions(parts, model)
}

concat_predictions <- function(parts, model) {
  parts <- lapply(Filter(Negate(is.null), parts), matrix, ncol = length(model$intercept))
  as.numeric(do.call(rbind, parts))
}

get_base_margin <- function(margin, model, frame, arg) {
  margin <- add_offset_intercept(check_base_margin(margin, model, frame, arg), model)
  quantize_values(margin, model[["dart"]][["quantum"]])
}

check_base_margin <- function(margin, model, frame, arg) {
  if (!is.null(margin)) {
    margin <- unwrap_column(margin)
    if (length(margin) == 1 && length(model$intercept) == 1) {
      margin <- rep(margin, frame$n_rows)
    }
    margin <- check_prediction_margin(margin, frame$n_rows)
    return(check_margin_shape(margin, length(model$intercept), sprintf("`%s`", arg), model))
  }
  if (model$needs_base_margin) {
    abort("input", "The model was trained with a `base_margin`, so give one for `{arg}` too.")
  }
}

# Unlike in training, a `base_margin` may be missing or infinite.
check_prediction_margin <- function(margin, row_count) {
  margin <- as_field(margin, "base_margin", row_count)
  if (!isTRUE(max(margin, -min(margin, 0)) <= limits$magnitude)) {
    check_field(replace(margin, !is.finite(margin), 0), "base_margin", row_count)
  }
  margin
}

vector_to_matrix <- function(x, model) {
  if (isS4(x) && methods::is(x, "sparseVector")) {
    column <- methods::as(x, "CsparseMatrix")
    return(if (length(model$schema$kind) == 1) column else Matrix::t(column))
  }
  if (!is.null(dim(x)) || is.object(x) || !(is.numeric(x) || is.logical(x))) {
    return(x)
  }
  if (length(model$schema$kind) == 1 && !any(names(x) %in% model$schema$names)) matrix(x) else t(x)
}

predict_input <- function(model, input, margin, options) {
  if (!is.null(options[["on_batch"]])) {
    return(options$on_batch(input, margin))
  }
  if (!is.finite(sum(margin))) {
    return(predict_with_nonfinite_margin(model, input, margin, options))
  }
  if (is_gblinear(model$params)) {
    return(predict_linear(model, input, margin, options))
  }
  ends <- options$rounds * count_round_trees(model)
  n_rows <- as.numeric(input$n_rows)
  n_read <- min(input$n_columns, length(model$trees$feature) / 2)
  read_seconds <- n_rows * n_read * 0.5e-9
  tree_seconds <- n_rows * (ends[[2]] - ends[[1]]) * 1.5e-9
  threads <- choose_threads(options$nthread, (read_seconds + tree_seconds) / 8)
  run <- new_run_config(threads, if (tree_seconds > 0.1 && interactive()) "Predicting")
  run_on_device(
    options$device,
    cpu_seconds = (read_seconds + tree_seconds) / threads,
    gpu_seconds = 0.01 + 2 * read_seconds / threads + tree_seconds / 100,
    task = function(device) {
      stop_on_failure(.Call(ffi_predict, list(
        run = run, trees = get_active_trees(model, options$rounds), input = input,
        intercept = model$intercept, first_tree = ends[[1]], end_tree = ends[[2]],
        base_margin = margin, loss = get_loss_code(model$params$objective),
        transform = options$transform, device = device, validated = options$validated
      )))
    }
  )
}

# The core receives finite margins only, since devices differ in the NaN payloads that they produce.
# `limits$magnitude` represents infinity: it absorbs the trees' sum and saturates every link.
predict_with_nonfinite_margin <- function(model, input, margin, options) {
  is_missing <- matrix(is.na(margin), input$n_rows)
  clamped <- pmin(pmax(replace(margin, is_missing, 0), -limits$magnitude), limits$magnitude)
  output <- predict_input(model, input, clamped, options)
  loss <- get_loss(model$params$objective)
  if (options$transform && loss %in% log_losses) {
    output[is.infinite(margin)] <- exp(margin[is.infinite(margin)])
  } else {
    is_clamped <- rowSums(as.matrix(is.infinite(margin))) > 0 & abs(output) >= limits$magnitude
    output[is_clamped] <- output[is_clamped] * Inf
  }
  # Softmax and the sorting of quantiles combine the margins of a row.
  if (options$transform && !loss %in% target_losses) {
    is_missing[rowSums(is_missing) > 0, ] <- TRUE
  }
  replace(output, is_missing, NA)
}

shape_prediction <- function(output, model, type) {
  n_outputs <- length(model$intercept)
  if (n_outputs == 1 && (type == "response" || type == "margin")) {
    return(output)
  }
  if (n_outputs > 1 && get_loss(model$params$objective) != "softmax") {
    output <- if (type == "class") as.numeric(output > 0.5) else output
    names <- get_output_names(model)
    return(matrix(output, ncol = n_outputs, dimnames = if (!is.null(names)) list(NULL, names)))
  }
  if (n_outputs == 1) {
    output <- c(1 - output, output)
  }
  n_classes <- max(n_outputs, 2)
  dim(output) <- c(length(output) / n_classes, n_classes)
  classes <- model[["classes"]]
  if (type == "class" || (type == "response" && model$params$objective == "multi:softmax")) {
    best_class <- max.col(output, ties.method = "first")
    if (type != "class" || is.null(classes)) {
      return(best_class - 1)
    }
    return(factor(classes[best_class], classes, ordered = isTRUE(model[["ordered"]])))
  }
  colnames(output) <- classes %||% if (type == "prob") as.character(seq_len(n_classes) - 1L)
  output
}
