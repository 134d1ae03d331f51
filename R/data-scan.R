# The first pass over batches, which records their dimensions, fields, schema and hashes. Features
# are read again whenever they are needed, and are never all in memory.

check_batch_fields <- function(batch, i, batches) {
  for (name in names(batches$columns)) {
    is_times <- name == "label" && !is.null(batch$fields$label_lower_bound)
    if (is.null(batch$fields[[name]]) && !is_times) {
      abort(
        "input", "Batch {format_batch(i, batches)} has no column",
        "{format_values(batches$columns[[name]])} for `{name}`, but",
        "{format_values(batch$frame$names)}.",
        if (!is.null(batches[["paths"]])) "Check the reader's separator, and skip any title rows."
      )
    }
  }
  with_batch_context(Map(check_values, batch$fields, field_names, batch$frame$n_rows), i, batches)
}

with_batch_context <- function(code, i, batches) {
  tryCatch(code, steadyboost_error_input = function(e) {
    abort("input", "In batch {format_batch(i, batches)}: {conditionMessage(e)}")
  })
}

# A batch's checked fields, and its schema.
describe_batch <- function(batch, i, batches) {
  frame <- batch$frame
  fields <- check_batch_fields(batch, i, batches)
  schema <- with_batch_context(learn_schema(frame, fields$weight), i, batches)
  path <- batches[["paths"]][i]
  with_batch_context(check_table_artifacts(frame, fields, schema, path), i, batches)
  list(fields = fields, schema = schema, blank = test_columns(frame, is_all_missing))
}

format_batch <- function(i, batches) {
  if (is.null(batches[["paths"]])) i else sprintf("%d (%s)", i, format_values(batches$paths[[i]]))
}

# The state of a dmatrix, without `missing` and `nthread`. Its frame has dimensions and no values.
scan_batches <- function(batches) {
  sizes <- integer()
  hashes <- character()
  fields <- list()
  merged <- NULL
  row_count <- stored_counts <- value_count <- 0
  is_text <- FALSE
  trigger_gc <- new_gc_trigger(get_free_memory())
  while (!is.null(batch <- read_batch(batches, i <- length(sizes) + 1L))) {
    sizes[[i]] <- batch$frame$n_rows
    row_count <- row_count + sizes[[i]]
    if (row_count > .Machine$integer.max) {
      abort("input", "The batches have over {.Machine$integer.max} rows, which is the limit.")
    }
    if (sizes[[i]] == 0) {
      next
    }
    batch_info <- describe_batch(batch, i, batches)
    merged <- merge_batch(merged, batch_info, batch$frame, i)
    fields[[length(fields) + 1]] <- batch_info$fields
    hashes[i] <- hash_frame(batch$frame, threads = 1)
    is_text <- is_text | test_columns(batch$frame, is.character)[merged$index]
    stored_counts <- stored_counts + count_stored(batch$frame)[merged$index]
    size <- get_frame_size(batch$frame)
    value_count <- value_count + size
    batch <- NULL
    trigger_gc(size)
  }
  schema <- flush_levels(merged)$schema
  check_parsed_columns(schema, is_text, merged$blank, batches[["paths"]])
  fields <- join_fields(fields)
  check_field(fields$weight, "weight", sum(sizes))
  # `scan` keeps the original fields, so that later reads can detect a change in the batches.
  scan <- list(
    batches = batches, sizes = sizes, hashes = hashes, n_stored = stored_counts,
    n_values = value_count, schema = schema, blank = merged$blank, fields = fields
  )
  frame <- list(n_rows = sum(sizes), n_columns = length(schema$kind), names = schema$names)
  list(frame = frame, scan = scan, fields = fields)
}

# A hash of the names, kinds and values of the columns. It depends on no model's schema, nor on the
# order of a factor's levels.
hash_frame <- function(frame, threads) {
  schema <- learn_schema(frame, NULL)
  args <- list(run = new_run_config(threads), input = encode_frame(frame, schema, "data"))
  cli::hash_obj_sha256(list(schema, stop_on_failure(.Call(ffi_compute_checksum, args))))
}

