// One histogram task: builds some feature blocks of an expand entry's histograms, and searches them
// while they are still in cache.
//
// Packed gradient pairs are added to thread-local bins, which are flushed to the node's histogram
// after the last chunk or near overflow. A histogram that is flushed once and is not kept never
// leaves the thread's scratch.
#include "cpu/histogram_rows.h"

constexpr int CHUNKS_PER_FLUSH = SB_FLUSH_ROWS / CPU_CHUNK_ROWS;

typedef struct {
  bool built, is_packed, in_scratch;
  cpu_row_reader reader;
} child_state;

typedef struct {
  const cpu_builder *builder;
  const cpu_state *state;
  cpu_hist_task task;
  const sb_expand_entry *entry;
  const uint8_t *mask;
  int thread;
  int channel, width;  // the current pass adds `width` channels; see cpu_gather_channel()
  int64_t chunk, n_chunks;
  child_state children[2];
} task_state;

// One bit for each group of a dense block that has a sampled feature. A sparse block gives 1.
SB_INLINE unsigned get_active_groups(const task_state *work, const cpu_feature_block *block) {
  if (block->tile->storage == SB_SPARSE) return 1;
  unsigned active = 0;
  for (int32_t g = block->first_group; g < block->first_group + block->n_groups; g++)
    active |= (unsigned)(work->mask[g] != 0) << (g - block->tile->first_group);
  return active;
}

// The task's first tile from block `b` on that has an active group, or null.
SB_INLINE const sb_tile *find_active_tile(const task_state *work, int32_t b) {
  for (; b < work->task.first_block + work->task.n_blocks; b++) {
    if (get_active_groups(work, &work->builder->blocks[b])) return work->builder->blocks[b].tile;
  }
  return nullptr;
}

// Stages the tile of `block`, which is its first active block in the task.
SB_INLINE void stage_tile(const task_state *work, cpu_row_reader *reader,
                          const cpu_feature_block *block) {
  const cpu_feature_block *blocks = work->builder->blocks;
  int32_t b = (int32_t)(block - blocks);
  unsigned active = 0;
  for (; b < work->task.first_block + work->task.n_blocks && blocks[b].tile == block->tile; b++)
    active |= get_active_groups(work, &blocks[b]);
  const sb_tile *next = find_active_tile(work, b);
  if (!next) next = find_active_tile(work, work->task.first_block);
  cpu_stage_tile(reader, block->tile, active, __builtin_popcount(active), next);
}

// ---- Accumulating and flushing

// The thread-local bins of a built child. Blocks that take only one chunk reuse the same memory.
SB_INLINE uint64_t *get_local_bins(const task_state *work, int s, const cpu_feature_block *block) {
  int64_t first_bin = work->builder->blocks[work->task.first_block].bin_offset;
  return work->children[s].reader.scratch->packed +
         (work->n_chunks == 1 ? 0 : (block->bin_offset - first_bin) * work->width);
}

// Whether a child is searched in its thread-local bins, with no flush.
SB_INLINE bool stays_local(const child_state *child, const cpu_feature_block *block) {
  return child->in_scratch && child->is_packed && !block->direct;
}

SB_INLINE cpu_histogram get_slot(const task_state *work, int s, const cpu_feature_block *block,
                                 bool is_packed) {
  cpu_histogram slot = cpu_get_slot(work->state, work->entry->slot[s], block->bin_offset);
  return is_packed ? (cpu_histogram){.g = slot.g} : slot;
}

SB_INLINE cpu_histogram get_histogram(const task_state *work, int s,
                                      const cpu_feature_block *block) {
  const child_state *child = &work->children[s];
  if (!child->in_scratch || block->direct) return get_slot(work, s, block, child->is_packed);
  if (child->is_packed) return (cpu_histogram){.g = (int64_t *)get_local_bins(work, s, block)};
  int64_t *g = child->reader.scratch->histogram;
  return (cpu_histogram){g, g + block->n_bins,
                         work->state->problem->tree.counts_rows ? g + 2 * block->n_bins : nullptr};
}

