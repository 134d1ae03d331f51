# Held-out loss and seconds of xgb_fit() beside CatBoost, both at their defaults. A quarter of the
# rows is held out, and results are means over the splits.
#
#   tools/conda.sh bench Rscript bench/fit.R [name=value ...]
#
#   groups=tuned,unseen  some of tuned, simulated, large, checked, unseen; by default not large
#   only=spam,ames       some of the data sets
#   splits=1,2           the seeds of the splits
#   threads=N            by default, all cores
#   cache=DIRECTORY      keeps CatBoost's results, whose times are then from an earlier run

bench_directory <- dirname(sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)))
for (file in c("options.R", "fit-data.R")) {
  source(file.path(bench_directory, file))
}

threads <- as.integer(get_option("threads", parallel::detectCores()))
cache <- get_option("cache", NULL)

fit_steadyboost <- function(train, test) {
  seconds <- system.time(model <- steadyboost::xgb_fit(y ~ ., train, nthread = threads))
  type <- if (is.factor(test$y)) "prob" else "response"
  predicted <- suppressWarnings(predict(model, test, type), classes = "steadyboost_warning_levels")
  c(loss = compute_test_loss(predicted, test$y), seconds = seconds[["elapsed"]])
}

fit_catboost <- function(train, test) {
  make_pool <- function(data, ...) {
    x <- lapply(data[names(data) != "y"], function(x) {
      if (is.factor(x)) factor(ifelse(is.na(x), "missing", as.character(x))) else as.numeric(x)
    })
    catboost::catboost.load_pool(as.data.frame(x), ..., thread_count = threads)
  }
  y <- train$y
  loss <- if (!is.factor(y)) "RMSE" else if (nlevels(y) == 2) "Logloss" else "MultiClass"
  params <- list(
    loss_function = loss, thread_count = threads, logging_level = "Silent",
    allow_writing_files = FALSE
  )
  seconds <- system.time(model <- catboost::catboost.train(
    make_pool(train, label = as.numeric(y) - is.factor(y)),
    params = params
  ))
  type <- if (is.factor(y)) "Probability" else "RawFormulaVal"
  predicted <- catboost::catboost.predict(model, make_pool(test), prediction_type = type)
  if (loss == "Logloss") {
    predicted <- cbind(1 - predicted, predicted)
  }
  c(loss = compute_test_loss(predicted, test$y), seconds = seconds[["elapsed"]])
}

cache_result <- function(key, result) {
  if (is.null(cache)) {
    return(result)
  }
  path <- file.path(cache, sprintf("catboost-%s-%d.rds", key, threads))
  if (!file.exists(path)) saveRDS(result, path)
  readRDS(path)
}

compare_results <- function(name, data) {
  rowMeans(sapply(as.integer(get_option("splits", 1:2)), function(seed) {
    rows <- split_rows(data, seed)
    c(
      steadyboost = fit_steadyboost(data[rows, ], data[-rows, ]),
      catboost = cache_result(paste0(name, "-", seed), fit_catboost(data[rows, ], data[-rows, ]))
    )
  }))
}

for (group in get_option("groups", c("tuned", "simulated", "checked", "unseen"))) {
  generators <- fit_data[[group]]
  names <- intersect(names(generators), get_option("only", names(generators)))
  if (length(names) == 0) next
  table <- data.frame(t(sapply(names, function(name) compare_results(name, generators[[name]]()))))
  table$loss_ratio <- table$steadyboost.loss / table$catboost.loss
  table$time_ratio <- table$steadyboost.seconds / table$catboost.seconds
  print(format(signif(table, 4), scientific = FALSE, drop0trailing = TRUE), width = 120)
  cat(sprintf(
    "%s: loss ratio %.3f (geometric mean), %.3f at worst; time ratio %.2f, %.2f in total\n\n",
    group, exp(mean(log(table$loss_ratio))), max(table$loss_ratio),
    exp(mean(log(table$time_ratio))), sum(table$steadyboost.seconds) / sum(table$catboost.seconds)
  ))
}
