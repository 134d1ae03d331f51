// Zero-copy access to the user's columns: doubles or integers, dense or sparse. Readers return
// doubles, with NaN for every kind of missing value and 0-based category codes.
#pragma once

#include "common/context.h"

// The maximum number of values in one read.
constexpr int SB_READ_ROWS = 2048;

typedef struct {
  const double *doubles;    // dense values, or a sparse column's entries
  const int32_t *integers;  // dense values, where INT32_MIN is missing
  const int32_t *recode;    // if not null, integer i maps to recode[i - 1]
  int32_t n_codes;
  bool sparse;
  bool implicit_missing;  // the rows that a sparse column omits are missing, not zero
  const int32_t *rows;    // a sparse column's rows, ascending
  int64_t n_entries;
  double missing;        // a value that also means missing, or NaN
  int32_t n_categories;  // zero unless the column is categorical
  bool holds_codes;      // truncated values are categories; out-of-range ones map to the last
} sb_column;

typedef struct {
  int64_t n_rows;
  int32_t n_columns;
  sb_column *columns;
} sb_column_view;

// A run of values. Value i is in row `rows[i]`, or `first_row + i` if `rows` is null.
typedef struct {
  const double *values;
  const int32_t *rows;
  int64_t first_row;
  int n;
} sb_value_run;

// An iterator over a column's values in a range of rows.
typedef struct {
  const sb_column *column;
  int64_t next, end;
  bool skips_zeros;
  double buffer[SB_READ_ROWS];
} sb_reader;

void sb_reader_open(sb_reader *reader, const sb_column *column, int64_t first_row, int64_t end_row);

// Restricts a newly opened reader of a sparse column to its stored entries. `hint`, which starts at
// zero and may be null, records where they end, to speed up a reader of later rows.
void sb_reader_skip_zeros(sb_reader *reader, int32_t *hint);

bool sb_reader_next(sb_reader *reader, sb_value_run *run);

static inline int64_t sb_get_run_row(const sb_value_run *run, int i) {
  return run->rows ? run->rows[i] : run->first_row + i;
}

// Returns the values of n rows: the column's memory if no conversion is needed, or else `buffer`.
const double *sb_column_read(const sb_column *column, int64_t first_row, int n, double *buffer);

static inline double sb_missing_to_nan(const sb_column *column, double x) {
  return x == column->missing ? NAN : x;
}

// Whether the rows that a sparse column omits are missing rather than zero.
static inline bool sb_is_implicit_missing(const sb_column *column) {
  return column->implicit_missing || column->missing == 0;
}
