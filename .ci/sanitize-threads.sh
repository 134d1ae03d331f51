#!/usr/bin/env bash
# Runs .ci/threads.R on a build with ThreadSanitizer, which fails at the first data race.
set -euo pipefail

library=build/library-threads
R_MAKEVARS_USER=$PWD/.ci/sanitize-threads.mk INSTALL_ARGS=--no-test-load \
  tools/install.sh $library --without-cuda --without-mpi

# The runtime is preloaded into R's executable alone, since the shell scripts that start R crash
# under it. It also needs the fixed address layout of setarch -R.
R_LIBS=$PWD/$library${R_LIBS:+:$R_LIBS} TSAN_OPTIONS=halt_on_error=1 \
  R CMD setarch -R env LD_PRELOAD="$(gcc -print-file-name=libtsan.so)" \
  "$(R RHOME)/bin/exec/R" --no-echo --no-save --file=.ci/threads.R
