// TreeSHAP for one row, which would leave all but one SIMD lane of a block of rows unused.
#pragma once

#include "model/tree_shap.h"

// A range of one output's traversals, for SB_SHAP_ROWS rows or for one.
typedef struct {
  const sb_explain_args *args;
  int64_t first, end;
  const int32_t *keys;
  double *stack;   // with capacity for SB_SHAP_ROWS rows
  uint64_t *sums;  // [accumulator][row]
} cpu_shap_range;

// Adds the terms of the row whose keys start at `range->keys`.
void cpu_sum_single_row(cpu_shap_range *range, sb_simd simd);
