// Prediction from unbinned input. Trees are summed in order, so margins equal those of training.
#pragma once

#include "data/page_file.h"
#include "math/loss.h"
#include "model/tree_model.h"

typedef struct {
  const sb_model *model;
  int64_t first_tree, end_tree;  // multiples of `n_outputs`
  sb_loss loss;
  int32_t n_outputs;
  const double *intercept;
  const sb_column_view *input;
  const double *base_margin;  // if not null, it replaces the intercept
  bool transform;             // false for margins
  bool validated;             // the model already passed validation against the same schema
  int device;
} sb_predict_request;

// Validates the model unless `validated`, then fills `output`, laid out [output][row].
sb_status sb_predict(sb_context *ctx, const sb_predict_request *request, double *output);

// A file of doubles, laid out [output][row]. The input's predictions start at `first_row`.
typedef struct {
  const sb_page_file *page_file;
  int64_t row_count, first_row;
  int64_t buffer_bytes;  // the limit on predictions in memory at a time
} sb_prediction_file;

// Fills the file with the request's `base_margin` or `intercept`, quantized unless `step` is 0.
sb_status sb_write_initial_margins(sb_context *ctx, const sb_predict_request *request, double step,
                                   sb_prediction_file file);

// sb_predict() on the CPU, in chunks of rows, starting from the margins in the file.
sb_status sb_predict_to_file(sb_context *ctx, const sb_predict_request *request,
                             sb_prediction_file file);
