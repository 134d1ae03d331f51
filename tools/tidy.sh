#!/usr/bin/env bash
# Usage: tidy.sh CLANG_TIDY FILE...
# Runs clang-tidy on C and CUDA files, and on the headers that they include.
set -euo pipefail

tidy=$1
shift
cuda=${CUDA_HOME:-/usr/local/cuda}
r_include=$(Rscript -e 'cat(R.home("include"))')

# Usage: run EXTENSION COMPILER_FLAG...
run() {
  printf '%s\n' "${files[@]}" | sed -n "/\\.$1\$/p" |
    xargs -r -P "$(getconf _NPROCESSORS_ONLN)" -I {} "$tidy" --quiet {} -- -Isrc "${@:2}"
}

files=("$@")
mpi=()
for flag in $(mpicc -show); do
  if [[ $flag == -I* ]]; then mpi+=(-isystem "${flag#-I}"); fi
done
status=0
run c -std=gnu23 -fopenmp-simd -isystem "$r_include" "${mpi[@]}" || status=1
if [ -d "$cuda/include" ]; then
  # The host pass parses and checks kernels too.
  run cu -std=c++20 -x cuda --cuda-host-only --cuda-path="$cuda" -Wno-unknown-cuda-version \
    -isystem "$cuda/include/cccl" || status=1
else
  echo "Skipping the CUDA files: there is no toolkit in $cuda. Set CUDA_HOME."
fi
exit $status
