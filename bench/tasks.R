# Labels for each objective, from a signal and standard normal noise.

make_task_fields <- function(objective, signal, noise) {
  y <- signal + noise
  time <- exp(y / 2)
  is_censored <- seq_along(y) %% 4 == 0
  queries <- (seq_along(y) - 1) %/% 100
  switch(objective,
    "reg:squaredlogerror" = ,
    "reg:gamma" = list(label = time),
    "reg:tweedie" = list(label = time * (noise > -0.5)),
    "count:poisson" = list(label = stats::qpois(stats::pnorm(noise), exp(signal / 2))),
    "binary:logistic" = ,
    "binary:logitraw" = ,
    "binary:hinge" = list(label = as.numeric(y > 0)),
    "rank:map" = list(label = as.numeric(y > 2), qid = queries),
    "rank:ndcg" = ,
    "rank:pairwise" = list(label = pmin(pmax(round(y), 0), 4), qid = queries),
    "survival:cox" = list(label = ifelse(is_censored, -time, time)),
    "survival:aft" = list(
      label_lower_bound = time, label_upper_bound = ifelse(is_censored, Inf, time)
    ),
    list(label = y)
  )
}

subset_fields <- function(fields, rows) {
  by_row <- names(fields) != "feature_weights"
  fields[by_row] <- lapply(fields[by_row], function(x) if (is.matrix(x)) x[rows, ] else x[rows])
  fields
}
