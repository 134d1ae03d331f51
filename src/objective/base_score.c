// Estimates intercepts and loss constants. Intercepts that are a link of the mean match XGBoost 3.
#include "objective/base_score.h"

#include "common/weight_stats.h"

// Keeps the margin of a class that never occurs finite.
constexpr double MIN_FREQUENCY = 1e-6;

constexpr int SAMPLE_ROWS = 16384;
constexpr int NEWTON_STEPS = 25;

typedef struct {
  sb_context *ctx;
  const sb_params *params;
  const double *labels, *weight;
  int64_t n_rows;
  sb_weight_stats weights;
} label_data;

static label_data view_labels(sb_context *ctx, const sb_params *params, const sb_dataset *dataset) {
  int64_t n = dataset->matrix.n_rows;
  const double *weight = dataset->weight;
  return (label_data){ctx, params, dataset->label, weight, n, sb_get_weight_stats(weight, n)};
}

static sb_status estimate_class_intercepts(const label_data *data, double *intercept) {
  int32_t n_classes = data->params->n_outputs;
  sb_sum *sums = SB_ZEROS(data->ctx, sb_sum, n_classes);
  SB_TRY(data->ctx->status);
  sb_sum_scale scale = sb_get_sum_scale(data->weights.max, sb_get_term_bits(data->n_rows));
  for (int64_t i = 0; i < data->n_rows; i++)
    sb_sum_add(&sums[(int32_t)data->labels[i]], data->weight ? data->weight[i] : 1.0, scale);
  double mean = 0;
  for (int32_t k = 0; k < n_classes; k++) {
    intercept[k] = sb_log(sb_sum_to_double(sums[k], scale) / data->weights.total + MIN_FREQUENCY);
    mean += intercept[k] / n_classes;
  }
  for (int32_t k = 0; k < n_classes; k++) intercept[k] -= mean;
  return SB_OK;
}

// The weights include scale_pos_weight.
static double compute_mean_label(const label_data *data, const sb_loss_params *loss) {
  int64_t n = data->n_rows;
  const double *label = data->labels + loss->label_column * n;
  double pos_weight = data->params->scale_pos_weight;
  if (pos_weight == 1) return sb_weighted_sum(label, data->weight, n) / data->weights.total;
  double *weight = SB_NEW(data->ctx, double, n);
  if (!weight) return 0;
  for (int64_t i = 0; i < n; i++)
    weight[i] = (data->weight ? data->weight[i] : 1) * (label[i] == 1 ? pos_weight : 1);
  double mean = sb_weighted_sum(label, weight, n) / sb_weighted_sum(weight, nullptr, n);
  sb_free(data->ctx, weight);
  return mean;
}

// Weighted means over a systematic sample of the rows with positive weight, at a constant margin.
typedef struct {
  double g, h;
  double distance;   // |label - margin|
  double log_label;  // see compute_log_label()
  double in_tail;    // distance > sb_loss_params.parameter
  double positive;   // label > 0
} sample_means;

// log(1 + label) for the squared log, log(time) for AFT, log(label) under a log link; else 0.
static double compute_log_label(sb_loss loss, double label, double upper_bound) {
  if (loss == SB_SQUARED_LOG) return sb_log1p(label);
  if (loss == SB_AFT && upper_bound < INFINITY) return sb_log(upper_bound);
  return sb_has_link(loss, SB_LINK_LOG) && label > 0 ? sb_log(sb_max(label, 1e-300)) : 0;
}

// One row's gradient pair if all its outputs have `margin`.
static sb_gpair compute_gpair(const sb_loss_params *loss, double margin, double y, double y2) {
#define SB_LOSS_GRADIENT(id, gradient, ...) gradient,
  static sb_gpair (*const gradients[])(const sb_loss_params *,
                                       sb_loss_row) = {SB_LOSSES(SB_LOSS_GRADIENT)};
  sb_loss_row row = {&margin, 0, 0, loss->distribution, margin, margin, y, y2};
  return gradients[loss->loss](loss, row);
}

