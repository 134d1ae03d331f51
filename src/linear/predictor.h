// Predicts a linear model's margins or feature contributions from unbinned values.
#pragma once

#include "linear/design_matrix.h"
#include "math/loss.h"

typedef struct {
  sb_linear_model model;
  int64_t n_coefficients;
  const sb_column_view *input;
  const int32_t *n_categories;  // for each column; 0 if it is numeric
  bool transform;               // false for margins
  sb_loss loss;
  // If set, the output is [output][feature][row], with the initial margin as the last feature.
  bool contributions;
  int device;
} sb_linear_request;

// If `infinite->feature` >= 0 afterwards, `output` is undefined.
sb_status sb_linear_predict(sb_context *ctx, const sb_linear_request *request, double *output,
                            sb_infinite_entry *infinite);

// Defined in cuda/. If the columns exceed the GPU's free memory, it only sets `*fits` to false.
sb_status sb_cuda_predict_linear(sb_context *ctx, int device_index, const sb_design_matrix *design,
                                 const sb_linear_model *model, double *margin, bool *fits);
