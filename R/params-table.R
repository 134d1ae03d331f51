# The parameter table, which defines validation, printing and the help page.

define_param <- function(type, doc, default = NULL, aliases = NULL, ...) {
  list(type = type, doc = doc, default = default, aliases = aliases, ...)
}

define_number <- function(doc, default = NULL, min = 0, max = Inf, excludes_min = FALSE, ...) {
  define_param("number", doc, default, min = min, max = max, excludes_min = excludes_min, ...)
}

define_integer <- function(doc, default = NULL, min = 0, max = .Machine$integer.max, ...) {
  define_param("integer", doc, default, min = min, max = max, excludes_min = FALSE, ...)
}

define_rate <- function(doc) {
  define_number(doc, 1, max = 1, excludes_min = TRUE)
}

define_choice <- function(doc, choices, default = NULL, ...) {
  define_param("choice", doc, default, choices = choices, ...)
}

define_constraint <- function(check, ...) {
  define_param("checked", paste(...), check = check, used_by = c("gbtree", "dart"), only = TRUE)
}

list_model_params <- function() {
  list(
    objective = define_choice(
      'The loss; see [xgb_objectives]. The old `"reg:linear"` and `"gpu:"` prefix also work.',
      names(objectives), "reg:squarederror",
      normalize = function(x) sub("^reg:linear$", "reg:squarederror", sub("^gpu:", "", x))
    ),
    booster = define_choice(
      "Trees, trees with dropout, or a [linear model][xgb_linear].",
      c("gbtree", "dart", "gblinear"), "gbtree"
    ),
    num_class = define_integer(
      "The number of classes of a `multi:` objective. By default, inferred from the labels.",
      max = limits$classes
    ),
    eval_metric = define_param(
      "checked", "One or more [metrics][xgb_metrics] for `evals`. By default, the objective's.",
      check = function(value, user_name) {
        names <- as.character(unlist(value))
        lapply(names, parse_metric)
        if (length(names) > 0) names
      }
    ),
    disable_default_eval_metric = define_flag("1 omits the objective's default metric.", NULL),
    eta = define_number(
      "The factor that shrinks each Newton step; 0.5 for the linear booster.", 0.3,
      aliases = "learning_rate"
    ),
    max_depth = define_integer("Maximum tree depth; 0 is the limit.", 6, max = limits$depth),
    max_leaves = define_integer("Maximum leaves in a tree; 0 is no limit.", 0),
    grow_policy = define_choice(
      "With `max_leaves`, whether the shallowest nodes or those of highest gain split first.",
      c("depthwise", "lossguide"), "depthwise"
    ),
    num_parallel_tree = define_integer(
      "Trees that a round averages for each output, each on a separate sample.", 1,
      min = 1, max = limits$classes
    ),
    multi_strategy = define_choice(
      "Whether classes, targets or quantiles have a tree each, or share one with vector leaves.",
      c("one_output_per_tree", "multi_output_tree"), "one_output_per_tree"
    ),
    tree_method = define_choice(
      paste(
        '`"exact"` has a bin for each distinct value, and ignores `max_bin`. The others are the',
        'same histogram method, and `"gpu_hist"` also selects a GPU.'
      ),
      c("auto", "hist", "approx", "exact", "gpu_hist"),
      device = select_gpu_if("gpu_hist"), neutral = "auto"
    ),
    monotone_constraints = define_constraint(
      check_monotone,
      "1 if the margin may only increase with a feature, and -1 if it may only decrease: by name,",
      "as in `c(age = 1)`, or with a value for every feature."
    ),
    interaction_constraints = define_constraint(
      check_interaction_sets,
      "A list of the sets of features that may share a path from the root: as names or, as in",
      "XGBoost, as positions counted from 0. A feature in no set shares a path with no other."
    ),
    min_child_weight = define_number("The minimum sum of hessians in a leaf.", 1),
    min_child_rows = define_integer("The minimum number of rows in a leaf.", 1),
    gamma = define_number("The minimum gain of a split.", 0, aliases = "min_split_loss"),
    lambda = define_number(
      "The L2 penalty on leaf values; 0 for the linear booster.", 1, aliases = "reg_lambda"
    ),
    alpha = define_number("The L1 penalty on leaf values.", 0, aliases = "reg_alpha"),
    max_delta_step = define_number(
      paste(
        'The maximum step of a leaf, before `eta`; 0 is no limit. 0.7 for `"count:poisson"`. See',
        "[xgb_objectives] for the safeguards."
      ),
      0
    ),
    subsample = define_rate("The expected fraction of rows that a round uses."),
    sampling_method = define_choice(
      paste(
        'How `subsample` draws rows. `"gradient_based"` favours rows with large gradients and',
        "reweights them to compensate, so a rate as low as 0.1 loses little accuracy."
      ),
      c("uniform", "gradient_based"), "uniform"
    ),
    colsample_bytree = define_rate("The fraction of features that a tree may use."),
    colsample_bylevel = define_rate("The fraction of the tree's features that a level may use."),
    colsample_bynode = define_rate("The fraction of the level's features that a node may use."),
    max_bin = define_integer(
      "The maximum bins of a numeric feature, including the one for missing values.", 256,
      min = 2, max = limits$bins
    ),
    max_cat_to_onehot = define_integer("Factors with fewer levels use one-hot splits.", 4, min = 1),
    max_cat_threshold = define_integer("The maximum levels that a split sends right.", 64, min = 1),
    scale_pos_weight = define_number(
      paste(
        "Multiplies the weight of rows with label 1, for the `binary:` objectives, `reg:logistic`,",
        "`reg:squarederror` and `reg:gamma`."
      ),
      1,
      excludes_min = TRUE, max = limits$magnitude
    ),
    base_score = define_number(
      paste(
        "The response before any tree, or one for each output, in order or by name; for `multi:`",
        "objectives a margin. By default it is fitted; with a function as `objective` it is 0.5,",
        "as in XGBoost."
      ),
      min = -limits$magnitude, max = limits$magnitude, several = TRUE, named = TRUE
    ),
    seed = define_integer(
      "For row and column sampling. By default it is drawn from R's generator.",
      min = -2^53, max = 2^53, aliases = "random_state"
    )
  )
}

