// The table of metrics, and the terms of those that are means over rows.
#pragma once

#include "math/loss.h"

typedef enum {
  SB_MEAN,        // the mean of sb_calc_metric_term() over rows and outputs
  SB_ROOT_MEAN,   // its square root
  SB_CLASS_MEAN,  // the mean of a term that reads all outputs of its row
  SB_RISK_SET,    // objective/cox.c
  SB_CURVE,       // math/auc.h
  SB_QUERY,       // math/ranking_metric.h
  SB_AREA         // SB_QUERY under a ranking objective, else SB_CURVE
} sb_metric_kind;

// X(id, name in R/train-metrics.R, kind, term). The order has no meaning. `term` is an expression
// over the variables of sb_calc_metric_term(), or NAN if `kind` does not use that function.
// clang-format off
#define SB_METRICS(X)                                                                              \
  X(SB_RMSE, "rmse", SB_ROOT_MEAN, sb_square(error))                                               \
  X(SB_RMSLE, "rmsle", SB_ROOT_MEAN, sb_square(sb_log1p(sb_max(p, -1 + 1e-6)) - sb_log1p(y)))      \
  X(SB_MAE, "mae", SB_MEAN, fabs(error))                                                           \
  X(SB_MAPE, "mape", SB_MEAN, fabs(error / y))                                                     \
  X(SB_MPHE, "mphe", SB_MEAN, a * error * error / (sqrt(a * a + error * error) + a))               \
  X(SB_PINBALL, "quantile", SB_MEAN, asymmetry * fabs(error))                                      \
  X(SB_EXPECTILE_ERROR, "expectile", SB_MEAN, asymmetry * error * error)                           \
  X(SB_LOGLOSS, "logloss", SB_MEAN, y * sb_neg_log(p) + (1.0 - y) * sb_neg_log(1.0 - p))           \
  X(SB_ERROR, "error", SB_MEAN, p > a ? 1.0 - y : y)                                               \
  X(SB_POISSON_NLOGLIK, "poisson-nloglik", SB_MEAN,                                                \
    sb_log_gamma(y + 1) + sb_max(p, 1e-16) + y * sb_neg_log(p))                                    \
  X(SB_GAMMA_NLOGLIK, "gamma-nloglik", SB_MEAN, y / mu + sb_log(mu))                               \
  X(SB_GAMMA_DEVIANCE, "gamma-deviance", SB_MEAN, 2 * (sb_log(mu) - sb_log(y) + y / mu - 1))       \
  X(SB_TWEEDIE_NLOGLIK, "tweedie-nloglik", SB_MEAN, sb_tweedie_nloglik(a, mu, y))                  \
  X(SB_AFT_NLOGLIK, "aft-nloglik", SB_MEAN,                                                        \
    sb_eval_aft_row(distribution, loss->parameter, m, y, y2, 1e100).loss)                          \
  X(SB_INTERVAL_ACCURACY, "interval-regression-accuracy", SB_MEAN,                                 \
    p >= y ? (p <= y2 ? 1.0 : 0.0) : 0.0)                                                          \
  X(SB_MLOGLOSS, "mlogloss", SB_CLASS_MEAN, NAN)                                                   \
  X(SB_MERROR, "merror", SB_CLASS_MEAN, NAN)                                                       \
  X(SB_COX_NLOGLIK, "cox-nloglik", SB_RISK_SET, NAN)                                               \
  X(SB_AUC, "auc", SB_AREA, NAN)                                                                   \
  X(SB_AUCPR, "aucpr", SB_AREA, NAN)                                                               \
  X(SB_AMS, "ams", SB_CURVE, NAN)                                                                  \
  X(SB_NDCG, "ndcg", SB_QUERY, NAN)                                                                \
  X(SB_MAP, "map", SB_QUERY, NAN)                                                                  \
  X(SB_PRECISION, "pre", SB_QUERY, NAN)
// clang-format on

typedef enum : int32_t { SB_METRICS(SB_TABLE_ID) SB_METRIC_COUNT } sb_metric;

typedef struct {
  sb_metric metric;
  bool empty_is_zero;  // a query with no relevant document scores 0 instead of 1
  double parameter;    // the number after "@", or huber_slope
} sb_metric_spec;

// The input of a pointwise metric. Outputs and label columns have stride `n_rows`.
typedef struct {
  sb_loss loss;
  sb_metric_spec spec;
  int32_t n_outputs;
  int64_t n_rows;
  const sb_loss_params *loss_params;
  const double *margin, *label, *weight;
  double *response, *terms;
} sb_metric_args;

