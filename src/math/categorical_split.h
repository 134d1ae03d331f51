// Categorical splits. A split's bitset holds the categories that go right; all others go left,
// including unseen ones. A one-hot split has one category. Otherwise the node's categories are
// sorted by leaf weight, and the bitset is a prefix or a suffix of that order.
#pragma once

#include "math/split_gain.h"

SB_MATH bool sb_is_one_hot(const sb_split_params *params, int32_t n_categories) {
  return n_categories < params->max_cat_to_onehot;
}

// Categories sort by this key, then by their code.
SB_MATH uint64_t sb_get_category_key(const sb_split_params *params, sb_stats category) {
  return sb_to_sort_key(sb_calc_weight(params, (double)category.g, (double)category.h));
}

// The split's `bin` is the category. An empty category can separate the missing values.
SB_MATH void sb_try_one_hot_split(const sb_split_params *params, sb_stats node, int32_t feature,
                                  int32_t category, sb_stats subset, sb_stats missing,
                                  sb_split *best) {
  sb_try_missing_sides(params, node, feature, category, sb_stats_sub(node, subset), missing, best);
}

// Tries `size` categories from the low (0) or high (1) `end`. Missing values stay on the left: the
// other end gives the mirrored split. Ties go to the smaller subset.
SB_MATH void sb_try_subset_split(const sb_split_params *params, sb_stats node, int32_t feature,
                                 int32_t size, int32_t end, sb_stats subset, sb_stats missing,
                                 sb_split *best) {
  sb_split candidate = {0, feature, 2 * size + end, sb_get_missing_side(missing),
                        sb_stats_sub(node, subset)};
  sb_try_split(params, node, candidate, best);
}

// The index in the sorted order of the i-th category from `end`.
SB_MATH int32_t sb_get_subset_index(int32_t end, int32_t i, int32_t n_present) {
  return end ? n_present - 1 - i : i;
}

// Sets the bits of the categories that `split` sends right, in a zeroed bitset.
SB_MATH void sb_fill_bitset(const sb_split *split, bool one_hot, const uint32_t *order,
                            int32_t n_present, uint8_t *bitset) {
  if (one_hot) sb_set_bit(bitset, (uint32_t)split->bin);
  for (int32_t i = 0; !one_hot && i < split->bin / 2; i++)
    sb_set_bit(bitset, order[sb_get_subset_index(split->bin & 1, i, n_present)]);
}