list_run_params <- function() {
  list(
    device = define_param(
      "device",
      paste(
        '`"cpu"`, `"cuda"`, `"cuda:N"`, or `"auto"` for whichever should be faster.',
        "Naming an unavailable GPU is an error. Several devices, such as",
        '`c("cuda:0", "cuda:1")`, share the rows evenly; the linear booster and prediction use the',
        "first."
      ),
      "auto"
    ),
    nthread = define_integer(
      "The maximum thread count. By default, or if 0 or -1, see [steadyboost-package].",
      min = -1, aliases = c("n_jobs", "nthreads")
    ),
    max_host_memory = define_number(
      "Bytes of host memory for bins and training; by default, all free. See [xgb_plan()].",
      excludes_min = TRUE
    ),
    max_device_memory = define_number("Likewise for the GPU, excluding CUDA.", excludes_min = TRUE),
    max_cached_hist_node = define_integer(
      "The maximum histograms to cache for subtraction; others are rebuilt.", 65536
    ),
    verbosity = define_integer("0 is the same as `verbose = 0`.", max = 3)
  )
}

list_update_params <- function() {
  list(
    process_type = define_choice(
      paste(
        '`"update"` updates the first `nrounds` rounds of `xgb_model` on `data`, starting from its',
        "intercept, and drops its other rounds."
      ),
      c("default", "update")
    ),
    updater = define_choice(
      paste(
        'In an update, `"refresh"` takes gains, covers and leaf values from `data`, and `"prune"`',
        "drops splits by `gamma` and `max_depth`; give either or both. Those that start",
        'with "grow" select a `tree_method`, as `"grow_colmaker"` does `"exact"`. The others are',
        'the linear booster\'s. Those with "gpu" also select a GPU.'
      ),
      c(inplace_updaters, "sync", names(grower_tree_methods), linear_updaters),
      several = TRUE,
      normalize = function(x) trimws(unlist(strsplit(x, ",", fixed = TRUE))),
      device = select_gpu_if(c("grow_gpu_hist", "grow_gpu_approx", "gpu_coord_descent"))
    ),
    refresh_leaf = define_flag('0 makes `"refresh"` keep the leaf values.', NULL, neutral = 1)
  )
}

inplace_updaters <- c("refresh", "prune")
grower_tree_methods <- c(
  grow_colmaker = "exact", grow_histmaker = "approx", grow_gpu_approx = "approx",
  grow_quantile_histmaker = "hist", grow_gpu_hist = "hist"
)
linear_updaters <- c("coord_descent", "gpu_coord_descent", "shotgun")

