// Collects the features that the trees use, chooses an encoding for each, and rewrites the nodes.
#include "model/flat_model.h"

typedef struct {
  sb_context *ctx;
  const sb_model *model;
  int64_t first, end;      // the range of model nodes
  int32_t *feature_index;  // per column: 1 + its index in encoder->features, or 0
  sb_flat_model *flat;
  sb_encoder *encoder;
} flatten_job;

static sb_encoded_feature *get_feature(const flatten_job *job, int64_t node) {
  int32_t feature = job->model->feature[node];
  return feature < 0 ? nullptr : &job->encoder->features[job->feature_index[feature] - 1];
}

// The index into `key_offset`. A bitset has a bit for missing values, so it always uses 0.
static int get_missing_side(const sb_model *model, int64_t node) {
  return model->set[node] < 0 && !model->missing_left[node];
}

static sb_status collect_features(flatten_job *job) {
  const sb_model *model = job->model;
  sb_encoder *encoder = job->encoder;
  int64_t n_key_columns = 0;
  for (int64_t node = job->first; node < job->end; node++) {
    int32_t column = model->feature[node];
    if (column < 0) continue;
    int32_t n_categories = encoder->input->columns[column].n_categories;
    if (job->feature_index[column] == 0) {
      encoder->features[encoder->n_features++] =
          (sb_encoded_feature){.feature = column,
                               .kind = n_categories ? SB_KEY_CATEGORY : SB_KEY_FLOAT,
                               .key_offset = {-1, -1}};
      job->feature_index[column] = encoder->n_features;
    }
    sb_encoded_feature *feature = get_feature(job, node);
    int32_t *key_offset = &feature->key_offset[get_missing_side(model, node)];
    if (*key_offset < 0) *key_offset = (int32_t)(n_key_columns++ * SB_KEY_ROWS);
    feature->n_thresholds++;
    if (n_categories) {
      job->flat->bitset_words += sb_ceil_div(n_categories, 32) + 1;
    } else if ((float)model->value[node] != model->value[node]) {
      feature->kind = SB_KEY_RANK;
    }
  }
  if (n_key_columns > INT32_MAX / SB_KEY_ROWS || job->flat->bitset_words >= INT32_MAX / 32) {
    return sb_fail(job->ctx, SB_ERROR_MODEL, "The model is too large to use all `rounds` at once.");
  }
  job->flat->n_key_columns = (int32_t)sb_max_i64(n_key_columns, 1);
  encoder->block_size = (int64_t)job->flat->n_key_columns * SB_KEY_ROWS;
  return SB_OK;
}

static void sort_thresholds(sb_encoded_feature *feature, sb_sort_item *items) {
  int32_t n = feature->n_thresholds;
  for (int32_t i = 0; i < n; i++)
    items[i] = (sb_sort_item){sb_to_sort_key(feature->thresholds[i]), 0};
  sb_radix_sort(items, items + n, n);
  feature->n_thresholds = 0;
  for (int32_t i = 0; i < n; i++) {
    if (i > 0 && items[i].key == items[i - 1].key) continue;
    feature->thresholds[feature->n_thresholds++] = sb_from_sort_key(items[i].key);
  }
}

static sb_status collect_thresholds(flatten_job *job) {
  sb_encoded_feature *first = job->encoder->features;
  sb_encoded_feature *end = first + job->encoder->n_features;
  int64_t max_count = 0;
  for (sb_encoded_feature *f = first; f < end; f++) {
    if (f->kind != SB_KEY_RANK) continue;
    max_count = sb_max_i64(max_count, f->n_thresholds);
    f->thresholds = SB_NEW(job->ctx, double, f->n_thresholds);
    f->n_thresholds = 0;
  }
  if (max_count == 0) return SB_OK;
  sb_sort_item *items = SB_NEW(job->ctx, sb_sort_item, 2 * max_count);
  SB_TRY(job->ctx->status);
  for (int64_t node = job->first; node < job->end; node++) {
    sb_encoded_feature *f = get_feature(job, node);
    if (f && f->kind == SB_KEY_RANK) f->thresholds[f->n_thresholds++] = job->model->value[node];
  }
  for (sb_encoded_feature *f = first; f < end; f++) {
    if (f->kind == SB_KEY_RANK) sort_thresholds(f, items);
  }
  return SB_OK;
}

