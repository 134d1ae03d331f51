#!/usr/bin/env bash
# Usage: check.sh [CONFIGURE_ARG...]
# Builds the tarball in build/check and runs R CMD check on it. Fails on an error or a warning, and
# if the tarball holds anything but the package.
set -euo pipefail

root=$PWD
rm -rf build/check
mkdir -p build/check
cd build/check
MAKEFLAGS=-j$(getconf _NPROCESSORS_ONLN)
export MAKEFLAGS

# The vignette needs an installed package, and one without CUDA is quicker to build.
with_cuda=no R CMD build "$root"

expected='DESCRIPTION|NAMESPACE|NEWS\.md|README\.md|cleanup|configure(\.ac|\.win)?|build/vignette\.rds'
expected+='|(R|inst/doc|man|tests|vignettes)/.*|src/(Makevars\.(in|win)|.*\.(c|h|cu|cuh))|(.*/)?'
if tar -tzf steadyboost_*.tar.gz | grep -Evx "steadyboost/($expected)"; then
  echo "These files do not belong in the tarball. List them in .Rbuildignore." >&2
  exit 1
fi

if git -C "$root" ls-files src | grep -vxFf <(tar -tzf steadyboost_*.tar.gz | cut -d/ -f2-); then
  echo "These sources are missing from the tarball." >&2
  exit 1
fi

# With no repositories, the check does not fetch CRAN's index.
echo 'options(repos = character())' >offline.R
R_PROFILE_USER=$PWD/offline.R NOT_CRAN=true \
  R CMD check --no-manual --install-args="--configure-args='$*'" steadyboost_*.tar.gz
grep '^configure: building for' steadyboost.Rcheck/00install.out
grep -F '[ FAIL' steadyboost.Rcheck/tests/testthat.Rout | tail -n 1
if grep -Eq '^Status:.*(ERROR|WARNING)' steadyboost.Rcheck/00check.log; then exit 1; fi
