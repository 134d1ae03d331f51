# Runs every native entry point that allocates R objects under gctorture(), which frees an
# unprotected object immediately. The results must equal those of an ordinary run.

library(steadyboost)
options(steadyboost.nthread = 2)

# Collections are slow, so only native code is tortured, and not the R code that it calls.
disable_torture <- function(x) {
  if (is.function(x)) {
    return(function(...) {
      gctorture(FALSE)
      on.exit(gctorture(TRUE))
      x(...)
    })
  }
  if (is.list(x) && !is.object(x)) {
    x[] <- lapply(x, disable_torture)
  }
  x
}

stage <- NULL
calls <- character()
call_with_torture <- function(entry, ...) {
  args <- lapply(list(...), disable_torture)
  # Twice is enough for each stage, which calls some entry points many times.
  calls <<- c(calls, paste(stage, entry$name))
  before <- gctorture(sum(calls == calls[[length(calls)]]) <= 2)
  on.exit(gctorture(before))
  do.call(base::.Call, c(list(entry), args))
}

x <- data.frame(a = c(NA, 1:39), b = factor(rep(c("u", "v", "w", "x"), 10)))
y <- sin(1:40)
compute_squared_error <- function(preds, dtrain) list(grad = preds - y, hess = rep(1, 40))
model <- xgb_train(list(max_depth = 1, seed = 1), xgb_dmatrix(x, y), 1)
path <- tempfile()
stages <- expression(
  batches = {
    d <- xgb_dmatrix(xgb_batches(function(i) if (i == 1) list(data = x, label = y)))
    xgb_train(
      list(booster = "dart", one_drop = 1, seed = 1),
      d,
      2,
      list(d = d),
      1,
      objective = compute_squared_error,
      custom_metric = function(preds, dtrain) preds[[1]],
      maximize = TRUE,
      callbacks = xgb_callback(function(round) round$model$nrounds < 0),
      verbose = 0
    )
  },
  linear = {
    params <- list(booster = "gblinear", seed = 1)
    d <- xgb_dmatrix(x, y)
    list(xgb_cv(params, d, 1, 2, verbose = 0), xgb_plan(params, d)$bins)
  },
  failure = tryCatch(xgb_train(list(eta = 1e308), xgb_dmatrix(x, y), 1), error = conditionMessage),
  predict = list(predict(model, x), predict(model, x, "leaf"), predict(model, x, "interaction")),
  ubj = xgb_load(xgb_save(model, paste0(path, ".ubj"), exact = FALSE)),
  json = xgb_load(xgb_save(model, paste0(path, ".json"), exact = FALSE)),
  machine = list(xgb_devices(), get_cuda_usage(), xgb_memory()$host, convert_integer64(0, "zero"))
)
package <- asNamespace("steadyboost")
run <- function(stage) eval(stage, new.env(parent = package))
expected <- lapply(stages, run)

# Byte code calls .Call() directly, so the package's functions are made anew from their source.
scope <- list2env(list(.Call = call_with_torture), parent = package)
invisible(compiler::enableJIT(0))
for (name in ls(package)) {
  f <- package[[name]]
  if (is.function(f) && ".Call" %in% all.names(body(f))) {
    unlockBinding(name, package)
    package[[name]] <- eval(call("function", formals(f), body(f)), scope)
  }
}

for (stage in names(stages)) {
  if (!identical(run(stages[[stage]]), expected[[stage]])) stop("Torture changed: ", stage)
}
entries <- names(getDLLRegisteredRoutines("steadyboost")$.Call)
reached <- entries %in% sub(".* ", "", calls)
cat("Tortured", sum(reached), "entry points, but not:", toString(entries[!reached]), "\n")
