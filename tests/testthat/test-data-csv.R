# CSV files exported by spreadsheets: each trains the same model, or raises an error that names the
# cause.

sheet <- withr::with_seed(1, data.frame(
  area = sprintf("%.2f", rnorm(40)), town = sample(c("Ulm", "Bonn", "Bad Ems"), 40, TRUE),
  price = sprintf("%.2f", runif(40, 500, 3000))
))
as_lines <- function(sheet, sep = ",") {
  c(paste(names(sheet), collapse = sep), do.call(paste, c(sheet, sep = sep)))
}
lines <- as_lines(sheet)
decimal_comma_lines <- chartr(".", ",", as_lines(sheet, ";"))
replace_area <- function(area) as_lines(replace(sheet, "area", list(area)))

# Each of `...` is the lines of a file.
train_on_files <- function(..., reader = utils::read.csv, end = "\n") {
  paths <- vapply(
    list(...), function(lines) write_temp_file(paste0(lines, end, collapse = ""), "csv"), ""
  )
  on.exit(unlink(paths))
  xgb_train(list(seed = 1), xgb_dmatrix(xgb_batches(paths, reader, label = "price")), 3)
}

test_that("a reader that matches the file format gives the same model", {
  expected <- train_on_files(lines)
  expect_same_model(train_on_files(lines, end = "\r\n"), expected)
  expect_same_model(train_on_files(decimal_comma_lines, reader = utils::read.csv2), expected)
  titled <- c("Sales in 2024", lines)
  expect_same_model(
    train_on_files(titled, reader = function(x) utils::read.csv(x, skip = 1)), expected
  )
  skip_if_not_installed("data.table")
  bom_lines <- replace(lines, 1, paste0("\ufeff", lines[[1]]))
  for (variant in list(bom_lines, titled, as_lines(sheet, ";"), as_lines(sheet, "\t"))) {
    expect_same_model(train_on_files(variant, reader = data.table::fread, end = "\r\n"), expected)
  }
})

test_that("a mismatched reader is an error that names the file and the cause", {
  expect_steadyboost_error(
    train_on_files(as_lines(sheet, ";")), "input", ".csv", "area.town.price", "separator"
  )
  expect_steadyboost_error(train_on_files(c("Sales,,", lines)), "input", '"Sales"', "title")
  expect_steadyboost_error(train_on_files(c("Sales", lines)), "io", ".csv", "more columns than")
  read_with_decimal_point <- function(path) utils::read.csv(path, sep = ";")
  expect_steadyboost_error(
    train_on_files(decimal_comma_lines, reader = read_with_decimal_point), "input", ".csv",
    "`label`", "`dec`"
  )
})

test_that("a warning from the reader is an I/O error", {
  expect_steadyboost_error(
    train_on_files(replace(lines, 20, '1,"Ulm,2')), "io", ".csv", "suppressWarnings()"
  )
  skip_if_not_installed("data.table")
  ragged_lines <- replace(lines, 35, "1,Ulm,2,3")
  expect_steadyboost_error(
    train_on_files(ragged_lines, reader = data.table::fread), "io", "line 35"
  )
  expect_same_model(train_on_files(lines, reader = data.table::fread), train_on_files(lines))
})

