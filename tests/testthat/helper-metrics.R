# Reference implementations of the metrics. `p` is a vector of responses, or a matrix with a column
# for each output. `inputs` holds the parameters and data fields that a metric requires.

compute_metric <- function(name, p, y, w = NULL, inputs = list()) {
  w <- if (is.null(w)) rep(1, NROW(p)) else w
  base_name <- sub("-$", "", sub("@.*", "", name))
  metric_param <- if (grepl("@", name)) as.numeric(gsub(".*@|-$", "", name))
  is_ranking <- startsWith(c(inputs[["objective"]], "")[[1]], "rank:")
  if (base_name %in% c("ndcg", "map", "pre", if (is_ranking) c("auc", "aucpr"))) {
    top_k <- if (identical(inputs$lambdarank_pair_method, "mean")) {
      Inf
    } else {
      inputs$lambdarank_num_pair_per_sample
    }
    return(
      compute_query_metric(
        base_name, c(metric_param, top_k, 32)[[1]], endsWith(name, "-"), p, y, w, inputs
      )
    )
  }
  if (base_name %in% c("auc", "aucpr", "ams")) {
    return(average_curve_metrics(base_name, metric_param, p, y, w, inputs))
  }
  if (base_name == "cox-nloglik") {
    return(compute_cox_loss(log(p), y, w) / sum(w[y > 0]))
  }
  losses <- as.matrix(compute_row_losses(base_name, metric_param, p, y, inputs))
  mean_loss <- sum((w * losses)[w > 0, ]) / sum(w) / ncol(losses)
  if (base_name %in% c("rmse", "rmsle")) sqrt(mean_loss) else mean_loss
}

compute_row_losses <- function(base_name, metric_param, p, y, inputs) {
  compute_nll <- function(p) -log(pmax(p, 1e-16))
  alpha <- rep(c(inputs$quantile_alpha, inputs$expectile_alpha), each = NROW(p))
  get_asymmetric_weight <- function() abs((p >= y) - if (length(alpha) > 0) alpha else 0.5)
  slope <- c(inputs$huber_slope, 1)[[1]]
  power <- c(metric_param, inputs$tweedie_variance_power, 1.5)[[1]]
  switch(base_name,
    rmse = (p - y)^2,
    rmsle = (log1p(pmax(p, -1 + 1e-6)) - log1p(y))^2,
    mae = abs(p - y),
    mape = abs((p - y) / y),
    mphe = slope^2 * expm1(log1p(((p - y) / slope)^2) / 2),
    quantile = get_asymmetric_weight() * abs(p - y),
    expectile = get_asymmetric_weight() * (p - y)^2,
    logloss = y * compute_nll(p) + (1 - y) * compute_nll(1 - p),
    error = ifelse(p > c(metric_param, 0.5)[[1]], 1 - y, y),
    mlogloss = compute_nll(p[cbind(seq_along(y), y + 1)]),
    merror = max.col(p, ties.method = "first") != y + 1,
    "poisson-nloglik" = lgamma(y + 1) + pmax(p, 1e-16) + y * compute_nll(p),
    "gamma-nloglik" = y / p + log(p),
    "gamma-deviance" = 2 * (log(p / y) + y / p - 1),
    "tweedie-nloglik" = p^(2 - power) / (2 - power) -
      y * if (power == 1) log(p) else p^(1 - power) / (1 - power),
    "aft-nloglik" = compute_aft_loss(log(p), inputs),
    "interval-regression-accuracy" = p >= inputs$label_lower_bound & p <= inputs$label_upper_bound
  )
}

# Each row's negative log likelihood.
compute_aft_loss <- function(margin, inputs) {
  lower <- inputs$label_lower_bound
  upper <- inputs$label_upper_bound
  sigma <- c(inputs$aft_loss_distribution_scale, 1)[[1]]
  distribution <- list(
    normal = list(function(z) dnorm(z, log = TRUE), function(z, ...) pnorm(z, ..., log.p = TRUE)),
    logistic = list(
      function(z) dlogis(z, log = TRUE), function(z, ...) plogis(z, ..., log.p = TRUE)
    ),
    extreme = list(function(z) z - exp(z), function(z, ...) pexp(exp(z), ..., log.p = TRUE))
  )[[c(inputs[["aft_loss_distribution"]], "normal")[[1]]]]
  low <- (log(lower) - margin) / sigma
  high <- (log(upper) - margin) / sigma
  subtract_logs <- function(a, b) a + log1p(-exp(b - a))
  from_upper_tail <- subtract_logs(
    distribution[[2]](low, lower.tail = FALSE), distribution[[2]](high, lower.tail = FALSE)
  )
  log_probability <- ifelse(
    low > 0, from_upper_tail, subtract_logs(distribution[[2]](high), distribution[[2]](low))
  )
  ifelse(lower == upper, log(sigma * lower) - distribution[[1]](low), -log_probability)
}

