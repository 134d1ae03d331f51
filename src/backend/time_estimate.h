// The input and output of the cost models. They select the device and the thread count, so they
// never affect a result.
#pragma once

#include "common/params.h"
#include "data/batch_iterator.h"

// The size of this process's training data.
typedef struct {
  double n_rows, n_values;
  double n_bins;                      // trees only
  const sb_batch_iterator *iterator;  // linear booster only
} sb_workload;

typedef struct {
  double cpu_seconds, gpu_seconds;  // per round; the CPU's is for one thread
  double gpu_setup_seconds;
  double n_barriers;  // thread synchronizations per round
} sb_time_estimate;
