// The table of losses, their inverse links and their gradients. R/model-objectives.R names them.
#pragma once

#include "math/aft.h"

typedef enum { SB_LINK_NONE, SB_LINK_LOG, SB_LINK_LOGIT, SB_LINK_SOFTMAX, SB_LINK_STEP } sb_link;

// One output per label column, per class, or per alpha (with sorted responses); or a single one.
typedef enum { SB_OUT_TARGETS, SB_OUT_CLASSES, SB_OUT_ALPHAS, SB_OUT_SINGLE } sb_output_rule;

// The estimate of the intercept, in objective/base_score.c.
typedef enum {
  SB_INIT_ZERO,
  SB_INIT_MEAN,         // the link of the mean label
  SB_INIT_LOG1P,        // expm1(mean(log1p(label)))
  SB_INIT_QUANTILE,     // the `parameter` quantile of the labels
  SB_INIT_CLASSES,      // the centered logs of the class frequencies
  SB_INIT_FROM_MEAN,    // Newton's method from the mean label,
  SB_INIT_FROM_MEDIAN,  // from the median label,
  SB_INIT_FROM_LOG      // or from the mean log label
} sb_base_score_rule;

enum {
  SB_BOUNDED = 1 << 0,         // the gradient's scale does not depend on the unit of the labels
  SB_SMALL_HESSIAN = 1 << 1,   // the hessian shrinks with that unit, so its floor is 1e-200
  SB_QUANTILE_LEAF = 1 << 2,   // a leaf takes a quantile of its residuals
  SB_TWEEDIE_FAMILY = 1 << 3,  // variance power from 1 (Poisson) to 2 (gamma)
  SB_ALL_ROWS_LOSS = 1 << 4,   // a row's gradient depends on other rows, so it is precomputed
  SB_LAMBDARANK = 1 << 5,
  SB_READS_RESPONSE = 1 << 6,  // the gradient function reads sb_loss_row.response
  SB_FEW_REGISTERS = 1 << 7,   // runs in the CUDA kernel that is limited to 64 registers
  SB_QUANTILE_FLAGS = SB_SMALL_HESSIAN | SB_QUANTILE_LEAF,
  SB_RANK_FLAGS = SB_BOUNDED | SB_ALL_ROWS_LOSS | SB_LAMBDARANK
};

// X(id, gradient function, SB_LINK_*, SB_OUT_*, SB_INIT_*, flags). The order has no meaning. R
// knows SB_SQUARED_ERROR as "squared_error".
// clang-format off
#define SB_LOSSES(X)                                                                             \
  X(SB_SQUARED_ERROR, sb_squared_error_gradient, NONE, TARGETS, MEAN, SB_FEW_REGISTERS)          \
  X(SB_LOGISTIC, sb_logistic_gradient, LOGIT, TARGETS, MEAN, SB_BOUNDED | SB_FEW_REGISTERS)      \
  X(SB_SOFTMAX, sb_softmax_gradient, SOFTMAX, CLASSES, CLASSES,                                  \
    SB_BOUNDED | SB_READS_RESPONSE | SB_FEW_REGISTERS)                                           \
  X(SB_SQUARED_LOG, sb_squared_log_gradient, NONE, TARGETS, LOG1P, SB_SMALL_HESSIAN)             \
  X(SB_PSEUDO_HUBER, sb_pseudo_huber_gradient, NONE, TARGETS, FROM_MEDIAN, SB_SMALL_HESSIAN)     \
  X(SB_ABSOLUTE, sb_quantile_gradient, NONE, TARGETS, QUANTILE, SB_QUANTILE_FLAGS)               \
  X(SB_QUANTILE, sb_quantile_gradient, NONE, ALPHAS, QUANTILE, SB_QUANTILE_FLAGS)                \
  X(SB_EXPECTILE, sb_expectile_gradient, NONE, ALPHAS, FROM_MEAN, 0)                             \
  X(SB_GAMMA, sb_gamma_gradient, LOG, TARGETS, MEAN, SB_SMALL_HESSIAN | SB_TWEEDIE_FAMILY)       \
  X(SB_TWEEDIE, sb_tweedie_gradient, LOG, TARGETS, MEAN, SB_SMALL_HESSIAN | SB_TWEEDIE_FAMILY)   \
  X(SB_POISSON, sb_poisson_gradient, LOG, TARGETS, MEAN, SB_SMALL_HESSIAN | SB_TWEEDIE_FAMILY)   \
  X(SB_HINGE, sb_hinge_gradient, STEP, TARGETS, MEAN, SB_BOUNDED)                                \
  X(SB_AFT, sb_aft_gradient, LOG, SINGLE, FROM_LOG, SB_BOUNDED)                                  \
  X(SB_COX, sb_read_gpair, LOG, SINGLE, ZERO, SB_BOUNDED | SB_ALL_ROWS_LOSS)                     \
  X(SB_RANK_PAIRWISE, sb_read_gpair, NONE, SINGLE, ZERO, SB_RANK_FLAGS)                          \
  X(SB_RANK_NDCG, sb_read_gpair, NONE, SINGLE, ZERO, SB_RANK_FLAGS)                              \
  X(SB_RANK_MAP, sb_read_gpair, NONE, SINGLE, ZERO, SB_RANK_FLAGS)                               \
  X(SB_PRECOMPUTED, sb_read_gpair, NONE, SINGLE, ZERO, 0)
