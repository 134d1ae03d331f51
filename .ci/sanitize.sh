#!/usr/bin/env bash
# Usage: sanitize.sh [FILTER]
# Runs tests on a build with AddressSanitizer and UndefinedBehaviorSanitizer, and the glue under
# gctorture(). By default the tests are those that reach most of the core in the least time.
set -euo pipefail

library=build/library-sanitized
# R leaks by design. Fresh memory is filled, so that reading it changes some bits.
export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:max_malloc_fill_size=1048576
export UBSAN_OPTIONS=print_stacktrace=1

# To test the installation, R loads the package without the sanitizer's runtime before it.
ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0 R_MAKEVARS_USER=$PWD/.ci/sanitize.mk \
  tools/install.sh $library --without-cuda --without-mpi

sanitized() {
  R_LIBS=$PWD/$library${R_LIBS:+:$R_LIBS} \
    LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)" \
    Rscript "$@"
}

if [ $# -gt 0 ]; then
  sanitized tools/test.R "$1"
  exit
fi
sanitized tools/test.R '^(faults|fuzz)$' &
faults=$!
status=0
sanitized tools/test.R '^(bits|xgboost-document|train-multi-device)$' || status=1
sanitized .ci/torture.R || status=1
wait $faults || status=1
exit $status
