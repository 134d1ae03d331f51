// The linear booster's GPU operations and memory. The training columns that fit stay resident, and
// the others are streamed in each epoch. The host computes the margins of a dataset that is not
// fully resident, because it reads the columns faster than PCIe transfers them.
#include "cuda/linear.cuh"

namespace sb {
namespace {

constexpr int64_t kMaxStreamedBytes = int64_t{1} << 30;
constexpr int64_t kEntriesBetweenPolls = int64_t{1} << 33;

struct DeviceJobs {
  Buffer<sb_linear_job> jobs;
  int64_t version = 0;
};

struct EpochState {
  explicit EpochState(const sb_linear *booster)
      : linear(*booster),
        rows(*static_cast<State *>(booster->config.row_state)),
        device(rows.device) {}

  const sb_linear &linear;
  State &rows;
  DeviceContext &device;
  std::shared_ptr<LinearStore> store;
  int n_blocks = 0;

  EpochArgs args{};  // for all outputs, without a schedule
  sb_update_params *update_params = nullptr;
  GreedyChoice *choices = nullptr;
  DeviceJobs jobs[2];  // indexed by `sum_only`
  Buffer<sb_coord_slot> slots;
  const double *intercept = nullptr;
  std::vector<const double *> base_margins;
  double *host_margin = nullptr;
};

template <typename T>
void upload_to(DeviceContext &device, T *to, const T *from, int64_t count) {
  int64_t bytes = count * static_cast<int64_t>(sizeof(T));
  device.upload_bytes(to, from, bytes, bytes);
}

// Chooses the resident terms, and returns the remaining free bytes.
int64_t choose_resident(const sb_design_matrix &train, int64_t free_bytes, LinearStore &store) {
  int64_t max_term_bytes = train.n_rows * 12 + 8;
  store.n_resident = train.n_terms;
  if (train.bytes <= free_bytes + max_term_bytes) return free_bytes + max_term_bytes - train.bytes;
  store.streamed_bytes = max_term_bytes + std::min(free_bytes / 4, kMaxStreamedBytes);
  free_bytes -= store.streamed_bytes - max_term_bytes;
  store.n_resident = 0;
  while ((free_bytes -= sb_get_term_bytes(&train.terms[store.n_resident])) >= 0) store.n_resident++;
  return 0;
}

std::shared_ptr<LinearStore> open_store(DeviceContext &device, const sb_linear &linear) {
  const sb_linear_config &config = linear.config;
  int64_t limit =
      std::min(config.budget.device, sb_get_free_device_bytes(device.ctx, config.device));
  int64_t min_bytes = sb_get_linear_device_bytes(linear.train, linear.n_outputs);
  if (min_bytes > limit) {
    (void)sb_fail(
        device.ctx, SB_ERROR_MEMORY,
        "The linear booster needs %.0f more bytes of GPU memory, but %.0f are free to use. "
        "Raise `max_device_memory`, or use `device = \"cpu\"`.",
        static_cast<double>(min_bytes), static_cast<double>(std::max<int64_t>(limit, 0)));
    throw Failure{};
  }
  auto store = std::make_shared<LinearStore>();
  int64_t free_bytes = choose_resident(*linear.train, limit - min_bytes, *store);
  store->terms = upload_terms(device, *linear.train, store->n_resident);
  store->terms_on_device = device.upload(store->terms.data(), linear.n_terms);
  store->streamed = device.alloc<uint8_t>(store->streamed_bytes);
  store->gpairs = device.alloc<double2>(linear.n_outputs * linear.train->n_rows);
  store->margin_inputs.resize(config.n_datasets);
  for (int32_t d = 0; d < config.n_datasets; d++) {
    const sb_design_matrix &design = config.designs[d];
    int64_t csr_bytes = design.resident_bytes - design.bytes;
    int64_t bytes = csr_bytes + (d > 0 ? design.bytes : 0) +
                    (config.datasets[d].base_margin ? design.n_rows * linear.n_outputs * 8 : 0);
    bool can_build_csr = design.n_sparse_entries == 0 ||
                         (!design.page_file.start && csr_bytes <= linear.spare_bytes);
    if (bytes > free_bytes || !can_build_csr) continue;
    free_bytes -= bytes;
    store->margin_inputs[d] = upload_margin_inputs(
        device, design, d == 0 ? store->terms : upload_terms(device, design, design.n_terms));
  }
  device.wait();
  return store;
}

void open_margins(EpochState &state) {
  const sb_linear_config &config = state.linear.config;
  int32_t n_outputs = state.linear.n_outputs;
  int64_t max_rows = 0;
  for (int32_t d = 0; d < config.n_datasets; d++) {
    int64_t n_rows = config.designs[d].n_rows;
    bool on_host = state.store->margin_inputs[d].n_rows == 0;
    if (on_host) max_rows = std::max(max_rows, n_rows);
    state.base_margins.push_back(
        on_host ? nullptr
                : state.device.upload(config.datasets[d].base_margin, n_rows * n_outputs));
  }
  state.intercept = state.device.upload(config.intercept, n_outputs);
  state.host_margin = SB_NEW(state.device.ctx, double, n_outputs *max_rows);
}

void open_state(EpochState &state, sb_schedule_config &config) {
  DeviceContext &device = state.device;
  const sb_linear &linear = state.linear;
  const sb_linear *owner = linear.config.data_owner;
  int32_t n_outputs = linear.n_outputs;
  state.store = owner ? static_cast<EpochState *>(owner->state)->store : open_store(device, linear);
  state.n_blocks = count_epoch_blocks(device);
  state.choices = device.alloc<GreedyChoice>(n_outputs);
  EpochArgs &args = state.args;
  args.terms = state.store->terms_on_device;
  args.units = device.upload(linear.units, linear.n_terms);
  args.n_rows = linear.train->n_rows;
  args.n_terms = linear.n_terms;
  args.update_params = state.update_params = device.alloc<sb_update_params>(n_outputs);
  args.gpairs = state.store->gpairs;
  args.coefficients = device.alloc<double>(n_outputs * args.n_terms);
  args.overflowed = device.alloc<int32_t>(n_outputs);
  args.progress = device.alloc<Progress>(n_outputs);
  open_margins(state);
  config.segment_entries = kEntriesPerBlock;
  bool has_serial_outputs = linear.config.params->selector == SB_THRIFTY;
  config.max_segments = std::max(state.n_blocks / (has_serial_outputs ? 1 : n_outputs), 1);
  config.merge_disjoint = !linear.train->page_file.start;
  config.n_resident = state.store->n_resident;
  config.chunk_bytes = std::min(config.chunk_bytes, state.store->streamed_bytes);
}

void send_coefficients(EpochState &state) {
  upload_to(state.device, state.args.coefficients, state.linear.coefficients,
            state.linear.n_coefficients);
}

void begin_epoch(EpochState &state) {
  DeviceContext &device = state.device;
  int64_t n_outputs = state.linear.n_outputs;
  send_coefficients(state);
  device.send(state.update_params, state.linear.update_params, n_outputs);
  device.zero(state.args.overflowed, n_outputs * int64_t{sizeof(int32_t)});
  copy_gpairs(device, state.rows.training.gpairs, n_outputs * state.args.n_rows, state.args.gpairs);
}

void stream_terms(EpochState &state, const sb_schedule &schedule) {
  LinearStore &store = *state.store;
  if (store.n_resident == state.linear.n_terms) return;
  std::vector<int32_t> streamed;
  std::copy_if(schedule.order, schedule.order + schedule.n_terms, std::back_inserter(streamed),
               [&](int32_t term) { return term >= store.n_resident; });
  if (streamed.empty()) return;
  send_terms(state.device, *state.linear.train, streamed.data(),
             static_cast<int32_t>(streamed.size()), store.streamed, store.terms);
  auto [first, last] = std::minmax_element(streamed.begin(), streamed.end());
  upload_to(state.device, store.terms_on_device + *first, &store.terms[*first], *last - *first + 1);
}

EpochArgs prepare_args(EpochState &state, const sb_schedule &schedule, int64_t first_output,
                       int32_t n) {
  DeviceJobs &jobs = state.jobs[schedule.sum_only];
  if (jobs.version != schedule.version) {
    upload_to(state.device, state.device.reserve(jobs.jobs, schedule.n_jobs), schedule.jobs,
              schedule.n_jobs);
    jobs.version = schedule.version;
  }
  stream_terms(state, schedule);
  EpochArgs args = state.args;
  args.update_params += first_output;
  args.gpairs += first_output * args.n_rows;
  args.coefficients += first_output * args.n_terms;
  args.overflowed += first_output;
  args.slots = state.device.reserve(state.slots, int64_t{n} * schedule.n_slots);
  args.jobs = jobs.jobs.data;
  args.n_jobs = schedule.n_jobs;
  args.n_slots = schedule.n_slots;
  args.n_outputs = n;
  return args;
}

void run_schedule(EpochState &state, const sb_schedule *schedule, int32_t first_output, int32_t n,
                  sb_coord_slot *slots) {
  EpochArgs args = prepare_args(state, *schedule, first_output, n);
  run_linear_jobs(state.device, args, state.n_blocks, schedule->update_only ? slots : nullptr);
  int64_t n_slots = int64_t{n} * schedule->n_slots;
  if (slots && !schedule->update_only)
    std::copy_n(state.device.fetch(args.slots, n_slots), n_slots, slots);
  (void)sb_poll(state.device.ctx);
}

void run_greedy(EpochState &state, const sb_schedule *sums, int32_t n_steps) {
  EpochArgs args = prepare_args(state, *sums, 0, state.linear.n_outputs);
  int64_t entries = int64_t{args.n_jobs} * args.n_outputs * kEntriesPerBlock +
                    state.linear.train->bytes / 8 * args.n_outputs;
  int64_t poll_interval = std::min<int64_t>(sb_ceil_div(kEntriesBetweenPolls, entries), 1024);
  for (int64_t step = 1; step <= n_steps; step++) {
    run_linear_jobs(state.device, args, state.n_blocks);
    run_greedy_step(state.device, args, state.choices);
    if (step % poll_interval != 0) continue;
    state.device.wait();
    if (sb_poll(state.device.ctx) != SB_OK) return;
  }
}

void finish_epoch(EpochState &state, double *coefficients, int64_t *overflowed) {
  DeviceContext &device = state.device;
  int64_t n_outputs = state.linear.n_outputs;
  int64_t n = state.linear.n_coefficients;
  auto *flags = device.alloc_staging<int32_t>(n_outputs);
  device.copy_to_host(flags, state.args.overflowed, n_outputs * int64_t{sizeof(int32_t)});
  std::copy_n(device.fetch(state.args.coefficients, n), n, coefficients);
  std::copy_n(flags, n_outputs, overflowed);
}

void set_margins(EpochState &state, int32_t d) {
  const sb_linear &linear = state.linear;
  const MarginInputs &inputs = state.store->margin_inputs[d];
  double *margin = state.rows.datasets[d].margin;
  if ((linear.n_rounds == 0 || linear.config.is_distributed) && d == 0) send_coefficients(state);
  if (inputs.n_rows > 0) {
    compute_margins(
        state.device, inputs,
        {linear.n_outputs, state.args.coefficients, state.intercept, state.base_margins[d]},
        margin);
    return;
  }
  const sb_design_matrix &design = linear.config.designs[d];
  sb_linear_model model = sb_get_linear_model(&linear, d);
  if (sb_compute_linear_margins(linear.ctx, &design, &model, state.host_margin) != SB_OK) return;
  upload_to(state.device, margin, state.host_margin, design.n_rows * model.n_outputs);
}

// Adapts `op` to sb_linear_backend: it runs on the state's device, and a failure becomes a status.
template <auto op, typename... Args>
sb_status call_guarded(void *data, Args... args) {
  EpochState &state = *static_cast<EpochState *>(data);
  return run_guarded(state.device.ctx, state.device.ordinal, [&] { op(state, args...); });
}

sb_status open_backend(const sb_linear *linear, void **data, sb_schedule_config *config) {
  return run_guarded(linear->ctx, linear->config.device, [&] {
    auto *state = new EpochState(linear);
    *data = state;
    open_state(*state, *config);
  });
}

// The device memory belongs to the DeviceContext.
void close_backend(void *data) { delete static_cast<EpochState *>(data); }

constexpr sb_linear_backend kBackend = {.open = open_backend,
                                        .close = close_backend,
                                        .begin = call_guarded<begin_epoch>,
                                        .run = call_guarded<run_schedule>,
                                        .run_greedy =
                                            [](sb_linear *linear, int32_t n_steps) {
                                              return call_guarded<run_greedy>(
                                                  linear->state, &linear->sum_schedule, n_steps);
                                            },
                                        .finish = call_guarded<finish_epoch>,
                                        .set_margins = call_guarded<set_margins>};

}  // namespace
}  // namespace sb

const sb_linear_backend *sb_get_cuda_linear_backend() { return &sb::kBackend; }
