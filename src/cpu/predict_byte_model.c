// Ranks a flat model's thresholds, assigns its key columns, and rewrites its nodes for byte keys.
#include "cpu/predict_byte_model.h"

#include "common/radix_sort.h"

enum {
  ZERO_BITSET_BYTES = 256,
  // The byte index of the last category must fit a key. Missing values take the first byte.
  MAX_CATEGORIES = 255 * 8,
  // The index of a node that the top levels reach must fit a byte.
  MAX_TOP_SPLITS = 127,
  // The costs of a numeric split in the top levels, one table lookup there, and a descent step.
  SPLIT_COST = 1,
  LOOKUP_COST = 1,
  STEP_COST = 64,
  // Converting a node takes as long as byte keys save on this many rows of one tree.
  NODE_CONVERSION_ROWS = 10,
  MIN_ROWS = 512
};

typedef struct {
  sb_context *ctx;
  const sb_flat_model *flat;
  cpu_byte_model *model;
  int32_t *feature_indices;  // for each key column of the flat model
  int32_t *ranks;            // for each numeric split: its index in its feature's thresholds
  int64_t split_count;       // in model->splits
} conversion_job;

static int32_t count_categories(const sb_encoder *encoder, const sb_encoded_feature *feature) {
  return encoder->input->columns[feature->feature].n_categories;
}

bool cpu_should_use_byte_keys(const sb_flat_model *flat, const sb_encoder *encoder,
                              int64_t row_count) {
#ifdef __x86_64__
  bool is_supported = encoder->simd >= SB_SIMD_AVX2;
#elifdef __AARCH64EL__
  bool is_supported = true;
#else
  bool is_supported = false;
#endif
  if (!is_supported || encoder->n_features == 0 || row_count < MIN_ROWS) return false;
  if (row_count * flat->n_trees < NODE_CONVERSION_ROWS * flat->n_nodes) return false;
  // There are fewer key columns than nodes, so this limit keeps offsets and transitions in int32.
  if (flat->n_nodes >= INT32_MAX / 256) return false;
  for (int32_t f = 0; f < encoder->n_features; f++) {
    if (count_categories(encoder, &encoder->features[f]) > MAX_CATEGORIES) return false;
  }
  return true;
}

static cpu_byte_feature *get_feature(const conversion_job *job, const sb_flat_node *node) {
  return &job->model->features[job->feature_indices[node->key_offset / SB_KEY_ROWS]];
}

// Each feature's `n_thresholds` in the encoder is at least its number of distinct thresholds.
static sb_status init_features(conversion_job *job) {
  cpu_byte_model *model = job->model;
  const sb_encoder *encoder = model->encoder;
  int64_t threshold_count = 0;
  for (int32_t f = 0; f < encoder->n_features; f++)
    threshold_count += encoder->features[f].n_thresholds;
  model->features = SB_NEW(job->ctx, cpu_byte_feature, encoder->n_features);
  model->thresholds = SB_NEW(job->ctx, double, threshold_count);
  int64_t segment_count = threshold_count / CPU_SEGMENT_THRESHOLDS + encoder->n_features;
  model->segments = SB_NEW(job->ctx, cpu_key_segment, segment_count);
  SB_TRY(job->ctx->status);
  memset(model->segments, -1, (size_t)segment_count * sizeof *model->segments);
  double *thresholds = model->thresholds;
  cpu_key_segment *segments = model->segments;
  for (int32_t f = 0; f < encoder->n_features; f++) {
    const sb_encoded_feature *source = &encoder->features[f];
    sb_key_kind kind = source->kind == SB_KEY_CATEGORY ? SB_KEY_CATEGORY : SB_KEY_RANK;
    model->features[f] = (cpu_byte_feature){
        .encoding = {.feature = source->feature, .kind = kind, .thresholds = thresholds},
        .segment_count = 1,
        .segments = segments};
    thresholds += source->n_thresholds;
    segments += sb_ceil_div(source->n_thresholds, CPU_SEGMENT_THRESHOLDS);
    for (int side = 0; side < 2; side++) {
      if (source->key_offset[side] >= 0)
        job->feature_indices[source->key_offset[side] / SB_KEY_ROWS] = f;
    }
  }
  return SB_OK;
}

