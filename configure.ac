# Writes src/Makevars: flags that keep floating point exact, the CUDA backend if nvcc works, and
# MPI if mpicc does. After editing, run `make configure`.
AC_INIT([steadyboost], [0.2.0])
AC_CONFIG_SRCDIR([src/init.c])

AC_ARG_WITH([cuda],
  [AS_HELP_STRING([--with-cuda@<:@=DIR@:>@],
    [require CUDA, from the toolkit in DIR; --without-cuda skips it (default: use it if found)])],
  [], [with_cuda=auto])
AC_ARG_WITH([mpi],
  [AS_HELP_STRING([--with-mpi@<:@=DIR@:>@],
    [require MPI, from the installation in DIR; --without-mpi skips it (default: use it if found)])],
  [], [with_mpi=auto])
AC_ARG_VAR([CUDA_HOME], [the CUDA toolkit's folder])
AC_ARG_VAR([CUDA_ARCHS], [compute capabilities to build for, such as "8.6" or "80 90"])
AC_ARG_VAR([NVCC_CCBIN], [nvcc's host compiler (default: the first g++ that works)])

: ${R_HOME=`R RHOME`}
AS_IF([test -z "$R_HOME"], [AC_MSG_ERROR([could not find R])])
CC=`"$R_HOME/bin/R" CMD config CC`
CFLAGS=`"$R_HOME/bin/R" CMD config CFLAGS`
CPPFLAGS=`"$R_HOME/bin/R" CMD config CPPFLAGS`
LDFLAGS=`"$R_HOME/bin/R" CMD config LDFLAGS`
AC_PROG_CC

# GCC 13 knows C23 only as gnu2x, which later compilers also accept.
AC_MSG_CHECKING([for the flag that enables C23])
sb_cflags=$CFLAGS
for C23_CFLAGS in -std=gnu23 -std=gnu2x ''; do
  CFLAGS="$C23_CFLAGS $sb_cflags"
  AC_COMPILE_IFELSE([AC_LANG_SOURCE([[enum level : int { LOW }; constexpr bool is_low = true; int *sample = nullptr;]])],
    [break], [AS_IF([test -z "$C23_CFLAGS"],
      [AC_MSG_ERROR([steadyboost needs a C23 compiler: GCC 13, clang 19, or later. R's is $CC; set CC in ~/.R/Makevars, without a -std flag in CFLAGS.])])])
done
CFLAGS=$sb_cflags
AC_MSG_RESULT([$C23_CFLAGS])

# SB_ADD_FLAG(flag, action if the compiler refuses it)
AC_DEFUN([SB_ADD_FLAG], [
  AC_MSG_CHECKING([whether the C compiler accepts $1])
  sb_cflags=$CFLAGS
  CFLAGS="$CFLAGS -Werror $1"
  AC_COMPILE_IFELSE([AC_LANG_SOURCE([[int sample;]])],
    [AC_MSG_RESULT([yes]); EXACT_CFLAGS="$EXACT_CFLAGS $1"], [AC_MSG_RESULT([no]); $2])
  CFLAGS=$sb_cflags])

SB_ADD_FLAG([-ffp-contract=off], [AC_MSG_ERROR([fused multiply-add would change models])])
# These let loops become vectors, and change no value.
SB_ADD_FLAG([-fopenmp-simd], [:])
SB_ADD_FLAG([-fno-trapping-math], [:])
SB_ADD_FLAG([-fno-math-errno], [:])
SB_ADD_FLAG([-ftree-vectorize], [:])
SB_ADD_FLAG([-fvect-cost-model=dynamic], [:])

# R puts the user's CFLAGS after the package's, so ours cannot undo them.
AC_MSG_CHECKING([whether floating point is exact])
AS_CASE([" $CC $CFLAGS "],
  [*" -Ofast "*|*" -ffast-math "*|*" -ffp-contract=fast "*|*" -ffp-contract=on "*|*" -funsafe-math-optimizations "*|*" -ffinite-math-only "*],
  [AC_MSG_ERROR([R's CFLAGS allow inexact arithmetic, which would change models: $CFLAGS])])
AC_MSG_RESULT([yes])

# ---- Shell functions

# Prints each word of a command line on its own line, without its quotes.
split_words() {
  xargs printf '%s\n'
}

# Prints its arguments as shell words, each after a space.
quote_words() {
  printf '%s\n' "$@" | sed ["/[^-A-Za-z0-9_\/.,=+:]/{s/'/'\\\\''/g;s/.*/'&'/;};s/^/ /"] | tr -d '\n'
}

# Runs a command line, and appends it and its output to config.log.
run_logged() {
  printf '%s\n' "$1" >&AS_MESSAGE_LOG_FD
  eval "$1" >conftest.log 2>&1
  command_status=$?
  cat conftest.log >&AS_MESSAGE_LOG_FD
  return $command_status
}

# Prints the first error of the last run_logged, without nvcc's advice to override its check.
get_logged_error() {
  { grep -i -E 'error|fatal' conftest.log; cat conftest.log; echo "no output"; } |
    sed 's/.*@%:@error -* *//; s/! The nvcc flag .*//' | sed -n 1p
}

# Adds a line to `install_notes`, which end the install log.
add_install_note() {
  install_notes="$install_notes$1$as_nl"
}

# ---- CUDA

# Architectures are compute capabilities without the dot. Kernels use __grid_constant__, from 7.0.
min_architecture=70

list_gpu_capabilities() {
  nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | grep ['^[0-9][0-9]*\.[0-9]$']
}

# Prints the architectures in a list such as "8.6", "80;90", "sm_86,sm_90a" or "7.5 8.6+PTX".
parse_architectures() {
  for word in `printf '%s\n' "$1" | tr ',;\042\047' '    ' | tr A-Z a-z`; do
    architecture=`echo "$word" |
      sed -E ['s/^(sm|compute)_?//; s/[af]?(\+ptx|-real|-virtual)?$//; s/^[12]?[0-9]$/&0/; s/\.([0-9])$/\1/']`
    AS_CASE([$word:$architecture],
      [native:*], [list_gpu_capabilities | tr -d .],
      [all:*], [echo "$supported"],
      [all-major:*], [echo "$supported" | sed -n '1p; /0$/p'],
      [[*:[1-9][0-9]|*:[12][0-9][0-9]]], [echo $architecture],
      [return 1])
  done
  return 0
}

# Sets `gencode_flags`, with machine code for each requested architecture. One that is newer than
# the toolkit gets the PTX of the nearest before it, which the driver compiles, as do later GPUs.
# One that is older is left out.
select_architectures() {
  AC_MSG_CHECKING([for CUDA architectures])
  run_logged '"$NVCC" --list-gpu-code'
  supported=`sed -n ['s/^sm_\([0-9]*\)$/\1/p'] conftest.log | sort -n | awk -v min=$min_architecture '$1 >= min'`
  if test -z "$supported"; then
    AC_MSG_RESULT([none])
    cuda_failure="'$NVCC --list-gpu-code' failed with \"`get_logged_error`\". Set CUDA_HOME to a CUDA toolkit of version 12 or later, and reinstall the package."
    return 1
  fi
  requested=`parse_architectures "${CUDA_ARCHS:-native}"` ||
    AC_MSG_ERROR([CUDA_ARCHS must list compute capabilities, such as "8.6" or "80 90", not "$CUDA_ARCHS"])
  selected= ptx= too_old=
  for architecture in `printf '%s\n' ${requested:-75 80 90} | sort -nu`; do
    nearest=`echo "$supported" | awk -v max=$architecture '$1 <= max' | tail -n 1`
    AS_CASE([$nearest],
      [''], [too_old="${too_old:+$too_old, }`echo $architecture | sed 's/.$/.&/'`"],
      [$architecture], [selected="$selected $nearest"],
      [selected="$selected $nearest" ptx="$ptx $nearest"])
  done
  selected=`printf '%s\n' $selected | uniq | paste -s -d ' ' -`
  AC_MSG_RESULT([${selected:-none}])
  if test -n "$too_old"; then
    note="$NVCC cannot build for compute capability $too_old. steadyboost needs 7.0 or later with CUDA 12, and 7.5 or later with CUDA 13. For a GPU of 7.0 or 7.2, set CUDA_HOME to a CUDA 12 toolkit, and reinstall the package."
    test -n "$selected" || { cuda_failure=$note; return 1; }
    add_install_note "Some GPUs cannot be used: $note"
  fi
  gencode_flags=
  for architecture in $selected; do
    gencode_flags="$gencode_flags -gencode arch=compute_$architecture,code=sm_$architecture"
  done
  for architecture in `printf '%s\n' $ptx $architecture | uniq`; do
    gencode_flags="$gencode_flags -gencode arch=compute_$architecture,code=compute_$architecture"
  done
}

# Prints every g++ on the PATH, and those of Red Hat's toolsets.
list_host_compilers() {
  printf '%s\n' "$PATH" | tr : '\n' | while read -r directory; do
    ls -dr "$directory"/g++-[[0-9]]* "$directory"/g++ "$directory"/cuda-g++ "$directory"/*-conda-linux-gnu-g++
  done
  ls -dr /opt/rh/gcc-toolset-*/root/usr/bin/g++
}

# Whether nvcc compiles the sample with the host compiler in the argument, or if that is empty with
# its default, and R then loads it. Sets NVCC_FLAGS and CUDA_LIBS.
try_host_compiler() {
  AC_MSG_CHECKING([whether nvcc works with ${1:-its default host compiler}])
  ccbin_flags=
  test -z "$1" || ccbin_flags=`quote_words -ccbin "$1"`
  NVCC_FLAGS="-std=c++20 -O3 --fmad=false$ccbin_flags -Xcompiler -fPIC,-ffp-contract=off,-fvisibility=hidden"
  # nvcc gives device functions host stubs that call exit(), which R CMD check rejects. Nothing
  # calls them, so in sections of their own they are dropped by --gc-sections below.
  NVCC_FLAGS="$NVCC_FLAGS,-ffunction-sections"
  if run_logged '"$NVCC" '"$NVCC_FLAGS -arch=sm_$architecture -c conftest_cub.cu -o conftest_cub.o"; then
    # nvcc knows where its libraries are, wherever the toolkit was installed.
    toolkit_flags=`eval '"$NVCC"' "$ccbin_flags" --dryrun conftest_cub.cu 2>&1 | sed -n 's/^#\$ LIBRARIES=//p' |
      split_words | grep -v /stubs | while read -r flag; do quote_words "$flag"; done`
    # R's compiler links the package, and its libstdc++ may differ from the host compiler's. If R
    # has loaded an older one than the sample needs, only the static library works.
    : >conftest_empty.cpp
    for name in libstdc++.so libstdc++.a; do
      library=`eval '"$NVCC"' "$ccbin_flags" -c -Xcompiler -print-file-name=$name conftest_empty.cpp 2>/dev/null | tail -n 1`
      test -f "$library" || continue
      AS_CASE([$name],
        [*.so], [library_flag=-Wl,-rpath,`dirname "$library"`],
        [library_flag=-Wl,--exclude-libs,$name])
      library_flags=`quote_words "$library" "$library_flag"`
      CUDA_LIBS="$toolkit_flags -lcudart_static$library_flags -ldl -lrt -Wl,--gc-sections"
      if run_logged "$CC -shared $LDFLAGS -o conftest_cub.so conftest_cub.o $CUDA_LIBS -pthread" &&
        run_logged '"$R_HOME/bin/Rscript" --vanilla --default-packages=NULL -e "dyn.load(\"./conftest_cub.so\")"'; then
        AC_MSG_RESULT([yes])
        NVCC_FLAGS=$NVCC_FLAGS$gencode_flags
        return 0
      fi
    done
  fi
  AC_MSG_RESULT([no])
  return 1
}

# nvcc rejects a g++ that is newer than itself, as the system's default often is.
select_host_compiler() {
  # The sample uses the parts of CUDA and libstdc++ that the backend does.
  cat >conftest_cub.cu <<EOF
[#include <cub/warp/warp_reduce.cuh>
#include <cmath>
#include <functional>
#include <memory>
#include <vector>
__global__ void sum(const __grid_constant__ int index, int *x) {
  __shared__ cub::WarpReduce<int>::TempStorage storage;
  *x = cub::WarpReduce<int>(storage).Sum(x[index]);
}
__attribute__((visibility("default")))
int sample(std::vector<int> &list, const std::function<std::shared_ptr<int>()> &get) noexcept {
  try {
    list.push_back(*get());
  } catch (const std::exception &) {
    sum<<<1, 32>>>(0, list.data());
  }
  return *get() + cudaGetLastError();
}]
EOF
  try_host_compiler "$NVCC_CCBIN" && return 0
  nvcc_error=`get_logged_error`
  if test -n "$NVCC_CCBIN"; then
    cuda_failure="$NVCC failed with NVCC_CCBIN=$NVCC_CCBIN: \"$nvcc_error\". Unset NVCC_CCBIN, or set it to a g++ that nvcc supports, and reinstall the package."
    return 1
  fi
  list_host_compilers 2>/dev/null | awk ['!seen[$0]++'] >conftest.compilers
  while read -r compiler <&3; do
    try_host_compiler "$compiler" && return 0
  done 3<conftest.compilers
  cuda_failure="$NVCC works with no g++ that was found. With its default it reports \"$nvcc_error\". Install a g++ that nvcc supports (on Debian or Ubuntu, a package g++-N), set NVCC_CCBIN to its path if it is not on the PATH, and reinstall the package."
  return 1
}

NVCC= cuda_failure= install_notes=
AS_CASE([$with_cuda],
  [no], [],
  [yes|auto], [AC_PATH_PROG([NVCC], [nvcc], [], [${CUDA_HOME:+$CUDA_HOME/bin:}$PATH:/usr/local/cuda/bin])],
  [AC_PATH_PROG([NVCC], [nvcc], [], [$with_cuda/bin])])

AS_IF([test -n "$NVCC"], [select_architectures && select_host_compiler || NVCC= NVCC_FLAGS= CUDA_LIBS=],
  [test "$with_cuda" != no && { test "$with_cuda" != auto || list_gpu_capabilities >/dev/null; }],
  [cuda_failure="nvcc was not found. Install the CUDA toolkit, or set CUDA_HOME to its directory, and reinstall the package."])

AS_IF([test -n "$NVCC"], [backend='cuda/*.cu'; AC_MSG_NOTICE([building for the CPU and CUDA])],
  [test "$with_cuda" = auto || test "$with_cuda" = no],
  [backend=cuda/stub.c; AC_MSG_NOTICE([building for the CPU only])],
  [AC_MSG_ERROR([--with-cuda was given, but no working nvcc was found: $cuda_failure])])

# ---- MPI

MPICC= MPI_CPPFLAGS= MPI_LIBS= mpi_failure="mpicc was not found"
AS_CASE([$with_mpi],
  [no], [],
  [yes|auto], [AC_PATH_PROG([MPICC], [mpicc])],
  [AC_PATH_PROG([MPICC], [mpicc], [], [$with_mpi/bin])])

AS_IF([test -n "$MPICC"], [
  # R's own compiler builds everything, so only the wrapper's flags are taken.
  "$MPICC" -show 2>&AS_MESSAGE_LOG_FD | split_words >conftest.words
  while read -r flag; do
    AS_CASE([$flag],
      [-I|-D|-L|-l], [read -r value; flag=$flag$value],
      [-isystem], [read -r value; flag=-I$value],
      [-Xlinker], [read -r value; flag=-Wl,$value])
    AS_CASE([$flag],
      [-I*], [MPI_CPPFLAGS=$MPI_CPPFLAGS`quote_words -isystem "${flag@%:@-I}"`],
      [-D*], [MPI_CPPFLAGS=$MPI_CPPFLAGS`quote_words "$flag"`],
      [-L*], [MPI_LIBS=$MPI_LIBS`quote_words "$flag" "-Wl,-rpath,${flag@%:@-L}"`],
      [-l*|-Wl,*|/*.so|/*.a], [MPI_LIBS=$MPI_LIBS`quote_words "$flag"`])
  done <conftest.words
  AC_MSG_CHECKING([whether MPI builds and links])
  AC_LANG_CONFTEST([AC_LANG_PROGRAM([[#include <mpi.h>]], [[return MPI_Init(0, 0) + MPI_COMM_TYPE_SHARED;]])])
  AS_IF([run_logged "$CC $CPPFLAGS $MPI_CPPFLAGS $CFLAGS $LDFLAGS -o conftest conftest.c $MPI_LIBS -pthread"],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_RESULT([no])
     mpi_failure="the flags of '$MPICC -show' failed with \"`get_logged_error`\""
     add_install_note "steadyboost was built without MPI: $mpi_failure. Name another installation with --configure-args=--with-mpi=DIR."
     MPICC= MPI_CPPFLAGS= MPI_LIBS=])])

AS_IF([test -n "$MPICC"], [communicator=collective/communicator_mpi.c; AC_MSG_NOTICE([building for MPI too])],
  [test "$with_mpi" = auto || test "$with_mpi" = no], [communicator=collective/communicator_stub.c],
  [AC_MSG_ERROR([--with-mpi was given, but no working mpicc was found: $mpi_failure])])

# ---- Output

# The compiler's output would follow a message here. R sources src/install.libs.R in the installing
# process, so an exit finalizer from there prints the last lines of the log.
cuda_failure=${cuda_failure:+steadyboost was built without CUDA, for the CPU only: $cuda_failure}
rm -f src/install.libs.R
AS_IF([test -n "$cuda_failure$install_notes"], [cat >src/install.libs.R <<EOF
[# Generated by configure.
directory <- file.path(R_PACKAGE_DIR, paste0("libs", R_ARCH))
dir.create(directory, showWarnings = FALSE)
files <- Filter(file.exists, c(paste0(R_PACKAGE_NAME, SHLIB_EXT), "symbols.rds"))
stopifnot(file.copy(files, directory, overwrite = TRUE))
cuda_failure <- r"---($cuda_failure)---"
if (nzchar(cuda_failure)) writeLines(cuda_failure, file.path(R_PACKAGE_DIR, "cuda-failure.txt"))
notes <- c(strsplit(r"---($install_notes)---", "\n")[[1]], cuda_failure)
lines <- strwrap(paste("NOTE:", notes[nzchar(notes)]), 80, exdent = 2)
reg.finalizer(globalenv(), function(env) writeLines(lines, stderr()), onexit = TRUE)]
EOF
])

sources=`cd src && ls *.c */*.c | grep -v -e '^cuda/' -e '^collective/'`
OBJECTS=`cd src && echo $backend $communicator $sources | sed 's/\.cu* /.o /g; s/\.c$/.o/'`
HEADERS=`cd src && echo */*.*h`
AC_SUBST([OBJECTS])
AC_SUBST([HEADERS])
AC_SUBST([C23_CFLAGS])
AC_SUBST([EXACT_CFLAGS])
AC_SUBST([NVCC_FLAGS])
AC_SUBST([CUDA_LIBS])
AC_SUBST([MPI_CPPFLAGS])
AC_SUBST([MPI_LIBS])
AC_CONFIG_FILES([src/Makevars])
AC_OUTPUT
