#!/usr/bin/env bash
# Usage: need.sh NAME...
# Installs from Debian whatever is missing of the given commands and R packages (r:NAME).
set -euo pipefail

is_present() {
  case $1 in
    r:*) Rscript -e "quit(status = !nzchar(system.file(package = '${1#r:}')))" ;;
    *) command -v "$1" ;;
  esac >/dev/null 2>&1
}

get_debian_name() {
  case $1 in
    R) echo r-base-core ;;
    mpirun) echo openmpi-bin ;;
    qemu-aarch64) echo qemu-user ;;
    mpicc) echo libopenmpi-dev ;;
    r:*) echo "r-cran-${1#r:}" | tr '[:upper:]' '[:lower:]' ;;
    *) echo "$1" ;;
  esac
}

missing=() packages=()
for name in "$@"; do
  if ! is_present "$name"; then
    missing+=("$name")
    packages+=("$(get_debian_name "$name")")
  fi
done
if [ ${#missing[@]} -eq 0 ]; then exit 0; fi

if ! command -v apt-get >/dev/null; then
  echo "Please install these, where r: marks an R package: ${missing[*]}" >&2
  exit 1
fi

apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
if [ "$(id -u)" -ne 0 ]; then apt=(sudo "${apt[@]}"); fi
echo "Installing missing Debian packages: ${packages[*]}"
"${apt[@]}" update
"${apt[@]}" install -y --no-install-recommends "${packages[@]}" >/dev/null

for name in "${missing[@]}"; do
  if ! is_present "$name"; then
    echo "Still missing: $name. An R that is not Debian's needs install.packages()." >&2
    exit 1
  fi
done
