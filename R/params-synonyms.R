# Other libraries' names for our parameters, objectives and metrics: LightGBM, CatBoost,
# scikit-learn, gbm, h2o and parsnip. suggest_name() prefers these to a similar spelling, which can
# mean something else: `lambda_l1` is `alpha`, not `lambda`.

synonyms <- local({
  by_target <- list(
    alpha = c("lambda_l1", "l1_regularization", "penalty_l1", "l1", "reg_l1"),
    lambda = c("lambda_l2", "l2_regularization", "l2_leaf_reg", "penalty_l2", "l2", "reg_l2"),
    eta = c("shrinkage", "shrinkage_rate", "learn_rate", "lr"),
    gamma = c("min_gain_to_split", "min_split_gain", "loss_reduction", "reg_gamma"),
    max_depth = c("depth", "tree_depth", "interaction_depth"),
    max_leaves = c("num_leaves", "num_leaf", "max_leaf", "max_leaf_nodes"),
    min_child_rows = c(
      "min_data_in_leaf", "min_data", "min_child_samples", "min_samples_leaf", "min_n", "min_rows",
      "n_minobsinnode", "min_node_size", "min_leaf_size"
    ),
    min_child_weight = c("min_sum_hessian_in_leaf", "min_sum_hessian", "min_hessian"),
    subsample = c("bagging_fraction", "bag_fraction", "sample_size", "sample_rate"),
    colsample_bytree = c("feature_fraction", "col_sample_rate_per_tree"),
    colsample_bylevel = c("rsm", "col_sample_rate"),
    colsample_bynode = c("feature_fraction_bynode", "max_features", "mtry"),
    max_bin = c("border_count", "nbins", "num_bins"),
    max_cat_to_onehot = "one_hot_max_size",
    scale_pos_weight = c("is_unbalance", "unbalanced_sets"),
    monotone_constraints = "monotonic_cst",
    interaction_constraints = "interaction_cst",
    rate_drop = c("drop_rate", "dropout"),
    booster = c("boosting", "boosting_type"),
    objective = c("loss", "loss_function", "distribution", "family", "obj"),
    eval_metric = c("metric", "metrics"),
    base_score = c("boost_from_average", "init_score"),
    seed = "random_seed",
    nthread = c("num_threads", "num_thread", "thread_count", "n_cores"),
    device = c("device_type", "task_type"),
    nrounds = c(
      "n_estimators", "num_boost_round", "num_round", "num_iterations", "iterations", "max_iter",
      "num_trees", "n_trees", "ntrees", "trees"
    ),
    early_stopping_rounds = c("early_stop", "stop_iter", "n_iter_no_change"),
    custom_metric = "feval",
    callbacks = c("save_period", "save_name"),
    tweedie_variance_power = "tweedie_power",
    evals = c("eval_set", "valids"),
    "reg:squarederror" = c("regression", "regression_l2", "squared_error", "gaussian", "reg:mse"),
    "reg:absoluteerror" = c("regression_l1", "absolute_error", "laplace", "reg:mae"),
    "reg:pseudohubererror" = c("huber", "reg:huber"),
    "reg:quantileerror" = c("quantile", "reg:quantile"),
    "reg:gamma" = "gamma",
    "reg:tweedie" = c("tweedie", "count:tweedie"),
    "count:poisson" = c("poisson", "reg:poisson"),
    "binary:logistic" = c("binary", "binomial", "bernoulli", "logistic"),
    "multi:softprob" = c("multiclass", "multinomial", "multi:logistic"),
    "rank:ndcg" = "lambdarank",
    "survival:cox" = c("cox", "coxph"),
    gbtree = "gbdt",
    mae = "l1",
    rmse = c("l2", "mse", "l2_root"),
    rmsle = "msle",
    logloss = "binary_logloss",
    mlogloss = "multi_logloss",
    error = c("binary_error", "accuracy", "acc"),
    merror = "multi_error",
    auc = c("roc_auc", "roc"),
    aucpr = c("pr_auc", "prauc", "average_precision")
  )
  stats::setNames(rep(names(by_target), lengths(by_target)), unlist(by_target))
})

# Names with no equivalent here, whose nearest spelling would mislead.
unsupported_names <- c(
  "lambda_bias", "max_drop", "min_data_in_bin", "min_data_per_group", "max_bin_by_feature",
  "min_samples_split", "subsample_freq", "subsample_for_bin", "bagging_freq", "top_rate", "cat_l2",
  "linear_lambda", "l1_ratio", "num_feature", "num_target", "r2", "f1"
)
