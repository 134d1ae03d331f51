// The CPU backend's implementation of model/explain.h.
#pragma once

#include "model/explain.h"

// shap.c
sb_status cpu_explain(sb_context *ctx, int device, const sb_explain_args *args);

// predict.c
sb_status cpu_predict_leaves(sb_context *ctx, const sb_explain_args *args);