select_gpu_if <- function(gpu_values) function(x) if (any(gpu_values %in% x)) "cuda"

# Parameters in XGBoost users' scripts. `device` maps a value to the device that it selects.
list_compat_params <- function() {
  implementation_doc <- "Ignored, since it configures XGBoost's implementation."
  list(
    gpu_id = define_integer(
      "The GPU to use; -1 leaves the choice to `device`.",
      min = -1, max = 9999, device = function(x) if (x >= 0) sprintf("cuda:%d", x)
    ),
    n_gpus = define_integer(
      "The number of GPUs that share the rows; -1 is all of them, and 0 selects the CPU.",
      min = -1, max = limits$devices, device = function(x) if (x == 0) "cpu" else "cuda"
    ),
    predictor = define_choice(
      "Ignored: both devices predict the same.", c("auto", "cpu_predictor", "gpu_predictor")
    ),
    silent = define_flag("1 is the same as `verbose = 0`.", NULL),
    default_direction = define_choice(
      "Ignored: each split learns the missing direction.", c("learn", "left", "right"),
      neutral = "learn"
    ),
    seed_per_iteration = define_flag("Ignored: each round has separate random numbers.", NULL),
    validate_parameters = define_flag("Ignored: parameters are always validated.", NULL),
    fail_on_invalid_gpu_id = define_flag("Ignored: an unavailable GPU is always an error.", NULL),
    enable_categorical = define_flag("Ignored: factors are always categorical.", NULL),
    use_rmm = define_flag(implementation_doc, NULL),
    debug_synchronize = define_flag(implementation_doc, NULL),
    sparse_threshold = define_number(implementation_doc, max = 1),
    opt_dense_col = define_number(implementation_doc, max = 1)
  )
}

# The parameters that training inherits from the model that it continues.
inherited_params <- c(
  list_model_params(), list_objective_params(), list_ranking_params(), list_dart_params(),
  lapply(list_linear_params(), c, list(used_by = "gblinear", only = TRUE))
)

param_table <- c(inherited_params, list_run_params(), list_update_params(), list_compat_params())

# Maps each accepted name or alias to its parameter.
param_names <- local({
  all_names <- Map(c, names(param_table), lapply(param_table, `[[`, "aliases"))
  stats::setNames(rep(names(all_names), lengths(all_names)), unlist(all_names))
})

param_defaults <- Filter(Negate(is.null), lapply(param_table, `[[`, "default"))

describe_range <- function(spec) {
  paste0(
    if (spec$type == "integer") "a whole number " else "a number ",
    if (spec$excludes_min) "above " else "from ", format_values(spec$min),
    if (!spec$max %in% c(Inf, .Machine$integer.max)) paste(" up to", format_values(spec$max))
  )
}

document_params <- function() {
  format_section <- function(title, specs) {
    items <- Map(names(specs), specs, f = function(name, spec) {
      values <- switch(spec$type,
        device = ,
        checked = "",
        choice = paste0(" Values: ", toString(sprintf('`"%s"`', spec$choices)), "."),
        paste0(" Values: ", describe_range(spec), ".")
      )
      default <- if (!is.null(spec$default)) sprintf(" Default: `%s`.", format_values(spec$default))
      names <- toString(sprintf("`%s`", c(name, spec$aliases)))
      paste0("* ", names, ": ", spec$doc, values, default)
    })
    c(sprintf("@section %s:", title), unlist(items))
  }
  c(
    format_section("The model", list_model_params()),
    format_section("Some objectives", list_objective_params()),
    format_section("Ranking", list_ranking_params()),
    format_section("Dropout", list_dart_params()),
    format_section("The linear booster", list_linear_params()),
    format_section("Devices and resources", list_run_params()),
    format_section("Updating a model", list_update_params()),
    format_section("XGBoost compatibility", list_compat_params())
  )
}

#' Training parameters
#'
#' The `params` of [xgb_train()] have XGBoost's names, defaults and meanings. A dot may stand for an
#' underscore, as in `max.depth`. An unknown name, a value out of range, or two different values for
#' one parameter is an error.
#'
#' A parameter that has no effect given the others, such as `huber_slope` without its objective or
#' metric, or `max_depth` with the linear booster, gives a warning of class
#' `steadyboost_warning_ignored_param`, unless it has its default value. A constraint with the
#' linear booster is an error, since the model would violate it.
#'
#' @eval document_params()
#' @name xgb_params
NULL
