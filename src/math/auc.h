// Metrics over one output's rows sorted by descending response: the areas under the ROC and
// precision-recall curves, and the approximate median significance (AMS). A row is positive in
// proportion to its target. Rows with tied responses form one step of the curve.
#pragma once

#include "math/pointwise_metric.h"
#include "math/prefix_sum.h"

typedef struct {
  sb_metric metric;
  int32_t positive_class;  // -1 if the label itself is the target
  int64_t n_rows;
  const double *response, *label, *weight;
  const uint32_t *order;
  double weight_scale;
  double n_top;  // for SB_AMS: the number of rows predicted positive, or 0 to maximize over it
  // By sorted position. The scan values become prefix sums.
  double *sorted;
  sb_scan_value *positive, *negative, *row_count;
  double *terms;
} sb_curve_args;

SB_MATH void sb_store_class_weights(const sb_curve_args *args, int64_t i) {
  uint32_t row = args->order[i];
  double target = args->label[row];
  if (args->positive_class >= 0) target = target == args->positive_class ? 1.0 : 0.0;
  double weight = (args->weight ? args->weight[row] : 1.0) * args->weight_scale;
  args->sorted[i] = args->response[row];
  args->positive[i].integer = sb_round(target * weight);
  args->negative[i].integer = sb_round((1.0 - target) * weight);
  if (args->row_count) args->row_count[i].integer = weight > 0;
}

// The integral of precision over a step that adds `positive` and `negative`, at a constant ratio,
// to `tp` true and `fp` false positives.
SB_MATH double sb_calc_pr_area(double tp, double fp, double positive, double negative) {
  if (positive == 0) return 0;
  double before = tp + fp;
  double added = positive + negative;
  double ratio = positive / added;
  return ratio * (positive + (before > 0 ? (tp - ratio * before) * sb_log1p(added / before) : 0));
}

SB_MATH double sb_calc_ams(double signal, double background) {
  double b = background + 10;
  return sqrt(2 * sb_max((signal + b) * sb_log1p(signal / b) - signal, 0.0));
}

// The fraction of the step from `first` to `last` that is among the top `n_top` rows, if the cutoff
// falls in this step; else 0.
SB_MATH double sb_calc_top_fraction(const sb_curve_args *args, int64_t first, int64_t last) {
  double before = first > 0 ? (double)args->row_count[first - 1].integer : 0;
  double after = (double)args->row_count[last].integer;
  double n_top = args->n_top;
  return before < n_top && n_top <= after ? (n_top - before) / (after - before) : 0;
}

// A step's term is stored at its last position; the other positions get 0.
SB_MATH void sb_calc_curve_term(const sb_curve_args *args, int64_t i) {
  args->terms[i] = 0;
  if (i + 1 < args->n_rows && args->sorted[i + 1] == args->sorted[i]) return;
  int64_t first = sb_find_tie_end(args->sorted, 0, args->n_rows, i, -1);
  int64_t tp = first > 0 ? args->positive[first - 1].integer : 0;
  int64_t fp = first > 0 ? args->negative[first - 1].integer : 0;
  double positive = (double)(args->positive[i].integer - tp);
  double negative = (double)(args->negative[i].integer - fp);
  if (args->metric == SB_AUC) {
    args->terms[i] = negative * (double)(tp + args->positive[i].integer) / 2;
  } else if (args->metric == SB_AUCPR) {
    args->terms[i] = sb_calc_pr_area((double)tp, (double)fp, positive, negative);
  } else {
    // A cutoff inside a tie takes the expected signal and background over the orders of the tie.
    double fraction = args->n_top > 0 ? sb_calc_top_fraction(args, first, i) : 1;
    if (fraction == 0) return;
    args->terms[i] = sb_calc_ams(((double)tp + fraction * positive) / args->weight_scale,
                                 ((double)fp + fraction * negative) / args->weight_scale);
  }
}
