// Converts a model's trees to the flat layout that backends traverse.
#pragma once

#include "model/feature_encoder.h"
#include "model/tree_model.h"

// Flattens trees [first_tree, end_tree) of a validated model, and builds their encoder for `input`.
sb_status sb_flatten_model(sb_context *ctx, const sb_model *model, int64_t first_tree,
                           int64_t end_tree, int32_t n_outputs, const sb_column_view *input,
                           sb_flat_model *flat, sb_encoder *encoder);
