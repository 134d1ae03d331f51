// Builds a design matrix in two passes over the batches: one counts each term's entries, and one
// copies the columns that cannot be read in place.
#include "linear/design_matrix.h"

constexpr int64_t MAX_TASK_FEATURES = 256;

// A term's statistics from the first pass, and its destination in the second.
typedef struct sb_column_storage {
  int64_t n_present;  // neither zero nor missing
  int64_t first_infinite;
  bool has_values;  // false if all present values are 1
  bool is_copied, is_dense;
  double *values;
  int32_t *rows;
  int64_t n_filled;
} sb_column_storage;

typedef struct {
  sb_design_matrix *design;
  const int32_t *n_categories;
  sb_column_view batch;
  int64_t first_row;
  int32_t first_feature, end_feature, task_features;
} pass_args;

sb_status sb_index_terms(sb_context *ctx, const int32_t *n_categories, int32_t n_features,
                         int32_t **first_term) {
  int32_t *first = *first_term = SB_NEW(ctx, int32_t, n_features + 1LL);
  SB_TRY(ctx->status);
  first[0] = 1;
  for (int32_t j = 0; j < n_features; j++) {
    int64_t next = first[j] + sb_max_i64(n_categories[j], 1);
    if (next > INT32_MAX / 4) {
      return sb_fail(ctx, SB_ERROR_INPUT,
                     "A linear model can have at most %d numeric features and factor levels.",
                     INT32_MAX / 4 - 1);
    }
    first[j + 1] = (int32_t)next;
  }
  return SB_OK;
}

SB_INLINE void count_numeric(const sb_value_run *run, int64_t first_row, sb_column_storage *storage,
                             double *max_abs) {
  int64_t max_bits = sb_abs_bits(*max_abs);
  int64_t n_present = 0;
  int64_t n_ones = 0;
  for (int i = 0; i < run->n; i++) {
    int64_t abs_bits = sb_abs_bits(sb_nan_to_zero(run->values[i]));
    max_bits = sb_max_i64(max_bits, abs_bits);
    n_present += abs_bits != 0;
    n_ones += sb_to_bits(run->values[i]) == sb_to_bits(1);
  }
  storage->n_present += n_present;
  storage->has_values |= n_ones < n_present;
  if (isinf(sb_from_bits((uint64_t)max_bits)) && !isinf(*max_abs)) {
    int i = 0;
    while (!isinf(run->values[i])) i++;
    storage->first_infinite = first_row + sb_get_run_row(run, i);
  }
  *max_abs = sb_from_bits((uint64_t)max_bits);
}

static void count_categorical(const sb_value_run *run, sb_column_storage *storage,
                              double *max_abs) {
  for (int i = 0; i < run->n; i++) {
    if (sb_is_nan(run->values[i])) continue;
    storage[(int32_t)run->values[i]].n_present++;
    max_abs[(int32_t)run->values[i]] = 1;
  }
}

SB_INLINE void count_features(void *args, int64_t task, int, sb_simd) {
  const pass_args *pass = args;
  sb_design_matrix *design = pass->design;
  int64_t first = pass->first_feature + task * pass->task_features;
  sb_reader reader;
  for (int64_t j = first; j < sb_min_i64(first + pass->task_features, pass->end_feature); j++) {
    int32_t t = design->first_term[j];
    sb_reader_open(&reader, &pass->batch.columns[j], 0, pass->batch.n_rows);
    sb_reader_skip_zeros(&reader, nullptr);
    for (sb_value_run run; sb_reader_next(&reader, &run);) {
      if (pass->n_categories[j] > 0) {
        count_categorical(&run, &design->storage[t], &design->max_abs[t]);
      } else {
        count_numeric(&run, pass->first_row, &design->storage[t], &design->max_abs[t]);
      }
    }
  }
}
SB_VARIANTS(count_features);

