// Exact SHAP values of a tree, by quadrature.
//
// Let each feature be known with probability t. At a split, a row follows its value if the feature
// is known, and otherwise goes to each child in proportion to cover. A feature's Shapley value is
// the integral over t of the derivative of the tree's mean in that feature's probability, and an
// interaction is half the integral of a mixed derivative. With d features on a path these are
// polynomials of degree below d, so d / 2 Gauss-Legendre points are exact. One depth-first
// traversal evaluates up to SB_SHAP_MAX_POINTS of them.
//
// Each term is rounded to fixed point, so backends may add the terms in any order.
#pragma once

#include "math/fixed_point.h"
#include "math/flat_tree.h"

enum {
  SB_SHAP_ROWS = SB_BLOCK < 32 ? SB_BLOCK : 32,  // that are traversed together
  SB_SHAP_MIN_POINTS = 2,
  SB_SHAP_MAX_POINTS = 4,  // in one traversal
  SB_SHAP_TERM_BITS = 49   // of a scaled leaf; a term is at most four times the largest
};

// A split's first child is a leaf only if both are. The last three operations close a split.
typedef enum : int16_t {
  SB_SHAP_ENTER,       // down to the first child
  SB_SHAP_SIBLING,     // from there to the second
  SB_SHAP_LEAVE,       // up from the second
  SB_SHAP_LEAVE_LEAF,  // up from the first, since the second is a leaf
  SB_SHAP_LEAF_PAIR    // down and up at once, since both are
} sb_shap_op;

// One operation at one split. A row's direction there is 1 for the first child, -1 for the second,
// or 0 if it left the path at an earlier split on the same feature.
typedef struct {
  sb_flat_node node;    // with `left` zero
  double cover_ratio;   // the first child's fraction of the cover
  double path_ratio;    // the product of the cover ratios at earlier splits on this feature
  double leaves[2];     // the children's scaled values, where they are leaves
  int32_t accumulator;  // the index of the feature's sum
  int16_t level;
  int16_t previous_level;      // the level of the last split on this feature, or -1
  int16_t previous_direction;  // the path's direction at that split
  sb_shap_op op;
  int32_t first_is_right;
} sb_shap_step;

typedef struct {
  double t[SB_SHAP_MAX_POINTS], weight[SB_SHAP_MAX_POINTS];
} sb_shap_points;

// The constants of a traversal. The stack has a frame for each level but the last, and one row's
// values are `stride` apart.
typedef struct {
  const sb_shap_points *points;
  int n_points;
  bool interactions;
  double *stack;
  int64_t stride;
} sb_shap_config;

typedef struct {
  double prob[SB_SHAP_MAX_POINTS][SB_SHAP_ROWS];  // of reaching this node, times the point's weight
  double mean[SB_SHAP_MAX_POINTS][SB_SHAP_ROWS];  // of the subtree that was closed last
  double slope[SB_SHAP_MAX_POINTS][SB_SHAP_ROWS];  // that split's term in the tree's derivative
} sb_shap_rows;

// A frame holds the direction, then these for each point. Only interactions need the last: half the
// derivative of the log probability of the child that the path takes.
typedef enum { SB_SHAP_PROB, SB_SHAP_FIRST_MEAN, SB_SHAP_LOG_SLOPE } sb_shap_slot;

SB_MATH int64_t sb_shap_get_frame_size(int64_t n_points, bool interactions) {
  return 1 + n_points * (interactions ? 3 : 2);
}

SB_MATH double *sb_shap_get_directions(const sb_shap_config *cfg, int level) {
  int64_t frame_size = sb_shap_get_frame_size(cfg->n_points, cfg->interactions);
  return cfg->stack + level * frame_size * cfg->stride;
}

SB_MATH double *sb_shap_get_slot(const sb_shap_config *cfg, int level, sb_shap_slot slot, int q) {
  return sb_shap_get_directions(cfg, level) + (1 + (int)slot * cfg->n_points + q) * cfg->stride;
}

