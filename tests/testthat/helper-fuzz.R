# Random corruption of models and page files. tools/fuzz-models.R runs it for longer.

fuzz_values <- list(
  NULL, NA, TRUE, -1, 0, 1, 2, 0.5, 1e9, 2^40, Inf, NaN, 1e300, -1L, 0L, 3L, NA_integer_,
  .Machine$integer.max, "", "x", NA_character_, "dart", "gblinear", "date", "code", "categorical",
  "multi:softmax", "reg:quantileerror", list(), list(1), 1:2, as.raw(255), factor("a"), sum
)

corrupt_vector <- function(x) {
  index <- sample(length(x), 1)
  same_type <- Filter(
    function(value) identical(typeof(value), typeof(x)) && !is.object(value), fuzz_values
  )
  switch(sample(7, 1, prob = c(3, 3, 1, 1, 1, 1, 1)),
    replace(x, index, sample_one(same_type)[[1]]),
    replace(x, index, x[[sample(length(x), 1)]]),
    x[-index],
    c(x, x[index]),
    x[0],
    matrix(x),
    sample_one(fuzz_values)
  )
}

# The model fields that native code reads, which are corrupted most often.
native_fields <- c("trees", "linear", "dart", "position_bias")

# Corrupts one random element of a nested list.
corrupt_list <- function(x) {
  if (length(x) == 0 || stats::runif(1) < 0.07 && !inherits(x, "xgb_model")) {
    return(sample_one(fuzz_values))
  }
  if (!is.list(x)) {
    return(corrupt_vector(x))
  }
  is_native <- seq_along(x) %in% match(native_fields, names(x)) & lengths(x) > 0
  i <- sample(length(x), 1, prob = sqrt(lengths(x) + 1) + 15 * is_native)
  classes <- oldClass(x)
  x <- unclass(x)
  x[i] <- list(corrupt_list(x[[i]]))
  structure(x, class = classes)
}

# Every operation on a model. `d` is its training xgb_dmatrix.
model_operations <- list(
  response = function(model, d) predict(model, d, device = "cpu"),
  class = function(model, d) predict(model, d, "class", device = "cpu"),
  leaf = function(model, d) predict(model, d, "leaf", device = "cpu"),
  contrib = function(model, d) predict(model, d, "contrib", device = "cpu"),
  interaction = function(model, d) predict(model, d[1:2, ], "interaction", device = "cpu"),
  summary = function(model, d) utils::capture.output(summary(model)),
  digest = function(model, d) xgb_digest(model),
  tables = function(model, d) if (is.null(model[["linear"]])) xgb_trees(model) else coef(model),
  slice = function(model, d) predict(xgb_slice(model, 1), d, device = "cpu"),
  save = function(model, d) unlink(save_temp_model(model, "ubj")),
  continue = function(model, d) {
    xgb_train(list(device = "cpu"), d, 1, list(d = d), 2, xgb_model = model, verbose = 0)
  }
)

# A `model` and its training `data` for each element of `fault_params`.
make_fuzz_targets <- function() {
  data <- make_fault_data(60)
  data$x$day <- as.Date("2024-01-01") + 1:60
  lapply(fault_params, function(params) {
    d <- make_fault_dmatrix(data, params)
    params <- c(params, max_depth = if (!is_gblinear(params)) 2, seed = 1, device = "cpu")
    list(model = xgb_train(params, d, 3, list(d = d), 1, verbose = 0), data = d)
  })
}

# Returns the messages of all errors and warnings without a steadyboost class that
# `model_operations` signal.
find_unclassed_errors <- function(model, d) {
  outcomes <- lapply(model_operations, function(operation) {
    tryCatch(
      {
        suppressWarnings(operation(model, d), classes = "steadyboost_warning")
        NULL
      },
      steadyboost_error = function(e) NULL,
      error = conditionMessage,
      warning = conditionMessage
    )
  })
  unlist(outcomes)
}

# A workload that trains from a page file with dense and sparse tiles.
make_paged_workload <- function() {
  x <- withr::with_seed(1, matrix(sample.int(3, 4e4 * 30, TRUE) - 1L, 4e4))
  x[, 21:30] <- x[, 21:30] * (seq_len(4e4) %% 13 == 0)
  d <- xgb_dmatrix(x, x[, 1] + x[, 30])
  params <- list(max_depth = 2, max_bin = 4, max_host_memory = 1e6, device = "cpu", nthread = 2)
  function() xgb_digest(xgb_train(params, d, 1, verbose = 0))
}

# Runs `workload` while random bytes of the page file `path` are overwritten. Returns its result, or
# "rejected" for an I/O error.
with_corrupt_pages <- function(path, workload) {
  original <- read_bytes(path)
  write_pages <- function(bytes) {
    file <- file(path, "r+b", raw = TRUE)
    on.exit(close(file))
    writeBin(bytes, file)
  }
  on.exit(write_pages(original))
  indices <- sample(length(original), 1) + seq_len(sample_one(c(1, 8, 4096))) - 1
  indices <- indices[indices <= length(original)]
  write_pages(
    replace(
      original, indices, as.raw(sample_one(list(0, 255, sample(0:255, length(indices), TRUE))))
    )
  )
  tryCatch(workload(), steadyboost_error_io = function(e) "rejected")
}
