// Sums each leaf's gradients at full precision, and adds leaf values to the margins. Each row is
// first labeled with its leaf (see cpu_state.leaves), so both steps read the rows sequentially.
#include "cpu/state.h"

constexpr int MERGE_TASK_NODES = 256;

// Consecutive rows are often in one leaf, and would wait for each other's stores. So small trees
// have several copies of each sum, which rows take in turn.
constexpr int SUM_COPIES = 4;
constexpr int64_t MAX_COPIED_NODES = 256;  // per tree
constexpr int LIMBS = sizeof(sb_leaf_sum) / sizeof(int64_t);

typedef int64_t leaf_limbs __attribute__((vector_size(sizeof(sb_leaf_sum)), aligned(8), may_alias));

typedef struct {
  cpu_state *state;
  const sb_trees *trees;
  const double *values;
  int32_t dataset;
  sb_leaf_sum *sums;
  int64_t n_copies;
  int32_t *row_leaf;
  int64_t stride;
} leaf_job;

// One tree on one page.
typedef struct {
  const leaf_job *job;
  int32_t tree;
  int64_t page;
  uint32_t *leaves;
  int thread;
} page_task;

// Runs `task` for each tree and page of the job's dataset.
static sb_status run_on_pages(leaf_job *job, sb_task task) {
  const sb_problem *problem = job->state->problem;
  int64_t n_pages = job->state->datasets[job->dataset].matrix->n_pages;
  return sb_parallel_for(job->state->ctx, problem->n_outputs * n_pages, task, job);
}

// Whether cpu_sum_leaves() has already labeled these rows.
static bool is_labeled(const leaf_job *job) { return job->dataset == 0 && !job->trees->roots; }

static page_task make_page_task(const leaf_job *job, int64_t task, int thread) {
  const cpu_state *state = job->state;
  int32_t tree = (int32_t)(task % state->problem->n_outputs);
  int64_t page = task / state->problem->n_outputs;
  uint32_t *leaves = is_labeled(job)
                         ? state->leaves + cpu_get_offset(state, tree, &state->matrix->pages[page])
                         : state->threads[thread].leaves;
  return (page_task){job, tree, page, leaves, thread};
}

static void label_rows(uint32_t leaf, const uint32_t *rows, uint32_t n, uint32_t *leaves) {
#pragma GCC unroll 4
  for (uint32_t i = 0; i < n; i++) leaves[rows[i]] = leaf;
}

// The rows that the tree was grown on are already partitioned.
static void label_sampled(const page_task *work, int64_t offset, int32_t id) {
  const cpu_state *state = work->job->state;
  const sb_node *node = &work->job->trees->nodes[id];
  cpu_segment segment = cpu_get_segments(state, id)[work->page];
  if (node->left < 0) {
    label_rows(2 * (uint32_t)id, state->rows[node->depth & 1] + offset + segment.begin,
               segment.count, work->leaves);
  } else if (segment.count > 0) {
    label_sampled(work, offset, node->left);
    label_sampled(work, offset, node->left + 1);
  }
}

// Other rows are partitioned here, alternating between two buffers.
static void label_by_partition(const page_task *work, int32_t id, uint32_t *rows, uint32_t *buffer,
                               uint32_t n) {
  const leaf_job *job = work->job;
  const sb_node *node = &job->trees->nodes[id];
  if (n == 0 || node->left < 0) {
    label_rows(2 * (uint32_t)id + 1, rows, n, work->leaves);
    return;
  }
  uint32_t n_left = cpu_split_rows(job->state, job->dataset, work->page, node->cond,
                                   job->trees->bitsets, rows, buffer, n, work->thread);
  label_by_partition(work, node->left, buffer, rows, n_left);
  label_by_partition(work, node->left + 1, buffer + n_left, rows + n_left, n - n_left);
}

