# Resolving user parameters: aliases are normalized, values validated, and defaults added.

# `inherited` are the parameters of a model that is being continued. `custom` says that a function
# computes the gradients.
resolve_params <- function(params, inherited = NULL, custom = FALSE) {
  user_params <- as_param_list(params, "params")
  resolved <- list()
  user_names <- character()
  for (i in seq_along(user_params)) {
    user_name <- names(user_params)[[i]]
    name <- normalize_alias(user_name)
    value <- check_param(user_params[[i]], param_table[[name]], user_name)
    previous <- resolved[[name]]
    if (name == "eval_metric") {
      value <- unique(c(previous, value))
    } else if (!is.null(previous) && !identical(previous, value)) {
      abort(
        "param", "`{user_names[[name]]}` is {format_values(previous)} but `{user_name}` is",
        "{format_values(value)}. They are one parameter: give it once."
      )
    }
    resolved[[name]] <- value
    user_names[[name]] <- user_name
  }
  resolved$device <- resolve_device(resolved)
  resolved <- normalize_updater(resolved)
  for (name in setdiff(intersect(names(inherited), names(inherited_params)), names(resolved))) {
    resolved[[name]] <- check_param(inherited[[name]], param_table[[name]], name)
  }
  resolved <- add_defaults(resolved, custom, is.null(inherited))
  resolved <- drop_unused_params(resolved, as.character(names(user_names)))
  resolved <- c(resolved[intersect(names(param_table), names(resolved))], custom = custom)
  check_booster_params(check_objective_params(resolved))
}

# In XGBoost an updater that grows trees overrides `tree_method`. Growing applies `gamma` here, so
# an additional "prune" is redundant, as is "sync".
normalize_updater <- function(params) {
  growers <- unique(intersect(params[["updater"]], names(grower_tree_methods)))
  if (length(growers) > 1) {
    abort("param", "`updater` can grow trees by one method only, not {format_values(growers)}.")
  }
  if (length(growers) == 1) {
    params$tree_method <- grower_tree_methods[[growers]]
  }
  updater <- setdiff(params[["updater"]], c("sync", if (length(growers) == 1) "prune"))
  params$updater <- if (length(updater) > 0) updater
  params
}

add_defaults <- function(params, custom, is_new) {
  add_missing <- function(defaults) {
    params <<- c(params, defaults[!names(defaults) %in% names(params)])
  }
  if (custom && isTRUE(params[["num_class"]] > 1)) add_missing(list(objective = "multi:softprob"))
  if (custom && is_new) add_missing(list(base_score = 0.5))
  add_missing(param_defaults[c("objective", "booster")])
  if (is_gblinear(params)) add_missing(list(eta = 0.5, lambda = 0))
  if (params$objective == "count:poisson") add_missing(list(max_delta_step = 0.7))
  add_missing(param_defaults[vapply(names(param_defaults), is_param_used, NA, params)])
  if (get_loss(params$objective) %in% rank_losses) {
    n_pairs <- if (params$lambdarank_pair_method == "topk") default_top_k else 1
    add_missing(list(lambdarank_num_pair_per_sample = n_pairs))
  }
  params
}

is_param_used <- function(name, params) {
  used_by <- param_table[[name]][["used_by"]]
  is.null(used_by) || params$objective %in% used_by || params$booster %in% used_by
}

# Whether `name` belongs only to another booster or objective. No metric reads such a parameter.
is_inapplicable <- function(name, params) {
  isTRUE(param_table[[name]][["only"]]) && !is_param_used(name, params)
}

# Inapplicable parameters are ignored, as in XGBoost, except for constraints, which the model would
# violate.
drop_unused_params <- function(params, given_names) {
  unused_names <- given_names[vapply(given_names, is_inapplicable, NA, params)]
  for (name in unused_names[endsWith(unused_names, "_constraints")]) {
    if (name == "interaction_constraints" || any(unlist(params[[name]]) != 0)) {
      abort_wrong_booster(name, params)
    }
  }
  params[!names(params) %in% unused_names]
}

