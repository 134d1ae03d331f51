# Installation, tests and maintenance. All build output goes to build/.
#
# `demo`, `test` and `install` use the R on the PATH, and take what is missing from Debian; NEED=:
# turns that off. `docs`, `lint`, `check` and `bench` bring their R from conda-forge, with micromamba.

LIBRARY = build/library
CONFIGURE_ARGS =
NEED = tools/need.sh
CLANG_FORMAT = clang-format-22
CLANG_TIDY = clang-tidy-22

BUILD_NEEDS = R gcc g++ r:cli r:jsonlite
TEST_NEEDS = r:bit64 r:callr r:data.table r:ggplot2 r:glmnet r:Matrix r:modeldata r:survival \
  r:testthat r:withr
NATIVE = $(wildcard src/*.[ch] src/*/*.[ch] src/*/*.cu src/*/*.cuh tests/testthat/fixtures/*.cu)
RSCRIPT = R_LIBS="$(abspath $(LIBRARY))$${R_LIBS:+:$$R_LIBS}" Rscript

.PHONY: install demo test bench docs configure format clean
.PHONY: check check-arm check-install check-windows
.PHONY: lint lint-r lint-format lint-tidy lint-layers

install:
	@$(NEED) $(BUILD_NEEDS)
	@tools/install.sh $(LIBRARY) $(CONFIGURE_ARGS)

demo: install
	@$(NEED) r:modeldata
	@$(RSCRIPT) tools/demo.R

test: install
	@$(NEED) $(TEST_NEEDS)
	@$(RSCRIPT) tools/test.R $(if $(FILTER),'$(value FILTER)')

bench: LIBRARY = build/library-bench
bench:
	@tools/conda.sh bench tools/install.sh $(LIBRARY) $(CONFIGURE_ARGS)
	@tools/conda.sh bench env $(RSCRIPT) bench/run.R $(ARGS)

# roxygen2 compiles in src/, because the R code reads the core's tables.
docs:
	@trap ./cleanup EXIT; with_cuda=no with_mpi=no \
	  tools/conda.sh dev Rscript -e 'roxygen2::roxygenise()'

configure:
	@$(NEED) autoconf
	autoconf --force && rm -rf autom4te.cache configure~

format:
	@$(NEED) $(CLANG_FORMAT)
	@$(CLANG_FORMAT) -i $(NATIVE)

lint: lint-layers lint-format lint-r lint-tidy

# lintr looks names up in the installed package.
lint-r: LIBRARY = build/library-dev
lint-r:
	@tools/conda.sh dev tools/install.sh $(LIBRARY) --without-cuda
	@tools/conda.sh dev env $(RSCRIPT) tools/lint.R

lint-format:
	@$(NEED) $(CLANG_FORMAT)
	@$(CLANG_FORMAT) --dry-run --Werror $(NATIVE)

lint-tidy:
	@$(NEED) R mpicc $(CLANG_TIDY)
	@tools/tidy.sh $(CLANG_TIDY) $(filter %.c %.cu,$(NATIVE))

lint-layers:
	@tools/layers.sh

check:
	@tools/conda.sh dev tools/check.sh $(CONFIGURE_ARGS)

check-arm:
	@$(NEED) $(BUILD_NEEDS) qemu-aarch64
	@tools/conda.sh arm tools/check-arm.sh $(if $(FILTER),'$(value FILTER)')

check-install:
	@$(NEED) $(BUILD_NEEDS) git r:modeldata r:remotes
	@tools/check-install.sh

check-windows:
	@$(NEED) R
	@tools/conda.sh windows tools/check-windows.sh

clean:
	rm -rf build
	./cleanup
