# Merging the training arguments and the datasets of all MPI ranks.
#
# A joined dmatrix has this rank's features and the fields of all ranks. Its `shards` holds every
# rank's row count in `sizes`, this rank's dmatrix and, for training data, the merged `schema`.

# Checks that the ranks agree on all that affects the model. Returns `params` with rank 0's seed.
sync_params <- function(params, options, eval_config, init_model) {
  settings <- params[setdiff(names(inherited_params), c("seed", "tree_method"))]
  settings <- c(Filter(length, settings), list(
    tree_method = if (identical(params[["tree_method"]], "exact")) "exact" else "hist",
    process_type = params[["process_type"]], refresh_leaf = params[["refresh_leaf"]],
    updater = intersect(params[["updater"]], inplace_updaters), nrounds = options$nrounds,
    eval_metric = names(eval_config$metrics), evals = eval_config$sets,
    maximize = eval_config$maximize, early_stopping_rounds = eval_config$early_stopping_rounds,
    xgb_model = if (!is.null(init_model)) get_short_hash(init_model[names(init_model) != "params"])
  ))
  check_ranks_agree(c(
    list("the version of steadyboost" = getNamespaceVersion("steadyboost")[[1]]),
    stats::setNames(settings, sprintf("`%s`", names(settings))),
    "whether `objective` is a function" = params$custom,
    "whether there is a `custom_metric`" = eval_config$n_custom > 0
  ))
  replace(params, "seed", allgather_values(params$seed)[[1]])
}

get_short_hash <- function(x) {
  substr(cli::hash_obj_sha256(x), 1, 12)
}

# Callbacks run on every rank when they are due on any, since stopping one rank stops them all.
sync_hooks <- function(hooks, job) {
  schedules <- hooks$schedules[order(as.character(names(hooks$schedules)))]
  check_ranks_agree(list(
    "the schedules" = lapply(schedules, get_short_hash),
    "the features' levels" = get_short_hash(lapply(job$datasets[[1]]$schema$levels, as.character))
  ))
  replace(hooks, "callback_every", Reduce(find_gcd, allgather_values(hooks$callback_every)))
}

# Joins `data` and `evals`. An evaluation set is the training data only if it is on every rank.
join_datasets <- function(data, evals) {
  is_data <- Reduce(`&`, allgather_values(vapply(evals, is_same_dmatrix, NA, data)))
  data <- join_dmatrix(data, "data")
  evals[!is_data] <- Map(join_dmatrix, evals[!is_data], name_eval_set(names(evals))[!is_data])
  evals[is_data] <- list(data)
  list(data = data, evals = evals)
}

join_dmatrix <- function(dmatrix, arg) {
  state <- get_state(dmatrix, arg)
  parts <- allgather_values(if (state$frame$n_rows > 0) describe_shard(dmatrix, arg == "data"))
  sizes <- vapply(parts, function(part) part$frame$n_rows %||% 0, 0)
  if (sum(sizes) == 0) {
    abort("input", "`{arg}` has no rows on any rank.")
  }
  if (sum(sizes) > .Machine$integer.max) {
    abort("input", "`{arg}` has over {.Machine$integer.max} rows on all ranks, which is the limit.")
  }
  # Query ids from `group` start at 1 on every rank, so the row offset makes them distinct.
  fields <- Map(parts[sizes > 0], get_offsets(sizes[sizes > 0]), f = function(part, first_row) {
    if (part$by_group) part$fields$qid <- part$fields$qid + first_row
    part$fields
  })
  state$fields <- join_fields(fields, "rank")
  state$shards <- list(sizes = as.integer(sizes), local = dmatrix)
  if (arg == "data") {
    state <- join_columns(state, parts[sizes > 0], which(sizes > 0) - 1L)
  }
  new_dmatrix(state)
}

describe_shard <- function(dmatrix, is_training) {
  state <- get_state(dmatrix)
  list(
    frame = state$frame[c("n_rows", "n_columns", "names")], fields = state$fields,
    by_group = isTRUE(state[["by_group"]]), missing = state$missing,
    schema = if (is_training) get_schema(dmatrix), feature_weights = state[["feature_weights"]],
    blank = if (is_training) state$scan$blank %||% test_columns(state$frame, is_all_missing)
  )
}

join_columns <- function(state, parts, ranks) {
  merged <- NULL
  settings <- list()
  for (i in seq_along(parts)) {
    merged <- merge_batch(merged, parts[[i]], parts[[i]]$frame, ranks[[i]], "rank")
    settings[[i]] <- list(
      "`missing`" = parts[[i]]$missing,
      "`feature_weights`" = unname(parts[[i]]$feature_weights[merged$index])
    )
  }
  check_equal_settings(settings, ranks)
  state$shards$schema <- flush_levels(merged)$schema
  state$shards$columns <- parts[[1]]$frame
  state[c("missing", "feature_weights")] <- settings[[1]]
  if (state$frame$n_rows == 0) {
    state[c("frame", "scan")] <- list(replace(parts[[1]]$frame, "n_rows", 0L), NULL)
  }
  state
}

# For the state of any dmatrix: the global row count, this rank's offset, and its row indices.
count_global_rows <- function(state) {
  sum(state$shards$sizes %||% state$frame$n_rows)
}

get_row_offset <- function(state) {
  sum(state$shards$sizes[seq_len(mpi_state$rank %||% 0)])
}

get_local_rows <- function(state) {
  get_row_offset(state) + seq_len(state$frame$n_rows)
}

# The position of this process's rows among those of all ranks, for native code.
get_row_layout <- function(state) {
  list(
    n_rows = count_global_rows(state), n_local_rows = state$frame$n_rows,
    first_row = get_row_offset(state)
  )
}

check_local_queries <- function(state, location) {
  qid <- state$fields$qid
  if (is.null(state$shards) || is.null(qid)) {
    return()
  }
  rank <- rep(seq_along(state$shards$sizes) - 1L, state$shards$sizes)
  first <- rank[match(qid, qid)]
  row <- which(first != rank)[1]
  if (!is.na(row)) {
    abort(
      "input", "Query {format_values(qid[row])} of {location} has rows on ranks {first[[row]]} and",
      "{rank[[row]]}. Keep each query on one rank, and give it a unique `qid`."
    )
  }
}

# The input of a custom function; see make_custom_hooks(). An objective receives this rank's rows,
# and a metric the fields of all ranks.
get_callback_dmatrix <- function(dmatrix, is_objective) {
  state <- get_state(dmatrix)
  if (is.null(state$shards)) {
    list(dmatrix = dmatrix)
  } else if (is_objective) {
    list(dmatrix = state$shards$local, rows = get_local_rows(state))
  } else {
    get_cached(dmatrix, "fields", TRUE, function() {
      list(dmatrix = new_fields_dmatrix(dmatrix, seq_len(count_global_rows(state))))
    })
  }
}
