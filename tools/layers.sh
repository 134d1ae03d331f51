#!/usr/bin/env bash
# Checks that the includes in src/ point one way, and that no name is defined twice in R/.
set -euo pipefail

# A directory may include only itself and the directories before it. Only rapi/ and init.c may
# include R's headers, and cpu/ and cuda/ are reached only through backend/device_registry.h.
layers='math platform common collective data io backend model objective metric linear tree cpu cuda
  paging distributed train rapi init.c'

grep -rE '^\s*#\s*include' --include='*.[ch]' --include='*.cu' --include='*.cuh' src |
  awk -F '[/"<>:]' -v layers="${layers//$'\n'/}" '
    BEGIN { for (i = split(layers, names, " "); i > 0; i--) rank[names[i]] = i }
    function report(rule) { print $0 ": " rule; failed = 1 }
    { source = $2; target = $0; sub(/^[^"<]*["<]/, "", target); sub(/[\/">].*/, "", target) }
    !(source in rank) { report("its directory is not listed in tools/layers.sh"); next }
    target ~ /^R([a-z]*\.h|_ext)$/ && rank[source] < rank["rapi"] { report("only rapi/ may include R") }
    !/#[ ]*include "/ || target == source { next }
    !(target in rank) || rank[target] > rank[source] { report("the include points to a later layer") }
    target == "cpu" || target == "cuda" { report("use backend/device_registry.h") }
    END { exit failed }' >&2

# R would keep only the last of two functions with one name.
if grep -hoE '^[a-zA-Z0-9_.]+ <- ' R/*.R | sort | uniq -d | grep .; then
  echo "These names are defined twice in R/." >&2
  exit 1
fi
