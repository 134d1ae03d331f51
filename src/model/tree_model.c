// Validates a model that comes from R, and maps its splits to bin space.
#include "model/tree_model.h"

sb_split_cond sb_get_split_cond(const sb_model *model, const sb_cuts *cuts, int32_t node) {
  int32_t feature = model->feature[node];
  sb_split_cond cond = {
      .feature = feature, .bitset = -1, .missing_left = model->missing_left[node] != 0};
  sb_search_sorted(SB_SIMD_BASE, cuts->values + cuts->start[feature], sb_count_cuts(cuts, feature),
                   &model->value[node], 1, &cond.n_left);
  return cond;
}

typedef struct {
  const sb_model *model;
  const sb_column_view *input;
  bool has_categories;
  int64_t invalid_tree;  // the index of the first invalid tree, or -1
} validation_job;

SB_INLINE bool has_valid_bitsets(const validation_job *job, int32_t first, int32_t end) {
  const sb_model *model = job->model;
  for (int32_t node = first; node < end; node++) {
    if (model->feature[node] < 0) continue;
    int64_t bytes = sb_ceil_div(job->input->columns[model->feature[node]].n_categories, 8);
    int64_t set = model->set[node];
    if (bytes == 0 ? set != -1 : set < 0 || set + bytes > model->sets_bytes) return false;
  }
  return true;
}

// In breadth-first order, split k has children 2k + 1 and 2k + 2, which follow it. This check
// precedes prediction, so its loops are branch-free.
SB_INLINE bool is_valid_tree(const validation_job *job, int32_t first, int32_t end) {
  const sb_model *model = job->model;
  const int32_t *feature = model->feature + first;
  const int32_t *left = model->left + first;
  const int32_t *set = model->set + first;
  const double *value = model->value + first;
  int32_t n_features = job->input->n_columns;
  int32_t invalid = 0;
  int32_t has_bitsets = job->has_categories;
#pragma omp simd reduction(| : invalid, has_bitsets)
  for (int32_t i = 0; i < end - first; i++) {
    int32_t invalid_leaf = (feature[i] != -1) | !(fabs(value[i]) < INFINITY);
    int32_t invalid_split = (feature[i] >= n_features) | (left[i] <= i) | (sb_is_nan(value[i]));
    invalid |= feature[i] < 0 ? invalid_leaf : invalid_split;
    has_bitsets |= set[i] != -1;
  }
  uint32_t next = 1;
  for (int32_t i = 0; i < end - first; i++) {
    uint32_t split_mask = feature[i] >= 0 ? UINT32_MAX : 0;
    invalid |= (int32_t)((uint32_t)left[i] ^ (next | ~split_mask));
    next += 2 & split_mask;
  }
  if (invalid || next != (uint32_t)(end - first)) return false;
  return !has_bitsets || has_valid_bitsets(job, first, end);
}

SB_INLINE void validate_trees(void *argument, int64_t, int, sb_simd) {
  validation_job *job = argument;
  const sb_model *model = job->model;
  for (int64_t t = 0; t < model->n_trees && job->invalid_tree < 0; t++) {
    int32_t first = model->start[t];
    int32_t end = model->start[t + 1];
    if (first < 0 || end <= first || end > model->n_nodes || !is_valid_tree(job, first, end)) {
      job->invalid_tree = t;
    }
  }
}
SB_VARIANTS(validate_trees);

sb_status sb_model_validate(sb_context *ctx, const sb_model *model, const sb_column_view *input) {
  validation_job job = {.model = model, .input = input, .invalid_tree = -1};
  for (int32_t j = 0; j < input->n_columns; j++)
    job.has_categories |= input->columns[j].n_categories > 0;
  SB_TRY(sb_parallel_for(ctx, 1, validate_trees_for[ctx->simd], &job));
  if (job.invalid_tree < 0) return SB_OK;
  return sb_fail(ctx, SB_ERROR_MODEL, "Tree %.0f of the model is corrupt.",
                 (double)job.invalid_tree + 1);
}
