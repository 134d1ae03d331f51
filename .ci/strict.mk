# Read by R after src/Makevars, as R_MAKEVARS_USER: turns warnings into errors.
PKG_CFLAGS += -Wall -Wextra -Wpedantic -Wshadow -Werror
NVCCFLAGS += -Werror all-warnings -Xcompiler -Wall,-Wextra,-Werror
