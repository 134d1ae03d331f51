// Chooses the fastest plan that fits a budget, from the backends' estimates and the pager's
// buffers.
#include "backend/device_registry.h"
#include "data/page_file.h"

constexpr int64_t MIN_SLOTS = 4;
constexpr int64_t MAX_WINDOW_BYTES = 1 << 30;  // at this size, waits between windows are negligible
constexpr int64_t MAX_PAGED_POOL_BYTES = (int64_t)2 << 30;
constexpr int64_t RESERVE_DIVISOR = 16;  // one over this of each budget is reserved for the trees

typedef struct {
  const sb_problem *problem;
  const sb_matrix *train;
  int n_threads;
  bool on_gpu;
  const sb_cost_ops *cost;
  int64_t slot_bytes, min_pool_bytes;  // zero without trees
  int64_t host_bin_bytes;              // of the datasets that are in memory
  bool has_spilled_bins;
} planner;

// Sparse entries in the pages from `first` to `last`; zero before the pages are filled.
static int64_t count_entries(const sb_dataset *data, int64_t first, int64_t last) {
  const sb_page *pages = data->matrix.pages;
  if (!pages->row_start) return 0;
  if (!data->page_file) return pages[last].row_start[pages[last].n_rows] - *pages[first].row_start;
  return data->page_file->checksums[last].end_entry - data->page_file->checksums[first].first_entry;
}

sb_status sb_view_pages(sb_context *ctx, const sb_dataset *data, int32_t first_page,
                        int32_t n_pages, sb_matrix *view) {
  const sb_matrix *matrix = &data->matrix;
  int64_t first_row = matrix->pages[first_page].first_row;
  *view = *matrix;
  view->pages = SB_NEW(ctx, sb_page, n_pages);
  SB_TRY(ctx->status);
  view->n_pages = n_pages;
  view->n_rows = sb_min_i64(n_pages * matrix->page_rows, matrix->n_rows - first_row);
  view->n_entries = matrix->pages->row_start
                        ? count_entries(data, first_page, first_page + n_pages - 1)
                        : sb_estimate_sample_entries(matrix, view->n_rows);
  for (int32_t p = 0; p < n_pages; p++) {
    view->pages[p] = matrix->pages[first_page + p];
    view->pages[p].first_row -= first_row;
  }
  view->bytes = sb_get_page_bytes(view);
  return SB_OK;
}

int64_t sb_estimate_bin_bytes(const sb_dataset *data, int64_t n_rows) {
  const sb_matrix *matrix = &data->matrix;
  int64_t max_entries = sb_estimate_sample_entries(matrix, n_rows);
  int64_t step = sb_ceil_div(n_rows, matrix->page_rows);
  for (int64_t p = 0; p < matrix->n_pages; p += step) {
    int64_t last = sb_min_i64(p + step, matrix->n_pages) - 1;
    max_entries = sb_max_i64(max_entries, count_entries(data, p, last));
  }
  int64_t row_bytes = matrix->row_bytes + (matrix->n_entries > 0 ? (int64_t)sizeof(int64_t) : 0);
  return (sb_min_i64(n_rows, matrix->n_rows) + 256) * row_bytes +
         max_entries * (int64_t)sizeof(uint32_t);
}

int64_t sb_get_margin_bytes(const sb_problem *problem) {
  int64_t n_rows = 0;
  for (int32_t d = 0; d < problem->n_datasets; d++) n_rows += problem->datasets[d].matrix.n_rows;
  return n_rows * problem->n_outputs * (int64_t)sizeof(double);
}

static int64_t count_window_rows(const sb_memory_plan *plan, const sb_matrix *matrix) {
  return sb_min_i64(sb_count_window_pages(plan, matrix) * matrix->page_rows, matrix->n_rows);
}

// Sets the sizes of a windowed plan: the pager's buffers and those of its two backends.
static void size_windows(const planner *self, sb_memory_plan *plan) {
  const sb_problem *problem = self->problem;
  int64_t mapped_bytes = 0;
  int64_t max_rows = 0;
  for (const sb_dataset *d = problem->datasets; d < problem->datasets + problem->n_datasets; d++) {
    int64_t n_rows = count_window_rows(plan, &d->matrix);
    max_rows = sb_max_i64(max_rows, n_rows);
    if (d->page_file) mapped_bytes = sb_max_i64(mapped_bytes, sb_estimate_bin_bytes(d, n_rows));
  }
  int64_t n_rows = count_window_rows(plan, self->train);
  sb_problem row_problem = *problem;
  row_problem.grows_trees = false;
  sb_memory_size rows = sb_cpu_ops.cost.estimate_windowed(&row_problem, self->n_threads, n_rows, 0);
  sb_memory_size trees =
      self->cost->estimate_windowed(problem, self->n_threads, n_rows, plan->sample_rows);
  int64_t output_bytes = problem->n_outputs * (int64_t)sizeof(double);
  plan->bin_bytes = self->host_bin_bytes + mapped_bytes;
  plan->host_bytes = plan->bin_bytes + rows.host + trees.host + problem->array_bytes +
                     max_rows * (4 * output_bytes + (int64_t)sizeof(double)) +
                     (plan->spills_margins ? 0 : sb_get_margin_bytes(problem));
  if (plan->sample_rows > 0) {
    plan->host_bytes += sb_estimate_bin_bytes(problem->datasets, plan->sample_rows) +
                        plan->sample_rows * 2 * output_bytes + n_rows * (int64_t)sizeof(uint32_t);
  }
  plan->device_bytes = trees.device;
  *(self->on_gpu ? &plan->device_bytes : &plan->host_bytes) += plan->pool_bytes;
}