// clang-format on

#define SB_TABLE_ID(id, ...) id,
typedef enum : int32_t { SB_LOSSES(SB_TABLE_ID) SB_LOSS_COUNT } sb_loss;

typedef struct {
  sb_link link;
  sb_output_rule outputs;
  sb_base_score_rule base_score;
  int flags;
} sb_loss_info;

// Comparisons, because device code cannot index a host array.
SB_MATH sb_loss_info sb_get_loss_info(sb_loss loss) {
  sb_loss_info info = {};
#define SB_LOSS_INFO(id, gradient, link, outputs, base_score, flags)                              \
  const sb_loss_info id##_info = {SB_LINK_##link, SB_OUT_##outputs, SB_INIT_##base_score, flags}; \
  if (loss == (id)) info = id##_info;
  SB_LOSSES(SB_LOSS_INFO)
  return info;
}

SB_MATH bool sb_has_flag(sb_loss loss, int flag) { return sb_get_loss_info(loss).flags & flag; }
SB_MATH bool sb_has_link(sb_loss loss, sb_link link) { return sb_get_loss_info(loss).link == link; }
SB_MATH bool sb_is_multiclass(sb_loss loss) { return sb_has_link(loss, SB_LINK_SOFTMAX); }
SB_MATH bool sb_is_quantile(sb_loss loss) { return sb_has_flag(loss, SB_QUANTILE_LEAF); }
SB_MATH bool sb_needs_all_rows(sb_loss loss) { return sb_has_flag(loss, SB_ALL_ROWS_LOSS); }

// The loss of one output.
typedef struct {
  sb_loss loss;
  sb_aft_kind distribution;             // SB_AFT_NORMAL unless `loss` is SB_AFT
  int32_t label_column, second_column;  // the columns of sb_loss_row's `label` and `label2`
  double parameter;              // alpha, slope, variance power, sigma, or Poisson's max_delta_step
  double floor;                  // a lower bound, described at the gradient functions that read it
  double scale, positive_scale;  // multiply the gradient pair; the second if the label is 1
  double min_magnitude;          // see sb_log_magnitude()
  double damping_threshold, damping;  // see sb_damp_gpair()
  double min_hessian_factor;          // multiplies min_child_weight
} sb_loss_params;

SB_MATH void sb_softmax(int n_outputs, int n, const double *margin, double *response,
                        int64_t stride) {
  double max_margin[SB_BLOCK];
  double total[SB_BLOCK];
  for (int i = 0; i < n; i++) {
    max_margin[i] = margin[i];
    total[i] = 0;
  }
  for (int k = 1; k < n_outputs; k++) {
    SB_SIMD for (int i = 0; i < n; i++)
      max_margin[i] = sb_max(max_margin[i], margin[k * stride + i]);
  }
  for (int k = 0; k < n_outputs; k++) {
    SB_SIMD for (int i = 0; i < n; i++) {
      double odds = sb_exp(margin[k * stride + i] - max_margin[i]);
      response[k * stride + i] = odds;
      total[i] += odds;
    }
  }
  for (int k = 0; k < n_outputs; k++) {
    SB_SIMD for (int i = 0; i < n; i++)
      response[k * stride + i] /= total[i];
  }
}

// One step of insertion sort: inserts each row's last response into the sorted ones before it.
SB_MATH void sb_insert_response(int n_outputs, int n, double *response, int64_t stride) {
  for (double *high = response + (n_outputs - 1) * stride; high > response; high -= stride) {
    double *low = high - stride;
    SB_SIMD for (int i = 0; i < n; i++) {
      double a = low[i];
      double b = high[i];
      low[i] = sb_min(a, b);
      high[i] = sb_max(a, b);
    }
  }
}

SB_MATH void sb_invert_link(sb_link link, int n, const double *m, double *p) {
  if (link == SB_LINK_LOGIT) {  // NOLINT(bugprone-branch-clone): it cannot see past a pragma
    SB_SIMD for (int i = 0; i < n; i++)
      p[i] = sb_sigmoid(m[i]);
  } else if (link == SB_LINK_LOG) {
    SB_SIMD for (int i = 0; i < n; i++)
      p[i] = sb_exp(m[i]);
  } else if (link == SB_LINK_STEP) {
    SB_SIMD for (int i = 0; i < n; i++)
      p[i] = m[i] > 0 ? 1.0 : 0.0;
  } else {
    SB_SIMD for (int i = 0; i < n; i++)
      p[i] = m[i];
  }
}

