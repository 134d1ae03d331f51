# An edited .ubj or .json file can neither run other code nor demand unbounded work.

data <- make_formula_data(40)
model <- fit_formula(y ~ log(a) + b, data)

# Writes `model` without any check, as another program could.
write_unchecked <- function(model, format = "ubj") {
  scope <- new.env(parent = environment(xgb_save))
  scope$list_disallowed <- function(terms) NULL
  scope$pack_value <- function(x) pack_value(model)
  for (name in c("export_model", "export_attributes")) {
    scope[[name]] <- `environment<-`(get(name, scope), scope)
  }
  options <- list(format = format, exact = TRUE, labels = FALSE, round_splits = TRUE)
  original <- fit_formula(y ~ log(a) + b, data)
  path <- tempfile(fileext = paste0(".", format))
  write_file_atomically(encode_document(scope$export_model(original, options), format), path)
  path
}

replace_code <- function(code, objects = list()) {
  model$terms$features[[1]]$code <- code
  model$terms$objects <- objects
  model
}

test_that("allowlisted terms load, and give the values that R gives", {
  data <- transform(data, day = .Date(19000 + 9 * count), site = factor(c("x", "y", NA, "y")))
  limit <- as.Date("2022-01-20")
  for (code in c(
    "poly(a, b, degree = 2)", "splines::bs(a, df = 3)", "splines::ns(a, 3)", "cbind(a, b)[, 2]",
    "cbind(a, b)", "I(count %in% 2:99)", 'cut(day, "month")', "I(day > limit)",
    "interaction(site, count)", "I(site:site)", "scale(a)", "sin(pi * a)", "cut(a, 0:5)"
  )) {
    model <- fit_formula(reformulate(code, "y"), data)
    expect_identical(xgb_load(save_temp_model(model, "json", round_splits = TRUE)), model)
    expect_identical(predict(model, data[7, ]), predict(model, data)[[7]])
    value <- eval(str2lang(code), data)
    features <- as_data_frame(stats::setNames(list(value), code), 40)
    expect_equal(predict(model, data), predict(model, features), label = code)
  }
})

test_that("a file with other functions, packages or classes is rejected", {
  edits <- c(
    lapply(FUN = replace_code, c(
      "rev(a)", "log(base::rev(a))", "(rev)(a)", "utils::log(a)", "stats::log(a)", '"rev"(a)',
      "utils::`::`(base, log)(a)", "base:::log(a)", "factor(a, labels = rev)", "a |> rev()",
      "c(a, .Options)", "(function(x) x)(a)"
    )),
    list(
      replace_code("a + k", list(k = structure(1, class = "roman"))),
      replace_code("a + k", list(k = list(1))),
      `$<-`(model, "terms", replace(model$terms, "packages", list(c(log = "utils")))),
      `$<-`(model, "terms", replace(model$terms, "packages", list(c(system = "base")))),
      `$<-`(model, "terms", structure(model$terms, class = "numeric_version"))
    )
  )
  for (edited in edits) {
    expect_steadyboost_error(xgb_load(write_unchecked(edited)), "model", "steadyboost_model")
  }
})

test_that("class attributes in a file do not trigger S3 dispatch", {
  edited <- model
  class(edited$terms$inputs$a) <- "roman"
  class(edited$params$eta) <- "roman"
  class(edited) <- c("lm", "xgb_model")
  expect_identical(xgb_load(write_unchecked(edited, "json")), model)
})

test_that("loading evaluates no term, and prediction bounds a term's cost", {
  nested <- Reduce(function(code, i) sprintf("paste(%s)[a * 0 + 1]", code), 1:8, "a")
  for (code in c(
    "a + (1:1e9)[1]", '("1":"1e9")[a]', "nchar(paste0(1:1e6, 1:1e6))[a]", "numeric(1e9)[a]",
    "poly(a, 1e8, raw = TRUE)", "poly(a, a, a, a, a, a, degree = 30, raw = TRUE)", "cut(a, 1e8)",
    "splines::bs(a, deg = 1e5)", "splines::ns(a, 1e8)", "interaction(1:999, 1:999, 1:999)[a]",
    "(factor(1:9999):factor(1:9999))[a]", "factor(a, nm = 1e9)",
    "cbind(1)[1:1e5 * 0 + 1, 1:1e5 * 0]",
    'cut(as.Date(c(0, 1e8), origin = "1970-01-01"), "day")[a]', "cut(a, 0:5, dig.lab = -1e8)",
    'paste(1:1e5, paste(1:1e5, collapse = ""))[a]', 'as.Date(a, tz = "/nonexistent")',
    'cut(as.Date(a, origin = "1970-01-01"), "2000000000 years")',
    gsub("paste(", 'paste(collapse = "", ', nested, fixed = TRUE),
    paste0("a", strrep(" + (1:5e6)[1]", 20))
  )) {
    loaded <- xgb_load(write_unchecked(replace_code(code)))
    expect_steadyboost_error(predict(loaded, data), "model", "log(a)", "limit on computation")
  }
  times <- list(times = .POSIXct(c(0, 1e9), "UTC"))
  loaded <- xgb_load(write_unchecked(replace_code('cut(trunc(times, "days"), "sec")[a]', times)))
  expect_steadyboost_error(predict(loaded, data), "model", "limit on computation")
  edited <- replace_code("a + (1:1e9)[1]")
  edited$terms$features[[1]]$columns <- "unused"
  expect_s3_class(xgb_load(write_unchecked(edited)), "xgb_model")
})

test_that("`%in%` with a long range is evaluated as a comparison", {
  expect_identical(
    predict(replace_code("round(a) %in% 3:999999999"), data),
    predict(replace_code("round(a) > 2"), data)
  )
})

test_that("a term above the cost limit can be fitted, and needs .rds", {
  model <- fit_formula(y ~ I((1:2e7)[count + 1]), data)
  expect_same_model(xgb_load(save_temp_model(model, "rds")), model)
  expect_length(predict(model, data), 40)
  expect_steadyboost_error(save_temp_model(model, "ubj"), "model", "2e+07", ".rds")
})
