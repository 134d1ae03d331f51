# Arrow sources of batches. A scan without threads keeps the order of the rows, but only filters and
# projects. Any other query returns its rows in another order at each execution, so it is executed
# once, under a total order, and its result is held in Arrow's memory.

# The `read` function of xgb_batches(), whose `columns` name the fields.
new_arrow_reader <- function(source, columns) {
  force(source)
  force(columns)
  stream <- NULL
  unified_labels <- character()
  function(i) {
    if (i == 1) {
      if (!is_scannable(source)) {
        unified_labels <<- find_varying_dictionaries(source, columns[["label"]])
        # Sorting by `qid` first keeps the rows of a ranking query together.
        source <<- execute_query(add_sort_keys(source, columns[["qid"]]))
      }
      stream <<- open_scan(source)
    }
    batch <- stream$read_next_batch()
    if (!is.null(batch)) {
      batch <- as.data.frame(batch)
      for (name in intersect(unified_labels, names(Filter(is.factor, batch)))) {
        batch[[name]] <- factor(batch[[name]], sort_labels(levels(batch[[name]])))
      }
      batch
    }
  }
}

open_scan <- function(source, column_names = NULL) {
  arrow::Scanner$create(source, column_names, use_threads = FALSE)$ToRecordBatchReader()
}

# Those of `column_names` whose dictionary differs between the batches of the query's dataset. Arrow
# unifies dictionaries in order of arrival, which would determine the order of the classes.
find_varying_dictionaries <- function(source, column_names) {
  while (is_arrow_query(source)) source <- source$.data
  Filter(x = intersect(column_names, names(source)), function(name) {
    if (!inherits(source$schema[[name]]$type, "DictionaryType")) {
      return(FALSE)
    }
    chunks <- open_scan(source, name)$read_table()[[name]]$chunks
    length(unique(lapply(chunks, function(chunk) as.vector(chunk$dictionary())))) > 1
  })
}

is_arrow_query <- function(x) {
  inherits(x, "arrow_dplyr_query")
}

# A query is a chain of steps, whose `.data` is the previous step or the dataset.
has_clause <- function(step, clauses) {
  is_arrow_query(step) && any(lengths(unclass(step)[clauses]) > 0)
}

unordered_clauses <- c("aggregations", "join", "union_all")

is_scannable <- function(source) {
  !is_arrow_query(source) || !is_arrow_query(source$.data) &&
    !has_clause(source, c(unordered_clauses, "arrange_vars", "head", "tail"))
}

execute_query <- function(query) {
  tryCatch(arrow::as_arrow_table(query), error = function(e) {
    abort("input", "Arrow cannot execute the query in `source`: {conditionMessage(e)}")
  })
}

# What determines the row order after `step`: a "sort", a "table" in memory, or "none".
get_order_origin <- function(step) {
  if (!is_arrow_query(step)) {
    return(if (inherits(step, "ArrowTabular")) "table" else "none")
  }
  if (has_clause(step, unordered_clauses)) {
    return("none")
  }
  if (has_clause(step, "arrange_vars")) "sort" else get_order_origin(step$.data)
}

is_sorted_earlier <- function(step) {
  !has_clause(step, "arrange_vars") && get_order_origin(step) == "sort"
}

# Expressions that sort by each column of `step`. Arrow sorts neither dictionaries nor nested types.
get_column_keys <- function(step, first_columns = NULL) {
  columns <- step$selected_columns[order(!names(step$selected_columns) %in% first_columns)]
  keys <- lapply(columns, function(column) {
    type <- column$type(step$.data$schema)
    if (inherits(type, "DictionaryType")) {
      column$cast(type$value_type)
    } else if (!inherits(type, c("NestedType", "ExtensionType", "Null"))) {
      column
    }
  })
  keys <- Filter(Negate(is.null), keys)
  stats::setNames(keys, sprintf("..key_%d", seq_along(keys)))
}

# Breaks the ties of the query's row order by all its columns.
add_sort_keys <- function(query, first_columns) {
  if (get_order_origin(query) == "table") {
    return(query)
  }
  if (is_sorted_earlier(query)) {
    query$.data <- add_sort_keys(query$.data, first_columns)
    return(query)
  }
  keys <- get_column_keys(query, first_columns)
  query$arrange_vars <- c(query$arrange_vars, keys)
  query$arrange_desc <- c(query$arrange_desc, logical(length(keys)))
  query
}

# Whether rows that tie in the query's row order are all equal.
has_total_order <- function(query) {
  if (get_order_origin(query) != "sort") {
    return(get_order_origin(query) == "table")
  }
  if (is_sorted_earlier(query)) {
    return(has_total_order(query$.data))
  }
  count_distinct <- function(keys) {
    query$selected_columns <- stats::setNames(keys, sprintf("key_%d", seq_along(keys)))
    query$arrange_vars <- list()
    query$arrange_desc <- logical()
    query$group_by_vars <- character()
    query$head <- query$tail <- NULL
    nrow(execute_query(dplyr::distinct(query)))
  }
  keys <- query$arrange_vars
  count_distinct(keys) == count_distinct(c(keys, get_column_keys(query)))
}

# For uses that pair the rows of `data` with other values by position, which `use` describes. `data`
# is any input.
check_row_order <- function(data, use) {
  if (inherits(data, "xgb_dmatrix")) {
    data <- get_state(data)$scan$batches
  }
  query <- if (inherits(data, "xgb_batches")) data[["query"]]
  if (!is.null(query) && !has_total_order(query)) {
    abort(
      "input", "Arrow does not define the row order of this query, so {use} cannot be matched to",
      "its rows. End the query with `arrange()` on a unique key, or pass the table that",
      "`dplyr::compute()` returns."
    )
  }
}
