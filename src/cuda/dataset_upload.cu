// Uploads a dataset. Pages are copied in the host's layout, and kernels join them into one page.
#include "cuda/state.cuh"

namespace sb {
namespace {

constexpr int kThreads = 256;
constexpr int kBlockBytes = kBlockGroups * SB_LANES;

// Pages in the host's layout. All but the last have `page_rows` rows.
struct HostPages {
  const uint8_t *tiles;
  int64_t n_rows, page_rows, row_bytes;

  __device__ const uint8_t *get_row(int64_t row, int64_t offset, int64_t width) const {
    int64_t page = static_cast<uint32_t>(row) / static_cast<uint32_t>(page_rows);
    int64_t first = page * page_rows;
    return tiles + page * sb_round_up(page_rows, SB_LANES) * row_bytes +
           offset * sb_round_up(sb_min_i64(page_rows, n_rows - first), SB_LANES) +
           (row - first) * width;
  }
};

// Eight threads copy one row of a tile, a feature group each. Tiles are strided over blockIdx.y.
__global__ void join_u8_tiles(HostPages pages, int32_t n_groups, uint8_t *rows, int64_t row_bytes) {
  for (int64_t first = int64_t{blockIdx.y} * SB_TILE_GROUPS; first < n_groups;
       first += int64_t{gridDim.y} * SB_TILE_GROUPS) {
    int64_t width = sb_min_i64(SB_TILE_GROUPS, n_groups - first) * SB_LANES;
    for (int64_t i = get_thread_index(); i < pages.n_rows * SB_TILE_GROUPS;
         i += get_grid_stride()) {
      int64_t row = i / SB_TILE_GROUPS;
      int64_t byte = i % SB_TILE_GROUPS * SB_LANES;
      if (byte >= width) continue;
      *reinterpret_cast<uint64_t *>(rows + row * row_bytes + first * SB_LANES + byte) =
          *reinterpret_cast<const uint64_t *>(pages.get_row(row, first * SB_LANES, width) + byte);
    }
  }
}

__global__ void join_u16_tiles(HostPages pages, const sb_tile *tiles, int32_t n_tiles,
                               int64_t padding, sb_page to, int64_t first_row) {
  for (auto t = static_cast<int32_t>(blockIdx.y); t < n_tiles;
       t += static_cast<int32_t>(gridDim.y)) {
    sb_tile tile = tiles[t];
    int64_t lanes = tile.row_bytes / 2;
    auto *out = reinterpret_cast<uint16_t *>(sb_get_tile(&to, tile.offset)) + first_row * lanes;
    for (int64_t i = get_thread_index(); i < pages.n_rows * lanes; i += get_grid_stride()) {
      out[i] = reinterpret_cast<const uint16_t *>(
          pages.get_row(i / lanes, tile.offset - padding, tile.row_bytes))[i % lanes];
    }
  }
}

__global__ void fill_margins(const double *intercept, int64_t n_rows, double *margin) {
  for (int64_t row = get_thread_index(); row < n_rows; row += get_grid_stride())
    margin[blockIdx.y * n_rows + row] = intercept[blockIdx.y];
}

// One thread per row, so stores coalesce and a row's later groups are read from cache.
__global__ void transpose_bins(Bins bins, int32_t n_groups, uint8_t *columns) {
  for (int64_t row = get_thread_index(); row < bins.page.n_rows; row += get_grid_stride()) {
    const auto *words = reinterpret_cast<const uint64_t *>(bins.page.tiles + row * bins.row_bytes);
    for (int64_t s = 0; s < n_groups; s++) {
      uint64_t word = words[s];
      for (int lane = 0; lane < SB_LANES; lane++) {
        columns[(s * SB_LANES + lane) * bins.page.capacity + row] =
            static_cast<uint8_t>(word >> 8 * lane);
      }
    }
  }
}

void upload_bins(DeviceContext &device, const sb_matrix &matrix, Dataset &dataset) {
  Buffer<uint8_t> staged;
  for (const sb_page *page = matrix.pages; page < matrix.pages + matrix.n_pages; page++) {
    int64_t bytes = page->capacity * matrix.row_bytes;
    device.upload_bytes(device.reserve(staged, bytes), page->tiles, bytes, matrix.bytes);
    join_pages(device, matrix, dataset, staged.data, page->first_row, page->n_rows);
  }
  device.release(staged.data);
  if (!sb_get_sparse_tile(&matrix)) return;
  sb_page &page = dataset.bins.page;
  page.row_start = device.upload(matrix.pages[0].row_start, matrix.n_rows + 1);
  int64_t first = matrix.pages[0].row_start[0];
  page.entries = device.upload(matrix.pages[0].entries + first, matrix.n_entries) - first;
}

}  // namespace

Dataset allocate_dataset(DeviceContext &device, const sb_matrix &matrix) {
  Dataset dataset{};
  Bins &bins = dataset.bins;
  int32_t used_bytes = matrix.n_byte_groups * SB_LANES;
  bins.row_bytes =
      used_bytes <= 16 ? used_bytes : static_cast<int32_t>(sb_round_up(used_bytes, kBlockBytes));
  int64_t padding = bins.row_bytes - used_bytes;
  bins.page.n_rows = matrix.n_rows;
  bins.page.capacity = sb_round_up(matrix.n_rows, kThreads);
  bins.page.tiles = device.alloc<uint8_t>(bins.page.capacity * (matrix.row_bytes + padding));
  std::vector<sb_tile> tiles(matrix.tiles + sb_count_byte_tiles(&matrix),
                             matrix.tiles + matrix.n_tiles);
  for (sb_tile &tile : tiles) tile.offset += padding;
  dataset.non_byte_tiles = device.upload(tiles.data(), static_cast<int64_t>(tiles.size()));
  dataset.layouts.assign(matrix.layouts, matrix.layouts + matrix.n_features);
  for (sb_feature_layout &layout : dataset.layouts) {
    if (layout.storage == SB_DENSE_U16) layout.tile_offset += padding;
    if (layout.storage != SB_DENSE_U8) continue;
    layout.byte_offset += static_cast<int32_t>(layout.tile_offset);
    layout.tile_offset = 0;
    layout.row_bytes = bins.row_bytes;
  }
  bins.layouts = device.upload(dataset.layouts.data(), matrix.n_features);
  return dataset;
}

void join_pages(DeviceContext &device, const sb_matrix &matrix, const Dataset &dataset,
                const uint8_t *tiles, int64_t first_row, int64_t n_rows) {
  constexpr int32_t kMaxGridTiles = 1024;
  const Bins &bins = dataset.bins;
  HostPages pages{tiles, n_rows, matrix.page_rows, matrix.row_bytes};
  int32_t n_u8 = sb_count_byte_tiles(&matrix);
  int32_t n_u16 = matrix.n_tiles - n_u8 - (sb_get_sparse_tile(&matrix) != nullptr);
  unsigned n_blocks = device.get_grid_size(n_rows * SB_TILE_GROUPS, kThreads);
  device.launch(join_u8_tiles, dim3(n_blocks, std::min(n_u8, kMaxGridTiles)), kThreads, 0, pages,
                matrix.n_byte_groups, bins.page.tiles + first_row * bins.row_bytes, bins.row_bytes);
  device.launch(join_u16_tiles, dim3(n_blocks, std::min(n_u16, kMaxGridTiles)), kThreads, 0, pages,
                dataset.non_byte_tiles, n_u16, bins.row_bytes - matrix.n_byte_groups * SB_LANES,
                bins.page, first_row);
}

void upload_dataset(State &state, const sb_dataset &data, const Dataset *shared) {
  DeviceContext &device = state.device;
  const sb_matrix &matrix = data.matrix;
  int32_t n_outputs = state.problem->n_outputs;
  Dataset dataset = shared ? *shared : allocate_dataset(device, matrix);
  if (!shared) upload_bins(device, matrix, dataset);
  dataset.margin = device.upload(data.base_margin, n_outputs * matrix.n_rows);
  if (!dataset.margin) {
    dataset.margin = device.alloc<double>(n_outputs * matrix.n_rows);
    device.launch(fill_margins, dim3(device.get_grid_size(matrix.n_rows, kThreads), n_outputs),
                  kThreads, 0, device.upload(state.problem->intercept, n_outputs), matrix.n_rows,
                  dataset.margin);
  }
  state.datasets.push_back(std::move(dataset));
}

// If memory allows. Partitioning near the root then reads 1 byte per row instead of 64.
void copy_columns(State &state, Dataset &dataset) {
  DeviceContext &device = state.device;
  const sb_memory_plan *plan = state.memory_plan;
  int32_t n_groups = state.matrix->n_byte_groups;
  int64_t bytes = dataset.bins.page.capacity * n_groups * SB_LANES;
  if (n_groups == 0 || 2 * bytes > plan->device_limit - plan->device_bytes) return;
  auto *columns = device.alloc<uint8_t>(bytes);
  device.launch(transpose_bins, device.get_grid_size(dataset.bins.page.n_rows, kThreads), kThreads,
                0, dataset.bins, n_groups, columns);
  dataset.bins.columns = columns;
}

}  // namespace sb