abort_wrong_booster <- function(name, params) {
  abort(
    "param", '`{name}` needs `booster = "{param_table[[name]]$used_by[[1]]}"`, not',
    '"{params$booster}".'
  )
}

as_param_list <- function(params, arg) {
  if (is.data.frame(params) && nrow(params) != 1) {
    abort("param", "`params` must be one row of a data frame, not {nrow(params)}.")
  }
  if (!is.null(params) && !is.list(params) && !is.atomic(params)) {
    abort("param", "`params` must be a named list, not {format_class(params)}.")
  }
  params <- if (is.data.frame(params)) lapply(params, `[[`, 1) else as.list(params)
  if (length(params) > 0 && (is.null(names(params)) || any(names(params) %in% c("", NA)))) {
    abort("param", "Every parameter in `{arg}` needs a name.")
  }
  Filter(Negate(is.null), params)
}

normalize_alias <- function(user_name) {
  name <- gsub(".", "_", user_name, fixed = TRUE, useBytes = TRUE)
  if (name %in% names(param_names)) {
    return(param_names[[name]])
  }
  arguments <- setdiff(names(formals(xgb_train)), "...")
  if (name %in% arguments) {
    abort("param", "`{user_name}` is an argument of `xgb_train()`, not a parameter.")
  }
  abort(
    "param", "There is no parameter",
    "`{user_name}`.{suggest_name(name, c(names(param_names), arguments))} See `?xgb_params`."
  )
}

check_param <- function(value, spec, user_name) {
  if (spec$type == "checked") {
    return(spec$check(value, user_name))
  }
  if (is.list(value)) {
    value <- unlist(value)
  }
  if (is.factor(value)) {
    value <- as.character(value)
  }
  if (spec$type == "device") {
    return(check_device(unname(value), user_name))
  }
  if (!is.atomic(value) || length(value) == 0 || (length(value) > 1 && !isTRUE(spec$several))) {
    abort("param", "`{user_name}` must be one value, not {format_class(value)}.")
  }
  if (spec$type != "choice") {
    return(check_numbers(value, spec, user_name))
  }
  if (is.character(value) && !is.null(spec[["normalize"]])) {
    value <- spec$normalize(value)
  }
  vapply(value, check_choice, "", choices = spec$choices, arg = user_name, USE.NAMES = FALSE)
}

check_numbers <- function(value, spec, user_name) {
  if (is.character(value)) {
    value <- parse_number_text(value, spec)
  }
  x <- suppressWarnings(as.numeric(value))
  is_valid <- is.finite(x) & x >= spec$min & x <= spec$max & (x > spec$min | !spec$excludes_min)
  invalid <- value[!(is_valid & (spec$type != "integer" | x == trunc(x)))]
  if (length(invalid) > 0) {
    abort("param", "`{user_name}` must be {describe_range(spec)}, not {format_values(invalid)}.")
  }
  if (isTRUE(spec[["named"]]) && length(x) > 1) stats::setNames(x, names(value)) else x
}

# XGBoost's configurations hold "true" and "false" for flags, and "[0.1,0.9]" for several numbers.
parse_number_text <- function(text, spec) {
  if (spec$type == "integer" && spec$max == 1 && !anyNA(as.logical(text))) {
    return(as.logical(text))
  }
  is_list <- isTRUE(spec$several) && length(text) == 1 && grepl("^[[(][ -~]*[0-9][ -~]*$", text)
  if (is_list) parse_numbers(text) else text
}

