// LambdaMART's gradients. Within a query, documents are sorted by descending margin. Each pair with
// different labels contributes a lambda, weighted by the change in the metric if the two swapped.
#pragma once

#include "math/loss.h"
#include "math/prefix_sum.h"
#include "math/random.h"

// The fixed-point scale of sums to which several threads add.
constexpr double SB_LAMBDA_SCALE = 0x1p30;

typedef struct {
  sb_loss loss;
  bool exp_gain, score_normalization, normalization;
  bool sample_pairs;  // `n_pairs` random partners per document; else all pairs of the top `n_pairs`
  int32_t n_pairs;
  int32_t n_biased;  // leading display positions (rows of a query) whose bias is estimated
  uint64_t key;
  double weight_scale;  // 1 / the mean query weight
  sb_row_groups groups;
  const double *margin, *label, *weight;
  const double *discount;  // by rank
  const uint32_t *order, *by_label;
  const sb_tie *ties;
  const double *bias;            // `n_biased` click biases, then as many skip biases
  int64_t *costs;                // same layout
  double *query_scale, *factor;  // by query
  // By sorted position. A swap changes the metric by a difference of `delta_term`, or of
  // `front_term` if the higher-ranked document has the higher label.
  double *score, *odds, *gain, *delta_term, *front_term, *lambda_sum;
  sb_scan_value *g, *h;
  uint32_t *position;     // by row
  double *out_g, *out_h;  // by row
} sb_rank_args;

SB_MATH double sb_label_gain(bool exp_gain, double label) {
  return exp_gain ? sb_pow2((int64_t)label) - 1 : label;
}

// The discounted cumulative gain of the first n documents in `order`.
SB_MATH double sb_dcg(bool exp_gain, const double *label, const uint32_t *order,
                      const double *discount, int64_t n) {
  double sum = 0;
  for (int64_t i = 0; i < n; i++) sum += sb_label_gain(exp_gain, label[order[i]]) * discount[i];
  return sum;
}

// The inverse of a query's ideal DCG (NDCG) or of its number of relevant documents (MAP).
SB_MATH void sb_calc_query_scale(const sb_rank_args *args, int64_t query) {
  int64_t begin = args->groups.start[query];
  int64_t n = args->groups.start[query + 1] - begin;
  double ideal = 1;
  if (args->loss == SB_RANK_NDCG) {
    ideal = sb_dcg(args->exp_gain, args->label, args->by_label + begin, args->discount,
                   args->sample_pairs ? n : sb_min_i64(n, args->n_pairs));
  } else if (args->loss == SB_RANK_MAP) {
    ideal = args->label[args->by_label[begin]] * (double)(args->ties[begin].last + 1 - begin);
  }
  args->query_scale[query] = ideal > 0 ? 1 / ideal : 0;
}

SB_MATH void sb_init_documents(const sb_rank_args *args, int64_t first, int n) {
  double *odds = args->odds + first;
  for (int64_t pos = first; pos < first + n; pos++) {
    uint32_t row = args->order[pos];
    int64_t begin = args->groups.start[args->groups.row_group[pos]];
    args->score[pos] = args->margin[row];
    args->odds[pos] = args->margin[row] - args->margin[args->order[begin]];
    args->gain[pos] = sb_label_gain(args->exp_gain && args->loss == SB_RANK_NDCG, args->label[row]);
    args->delta_term[pos] = args->discount[pos - begin];
    args->g[pos].integer = args->h[pos].integer = 0;
    args->position[row] = (uint32_t)pos;
  }
  SB_SIMD for (int i = 0; i < n; i++)
    odds[i] = sb_exp(odds[i]);
}

// The contribution to average precision of a relevant document at each rank.
SB_MATH void sb_calc_map_terms(const sb_rank_args *args, int64_t query) {
  int64_t begin = args->groups.start[query];
  double n_relevant = 0;
  double precision_sum = 0;
  for (int64_t pos = begin; pos < args->groups.start[query + 1]; pos++) {
    double inverse_rank = 1.0 / (double)(pos - begin + 1);
    args->front_term[pos] = n_relevant * inverse_rank - precision_sum;
    args->delta_term[pos] = args->front_term[pos] + inverse_rank;
    n_relevant += args->gain[pos];
    precision_sum += args->gain[pos] * inverse_rank;
  }
}

