// Computes the metric values of the evaluation log from the margins.
#include "metric/evaluator.h"

// Never SB_AREA: that is resolved by the objective.
static sb_metric_kind get_kind(const sb_params *params, sb_metric metric) {
#define SB_METRIC_KIND(id, name, kind, term) kind,
  static const sb_metric_kind kinds[] = {SB_METRICS(SB_METRIC_KIND)};
  if (kinds[metric] != SB_AREA) return kinds[metric];
  return sb_has_flag(params->loss, SB_LAMBDARANK) ? SB_QUERY : SB_CURVE;
}

static bool is_pointwise(sb_metric_kind kind) {
  return kind == SB_MEAN || kind == SB_ROOT_MEAN || kind == SB_CLASS_MEAN;
}

bool sb_eval_needs_order(const sb_eval_config *config, const sb_params *params) {
  for (int32_t m = 0; config->n_sets > 0 && m < config->n_metrics; m++) {
    sb_metric_kind kind = get_kind(params, config->metrics[m].metric);
    if (kind == SB_RISK_SET || kind == SB_QUERY) return true;
  }
  return false;
}

static int64_t get_max_rows(const sb_eval_config *config, const sb_dataset *datasets) {
  int64_t n_rows = 0;
  for (int32_t s = 0; s < config->n_sets; s++)
    n_rows = sb_max_i64(n_rows, datasets[config->sets[s].dataset].matrix.n_rows);
  return n_rows;
}

static int32_t count_scratch_columns(sb_metric_kind kind, sb_metric metric) {
  if (kind == SB_CURVE) return SB_CURVE_COLUMNS - (metric != SB_AMS);
  return kind == SB_RISK_SET ? SB_COX_COLUMNS : kind == SB_QUERY ? 2 : 1;
}

int64_t sb_get_evaluator_bytes(const sb_eval_config *config, const sb_params *params,
                               const sb_dataset *datasets, sb_scratch_size *scratch) {
  int64_t n_rows = get_max_rows(config, datasets);
  int64_t bytes = 8 * n_rows * params->n_outputs;
  for (int32_t m = 0; n_rows > 0 && m < config->n_metrics; m++) {
    sb_metric metric = config->metrics[m].metric;
    sb_metric_kind kind = get_kind(params, metric);
    sb_require_scratch(scratch, n_rows, count_scratch_columns(kind, metric), !is_pointwise(kind));
  }
  bool needs_order = sb_eval_needs_order(config, params);
  for (const sb_eval_set *set = config->sets; set < config->sets + config->n_sets; set++) {
    if (set->dataset != 0)
      bytes += sb_get_row_info_bytes(&datasets[set->dataset], needs_order, scratch);
  }
  return bytes;
}

int64_t sb_get_shared_bytes(const sb_eval_config *config, const sb_dataset *datasets,
                            int32_t n_datasets) {
  int64_t n = 0;
  for (const sb_dataset *d = datasets; d < datasets + n_datasets; d++)
    n += d->matrix.n_rows * (d->n_labels + (d->weight != nullptr));
  for (int32_t s = 0; s < config->n_sets; s++)
    n += config->sets[s].weight ? datasets->matrix.n_rows : 0;
  return n * (int64_t)sizeof(double);
}

sb_status sb_evaluator_open(sb_evaluator *evaluator, const sb_dataset *datasets) {
  const sb_objective_state *objective = evaluator->objective;
  const sb_eval_config *config = evaluator->config;
  const sb_arrays *arrays = objective->arrays;
  evaluator->rows = SB_NEW(arrays->ctx, sb_row_info, config->n_sets);
  int64_t n_responses = get_max_rows(config, datasets) * objective->params->n_outputs;
  evaluator->response = SB_NEW_ARRAY(arrays, double, n_responses);
  SB_TRY(arrays->ctx->status);
  for (int32_t s = 0; s < config->n_sets; s++) {
    sb_eval_set set = config->sets[s];
    const sb_dataset *data = &datasets[set.dataset];
    sb_row_info *rows = &evaluator->rows[s];
    *rows = *objective->rows;
    if (set.dataset == 0 && !set.weight) continue;
    SB_TRY(sb_row_info_open(arrays, data, set.weight ? set.weight : data->weight,
                            set.dataset == 0 ? objective->rows : nullptr,
                            sb_eval_needs_order(config, objective->params), rows));
    rows->dataset = set.dataset;
  }
  return SB_OK;
}