// Adds LIMBS rows to their leaves. `limbs` is laid out [limb][SB_BLOCK], and is transposed here.
SB_INLINE void add_to_sums(const int64_t *limbs, const uint32_t *leaves, size_t n_copies,
                           leaf_limbs *sums) {
  leaf_limbs in[LIMBS];
#pragma GCC unroll 4
  for (int64_t l = 0; l < LIMBS; l++) in[l] = *(const leaf_limbs *)(limbs + l * SB_BLOCK);
  leaf_limbs even_g = __builtin_shufflevector(in[0], in[1], 0, 4, 2, 6);
  leaf_limbs odd_g = __builtin_shufflevector(in[0], in[1], 1, 5, 3, 7);
  leaf_limbs even_h = __builtin_shufflevector(in[2], in[3], 0, 4, 2, 6);
  leaf_limbs odd_h = __builtin_shufflevector(in[2], in[3], 1, 5, 3, 7);
  size_t mask = n_copies - 1;
  sums[leaves[0] * n_copies] += __builtin_shufflevector(even_g, even_h, 0, 1, 4, 5);
  sums[leaves[1] * n_copies + (1 & mask)] += __builtin_shufflevector(odd_g, odd_h, 0, 1, 4, 5);
  sums[leaves[2] * n_copies + (2 & mask)] += __builtin_shufflevector(even_g, even_h, 2, 3, 6, 7);
  sums[leaves[3] * n_copies + (3 & mask)] += __builtin_shufflevector(odd_g, odd_h, 2, 3, 6, 7);
}

SB_INLINE void sum_page(void *arg, int64_t task, int thread, sb_simd) {
  page_task work = make_page_task(arg, task, thread);
  const cpu_state *state = work.job->state;
  const sb_page *page = &state->matrix->pages[work.page];
  int64_t offset = cpu_get_offset(state, work.tree, page);
  uint32_t n_sampled = cpu_get_segments(state, work.tree)[work.page].count;
  label_sampled(&work, offset, work.tree);
  label_by_partition(&work, work.tree, state->rows[0] + offset + n_sampled,
                     state->threads[thread].rows[0], (uint32_t)page->n_rows - n_sampled);
  sb_sum_scale g_scale = state->plan.trees[work.tree].g_sum;
  sb_sum_scale h_scale = state->plan.trees[work.tree].h_sum;
  leaf_limbs *sums = (leaf_limbs *)state->threads[thread].sums;
  size_t n_copies = (size_t)work.job->n_copies;
  for (int64_t first = 0; first < page->n_rows; first += SB_BLOCK) {
    int64_t n = sb_min_i64(SB_BLOCK, page->n_rows - first);
    const double *g = state->g + offset + first;
    const double *h = state->h + offset + first;
    const uint32_t *leaves = work.leaves + first;
    alignas(64) int64_t limbs[LIMBS][SB_BLOCK];
    SB_SIMD for (int64_t i = 0; i < n; i++) {
      limbs[0][i] = sb_get_high_limb(g[i], g_scale);
      limbs[1][i] = sb_get_low_limb(g[i], g_scale);
      limbs[2][i] = sb_get_high_limb(h[i], h_scale);
      limbs[3][i] = sb_get_low_limb(h[i], h_scale);
    }
    int64_t i = 0;
    for (; i + LIMBS <= n; i += LIMBS)
      add_to_sums((int64_t *)limbs + i, leaves + i, n_copies, sums);
    for (; i < n; i++)
      sums[leaves[i] * n_copies] +=
          (leaf_limbs){limbs[0][i], limbs[1][i], limbs[2][i], limbs[3][i]};
  }
}
SB_VARIANTS(sum_page);

// Moves the threads' sums for some nodes into the totals.
static void merge_sums(void *arg, int64_t task, int) {
  const leaf_job *job = arg;
  int64_t first = task * MERGE_TASK_NODES;
  int64_t end = sb_min_i64(first + MERGE_TASK_NODES, job->trees->n_nodes);
  memset(job->sums + first, 0, (size_t)(end - first) * sizeof *job->sums);
  for (int t = 0; t < job->state->ctx->n_threads; t++) {
    sb_leaf_sum *partial = job->state->threads[t].sums;
    for (int64_t id = first; id < end; id++) {
      if (job->trees->nodes[id].left >= 0) continue;
      sb_leaf_sum *copies = partial + 2 * id * job->n_copies;
      for (int64_t c = 0; c < job->n_copies; c++) sb_leaf_sum_merge(&job->sums[id], copies[c]);
      memset(copies, 0, (size_t)(2 * job->n_copies) * sizeof *copies);
    }
  }
}

