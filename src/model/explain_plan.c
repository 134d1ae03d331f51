// Builds the plan of an explanation, and copies it to memory that outlives the call.
#include "model/explain_plan.h"

#include "model/flat_model.h"

sb_status sb_plan_explanation(sb_context *ctx, const sb_explain_request *request,
                              sb_explain_plan *plan) {
  *plan = (sb_explain_plan){};
  SB_TRY(sb_flatten_model(ctx, request->model, request->first_tree, request->end_tree,
                          request->n_outputs, request->input, &plan->flat, &plan->encoder));
  if (request->kind == SB_EXPLAIN_LEAVES) return SB_OK;
  return sb_plan_shap(ctx, request, &plan->flat, &plan->shap);
}

typedef struct {
  char *memory;  // null to count bytes only
  int64_t bytes;
} plan_writer;

static void *append_array(plan_writer *writer, const void *array, int64_t count, size_t size) {
  if (!array) return nullptr;
  int64_t offset = writer->bytes;
  writer->bytes += sb_round_up(count * (int64_t)size, 8);
  return writer->memory ? memcpy(writer->memory + offset, array, (size_t)count * size) : nullptr;
}

#define COPY_ARRAY(writer, array, count) \
  ((array) = append_array(writer, array, count, sizeof *(array)))

int64_t sb_copy_explain_plan(const sb_explain_plan *plan, void *memory) {
  plan_writer writer = {.memory = memory, .bytes = sb_round_up(sizeof *plan, 8)};
  sb_explain_plan copy = *plan;
  COPY_ARRAY(&writer, copy.flat.trees, copy.flat.n_trees);
  COPY_ARRAY(&writer, copy.flat.nodes, copy.flat.n_nodes);
  COPY_ARRAY(&writer, copy.flat.bitsets, copy.flat.bitset_words + 1);
  COPY_ARRAY(&writer, copy.encoder.features, copy.encoder.n_features);
  for (int32_t f = 0; f < copy.encoder.n_features; f++) {
    sb_encoded_feature feature = plan->encoder.features[f];
    COPY_ARRAY(&writer, feature.thresholds, feature.n_thresholds);
    if (copy.encoder.features) copy.encoder.features[f] = feature;
  }
  COPY_ARRAY(&writer, copy.shap.steps, copy.shap.n_steps);
  COPY_ARRAY(&writer, copy.shap.pairs, copy.shap.n_pairs);
  COPY_ARRAY(&writer, copy.shap.traversals, copy.shap.n_traversals);
  COPY_ARRAY(&writer, copy.shap.outputs, copy.flat.n_outputs);
  COPY_ARRAY(&writer, copy.shap.accumulators, copy.flat.n_outputs * copy.shap.n_columns);
  if (memory) memcpy(memory, &copy, sizeof copy);
  return writer.bytes;
}

sb_status sb_bind_explain_plan(sb_context *ctx, const sb_explain_request *request,
                               const sb_explain_plan *copy, sb_explain_plan *plan) {
  const sb_model *model = request->model;
  *plan = *copy;
  plan->flat.values = model->value + (copy->flat.n_trees ? model->start[request->first_tree] : 0);
  plan->shap.request = request;
  return sb_bind_encoder(ctx, request->input, &plan->encoder);
}
