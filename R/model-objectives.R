# The table of objectives, and the outputs of their models.

# `loss` names a row of SB_LOSSES in src/math/loss.h. `metric` is the default metric, `labels` a
# name in `label_rules`, and `parameter` the training parameter for sb_loss_params.parameter.
new_objective <- function(loss, metric, labels = NULL, parameter = NULL) {
  list(loss = loss, metric = metric, labels = labels, parameter = parameter)
}

objectives <- list(
  "reg:squarederror" = new_objective("squared_error", "rmse"),
  "reg:squaredlogerror" = new_objective("squared_log", "rmsle", "above_minus_one"),
  "reg:pseudohubererror" = new_objective("pseudo_huber", "mphe", parameter = "huber_slope"),
  "reg:absoluteerror" = new_objective("absolute", "mae"),
  "reg:quantileerror" = new_objective("quantile", "quantile", parameter = "quantile_alpha"),
  "reg:expectileerror" = new_objective("expectile", "expectile", parameter = "expectile_alpha"),
  "reg:logistic" = new_objective("logistic", "rmse", "probability"),
  "reg:gamma" = new_objective("gamma", "gamma-deviance", "positive"),
  "reg:tweedie" =
    new_objective("tweedie", "tweedie-nloglik", "nonnegative", "tweedie_variance_power"),
  "count:poisson" = new_objective("poisson", "poisson-nloglik", "nonnegative", "max_delta_step"),
  "binary:logistic" = new_objective("logistic", "logloss", "probability"),
  "binary:logitraw" = new_objective("logistic", "logloss", "probability"),
  "binary:hinge" = new_objective("hinge", "error", "binary"),
  "multi:softprob" = new_objective("softmax", "mlogloss"),
  "multi:softmax" = new_objective("softmax", "mlogloss"),
  "rank:pairwise" = new_objective("rank_pairwise", "ndcg", "nonnegative"),
  "rank:ndcg" = new_objective("rank_ndcg", "ndcg", "relevance"),
  "rank:map" = new_objective("rank_map", "map", "binary"),
  "survival:cox" = new_objective("cox", "cox-nloglik"),
  "survival:aft" = new_objective("aft", "aft-nloglik", parameter = "aft_loss_distribution_scale")
)

# The core's tables are read on first use, because the DLL is not loaded when the package is built.
delayedAssign("loss_table", lapply(.Call(ffi_get_loss_table), tolower))
delayedAssign("losses", sub("^sb_", "", loss_table$id))
delayedAssign("class_losses", losses[loss_table$link %in% c("logit", "softmax", "step")])
delayedAssign("log_losses", losses[loss_table$link == "log"])
delayedAssign("rank_losses", losses[loss_table$is_ranking == "true"])
delayedAssign("target_losses", losses[loss_table$outputs == "targets"])

get_loss <- function(objective) objectives[[objective]]$loss

get_loss_code <- function(objective) match(get_loss(objective), losses) - 1L

# The quantiles or expectiles that a model predicts, if any.
get_alphas <- function(params) {
  parameter <- objectives[[params$objective]]$parameter
  if (!is.null(parameter) && endsWith(parameter, "_alpha")) params[[parameter]]
}

# From the training labels: `n_outputs`, the `classes` of a factor, and the `targets` of a matrix.
learn_outputs <- function(label, params) {
  objective <- params$objective
  loss <- get_loss(objective)
  classes <- levels(label)
  if (NCOL(label) > 1) {
    if (!loss %in% target_losses) {
      abort("input", '`label` has {NCOL(label)} columns, but "{objective}" takes one.')
    }
    if (ncol(label) > limits$classes) {
      abort("input", "`label` has {ncol(label)} columns; the limit is {limits$classes}.")
    }
    return(list(n_outputs = ncol(label), targets = colnames(label)))
  }
  if (loss == "softmax") {
    return(list(classes = classes, n_outputs = count_classes(label, params[["num_class"]])))
  }
  if (!is.null(classes) && !loss %in% class_losses) {
    abort(
      "input", '`label` is a factor or text, but "{objective}" needs numbers. For classes, use',
      'the objective "binary:logistic" or "multi:softprob".'
    )
  }
  if (!is.null(classes) && length(classes) != 2) {
    abort(
      "input", '"{objective}" needs 2 classes, but `label` has {length(classes)}:',
      '{format_values(classes)}. Drop unused levels, or use "multi:softprob".'
    )
  }
  list(classes = classes, n_outputs = max(length(get_alphas(params)), 1L))
}

count_classes <- function(label, num_class) {
  n_observed <- if (is.factor(label)) nlevels(label) else max(floor(label), 1) + 1
  if (is.factor(label) && !is.null(num_class) && num_class != n_observed) {
    abort("param", "`num_class` is {num_class}, but `label` has {n_observed} level{?s}.")
  }
  # Counting from 1 would silently add an empty class 0.
  if (is.null(num_class) && !is.factor(label) && min(label) > 0) {
    abort(
      "input", "Classes are numbered from 0, but the minimum `label` is",
      "{format_values(min(label))}. Renumber them, pass a factor, or set `num_class`."
    )
  }
  n <- num_class %||% n_observed
  if (n < 2 || n > limits$classes) {
    abort("input", "There must be 2 to {limits$classes} classes, not {format_values(n)}.")
  }
  as.integer(n)
}

# The index in `names` of each of the `classes` or `targets` of `outputs`, or NULL if they are
# matched by position. `argument` and `kind` are for the error.
match_outputs <- function(names, outputs, argument, kind) {
  output_names <- outputs[["classes"]] %||% outputs[["targets"]]
  if (length(names) != length(output_names)) {
    return(NULL)
  }
  index <- match(output_names, names)
  if (anyNA(index) && any(index != seq_along(index), na.rm = TRUE)) {
    abort(
      kind, "{argument} has no element named {format_values(output_names[is.na(index)])}.",
      "Name all outputs or none."
    )
  }
  if (length(index) > 0 && !anyNA(index)) index
}

# The names of the outputs, or NULL.
get_output_names <- function(model) {
  alphas <- vapply(get_alphas(model$params), format_values, "")
  candidates <- list(model[["classes"]], model[["targets"]], alphas)
  Find(function(names) length(names) == length(model$intercept), candidates)
}

get_output_labels <- function(model) {
  as.character(get_output_names(model) %||% (seq_along(model$intercept) - 1L))
}