# The negative log partial likelihood, with Breslow's ties.
compute_cox_loss <- function(margin, y, w) {
  time <- match(abs(y), sort(unique(abs(y)), decreasing = TRUE))
  at_risk <- cumsum(rowsum(w * exp(margin), time))[time]
  sum((w * (log(at_risk) - margin))[y > 0 & w > 0])
}

# One-vs-rest average over classes or targets. The multiclass AUC is weighted by class weight.
average_curve_metrics <- function(base_name, metric_param, p, y, w, inputs) {
  p <- as.matrix(p)
  has_classes <- ncol(p) > 1 && !is.matrix(y)
  y <- if (has_classes) outer(y, seq_len(ncol(p)) - 1, "==") else as.matrix(y)
  values <- vapply(
    seq_len(ncol(p)), function(k) compute_curve_metric(base_name, metric_param, p[, k], y[, k], w),
    0
  )
  output_weights <- if (has_classes && base_name == "auc") colSums(w * y) else rep(1, ncol(p))
  stats::weighted.mean(values[!is.nan(values)], output_weights[!is.nan(values)])
}

# Rows with tied predictions form one step of the curve.
compute_curve_metric <- function(base_name, metric_param, p, y, w) {
  step <- match(p, sort(unique(p), decreasing = TRUE))
  if (base_name == "ams" && !is.null(metric_param) && floor(metric_param * sum(w > 0)) > 0) {
    key <- -p + ifelse(w > 0, 0, Inf)
    is_selected <- rank(key, ties.method = "first") <= metric_param * sum(w > 0)
    w <- w * stats::ave(as.numeric(is_selected), match(key, key))
    step[] <- 1
  }
  positive <- c(rowsum(w * y, step))
  negative <- c(rowsum(w * (1 - y), step))
  true_positives <- cumsum(positive)
  false_positives <- cumsum(negative)
  if (base_name == "ams") {
    return(
      sqrt(
        2 * max(
          (true_positives + false_positives + 10) * log1p(
            true_positives / (false_positives + 10)
          ) - true_positives,
          0
        )
      )
    )
  }
  if (sum(positive) == 0 || sum(negative) == 0) {
    return(NaN)
  }
  if (base_name == "auc") {
    return(sum(negative * (true_positives - positive / 2)) / (sum(positive) * sum(negative)))
  }
  # Precision is integrated along each step.
  true_positives <- c(0, true_positives)[seq_along(positive)]
  preceding_weight <- true_positives + c(0, false_positives)[seq_along(positive)]
  precision <- positive / (positive + negative)
  correction <- ifelse(
    preceding_weight > 0,
    (
      true_positives - precision * preceding_weight
    ) * log1p((positive + negative) / preceding_weight),
    0
  )
  sum((precision * (positive + correction))[positive > 0]) / sum(positive)
}

compute_query_metric <- function(base_name, top_k, has_minus_suffix, p, y, w, inputs) {
  queries <- split(seq_along(p), inputs$qid)
  compute_gain <- if (isTRUE(inputs$ndcg_exp_gain == 0)) identity else function(y) 2^y - 1
  values <- vapply(queries, FUN.VALUE = 0, function(rows) {
    ranked <- y[rows][order(-p[rows])]
    positions <- seq_len(min(top_k, length(rows)))
    compute_dcg <- function(gains) sum(gains[positions] / log2(positions + 1))
    tie <- match(sort(-p[rows]), sort(-p[rows]))
    if (base_name %in% c("ndcg", "map") && all(ranked == 0)) {
      return(1 - has_minus_suffix)
    }
    switch(base_name,
      ndcg = compute_dcg(stats::ave(compute_gain(ranked), tie)) / compute_dcg(
        compute_gain(sort(ranked, decreasing = TRUE))
      ),
      map = sum(
        compute_expected_hits(ranked, tie)[positions] / positions
      ) / min(sum(ranked), top_k),
      pre = mean(stats::ave(ranked, tie)[positions]),
      aucpr = compute_curve_metric(base_name, NULL, p[rows], y[rows], 1),
      auc = mean(sign(outer(p[rows], p[rows], "-"))[outer(y[rows], y[rows], ">")] + 1) / 2
    )
  })
  weights <- vapply(queries, function(rows) w[[rows[[1]]]], 0)
  stats::weighted.mean(values[!is.nan(values)], weights[!is.nan(values)])
}

# The expectation of `relevant * cumsum(relevant)` over the orders of ties. `tie` holds the first
# rank of each document's tie.
compute_expected_hits <- function(relevant, tie) {
  size <- stats::ave(relevant, tie, FUN = length)
  count <- stats::ave(relevant, tie, FUN = sum)
  earlier_in_tie <- (seq_along(tie) - tie) * (count - 1) / pmax(size - 1, 1)
  count / size * (c(0, cumsum(relevant))[tie] + 1 + earlier_in_tie)
}
