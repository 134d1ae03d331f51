# Predicts which of 4,454 loans went bad, from a data frame with factors and missing values.

library(steadyboost)

loans <- modeldata::credit_data
set.seed(1)
rows <- sample(nrow(loans), 0.75 * nrow(loans))
train <- loans[rows, ]
test <- loans[-rows, ]
cat(sprintf(
  "Credit data: %d features, %d missing values. Training on %d loans, holding out %d.\n\n",
  ncol(loans) - 1, sum(is.na(loans)), nrow(train), nrow(test)
))

seconds <- system.time(fit <- xgb_fit(Status ~ ., train, seed = 1))[["elapsed"]]
cat(sprintf("xgb_fit(Status ~ ., train) took %.2f s, and tried these shapes of tree:\n", seconds))
print(fit$trials, digits = 3, row.names = FALSE)

default_model <- xgb_train(
  list(objective = "binary:logistic"), xgb_dmatrix(train[names(train) != "Status"], train$Status),
  nrounds = 100
)

compute_metrics <- function(p, y = test$Status == "bad") {
  c(
    "log loss" = -mean(log(ifelse(y, p, 1 - p))),
    accuracy = mean((p > 0.5) == y),
    AUC = (mean(rank(p)[y]) - (sum(y) + 1) / 2) / sum(!y)
  )
}

cat("\nHeld-out results:\n")
print(round(digits = 3, rbind(
  xgb_fit = compute_metrics(predict(fit, test, type = "prob")[, "bad"]),
  "XGBoost's defaults" = compute_metrics(predict(default_model, test, type = "prob")[, "bad"]),
  "base rate" = compute_metrics(rep(mean(train$Status == "bad"), nrow(test)))
)))
cat("\nThe features that matter most:\n")
print(head(xgb_importance(fit), 5), digits = 3, row.names = FALSE)
cat("\nDigest, the same on any device and with any number of threads:\n")
writeLines(c(xgb_digest(fit), ""))
print(xgb_devices())
