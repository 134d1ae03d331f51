// Pointers into R vectors that stay valid while R code runs. An ALTREP vector may free or replace
// its buffer whenever R code accesses it, as Arrow's do when they are materialized, so the core
// reads only standard vectors that the current call protects.
#pragma once

#define R_NO_REMAP
#include <Rinternals.h>

// A standard vector with the values of `vector` (double, integer, logical or raw) and unspecified
// attributes: `vector` itself, the vector that backs it, or else a copy. The caller protects it.
SEXP sb_get_standard_vector(SEXP vector);

// `pins` is a protected list of length 1. This protects `object` until that element is replaced.
void sb_pin_object(SEXP pins, SEXP object);

// The values of `vector`, valid while `pins` and `vector` are protected. It may raise an R error.
const void *sb_pin_data(SEXP pins, SEXP vector);
