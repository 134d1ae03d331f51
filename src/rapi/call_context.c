// Unwind protection between R and the core, and accessors for R lists.
#include "rapi/call_context.h"

#include <R_ext/Utils.h>
#include <setjmp.h>

static void catch_jump(void *jump_buffer, Rboolean jumping) {
  if (jumping) longjmp(*(jmp_buf *)jump_buffer, 1);
}

typedef struct {
  sb_call *call;
  SEXP (*task)(void *data);
  void *data;
} protected_task;

// A task that polls has a nested sb_unwind_protect(). A jump that was caught there resumes here,
// because returning would make R_UnwindProtect() overwrite the condition in the token.
static SEXP run_task(void *argument) {
  const protected_task *state = argument;
  state->task(state->data);
  if (state->call->ctx.status == SB_INTERRUPTED) R_ContinueUnwind(state->call->unwind_token);
  return R_NilValue;
}

sb_status sb_unwind_protect(sb_call *call, SEXP (*task)(void *data), void *data) {
  if (call->ctx.status != SB_OK) return call->ctx.status;
  jmp_buf jump_buffer;
  if (setjmp(jump_buffer)) return sb_fail(&call->ctx, SB_INTERRUPTED, "Interrupted.");
  R_UnwindProtect(run_task, &(protected_task){call, task, data}, catch_jump, &jump_buffer,
                  call->unwind_token);
  return call->ctx.status;
}

SEXP sb_call_r_function(SEXP function, SEXP argument) {
  PROTECT(argument);
  SEXP result = Rf_eval(PROTECT(Rf_lang2(function, argument)), R_GlobalEnv);
  UNPROTECT(2);
  return result;
}

static SEXP report_progress(void *argument) {
  const sb_call *call = argument;
  R_CheckUserInterrupt();
  if (call->progress == R_NilValue) return R_NilValue;
  return sb_call_r_function(call->progress, Rf_ScalarReal(sb_min(call->ctx.progress, 1)));
}

static void poll_r(void *owner) { (void)sb_unwind_protect(owner, report_progress, owner); }

static SEXP run_body(void *argument) {
  sb_call *call = argument;
  return call->body(call);
}

static void clean_up(void *argument) {
  sb_call *call = argument;
  if (call->cleanup) call->cleanup(call->cleanup_data);
  sb_context_close(&call->ctx);
}

static SEXP new_failure(const sb_context *ctx) {
  SEXP result = PROTECT(SB_NEW_LIST("status", "message"));
  SET_VECTOR_ELT(result, 0, Rf_ScalarInteger((int)ctx->status));
  SET_VECTOR_ELT(result, 1, Rf_mkString(ctx->message));
  Rf_setAttrib(result, R_ClassSymbol, PROTECT(Rf_mkString("steadyboost_failure")));
  UNPROTECT(2);
  return result;
}

SEXP sb_run_call(SEXP (*body)(sb_call *call), SEXP args) {
  SEXP config = sb_get_field(args, "run");
  sb_call *call = &(sb_call){.body = body, .args = args};
  call->progress = sb_get_field(config, "progress");
  call->unwind_token = PROTECT(R_MakeUnwindCont());
  call->pins = PROTECT(Rf_allocVector(VECSXP, 1));
  sb_context_open(&call->ctx, sb_get_int(config, "threads"), (sb_simd)sb_get_int(config, "simd"));
  call->ctx.poll = poll_r;
  call->ctx.owner = call;
  SEXP result = R_ExecWithCleanup(run_body, call, clean_up, call);
  if (call->ctx.status == SB_INTERRUPTED) R_ContinueUnwind(call->unwind_token);
  UNPROTECT(2);
  return call->ctx.status == SB_OK ? result : new_failure(&call->ctx);
}

SEXP sb_get_field(SEXP list, const char *name) {
  SEXP names = TYPEOF(list) == VECSXP ? Rf_getAttrib(list, R_NamesSymbol) : R_NilValue;
  for (R_xlen_t i = 0; i < Rf_xlength(names); i++) {
    if (strcmp(CHAR(STRING_ELT(names, i)), name) == 0) return VECTOR_ELT(list, i);
  }
  return R_NilValue;
}

SEXP sb_get_pins(const sb_context *ctx) { return ((const sb_call *)ctx->owner)->pins; }

void *sb_get_field_data(sb_context *ctx, SEXP list, const char *name, SEXPTYPE type,
                        int64_t length) {
  SEXP value = sb_get_field(list, name);
  if ((SEXPTYPE)TYPEOF(value) != type || (length >= 0 && XLENGTH(value) != length)) {
    (void)sb_fail(ctx, SB_ERROR_MODEL, "The field `%s` has the wrong type or length.", name);
    return nullptr;
  }
  return (void *)sb_pin_data(sb_get_pins(ctx), value);
}

const double *sb_get_optional_doubles(sb_context *ctx, SEXP list, const char *name,
                                      int64_t length) {
  return sb_get_field(list, name) == R_NilValue
             ? nullptr
             : sb_get_field_data(ctx, list, name, REALSXP, length);
}

double sb_get_double(SEXP list, const char *name) { return Rf_asReal(sb_get_field(list, name)); }
int sb_get_int(SEXP list, const char *name) { return Rf_asInteger(sb_get_field(list, name)); }

int64_t sb_get_bytes(SEXP list, const char *name) {
  return (int64_t)sb_min(sb_get_double(list, name), 0x1p60);
}

const char *sb_get_path(SEXP list, const char *name) {
  SEXP path = sb_get_field(list, name);
  return path == R_NilValue ? nullptr : Rf_translateChar(Rf_asChar(path));
}

static size_t get_item_bytes(SEXPTYPE type) {
  return type == REALSXP ? sizeof(double) : type == INTSXP ? sizeof(int) : 1;
}

SEXP sb_new_vector(SEXPTYPE type, const void *data, int64_t length) {
  SEXP vector = Rf_allocVector(type, length);
  if (length == 0 || !data) return vector;
  memcpy((void *)DATAPTR_RO(vector), data, (size_t)length * get_item_bytes(type));
  return vector;
}

SEXP sb_new_named_doubles(const char **names, const double *values) {
  SEXP vector = Rf_mkNamed(REALSXP, names);
  memcpy(REAL(vector), values, (size_t)XLENGTH(vector) * sizeof *values);
  return vector;
}

typedef struct {
  SEXPTYPE type;
  int64_t length;
} vector_spec;

static SEXP allocate_vector(void *argument) {
  const vector_spec *spec = argument;
  return Rf_allocVector(spec->type, spec->length);
}

static SEXP ignore_error(SEXP, void *) { return R_NilValue; }

SEXP sb_try_alloc_vector(sb_context *ctx, SEXPTYPE type, int64_t length) {
  vector_spec spec = {type, length};
  // R_tryCatchError() costs as much as predicting a row, so small vectors skip it.
  if (length < 1 << 20) return allocate_vector(&spec);
  SEXP vector = R_tryCatchError(allocate_vector, &spec, ignore_error, nullptr);
  if (vector == R_NilValue) {
    (void)sb_fail(ctx, SB_ERROR_MEMORY, "R could not allocate %.0f bytes.",
                  (double)length * (double)get_item_bytes(type));
  }
  return vector;
}
