library(testthat)
library(steadyboost)

test_check("steadyboost")
