# Segments of millions of rows are sorted by value range, which bounds the duration of each task.
n <- 3.2e6
y <- (seq_len(n) * 7919) %% 100003
x <- matrix(rep_len(c(0L, 1L, 1L), n))

test_that("leaves with millions of rows get their exact medians", {
  y <- y + 1000 * x[, 1]
  for (device in list_devices()) {
    params <- list(objective = "reg:absoluteerror", max_depth = 1, eta = 1, device = device)
    model <- xgb_train(params, xgb_dmatrix(x, y), 1, verbose = 0)
    expect_equal(predict(model, matrix(0:1)), c(median(y[x == 0]), median(y[x == 1])))
  }
})

test_that("a large query is sorted, and its tied rows are averaged", {
  label <- x[, 1] * (seq_len(n) %% 5 < 3)
  d <- xgb_dmatrix(x, label, base_margin = y, group = n)
  for (device in list_devices()) {
    params <- list(eta = 0, max_depth = 1, eval_metric = "pre@1000", device = device)
    model <- xgb_train(params, d, 1, list(d = d), verbose = 0)
    expect_equal(model$evaluation_log[[2]], mean(ave(label, y)[order(-y)[1:1000]]))
  }
})
