#!/usr/bin/env bash
# Tests configure and src/Makevars.in on a package of stub sources, with the programs in mocks/.
# The last tests use the real nvcc, if there is one on the PATH.
set -euo pipefail

root=$PWD
real_nvcc=$(command -v nvcc || true)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
toolkit="$scratch/mock cuda" mpi="$scratch/mock mpi" log=$scratch/log
mkdir -p "$scratch"/{bin,broken/bin,library,package/src/{cpu,cuda,collective}} \
  "$toolkit"/{bin,lib} "$mpi"/{bin,include,lib/release}

cp .ci/mocks/nvidia-smi "$scratch/bin"
cp .ci/mocks/nvcc "$toolkit/bin"
ar rc "$toolkit/lib/libcudart_static.a"
cp .ci/mocks/mpicc "$mpi/bin"
echo 'int MPI_Init(int *, char ***); enum { MPI_COMM_TYPE_SHARED };' >"$mpi/include/mpi.h"
echo 'int MPI_Init(int *argc, char ***argv) { return argc || argv; }' |
  gcc -shared -fPIC -x c - -o "$mpi/lib/release/libmockmpi.so"
for program in broken/bin/nvcc broken/bin/mpicc bin/g++-98 bin/g++-99; do
  ln -s "$(type -P false)" "$scratch/$program"
done

cd "$scratch/package"
cp "$root/configure" .
cp "$root/src/Makevars.in" src
printf '%s\n' 'Package: steadyboost' 'Version: 0.0' >DESCRIPTION
echo 'useDynLib(steadyboost)' >NAMESPACE
for file in init.c cpu/stub.{c,h} cuda/stub.c collective/communicator_stub.c; do
  echo 'typedef int stub;' >"src/$file"
done
printf '%s\n' '#include <mpi.h>' 'int start(void) { return MPI_Init(0, 0); }' >src/collective/communicator_mpi.c
printf '%s\n' '#include <vector>' '__global__ void run(int *) {}' \
  '__attribute__((visibility("default"))) void launch(std::vector<int> &list) {' \
  '  list.push_back(0);' '  run<<<1, 1>>>(list.data());' '}' >src/cuda/kernel.cu

unset CUDA_ARCHS NVCC_CCBIN
export PATH=$scratch/bin:$PATH CUDA_HOME=$toolkit R_MAKEVARS_USER=/dev/null

fail_test() {
  cat "$log"
  echo "$1" >&2
  exit 1
}

# Usage: expect_output STATUS PATTERN COMMAND...
# PATTERN is matched against the output, with each run of whitespace as one space.
expect_output() {
  local status=0 output
  "${@:3}" >"$log" 2>&1 || status=$?
  output=$(tr -s ' \n' ' ' <"$log")
  [[ $status -eq $1 && $output =~ $2 ]] || fail_test "${*:3}: expected status $1 and '$2'"
  echo "${*:3}: $2"
}

# Usage: expect_configure STATUS PATTERN ARG...
expect_configure() {
  expect_output "$1" "$2" ./configure --without-mpi "${@:3}"
}

# Usage: expect_install PATTERN CONFIGURE_ARGS
# R CMD INSTALL also loads the package.
expect_install() {
  expect_output 0 "$1" R CMD INSTALL --preclean --library=../library --configure-args="$2" .
}

# Usage: expect_codes CODES ARG...
expect_codes() {
  local codes
  expect_configure 0 'CPU and CUDA' "${@:2}"
  codes=$(grep -o 'code=[a-z_0-9]*' src/Makevars | cut -d= -f2 | paste -sd ' ')
  [ "$codes" = "$1" ] || fail_test "Expected the codes '$1', not '$codes'"
}

# Choosing a toolkit
expect_configure 0 'CPU and CUDA' --with-cuda="$toolkit" CUDA_HOME="$scratch/broken"
expect_configure 0 'CPU only' --without-cuda
expect_configure 0 'CPU only' CUDA_HOME="$scratch/broken"
expect_configure 1 'no working nvcc' --with-cuda CUDA_HOME="$scratch/broken"
expect_configure 1 'nvcc was not found' --with-cuda="$scratch/absent"

# Architectures
expect_codes 'sm_75 sm_80 sm_90 compute_90'
expect_codes 'sm_86 compute_86' CUDA_ARCHS=8.6 MOCK_CAPABILITIES=9.0
expect_codes 'sm_75 sm_80 sm_86 sm_89 sm_90 sm_100 sm_120 compute_120' MOCK_CAPABILITIES=8.9 \
  CUDA_ARCHS='12.0, sm_90a;7.5+PTX compute_80 86-real 8.6 10 native'
expect_codes 'sm_75 sm_80 sm_90 sm_100 sm_110 sm_120 compute_120' CUDA_ARCHS=all-major
expect_configure 1 'CUDA_ARCHS must list.*ampere' CUDA_ARCHS='8.6 ampere'
expect_codes 'sm_86 sm_90 compute_90' MOCK_CAPABILITIES=12.0,8.6,8.6,6.1 \
  MOCK_GPU_CODES='sm_60 sm_70 sm_86 sm_90'
grep -q 'cannot build for compute capability 6.1' src/install.libs.R || fail_test 'No note on 6.1'
expect_codes 'sm_100 sm_120 compute_100 compute_120' MOCK_CAPABILITIES=10.1,12.0
expect_configure 1 'compute capability 7.0.*CUDA 12 toolkit' --with-cuda MOCK_CAPABILITIES=7.0

# Host compilers
expect_configure 0 'g\+\+-99... no.*g\+\+-98... yes' MOCK_HOST_COMPILER=g++-98
expect_configure 1 'NVCC_CCBIN=g\+\+-99: "unsupported GNU' --with-cuda MOCK_HOST_COMPILER=g++-98 \
  NVCC_CCBIN=g++-99
expect_install 'DONE.*NOTE: .*without CUDA.*later than 15.*set NVCC_CCBIN.*the package. $' \
  '--without-mpi MOCK_HOST_COMPILER=none'
grep -q 'later than 15' ../library/steadyboost/cuda-failure.txt || fail_test 'No cuda-failure.txt'

# MPI. This install also shows that the last one's note is gone.
PATH=$mpi/bin:$PATH expect_install '-ccbin g\+\+-99.*-lmockmpi.*DONE \(steadyboost\) $' \
  '--with-cuda --with-mpi NVCC_CCBIN=g++-99'
expect_configure 1 'no working mpicc.*mpicc -show' --without-cuda --with-mpi="$scratch/broken"

echo 'CFLAGS = -O2 -ffast-math' >fast.mk
R_MAKEVARS_USER=$PWD/fast.mk expect_configure 1 'inexact arithmetic' --without-cuda

if [ -n "$real_nvcc" ]; then
  export CUDA_HOME=${real_nvcc%/bin/nvcc}
  expect_install 'CPU and CUDA.*DONE \(steadyboost\) $' '--without-mpi CUDA_ARCHS=8.6'
  printf '%s\n' '#!/bin/sh' 'exec g++ -U__GNUC__ -D__GNUC__=99 "$@"' >"$scratch/future-g++"
  chmod +x "$scratch/future-g++"
  expect_configure 1 'unsupported GNU version' --with-cuda NVCC_CCBIN="$scratch/future-g++"
fi
