# The latency of Ctrl-C: for a large single-threaded job of each kind, the maximum CPU time in
# native code between two interrupt polls. A poll is due every 0.1 s.
#
#   Rscript bench/interrupts.R [PATTERN]

bench_directory <- dirname(sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)))
source(file.path(bench_directory, "options.R"))
library(steadyboost)
options(steadyboost.nthread = 1)

# Every native call starts with new_run_config() and ends with stop_on_failure().
clock <- new.env()
record_poll <- function(is_measured = TRUE) {
  now <- sum(proc.time()[1:2])
  if (is_measured) {
    clock$max_interval <- max(clock$max_interval, now - clock$last)
  }
  clock$last <- now
}
stop_on_failure <- steadyboost:::stop_on_failure
utils::assignInNamespace("new_run_config", ns = "steadyboost", function(threads, ...) {
  record_poll(FALSE)
  list(threads = threads, simd = 2L, progress = function(share) record_poll())
})
utils::assignInNamespace("stop_on_failure", ns = "steadyboost", function(result) {
  force(result)
  record_poll()
  stop_on_failure(result)
})

set.seed(1)
n <- 2e7
x <- cbind(a = runif(n), b = runif(n))
y <- x[, 1] + rexp(n)
grade <- as.numeric(y > 2)
tall <- xgb_dmatrix(x, y)
take_rows <- function(rows, ...) xgb_dmatrix(x[seq_len(rows), ], grade[seq_len(rows)], ...)
replace_fields <- function(...) {
  fields <- list(...)
  for (name in names(fields)) {
    xgb_info(tall, name) <- fields[[name]]
  }
  tall
}
train <- function(d, ..., nrounds = 1) {
  xgb_train(list(device = "cpu", ...), d, nrounds, list(d = d), verbose = 0)
}
draw_matrix <- function(rows, columns) matrix(runif(rows * columns), rows)

# The model with all its rounds repeated, which is quicker than training that many.
repeat_rounds <- function(model, times) {
  trees <- model$trees
  by_node <- setdiff(names(trees), c("start", "sets"))
  trees[by_node] <- lapply(trees[by_node], rep, times)
  trees$start <- c(0L, cumsum(rep(diff(trees$start), times)))
  replace(model, c("trees", "nrounds"), list(trees, model$nrounds * times))
}
explain <- function(type, rows, columns, depth, nrounds, times = 1L) {
  x <- draw_matrix(2e4, columns)
  model <- train(xgb_dmatrix(x, rnorm(2e4)), max_depth = depth, nrounds = nrounds, eta = 0.01)
  predict(repeat_rounds(model, times), x[seq_len(rows), , drop = FALSE], type, device = "cpu")
}

cases <- expression(
  binning = train(tall, nrounds = 0),
  wide = train(xgb_dmatrix(draw_matrix(1000, 3e4), y[1:1000]), nrounds = 2),
  deep = train(tall, max_depth = 18),
  lossguide = train(tall, max_depth = 0, max_leaves = 2e4, grow_policy = "lossguide"),
  sampled = train(tall, subsample = 0.3, sampling_method = "gradient_based"),
  dart = train(tall, booster = "dart", rate_drop = 1, nrounds = 4),
  absolute = train(tall, objective = "reg:absoluteerror"),
  quantiles = train(tall, objective = "reg:quantileerror", quantile_alpha = 1:3 / 4),
  huber = train(tall, objective = "reg:pseudohubererror"),
  tweedie = train(tall, objective = "reg:tweedie"),
  auc = train(replace_fields(label = grade), objective = "binary:logistic", eval_metric = "auc"),
  classes = train(
    take_rows(1e5),
    objective = "multi:softprob",
    num_class = 300,
    eval_metric = "auc"
  ),
  vectors = train(
    take_rows(1e5),
    objective = "multi:softprob",
    num_class = 300,
    multi_strategy = "multi_output_tree"
  ),
  cox = train(tall, objective = "survival:cox"),
  aft = train(
    replace_fields(label_lower_bound = y, label_upper_bound = 2 * y),
    objective = "survival:aft"
  ),
  queries = train(take_rows(2e6, group = rep(100, 2e4)), objective = "rank:ndcg"),
  one_query = train(
    take_rows(3e6, group = 3e6),
    objective = "rank:ndcg",
    eval_metric = c("map", "auc")
  ),
  all_pairs = train(
    take_rows(2e4, group = 2e4),
    objective = "rank:map",
    lambdarank_num_pair_per_sample = 2e4
  ),
  sampled_pairs = train(
    take_rows(2000, group = 2000),
    objective = "rank:pairwise",
    lambdarank_pair_method = "mean",
    lambdarank_num_pair_per_sample = 5e4
  ),
  cv = xgb_cv(list(device = "cpu"), tall, 1, nfold = 3, verbose = 0),
  linear = train(xgb_dmatrix(draw_matrix(1e5, 300), y[1:1e5]), booster = "gblinear", nrounds = 5),
  greedy = train(
    xgb_dmatrix(draw_matrix(3e4, 500), y[1:3e4]),
    booster = "gblinear",
    feature_selector = "greedy"
  ),
  predict = predict(train(take_rows(1e4), nrounds = 3000, eta = 0.01), x[1:5e5, ], device = "cpu"),
  leaf = explain("leaf", 2e4, 10, 6, 2000),
  contrib = explain("contrib", 1000, 30, 20, 100),
  interaction = explain("interaction", 100, 200, 20, 30),
  large_model = explain("interaction", 64, 50, 14, 20, times = 200L)
)

for (name in grep(get_positional_argument(""), names(cases), value = TRUE)) {
  clock$max_interval <- 0
  seconds <- sum(system.time(eval(cases[[name]]))[1:2])
  cat(sprintf("%-12s %5.1f s in all, longest wait %.2f s\n", name, seconds, clock$max_interval))
}
