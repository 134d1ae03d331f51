// Uploads a linear model's columns, and computes margins from them on the device.
#include "cuda/linear.cuh"

#include <numeric>

namespace sb {
namespace {

constexpr int kThreads = 256;
constexpr int kInFlight = 8;

// Merges a row's sparse entries with the dense columns, in the order of the terms.
__device__ double add_row(const MarginInputs &inputs, const double *coefficients, int64_t row,
                          double sum) {
  const sb_csr &sparse = inputs.sparse;
  int64_t e = sparse.start ? sparse.start[row] : 0;
  int64_t end = sparse.start ? sparse.start[row + 1] : 0;
  for (int32_t first = 0; first < inputs.n_dense; first += kInFlight) {
    double values[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; i++) {
      values[i] = __ldg(inputs.dense[min(first + i, inputs.n_dense - 1)].values + row);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; i++) {
      if (first + i >= inputs.n_dense) break;
      int64_t term = inputs.dense[first + i].term;
      for (; e < end && sparse.terms[e] < term; e++) {
        sum += sparse.values[e] * coefficients[sparse.terms[e]];
      }
      sum += sb_nan_to_zero(values[i]) * coefficients[term];
    }
  }
  for (; e < end; e++) sum += sparse.values[e] * coefficients[sparse.terms[e]];
  return sum;
}

// One thread per row and output. Adjacent blocks take the same rows, so they hit the cache.
__global__ void __launch_bounds__(kThreads)
    add_terms(MarginInputs inputs, sb_linear_model model, double *margin) {
  int64_t n_blocks = sb_ceil_div(inputs.n_rows, kThreads) * model.n_outputs;
  for (int64_t block = blockIdx.x; block < n_blocks; block += gridDim.x) {
    int64_t output = block % model.n_outputs;
    int64_t row = block / model.n_outputs * kThreads + threadIdx.x;
    if (row >= inputs.n_rows) continue;
    margin[output * inputs.n_rows + row] =
        add_row(inputs, model.coefficients + output * inputs.n_terms, row,
                sb_get_initial_margin(&model, inputs.n_terms, inputs.n_rows, output, row));
  }
}

// A range of host memory and its offset in the destination.
struct Span {
  const void *from;
  int64_t offset, bytes;
};

// Copies the parts of `spans` within the destination bytes [first, first + n).
void gather_spans(const std::vector<Span> &spans, int64_t first, int64_t n, uint8_t *to) {
  auto span = std::partition_point(spans.begin(), spans.end(), [&](const Span &other) {
    return other.offset + other.bytes <= first;
  });
  for (; span != spans.end() && span->offset < first + n; ++span) {
    int64_t begin = std::max(span->offset, first);
    int64_t end = std::min(span->offset + span->bytes, first + n);
    std::memcpy(to + (begin - first),
                static_cast<const uint8_t *>(span->from) + (begin - span->offset), end - begin);
  }
}

}  // namespace

void send_terms(DeviceContext &device, const sb_design_matrix &design, const int32_t *order,
                int32_t n, uint8_t *memory, std::vector<sb_term> &table) {
  std::vector<Span> spans;
  int64_t bytes = 0;
  auto add_span = [&](const auto *from, int64_t count) -> decltype(from) {
    if (!from) return nullptr;
    spans.push_back({from, bytes, count * static_cast<int64_t>(sizeof *from)});
    bytes += sb_round_up(spans.back().bytes, 8);
    return reinterpret_cast<decltype(from)>(memory + spans.back().offset);
  };
  for (int32_t i = 0; i < n; i++) {
    const sb_term &term = design.terms[order[i]];
    table[order[i]] = {add_span(term.values, term.n), add_span(term.rows, term.n), term.n};
  }
  device.stream_upload(
      bytes, 1, 1 << 19, design.bytes,
      [&](int64_t first, int64_t count, uint8_t *staging, int) {
        gather_spans(spans, first, count, staging);
      },
      [&](int64_t first, int64_t count, uint8_t *staging) {
        device.copy_to_device(memory + first, staging, count);
      });
}

// The result has an element for every term, and device pointers for the first `n_terms`.
std::vector<sb_term> upload_terms(DeviceContext &device, const sb_design_matrix &design,
                                  int32_t n_terms) {
  std::vector<sb_term> table(design.n_terms);
  std::vector<int32_t> order(n_terms);
  std::iota(order.begin(), order.end(), 0);
  for (int32_t first = 0, end = 0; first < n_terms; first = end) {
    end = std::min(sb_find_chunk_end(&design, first), n_terms);
    int64_t bytes = 0;
    for (int32_t t = first; t < end; t++) bytes += sb_get_term_bytes(&design.terms[t]);
    send_terms(device, design, &order[first], end - first, device.alloc<uint8_t>(bytes), table);
    sb_page_file_evict(&design.page_file);
  }
  return table;
}

MarginInputs upload_margin_inputs(DeviceContext &device, const sb_design_matrix &design,
                                  const std::vector<sb_term> &table) {
  std::vector<DenseTerm> dense;
  for (int32_t t = 1; t < design.n_terms; t++) {
    if (table[t].values && !table[t].rows) dense.push_back({table[t].values, t});
  }
  auto n_dense = static_cast<int32_t>(dense.size());
  MarginInputs inputs{
      design.n_rows, design.n_terms, n_dense, device.upload(dense.data(), n_dense), {}};
  int64_t n = design.n_sparse_entries;
  if (n == 0) return inputs;
  sb_csr csr;
  if (sb_design_to_csr(device.ctx, &design, &csr) != SB_OK) throw Failure{};
  inputs.sparse = {device.upload(csr.start, design.n_rows + 1), device.upload(csr.terms, n),
                   device.upload(csr.values, n)};
  sb_free(device.ctx, csr.start);
  sb_free(device.ctx, csr.terms);
  sb_free(device.ctx, csr.values);
  return inputs;
}

void compute_margins(DeviceContext &device, const MarginInputs &inputs,
                     const sb_linear_model &model, double *margin) {
  int64_t n_blocks = sb_ceil_div(inputs.n_rows, kThreads) * model.n_outputs;
  device.launch(add_terms, dim3(sb_min_i64(n_blocks, 1 << 20)), kThreads, 0, inputs, model, margin);
}

}  // namespace sb

sb_status sb_cuda_predict_linear(sb_context *ctx, int device_index, const sb_design_matrix *design,
                                 const sb_linear_model *model, double *margin, bool *fits) {
  int64_t n_margins = design->n_rows * model->n_outputs;
  int64_t n_coefficients = int64_t{design->n_terms} * model->n_outputs;
  *fits = design->resident_bytes + 16 * n_margins + 8 * n_coefficients <=
          sb_get_free_device_bytes(ctx, device_index);
  if (!*fits) return ctx->status;
  return sb::run_guarded(ctx, device_index, [&] {
    sb::DeviceContext device(ctx);
    device.open(device_index);
    sb::MarginInputs inputs = sb::upload_margin_inputs(
        device, *design, sb::upload_terms(device, *design, design->n_terms));
    sb_linear_model on_device{model->n_outputs, device.upload(model->coefficients, n_coefficients),
                              device.upload(model->intercept, model->n_outputs),
                              device.upload(model->base_margin, n_margins)};
    auto *device_margin = device.alloc<double>(n_margins);
    sb::compute_margins(device, inputs, on_device, device_margin);
    device.copy_to_host(margin, device_margin, n_margins * static_cast<int64_t>(sizeof(double)));
    device.wait();
  });
}
