# is.na() defines missing values.

# Mimics haven's user-defined missing values from SPSS: stored as codes, with an is.na() method.
registerS3method("is.na", "coded_missing", function(x) {
  is.na(unclass(x)) | unclass(x) %in% attr(x, "na_values")
})
encode_missing <- function(x, code) {
  structure(replace(x, is.na(x), code), na_values = code, class = "coded_missing")
}

with_na <- data.frame(income = c(1, 2, NA, 100), tree = c("ash", "ash", NA, "elm"))
coded <- list2DF(Map(encode_missing, with_na, list(99, "refused")))
label <- c(10, 20, 30, 40)

test_that("values that an is.na() method reports are missing feature values", {
  for (booster in c("gbtree", "gblinear")) {
    params <- c(leaf_mean_params[1:2], booster = booster, seed = 1)
    expected <- fit_booster(with_na, label, params)
    batches <- xgb_batches(function(i) if (i == 1) list(data = coded, label = label))
    for (dmatrix in list(xgb_dmatrix(coded, label)[1:4, ], xgb_dmatrix(batches))) {
      expect_same_model(xgb_train(params, dmatrix, 5), expected)
    }
  }
  for (name in names(with_na)) {
    entries <- make_entry_points(with_na[name], c(10, 10, 30, 40))
    expect_no_warning(expect_all_predict(entries, coded[name], c(10, 10, 30, 40)))
  }
  coded_matrix <- encode_missing(cbind(income = with_na$income), 99)
  expect_all_predict(make_entry_points(with_na["income"], label), coded_matrix, label)
})

test_that("values that an is.na() method reports are errors in fields", {
  for (name in c("label", "weight", "base_margin", "qid", "label_upper_bound")) {
    args <- stats::setNames(list(with_na, coded$income), c("data", name))
    expect_steadyboost_error(do.call(xgb_dmatrix, args), "input", name, "row 3 is NA")
  }
  for (classes in list(coded$tree, addNA(with_na$tree), coded[c(1, 1)])) {
    expect_steadyboost_error(xgb_dmatrix(with_na, classes), "input", "no missing values", "row 3")
  }
  expect_steadyboost_error(xgb_fit(with_na, coded$income), "input", "row 3 is NA")
})

test_that("a factor with only the level NA is missing, whatever the training column's kind", {
  expect_all_predict(
    make_entry_points(with_na["income"], label), data.frame(income = addNA(NA)), 30
  )
})
