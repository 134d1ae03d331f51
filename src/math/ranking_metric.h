// The metrics of one query, whose documents are sorted by descending response. Each metric is its
// expectation over all orders of tied documents, computed from integer sums over a tie.
#pragma once

#include "math/auc.h"
#include "math/lambdarank.h"

typedef struct {
  sb_metric_spec spec;
  bool exp_gain;
  sb_row_groups groups;
  const double *response, *label, *weight, *discount;
  const uint32_t *order, *by_label;
  const sb_tie *ties;
  double *terms, *weights;  // by query; the weight is 0 where the metric is undefined
} sb_query_args;

// A run of documents with equal responses.
typedef struct {
  int64_t first, end;
  double gain_sum;
} sb_tied_run;

// The run that starts at `first`, among the n documents from position `begin`.
SB_MATH sb_tied_run sb_find_tied_run(const sb_query_args *args, bool exp_gain, int64_t begin,
                                     int64_t n, int64_t first) {
  const uint32_t *order = args->order + begin;
  sb_tied_run run = {first, first + 1, sb_label_gain(exp_gain, args->label[order[first]])};
  while (run.end < n && args->response[order[run.end]] == args->response[order[first]]) run.end++;
  if (run.end == first + 1) return run;
  double max_gain = sb_label_gain(exp_gain, args->label[args->by_label[begin]]);
  sb_sum_scale scale = sb_get_sum_scale(max_gain, sb_get_term_bits(n));
  sb_sum sum = {};
  for (int64_t i = first; i < run.end; i++)
    sb_sum_add(&sum, sb_label_gain(exp_gain, args->label[order[i]]), scale);
  run.gain_sum = sb_sum_to_double(sum, scale);
  return run;
}

// The expected sum of the gains at the first `top` ranks, times `discount` unless that is null.
SB_MATH double sb_sum_expected_gains(const sb_query_args *args, bool exp_gain,
                                     const double *discount, int64_t begin, int64_t n,
                                     int64_t top) {
  double sum = 0;
  for (int64_t i = 0; i < top;) {
    sb_tied_run run = sb_find_tied_run(args, exp_gain, begin, n, i);
    double mean_gain = run.gain_sum / (double)(run.end - run.first);
    for (; i < sb_min_i64(run.end, top); i++) sum += mean_gain * (discount ? discount[i] : 1.0);
  }
  return sum;
}

// Given a relevant document at one rank of a run, each earlier rank of that run holds one of the
// other relevant documents with probability `other_rate`.
SB_MATH double sb_calc_query_map(const sb_query_args *args, int64_t begin, int64_t n, int64_t top) {
  if (args->label[args->by_label[begin]] == 0) return args->spec.empty_is_zero ? 0 : 1;
  double hits = 0;
  double sum = 0;
  for (int64_t i = 0; i < top;) {
    sb_tied_run run = sb_find_tied_run(args, false, begin, n, i);
    double size = (double)(run.end - run.first);
    double other_rate = (run.gain_sum - 1) / sb_max(size - 1, 1);
    for (; i < sb_min_i64(run.end, top); i++) {
      double expected_hits = hits + 1 + (double)(i - run.first) * other_rate;
      sum += run.gain_sum / size * expected_hits / (double)(i + 1);
    }
    hits += run.gain_sum;
  }
  int64_t relevant_count = args->ties[begin].last + 1 - begin;
  return sum / (double)sb_min_i64(relevant_count, top);
}

// The fraction of pairs with different labels that are concordant; a tie counts half. It scans the
// query once for each label but the lowest.
SB_MATH double sb_calc_query_auc(const sb_query_args *args, int64_t begin, int64_t end) {
  double concordant = 0;
  double n_pairs = 0;
  for (int64_t t = begin; args->ties[t].last + 1 < end; t = args->ties[t].last + 1) {
    double label = args->label[args->by_label[t]];
    n_pairs += (double)(args->ties[t].last + 1 - t) * (double)(end - 1 - args->ties[t].last);
    double n_ahead = 0;
    double n_same = 0;
    double n_lower = 0;
    for (int64_t i = begin; i < end; i++) {
      uint32_t row = args->order[i];
      n_same += args->label[row] == label ? 1 : 0;
      n_lower += args->label[row] < label ? 1 : 0;
      if (i + 1 < end && args->response[args->order[i + 1]] == args->response[row]) continue;
      concordant += n_lower * (n_ahead + n_same / 2);
      n_ahead += n_same;
      n_same = n_lower = 0;
    }
  }
  return n_pairs > 0 ? concordant / n_pairs : NAN;
}

SB_MATH double sb_calc_query_aucpr(const sb_query_args *args, const uint32_t *order, int64_t n) {
  double area = 0;
  double hits = 0;
  double positive = 0;
  for (int64_t i = 0, first = 0; i < n; i++) {
    positive += args->label[order[i]];
    if (i + 1 < n && args->response[order[i + 1]] == args->response[order[i]]) continue;
    double negative = (double)(i + 1 - first) - positive;
    area += sb_calc_pr_area(hits, (double)first - hits, positive, negative);
    hits += positive;
    positive = 0;
    first = i + 1;
  }
  return hits > 0 && hits < (double)n ? area / hits : NAN;
}

SB_MATH double sb_calc_query_metric(const sb_query_args *args, int64_t begin, int64_t n) {
  int64_t top = sb_min_i64(n, (int64_t)args->spec.parameter);
  switch (args->spec.metric) {
    case SB_NDCG: {
      double ideal =
          sb_dcg(args->exp_gain, args->label, args->by_label + begin, args->discount, top);
      if (ideal == 0) return args->spec.empty_is_zero ? 0 : 1;
      return sb_sum_expected_gains(args, args->exp_gain, args->discount, begin, n, top) / ideal;
    }
    case SB_MAP:
      return sb_calc_query_map(args, begin, n, top);
    case SB_AUC:
      return sb_calc_query_auc(args, begin, begin + n);
    case SB_AUCPR:
      return sb_calc_query_aucpr(args, args->order + begin, n);
    default:
      return sb_sum_expected_gains(args, false, nullptr, begin, n, top) / (double)top;
  }
}

SB_MATH void sb_evaluate_query(const sb_query_args *args, int64_t query) {
  int64_t begin = args->groups.start[query];
  double weight = args->weight ? args->weight[begin] : 1.0;
  double value =
      weight > 0 ? sb_calc_query_metric(args, begin, args->groups.start[query + 1] - begin) : NAN;
  args->terms[query] = sb_is_nan(value) ? 0 : weight * value;
  args->weights[query] = sb_is_nan(value) ? 0 : weight;
}