test_that("numbers and dates parsed as text are errors that show the value", {
  magnitude <- sub("-", "", sheet$area)
  is_negative <- startsWith(sheet$area, "-")
  forms <- list(
    "(0.01)" = ifelse(is_negative, sprintf("(%s)", magnitude), magnitude),
    "0.01-" = ifelse(is_negative, paste0(magnitude, "-"), magnitude),
    "$0.01" = paste0("$", magnitude), "0.01 kg" = paste(magnitude, "kg"),
    "#DIV/0!" = replace(magnitude, 7, "#DIV/0!")
  )
  forms <- Map(replace, forms, 1, names(forms))
  for (value in names(forms)) {
    expect_steadyboost_error(
      train_on_files(replace_area(forms[[value]])), "input", '"area"', "numbers", value
    )
  }
  minus <- data.frame(area = sub("-", "\u2212", sheet$area))
  expect_steadyboost_error(fit_booster(minus, 1:40), "input", '"area"', "numbers")
  days <- as.Date("2024-01-01") + 1:40
  for (form in c("%Y-%m-%d", "%d/%m/%Y", "%d.%m.%Y", "%m/%d/%y", "%d-Jan-%m", "%Y/%m/%d 10:00")) {
    expect_steadyboost_error(
      train_on_files(replace_area(format(days, form))), "input", '"area"', "as.Date()"
    )
  }
  for (codes in list(sprintf("E%d.9", 1:40), sprintf("%05d-1", 1:40), sprintf("1.2.%d-b", 1:40))) {
    expect_identical(train_on_files(replace_area(codes))$features$kind[[1]], "categorical")
  }
})

test_that("a column that is numeric in one file and text in another is an error", {
  invalid_lines <- replace_area(replace(sheet$area, 2, "n.a."))[1:6]
  expect_steadyboost_error(
    train_on_files(lines, invalid_lines), "input", '"area"', "batch 2", '"n.a."', "colClasses"
  )
  expect_steadyboost_error(
    train_on_files(invalid_lines, lines), "input", '"area"', "batch 2", '"n.a."', "colClasses"
  )
  label <- replace(lines, 2, "1,Ulm,none")[1:6]
  expect_steadyboost_error(train_on_files(lines, label), "input", "`label`", "differs in type")
})

test_that("text in an integer column is an error, for any file boundaries", {
  for (value in c("#DIV/0!", "90+", "<5", "unknown", "1,200", "area")) {
    area <- replace(11:50, 9, value)
    invalid_lines <- replace_area(sprintf('"%s"', area))
    expect_steadyboost_error(train_on_files(invalid_lines), "input", '"area"', ".csv", value)
    expect_steadyboost_error(xgb_fit(data.frame(area), cos(1:40)), "input", '"area"', value)
  }
  for (form in c("%d%%", "$%d", "%d kg")) {
    invalid_lines <- replace_area(sprintf(form, 11:50))
    parts <- lapply(split(invalid_lines[-1], 1:4), function(rows) c(invalid_lines[[1]], rows))
    expect_steadyboost_error(
      do.call(train_on_files, unname(parts)), "input", '"area"', sprintf(form, 11)
    )
    expect_steadyboost_error(
      fit_booster(utils::read.csv(text = invalid_lines)[1:2], 1:40), "input", '"area"'
    )
  }
  expect_steadyboost_error(
    train_on_files(replace_area(replace(11:50, 9, "about 20"))), "input", "about 20"
  )
  expect_steadyboost_error(
    train_on_files(replace_area(rep(c(1:3, "N/A"), 10))), "input", '"area"', "N/A"
  )
  expect_steadyboost_error(
    fit_booster(data.frame(area = c(1:3, "#N/A")), 1:4), "input", '"area"', "#N/A"
  )
  model <- fit_booster(data.frame(area = 1:4), 1:4)
  expect_steadyboost_error(
    predict(model, data.frame(area = c(1:9, "#REF!"))), "input", '"area"', "#REF!"
  )
})

test_that("identifier codes and a few numeric levels are accepted as categories", {
  columns <- list(
    c(sprintf("%02d", 1:38), "2A", "2B"), rep(c(1:3, "4+", "none"), 8),
    c(sprintf("%05d", 1:39), "Unknown")
  )
  for (codes in columns) {
    expect_setequal(train_on_files(replace_area(codes))$features$levels[[1]], codes)
  }
})

