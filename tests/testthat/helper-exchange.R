# A model of each kind, files written by XGBoost, and functions that edit and compare them. The
# scripts in tools/fixtures/ also use these.

multiclass_params <- list(objective = "multi:softprob")

# Each kind's `params`, and flags for the data and the training options that it requires.
model_kinds <- c(
  list(
    factors = list(factors = TRUE, params = list(max_cat_to_onehot = 4)),
    classes = list(params = multiclass_params, named = TRUE),
    targets = list(targets = TRUE),
    quantiles = list(params = list(objective = "reg:quantileerror", quantile_alpha = c(0.2, 0.8))),
    forest = list(params = c(multiclass_params, num_parallel_tree = 2, subsample = 0.6)),
    vectors = list(targets = TRUE, params = list(multi_strategy = "multi_output_tree")),
    lossguide = list(params = list(grow_policy = "lossguide", max_depth = 0, max_leaves = 9)),
    dart = list(params = c(multiclass_params, booster = "dart", rate_drop = 0.5)),
    dart_stopped = list(early_stopping = TRUE, params = list(booster = "dart", one_drop = 1)),
    stopped = list(early_stopping = TRUE),
    linear = list(params = list(booster = "gblinear")),
    linear_classes = list(factors = TRUE, params = c(multiclass_params, booster = "gblinear"))
  ),
  local({
    params <- list(
      list("reg:squarederror"), list("reg:squaredlogerror"), list("reg:logistic"),
      list("reg:pseudohubererror", huber_slope = 0.7), list("reg:absoluteerror"),
      list("reg:quantileerror", quantile_alpha = 0.3),
      list("reg:expectileerror", expectile_alpha = 0.3), list("reg:gamma"),
      list("reg:tweedie", tweedie_variance_power = 1.2), list("count:poisson"),
      list("binary:logistic", scale_pos_weight = 2), list("binary:logitraw"), list("binary:hinge"),
      list("rank:pairwise"), list("rank:ndcg", lambdarank_unbiased = 1), list("rank:map"),
      list("survival:cox"), list("survival:aft", aft_loss_distribution = "logistic"),
      list("multi:softmax")
    )
    kinds <- lapply(params, function(x) list(params = c(objective = x[[1]], x[-1])))
    stats::setNames(kinds, sub(":", "_", vapply(params, `[[`, "", 1)))
  })
)

# An xgb_dmatrix with valid labels for `objective`, derived from the numeric vector `y`.
make_objective_data <- function(x, y, objective, n_outputs = 1, named = FALSE) {
  family <- sub(":.*", "", objective)
  if (family == "multi") {
    label <- cut(y, stats::quantile(y, c(0, 0.2, 0.5, 1)) - c(1, 0, 0, 0), c("lo", "mid", "hi"))
    return(xgb_dmatrix(x, if (named) label else as.integer(label) - 1))
  }
  is_binary <- family %in% c("binary", "rank") || objective == "reg:logistic"
  label <- if (is_binary) as.numeric(y > stats::median(y)) else exp(y / 3)
  if (objective == "survival:aft") {
    xgb_dmatrix(x, label_lower_bound = label, label_upper_bound = label)
  } else if (family == "rank") {
    xgb_dmatrix(x, label, qid = seq_along(y) %/% 10)
  } else if (n_outputs > 1 && objective == "reg:squarederror") {
    xgb_dmatrix(x, cbind(up = y, down = 5 - y^2))
  } else {
    xgb_dmatrix(x, label)
  }
}

train_kind <- function(name, device = "cpu") {
  kind <- model_kinds[[name]]
  data <- make_toy_data(200, has_na = TRUE, factors = isTRUE(kind$factors))
  defaults <- list(objective = "reg:squarederror", max_depth = 3, seed = 1, device = device)
  params <- utils::modifyList(defaults, as.list(kind$params))
  if (identical(params$booster, "gblinear")) params$max_depth <- NULL
  make_dmatrix <- function(y) {
    make_objective_data(data$x, y, params$objective, 1 + isTRUE(kind$targets), isTRUE(kind$named))
  }
  if (!isTRUE(kind$early_stopping)) {
    return(xgb_train(params, make_dmatrix(data$y), 3, verbose = 0))
  }
  evals <- list(test = make_dmatrix(data$y / 2))
  xgb_train(params, make_dmatrix(data$y), 30, evals, early_stopping_rounds = 2, verbose = 0)
}

