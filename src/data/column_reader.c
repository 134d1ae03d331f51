// Converts dense and sparse columns to runs of doubles.
#include "data/column_reader.h"

// The index of a sparse column's first entry at or after `row`, by galloping search from `hint`.
static int64_t find_entry(const sb_column *column, int64_t row, int64_t hint) {
  int64_t low = 0;
  int64_t high = column->n_entries;
  if (hint > 0 && column->rows[hint - 1] < row) {
    int64_t step = 1;
    for (low = hint; low + step <= high && column->rows[low + step - 1] < row; step *= 2)
      low += step;
    high = sb_min_i64(high, low + step - 1);
  }
  while (low < high) {
    int64_t middle = (low + high) / 2;
    bool is_before = column->rows[middle] < row;
    low = is_before ? middle + 1 : low;
    high = is_before ? high : middle;
  }
  return low;
}

static const double *decode_categories(const sb_column *column, int n, double *values) {
  if (!column->holds_codes) return values;
  double last = column->n_categories - 1;
  SB_SIMD for (int i = 0; i < n; i++) {
    double category = (int32_t)(values[i] >= 0 && values[i] < last ? values[i] : last);
    values[i] = sb_is_nan(values[i]) ? NAN : category;
  }
  return values;
}

static const double *read_doubles(const sb_column *column, int64_t first, int n, double *buffer) {
  const double *values = column->doubles + first;
  if (isnan(column->missing) && !column->holds_codes) return values;
  SB_SIMD for (int i = 0; i < n; i++)
    buffer[i] = sb_missing_to_nan(column, values[i]);
  return decode_categories(column, n, buffer);
}

static void convert_integers(const int32_t *values, int n, double missing, double *buffer) {
  int32_t has_missing = 0;
#pragma omp simd reduction(| : has_missing)
  for (int i = 0; i < n; i++) {
    buffer[i] = values[i];
    has_missing |= values[i] == INT32_MIN ? -1 : 0;
  }
  if (!has_missing && isnan(missing)) return;
  SB_SIMD for (int i = 0; i < n; i++)
    buffer[i] = buffer[i] == INT32_MIN || buffer[i] == missing ? NAN : buffer[i];
}

static void read_integers(const sb_column *column, int64_t first, int n, double *buffer) {
  const int32_t *values = column->integers + first;
  if (!column->recode) {
    convert_integers(values, n, column->missing, buffer);
    return;
  }
  int32_t codes[SB_READ_ROWS];
  const int32_t *recode = column->recode;
  uint32_t code_count = (uint32_t)column->n_codes;
#pragma GCC unroll 4
  for (int i = 0; i < n; i++) {
    uint32_t index = (uint32_t)values[i] - 1;
    codes[i] = index < code_count ? recode[index] : INT32_MIN;
  }
  convert_integers(codes, n, NAN, buffer);
}

static void read_sparse(const sb_column *column, int64_t first_row, int n, double *buffer) {
  double implicit_value = sb_is_implicit_missing(column) ? NAN : 0;
  for (int i = 0; i < n; i++) buffer[i] = implicit_value;
  for (int64_t e = find_entry(column, first_row, 0);
       e < column->n_entries && column->rows[e] < first_row + n; e++) {
    buffer[column->rows[e] - first_row] = sb_missing_to_nan(column, column->doubles[e]);
  }
}

const double *sb_column_read(const sb_column *column, int64_t first_row, int n, double *buffer) {
  if (column->sparse) {
    read_sparse(column, first_row, n, buffer);
  } else if (column->integers) {
    read_integers(column, first_row, n, buffer);
  } else {
    return read_doubles(column, first_row, n, buffer);
  }
  return decode_categories(column, n, buffer);
}

void sb_reader_open(sb_reader *reader, const sb_column *column, int64_t first_row,
                    int64_t end_row) {
  reader->column = column;
  reader->skips_zeros = false;
  reader->next = first_row;
  reader->end = end_row;
}

void sb_reader_skip_zeros(sb_reader *reader, int32_t *hint) {
  if (!reader->column->sparse) return;
  reader->skips_zeros = true;
  reader->next = find_entry(reader->column, reader->next, hint ? *hint : 0);
  reader->end = find_entry(reader->column, reader->end, reader->next);
  if (hint) *hint = (int32_t)reader->end;
}

bool sb_reader_next(sb_reader *reader, sb_value_run *run) {
  int64_t first = reader->next;
  int n = (int)sb_min_i64(SB_READ_ROWS, reader->end - first);
  if (n == 0) return false;
  const sb_column *column = reader->column;
  reader->next += n;
  *run = reader->skips_zeros
             ? (sb_value_run){read_doubles(column, first, n, reader->buffer), column->rows + first,
                              0, n}
             : (sb_value_run){sb_column_read(column, first, n, reader->buffer), nullptr, first, n};
  return true;
}