static sample_means compute_means(const label_data *data, const sb_loss_params *loss,
                                  double margin) {
  sample_means sums = {};
  double total = 0;
  int64_t step = data->weights.n_positive / SAMPLE_ROWS + 1;
  for (int64_t i = 0, seen = 0; i < data->n_rows; i += data->weight ? 1 : step) {
    double weight = data->weight ? data->weight[i] / data->weights.max : 1;
    if (data->weight && (data->weight[i] == 0 || seen++ % step != 0)) continue;
    double y = data->labels[loss->label_column * data->n_rows + i];
    double y2 = data->labels[loss->second_column * data->n_rows + i];
    sb_gpair pair = compute_gpair(loss, margin, y, y2);
    sums.g += weight * pair.g;
    sums.h += weight * pair.h;
    sums.distance += weight * fabs(y - margin);
    sums.in_tail += fabs(y - margin) > loss->parameter ? weight : 0;
    sums.log_label += weight * compute_log_label(loss->loss, y, y2);
    sums.positive += y > 0 ? weight : 0;
    total += weight;
  }
  return (sample_means){sums.g / total,         sums.h / total,       sums.distance / total,
                        sums.log_label / total, sums.in_tail / total, sums.positive / total};
}

static double run_newton(const label_data *data, const sb_loss_params *loss, double margin) {
  bool has_log_link = sb_has_link(loss->loss, SB_LINK_LOG);
  for (int step = 0; step < NEWTON_STEPS; step++) {
    sample_means means = compute_means(data, loss, margin);
    double unit = has_log_link ? 1 : means.distance;
    if (!(means.h > 0) || fabs(means.g) <= 1e-6 * means.h * unit) break;
    margin -= has_log_link ? sb_clamp(means.g / means.h, -1, 1) : means.g / means.h;
  }
  return margin;
}

// `epsilon` replaces a response on the boundary of the link's domain.
static double apply_link(sb_loss loss, double response, double epsilon) {
  if (sb_has_link(loss, SB_LINK_LOGIT))
    return sb_log(sb_max(response, epsilon) / sb_max(1 - response, epsilon));
  if (!sb_has_link(loss, SB_LINK_LOG)) return response;
  return sb_log(response > 0 ? sb_max(response, 1e-300) : epsilon);
}

static double get_quantile(const label_data *data, const sb_loss_params *loss, double probability) {
  return sb_weighted_quantile(data->ctx, data->labels + loss->label_column * data->n_rows,
                              data->weight, data->n_rows, data->weights.max, probability);
}

static double estimate_intercept(const label_data *data, const sb_loss_params *loss) {
  switch (sb_get_loss_info(loss->loss).base_score) {
    case SB_INIT_MEAN:
      // The step link has no inverse, so this is the mean of the labels coded as -1 and 1.
      if (sb_has_link(loss->loss, SB_LINK_STEP)) return 2 * compute_mean_label(data, loss) - 1;
      return apply_link(loss->loss, compute_mean_label(data, loss), MIN_FREQUENCY);
    case SB_INIT_LOG1P:
      return sb_exp(compute_means(data, loss, 0).log_label) - 1;
    case SB_INIT_QUANTILE:
      return get_quantile(data, loss, loss->parameter);
    case SB_INIT_FROM_MEAN:
      return run_newton(data, loss, compute_mean_label(data, loss));
    case SB_INIT_FROM_MEDIAN:
      return run_newton(data, loss, get_quantile(data, loss, 0.5));
    case SB_INIT_FROM_LOG:
      return run_newton(data, loss, compute_means(data, loss, 0).log_label);
    default:
      return 0;
  }
}

