# Lints all R code, with the settings in .lintr.

list_r_files <- function(directory) {
  list.files(directory, "[.](R|Rmd)$", recursive = TRUE, full.names = TRUE)
}

list_top_level_names <- function(file) {
  is_assignment <- function(x) is.call(x) && identical(x[[1]], quote(`<-`)) && is.name(x[[2]])
  vapply(Filter(is_assignment, as.list(parse(file))), function(x) as.character(x[[2]]), "")
}

# lintr sees one file at a time, so it is told the names that the `shared` files define.
lint_directory <- function(directory, shared = character()) {
  known <- attach(NULL, name = "shared names")
  on.exit(detach("shared names"))
  for (name in unlist(lapply(shared, list_top_level_names))) {
    known[[name]] <- function(...) NULL
  }
  unlist(lapply(list_r_files(directory), lintr::lint), recursive = FALSE)
}

options(lintr.linter_file = normalizePath(".lintr"))
test_helpers <- Sys.glob(c("tests/testthat/helper*.R", "tests/testthat/setup*.R"))
lints <- c(
  lint_directory(c("R", "tools", "vignettes", ".ci")),
  lint_directory(
    "bench",
    shared = c(grep("[.]R$", list_r_files("bench"), value = TRUE), test_helpers)
  ),
  withr::with_package("testthat", lint_directory("tests", shared = test_helpers))
)
for (lint in lints) {
  print(lint)
}
cat("lintr:", length(lints), "findings\n")
quit(status = as.integer(length(lints) > 0))