test_that("padded text and missing classes are errors that show the value", {
  padded <- as_lines(transform(sheet, town = replace(town, 3, " Ulm")))
  expect_steadyboost_error(train_on_files(padded), "input", '"town"', '" Ulm"', "strip.white")
  read_stripped <- function(path) utils::read.csv(path, strip.white = TRUE)
  expect_identical(
    train_on_files(padded, reader = read_stripped)$features$levels[[2]], c("Bad Ems", "Bonn", "Ulm")
  )
  for (value in c("", "#N/A", "yes ")) {
    classes <- c("yes", "no", value)
    expect_steadyboost_error(xgb_dmatrix(cbind(1:3), classes), "input", sprintf('"%s"', value))
    expect_identical(nlevels(xgb_info(xgb_dmatrix(cbind(1:3), factor(classes)), "label")), 3L)
  }
})

test_that("a row of totals is an error that names its index", {
  sums <- sprintf("%.2f", c(sum(as.numeric(sheet$area)), sum(as.numeric(sheet$price))))
  format_total_row <- function(title) paste(sums[[1]], title, sums[[2]], sep = ",")
  for (title in c("Total", "Summe", "")) {
    expect_steadyboost_error(
      train_on_files(c(lines, format_total_row(title))), "input", ".csv", "Row 41", "totals"
    )
    data <- utils::read.csv(text = c(lines, format_total_row(title)))
    expect_steadyboost_error(xgb_fit(price ~ ., data), "input", "Row 41", "totals")
    expect_same_model(
      fit_booster(data[1:2], data$price, list(seed = 1), weight = rep(1:0, c(40, 1))),
      fit_booster(data[-41, 1:2], data$price[-41], list(seed = 1), weight = rep(1, 40))
    )
  }
  expect_steadyboost_error(
    train_on_files(append(lines, format_total_row("Grand total"), 1)), "input", "Row 1 "
  )
  expect_steadyboost_error(
    train_on_files(lines[c(1, 2)], c(lines[[1]], "1,a,5", "2,b,6", "4,c,7", "7,Total,18")),
    "input", "batch 2", "Row 4"
  )
})

test_that("a coincidental sum, or a level named Total, is not detected as a totals row", {
  tables <- list(
    data.frame(a = c(1, 2, 3), b = c(1, 1, 2)), data.frame(a = 2^(1:60), b = 2^(1:60)),
    data.frame(a = c(rep(1, 25), 25), b = 1:26, c = 26:1),
    data.frame(damage = rep(c("Partial", "Minor", "Total"), 10), a = c(1, 1, 2), b = 1:30)
  )
  for (data in tables) {
    expect_identical(fit_booster(data, data$b)$feature_names, names(data))
  }
})

test_that("row names and empty columns without a header are errors", {
  data <- utils::read.csv(text = lines)
  format_csv <- function(data) utils::capture.output(utils::write.csv(data))
  fread <- if (requireNamespace("data.table", quietly = TRUE)) data.table::fread
  for (reader in c(utils::read.csv, fread)) {
    for (rows in list(1:40, c(31, 2, 17))) {
      expect_steadyboost_error(
        train_on_files(format_csv(data[rows, ]), reader = reader), "input", "row names"
      )
    }
    expect_steadyboost_error(
      train_on_files(paste0(lines, ","), reader = reader), "input", "no header", "separator"
    )
  }
  numbered <- utils::read.csv(text = format_csv(data))
  expect_steadyboost_error(xgb_fit(price ~ ., numbered[40:10, ]), "input", '"X"', "row.names = 1")
  read_without_row_names <- function(path) utils::read.csv(path, row.names = 1)
  expect_same_model(
    train_on_files(format_csv(data), reader = read_without_row_names), train_on_files(lines)
  )
})

test_that("a feature named X or V1 is not detected as row names", {
  tables <- list(
    data.frame(X = 1:30), data.frame(X = 1:30, Y = 30:1), data.frame(V1 = 1:30, V2 = NA),
    data.frame(X = rep(1:3, 10), size = 1), data.frame(X = 100 * 1:30, size = 1)
  )
  for (data in tables) {
    expect_identical(fit_booster(data, cos(1:30))$feature_names, names(data))
  }
  series <- data.frame(X = 1:60, size = 1:2, Y = cos(1:60))
  expect_identical(xgb_fit(Y ~ X + size, series, seed = 1)$feature_names, c("X", "size"))
})
