# Objectives and metrics that are R functions of `(preds, dtrain)`.

# The native hooks for the `custom` functions. `get_input(fold, set)` returns the `dmatrix` that a
# function receives and, for a subset of the dataset, its `rows`. Set 0 is the training data.
make_custom_hooks <- function(custom, job, get_input) {
  check_function(custom$objective, "objective", c("preds", "dtrain"))
  check_function(custom$metric, "custom_metric", c("preds", "dtrain"))
  n_outputs <- job$outputs$n_outputs
  get_input <- with_model_labels(get_input, job$outputs)
  shape_preds <- function(values, rows) {
    values <- if (n_outputs > 1) matrix(values, ncol = n_outputs) else values
    if (is.null(rows)) values else take_rows(values, rows)
  }
  list(
    compute_gpairs = function(state) {
      input <- get_input(state$fold, 0)
      preds <- shape_preds(state$values, input$rows)
      gradients <- if (length(preds) > 0) {
        check_gradient_shape(custom$objective(preds, input$dmatrix), preds)
      } else {
        list(numeric(), numeric())
      }
      if (is.null(input$rows)) {
        return(gradients)
      }
      is_selected <- rep(replace(logical(job$datasets[[1]]$n_rows), input$rows, TRUE), n_outputs)
      lapply(gradients, replace, x = numeric(length(is_selected)), list = is_selected)
    },
    check_gpairs = function(gradients) check_gradient_values(gradients, job$datasets[[1]]$n_rows),
    compute_metric = function(state) {
      input <- get_input(state$fold, state$set)
      preds <- shape_preds(state$values, input$rows)
      check_metric_value(custom$metric(preds, input$dmatrix), job$eval_config)
    }
  )
}

# Caches `get_input`, and reorders the label's classes or targets to match the columns of `preds`.
with_model_labels <- function(get_input, outputs) {
  force(get_input)
  cache <- list()
  function(fold, set) {
    key <- paste(fold, set)
    if (is.null(cache[[key]])) {
      input <- get_input(fold, set)
      label <- xgb_info(input$dmatrix, "label")
      if (is.factor(label) && !identical(levels(label), outputs$classes)) {
        xgb_info(input$dmatrix, "label") <- factor(label, outputs$classes)
      } else if (!is.null(colnames(label)) && !is.null(outputs[["targets"]])) {
        xgb_info(input$dmatrix, "label") <- label[, outputs$targets, drop = FALSE]
      }
      cache[[key]] <<- input
    }
    cache[[key]]
  }
}

# Returns the gradients and hessians as two double vectors. Native code validates their values.
check_gradient_shape <- function(result, preds) {
  if (!is.list(result) || is.null(result[["grad"]]) || is.null(result[["hess"]])) {
    abort("input", "`objective` must return `list(grad = , hess = )`, not {format_class(result)}.")
  }
  gradients <- lapply(c("grad", "hess"), function(name) {
    x <- result[[name]]
    has_shape <- length(x) == length(preds) && (is.null(dim(x)) || NROW(x) == NROW(preds))
    if (!(is.numeric(x) || is.logical(x)) || !has_shape) {
      abort(
        "input", "The `{name}` from `objective` must be {NROW(preds)} by {NCOL(preds)} numbers,",
        "like `preds`, not {format_class(x)} in {NROW(x)} row{?s}."
      )
    }
    if (is.double(x) && !is.object(x)) x else as.numeric(x)
  })
  hess <- gradients[[2]]
  if (isTRUE(hess[[1]] == 0) && isTRUE(all(hess == 0) && any(gradients[[1]] != 0))) {
    abort(
      "input", "`objective` returned `hess = 0` for all rows, so leaf values are undefined. For a",
      "loss without curvature, return 1."
    )
  }
  gradients
}

check_gradient_values <- function(gradients, n_rows) {
  for (name in c("grad", "hess")) {
    x <- matrix(gradients[[if (name == "grad") 1 else 2]], n_rows)
    is_invalid <- is.na(x) | abs(x) > limits$magnitude | (name == "hess" & x < 0)
    if (any(is_invalid)) {
      abort(
        "input", "The `{name}` from `objective` must be finite",
        "{if (name == 'hess') 'and 0 or more' else 'numbers'}, but",
        "{format_invalid(is_invalid, x)}. The limit on its magnitude is {limits$magnitude}."
      )
    }
  }
}

# Returns the value, and stores the metric's unique name in the environment `eval_config$custom`.
check_metric_value <- function(result, eval_config) {
  value <- if (is.list(result)) result[["value"]] else result
  name <- (if (is.list(result)) result[["metric"]]) %||% "custom"
  if (!is.numeric(value) || length(value) != 1 || !is.character(name) || length(name) != 1) {
    abort(
      "input", '`custom_metric` must return one number, or `list(metric = "name", value = )`, not',
      "{format_class(result)}."
    )
  }
  if (!is.finite(value)) {
    abort("input", "`custom_metric` must give a finite number, not {format_values(value)}.")
  }
  name <- if (name %in% c("", NA)) "custom" else as_utf8(name)
  builtin_names <- chartr("-", "_", as.character(names(eval_config$metrics)))
  is_duplicate <- chartr("-", "_", name) %in% builtin_names
  eval_config$custom$name <- if (is_duplicate) paste0("custom_", name) else name
  as.numeric(value)
}
