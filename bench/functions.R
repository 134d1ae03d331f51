# Each exported function, on a small and a large input, beside XGBoost's nearest.
#
#   Rscript bench/functions.R [device=cuda] [sizes=small,large] [only=cv,save] [xgboost_lib=PATH]

bench_directory <- dirname(sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)))
for (file in c("options.R", "workloads.R", "measure.R")) {
  source(file.path(bench_directory, file))
}
library(steadyboost)
library(xgboost)

device <- get_option("device", "cpu")
sizes <- list(small = c(rows = 1e3, rounds = 20), large = c(rows = 2e5, rounds = 300))
params <- list(
  objective = "binary:logistic",
  eta = 0.1,
  device = device,
  nthread = parallel::detectCores()
)
linear <- c(params, booster = "gblinear", updater = "coord_descent")

# The inputs of the calls below. Names that end in 2 are XGBoost's.
make_inputs <- function(size) {
  set.seed(1)
  x <- draw_uniform_matrix(size[["rows"]], 40)
  colnames(x) <- paste0("x", 1:40)
  y <- as.numeric(compute_signal(x) + rnorm(nrow(x)) > 0)
  d <- xgb_dmatrix(x, y)
  d2 <- xgb.DMatrix(x, label = y)
  paths <- tempfile(fileext = c(".ubj", ".ubj", ".rds", ".rds"))
  list(
    x = x,
    y = y,
    d = d,
    d2 = d2,
    paths = paths,
    first_rows = x[1:1000, ],
    half = seq(1L, nrow(x), by = 2L),
    frame = data.frame(x, f = sample(letters, nrow(x), TRUE), stringsAsFactors = TRUE),
    m = xgb_train(params, d, size[["rounds"]], list(train = d), verbose = 0),
    m2 = xgb.train(params, d2, size[["rounds"]], list(train = d2), verbose = 0),
    l = xgb_train(linear, d, 20),
    l2 = suppressWarnings(xgb.train(linear, d2, 20))
  )
}

# The steadyboost call, then XGBoost's if that needs no other package. xgb_dmatrix() defers binning
# to the first training, so those two cases include a round.
calls <- list(
  dmatrix = expression(
    xgb_train(params, xgb_dmatrix(x, y), 1),
    xgb.train(params, xgb.DMatrix(x, y), 1)
  ),
  frame = expression(
    xgb_train(params, xgb_dmatrix(frame, y), 1),
    xgb.train(params, xgb.DMatrix(frame, y), 1)
  ),
  rows = expression(d[half, ], xgb.slice.DMatrix(d2, half)),
  info = expression(xgb_info(d, "label"), getinfo(d2, "label")),
  set_info = expression(`xgb_info<-`(d, "label", y), setinfo(d2, "label", y)),
  train = expression(xgb_train(params, d, 10), xgb.train(params, d2, 10)),
  continue = expression(
    xgb_train(params, d, 10, xgb_model = m),
    xgb.train(params, d2, 10, xgb_model = m2)
  ),
  callback = expression(
    xgb_train(params, d, 10, callbacks = xgb_callback(function(...) FALSE)),
    xgb.train(params, d2, 10, callbacks = list(xgb.Callback(f_after_iter = function(...) FALSE)))
  ),
  schedule = expression(
    xgb_train(params, d, 10, callbacks = xgb_schedule(eta = 1 / 1:10)),
    xgb.train(params, d2, 10, callbacks = list(xgb.cb.reset.parameters(list(eta = 1 / 1:10))))
  ),
  checkpoint = expression(
    xgb_train(params, d, 10, callbacks = xgb_checkpoint(paths[[3]], 2)),
    xgb.train(params, d2, 10, callbacks = list(xgb.cb.save.model(2, paths[[2]])))
  ),
  cv = expression(
    xgb_cv(params, d, 10, nfold = 5, verbose = 0),
    xgb.cv(params, d2, 10, nfold = 5, verbose = 0)
  ),
  fit = expression(
    xgb_fit(frame, factor(y), nrounds = 10, device = device, verbose = 0),
    xgboost(frame, factor(y), nrounds = 10, device = device)
  ),
  predict = expression(predict(m, x, device = device), predict(m2, x)),
  predict_frame = expression(predict(m, frame[1:40], device = device), predict(m2, frame[1:40])),
  leaf = expression(
    predict(m, first_rows, "leaf", device = device),
    predict(m2, first_rows, predleaf = TRUE)
  ),
  contrib = expression(
    predict(m, first_rows, "contrib", device = device),
    predict(m2, first_rows, predcontrib = TRUE)
  ),
  importance = expression(xgb_importance(m), xgb.importance(model = m2)),
  trees = expression(xgb_trees(m), xgb.model.dt.tree(model = m2)),
  slice = expression(xgb_slice(m, 10), xgb.slice.Booster(m2, 1, 10)),
  coef = expression(coef(l), coef(l2)),
  print = expression(capture.output(m), capture.output(m2)),
  save_rds = expression(xgb_save(m, paths[[3]]), saveRDS(m2, paths[[4]], compress = FALSE)),
  load_rds = expression(xgb_load(paths[[3]]), readRDS(paths[[4]])),
  save = expression(xgb_save(m, paths[[1]]), xgb.save(m2, paths[[2]])),
  load = expression(xgb_load(paths[[1]]), xgb.load(paths[[2]])),
  plot_importance = expression(xgb_plot_importance(m)),
  plot_beeswarm = expression(
    xgb_plot_beeswarm(m, first_rows),
    xgb.ggplot.shap.summary(first_rows, model = m2)
  ),
  plot_dependence = expression(
    xgb_plot_dependence(m, first_rows, "x1"),
    xgb.plot.shap(first_rows, model = m2, features = "x1", plot = FALSE)
  ),
  plot_waterfall = expression(xgb_plot_waterfall(m, first_rows[1, , drop = FALSE])),
  plot_partial = expression(xgb_plot_partial(m, x, "x1")),
  plot_tree = expression(xgb_plot_tree(m)),
  plot_learning = expression(xgb_plot_learning(m)),
  plot_path = expression(xgb_plot_path(l)),
  coef_path = expression(xgb_coef_path(l)),
  summary = expression(summary(m)),
  digest = expression(xgb_digest(m)),
  plan = expression(xgb_plan(params, d)),
  devices = expression(xgb_devices()),
  memory = expression(xgb_memory()),
  free = expression(xgb_free(xgb_dmatrix(first_rows)))
)

measure_milliseconds <- function(call, inputs) {
  run <- function() suppressWarnings(eval(call, inputs))
  tryCatch(1000 * measure_median(run, 0.7, 9), error = function(e) {
    message(conditionMessage(e))
    NA
  })
}

for (size in get_option("sizes", names(sizes))) {
  inputs <- make_inputs(sizes[[size]])
  cat(sprintf("%s on %s: our milliseconds, XGBoost's, and the ratio\n", size, device))
  for (name in get_option("only", names(calls))) {
    times <- vapply(calls[[name]], measure_milliseconds, 0, inputs)[1:2]
    cat(sprintf("%-16s %9.3f %9.3f %7.2f\n", name, times[[1]], times[[2]], times[[2]] / times[[1]]))
  }
}
