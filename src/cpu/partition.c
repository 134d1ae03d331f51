// Partitions a node's rows between its children. The bins of a block of rows are gathered first, in
// a loop of independent loads, and the rows are then written to the two ends of the node's range.
#include "cpu/partition_simd.h"
#include "cpu/state.h"

// Searching a sparse row costs about as much as scattering and clearing this many entries.
constexpr int SEARCH_COST = 16;
constexpr int MIN_TASK_ROWS = 2048;
constexpr int BLOCK_ROWS = 1024;
constexpr int VECTOR_ROWS = 64;

// One split of some rows of a page.
typedef struct {
  sb_split_cond cond;
  const uint8_t *bitsets;
  const sb_page *page;
  const sb_feature_layout *layout;
  // Row r's bin is at column[r * stride], in one or two bytes. If null, sb_get_bin() is used.
  const uint8_t *column;
  size_t stride;
  bool is_u16;
  uint16_t xor_mask;  // applied to two-byte bins
  const uint32_t *in;
  cpu_free_range unfilled;
} split_job;

SB_INLINE void gather_bins(const split_job *job, const uint32_t *rows, int n, uint16_t *bins) {
  const uint8_t *column = job->column;
  size_t stride = job->stride;
  uint16_t xor_mask = job->xor_mask;
  if (!column) {
    for (int i = 0; i < n; i++) bins[i] = (uint16_t)sb_get_bin(job->page, job->layout, rows[i]);
  } else if (job->is_u16) {
#pragma GCC unroll 4
    for (int i = 0; i < n; i++) bins[i] = *(const uint16_t *)(column + rows[i] * stride) ^ xor_mask;
  } else if (stride == 1) {
#pragma GCC unroll 4
    for (int i = 0; i < n; i++) bins[i] = column[rows[i]];
  } else {
#pragma GCC unroll 4
    for (int i = 0; i < n; i++) bins[i] = column[rows[i] * stride];
  }
}

SB_INLINE void split_segment(void *arg, int64_t n_rows, int, sb_simd simd) {
  split_job *job = arg;
  const sb_split_cond cond = job->cond;
  const uint8_t *bitsets = job->bitsets;
  int32_t has_missing = job->layout->has_missing;
  // A table is faster than a category bitset, unless there are too few rows to pay for it.
  uint8_t table[SB_BYTE_BINS];
  int32_t n_bins = job->layout->n_bins;
  bool has_table = cond.bitset >= 0 && job->stride == 1 && n_bins <= n_rows;
  for (int32_t bin = 0; has_table && bin < n_bins; bin++)
    table[bin] = sb_goes_left(cond, bitsets, has_missing, bin);
  for (int64_t first = 0; first < n_rows; first += BLOCK_ROWS) {
    int n = (int)sb_min_i64(BLOCK_ROWS, n_rows - first);
    uint16_t bins[BLOCK_ROWS + VECTOR_ROWS];
    uint8_t left[BLOCK_ROWS];
    const uint32_t *rows = job->in + first;
    if (has_table) {
      const uint8_t *column = job->column;
#pragma GCC unroll 4
      for (int i = 0; i < n; i++) left[i] = table[column[rows[i]]];
    } else if (cond.bitset >= 0) {
      gather_bins(job, rows, n, bins);
      for (int i = 0; i < n; i++) left[i] = sb_goes_left(cond, bitsets, has_missing, bins[i]);
    } else {
      gather_bins(job, rows, n, bins);
      // Pads to full vectors, so that a small node has no scalar tail.
      memset(bins + n, 0, VECTOR_ROWS * sizeof *bins);
      for (int v = 0; v < n; v += VECTOR_ROWS) {
        SB_SIMD for (int i = 0; i < VECTOR_ROWS; i++) {
          left[v + i] = sb_numeric_goes_left(cond, has_missing, bins[v + i]);
        }
      }
    }
    job->unfilled = cpu_partition_flagged(simd, rows, left, n, job->unfilled);
  }
}
SB_VARIANTS(split_segment);

// Writes a sparse column's bins, XOR the default bin, to `bin_of_row`, or resets them to zero.
static void scatter_column(const cpu_columns *columns, int64_t lane,
                           const sb_feature_layout *layout, bool clear, uint16_t *bin_of_row) {
  uint16_t mask = clear ? 0 : UINT16_MAX;
  uint16_t default_bin = (uint16_t)layout->default_bin;
  for (uint32_t e = columns->start[lane], end = columns->start[lane + 1]; e < end; e++)
    bin_of_row[columns->rows[e]] = (columns->bins[e] ^ default_bin) & mask;
}

