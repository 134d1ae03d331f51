# A frame is the user's data in one of three layouts, uncopied: a `matrix`, a `sparse` dgCMatrix, or
# a list of `columns`. It also has `n_rows`, `n_columns`, and `names`, which may be NULL.

as_frame <- function(data, arg) {
  if (is.matrix(data)) {
    return(new_matrix_frame(data, arg))
  }
  if (is.data.frame(data)) {
    columns <- expand_columns(data, nrow(data), arg)
    return(list(
      columns = unname(columns), n_rows = nrow(data), n_columns = length(columns),
      names = names(columns)
    ))
  }
  if (isS4(data) && methods::is(data, "Matrix")) {
    if (methods::is(data, "sparseMatrix")) {
      return(new_sparse_frame(data, arg))
    }
    return(new_matrix_frame(Matrix::as.matrix(data), arg))
  }
  abort(
    "input", "`{arg}` must be a matrix, a sparse matrix or a data frame, not {format_class(data)}."
  )
}

new_matrix_frame <- function(data, arg) {
  data <- mask_missing(data)
  dims <- dim(data)
  names <- dimnames(data)[[2]]
  if (inherits(data, "integer64")) {
    data <- array(convert_integer64(data, sprintf("`%s`", arg)), dims)
  } else if (!is.numeric(data) && !is.logical(data)) {
    abort(
      "input", "`{arg}` is a matrix of type {typeof(data)}. Pass numbers, or a data frame, whose",
      "columns can hold text, factors and dates."
    )
  }
  list(matrix = data, n_rows = dims[[1]], n_columns = dims[[2]], names = names)
}

new_sparse_frame <- function(data, arg) {
  # Native code does not validate the indices.
  validity <- tryCatch(methods::validObject(data, test = TRUE), error = conditionMessage)
  if (is.character(validity)) {
    abort("input", "`{arg}` is not a valid sparse matrix: {validity[[1]]}")
  }
  if (!inherits(data, "dgCMatrix")) {
    for (class in c("CsparseMatrix", "generalMatrix", "dMatrix")) data <- methods::as(data, class)
  }
  list(sparse = data, n_rows = data@Dim[[1]], n_columns = data@Dim[[2]], names = data@Dimnames[[2]])
}

# is.na() defines missing values. If a class's method reports values that are not stored as NA, as
# for SPSS's user-defined missing values, this replaces them by NA.
mask_missing <- function(x) {
  is_standard <- !is.object(x) || class(x)[[1]] %in% c("factor", "ordered", "Date", "POSIXct")
  if (is_standard || !is.atomic(x) || isS4(x) || inherits(x, "integer64")) {
    return(x)
  }
  is_masked <- is.na(x) & !is.na(unclass(x))
  if (any(is_masked)) `oldClass<-`(replace(unclass(x), is_masked, NA), oldClass(x)) else x
}

# Unlike is.na(), this reads integer64 without bit64 being loaded, and a level NA as missing.
is_all_missing <- function(x) {
  if (inherits(x, "integer64")) {
    x <- .Call(ffi_integer64_to_double, x)
  }
  if (is.factor(x)) {
    x <- get_used_labels(x)
  }
  is.na(x[1]) && all(is.na(x))
}

# A matrix or data frame within a data frame becomes columns named as by as.matrix().
expand_columns <- function(data, n_rows, arg) {
  columns <- c(unclass(data))
  has_class <- vapply(columns, is.object, NA)
  columns[has_class] <- lapply(columns[has_class], mask_missing)
  nested <- which(lengths(lapply(columns, dim)) == 2)
  if (length(nested) > 0) {
    parts <- lapply(seq_along(columns), function(j) columns[j])
    parts[nested] <- Map(columns[nested], names(columns)[nested], f = function(x, name) {
      inner <- if (is.data.frame(x)) {
        expand_columns(x, n_rows, arg)
      } else {
        stats::setNames(lapply(seq_len(ncol(x)), function(j) x[, j]), colnames(x))
      }
      suffix <- names(inner) %||% seq_along(inner)
      stats::setNames(inner, if (length(inner) == 1) name else sprintf("%s.%s", name, suffix))
    })
    columns <- do.call(c, parts)
  }
  invalid <- which(lengths(columns) != n_rows)
  if (length(invalid) > 0) {
    abort(
      "input", "Column {format_values(names(columns)[invalid[[1]]])} of `{arg}` does not have one",
      "value for each of its {n_rows} row{?s}."
    )
  }
  columns
}