SB_MATH void sb_transform_rows(const sb_metric_args *args, int64_t first, int n) {
  sb_transform_margins(args->loss, args->n_outputs, n, args->margin + first, args->response + first,
                       args->n_rows);
}

SB_MATH double sb_square(double x) { return x * x; }
SB_MATH double sb_neg_log(double probability) { return -sb_log(sb_max(probability, 1e-16)); }

SB_MATH double sb_tweedie_nloglik(double power, double p, double y) {
  double log_p = sb_log(p);
  double label_factor = power == 1 ? log_p : sb_exp((1 - power) * log_p) / (1 - power);
  return sb_exp((2 - power) * log_p) / (2 - power) - y * label_factor;
}

// One output's term, from metric parameter `a`, response `p`, margin `m`, label `y` and bound `y2`.
SB_MATH double sb_calc_metric_term(sb_metric metric, sb_aft_kind distribution, double a,
                                   const sb_loss_params *loss, double p, double m, double y,
                                   double y2) {
  double error = p - y;
  double asymmetry = error >= 0 ? 1 - loss->parameter : loss->parameter;
  double mu = sb_max(p, 1e-300);
#define SB_METRIC_TERM(id, name, kind, term) metric == (id) ? (term):
  return SB_METRICS(SB_METRIC_TERM) NAN;
}

SB_MATH void sb_add_metric_terms(const sb_metric_args *args, int output, int64_t first, int n,
                                 double *term) {
  const sb_loss_params params = args->loss_params[output];
  const double *p = args->response + output * args->n_rows + first;
  const double *m = args->margin + output * args->n_rows + first;
  const double *y = args->label + params.label_column * args->n_rows + first;
  const double *y2 = args->label + params.second_column * args->n_rows + first;
  sb_metric metric = args->spec.metric;
  sb_aft_kind distribution = metric == SB_AFT_NLOGLIK ? params.distribution : SB_AFT_NORMAL;
  double parameter = args->spec.parameter;
#define SB_TERM_LOOP(id, kind)                                                               \
  if (metric == (id) && distribution == (kind)) {                                            \
    SB_SIMD for (int i = 0; i < n; i++)                                                      \
      term[i] += sb_calc_metric_term(id, kind, parameter, &params, p[i], m[i], y[i], y2[i]); \
    return;                                                                                  \
  }
#define SB_METRIC_LOOP(id, name, kind, ...) \
  if ((kind) == SB_MEAN || (kind) == SB_ROOT_MEAN) SB_TERM_LOOP(id, SB_AFT_NORMAL)
  SB_METRICS(SB_METRIC_LOOP)
  SB_TERM_LOOP(SB_AFT_NLOGLIK, SB_AFT_LOGISTIC)
  SB_TERM_LOOP(SB_AFT_NLOGLIK, SB_AFT_EXTREME)
}

SB_MATH void sb_calc_class_errors(int n_outputs, int n, const double *response, int64_t stride,
                                  const double *label, double *term) {
  double max_p[SB_BLOCK];
  for (int i = 0; i < n; i++) max_p[i] = -1;
  for (int k = 0; k < n_outputs; k++) {
    SB_SIMD for (int i = 0; i < n; i++) {
      double p = response[k * stride + i];
      double is_error = label[i] == k ? 0.0 : 1.0;
      term[i] = p > max_p[i] ? is_error : term[i];
      max_p[i] = sb_max(max_p[i], p);
    }
  }
}

// The weighted terms of n <= SB_BLOCK rows, summed over the outputs unless those are classes.
SB_MATH void sb_evaluate_rows(const sb_metric_args *args, int64_t first, int n) {
  const double *p = args->response + first;
  const double *y = args->label + first;
  double *term = args->terms + first;
  for (int i = 0; i < n; i++) term[i] = 0;
  if (args->spec.metric == SB_MLOGLOSS) {
    for (int i = 0; i < n; i++) term[i] = p[(int64_t)y[i] * args->n_rows + i];
    SB_SIMD for (int i = 0; i < n; i++)
      term[i] = sb_neg_log(term[i]);
  } else if (args->spec.metric == SB_MERROR) {
    sb_calc_class_errors(args->n_outputs, n, p, args->n_rows, y, term);
  } else {
    for (int k = 0; k < args->n_outputs; k++) sb_add_metric_terms(args, k, first, n, term);
  }
  if (!args->weight) return;
  const double *weight = args->weight + first;
  SB_SIMD for (int i = 0; i < n; i++)
    term[i] = weight[i] > 0 ? term[i] * weight[i] : 0.0;
}
