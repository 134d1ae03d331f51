#!/usr/bin/env bash
# Usage: conda.sh NAME COMMAND...
# Runs a command in the conda-forge environment that tools/envs/NAME.txt lists. The environment is
# made on first use and kept in the user's cache, under a name that changes with the list.
set -euo pipefail

if ! command -v micromamba >/dev/null; then
  echo "This needs micromamba on the PATH, to fetch R and its packages from conda-forge." >&2
  exit 1
fi

mapfile -t packages < <(grep -v '^#' "$(dirname "$0")/envs/$1.txt")
version=$(echo "${packages[*]}" | cksum | cut -d ' ' -f 1)
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/steadyboost/$1-$version
shift

if [ ! -f "$prefix/.complete" ]; then
  echo "Installing from conda-forge into $prefix: ${packages[*]}"
  rm -rf "$prefix"
  micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
    "${packages[@]}"
  touch "$prefix/.complete"
fi
exec micromamba run --prefix "$prefix" "$@"
