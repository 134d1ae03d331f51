// Runs the kernels of math/cox.h for Cox's gradients and metric.
#include "objective/objective.h"

static sb_cox_args sum_risk_sets(const sb_arrays *arrays, const sb_row_info *rows) {
  void *const *scratch = arrays->scratch;
  sb_cox_args args = {.margin = sb_get_margins(arrays, rows->dataset),
                      .label = rows->label,
                      .weight = rows->weight,
                      .order = rows->by_label,
                      .ties = rows->ties,
                      .hazard = scratch[0],
                      .event = scratch[1],
                      .at_risk = scratch[2],
                      .g_sum = scratch[3],
                      .h_sum = scratch[4]};
  memcpy(args.reference_rows, rows->weight_stats.sample_rows, sizeof args.reference_rows);
  SB_RUN_ROWS(arrays, sb_calc_cox_hazards, &args, rows->n_rows);
  sb_prefix_sum(arrays, args.at_risk, rows->n_rows, 1, true);
  return args;
}

void sb_compute_cox_gpairs(const sb_arrays *arrays, const sb_row_info *rows, double *gpairs) {
  sb_cox_args args = sum_risk_sets(arrays, rows);
  args.g = gpairs;
  args.h = gpairs + rows->n_rows;
  SB_RUN_ROWS(arrays, sb_calc_cox_increments, &args, rows->n_rows);
  sb_prefix_sum(arrays, args.g_sum, rows->n_rows, -1, true);
  sb_prefix_sum(arrays, args.h_sum, rows->n_rows, -1, true);
  SB_RUN_ROWS(arrays, sb_calc_cox_gpair, &args, rows->n_rows);
}

double sb_evaluate_cox(const sb_arrays *arrays, const sb_row_info *rows) {
  sb_cox_args args = sum_risk_sets(arrays, rows);
  SB_RUN_ROWS(arrays, sb_calc_cox_terms, &args, rows->n_rows);
  double loss = sb_sum_array(arrays, args.hazard, rows->n_rows);
  double events = sb_sum_array(arrays, args.event, rows->n_rows);
  return events > 0 ? loss / events : NAN;
}
