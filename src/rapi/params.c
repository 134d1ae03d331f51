// Reads the list from encode_params() in R/params-native.R into sb_params, by a descriptor table.
#include <stddef.h>

#include "rapi/train_args.h"

typedef enum { BOOL, INT32, INT64, DOUBLE, DOUBLE_ARRAY, INT32_ARRAY, BYTE_ARRAY } param_type;

typedef struct {
  const char *name;
  size_t offset;  // in sb_params
  param_type type;
} param_descriptor;

// clang-format off
#define TYPE_OF(member)                                                                      \
  _Generic((sb_params){}.member, bool: BOOL, int32_t: INT32, uint32_t: INT32, double: DOUBLE, \
           int64_t: INT64, uint64_t: INT64, const double *: DOUBLE_ARRAY,                     \
           const int32_t *: INT32_ARRAY, const uint8_t *: BYTE_ARRAY, const int8_t *: BYTE_ARRAY)
#define NAMED(name, member) {name, offsetof(sb_params, member), TYPE_OF(member)}
#define PARAM(member) NAMED(#member, member)

static const param_descriptor descriptors[] = {
    PARAM(loss), PARAM(custom), PARAM(linear), PARAM(n_outputs), PARAM(loss_parameters),
    PARAM(distribution), PARAM(scale_pos_weight), PARAM(base_score), PARAM(base_score_is_margin),
    PARAM(eta), PARAM(gamma), PARAM(lambda), PARAM(alpha), PARAM(max_delta_step), PARAM(seed),
    // Trees
    PARAM(min_child_weight), PARAM(min_child_rows), PARAM(max_depth), PARAM(max_leaves),
    PARAM(max_cat_to_onehot), PARAM(max_cat_threshold), PARAM(lossguide), PARAM(multi_output),
    PARAM(num_parallel_tree), PARAM(max_cached_hist_node), PARAM(missing_as_zero), PARAM(monotone),
    PARAM(interaction_start), PARAM(interaction_features), PARAM(n_interaction_sets),
    // Sampling
    PARAM(subsample), PARAM(colsample_bytree), PARAM(colsample_bylevel), PARAM(colsample_bynode),
    PARAM(feature_weights), PARAM(gradient_based),
    // The linear booster
    PARAM(selector), PARAM(top_k), PARAM(tolerance),
    // Ranking
    NAMED("sample_pairs", rank.sample_pairs),
    NAMED("n_pairs", rank.n_pairs),
    NAMED("lambdarank_normalization", rank.normalization),
    NAMED("lambdarank_score_normalization", rank.score_normalization),
    NAMED("lambdarank_unbiased", rank.unbiased),
    NAMED("lambdarank_bias_norm", rank.bias_norm),
    NAMED("ndcg_exp_gain", rank.exp_gain),
    // DART
    NAMED("dart", dart.enabled),
    NAMED("weighted_drop", dart.weighted),
    NAMED("normalize_forest", dart.normalize_forest),
    NAMED("one_drop", dart.one_drop),
    NAMED("rate_drop", dart.rate_drop),
    NAMED("skip_drop", dart.skip_drop),
    {}};
// clang-format on

static sb_status fail_param(sb_context *ctx, const char *name) {
  return sb_fail(ctx, SB_ERROR_PARAM, "The native parameter `%s` is missing or invalid.", name);
}

static bool has_field(SEXP list, const char *name) {
  SEXP names = Rf_getAttrib(list, R_NamesSymbol);
  for (int i = 0; i < Rf_length(names); i++) {
    if (strcmp(CHAR(STRING_ELT(names, i)), name) == 0) return true;
  }
  return false;
}

// An array may be NULL, but its name must be present. A scalar must not be NA.
static sb_status read_param(sb_context *ctx, SEXP list, const param_descriptor *param, void *to) {
  SEXP value = sb_get_field(list, param->name);
  if (param->type >= DOUBLE_ARRAY) {
    if (value == R_NilValue)
      return has_field(list, param->name) ? SB_OK : fail_param(ctx, param->name);
    SEXPTYPE type = param->type == DOUBLE_ARRAY  ? REALSXP
                    : param->type == INT32_ARRAY ? INTSXP
                                                 : RAWSXP;
    const void *data = sb_get_field_data(ctx, list, param->name, type, -1);
    memcpy(to, (const void *)&data, sizeof data);
    return ctx->status;
  }
  double number = Rf_asReal(value);
  if (isnan(number)) return fail_param(ctx, param->name);
  if (param->type == BOOL) *(bool *)to = number != 0;
  if (param->type == INT32) *(int32_t *)to = (int32_t)number;
  if (param->type == INT64) *(int64_t *)to = (int64_t)number;
  if (param->type == DOUBLE) *(double *)to = number;
  return SB_OK;
}

sb_status sb_read_params(sb_context *ctx, SEXP list, sb_params *params) {
  *params = (sb_params){};
  for (const param_descriptor *param = descriptors; param->name; param++)
    SB_TRY(read_param(ctx, list, param, (char *)params + param->offset));
  if (!params->dart.enabled) return SB_OK;
  SEXP lists = sb_get_field(list, "dart_quantizers");
  if (Rf_length(lists) == 0) return fail_param(ctx, "dart_quantizers");
  sb_dart_quantizer *quantizers = SB_NEW(ctx, sb_dart_quantizer, LENGTH(lists));
  for (int i = 0; quantizers && i < LENGTH(lists); i++) {
    quantizers[i].step = sb_get_double(VECTOR_ELT(lists, i), "quantum");
    quantizers[i].recomputes_margins = sb_get_int(VECTOR_ELT(lists, i), "recomputes_margins");
  }
  params->dart.quantizers = quantizers;
  return ctx->status;
}

// `scheduled_params` in R/callback.R lists the parameters that users may schedule.
sb_status sb_apply_schedules(sb_context *ctx, SEXP schedules, int32_t round, sb_params *params) {
  for (int i = 0; i < Rf_length(schedules); i++) {
    const char *name = CHAR(STRING_ELT(Rf_getAttrib(schedules, R_NamesSymbol), i));
    const param_descriptor *param = descriptors;
    while (param->name && strcmp(param->name, name) != 0) param++;
    if (!param->name || param->type != DOUBLE) return fail_param(ctx, name);
    *(double *)((char *)params + param->offset) = REAL_RO(VECTOR_ELT(schedules, i))[round];
  }
  return SB_OK;
}
