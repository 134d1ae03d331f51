// The metrics of math/auc.h, over all outputs.
#include "metric/evaluator.h"

typedef struct {
  double value;  // NaN if the output lacks positives or negatives
  double positive;
} curve_value;

static curve_value evaluate_output(const sb_arrays *arrays, const sb_curve_args *curve) {
  int64_t n = curve->n_rows;
  sb_sort_rows(arrays, (sb_sort_args){curve->response, n, true, {}, arrays->order});
  SB_RUN_ROWS(arrays, sb_store_class_weights, curve, n);
  sb_prefix_sum(arrays, curve->positive, n, 1, false);
  sb_prefix_sum(arrays, curve->negative, n, 1, false);
  if (curve->row_count) sb_prefix_sum(arrays, curve->row_count, n, 1, false);
  SB_RUN_ROWS(arrays, sb_calc_curve_term, curve, n);
  sb_total total = {};
  sb_reduce_terms(arrays, curve->terms, n, n, &total);
  if (curve->metric == SB_AMS) return (curve_value){sb_from_bits((uint64_t)total.max_abs), 1};
  int64_t positive = 0;
  int64_t negative = 0;
  sb_download(arrays, &positive, curve->positive + n - 1, 1, sizeof positive);
  sb_download(arrays, &negative, curve->negative + n - 1, 1, sizeof negative);
  if (positive == 0 || negative == 0) return (curve_value){NAN, 0};
  double area = sb_terms_to_double(total.sum, total.max_abs, n) / (double)positive;
  return (curve_value){curve->metric == SB_AUC ? area / (double)negative : area, (double)positive};
}

// Averages over classes (one against the rest) or targets, skipping those that lack positives or
// negatives. The AUC of classes is weighted by their total weights.
double sb_evaluate_curve(const sb_arrays *arrays, const sb_params *params, const sb_row_info *rows,
                         const double *response, sb_metric_spec spec) {
  void *const *scratch = arrays->scratch;
  int64_t n = rows->n_rows;
  bool is_multiclass = sb_is_multiclass(params->loss);
  double n_top = floor(spec.parameter * (double)rows->weight_stats.n_positive);
  sb_curve_args curve = {.metric = spec.metric,
                         .n_rows = n,
                         .weight = rows->weight,
                         .order = arrays->order,
                         .weight_scale = sb_get_scale(rows->weight_stats.max, sb_get_term_bits(n)),
                         .n_top = n_top < (double)rows->weight_stats.n_positive ? n_top : 0,
                         .sorted = scratch[0],
                         .positive = scratch[1],
                         .negative = scratch[2],
                         .terms = scratch[3],
                         .row_count = spec.metric == SB_AMS ? scratch[4] : nullptr};
  double sum = 0;
  double weight_sum = 0;
  for (int32_t k = 0; k < params->n_outputs; k++) {
    curve.positive_class = is_multiclass ? k : -1;
    curve.response = response + k * n;
    curve.label = rows->label + (is_multiclass ? 0 : k * n);
    curve_value result = evaluate_output(arrays, &curve);
    if (result.positive == 0) continue;
    double weight = is_multiclass && spec.metric == SB_AUC ? result.positive : 1;
    sum += weight * result.value;
    weight_sum += weight;
  }
  return weight_sum > 0 ? sum / weight_sum : NAN;
}