static int64_t get_max_copied_nodes(const sb_problem *problem, int64_t n_rows) {
  return sb_min_i64(MAX_COPIED_NODES * problem->n_outputs, n_rows / 16);
}

// sb_estimate_tree_bytes() covers the first copy.
int64_t cpu_estimate_sum_bytes(const sb_problem *problem, int64_t n_rows) {
  int64_t n_nodes =
      sb_min_i64(get_max_copied_nodes(problem, n_rows), sb_get_max_node_count(problem));
  return n_nodes * 3 * (SUM_COPIES - 1) * (int64_t)sizeof(sb_leaf_sum);
}

sb_status cpu_sum_leaves(void *opaque, const sb_trees *trees, sb_leaf_sum *sums) {
  cpu_state *state = opaque;
  sb_context *ctx = state->ctx;
  int64_t max_copied_nodes = get_max_copied_nodes(state->problem, state->matrix->n_rows);
  int64_t n_copies = trees->n_nodes <= max_copied_nodes ? SUM_COPIES : 1;
  if (state->n_sums < 2 * n_copies * trees->n_nodes) {
    state->n_sums = 3 * n_copies * trees->n_nodes;
    for (int t = 0; t < ctx->n_threads; t++) {
      sb_free(ctx, state->threads[t].sums);
      state->threads[t].sums = SB_ZEROS(ctx, sb_leaf_sum, state->n_sums);
    }
  }
  leaf_job job = {.state = state, .trees = trees, .sums = sums, .n_copies = n_copies};
  SB_TRY(run_on_pages(&job, sum_page_for[ctx->simd]));
  return sb_parallel_for(ctx, sb_ceil_div(trees->n_nodes, MERGE_TASK_NODES), merge_sums, &job);
}

// Labels a page's rows for the tree at `root`, unless they are labeled. Returns the row count.
static uint32_t label_page(const page_task *work, int32_t root) {
  const cpu_state *state = work->job->state;
  uint32_t n = (uint32_t)state->datasets[work->job->dataset].matrix->pages[work->page].n_rows;
  if (is_labeled(work->job)) return n;
  uint32_t *const *rows = state->threads[work->thread].rows;
  for (uint32_t i = 0; i < n; i++) rows[0][i] = i;
  label_by_partition(work, root, rows[0], rows[1], n);
  return n;
}

static void add_to_page(void *arg, int64_t task, int thread) {
  page_task work = make_page_task(arg, task, thread);
  const sb_trees *trees = work.job->trees;
  const cpu_dataset *dataset = &work.job->state->datasets[work.job->dataset];
  const sb_matrix *matrix = dataset->matrix;
  double *restrict margin =
      dataset->margin + work.tree * matrix->n_rows + matrix->pages[work.page].first_row;
  const double *restrict values = work.job->values;
  for (int32_t r = 0; r < (trees->roots ? trees->n_roots : 1); r++) {
    int32_t root = trees->roots ? trees->roots[r] : work.tree;
    uint32_t n = trees->nodes[root].tree == work.tree ? label_page(&work, root) : 0;
#pragma GCC unroll 4
    for (uint32_t i = 0; i < n; i++) margin[i] += values[work.leaves[i] / 2];
  }
}

static void find_in_page(void *arg, int64_t task, int thread) {
  page_task work = make_page_task(arg, task, thread);
  const sb_page *page = &work.job->state->datasets[work.job->dataset].matrix->pages[work.page];
  int32_t *row_leaf = work.job->row_leaf + work.tree * work.job->stride + page->first_row;
  uint32_t n = label_page(&work, work.tree);
  for (uint32_t i = 0; i < n; i++) row_leaf[i] = (int32_t)(work.leaves[i] / 2);
}

sb_status cpu_find_leaves(void *opaque, int32_t dataset, const sb_trees *trees, int32_t *row_leaf,
                          int64_t stride) {
  leaf_job job = {opaque, trees, .dataset = dataset, .row_leaf = row_leaf, .stride = stride};
  return run_on_pages(&job, find_in_page);
}

sb_status cpu_add_leaves(void *opaque, int32_t dataset, const sb_trees *trees,
                         const double *values) {
  return run_on_pages(&(leaf_job){opaque, trees, .values = values, .dataset = dataset},
                      add_to_page);
}
