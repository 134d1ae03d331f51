// Reads a node's rows in chunks, for the histogram kernels. A chunk's gradient pairs are gathered,
// and the bins of one tile at a time are staged: transposed to one array for each feature group.
// While the kernels read those, they prefetch the rows that are staged next.
#pragma once

#include "cpu/histogram_builder.h"

constexpr int CPU_STAGING_LOOKAHEAD = 24;              // in rows
constexpr int64_t CPU_MIN_PREFETCHED_BYTES = 1 << 20;  // a smaller matrix stays in cache

// Some of a node's rows.
typedef struct {
  const cpu_state *state;
  const sb_expand_entry *entry;
  cpu_hist_scratch *scratch;
  const cpu_segment *segments;
  int64_t first_row, n_rows;          // the range of the node's rows
  int64_t page, offset, n_remaining;  // the cursor
  cpu_chunk chunk, next;
  const sb_tile *staged;   // the tile of `chunk` that is in scratch->words, or null
  const sb_tile *located;  // the tile that scratch->addresses point into, for the next staging
  cpu_prefetcher prefetcher;
} cpu_row_reader;

SB_INLINE int cpu_count_padded_rows(const cpu_chunk *chunk) {
  return (int)sb_round_up(chunk->n, CPU_ROW_STEP);
}

SB_INLINE void cpu_read_chunk(cpu_row_reader *reader, cpu_chunk *chunk) {
  const cpu_state *state = reader->state;
  const uint32_t *rows = state->rows[reader->entry->depth & 1];
  chunk->n = chunk->n_runs = 0;
  while (reader->n_remaining > 0 && chunk->n < CPU_CHUNK_ROWS) {
    cpu_segment segment = reader->segments[reader->page];
    int64_t n = sb_min_i64(segment.count - reader->offset,
                           sb_min_i64(reader->n_remaining, CPU_CHUNK_ROWS - chunk->n));
    if (n <= 0) {
      reader->offset -= segment.count;
      reader->page++;
      continue;
    }
    const sb_page *page = &state->matrix->pages[reader->page];
    int64_t index =
        cpu_get_offset(state, reader->entry->tree, page) + segment.begin + reader->offset;
    chunk->runs[chunk->n_runs++] = (cpu_row_run){page, rows + index, (int)n};
    chunk->n += (int)n;
    reader->offset += n;
    reader->n_remaining -= n;
  }
}

SB_INLINE void cpu_rewind_rows(cpu_row_reader *reader) {
  reader->page = 0;
  reader->offset = reader->first_row;
  reader->n_remaining = reader->n_rows;
  reader->located = nullptr;
  reader->chunk.runs = reader->scratch->runs[0];
  reader->next.runs = reader->scratch->runs[1];
  cpu_read_chunk(reader, &reader->next);
}

// A channel is a limb, or n_limbs for the row counts.
SB_INLINE void cpu_gather_channel(const cpu_row_reader *reader, int channel, int64_t stride,
                                  uint64_t *out) {
  const cpu_state *state = reader->state;
  const cpu_chunk *chunk = &reader->chunk;
  for (int64_t i = chunk->n; i < cpu_count_padded_rows(chunk); i++) out[i * stride] = 0;
  if (channel == state->plan.n_limbs) {
    for (int64_t i = 0; i < chunk->n; i++) out[i * stride] = 1;
    return;
  }
  for (const cpu_row_run *run = chunk->runs; run < chunk->runs + chunk->n_runs; run++) {
    const uint64_t *packed =
        state->packed[channel] + cpu_get_offset(state, reader->entry->tree, run->page);
    __asm__("" : "+r"(packed));  // else GCC adds the offset to each index
    const uint32_t *rows = run->rows;
    int64_t n = run->n;
    // An unsampled root's rows are consecutive.
    if (reader->entry->parent < 0 && !state->problem->tree.excludes_rows) {
      packed += rows[0];
      SB_SIMD for (int64_t i = 0; i < n; i++)
        out[i * stride] = packed[i];
    } else {
#pragma GCC unroll 4
      for (int64_t i = 0; i < n; i++) out[i * stride] = packed[rows[i]];
    }
    out += n * stride;
  }
}

// Moves to the next chunk, and gathers `width` channels of its gradient pairs.
SB_INLINE void cpu_advance_chunk(cpu_row_reader *reader, int first_channel, int width) {
  cpu_chunk previous = reader->chunk;
  reader->chunk = reader->next;
  reader->next = previous;
  cpu_read_chunk(reader, &reader->next);
  reader->staged = nullptr;
  uint64_t *gpairs = reader->scratch->gpairs;
  if (width == 1) cpu_gather_channel(reader, first_channel, 1, gpairs);
  for (int i = 0; width == 2 && i < 2; i++)
    cpu_gather_channel(reader, first_channel + i, 2, gpairs + i);
}

