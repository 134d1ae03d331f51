// The order in which an epoch visits the terms.
#pragma once

#include "linear/gblinear.h"

// Updates the terms of one epoch. `order` is null unless the epoch is accelerated.
sb_status sb_update_selected_terms(sb_linear *linear, int64_t round, sb_term_order *order);