SB_INLINE void clear_histogram(cpu_histogram histogram, int64_t n_bins) {
  size_t bytes = (size_t)n_bins * sizeof(int64_t);
  memset(histogram.g, 0, bytes);
  if (histogram.h) memset(histogram.h, 0, bytes);
  if (histogram.rows) memset(histogram.rows, 0, bytes);
}

SB_INLINE bool needs_flush(const uint64_t *packed, int64_t n_words) {
  uint64_t overflow = 0;
#pragma omp simd reduction(| : overflow)
  for (int64_t c = 0; c < n_words; c++) overflow |= sb_needs_flush(packed[c]);
  return overflow != 0;
}

// Adds one channel of the bins, which are `stride` words apart, to `out`, or else overwrites it.
SB_INLINE void flush_channel(const task_state *work, const uint64_t *packed, int64_t stride,
                             int channel, int64_t n_bins, cpu_histogram out, bool adds) {
  if (!out.h || channel == work->state->plan.n_limbs) {
    uint64_t *sums = (uint64_t *)(out.h ? out.rows : out.g);
    SB_SIMD for (int64_t c = 0; c < n_bins; c++) {
      // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the last channel implies `rows`
      sums[c] = (adds ? sums[c] : 0) + packed[c * stride];
    }
    return;
  }
  int shift = channel * SB_LIMB_BITS;
  SB_SIMD for (int64_t c = 0; c < n_bins; c++) {
    int64_t g = (int64_t)((uint64_t)sb_unpack_g(packed[c * stride]) << shift);
    out.g[c] = (adds ? out.g[c] : 0) + g;
    out.h[c] = (adds ? out.h[c] : 0) + (sb_unpack_h(packed[c * stride]) << shift);
  }
}

SB_INLINE void flush_bins(const task_state *work, uint64_t *packed, int64_t n_bins, int width,
                          cpu_histogram out, bool written) {
  if (!written && out.rows) memset(out.rows, 0, (size_t)n_bins * sizeof(int64_t));
  // The first flush of any task is of channel 0.
  written ? flush_channel(work, packed, width, work->channel, n_bins, out, true)
          : flush_channel(work, packed, width, 0, n_bins, out, false);
  if (width == 2) flush_channel(work, packed + 1, 2, work->channel + 1, n_bins, out, true);
  memset(packed, 0, (size_t)(n_bins * width) * sizeof *packed);
}

SB_INLINE void add_direct(const task_state *work, const cpu_row_reader *reader,
                          const cpu_feature_block *block, int channel, cpu_histogram out) {
  bool counts_rows = channel == work->state->plan.n_limbs;
  int64_t scale = counts_rows ? 1 : (int64_t)1 << (channel * SB_LIMB_BITS);
  int64_t *out_h = counts_rows ? out.rows : out.h;
  const uint64_t *gpair = reader->scratch->gpairs + (channel - work->channel);
  const cpu_row_run *end = reader->chunk.runs + reader->chunk.n_runs;
  for (const cpu_row_run *run = reader->chunk.runs; run < end; run++) {
    for (int i = 0; i < run->n; i++, gpair += work->width) {
      uint64_t g = out_h ? (uint64_t)(sb_unpack_g(*gpair) * scale) : *gpair;
      const int64_t *start = &run->page->row_start[run->rows[i]];
      for (int64_t e = start[0]; e < start[1]; e++) {
        int64_t bin = run->page->entries[e] - block->bin_offset;
        if (bin < 0) continue;
        if (bin >= block->n_bins) break;
        ((uint64_t *)out.g)[bin] += g;
        if (out_h) out_h[bin] += sb_unpack_h(*gpair) * scale;
      }
    }
  }
}

