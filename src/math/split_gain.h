// Split scores, and the order of splits. All values are in a tree's fixed-point units.
#pragma once

#include "math/fixed_point.h"

// The range of leaf weights that monotone constraints allow in a node.
typedef struct {
  double lower, upper;
} sb_bounds;

typedef struct {
  double lambda, alpha;
  double max_delta_step;  // infinite if leaves are not clipped
  double min_hessian;     // at least 1, so no child is empty
  int64_t min_rows;       // zero if rows are not counted
  int32_t max_cat_to_onehot, max_cat_threshold;
  // Set for one node, by sb_get_node_params():
  const int8_t *monotone;  // for each feature, 1, -1 or 0; null without monotone constraints
  sb_bounds bounds;
  double score_offset;  // added to scores, which bounds can make negative
} sb_split_params;

typedef enum { SB_MISSING_LEFT, SB_MISSING_RIGHT, SB_MISSING_UNSEEN } sb_missing;

typedef struct {
  double score;  // of both children; SB_NO_SCORE if there is no split
  int32_t feature;
  int32_t bin;  // numeric: the last bin on the left; categorical: see math/categorical_split.h
  int32_t missing;
  sb_stats left;
} sb_split;

constexpr double SB_NO_SCORE = -1.0;

SB_MATH sb_split sb_null_split() {
  sb_split split = {SB_NO_SCORE, 0, 0, 0, {}};
  return split;
}

// The direction of a candidate that sums `missing` into its left child.
SB_MATH int32_t sb_get_missing_side(sb_stats missing) {
  return missing.h ? SB_MISSING_LEFT : SB_MISSING_UNSEEN;
}

// Whether alpha and max_delta_step are both off. A kernel that knows so at compile time does less.
SB_MATH bool sb_is_l2_only(const sb_split_params *params) {
  return params->alpha == 0 && params->max_delta_step == INFINITY;
}

// The leaf weight (Newton step) of a node, before the learning rate.
SB_MATH double sb_calc_weight(const sb_split_params *params, double g, double h) {
  double d = h + params->lambda;
  double magnitude =
      d > 0 ? sb_min(sb_max(fabs(g) - params->alpha, 0.0) / d, params->max_delta_step) : 0.0;
  return g > 0 ? 0.0 - magnitude : magnitude;
}

// A node's score times d = h + lambda.
SB_MATH double sb_calc_score_numerator(const sb_split_params *params, bool l2_only, double g,
                                       double d) {
  if (l2_only) return g * g;
  double shrunk = sb_max(fabs(g) - params->alpha, 0.0);
  double clipped = sb_min(shrunk, params->max_delta_step * d);
  return clipped * (2.0 * shrunk - clipped);
}

SB_MATH double sb_calc_bounded_weight(const sb_split_params *params, double g, double h) {
  return sb_min(sb_max(sb_calc_weight(params, g, h), params->bounds.lower), params->bounds.upper);
}

SB_MATH double sb_calc_weight_score(const sb_split_params *params, double g, double h,
                                    double weight) {
  return -weight * (2.0 * g + (h + params->lambda) * weight) - 2.0 * params->alpha * fabs(weight);
}

SB_MATH double sb_calc_node_score(const sb_split_params *params, sb_stats node) {
  double g = (double)node.g;
  double h = (double)node.h;
  double d = h + params->lambda;
  if (!params->monotone) return sb_calc_score_numerator(params, false, g, d) / d;
  return sb_calc_weight_score(params, g, h, sb_calc_bounded_weight(params, g, h)) +
         params->score_offset;
}

SB_MATH sb_split_params sb_get_node_params(sb_split_params params, const int8_t *monotone,
                                           sb_bounds bounds, sb_stats node) {
  params.monotone = monotone;
  params.bounds = bounds;
  if (monotone) params.score_offset = 2.0 * sb_max(-sb_calc_node_score(&params, node), 0.0);
  return params;
}

// Under a monotone constraint `sign`, children of weights `left` and `right` meet at the midpoint.
SB_MATH void sb_get_child_bounds(sb_bounds bounds, int sign, double left, double right,
                                 sb_bounds children[2]) {
  children[0] = children[1] = bounds;
  if (sign != 0) children[sign < 0].upper = children[sign > 0].lower = left / 2 + right / 2;
}