static void copy_run(const sb_value_run *run, int64_t first_row, bool is_categorical,
                     sb_column_storage *storage) {
  if (!is_categorical && storage->is_dense && !run->rows) {
    memcpy(storage->values + first_row + run->first_row, run->values, run->n * sizeof(double));
    return;
  }
  for (int i = 0; i < run->n; i++) {
    double x = run->values[i];
    if (sb_is_nan(x) || (x == 0 && !is_categorical)) continue;
    sb_column_storage *term = is_categorical ? &storage[(int32_t)x] : storage;
    int64_t row = first_row + sb_get_run_row(run, i);
    int64_t index = term->is_dense ? row : term->n_filled++;
    if (term->values) term->values[index] = x;
    if (term->rows) term->rows[index] = (int32_t)row;
  }
}

static void copy_features(void *args, int64_t task, int) {
  const pass_args *pass = args;
  const sb_design_matrix *design = pass->design;
  int64_t first = pass->first_feature + task * pass->task_features;
  sb_reader reader;
  for (int64_t j = first; j < sb_min_i64(first + pass->task_features, pass->end_feature); j++) {
    sb_column_storage *storage = &design->storage[design->first_term[j]];
    const sb_column *column = &pass->batch.columns[j];
    if (!storage->is_copied) continue;
    if (storage->is_dense && column->sparse) {
      memset(storage->values + pass->first_row, 0, pass->batch.n_rows * sizeof(double));
    }
    sb_reader_open(&reader, column, 0, pass->batch.n_rows);
    sb_reader_skip_zeros(&reader, nullptr);
    for (sb_value_run run; sb_reader_next(&reader, &run);) {
      copy_run(&run, pass->first_row, pass->n_categories[j] > 0, storage);
    }
  }
}

// Processes one chunk of features at a time, so that few pages of the file are resident.
static sb_status run_pass(sb_context *ctx, sb_task task, pass_args *pass) {
  const sb_design_matrix *design = pass->design;
  sb_batch_iterator *iterator = design->iterator;
  pass->n_categories = iterator->n_categories;
  for (int32_t b = 0; b < iterator->n_batches; b++, pass->first_row += pass->batch.n_rows) {
    SB_TRY(iterator->read(iterator, b, &pass->batch));
    for (int32_t j = 0; pass->batch.n_rows > 0 && j < iterator->n_columns;) {
      int32_t end_term = sb_find_chunk_end(design, design->first_term[j]);
      pass->first_feature = j;
      while (design->first_term[j] < end_term) j++;
      pass->end_feature = j;
      int64_t n = j - pass->first_feature;
      pass->task_features =
          (int32_t)sb_min_i64(sb_ceil_div(n, 8LL * ctx->n_threads), MAX_TASK_FEATURES);
      SB_TRY(sb_parallel_for(ctx, sb_ceil_div(n, pass->task_features), task, pass));
      sb_page_file_evict(&design->page_file);
    }
  }
  return SB_OK;
}

// `column` is null unless it can be read in place.
static void choose_storage(sb_design_matrix *design, int32_t t, const sb_column *column,
                           bool is_categorical) {
  sb_column_storage *storage = &design->storage[t];
  storage->is_dense = !is_categorical && storage->n_present * SB_SPARSE_COST >= design->n_rows;
  storage->is_copied = !column || column->sparse == storage->is_dense;
  int64_t n = storage->is_dense ? design->n_rows : storage->n_present;
  design->terms[t] = (sb_term){nullptr, nullptr, n};
  int64_t copied = 0;
  if (storage->is_copied) {
    copied = (storage->is_dense || storage->has_values ? 8 * n : 0) +
             (storage->is_dense ? 0 : sb_round_up(4 * n, 8));
  } else if (storage->is_dense) {
    design->terms[t].values = column->doubles;
  } else if (n > 0) {
    bool all_ones = !storage->has_values && n == column->n_entries;
    design->terms[t] =
        (sb_term){all_ones ? nullptr : column->doubles, column->rows, column->n_entries};
  }
  design->copied_bytes += copied;
  design->bytes += copied + sb_get_term_bytes(&design->terms[t]);
  design->n_sparse_entries += storage->is_dense ? 0 : design->terms[t].n;
}

