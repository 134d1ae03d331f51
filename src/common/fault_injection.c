// Counts events up to the one that a test has selected to fail.
#include "common/fault_injection.h"

#include <stdatomic.h>

static _Atomic sb_fault fault_kind;
static _Atomic int64_t n_events, target;

int64_t sb_set_fault(sb_fault kind, int64_t n) {
  fault_kind = kind;
  target = n;
  return atomic_exchange(&n_events, 0);
}

bool sb_should_inject_fault(sb_fault kind) { return kind == fault_kind && ++n_events == target; }