# A column with only missing values so far has no kind, whatever type its reader gave it. `noun`
# names the parts in messages. The schema's levels are complete only after flush_levels().
merge_batch <- function(merged, batch_info, frame, i, noun = "batch") {
  if (is.null(merged)) {
    return(c(batch_info[c("schema", "blank")], list(index = seq_len(frame$n_columns))))
  }
  schema <- merged$schema
  arg <- name_batch(i, noun)
  if (frame$n_columns != length(schema$kind) || is.null(frame$names) != is.null(schema$names)) {
    abort(
      "input", "{toupper(substr(arg, 1, 1))}{substring(arg, 2)} has {frame$n_columns} column{?s}",
      "({format_values(frame$names)}), but earlier {pluralize_noun(noun)} have",
      "{length(schema$kind)} ({format_values(schema$names)})."
    )
  }
  index <- match_columns(frame, schema, arg) %||% seq_len(frame$n_columns)
  is_blank <- batch_info$blank[index]
  schema$kind[merged$blank & !is_blank] <- "empty"
  batch_info$schema$kind[index[is_blank]] <- "empty"
  check_column_kinds(schema, batch_info$schema, index, arg)
  is_deferred <- schema$kind == "categorical" & batch_info$schema$kind[index] %in% labelled_kinds
  new_levels <- replace(batch_info$schema$levels[index], !is_deferred, list(NULL))
  batch_info$schema$kind[index[is_deferred]] <- "empty"
  merged <- list(
    schema = merge_schemas(schema, batch_info$schema, index, arg, extends_order = TRUE),
    blank = merged$blank & is_blank, index = index,
    pending_levels = c(merged[["pending_levels"]], if (any(is_deferred)) list(new_levels)),
    pending_count = sum(merged[["pending_count"]], pmax(lengths(new_levels), 1))
  )
  # Sorting only once as many levels are pending as are known keeps the total cost near linear.
  if (merged$pending_count >= sum(lengths(schema$levels))) flush_levels(merged) else merged
}

flush_levels <- function(merged) {
  pending <- merged[["pending_levels"]]
  schema <- merged$schema
  for (j in which(schema$kind == "categorical" & length(pending) > 0)) {
    schema$levels[[j]] <- sort_labels(c(schema$levels[[j]], unlist(lapply(pending, `[[`, j))))
    check_level_count(schema$levels[[j]], "categorical", schema$names[j])
  }
  list(schema = schema, blank = merged$blank, index = merged$index)
}

# Readers infer a column's type from each file separately.
check_column_kinds <- function(schema, new_schema, index, arg) {
  kinds <- cbind(schema$kind, new_schema$kind[index])
  kinds[kinds == "ordered"] <- "categorical"
  j <- which(kinds[, 1] != kinds[, 2] & kinds[, 1] != "empty" & kinds[, 2] != "empty")[1]
  if (is.na(j)) {
    return()
  }
  text <- c(schema$levels[[j]], new_schema$levels[[index[[j]]]])
  abort(
    "input", "Column {format_values(schema$names[j] %||% j)} holds",
    "{kind_descriptions[[kinds[j, 2]]]} in {arg}, but {kind_descriptions[[kinds[j, 1]]]} before",
    "it.", if (length(text) > 0) "The text has {format_values(find_non_numeric(text), 3)}.",
    "Correct the values, or set the column's type in the reader, as with `colClasses`."
  )
}

join_fields <- function(batches, noun = "batch") {
  lapply(stats::setNames(nm = field_names), function(name) {
    parts <- lapply(batches, `[[`, name)
    get_shape <- function(x) list(is.null(x), is.factor(x), NCOL(x), colnames(x))
    if (length(unique(lapply(parts, get_shape))) > 1) {
      abort("input", "`{name}` is absent from some {pluralize_noun(noun)}, or differs in type.")
    }
    first <- if (length(parts) > 0) parts[[1]]
    if (!is.factor(first)) {
      return(if (is.matrix(first)) do.call(rbind, parts) else unlist(parts))
    }
    classes <- unique(lapply(parts, levels))
    classes <- if (length(classes) == 1) classes[[1]] else sort_labels(unlist(classes))
    factor(unlist(lapply(parts, as.character)), classes)
  })
}
