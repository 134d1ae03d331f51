# A model holds only what its terms need from the objects that they name.

data <- make_formula_data(60)
data$id <- sprintf("PATIENT%03d", 1:60)
row.names(data) <- data$id

has_row_data <- function(model) {
  bytes <- serialize(model, NULL)
  markers <- list(charToRaw("PATIENT017"), writeBin(data$exposure[[17]], raw(), endian = "big"))
  any(lengths(lapply(markers, grepRaw, bytes, fixed = TRUE)) > 0)
}

# The model of the single term `code` has no row data, and predicts as that of its `values` does.
expect_minimal_model <- function(code, values, env = parent.frame()) {
  model <- fit_formula(reformulate(code, "y", env = env), data)
  expect_false(has_row_data(model), label = code)
  features <- data.frame(x = unname(values))
  expected <- predict(fit_formula(features, data$y), features)
  expect_equal(predict(unserialize(serialize(model, NULL)), data), expected, label = code)
}

test_that("has_row_data() detects row identifiers and numeric values", {
  expect_true(has_row_data(data$id))
  expect_true(has_row_data(data$exposure))
})

test_that("lists, environments and attributes are reduced to the parts in use", {
  settings <- list(power = 2, train = data, ids = data$id, raise = function(x) x^settings$power)
  state <- list2env(settings)
  state$self <- state
  power <- structure(2, source = data)
  apply_power <- function(x, options) x^options$power
  for (code in c(
    "I(c^settings$power)", "settings$raise(c)", 'state[["raise"]](c)', "I(c^power)",
    "apply_power(c, settings)", "apply_power(c, state)", "with(settings, c^power)",
    "I(c^(nrow(settings$train) / 30))", "sapply(c, function(x) x^state$self$power)"
  )) {
    expect_minimal_model(code, data$c^2)
  }
  model <- fit_formula(y ~ I(c^settings$power), data)
  expect_identical(xgb_load(save_temp_model(model, "ubj", round_splits = TRUE)), model)
})

test_that("a member that only new data needs is kept", {
  reference <- list(medians = data.frame(a = 4.5), train = data)
  impute <- function(x, from) if (anyNA(x)) replace(x, is.na(x), from$medians$a) else x
  model <- fit_formula(y ~ impute(a, reference), data)
  expect_false(has_row_data(model))
  expect_identical(predict(model, data.frame(a = NA)), predict(model, data.frame(a = 4.5)))
})

test_that("fitted models, formulas and source references do not retain training rows", {
  rows <- data
  linear <- lm(exposure ~ poly(a, 2), rows)
  expect_minimal_model("predict(linear, data.frame(a = a))", fitted(linear))
  logistic <- glm(exposure > 1 ~ a, binomial(), rows)
  expect_minimal_model('predict(logistic, data.frame(a), type = "response")', fitted(logistic))
  components <- prcomp(rows[c("a", "b")])
  expect_minimal_model("predict(components, cbind(a, b))[, 1]", components$x[, 1])
  design <- ~ I(c^2)
  expect_minimal_model("model.matrix(design, data.frame(c))[, 2]", data$c^2)
  text <- "list(function(x, f = function(x) { x^2 }) { f(x) }) # PATIENT017"
  functions <- eval(parse(text = text, keep.source = TRUE))
  expect_minimal_model("sapply(functions, do.call, list(c))", data$c^2)
  interpolate <- approxfun(c(0, 6), c(6, 0))
  expect_minimal_model("interpolate(a)", 6 - data$a)
})

test_that("S4 and R6 objects do not retain training rows", {
  classes <- environment()
  make_scaler <- methods::setClass(
    "TestScaler", methods::representation(power = "numeric", train = "data.frame"),
    where = classes
  )
  withr::defer(methods::removeClass("TestScaler", classes))
  scaler <- make_scaler(power = 2, train = data)
  apply_slot <- function(x, object) x^object@power
  expect_minimal_model("I(c^scaler@power)", data$c^2)
  expect_minimal_model("apply_slot(c, scaler)", data$c^2)
  skip_if_not_installed("R6")
  scaler <- R6::R6Class(
    public = list(train = data, transform = function(x) private$raise(x)),
    private = list(power = 2, raise = function(x) x^private$power)
  )$new()
  apply_method <- function(x, object) object$transform(x)
  expect_minimal_model("scaler$transform(c)", data$c^2)
  expect_minimal_model("apply_method(c, scaler)", data$c^2)
})

test_that("a factor's levels are kept only if a term depends on them", {
  data$id <- factor(data$id)
  data$site <- factor(letters[1:12])
  model <- fit_formula(y ~ substr(id, 10, 10) + as.integer(site), data)
  expect_false(has_row_data(model))
  expect_identical(predict(model, droplevels(data[3, ])), predict(model, data)[[3]])
  model <- fit_formula(y ~ relevel(site, "e"), data)
  expect_identical(predict(model, droplevels(data[3, ])), predict(model, data)[[3]])
})

test_that("attributes of parameters, responses and columns are not stored", {
  tag <- function(x) structure(x, source = data)
  params <- list(
    eta = 0.1, device = "cpu", objective = "reg:squarederror", eval_metric = "mae",
    monotone_constraints = c(a = 1), interaction_constraints = list("a")
  )
  rows <- data.frame(a = data$a, y = data$y)
  rows[] <- lapply(rows, tag)
  expect_false(has_row_data(fit_formula(y ~ log(a), rows, params = lapply(params, tag))))
  dmatrix <- xgb_dmatrix(rows["a"], rows$y)
  expect_false(has_row_data(xgb_train(lapply(params, tag), dmatrix, tag(2))))
})