typedef struct {
  int64_t begin, end;
  double scale;                    // `query_scale`
  double distance_scale, epsilon;  // a lambda is divided by distance_scale * distance + epsilon
  double is_pairwise;              // 1 if all pairs have the same weight, else 0
} sb_query;

SB_MATH sb_query sb_get_query(const sb_rank_args *args, int64_t pos) {
  int32_t index = args->groups.row_group[pos];
  const int32_t *start = args->groups.start + index;
  double is_pairwise = args->loss == SB_RANK_PAIRWISE ? 1.0 : 0.0;
  sb_query query = {start[0], start[1], args->query_scale[index], 0, 1, is_pairwise};
  if (args->score_normalization && args->score[query.begin] != args->score[query.end - 1]) {
    query.distance_scale = 1;
    query.epsilon = 0.01;
  }
  return query;
}

typedef struct {
  double rank, gain, score, odds, delta_term, front_term;
  double click_bias, skip_bias;  // of its display position; 0 from `n_biased` on
} sb_document;

SB_MATH sb_document sb_get_document(const sb_rank_args *args, const sb_query *query, int64_t pos) {
  int64_t position = args->n_biased > 0 ? args->order[pos] - query->begin : 0;
  bool has_bias = position < args->n_biased;
  sb_document document = {.rank = (double)pos,
                          .gain = args->gain[pos],
                          .score = args->score[pos],
                          .odds = args->odds[pos],
                          .delta_term = args->delta_term[pos],
                          .front_term = args->front_term[pos],
                          .click_bias = has_bias ? args->bias[position] : 0,
                          .skip_bias = has_bias ? args->bias[args->n_biased + position] : 0};
  return document;
}

typedef struct {
  double g, h;
  double weight, swap_prob;  // the pair's weight, and the probability that it is misordered
} sb_lambda;

// The pair's contribution to the gradient of `doc`, divided by any position biases.
SB_MATH sb_lambda sb_calc_lambda(const sb_query *query, sb_document doc, sb_document other) {
  double gap = doc.gain - other.gain;
  double front = doc.front_term - other.front_term;
  double delta = doc.delta_term - other.delta_term;
  double change = fabs(gap * (gap * (other.rank - doc.rank) > 0 ? front : delta)) * query->scale;
  change = query->is_pairwise * (gap != 0 ? 1.0 : 0.0) + (1 - query->is_pairwise) * change;
  double bias = gap > 0 ? doc.click_bias * other.skip_bias : other.click_bias * doc.skip_bias;
  double distance = query->distance_scale * fabs(doc.score - other.score) + query->epsilon;
  double swap_prob = (gap > 0 ? other.odds : doc.odds) / (doc.odds + other.odds);
  double weight = change / (distance * (bias > 0 ? bias : 1.0));
  double g = (gap > 0 ? -swap_prob : swap_prob) * weight;
  sb_lambda lambda = {g, 2 * swap_prob * (1 - swap_prob) * weight, weight, swap_prob};
  return lambda;
}

// Adds a pair's cost, as XGBoost defines it, at the display positions of its documents. The next
// round's position biases are estimated from these costs.
SB_MATH void sb_add_pair_cost(const sb_rank_args *args, const sb_query *query, int64_t high,
                              int64_t low) {
  if (args->weight && args->weight[query->begin] == 0) return;
  sb_document better = sb_get_document(args, query, high);
  sb_document worse = sb_get_document(args, query, low);
  if (better.click_bias == 0 || worse.click_bias == 0) return;
  sb_lambda lambda = sb_calc_lambda(query, better, worse);
  double cost = -sb_log(sb_max(lambda.swap_prob, 1e-16)) * lambda.weight * (SB_LAMBDA_SCALE / 1024);
  SB_ATOMIC_ADD(&args->costs[args->order[high] - query->begin], sb_round(cost * better.click_bias));
  SB_ATOMIC_ADD(&args->costs[args->n_biased + args->order[low] - query->begin],
                sb_round(cost * worse.skip_bias));
}

