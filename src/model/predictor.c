// Predicts small inputs from the stored model, and larger ones from a flat model on a backend.
#include "model/predictor.h"

#include "model/flat_model.h"

// Flattening a node costs about as much as three steps of direct traversal.
enum { STEPS_PER_TREE = 3, LOCKSTEP_TREES = 8 };

SB_INLINE int64_t get_next_node(const sb_model *model, int64_t first, int64_t node,
                                const double *row) {
  int32_t feature = model->feature[node];
  if (feature < 0) return node;
  double x = row[feature];
  bool right = x >= model->value[node];
  if (isnan(x)) {
    right = !model->missing_left[node];
  } else if (model->set[node] >= 0) {
    right = sb_has_bit(model->sets + model->set[node], (uint64_t)x);
  }
  return first + model->left[node] + right;
}

// Traverses several trees in lockstep, so that their loads overlap.
static void predict_row(const sb_predict_request *request, const double *row, double *output) {
  const sb_model *model = request->model;
  int64_t stride = request->input->n_rows;
  int64_t k = 0;
  for (int64_t t = request->first_tree; t < request->end_tree; t += LOCKSTEP_TREES) {
    int64_t n = sb_min_i64(LOCKSTEP_TREES, request->end_tree - t);
    int64_t node[LOCKSTEP_TREES];
    for (int64_t i = 0; i < n; i++) node[i] = model->start[t + i];
    for (int64_t moved = 1; moved;) {
      moved = 0;
      for (int64_t i = 0; i < n; i++) {
        int64_t next = get_next_node(model, model->start[t + i], node[i], row);
        moved |= next ^ node[i];
        node[i] = next;
      }
    }
    for (int64_t i = 0; i < n; i++, k = k + 1 == request->n_outputs ? 0 : k + 1) {
      output[k * stride] += model->value[node[i]];
    }
  }
  if (request->transform)
    sb_transform_margins(request->loss, request->n_outputs, 1, output, output, stride);
}

static sb_status predict_directly(sb_context *ctx, const sb_predict_request *request,
                                  double *output) {
  const sb_column_view *input = request->input;
  double *values = SB_NEW(ctx, double, input->n_columns);
  SB_TRY(ctx->status);
  for (int64_t row = 0; row < input->n_rows; row++) {
    for (int32_t j = 0; j < input->n_columns; j++) {
      values[j] = *sb_column_read(&input->columns[j], row, 1, &values[j]);
    }
    predict_row(request, values, output + row);
  }
  return SB_OK;
}

sb_status sb_predict(sb_context *ctx, const sb_predict_request *request, double *output) {
  const sb_model *model = request->model;
  int64_t n_rows = request->input->n_rows;
  if (!request->validated) SB_TRY(sb_model_validate(ctx, model, request->input));
  if (n_rows == 0) return SB_OK;
  sb_init_margins(request->base_margin, request->intercept, request->n_outputs, n_rows, output);
  int64_t steps_per_row = model->n_trees * STEPS_PER_TREE + request->input->n_columns;
  if (request->device < 0 && (n_rows == 1 || n_rows <= model->n_nodes / (steps_per_row + 1))) {
    return predict_directly(ctx, request, output);
  }
  sb_flat_model flat;
  sb_encoder encoder;
  SB_TRY(sb_flatten_model(ctx, model, request->first_tree, request->end_tree, request->n_outputs,
                          request->input, &flat, &encoder));
  sb_prediction prediction = {&flat, &encoder, n_rows, request->transform, request->loss, output};
  return sb_get_device_ops(request->device)->predictor.predict(ctx, request->device, &prediction);
}

sb_status sb_write_initial_margins(sb_context *ctx, const sb_predict_request *request, double step,
                                   sb_prediction_file file) {
  int64_t chunk_rows = file.buffer_bytes / (int64_t)sizeof(double);
  for (int64_t k = 0; k < request->n_outputs; k++) {
    for (int64_t first = 0; first < file.row_count; first += chunk_rows) {
      int64_t row_count = sb_min_i64(chunk_rows, file.row_count - first);
      int64_t index = k * file.row_count + first;
      double *margins = (double *)file.page_file->start + index;
      sb_init_margins(request->base_margin ? request->base_margin + index : nullptr,
                      request->intercept + k, 1, row_count, margins);
      for (int64_t i = 0; step > 0 && i < row_count; i++)
        margins[i] = sb_quantize(margins[i], step);
      sb_page_file_evict(file.page_file);
      SB_TRY(sb_poll(ctx));
    }
  }
  return SB_OK;
}

typedef enum { FROM_FILE, TO_FILE } copy_direction;

static void copy_chunk(sb_prediction_file file, int32_t output_count, int64_t first,
                       int64_t row_count, double *buffer, copy_direction direction) {
  for (int64_t k = 0; k < output_count; k++, buffer += row_count) {
    double *stored = (double *)file.page_file->start + k * file.row_count + file.first_row + first;
    memcpy(direction == TO_FILE ? stored : buffer, direction == TO_FILE ? buffer : stored,
           (size_t)row_count * sizeof *buffer);
    sb_page_file_evict(file.page_file);
  }
}

sb_status sb_predict_to_file(sb_context *ctx, const sb_predict_request *request,
                             sb_prediction_file file) {
  if (!request->validated) SB_TRY(sb_model_validate(ctx, request->model, request->input));
  sb_flat_model flat;
  sb_encoder encoder;
  SB_TRY(sb_flatten_model(ctx, request->model, request->first_tree, request->end_tree,
                          request->n_outputs, request->input, &flat, &encoder));
  int64_t n_rows = request->input->n_rows;
  int64_t row_bytes = request->n_outputs * (int64_t)sizeof(double);
  int64_t chunk_rows = sb_min_i64(file.buffer_bytes / row_bytes + 1, n_rows);
  double *buffer = SB_NEW(ctx, double, chunk_rows * request->n_outputs);
  SB_TRY(ctx->status);
  for (int64_t first = 0; first < n_rows; first += chunk_rows) {
    int64_t row_count = sb_min_i64(chunk_rows, n_rows - first);
    copy_chunk(file, request->n_outputs, first, row_count, buffer, FROM_FILE);
    encoder.row_offset = first;
    sb_prediction chunk = {&flat, &encoder, row_count, request->transform, request->loss, buffer};
    SB_TRY(sb_cpu_ops.predictor.predict(ctx, -1, &chunk));
    copy_chunk(file, request->n_outputs, first, row_count, buffer, TO_FILE);
  }
  return SB_OK;
}
