# Prediction types that explain a model: each row's leaves, and its SHAP values.

# In the order of sb_explain_kind in src/model/explain.h.
explain_types <- c("leaf", "contrib", "interaction")

#' Explain predictions
#'
#' Three types of [predict()][predict.xgb_model] explain a model's predictions. They take the same
#' data and arguments as the others, and both devices give the same bits.
#'
#' @section Contributions:
#' `type = "contrib"` gives SHAP values: a matrix with a column for each feature, and a last column,
#' `"(Intercept)"`, for the margin that is expected when no feature is known. Each row adds up to
#' the prediction with `type = "margin"`. A model with several outputs gives an array of rows,
#' features and outputs. Rows have the names that `newdata` gives them.
#'
#' The values are those of path-dependent TreeSHAP, as in XGBoost: at a split on an unknown feature,
#' a row follows both branches in proportion to their cover, or equally if neither has any. They are
#' exact at any depth, up to rounding of about 1e-12 times the largest leaf. A factor has one
#' column, whatever its levels.
#'
#' For the shapviz package, pass the feature columns and the baseline separately:
#' `shapviz(s[, -ncol(s), drop = FALSE], X = newdata, baseline = s[1, ncol(s)])`. With several
#' outputs, take one first, as in `s[, , "setosa"]`.
#'
#' @section Interactions:
#' `type = "interaction"` splits each contribution further, into an array of rows, features and
#' features, and then outputs if there are several. A pair's effect is shared equally between its
#' two entries, and the diagonal holds each feature's main effect. Summing over either dimension of
#' features gives the contributions.
#'
#' The result takes `8 * rows * (features + 1)^2` bytes for each output. If that exceeds the free
#' memory, the call fails before any computation.
#'
#' @section Leaves:
#' `type = "leaf"` gives an integer matrix with a column for each tree, which holds the `node` of
#' [xgb_trees()] that the row ends in. It needs no `base_margin`.
#'
#' @seealso [xgb_plot_beeswarm()] draws contributions, and [xgb_importance()] needs no data.
#' @examples
#' model <- xgb_train(list(nthread = 2), xgb_dmatrix(iris[-1], iris[[1]]), nrounds = 20)
#' flowers <- iris[c(1, 51, 101), ]
#' contributions <- predict(model, flowers, type = "contrib")
#' contributions
#' all.equal(unname(rowSums(contributions)), predict(model, flowers))
#' predict(model, flowers, type = "interaction")[1, , ]
#' predict(model, flowers, type = "leaf", rounds = 5)
#' @name xgb_explain
NULL

# `options` is as for predict_data(), which reads `newdata` and passes each batch to `on_batch`.
explain_data <- function(model, newdata, base_margin, type, options) {
  if (type == "leaf") {
    check_tree_model(model, '`type = "leaf"`')
    model$needs_base_margin <- FALSE
  }
  # Formatting the names of many unnamed features takes longer than explaining a row.
  cached <- options[["plans"]][[type]]
  dim_names <- (if (type != "leaf") cached$dim_names) %||%
    get_explain_dimnames(model, type, options$rounds)
  if (inherits(newdata, "xgb_dmatrix")) {
    check_explain_memory(nrow(newdata), dim_names, type)
  }
  parts <- list()
  n_rows <- 0
  options$on_batch <- function(input, margin) {
    n_rows <<- n_rows + input$n_rows
    # Concatenating batches allocates the full result a second time.
    check_explain_memory(n_rows, dim_names, type, extra_rows = input$n_rows * (length(parts) > 0))
    part <- explain_input(model, input, margin, type, options, dim_names, get_row_names(newdata))
    parts[[length(parts) + 1]] <<- part
    NULL
  }
  predict_data(model, newdata, base_margin, options)
  if (length(parts) == 1) parts[[1]] else concat_explanations(parts, n_rows, dim_names, type)
}

check_tree_model <- function(model, description) {
  if (is_gblinear(model$params)) {
    abort("param", "{description} needs a model of trees, and this one is linear. See `coef()`.")
  }
}

get_feature_names <- function(model) {
  model$schema$names %||% sprintf("V%d", seq_along(model$schema$kind))
}

# The indices, from 1, of the trees in a range from check_rounds().
get_tree_ids <- function(model, rounds) {
  ends <- as.integer(rounds * count_round_trees(model))
  ends[[1]] + seq_len(ends[[2]] - ends[[1]])
}

# The names along each dimension except the rows.
get_explain_dimnames <- function(model, type, rounds) {
  if (type == "leaf") {
    return(list(as.character(get_tree_ids(model, rounds))))
  }
  features <- list(c(get_feature_names(model), intercept_name))
  outputs <- if (length(model$intercept) > 1) list(get_output_labels(model))
  c(features, if (type == "interaction") features, outputs)
}

get_row_names <- function(data) {
  if (is.data.frame(data)) {
    if (.row_names_info(data) > 0) row.names(data)
  } else if (is.matrix(data) || isS4(data)) {
    rownames(data)
  }
}

