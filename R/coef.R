# The coefficients of a linear model, their path over rounds, and the linear booster's help page.

#' The linear booster
#'
#' With `booster = "gblinear"`, [xgb_train()] fits a linear model by elastic-net coordinate descent,
#' for any objective. A round computes the gradients once, updates the bias, and then updates one
#' term at a time by `eta` times its Newton step. The result is bit-identical on the CPU and a GPU,
#' with any number of threads, and from dense or sparse data. The updaters `"coord_descent"`,
#' `"gpu_coord_descent"` and `"shotgun"` all select this method.
#'
#' @section Terms:
#' A number is one term. A factor, ordered or not, has an indicator for every level, named as in
#' `Species=setosa`; no level is dropped, so without a penalty only their differences are
#' determined. A missing value or an unseen level contributes zero, and an infinite value is an
#' error.
#'
#' Numbers are not standardised. Without penalties their scales do not matter, but their centres do:
#' a column whose mean is large relative to its standard deviation, such as a year, converges very
#' slowly. Centre it first. A date or date-time counts days or seconds from the middle of its
#' training range, which its term's name shows, as in `day - 2024-05-30`.
#'
#' @section Penalties:
#' The model minimises the weighted mean loss, plus `alpha * sum(abs(b))`, plus
#' `lambda / 2 * sum(b^2)`, where `b` leaves out the intercept. The loss of `"reg:squarederror"` is
#' half the squared error. By default `lambda` and `alpha` are 0, and `eta` is 0.5. Under an `eta`
#' below 1, a coefficient that `alpha` removes shrinks each round: at 0.5 it is exactly zero after
#' some 50.
#'
#' `glmnet::glmnet(x, y, family, lambda = L, alpha = A, standardize = FALSE)` is the same model as
#' `alpha = L * A` and `lambda = L * (1 - A)`. For its `"gaussian"` family, glmnet also scales `y`:
#' divide `lambda` by `sqrt(mean((y - mean(y))^2))`.
#'
#' @section Order and stopping:
#' `feature_selector` sets the order of the terms. `"greedy"` reads all the data before each step,
#' so give it a `top_k`. It and `"thrifty"` compare changes to the coefficients, so they suit
#' columns on one scale.
#'
#' `tolerance` ends training after a round in which no coefficient changed by more. So that a column
#' of large values does not stop early, its change is first multiplied by its maximum absolute
#' value, rounded down to a power of two.
#'
#' With a `tolerance`, cyclic rounds also converge faster, and so differ from those without one. The
#' bias is updated between uncentred columns, which approximates centring them. Every sixth round
#' starts from an extrapolation of the previous six, if that shortens its step; custom, Cox and
#' ranking objectives do not extrapolate. If `alpha` removes most terms, the other five rounds skip
#' those, but the round that ends training visits every term. An extrapolation can pass the round
#' that early stopping would select, so omit `tolerance` to regularise by stopping early.
#'
#' @section Memory:
#' Columns of doubles in memory are read in place. Others, and batches, are copied; past
#' `max_host_memory` the copy goes to a file. Columns past `max_device_memory` pass through the GPU
#' a block at a time. The model keeps every round's coefficients, at 8 bytes each.
#'
#' @section Differences from XGBoost:
#' Without a `tolerance`, cyclic rounds are those of XGBoost's `"coord_descent"`, with two
#' exceptions. XGBoost skips a term whose hessians sum to under 1e-5, so it ignores columns on a
#' small scale; and it starts every class from the first one's intercept.
#' Where an [objective][xgb_objectives] has other steps
#' or another intercept than XGBoost's, the rounds differ too.
#'
#' @seealso [coef.xgb_model()], [xgb_params]
#' @examples
#' x <- scale(mtcars[c("wt", "hp")])
#' params <- list(booster = "gblinear", eta = 1, tolerance = 1e-10, nthread = 2)
#' model <- xgb_train(params, xgb_dmatrix(x, label = mtcars$mpg), nrounds = 1000)
#' rbind(coef(model), coef(lm(mtcars$mpg ~ x)))
#' @name xgb_linear
NULL