sb_status sb_design_plan(sb_context *ctx, sb_batch_iterator *iterator, bool is_persistent,
                         sb_design_matrix *design) {
  *design = (sb_design_matrix){.iterator = iterator,
                               .n_rows = iterator->n_rows,
                               .n_features = iterator->n_columns,
                               .infinite = {-1, 0},
                               .chunk_bytes = INT64_MAX};
  SB_TRY(sb_index_terms(ctx, iterator->n_categories, iterator->n_columns, &design->first_term));
  design->n_terms = design->first_term[iterator->n_columns];
  design->terms = SB_NEW(ctx, sb_term, design->n_terms);
  design->max_abs = SB_ZEROS(ctx, double, design->n_terms);
  design->storage = SB_ZEROS(ctx, sb_column_storage, design->n_terms);
  SB_TRY(ctx->status);
  design->terms[0] = (sb_term){nullptr, nullptr, design->n_rows};
  design->max_abs[0] = 1;
  pass_args pass = {.design = design};
  SB_TRY(run_pass(ctx, count_features_for[ctx->simd], &pass));
  for (int32_t j = iterator->n_columns; j-- > 0;) {
    const sb_column *column =
        is_persistent && iterator->n_rows > 0 ? &pass.batch.columns[j] : nullptr;
    bool in_place = column && column->doubles && (isnan(column->missing) || column->missing == 0);
    for (int32_t t = design->first_term[j]; t < design->first_term[j + 1]; t++) {
      choose_storage(design, t, in_place ? column : nullptr, iterator->n_categories[j] > 0);
      if (isinf(design->max_abs[t])) {
        design->infinite = (sb_infinite_entry){j, design->storage[t].first_infinite};
      }
    }
  }
  int64_t n_sparse = design->n_sparse_entries;
  design->resident_bytes = design->bytes + design->n_terms * 16LL +
                           (n_sparse > 0 ? n_sparse * 12 + (design->n_rows + 1) * 8 : 0);
  return SB_OK;
}

static void assign_memory(sb_design_matrix *design, uint8_t *memory) {
  for (int32_t t = 1; t < design->n_terms; t++) {
    sb_column_storage *storage = &design->storage[t];
    sb_term *term = &design->terms[t];
    if (!storage->is_copied || term->n == 0) continue;
    if (storage->is_dense || storage->has_values) term->values = storage->values = (double *)memory;
    if (!storage->is_dense)
      term->rows = storage->rows = (int32_t *)(memory + sb_get_term_bytes(term));
    memory += sb_get_term_bytes(term);
  }
}

sb_status sb_design_fill(sb_context *ctx, sb_design_matrix *design) {
  const char *directory = design->spill_directory;
  int64_t bytes = design->copied_bytes;
  if (bytes > 0) {
    if (directory) SB_TRY(sb_page_file_open(ctx, directory, bytes, &design->page_file));
    uint8_t *memory = directory ? design->page_file.start : SB_NEW(ctx, uint8_t, bytes);
    if (!memory) return ctx->status;
    assign_memory(design, memory);
    SB_TRY(run_pass(ctx, copy_features, &(pass_args){.design = design}));
  }
  sb_free(ctx, design->storage);
  design->storage = nullptr;
  return SB_OK;
}

int32_t sb_find_chunk_end(const sb_design_matrix *design, int32_t first) {
  if (!design->page_file.start) return design->n_terms;
  int64_t free_bytes = design->chunk_bytes - sb_get_term_bytes(&design->terms[first]);
  int32_t end = first + 1;
  while (end < design->n_terms && (free_bytes -= sb_get_term_bytes(&design->terms[end])) >= 0)
    end++;
  return end;
}
