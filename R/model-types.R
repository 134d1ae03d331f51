# The types of a model's fields, which are checked before their values.

is_bare <- function(x, types) {
  typeof(x) %in% types && !is.object(x) && is.null(dim(x))
}

number_types <- c("integer", "double")

# Grouped by parent list. "NULL" marks an optional field.
field_types <- list(
  model = list(
    params = "list", features = "list", nrounds = number_types, intercept = "double",
    needs_base_margin = "logical", feature_names = c("character", "NULL"),
    classes = c("character", "NULL"), targets = c("character", "NULL"),
    best_iteration = c(number_types, "NULL"), trees = c("list", "NULL"),
    linear = c("list", "NULL"), dart = c("list", "NULL"), offset_intercept = c("double", "NULL")
  ),
  params = list(
    objective = "character", booster = c("character", "NULL"),
    num_parallel_tree = c(number_types, "NULL")
  ),
  features = list(kind = "character", levels = "list", unit = "character", missing = "double"),
  trees = list(
    start = "integer", feature = "integer", left = "integer", value = "double", set = "integer",
    missing_left = "raw", sets = "raw", gain = c("double", "NULL"), cover = c("double", "NULL"),
    weight = c("double", "NULL")
  ),
  linear = list(rounds = "integer"),
  dart = list(
    weights = "double", best_weights = c("double", "NULL"), quantum = c("double", "NULL")
  )
)

# The name of the first field that has the wrong type, if any.
find_mistyped_field <- function(model) {
  for (parent in names(field_types)) {
    fields <- if (parent == "model") model else model[[parent]]
    types <- if (!is.null(fields)) field_types[[parent]]
    for (name in names(types)) {
      if (!is_bare(fields[[name]], types[[name]])) {
        return(if (parent == "model") name else paste0(parent, "$", name))
      }
    }
  }
}

# Whether a log has a value in each column for every round.
is_complete_log <- function(log, nrounds) {
  is.data.frame(log) && identical(names(log)[1], "iter") && nrow(log) == nrounds &&
    all(vapply(log, is_bare, NA, number_types), lengths(log) == nrounds)
}
