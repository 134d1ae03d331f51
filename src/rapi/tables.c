// Exposes the tables of losses and metrics to R. A row's index is its sb_loss or sb_metric.
#include "math/pointwise_metric.h"
#include "rapi/entry_points.h"

#define LOSS_ROW(id, gradient, link, outputs, base_score, flags) \
  #id, #link, #outputs, (flags) & SB_LAMBDARANK ? "TRUE" : "FALSE",
#define METRIC_ROW(id, name, kind, term) name, #kind,

// A list of character vectors, from row-major `cells`. `names` ends with "".
static SEXP new_table(const char **names, const char **cells, int n_rows) {
  SEXP table = PROTECT(Rf_mkNamed(VECSXP, names));
  for (int j = 0, n_columns = LENGTH(table); j < n_columns; j++) {
    SEXP column = SET_VECTOR_ELT(table, j, Rf_allocVector(STRSXP, n_rows));
    for (int i = 0; i < n_rows; i++) SET_STRING_ELT(column, i, Rf_mkChar(cells[i * n_columns + j]));
  }
  UNPROTECT(1);
  return table;
}

SEXP ffi_get_loss_table() {
  const char *names[] = {"id", "link", "outputs", "is_ranking", ""};
  return new_table(names, (const char *[]){SB_LOSSES(LOSS_ROW)}, SB_LOSS_COUNT);
}

SEXP ffi_get_metric_table() {
  const char *names[] = {"name", "kind", ""};
  return new_table(names, (const char *[]){SB_METRICS(METRIC_ROW)}, SB_METRIC_COUNT);
}