uint32_t cpu_split_rows(const cpu_state *state, int32_t dataset, int64_t page, sb_split_cond cond,
                        const uint8_t *bitsets, const uint32_t *in, uint32_t *out, uint32_t n,
                        int thread) {
  const sb_matrix *matrix = state->datasets[dataset].matrix;
  static const cpu_columns no_columns = {};
  const cpu_columns *copies = state->datasets[dataset].columns;
  const cpu_columns *columns = copies ? &copies[page] : &no_columns;
  const sb_feature_layout *layout = &matrix->layouts[cond.feature];
  split_job job = {cond,   bitsets,  &matrix->pages[page],
                   layout, .in = in, .unfilled = {out, out + n}};
  uint16_t *bin_of_row = nullptr;
  int64_t lane = 0;
  if (layout->storage == SB_DENSE_U8 && columns->bytes) {
    job.column = columns->bytes + (layout->tile_offset + layout->byte_offset) * job.page->capacity;
    job.stride = 1;
  } else if (layout->storage == SB_DENSE_U8 || layout->storage == SB_DENSE_U16) {
    job.column = sb_get_tile(job.page, layout->tile_offset) + layout->byte_offset;
    job.stride = (size_t)layout->row_bytes;
    job.is_u16 = layout->storage == SB_DENSE_U16;
  } else if (layout->storage == SB_SPARSE && columns->start) {
    lane = (int64_t)(layout->group - sb_get_sparse_tile(matrix)->first_group) * SB_LANES +
           layout->lane;
    if (columns->start[lane + 1] - columns->start[lane] <= (int64_t)n * SEARCH_COST) {
      bin_of_row = state->threads[thread].row_bin;
      scatter_column(columns, lane, layout, false, bin_of_row);
      job.column = (const uint8_t *)bin_of_row;
      job.stride = sizeof *bin_of_row;
      job.is_u16 = true;
      job.xor_mask = (uint16_t)layout->default_bin;
    }
  }
  split_segment_for[state->ctx->simd](&job, n, thread);
  if (bin_of_row) scatter_column(columns, lane, layout, true, bin_of_row);
  return (uint32_t)(job.unfilled.front - out);
}

static void partition_segment(const cpu_state *state, const sb_batch *batch,
                              const sb_expand_entry *entry, int64_t p, int thread) {
  cpu_segment parent = cpu_get_segments(state, entry->parent)[p];
  int64_t index = cpu_get_offset(state, entry->tree, &state->matrix->pages[p]) + parent.begin;
  uint32_t n_left = 0;
  if (parent.count > 0) {
    n_left = cpu_split_rows(state, 0, p, entry->cond, batch->bitsets,
                            state->rows[~entry->depth & 1] + index,
                            state->rows[entry->depth & 1] + index, parent.count, thread);
  }
  cpu_get_segments(state, entry->child)[p] = (cpu_segment){parent.begin, n_left};
  cpu_get_segments(state, entry->child + 1)[p] =
      (cpu_segment){parent.begin + n_left, parent.count - n_left};
}

static void count_child_rows(const cpu_state *state, const sb_expand_entry *entry) {
  int64_t n_left = 0;
  for (int64_t p = 0; p < state->matrix->n_pages; p++)
    n_left += cpu_get_segments(state, entry->child)[p].count;
  state->node_rows[entry->child] = n_left;
  state->node_rows[entry->child + 1] = state->node_rows[entry->parent] - n_left;
}

void cpu_partition_entry(const cpu_state *state, const sb_batch *batch,
                         const sb_expand_entry *entry, int thread) {
  for (int64_t p = 0; p < state->matrix->n_pages; p++)
    partition_segment(state, batch, entry, p, thread);
  count_child_rows(state, entry);
}

typedef struct {
  const cpu_state *state;
  const sb_batch *batch;
  const int32_t *entries;  // indices in the batch
  int64_t n_entries, n_tasks;
} partition_job;

// Each task takes an equal share of the (page, entry) segments, in page order.
static void partition_segments(void *arg, int64_t task, int thread) {
  const partition_job *job = arg;
  int64_t n_segments = job->n_entries * job->state->matrix->n_pages;
  int64_t first = n_segments * task / job->n_tasks;
  int64_t p = first / job->n_entries;
  int64_t i = first % job->n_entries;
  for (int64_t n = n_segments * (task + 1) / job->n_tasks - first; n > 0; n--) {
    partition_segment(job->state, job->batch, &job->batch->entries[job->entries[i]], p, thread);
    if (++i == job->n_entries) i = 0, p++;
  }
}

sb_status cpu_partition_rows(void *opaque, const sb_batch *batch) {
  cpu_state *state = opaque;
  sb_context *ctx = state->ctx;
  int64_t n_pages = state->matrix->n_pages;
  SB_RESERVE(ctx, state->segments, batch->n_nodes * n_pages);
  SB_RESERVE(ctx, state->node_rows, batch->n_nodes);
  int32_t *entries = SB_RESERVE(ctx, state->partitioned_entries, batch->n_entries);
  SB_TRY(ctx->status);
  cpu_choose_task_cost(state, batch);
  partition_job job = {state, batch, .entries = entries};
  int64_t n_rows = 0;
  for (int32_t e = 0; e < batch->n_entries; e++) {
    if (batch->entries[e].parent < 0 || cpu_is_deferred(state, &batch->entries[e])) continue;
    entries[job.n_entries++] = e;
    n_rows += state->node_rows[batch->entries[e].parent];
  }
  job.n_tasks = sb_min_i64(sb_min_i64(n_rows / MIN_TASK_ROWS + 1, job.n_entries * n_pages),
                           sb_max_i64(n_pages, 4LL * ctx->n_threads));
  SB_TRY(sb_parallel_for(ctx, job.n_tasks, partition_segments, &job));
  for (int64_t i = 0; i < job.n_entries; i++) count_child_rows(state, &batch->entries[entries[i]]);
  return SB_OK;
}
