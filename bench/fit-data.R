# The data of bench/fit.R. Each entry makes a data frame whose response is `y`.

make_loader <- function(package, name, response, drop = NULL, modify = identity) {
  function() {
    loaded <- new.env()
    utils::data(list = name, package = package, envir = loaded)
    data <- as.data.frame(loaded[[name]])
    data <- data[!is.na(data[[response]]), ]
    x <- lapply(data[setdiff(names(data), c(response, drop))], function(column) {
      if (is.character(column)) factor(column) else column
    })
    names(x) <- sprintf("x%d", seq_along(x))
    data.frame(x, y = modify(data[[response]]))
  }
}

make_simulator <- function(n, p, response, modify = identity) {
  function() {
    set.seed(n + p)
    x <- modify(as.data.frame(matrix(stats::rnorm(n * p), n)))
    data.frame(x, y = response(x, n))
  }
}

draw_binary <- function(margin) factor(stats::runif(length(margin)) < stats::plogis(margin))

draw_friedman <- function(x, n) {
  u <- lapply(x[1:5], stats::pnorm)
  10 * sin(pi * u$V1 * u$V2) + 20 * (u$V3 - 0.5)^2 + 10 * u$V4 + 5 * u$V5 + stats::rnorm(n)
}

add_factors <- function(x) {
  sizes <- c(5, 12, 40, 150, 600)
  x[1:5] <- lapply(sizes, function(k) factor(sample(k, nrow(x), TRUE, 1 / sqrt(seq_len(k)))))
  x
}

draw_level_effects <- function(x, sd) stats::rnorm(nlevels(x), sd = sd)[x]

fit_data <- list(
  # The defaults were chosen on these three groups.
  tuned = list(
    concrete = make_loader("modeldata", "concrete", "compressive_strength"),
    credit = make_loader("modeldata", "credit_data", "Status"),
    churn = make_loader("modeldata", "mlc_churn", "churn"),
    spam = make_loader("kernlab", "spam", "type"),
    vehicle = make_loader("mlbench", "Vehicle", "Class")
  ),
  simulated = list(
    tiny = make_simulator(120, 6, draw_friedman),
    draw_friedman = make_simulator(2000, 10, draw_friedman),
    noisy = make_simulator(800, 12, function(x, n) {
      draw_binary(x$V1 - 0.6 * x$V2 + 0.4 * x$V3 + 0.3 * x$V4)
    }),
    wide = make_simulator(300, 80, function(x, n) {
      rowSums(x[1:8]) / 2 + (x$V9 > 0) + stats::rnorm(n)
    }),
    levels = make_simulator(4000, 9, modify = add_factors, function(x, n) {
      draw_binary(
        draw_level_effects(x$V2, 0.7) +
          draw_level_effects(x$V4, 0.7) +
          x$V6 * draw_level_effects(x$V1, 1) +
          x$V7
      )
    }),
    prices = make_simulator(2500, 12, modify = add_factors, function(x, n) {
      exp(draw_level_effects(x$V3, 0.3) + 0.3 * x$V6 + 0.2 * abs(x$V7) + stats::rnorm(n, sd = 0.15))
    }),
    clusters = make_simulator(1500, 8, function(x, n) {
      centres <- matrix(stats::rnorm(5 * 12), 5)
      nearest <- max.col(as.matrix(x[1:5]) %*% centres + stats::rnorm(n * 12, sd = 0.3))
      factor(nearest %% 5)
    }),
    grades = make_simulator(1200, 8, modify = add_factors, function(x, n) {
      margins <- replicate(4, draw_level_effects(x$V3, 1) + draw_level_effects(x$V1, 1) * x$V6)
      factor(max.col(margins + stats::rnorm(4 * n, sd = 0.7)))
    }),
    design = make_simulator(800, 7, modify = add_factors, function(x, n) {
      draw_level_effects(x$V2, 2) + draw_level_effects(x$V3, 1) + x$V6 + stats::rnorm(n, sd = 0.3)
    }),
    tall = make_simulator(24000, 12, function(x, n) {
      draw_binary(
        2 * x$V1 * x$V2 * (x$V3 > 0) + 2 * sin(2 * x$V4) * (x$V5 > x$V6) + x$V7 - abs(x$V8)
      )
    })
  ),
  large = list(
    smooth = make_simulator(80000, 10, draw_friedman),
    tangled = make_simulator(200000, 14, modify = add_factors, function(x, n) {
      waves <- 2 * sin(2 * x$V9) * (x$V10 > x$V11)
      by_level <- x$V12 * draw_level_effects(x$V3, 1) + draw_level_effects(x$V5, 0.5)
      draw_binary(2 * x$V6 * x$V7 * (x$V8 > 0) + waves + by_level)
    })
  ),
  # The tree presets for small data were chosen on these too.
  checked = list(
    ames = make_loader("modeldata", "ames", "Sale_Price", modify = log10),
    attrition = make_loader("modeldata", "attrition", "Attrition"),
    cells = make_loader("modeldata", "cells", "class", "case"),
    hpc = make_loader("modeldata", "hpc_data", "class"),
    lending = make_loader("modeldata", "lending_club", "Class"),
    sacramento = make_loader("modeldata", "Sacramento", "price"),
    telco = make_loader("modeldata", "wa_churn", "churn"),
    deliveries = make_loader("modeldata", "deliveries", "time_to_delivery"),
    boston = make_loader("MASS", "Boston", "medv"),
    biopsy = make_loader("MASS", "biopsy", "class", "ID"),
    glass = make_loader("mlbench", "Glass", "Type"),
    ionosphere = make_loader("mlbench", "Ionosphere", "Class"),
    pima = make_loader("MASS", "Pima.te", "type"),
    satellite = make_loader("mlbench", "Satellite", "classes"),
    servo = make_loader("mlbench", "Servo", "Class"),
    sonar = make_loader("mlbench", "Sonar", "Class"),
    votes = make_loader("mlbench", "HouseVotes84", "Class"),
    musk = make_loader("kernlab", "musk", "Class"),
    quakes = make_loader("datasets", "quakes", "mag"),
    ozone = make_loader("datasets", "airquality", "Ozone")
  ),
  # Test sets, which were not used to choose the defaults.
  unseen = list(
    vowel = make_loader("mlbench", "Vowel", "Class"),
    alzheimer = make_loader("modeldata", "ad_data", "Class"),
    biomass = make_loader("modeldata", "biomass", "HHV", c("sample", "dataset")),
    cars = make_loader("modeldata", "car_prices", "Price"),
    checks = make_loader("modeldata", "check_times", "check_time", "package", log),
    hotels = make_loader("modeldata", "hotel_rates", "avg_price_per_room"),
    liver = make_loader("modeldata", "hepatic_injury_qsar", "class"),
    penguins = make_loader("modeldata", "penguins", "body_mass_g"),
    remote = make_loader("modeldata", "stackoverflow", "Remote"),
    taxi = make_loader("modeldata", "taxi", "tip"),
    caravan = make_loader("kernlab", "ticdata", "CARAVAN"),
    schools = make_loader("MASS", "nlschools", "lang"),
    deaths = make_loader("survival", "flchain", "death", c("futime", "chapter"), factor)
  )
)

# RMSE, or the log loss of a matrix with a column for each class.
compute_test_loss <- function(predicted, y) {
  if (is.factor(y)) {
    -mean(log(predicted[cbind(seq_along(y), as.integer(y))]))
  } else {
    sqrt(mean((predicted - y)^2))
  }
}

split_rows <- function(data, seed) {
  n <- nrow(data)
  set.seed(seed)
  sample(n, 0.75 * n)
}
