#!/usr/bin/env bash
# Usage: install.sh LIBRARY [CONFIGURE_ARG...]
# Installs the package from a copy of its sources, so that src/ stays clean. Does nothing if LIBRARY
# already holds a build of the same sources with the same settings. INSTALL_ARGS go to R CMD INSTALL.
set -euo pipefail

library=$1
shift
parts=(DESCRIPTION NAMESPACE cleanup configure R man src)
stamp=$library/steadyboost/build-stamp
log=$library.log

fingerprint=$({
  echo "$* ${CUDA_HOME-} ${CUDA_ARCHS-} ${NVCC_CCBIN-} ${NVCCFLAGS-}"
  command -v R nvcc || true
  R --version
  cat "${R_MAKEVARS_USER:-$HOME/.R/Makevars}" 2>/dev/null || true
  find "${parts[@]}" -type f -exec cksum {} + | sort
} | cksum)
if [ -f "$stamp" ] && [ "$(cat "$stamp")" = "$fingerprint" ]; then exit 0; fi

copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -R "${parts[@]}" "$copy"
mkdir -p "$library"

echo "Building steadyboost into $library (log: $log)"
if ! MAKEFLAGS=-j$(getconf _NPROCESSORS_ONLN) \
  R CMD INSTALL --preclean ${INSTALL_ARGS-} --library="$library" --configure-args="$*" "$copy" \
  >"$log" 2>&1; then
  cat "$log" >&2
  if [ -f "$copy/config.log" ]; then cp "$copy/config.log" "$library-config.log"; fi
  exit 1
fi
sed -n 's/^configure: building for/Built for/p; /^NOTE: /,$p' "$log"
echo "$fingerprint" >"$stamp"
