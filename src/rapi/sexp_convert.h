// Zero-copy views of R objects as core structs, and the conversion of models back to R.
#pragma once

#include "data/page_file.h"
#include "rapi/call_context.h"

// Views `args$input`, a list made in R/data-source.R. The view is valid until the call ends.
sb_status sb_view_input(sb_call *call, sb_column_view *view);

// An iterator whose batches come from the R function `list$read` (see R/data-iterator.R).
typedef struct {
  sb_batch_iterator iterator;
  sb_call *call;
  SEXP list;
  SEXP batch_pins;  // the `pins` of the current batch (see rapi/pin.h)
  int32_t batch_index;
  sb_column_view input;
} sb_r_iterator;

// `batch_pins` is a protected list of length 1.
sb_status sb_view_iterator(sb_call *call, SEXP list, SEXP batch_pins, sb_r_iterator *view);

// An external pointer that owns a page file. If that cannot be opened, the context fails.
SEXP sb_new_page_file(sb_context *ctx, const char *directory, int64_t bytes);
// The page file behind `storage`, or null if that is a raw vector.
sb_page_file *sb_get_page_file(SEXP storage);

// `cuts` is as returned by ffi_sketch_columns().
sb_status sb_view_cuts(sb_context *ctx, SEXP cuts, sb_cuts *view);

// Plans the matrix from the local and any global column counts of `binned`, and its `page_rows`.
sb_status sb_view_layout(sb_context *ctx, SEXP binned, const sb_cuts *cuts, sb_matrix *matrix);

sb_status sb_view_trees(sb_context *ctx, SEXP trees, sb_model *view);
// Views `args$trees`, which must contain the trees [args$first_tree, args$end_tree).
sb_status sb_view_rounds(sb_context *ctx, SEXP args, sb_model *view);
SEXP sb_trees_to_r(const sb_model *model);
