# Duplicate rows. Copies from a bootstrap, upsampling or a join must stay in one fold, or they leak
# into validation. Equal rows also arise by chance among a few discrete columns. Those are
# independent observations, and holding them out together would only measure extrapolation.

duplicate_thresholds <- list(
  # Copies share their label. This bounds the label mismatches among rows with equal features,
  # relative to those among random rows. A bootstrap gives under 0.1, and discrete tables 0.3 to 1.
  max_mismatch_ratio = 0.25,
  # A bootstrap leaves 58% of its distinct rows unrepeated.
  min_singleton_share = 1 / 3,
  # Resampling repeats rows about equally often. This bounds the maximum count over the median.
  max_count_ratio = 10,
  # Half of the columns of a one-hot matrix identify half of its distinct rows.
  min_identified_share = 0.75,
  min_distinct_rows = 20,
  # A row that is more frequent than this is a default, such as all zeros.
  max_row_share = 0.2
)

# For each row of an xgb_dmatrix, a group index that it shares with its copies; NULL without copies.
find_duplicate_groups <- function(data, nthread = NULL) {
  hashes <- hash_rows(data, nthread)
  if (!anyDuplicated(hashes[, 1] + hashes[, 2])) {
    return(NULL)
  }
  fields <- get_state(data)$fields
  feature_index <- index_rows(hashes)
  label_index <- index_rows(do.call(cbind, fields[c("label", "base_margin", bound_names)]))
  feature_count <- count_equal(feature_index)
  copy_count <- count_equal(index_rows(cbind(feature_index, label_index)))
  is_copy <- feature_count > 1 & copy_count == feature_count &
    copy_count <= duplicate_thresholds$max_row_share * nrow(data)
  is_first <- !duplicated(feature_index)
  is_chance <- has_independent_labels(label_index, feature_count, copy_count, is_first) ||
    is_saturated(hashes[is_first, , drop = FALSE], feature_count[is_first])
  if (any(is_copy) && !is_chance) {
    first_row <- ifelse(is_copy, match(feature_index, feature_index), seq_len(nrow(data)))
    match(first_row, unique(first_row))
  }
}

# A matrix with the hash of each row's even columns, and of its odd columns.
hash_rows <- function(data, nthread) {
  state <- get_state(data)
  threads <- choose_threads(nthread %||% state$nthread, count_values(state) * seconds_per_value)
  iterator <- as_batch_iterator(state, get_schema(data), "data", FALSE, threads, get_free_memory())
  do.call(rbind, lapply(seq_len(iterator$n_batches), function(i) {
    args <- list(run = new_run_config(threads), input = iterator$read(i))
    if (args$input$n_rows > 0) matrix(stop_on_failure(.Call(ffi_hash_rows, args)), ncol = 2)
  }))
}

# For each row of a numeric matrix, its index among the sorted distinct rows.
index_rows <- function(values) {
  columns <- lapply(seq_len(ncol(values)), function(j) values[, j])
  sorted <- do.call(order, c(columns, method = "radix"))
  is_start <- logical(nrow(values))
  for (column in columns) is_start[find_run_starts(column[sorted])] <- TRUE
  replace(sorted, sorted, cumsum(is_start))
}

# For each element of a vector of positive integers, how many elements equal it.
count_equal <- function(index) {
  tabulate(index)[index]
}

# Whether rows with equal features differ in their labels as independent observations do. Each
# repeated feature row counts once, so that a frequent one does not dominate.
has_independent_labels <- function(label_index, feature_count, copy_count, is_first) {
  rows <- which(is_first & feature_count > 1)
  if (length(rows) == 0) {
    return(TRUE)
  }
  # Rounding to integers makes the sums exact on every platform.
  sum_mismatches <- function(equal_count, total_count) {
    sum(round(2^20 * (total_count - equal_count) / (total_count - 1)))
  }
  observed <- sum_mismatches(copy_count[rows], feature_count[rows])
  expected <- sum_mismatches(count_equal(label_index)[rows], length(label_index))
  observed > duplicate_thresholds$max_mismatch_ratio * expected
}

# Whether the distinct rows, with these `hashes` and `counts`, fill a small discrete feature space:
# most of them repeat or their counts are heavy-tailed, and neither half of the columns is redundant
# in identifying them.
is_saturated <- function(hashes, counts) {
  distinct_count <- length(counts)
  identified_count <- min(length(unique(hashes[, 1])), length(unique(hashes[, 2])))
  has_few_singletons <- sum(counts == 1) < duplicate_thresholds$min_singleton_share * distinct_count
  median_count <- stats::median(counts[counts > 1])
  has_heavy_tail <- max(counts) > duplicate_thresholds$max_count_ratio * median_count
  distinct_count < duplicate_thresholds$min_distinct_rows ||
    (has_few_singletons || has_heavy_tail) &&
      identified_count < duplicate_thresholds$min_identified_share * distinct_count
}
