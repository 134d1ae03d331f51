data <- make_toy_data(300, has_na = TRUE, factors = TRUE)
regression_model <- fit_booster(data$x, data$y, nrounds = 4)
multiclass_model <- fit_booster(
  data$x, data$labels[["multi:softprob"]], list(objective = "multi:softprob"), 2
)
types <- c("leaf", "contrib", "interaction")

# Enough features and rows for paths of 12 distinct features.
wide <- withr::with_seed(1, matrix(rnorm(3000 * 40), 3000))
deep_model <- fit_booster(wide, rowSums(sign(wide)), list(max_depth = 12), 3)

test_that("contributions and interactions are the Shapley values", {
  expect_shapley(regression_model, data$x[1:4, ])
  expect_shapley(multiclass_model, data$x[5:6, ])
  for (depth in 1:3) {
    expect_shapley(fit_booster(data$x, data$y, list(max_depth = depth), 2), data$x[7:9, ])
  }
})

test_that("SHAP values are exact for every path length, and with repeated features", {
  withr::local_seed(1)
  for (features in c(lapply(2:11, seq_len), list(rep(1:3, 14), sample(rep(1:9, 5))))) {
    model <- make_chain_model(features, thresholds = runif(length(features), 0, 0.3))
    x <- as.data.frame(rbind(1, runif(max(features)), runif(max(features))))
    expect_shapley(model, stats::setNames(x, model$feature_names))
  }
})

test_that("a path of 1,000 features matches a closed form, and a longer one is an error", {
  # The tree's value is 1 only if every feature goes right, so all features have equal
  # contributions.
  model <- make_chain_model(1:1000, right_fraction = 0.999)
  leaves <- which(model$trees$feature < 0)
  model$trees$value[leaves] <- c(numeric(1000), 1)
  expected <- 0.999^1000
  for (device in list_devices()) {
    actual <- predict(model, matrix(1, 1, 1000), "contrib", device = device)
    expect_lt(max(abs(actual - c(rep((1 - expected) / 1000, 1000), expected))), 1e-12)
  }
  expect_steadyboost_error(
    predict(make_chain_model(rep(1, 1001)), 1, "contrib"), "model", "1001", "1000"
  )
  expect_identical(c(predict(make_chain_model(rep(1, 1001)), 1, "leaf")), 2002L)
})

test_that("contributions sum to the margin, and interactions to the contributions", {
  for (objective in all_objectives) {
    expect_additive(
      fit_booster(data$x, data$labels[[objective]], list(objective = objective), 3), data$x
    )
  }
  expect_additive(deep_model, wide[1:100, ])
  expect_additive(
    fit_booster(data$x, data$y, list(max_depth = 2, eta = 0.001), 5000), data$x[1:3, ]
  )
})

test_that("contributions keep their precision for leaf values of any magnitude", {
  for (size in c(1e-20, 1e20)) {
    model <- regression_model
    is_leaf <- model$trees$feature < 0
    model$trees$value[is_leaf] <- model$trees$value[is_leaf] * size
    expect_equal(
      predict(model, data$x, "contrib")[, 1:5] / size,
      predict(regression_model, data$x, "contrib")[, 1:5],
      tolerance = 1e-12
    )
  }
})

test_that("explanations are bit-identical for any device, thread count and SIMD level", {
  cases <- list(
    list(multiclass_model, data$x), list(deep_model, wide[1:131, ]),
    list(make_chain_model(rep(1:20, 3), thresholds = -2), wide[1:70, 1:20])
  )
  for (case in cases) {
    for (type in types) {
      explain <- function(...) predict(case[[1]], case[[2]], type, ...)
      expected <- explain(device = "cpu", nthread = 1)
      for (simd in 0:2) {
        withr::local_options(steadyboost.tuning = list(simd = simd, all_threads = TRUE))
        expect_identical(explain(device = utils::tail(list_devices(), 1), nthread = 3), expected)
        expect_identical(explain(device = "cpu", nthread = 2), expected)
      }
      one_row <- predict(case[[1]], case[[2]][70, , drop = FALSE], type)
      expect_identical(c(one_row), matrix(expected, nrow(expected))[70, ])
    }
  }
})