# Rows of make_toy_data(), some of them set to the split thresholds between its values.
make_probe_rows <- function(model) {
  rows <- make_toy_data(60, seed = 2, has_na = TRUE, factors = TRUE)$x[model$feature_names]
  rows$a[1:30] <- rows$a[1:30] + 0.25
  rows$b[21:40] <- 0.5
  rows$c[31:50] <- c(-0.5, 1, 5.5, 0)
  rows
}

# The input matrix of an exported model: factors become codes, or indicators for a linear model.
as_xgboost_matrix <- function(model, rows) {
  columns <- Map(rows, model$features$levels, f = function(x, levels) {
    if (is.null(levels)) {
      x
    } else if (is.null(model$trees)) {
      outer(as.character(x), levels, `==`) + 0
    } else {
      match(x, levels) - 1
    }
  })
  unname(do.call(cbind, columns))
}

save_temp_model <- function(model, extension, ...) {
  xgb_save(model, tempfile(fileext = paste0(".", extension)), ...)
}

# Exports stumps with these `thresholds`, and returns the thresholds of the imported model.
reimport_thresholds <- function(thresholds, ...) {
  params <- list(eta = 1e-4, max_depth = 1, device = "cpu")
  model <- xgb_train(params, xgb_dmatrix(cbind(1:2), 1:2), length(thresholds), verbose = 0)
  is_split <- model$trees$left >= 0
  stopifnot(sum(is_split) == length(thresholds))
  model$trees$value[is_split] <- thresholds
  xgb_load(save_temp_model(model, "ubj", exact = FALSE, ...))$trees$value[is_split]
}

expect_near <- function(object, expected, label = NULL, tolerance = 1e-5) {
  stopifnot(length(object) == length(expected), length(expected) > 0)
  difference <- abs(as.vector(object) - as.vector(expected)) / pmax(abs(as.vector(expected)), 1)
  testthat::expect_lt(max(difference), tolerance, label = paste("The difference", label))
}

# ---- Files written by XGBoost through tools/fixtures/make.py

get_xgboost_path <- local({
  directory <- tempfile()
  function(...) {
    if (!dir.exists(directory)) {
      archive <- testthat::test_path("fixtures", "xgboost.tar.xz")
      utils::untar(archive, exdir = directory, tar = "internal")
    }
    file.path(directory, ...)
  }
})

read_xgboost_rows <- function() {
  as.matrix(utils::read.csv(get_xgboost_path("rows.csv")))
}

xgboost_tree_levels <- c("oak", "ash", "elm", "yew", 'fir "tall"', "box", "bay", "lime", "pine")

# The same rows, with labels in place of codes.
read_xgboost_frame <- function(trees = xgboost_tree_levels) {
  rows <- as.data.frame(read_xgboost_rows())
  rows$tree <- trees[rows$tree + 1]
  rows$size <- c(30, 10, 200000)[rows$size + 1]
  rows
}

read_xgboost_expected <- function(version) {
  jsonlite::fromJSON(get_xgboost_path(version, "expected"))
}

# A `sparse` matrix with explicit zeros in every second row, and its `dense` equivalent in XGBoost.
make_explicit_zeros <- function(x) {
  is_stored <- !is.na(x) & (x != 0 | row(x) %% 2 == 0)
  indices <- which(is_stored, arr.ind = TRUE)
  sparse <- Matrix::sparseMatrix(
    indices[, 1], indices[, 2], x = x[indices], dims = dim(x), dimnames = dimnames(x)
  )
  list(sparse = sparse, dense = replace(x, !is_stored, NA))
}

