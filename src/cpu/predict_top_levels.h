// The numeric splits in a tree's top levels. Comparing each of them with a block of rows, with
// SIMD, is several times faster than descending row by row.
#pragma once

#include "common/thread_pool.h"
#include "math/flat_tree.h"

enum { CPU_TOP_LEVELS = 6, CPU_TOP_EXITS = 1 << CPU_TOP_LEVELS };

// Positions are numbered as in a binary heap, from 1. A split sets its position's bit, in one of
// two words, for the rows that go right.
typedef struct {
  int32_t key_offset, threshold;
  uint32_t bit;
} cpu_top_split;

typedef struct {
  int32_t n_levels;
  int32_t n_steps;  // the maximum number of descent steps that remain below the top levels
  int32_t n_splits[2];
  cpu_top_split splits[2][CPU_TOP_EXITS / 2];
  // For each exit from the last level, its node and that node's value.
  int32_t exits[CPU_TOP_EXITS];
  double values[CPU_TOP_EXITS];
} cpu_top_levels;

void cpu_plan_top_levels(const sb_flat_model *model, const sb_flat_tree *tree, sb_simd simd,
                         cpu_top_levels *top);

// Evaluates a block of rows. If top->n_steps is 0, adds their leaf values to `margin`; otherwise
// writes the nodes that they reach to `ids`.
void cpu_eval_top_levels(sb_simd simd, const cpu_top_levels *top, const int32_t *keys, int32_t *ids,
                         double *margin);
