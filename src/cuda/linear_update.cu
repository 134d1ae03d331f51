// One launch runs an entire schedule. Blocks claim jobs in order, and each waits until the jobs of
// the earlier stages are complete. Those were claimed earlier and are running, so there is no
// deadlock. A block loads its first entries while it waits, which takes the memory latency off the
// critical path.
//
// Blocks exchange gradient pairs, slots and coefficients, so those are read from L2.
#include "cuda/linear.cuh"

#include <cuda/atomic>

#include "cuda/block_primitives.cuh"

namespace sb {
namespace {

constexpr int kThreads = 256;
constexpr int kFastPollJobs = 48;  // a block with more pending prerequisites polls less often

struct AddGradients {
  __device__ sb_coord_gradient operator()(sb_coord_gradient a, const sb_coord_gradient &b) const {
    sb_merge_coord_gradient(&a, b);
    return a;
  }
};

// One thread's entries. Those past the end of the job have row -1.
struct Entries {
  int32_t rows[kEntriesPerThread];
  double update[kEntriesPerThread], sum[kEntriesPerThread];
};

// A claimed job, in shared memory.
struct Claim {
  sb_linear_job job;
  int32_t output;  // -1 if no job is left
  const int32_t *rows;
  const double *update, *sum;
  double update_unit, sum_unit, step;
  sb_update_params params;
};

__device__ void claim_job(const EpochArgs &args, Claim &claim) {
  auto ticket = static_cast<int64_t>(atomicAdd(&args.progress->n_claimed, 1));
  int64_t index = ticket / args.n_outputs;
  claim.output = index < args.n_jobs ? static_cast<int32_t>(ticket % args.n_outputs) : -1;
  if (claim.output < 0) return;
  sb_linear_job job = claim.job = args.jobs[index];
  int32_t update = max(job.update_term, 0);
  int32_t sum = max(job.sum_term, 0);
  claim.rows = args.terms[max(update, sum)].rows;
  claim.update = args.terms[update].values;
  claim.sum = args.terms[sum].values;
  claim.update_unit = args.units[update];
  claim.sum_unit = args.units[sum];
  claim.params = args.update_params[claim.output];
}

__device__ void load_entries(const Claim &claim, uint32_t first, Entries &entries) {
#pragma unroll
  for (int i = 0; i < kEntriesPerThread; i++) {
    uint32_t e = first + i * kEpochThreads + threadIdx.x;
    bool exists = e < static_cast<uint32_t>(claim.job.end);
    entries.rows[i] = !exists ? -1 : claim.rows ? __ldg(claim.rows + e) : static_cast<int32_t>(e);
    entries.update[i] = exists && claim.update ? __ldcs(claim.update + e) : 1.0;
    entries.sum[i] = exists && claim.sum ? __ldg(claim.sum + e) : 1.0;
  }
}

__device__ void wait_for_jobs(Progress &progress, int32_t n_jobs) {
  cuda::atomic_ref<int32_t, cuda::thread_scope_device> n_done(progress.n_done);
  for (int32_t n_seen = 0; (n_seen = n_done.load(cuda::memory_order_relaxed)) < n_jobs;) {
    if (n_jobs - n_seen > kFastPollJobs) __nanosleep(200);
  }
  cuda::atomic_thread_fence(cuda::memory_order_acquire, cuda::thread_scope_device);
}

__device__ sb_coord_slot load_slot(const sb_coord_slot *slot) {
  return {{{__ldcg(&slot->gradient.g.high), __ldcg(&slot->gradient.g.low)},
           {__ldcg(&slot->gradient.h.high), __ldcg(&slot->gradient.h.low)}},
          __ldcg(&slot->coefficient),
          __ldcg(&slot->term)};
}

__device__ double compute_step(const EpochArgs &args, const sb_update_params &params, int64_t k,
                               const sb_coord_slot &slot, double unit, bool is_writer) {
  double step = sb_calc_coord_delta(&params, &slot, unit);
  if (is_writer) args.coefficients[k * args.n_terms + slot.term] = slot.coefficient + step * unit;
  return step;
}

// Applies `claim.step` to the residuals, and sums them. `cached` keeps the last entries' pairs.
__device__ sb_coord_gradient process_entries(const Claim &claim, double2 *gpairs, Entries &entries,
                                             double2 (&cached)[kEntriesPerThread],
                                             int64_t &overflows) {
  sb_coord_gradient gradient{};
  for (uint32_t first = claim.job.first;;) {
#pragma unroll
    for (int i = 0; i < kEntriesPerThread; i++) {
      if (entries.rows[i] >= 0) cached[i] = __ldcg(gpairs + entries.rows[i]);
    }
#pragma unroll
    for (int i = 0; i < kEntriesPerThread; i++) {
      if (entries.rows[i] < 0) continue;
      if (claim.step != 0) {
        cached[i].x = sb_update_residual(cached[i].x, cached[i].y,
                                         sb_nan_to_zero(entries.update[i]) * claim.update_unit,
                                         claim.step, claim.params.g_bound, &overflows);
        gpairs[entries.rows[i]] = cached[i];
      }
      sb_add_coord_gradient(&gradient, &claim.params, cached[i].x, cached[i].y,
                            sb_nan_to_zero(entries.sum[i]) * claim.sum_unit);
    }
    first += kEntriesPerBlock;
    if (first >= static_cast<uint32_t>(claim.job.end)) return gradient;
    load_entries(claim, first, entries);
  }
}

// Runs on one thread, with the block's sum.
__device__ void record_gradient(const EpochArgs &args, Claim &claim, sb_coord_gradient gradient,
                                double coefficient) {
  const sb_linear_job &job = claim.job;
  if (job.sum_slot < 0) {
    claim.step = compute_step(args, claim.params, claim.output,
                              {gradient, coefficient, job.sum_term}, claim.sum_unit, true);
    return;
  }
  sb_coord_slot *slot = args.slots + int64_t{claim.output} * args.n_slots + job.sum_slot;
  atomic_add(&slot->gradient.g, gradient.g);
  atomic_add(&slot->gradient.h, gradient.h);
  if (job.first > 0) return;
  slot->coefficient = coefficient;
  slot->term = job.sum_term;
}

// Runs on one thread: waits for the job's prerequisites, and computes the step that it applies.
__device__ void start_job(const EpochArgs &args, Claim &claim) {
  const sb_linear_job &job = claim.job;
  int64_t output = claim.output;
  wait_for_jobs(args.progress[output], job.n_prerequisites);
  claim.step = 0;
  if (job.update_term < 0) return;
  sb_coord_slot slot = load_slot(args.slots + output * args.n_slots + job.update_slot);
  claim.step = compute_step(args, claim.params, output, slot, claim.update_unit, job.first == 0);
}

__device__ void run_job(const EpochArgs &args, Claim &claim, Entries &entries, int64_t &overflows) {
  const sb_linear_job &job = claim.job;
  int64_t output = claim.output;
  bool is_leader = threadIdx.x == 0;
  double coefficient =
      is_leader ? __ldcg(args.coefficients + output * args.n_terms + max(job.sum_term, 0)) : 0.0;
  double2 *gpairs = args.gpairs + output * args.n_rows;
  double2 cached[kEntriesPerThread];
  sb_coord_gradient gradient = process_entries(claim, gpairs, entries, cached, overflows);
  if (job.sum_term < 0) return;
  gradient = reduce_block<kEpochThreads>(gradient, AddGradients{});
  if (is_leader) record_gradient(args, claim, gradient, coefficient);
  if (job.sum_slot >= 0) return;
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kEntriesPerThread; i++) {
    if (entries.rows[i] < 0 || claim.step == 0) continue;
    gpairs[entries.rows[i]].x = sb_update_residual(cached[i].x, cached[i].y,
                                                   sb_nan_to_zero(entries.sum[i]) * claim.sum_unit,
                                                   claim.step, claim.params.g_bound, &overflows);
  }
}

// Four blocks per multiprocessor spill registers, and three are no faster than two.
__global__ void __launch_bounds__(kEpochThreads, 2) run_jobs(EpochArgs args) {
  __shared__ Claim claim;
  bool is_leader = threadIdx.x == 0;
  for (;;) {
    if (is_leader) claim_job(args, claim);
    __syncthreads();
    int64_t output = claim.output;
    if (output < 0) return;
    Entries entries;
    load_entries(claim, claim.job.first, entries);
    if (is_leader) start_job(args, claim);
    __syncthreads();
    int64_t overflows = 0;
    run_job(args, claim, entries, overflows);
    if (overflows > 0) args.overflowed[output] = 1;
    __syncthreads();
    if (is_leader) {
      cuda::atomic_ref<int32_t, cuda::thread_scope_device>(args.progress[output].n_done)
          .fetch_add(1, cuda::memory_order_release);
    }
  }
}

__global__ void copy_valid_gpairs(const double2 *from, int64_t n, double2 *to) {
  for (int64_t i = get_thread_index(); i < n; i += get_grid_stride()) {
    double2 in = from[i];
    to[i] = make_double2(sb_zero_if_dropped(in.x, in.y), sb_zero_if_dropped(in.y, in.y));
  }
}

struct Candidate {
  int64_t magnitude, position;
};

struct MaxMagnitude {
  __device__ Candidate operator()(const Candidate &a, const Candidate &b) const {
    return b.magnitude > a.magnitude || (b.magnitude == a.magnitude && b.position < a.position) ? b
                                                                                                : a;
  }
};

// One block per output. A `sum_only` schedule has filled the slots.
__global__ void __launch_bounds__(kEpochThreads)
    choose_terms(EpochArgs args, GreedyChoice *choices) {
  int64_t output = blockIdx.x;
  const sb_coord_slot *slots = args.slots + output * args.n_slots;
  const sb_update_params &params = args.update_params[output];
  Candidate best{0, 0};
  for (int64_t i = threadIdx.x; i < args.n_slots; i += kEpochThreads) {
    best = MaxMagnitude{}(
        best, {sb_calc_update_magnitude(&params, &slots[i], args.units[slots[i].term]), i});
  }
  best = reduce_block<kEpochThreads>(best, MaxMagnitude{});
  if (threadIdx.x != 0) return;
  const sb_coord_slot &slot = slots[best.position];
  double unit = args.units[slot.term];
  choices[output] = {
      best.magnitude == 0 ? 0.0 : compute_step(args, params, output, slot, unit, true), slot.term};
}

__global__ void apply_choices(EpochArgs args, const GreedyChoice *choices) {
  int64_t output = blockIdx.y;
  GreedyChoice choice = choices[output];
  if (choice.step == 0) return;
  sb_term term = args.terms[choice.term];
  double unit = args.units[choice.term];
  int64_t overflows = 0;
  for (int64_t e = get_thread_index(); e < term.n; e += get_grid_stride()) {
    double2 &gpair = args.gpairs[output * args.n_rows + (term.rows ? term.rows[e] : e)];
    gpair.x = sb_update_residual(gpair.x, gpair.y,
                                 (term.values ? sb_nan_to_zero(term.values[e]) : 1.0) * unit,
                                 choice.step, args.update_params[output].g_bound, &overflows);
  }
  if (overflows > 0) args.overflowed[output] = 1;
}

}  // namespace

