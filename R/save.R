# Saves and loads models.

#' Save and load models
#'
#' The extension selects the format. `.rds` is R's, and holds any model. `.ubj` and `.json` are
#' XGBoost's, so that XGBoost can serve a model that was trained here, in any language, and a model
#' from XGBoost 1.7, 2 or 3 can predict, be explained and continue training here. `.ubj` is smaller
#' and faster than `.json`. As in XGBoost, any other extension is saved as UBJSON, and either of
#' XGBoost's formats loads under any name.
#'
#' In each format, loading a file that was saved here gives back the same model. A model is checked
#' as it is loaded, but reading an `.rds` file can run code: load only those that you trust.
#'
#' Saving is atomic: a temporary file is synced to disk and then renamed, so `path` never holds part
#' of a model, even if several processes save to it. An existing file keeps its permissions, and a
#' symbolic link is followed. If a process is killed while it saves, the next save to `path` removes
#' its temporary file.
#'
#' @section Models from XGBoost:
#' They predict as in XGBoost, up to its float32 sums, and keep its reading of sparse matrices: an
#' entry that is left out is missing, and a stored zero is zero. If the file has a best iteration,
#' [predict()][predict.xgb_model] uses the rounds up to it. If it has no feature names, columns are
#' matched by position. The files hold no `eta`, `max_depth` and so on: give them again to continue.
#'
#' A categorical feature is matched by label if the file has the labels, as those from Python do
#' since XGBoost 3.1, or if you give them in `levels`. Otherwise it takes XGBoost's codes, as
#' numbers from 0; a factor or text is then an error.
#'
#' @section Models for XGBoost:
#' XGBoost gets the rounds that [predict()][predict.xgb_model] uses, and agrees with it on numbers
#' that float32 holds and on known levels. A level's code is its position in
#' `model$features$levels`, from 0. If float32 cannot express a split, say between two epoch
#' seconds, saving is an error that names the feature.
#'
#' XGBoost must be told of a `missing` marker or a `base_margin` at each prediction. It reads what a
#' sparse matrix leaves out as missing, which agrees with zero for a feature that had zeros, and no
#' missing value, in training. A linear model has a column for each row of its coefficients, so
#' factors become indicators, and a date counts from the origin in its name.
#'
#' XGBoost knows no formulas: for a model from [xgb_fit()], give it a column for each term such as
#' `log(x)`, and any offset as its `base_margin`, which is 0 otherwise. `xgb_load()` restores the
#' terms. They may use arithmetic and the common functions of base R and splines; a model with
#' others needs `.rds`. Loading evaluates no term, and prediction raises an error for a term whose
#' cost is out of proportion to its input.
#'
#' @eval document_xgboost_limits()
#' @param model A model from [xgb_train()] or `xgb_load()`.
#' @param path A file name, usually ending in `.rds`, `.ubj` or `.json`.
#' @param exact Whether XGBoost's formats also carry the model at full precision, which about
#'   doubles their size. With `FALSE`, the file loads here as a model from XGBoost does.
#' @param labels Whether XGBoost gets the labels of levels too. That needs version 3.1 or later,
#'   which then matches the categories of a Python data frame by label, but rejects R's data frames.
#' @param round_splits Whether a split that float32 cannot express moves up to the next value that
#'   it can, instead of being an error. XGBoost may then differ on values within float32's precision
#'   of such a split.
#' @param levels Labels for the categorical features of a file that has only their codes: a list of
#'   them in the order of the codes, or the data frame that XGBoost was trained on. Its elements are
#'   matched to features by name, or by position if either side has no names.
#' @return `xgb_save()` returns `path`, invisibly, and `xgb_load()` a model.
#' @examples
#' d <- xgb_dmatrix(iris[-1], label = iris$Sepal.Length)
#' model <- xgb_train(list(nthread = 2), d, nrounds = 10)
#' path <- tempfile(fileext = ".ubj")
#' xgb_save(model, path)
#' identical(xgb_load(path), model)
#' unlink(path)
#' @export
xgb_save <- function(model, path, exact = TRUE, labels = FALSE, round_splits = FALSE) {
  if (missing(model) || missing(path)) {
    abort("param", "`{if (missing(model)) 'model' else 'path'}` is required.")
  }
  for (name in c("exact", "labels", "round_splits")) check_flag(get(name), name)
  target <- resolve_output_path(path)
  validate_model(model, "model")
  write_model(model, target, exact = exact, labels = labels, round_splits = round_splits)
  invisible(path)
}

# xgb_save() without its checks. `path` comes from resolve_output_path().
write_model <- function(model, path, format = get_file_format(path), exact = TRUE, labels = FALSE,
                        round_splits = FALSE) {
  options <- list(format = format, exact = exact, labels = labels, round_splits = round_splits)
  content <- if (format == "rds") model else encode_document(export_model(model, options), format)
  write_file_atomically(content, path)
}

#' @rdname xgb_save
#' @export
xgb_load <- function(path, levels = NULL) {
  if (missing(path)) {
    abort("param", "`path` is required.")
  }
  read_model(path, levels)
}

# `default_format` applies if the extension of `path` names no format.
read_model <- function(path, levels = NULL, default_format = "ubj") {
  check_path(path)
  if (dir.exists(path) || file.access(path, 4) != 0) {
    abort("io", "{format_values(path)} is not a readable file.")
  }
  source <- normalizePath(path)
  tryCatch(
    {
      # XGBoost writes UBJSON under any name, even .rds. Unserializing can run code, so the content
      # alone never selects it.
      is_rds <- get_file_format(path, default_format) == "rds" &&
        !identical(readBin(source, "raw", 1), charToRaw("{"))
      model <- if (is_rds) {
        read_rds(source)
      } else {
        read_document(source, function(document) import_model(document, is.null(levels)))
      }
      validate_model(model, "model")
      if (is.null(levels)) model else label_codes(model, levels)
    },
    steadyboost_error_model = function(e) {
      abort("model", "Cannot load {format_values(path)}. {conditionMessage(e)}")
    }
  )
}

# As in XGBoost, an unknown extension means UBJSON by default.
get_file_format <- function(path, default = "ubj") {
  has_extension <- function(format) {
    grepl(sprintf("[.]%s$", format), path, ignore.case = TRUE, useBytes = TRUE)
  }
  Find(has_extension, c("rds", "ubj", "json")) %||% default
}

read_rds <- function(path) {
  model <- tryCatch(readRDS(path), error = function(e) {
    abort("model", "It is truncated, or not an RDS file: {conditionMessage(e)}")
  })
  if (inherits(model, "xgb.Booster")) {
    abort("model", "It holds an `xgb.Booster`. Write that to a .ubj file with `xgb.save()`.")
  }
  if (!inherits(model, "xgb_model")) {
    abort("model", "It holds {format_class(model)}, not a model.")
  }
  model
}

# Predicts for zero rows, so that the core validates the trees.
validate_model <- function(object, arg) {
  model <- check_model(object, arg)
  n <- length(model$schema$kind)
  rows <- if (all(model$schema$kind == "numeric")) {
    matrix(0, 0, n, dimnames = list(NULL, model$schema$names))
  } else {
    stats::setNames(list2DF(rep(list(logical()), n)), model$schema$names)
  }
  margin <- if (model$needs_base_margin) matrix(0, 0, length(model$intercept))
  predict(object, rows, type = "margin", base_margin = margin, device = "cpu")
  if (!is_gblinear(model$params)) {
    check_node_fields(model$trees, c("gain", "cover", "weight"))
  }
}