// Sorts the numeric splits of all features at once. A split's entry in `values` is its threshold.
static sb_status rank_thresholds(const conversion_job *job) {
  const sb_flat_model *flat = job->flat;
  sb_sort_item *items = SB_NEW(job->ctx, sb_sort_item, flat->n_nodes);
  SB_TRY(job->ctx->status);
  int64_t item_count = 0;
  for (int64_t node = 0; node < flat->n_nodes; node++) {
    items[item_count] = (sb_sort_item){sb_to_sort_key(flat->values[node]), node};
    item_count += flat->nodes[node].threshold != INT32_MAX;
  }
  sb_radix_sort(items, items + item_count, item_count);
  for (const sb_sort_item *item = items; item < items + item_count; item++) {
    cpu_byte_feature *feature = get_feature(job, &flat->nodes[item->payload]);
    sb_encoded_feature *encoding = &feature->encoding;
    double threshold = sb_from_sort_key(item->key);
    int32_t count = encoding->n_thresholds;
    if (count == 0 || encoding->thresholds[count - 1] != threshold) {
      encoding->thresholds[encoding->n_thresholds++] = threshold;
      feature->segment_count = count / CPU_SEGMENT_THRESHOLDS + 1;
    }
    job->ranks[item->payload] = encoding->n_thresholds - 1;
  }
  sb_free(job->ctx, items);
  return SB_OK;
}

// Assigns `column_count` key columns on first use.
static int32_t get_key_offset(cpu_byte_model *model, int32_t *key_offset, int64_t column_count) {
  if (*key_offset >= 0) return *key_offset;
  *key_offset = (int32_t)model->block_size;
  model->block_size += column_count * CPU_BYTE_ROWS;
  return *key_offset;
}

static cpu_byte_node make_node(int32_t key_offset, int32_t left, int32_t max_left_key) {
  return (cpu_byte_node){key_offset, 256 * left + 255 - max_left_key + CPU_KEY_BIAS};
}

static void convert_node(const conversion_job *job, int64_t index) {
  cpu_byte_model *model = job->model;
  const sb_flat_node *node = &job->flat->nodes[index];
  cpu_byte_feature *feature = get_feature(job, node);
  int32_t key_offset = 0;
  int32_t max_left_key = 255;
  if (node->bitset) {
    key_offset = get_key_offset(model, feature->segments->key_offset, 2);
  } else if (node->threshold != INT32_MAX) {
    const sb_encoded_feature *source = &model->encoder->features[feature - model->features];
    cpu_key_segment *segment = &feature->segments[job->ranks[index] / CPU_SEGMENT_THRESHOLDS];
    bool missing_right = node->key_offset == source->key_offset[1];
    key_offset = get_key_offset(model, &segment->key_offset[missing_right], 1);
    max_left_key = job->ranks[index] % CPU_SEGMENT_THRESHOLDS;
  }
  model->nodes[index] = make_node(key_offset, node->left, max_left_key);
  model->bitset_offsets[index] = node->bitset ? ZERO_BITSET_BYTES + node->bitset / 8 : 0;
}

static uint32_t repeat_byte(int32_t value) { return (uint8_t)value * 0x01010101U; }

