// Gradient-based sampling of a round's rows (see math/gradient_sampling.h).
#pragma once

#include "tree/grower.h"

// Zeroes the gradient pairs of unsampled rows and reweights the others, in the backend. Updates
// `weights` and `ranges` to describe the result.
sb_status sb_sample_by_gradient(const sb_grower *grower, int64_t round, sb_weight_stats *weights,
                                sb_gradient_range *ranges);