// The summed scores of two children, with one division; SB_NO_SCORE if either is below min_hessian.
SB_MATH double sb_calc_children_score(const sb_split_params *params, bool l2_only, double left_g,
                                      double left_h, double node_g, double node_h) {
  double right_h = node_h - left_h;
  double left_d = left_h + params->lambda;
  double right_d = right_h + params->lambda;
  double score = (sb_calc_score_numerator(params, l2_only, left_g, left_d) * right_d +
                  sb_calc_score_numerator(params, l2_only, node_g - left_g, right_d) * left_d) /
                 (left_d * right_d);
  return sb_min(left_h, right_h) >= params->min_hessian ? score : SB_NO_SCORE;
}

// The same within the node's bounds; also SB_NO_SCORE if the weights violate `monotone`.
SB_MATH double sb_calc_bounded_score(const sb_split_params *params, double monotone, double left_g,
                                     double left_h, double node_g, double node_h) {
  double right_g = node_g - left_g;
  double right_h = node_h - left_h;
  double left = sb_calc_bounded_weight(params, left_g, left_h);
  double right = sb_calc_bounded_weight(params, right_g, right_h);
  double score = sb_calc_weight_score(params, left_g, left_h, left) +
                 sb_calc_weight_score(params, right_g, right_h, right) + params->score_offset;
  score = monotone * (right - left) >= 0 ? sb_max(score, SB_NO_SCORE) : SB_NO_SCORE;
  return sb_min(left_h, right_h) >= params->min_hessian ? score : SB_NO_SCORE;
}

SB_MATH double sb_calc_split_score(const sb_split_params *params, int32_t feature, sb_stats left,
                                   sb_stats node) {
  double g = (double)left.g;
  double h = (double)left.h;
  return params->monotone
             ? sb_calc_bounded_score(params, params->monotone[feature], g, h, (double)node.g,
                                     (double)node.h)
             : sb_calc_children_score(params, false, g, h, (double)node.g, (double)node.h);
}

SB_MATH bool sb_has_min_rows(const sb_split_params *params, int64_t left_rows, int64_t node_rows) {
  return sb_min_i64(left_rows, node_rows - left_rows) >= params->min_rows;
}

// The total order of splits: higher score, then lower feature, bin and missing direction.
SB_MATH bool sb_is_better_split(const sb_split *a, const sb_split *b) {
  if (a->score != b->score) return a->score > b->score;
  if (a->feature != b->feature) return a->feature < b->feature;
  if (a->bin != b->bin) return a->bin < b->bin;
  return a->missing < b->missing;
}

// Scores `candidate` from its left child, and keeps it if it beats `best`.
SB_MATH void sb_try_split(const sb_split_params *params, sb_stats node, sb_split candidate,
                          sb_split *best) {
  if (!sb_has_min_rows(params, candidate.left.rows, node.rows)) return;
  candidate.score = sb_calc_split_score(params, candidate.feature, candidate.left, node);
  if (candidate.score > SB_NO_SCORE && sb_is_better_split(&candidate, best)) *best = candidate;
}

// Tries a split with `missing`, which `left` includes, on the left and then on the right.
SB_MATH void sb_try_missing_sides(const sb_split_params *params, sb_stats node, int32_t feature,
                                  int32_t bin, sb_stats left, sb_stats missing, sb_split *best) {
  sb_split candidate = {0, feature, bin, sb_get_missing_side(missing), left};
  sb_try_split(params, node, candidate, best);
  if (missing.h == 0) return;
  candidate.missing = SB_MISSING_RIGHT;
  candidate.left = sb_stats_sub(left, missing);
  sb_try_split(params, node, candidate, best);
}

// Tries the cut after `bin` of a numeric feature. Missing values are in bin 0, so `prefix`, the sum
// of bins 0 to `bin`, includes them.
SB_MATH void sb_try_numeric_split(const sb_split_params *params, sb_stats node, int32_t feature,
                                  int32_t bin, sb_stats prefix, sb_stats missing, sb_split *best) {
  if (prefix.h != node.h) sb_try_missing_sides(params, node, feature, bin, prefix, missing, best);
}
