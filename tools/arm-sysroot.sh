#!/usr/bin/env bash
# Usage: arm-sysroot.sh PACKAGE...
# Prints the path of a directory with these Debian packages for arm64 and their dependencies. It is
# made on first use and kept in the user's cache. The host's packages and apt state do not change.
set -euo pipefail

version=$(echo "$*" | cat - "$0" | cksum | cut -d ' ' -f 1)
sysroot=${XDG_CACHE_HOME:-$HOME/.cache}/steadyboost/arm-sysroot-$version

if [ ! -f "$sysroot/.complete" ]; then
  echo "Unpacking Debian's arm64 packages into $sysroot: $*" >&2
  state=$(mktemp -d)
  trap 'rm -rf "$state"' EXIT
  rm -rf "$sysroot"
  mkdir -p "$sysroot" "$state/lists/partial" "$state/archives/partial"
  touch "$state/status"
  # The host's hooks are cleared, since they act on the host's cache.
  cat >"$state/apt.conf" <<END
#clear APT::Architectures;
#clear APT::Update;
APT::Architecture "arm64";
APT::Architectures { "arm64"; };
APT::Sandbox::User "$(id -un)";
Dir::State "$state";
Dir::State::status "$state/status";
Dir::Cache "$state";
END
  apt=(apt-get -qq --config-file "$state/apt.conf")
  "${apt[@]}" update >&2
  "${apt[@]}" install --download-only --no-install-recommends "$@" >&2
  for archive in "$state"/archives/*.deb; do dpkg-deb --extract "$archive" "$sysroot"; done

  # An absolute link would resolve to a file of the host.
  find "$sysroot" -lname '/*' -printf '%p\t%l\n' | while IFS=$'\t' read -r link target; do
    ln -sfn "$sysroot$target" "$link"
  done
  touch "$sysroot/.complete"
fi
echo "$sysroot"
