# Runs the tests on the installed package. An argument selects test files by a name pattern.

filter <- commandArgs(trailingOnly = TRUE)
Sys.setenv(NOT_CRAN = "true")

# A partial skip marks a test that ran only its CPU assertions. They are counted, not listed.
is_partial_skip <- function(result) isTRUE(attr(result, "is_partial"))
reporter <- R6::R6Class(inherit = testthat::SummaryReporter, public = list(
  add_result = function(context, test, result) {
    if (!is_partial_skip(result)) super$add_result(context, test, result)
  }
))$new(show_praise = FALSE, max_reports = 50, omit_dots = TRUE)
tests <- testthat::test_dir(
  "tests/testthat",
  filter = if (length(filter) > 0) filter[[1]], reporter = reporter,
  package = "steadyboost", load_package = "installed", stop_on_failure = FALSE
)

is_passed <- vapply(tests, FUN.VALUE = NA, function(test) {
  results <- Filter(Negate(is_partial_skip), test$results)
  !any(vapply(results, inherits, NA, paste0("expectation_", c("failure", "error", "skip"))))
})
is_cpu_only <- vapply(tests, function(test) any(vapply(test$results, is_partial_skip, NA)), NA)

# The reporter also sees the errors and skips that happen outside of test_that().
failed <- reporter$failures$size()
cat(sprintf("%d of the passed tests skipped their GPU part\n", sum(is_passed & is_cpu_only)))
cat(sprintf("%d passed, %d failed, %d skipped\n", sum(is_passed), failed, reporter$skips$size()))
quit(status = as.integer(failed > 0))