test_that("the single-row SHAP kernel gives the bits of the kernel for blocks of rows", {
  edited <- regression_model
  edited$trees$cover <- rep_len(c(0, 1, 0, 1e-300, 3), length(edited$trees$cover))
  cases <- list(
    list(multiclass_model, data$x), list(edited, data$x), list(deep_model, wide),
    list(make_chain_model(rep(1:40, 2), thresholds = -2), wide)
  )
  for (case in cases) {
    for (type in c("contrib", "interaction")) {
      explain_rows <- function(count, ...) {
        rows <- case[[2]][seq_len(count), , drop = FALSE]
        matrix(predict(case[[1]], rows, type, device = "cpu", ...), count)[1:4, ]
      }
      expected <- explain_rows(32, nthread = 1)
      for (simd in 0:2) {
        withr::local_options(steadyboost.tuning = list(simd = simd, all_threads = TRUE))
        expect_identical(explain_rows(4, nthread = simd + 1), expected)
      }
    }
  }
})

# Calls predict() with `plans` as the model's plan cache, which garbage collection does not clear.
explain_with_plans <- function(model, x, type, plans, ...) {
  validated_model_cache$prediction <- list(
    object = model, model = check_model(model, "model"), plans = plans
  )
  withr::defer(clear_model_cache())
  predict(model, x, type, ...)
}

test_that("a cached plan gives the result of a new one, for any rows and rounds", {
  # Thresholds that are not float32 values are stored in the plan.
  chain_model <- make_chain_model(rep(1:5, 2), thresholds = -1 - seq_len(10) / 7)
  cases <- list(
    list(multiclass_model, data$x, 1), list(deep_model, wide, 2:3),
    list(chain_model, wide[, 1:5], 0)
  )
  for (case in cases) {
    for (type in types) {
      plans <- new.env()
      for (rounds in list(NULL, case[[3]], NULL)) {
        for (rows in list(1, 2:70, 71)) {
          x <- case[[2]][rows, , drop = FALSE]
          clear_model_cache()
          expected <- predict(case[[1]], x, type, rounds)
          expect_identical(explain_with_plans(case[[1]], x, type, plans, rounds), expected)
        }
      }
      expect_named(plans, type)
    }
  }
})

test_that("a cached plan is reused, also after a fork, and ignored after deserialization", {
  row <- wide[1, , drop = FALSE]
  plans <- new.env()
  gc()
  expected <- explain_with_plans(deep_model, row, "contrib", plans)
  plan <- plans$contrib$plan
  expect_type(plan, "externalptr")
  gc()
  expect_identical(explain_with_plans(deep_model, row, "contrib", plans), expected)
  expect_identical(plans$contrib$plan, plan)
  restored <- unserialize(serialize(plans, NULL))
  expect_identical(explain_with_plans(deep_model, row, "contrib", restored), expected)
  skip_on_os("windows")
  job <- parallel::mcparallel(explain_with_plans(deep_model, row, "contrib", plans, device = "cpu"))
  expect_identical(parallel::mccollect(job)[[1]], expected)
})

test_that("an edited model is not explained with the cached plan of the original", {
  row <- data$x[1, ]
  explain_repeatedly <- function(model) replicate(3, predict(model, row, "contrib")[1, 1:3])
  original <- explain_repeatedly(regression_model)
  edited <- regression_model
  is_leaf <- edited$trees$feature < 0
  edited$trees$value[is_leaf] <- 2 * edited$trees$value[is_leaf]
  expect_identical(explain_repeatedly(edited), 2 * original)
  edited$trees$cover[[2]] <- -1
  for (i in 1:2) {
    predict(edited, row)
    expect_steadyboost_error(predict(edited, row, "contrib"), "model", "`cover`")
  }
})

test_that("a GPU computes a large result in row batches", {
  skip_without_gpu()
  model <- fit_booster(wide, rowSums(sign(wide)), nrounds = 20)
  for (type in types) {
    x <- wide[rep_len(1:3000, if (type == "interaction") 5001 else 200001), ]
    xgb_memory()
    actual <- predict(model, x, type, device = "cuda")
    expect_lt(xgb_memory()$device_peak, 10e6)
    expect_true(identical(actual, predict(model, x, type, device = "cpu")))
  }
})