// Trees also bound their leaves (tree/leaf_safeguard.h), so they damp only hessians whose sum over
// all rows would barely reach `min_child_weight`. The linear booster has no other bound on a step.
static void set_damping(const label_data *data, sb_loss_params *loss) {
  if (data->params->linear) {
    loss->damping_threshold = sb_has_link(loss->loss, SB_LINK_LOG) ? 1.0 / 4 : 1.0 / 32;
    loss->damping = 1.0 / 4;
    return;
  }
  loss->damping_threshold = sb_min(8 / data->weights.total, 1.0 / 64);
  // A Poisson leaf rises by the log of its damped Newton step, which must therefore be larger.
  bool is_count = loss->loss == SB_POISSON || loss->loss == SB_TWEEDIE;
  loss->damping = sb_max(loss->damping_threshold, is_count ? 1.0 / 256 : 1.0 / 16);
}

static sb_loss_params make_loss_params(const label_data *data, int32_t n_labels, int32_t output) {
  const sb_params *params = data->params;
  sb_loss id = params->loss;
  bool is_bounded = sb_has_flag(id, SB_BOUNDED) && !params->custom;
  int32_t column = n_labels > 1 && id != SB_AFT ? output : 0;
  sb_loss_params loss = {.loss = id,
                         .distribution = id == SB_AFT ? params->distribution : SB_AFT_NORMAL,
                         .label_column = column,
                         .second_column = id == SB_AFT ? 1 : column,
                         .parameter = params->loss_parameters[output],
                         .floor = id == SB_PSEUDO_HUBER ? 1 : 0,
                         .scale = id == SB_ABSOLUTE ? 2 : 1,
                         .min_hessian_factor = 1,
                         .min_magnitude = is_bounded ? 1.0 / 1024 : 0};
  set_damping(data, &loss);
  if (id != SB_SQUARED_LOG) return loss;
  loss.floor = 0.5;
  for (int64_t i = 0; i < data->n_rows; i++) {
    if (data->weight && data->weight[i] == 0) continue;
    loss.floor = sb_min(loss.floor, (1 + data->labels[column * data->n_rows + i]) / 2);
  }
  return loss;
}

// Half the interquartile range: an error scale that is robust to outliers. It may be zero.
static double get_half_iqr(const label_data *data, const sb_loss_params *loss) {
  return (get_quantile(data, loss, 0.75) - get_quantile(data, loss, 0.25)) / 2;
}

// The Poisson and Tweedie hessians shrink with the unit of the labels. This scale raises that of a
// typical positive label to 1/4, unless weights such as exposures already do. It is 1 for counts.
static double compute_count_scale(const label_data *data, const sb_loss_params *loss) {
  sample_means means = compute_means(data, loss, 0);
  if (means.positive == 0) return 1;
  double exponent = loss->loss == SB_POISSON ? 1 : 2 - loss->parameter;
  double mean_weight = data->weights.total / (double)data->weights.n_positive;
  double hessian = sb_exp(exponent * means.log_label / means.positive) * sb_max(mean_weight, 1);
  return sb_clamp(0.25 / hessian, 1, 1e100);
}

// Where the quartiles of the labels differ by orders of magnitude, the largest labels have too
// little pseudo-Huber hessian to be split from their neighbours. This lowers `min_child_weight`
// until 4% of the rows, or 16, reach its default at the 95% quantile. Elsewhere a heavy tail is
// more likely noise, and leaves of a few outliers would raise the held-out error.
static double compute_tail_factor(const label_data *data, const sb_loss_params *loss,
                                  double intercept) {
  double lower_quartile = get_quantile(data, loss, 0.25);
  if (lower_quartile <= 0 || get_quantile(data, loss, 0.75) < 32 * lower_quartile) return 1;
  double distance = get_quantile(data, loss, 0.95) - intercept;
  double tail_weight = sb_max(data->weights.total / 25, 16);
  return sb_min(tail_weight * loss->scale * compute_gpair(loss, distance, 0, 0).h, 1);
}

