# Each objective's held-out loss on real data, beside XGBoost's.
#
#   Rscript bench/objectives.R [splits=10] [only=cox,aft] [xgboost_lib=PATH]
#
# Both libraries' predictions are scored by the tests' reference R metrics. A score for which higher
# is better counts as its distance from 1.

bench_directory <- dirname(sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)))
for (file in c("options.R", "tasks.R", "../tests/testthat/helper-metrics.R")) {
  source(file.path(bench_directory, file))
}

make_task <- function(data, drop, ...) {
  list(x = data.matrix(data[setdiff(names(data), drop)]), fields = list(...))
}

concrete <- with(
  modeldata::concrete,
  make_task(modeldata::concrete, "compressive_strength", label = compressive_strength)
)
ames <- with(modeldata::ames, make_task(modeldata::ames, "Sale_Price", label = Sale_Price / 1e5))
churn <- with(
  modeldata::mlc_churn,
  make_task(modeldata::mlc_churn, "churn", label = as.numeric(churn == "yes"))
)
credit <- with(
  modeldata::credit_data,
  make_task(modeldata::credit_data, "Status", label = as.numeric(Status == "bad"))
)
attrition <- with(
  modeldata::attrition,
  make_task(modeldata::attrition, "Attrition", label = as.numeric(Attrition == "Yes"))
)
quakes <- with(datasets::quakes, make_task(datasets::quakes, "stations", label = stations))
outcomes <- c("pid", "rtime", "recur", "dtime", "death")
hazards <- with(
  survival::rotterdam,
  make_task(survival::rotterdam, outcomes, label = ifelse(death == 1, dtime, -dtime))
)
survival_times <- with(
  survival::rotterdam,
  make_task(
    survival::rotterdam,
    outcomes,
    label_lower_bound = dtime,
    label_upper_bound = ifelse(death == 1, dtime, Inf)
  )
)
# January's flights. A query is a day's departures from an airport, to be ordered by their delay.
flights <- subset(nycflights13::flights, month == 1 & !is.na(arr_delay))
flights <- flights[order(flights$day, flights$origin), ]
flight_features <- flights[c(
  "day",
  "sched_dep_time",
  "sched_arr_time",
  "distance",
  "carrier",
  "origin",
  "dest"
)]
delays <- make_task(flight_features, NULL, label = pmax(flights$arr_delay, 0))
make_ranking_task <- function(breaks) {
  make_task(
    flight_features,
    NULL,
    label = findInterval(flights$arr_delay, breaks),
    qid = cumsum(!duplicated(flights[c("day", "origin")]))
  )
}

make_case <- function(task, metric, objective, ...) {
  c(task, list(metric = metric, params = list(objective = objective, ...)))
}

