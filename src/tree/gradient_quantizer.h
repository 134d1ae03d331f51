// Chooses a round's fixed point from the range of its gradients.
#pragma once

#include "backend/backend.h"
#include "common/params.h"
#include "common/weight_stats.h"

// Fills a plan and a minimum gain (in fixed-point units) for each output, and returns the number of
// limbs that histograms need. `ranges` must be finite.
int32_t sb_plan_quantization(const sb_params *params, const sb_loss_params *objectives,
                             const sb_weight_stats *weights, bool counts_rows,
                             const sb_gradient_range *ranges, sb_tree_plan *plans,
                             double *min_gain);

// The typical magnitude for a low-weight row, from `log_sum`, a field of `range`. A geometric mean
// is robust to outliers. Infinite if all gradients are zero.
double sb_geometric_mean(const sb_gradient_range *range, int64_t log_sum,
                         const sb_weight_stats *weights);

// The split parameters in the user's units.
sb_split_params sb_get_unscaled_params(const sb_params *params);

// The same for one tree: for losses whose hessian can vanish, `lambda` and `min_child_weight` are
// scaled down when the typical hessian is below 1/16.
sb_split_params sb_get_split_params(const sb_params *params, const sb_loss_params *objective,
                                    const sb_gradient_range *range);

// A gain in the user's units.
static inline double sb_unscale_gain(const sb_tree_plan *plan, double gain) {
  return gain / plan->g_scale * plan->h_scale / plan->g_scale;
}