static bool is_within(sb_memory_plan plan, sb_budget budget) {
  return plan.host_bytes <= budget.host && plan.device_bytes <= budget.device;
}

// Halves the window, then the pool, until the plan fits `budget` or is minimal.
static sb_memory_plan shrink_plan(const planner *self, sb_memory_plan plan, sb_budget budget) {
  for (size_windows(self, &plan); !is_within(plan, budget); size_windows(self, &plan)) {
    if (plan.window_rows > self->train->page_rows) {
      plan.window_rows = sb_max_i64(plan.window_rows / 2, self->train->page_rows);
    } else if (plan.pool_bytes > self->min_pool_bytes) {
      plan.pool_bytes = sb_max_i64(plan.pool_bytes / 2, self->min_pool_bytes);
    } else {
      break;
    }
  }
  return plan;
}

static sb_memory_plan plan_windows(const planner *self, double subsample, sb_budget budget) {
  const sb_problem *problem = self->problem;
  const sb_matrix *train = self->train;
  int64_t free_host_bytes = budget.host - self->host_bin_bytes;
  int64_t window_bytes =
      sb_min_i64(MAX_WINDOW_BYTES, self->on_gpu ? budget.device / 16 : INT64_MAX);
  // Each batch is a pass over the data, so the pool holds an entire level if possible.
  int64_t n_slots = sb_min_i64(3 * problem->tree.max_level_nodes / 2 + 3,
                               MAX_PAGED_POOL_BYTES / self->slot_bytes + 1);
  int64_t pool_bytes = sb_min_i64(sb_min_i64(n_slots * self->slot_bytes, MAX_PAGED_POOL_BYTES),
                                  (self->on_gpu ? budget.device : free_host_bytes) / 2);
  sb_memory_plan plan = {
      .windowed = true,
      .pool_bytes = sb_max_i64(pool_bytes, self->min_pool_bytes),
      .window_rows = sb_min_i64(window_bytes / (train->bytes / train->n_rows + 1), train->n_rows),
      .spills_margins =
          budget.spill_directory && sb_get_margin_bytes(problem) > free_host_bytes / 3,
      .spill_directory = budget.spill_directory};
  // The capacity is six standard deviations above the mean. A larger sample is streamed instead.
  double mean = subsample * (double)train->n_rows;
  sb_memory_plan sampled = plan;
  sampled.sample_rows = (int64_t)(1.03 * mean + 6 * sqrt(mean)) + 1;
  if (subsample < 1 && sampled.sample_rows < train->n_rows) {
    sampled = shrink_plan(self, sampled, budget);
    if (is_within(sampled, budget)) return sampled;
  }
  if (budget.spill_directory && shrink_plan(self, plan, budget).host_bytes > budget.host)
    plan.spills_margins = true;
  plan = shrink_plan(self, plan, budget);
  if (self->on_gpu && is_within(plan, budget)) {
    plan.resident_bytes = sb_min_i64(budget.device - plan.device_bytes,
                                     sb_estimate_bin_bytes(problem->datasets, train->n_rows));
    plan.device_bytes += plan.resident_bytes;
  }
  return plan;
}

// The fastest plan that fits `budget`, or else the smallest.
static sb_memory_plan choose_plan(const planner *self, double subsample, sb_budget budget) {
  const sb_problem *problem = self->problem;
  int64_t bin_bytes = self->host_bin_bytes;
  int64_t n_folds = problem->n_folds;
  int64_t limit = sb_min_i64(self->cost->max_pool_bytes,
                             (self->on_gpu ? budget.device : budget.host) / 4 / n_folds);
  double useful_bytes = (double)(3 * problem->tree.max_level_nodes + 1) * (double)self->slot_bytes;
  sb_memory_size size = self->cost->estimate_resident(problem, self->n_threads);
  sb_memory_plan plan = {
      .pool_bytes = sb_max_i64((int64_t)sb_min(useful_bytes, (double)limit), self->min_pool_bytes),
      .spill_directory = budget.spill_directory,
      .host_bytes = bin_bytes + size.host,
      .device_bytes = size.device,
      .bin_bytes = bin_bytes};
  *(self->on_gpu ? &plan.device_bytes : &plan.host_bytes) += n_folds * plan.pool_bytes;
  // Without trees there are no slots, and no bins to page.
  if (self->slot_bytes == 0 || (!self->has_spilled_bins && is_within(plan, budget))) return plan;
  // Folds share the bins but not the windows.
  budget.host = bin_bytes + (budget.host - bin_bytes) / n_folds;
  budget.device /= n_folds;
  plan = plan_windows(self, subsample, budget);
  plan.host_bytes += (n_folds - 1) * (plan.host_bytes - bin_bytes);
  plan.device_bytes *= n_folds;
  return plan;
}

