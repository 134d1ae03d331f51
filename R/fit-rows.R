# The rows and weights that xgb_fit() trains on.

# Returns the `data` to train on, with `fields` set and weights of mean 1, and its `rows` in `x`.
select_training_data <- function(x, fields, subset) {
  rows <- subset %||% seq_len(nrow(x))
  if (!is.null(subset)) {
    sizes <- vapply(fields, NROW, 0)
    for (name in names(which(sizes != nrow(x)))) {
      abort("input", "`{name}` has {sizes[[name]]} value{?s}; expected {nrow(x)}, one per row.")
    }
    fields <- lapply(fields, take_rows, rows)
    x <- x[rows, ]
  }
  if (any(dim(x) == 0)) {
    abort("input", "There are no {if (nrow(x) == 0) 'rows' else 'features'} to train on.")
  }
  for (name in names(fields)) xgb_info(x, name) <- fields[[name]]
  weight <- xgb_info(x, "weight")
  # Rounding to float32 removes the low bits, which depend on the scale of the weights.
  weight <- if (!is.null(weight)) as_float32(weight / max(weight))
  if (any(weight == 0) && is.null(get_state(x)$scan)) {
    x <- x[weight > 0, ]
    rows <- rows[weight > 0]
    weight <- weight[weight > 0]
  }
  if (!is.null(weight)) {
    xgb_info(x, "weight") <- if (any(weight != 1)) weight / fit_mean(weight[weight > 0])
  }
  list(data = x, rows = rows)
}

# `data` with the weights of rows with label 1 multiplied by `ratio`, and again a mean of 1.
weight_positive_rows <- function(data, ratio) {
  is_positive <- get_numeric_label(xgb_info(data, "label")) == 1
  weight <- (xgb_info(data, "weight") %||% 1) * ifelse(is_positive, ratio, 1)
  xgb_info(data, "weight") <- weight / fit_mean(weight[weight > 0])
  data
}

# Class indices are 0-based.
get_numeric_label <- function(label) {
  if (is.factor(label)) as.integer(label) - 1 else label
}

# Under these losses, hessians scale with the weighted labels. For small rates or proportions,
# weights of mean 1 would leave them far below `lambda` and `min_child_weight`. So the weights are
# multiplied by a power of two, until a row with a positive label counts as about one event.
scale_rate_weights <- function(data, params) {
  loss <- get_loss(params$objective)
  label <- xgb_info(data, "label")
  if (!loss %in% c("poisson", "tweedie", "logistic") || is.factor(label) || is_gblinear(params)) {
    return(data)
  }
  weight <- xgb_info(data, "weight") %||% rep(1, nrow(data))
  if (loss == "logistic" && min(label) > 0.5) label <- 1 - label
  is_positive <- label * weight > 0
  if (!any(label[is_positive] < 1)) {
    return(data)
  }
  # The count of halvings, without log2(), whose last bits differ between platforms.
  exponent <- sum(fit_mean((label * weight)[is_positive]) <= 2^-(1:300))
  power <- if (loss == "tweedie") 2 - params$tweedie_variance_power else 1
  if (exponent > 0) {
    xgb_info(data, "weight") <- weight * 2^round(exponent * power)
  }
  data
}

# Maps each fold to indices into `rows`, the training rows.
subset_folds <- function(folds, rows) {
  folds <- lapply(folds, function(fold) which(rows %in% fold))
  for (k in which(lengths(folds) %in% c(0, length(rows)))) {
    abort(
      "param", "Fold {k} of `folds` holds {if (length(folds[[k]]) == 0) 'none' else 'all'} of the",
      "rows that are in `subset` and have a positive weight."
    )
  }
  folds
}
