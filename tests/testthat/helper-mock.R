# Replaces an object in the package's namespace until the calling test ends. Debian 12's testthat
# predates local_mocked_bindings().
local_package_binding <- function(name, value, frame = parent.frame()) {
  original <- utils::getFromNamespace(name, "steadyboost")
  utils::assignInNamespace(name, value, "steadyboost")
  withr::defer(utils::assignInNamespace(name, original, "steadyboost"), frame)
}
