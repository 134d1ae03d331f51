# Each library behind the same three functions: `data` makes its data object, `train` a model from
# that, and `predict` responses. `setup` holds the device and the threads.

make_xgboost_adapter <- function(make_data, train) {
  list(
    data = function(x, y, weight, workload, setup) {
      make_data(x, label = y, weight = weight, nthread = setup$threads)
    },
    train = function(data, workload, nrounds, setup, eval_data = NULL) {
      params <- c(
        workload$params,
        device = setup$device,
        nthread = setup$threads,
        seed = setup$seed
      )
      train(
        params,
        data,
        nrounds,
        evals = if (is.null(eval_data)) list() else list(test = eval_data),
        early_stopping_rounds = if (!is.null(eval_data)) 200,
        verbose = 0
      )
    },
    predict = function(model, x, workload, setup) predict(model, x)
  )
}

get_max_depth <- function(workload) {
  if (is.null(workload$params$max_depth)) 6 else workload$params$max_depth
}

# `choices` are for squared error, two classes and several.
select_by_objective <- function(workload, choices) {
  objectives <- c("reg:squarederror", "binary:logistic", "multi:softprob")
  choices[[match(workload$params$objective, objectives)]]
}

drop_null <- function(x) Filter(Negate(is.null), x)

make_steadyboost_adapter <- function() {
  library <- make_xgboost_adapter(steadyboost::xgb_dmatrix, steadyboost::xgb_train)
  library$predict <- function(model, x, workload, setup) {
    predict(model, x, device = setup$device, nthread = setup$threads)
  }
  library
}

make_lightgbm_adapter <- function() {
  as_numbers <- function(x) if (is.data.frame(x)) data.matrix(x) else x
  list(
    data = function(x, y, weight, workload, setup) {
      factors <- if (is.data.frame(x)) unname(which(vapply(x, is.factor, NA)))
      lightgbm::lgb.Dataset(
        as_numbers(x),
        label = y,
        weight = weight,
        categorical_feature = if (length(factors) > 0) factors,
        params = list(num_threads = setup$threads, min_data_in_leaf = 1, verbosity = -1)
      )
    },
    train = function(data, workload, nrounds, setup, eval_data = NULL) {
      supplied <- workload$params
      params <- drop_null(list(
        objective = select_by_objective(workload, c("regression", "binary", "multiclass")),
        num_class = supplied$num_class,
        learning_rate = supplied$eta,
        max_depth = get_max_depth(workload),
        num_leaves = 2^get_max_depth(workload),
        min_data_in_leaf = 1,
        lambda_l2 = 1,
        bagging_fraction = supplied$subsample,
        bagging_freq = if (!is.null(supplied$subsample)) 1,
        feature_fraction = supplied$colsample_bytree,
        num_threads = setup$threads,
        seed = setup$seed
      ))
      lightgbm::lgb.train(params, data, nrounds, verbose = -1)
    },
    predict = function(model, x, workload, setup) predict(model, as_numbers(x))
  )
}

make_catboost_adapter <- function() {
  list(
    is_unsupported = function(workload) methods::is(workload$x, "sparseMatrix"),
    data = function(x, y, weight, workload, setup) {
      catboost::catboost.load_pool(x, label = y, weight = weight, thread_count = setup$threads)
    },
    train = function(data, workload, nrounds, setup, eval_data = NULL) {
      supplied <- workload$params
      catboost::catboost.train(
        data,
        params = drop_null(list(
          loss_function = select_by_objective(workload, c("RMSE", "Logloss", "MultiClass")),
          iterations = nrounds,
          learning_rate = supplied$eta,
          depth = get_max_depth(workload),
          boosting_type = "Plain",
          border_count = 254,
          leaf_estimation_iterations = 1,
          bootstrap_type = if (is.null(supplied$subsample)) "No" else "Bernoulli",
          subsample = supplied$subsample,
          rsm = supplied$colsample_bytree,
          thread_count = setup$threads,
          random_seed = setup$seed,
          logging_level = "Silent",
          allow_writing_files = FALSE
        ))
      )
    },
    predict = function(model, x, workload, setup) {
      type <- select_by_objective(workload, c("RawFormulaVal", "Probability", "Probability"))
      catboost::catboost.predict(model, catboost::catboost.load_pool(x), prediction_type = type)
    }
  )
}

libraries <- list(
  steadyboost = make_steadyboost_adapter,
  xgboost = function() make_xgboost_adapter(xgboost::xgb.DMatrix, xgboost::xgb.train),
  lightgbm = make_lightgbm_adapter,
  catboost = make_catboost_adapter
)
