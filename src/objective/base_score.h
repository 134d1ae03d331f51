// The initial margin (intercept), and the loss constants that are estimated from the labels.
#pragma once

#include "backend/backend.h"
#include "common/params.h"

// Fills `intercept` and `loss_params` for each output. Without `base_score`, an intercept is the
// optimal constant margin, or an approximation of it.
sb_status sb_fit_constants(sb_context *ctx, const sb_params *params, const sb_dataset *dataset,
                           double *intercept, sb_loss_params *loss_params);

// The linear booster's initial bias for each output, `stride` apart, given the initial `margins` of
// the training rows on the host. It is 0 unless those are far from the labels: coordinate descent
// would distribute that offset over all coefficients, and correct them slowly or never.
sb_status sb_fit_initial_bias(sb_context *ctx, const sb_params *params, const sb_dataset *dataset,
                              const double *margins, double *bias, int64_t stride);