int count_epoch_blocks(DeviceContext &device) {
  int n_resident = 0;
  device.check(
      cudaOccupancyMaxActiveBlocksPerMultiprocessor(&n_resident, run_jobs, kEpochThreads, 0));
  return n_resident * device.resources.processor_count;
}

void copy_gpairs(DeviceContext &device, const double2 *from, int64_t n, double2 *to) {
  device.launch(copy_valid_gpairs, device.get_grid_size(n, kThreads), kThreads, 0, from, n, to);
}

void run_linear_jobs(DeviceContext &device, const EpochArgs &args, int n_blocks,
                     const sb_coord_slot *input_slots) {
  int64_t n_outputs = args.n_outputs;
  device.zero(args.progress, n_outputs * static_cast<int64_t>(sizeof(Progress)));
  if (input_slots) {
    device.send(args.slots, input_slots, n_outputs * args.n_slots);
  } else if (args.n_slots > 0) {
    device.zero(args.slots, n_outputs * args.n_slots * static_cast<int64_t>(sizeof(sb_coord_slot)));
  }
  device.launch(run_jobs, dim3(sb_min_i64(n_blocks, n_outputs * args.n_jobs)), kEpochThreads, 0,
                args);
}

void run_greedy_step(DeviceContext &device, const EpochArgs &args, GreedyChoice *choices) {
  device.launch(choose_terms, dim3(args.n_outputs), kEpochThreads, 0, args, choices);
  int64_t n_blocks = device.get_grid_size(args.n_rows * args.n_outputs, kThreads);
  device.launch(apply_choices, dim3(sb_ceil_div(n_blocks, args.n_outputs), args.n_outputs),
                kThreads, 0, args, choices);
}

}  // namespace sb