cases <- list(
  squaredlog = make_case(ames, "rmsle", "reg:squaredlogerror"),
  squaredlog_concrete = make_case(concrete, "rmsle", "reg:squaredlogerror"),
  pseudohuber = make_case(ames, "mphe", "reg:pseudohubererror"),
  pseudohuber_concrete = make_case(concrete, "mphe", "reg:pseudohubererror"),
  absolute = make_case(ames, "mae", "reg:absoluteerror"),
  absolute_concrete = make_case(concrete, "mae", "reg:absoluteerror"),
  quantile = make_case(ames, "quantile", "reg:quantileerror", quantile_alpha = c(0.1, 0.5, 0.9)),
  quantile_concrete = make_case(
    concrete,
    "quantile",
    "reg:quantileerror",
    quantile_alpha = c(0.1, 0.5, 0.9)
  ),
  expectile = make_case(ames, "expectile", "reg:expectileerror", expectile_alpha = 0.8),
  expectiles = make_case(ames, "expectile", "reg:expectileerror", expectile_alpha = c(0.2, 0.8)),
  expectiles_concrete = make_case(
    concrete,
    "expectile",
    "reg:expectileerror",
    expectile_alpha = c(0.2, 0.8)
  ),
  expectiles_quakes = make_case(
    quakes,
    "expectile",
    "reg:expectileerror",
    expectile_alpha = c(0.2, 0.8)
  ),
  gamma = make_case(ames, "gamma-deviance", "reg:gamma"),
  gamma_200_bins = make_case(ames, "gamma-deviance", "reg:gamma", max_bin = 200),
  gamma_300_bins = make_case(ames, "gamma-deviance", "reg:gamma", max_bin = 300),
  gamma_concrete = make_case(concrete, "gamma-deviance", "reg:gamma"),
  tweedie = make_case(delays, "tweedie-nloglik", "reg:tweedie"),
  poisson = make_case(quakes, "poisson-nloglik", "count:poisson"),
  logitraw = make_case(churn, "logloss", "binary:logitraw"),
  logitraw_from_zero = make_case(churn, "logloss", "binary:logitraw", base_score = 0),
  logitraw_credit = make_case(credit, "logloss", "binary:logitraw"),
  logitraw_attrition = make_case(attrition, "logloss", "binary:logitraw"),
  hinge = make_case(churn, "error", "binary:hinge"),
  pairwise = make_case(make_ranking_task(c(0, 15, 60)), "ndcg", "rank:pairwise"),
  ndcg = make_case(make_ranking_task(c(0, 15, 60)), "ndcg", "rank:ndcg"),
  ndcg_mean = make_case(
    make_ranking_task(c(0, 15, 60)),
    "ndcg",
    "rank:ndcg",
    lambdarank_pair_method = "mean"
  ),
  ndcg_unbiased = make_case(make_ranking_task(15), "ndcg", "rank:ndcg", lambdarank_unbiased = 1),
  map = make_case(make_ranking_task(15), "map", "rank:map"),
  cox = make_case(hazards, "cox-nloglik", "survival:cox"),
  aft = make_case(survival_times, "aft-nloglik", "survival:aft"),
  aft_logistic = make_case(
    survival_times,
    "aft-nloglik",
    "survival:aft",
    aft_loss_distribution = "logistic"
  ),
  aft_extreme = make_case(
    survival_times,
    "aft-nloglik",
    "survival:aft",
    aft_loss_distribution = "extreme"
  )
)

checked_rounds <- c(25, 50, 100, 200)
libraries <- list(
  our_result = list(
    data = steadyboost::xgb_dmatrix,
    train = steadyboost::xgb_train,
    predict = function(model, x, n) predict(model, x, rounds = n)
  ),
  xgboost = list(
    data = xgboost::xgb.DMatrix,
    train = xgboost::xgb.train,
    predict = function(model, x, n) predict(model, x, iterationrange = c(1, n))
  )
)

# The loss after each of `checked_rounds`.
compute_test_losses <- function(split, library, case) {
  set.seed(split)
  unit <- if (is.null(case$fields$qid)) seq_len(nrow(case$x)) else case$fields$qid
  is_test <- unit %in% sample(max(unit), max(unit) / 4)
  data <- do.call(
    library$data,
    c(list(case$x[!is_test, ]), subset_fields(case$fields, !is_test), nthread = 1)
  )
  params <- c(case$params, eta = 0.1, max_depth = 4, nthread = 1, seed = split)
  model <- library$train(params, data, max(checked_rounds), verbose = 0)
  test <- subset_fields(case$fields, is_test)
  vapply(checked_rounds, FUN.VALUE = 0, function(n) {
    p <- library$predict(model, case$x[is_test, ], n)
    p <- if (case$params$objective == "binary:logitraw") stats::plogis(p) else p
    metric_value <- compute_metric(case$metric, p, test[["label"]], NULL, c(case$params, test))
    if (case$metric %in% c("ndcg", "map")) 1 - metric_value else metric_value
  })
}

splits <- seq_len(as.integer(get_option("splits", 10)))
cat("Losses at each library's best number of rounds; then the ratio at", checked_rounds, "\n")
for (name in get_option("only", names(cases))) {
  compute_losses <- function(library) {
    vapply(splits, compute_test_losses, checked_rounds, library, cases[[name]])
  }
  our_result <- compute_losses(libraries$our_result)
  peer_result <- tryCatch(compute_losses(libraries$xgboost), error = function(e) our_result * NA)
  select_best <- function(losses) losses[order(rowMeans(losses))[[1]], ]
  cat(sprintf(
    "%-21s %8.5g %8.5g  ratio %.3f (standard error %.3f)  %s\n",
    name,
    mean(select_best(our_result)),
    mean(select_best(peer_result)),
    mean(select_best(our_result)) / mean(select_best(peer_result)),
    stats::sd(select_best(our_result) - select_best(peer_result)) /
      sqrt(length(splits)) /
      mean(select_best(peer_result)),
    paste(sprintf("%.3f", rowMeans(our_result) / rowMeans(peer_result)), collapse = " ")
  ))
}
