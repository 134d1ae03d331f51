// Fault injection, with which the tests exercise every error path. One event per process fails,
// once. It is inactive until a test calls sb_set_fault().
#pragma once

#include "math/scalar.h"

// In the order of `fault_kinds` in tests/testthat/helper-faults.R.
typedef enum : int32_t {
  SB_FAULT_NONE,
  SB_FAULT_HOST,    // allocating host memory
  SB_FAULT_DEVICE,  // allocating device memory, or pinned memory for it
  SB_FAULT_WRITE,   // creating a page file, or saving a file
  SB_FAULT_READ,    // reading pages from a page file
  SB_FAULT_POLL     // any point at which work can be interrupted
} sb_fault;

// Makes the n-th event of `kind` from now fail. Returns the event count of the previous setting.
int64_t sb_set_fault(sb_fault kind, int64_t n);

// Counts an event, and returns whether it must fail.
bool sb_should_inject_fault(sb_fault kind);