// Large labels give the squared-log and pseudo-Huber losses hessians so small that `lambda` and
// `min_child_weight` would prevent all splits. So for trees those losses are scaled up until the
// hessian at the intercept is of order 1. Pseudo-Huber's `floor` rises towards 1 (the majorizer's
// curvature) as its errors exceed its slope.
static void fit_scale(const label_data *data, double intercept, sb_loss_params *loss) {
  bool linear = data->params->linear;
  if (sb_is_quantile(loss->loss) && linear) {
    double distance = compute_means(data, loss, intercept).distance;
    double half_iqr = get_half_iqr(data, loss);
    if (half_iqr > 0) distance = sb_min(distance, 16 * half_iqr);
    loss->floor = sb_max(0.01 * distance, 1e-100);
  } else if (loss->loss == SB_SQUARED_LOG && !linear) {
    double unit = sb_max(1 + intercept, (1 + get_quantile(data, loss, 0.95)) / 4);
    loss->scale = sb_max(unit * unit, 1);
  } else if ((loss->loss == SB_POISSON || loss->loss == SB_TWEEDIE) && !linear) {
    loss->scale = compute_count_scale(data, loss);
  } else if (loss->loss == SB_PSEUDO_HUBER) {
    sample_means means = compute_means(data, loss, intercept);
    double half_iqr = get_half_iqr(data, loss);
    double h = sb_min(means.h, 8 * compute_gpair(loss, half_iqr, 0, 0).h);
    // If most labels are equal, the scale comes from the others.
    if (half_iqr == 0 && means.in_tail > 0)
      h = sb_min(h, compute_gpair(loss, means.distance / means.in_tail, 0, 0).h);
    loss->scale = linear ? 1 : sb_max(0.5 / h, 1);
    loss->floor = sb_clamp(1 - 2 * h, sb_min(data->params->eta, 1), 1);
    if (!linear && !data->params->custom)
      loss->min_hessian_factor = compute_tail_factor(data, loss, intercept);
  }
  loss->positive_scale = loss->scale * data->params->scale_pos_weight;
}

sb_status sb_fit_constants(sb_context *ctx, const sb_params *params, const sb_dataset *dataset,
                           double *intercept, sb_loss_params *loss_params) {
  label_data data = view_labels(ctx, params, dataset);
  const double *score = params->base_score;
  bool by_class = sb_get_loss_info(params->loss).base_score == SB_INIT_CLASSES;
  if (by_class && !score) SB_TRY(estimate_class_intercepts(&data, intercept));
  for (int32_t k = 0; k < params->n_outputs; k++) {
    loss_params[k] = make_loss_params(&data, dataset->n_labels, k);
    if (score) {
      intercept[k] =
          params->base_score_is_margin ? score[k] : apply_link(params->loss, score[k], 1e-300);
    } else if (!by_class) {
      intercept[k] = estimate_intercept(&data, &loss_params[k]);
    }
    fit_scale(&data, intercept[k], &loss_params[k]);
    SB_TRY(sb_poll(ctx));
  }
  return SB_OK;
}

sb_status sb_fit_initial_bias(sb_context *ctx, const sb_params *params, const sb_dataset *dataset,
                              const double *margins, double *bias, int64_t stride) {
  label_data data = view_labels(ctx, params, dataset);
  int64_t n = data.n_rows;
  sb_params no_base_score = *params;
  no_base_score.base_score = nullptr;
  double *intercept = SB_NEW(ctx, double, params->n_outputs);
  sb_loss_params *loss_params = SB_NEW(ctx, sb_loss_params, params->n_outputs);
  SB_TRY(ctx->status);
  SB_TRY(sb_fit_constants(ctx, &no_base_score, dataset, intercept, loss_params));
  bool has_unit = sb_has_link(params->loss, SB_LINK_NONE) && !sb_needs_all_rows(params->loss);
  for (int32_t k = 0; k < params->n_outputs; k++) {
    double q50 = sb_weighted_quantile(ctx, margins + k * n, data.weight, n, data.weights.max, 0.5);
    double distance = intercept[k] - q50;
    double tolerance = has_unit ? 16 * get_half_iqr(&data, &loss_params[k]) : 4;
    bias[k * stride] = fabs(distance) > tolerance ? distance : 0;
  }
  return ctx->status;
}
