#!/usr/bin/env bash
# Usage: check-arm.sh [FILTER]
# Cross-compiles the package for aarch64, with warnings as errors, and runs tests on it in Debian's
# arm64 R under qemu-user. The default tests are those with golden hashes or NEON intrinsics.
set -euo pipefail

target=aarch64-conda-linux-gnu
library=build/library-arm
sysroot=$(tools/arm-sysroot.sh r-cran-{cli,jsonlite,matrix,survival,testthat,withr})

# The host's R installs the package, since byte code and R's headers are the same on both targets.
# R's symbols are resolved when the package is loaded.
mkdir -p build
{ cat .ci/strict.mk && printf '%s\n' "CC = $target-gcc" 'LIBR =' 'LIBR0 ='; } >build/arm.mk
R_MAKEVARS_USER=$PWD/build/arm.mk INSTALL_ARGS='--no-test-load --no-docs --no-byte-compile' \
  tools/install.sh $library --host=$target --without-cuda --without-mpi

# Debian's installation scripts have not run, so Renviron and the links to BLAS and LAPACK are
# missing. Without binfmt_misc, R's shell wrapper cannot start the executable either.
r_home=$sysroot/usr/lib/R
cp -u "$r_home/etc/Renviron.ucf" "$sysroot/etc/R/Renviron"
libraries=$sysroot/usr/lib/aarch64-linux-gnu
R_HOME=$r_home R_SHARE_DIR=$sysroot/usr/share/R/share R_ENABLE_JIT=0 \
  R_LIBS=$PWD/$library R_LIBS_SITE=$r_home/site-library R_LIBS_USER=NULL \
  qemu-aarch64 -L "$sysroot" -E "LD_LIBRARY_PATH=$r_home/lib:$libraries/blas:$libraries/lapack" \
  "$r_home/bin/exec/R" --no-echo --no-save --no-restore --file=tools/test.R \
  --args "${1:-^(bits|predict-byte-keys|vignette-digests)$}"
