// The CPU reads the input once, in place. An infinite value makes its row's result infinite or NaN,
// and only then is its position searched for.
#include "linear/predictor.h"

#include <stdatomic.h>

constexpr int64_t TRANSFORM_TASK_ROWS = 8192;

typedef struct {
  const sb_linear_request *request;
  int32_t *first_term;
  int64_t n_terms, task_rows;
  int64_t output_stride, feature_stride;  // `feature_stride` is 0 for margins
  double *output;
  atomic_bool all_finite;
} predict_args;

SB_INLINE void add_run(const sb_value_run *run, bool is_categorical, const double *coefficients,
                       double *__restrict__ out) {
  const double *values = run->values;
  double coefficient = *coefficients;
  if (is_categorical) {
    for (int i = 0; i < run->n; i++) {
      if (!sb_is_nan(values[i])) out[sb_get_run_row(run, i)] += coefficients[(int32_t)values[i]];
    }
  } else if (run->rows) {
    for (int i = 0; i < run->n; i++) out[run->rows[i]] += sb_nan_to_zero(values[i]) * coefficient;
  } else {
    out += run->first_row;
    SB_SIMD for (int i = 0; i < run->n; i++)
      out[i] += sb_nan_to_zero(values[i]) * coefficient;
  }
}

SB_INLINE bool are_finite(const double *x, int64_t first, int64_t end) {
  int64_t max_abs = 0;
  for (int64_t i = first; i < end; i++) max_abs = sb_max_i64(max_abs, sb_abs_bits(x[i]));
  return max_abs < sb_abs_bits(INFINITY);
}

SB_INLINE void predict_rows(void *data, int64_t task, int, sb_simd) {
  predict_args *args = data;
  const sb_linear_request *request = args->request;
  const sb_linear_model *model = &request->model;
  const sb_column_view *input = request->input;
  int64_t first = task * args->task_rows;
  int64_t end = sb_min_i64(first + args->task_rows, input->n_rows);
  for (int64_t k = 0; k < model->n_outputs; k++) {
    double *out = args->output + k * args->output_stride + input->n_columns * args->feature_stride;
    for (int64_t i = first; i < end; i++)
      out[i] = sb_get_initial_margin(model, args->n_terms, input->n_rows, k, i);
  }
  sb_reader reader;
  bool finite = true;
  for (int64_t j = 0; j < input->n_columns; j++) {
    double *out = args->output + j * args->feature_stride;
    for (int64_t k = 0; request->contributions && k < model->n_outputs; k++) {
      memset(out + k * args->output_stride + first, 0, (end - first) * sizeof(double));
    }
    sb_reader_open(&reader, &input->columns[j], first, end);
    sb_reader_skip_zeros(&reader, nullptr);
    for (sb_value_run run; sb_reader_next(&reader, &run);) {
      for (int64_t k = 0; k < model->n_outputs; k++) {
        add_run(&run, request->n_categories[j] > 0,
                model->coefficients + k * args->n_terms + args->first_term[j],
                out + k * args->output_stride);
      }
    }
    if (request->contributions || j == input->n_columns - 1) finite &= are_finite(out, first, end);
  }
  if (!finite) args->all_finite = false;
}
SB_VARIANTS(predict_rows);

SB_INLINE void transform_rows(void *data, int64_t task, int, sb_simd) {
  const predict_args *args = data;
  int64_t n_rows = args->request->input->n_rows;
  int64_t end = sb_min_i64((task + 1) * TRANSFORM_TASK_ROWS, n_rows);
  for (int64_t row = task * TRANSFORM_TASK_ROWS; row < end; row += SB_BLOCK) {
    sb_transform_margins(args->request->loss, args->request->model.n_outputs,
                         (int)sb_min_i64(SB_BLOCK, end - row), args->output + row,
                         args->output + row, n_rows);
  }
}
SB_VARIANTS(transform_rows);

typedef struct {
  sb_batch_iterator iterator;
  const sb_column_view *input;
} single_batch;

static sb_status read_single_batch(sb_batch_iterator *iterator, int32_t, sb_column_view *input) {
  *input = *((single_batch *)iterator)->input;
  return SB_OK;
}

static single_batch make_iterator(const sb_linear_request *request) {
  const sb_column_view *input = request->input;
  return (single_batch){{.n_rows = input->n_rows,
                         .n_columns = input->n_columns,
                         .n_batches = 1,
                         .n_categories = request->n_categories,
                         .read = read_single_batch},
                        input};
}

static sb_status predict_on_host(sb_context *ctx, predict_args *args, sb_infinite_entry *infinite) {
  const sb_column_view *input = args->request->input;
  int64_t n_sparse = 0;
  int64_t n_entries = 0;
  for (const sb_column *c = input->columns; c < input->columns + input->n_columns; c++) {
    n_sparse += c->sparse;
    n_entries += c->n_entries;
  }
  args->task_rows = sb_choose_task_rows(ctx, input->n_rows, n_sparse, n_entries);
  SB_TRY(sb_parallel_for(ctx, sb_ceil_div(input->n_rows, args->task_rows),
                         predict_rows_for[ctx->simd], args));
  if (args->all_finite) return SB_OK;
  single_batch batch = make_iterator(args->request);
  sb_design_matrix design;
  SB_TRY(sb_design_plan(ctx, &batch.iterator, true, &design));
  *infinite = design.infinite;
  return SB_OK;
}

// If the columns do not fit on the GPU, the host computes the identical result.
static sb_status predict_on_gpu(sb_context *ctx, predict_args *args, sb_infinite_entry *infinite) {
  const sb_linear_request *request = args->request;
  single_batch batch = make_iterator(request);
  sb_design_matrix design;
  SB_TRY(sb_design_plan(ctx, &batch.iterator, true, &design));
  *infinite = design.infinite;
  if (infinite->feature >= 0) return SB_OK;
  // The copied columns and the CSR copy are built on the host first.
  bool fits =
      design.copied_bytes + design.resident_bytes - design.bytes < sb_get_free_host_bytes() / 2;
  if (fits) {
    SB_TRY(sb_design_fill(ctx, &design));
    SB_TRY(sb_cuda_predict_linear(ctx, request->device, &design, &request->model, args->output,
                                  &fits));
  }
  return fits ? SB_OK : predict_on_host(ctx, args, infinite);
}

sb_status sb_linear_predict(sb_context *ctx, const sb_linear_request *request, double *output,
                            sb_infinite_entry *infinite) {
  const sb_column_view *input = request->input;
  int64_t feature_stride = request->contributions ? input->n_rows : 0;
  predict_args args = {.request = request,
                       .output_stride = input->n_rows + input->n_columns * feature_stride,
                       .feature_stride = feature_stride,
                       .output = output,
                       .all_finite = true};
  infinite->feature = -1;
  SB_TRY(sb_index_terms(ctx, request->n_categories, input->n_columns, &args.first_term));
  args.n_terms = args.first_term[input->n_columns];
  if (request->n_coefficients != args.n_terms * request->model.n_outputs) {
    return sb_fail(ctx, SB_ERROR_MODEL,
                   "The model's number of coefficients does not match its features.");
  }
  if (input->n_rows == 0) return SB_OK;
  bool on_gpu = request->device >= 0 && !request->contributions;
  SB_TRY((on_gpu ? predict_on_gpu : predict_on_host)(ctx, &args, infinite));
  if (!request->transform || infinite->feature >= 0) return SB_OK;
  return sb_parallel_for(ctx, sb_ceil_div(input->n_rows, TRANSFORM_TASK_ROWS),
                         transform_rows_for[ctx->simd], &args);
}