// The padding repeats the last row, with a gradient pair of zero.
SB_INLINE void cpu_locate_rows(cpu_row_reader *reader, const cpu_chunk *chunk,
                               const sb_tile *tile) {
  const uint8_t **out = reader->scratch->addresses;
  uint32_t row_bytes = (uint32_t)tile->row_bytes;
  for (const cpu_row_run *run = chunk->runs; run < chunk->runs + chunk->n_runs; out += run++->n) {
    const uint8_t *start = sb_get_tile(run->page, tile->offset);
    const uint32_t *rows = run->rows;
    int n = run->n;
    for (int i = 0; i < n; i++) out[i] = start + (size_t)(rows[i] * row_bytes);
  }
  for (int i = chunk->n; i < cpu_count_padded_rows(chunk); i++, out++) out[0] = out[-1];
  reader->located = tile;
}

typedef uint64_t cpu_two_words __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint64_t cpu_four_words __attribute__((vector_size(32), aligned(8), may_alias));

// Copies two adjacent words of four rows, from byte `offset`, to the arrays `first` and `second`.
SB_INLINE void cpu_transpose_words(const uint8_t *const rows[4], int64_t offset, uint64_t *first,
                                   uint64_t *second) {
  cpu_two_words in[4];
#pragma GCC unroll 4
  for (int i = 0; i < 4; i++) in[i] = *(const cpu_two_words *)(rows[i] + offset);
  cpu_four_words even = __builtin_shufflevector(in[0], in[2], 0, 1, 2, 3);
  cpu_four_words odd = __builtin_shufflevector(in[1], in[3], 0, 1, 2, 3);
  *(cpu_four_words *)first = __builtin_shufflevector(even, odd, 0, 4, 2, 6);
  *(cpu_four_words *)second = __builtin_shufflevector(even, odd, 1, 5, 3, 7);
}

// Stages the words of each row that have a bit in `needed`, and possibly their neighbours.
SB_INLINE void cpu_stage_words(const cpu_row_reader *reader, const sb_tile *tile, unsigned needed) {
  const uint8_t *const *addresses = reader->scratch->addresses;
  cpu_staged_words *words = reader->scratch->words;
  int n_rows = cpu_count_padded_rows(&reader->chunk);
  if (tile->row_bytes < 8) {
    for (int i = 0; i < n_rows; i++) words[0][i] = *(const uint16_t *)addresses[i];
    return;
  }
  int64_t n_words = tile->row_bytes / 8;
  int64_t last = n_words - 1;
  bool has_unpaired = n_words % 2 == 1 && needed >> last;
  for (int first = 0; first < n_rows; first += 4) {
    const uint8_t *rows[4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) rows[i] = addresses[first + i];
    // The loop is too long for the processor to run ahead to the next cache misses.
    if (n_words > 2 && first + CPU_STAGING_LOOKAHEAD < n_rows) {
#pragma GCC unroll 4
      for (int i = 0; i < 4; i++) {
        const uint8_t *row = addresses[first + CPU_STAGING_LOOKAHEAD + i];
        __builtin_prefetch(row);
        __builtin_prefetch(row + 8 * last);
      }
    }
#pragma GCC unroll 4
    for (int64_t w = 0; w < SB_TILE_GROUPS; w += 2) {
      if (w < last && needed >> w & 3)
        cpu_transpose_words(rows, 8 * w, words[w] + first, words[w + 1] + first);
    }
    if (!has_unpaired) continue;
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) memcpy(&words[last][first + i], rows[i] + 8 * last, 8);
  }
}

// Stages `tile`, which `n_passes` kernels read. They prefetch `next_tile`, of the next chunk if it
// is not a later tile.
SB_INLINE void cpu_stage_tile(cpu_row_reader *reader, const sb_tile *tile, unsigned needed,
                              int n_passes, const sb_tile *next_tile) {
  if (reader->located != tile) cpu_locate_rows(reader, &reader->chunk, tile);
  cpu_stage_words(reader, tile, needed);
  reader->staged = tile;
  if (reader->state->matrix->bytes < CPU_MIN_PREFETCHED_BYTES) {
    reader->located = nullptr;
    return;
  }
  const cpu_chunk *chunk = next_tile > tile ? &reader->chunk : &reader->next;
  cpu_locate_rows(reader, chunk, next_tile);
  const uint8_t *const *addresses = reader->scratch->addresses;
  reader->prefetcher =
      (cpu_prefetcher){addresses, addresses + chunk->n, (CPU_ROW_STEP + n_passes - 1) / n_passes,
                       .last_byte = next_tile->row_bytes - 1};
}
