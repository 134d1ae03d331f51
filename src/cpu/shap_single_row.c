// The steps of math/shap.h with a traversal's quadrature points as the SIMD lanes, rounded in the
// same way. Mispredicted branches dominate for one row, so only a step's operation is a branch, and
// one pass over a tree's steps serves several of its traversals.
#include "cpu/shap_single_row.h"

enum { MAX_PASS_TRAVERSALS = 4 };

typedef double point_vector
    __attribute__((vector_size(SB_SHAP_MAX_POINTS * sizeof(double)), aligned(8), may_alias));

typedef struct {
  point_vector t, complement;  // the points, and 1 - t
  point_vector prob, mean;     // as in sb_shap_rows
} traversal_state;

// One traversal's values at an open split.
typedef struct {
  point_vector inverse_prob, prob, first_mean, log_slope;
} split_frame;

// sb_shap_get_frame_size(SB_SHAP_MIN_POINTS, false) is the least that the stack has for a level.
static_assert(MAX_PASS_TRAVERSALS * sizeof(split_frame) <=
              sizeof(double) * (1 + 2 * SB_SHAP_MIN_POINTS) * SB_SHAP_ROWS);

typedef struct {
  const cpu_shap_range *range;
  int traversal_count;
  bool interactions;
  traversal_state *states;
  int32_t *directions;   // indexed by level; 0 at index -1
  const int32_t *pairs;  // of the next split to close
} tree_pass;

SB_INLINE split_frame *get_frame(const tree_pass *pass, int64_t level, int traversal) {
  return (split_frame *)pass->range->stack + level * pass->traversal_count + traversal;
}

// sb_shap_prob_delta() without branches.
SB_INLINE double compute_prob_delta(int32_t direction, double ratio) {
  static const double offsets[] = {0, 0, 1};
  static const double factors[] = {1, 0, 1};
  return offsets[direction + 1] - factors[direction + 1] * ratio;
}

SB_INLINE void find_direction(const tree_pass *pass, const sb_shap_step *step) {
  const cpu_shap_range *range = pass->range;
  int32_t goes_right =
      sb_get_next_node(&step->node, range->keys, true, range->args->model->bitsets);
  int32_t is_on_path = pass->directions[step->previous_level] == step->previous_direction;
  pass->directions[step->level] = (1 - 2 * (goes_right ^ step->first_is_right)) & -is_on_path;
}

// sb_shap_inverse_prob(). If `path_ratio` is 1, the divisor rounds to exactly 1.
SB_INLINE void compute_inverse_prob(const traversal_state *state, double path_ratio,
                                    point_vector *result) {
  *result = 1 / (path_ratio * state->complement + state->t);
}

SB_INLINE void descend(const tree_pass *pass, const sb_shap_step *step, int32_t side) {
  int32_t direction = pass->directions[step->level];
  double path_ratio = step->path_ratio;
  double ratio = side > 0 ? step->cover_ratio : 1 - step->cover_ratio;
  double delta = side * compute_prob_delta(direction, step->cover_ratio);
  for (int i = 0; i < pass->traversal_count; i++) {
    traversal_state *state = &pass->states[i];
    split_frame *frame = get_frame(pass, step->level, i);
    if (side > 0) {
      compute_inverse_prob(state, path_ratio, &frame->inverse_prob);
      frame->prob = state->prob;
    } else {
      frame->first_mean = state->mean;
    }
    state->prob = frame->prob * (ratio + delta * (state->t * frame->inverse_prob));
    if (!pass->interactions) continue;
    point_vector child_inverse_prob;
    compute_inverse_prob(state, path_ratio * ratio, &child_inverse_prob);
    const point_vector slopes[] = {
        {},
        frame->inverse_prob / (2 * (state->t - 1)),
        path_ratio * (1 - ratio) * frame->inverse_prob * child_inverse_prob / 2};
    frame->log_slope = slopes[(direction != 0) + (direction == side)];
  }
}

SB_INLINE uint64_t round_sum(const point_vector *terms) {
  return (uint64_t)sb_round((*terms)[0] + (*terms)[1] + (*terms)[2] + (*terms)[3]);
}

