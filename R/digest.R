# The hash that identifies a model.

#' A fingerprint of a model
#'
#' Hashes everything that determines a model's predictions: its trees, intercept and objective, the
#' rounds that it uses, and its feature schema. The device and the threads do not affect the hash,
#' so equal digests show that two runs gave the same model.
#'
#' @param model A model from [xgb_train()].
#' @return A string: the SHA-256 hash in hexadecimal.
#' @examples
#' d <- xgb_dmatrix(mtcars[-1], label = mtcars$mpg)
#' xgb_digest(xgb_train(list(nthread = 1), d, nrounds = 10))
#' xgb_digest(xgb_train(list(nthread = 2), d, nrounds = 10))
#' @export
xgb_digest <- function(model) {
  model <- check_model(model, "model")
  schema <- model$schema
  parts <- c(
    list(
      model$params$objective, model$intercept, get_default_rounds(model), model$needs_base_margin,
      model[["classes"]], get_feature_names(model), schema$kind,
      lengths(schema$levels), unlist(schema$levels), schema$unit[!is.na(schema$unit)],
      schema$missing[!is.na(schema$missing)]
    ),
    # Optional fields.
    Filter(length, list(
      model[["targets"]], get_alphas(model$params), model[["dart"]][["quantum"]],
      get_dart_weights(model, get_default_rounds(model)),
      count_round_trees(model)[count_round_trees(model) > length(model$intercept)]
    )),
    if (!is.null(model[["offset_intercept"]])) list("offset_intercept", model$offset_intercept),
    if (isTRUE(schema$imported)) "imported",
    get_terms_digest_parts(model[["terms"]]),
    if (is_gblinear(model$params)) {
      list("gblinear", get_coefs(model))
    } else {
      get_predict_fields(model$trees)
    }
  )
  cli::hash_raw_sha256(unlist(lapply(parts, as_bytes), use.names = FALSE))
}

# Serializes a vector's length and values, identically on every platform.
as_bytes <- function(x) {
  serialize_doubles <- function(values) writeBin(as.numeric(values), raw(), endian = "little")
  if (is.character(x)) {
    x <- writeBin(as_utf8(x), raw(), useBytes = TRUE)
  }
  c(serialize_doubles(length(x)), if (is.raw(x)) x else serialize_doubles(x))
}