static sb_metric_args transform_margins(const sb_evaluator *evaluator, const sb_row_info *rows) {
  const sb_objective_state *objective = evaluator->objective;
  sb_metric_args args = {.loss = objective->params->loss,
                         .n_outputs = objective->params->n_outputs,
                         .n_rows = rows->n_rows,
                         .loss_params = objective->loss_params,
                         .margin = sb_get_margins(objective->arrays, rows->dataset),
                         .label = rows->label,
                         .weight = rows->weight,
                         .response = evaluator->response,
                         .terms = objective->arrays->scratch[0]};
  SB_RUN_ITEMS(objective->arrays, sb_transform_rows, &args, rows->n_rows,
               rows->n_rows * args.n_outputs);
  return args;
}

void sb_compute_metric_terms(const sb_evaluator *evaluator, int32_t set, sb_metric_spec spec) {
  sb_metric_args args = transform_margins(evaluator, &evaluator->rows[set]);
  args.spec = spec;
  SB_RUN_ROWS(evaluator->objective->arrays, sb_evaluate_rows, &args, args.n_rows);
}

static double compute_mean(const sb_params *params, const sb_row_info *rows, sb_metric_kind kind,
                           double sum) {
  double mean = sum / rows->weight_stats.total;
  if (!sb_is_multiclass(params->loss)) mean /= params->n_outputs;
  return kind == SB_ROOT_MEAN ? sqrt(mean) : mean;
}

// `sorted` means that arrays->order already sorts the responses within each query.
static double compute_query_mean(const sb_objective_state *objective, const sb_row_info *rows,
                                 const sb_metric_args *args, bool sorted) {
  const sb_arrays *arrays = objective->arrays;
  int32_t n = rows->groups.n;
  sb_query_args queries = {.spec = args->spec,
                           .exp_gain = objective->params->rank.exp_gain,
                           .groups = rows->groups,
                           .response = args->response,
                           .label = rows->label,
                           .weight = rows->weight,
                           .discount = rows->discount,
                           .order = arrays->order,
                           .by_label = rows->by_label,
                           .ties = rows->ties,
                           .terms = arrays->scratch[0],
                           .weights = arrays->scratch[1]};
  sb_sort_args sort = {args->response, rows->n_rows, true, rows->groups, arrays->order};
  if (!sorted) sb_sort_rows(arrays, sort);
  SB_RUN_ITEMS(arrays, sb_evaluate_query, &queries, n, rows->n_rows);
  double weight = sb_sum_array(arrays, queries.weights, n);
  return weight > 0 ? sb_sum_array(arrays, queries.terms, n) / weight : NAN;
}

static void evaluate_set(const sb_evaluator *evaluator, int32_t set, double *values) {
  const sb_objective_state *objective = evaluator->objective;
  const sb_params *params = objective->params;
  const sb_arrays *arrays = objective->arrays;
  const sb_row_info *rows = &evaluator->rows[set];
  sb_metric_args args = {};
  bool sorted = false;
  for (int32_t m = 0; m < evaluator->config->n_metrics; m++) {
    sb_metric_kind kind = get_kind(params, evaluator->config->metrics[m].metric);
    if (is_pointwise(kind) && evaluator->sum_terms) {
      values[m] = compute_mean(params, rows, kind, evaluator->sum_terms(evaluator->owner, set, m));
      continue;
    }
    if (args.n_rows == 0) args = transform_margins(evaluator, rows);
    args.spec = evaluator->config->metrics[m];
    if (kind == SB_QUERY) {
      values[m] = compute_query_mean(objective, rows, &args, sorted);
    } else if (kind == SB_RISK_SET) {
      values[m] = sb_evaluate_cox(arrays, rows);
    } else if (kind == SB_CURVE) {
      values[m] = sb_evaluate_curve(arrays, params, rows, args.response, args.spec);
    } else {
      SB_RUN_ROWS(arrays, sb_evaluate_rows, &args, args.n_rows);
      values[m] = compute_mean(params, rows, kind, sb_sum_array(arrays, args.terms, args.n_rows));
    }
    sorted = kind == SB_QUERY;
  }
}

sb_status sb_evaluate(const sb_evaluator *evaluator, double *values) {
  const sb_eval_config *config = evaluator->config;
  for (int32_t s = 0; s < config->n_sets; s++, values += config->n_metrics + config->n_custom)
    evaluate_set(evaluator, s, values);
  return evaluator->objective->arrays->ctx->status;
}

sb_status sb_fetch_responses(const sb_evaluator *evaluator, int32_t set, double *responses) {
  const sb_arrays *arrays = evaluator->objective->arrays;
  sb_metric_args args = transform_margins(evaluator, &evaluator->rows[set]);
  // With a custom objective, a custom metric receives margins, as the objective does.
  sb_download(arrays, responses, evaluator->objective->params->custom ? args.margin : args.response,
              args.n_rows * args.n_outputs, sizeof *responses);
  return arrays->ctx->status;
}