// A bitset is preceded by one word, whose last bit is for key 0 (missing).
static sb_flat_node flatten_split(const flatten_job *job, int64_t node, int64_t *n_words) {
  const sb_model *model = job->model;
  const sb_encoded_feature *feature = get_feature(job, node);
  sb_flat_node result = {.key_offset = feature->key_offset[get_missing_side(model, node)],
                         .left = model->left[node]};
  if (feature->kind != SB_KEY_CATEGORY) {
    sb_encode_values(job->encoder, feature, &model->value[node], 1, 0, &result.threshold);
    return result;
  }
  int32_t n_categories = job->encoder->input->columns[feature->feature].n_categories;
  uint32_t *bitset = job->flat->bitsets + *n_words;
  bitset[0] = model->missing_left[node] ? 0 : 1U << 31;
  for (int32_t b = 0; b < sb_ceil_div(n_categories, 8); b++) {
    bitset[1 + b / 4] |= (uint32_t)model->sets[model->set[node] + b] << b % 4 * 8;
  }
  result.threshold = INT32_MAX;
  result.bitset = (int32_t)(*n_words * 32 + 31);
  *n_words += sb_ceil_div(n_categories, 32) + 1;
  return result;
}

static void write_trees(const flatten_job *job, int64_t first_tree) {
  const sb_model *model = job->model;
  sb_flat_model *flat = job->flat;
  int64_t n_words = 1;
  for (int64_t t = 0; t < flat->n_trees; t++) {
    int64_t first = model->start[first_tree + t];
    int32_t n_nodes = (int32_t)(model->start[first_tree + t + 1] - first);
    sb_flat_tree tree = {.first_node = first - job->first, .n_nodes = n_nodes};
    int32_t level_end = 1;
    int32_t next_level_end = 1;
    for (int32_t i = 0; i < tree.n_nodes; i++) {
      if (i == level_end) {
        tree.depth++;
        level_end = next_level_end;
      }
      bool is_split = model->feature[first + i] >= 0;
      next_level_end += 2 * is_split;
      flat->nodes[tree.first_node + i] = is_split
                                             ? flatten_split(job, first + i, &n_words)
                                             : (sb_flat_node){.threshold = INT32_MAX, .left = i};
    }
    flat->trees[t] = tree;
  }
}

sb_status sb_flatten_model(sb_context *ctx, const sb_model *model, int64_t first_tree,
                           int64_t end_tree, int32_t n_outputs, const sb_column_view *input,
                           sb_flat_model *flat, sb_encoder *encoder) {
  flatten_job job = {.ctx = ctx,
                     .model = model,
                     .feature_index = SB_ZEROS(ctx, int32_t, input->n_columns),
                     .flat = flat,
                     .encoder = encoder};
  if (end_tree > first_tree) {
    job.first = model->start[first_tree];
    job.end = model->start[end_tree];
  }
  *flat = (sb_flat_model){.n_trees = end_tree - first_tree,
                          .n_nodes = job.end - job.first,
                          .n_outputs = n_outputs,
                          .values = model->value + job.first};
  *encoder = (sb_encoder){.input = input};
  encoder->features = SB_NEW(ctx, sb_encoded_feature, sb_min_i64(input->n_columns, flat->n_nodes));
  SB_TRY(ctx->status);
  SB_TRY(collect_features(&job));
  SB_TRY(collect_thresholds(&job));
  SB_TRY(sb_bind_encoder(ctx, input, encoder));
  flat->trees = SB_NEW(ctx, sb_flat_tree, flat->n_trees);
  flat->nodes = SB_NEW(ctx, sb_flat_node, flat->n_nodes);
  flat->bitsets = SB_ZEROS(ctx, uint32_t, flat->bitset_words + 1);
  SB_TRY(ctx->status);
  write_trees(&job, first_tree);
  return SB_OK;
}