// The inverse probability that a row which satisfies a feature's splits passes all of them.
SB_MATH double sb_shap_inverse_prob(double path_ratio, double t) {
  return path_ratio == 1 ? 1 : 1 / (path_ratio * (1 - t) + t);
}

// The change in the first child's probability when the feature is known.
SB_MATH double sb_shap_prob_delta(double dir, double ratio) {
  return dir > 0 ? 1 - ratio : dir < 0 ? -ratio : 0;
}

SB_MATH void sb_shap_init_rows(const sb_shap_config *cfg, sb_shap_rows *rows) {
  for (int q = 0; q < cfg->n_points; q++) {
    SB_SIMD for (int i = 0; i < SB_SHAP_ROWS; i++) {
      rows->prob[q][i] = cfg->points->weight[q];
      rows->mean[q][i] = 0;
    }
  }
}

SB_MATH bool sb_shap_opens_split(const sb_shap_step *step) {
  return step->op == SB_SHAP_ENTER || step->op == SB_SHAP_LEAF_PAIR;
}

SB_MATH void sb_shap_find_directions(const sb_shap_config *cfg, const sb_shap_step *step,
                                     const int32_t *goes_right, double *dir) {
  int32_t first = step->first_is_right;
  SB_SIMD for (int i = 0; i < SB_SHAP_ROWS; i++)
    dir[i] = goes_right[i] == first ? 1.0 : -1.0;
  if (step->previous_level < 0) return;
  const double *previous = sb_shap_get_directions(cfg, step->previous_level);
  double path_dir = step->previous_direction;
  SB_SIMD for (int i = 0; i < SB_SHAP_ROWS; i++)
    dir[i] = previous[i] == path_dir ? dir[i] : 0;
}

// Descends to the first child (`side` 1) or the second (-1).
SB_MATH void sb_shap_descend(const sb_shap_config *cfg, const sb_shap_step *step, const double *dir,
                             double side, sb_shap_rows *rows) {
  double first_ratio = step->cover_ratio;
  double ratio = side > 0 ? first_ratio : 1 - first_ratio;
  for (int q = 0; q < cfg->n_points; q++) {
    double t = cfg->points->t[q];
    double inv_prob = sb_shap_inverse_prob(step->path_ratio, t);
    double known_scale = side * t * inv_prob;
    double *prob = sb_shap_get_slot(cfg, step->level, SB_SHAP_PROB, q);
    double *first_mean = sb_shap_get_slot(cfg, step->level, SB_SHAP_FIRST_MEAN, q);
    SB_SIMD for (int i = 0; i < SB_SHAP_ROWS; i++) {
      if (side > 0) prob[i] = rows->prob[q][i];
      if (side < 0) first_mean[i] = rows->mean[q][i];
      rows->prob[q][i] = prob[i] * (ratio + sb_shap_prob_delta(dir[i], first_ratio) * known_scale);
    }
    if (!cfg->interactions) continue;
    double on_path_slope = step->path_ratio * (1 - ratio) * inv_prob *
                           sb_shap_inverse_prob(step->path_ratio * ratio, t) / 2;
    double off_path_slope = inv_prob / (2 * (t - 1));
    double *log_slope = sb_shap_get_slot(cfg, step->level, SB_SHAP_LOG_SLOPE, q);
    SB_SIMD for (int i = 0; i < SB_SHAP_ROWS; i++)
      log_slope[i] = dir[i] == side ? on_path_slope : dir[i] == 0 ? 0 : off_path_slope;
  }
}

