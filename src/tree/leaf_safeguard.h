// Safeguarded Newton steps for tree nodes. Near a node's optimum the step is XGBoost's. Far from
// it, where that step diverges or stalls, it is bounded.
#pragma once

#include "common/params.h"
#include "math/split_gain.h"

// A node's value before `eta`, from the gradient sums of the node and of its tree's root. `split`
// is in unquantized units.
double sb_compute_leaf_weight(const sb_params *params, const sb_split_params *split,
                              sb_gpair node_sums, sb_gpair root_sums, bool is_root);
