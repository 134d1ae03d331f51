// Splits for vector leaves. Each output has its own tree and histogram, and all share the split
// with the highest total score, summed in the user's units and in output order. Categorical splits
// are one-hot, since no order of the categories suits every output.
#pragma once

#include "math/bin_layout.h"
#include "math/split_gain.h"

// One output's view of a node.
typedef struct {
  sb_split_params params;  // with min_hessian = 1; see sb_multi_score
  sb_stats node;
  double score_unit, inv_min_hessian;
} sb_output_node;

// One candidate's sums over the outputs. min_child_weight applies to their mean hessian.
typedef struct {
  double score, hessian_ratio;
} sb_multi_score;

SB_MATH sb_output_node sb_make_output_node(sb_split_params params, sb_stats node,
                                           double score_unit) {
  sb_output_node output = {params, node, score_unit, 1.0 / params.min_hessian};
  output.params.min_hessian = 1;
  return output;
}

// One output's term. `l2_only` means no alpha, max_delta_step, bounds or row counts.
SB_MATH sb_multi_score sb_calc_output_score(const sb_output_node *output, bool l2_only,
                                            bool bounded, double monotone, int64_t left_g,
                                            int64_t left_h, int64_t left_rows) {
  const sb_split_params *params = &output->params;
  double g = (double)left_g;
  double h = (double)left_h;
  double node_g = (double)output->node.g;
  double node_h = (double)output->node.h;
  double score = bounded ? sb_calc_bounded_score(params, monotone, g, h, node_g, node_h)
                         : sb_calc_children_score(params, l2_only, g, h, node_g, node_h);
  if (!l2_only) score = sb_has_min_rows(params, left_rows, output->node.rows) ? score : SB_NO_SCORE;
  sb_multi_score term = {score > SB_NO_SCORE ? sb_max(score, 0.0) * output->score_unit : -HUGE_VAL,
                         sb_min(h, node_h - h) * output->inv_min_hessian};
  return term;
}

// Tries one bin of a feature, with missing values on `side`, and updates `best`.
SB_MATH void sb_try_multi_split(const sb_feature_layout *layout, int32_t feature, int32_t bin,
                                bool saw_missing, int32_t side, bool nonempty, sb_multi_score sum,
                                int32_t n_outputs, sb_split *best) {
  int32_t category = bin - layout->has_missing;
  if (sum.score < best->score || sum.hessian_ratio < n_outputs * (1 - 1e-12)) return;
  // An empty bin repeats the previous cut, but an empty category can separate missing values.
  if (layout->n_categories ? category < 0 : !nonempty) return;
  if (bin >= layout->n_bins - (layout->n_categories == 0)) return;
  if (!saw_missing) side = SB_MISSING_UNSEEN;
  sb_split split = {sum.score, feature, layout->n_categories ? category : bin, side, {}};
  if (sb_is_better_split(&split, best)) *best = split;
}

// One output's left child sums under `split`. The arrays start at the feature's first bin.
SB_MATH sb_stats sb_get_left_stats(const sb_feature_layout *layout, int64_t stride,
                                   const int64_t *g, const int64_t *h, const int64_t *rows,
                                   sb_stats node, const sb_split *split) {
  int32_t last = split->bin + (layout->n_categories ? layout->has_missing : 0);
  sb_stats remainder = node;
  sb_stats selected = {};
  sb_stats missing = {g[0], h[0], rows ? rows[0] : 0};
  int32_t first = layout->n_categories ? last : 0;
  for (int32_t bin = 0; bin < layout->n_bins; bin++) {
    sb_stats stats = {g[bin * stride], h[bin * stride], rows ? rows[bin * stride] : 0};
    remainder = sb_stats_sub(remainder, stats);
    if (bin >= first && bin <= last) selected = sb_stats_add(selected, stats);
  }
  if (layout->default_bin >= first && layout->default_bin <= last)
    selected = sb_stats_add(selected, remainder);
  if (layout->default_bin == 0) missing = sb_stats_add(missing, remainder);
  sb_stats left = layout->n_categories ? sb_stats_sub(node, selected) : selected;
  return split->missing == SB_MISSING_RIGHT ? sb_stats_sub(left, missing) : left;
}