// Adds the costs of all pairs in which `row` has the higher label.
SB_MATH void sb_add_document_costs(const sb_rank_args *args, int64_t row) {
  sb_query query = sb_get_query(args, row);
  int64_t end = sb_min_i64(query.begin + args->n_biased, query.end);
  int64_t high = args->position[row];
  if (row >= end || args->ties[query.end - 1].first == query.begin) return;
  for (int64_t other = query.begin; other < end; other++) {
    int64_t low = args->position[other];
    if (args->gain[high] > args->gain[low] && sb_min_i64(high, low) < query.begin + args->n_pairs)
      sb_add_pair_cost(args, &query, high, low);
  }
}

// The number of documents that one SIMD loop processes.
constexpr int SB_DOC_LANES = SB_BLOCK < 16 ? SB_BLOCK : 16;

SB_MATH sb_document sb_load_document(double fields[][SB_DOC_LANES], int i) {
  sb_document document = {fields[0][i], fields[1][i], fields[2][i], fields[3][i],
                          fields[4][i], fields[5][i], fields[6][i], fields[7][i]};
  return document;
}

SB_MATH void sb_store_document(double fields[][SB_DOC_LANES], int i, sb_document document) {
  double values[8] = {document.rank,       document.gain,       document.score,
                      document.odds,       document.delta_term, document.front_term,
                      document.click_bias, document.skip_bias};
  for (int f = 0; f < 8; f++) fields[f][i] = values[f];
}

// Sums the lambdas of n documents of one query, each paired with all positions before `end`.
SB_MATH void sb_sum_top_lambdas(const sb_rank_args *args, const sb_query *query, int64_t first,
                                int n, int64_t end) {
  double docs[8][SB_DOC_LANES];
  double g[SB_DOC_LANES] = {};
  double h[SB_DOC_LANES] = {};
  double abs_g[SB_DOC_LANES] = {};
  for (int i = 0; i < SB_DOC_LANES; i++)
    sb_store_document(docs, i, sb_get_document(args, query, first + (i < n ? i : 0)));
  for (int64_t pos = query->begin; pos < end; pos++) {
    sb_document other = sb_get_document(args, query, pos);
    SB_SIMD for (int i = 0; i < SB_DOC_LANES; i++) {
      sb_lambda lambda = sb_calc_lambda(query, sb_load_document(docs, i), other);
      g[i] += lambda.g;
      h[i] += lambda.h;
      abs_g[i] += fabs(lambda.g);
    }
  }
  for (int i = 0; i < n && i < SB_DOC_LANES; i++) {
    args->g[first + i].real = g[i];
    args->h[first + i].real = h[i];
    args->lambda_sum[first + i] = abs_g[i];
  }
}

// All pairs with a document in the top `n_pairs`. Each document sums its lambdas in a fixed order.
SB_MATH void sb_calc_top_lambdas(const sb_rank_args *args, int64_t first, int64_t last) {
  for (int64_t pos = first, end = first; pos <= last; pos = end) {
    sb_query query = sb_get_query(args, pos);
    int64_t top = sb_min_i64(query.begin + args->n_pairs, query.end);
    end = sb_min_i64(sb_min_i64(pos < top ? top : query.end, pos + SB_DOC_LANES), last + 1);
    sb_sum_top_lambdas(args, &query, pos, (int)(end - pos), pos < top ? query.end : top);
  }
}

SB_MATH void sb_add_lambda(const sb_rank_args *args, bool is_local, int64_t pos, int64_t g,
                           int64_t h) {
  if (is_local) {
    args->g[pos].integer += g;
    args->h[pos].integer += h;
  } else {
    SB_ATOMIC_ADD(&args->g[pos].integer, g);
    SB_ATOMIC_ADD(&args->h[pos].integer, h);
  }
}

SB_MATH void sb_add_unordered_pair_cost(const sb_rank_args *args, const sb_query *query, int64_t a,
                                        int64_t b) {
  bool is_higher = args->label[args->order[a]] > args->label[args->order[b]];
  sb_add_pair_cost(args, query, is_higher ? a : b, is_higher ? b : a);
}

