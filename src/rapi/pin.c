// Resolves ALTREP vectors to standard vectors.
#include "rapi/pin.h"

#include <R_ext/Altrep.h>

// The standard vector that owns `data`, or NULL. R's wrappers, such as a matrix after `colnames<-`,
// keep it in the first slot; materialized vectors keep it in the second.
static SEXP find_backing_vector(SEXP vector, const void *data) {
  if (!ALTREP(vector)) return DATAPTR_RO(vector) == data ? vector : nullptr;
  const SEXP slots[] = {R_altrep_data1(vector), R_altrep_data2(vector)};
  for (int i = 0; i < 2; i++) {
    if (TYPEOF(slots[i]) != TYPEOF(vector) || XLENGTH(slots[i]) != XLENGTH(vector)) continue;
    SEXP backing = find_backing_vector(slots[i], data);
    if (backing) return backing;
  }
  return nullptr;
}

static SEXP copy_values(SEXP vector) {
  R_xlen_t length = XLENGTH(vector);
  SEXPTYPE type = (SEXPTYPE)TYPEOF(vector);
  SEXP copy = PROTECT(Rf_allocVector(type, length));
  if (type == REALSXP) REAL_GET_REGION(vector, 0, length, REAL(copy));
  if (type == INTSXP) INTEGER_GET_REGION(vector, 0, length, INTEGER(copy));
  if (type == LGLSXP) LOGICAL_GET_REGION(vector, 0, length, LOGICAL(copy));
  if (type == RAWSXP) RAW_GET_REGION(vector, 0, length, RAW(copy));
  UNPROTECT(1);
  return copy;
}

SEXP sb_get_standard_vector(SEXP vector) {
  if (!ALTREP(vector)) return vector;
  const void *data = DATAPTR_OR_NULL(vector);
  SEXP backing = data ? find_backing_vector(vector, data) : nullptr;
  return backing ? backing : copy_values(vector);
}

void sb_pin_object(SEXP pins, SEXP object) {
  SET_VECTOR_ELT(pins, 0, Rf_cons(object, VECTOR_ELT(pins, 0)));
}

const void *sb_pin_data(SEXP pins, SEXP vector) {
  SEXP standard = PROTECT(sb_get_standard_vector(vector));
  if (standard != vector) sb_pin_object(pins, standard);
  UNPROTECT(1);
  return DATAPTR_RO(standard);
}
