# Uses models and page files, randomly corrupted, with the installed package. Each use must work or
# give a classed error; models that do neither are kept in the working directory. The arguments are
# the seconds for each of the two, and a seed.

helpers <- new.env(parent = asNamespace("steadyboost"))
for (file in dir("tests/testthat", "^helper", full.names = TRUE)) sys.source(file, helpers)
args <- as.numeric(commandArgs(trailingOnly = TRUE))

# Calls `run_trial` until the deadline, and returns whether any outcome was "failed".
has_failure <- function(run_trial) {
  deadline <- Sys.time() + c(args, 120)[[1]]
  outcomes <- character()
  while (Sys.time() < deadline) outcomes[[length(outcomes) + 1]] <- run_trial()
  print(table(outcomes))
  "failed" %in% outcomes
}

targets <- helpers$make_fuzz_targets()
workload <- helpers$make_paged_workload()
expected <- workload()
set.seed(c(args[-1], 1)[[1]])
models <- has_failure(function() {
  target <- helpers$sample_one(targets)
  model <- helpers$corrupt_list(target$model)
  errors <- helpers$find_unclassed_errors(model, target$data)
  if (length(errors) == 0) {
    return("handled")
  }
  path <- tempfile("model-", ".", ".rds")
  saveRDS(model, path)
  cat(path, names(errors)[[1]], errors[[1]], "\n")
  "failed"
})
pages <- has_failure(function() {
  result <- helpers$with_corrupt_pages(helpers$list_page_files(), workload)
  if (result == expected) "unaffected" else if (result == "rejected") result else "failed"
})
quit(status = as.integer(models || pages))