SB_INLINE void close_split(tree_pass *pass, const sb_shap_step *step, sb_shap_op op) {
  uint64_t *sums = pass->range->sums;
  double delta = compute_prob_delta(pass->directions[step->level], step->cover_ratio);
  for (int i = 0; i < pass->traversal_count; i++) {
    traversal_state *state = &pass->states[i];
    split_frame leaf_frame;
    const split_frame *frame = &leaf_frame;
    if (op == SB_SHAP_LEAF_PAIR) {
      compute_inverse_prob(state, step->path_ratio, &leaf_frame.inverse_prob);
      leaf_frame.prob = state->prob;
      state->mean = step->leaves[0] - (point_vector){};
    } else {
      frame = get_frame(pass, step->level, i);
    }
    point_vector first = op == SB_SHAP_LEAVE ? frame->first_mean : state->mean;
    point_vector second = state->mean;
    if (op != SB_SHAP_LEAVE) second = step->leaves[1] - (point_vector){};
    point_vector known_scale = state->t * frame->inverse_prob;
    point_vector known_slope = step->path_ratio * frame->inverse_prob * frame->inverse_prob;
    point_vector slope = frame->prob * (delta * known_slope) * (first - second);
    state->mean = second + (step->cover_ratio + delta * known_scale) * (first - second);
    sums[step->accumulator] += round_sum(&slope);
    for (int level = 0; pass->interactions && level < step->level; level++) {
      point_vector mixed_partial = slope * get_frame(pass, level, i)->log_slope;
      if (pass->pairs[level] >= 0) sums[pass->pairs[level]] += round_sum(&mixed_partial);
    }
  }
  if (pass->interactions) pass->pairs += step->level;
}

// An unused lane is a point of weight 0, whose terms are 0.
SB_INLINE void init_state(const sb_shap_traversal *traversal, traversal_state *state) {
  *state = (traversal_state){};
  for (int q = 0; q < SB_SHAP_MAX_POINTS; q++) {
    state->t[q] = q < traversal->n_points ? traversal->points.t[q] : 0.5;
    state->prob[q] = q < traversal->n_points ? traversal->points.weight[q] : 0;
  }
  state->complement = 1 - state->t;
}

SB_INLINE void run_pass(const cpu_shap_range *range, const sb_shap_traversal *traversals,
                        int traversal_count, bool interactions) {
  const sb_shap *shap = range->args->shap;
  traversal_state states[MAX_PASS_TRAVERSALS];
  int32_t directions[1 + SB_SHAP_MAX_DEPTH];
  directions[0] = 0;
  tree_pass pass = {.range = range,
                    .traversal_count = traversal_count,
                    .interactions = interactions,
                    .states = states,
                    .directions = directions + 1,
                    .pairs = interactions ? shap->pairs + traversals->first_pair : nullptr};
  for (int i = 0; i < traversal_count; i++) init_state(&traversals[i], &states[i]);
  const sb_shap_step *step = shap->steps + traversals->first_step;
  for (const sb_shap_step *end = step + traversals->n_steps; step < end; step++) {
    switch (step->op) {
      case SB_SHAP_ENTER:
        find_direction(&pass, step);
        descend(&pass, step, 1);
        break;
      case SB_SHAP_SIBLING:
        descend(&pass, step, -1);
        break;
      case SB_SHAP_LEAVE:
        close_split(&pass, step, SB_SHAP_LEAVE);
        break;
      case SB_SHAP_LEAVE_LEAF:
        close_split(&pass, step, SB_SHAP_LEAVE_LEAF);
        break;
      default:
        find_direction(&pass, step);
        close_split(&pass, step, SB_SHAP_LEAF_PAIR);
    }
  }
}

SB_INLINE void sum_traversals(void *argument, int64_t, int, sb_simd) {
  const cpu_shap_range range = *(const cpu_shap_range *)argument;
  const sb_shap *shap = range.args->shap;
  for (int64_t index = range.first; index < range.end;) {
    const sb_shap_traversal *traversals = shap->traversals + index;
    int count = 1;
    while (count < MAX_PASS_TRAVERSALS && index + count < range.end &&
           traversals[count].first_step == traversals->first_step)
      count++;
    shap->interactions ? run_pass(&range, traversals, count, true)
                       : run_pass(&range, traversals, count, false);
    index += count;
  }
}
SB_VARIANTS(sum_traversals);

void cpu_sum_single_row(cpu_shap_range *range, sb_simd simd) {
  sum_traversals_for[simd](range, 0, 0);
}
