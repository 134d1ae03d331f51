# Slicing a model to a range of its rounds.

#' Slice a model by rounds
#'
#' @param model A model from [xgb_train()].
#' @param rounds As in [predict()][predict.xgb_model]: `n` for the first `n`, or a range as `a:b` or
#'   `c(a, b)`. By default those up to the best after early stopping.
#' @return A model of those rounds, numbered from 1, which predicts as `model` does with `rounds`.
#'   It has no `best_iteration`, and keeps the evaluation log only if it starts at the first round.
#'
#'   Continuing the first `n` rounds gives the bits of one run. DART rescales earlier trees in later
#'   rounds, so [xgb_train()] continues the first rounds of a DART model only if they end at its
#'   best or its last round.
#' @examples
#' d <- xgb_dmatrix(mtcars[-1], label = mtcars$mpg)
#' model <- xgb_train(list(nthread = 2), d, nrounds = 20)
#' xgb_slice(model, 1:5)
#' @export
xgb_slice <- function(model, rounds = NULL) {
  checked <- check_model(model, "model")
  rounds <- check_rounds(rounds, checked)
  n_rounds <- as.integer(rounds[[2]] - rounds[[1]])
  if (is_gblinear(checked$params)) {
    model$linear <- slice_linear(checked, rounds)
  } else {
    check_tree_weights(checked$trees)
    tree_ids <- get_tree_ids(checked, rounds)
    model$trees <- slice_trees(get_active_trees(checked, rounds), tree_ids, checked$schema)
  }
  if (!is.null(checked[["dart"]])) {
    weights <- get_dart_weights(checked, rounds[[2]])[tree_ids]
    model$dart[c("weights", "best_weights")] <- list(weights, NULL)
  }
  model <- slice_position_bias(model, rounds)
  model$missing_state <- find_missing_state(checked, rounds)
  log <- if (rounds[[1]] == 0) get_eval_log(checked) else as_log(numeric(), NULL, n_rounds)
  model$evaluation_log <- list2DF(lapply(log, `[`, seq_len(n_rounds)))
  model$nrounds <- n_rounds
  model[c("best_iteration", "best_score")] <- list(NULL)
  model
}

# The position bias after a round, or NULL if the model does not store it.
get_position_bias <- function(model, round) {
  history <- get_bias_history(model)
  if (round == model$nrounds) model[["position_bias"]] else if (round > 0) history[[round]]
}

# An element for each round, which is NULL where the bias is unknown.
get_bias_history <- function(model) {
  history <- model[["position_bias_history"]]
  if (is.list(history) && length(history) == model$nrounds) {
    return(history)
  }
  replace(vector("list", model$nrounds), model$nrounds, list(model[["position_bias"]]))
}

slice_position_bias <- function(model, rounds) {
  if (!is.null(model[["position_bias"]])) {
    history <- get_bias_history(model)[rounds[[1]] + seq_len(rounds[[2]] - rounds[[1]])]
    model[c("position_bias", "position_bias_history")] <- list(
      get_position_bias(model, rounds[[2]]), history
    )
  }
  model
}

# See check_missing_state(). Only a slice from round 1 corresponds to a shorter run.
find_missing_state <- function(model, rounds) {
  last_round <- rounds[[2]]
  if (rounds[[1]] > 0 || last_round == 0) {
    return(NULL)
  }
  dart <- model[["dart"]]
  weighted_rounds <- c(model$nrounds, length(dart[["best_weights"]]) / count_round_trees(model))
  has_bias <- !is.null(model[["position_bias"]])
  unique(c(
    model[["missing_state"]],
    if (!last_round %in% weighted_rounds && any(get_dart_weights(model, last_round) != 1)) "dart",
    if (has_bias && is.null(get_position_bias(model, last_round))) "position_bias"
  ))
}