# The path of a copy of a .json file, after the expression `edit` has modified `learner` or the
# first `tree`.
edit_model_file <- function(path, edit) {
  document <- jsonlite::read_json(path)
  learner <- document$learner
  tree <- learner$gradient_booster$model$trees[[1]]
  scope <- list2env(list(learner = learner, tree = tree), parent = parent.frame())
  eval(substitute(edit), scope)
  document$learner <- scope$learner
  if (!identical(scope$tree, tree)) {
    document$learner$gradient_booster$model$trees[[1]] <- scope$tree
  }
  write_temp_file(
    jsonlite::toJSON(document, auto_unbox = TRUE, digits = I(17), null = "null"), "json"
  )
}

write_temp_file <- function(content, extension) {
  path <- tempfile(fileext = paste0(".", extension))
  writeBin(if (is.raw(content)) content else charToRaw(content), path)
  path
}

read_bytes <- function(path) {
  readBin(path, "raw", file.size(path))
}

# ---- Random corruption

corrupt_bytes <- function(bytes) {
  indices <- sample(length(bytes), sample(3, 1))
  switch(sample(5, 1),
    bytes[seq_len(indices[[1]])],
    bytes[-indices],
    replace(bytes, indices, as.raw(sample(0:255, length(indices)))),
    replace(bytes, indices, sample(charToRaw('[]{}$#LlidDUSZT"-019,:'), length(indices))),
    append(
      bytes, bytes[indices[[1]]:min(indices[[1]] + 40, length(bytes))], sample(length(bytes), 1)
    )
  )
}

# Replaces or removes one random element of a parsed document.
corrupt_value <- function(x) {
  if (is.list(x) && length(x) > 0 && stats::runif(1) > 0.04) {
    i <- sample(length(x), 1, prob = sqrt(vapply(x, function(y) length(unlist(y)), 0) + 1))
    if (stats::runif(1) < 0.04) {
      return(x[-i])
    }
    x[i] <- list(corrupt_value(x[[i]]))
    return(x)
  }
  replacements <- list(
    NULL, TRUE, -1, 0, 1, 2, 3, 7, 0.5, -2^31, 2^31 - 1, 2^40, 1e39, 1e300, "", "0", "1", "2", "x",
    "-1", "1e9", "[1,2]", "c", "dart", "gblinear", "multi:softmax", list(), list(1, 2), list(a = 1),
    list(list(1)), list(NULL), list("a")
  )
  replacements[[sample(length(replacements), 1)]]
}

corrupt_file <- function(path) {
  if (endsWith(path, "json") && stats::runif(1) < 0.8) {
    document <- corrupt_value(asNamespace("steadyboost")$decode_json(read_bytes(path)))
    json <- jsonlite::toJSON(document, auto_unbox = TRUE, digits = I(17), null = "null")
    return(write_temp_file(json, "json"))
  }
  write_temp_file(corrupt_bytes(read_bytes(path)), tools::file_ext(path))
}

# Returns "rejected" for a model error, or "loaded" if the model loads and predicts. Any other
# outcome is an error.
try_load_corrupt <- function(path) {
  on.exit(unlink(path))
  model <- tryCatch(
    withCallingHandlers(
      xgb_load(path),
      steadyboost_warning = function(w) invokeRestart("muffleWarning"),
      warning = function(w) stop(conditionMessage(w))
    ),
    steadyboost_error_model = function(e) NULL
  )
  if (is.null(model)) {
    return("rejected")
  }
  is_numeric <- model$features$kind == "numeric" | model$features$unit %in% "code"
  if (length(is_numeric) < 1000) {
    rows <- Map(is_numeric, model$features$levels, f = function(is_numeric, levels) {
      if (is_numeric) c(NA, -1:7) else rep_len(c(NA, levels), 10)
    })
    rows <- stats::setNames(list2DF(rows), model$feature_names)
    margin <- matrix(0, 10, length(model$intercept))
    stopifnot(!anyNA(predict(model, rows, "margin", base_margin = margin, device = "cpu")))
  }
  "loaded"
}