SB_INLINE void add_packed(const task_state *work, cpu_row_reader *reader,
                          const cpu_feature_block *block, uint64_t *packed) {
  cpu_hist_scratch *scratch = reader->scratch;
  if (block->tile->storage == SB_SPARSE) {
    const uint64_t *gpairs = scratch->gpairs;
    const cpu_row_run *end = reader->chunk.runs + reader->chunk.n_runs;
    for (const cpu_row_run *run = reader->chunk.runs; run < end; run++) {
      cpu_accumulate_sparse(run->page, run->rows, gpairs, run->n, work->width,
                            (uint32_t)block->bin_offset, packed);
      gpairs += (ptrdiff_t)run->n * work->width;
    }
    return;
  }
  if (reader->staged != block->tile) stage_tile(work, reader, block);
  for (int32_t g = block->first_group; g < block->first_group + block->n_groups; g++) {
    if (!work->mask[g]) continue;
    const sb_feature_group *group = &work->state->matrix->groups[g];
    cpu_group_job job = {
        .group = group,
        .active = work->mask[g],
        .words = (const cpu_staged_words *)scratch->words + (g - block->tile->first_group),
        .gpairs = scratch->gpairs,
        .n_rows = cpu_count_padded_rows(&reader->chunk),
        .width = work->width,
        .prefetcher = &reader->prefetcher,
        .joint = work->builder->scratch[2LL * work->thread].joint};
    job.packed = packed + (group->bin_offset - block->bin_offset) * work->width;
    cpu_accumulate_group(work->state->ctx->simd, &job);
  }
}

SB_INLINE void add_chunk(task_state *work, int s, const cpu_feature_block *block,
                         cpu_reduction *reduction) {
  child_state *child = &work->children[s];
  cpu_histogram histogram = get_histogram(work, s, block);
  if (block->direct) {
    if (!reduction->written[s]) clear_histogram(histogram, block->n_bins);
    reduction->written[s] = true;
    for (int i = 0; i < work->width; i++)
      add_direct(work, &child->reader, block, work->channel + i, histogram);
    return;
  }
  uint64_t *packed = get_local_bins(work, s, block);
  add_packed(work, &child->reader, block, packed);
  if (stays_local(child, block)) return;
  bool may_overflow = !child->in_scratch && (work->chunk + 1) % CHUNKS_PER_FLUSH == 0;
  if (work->chunk + 1 < work->n_chunks &&
      !(may_overflow && needs_flush(packed, block->n_bins * work->width)))
    return;
  if (work->task.n_parts > 1) cpu_lock(&reduction->locked);
  work->width == 1 ? flush_bins(work, packed, block->n_bins, 1, histogram, reduction->written[s])
                   : flush_bins(work, packed, block->n_bins, 2, histogram, reduction->written[s]);
  reduction->written[s] = true;
  if (work->task.n_parts > 1) cpu_unlock(&reduction->locked);
}

// ---- Running a task

// Replaces the parent's histogram by that of child `s`. Its sibling has no more rows, so it is
// packed if the child is.
SB_INLINE void subtract_sibling(const task_state *work, int s, const cpu_feature_block *block) {
  bool is_parent_packed = cpu_is_packed(work->builder, work->entry, work->entry->parent);
  cpu_histogram parent = get_slot(work, s, block, is_parent_packed);
  cpu_histogram sibling = get_histogram(work, !s, block);
  uint64_t *g = (uint64_t *)parent.g;
  const uint64_t *packed = (const uint64_t *)sibling.g;
  // NOLINTBEGIN(clang-analyzer-core.NullDereference): `g` is never null
  if (sibling.h || !parent.h) {
    cpu_subtract(parent, sibling, block->n_bins);
  } else if (work->children[s].is_packed) {
    SB_SIMD for (int64_t c = 0; c < block->n_bins; c++)
      g[c] = (g[c] << 32) + (uint64_t)parent.h[c] - packed[c];
  } else {
    SB_SIMD for (int64_t c = 0; c < block->n_bins; c++) {
      g[c] -= (uint64_t)sb_unpack_g(packed[c]);
      parent.h[c] -= sb_unpack_h(packed[c]);
    }
  }
  // NOLINTEND(clang-analyzer-core.NullDereference)
}

SB_INLINE void subtract_and_search(const task_state *work, const cpu_feature_block *block) {
  for (int s = 0; s < 2; s++) {
    if (work->entry->search[s] && !work->children[s].built) subtract_sibling(work, s, block);
  }
  for (int s = 0; s < (work->entry->parent < 0 ? 1 : 2); s++) {
    cpu_histogram histogram = get_histogram(work, s, block);
    if (work->entry->search[s]) {
      cpu_search_splits(work->state, work->builder->batch, 2LL * work->task.entry + s,
                        block->first_group, block->n_groups, histogram, work->thread);
    }
    if (stays_local(&work->children[s], block)) clear_histogram(histogram, block->n_bins);
  }
}