test_that("every dimension has names", {
  features <- c(names(data$x), "(Intercept)")
  expect_identical(dimnames(predict(regression_model, data$x, "contrib")), list(NULL, features))
  expect_identical(
    dimnames(predict(multiclass_model, data$x[c(9, 4), ], "interaction")),
    list(c("9", "4"), features, features, c("0", "1", "2"))
  )
  flowers <- fit_booster(iris[1:4], iris$Species, list(objective = "multi:softmax"), 1)
  expect_identical(
    dimnames(predict(flowers, rbind(one = unlist(iris[1, 4:1])), "contrib")),
    list("one", c(names(iris)[1:4], "(Intercept)"), levels(iris$Species))
  )
  expect_identical(
    colnames(predict(deep_model, wide[1, ], "contrib"))[40:41], c("V40", "(Intercept)")
  )
  expect_identical(
    colnames(predict(multiclass_model, data$x, "leaf", rounds = c(2, 2))), c("4", "5", "6")
  )
})

test_that("leaf indices match a traversal of xgb_trees()", {
  nodes <- xgb_trees(multiclass_model)
  expected <- vapply(split(nodes, nodes$tree), FUN.VALUE = integer(20), function(tree) {
    vapply(1:20, FUN.VALUE = 0L, function(i) {
      node_index <- 0L
      while (!is.na((node <- lapply(tree, `[`, node_index + 1))$feature)) {
        node_index <- get_child(node, data$x[i, node$feature])
      }
      node_index
    })
  })
  for (device in list_devices()) {
    expect_identical(predict(multiclass_model, data$x, "leaf", device = device)[1:20, ], expected)
    leaves <- predict(deep_model, wide, "leaf", device = device)
    values <- deep_model$trees$value[leaves + rep(deep_model$trees$start[1:3], each = 3000) + 1]
    expect_equal(rowSums(matrix(values, 3000)) + deep_model$intercept, predict(deep_model, wide))
  }
})

test_that("every format of the same data has the same explanation", {
  skip_if_not_installed("Matrix")
  x <- as.matrix(data$x[1:3])
  model <- fit_booster(x, data$labels[["multi:softprob"]], list(objective = "multi:softprob"), 2)
  batch_rows <- list(1:100, integer(), 101:300)
  batches <- xgb_batches(function(i) if (i <= 3) list(data = x[batch_rows[[i]], , drop = FALSE]))
  forms <- list(
    cbind(data$x[3:1], extra = 1), as_sparse(x), xgb_dmatrix(x), batches, xgb_dmatrix(batches),
    xgb_dmatrix(replace(x, is.na(x), -999), missing = -999)
  )
  for (type in types) {
    expected <- predict(model, x, type)
    for (device in list_devices()) {
      for (form in forms) expect_identical(predict(model, form, type, device = device), expected)
    }
    for (no_rows in list(x[0, ], as_sparse(x)[0, ], xgb_batches(function(i) NULL))) {
      actual <- predict(model, no_rows, type)
      expect_identical(dim(actual), c(0L, dim(expected)[-1]))
      expect_identical(dimnames(actual), dimnames(expected))
      expect_identical(typeof(actual), typeof(expected))
    }
    expect_steadyboost_error(predict(model, x[, -2], type), "input", '"b"')
  }
})

test_that("levels are matched by label, and an unseen level is treated as missing", {
  new <- transform(data$x, few = factor(few, c("oak", "ash", "elm")), many = as.character(many))
  new$many[is.na(new$many)] <- "yew"
  for (type in types) {
    expect_warning(actual <- predict(regression_model, new, type), "yew")
    expect_identical(actual, predict(regression_model, data$x, type))
  }
})

test_that("`rounds` and early stopping select the trees as for any prediction", {
  for (rounds in list(0, 1, c(2, 2))) expect_additive(multiclass_model, data$x, rounds = rounds)
  expect_identical(dim(predict(multiclass_model, data$x, "leaf", rounds = 0)), c(300L, 0L))
  expect_identical(
    predict(multiclass_model, data$x, "leaf", rounds = c(2, 2)),
    predict(multiclass_model, data$x, "leaf")[, 4:6]
  )
  d <- xgb_dmatrix(data$x, data$y)
  stopped <- xgb_train(list(), d[1:150, ], 99, list(test = d[151:300, ]), 3, verbose = 0)
  expect_lt(stopped$best_iteration, stopped$nrounds)
  expect_additive(stopped, data$x)
  expect_identical(ncol(predict(stopped, data$x, "leaf")), as.integer(stopped$best_iteration))
  expect_identical(xgb_importance(stopped), xgb_importance(stopped, stopped$best_iteration))
  expect_identical(max(xgb_trees(stopped)$round), as.integer(stopped$best_iteration))
})

