// Best-first growth under `max_leaves`. Splitting one node at a time would synchronise with the
// backend for each, so all nodes that are currently among the best are expanded speculatively.
// Their children can only displace other nodes, so once every selected node is expanded, the
// selection equals that of sequential growth. Expanded nodes that are not selected are pruned.
#include "tree/grower.h"

static bool precedes(sb_candidate a, sb_candidate b) {
  return a.priority != b.priority ? a.priority > b.priority : a.timestamp < b.timestamp;
}

static void push_heap(sb_candidate *heap, int32_t *n, sb_candidate item) {
  int32_t i = (*n)++;
  for (; i > 0 && precedes(item, heap[(i - 1) / 2]); i = (i - 1) / 2) heap[i] = heap[(i - 1) / 2];
  heap[i] = item;
}

static int32_t pop_heap(sb_candidate *heap, int32_t *n) {
  int32_t node = heap[0].node;
  sb_candidate last = heap[--*n];
  int32_t i = 0;
  for (int32_t child = 1; child < *n; i = child, child = 2 * i + 1) {
    child += child + 1 < *n && precedes(heap[child + 1], heap[child]);
    if (!precedes(heap[child], last)) break;
    heap[i] = heap[child];
  }
  heap[i] = last;
  return node;
}

// Marks one tree's best nodes as `selected`, and adds those without children to `pending`.
static void select_nodes(sb_grower *grower, int32_t root) {
  int32_t n = 0;
  int32_t timestamp = 0;
  int32_t first = root;
  int32_t end = root + 1;
  for (int32_t n_leaves = 1; n_leaves < grower->params->max_leaves; n_leaves++) {
    for (int32_t id = first; id < end; id++) {
      const sb_node_state *state = &grower->node_states[id];
      double priority = grower->params->lossguide ? state->priority : 0;
      if (state->has_split) push_heap(grower->heap, &n, (sb_candidate){priority, timestamp++, id});
    }
    if (n == 0) return;
    int32_t id = pop_heap(grower->heap, &n);
    grower->node_states[id].selected = true;
    first = grower->nodes[id].left;
    end = first < 0 ? first : first + 2;
    if (first < 0) grower->pending[grower->n_pending++] = id;
  }
}

// Finishes the current trees.
static void prune_unselected(sb_grower *grower) {
  int32_t leaf_size = sb_get_leaf_size(grower->params);
  for (int32_t id = 0; id < grower->n_nodes; id++) {
    int32_t tree = grower->nodes[id].tree;
    bool is_current = tree >= grower->n_finished && tree < grower->n_started;
    if (!is_current || tree % leaf_size != 0 || grower->node_states[id].selected) continue;
    for (int32_t k = 0; k < leaf_size; k++) {
      int32_t node = sb_get_output_node(grower, id, k);
      grower->node_states[node].pruned = true;
      if (grower->nodes[node].left < 0) sb_release_slot(grower, grower->node_states[node].slot);
    }
  }
  grower->n_finished = grower->n_started;
}

sb_status sb_select_best_nodes(sb_grower *grower) {
  SB_RESERVE(grower->ctx, grower->heap, grower->n_nodes);
  SB_TRY(grower->ctx->status);
  for (int32_t id = 0; id < grower->n_nodes; id++) grower->node_states[id].selected = false;
  for (int32_t root = grower->n_finished; root < grower->n_started;
       root += sb_get_leaf_size(grower->params)) {
    select_nodes(grower, root);
  }
  if (grower->n_pending == 0) prune_unselected(grower);
  return SB_OK;
}
