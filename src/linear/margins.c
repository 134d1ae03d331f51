// Computes margins from a design matrix, and the CSR copy from which a GPU computes them. In both,
// a task processes a range of rows and visits the terms in order.
#include "linear/design_matrix.h"

enum { MIN_TASK_ROWS = 4096, ENTRIES_PER_SEEK = 256, DENSE_GROUP = 4 };

int64_t sb_choose_task_rows(const sb_context *ctx, int64_t n_rows, int64_t n_sparse,
                            int64_t n_entries) {
  int64_t n_tasks = sb_ceil_div(n_rows, MIN_TASK_ROWS);
  if (n_sparse > 0) {
    int64_t max_tasks = sb_max_i64(n_entries / (n_sparse * ENTRIES_PER_SEEK), 1);
    n_tasks = sb_min_i64(n_tasks, sb_round_up(max_tasks, ctx->n_threads));
  }
  return sb_round_up(sb_ceil_div(n_rows, sb_max_i64(n_tasks, 1)), 8);
}

static int64_t get_task_rows(const sb_context *ctx, const sb_design_matrix *design) {
  int64_t n_sparse = 0;
  int64_t n_entries = 0;
  for (const sb_term *term = design->terms; term < design->terms + design->n_terms; term++) {
    n_sparse += term->rows != nullptr;
    n_entries += term->n;
  }
  return sb_choose_task_rows(ctx, design->n_rows, n_sparse, n_entries);
}

typedef struct {
  const sb_design_matrix *design;
  const sb_linear_model *model;
  int32_t first_term, end_term;
  int64_t task_rows;
  double *margin;
} margin_args;

SB_INLINE void add_sparse(const sb_term *term, int64_t first_entry, int64_t end_row,
                          double coefficient, double *__restrict__ margin) {
  const int32_t *rows = term->rows;
  const double *values = term->values;
  for (int64_t e = first_entry, n = term->n; e < n && rows[e] < end_row; e++) {
    margin[rows[e]] += values ? sb_nan_to_zero(values[e]) * coefficient : coefficient;
  }
}

// Adding several columns in one pass reads parallel memory streams and saves margin traffic.
SB_INLINE void add_dense(const sb_term *terms, int n_terms, const double *coefficients,
                         int64_t first, int64_t end, double *__restrict__ margin) {
  const double *values[DENSE_GROUP];
  for (int t = 0; t < n_terms; t++) values[t] = terms[t].values;
  SB_SIMD for (int64_t i = first; i < end; i++) {
    double sum = margin[i];
#pragma GCC unroll 4
    for (int t = 0; t < n_terms; t++) sum += sb_nan_to_zero(values[t][i]) * coefficients[t];
    margin[i] = sum;
  }
}

SB_INLINE void add_terms(void *data, int64_t task, int, sb_simd) {
  const margin_args *args = data;
  const sb_linear_model *model = args->model;
  const sb_term *terms = args->design->terms;
  int64_t n_rows = args->design->n_rows;
  int64_t first = task * args->task_rows;
  int64_t end = sb_min_i64(first + args->task_rows, n_rows);
  for (int32_t t = args->first_term, n_dense = 0; t < args->end_term; t += n_dense + !n_dense) {
    n_dense = 0;
    while (n_dense < DENSE_GROUP && t + n_dense < args->end_term && terms[t + n_dense].values &&
           !terms[t + n_dense].rows) {
      n_dense++;
    }
    if (n_dense < DENSE_GROUP) n_dense = n_dense > 0;
    int64_t first_entry = terms[t].rows ? sb_term_seek(&terms[t], first) : 0;
    for (int64_t k = 0; k < model->n_outputs; k++) {
      const double *coefficients = model->coefficients + k * args->design->n_terms + t;
      double *margin = args->margin + k * n_rows;
      if (t == 0) {
        for (int64_t i = first; i < end; i++)
          margin[i] = sb_get_initial_margin(model, args->design->n_terms, n_rows, k, i);
      } else if (n_dense == DENSE_GROUP) {
        add_dense(&terms[t], DENSE_GROUP, coefficients, first, end, margin);
      } else if (*coefficients != 0 && n_dense == 1) {
        add_dense(&terms[t], 1, coefficients, first, end, margin);
      } else if (*coefficients != 0 && terms[t].rows) {
        add_sparse(&terms[t], first_entry, end, *coefficients, margin);
      }
    }
  }
}
SB_VARIANTS(add_terms);

sb_status sb_compute_linear_margins(sb_context *ctx, const sb_design_matrix *design,
                                    const sb_linear_model *model, double *margin) {
  if (design->n_rows == 0) return SB_OK;
  margin_args args = {.design = design, .model = model, .task_rows = get_task_rows(ctx, design)};
  args.margin = margin;
  for (; args.first_term < design->n_terms; args.first_term = args.end_term) {
    args.end_term = sb_find_chunk_end(design, args.first_term);
    SB_TRY(sb_parallel_for(ctx, sb_ceil_div(design->n_rows, args.task_rows),
                           add_terms_for[ctx->simd], &args));
    sb_page_file_evict(&design->page_file);
  }
  return SB_OK;
}

typedef struct {
  const sb_design_matrix *design;
  int64_t task_rows;
  sb_csr *csr;
  bool is_fill_pass;
} csr_args;

// `start[r + 1]` is first row r's count and then its cursor, so it ends as row r + 1's offset.
static void transpose_rows(void *data, int64_t task, int) {
  const csr_args *args = data;
  const sb_csr *csr = args->csr;
  int64_t first = task * args->task_rows;
  for (int32_t t = 0; t < args->design->n_terms; t++) {
    sb_term term = args->design->terms[t];
    if (!term.rows) continue;
    for (int64_t e = sb_term_seek(&term, first);
         e < term.n && term.rows[e] < first + args->task_rows; e++) {
      int64_t index = csr->start[term.rows[e] + 1]++;
      if (!args->is_fill_pass) continue;
      csr->terms[index] = t;
      csr->values[index] = term.values ? sb_nan_to_zero(term.values[e]) : 1;
    }
  }
}

sb_status sb_design_to_csr(sb_context *ctx, const sb_design_matrix *design, sb_csr *csr) {
  int64_t n = design->n_sparse_entries;
  *csr = (sb_csr){SB_ZEROS(ctx, int64_t, design->n_rows + 1), SB_NEW(ctx, int32_t, n),
                  SB_NEW(ctx, double, n)};
  csr_args args = {design, get_task_rows(ctx, design), csr, false};
  int64_t n_tasks = sb_ceil_div(design->n_rows, args.task_rows);
  SB_TRY(sb_parallel_for(ctx, n_tasks, transpose_rows, &args));
  for (int64_t row = 1, total = 0; row <= design->n_rows; row++) {
    total += csr->start[row];
    csr->start[row] = total - csr->start[row];
  }
  args.is_fill_pass = true;
  return sb_parallel_for(ctx, n_tasks, transpose_rows, &args);
}
