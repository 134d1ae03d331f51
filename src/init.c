// Registers the entry points with R.
#include "rapi/entry_points.h"

#include <R_ext/Rdynload.h>
#include <R_ext/Visibility.h>

#define SKIP(...)
#define DEFINE_WRAPPER(name) \
  static SEXP run_##name(SEXP args) { return sb_run_call(name, args); }
SB_ENTRY_POINTS(SKIP, DEFINE_WRAPPER)

// The cast through void (*)() suppresses -Wcast-function-type.
#define ENTRY(name, n_args, parameters) {#name, (DL_FUNC)(void (*)())(name), n_args},
#define CALL_ENTRY(name) {#name, (DL_FUNC)(void (*)())run_##name, 1},

static const R_CallMethodDef entries[] = {SB_ENTRY_POINTS(ENTRY, CALL_ENTRY){}};

// NOLINTNEXTLINE(misc-use-internal-linkage): R finds it by name
attribute_visible void R_init_steadyboost(DllInfo *dll) {
  R_registerRoutines(dll, nullptr, entries, nullptr, nullptr);
  R_useDynamicSymbols(dll, FALSE);
  R_forceSymbols(dll, TRUE);
}
