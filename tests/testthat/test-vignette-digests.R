# The digests that the vignette on reproducibility prints, checked by its own code.

test_that("every training mode gives the vignette's digests, on each device", {
  name <- "reproducibility.Rmd"
  paths <- c(test_path("../../vignettes", name), system.file("doc", name, package = "steadyboost"))
  skip_if_not(any(file.exists(paths)), "The vignettes are not installed")
  lines <- readLines(paths[file.exists(paths)][[1]])
  vignette <- new.env()
  for (label in c("data", "models", "ways")) {
    rest <- lines[-seq_len(match(sprintf("```{r %s}", label), lines))]
    eval(parse(text = rest[seq_len(match("```", rest) - 1)]), vignette)
  }
  expect_length(vignette$models, 3)
  for (device in list_devices()) {
    for (model in vignette$models) {
      expect_identical(unname(vignette$digests(model, device)), rep(model$digest, 5))
    }
  }
})
