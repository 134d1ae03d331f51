# Seconds to save and load models in each format, beside XGBoost on the same trees; and to predict
# with a model that came from XGBoost. `export` saves with `exact = FALSE`, and `import` loads
# XGBoost's own file. Unlike XGBoost's, our saves wait for the disk; `clock=cpu` excludes that.
#
#   Rscript bench/exchange.R [shapes=typical,small,deep,factors,wide] [formats=rds,ubj,json]
#     [scale=1] [clock=elapsed]

bench_directory <- dirname(sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)))
for (file in c("options.R", "measure.R")) source(file.path(bench_directory, file))
library(steadyboost)

# `scale` multiplies the tree counts.
shapes <- list(
  typical = list(rows = 2e4, columns = 20, depth = 6, trees = 5000),
  small = list(rows = 500, columns = 5, depth = 2, trees = 20000),
  deep = list(rows = 5e4, columns = 4, depth = 24, trees = 15),
  factors = list(rows = 5000, columns = 2, depth = 6, trees = 2000, levels = c(200, 30, 8)),
  wide = list(rows = 300, columns = 2000, depth = 4, trees = 2000)
)

train_shape <- function(shape) {
  set.seed(1)
  x <- as.data.frame(matrix(rnorm(shape$rows * shape$columns), shape$rows))
  for (count in shape$levels) x[[paste0("f", count)]] <- factor(sample(count, shape$rows, TRUE))
  y <- sin(3 * x[[1]]) * x[[2]] + rnorm(shape$rows)
  params <- list(max_depth = shape$depth, eta = 2 / max(shape$trees, 40), max_bin = 16, seed = 1)
  tree_count <- ceiling(shape$trees * as.numeric(get_option("scale", 1)))
  xgb_train(params, xgb_dmatrix(x, y), tree_count, verbose = 0)
}

# The mean of up to 20 runs, so that it includes the garbage collections that they cause.
time_code <- function(code) {
  code <- substitute(code)
  fields <- if (get_option("clock", "elapsed") == "cpu") c("user.self", "sys.self") else "elapsed"
  start <- proc.time()
  for (run_count in 1:20) {
    eval(code, parent.frame())
    seconds <- sum((proc.time() - start)[fields])
    if (seconds > 1) break
  }
  seconds / run_count
}

time_format <- function(format, model) {
  our_path <- tempfile(fileext = paste0(".", format))
  peer_path <- tempfile(fileext = paste0(".", format))
  on.exit(unlink(c(our_path, peer_path)))
  row <- c(save = time_code(xgb_save(model, our_path)), load = time_code(xgb_load(our_path)))
  stopifnot(identical(xgb_load(our_path), model))
  row[["MB"]] <- file.size(our_path) / 1e6
  row[c("export", "import", "xgboost_save", "xgboost_load", "xgboost_MB")] <- NA
  if (format == "rds") {
    return(row)
  }
  row[["export"]] <- time_code(xgb_save(model, our_path, exact = FALSE))
  booster <- xgboost::xgb.load(our_path)
  xgboost::xgb.attr(booster, "steadyboost") <- NULL
  row[["xgboost_save"]] <- time_code(xgboost::xgb.save(booster, peer_path))
  row[["import"]] <- time_code(xgb_load(peer_path))
  row[["xgboost_load"]] <- time_code(xgboost::xgb.load(peer_path))
  replace(row, "xgboost_MB", file.size(peer_path) / 1e6)
}

for (name in get_option("shapes", names(shapes))) {
  model <- train_shape(shapes[[name]])
  cat(sprintf("\n%s: %d trees, %d nodes\n", name, model$nrounds, length(model$trees$left)))
  formats <- get_option("formats", c("rds", "ubj", "json"))
  print(round(t(sapply(formats, time_format, model)), 3), width = 100)
}

rows <- matrix(rnorm(2e5 * 100), ncol = 100)
data <- xgboost::xgb.DMatrix(rows[1:2e4, ], label = rowSums(sin(rows[1:2e4, ])))
booster <- xgboost::xgb.train(list(nthread = 2), data, 100)
path <- tempfile(fileext = ".ubj")
invisible(xgboost::xgb.save(booster, path))
imported <- xgb_load(path)
cat("\nPredicting 200,000 x 100 with 100 of XGBoost's trees\n")
print(round(digits = 4, c(
  steadyboost = time_code(predict(imported, rows, device = "cpu", nthread = 2)),
  xgboost = time_code(predict(booster, rows))
)))
