// Loads the pager's windows. The next window is uploaded on the copy stream while the current one
// is processed. Spare memory caches an equal prefix of every window, because caching entire windows
// would leave the bus idle while those were processed.
#include "cuda/state.cuh"

namespace sb {
namespace {

constexpr int kThreads = 256;

int64_t get_tile_bytes(const sb_matrix &matrix) {
  const sb_page &last = matrix.pages[matrix.n_pages - 1];
  return last.tiles - matrix.pages[0].tiles + last.capacity * matrix.row_bytes;
}

// Uploads the tiles, row starts and entries consecutively, except for the first `skipped_bytes`.
void upload_pages(DeviceContext &device, const sb_matrix &matrix, int64_t skipped_bytes,
                  uint8_t *to) {
  auto upload = [&](const void *from, int64_t bytes) {
    int64_t skip = std::min(skipped_bytes, bytes);
    device.upload_async(to + skip, static_cast<const uint8_t *>(from) + skip, bytes - skip);
    skipped_bytes -= skip;
    to += bytes;
  };
  const sb_page &first = matrix.pages[0];
  upload(first.tiles, get_tile_bytes(matrix));
  if (!first.row_start) return;
  upload(first.row_start, (matrix.n_rows + 1) * int64_t{sizeof(int64_t)});
  upload(first.entries + first.row_start[0], matrix.n_entries * int64_t{sizeof(uint32_t)});
}

// Returns the staging buffer of window `index`, and queues its upload unless it is already there.
// The buffer `in_use` is not overwritten.
uint8_t *stage_window(State &state, const sb_matrix &matrix, int32_t index, const uint8_t *in_use) {
  Windows &windows = state.windows;
  for (int i = 0; index >= 0 && i < 2; i++) {
    if (windows.staged_index[i] == index) return windows.staged[i];
  }
  // Only buffer 0 has the capacity for a sample, for which `in_use` is always null.
  int i = windows.staged[0] == in_use;
  windows.staged_index[i] = index;
  uint8_t *staged = windows.staged[i];
  int64_t bytes = index < 0 ? 0 : std::min(windows.cached_bytes, sb_get_page_bytes(&matrix));
  bool is_cached = bytes > 0 && windows.is_cached[index];
  upload_pages(state.device, matrix, is_cached ? bytes : 0, staged);
  if (bytes == 0) return staged;
  uint8_t *cached = windows.cached + index * windows.cached_bytes;
  state.device.copy_async(is_cached ? staged : cached, is_cached ? cached : staged, bytes);
  windows.is_cached[index] = true;
  return staged;
}

__global__ void interleave_gpairs(const double *g, const double *h, int64_t n, double2 *gpairs) {
  for (int64_t i = get_thread_index(); i < n; i += get_grid_stride())
    gpairs[i] = make_double2(g[i], h[i]);
}

}  // namespace

void open_rows(State &state, const sb_window_config &config) {
  DeviceContext &device = state.device;
  Windows &windows = state.windows;
  state.datasets.push_back(allocate_dataset(device, *state.matrix));
  windows.staged[0] = device.alloc<uint8_t>(std::max(config.window_bytes, config.sample_bytes) + 1);
  windows.staged[1] = device.alloc<uint8_t>(config.window_bytes + 1);
  windows.gpairs = device.alloc<double>(2 * state.max_rows * state.problem->n_outputs);
}

void open_cache(State &state, const sb_window_config &config) {
  state.windows.cached_bytes = config.plan->resident_bytes / config.n_windows / 256 * 256;
  state.windows.cached = state.device.alloc<uint8_t>(state.windows.cached_bytes * config.n_windows);
  state.windows.is_cached.resize(config.n_windows);
}

void load_window(State &state, const sb_window &window) {
  DeviceContext &device = state.device;
  const sb_matrix &matrix = *window.matrix;
  state.matrix = &matrix;
  int64_t n = matrix.n_rows * state.problem->n_outputs;
  double *g = state.windows.gpairs;
  uint8_t *pages = stage_window(state, matrix, window.index, nullptr);
  device.upload_async(g, window.g, n * int64_t{sizeof(double)});
  device.upload_async(g + n, window.h, n * int64_t{sizeof(double)});
  device.wait_for_copies();
  if (window.next) stage_window(state, *window.next, window.next_index, pages);
  Dataset &dataset = state.datasets[0];
  sb_page &page = dataset.bins.page;
  page.n_rows = matrix.n_rows;
  join_pages(device, matrix, dataset, pages, 0, matrix.n_rows);
  if (matrix.pages[0].row_start) {
    page.row_start = reinterpret_cast<int64_t *>(pages + get_tile_bytes(matrix));
    page.entries = reinterpret_cast<uint32_t *>(page.row_start + matrix.n_rows + 1) -
                   matrix.pages[0].row_start[0];
  }
  state.training.bins = dataset.bins;
  device.launch(interleave_gpairs, device.get_grid_size(n, kThreads), kThreads, 0, g, g + n, n,
                state.training.gpairs);
  device.zero(state.training.root_stats, state.problem->n_outputs * int64_t{sizeof(RootStats)});
}

}  // namespace sb