static cpu_byte_split make_split(const conversion_job *job, int64_t first_node, int32_t node) {
  const cpu_byte_model *model = job->model;
  const sb_flat_node *source = &job->flat->nodes[first_node + node];
  cpu_byte_node converted = model->nodes[first_node + node];
  cpu_byte_split split = {.node = repeat_byte(node),
                          .left = repeat_byte(source->left),
                          .max_left_key = repeat_byte(255 - converted.transition),
                          .key_offset = converted.key_offset,
                          .bitset_offset = model->bitset_offsets[first_node + node]};
  if (source->bitset) {
    int32_t category_count = count_categories(model->encoder, &get_feature(job, source)->encoding);
    split.lookup_count = (int32_t)sb_ceil_div(category_count + 8, 8LL * CPU_LOOKUP_BYTES);
  }
  return split;
}

// A level is a top level if its splits cost less than one descent step.
static void convert_tree(conversion_job *job, int64_t tree_index) {
  const sb_flat_tree *source = &job->flat->trees[tree_index];
  const sb_flat_node *nodes = job->flat->nodes + source->first_node;
  cpu_byte_tree tree = {.first_split = job->split_count, .step_count = source->depth};
  for (int32_t node = 0; node < source->n_nodes; node++) {
    convert_node(job, source->first_node + node);
    tree.has_bitsets |= nodes[node].bitset != 0;
  }
  cpu_byte_split *splits = job->model->splits + tree.first_split;
  for (int32_t node = 0; tree.step_count > 0; tree.step_count--) {
    int32_t count = tree.split_count;
    int64_t cost = 0;
    for (int32_t level_end = 2 * count + 1; node < level_end; node++) {
      if (nodes[node].left == node) continue;
      splits[count] = make_split(job, source->first_node, node);
      cost += SPLIT_COST + LOOKUP_COST * splits[count++].lookup_count;
    }
    if (count > MAX_TOP_SPLITS || cost > (tree.has_bitsets ? 2 * STEP_COST : STEP_COST)) break;
    tree.split_count = count;
  }
  job->split_count += tree.split_count;
  job->model->trees[tree_index] = tree;
}

sb_status cpu_build_byte_model(sb_context *ctx, const sb_flat_model *flat,
                               const sb_encoder *encoder, cpu_byte_model *model) {
  *model = (cpu_byte_model){.flat = flat, .encoder = encoder};
  conversion_job job = {.ctx = ctx, .flat = flat, .model = model};
  job.feature_indices = SB_NEW(ctx, int32_t, flat->n_key_columns);
  job.ranks = SB_NEW(ctx, int32_t, flat->n_nodes);
  SB_TRY(init_features(&job));
  SB_TRY(rank_thresholds(&job));
  int64_t bitset_bytes = (flat->bitset_words + 1) * (int64_t)sizeof *flat->bitsets;
  model->trees = SB_NEW(ctx, cpu_byte_tree, flat->n_trees);
  model->splits = SB_NEW(ctx, cpu_byte_split, flat->n_nodes / 2);
  model->nodes = SB_NEW(ctx, cpu_byte_node, flat->n_nodes);
  model->bitset_offsets = SB_NEW(ctx, int32_t, flat->n_nodes);
  model->bitsets = SB_ZEROS(ctx, uint8_t, ZERO_BITSET_BYTES + bitset_bytes + CPU_LOOKUP_BYTES);
  SB_TRY(ctx->status);
  memcpy(model->bitsets + ZERO_BITSET_BYTES, flat->bitsets, (size_t)bitset_bytes);
  for (int64_t t = 0; t < flat->n_trees; t++) convert_tree(&job, t);
  // In a tree with categorical splits, a numeric split also reads the key column after its own.
  if (flat->bitset_words > 0) model->block_size += CPU_BYTE_ROWS;
  sb_free(ctx, job.feature_indices);
  sb_free(ctx, job.ranks);
  return SB_OK;
}

void cpu_free_byte_model(sb_context *ctx, const cpu_byte_model *model) {
  void *arrays[] = {model->features,       model->trees,   model->splits,     model->nodes,
                    model->bitset_offsets, model->bitsets, model->thresholds, model->segments};
  for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) sb_free(ctx, arrays[i]);
}