// The responses of n <= SB_BLOCK rows. Output k of row i is at [k * stride + i] in both arrays,
// which may be the same array.
SB_MATH void sb_transform_margins(sb_loss loss, int n_outputs, int n, const double *margin,
                                  double *response, int64_t stride) {
  const sb_loss_info info = sb_get_loss_info(loss);
  if (info.link == SB_LINK_SOFTMAX) {
    sb_softmax(n_outputs, n, margin, response, stride);
    return;
  }
  for (int k = 0; k < n_outputs; k++) {
    sb_invert_link(info.link, n, margin + k * stride, response + k * stride);
    if (info.outputs == SB_OUT_ALPHAS) sb_insert_response(k + 1, n, response, stride);
  }
}

// The input of a gradient function: one row, and the output whose gradient pair is requested.
typedef struct {
  const double *margins;  // of all outputs: output k is at [k * stride]
  int64_t stride;
  int32_t output;
  sb_aft_kind distribution;  // a compile-time constant in the loops of sb_compute_gpairs()
  double margin, response;   // of `output`; `response` is valid only with SB_READS_RESPONSE
  double label, label2;      // `label2` is AFT's upper bound, or a precomputed hessian
} sb_loss_row;

typedef struct {
  double g, h;
} sb_gpair;

SB_MATH sb_gpair sb_make_gpair(double g, double h) {
  sb_gpair pair = {g, h};
  return pair;
}

// On a loss's linear tail the hessian vanishes and the gradient does not, so Newton's step is
// unbounded and `min_child_weight` forbids every split. A hessian under `damping_threshold` * |g|
// is replaced by `damping` * |g|, which does not move the minimum.
SB_MATH sb_gpair sb_damp_gpair(const sb_loss_params *params, double g, double h) {
  return sb_make_gpair(g, fabs(g) * params->damping_threshold > h ? fabs(g) * params->damping : h);
}

SB_MATH sb_gpair sb_squared_error_gradient(const sb_loss_params *, sb_loss_row row) {
  return sb_make_gpair(row.margin - row.label, 1);
}

SB_MATH sb_gpair sb_logistic_gradient(const sb_loss_params *params, sb_loss_row row) {
  double p = sb_sigmoid(row.margin);
  return sb_damp_gpair(params, p - row.label, p * (1.0 - p));
}

SB_MATH sb_gpair sb_softmax_gradient(const sb_loss_params *params, sb_loss_row row) {
  double p = row.response;
  return sb_damp_gpair(params, p - (row.label == row.output ? 1.0 : 0.0), 2.0 * p * (1.0 - p));
}

// The hessian is Gauss-Newton's, raised so that no step takes a row past its label. Where
// 1 + margin is under `floor`, near the log's singularity, a parabola continues the loss.
SB_MATH sb_gpair sb_squared_log_gradient(const sb_loss_params *params, sb_loss_row row) {
  double u = sb_max(1 + row.margin, params->floor);
  double error = sb_log(u / (1 + row.label));
  double h = (1 + sb_max(error, 0)) / (u * u);
  return sb_make_gpair(error / u + h * (1 + row.margin - u), h);
}

// The true hessian vanishes for large errors, where Newton's method diverges. So h is at least
// `floor` times the curvature of the quadratic majorizer, whose steps never overshoot.
SB_MATH sb_gpair sb_pseudo_huber_gradient(const sb_loss_params *params, sb_loss_row row) {
  double error = row.margin - row.label;
  double bound = params->parameter / sqrt(params->parameter * params->parameter + error * error);
  return sb_make_gpair(error * bound, bound * sb_max(bound * bound, params->floor));
}

// The absolute error is twice this loss at alpha = 0.5. Trees take their leaf values from the
// residuals. With `floor` > 0 (linear booster), the loss is smoothed for |error| < `floor`, and h
// is the curvature of the quadratic majorizer, which gives steps on the scale of the labels.
SB_MATH sb_gpair sb_quantile_gradient(const sb_loss_params *params, sb_loss_row row) {
  double error = row.margin - row.label;
  double h = 0.5 / sb_max(fabs(error), sb_max(params->floor, 1e-300));
  double half_sign = error >= 0 ? 0.5 : -0.5;
  double g = 0.5 - params->parameter + (params->floor > 0 ? error * h : half_sign);
  // If rows with error = 0 had the gradient of those with error > 0, no split could separate them.
  return params->floor > 0 ? sb_make_gpair(g, h) : sb_make_gpair(error == 0 ? 0 : g, 1);
}