// For n documents of one query, from index `first` of `by_label`, samples partners that have a
// different label, and adds the lambdas to both.
SB_MATH void sb_sum_sampled_lambdas(const sb_rank_args *args, const sb_query *query, int64_t first,
                                    int n, bool is_local) {
  double doc[8][SB_DOC_LANES];
  double other[8][SB_DOC_LANES];
  int64_t doc_pos[SB_DOC_LANES];
  int64_t other_pos[SB_DOC_LANES];
  int64_t tie_start[SB_DOC_LANES];
  int64_t n_same[SB_DOC_LANES];
  uint64_t key[SB_DOC_LANES];
  for (int i = 0; i < SB_DOC_LANES; i++) {
    int64_t index = first + (i < n ? i : 0);
    tie_start[i] = args->ties[index].first;
    n_same[i] = args->ties[index].last + 1 - tie_start[i];
    key[i] = sb_hash(args->key, args->by_label[index]);
    doc_pos[i] = args->position[args->by_label[index]];
    sb_store_document(doc, i, sb_get_document(args, query, doc_pos[i]));
  }
  int64_t size = query->end - query->begin;
  for (int32_t s = 0; n_same[0] < size && s < args->n_pairs; s++) {
    int64_t partner[SB_DOC_LANES];
    int64_t g[SB_DOC_LANES];
    int64_t h[SB_DOC_LANES];
    SB_SIMD for (int i = 0; i < SB_DOC_LANES; i++) {
      int64_t index = query->begin + sb_draw_index(key[i], (uint64_t)s, size - n_same[i]);
      partner[i] = index + (index >= tie_start[i] ? n_same[i] : 0);
    }
    for (int i = 0; i < SB_DOC_LANES; i++) {
      other_pos[i] = args->position[args->by_label[partner[i]]];
      sb_store_document(other, i, sb_get_document(args, query, other_pos[i]));
    }
    SB_SIMD for (int i = 0; i < SB_DOC_LANES; i++) {
      sb_lambda pair = sb_calc_lambda(query, sb_load_document(doc, i), sb_load_document(other, i));
      g[i] = sb_round(pair.g * SB_LAMBDA_SCALE);
      h[i] = sb_round(pair.h * SB_LAMBDA_SCALE);
    }
    for (int i = 0; i < n && i < SB_DOC_LANES; i++) {
      sb_add_lambda(args, is_local, doc_pos[i], g[i], h[i]);
      sb_add_lambda(args, is_local, other_pos[i], -g[i], h[i]);
      if (args->n_biased != 0) sb_add_unordered_pair_cost(args, query, doc_pos[i], other_pos[i]);
    }
  }
}

// No other thread writes to a query that lies within [first, last], so it needs no atomics.
SB_MATH void sb_calc_sampled_lambdas(const sb_rank_args *args, int64_t first, int64_t last) {
  for (int64_t pos = first, end = first; pos <= last; pos = end) {
    sb_query query = sb_get_query(args, pos);
    end = sb_min_i64(sb_min_i64(query.end, pos + SB_DOC_LANES), last + 1);
    sb_sum_sampled_lambdas(args, &query, pos, (int)(end - pos),
                           query.begin >= first && query.end <= last + 1);
  }
}

// The normalization that keeps queries with many pairs from dominating the others.
SB_MATH void sb_calc_query_factor(const sb_rank_args *args, int64_t query) {
  double factor = args->sample_pairs ? 1 / SB_LAMBDA_SCALE : 1;
  if (args->normalization && args->sample_pairs) {
    factor /= args->n_pairs;
  } else if (args->normalization) {
    double sum = 0;
    for (int64_t pos = args->groups.start[query]; pos < args->groups.start[query + 1]; pos++)
      sum += args->lambda_sum[pos];
    if (sum > 0) factor = sb_log1p(sum) * 1.4426950408889634 / sum;
  }
  args->factor[query] = factor * args->weight_scale;
}

SB_MATH void sb_store_rank_gpair(const sb_rank_args *args, int64_t row) {
  double factor = args->factor[args->groups.row_group[row]];
  sb_scan_value g = args->g[args->position[row]];
  sb_scan_value h = args->h[args->position[row]];
  args->out_g[row] = factor * (args->sample_pairs ? (double)g.integer : g.real);
  args->out_h[row] = factor * (args->sample_pairs ? (double)h.integer : h.real);
}
