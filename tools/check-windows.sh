#!/usr/bin/env bash
# Cross-compiles the package's DLL by src/Makevars.win, into build/windows, with warnings as errors.
# R for Windows is not needed: R's headers come from the R on the PATH, and its DLL is only named.
set -euo pipefail

if grep -rEn --include='*.[ch]' '\b[0-9]+U?L\b' src; then
  echo "A long has 32 bits on Windows. Write these constants with LL." >&2
  exit 1
fi

target=x86_64-w64-mingw32
r_include=$(Rscript -e 'cat(R.home("include"))')
r_library=$(R RHOME)/lib/libR.so
rm -rf build/windows
mkdir -p build/windows
(cd src && cp --parents Makevars.win ./*.[ch] ./*/*.[ch] ../build/windows)
cd build/windows

nm -D --defined-only "$r_library" |
  awk 'BEGIN { print "EXPORTS" } { print $3, $2 == "T" ? "" : "DATA" }' >R.def
$target-dlltool --input-def R.def --dllname R.dll --output-lib libR.a

# As in R, this is read after Makevars.win.
cat >Makeconf <<END
CC = $target-gcc
CFLAGS = -O2 -mfpmath=sse -msse2 -mstackrealign -Wall -Wextra -Wpedantic -Wshadow -Werror
%.o: %.c
	@\$(CC) -isystem "$r_include" \$(PKG_CPPFLAGS) \$(PKG_CFLAGS) \$(CFLAGS) -c \$< -o \$@
\$(SHLIB): \$(OBJECTS)
	@\$(CC) -shared -static -o \$@ \$(OBJECTS) \$(PKG_LIBS) libR.a
END
make -j"$(getconf _NPROCESSORS_ONLN)" -f Makevars.win -f Makeconf SHLIB=steadyboost.dll

$target-objdump -d steadyboost.dll >steadyboost.s
if grep -Em 3 'vmov(ap[sd]|dqa(32|64)?) .*(%[yz]mm.*\(|\(.*%[yz]mm)' steadyboost.s; then
  echo "These moves need more alignment than the stack has on Windows." >&2
  exit 1
fi
echo "Built build/windows/steadyboost.dll, with $(grep -c '%[yz]mm' steadyboost.s) AVX instructions"
