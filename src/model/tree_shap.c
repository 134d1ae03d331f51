// Plans the depth-first TreeSHAP steps of each tree, and assigns an accumulator to each sum.
#include "model/tree_shap.h"

#include "model/quadrature.h"

// An accumulator can hold this multiple of the largest leaf.
constexpr double SUM_HEADROOM = 1 << (60 - SB_SHAP_TERM_BITS);

typedef struct {
  int32_t feature;
  int16_t direction;
  double path_ratio;  // including this split
} path_entry;

typedef struct {
  sb_context *ctx;
  const sb_model *model;
  const sb_flat_model *flat;
  sb_shap *shap;
  int64_t width;        // the feature count, plus 1 for the bias
  int16_t *last_level;  // per feature: its last level on the path, or -1
  path_entry *path;     // indexed by level
  // Quadrature rules by point count: the points, then the weights.
  double *rules[SB_SHAP_MAX_DEPTH / 2 + SB_SHAP_MAX_POINTS];
  // The current output:
  sb_shap_output *output;
  int32_t *accumulators;
  double scale;
  // The current tree:
  const sb_flat_node *nodes;
  int64_t first;     // its first node in the model
  int max_features;  // distinct features on any one path
} shap_plan;

// Assigns the accumulator on first use. It is symmetric in a and b, and a == b is one feature.
static int32_t get_accumulator(const shap_plan *plan, int64_t a, int64_t b) {
  int32_t *accumulator = &plan->accumulators[plan->shap->interactions ? a * plan->width + b : a];
  if (*accumulator >= 0) return *accumulator;
  *accumulator = (int32_t)plan->output->n_accumulators++;
  if (plan->shap->interactions) plan->accumulators[b * plan->width + a] = *accumulator;
  return *accumulator;
}

// Divides by the children's sum, not the parent's cover, so the ratios sum to 1 in any model.
static double get_cover_ratio(double cover, double other) {
  double sum = cover / 2 + other / 2;
  return sum > 0 ? cover / 2 / sum : 0.5;
}

static void add_step(const shap_plan *plan, sb_shap_step *step, sb_shap_op op) {
  step->op = op;
  plan->shap->steps[plan->shap->n_steps++] = *step;
}

static void add_pairs(const shap_plan *plan, int32_t feature, int level) {
  sb_shap *shap = plan->shap;
  for (const path_entry *ancestor = plan->path; ancestor < plan->path + level; ancestor++) {
    shap->pairs[shap->n_pairs++] =
        ancestor->feature == feature ? -1 : get_accumulator(plan, feature, ancestor->feature);
  }
}

// Returns the subtree's cover-weighted mean. `n_features` counts the distinct features above it.
static double plan_split(shap_plan *plan, int32_t node, int level, int n_features) {
  const int32_t *features = plan->model->feature + plan->first;
  const double *values = plan->model->value + plan->first;
  const double *covers = plan->model->cover + plan->first;
  int32_t feature = features[node];
  int32_t left = plan->nodes[node].left;
  bool first_is_right = features[left] < 0 && features[left + 1] >= 0;
  int32_t children[2] = {left + first_is_right, left + !first_is_right};
  int16_t previous = plan->last_level[feature];
  sb_shap_step step = {
      .node = plan->nodes[node],
      .cover_ratio = get_cover_ratio(covers[children[0]], covers[children[1]]),
      .path_ratio = previous < 0 ? 1 : plan->path[previous].path_ratio,
      .accumulator = get_accumulator(plan, feature, feature),
      .level = (int16_t)level,
      .previous_level = previous,
      .previous_direction = (int16_t)(previous < 0 ? 0 : plan->path[previous].direction),
      .first_is_right = first_is_right};
  step.node.left = 0;
  n_features += previous < 0;
  if (n_features > plan->max_features) plan->max_features = n_features;
  plan->last_level[feature] = (int16_t)level;
  sb_shap_op closing_op = SB_SHAP_LEAF_PAIR;
  double mean = 0;
  for (int child = 0; child < 2; child++) {
    double ratio = child ? 1 - step.cover_ratio : step.cover_ratio;
    if (features[children[child]] < 0) {
      step.leaves[child] = values[children[child]] * plan->scale;
      mean += ratio * values[children[child]];
      continue;
    }
    add_step(plan, &step, child ? SB_SHAP_SIBLING : SB_SHAP_ENTER);
    closing_op = child ? SB_SHAP_LEAVE : SB_SHAP_LEAVE_LEAF;
    plan->path[level] = (path_entry){feature, child ? -1 : 1, step.path_ratio * ratio};
    mean += ratio * plan_split(plan, children[child], level + 1, n_features);
  }
  plan->last_level[feature] = previous;
  add_step(plan, &step, closing_op);
  if (plan->shap->interactions) add_pairs(plan, feature, level);
  return mean;
}

