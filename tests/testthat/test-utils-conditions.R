test_that("templates interpolate values and plurals, but not braces inside the values", {
  expect_identical(format_message("{1} row{?s},", "{0} column{?s}"), "1 row, 0 columns")
  text <- "{stop()} \\1"
  expect_identical(format_message("{text} {text}"), paste(text, text))
  expect_identical(format_message("Nothing to fill."), "Nothing to fill.")
})

test_that("values are formatted as R literals, independently of the options", {
  withr::local_options(OutDec = ",", scipen = 999, digits = 3)
  expect_identical(format_values(c(1e5, 0.12345, 1e100, NA)), "100000, 0.12345, 1e+100, NA")
  expect_identical(format_values(letters, max_count = 2), '"a", "b" and 24 more')
  expect_identical(format_values(list(1)), "<list> of length 1")
})

test_that("common error messages have their exact expected text", {
  x <- data.frame(age = c(30, 40, 50), town = c("Ely", "Rye", "Ely"))
  model <- fit_booster(x, 1:3)
  get_message <- function(code) tryCatch(code, steadyboost_error = conditionMessage)
  expect_identical(
    get_message(predict(model, x["town"])), '`newdata` lacks 1 column of the model: "age".'
  )
  params <- list(objective = "binary:logistic")
  expect_identical(get_message(fit_booster(x, c(1, 2, 2), params)), paste(
    'The `label` of `data` must be from 0 to 1 for "binary:logistic",',
    "but row 2 is 2 (2 such rows)."
  ))
  expect_identical(
    get_message(fit_booster(x, 1:3, list(subsample = 0))),
    "`subsample` must be a number above 0 up to 1, not 0."
  )
})
