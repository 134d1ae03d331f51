// A dataset as the columns of a linear model's terms: the bias, then one term for each numeric
// feature and one indicator for each category. Columns of doubles in memory are read in place. The
// others are copied to host memory or to a page file.
#pragma once

#include "data/page_file.h"
#include "math/coordinate_descent.h"

// On the CPU, a sparse entry costs about as much as this many dense ones.
constexpr int SB_SPARSE_COST = 6;

// The position of an infinite input value. `feature` is -1 if there is none.
typedef struct {
  int32_t feature;
  int64_t row;
} sb_infinite_entry;

typedef struct {
  sb_batch_iterator *iterator;
  int64_t n_rows;
  int32_t n_features, n_terms;
  int32_t *first_term;  // n_features + 1 offsets
  sb_term *terms;
  double *max_abs;  // for each term
  sb_infinite_entry infinite;
  struct sb_column_storage *storage;
  int64_t n_sparse_entries;
  int64_t bytes, copied_bytes;
  int64_t resident_bytes;       // on a GPU, including the CSR copy
  const char *spill_directory;  // null to keep the copied columns in memory
  sb_page_file page_file;
  int64_t chunk_bytes;  // bytes of `page_file` that are read between evictions
} sb_design_matrix;

// Computes the first term of each feature.
sb_status sb_index_terms(sb_context *ctx, const int32_t *n_categories, int32_t n_features,
                         int32_t **first_term);

// The first pass over `iterator`: it computes all sizes, but copies nothing. `is_persistent` means
// that the iterator has one batch, which outlives `design`.
sb_status sb_design_plan(sb_context *ctx, sb_batch_iterator *iterator, bool is_persistent,
                         sb_design_matrix *design);

// The second pass, which copies columns. To spill them, first set `spill_directory` and
// `chunk_bytes`.
sb_status sb_design_fill(sb_context *ctx, sb_design_matrix *design);

static inline int64_t sb_get_term_bytes(const sb_term *term) {
  return (term->values ? term->n * 8 : 0) + (term->rows ? sb_round_up(term->n * 4, 8) : 0);
}

// The end of the chunk of terms that starts at `first`.
int32_t sb_find_chunk_end(const sb_design_matrix *design, int32_t first);

// The first of a sparse term's entries at or after `row`.
static inline int64_t sb_term_seek(const sb_term *term, int64_t row) {
  int64_t low = 0;
  for (int64_t n = row > 0 ? term->n : 0; n > 0; n /= 2) {
    low += term->rows[low + n / 2] < row ? n - n / 2 : 0;
  }
  return low;
}

// ---- margins.c. A margin is the base margin or intercept, plus the bias, plus each term's value
// times its coefficient, in term order. Arrays are [output][row] and [output][term].

typedef struct {
  int32_t n_outputs;
  const double *coefficients;
  const double *intercept;
  const double *base_margin;  // if not null, it replaces the intercept
} sb_linear_model;

// The margin of `row` and output `k` before any feature. Adding 0.0 turns -0 into 0, so that adding
// or skipping a zero later changes no bit.
SB_MATH double sb_get_initial_margin(const sb_linear_model *model, int64_t n_terms, int64_t n_rows,
                                     int64_t k, int64_t row) {
  double start = model->base_margin ? model->base_margin[k * n_rows + row] : model->intercept[k];
  return start + model->coefficients[k * n_terms] + 0.0;
}

// The rows per task at which the binary searches in the sparse columns cost little.
int64_t sb_choose_task_rows(const sb_context *ctx, int64_t n_rows, int64_t n_sparse,
                            int64_t n_entries);

sb_status sb_compute_linear_margins(sb_context *ctx, const sb_design_matrix *design,
                                    const sb_linear_model *model, double *margin);

// The entries of the sparse terms, sorted by row and then by term.
typedef struct {
  int64_t *start;  // n_rows + 1 offsets
  int32_t *terms;
  double *values;
} sb_csr;

sb_status sb_design_to_csr(sb_context *ctx, const sb_design_matrix *design, sb_csr *csr);
