# The script's name=value arguments. Two of them apply to every script:
#
#   simd=avx2         caps steadyboost's instruction set: base, avx2 or avx512
#   xgboost_lib=PATH  another libxgboost, which must be loaded before the xgboost package

arguments <- commandArgs(trailingOnly = TRUE)
get_option <- function(name, default) {
  supplied <- arguments[startsWith(arguments, paste0(name, "="))]
  if (length(supplied) == 0) default else strsplit(sub("^[^=]*=", "", supplied[[1]]), ",")[[1]]
}

# The first argument that is not of the form name=value.
get_positional_argument <- function(default) c(arguments[!grepl("^\\w+=", arguments)], default)[[1]]

simd_levels <- c(base = 0L, avx2 = 1L, avx512 = 2L)
simd_name <- get_option("simd", "avx2")
if (length(simd_name) != 1 || !simd_name %in% names(simd_levels)) {
  stop("`simd` must be one of ", toString(names(simd_levels)), ".", call. = FALSE)
}
options(steadyboost.tuning = list(simd = simd_levels[[simd_name]]))

for (path in get_option("xgboost_lib", NULL)) dyn.load(path, local = FALSE)
