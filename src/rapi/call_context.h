// One call from R into the core. R's errors and interrupts longjmp, and no jump may cross the core.
// R code therefore runs in sb_unwind_protect(), and its jump resumes after the core's cleanup.
#pragma once

#include "model/tree_model.h"
#include "rapi/pin.h"

typedef struct sb_call {
  sb_context ctx;
  SEXP (*body)(struct sb_call *call);
  SEXP args;
  SEXP progress;  // an R function that takes the completed fraction, or NULL
  SEXP unwind_token;
  SEXP pins;  // protects the data that the core reads, until the call ends (see rapi/pin.h)
  // If set, every exit path calls `cleanup(cleanup_data)` before the context closes.
  void (*cleanup)(void *data);
  void *cleanup_data;
} sb_call;

// Runs `body` in a context made from `args$run`. If the core fails, the result is a list of class
// "steadyboost_failure", which R turns into a condition.
SEXP sb_run_call(SEXP (*body)(sb_call *call), SEXP args);

// Runs `task`, which may use the R API. If R jumps, the status becomes SB_INTERRUPTED.
sb_status sb_unwind_protect(sb_call *call, SEXP (*task)(void *data), void *data);

SEXP sb_call_r_function(SEXP function, SEXP argument);

// ---- Reading R lists. Models are lists that users can edit, so every type and length is checked.

SEXP sb_get_field(SEXP list, const char *name);

// The `pins` of the call that owns `ctx`.
SEXP sb_get_pins(const sb_context *ctx);

// Returns a field's pinned data. Fails unless it has this `type` and `length` (negative for any).
void *sb_get_field_data(sb_context *ctx, SEXP list, const char *name, SEXPTYPE type,
                        int64_t length);

// Null if the field is NULL.
const double *sb_get_optional_doubles(sb_context *ctx, SEXP list, const char *name, int64_t length);

double sb_get_double(SEXP list, const char *name);
int sb_get_int(SEXP list, const char *name);
int64_t sb_get_bytes(SEXP list, const char *name);
// Null if the field is NULL.
const char *sb_get_path(SEXP list, const char *name);

// ---- Creating R objects

// A list with these names.
#define SB_NEW_LIST(...) Rf_mkNamed(VECSXP, (const char *[]){__VA_ARGS__, ""})
// `type` is REALSXP, INTSXP or RAWSXP. With null `data`, the vector is uninitialized.
SEXP sb_new_vector(SEXPTYPE type, const void *data, int64_t length);
// Doubles with these names, which end with "".
SEXP sb_new_named_doubles(const char **names, const double *values);

// For a large vector: if R cannot allocate it, the context fails and the result is R's NULL.
SEXP sb_try_alloc_vector(sb_context *ctx, SEXPTYPE type, int64_t length);