# The device that `device` and the parameters that imply one agree on.
resolve_device <- function(params) {
  requests <- unlist(Map(params, param_table[names(params)], f = function(value, spec) {
    if (is.function(spec[["device"]])) spec[["device"]](value)
  }))
  device <- params[["device"]]
  if (length(device) > 1) {
    n_gpus <- params[["n_gpus"]]
    if (any(requests != "cuda") || isTRUE(n_gpus >= 0 && n_gpus != sum(device != "cpu"))) {
      abort("param", "`device` and `{names(requests)[[1]]}` request different devices.")
    }
    return(device)
  }
  requests <- c(device = device, requests)
  requests <- requests[requests != "auto"]
  if (any(startsWith(as.character(requests), "cuda:"))) requests <- requests[requests != "cuda"]
  if (length(unique(requests)) > 1) {
    abort(
      "param", "{paste0('`', names(requests), '`')} request different devices:",
      "{format_values(requests)}. Keep only `device`."
    )
  }
  if (length(requests) == 0) "auto" else expand_gpus(requests[[1]], params[["n_gpus"]] %||% 1)
}

# `n_gpus` consecutive GPUs, starting at the device `first`.
expand_gpus <- function(first, n_gpus) {
  if (n_gpus %in% 0:1) {
    return(first)
  }
  start <- if (first == "cuda") 0L else as.integer(substring(first, 6))
  n <- if (n_gpus < 0) max(count_gpus() - start, 1) else n_gpus
  if (first == "cuda") rep(first, n) else format_devices(start + seq_len(n) - 1L)
}

check_objective_params <- function(params) {
  objective <- params$objective
  loss <- get_loss(objective)
  lapply(params[["eval_metric"]], resolve_metric, params)
  if (loss != "softmax" && isTRUE(params[["num_class"]] > 1)) {
    abort("param", '`num_class` is for "multi:softprob" and "multi:softmax", not "{objective}".')
  }
  if (params$custom || !objective %in% scale_pos_weight_objectives) {
    params$scale_pos_weight <- 1
  }
  if (objective == "reg:tweedie" && params$tweedie_variance_power == 2) {
    abort("param", '`tweedie_variance_power` must be under 2. For 2, use "reg:gamma".')
  }
  parameter <- objectives[[objective]]$parameter
  alphas <- get_alphas(params)
  are_valid <- length(alphas) > 0 && !is.unsorted(c(0, alphas, 1), strictly = TRUE)
  if (endsWith(parameter %||% "", "_alpha") && !are_valid) {
    abort(
      "param", '"{objective}" needs `{parameter}`: one or more increasing numbers between 0 and 1,',
      "not {format_values(alphas)}."
    )
  }
  params$base_score <- check_base_score(params[["base_score"]], objective)
  params
}

check_base_score <- function(base_score, objective) {
  loss <- get_loss(objective)
  if (endsWith(objective, ":logistic") && any(base_score < 0 | base_score > 1)) {
    abort(
      "param", '`base_score` is a probability for "{objective}", so it must be from 0 to 1, not',
      "{format_values(base_score)}."
    )
  }
  min_score <- if (loss %in% log_losses) 0 else if (loss == "squared_log") -1 else -Inf
  if (any(base_score <= min_score)) {
    abort(
      "param",
      '`base_score` must be above {min_score} for "{objective}", not {format_values(base_score)}.'
    )
  }
  if (!is.null(base_score)) clamp_base_score(base_score, objective, base_score %in% 0:1)
}

check_booster_params <- function(params) {
  invalid <- params[["updater"]][params[["updater"]] %in% linear_updaters != is_gblinear(params)]
  if (length(invalid) > 0) {
    abort("param", 'The updater "{invalid[[1]]}" is not one of `booster = "{params$booster}"`.')
  }
  if (is_update(params) && params$booster != "gbtree") {
    abort("param", '`process_type = "update"` needs `booster = "gbtree"`.')
  }
  if ("prune" %in% params[["updater"]] && params$multi_strategy == "multi_output_tree") {
    abort("param", 'The updater "prune" cannot prune trees with vector leaves.')
  }
  params
}
