# Text in the C locale, and text that is not valid UTF-8.

cities <- c("Malm\u00f6", "Graz", "K\u00f6ln")
# As a reader returns a file's bytes: without a declared encoding.
as_unmarked <- function(x) `Encoding<-`(x, "unknown")
make_city_frame <- function(values, name = "gr\u00f6\u00dfe") {
  stats::setNames(data.frame(values), name)
}
unmarked_frame <- make_city_frame(as_unmarked(cities), as_unmarked("gr\u00f6\u00dfe"))

test_that("the C locale reads names, levels and classes as UTF-8", {
  params <- c(leaf_mean_params, objective = "multi:softprob", seed = 1)
  expected <- fit_booster(make_city_frame(cities), cities, params)
  withr::local_locale(LC_CTYPE = "C")
  expect_same_model(fit_booster(unmarked_frame, as_unmarked(cities), params), expected)
  expect_identical(as.character(predict(expected, unmarked_frame, "class")), cities)
  label_name <- as_unmarked("\u00e9tat")
  batch <- replace(unmarked_frame, label_name, list(as_unmarked(cities)))
  batches <- xgb_batches(function(i) if (i == 1) batch, label = label_name)
  expect_same_model(xgb_train(params, xgb_dmatrix(batches), 5), expected)
})

test_that("a model that stores bytes as escapes predicts and continues", {
  escaped <- make_city_frame(c("Malm<c3><b6>", "Graz", "K<c3><b6>ln"), "gr<c3><b6><c3><9f>e")
  model <- fit_means(escaped, c(1, 5, 9))
  withr::local_locale(LC_CTYPE = "C")
  for (data in list(unmarked_frame, make_city_frame(cities), escaped)) {
    expect_equal(expect_no_warning(predict(model, data)), c(1, 5, 9))
    continued <- xgb_train(list(), xgb_dmatrix(data, c(2, 3, 4)), 1, xgb_model = model)
    expect_identical(continued$features, model$features)
    expect_equal(predict(continued, data), c(2, 3, 4))
  }
})

test_that("Latin-1 bytes that were read as UTF-8 are errors that show the value", {
  withr::local_locale(LC_CTYPE = "C")
  misencoded <- as_unmarked(iconv(cities, "UTF-8", "latin1"))
  expect_steadyboost_error(
    fit_booster(data.frame(city = misencoded), 1:3), "input", '"city"', "K<f6>ln", "fileEncoding"
  )
  expect_steadyboost_error(xgb_dmatrix(cbind(1:3), misencoded), "input", "`label`", "K<f6>ln")
  model <- fit_booster(data.frame(city = cities), 1:3)
  expect_steadyboost_error(
    predict(model, data.frame(city = misencoded)), "input", '"city"', "Malm<f6>"
  )
})