# Names in UTF-8, with blank ones replaced by "V<index>".
clean_names <- function(names) {
  if (is.null(names)) {
    return(NULL)
  }
  is_blank <- which(is.na(names) | !nzchar(names))
  names[is_blank] <- sprintf("V%d", is_blank)
  as_utf8(as.vector(names))
}

check_unique_names <- function(names, arg) {
  if (anyDuplicated(names)) {
    abort(
      "input", "`{arg}` has more than one column named",
      "{format_values(unique(names[duplicated(names)]))}.",
      "Columns are matched by name, so rename them."
    )
  }
}

subset_frame <- function(frame, rows) {
  frame$n_rows <- length(rows)
  if (!is.null(frame$columns)) {
    frame$columns <- lapply(frame$columns, function(x) {
      # Unless bit64 is loaded, `[` would drop the class, and the bits would be read as doubles.
      if (inherits(x, "integer64")) structure(unclass(x)[rows], class = "integer64") else x[rows]
    })
  } else {
    layout <- if (is.null(frame$matrix)) "sparse" else "matrix"
    frame[[layout]] <- frame[[layout]][rows, , drop = FALSE]
  }
  frame
}

# A frame for a dmatrix, with its names validated.
as_named_frame <- function(data, arg) {
  if (NCOL(data) > limits$columns) {
    abort("input", "`{arg}` has {NCOL(data)} columns; the limit is {limits$columns}.")
  }
  frame <- as_frame(data, arg)
  frame["names"] <- list(clean_names(frame$names))
  check_unique_names(frame$names, arg)
  frame
}

# The columns at `indices`, as a matrix; one column of a data frame is returned as a vector.
get_frame_values <- function(frame, indices) {
  if (is.null(frame$columns)) {
    return(as.matrix((frame$matrix %||% frame$sparse)[, indices, drop = FALSE]))
  }
  if (length(indices) == 1) frame$columns[[indices]] else do.call(cbind, frame$columns[indices])
}

drop_columns <- function(frame, indices) {
  layout <- intersect(c("columns", "matrix", "sparse"), names(frame))
  values <- frame[[layout]]
  frame[[layout]] <- if (layout == "columns") values[-indices] else values[, -indices, drop = FALSE]
  frame$names <- frame$names[-indices]
  frame$n_columns <- frame$n_columns - length(indices)
  frame
}

# For each column, whether it belongs to a data frame and satisfies `predicate`.
test_columns <- function(frame, predicate) {
  if (is.null(frame$columns)) logical(frame$n_columns) else vapply(frame$columns, predicate, NA)
}

# For each column, whether it holds numbers and has no class. Wide tables are mostly such columns,
# and these primitives take a tenth of the time of a closure.
are_bare_numeric <- function(columns) {
  !vapply(columns, is.object, NA) & vapply(columns, is.numeric, NA)
}

# The number of stored values in each column.
count_stored <- function(frame) {
  stored <- if (is.null(frame$sparse)) frame$n_rows else diff(frame$sparse@p)
  rep_len(as.numeric(stored), frame$n_columns)
}

# The number of values to read: all entries, or the stored entries of a sparse matrix.
get_frame_size <- function(frame) {
  if (is.null(frame$sparse)) as.numeric(frame$n_rows) * frame$n_columns else length(frame$sparse@x)
}

convert_integer64 <- function(x, description) {
  values <- .Call(ffi_integer64_to_double, x)
  inexact <- which(is.infinite(values))
  if (length(inexact) > 0) {
    abort(
      "input", "{description} holds an integer64 value at position {inexact[[1]]} that is too",
      "large for a double. Subtract an offset, or convert it to character or double."
    )
  }
  values
}
