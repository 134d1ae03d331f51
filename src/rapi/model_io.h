// What the entry points for XGBoost's model files share.
#pragma once

#include "model/xgboost_export.h"
#include "rapi/call_context.h"

// Encodes an "ubjson_document" from R/xgboost-document.R, in the context's memory.
sb_ubjson_writer sb_encode_ubjson_document(sb_context *ctx, SEXP content);

// The forest of a "forest_view" from ffi_view_document(). Fails if that call has ended.
const sb_xgboost_forest *sb_get_viewed_forest(sb_context *ctx, SEXP view);

// Views a "tree_export" from R/xgboost-export-trees.R.
sb_status sb_view_tree_export(sb_context *ctx, SEXP list, sb_tree_export *view);
