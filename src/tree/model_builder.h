// Appends each round's trees to a model.
#pragma once

#include "model/tree_model.h"
#include "tree/grower.h"

// Stores each tree in breadth-first order. `weight` and `cover` are indexed by grower node.
sb_status sb_model_append(sb_model *model, const sb_grower *grower, const double *weight,
                          const double *cover);
