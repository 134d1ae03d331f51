# Runs steadyboost and its peers side by side, and prints their measurements and the ratios.
#
#   Rscript bench/run.R [name=value ...]
#
#   device=cpu        or cuda, which also takes the larger sizes
#   threads=N         by default, all cores
#   suite=workloads   or shapes, or tables
#   simd=avx2         or avx512 or base: the highest instruction set that steadyboost may use
#   only=dense,small  some of the suite
#   peers=xgboost     by default, all that are installed; on the GPU, XGBoost
#   predict=yes       also times prediction
#   seed=1            for sampling within training
#   xgboost_lib=PATH  another libxgboost for the xgboost package to use, such as its CUDA build

bench_directory <- dirname(sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)))
for (file in c("options.R", "workloads.R", "shapes.R", "tables.R", "libraries.R", "measure.R")) {
  source(file.path(bench_directory, file))
}

device <- get_option("device", "cpu")
installed <- Filter(function(name) nzchar(system.file(package = name)), names(libraries)[-1])
setup <- list(
  device = device,
  threads = as.integer(get_option("threads", parallel::detectCores())),
  libraries = c("steadyboost", get_option("peers", if (device == "cpu") installed else "xgboost")),
  predict = get_option("predict", "no") == "yes",
  seed = as.integer(get_option("seed", 1)),
  budget = 2
)
suites <- list(workloads = workloads, shapes = shapes, tables = tables)
suite <- suites[[get_option("suite", "workloads")]]
if (!nzchar(system.file(package = "nycflights13"))) {
  suite$flights <- NULL
}

results <- list()
for (name in get_option("only", names(suite))) {
  set.seed(1)
  sized <- device == "cuda" && name %in% names(gpu_rows)
  workload <- split_workload(if (sized) suite[[name]](gpu_rows[[name]]) else suite[[name]]())
  cat(sprintf(
    "\n%s: %d x %d, %d rounds\n",
    name,
    nrow(workload$x),
    ncol(workload$x),
    workload$nrounds
  ))
  results[[name]] <- measure_workload(workload, setup)
  print(Filter(function(x) !all(is.na(x)), results[[name]]), digits = 4, row.names = FALSE)
  rm(workload)
}
if ("xgboost" %in% setup$libraries) {
  print_ratios(results)
}
