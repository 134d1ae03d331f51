# Usage: Rscript no-gpu.R MESSAGE
# Checks that a build with no GPU to use trains, and that asking for one is an error with MESSAGE.
# Prints the model's digest.

library(steadyboost)

data <- xgb_dmatrix(iris[1:4], label = iris$Species)
train <- function(device) {
  params <- list(objective = "multi:softprob", subsample = 0.8, seed = 1, device = device)
  xgb_train(params, data, nrounds = 10)
}

error_message <- tryCatch(train("cuda"), steadyboost_error_device = conditionMessage)
stopifnot(is.character(error_message))
message(error_message)
stopifnot(grepl(commandArgs(trailingOnly = TRUE), gsub("\\s+", " ", error_message)))
writeLines(xgb_digest(train("auto")))