// Distributes the quadrature points that the tree needs over the fewest traversals.
static sb_status add_traversals(shap_plan *plan, sb_shap_traversal traversal, int32_t depth) {
  sb_shap *shap = plan->shap;
  int64_t min_points = sb_max_i64(sb_ceil_div(plan->max_features, 2), SB_SHAP_MIN_POINTS);
  int64_t n_traversals = 1 + (min_points - 1) / SB_SHAP_MAX_POINTS;
  traversal.n_points = (int32_t)sb_ceil_div(min_points, n_traversals);
  int64_t n = n_traversals * traversal.n_points;
  SB_RESERVE(plan->ctx, shap->traversals, shap->n_traversals + n_traversals);
  SB_TRY(plan->ctx->status);
  if (!plan->rules[n]) {
    plan->rules[n] = SB_NEW(plan->ctx, double, 2 * n);
    SB_TRY(plan->ctx->status);
    sb_gauss_legendre((int)n, plan->rules[n], plan->rules[n] + n);
  }
  size_t bytes = (size_t)traversal.n_points * sizeof(double);
  for (int64_t first = 0; first < n; first += traversal.n_points) {
    memcpy(traversal.points.t, plan->rules[n] + first, bytes);
    memcpy(traversal.points.weight, plan->rules[n] + n + first, bytes);
    shap->traversals[shap->n_traversals++] = traversal;
  }
  shap->work += n_traversals * (traversal.n_steps + shap->n_pairs - traversal.first_pair);
  int64_t frame_size = sb_shap_get_frame_size(traversal.n_points, shap->interactions);
  shap->stack_size = sb_max_i64(shap->stack_size, (depth - 1) * frame_size);
  return sb_poll(plan->ctx);
}

static sb_status plan_tree(shap_plan *plan, const sb_flat_tree *tree, int64_t first) {
  sb_shap *shap = plan->shap;
  if (tree->depth == 0) {
    plan->output->mean += plan->model->value[first];
    return SB_OK;
  }
  if (shap->interactions) {
    SB_RESERVE(plan->ctx, shap->pairs, shap->n_pairs + (int64_t)(tree->n_nodes / 2) * tree->depth);
    SB_TRY(plan->ctx->status);
  }
  plan->nodes = plan->flat->nodes + tree->first_node;
  plan->first = first;
  plan->max_features = 0;
  sb_shap_traversal traversal = {.first_step = shap->n_steps,
                                 .first_pair = shap->n_pairs,
                                 .first_accumulator = plan->output->first_accumulator,
                                 .n_steps = tree->n_nodes - 2};
  plan->output->mean += plan_split(plan, 0, 0, 0);
  return add_traversals(plan, traversal, tree->depth);
}

// Validates depth and `cover`, which prediction does not, and finds the largest absolute leaf.
static sb_status check_tree(const shap_plan *plan, int64_t t, int32_t depth, double *max_leaf) {
  const sb_model *model = plan->model;
  if (depth > SB_SHAP_MAX_DEPTH) {
    return sb_fail(plan->ctx, SB_ERROR_MODEL,
                   "Tree %.0f has a depth of %d; the limit for contributions is %d.", (double)t + 1,
                   depth, SB_SHAP_MAX_DEPTH);
  }
  bool is_valid = true;
  *max_leaf = 0;
  for (int32_t i = model->start[t]; i < model->start[t + 1]; i++) {
    is_valid &= (model->cover[i] >= 0) & (model->cover[i] < INFINITY);
    *max_leaf = sb_max(*max_leaf, model->feature[i] < 0 ? fabs(model->value[i]) : 0);
  }
  if (is_valid) return SB_OK;
  return sb_fail(plan->ctx, SB_ERROR_MODEL,
                 "Contributions require a finite, non-negative `cover` for every node, but tree "
                 "%.0f lacks one. XGBoost before 3.2 saves none for vector leaves.",
                 (double)t + 1);
}

