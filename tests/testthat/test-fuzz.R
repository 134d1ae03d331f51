test_that("every applicable operation succeeds on an uncorrupted model", {
  for (target in make_fuzz_targets()) {
    inapplicable <- c(
      if (target$model$params$objective != "multi:softprob") "class",
      if (target$model$params$booster == "gblinear") "leaf"
    )
    for (operation in model_operations[setdiff(names(model_operations), inapplicable)]) {
      expect_no_error(operation(target$model, target$data))
    }
    expect_null(find_unclassed_errors(target$model, target$data))
  }
})

test_that("find_unclassed_errors() reports an error without a steadyboost class", {
  expect_named(find_unclassed_errors(1, NULL)["response"], "response")
})

test_that("every operation on a corrupt model succeeds or raises a classed error", {
  targets <- make_fuzz_targets()
  withr::local_seed(1)
  for (target in targets) {
    is_changed <- replicate(15, {
      model <- corrupt_list(target$model)
      expect_identical(as.character(find_unclassed_errors(model, target$data)), character())
      !identical(model, target$model)
    })
    expect_gt(mean(is_changed), 0.5)
  }
})

test_that("category label bytes in a file must be integers from 1 to 255", {
  encoding <- list(offsets = c(0, 2))
  expect_identical(decode_text_labels(c(111, 107), encoding), "ok")
  for (value in c(1e300, 353, 0, 97.5)) {
    expect_steadyboost_error(decode_text_labels(c(111, value), encoding), "model", "cats")
  }
})

test_that("a corrupt page file is an I/O error, unless the changed bytes are unused", {
  skip_if_not(dir.exists("/proc/self/fd"))
  work <- make_paged_workload()
  before <- list_page_files()
  expected <- work()
  path <- setdiff(list_page_files(), before)
  outcomes <- withr::with_seed(1, replicate(25, with_corrupt_pages(path, work)))
  expect_identical(setdiff(outcomes, expected), "rejected")
  expect_identical(work(), expected)
})

test_that("a function parameter, a list of levels and a huge feature index are model errors", {
  target <- make_fuzz_targets()[[1]]
  models <- rep(list(target$model), 3)
  models[[1]]$params$scale_pos_weight <- sum
  models[[2]]$features$levels[[1]] <- list("a")
  models[[3]]$trees[c("feature", "set")] <- lapply(c(.Machine$integer.max, 0L), function(value) {
    rep(value, length(target$model$trees$feature))
  })
  for (model in models) expect_steadyboost_error(xgb_slice(model, 1), "model", "corrupt")
})
