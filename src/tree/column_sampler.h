// Nested column sampling by tree, level and node, and the feature masks of interaction constraints.
#pragma once

#include "common/params.h"
#include "data/binned_matrix.h"

typedef struct {
  const sb_params *params;
  const sb_matrix *matrix;
  int64_t round;
  int32_t n_tree, n_level, n_node;  // features at each stage
  int32_t *tree_features;           // [tree][n_tree]
  uint8_t *tree_masks;              // [tree][feature group]
  int32_t *features;                // scratch
  sb_sort_item *sampling_keys;      // scratch, with feature weights
  // The interaction sets that contain feature j, ascending, start at feature_set_start[j].
  int32_t *feature_set_start, *feature_sets;
  uint8_t *path_mask;     // [feature group]: the features that the current path allows
  int32_t *active_sets;   // the interaction sets that contain every feature of the path, ascending
  int32_t n_active_sets;  // -1 while the path is empty
} sb_column_sampler;

sb_status sb_sampler_open(sb_context *ctx, const sb_params *params, const sb_matrix *matrix,
                          sb_column_sampler *sampler);

// Draws the features of a round's trees into `tree_masks`.
void sb_sample_tree_features(sb_column_sampler *sampler, int64_t round);

static inline bool sb_has_node_masks(const sb_column_sampler *sampler) {
  return sampler->n_node < sampler->n_tree || sampler->params->n_interaction_sets > 0;
}

// `path` identifies the node by its sequence of left and right branches.
void sb_sample_node_features(sb_column_sampler *sampler, int32_t tree, int32_t depth, uint64_t path,
                             uint8_t *mask);

// A node may use its ancestors' split features, and any interaction set that contains all of them.
void sb_begin_path(sb_column_sampler *sampler);
void sb_extend_path(sb_column_sampler *sampler, int32_t feature);
void sb_mask_by_path(sb_column_sampler *sampler, uint8_t *mask);