test_that("`base_margin` is in the last column, and is not required for leaf indices", {
  y <- data$labels[["multi:softprob"]]
  model <- fit_booster(data$x, y, list(objective = "multi:softprob"), 2, base_margin = data$margin)
  expect_additive(model, data$x, base_margin = data$margin)
  expect_additive(model, xgb_dmatrix(data$x, base_margin = data$margin))
  expect_steadyboost_error(predict(model, data$x, "contrib"), "input", "`base_margin`")
  expect_identical(dim(predict(model, data$x, "leaf")), c(300L, 6L))
})

test_that("unused features, and trees with no split, contribute exactly 0", {
  x <- cbind(data$x, flat = 1)
  expect_true(all(predict(fit_booster(x, data$y), x, "interaction")[, "flat", ] == 0))
  root_only <- fit_booster(x, data$y, list(gamma = 1e9, base_score = 5))
  for (device in list_devices()) {
    actual <- predict(root_only, x, "contrib", device = device)
    expect_true(all(actual[, 1:6] == 0))
    expect_equal(actual[, 7], predict(root_only, x))
    expect_true(all(predict(root_only, x, "leaf", device = device) == 0))
  }
})

test_that("nodes with zero or extreme cover give valid SHAP values", {
  params <- list(process_type = "update", updater = "refresh")
  refreshed <- xgb_train(
    params, xgb_dmatrix(data$x[1:9, ], data$y[1:9]), 4, xgb_model = regression_model
  )
  expect_gt(mean(refreshed$trees$cover == 0), 0.5)
  expect_shapley(refreshed, data$x[10:12, ])
  for (cover in list(0, c(0, 1, 0), c(1e308, 1e-308, 1.7e308, 5e-324, 1))) {
    edited <- regression_model
    edited$trees$cover <- rep_len(cover, length(edited$trees$cover))
    expect_additive(edited, data$x)
  }
})

test_that("explaining a corrupt model is an error", {
  corrupt_field <- function(field, value) {
    regression_model$trees[[field]] <- value
    regression_model
  }
  cover <- regression_model$trees$cover
  covers <- list(NULL, cover[-1], replace(cover, 2, -1), replace(cover, 9, NA), cover * Inf)
  for (invalid in covers) {
    expect_steadyboost_error(
      predict(corrupt_field("cover", invalid), data$x, "contrib"), "model", "`cover`"
    )
  }
  cyclic <- corrupt_field("left", replace(regression_model$trees$left, 2, 0L))
  for (type in types) expect_steadyboost_error(predict(cyclic, data$x, type), "model", "Tree 1")
  for (describe in list(xgb_trees, xgb_importance, summary)) {
    expect_steadyboost_error(describe(cyclic), "model", "Tree 1")
    expect_steadyboost_error(describe(corrupt_field("gain", "a")), "model", "gain")
  }
})

test_that("a result that exceeds memory is an error before any computation", {
  skip_if_not_installed("Matrix")
  x <- Matrix::sparseMatrix(1:20, 1:20, x = 1, dims = c(1e5, 5000))
  model <- fit_booster(x[1:20, ], 1:20, nrounds = 1)
  for (form in list(x, xgb_dmatrix(x))) {
    expect_steadyboost_error(
      predict(model, form, "interaction"), "memory", "5001 x 5001", "fewer rows"
    )
  }
})

test_that("a long explanation can be interrupted, and leaks no memory", {
  x <- matrix(TRUE, 2e4, 1000)
  slow <- make_chain_model(1:1000)
  expect_true(
    is_interrupted(predict(slow, x, "contrib", device = "cpu", nthread = 1), timeout = 0.05)
  )
  expect_identical(xgb_memory()$host, 0)
})
