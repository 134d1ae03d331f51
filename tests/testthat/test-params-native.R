# Trains one round after `edit` has changed the list that the core reads its parameters from.
train_with_native <- function(edit) {
  original <- encode_params
  withr::defer(utils::assignInNamespace("encode_params", original, "steadyboost"))
  utils::assignInNamespace("encode_params", function(...) edit(original(...)), "steadyboost")
  xgb_train(list(device = "cpu"), xgb_dmatrix(mtcars[-1], label = mtcars$mpg), 1)
}

test_that("the core rejects a missing, misspelt or NA parameter", {
  expect_s3_class(train_with_native(identity), "xgb_model")
  for (name in c("eta", "max_depth", "lossguide", "monotone")) {
    misspell <- function(x) stats::setNames(x, replace(names(x), names(x) == name, "misspelt"))
    expect_steadyboost_error(train_with_native(misspell), "param", name)
  }
  expect_steadyboost_error(train_with_native(function(x) replace(x, "gamma", NA)), "param", "gamma")
})