SB_INLINE void init_children(task_state *work, int n_channels) {
  const cpu_builder *builder = work->builder;
  const cpu_hist_task task = work->task;
  bool is_exclusive = task.n_parts == 1 && builder->fuses_search && !builder->batch->accumulate &&
                      builder->batch->n_shared == 1 && n_channels <= CPU_MAX_WIDTH;
  for (int s = 0; s < (work->entry->parent < 0 ? 1 : 2); s++) {
    child_state *child = &work->children[s];
    int32_t node = work->entry->child + s;
    child->is_packed = cpu_is_packed(builder, work->entry, node);
    child->built = cpu_builds_child(work->state, work->entry, s);
    if (!child->built) continue;
    int64_t n_rows = work->state->node_rows[node];
    child->in_scratch =
        is_exclusive && !work->entry->keep[s] && (child->is_packed || n_rows <= SB_FLUSH_ROWS);
    int64_t first_row = n_rows * task.part / task.n_parts;
    child->reader = (cpu_row_reader){.state = work->state,
                                     .entry = work->entry,
                                     .scratch = &builder->scratch[2 * work->thread + s],
                                     .segments = cpu_get_segments(work->state, node),
                                     .first_row = first_row,
                                     .n_rows = n_rows * (task.part + 1) / task.n_parts - first_row};
    work->n_chunks = sb_max_i64(work->n_chunks, sb_ceil_div(child->reader.n_rows, CPU_CHUNK_ROWS));
  }
}

SB_INLINE void add_to_blocks(task_state *work, bool is_last) {
  const cpu_builder *builder = work->builder;
  cpu_hist_task task = work->task;
  for (int32_t b = task.first_block; b < task.first_block + task.n_blocks; b++) {
    const cpu_feature_block *block = &builder->blocks[b];
    cpu_reduction *reduction = &builder->reductions[(int64_t)task.entry * builder->n_blocks + b];
    if (!get_active_groups(work, block)) continue;
    if (cpu_is_small_node(builder, work->entry, block)) {
      if (is_last && task.part == 0)
        cpu_search_small_node(builder, task.entry, block, work->thread);
      continue;
    }
    for (int s = 0; s < 2; s++) {
      if (work->children[s].built) add_chunk(work, s, block, reduction);
    }
    if (is_last && builder->fuses_search &&
        (task.n_parts == 1 || atomic_fetch_add(&reduction->n_arrived, 1) == task.n_parts - 1)) {
      subtract_and_search(work, block);
    }
  }
}

typedef struct {
  const cpu_builder *builder;
  cpu_hist_task task;
} task_args;

SB_INLINE void run_task(void *argument, int64_t, int thread, sb_simd) {
  const task_args *args = argument;
  const cpu_builder *builder = args->builder;
  const cpu_state *state = builder->state;
  task_state work = {.builder = builder, .state = state, .task = args->task, .thread = thread};
  work.entry = &builder->batch->entries[work.task.entry];
  work.mask = state->plan.masks + (int64_t)work.entry->tree * state->matrix->n_groups;
  if (!find_active_tile(&work, work.task.first_block)) return;
  int n_channels = cpu_count_channels(state);
  work.n_chunks = 1;
  init_children(&work, n_channels);
  for (work.channel = 0; work.channel < n_channels; work.channel += work.width) {
    work.width = (int)sb_min_i64(n_channels - work.channel, CPU_MAX_WIDTH);
    for (work.chunk = 0; work.chunk < work.n_chunks; work.chunk++) {
      for (int s = 0; s < 2; s++) {
        if (!work.children[s].built) continue;
        if (work.chunk == 0) cpu_rewind_rows(&work.children[s].reader);
        cpu_advance_chunk(&work.children[s].reader, work.channel, work.width);
      }
      add_to_blocks(&work,
                    work.chunk == work.n_chunks - 1 && work.channel + work.width == n_channels);
    }
  }
}
SB_VARIANTS(run_task);

void cpu_run_hist_task(const cpu_builder *builder, cpu_hist_task task, int thread) {
  run_task_for[builder->state->ctx->simd](&(task_args){builder, task}, 0, thread);
}
