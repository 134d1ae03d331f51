// Faster convergence for cyclic descent with a `tolerance`: centring and an active set
// (term_order.c), and extrapolation (extrapolation.c). All three run on the host and depend only on
// the data, the round and the path, so devices, MPI ranks and continued runs agree.
#pragma once

#include "linear/gblinear.h"

// A round whose index is a multiple of this visits all terms, and starts from an extrapolation of
// the preceding SB_CYCLE_ROUNDS rounds.
constexpr int SB_CYCLE_ROUNDS = 6;

static inline bool sb_is_accelerated(const sb_params *params) {
  return params->tolerance > 0 && params->selector == SB_CYCLIC;
}

// The coefficients `age` rounds before the current ones. Null if no path has that round.
static inline const double *sb_get_past_coefficients(const sb_linear *linear, int64_t age) {
  if (age < linear->n_rounds) return linear->path[linear->n_rounds - 1 - age];
  int64_t index = linear->config.n_init_rounds + linear->n_rounds - 1 - age;
  return index < 0 ? nullptr : linear->config.init_path + index * linear->n_coefficients;
}

// Sets `*order` to all terms or to the active set of `round`, with bias updates between them.
sb_status sb_get_full_order(sb_linear *linear, sb_term_order **order);
sb_status sb_get_active_order(sb_linear *linear, int64_t round, sb_term_order **order);

// The host bytes that the two orders add to those of an epoch.
int64_t sb_get_term_order_bytes(const sb_design_matrix *train);

// Replaces `linear->coefficients` by the estimated limit of the last SB_CYCLE_ROUNDS rounds.
// Returns false, and changes nothing, if there is no estimate.
bool sb_extrapolate_coefficients(sb_linear *linear);

// Whether the epoch from the extrapolated coefficients to `next` is no longer than the last round.
bool sb_is_step_shorter(const sb_linear *linear, const double *next);