SB_MATH sb_gpair sb_expectile_gradient(const sb_loss_params *params, sb_loss_row row) {
  double h = row.margin >= row.label ? 1 - params->parameter : params->parameter;
  return sb_make_gpair(h * (row.margin - row.label), h);
}

SB_MATH sb_gpair sb_gamma_gradient(const sb_loss_params *params, sb_loss_row row) {
  double ratio = row.label * sb_exp(-row.margin);
  return sb_damp_gpair(params, 1 - ratio, ratio);
}

SB_MATH sb_gpair sb_tweedie_gradient(const sb_loss_params *params, sb_loss_row row) {
  double power = params->parameter;
  double observed = row.label * sb_exp((1 - power) * row.margin);
  double fitted = sb_exp((2 - power) * row.margin);
  return sb_damp_gpair(params, fitted - observed, (2 - power) * fitted - (1 - power) * observed);
}

SB_MATH sb_gpair sb_poisson_gradient(const sb_loss_params *params, sb_loss_row row) {
  double h = sb_exp(row.margin + params->parameter);
  return sb_damp_gpair(params, sb_exp(row.margin) - row.label, h);
}

// The hessian is 1, as in XGBoost, up to a loss of 4. Beyond that, the step is loss / 4.
SB_MATH sb_gpair sb_hinge_gradient(const sb_loss_params *, sb_loss_row row) {
  double loss = 1 - row.margin * (2 * row.label - 1);
  double is_active = loss > 0 ? 1.0 : 0.0;
  return sb_make_gpair(is_active * (1 - 2 * row.label), is_active * 4 / sb_max(loss, 4));
}

// In a nearly linear tail the hessian is raised, so that a step is at most 4 * max(sigma, 1).
SB_MATH sb_gpair sb_aft_gradient(const sb_loss_params *params, sb_loss_row row) {
  double sigma = params->parameter;
  sb_aft_row aft = sb_eval_aft_row(row.distribution, sigma, row.margin, row.label, row.label2, 100);
  return sb_make_gpair(aft.g, sb_max(aft.h, fabs(aft.g) / (4 * sb_max(sigma, 1))));
}

// Precomputed gradient pairs are stored as two label columns.
SB_MATH sb_gpair sb_read_gpair(const sb_loss_params *, sb_loss_row row) {
  return sb_make_gpair(row.label, row.label2);
}

// Consecutive rows. `responses` is readable memory with the layout of `margins`, and holds their
// sb_transform_margins() if the loss has SB_READS_RESPONSE.
typedef struct {
  const double *margins, *responses, *labels;
  int64_t margin_stride, label_stride;
} sb_loss_block;

// The unweighted gradient pairs of n <= SB_BLOCK rows for one output. `g` may be that output's
// responses. Each loss gets a branch-free loop, which vectorizes; the loops of losses that lack
// one of the constant `required_flags` are not compiled.
SB_MATH void sb_compute_gpairs(const sb_loss_params params, int required_flags, sb_loss_block block,
                               int output, int n, double *g, double *h) {
  const int64_t stride = block.margin_stride;
  const double *m = block.margins + output * stride;
  const double *p = block.responses + output * stride;
  const double *y = block.labels + params.label_column * block.label_stride;
  const double *y2 = block.labels + params.second_column * block.label_stride;
#define SB_GPAIR_LOOP(id, gradient, kind)                                                          \
  if ((sb_get_loss_info(id).flags & required_flags) == required_flags && !sb_needs_all_rows(id) && \
      params.loss == (id) && params.distribution == (kind)) {                                      \
    const double min_h = sb_has_flag(id, SB_SMALL_HESSIAN) ? 1e-200 : 1e-16;                       \
    SB_SIMD for (int i = 0; i < n; i++) {                                                          \
      sb_loss_row row = {block.margins + i, stride, output, kind, m[i], p[i], y[i], y2[i]};        \
      sb_gpair pair = gradient(&params, row);                                                      \
      double scale = y[i] == 1 ? params.positive_scale : params.scale;                             \
      g[i] = pair.g * scale;                                                                       \
      h[i] = sb_max(pair.h * scale, min_h);                                                        \
    }                                                                                              \
    return;                                                                                        \
  }
#define SB_LOSS_LOOP(id, gradient, ...) SB_GPAIR_LOOP(id, gradient, SB_AFT_NORMAL)
  SB_LOSSES(SB_LOSS_LOOP)
  SB_GPAIR_LOOP(SB_AFT, sb_aft_gradient, SB_AFT_LOGISTIC)
  SB_GPAIR_LOOP(SB_AFT, sb_aft_gradient, SB_AFT_EXTREME)
}