static planner make_planner(const sb_context *ctx, const sb_problem *problem, int device) {
  planner self = {.problem = problem,
                  .train = &problem->datasets[0].matrix,
                  .n_threads = ctx->n_threads,
                  .on_gpu = device >= 0,
                  .cost = &sb_get_device_ops(device)->cost};
  if (problem->grows_trees) self.slot_bytes = self.cost->get_slot_bytes(problem);
  self.min_pool_bytes = MIN_SLOTS * self.slot_bytes * problem->tree.leaf_size;
  for (const sb_dataset *d = problem->datasets; d < problem->datasets + problem->n_datasets; d++) {
    self.host_bin_bytes += d->page_file ? 0 : d->matrix.bytes;
    self.has_spilled_bins |= d->page_file != nullptr;
  }
  return self;
}

sb_budget sb_get_device_budget(sb_context *ctx, sb_budget budget, int device) {
  if (device >= 0) budget.device = sb_min_i64(budget.device, sb_get_free_device_bytes(ctx, device));
  return budget;
}

sb_status sb_check_plan(sb_context *ctx, const sb_memory_plan *plan, sb_budget budget,
                        double fraction) {
  if (is_within(*plan, budget)) return SB_OK;
  bool host = plan->host_bytes > budget.host;
  // The message states values of the user's limit, which also covers the context's allocations.
  double allocated = host ? (double)ctx->bytes : 0;
  double required = ceil((double)(host ? plan->host_bytes : plan->device_bytes) / fraction) +
                    allocated + (host ? (double)ctx->unplanned_bytes : 0);
  double available = floor((double)(host ? budget.host : budget.device) / fraction) + allocated;
  return sb_fail(ctx, SB_ERROR_MEMORY,
                 "Training needs at least %.0f bytes of %s memory, but %.0f are free to use. Raise "
                 "`%s`, %s, or lower `max_bin`.",
                 required, host ? "host" : "GPU", sb_max(available, 0),
                 host ? "max_host_memory" : "max_device_memory",
                 host ? "use fewer threads or smaller `evals`" : "use `device = \"cpu\"`");
}

int64_t sb_get_min_host_bytes(const sb_context *ctx, const sb_problem *problem, int device,
                              const char *spill_directory) {
  planner self = make_planner(ctx, problem, device);
  int64_t paged_bytes = choose_plan(&self, 1, (sb_budget){0, 0, spill_directory}).host_bytes;
  // A GPU that holds all rows needs less host memory.
  int64_t resident_bytes =
      choose_plan(&self, 1, (sb_budget){paged_bytes, INT64_MAX / 2, spill_directory}).host_bytes;
  return sb_ceil_div(RESERVE_DIVISOR * sb_min_i64(paged_bytes, resident_bytes),
                     RESERVE_DIVISOR - 1);
}

sb_status sb_plan_memory(sb_context *ctx, const sb_problem *problem, int device, double subsample,
                         sb_budget budget, sb_memory_plan *plan) {
  planner self = make_planner(ctx, problem, device);
  int64_t device_limit = budget.device;
  budget.host -= budget.host / RESERVE_DIVISOR;
  budget.device -= budget.device / RESERVE_DIVISOR;
  // Trees that exceed the reserve spill on the host. A GPU's node arrays cannot spill, so they get
  // up to half of its budget if the rest of the plan still fits.
  int64_t node_bytes =
      sb_get_max_node_count(problem) * self.cost->device_node_bytes * problem->n_folds;
  sb_budget reduced = budget;
  reduced.device =
      sb_min_i64(budget.device, sb_max_i64(device_limit - node_bytes, device_limit / 2));
  *plan = choose_plan(&self, subsample, reduced);
  if (!is_within(*plan, reduced)) *plan = choose_plan(&self, subsample, budget);
  plan->device_limit = device_limit;
  bool is_feasible = is_within(*plan, budget);
  plan->device_bytes += node_bytes;
  if (!is_feasible) return sb_check_plan(ctx, plan, budget, 1 - 1.0 / RESERVE_DIVISOR);
  plan->device_bytes = sb_min_i64(plan->device_bytes, device_limit);
  return SB_OK;
}
