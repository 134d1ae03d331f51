# Every pair of parameter values trains a consistent model or raises a classed error.

# Values other than the default, for the parameters that are not a choice or a flag.
pair_values <- list(
  num_class = 3, eval_metric = c("mae", "auc"), eta = c(0, 1), max_depth = 0:1, max_leaves = 3,
  num_parallel_tree = 2, monotone_constraints = list(c(a = 1)),
  interaction_constraints = list(list(c("a", "few"), "b")), min_child_weight = c(0, 1e9),
  min_child_rows = 5, gamma = 1, lambda = 0, alpha = 1, max_delta_step = 0.1, subsample = 0.5,
  colsample_bytree = 0.5, colsample_bylevel = 0.5, colsample_bynode = 0.5, max_bin = c(2, 300),
  max_cat_to_onehot = 100, max_cat_threshold = 1, scale_pos_weight = 3, base_score = 0.25,
  seed = -1, huber_slope = 2, quantile_alpha = 0.5, expectile_alpha = 0.5,
  tweedie_variance_power = 1, aft_loss_distribution_scale = 2, lambdarank_num_pair_per_sample = 2,
  lambdarank_bias_norm = 0, rate_drop = 1, skip_drop = 0.5, top_k = 1, tolerance = 0.1,
  device = list(c("cpu", "cpu")), nthread = 1, max_host_memory = 3e6, max_device_memory = 3e7,
  max_cached_hist_node = 0, verbosity = 0, gpu_id = -1, n_gpus = 0, sparse_threshold = 0.5,
  opt_dense_col = 0.5
)

list_values <- function(name) {
  row <- param_table[[name]]
  is_flag <- row$type == "integer" && row$max == 1
  choices <- row[["choices"]] %||% if (is_flag) 0:1
  pair_values[[name]] %||% setdiff(choices, row[["default"]])
}

# The other parameters that a value requires to take effect. The pair's other value overrides them.
get_prerequisites <- function(name, value) {
  used_by <- param_table[[name]][["used_by"]][1]
  if (identical(name, "objective")) {
    return(get_task_params(value))
  }
  if (isTRUE(used_by %in% names(objectives))) {
    return(get_task_params(used_by))
  }
  prerequisites <- list(
    booster = if (name == "updater" && value %in% linear_updaters) "gblinear" else used_by,
    rate_drop = if (identical(used_by, "dart") || identical(value, "dart")) 0.5,
    subsample = if (name == "sampling_method") 0.5, max_leaves = if (name == "grow_policy") 4,
    process_type = if (name == "refresh_leaf" || isTRUE(value %in% inplace_updaters)) "update",
    updater = if (name == "refresh_leaf" || identical(value, "update")) "refresh"
  )
  Filter(Negate(is.null), prerequisites)
}

pair_settings <- unlist(recursive = FALSE, lapply(names(param_table), function(name) {
  lapply(list_values(name), function(value) {
    list(value = stats::setNames(list(value), name), with = get_prerequisites(name, value))
  })
}))

# Two targets where the objective allows them, with weights, factors and missing values.
pair_data <- withr::with_seed(1, lapply(stats::setNames(nm = names(objectives)), function(name) {
  data <- make_toy_data(60, has_na = TRUE, factors = TRUE)
  fields <- make_task_fields(name, data$y)
  if (name %in% target_objectives) fields$label <- cbind(fields$label, rev(fields$label))
  do.call(xgb_dmatrix, c(list(data$x, weight = rep(c(1, 2, 1, 3), each = 15)), fields))
}))

# The model's digest, or NA if the parameters are rejected.
train_pair <- function(params, device) {
  params <- params[!duplicated(names(params))]
  defaults <- list(seed = 1, device = device)
  params <- c(params, defaults[setdiff(names(defaults), names(params))])
  data <- pair_data[[params[["objective"]] %||% "reg:squarederror"]]
  train_model <- function(params, ...) {
    xgb_train(params, data, 2, list(train = data), verbose = 0, ...)
  }
  return_na <- function(error) NA_character_
  tryCatch(
    suppressWarnings(classes = "steadyboost_warning", {
      init_model <- if (is_update(params)) train_model(
        params[!names(params) %in% names(list_update_params())]
      )
      model <- train_model(params, xgb_model = init_model)
      stopifnot(is.finite(predict(model, data, "margin", device = device)))
      xgb_digest(model)
    }),
    steadyboost_error_param = return_na, steadyboost_error_input = return_na,
    steadyboost_error_device = return_na
  )
}

test_that("every parameter has a value in the pairs", {
  expect_setequal(vapply(pair_settings, function(x) names(x$value), ""), names(param_table))
})

test_that("every pair of parameter values gives one model on all devices, or is rejected", {
  pairs <- utils::combn(pair_settings, 2, simplify = FALSE)
  pairs <- Filter(function(pair) names(pair[[1]]$value) != names(pair[[2]]$value), pairs)
  # All pairs take minutes on a GPU, so they run only on the CPU. With a GPU, or with a low
  # STEADYBOOST_CONFIGS, a sample of them runs.
  if (length(get_config_seeds()) < 25 || has_gpu()) pairs <- pairs[seq(1, length(pairs), by = 11)]
  outcomes <- vapply(pairs, FUN.VALUE = "", function(pair) {
    params <- c(pair[[1]]$value, pair[[2]]$value, pair[[1]]$with, pair[[2]]$with)
    tryCatch(
      {
        digests <- vapply(list_devices(), train_pair, "", params = params)
        stopifnot(length(unique(stats::na.omit(digests))) <= 1)
        if (all(is.na(digests))) "rejected" else "trained"
      },
      error = function(error) paste(deparse1(params), conditionMessage(error))
    )
  })
  expect_identical(setdiff(outcomes, c("rejected", "trained")), character())
  expect_gt(mean(outcomes == "trained"), 0.6)
})
