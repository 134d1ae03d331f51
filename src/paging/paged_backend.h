// Training on more rows than a device holds. The pager is a backend that loads one window of pages
// at a time into the device's backend, so neither the grower nor the kernels depend on paging.
//
// Margins and arrays are in host memory. For each window the CPU recomputes the gradient pairs, and
// the device partitions the window's rows through the trees so far and adds them to the histograms.
// The sums are integers, so they do not depend on the window boundaries.
#pragma once

#include "backend/device_registry.h"
#include "data/page_file.h"

// Opens the pager if config.plan is windowed, and otherwise the device's backend. Close a non-null
// `*state` even after a failure.
sb_status sb_open_backend(sb_context *ctx, const sb_problem *problem, sb_device_config config,
                          const sb_backend **backend, void **state, sb_capacity *capacity);
const sb_reduce_ops *sb_get_reduce_ops(sb_device_config config);  // of that backend

// ---- Internal to paging/

typedef struct {
  sb_matrix matrix;  // rows are numbered from the window's first row
  int64_t first_row;
  int32_t first_page;
} sb_data_window;

typedef struct {
  sb_data_window *windows;
  int32_t n_windows;
  double *margin;            // [output][row]
  sb_page_file margin_file;  // open if the margins are on disk
} sb_paged_dataset;

// A round's sampled rows, padded to matrix.n_rows with rows whose hessian is zero.
typedef struct {
  sb_matrix matrix;
  double *g, *h;
  int64_t n_rows, n_entries;  // so far
  bool overflowed;
  uint32_t *selected;    // scratch: the current window's sampled rows, by page
  int64_t *page_counts;  // scratch: the row and entry offset of each of its pages in the sample
} sb_compact_sample;

// The two datasets of the CPU backend that computes gradients and updates margins.
enum { SB_GRADIENT_ROWS, SB_TRAVERSAL_ROWS, SB_ROW_DATASETS };

typedef struct {
  sb_context *ctx;
  const sb_problem *problem;
  const sb_memory_plan *memory_plan;
  sb_paged_dataset *datasets;
  double *margin, *g, *h;  // of the current window

  // That CPU backend, and the device's backend, which grows the trees. Their datasets give maxima.
  const sb_device_ops *device;
  sb_problem row_problem, tree_problem;
  sb_dataset row_datasets[SB_ROW_DATASETS], tree_dataset;
  void *row_state, *tree_state;
  int32_t batch_size;

  sb_loss_input input;
  sb_gradient_range *ranges;
  bool uses_mvs;
  sb_mvs_params mvs;
  sb_round_plan plan;
  sb_compact_sample sample;
  bool compacted;  // the round's trees grow on `sample`

  // The round's entries so far, those of them that the current pass replays, and the current
  // batch's.
  sb_expand_entry *history, *ancestors, *entries;
  int32_t n_history, n_ancestors;
  bool *is_needed;  // for each node
  sb_batch last_batch;
  int64_t *n_rows;  // of each child, in the windows so far
  sb_leaf_sum *sums;
} sb_pager;

// windows.c
sb_status sb_open_windows(sb_pager *pager, int32_t dataset);
sb_status sb_fetch_bins(const sb_pager *pager, int32_t dataset, int32_t window);
void sb_evict_bins(const sb_pager *pager, int32_t dataset);
// Copies a window's margins to pager->margin, or with `store` from it.
sb_status sb_copy_window_margins(const sb_pager *pager, int32_t dataset, int32_t window,
                                 bool store);

// compact_sample.c
sb_status sb_open_sample(sb_pager *pager);
// Appends the rows of a training window that are positive in pager->h. Window 0 resets the sample.
sb_status sb_gather_sample(sb_pager *pager, int32_t window);