SB_MATH void sb_shap_close_split(const sb_shap_config *cfg, const sb_shap_step *step,
                                 const double *dir, sb_shap_op op, sb_shap_rows *rows) {
  double ratio = step->cover_ratio;
  double first_leaf = step->leaves[0];
  double second_leaf = step->leaves[1];
  for (int q = 0; q < cfg->n_points; q++) {
    double inv_prob = sb_shap_inverse_prob(step->path_ratio, cfg->points->t[q]);
    double known_scale = cfg->points->t[q] * inv_prob;
    double known_slope = step->path_ratio * inv_prob * inv_prob;
    double *mean = rows->mean[q];
    const double *prob = op == SB_SHAP_LEAF_PAIR
                             ? rows->prob[q]
                             : sb_shap_get_slot(cfg, step->level, SB_SHAP_PROB, q);
    const double *first =
        op == SB_SHAP_LEAVE ? sb_shap_get_slot(cfg, step->level, SB_SHAP_FIRST_MEAN, q) : mean;
    SB_SIMD for (int i = 0; i < SB_SHAP_ROWS; i++) {
      double delta = sb_shap_prob_delta(dir[i], ratio);
      double second = op == SB_SHAP_LEAVE ? mean[i] : second_leaf;
      double diff = (op == SB_SHAP_LEAF_PAIR ? first_leaf : first[i]) - second;
      mean[i] = second + (ratio + delta * known_scale) * diff;
      rows->slope[q][i] = prob[i] * (delta * known_slope) * diff;
    }
  }
}

// Runs a step, and returns whether it closed a split. `goes_right` is read only if it opens one.
SB_MATH bool sb_shap_run_step(const sb_shap_config *cfg, const sb_shap_step *step,
                              const int32_t *goes_right, sb_shap_rows *rows) {
  if (step->op == SB_SHAP_LEAF_PAIR) {
    double dir[SB_SHAP_ROWS];
    sb_shap_find_directions(cfg, step, goes_right, dir);
    sb_shap_close_split(cfg, step, dir, SB_SHAP_LEAF_PAIR, rows);
    return true;
  }
  double *dir = sb_shap_get_directions(cfg, step->level);
  switch (step->op) {
    case SB_SHAP_ENTER:
      sb_shap_find_directions(cfg, step, goes_right, dir);
      sb_shap_descend(cfg, step, dir, 1, rows);
      return false;
    case SB_SHAP_SIBLING:
      sb_shap_descend(cfg, step, dir, -1, rows);
      return false;
    case SB_SHAP_LEAVE:
      sb_shap_close_split(cfg, step, dir, SB_SHAP_LEAVE, rows);
      return true;
    default:
      sb_shap_close_split(cfg, step, dir, SB_SHAP_LEAVE_LEAF, rows);
      return true;
  }
}

// The last closed split's term in its feature's sum. Partial sums may wrap around.
SB_MATH uint64_t sb_shap_calc_term(const sb_shap_config *cfg, const sb_shap_rows *rows, int i) {
  double sum = rows->slope[0][i] + rows->slope[1][i];
  if (cfg->n_points > 2) sum += rows->slope[2][i];
  if (cfg->n_points > 3) sum += rows->slope[3][i];
  return (uint64_t)sb_round(sum);
}

SB_MATH double sb_shap_mixed_partial(const sb_shap_config *cfg, const sb_shap_rows *rows, int level,
                                     int q, int i) {
  return rows->slope[q][i] * sb_shap_get_slot(cfg, level, SB_SHAP_LOG_SLOPE, q)[i];
}

// The same for the interaction of its feature with that of the ancestor at `level`.
SB_MATH uint64_t sb_shap_calc_pair_term(const sb_shap_config *cfg, const sb_shap_rows *rows,
                                        int level, int i) {
  double sum = sb_shap_mixed_partial(cfg, rows, level, 0, i);
  sum += sb_shap_mixed_partial(cfg, rows, level, 1, i);
  if (cfg->n_points > 2) sum += sb_shap_mixed_partial(cfg, rows, level, 2, i);
  if (cfg->n_points > 3) sum += sb_shap_mixed_partial(cfg, rows, level, 3, i);
  return (uint64_t)sb_round(sum);
}
