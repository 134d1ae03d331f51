# Runs each kind of job on the thread pool, and on the device threads of CPU shards. The results
# must equal those of one thread.

library(steadyboost)
options(steadyboost.tuning = list(all_threads = TRUE, page_rows = 512))
set.seed(1)
x <- data.frame(matrix(runif(6000 * 12), 6000), level = sample(letters, 6000, TRUE))
x$sparse <- rbinom(6000, 1, 0.02) * rexp(6000)
x$X1[1:500] <- NA
label <- floor(2 * x$X2 + x$X3 * (x$level < "k"))

jobs <- list(
  list(subsample = 0.5, sampling_method = "gradient_based", max_bin = 600, max_depth = 9),
  list(objective = "multi:softprob", multi_strategy = "multi_output_tree", eval_metric = "auc"),
  list(objective = "reg:absoluteerror", booster = "dart", rate_drop = 0.5),
  list(objective = "rank:ndcg", grow_policy = "lossguide", max_leaves = 20),
  list(booster = "gblinear")
)

run_job <- function(params, nthread, device = "cpu") {
  data <- xgb_dmatrix(x, label, group = rep(20, 300), nthread = nthread)
  params <- c(params, list(seed = 1, nthread = nthread, device = device))
  model <- xgb_train(params, data, 3, list(train = data), verbose = 0)
  lapply(c("margin", "contrib"), predict, object = model, newdata = x, nthread = nthread)
}

for (params in jobs) {
  expected <- run_job(params, 1)
  stopifnot(identical(run_job(params, 4), expected))
  stopifnot(identical(run_job(params, 6, rep("cpu", 3)), expected))
}
cat("No data race in", length(jobs), "jobs\n")