static sb_status plan_output(shap_plan *plan, int32_t k) {
  sb_shap *shap = plan->shap;
  const sb_flat_model *flat = plan->flat;
  int64_t first_tree = shap->request->first_tree;
  double max_leaf = 0;
  double total = 0;
  for (int64_t t = k; t < flat->n_trees; t += flat->n_outputs) {
    double leaf = 0;
    SB_TRY(check_tree(plan, first_tree + t, flat->trees[t].depth, &leaf));
    max_leaf = sb_max(max_leaf, leaf);
    total += leaf / SUM_HEADROOM;
  }
  plan->scale = sb_get_scale(sb_max(max_leaf, total), SB_SHAP_TERM_BITS);
  plan->accumulators = shap->accumulators + k * shap->n_columns;
  plan->output = &shap->outputs[k];
  *plan->output = (sb_shap_output){.first_traversal = shap->n_traversals,
                                   .first_accumulator = shap->n_accumulators,
                                   .unit = 1 / plan->scale};
  for (int64_t t = k; t < flat->n_trees; t += flat->n_outputs) {
    SB_TRY(plan_tree(plan, &flat->trees[t], plan->model->start[first_tree + t]));
  }
  plan->output->end_traversal = shap->n_traversals;
  shap->n_accumulators += plan->output->n_accumulators;
  return SB_OK;
}

sb_status sb_plan_shap(sb_context *ctx, const sb_explain_request *request,
                       const sb_flat_model *flat, sb_shap *shap) {
  shap_plan plan = {.ctx = ctx,
                    .model = request->model,
                    .flat = flat,
                    .shap = shap,
                    .width = request->input->n_columns + 1LL};
  bool interactions = request->kind == SB_EXPLAIN_INTERACTIONS;
  *shap = (sb_shap){.request = request,
                    .interactions = interactions,
                    .n_columns = interactions ? plan.width * plan.width : plan.width};
  shap->steps = SB_NEW(ctx, sb_shap_step, flat->n_nodes);
  shap->outputs = SB_NEW(ctx, sb_shap_output, flat->n_outputs);
  shap->accumulators = SB_NEW(ctx, int32_t, flat->n_outputs * shap->n_columns);
  plan.last_level = SB_NEW(ctx, int16_t, plan.width);
  plan.path = SB_NEW(ctx, path_entry, SB_SHAP_MAX_DEPTH);
  SB_TRY(ctx->status);
  memset(shap->accumulators, -1, (size_t)(flat->n_outputs * shap->n_columns) * sizeof(int32_t));
  memset(plan.last_level, -1, (size_t)plan.width * sizeof *plan.last_level);
  for (int32_t k = 0; k < flat->n_outputs; k++) SB_TRY(plan_output(&plan, k));
  return SB_OK;
}

// A feature's main effect is its contribution minus its pairwise interactions.
static void store_main_effect(const sb_shap_sums *from, const int32_t *accumulators, int64_t width,
                              int32_t diagonal, double unit, double *to) {
  for (int64_t first = 0; first < from->n_rows; first += SB_BLOCK) {
    int64_t n = sb_min_i64(SB_BLOCK, from->n_rows - first);
    uint64_t effect[SB_BLOCK];
    memcpy(effect, from->sums + diagonal * from->stride + first, (size_t)n * sizeof *effect);
    for (int64_t j = 0; j < width; j++) {
      if (accumulators[j] < 0 || accumulators[j] == diagonal) continue;
      const uint64_t *pair = from->sums + accumulators[j] * from->stride + first;
      SB_SIMD for (int64_t i = 0; i < n; i++)
        effect[i] -= pair[i];
    }
    for (int64_t i = 0; i < n; i++) to[first + i] = (double)(int64_t)effect[i] * unit;
  }
}

SB_INLINE void store_column(const sb_shap *shap, const sb_shap_sums *from, int64_t column) {
  const sb_explain_request *request = shap->request;
  const sb_shap_output *output = &shap->outputs[from->output];
  int64_t n_rows = request->input->n_rows;
  int64_t width = request->input->n_columns + 1LL;
  const int32_t *accumulators = shap->accumulators + from->output * shap->n_columns;
  double *to = request->values + (from->output * shap->n_columns + column) * n_rows;
  to += from->first_row;
  if (column == shap->n_columns - 1) {
    const double *base = request->base_margin;
    for (int64_t i = 0; i < from->n_rows; i++) {
      to[i] = output->mean + (base ? base[from->output * n_rows + from->first_row + i]
                                   : request->intercept[from->output]);
    }
  } else if (accumulators[column] < 0) {
    memset(to, 0, (size_t)from->n_rows * sizeof *to);
  } else if (shap->interactions && column % (width + 1) == 0) {
    store_main_effect(from, accumulators + column / width * width, width, accumulators[column],
                      output->unit, to);
  } else {
    const uint64_t *sums = from->sums + accumulators[column] * from->stride;
    double unit = output->unit;
    for (int64_t i = 0; i < from->n_rows; i++) to[i] = (double)(int64_t)sums[i] * unit;
  }
}

void sb_store_shap(const sb_shap *shap, const sb_shap_sums *from, int64_t first_column,
                   int64_t end_column) {
  for (int64_t column = first_column; column < end_column; column++)
    store_column(shap, from, column);
}
