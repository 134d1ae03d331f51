# Converts validated parameters to the list that the descriptors in src/rapi/params.c read.

with_all_defaults <- function(params) {
  c(params, param_defaults[!names(param_defaults) %in% names(params)])
}

encode_params <- function(params, job) {
  n_outputs <- job$outputs$n_outputs
  training <- job$datasets[[1]]
  schema <- training$schema
  params <- with_all_defaults(params)
  base_score <- params[["base_score"]]
  if (!is.null(base_score) && !length(base_score) %in% c(1, n_outputs)) {
    abort(
      "param", "`base_score` has {length(base_score)} values, but the model has",
      "{n_outputs} output{?s}."
    )
  }
  index <- match_outputs(names(base_score), job$outputs, "`base_score`", "param") %||% TRUE
  params["base_score"] <- list(if (!is.null(base_score)) rep_len(base_score[index], n_outputs))
  params$max_depth <- if (params$max_depth == 0) limits$depth else params$max_depth
  if (is_update(params)) {
    # The outputs of a multi-output tree already share their splits, so each is updated separately.
    params[c("subsample", "max_leaves", "multi_strategy")] <- list(1, 0, "one_output_per_tree")
  }
  check_round_size(params, n_outputs)
  multi_output <- params$multi_strategy == "multi_output_tree"
  if (multi_output && n_outputs > limits$leaf_outputs) {
    abort("param", "A vector leaf holds at most {limits$leaf_outputs} outputs, not {n_outputs}.")
  }
  params[c("top_k", "tolerance")] <- list(params[["top_k"]] %||% 0, params[["tolerance"]] %||% 0)
  parameter <- objectives[[params$objective]]$parameter
  distributions <- param_table$aft_loss_distribution$choices
  interactions <- encode_interaction_sets(params[["interaction_constraints"]], schema)
  c(params, interactions, list(
    loss = get_loss_code(params$objective), n_outputs = n_outputs,
    base_score_is_margin = params$objective == "binary:logitraw",
    loss_parameters = rep_len(if (is.null(parameter)) 0.5 else params[[parameter]], n_outputs),
    distribution = match(params$aft_loss_distribution, distributions) - 1,
    sample_pairs = params$lambdarank_pair_method == "mean",
    n_pairs = params[["lambdarank_num_pair_per_sample"]] %||% 0,
    linear = is_gblinear(params),
    selector = match(params[["feature_selector"]] %||% "cyclic", feature_selectors) - 1,
    lossguide = params$grow_policy == "lossguide", multi_output = multi_output,
    # The code 0 of a factor's first level is not a numeric zero.
    missing_as_zero = as.raw(training$cuts$missing_as_zero != 0 & schema$kind == "numeric"),
    monotone = encode_monotone(params[["monotone_constraints"]], schema),
    n_interaction_sets = length(interactions$interaction_start) - 1,
    dart = is_dart(params), dart_quantizers = if (is_dart(params)) list_dart_grids(job, params),
    weighted_drop = params$sample_type == "weighted",
    normalize_forest = params$normalize_type == "forest",
    feature_weights = job[["feature_weights"]],
    gradient_based = params$sampling_method == "gradient_based"
  ))
}
