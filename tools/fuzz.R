# Loads XGBoost's files and ours, randomly corrupted, with the installed package. Each must give a
# classed error or a valid model; files that do neither are kept in the working directory. The
# arguments are the seconds to run for and a seed.

library(steadyboost)
for (file in c("helper-data.R", "helper-exchange.R")) {
  source(file.path("tests/testthat", file))
}
args <- as.numeric(commandArgs(trailingOnly = TRUE))
deadline <- Sys.time() + c(args, 120)[[1]]
own_models <- lapply(c("factors", "classes", "linear"), train_kind)
paths <- c(
  list.files(get_xgboost_path(), "[.](json|ubj)$", recursive = TRUE, full.names = TRUE),
  rep(
    c(
      vapply(own_models, save_temp_model, "", "json"),
      vapply(own_models, save_temp_model, "", "ubj")
    ),
    15
  )
)
paths <- c(paths, rep(grep("categories|vectors|dart", paths, value = TRUE), 3))

set.seed(c(args[-1], 1)[[1]])
outcomes <- character()
while (Sys.time() < deadline) {
  path <- corrupt_file(sample(paths, 1))
  bytes <- read_bytes(path)
  outcomes[[length(outcomes) + 1]] <- tryCatch(try_load_corrupt(path), error = function(e) {
    writeBin(bytes, basename(path))
    cat(basename(path), conditionMessage(e), deparse(conditionCall(e))[[1]], "\n")
    "failed"
  })
}
print(table(outcomes))
quit(status = as.integer("failed" %in% outcomes))
