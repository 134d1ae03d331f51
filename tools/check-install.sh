#!/usr/bin/env bash
# Installs the package as users do, from the tarball and from a git URL of the last commit, each
# into an empty library outside the checkout, and runs the demo there. Where there is an nvcc,
# configure must find it without being asked to.
set -euo pipefail

root=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp tools/demo.R "$scratch"
cd "$scratch"
MAKEFLAGS=-j$(getconf _NPROCESSORS_ONLN)
export MAKEFLAGS

install_tarball() {
  R CMD build --no-build-vignettes "$root" && R CMD INSTALL --library="$1" steadyboost_*.tar.gz
}

install_git() {
  Rscript -e 'args <- commandArgs(TRUE)' -e 'options(repos = character())' \
    -e 'remotes::install_git(args[1], lib = args[2], git = "external", dependencies = FALSE)' \
    "file://$root" "$1"
}

expected='without CUDA'
if command -v nvcc >/dev/null; then expected='with CUDA'; fi

for source in tarball git; do
  library=$scratch/$source
  mkdir "$library"
  # A failed install.packages() is only a warning.
  if ! "install_$source" "$library" >$source.log 2>&1 || [ ! -d "$library/steadyboost" ]; then
    cat $source.log >&2
    exit 1
  fi
  R_LIBS=$library${R_LIBS:+:$R_LIBS} Rscript demo.R >$source.out
  if ! grep -q "built $expected" $source.out; then
    cat $source.log $source.out >&2
    echo "The package from the $source should have been built $expected." >&2
    exit 1
  fi
  echo "From the $source: built $expected, with digest $(grep -Ex '[0-9a-f]{64}' $source.out)"
done
cmp tarball.out git.out
