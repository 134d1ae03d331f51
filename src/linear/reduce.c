// The linear booster over MPI ranks. A term's gradient is all-reduced before its step, so an epoch
// takes one small collective per term. The host updates the coefficients, because a rank may have
// no entry of a term.
#include "collective/communicator.h"
#include "linear/gblinear.h"

constexpr int64_t GRADIENT_WORDS = sizeof(sb_coord_gradient) / sizeof(int64_t);

// Non-negative doubles have the same order as their bit patterns.
sb_status sb_allreduce_units(sb_linear *linear) {
  int64_t *bits = SB_NEW(linear->ctx, int64_t, linear->n_terms);
  SB_TRY(linear->ctx->status);
  memcpy(bits, linear->units, (size_t)linear->n_terms * sizeof *bits);
  SB_TRY(sb_allreduce_max(linear->ctx, bits, linear->n_terms));
  memcpy(linear->units, bits, (size_t)linear->n_terms * sizeof *bits);
  sb_free(linear->ctx, bits);
  return SB_OK;
}

sb_status sb_allreduce_slots(sb_linear *linear, const int32_t *terms, int32_t n_terms,
                             int32_t output, int32_t n_outputs, sb_coord_slot *slots) {
  int64_t n = (int64_t)n_terms * n_outputs;
  sb_coord_gradient *gradients = SB_RESERVE(linear->ctx, linear->gradients, n);
  SB_TRY(linear->ctx->status);
  for (int64_t i = 0; i < n; i++) gradients[i] = slots[i].gradient;
  SB_TRY(sb_allreduce_sum(linear->ctx, (int64_t *)gradients, n * GRADIENT_WORDS));
  for (int64_t i = 0; i < n; i++) {
    int32_t term = terms[i % n_terms];
    slots[i] = (sb_coord_slot){
        gradients[i], linear->epoch_coefficients[(output + i / n_terms) * linear->n_terms + term],
        term};
  }
  return SB_OK;
}

sb_status sb_update_distributed(sb_linear *linear, const int32_t *term, int32_t output,
                                int32_t n_outputs) {
  sb_context *ctx = linear->ctx;
  sb_coord_slot *slots = SB_RESERVE(ctx, linear->step_slots, n_outputs);
  SB_TRY(sb_make_schedule(ctx, linear->train, &linear->schedule_config, term, 1,
                          &linear->sum_schedule));
  SB_TRY(linear->backend->run(linear->state, &linear->sum_schedule, output, n_outputs, slots));
  SB_TRY(sb_allreduce_slots(linear, term, 1, output, n_outputs, slots));
  double unit = linear->units[*term];
  bool has_step = false;
  for (int64_t k = 0; k < n_outputs; k++) {
    double step = sb_calc_coord_delta(&linear->update_params[output + k], &slots[k], unit);
    linear->epoch_coefficients[(output + k) * linear->n_terms + *term] =
        slots[k].coefficient + step * unit;
    has_step |= step != 0;
  }
  if (has_step) {
    SB_TRY(sb_make_update_schedule(ctx, &linear->sum_schedule, &linear->schedule));
    SB_TRY(linear->backend->run(linear->state, &linear->schedule, output, n_outputs, slots));
  }
  sb_page_file_evict(&linear->train->page_file);
  return SB_OK;
}