#' Coefficients of a linear model
#'
#' `coef()` gives the coefficients of a model from the [linear booster][xgb_linear], on the scale of
#' the margin. `xgb_coef_path()` gives them after every round, and `xgb_plot_path()` draws that.
#'
#' The first is the total intercept: the initial estimate plus the learned bias. A model that was
#' trained with a `base_margin` has only the bias, plus any `offset_intercept` from [xgb_fit()].
#'
#' @param object,model A model from [xgb_train()] with `booster = "gblinear"`.
#' @param rounds As in [predict()][predict.xgb_model]. For a range, the coefficients are what those
#'   rounds added.
#' @param terms The terms to give or draw, by name or by position in `coef()`. By default
#'   `xgb_coef_path()` gives all, and `xgb_plot_path()` draws the `top` largest.
#' @param top How many terms to draw, without the intercept.
#' @param ... Must be empty.
#' @return `coef()`: a named vector, or with several classes or targets a matrix with a column for
#'   each.
#'
#'   `xgb_coef_path()`: a data frame of `round` (from 0), `term`, `output` if there are several, and
#'   `coefficient`. It has every round, also those after the best. An imported model has only its
#'   last.
#'
#'   `xgb_plot_path()`: a ggplot2 plot, with a panel for each output and a dashed line at the best
#'   round.
#'
#'   [xgb_importance()] lists the terms by the size of their coefficients, as `feature`, `output` if
#'   there are several, and `weight`. Sizes compare only between columns on one scale.
#' @examples
#' d <- xgb_dmatrix(scale(mtcars[-1]), label = mtcars$mpg)
#' model <- xgb_train(list(booster = "gblinear", alpha = 0.3, nthread = 2), d, nrounds = 80)
#' coef(model)
#' head(xgb_coef_path(model, terms = "wt"))
#' if (requireNamespace("ggplot2", quietly = TRUE)) xgb_plot_path(model)
#' @importFrom stats coef
#' @export
coef.xgb_model <- function(object, rounds = NULL, ...) {
  if (...length() > 0) check_dots_empty(...names(), names(formals()))
  model <- check_linear_model(object, "object")
  coefficients <- get_coefs(model, check_rounds(rounds, model))
  coefficients[1, ] <- coefficients[1, ] + get_base_intercept(model)
  if (ncol(coefficients) == 1) {
    return(stats::setNames(coefficients[, 1], get_term_names(model)))
  }
  dimnames(coefficients) <- list(get_term_names(model), get_output_labels(model))
  coefficients
}

check_linear_model <- function(model, arg) {
  model <- check_model(model, arg)
  if (!is_gblinear(model$params)) {
    abort(
      "model", '`{arg}` is a tree model, but coefficients require `booster = "gblinear"`. See',
      "`xgb_importance()`."
    )
  }
  model
}

get_base_intercept <- function(model) {
  model[["offset_intercept"]] %||% (model$intercept * !model$needs_base_margin)
}

get_term_names <- function(model) {
  c(intercept_name, get_linear_terms(model$schema)$name)
}

#' @rdname coef.xgb_model
#' @export
xgb_coef_path <- function(model, terms = NULL) {
  model <- check_linear_model(model, "model")
  tabulate_path(model, select_labels(terms, get_term_names(model), "terms"))
}

# `indices` select terms, where 1 is the intercept.
tabulate_path <- function(model, indices) {
  rounds <- model$linear$rounds
  path <- model$linear$path[indices, , , drop = FALSE]
  if (model$nrounds == length(rounds)) {
    rounds <- c(0L, rounds)
    dims <- c(dim(path)[1:2], length(rounds))
    path <- array(c(numeric(length(indices) * ncol(path)), path), dims)
  }
  path[indices == 1, , ] <- path[indices == 1, , ] + get_base_intercept(model)
  outputs <- if (ncol(path) > 1) get_output_labels(model)
  list2DF(Filter(Negate(is.null), list(
    round = rep(rounds, each = length(indices) * ncol(path)),
    term = rep_len(get_term_names(model)[indices], length(path)),
    output = rep(rep(outputs, each = length(indices)), length(rounds)),
    coefficient = as.vector(path)
  )))
}

#' @rdname coef.xgb_model
#' @export
xgb_plot_path <- function(model, terms = NULL, top = 10) {
  model <- check_linear_model(model, "model")
  top <- check_count(top, "top", 1)
  require_ggplot2()
  names <- get_term_names(model)
  magnitudes <- do.call(pmax, asplit(abs(get_coefs(model)), 2))
  indices <- select_labels(terms %||% names, names, "terms")
  if (is.null(terms)) indices <- utils::head(order(-magnitudes[-1]) + 1, top)
  table <- tabulate_path(model, indices)
  table$term <- factor(table$term, names[indices])
  table$output <- if (!is.null(table[["output"]])) as_factor_inorder(table$output)
  # A qualitative palette, since neighbouring hues are hard to distinguish in thin lines.
  n <- length(indices)
  colours <- grDevices::palette.colors(min(n, 10), "Tableau 10")
  if (n > 10) colours <- grDevices::hcl.colors(n, "Dark 3")
  new_plot(table, ggplot2::aes(.data$round, .data$coefficient, colour = .data$term)) +
    ggplot2::geom_hline(yintercept = 0, colour = "grey60") +
    ggplot2::geom_vline(xintercept = as.numeric(model[["best_iteration"]]), linetype = "dashed") +
    (if (length(unique(table$round)) > 1) ggplot2::geom_line() else ggplot2::geom_point()) +
    facet_by_output(table) +
    ggplot2::scale_colour_manual(values = unname(colours)) +
    ggplot2::scale_x_continuous(breaks = function(limits) unique(round(pretty(limits)))) +
    ggplot2::labs(
      x = "Round", y = "Coefficient", colour = NULL,
      subtitle = if (is.null(terms) && n < length(names) - 1) {
        format_message("The {n} largest of {length(names) - 1} terms")
      }
    )
}

get_linear_importance <- function(model, rounds) {
  weights <- get_coefs(model, rounds)[-1, , drop = FALSE]
  table <- list(
    feature = rep(get_linear_terms(model$schema)$name, ncol(weights)),
    output = if (ncol(weights) > 1) rep(get_output_labels(model), each = nrow(weights)),
    weight = as.vector(weights)
  )
  list2DF(lapply(Filter(Negate(is.null), table), `[`, order(col(weights), -abs(weights))))
}
