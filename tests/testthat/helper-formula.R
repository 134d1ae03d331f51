# Small formula models, and data in which every column matters.

fit_formula <- function(formula, data, ..., nrounds = 5) {
  xgb_fit(formula, data, ..., nrounds = nrounds, seed = 1, nthread = 1)
}

make_formula_data <- function(row_count = 200) {
  withr::with_seed(1, {
    data <- data.frame(
      a = runif(row_count, 1, 5), b = runif(row_count, 1, 5), c = runif(row_count, -1, 1),
      exposure = runif(row_count, 0.2, 2)
    )
    data$y <- sin(2 * data$a) + data$a / data$b + data$a * data$c + rnorm(row_count, sd = 0.1)
    data$count <- rpois(row_count, data$exposure * data$a / 3)
    data
  })
}