# In addition to the result, the core allocates up to one row for its sums.
check_explain_memory <- function(n_rows, dim_names, type, extra_rows = 0) {
  row_bytes <- prod(lengths(dim_names)) * if (type == "leaf") 4 else 8
  bytes <- (n_rows + extra_rows + (n_rows > 0)) * row_bytes
  if (bytes < 2^24 || bytes < get_free_memory()) {
    return()
  }
  gc()
  if (bytes >= get_free_memory()) {
    abort(
      "memory", '`type = "{type}"` needs {signif(bytes / 1e9, 3)} GB for {n_rows} row{?s} of',
      "{paste(lengths(dim_names), collapse = ' x ')} values, and only",
      "{signif(get_free_memory() / 1e9, 3)} GB are free. Pass fewer rows at a time."
    )
  }
}

concat_explanations <- function(parts, n_rows, dim_names, type) {
  result <- matrix(if (type == "leaf") 0L else 0, n_rows, prod(lengths(dim_names)))
  end <- 0
  for (part in parts) {
    result[end + seq_len(nrow(part)), ] <- part
    end <- end + nrow(part)
  }
  dim(result) <- c(n_rows, lengths(dim_names))
  dimnames(result) <- c(list(NULL), dim_names)
  result
}

# The native call sets the dimensions of its result, since R would copy it to do so.
explain_input <- function(model, input, margin, type, options, dim_names, rows = NULL) {
  dim <- as.integer(c(input$n_rows, lengths(dim_names)))
  dimnames <- c(list(rows), dim_names)
  if (is_gblinear(model$params)) {
    values <- predict_linear(model, input, margin, options, contributes = TRUE)
    return(array(if (type == "contrib") values else embed_diagonal(values, dim), dim, dimnames))
  }
  trees <- get_active_trees(model, options$rounds)
  ends <- options$rounds * count_round_trees(model)
  seconds <- estimate_explain_time(model, trees, ends, input, type)
  threads <- choose_threads(options$nthread, (seconds$transfer + seconds$traversal) / 8)
  run <- new_run_config(threads, if (seconds$traversal > 0.1 && interactive()) "Explaining")
  args <- list(
    run = run, kind = match(type, explain_types) - 1L, trees = trees, input = input,
    intercept = model$intercept, first_tree = ends[[1]], end_tree = ends[[2]], base_margin = margin
  )
  plan <- get_explain_plan(options[["plans"]], type, args, dim_names)
  run_on_device(
    options$device,
    cpu_seconds = (seconds$transfer + seconds$traversal) / threads,
    gpu_seconds = 0.01 + 1.5 * seconds$transfer / threads + seconds$traversal / 100,
    task = function(device) {
      stop_on_failure(.Call(
        ffi_explain, c(args, list(plan = plan, device = device, dim = dim, dimnames = dimnames))
      ))
    }
  )
}

# Planning takes longer than explaining a few rows, so from a cached model's second call on, `plans`
# keeps the last plan of each type. Returns NULL if the core should plan for this call alone.
get_explain_plan <- function(plans, type, args, dim_names) {
  if (is.null(plans)) {
    return(NULL)
  }
  tree_range <- c(args$first_tree, args$end_tree)
  if (identical(plans[[type]]$tree_range, tree_range)) {
    return(plans[[type]]$plan)
  }
  if (args$input$n_rows == 0 || args$input$n_rows > max_cached_plan_rows[[type]]) {
    return(NULL)
  }
  plan <- stop_on_failure(.Call(ffi_plan_explanation, args))
  plans[[type]] <- list(tree_range = tree_range, plan = plan, dim_names = dim_names)
  plan
}

# With more rows, planning is a small fraction of the call, and its memory is not worth keeping.
max_cached_plan_rows <- c(leaf = 1e5, contrib = 1000, interaction = 1000)

# Approximate seconds on one thread for reading and writing rows, and for traversing the trees.
estimate_explain_time <- function(model, trees, ends, input, type) {
  n_rows <- as.numeric(input$n_rows)
  n_trees <- ends[[2]] - ends[[1]]
  if (type == "leaf") {
    transfer <- n_rows * (n_trees + input$n_columns) * 0.5e-9
    return(list(transfer = transfer, traversal = n_rows * n_trees * 1.5e-9))
  }
  tree_nodes <- length(trees$feature) / max(length(trees$start) - 1, 1)
  depth <- log2(tree_nodes + 1)
  width <- (input$n_columns + 1)^(1 + (type == "interaction"))
  list(
    transfer = n_rows * width * length(model$intercept) * 1.5e-9,
    traversal = n_rows * n_trees * tree_nodes * depth * if (type == "contrib") 0.1e-9 else 0.3e-9
  )
}

# The interaction values of an additive model: its contributions on the diagonal.
embed_diagonal <- function(contributions, dim) {
  width <- dim[[2]]
  values <- array(0, c(dim[[1]], width^2, prod(dim[-(1:3)])))
  values[, seq(1, width^2, by = width + 1), ] <- contributions
  values
}
